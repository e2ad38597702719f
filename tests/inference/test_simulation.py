"""The sampling theory holds in seeded simulations. Each column of a response matrix is one replication."""

import numpy as np
import pytest
from scipy import stats

import betahat as bh

N, RUNS, BETA, SIGMA = 14, 400, np.array([2.0, 1.0, 0.0, 0.0]), 1.5
X = np.random.default_rng(0).normal(size=(N, 3)) + np.linspace(0, 2, N)[:, None]
DESIGN = np.column_stack([np.ones(N), X])
WEIGHTS = np.geomspace(0.1, 10, N)
AUTOREGRESSIVE = 0.8 ** np.abs(np.subtract.outer(range(N), range(N)))
ERRORS = {
    "equal": (np.eye(N), {}),
    "weighted": (np.diag(1 / WEIGHTS), {"sample_weight": WEIGHTS}),
    "correlated": (AUTOREGRESSIVE, {"error_covariance": AUTOREGRESSIVE}),
}


def responses(covariance, runs):
    noise = np.linalg.cholesky(covariance) @ np.random.default_rng(1).normal(size=(N, runs))
    return (DESIGN @ BETA)[:, None] + SIGMA * noise


def assert_covers(hits, level):
    assert stats.binomtest(int(np.sum(hits)), len(hits), level).pvalue > 1e-3


def assert_uniform(p_values):
    assert stats.kstest(p_values, "uniform").pvalue > 1e-3


@pytest.mark.parametrize("errors", ERRORS)
def test_intervals_cover_and_p_values_are_uniform(errors):
    covariance, arguments = ERRORS[errors]
    model, runs = bh.OLS().fit(X, responses(covariance, RUNS), **arguments), range(RUNS)
    table = model.coef_table(level=0.8).to_numpy().reshape(RUNS, 4, 6)
    for j, beta in enumerate(BETA):
        assert_covers((table[:, j, 4] <= beta) & (beta <= table[:, j, 5]), 0.8)
    lower, upper = model.variance_interval(0.8).T
    assert_covers((lower <= SIGMA**2) & (upper >= SIGMA**2), 0.8)
    assert_covers([model.confidence_region(level=0.8, response=k).contains(BETA) for k in runs], 0.8)
    assert_uniform(table[:, 2, 3])
    assert_uniform([model.test("x0 = 1, x1 = x2", response=k).p_value for k in runs])
    assert np.mean(model.sigma_**2) == pytest.approx(SIGMA**2, rel=4 * np.sqrt(2 / (N - 4) / RUNS))


@pytest.mark.parametrize(("kind", "noise"), [("confidence", 0.0), ("prediction", SIGMA)])
def test_intervals_cover_at_a_new_point(kind, noise):
    model, point = bh.OLS().fit(X, responses(np.eye(N), RUNS)), np.array([[1.5, 0.5, 1.0]])
    truth = BETA[0] + point @ BETA[1:] + noise * np.random.default_rng(2).normal(size=RUNS)
    limits = np.vstack([model.predict_interval(point, kind, 0.8, response=k) for k in range(RUNS)])
    assert_covers((limits[:, 1] <= truth) & (truth <= limits[:, 2]), 0.8)


def test_the_overall_f_is_uniform_on_noise():
    model = bh.OLS().fit(X, np.random.default_rng(3).normal(size=(N, RUNS)))
    assert_uniform([model.f_test(k).p_value for k in range(RUNS)])


@pytest.mark.parametrize("covariance", ["hc3", "cluster"])
def test_robust_intervals_cover_where_classical_ones_do_not(covariance):
    rng, groups = np.random.default_rng(4), np.arange(400) // 5
    if covariance == "cluster":
        x, Y = rng.normal(size=(80, 1))[groups], rng.normal(size=(80, 400))[groups]
    else:
        x = rng.normal(size=(400, 1))
        Y = x * rng.normal(size=(400, 400))

    def hits(kind):
        return bh.OLS(covariance=kind).fit(x, Y, groups=groups).coef_table()["p_value"].to_numpy()[1::2] > 0.1

    assert_covers(hits(covariance), 0.9)
    assert hits("classical").mean() < 0.75


@pytest.mark.parametrize("errors", ERRORS)
def test_no_linear_unbiased_estimator_has_a_smaller_variance(errors):
    covariance, arguments = ERRORS[errors]
    rng, Y = np.random.default_rng(5), responses(covariance, 4000)

    def estimates(responses):
        model = bh.OLS().fit(X, responses, **arguments)
        return np.vstack([model.intercept_, model.coef_.T])

    best, simulated = estimates(np.eye(N)), estimates(Y).var(axis=1)
    np.testing.assert_allclose(best @ DESIGN, np.eye(4), atol=1e-12)
    instruments = [DESIGN * rng.exponential(size=(N, 1)) ** 2 for _ in range(20)]
    instruments += [DESIGN + rng.normal(size=(N, 4)), DESIGN * (np.arange(N) % 2)[:, None]]
    for Z in instruments:
        rival = np.linalg.solve(Z.T @ DESIGN, Z.T)
        assert np.linalg.eigvalsh(rival @ covariance @ rival.T - best @ covariance @ best.T).min() > -1e-9
        assert ((rival @ Y).var(axis=1) > simulated).all()


def test_pearsons_p_values_are_uniform():
    shares = [0.1, 0.2, 0.3, 0.25, 0.15]
    samples = np.random.default_rng(6).multinomial(500, shares, size=300)
    assert_uniform([bh.goodness_of_fit(counts, shares).p_value for counts in samples])
