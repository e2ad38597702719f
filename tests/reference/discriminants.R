# Writes discriminants.json: simulated classes, and what MASS and lm make of them.
# Run it in this folder: Rscript discriminants.R
library(MASS)
set.seed(4)

sizes <- c(14, 25, 18, 33)
y <- rep(seq_along(sizes), sizes)
X <- round(do.call(rbind, lapply(sizes, function(n) {
  mvrnorm(n, rnorm(5), diag(5) + crossprod(matrix(rnorm(25), 5)) / 5)
})), 3)
new <- round(matrix(rnorm(40, sd = 1.5), 8), 3)

json <- function(x) {
  if (is.list(x)) return(paste0("{\n", paste0('"', names(x), '": ', sapply(x, json), collapse = ",\n"), "\n}"))
  items <- if (is.matrix(x)) apply(x, 1, json) else sprintf("%.15g", x)
  paste0("[", paste(items, collapse = ", "), "]")
}

answers <- function(priors) {
  linear <- lda(X, y, prior = priors)
  list(
    priors = priors, means = linear$means, scalings = linear$scaling,
    shares = linear$svd^2 / sum(linear$svd^2), coordinates = predict(linear, new)$x,
    lda1 = predict(linear, new, dimen = 1)$posterior, lda2 = predict(linear, new, dimen = 2)$posterior,
    lda3 = predict(linear, new)$posterior, qda = predict(qda(X, y, prior = priors), new)$posterior
  )
}

writeLines(json(list(
  X = X, y = y, new = new, shares = answers(sizes / sum(sizes)), given = answers(c(0.4, 0.1, 0.3, 0.2)),
  indicator = t(coef(lm(diag(4)[y, ] ~ X)))
)), "discriminants.json")
