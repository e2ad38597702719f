"""Regression paths on wide and sparse data, and best subsets."""

import numpy as np

import betahat as bh
from benchmarks import peers
from benchmarks.harness import benchmark, distance, race
from benchmarks.workloads import grid, numeric, sparse_numeric


def _optimal(X, y, l1_ratio=1.0):
    def checks(path, _):
        return [
            (
                "optimality",
                peers.violation(X, y[:, None] - path.predict(X), path.coef, path.grid, l1_ratio),
                1e-9,
            )
        ]

    return checks


def _path(work, X, y, target, l1_ratio=1.0):
    alphas = grid(X, y) / l1_ratio
    rivals = {
        "glmstar": peers.glmstar("GaussNet", X, y, alphas, l1_ratio),
        "adelie": peers.adelie(
            f"ad.grpnet(X, ad.glm.gaussian(y), alpha={l1_ratio}, lmda_path=grid, **options)", X, y, alphas
        ),
    }
    return race(
        work,
        lambda: bh.ElasticNet(alpha=alphas, l1_ratio=l1_ratio).path(X, y),
        rivals,
        target,
        _optimal(X, y, l1_ratio),
    )


@benchmark
def lasso():
    yield _path("Lasso path, 500 x 20,000", *numeric(500, 20_000), 4)
    yield _path("Lasso path, 200 x 50,000, independent columns", *numeric(200, 50_000, 0), 4)
    yield _path("Lasso path, 2,000 x 2,000, 100 true", *numeric(2000, 2000, true=100), 3)


@benchmark
def other_shapes():
    yield _path(
        "Lasso path, 1,000 x 8,000, correlation 0.9, weak signal",
        *numeric(1000, 8000, 0.9, 50, 0.5, seed=1),
        2,
    )
    yield _path(
        "Lasso path, 3,000 x 6,000, independent, strong signal", *numeric(3000, 6000, 0, 200, 20, seed=2), 2
    )
    yield _path("Lasso path, 80 x 5,000, correlation 0.2", *numeric(80, 5000, 0.2, 5, seed=3), 2)
    yield _path("Lasso path, 20,000 x 1,200, correlation 0.3", *numeric(20_000, 1200, 0.3, seed=4), 2)


@benchmark
def elastic_net():
    yield _path("Elastic net path, 500 x 20,000", *numeric(500, 20_000), 2, l1_ratio=0.5)


@benchmark
def wide_cv():
    X, y = numeric(500, 20_000)
    alphas = grid(X, y)
    call = "ad.cv_grpnet(X, ad.glm.gaussian(y), n_folds=10, min_ratio=1e-2, seed=0, **options)"
    yield race(
        "Lasso with CV, 500 x 20,000",
        lambda: bh.Lasso(alpha=alphas).fit(X, y),
        {"adelie": peers.adelie(call, X, y, alphas)},
        5,
    )


@benchmark
def group_lasso():
    X, y = numeric(500, 20_000)
    groups = np.arange(20_000) // 10
    alphas = (
        np.linalg.norm((y @ X).reshape(-1, 10), axis=1).max() / 500 / np.sqrt(10) * np.geomspace(1, 1e-2, 100)
    )
    call = "ad.grpnet(X, ad.glm.gaussian(y), groups=np.arange(0, 20000, 10), lmda_path=grid, **options)"

    def checks(path, _):
        force = ((y[:, None] - path.predict(X)).T @ X / 500 / np.sqrt(10) / alphas[:, None]).reshape(
            100, -1, 10
        )
        coef = path.coef.reshape(100, -1, 10)
        lengths = np.linalg.norm(coef, axis=2, keepdims=True)
        balance = np.abs(force - coef / (lengths + (lengths == 0))).max(axis=2)
        return [
            (
                "optimality",
                np.where(lengths[..., 0] > 0, balance, np.linalg.norm(force, axis=2) - 1).max(),
                1e-9,
            )
        ]

    yield race(
        "Group lasso path, groups of 10, 500 x 20,000",
        lambda: bh.GroupLasso(alpha=alphas, groups=groups).path(X, y),
        {"adelie": peers.adelie(call, X, y, alphas)},
        2,
        checks,
    )


@benchmark
def sparse_lasso():
    X, y = sparse_numeric(10_000, 50_000, 0.002, 200)
    alphas = grid(X, y, 0.03)
    for name, threshold, target in [
        ("glmstar, default tolerance", 1e-7, 1),
        ("glmstar, equal accuracy", 1e-22, 2),
    ]:

        def checks(path, answers):
            (coef,) = answers.values()
            residuals = y[:, None] - X @ coef.T
            theirs = peers.violation(X, residuals - residuals.mean(axis=0), coef, alphas)
            return [*_optimal(X, y)(path, None), ("the peer's", theirs, np.inf)]

        rival = {name: peers.glmstar("GaussNet", X, y, alphas, threshold=threshold)}
        yield race(
            "Sparse lasso path, 10,000 x 50,000",
            lambda: bh.Lasso(alpha=alphas).path(X, y),
            rival,
            target,
            checks,
        )


@benchmark
def best_subset():
    """lmSubsets, the fastest peer, is not packaged for conda. The targets are three times its speed."""
    X, y = numeric(1000, 40, 0, 20, 20)
    leaps = peers.r("leaps", "summary(regsubsets(X, y, nvmax = 40, really.big = TRUE))$rss", X, y)

    def checks(path, answers):
        rss = ((y[:, None] - path.predict(X)) ** 2).sum(axis=0)[1:]
        return [("RSS", distance(rss, answers["leaps"]), 1e-9)] if answers else []

    yield race(
        "Best subset, all sizes, 1,000 x 40",
        lambda: bh.BestSubset().path(X, y),
        {"leaps": leaps},
        350,
        checks,
    )
    for p, target in [(60, 35), (70, 7)]:
        data = numeric(1000, p, 0.5, 15, 1)
        yield race(
            f"Best subset, all sizes, 1,000 x {p}",
            lambda data=data: bh.BestSubset().path(*data),
            {"leaps at 40 columns": leaps},
            target,
            lambda path, _: [("uncertified", len(path.shortfall), 0)],
        )
