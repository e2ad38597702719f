"""Penalised paths of generalised linear models."""

import numpy as np

import betahat as bh
from benchmarks import peers
from benchmarks.harness import benchmark, race
from benchmarks.workloads import grid, numeric


def _counts(n, p):
    """Poisson counts whose log mean has the standard deviation 0.7."""
    X, signal = numeric(n, p, snr=np.inf)
    return X, 1.0 * np.random.default_rng(1).poisson(np.exp(0.5 + 0.7 * signal))


def _path(work, X, y, target):
    alphas = grid(X, y)
    rivals = {
        "glmstar": peers.glmstar("FishNet", X, y, alphas),
        "adelie": peers.adelie("ad.grpnet(X, ad.glm.poisson(y), lmda_path=grid, **options)", X, y, alphas),
    }

    def checks(path, _):
        return [("optimality", peers.violation(X, y[:, None] - path.predict(X), path.coef, alphas), 1e-7)]

    model = bh.PenalizedGLM(family="poisson", alpha=alphas)
    return race(work, lambda: model.path(X, y), rivals, target, checks)


@benchmark
def poisson_lasso():
    yield _path("Poisson lasso path, 20,000 x 200", *_counts(20_000, 200), 3)
    yield _path("Poisson lasso path, 500 x 20,000", *_counts(500, 20_000), 2)
