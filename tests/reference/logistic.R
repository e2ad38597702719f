# Writes logistic.json. Run it from this folder.
set.seed(1)
n <- 150
d <- data.frame(x = round(rnorm(n), 2), z = round(runif(n), 2), g = sample(letters[1:3], n, TRUE), id = 1:15)
d$y <- rbinom(n, 1, plogis(d$x + (d$g == "b") - d$z))
d$k <- cut(d$x + rlogis(n), c(-Inf, -1, 1, Inf), labels = FALSE)
d$r <- round(d$x * d$z + rnorm(n), 2)
tight <- glm.control(1e-14, 100)
m <- glm(y ~ x * g + z, binomial, d, control = tight)
m <- update(m, start = coef(m))
se <- function(v) sqrt(diag(v))
f <- logistf::logistf(y ~ x + g + z, d, pl = FALSE, control = logistf::logistf.control(500, lconv = 1e-12, gconv = 1e-11, xconv = 1e-11))
k <- nnet::multinom(k ~ x + z, d, reltol = 1e-16, maxit = 5000, trace = FALSE, Hess = TRUE)
l <- lm(r ~ x * g + z, d)
jsonlite::write_json(list(
  data = as.list(d), coef = coef(m), classical = se(vcov(m)),
  hc1 = se(sandwich::vcovHC(m, "HC1")), hc3 = se(sandwich::vcovHC(m, "HC3")), cluster = se(sandwich::vcovCL(m, d$id)),
  leverage = hatvalues(m), cooks_distance = cooks.distance(m), pearson = resid(m, "pearson"), deviance = resid(m),
  studentized = rstudent(m), link_se = predict(m, se.fit = TRUE)$se.fit,
  glm_sequential = anova(m)$Deviance[-1], glm_marginal = car::Anova(m)[[1]],
  lm_sequential = anova(l)[["Sum Sq"]], lm_marginal = car::Anova(l)[["Sum Sq"]], lm_f = anova(lm(r ~ x, d), l)$F[2],
  firth_coef = coef(f), firth_se = se(vcov(f)), firth_ratio = 2 * abs(diff(f$loglik)),
  multinomial_coef = c(t(coef(k))), multinomial_se = se(vcov(k))
), "logistic.json", digits = NA)
