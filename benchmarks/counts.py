"""Generalised linear models with standard errors."""

import numpy as np

import betahat as bh
from benchmarks.factors import against_glum, factors, glum
from benchmarks.harness import benchmark, distance, race


def counts(n_rows=500_000, n_columns=50):
    """Correlated columns, and the mean of the response."""
    rng = np.random.default_rng(0)
    X = np.sqrt(0.5) * (rng.standard_normal((n_rows, n_columns)) + rng.standard_normal((n_rows, 1)))
    signal = X[:, :20] @ rng.choice([-1, 1], min(20, n_columns))
    return X, np.exp(0.5 * signal / signal.std()), rng


def against_scikit_learn(work, X, y, family, power, target):
    from sklearn.linear_model import TweedieRegressor

    def check(table, peers):
        return [("coef", distance(table["estimate"][1:], peers["scikit-learn, no errors"].coef_), 1e-2)]

    peer = TweedieRegressor(power=power, link="log", alpha=0, solver="newton-cholesky")
    if family == "poisson":
        from sklearn.linear_model import PoissonRegressor

        peer = PoissonRegressor(alpha=0, solver="newton-cholesky")
    peers = {"scikit-learn, no errors": lambda: peer.fit(X, y), "glum, no errors": lambda: glum(X, y, family)}
    return race(work, lambda: bh.GLM(family=family).fit(X, y).coef_table(), peers, target, check)


@benchmark
def dense():
    X, mean, rng = counts()
    for name, family, power, y, target in [
        ("Poisson", "poisson", 1, rng.poisson(mean), 3),
        ("Overdispersed Poisson", "poisson", 1, rng.poisson(mean * rng.gamma(2, 0.5, len(X))), 2),
        ("Gamma", "gamma", 2, mean * rng.gamma(3, 1 / 3, len(X)), 2),
        ("Tweedie", "tweedie", 1.5, rng.gamma(2 * rng.poisson(mean), 0.5), 2),
    ]:
        yield against_scikit_learn(
            f"{name} with standard errors, 500,000 x 50", X, 1.0 * y, family, power, target
        )
    for n_rows, n_columns in [(200, 8), (20_000, 20), (50_000, 300)]:
        X, mean, rng = counts(n_rows, n_columns)
        work = f"Poisson with standard errors, {n_rows:,} x {n_columns}"
        yield against_scikit_learn(work, X, 1.0 * rng.poisson(mean), "poisson", 1, 2)


@benchmark
def on_factors():
    X, signal, rng = factors()
    y = 1.0 * rng.poisson(np.exp(signal - 1))
    work = "Poisson with standard errors, 700,000 rows, six factors"
    yield against_glum(
        work, lambda: bh.GLM(family="poisson").fit(X, y), lambda: glum(X, y, "poisson"), 5, 1e-2
    )
