# Writes glm.json. Run it from this folder.
set.seed(2)
n <- 90
d <- data.frame(x = round(rnorm(n), 2), z = round(runif(n), 2), g = sample(letters[1:3], n, TRUE), id = 1:15)
d$t <- round(runif(n, 0.5, 4), 2)
d$w <- round(runif(n, 0.5, 3), 2)
eta <- 0.4 * d$x + 0.5 * (d$g == "b") - 0.5 * d$z
d$count <- rpois(n, d$t * exp(1 + eta))
d$spread <- rnbinom(n, 2, mu = d$t * exp(1 + eta))
d$steady <- rpois(n, 12 + 3 * eta)
d$cost <- round(rgamma(n, 4, 4 / (12 + 5 * eta)), 2)
d$claim <- round(d$cost * rpois(n, exp(eta)), 2)
d$m <- sample(3:9, n, TRUE)
d$s <- rbinom(n, d$m, plogis(eta))
d$y <- rbinom(n, 1, plogis(2 * eta))
tight <- glm.control(1e-15, 500)
se <- function(v) sqrt(diag(v))

# Limits by root-finding on refits, since confint interpolates.
limits <- function(m, j) {
  X <- model.matrix(m)
  known <- family(m)$family %in% c("poisson", "binomial") || inherits(m, "negbin")
  rise <- if (known) qnorm(0.95)^2 else qt(0.95, m$df.residual)^2 * summary(m)$dispersion
  gap <- function(b) {
    shift <- b * X[, j] + if (is.null(m$offset)) 0 else m$offset
    glm.fit(X[, -j], m$y, m$prior.weights, coef(m)[-j], offset = shift, family = family(m), control = tight)$deviance - m$deviance - rise
  }
  sapply(c(-1, 1), function(side) uniroot(gap, coef(m)[j] + c(0, 2.5 * side * se(vcov(m))[j]), tol = 1e-13)$root)
}

# glm stops on the deviance, which leaves half the digits, so it is restarted until the coefficients settle.
settled <- function(formula, family, weighted = FALSE) {
  d$prior <- if (weighted) d$w else 1
  start <- NULL
  for (i in 1:30) start <- coef(m <- glm(formula, family, d, prior, start = start, control = tight))
  m
}

answers <- function(m) {
  table <- suppressWarnings(anova(m, test = if (grepl("^(poisson|binomial|Neg)", family(m)$family)) "Chisq" else "F"))
  # anova takes the dispersion of statmod's family for a known one, though summary does not.
  if (family(m)$family == "Tweedie") table[[ncol(table)]] <- pf(table$F, table$Df, m$df.residual, lower.tail = FALSE)
  list(
    coef = coef(m), classical = se(vcov(m)), p_value = coef(summary(m))[, 4], dispersion = summary(m)$dispersion,
    deviance = m$deviance, null_deviance = m$null.deviance, aic = m$aic, df_resid = m$df.residual, shape = m$theta,
    hc1 = se(sandwich::vcovHC(m, "HC1")), hc3 = se(sandwich::vcovHC(m, "HC3")),
    cluster = se(sandwich::vcovCL(m, d$id)), fitted = fitted(m), leverage = hatvalues(m),
    cooks_distance = cooks.distance(m), pearson = resid(m, "pearson"), standardized = rstandard(m),
    studentized = rstudent(m), link_se = predict(m, se.fit = TRUE)$se.fit,
    sequential = table[["Resid. Dev"]][-1], sequential_p = table[[ncol(table)]][-1], profile = limits(m, 2)
  )
}

nb <- MASS::glm.nb(spread ~ x + z + g + offset(log(t)), d, control = glm.control(1e-14, 500))
nb_small <- update(nb, . ~ . - g)
models <- list(
  gaussian = settled(cost ~ x + z + g, gaussian, TRUE),
  gaussian_log = settled(cost ~ x + z + g, gaussian("log")),
  poisson = settled(count ~ x + z + g + offset(log(t)), poisson),
  poisson_sqrt = settled(steady ~ x + z + g, poisson("sqrt")),
  poisson_identity = settled(steady ~ x + z + g, poisson("identity")),
  poisson_no_intercept = settled(count ~ 0 + x + z + g + offset(log(t)), poisson),
  quasipoisson = settled(spread ~ x + z + g + offset(log(t)), quasipoisson, TRUE),
  logit = settled(cbind(s, m - s) ~ x + z + g, binomial),
  probit = settled(y ~ x + z + g, binomial("probit")),
  cloglog = settled(cbind(s, m - s) ~ x + z + g + offset(log(t) / 4), binomial("cloglog")),
  quasibinomial = settled(cbind(s, m - s) ~ x + z + g, quasibinomial),
  gamma = settled(cost ~ x + z + g + offset(z * x), Gamma("log"), TRUE),
  gamma_inverse = settled(cost ~ x + z + g, Gamma),
  tweedie = settled(claim ~ x + z + g, statmod::tweedie(1.3, 0), TRUE),
  inverse_gaussian = settled(cost ~ x + z + g, statmod::tweedie(3, 0)),
  negative_binomial = nb
)
control <- logistf::logistf.control(500, lconv = 1e-12, gconv = 1e-11, xconv = 1e-11)
firth <- logistf::logistf(y ~ x + z + g + offset(z * x), d, control = control, plcontrol = logistf::logistpl.control(500, lconv = 1e-12, xconv = 1e-11))
line <- lm(cost ~ x + g + offset(3 * z) + offset(t), d)
jsonlite::write_json(list(
  data = as.list(d), models = lapply(models, answers), shape_ratio = anova(nb_small, nb)[["LR stat."]][2],
  shape_error = (-numDeriv::hessian(function(k) sum(dnbinom(d$spread, k, mu = fitted(nb), log = TRUE)), nb$theta)[1])^-0.5,
  logistic = answers(settled(y ~ x + z + g + offset(z * x), binomial)),
  firth = list(coef = coef(firth), low = firth$ci.lower, high = firth$ci.upper, ratio = 2 * abs(diff(firth$loglik))),
  line = list(coef = coef(line), classical = se(vcov(line)), aic = AIC(line), limits = predict(line, interval = "confidence"))
), "glm.json", digits = I(11), auto_unbox = TRUE, null = "null", na = "null")
