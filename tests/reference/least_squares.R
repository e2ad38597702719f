# Simulates a table, and stores it with R's answers in least_squares.json.
# Run from this folder: Rscript least_squares.R
suppressMessages({library(sandwich); library(car); library(splines); library(jsonlite)})
set.seed(1)

simulate <- function(n) data.frame(
  x = round(rnorm(n, 2), 3), z = round(runif(n, 1, 9), 3), u = round(rexp(n), 3),
  g = sample(c("a", "b", "c"), n, TRUE), h = sample(c("p", "q"), n, TRUE),
  k = sample(c(4, 6, 8, 10), n, TRUE), w = round(runif(n, 0.3, 3), 2), site = sample(14, n, TRUE)
)
d <- simulate(64)
d$e <- ifelse(d$g == "b", sample(c("r", "t"), 64, TRUE), sample(c("r", "s", "t"), 64, TRUE))  # b:s is empty
d$twice <- 2 * d$x - d$z
d$y <- round(with(d, 9 + x - 0.3 * z + (g == "b") * x + (h == "q") + rnorm(64) * (0.5 + z / 6)), 3)
d$y2 <- round(d$u - d$x + rnorm(64), 3)
d$xm <- replace(d$x, c(3, 17, 40), NA)
d$gm <- replace(d$g, c(5, 17), NA)
d$ym <- replace(d$y, 9, NA)
d$w0 <- replace(d$w, c(2, 30), 0)
new <- transform(simulate(5), z = c(0.2, 3, 5, 7, 10.5), e = "r")  # two lie beyond the boundary knots
new <- transform(new, g = c("a", "b", "c", "b", "a"), k = c(4, 6, 8, 10, 4))
new <- transform(new, xm = x, gm = g, twice = 2 * x - z)

# Each case: R's formula, betahat's where it differs, the weights, and a hypothesis as text.
cases <- list(
  plain = list(y ~ x + z + u, test = c("x = 1", "2*z - u = 0.5")),
  mean_only = list(y ~ 1),
  through_origin = list(y ~ 0 + x + z, test = "x = z"),
  factors = list(y ~ x + g + h + factor(k)),
  crossed = list(y ~ x * g + g * h),
  three_way = list(y ~ x * g * h),
  pairs = list(y ~ (x + z + h)^2 - x:z),
  nested = list(y ~ g / x),
  empty_cell = list(y ~ g * e + x),
  no_margins = list(y ~ g:h),
  one_margin = list(y ~ g + g:h),
  slopes_only = list(y ~ x:g),
  cell_means = list(y ~ 0 + g:h),
  no_intercept = list(y ~ g * h + x - 1),
  collinear = list(y ~ x + z + twice + u),
  reference = list(y ~ relevel(factor(g), ref = "c") * x, ours = 'y ~ C(g, ref="c") * x'),
  sum = list(y ~ C(factor(g), contr.sum) * x, ours = "y ~ C(g, contr.sum) * x"),
  helmert = list(y ~ C(factor(k), contr.helmert) + x),
  ordered = list(y ~ C(factor(k), contr.poly) + x),
  sas = list(y ~ C(factor(g), contr.SAS) + x),
  transforms = list(log(y) ~ I(x^2) + sqrt(z) + scale(u) + I(x > 2) + ifelse(z > 5, z - 5, 0)),
  poly = list(y ~ poly(z, 4) + poly(x, 2, raw = TRUE)),
  bs = list(y ~ bs(z, df = 6) + x),
  bs_knots = list(y ~ bs(z, knots = c(3, 6), degree = 2) + h),
  ns = list(y ~ ns(z, 4) + g),
  ns_crossed = list(y ~ ns(z, knots = c(4, 6)) * h),
  weighted = list(y ~ x * g + z, weights = "w", test = c("x + z = 1")),
  weighted_origin = list(y ~ 0 + x + g, weights = "w"),
  zero_weights = list(y ~ x + g, weights = "w0"),
  missing = list(ym ~ xm * gm + z),
  missing_weighted = list(ym ~ xm + gm * h, weights = "w", test = c("xm = 0"))
)

answers <- function(case) {
  # sandwich counts rows of zero weight, which lm does not, so they are taken out here.
  rows <- if (is.null(case$weights)) d else transform(d, weight = d[[case$weights]])[d[[case$weights]] > 0, ]
  if (is.null(case$weights)) rows$weight <- 1
  fit <- lm(case[[1]], rows, weights = weight)
  s <- summary(fit)
  kept <- !is.na(coef(fit))
  used <- as.integer(names(resid(fit)))
  robust <- sapply(c("HC0", "HC1", "HC2", "HC3"), function(type) vcovHC(fit, type = type), simplify = FALSE)
  robust$cluster <- vcovCL(fit, cluster = d$site[used], type = "HC1")
  probe <- cos(seq_len(sum(kept)))
  tests <- if (!is.null(case$test)) lapply(c(list(classical = vcov(fit)), robust), function(v)
    unlist(linearHypothesis(fit, case$test, vcov. = v)[2, c("F", "Pr(>F)")]))
  inflation <- if (all(kept) && length(labels(terms(fit))) > 1) as.matrix(suppressMessages(vif(fit)))[, 1]
  list(
    formula = if (is.null(case$ours)) deparse1(case[[1]]) else case$ours, weights = case$weights,
    aliased = I(which(!kept) - 1), table = cbind(coef(s), confint(fit, level = 0.9)[kept, , drop = FALSE]),
    covariance = vcov(fit, complete = FALSE),
    robust = lapply(robust, function(v) rbind(sqrt(diag(v)), drop(v %*% probe))),
    statistics = list(
      sigma_ = s$sigma, r_squared_ = s$r.squared, adjusted_r_squared_ = s$adj.r.squared, rss_ = deviance(fit),
      df_resid_ = fit$df.residual, rank_ = fit$rank, log_likelihood_ = c(logLik(fit)), aic_ = AIC(fit),
      bic_ = BIC(fit), n_rows_ = nobs(fit)
    ),
    f = s$fstatistic, sequential = I(head(anova(fit)$`F value`, -1)), vif = inflation,
    confidence = predict(fit, new, interval = "confidence", level = 0.9),
    prediction = predict(fit, new, interval = "prediction", weights = new$w),
    rows = head(used, 8) - 1,
    influence = lapply(list(
      fitted = fitted(fit), residual = resid(fit), leverage = hatvalues(fit), standardized = rstandard(fit),
      studentized = rstudent(fit), cooks_distance = cooks.distance(fit), dffits = dffits(fit)
    ), head, 8),
    hypothesis = if (!is.null(case$test)) I(case$test), tests = tests
  )
}

correlation <- 0.6^abs(outer(1:64, 1:64, "-")) / sqrt(outer(d$w, d$w))
generalized <- MASS::lm.gls(y ~ x + g, d, W = correlation, inverse = TRUE)
several <- lm(cbind(y, y2) ~ x + g, d)
counts <- table(d$g, d$h)
pearson <- function(test) c(test$statistic, test$parameter, test$p.value)

write_json(list(
  data = as.list(d), new = as.list(new), cases = suppressWarnings(lapply(cases, answers)),
  generalized = coef(generalized), several = unname(lapply(summary(several), coef)),
  independence = pearson(chisq.test(counts, correct = FALSE)),
  proportions = pearson(chisq.test(table(d$g), p = c(0.5, 0.3, 0.2)))
), "least_squares.json", digits = I(15), auto_unbox = TRUE, na = "null", null = "null")
