import numpy as np
import pytest
from scipy import sparse
from sklearn.decomposition import PCA

import betahat as bh
from tests.support import regression


def closed_form(X, y, alpha, matrix, prior, weights):
    centre, mean = weights @ X / weights.sum(), weights @ y / weights.sum()
    Z = X - centre
    return np.linalg.solve(
        Z.T * weights @ Z + alpha * matrix, Z.T * weights @ (y - mean) + alpha * matrix @ prior
    )


@pytest.mark.parametrize("shape", [(60, 8), (20, 50)])
@pytest.mark.parametrize("singular", [False, True])
@pytest.mark.parametrize("has_prior", [False, True])
def test_tikhonov_is_its_closed_form(shape, singular, has_prior):
    X, y = regression(*shape)
    rng, p = np.random.default_rng(0), shape[1]
    differences, weights = np.diff(np.eye(p), 2, axis=0), rng.uniform(0.5, 2, len(y))
    matrix, prior = (
        differences.T @ differences if singular else None,
        rng.standard_normal(p) if has_prior else None,
    )
    model = bh.Ridge(alpha=3.0, penalty_matrix=matrix, prior_mean=prior, standardize=False).fit(X, y, weights)
    expected = closed_form(
        X, y, 3.0, matrix if singular else np.eye(p), prior if has_prior else np.zeros(p), weights
    )
    np.testing.assert_allclose(model.coef_, expected, atol=1e-9)
    assert model.df_ + 1 == pytest.approx(model.smoother_weights(X, sample_weight=weights).trace())


@pytest.mark.parametrize("shape", [(40, 6), (15, 40)])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_leave_one_out_is_refitting(shape, fit_intercept):
    X, y = regression(*shape)
    weights, alphas = np.random.default_rng(0).uniform(0.5, 2, len(y)), [1000.0, 10.0, 0.1]
    model = bh.Ridge(alpha=alphas, standardize=False, fit_intercept=fit_intercept)
    others = ~np.eye(len(y), dtype=bool)
    predictions = np.array(
        [model.path(X[rest], y[rest], weights[rest]).predict(X[~rest])[0] for rest in others]
    )
    expected = np.average((predictions - y[:, None]) ** 2, axis=0, weights=weights)
    np.testing.assert_allclose(
        model.set_params(tune="loo").fit(X, y, weights).cv_["error"], expected, rtol=1e-9
    )


def test_shrinkage_and_gcv_follow_the_singular_values():
    X, y = regression()
    squares = np.linalg.svd((X - X.mean(axis=0)) / X.std(axis=0), compute_uv=False) ** 2
    model = bh.Ridge(tune="gcv").fit(X, y)
    shares = squares / (squares + model.alpha_)
    np.testing.assert_allclose(model.shrinkage_["shrinkage"], shares)
    gcv = np.mean((y - model.predict(X)) ** 2) / (1 - (shares.sum() + 1) / len(y)) ** 2
    assert model.cv_["error"].min() == pytest.approx(gcv)


def test_large_sparse_ridge_solves_its_normal_equations():
    rng = np.random.default_rng(0)
    X, y = sparse.random_array((2100, 2500), density=0.004, format="csr", rng=rng), rng.standard_normal(2100)
    model = bh.Ridge(alpha=2.0, standardize=False).fit(X, y)
    np.testing.assert_allclose(X.T @ (y - model.predict(X)), 2.0 * model.coef_, atol=1e-8)


def test_unstandardised_columns_of_very_different_sizes_keep_their_digits():
    X, y = regression()
    units = np.logspace(-8, 8, X.shape[1])
    model = bh.Ridge(alpha=2.0, standardize=False).fit(X * units, y)
    expected = closed_form(X, y, 2.0, np.diag(units**-2.0), np.zeros(6), np.ones(len(y)))
    np.testing.assert_allclose(
        model.predict(X * units), (X - X.mean(axis=0)) @ expected + y.mean(), rtol=1e-9
    )


@pytest.mark.parametrize("shape", [(50, 6), (12, 40)])
def test_pca_keeps_directions_scores_and_variances_distinct(shape):
    X, _ = regression(*shape)
    ours = bh.PCA(standardize=False).fit(X)
    theirs = PCA(ours.n_components_, svd_solver="full").fit(X)
    np.testing.assert_allclose(ours.components_, theirs.components_, atol=1e-9)
    np.testing.assert_allclose(ours.transform(X), theirs.transform(X), atol=1e-9)
    np.testing.assert_allclose(ours.explained_variance_, ours.transform(X).var(axis=0))
    np.testing.assert_allclose(ours.inverse_transform(ours.transform(X)), X, atol=1e-9)
