"""The routes for very wide and large sparse data give what the plain ones do, and the limits hold."""

import tracemalloc

import numpy as np
import pytest
from scipy import sparse

import betahat as bh
from betahat.methods.regression import penalized
from betahat.solvers.penalized import descent, least_angle

pytestmark = pytest.mark.filterwarnings("ignore::betahat.BetahatWarning")


def sparse_problem(n, p, per_row, noise=1.0):
    rng = np.random.default_rng(0)
    places = rng.integers(n, size=n * per_row), rng.integers(p, size=n * per_row)
    X = sparse.csr_array((1 + rng.normal(size=n * per_row), places), shape=(n, p))
    return X, X[:, :10] @ np.full(10, 3.0) + noise * rng.normal(size=n)


@pytest.mark.parametrize("storage", [sparse.csr_array, sparse.csr_array.toarray])
@pytest.mark.parametrize("q", [1.1, 1.5, 2, 3])
def test_a_wide_bridge_is_optimal_without_descent(q, storage, monkeypatch):
    monkeypatch.delattr(descent.Descent, "solve")
    X, y = sparse_problem(12, 600, 900)
    path = bh.Bridge(q=q, standardize=False).path(storage(X), y)
    gradients = (y[:, None] - path.predict(X)).T @ X / len(y)
    slopes = path.grid[:, None] * np.sign(path.coef) * np.abs(path.coef) ** (q - 1)
    assert (np.abs(gradients - slopes).max(axis=1) < 1e-7 * np.abs(slopes).max(axis=1)).all()


def test_a_wide_bridge_stops_where_weaker_penalties_change_nothing():
    X, y = sparse_problem(12, 600, 900)
    model = bh.Bridge(cv=3).fit(X, X @ np.ones(600) + y)
    assert len(model.cv_) == 100
    limit = bh.Bridge(alpha=model.path_.grid[-1] / 1000).fit(X, X @ np.ones(600) + y).coef_
    np.testing.assert_allclose(model.path_.coef[-1], limit, atol=3e-3 * np.abs(limit).max())


def test_hundreds_of_unpenalised_sparse_columns_give_the_dense_path():
    X, y = sparse_problem(1000, 1500, 30)
    model = bh.Lasso(penalty_factor=np.repeat([0.0, 1.0], [400, 1100]))
    path, expected = model.path(X, y), model.path(X.toarray(), y)
    np.testing.assert_allclose(path.grid, expected.grid, rtol=1e-8)
    np.testing.assert_allclose(path.coef[:20], expected.coef[:20], atol=1e-6)


@pytest.mark.parametrize("method", ["lar", "lasso", "stagewise"])
@pytest.mark.parametrize("shape", [(40, 90), (60, 61)])
def test_least_angle_without_a_dense_basis_has_the_same_knots(shape, method, monkeypatch):
    X, y = sparse_problem(*shape, 8)
    X = sparse.hstack([X, X[:, :2], X[:, [2]] + X[:, [3]]], format="csr")
    expected = bh.LeastAngle(method=method, alpha=np.geomspace(3, 1e-3, 40)).path(X.toarray(), y)
    monkeypatch.setattr(least_angle, "LARGEST_DENSE_BASIS", 0)
    path = bh.LeastAngle(method=method, alpha=expected.grid).path(X, y)
    np.testing.assert_allclose(path.predict(X), expected.predict(X), atol=1e-8)


def test_least_angle_on_a_large_sparse_matrix_takes_what_its_active_columns_need():
    X, y = sparse_problem(30_000, 30_000, 5)
    expected = bh.Lasso(alpha=0.02).fit(X, y)
    tracemalloc.start()
    model = bh.LeastAngle(alpha=0.02, method="lasso").fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1e8
    assert np.count_nonzero(expected.coef_) > 10
    np.testing.assert_allclose(model.coef_, expected.coef_, atol=1e-9)


@pytest.mark.parametrize("alpha", [None, 1e-5])
def test_too_long_a_path_is_refused(alpha):
    with pytest.raises(bh.InputError, match=r"limit is 5,000\. Give a larger alpha, or use Lasso"):
        bh.LeastAngle(alpha=alpha).fit(*sparse_problem(30_000, 30_000, 10))


@pytest.mark.parametrize(("noise", "is_shorter"), [(10, True), (0.2, False)])
@pytest.mark.parametrize(
    "model", [bh.GroupLasso(groups=np.arange(100) // 2), bh.Bridge(q=1.5)], ids=["g", "b"]
)
def test_tuning_in_stages_chooses_what_the_whole_grid_does(model, noise, is_shorter, monkeypatch):
    X, y = sparse_problem(100, 100, 10, noise)
    whole = model.set_params(cv=3).fit(X, y).cv_
    monkeypatch.setattr(penalized, "STAGED_FROM", 0)
    staged = model.fit(X, y).cv_
    assert (len(staged) < 100) == is_shorter
    np.testing.assert_allclose(staged, whole[: len(staged)], rtol=1e-6)
    assert staged.error.argmin() == whole.error.argmin()


@pytest.mark.parametrize("shift", [1e13, 1e15])
@pytest.mark.parametrize("width", [5, 60])
@pytest.mark.parametrize(
    "model",
    [bh.LeastAngle(alpha=0.5), bh.Lasso(alpha=0.5), bh.Stepwise(n_features=3), bh.BestSubset(n_features=3)],
    ids=repr,
)
def test_columns_far_from_zero_keep_their_coefficients(model, width, shift):
    rng = np.random.default_rng(0)
    X = np.round(8 * rng.normal(size=(40, width))) / 8  # so that the shift rounds nothing
    y = X[:, :3] @ [1, 2, 3] + 0.1 * rng.normal(size=40)
    expected = model.fit(X, y).coef_
    np.testing.assert_allclose(model.fit(X + shift, y).coef_, expected, atol=np.spacing(shift))
