# Rscript tests/reference/absorbed.R writes absorbed.json: fixest's answers, at its default conventions.
suppressMessages({library(fixest); library(jsonlite)})
set.seed(1)
n <- 240
d <- data.frame(worker = c(sample(50, n - 8, TRUE), 51:58), year = sample(2001:2005, n, TRUE))
d$firm <- sprintf("f%02d", ifelse(runif(n) < 0.4, sample(12, n, TRUE), d$worker %% 12 + 1))
d[n, c("worker", "firm")] <- list(57, "f13")  # once this row goes, another is alone
d$region <- d$worker %% 9
d$batch <- sample(11, n, TRUE)
d$a <- sample(3, n, TRUE)
d$b <- sample(4, n, TRUE)
d$g <- sample(c("p", "q", "r"), n, TRUE)
d$w <- round(runif(n, 0.5, 4), 3)
d$x <- round(rnorm(n) + d$worker / 30, 3)
d$z <- round(rnorm(n, 5, 3), 3)
d$y <- round(d$x + rnorm(58)[d$worker] + rnorm(n) * (1 + abs(d$x)), 3)
d$event <- as.integer(d$y > 1)

answer <- function(formula, covariance, groups = c(), weighted = FALSE) {
  vcov <- switch(covariance, classical = "iid", hc1 = "hetero", cluster = reformulate(groups))
  own <- as.formula(gsub(":", "^", formula))
  fit <- if (startsWith(formula, "event")) {
    feglm(own, d, binomial, vcov = vcov, ssc = ssc(K.adj = FALSE), glm.tol = 1e-12)
  } else {
    feols(own, d, vcov = vcov, weights = if (weighted) ~w, fixef.tol = 1e-11, notes = FALSE)
  }
  list(
    formula = formula, covariance = covariance, groups = I(as.character(groups)), weighted = weighted,
    rows = nobs(fit), table = unname(coeftable(fit)[, , drop = FALSE]), vcov = unname(vcov(fit)[, , drop = FALSE]),
    r2 = if (grepl("|", formula, fixed = TRUE)) unname(r2(fit, c("r2", "ar2", "wr2"))) else I(numeric())
  )
}
cases <- list()
add <- function(...) cases[[length(cases) + 1]] <<- suppressWarnings(answer(...))
for (absorbed in c("worker", "worker + firm", "worker + firm + year", "worker + firm:a")) {
  formula <- paste("y ~ x + z + g |", absorbed)
  for (weighted in c(FALSE, TRUE)) {
    add(formula, "classical", weighted = weighted)
    add(formula, "hc1", weighted = weighted)
    for (groups in list("worker", "region", "batch", c("worker", "firm"), c("a", "b"))) add(formula, "cluster", groups, weighted)
  }
}
for (formula in c("y ~ x + z + g", "event ~ x + z")) {
  for (groups in list(c("worker", "firm"), c("a", "b"))) add(formula, "cluster", groups)
}
write_json(list(data = as.list(d), cases = cases), "tests/reference/absorbed.json", digits = I(13), auto_unbox = TRUE)
