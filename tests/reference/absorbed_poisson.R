# Rscript tests/reference/absorbed_poisson.R writes absorbed_poisson.json: the answers of fixest's fepois.
suppressMessages({library(fixest); library(jsonlite)})
set.seed(2)
n <- 320
d <- data.frame(worker = c(sample(50, n - 8, TRUE), 51:58), year = sample(2001:2005, n, TRUE))
d$firm <- sprintf("f%02d", ifelse(runif(n) < 0.4, sample(12, n, TRUE), d$worker %% 12 + 1))
d$region <- d$worker %% 9
d$batch <- sample(11, n, TRUE)
d$a <- sample(3, n, TRUE)
d$g <- sample(c("p", "q", "r"), n, TRUE)
d$w <- round(runif(n, 0.5, 4), 3)
d$t <- round(runif(n, 0.5, 3), 3)
d$x <- round(rnorm(n) + d$worker / 30, 3)
d$z <- round(rnorm(n, 5, 3), 3)
d$y <- rnbinom(n, size = 3, mu = d$t * exp(0.4 * d$x + rnorm(58)[d$worker] - 0.7))
d$y[d$worker %in% c(7, 20)] <- 0
# Firm 13 has only zeros once a singleton goes, and then worker 59 is alone.
last <- n - 3:0
d$worker[last] <- c(58, 59, 3, 59)
d$firm[last] <- c("f13", "f13", "f13", "f01")
d$y[last] <- c(4, 0, 0, 2)
d$flow <- round(d$y * rexp(n), 3)

answer <- function(formula, covariance, groups = c(), weighted = FALSE) {
  vcov <- switch(covariance, classical = "iid", hc1 = "hetero", cluster = reformulate(groups))
  fitted <- function(start) fepois(
    as.formula(gsub(":", "^", formula)), d, weights = if (weighted) ~w, vcov = vcov, notes = FALSE,
    ssc = ssc(K.adj = covariance != "classical"), glm.tol = 1e-12, fixef.tol = 1e-11, etastart = start
  )
  # Its information is that of its last step but one, so it starts again from where it ended.
  fit <- fitted(fitted(NULL)$linear.predictors)
  list(
    formula = formula, covariance = covariance, groups = I(as.character(groups)), weighted = weighted,
    rows = nobs(fit), estimates = I(unname(coef(fit))), vcov = unname(vcov(fit)[, , drop = FALSE]),
    deviance = deviance(fit), log_likelihood = as.numeric(logLik(fit))
  )
}
cases <- list()
add <- function(...) cases[[length(cases) + 1]] <<- suppressWarnings(answer(...))
for (absorbed in c("worker", "worker + firm", "worker + firm + year", "worker + firm:a")) {
  for (weighted in c(FALSE, TRUE)) {
    formula <- paste("y ~ x + z + g", if (weighted) "|" else "+ offset(log(t)) |", absorbed)
    add(formula, "classical", weighted = weighted)
    add(formula, "hc1", weighted = weighted)
    for (groups in list("worker", "region", "batch", c("worker", "firm"))) add(formula, "cluster", groups, weighted)
  }
}
add("flow ~ x + z | worker + firm", "hc1")
add("flow ~ x + z + offset(log(t)) | worker + firm", "cluster", "firm", TRUE)
write_json(list(data = as.list(d), cases = cases), "tests/reference/absorbed_poisson.json", digits = I(13), auto_unbox = TRUE)
