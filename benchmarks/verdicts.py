"""How often the verdict of `compare` is wrong, on simulated tables: python -m benchmarks.verdicts [RUNS]."""

import sys
import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit

import betahat as bh

NEW_ROWS = 5000


@dataclass(frozen=True)
class Truth:
    """`share` is the R-squared of a number, or that of the latent logistic variable behind two classes."""

    rows: int
    columns: int
    used: int
    share: float
    response: str = "number"

    def draw(self, rows, rng):
        X = rng.standard_normal((rows, self.columns))
        signal = X[:, : self.used].sum(axis=1) * np.sqrt(self.share / (1 - self.share) / max(self.used, 1))
        if self.response == "skewed":
            return X, signal + rng.lognormal(size=rows) / np.sqrt(np.e * (np.e - 1))
        if self.response == "number":
            return X, signal + rng.standard_normal(rows)
        log_odds = signal * np.pi / np.sqrt(3) - 2.2 * (self.response == "rare class")
        return X, np.where(rng.random(rows) < expit(log_odds), "yes", "no")


TRUTHS = [
    Truth(100, 20, 20, 0.6),
    Truth(100, 10, 10, 0.3),
    Truth(60, 10, 10, 0.3),
    Truth(60, 10, 2, 0.5),
    Truth(100, 20, 3, 0.3),
    Truth(500, 10, 10, 0.08),
    Truth(100, 10, 10, 0.45, "classes"),
    Truth(200, 10, 2, 0.3, "classes"),
    Truth(60, 3, 0, 0.0),
    Truth(100, 10, 0, 0.0),
    Truth(500, 10, 0, 0.0),
    Truth(100, 5, 0, 0.0, "skewed"),
    Truth(100, 5, 0, 0.0, "classes"),
    Truth(100, 5, 0, 0.0, "rare class"),
]


def compared(truth, seed):
    rng = np.random.default_rng([seed, truth.rows, truth.columns])
    with warnings.catch_warnings(action="ignore", category=bh.BetahatWarning):
        return bh.compare(*truth.draw(truth.rows, rng), test=truth.draw(NEW_ROWS, rng), n_jobs=1)


def rates(truth, runs):
    found = []
    for seed in range(runs):
        result = compared(truth, seed)
        on_new = result.table["test_error"]
        found.append(
            [not result.table["tied"]["baseline"], on_new[result.simplest] > 1.1 * on_new[result.best]]
        )
    return dict(zip(["signal found", "simplest over 10% worse"], np.mean(found, axis=0), strict=True))


if __name__ == "__main__":
    runs = int(sys.argv[1]) if len(sys.argv) > 1 else 200
    print(pd.DataFrame([vars(truth) | rates(truth, runs) for truth in TRUTHS]).to_string(index=False))
