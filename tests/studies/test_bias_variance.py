"""The decomposition against closed forms, simulation and directly measured errors."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import KFold, ShuffleSplit

import betahat as bh

X, AT = np.split(np.random.default_rng(0).normal(size=(60, 4)) * [1, 2, 3, 4], [40])
BETA = np.array([1.0, -0.5, 0.2, 0.0])
SMOOTHERS = [
    bh.OLS(),
    bh.Ridge(alpha=[30, 1]),
    bh.Ridge(df=[1, 3]),
    bh.Ridge(alpha=20, penalty_matrix=np.diag([0, 1, 2, 3.0]), prior_mean=[1, 1, 0, 0]),
    bh.PCR(),
    bh.KNNRegressor(n_neighbors=[30, 5, 1]),
]


def line(X):
    return X @ BETA + 2


def curve(X):
    return line(X) + X[:, 0] ** 2


def design(rng):
    return rng.normal(size=(30, 4))


@pytest.mark.parametrize("model", SMOOTHERS, ids=lambda model: type(model).__name__)
@pytest.mark.parametrize("rows", [X, design], ids=["fixed", "random"])
def test_exact_and_simulated_agree(model, rows):
    exact = bh.bias_variance(model, rows, curve, 1.5, at=AT, n_simulations=100)
    drawn = bh.bias_variance(model, rows, curve, 1.5, at=AT, method="simulate", random_state=1)
    assert (exact.method, exact.exact, drawn.exact, exact.coefficients) == ("exact", rows is X, False, None)
    for part in ("bias2", "variance", "error"):
        margin = np.hypot(drawn.table[f"{part}_std_error"], exact.table.get(f"{part}_std_error", 0))
        assert (abs(exact.table[part] - drawn.table[part]) < 4 * margin).all()


def test_tied_neighbours_follow_their_smoother_weights():
    rows, model = np.round(X[:, :2] / 2), bh.KNNRegressor(n_neighbors=3)
    weights = model.fit(rows, rows[:, 0]).smoother_weights()
    points = bh.bias_variance(model, rows, lambda X: X[:, 0], 2.0).points
    np.testing.assert_allclose(points.variance, 4 * (weights**2).sum(axis=1))
    np.testing.assert_allclose(points.bias, weights @ rows[:, 0] - rows[:, 0], atol=1e-12)


def test_ridge_coefficients_follow_the_closed_form_and_can_beat_least_squares():
    found = bh.bias_variance(bh.Ridge(alpha=[5, 0], standardize=False), X, line, 4.0).coefficients
    centred = X - X.mean(axis=0)
    for alpha, table in found.groupby("alpha"):
        solve = np.linalg.solve(centred.T @ centred + alpha * np.eye(4), centred.T)
        np.testing.assert_allclose(table.bias, solve @ centred @ BETA - BETA, atol=1e-12)
        np.testing.assert_allclose(table.variance, 16 * (solve**2).sum(axis=1))
    assert found.groupby("alpha").mse.sum().idxmin() == 5


def test_the_parts_sum_to_the_measured_error():
    rng, model = np.random.default_rng(2), bh.Lasso(alpha=0.2)
    row = bh.bias_variance(model, design, curve, 1.0, at=AT).table.iloc[0]
    errors = []
    for rows in (design(rng) for _ in range(300)):
        predicted = model.fit(rows, curve(rows) + rng.normal(size=30)).predict(AT)
        errors.append(np.mean((curve(AT) + rng.normal(size=20) - predicted) ** 2))
    assert row.noise + row.bias2 + row.variance == pytest.approx(row.error)
    assert abs(row.error - np.mean(errors)) < 4 * np.hypot(row.error_std_error, np.std(errors) / 300**0.5)


def test_scikit_learn_regressors_are_simulated():
    theirs = bh.bias_variance(LinearRegression(), X, line, 1.0, n_simulations=20)
    ours = bh.bias_variance(bh.OLS(), X, line, 1.0, n_simulations=20, method="simulate")
    np.testing.assert_allclose(theirs.table.variance, ours.table.variance)
    np.testing.assert_allclose(theirs.coefficients.mse, ours.coefficients.mse)


@pytest.mark.parametrize(
    ("model", "p"),
    [
        (bh.OLS(), 20),
        (bh.OLS(), 60),
        (bh.Ridge(alpha=100), 40),
        (bh.Lasso(alpha=0.08), 40),
        (bh.KNNRegressor(n_neighbors=6), 3),
        (bh.KNNRegressor(n_neighbors=1), 10),
    ],
    ids=["ols-0.1", "ols-0.3", "ridge", "lasso", "knn", "1nn"],
)
def test_resampling_finds_about_the_true_variance(model, p):
    def truth(X):
        return X[:, :3].sum(axis=1) / 2

    rng = np.random.default_rng(3)
    at = rng.normal(size=(1000, p))
    known = bh.bias_variance(
        model, lambda rng: rng.normal(size=(180, p)), truth, 1.0, at=at, n_simulations=100
    )
    samples = rng.normal(size=(50, 200, p))
    found = [bh.bias_variance(model, X, truth(X) + rng.normal(size=200)).table.variance[0] for X in samples]
    assert np.mean(found) == pytest.approx(known.table.variance[0], rel=0.1)


@pytest.mark.parametrize(
    ("cv", "n_trained"),
    [(KFold(2), 100), (5, 160), (ShuffleSplit(2, train_size=0.6, test_size=0.2, random_state=0), 120)],
    ids=["halves", "fifths", "listed"],
)
def test_the_variance_is_that_of_the_training_sets_size(cv, n_trained):
    rng, model = np.random.default_rng(5), bh.Ridge(alpha=0, cv=cv)
    found = [
        bh.bias_variance(model, rng.normal(size=(200, 20)), rng.normal(size=200)).table.variance[0]
        for _ in range(40)
    ]
    of_least_squares = (1 + 1 / n_trained) * (n_trained - 2) / (n_trained - 22) - 1
    assert np.mean(found) == pytest.approx(of_least_squares, rel=0.1)


@pytest.mark.parametrize("n_groups", [3, 4, 7, 30])
def test_copies_within_a_group_are_one_weighted_row(n_groups):
    rng = np.random.default_rng(6)
    groups, counts, y = np.arange(40) % n_groups, rng.integers(1, 4, 40), curve(X) + rng.normal(size=40)
    model, copies = bh.Ridge(alpha=[30, 1], cv=3), np.arange(40).repeat(counts)
    weighted = bh.bias_variance(model, X, y, sample_weight=counts, groups=groups).table
    pd.testing.assert_frame_equal(
        weighted, bh.bias_variance(model, X[copies], y[copies], groups=groups[copies]).table
    )
    assert (weighted.variance > 0).all()


def test_the_variance_of_class_shares_is_counted_although_folds_are_stratified():
    rng, model = np.random.default_rng(7), bh.PenalizedLogistic(alpha=100.0)
    found = [
        bh.bias_variance(model, rng.normal(size=(100, 1)), rng.integers(3, size=100)).table.variance[0]
        for _ in range(60)
    ]
    assert np.mean(found) == pytest.approx(3 * (1 / 3) * (2 / 3) / 90 / 2, rel=0.15)


def test_moments_and_rows_give_the_same_table(monkeypatch):
    from_moments = bh.bias_variance(bh.Lasso(alpha=[1, 0.1]), X, curve(X)).table
    monkeypatch.setattr("betahat.sample.routes.MOMENT_BYTES", 0)
    pd.testing.assert_frame_equal(from_moments, bh.bias_variance(bh.Lasso(alpha=[1, 0.1]), X, curve(X)).table)


@pytest.mark.parametrize("model", [bh.OLS(), bh.Lasso(alpha=0.1), bh.KNNRegressor(n_neighbors=3)], ids=type)
def test_a_constant_response_has_no_variance(model):
    assert bh.bias_variance(model, X, np.ones(40)).table.variance[0] == pytest.approx(0, abs=1e-20)


@pytest.mark.parametrize("cv", [10, KFold(2), ShuffleSplit(3, random_state=0)], ids=type)
@pytest.mark.parametrize("model", [bh.Ridge, bh.KNNRegressor])
def test_the_error_is_the_cross_validated_one(model, cv):
    table = bh.bias_variance(model(cv=cv), X, curve(X)).table
    np.testing.assert_allclose(table.error, model(cv=cv).fit(X, curve(X)).cv_.error)
    np.testing.assert_allclose(table.bias2_plus_noise + table.variance, table.error)


def test_classes_are_scored_by_brier():
    wine, model = bh.load_example("wine"), bh.KNNClassifier("cultivar ~ .", metric="brier")
    table = bh.bias_variance(model, wine).table
    np.testing.assert_allclose(table.error, model.fit(wine).cv_.error)
    assert table.variance.iloc[-1] > table.variance.iloc[0]


@pytest.mark.parametrize(("name", "model"), [("diabetes", bh.Lasso()), ("wine", bh.LDA())])
def test_streamed_rows_give_the_same_table(name, model, tmp_path):
    data = bh.load_example(name)
    data.to_parquet(tmp_path / "rows.parquet")
    tables = [
        bh.bias_variance(model, rows, data.columns[-1]).table
        for rows in (data, bh.scan(tmp_path / "rows.parquet"))
    ]
    pd.testing.assert_frame_equal(*tables, rtol=1e-6)


def test_parts_are_missing_where_the_small_fits_have_too_few_rows():
    rows = np.random.default_rng(4).normal(size=(40, 25))
    table = bh.bias_variance(bh.PCR(), rows, rows[:, 0]).table
    assert table.variance.isna().iloc[[0, -1]].tolist() == [False, True]
    assert table.error.notna().all()


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((bh.OLS(), X, line), {}, "needs noise_sd"),
        ((bh.OLS(), X, line(X), 1.0), {}, "need a known truth"),
        ((bh.OLS(), X, np.square, 1.0), {}, "one finite value for each row"),
        ((bh.Lasso(), X, line, 1.0), {"method": "exact"}, "no exact decomposition"),
        ((bh.KNNClassifier(), X, line, 1.0), {}, "needs a regressor"),
        ((LinearRegression(), X, line(X)), {}, "betahat's regressors"),
    ],
)
def test_bad_input_is_explained(arguments, options, message):
    with pytest.raises(ValueError, match=message):
        bh.bias_variance(*arguments, **options)
