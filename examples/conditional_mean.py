"""Least squares and nearest neighbours as two estimates of E(Y | X = x) (ESL 2.13), on a Gaussian mixture."""

import numpy as np
import pandas as pd

import betahat as bh

rng = np.random.default_rng(0)
centres = np.array([[[1, 0]], [[0, 1]]]) + rng.normal(size=(2, 10, 2))


def draw(n):
    y = np.arange(n) % 2
    return centres[y, rng.integers(10, size=n)] + rng.normal(size=(n, 2)) / np.sqrt(5), y


def conditional_mean(X):
    density = np.exp(-2.5 * ((X[:, None, None] - centres) ** 2).sum(axis=3)).sum(axis=2)
    return density[:, 1] / density.sum(axis=1)


(X, y), (X_test, y_test) = draw(200), draw(10_000)
models = {"least squares": bh.OLS()}
models |= {f"{k} nearest": bh.KNNRegressor(n_neighbors=k, standardize=False) for k in (1, 15, 101)}
estimates = {name: model.fit(X, y).predict(X_test) for name, model in models.items()}
estimates["Bayes"] = truth = conditional_mean(X_test)
table = pd.DataFrame(
    {
        "squared_distance": {name: np.mean((fit - truth) ** 2) for name, fit in estimates.items()},
        "error_rate": {name: np.mean((fit > 0.5) != y_test) for name, fit in estimates.items()},
    }
)
print(table.round(3))
