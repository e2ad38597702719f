"""Simulated data and lists of estimators that several test files use."""

import json
from pathlib import Path

import numpy as np
import pandas as pd

import betahat as bh

# Published data are kept outside the project. Tests that need them skip where they are absent.
REFERENCE = Path(__file__).parents[2] / "shared" / "reference"
ESL = REFERENCE / "esl"

REGRESSORS = [
    bh.OLS,
    bh.Ridge,
    bh.Lasso,
    bh.ElasticNet,
    bh.GroupLasso,
    bh.Bridge,
    bh.LeastAngle,
    bh.BestSubset,
    bh.Stepwise,
    bh.PCR,
    bh.PLS,
    bh.GLM,
    bh.PenalizedGLM,
    bh.AdditiveRegressor,
    bh.KNNRegressor,
]
CLASSIFIERS = [
    bh.IndicatorRegression,
    bh.LDA,
    bh.QDA,
    bh.RDA,
    bh.Logistic,
    bh.PenalizedLogistic,
    bh.AdditiveClassifier,
    bh.KNNClassifier,
]
PREDICTORS = REGRESSORS + CLASSIFIERS
ADDITIVE = [
    bh.AdditiveRegressor,
    bh.AdditiveClassifier,
]  # a factor is one term, which no plain matrix can say
NEED_ROWS = [bh.KNNRegressor, bh.KNNClassifier, bh.PenalizedLogistic]


def regression(n=80, p=6, correlation=0.5, noise=1.0, seed=0):
    """Columns with different means and scales, of which the first few matter."""
    rng = np.random.default_rng(seed)
    Z = np.sqrt(1 - correlation) * rng.standard_normal((n, p)) + np.sqrt(correlation) * rng.standard_normal(
        (n, 1)
    )
    true = np.array([2.0, -1.5, 1.0, 0.5, -0.3])[:p]
    y = 3 + Z[:, : len(true)] @ true + noise * rng.standard_normal(n)
    return Z * rng.uniform(0.5, 3, p) + rng.uniform(-2, 2, p), y


def response_for(cls, y, n_classes=3):
    """The numbers themselves, or overlapping classes cut from them."""
    if cls not in CLASSIFIERS:
        return y
    noisy = y + y.std() * np.random.default_rng(1).standard_normal(len(y))
    return np.array(list("abcdef"))[noisy.argsort().argsort() * n_classes // len(y)]


def table_for(cls, n=120, seed=0):
    """Numbers, a factor, and a response called y."""
    X, y = regression(n, 4, seed=seed)
    colour = np.random.default_rng(seed).choice(["red", "green", "blue"], n)
    frame = pd.DataFrame(X, columns=["a", "b", "c d", "é"]).assign(colour=colour)
    return frame.assign(y=response_for(cls, y + (colour == "red")))


def outputs(model, X):
    """Predictions as numbers."""
    return model.predict_proba(X) if hasattr(model, "predict_proba") else model.predict(X)


def folds_of(n, k=4, seed=0):
    labels = np.random.default_rng(seed).permutation(n) % k
    return splits_of(labels)


def splits_of(labels):
    return [((labels != fold).nonzero()[0], (labels == fold).nonzero()[0]) for fold in np.unique(labels)]


def with_folds(cls, splits, *formula, **parameters):
    model = cls(*formula, **parameters)
    return model.set_params(cv=splits) if "cv" in model.get_params() else model


def answers_of_r(name):
    """What the script of this name in tests/reference wrote."""
    return json.loads((Path(__file__).parent / "reference" / f"{name}.json").read_text())
