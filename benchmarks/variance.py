"""How near `bias_variance` on real data comes to the variance that a known truth gives.

Run `python -m benchmarks.variance [DATA_SETS]`. Each ratio is the mean estimate over the data sets, divided
by the variance of fits to fresh samples of 0.9 n rows, the size of a training fold.
"""

import sys
import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.base import is_classifier

import betahat as bh

N_SIMULATIONS = 300


@dataclass(frozen=True)
class Setting:
    """Gaussian columns with autoregressive correlation, and a signal of this variance beside noise of 1."""

    n: int
    p: int
    correlation: float
    shape: str
    signal: float

    def __str__(self):
        return f"{self.n} x {self.p}, r {self.correlation}, {self.shape}, signal {self.signal}"

    def design(self, rng, n):
        lags = np.abs(np.subtract.outer(*[np.arange(self.p)] * 2))
        return rng.normal(size=(n, self.p)) @ np.linalg.cholesky(self.correlation**lags).T

    def truth(self):
        coef = np.random.default_rng(self.p).normal(size=self.p)

        def unscaled(X):
            if self.shape == "curved":
                return X[:, 0] + np.sin(2 * X[:, 1]) + X[:, 2] * X[:, 3] / 2 + np.abs(X[:, 4])
            return X @ coef if self.shape == "dense" else X[:, [0, 2, 4]] @ [1.0, -0.8, 0.6]

        values = unscaled(self.design(np.random.default_rng(0), 5000))
        mean, scale = values.mean(), self.signal**0.5 / values.std()
        return lambda X: (unscaled(X) - mean) * scale


SETTINGS = [
    Setting(200, 10, 0.0, "dense", 1),
    Setting(200, 40, 0.0, "sparse", 0.75),
    Setting(100, 20, 0.7, "dense", 4),
    Setting(50, 10, 0.3, "sparse", 2),
    Setting(500, 25, 0.5, "curved", 2),
    Setting(100, 50, 0.5, "sparse", 10),
    Setting(100, 150, 0.3, "sparse", 3),
    Setting(60, 80, 0.8, "dense", 3),
    Setting(200, 20, 0.0, "dense", 0.1),
    Setting(300, 15, 0.2, "sparse", 20),
    Setting(100, 5, 0.0, "curved", 5),
    Setting(400, 20, 0.9, "sparse", 1),
    Setting(80, 16, 0.4, "curved", 1),
    Setting(150, 60, 0.6, "dense", 2),
]


def methods(n, p):
    sizes = sorted({1, 3, min(p - 1, 8)})
    found = {
        "OLS": bh.OLS() if p < 0.6 * n else None,
        "Ridge": bh.Ridge(alpha=[3 * n, 0.3 * n, 0.03 * n]),
        "Lasso": bh.Lasso(alpha=[0.3, 0.1, 0.03]),
        "ElasticNet": bh.ElasticNet(alpha=[0.5, 0.15, 0.05], l1_ratio=0.5),
        "PCR": bh.PCR(n_components=sizes),
        "PLS": bh.PLS(n_components=[1, 2, 4]),
        "Stepwise": bh.Stepwise(n_features=sizes),
        "BestSubset": bh.BestSubset(n_features=sizes) if p <= 20 else None,
        "KNNRegressor": bh.KNNRegressor(n_neighbors=[20, 5, 1]),
        "Logistic": bh.Logistic() if p <= 0.1 * n else None,
        "PenalizedLogistic": bh.PenalizedLogistic(alpha=[0.1, 0.03]),
        "LDA": bh.LDA() if p <= 0.3 * n else None,
        "QDA": bh.QDA() if p <= 0.1 * n else None,
        "KNNClassifier": bh.KNNClassifier(n_neighbors=[15, 3]),
    }
    return {name: model for name, model in found.items() if model is not None}


def ratios(setting, model, n_data_sets, seed):
    """For each tuning value: the ratio, its standard error, and the relative scatter of one estimate."""
    rng = np.random.default_rng(seed)
    truth, n_trained, at = setting.truth(), 9 * setting.n // 10, setting.design(rng, 1000)

    def draw(n):
        X = setting.design(rng, n)
        if is_classifier(model):
            return X, rng.random(n) < expit(truth(X))
        return X, truth(X) + rng.normal(size=n)

    if is_classifier(model):
        fits = [model.path(*draw(n_trained)).predict(at)[..., 1] for _ in range(N_SIMULATIONS)]
        squares = np.mean((np.exp(fits) - np.exp(fits).mean(axis=0)) ** 2, axis=1)
        known = squares.sum(axis=0) / (N_SIMULATIONS - 1)
        known_error = squares.std(axis=0) / N_SIMULATIONS**0.5
    else:
        table = bh.bias_variance(
            model, lambda rng: setting.design(rng, n_trained), truth, 1.0,
            at=at, n_simulations=N_SIMULATIONS, random_state=rng,
        ).table  # fmt: skip
        known, known_error = table.variance.to_numpy(), table.variance_std_error.to_numpy()
    tables = [bh.bias_variance(model, *draw(setting.n)).table for _ in range(n_data_sets)]
    found = pd.DataFrame([table.variance for table in tables]) / known
    std_error = np.hypot(found.sem(), found.mean() * known_error / known)
    tuning = tables[0].iloc[:, 0].rename("tuning")
    return pd.DataFrame(
        {"tuning": tuning, "ratio": found.mean(), "std_error": std_error, "scatter": found.std()}
    )


def summarised(rows):
    ratio = rows["ratio"].dropna()
    return pd.Series(
        {
            "cases": len(ratio),
            "unsplit": len(rows) - len(ratio),
            "median": ratio.median(),
            "least": ratio.min(),
            "most": ratio.max(),
            "within 10%": (abs(ratio - 1) <= 0.1).sum(),
            "clear misses": (abs(rows["ratio"] - 1) > 0.1 + 2 * rows["std_error"]).sum(),
            "std_error": rows["std_error"].median(),
            "scatter": rows["scatter"].median(),
        }
    )


def main(n_data_sets=50):
    warnings.simplefilter("ignore", bh.BetahatWarning)
    found = {
        (str(setting), name): ratios(setting, model.set_params(n_jobs=1), n_data_sets, [2, i, j])
        for i, setting in enumerate(SETTINGS)
        for j, (name, model) in enumerate(methods(setting.n, setting.p).items())
    }
    table = pd.concat(found, names=["setting", "method", "point"])
    print(table.round(2).to_string(), end="\n\n")
    print(table.groupby("method", sort=False).apply(summarised).to_string(float_format="{:.3g}".format))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
