# Writes marginality.json: a simulated table, and the models that step() chooses for it by BIC.
# Run it in this folder: Rscript marginality.R
set.seed(2)
n <- 150
d <- data.frame(
  x = round(rnorm(n, 3), 2), z = round(rnorm(n), 2), w = round(rnorm(n), 2),
  f = sample(c("a", "b"), n, TRUE), g = sample(c("p", "q", "r"), n, TRUE)
)
d$y <- round(with(d, x * (f == "b") + 1.5 * z * (g == "q") + (g == "r") + rnorm(n)), 2)
full <- y ~ (x + z + w + f + g)^2

answer <- function(start, direction) {
  model <- step(lm(start, d), list(lower = ~1, upper = full), direction = direction, k = log(n), trace = 0)
  list(terms = labels(terms(model)), bic = BIC(model))
}
steps <- list(
  forward = answer(y ~ 1, "forward"), backward = answer(full, "backward"), both = answer(y ~ 1, "both")
)
jsonlite::write_json(list(table = as.list(d), steps = steps), "marginality.json", digits = NA, auto_unbox = TRUE)
