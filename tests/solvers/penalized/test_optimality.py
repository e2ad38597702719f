"""Whole paths meet their optimality conditions, checked here from the raw rows."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import betahat as bh
from tests.support import regression


def duplicated(n, p):
    X, y = regression(n, p)
    return np.column_stack([X, X[:, :3], X[:, 0] - 2 * X[:, 1], np.full(n, 0.3)]), y


def sparse_design(n, p, density):
    rng = np.random.default_rng(0)
    X = sparse.random_array((n, p), density=density, format="csr", rng=rng, data_sampler=rng.standard_normal)
    return X, X[:, :30] @ rng.uniform(1, 2, 30) + 0.3 * rng.standard_normal(n)


def indicators(n, p):
    rng = np.random.default_rng(0)
    X = 1.0 * (rng.random((n, p)) < 0.2)
    return X, X[:, :3].sum(axis=1) + rng.integers(0, 2, n)


DESIGNS = {
    "tall": lambda: regression(200, 30),
    "correlated": lambda: regression(100, 40, correlation=0.999),
    "duplicated": lambda: duplicated(60, 10),
    "wide": lambda: regression(60, 3000),
    "wide duplicated": lambda: duplicated(30, 200),
    "square": lambda: regression(50, 49),
    "tied": lambda: indicators(15, 300),
    "sparse tall": lambda: sparse_design(1000, 100, 0.05),
    "sparse wide": lambda: sparse_design(800, 3000, 0.01),
}


def gradients(path, X, y, weights=None):
    """Each standardised column's covariance with the residual, and the standardised coefficients."""
    X = X.toarray() if sparse.issparse(X) else X
    shares = np.full(len(y), 1 / len(y)) if weights is None else weights / weights.sum()
    centred = (X - shares @ X) * (np.ptp(X, axis=0) > 0)
    scale = np.sqrt(shares @ centred**2) + (np.ptp(X, axis=0) == 0)
    residuals = y - path.coef @ X.T - path.intercept[:, None]
    np.testing.assert_allclose(residuals @ shares, 0, atol=1e-9)
    return residuals * shares @ centred / scale, path.coef * scale


def worst(excess, alphas, beta):
    """Relative to the penalty, or to the gradient's own rounding if that is larger."""
    rounding = 1e-5 * (1 + np.abs(beta).sum(axis=1))
    return (excess.max(axis=1) / np.maximum(alphas, rounding)).max()


def elastic_net_violation(path, X, y, l1_ratio=1.0, factor=1.0, weights=None, lower=-np.inf, upper=np.inf):
    gradient, beta = gradients(path, X, y, weights)
    alphas = path.grid[:, None] * factor
    force, bound = gradient - alphas * (1 - l1_ratio) * beta, alphas * l1_ratio
    upward = np.where(path.coef < upper - 1e-12, force - np.where(beta < 0, -bound, bound), 0)
    downward = np.where(path.coef > lower + 1e-12, -force - np.where(beta > 0, -bound, bound), 0)
    return worst(np.maximum(upward, downward), path.grid, beta)


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("l1_ratio", [1.0, 0.5, 0.02])
def test_elastic_net_paths_are_optimal(design, l1_ratio):
    X, y = DESIGNS[design]()
    path = bh.ElasticNet(l1_ratio=l1_ratio).path(X, y)
    assert not path.coef[0].any()
    assert path.coef[1].any()
    assert not path.shortfall
    assert elastic_net_violation(path, X, y, l1_ratio) < 1e-9


@pytest.mark.parametrize("design", ["wide", "wide duplicated", "tied", "square"])
def test_one_tiny_penalty_from_a_cold_start(design):
    X, y = DESIGNS[design]()
    assert elastic_net_violation(bh.Lasso(alpha=1e-5).path(X, y), X, y) < 1e-9


@pytest.mark.parametrize("design", ["tall", "duplicated", "wide", "sparse wide"])
def test_factors_bounds_and_weights(design):
    X, y = DESIGNS[design]()
    rng = np.random.default_rng(1)
    factor, weights = rng.uniform(0.5, 2, X.shape[1]), rng.uniform(0.2, 3, len(y))
    factor[[4, 7]] = 0
    path = bh.Lasso(penalty_factor=factor, bounds=(-0.2, 0.5)).path(X, y, weights)
    assert set(path.coef[0].nonzero()[0]) == {4, 7}
    assert path.coef.min() >= -0.2 - 1e-15
    assert path.coef.max() <= 0.5 + 1e-15
    assert elastic_net_violation(path, X, y, 1.0, factor, weights, -0.2, 0.5) < 1e-9


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    n=st.integers(3, 25),
    p=st.integers(1, 40),
    seed=st.integers(0, 10**6),
    levels=st.sampled_from([2, 3, 1000]),
)
def test_the_lasso_on_any_small_design(n, p, seed, levels):
    rng = np.random.default_rng(seed)
    X, y = 1.0 * rng.integers(0, levels, (n, p)), 1.0 * rng.integers(0, 4, n)
    assert elastic_net_violation(bh.Lasso().path(X, y), X, y) < 1e-9
    assert elastic_net_violation(bh.LeastAngle(method="lasso").path(X, y), X, y) < 1e-8


def group_violation(path, X, y, groups, factor=1.0):
    gradient, beta = gradients(path, X, y)
    factor, excess = np.broadcast_to(factor, groups.shape), []
    for group in np.unique(groups):
        force, b = gradient[:, groups == group], beta[:, groups == group]
        bound = path.grid * np.sqrt(b.shape[1]) * factor[groups == group][0]
        length = np.linalg.norm(b, axis=1)
        balance = np.abs(force - (bound / (length + (length == 0)))[:, None] * b).max(axis=1)
        excess.append(np.where(length > 0, balance, np.linalg.norm(force, axis=1) - bound))
    return worst(np.array(excess).T, path.grid, beta)


@pytest.mark.parametrize("design", DESIGNS)
def test_group_lasso_paths_are_optimal(design):
    X, y = DESIGNS[design]()
    groups = np.random.default_rng(0).permutation(X.shape[1]) // 4
    path = bh.GroupLasso(groups=groups).path(X, y)
    assert not path.coef[0].any()
    assert not path.shortfall
    assert group_violation(path, X, y, groups) < 1e-9


@pytest.mark.parametrize("design", ["correlated", "wide", "wide duplicated", "square"])
@pytest.mark.parametrize("alpha", [1e-3, [50, 20, 0.5, 0.49, 0.01]])
@pytest.mark.parametrize("first_factor", [0.0, 0.01])
def test_uneven_groups_factors_and_grids(design, alpha, first_factor):
    X, y = DESIGNS[design]()
    groups = np.sqrt(np.arange(X.shape[1])).astype(int)
    factor = np.where(groups == 1, first_factor, 1.0 + groups % 3)
    path = bh.GroupLasso(alpha=alpha, groups=groups, penalty_factor=factor).path(X, y)
    assert not path.shortfall
    assert group_violation(path, X, y, groups, factor) < 1e-9


@pytest.mark.parametrize("unit", [1e-50, 1e50])
def test_the_group_lasso_in_units_beyond_single_precision(unit):
    X, y = regression(40, 120)
    model = bh.GroupLasso(groups=np.arange(120) // 3)
    np.testing.assert_allclose(model.path(X, y * unit).coef / unit, model.path(X, y).coef, atol=1e-6)


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_thousands_of_active_sparse_columns(n_jobs):
    X, y = sparse_design(2000, 4000, 0.01)
    path = bh.Lasso(n_jobs=n_jobs).path(X, y)
    assert np.count_nonzero(path.coef[-1]) > 1000
    assert elastic_net_violation(path, X, y) < 1e-9


@pytest.mark.parametrize("design", ["tall", "correlated", "duplicated", "wide duplicated", "sparse tall"])
@pytest.mark.parametrize("q", [0.3, 0.8, 1.2, 1.5, 3.0])
def test_bridge_paths_are_stationary(design, q):
    X, y = DESIGNS[design]()
    path = bh.Bridge(q=q).path(X, y)
    gradient, beta = gradients(path, X, y)
    slope = path.grid[:, None] * np.sign(beta) * np.abs(beta + (beta == 0)) ** (q - 1)
    assert not path.shortfall
    typical = path.grid * (np.abs(beta).max(axis=1) + ~beta.any(axis=1)) ** (q - 1)
    assert worst(np.abs(gradient - slope) * (beta != 0), typical, beta) < 1e-8


def test_below_one_no_single_coefficient_can_be_improved():
    X, y = regression()
    path = bh.Bridge(q=0.5).path(X, y).take(np.arange(0, 99, 7))
    gradient, beta = gradients(path, X, y)
    trials = np.linspace(-3, 3, 6001)[:, None, None]
    step = trials - beta
    change = (
        step**2 / 2 - gradient * step + path.grid[:, None] * 2 * (np.abs(trials) ** 0.5 - np.abs(beta) ** 0.5)
    )
    assert not path.coef[0].any()
    assert change.min() > -1e-10


def test_bridge_is_the_lasso_at_one_and_ridge_at_two():
    X, y = regression()
    np.testing.assert_allclose(bh.Bridge(q=1, alpha=0.1).fit(X, y).coef_, bh.Lasso(alpha=0.1).fit(X, y).coef_)
    np.testing.assert_allclose(
        bh.Bridge(q=2, alpha=0.1).fit(X, y).coef_, bh.Ridge(alpha=0.1 * len(y)).fit(X, y).coef_
    )


@pytest.mark.parametrize(
    "design", ["tall", "correlated", "duplicated", "wide duplicated", "tied", "sparse tall"]
)
@pytest.mark.parametrize("method", ["lar", "lasso", "stagewise"])
def test_least_angle_keeps_correlations_level_and_ends_at_least_squares(design, method):
    X, y = DESIGNS[design]()
    path = bh.LeastAngle(method=method).path(X, y)
    gradient, _ = gradients(path, X, y)
    assert (np.diff(path.grid) < 0).all()
    assert path.grid[-1] == 0
    np.testing.assert_allclose(np.abs(gradient).max(axis=1), path.grid, atol=1e-9)
    if method == "stagewise":
        assert (np.diff(path.coef, axis=0) * gradient[:-1] > -1e-12).all()


def test_least_angle_takes_tied_columns_together():
    X = np.array([[1, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]], dtype=float)
    path = bh.LeastAngle().path(X, X @ [2, 2, 1])
    np.testing.assert_allclose(path.coef, [[0, 0, 0], [1, 1, 0], [2, 2, 1]], atol=1e-14)


@pytest.mark.parametrize("design", ["tall", "wide"])
def test_the_relaxed_lasso_moves_towards_least_squares_on_its_columns(design):
    X, y = DESIGNS[design]()
    lasso = bh.Lasso(alpha=0.2).fit(X, y).coef_
    refit = np.zeros_like(lasso)
    refit[lasso != 0] = np.linalg.lstsq(np.column_stack([X[:, lasso != 0], np.ones(len(y))]), y)[0][:-1]
    np.testing.assert_allclose(
        bh.Lasso(alpha=0.2, relax=0.75).fit(X, y).coef_, 0.25 * lasso + 0.75 * refit, atol=1e-10
    )


@pytest.mark.parametrize(
    "model",
    [
        bh.ElasticNet(alpha=0.2),
        bh.Bridge(alpha=0.5),
        bh.GroupLasso(alpha=0.2, groups=np.arange(6) // 2),
        bh.PLS(n_components=2),
    ],
)
def test_degrees_of_freedom_are_the_trace_of_the_derivative(model):
    X, y = regression(30)
    fitted = model.fit(X, y).predict(X)
    df = model.df_
    trace = sum(
        (model.fit(X, y + 1e-5 * nudge).predict(X) - fitted) @ nudge / 1e-5 for nudge in np.eye(len(y))
    )
    assert df + 1 == pytest.approx(trace, abs=1e-3)
