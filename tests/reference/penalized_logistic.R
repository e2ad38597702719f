# Writes penalized_logistic.json: simulated data, and glmnet's paths on them at a tight tolerance.
# Run from this folder: Rscript penalized_logistic.R
suppressMessages(library(glmnet))
glmnet.control(fdev = 0, devmax = 1, epsnr = 1e-14, mxitnr = 1000, pmin = 1e-14)
set.seed(1)

numbers <- function(x) paste0("[", paste(sprintf("%.12g", x), collapse = ","), "]")
rows <- function(x) paste0("[", paste(apply(x, 1, numbers), collapse = ","), "]")
object <- function(...) {
  fields <- c(...)
  paste0("{", paste0('"', names(fields), '":', fields, collapse = ",\n"), "}")
}

case <- function(n, p, classes) {
  X <- round(sweep(matrix(rnorm(n * p), n) + 0.7 * rnorm(n), 2, runif(p, 0.5, 3), "*") + 1, 2)
  scores <- scale(X[, 1:4]) %*% matrix(rnorm(4 * classes), 4)
  y <- max.col(scores - log(-log(matrix(runif(n * classes), n)))) - 1
  weights <- sample(1:3, n, replace = TRUE)
  alphas <- c(0.2, 0.08, 0.03, 0.01)
  path <- function(l1_ratio, ...) {
    family <- if (classes == 2) "binomial" else "multinomial"
    fit <- glmnet(X, y, family, weights = weights, alpha = l1_ratio, lambda = alphas, thresh = 1e-22, maxit = 1e8, ...)
    stopifnot(fit$jerr == 0)
    coefs <- if (classes == 2) list(coef(fit)) else coef(fit)
    rows(t(do.call(rbind, lapply(coefs, as.matrix))))
  }
  object(
    X = rows(X), y = numbers(y), weights = numbers(weights), alpha = numbers(alphas),
    lasso = path(1), elastic_net = path(0.4), ridge = path(0), unstandardized = path(1, standardize = FALSE)
  )
}

writeLines(
  object(
    binomial_tall = case(80, 6, 2), binomial_wide = case(25, 55, 2),
    multinomial_tall = case(90, 6, 3), multinomial_wide = case(24, 50, 3)
  ),
  "penalized_logistic.json"
)
