"""Regression with many more rows than columns, and with very few of either."""

import contextlib

import numpy as np
import pandas as pd
from sklearn import linear_model
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

import betahat as bh
from benchmarks.harness import benchmark, distance, race, timed
from benchmarks.workloads import grid, numeric


@benchmark
def ols():
    X, y = numeric(1_000_000, 100)
    ridge = timed(lambda: linear_model.Ridge(alpha=0, solver="cholesky").fit(X, y).coef_)
    for peers, target in [
        ({"bare `X.T @ X`": lambda: X.T @ X}, 1 / 1.3),
        ({"scikit-learn, no errors": ridge}, 2),
    ]:
        yield race(
            "OLS with standard errors, 1,000,000 x 100",
            lambda: bh.OLS().fit(X, y).coef_table(),
            peers,
            target,
            lambda table, _: [("coef", distance(table["estimate"][1:], ridge.answer), 1e-9)],
        )


@benchmark
def formula():
    import pyfixest

    X, y = numeric(1_000_000, 20)
    frame = (
        pd.DataFrame(X).add_prefix("x").assign(g=np.random.default_rng(1).choice(list("abcde"), len(y)), y=y)
    )
    text = "y ~ " + " + ".join(frame.columns[:-2]) + " + C(g)"
    yield race(
        "OLS by formula, HC1 errors, 1,000,000 x 20 and a factor",
        lambda: bh.OLS(text, covariance="hc1").fit(frame).coef_table()["std_error"],
        {"pyfixest": lambda: pyfixest.feols(text, frame, vcov="HC1").se()},
        5,
        lambda ours, peers: [("errors", distance(ours[:21], peers["pyfixest"][:21]), 1e-9)],
    )


@benchmark
def lasso_cv_and_compare():
    X, y = numeric(100_000, 200)
    alphas, methods = grid(X, y), ["ols", "ridge", "lasso", "stepwise", "pcr", "pls"]
    peer = timed(lambda: linear_model.LassoCV(alphas=alphas, cv=10).fit(X, y).mse_path_.mean(axis=1))
    same_folds = bh.Lasso(alpha=alphas, cv=KFold(10), standardize=False).fit(X, y).cv_["error"]
    yield race(
        "Lasso with CV, 100,000 x 200",
        lambda: bh.Lasso(alpha=alphas).fit(X, y),
        {"LassoCV": peer},
        40,
        lambda *_: [("curve", distance(same_folds, peer.answer), 1e-3)],
    )
    yield race(
        "Nested `compare` of six methods, 100,000 x 200",
        lambda: bh.compare(X, y, methods=methods),
        {"LassoCV alone": peer},
        8,
        lambda result, _: [("error", distance(result.table.loc["lasso", "error"], peer.answer.min()), 1e-2)],
    )


@benchmark
def ridge():
    X, y = numeric(100_000, 200)
    alphas = np.geomspace(1e6, 1e-2, 100)
    yield race(
        "Ridge, leave-one-out over 100 penalties, 100,000 x 200",
        lambda: bh.Ridge(alpha=alphas, tune="loo").fit(X, y).coef_,
        {"RidgeCV": lambda: linear_model.RidgeCV(alphas=alphas).fit(X, y).coef_},
        30,
        lambda ours, peers: [("coef", distance(ours, peers["RidgeCV"]), 1e-8)],
    )


@benchmark
def pls():
    from ikpls.fast_cross_validation.numpy import PLS

    X, y = numeric(100_000, 200)
    folds = np.arange(len(y)) * 10 // len(y)

    def ikpls():
        def metric(truth, predictions):
            return ((predictions - truth) ** 2).mean(axis=(1, 2))

        with contextlib.redirect_stdout(None):
            errors = PLS(algorithm=2).cross_validate(X, y, 30, folds, metric, n_jobs=1, verbose=0)
        return np.mean(list(errors.values()), axis=0)

    same_folds = bh.PLS(n_components=range(1, 31), cv=KFold(10)).fit(X, y).cv_["error"]
    yield race(
        "PLS with CV, 30 components, 100,000 x 200",
        lambda: bh.PLS(n_components=range(1, 31)).fit(X, y),
        {"ikpls": ikpls},
        3,
        lambda _, peers: [("curve", distance(same_folds[:8], peers["ikpls"][:8]), 1e-8)],
    )


@benchmark
def neighbours():
    X, y = numeric(20_000, 30)
    scaled = Pipeline([("scale", StandardScaler()), ("knn", KNeighborsRegressor())])
    search = GridSearchCV(
        scaled, {"knn__n_neighbors": range(5, 51, 5)}, cv=10, scoring="neg_mean_squared_error"
    )
    yield race(
        "kNN with CV over k = 1 to 50, 20,000 x 30",
        lambda: bh.KNNRegressor(n_neighbors=range(1, 51), cv=KFold(10)).fit(X, y).cv_["error"],
        {"GridSearchCV over ten k": lambda: -search.fit(X, y).cv_results_["mean_test_score"]},
        8,
        lambda ours, peers: [("curve", distance(ours[::5][::-1], *peers.values()), 1e-9)],
    )


@benchmark
def small():
    import statsmodels.api as sm

    X, y = numeric(100, 8)
    alphas, with_constant = grid(X, y), sm.add_constant(X)
    yield race(
        "Lasso with CV, 100 x 8",
        lambda: bh.Lasso(alpha=alphas).fit(X, y),
        {"LassoCV": lambda: linear_model.LassoCV(alphas=alphas, cv=10).fit(X, y)},
        20,
    )
    yield race(
        "OLS, 100 x 8",
        lambda: bh.OLS().fit(X, y).coef_,
        {"statsmodels": lambda: sm.OLS(y, with_constant).fit().params},
        1,
        lambda ours, peers: [("coef", distance(ours, peers["statsmodels"][1:]), 1e-12)],
    )
