# Writes penalized_glm.json: simulated data, and glmnet's paths on them at a tight tolerance.
# Run from this folder: Rscript penalized_glm.R
suppressMessages(library(glmnet))
glmnet.control(fdev = 0, devmax = 1, epsnr = 1e-15, mxitnr = 1000, pmin = 1e-14)
options(warn = 2)  # glmnet only warns where it has not converged
set.seed(1)

alphas <- c(0.3, 0.1, 0.04)
families <- list(
  poisson = "poisson", logit = "binomial", probit = binomial("probit"), cloglog = binomial("cloglog"),
  negative_binomial = MASS::negative.binomial(2), gamma = Gamma("log"),
  tweedie = statmod::tweedie(1.5, 0), gaussian_log = gaussian("log")
)

case <- function(n, p) {
  X <- round(sweep(matrix(rnorm(n * p), n) + 0.7 * rnorm(n), 2, runif(p, 0.5, 3), "*") + 1, 2)
  offset <- round(rnorm(n, sd = 0.3), 2)
  scores <- drop(scale(X[, 1:3]) %*% c(0.7, -0.5, 0.3)) + offset
  weights <- sample(2:5, n, replace = TRUE)
  counts <- rnbinom(n, 2, mu = exp(1 + scores))
  shares <- rbinom(n, weights, plogis(scores)) / weights
  amounts <- round(0.01 + rgamma(n, 8, 8) * exp(scores), 2)
  responses <- list(
    poisson = counts, logit = shares, probit = shares, cloglog = shares, negative_binomial = counts,
    gamma = amounts, tweedie = amounts * (counts > 0), gaussian_log = amounts
  )
  paths <- function(name) {
    y <- responses[[name]]
    path <- function(l1_ratio) {
      fit <- glmnet(
        X, if (name == "logit") cbind(1 - y, y) else y, families[[name]], weights = weights, offset = offset,
        alpha = l1_ratio, lambda = alphas, thresh = 1e-24, maxit = 1e8
      )
      stopifnot(fit$jerr == 0)
      unname(t(as.matrix(coef(fit))))
    }
    list(y = y, lasso = path(1), elastic_net = path(0.4), ridge = path(0))
  }
  list(X = X, offset = offset, weights = weights, alpha = alphas, paths = sapply(names(families), paths, simplify = FALSE))
}

jsonlite::write_json(list(tall = case(70, 6), wide = case(20, 42)), "penalized_glm.json", digits = I(12))
