# Rscript tests/reference/guards.R writes guards.json: answers where a naive fit is silently wrong.
suppressMessages({library(car); library(sandwich); library(lmtest); library(jsonlite)})
set.seed(1)
n <- 96
d <- data.frame(person = rep(sprintf("p%02d", 1:16), each = 6), x = round(rnorm(n), 3), w = round(runif(n, 0.5, 9), 3))
d$sex <- ifelse(as.integer(factor(d$person)) %% 2 == 0, "f", "m")
d$a <- sample(c("a1", "a2", "a3"), n, TRUE)
d$b <- ifelse(d$a == "a3", sample(c("b2", "b3"), n, TRUE), sample(c("b1", "b2", "b3"), n, TRUE))
d$y <- round(d$x + rnorm(16)[factor(d$person)] + rnorm(n), 3)
d$arm <- ifelse(runif(n) < plogis(0.7 * d$x), "case", "control")

type2 <- function(formula) {
  table <- suppressMessages(Anova(lm(formula, d)))
  list(formula = formula, terms = head(rownames(table), -1), df = head(table$Df, -1), f = head(table$`F value`, -1))
}
weighted <- suppressWarnings(
  glm(relevel(factor(arm), "control") ~ x + sex, binomial, d, weights = w, control = list(epsilon = 1e-14))
)
weighted <- suppressWarnings(update(weighted, start = coef(weighted)))
plain <- glm(relevel(factor(arm), "control") ~ x + sex, binomial, d, control = list(epsilon = 1e-14))
plain <- update(plain, start = coef(plain))
kinds <- c(hc0 = "HC0", hc1 = "HC1", hc2 = "HC2", hc3 = "HC3")
answers <- list(
  data = d,
  type2 = lapply(c("y ~ sex + x + person", "y ~ person + x + sex", "y ~ a * b + x", "y ~ sex * x + person"), type2),
  plain = unclass(coeftest(plain))[, ],
  sampling = lapply(kinds, function(kind) sqrt(diag(vcovHC(weighted, kind)))),
  clustered = unclass(coeftest(plain, vcovCL(plain, ~person), df = 15))[, ]
)
write_json(answers, "tests/reference/guards.json", digits = NA, auto_unbox = TRUE, dataframe = "columns", na = "null")
