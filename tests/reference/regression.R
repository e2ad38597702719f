# Writes regression.json: simulated data, and what lars, leaps, pls and glmnet make of them.
# Made with glmnet 4.1. Run it from this folder: Rscript regression.R
suppressMessages({library(lars); library(leaps); library(pls); library(glmnet); library(jsonlite)})
set.seed(11)
simulate <- function(n, p) {
  X <- round(matrix(rnorm(n * p), n) + 1.5 * rnorm(n), 3) %*% diag(rep(c(1, 4, 0.5), length.out = p))
  colnames(X) <- paste0("x", seq_len(p) - 1)
  list(X = X, y = round(drop(X[, 1:5] %*% c(2, -0.5, 2, -1, 0.2)) + 2 * rnorm(n), 3))
}
answers <- function(data, components) {
  X <- data$X; y <- data$y
  data$lars <- lapply(c(lar = "lar", lasso = "lasso", stagewise = "forward.stagewise"), function(type) {
    fit <- lars(X, y, type = type, use.Gram = FALSE)
    list(alpha = fit$lambda / sqrt(nrow(X)), coef = unname(coef(fit)))
  })
  fitted_by <- function(method) t(drop(fitted(method(y ~ X, ncomp = components, scale = TRUE))))
  data$pls <- unname(fitted_by(plsr)); data$pcr <- unname(fitted_by(pcr))
  # glmnet scales y to unit variance, which changes its ridge term. With y so scaled the objectives agree.
  unit <- y / sqrt(mean((y - mean(y))^2)); data$alpha <- c(0.3, 0.1, 0.03, 0.01)
  data$glmnet <- lapply(c(lasso = 1, elastic_net = 0.4), function(ratio) {
    fit <- glmnet(X, unit, alpha = ratio, lambda = data$alpha, thresh = 1e-24, maxit = 1e8)
    unname(t(as.matrix(fit$beta)))
  })
  data
}
tall <- answers(simulate(40, 14), 6)
tall$leaps <- lapply(c(exhaustive = "exhaustive", forward = "forward", backward = "backward"), function(method)
  summary(regsubsets(tall$X, tall$y, nvmax = 14, method = method))$rss)
write_json(list(tall = tall, wide = answers(simulate(12, 20), 4)), "regression.json", digits = 14)
