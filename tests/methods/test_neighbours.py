"""Nearest neighbours against brute force, naive refitting, and the book's results."""

import json
import pickle
import tracemalloc
from dataclasses import fields

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.model_selection import KFold, ShuffleSplit, TimeSeriesSplit

import betahat as bh
from betahat.methods import neighbours
from betahat.solvers.neighbours.search import Search
from tests.support import ESL

needs_reference = pytest.mark.skipif(not ESL.exists(), reason="the reference data are absent")
pytestmark = pytest.mark.filterwarnings("ignore:The best n_neighbors")


def scales(X, weights):
    return np.sqrt(np.average((X - np.average(X, 0, weights)) ** 2, 0, weights))


def brute_weights(X, at, k, weights=None, scale=1.0):
    weights = np.ones(len(X)) if weights is None else weights
    k, result = min(k, weights.sum()), np.zeros((len(at), len(X)))
    for row, point in zip(result, at, strict=True):
        distances = np.linalg.norm((X - point) / scale, axis=1)
        order = distances.argsort()
        edge = distances[order[np.searchsorted(weights[order].cumsum(), k - 1e-9)]]
        tied = np.isclose(distances, edge, rtol=1e-11, atol=0)
        row[:] = weights * ((distances < edge) & ~tied)
        row[tied] = weights[tied] * (k - row.sum()) / weights[tied].sum()
    return result / k


def make(kind, n, rng):
    if kind == "lattice":
        return rng.integers(0, 25, (n, 2)) / 10
    if kind == "binary":
        return rng.integers(0, 2, (n, 9)) * 1.0
    if kind == "sparse":
        return (rng.random((n, 60)) < 0.05) * rng.integers(1, 3, (n, 60)) * 1.0
    if kind == "clusters":
        return rng.normal(size=(n, 25)) + 1e6 * rng.integers(0, 2, (n, 1))
    return rng.normal(size=(n, {"line": 1, "plane": 2, "wide": 40}[kind]))


KINDS = ["line", "plane", "wide", "lattice", "binary", "sparse", "clusters"]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("weighted", [False, True])
def test_predictions_are_those_of_brute_force(kind, standardize, weighted):
    rng = np.random.default_rng(0)
    X, at, y = make(kind, 1500, rng), make(kind, 25, rng), rng.normal(size=1500)
    weights = rng.exponential(size=1500) ** 2 if weighted else None
    given = sparse.csr_array if kind == "sparse" else np.asarray
    for k in (1, 6, 200):
        model = bh.KNNRegressor(n_neighbors=k, standardize=standardize).fit(given(X), y, weights)
        expected = brute_weights(X, at, k, weights, scales(X, weights) if standardize else 1.0)
        np.testing.assert_allclose(model.predict(given(at)), expected @ y, atol=1e-11)
        np.testing.assert_allclose(model.smoother_weights(at=at), expected, atol=1e-11)


def test_the_tree_and_the_screen_agree_on_ties(monkeypatch):
    rng = np.random.default_rng(1)
    X, y, found = rng.integers(0, 14, (3000, 3)) / 10, rng.normal(size=3000), []
    for tree in (True, False):
        monkeypatch.setattr(Search, "_uses_tree", lambda self, count, tree=tree: tree)
        found.append(bh.KNNRegressor(n_neighbors=[1, 4, 30], standardize=False).fit(X, y).cv_.error)
    np.testing.assert_allclose(*found, rtol=1e-12)


@pytest.mark.parametrize("kind", ["plane", "lattice", "binary", "sparse"])
@pytest.mark.parametrize(
    "cv",
    [KFold(4, shuffle=True, random_state=0), TimeSeriesSplit(3), ShuffleSplit(2, random_state=0)],
    ids=type,
)
def test_cross_validation_equals_refitting(kind, cv):
    rng = np.random.default_rng(2)
    X = make(kind, 160, rng)
    X, y, weights = X[X[:, 0].argsort()], rng.normal(size=160), rng.uniform(0.5, 2, 160)
    X = X[:, X.std(axis=0) > 0]
    given = sparse.csr_array(X) if kind == "sparse" else X
    for grid in ([7, 2, 1], [170, 60, 3]):
        model = bh.KNNRegressor(n_neighbors=grid, cv=cv).fit(given, y, weights)
        held_out = np.concatenate([test for _, test in cv.split(X)])
        for k, error in zip(grid, model.cv_.error, strict=True):
            spreads = [
                np.where(np.ptp(X[a], axis=0) > 0, scales(X[a], weights[a]), np.inf) for a, _ in cv.split(X)
            ]
            fits = [
                brute_weights(X[a], X[b], k, weights[a], spread) @ y[a]
                for (a, b), spread in zip(cv.split(X), spreads, strict=True)
            ]
            squares = (np.concatenate(fits) - y[held_out]) ** 2
            assert error == pytest.approx(np.average(squares, weights=weights[held_out]), rel=1e-10)


@pytest.mark.parametrize("metric", ["log_loss", "error_rate"])
def test_classifier_scores_equal_refitting(metric):
    rng = np.random.default_rng(3)
    X, y, cv = make("lattice", 200, rng), rng.choice(3, 200, p=[0.5, 0.3, 0.2]), KFold(5)
    model = bh.KNNClassifier(n_neighbors=[8, 2, 1], cv=cv, metric=metric).fit(X, y)
    for k, error in zip([8, 2, 1], model.cv_.error, strict=True):
        losses = []
        for a, b in cv.split(X):
            refit = bh.KNNClassifier(n_neighbors=k).fit(X[a], y[a])
            own = refit.predict_proba(X[b])[np.arange(len(b)), y[b]]
            wrong = refit.predict(X[b]) != y[b]
            losses.append(wrong if metric == "error_rate" else -np.log(own))
        assert error == pytest.approx(np.mean(losses), rel=1e-10)


@pytest.mark.parametrize("kind", ["plane", "binary"])
@pytest.mark.parametrize("model", [bh.KNNRegressor, bh.KNNClassifier])
def test_leave_one_out_equals_a_fold_for_each_row(kind, model):
    rng = np.random.default_rng(4)
    X, y, weights = make(kind, 70, rng)[:, :5], rng.integers(0, 3, 70), rng.uniform(0.5, 3, 70)
    quick, slow = (
        model(standardize=False, **rule).fit(X, y, weights) for rule in ({"tune": "loo"}, {"cv": KFold(70)})
    )
    pd.testing.assert_frame_equal(quick.cv_, slow.cv_, rtol=1e-9)


def test_folds_search_for_themselves_when_the_lists_would_not_fit(monkeypatch):
    rng = np.random.default_rng(5)
    X, y = make("wide", 150, rng), rng.normal(size=150)
    stored = bh.KNNRegressor().fit(X, y).cv_
    monkeypatch.setattr(neighbours, "MOST_STORED_NEIGHBOURS", 0)
    pd.testing.assert_frame_equal(bh.KNNRegressor().fit(X, y).cv_, stored, rtol=1e-12)


@pytest.mark.parametrize("kind", ["lattice", "binary", "wide"])
def test_units_row_order_and_repeats_do_not_matter(kind):
    rng = np.random.default_rng(6)
    X, at, y = make(kind, 300, rng), make(kind, 100, rng), rng.integers(0, 3, 300)
    repeats, order = rng.integers(0, 4, 300), rng.permutation(300)
    factor, shift = np.resize([1e12, 1, 1e-12], X.shape[1]), np.resize([0, 1.7e9, 0], X.shape[1])
    model = bh.KNNClassifier(n_neighbors=4)
    expected, labels = model.fit(X, y, repeats).predict_proba(at), model.predict(at)
    for data, new in [
        ((X.repeat(repeats, axis=0), y.repeat(repeats)), at),
        ((X[order], y[order], repeats[order]), at),
        ((X * factor + shift, y, repeats), at * factor + shift),
    ]:
        np.testing.assert_allclose(model.fit(*data).predict_proba(new), expected, atol=1e-12)
        np.testing.assert_array_equal(model.predict(new), labels)
        np.testing.assert_array_equal(model.predict_proba(new).argmax(axis=1), labels)


@pytest.mark.parametrize(("one", "other"), ["ab", "ba"])
def test_a_tied_vote_goes_by_distance_and_then_by_prior(one, other):
    model = bh.KNNClassifier(n_neighbors=2).fit([[0.0], [1.0], [9.0]], [one, other, other])
    assert model.predict([[0.4], [0.6], [0.5]]).tolist() == [one, other, other]
    assert model.classes_[model.predict_proba([[0.4], [0.6]]).argmax(axis=1)].tolist() == [one, other]
    plain = bh.KNNClassifier(n_neighbors=2, prior_votes=0).fit([[0.0], [1.0], [9.0]], [one, other, other])
    np.testing.assert_allclose(plain.predict_proba([[0.4]]), 0.5, rtol=1e-13)
    assert model.fit([[0.0], [1.0]], [one, other]).predict([[0.4], [0.6]]).tolist() == [one, other]


def test_the_automatic_grid_runs_from_the_mean_to_one_neighbour():
    rng = np.random.default_rng(7)
    X, y = rng.normal(size=(2000, 2)), rng.normal(size=2000)
    model = bh.KNNRegressor().fit(X, y)
    assert model.cv_.n_neighbors.iloc[[0, -1]].tolist() == [2000, 1]
    np.testing.assert_allclose(model.cv_.df, 2000 / model.cv_.n_neighbors)
    np.testing.assert_allclose(model.path_.predict(X[:3])[:, 0], y.mean())
    assert bh.KNNRegressor().fit(X[:50], np.full(50, 0.3)).n_neighbors_ == 50


def test_warnings_and_errors_name_the_remedy(tmp_path):
    rng = np.random.default_rng(8)
    X = rng.normal(size=(60, 1))
    with pytest.warns(bh.BetahatWarning, match="edge of the grid"):
        bh.KNNRegressor(n_neighbors=[20, 30]).fit(X, X[:, 0])
    with pytest.raises(ValueError, match="only 60 rows"):
        bh.KNNRegressor(n_neighbors=61).fit(X, X[:, 0])
    with pytest.raises(ValueError, match="whole number"):
        bh.KNNRegressor(n_neighbors=0).fit(X, X[:, 0])
    pd.DataFrame({"x": X[:, 0], "y": X[:, 0]}).to_csv(tmp_path / "rows.csv", index=False)
    with pytest.raises(ValueError, match="all the rows in memory"):
        bh.KNNRegressor("y ~ x").fit(bh.scan(tmp_path / "rows.csv"))


@pytest.mark.parametrize("n_columns", [2, 30])
def test_extreme_values_and_constant_columns(n_columns):
    rng = np.random.default_rng(9)
    X, y = rng.normal(size=(1200, n_columns)), rng.normal(size=1200)
    model = bh.KNNRegressor(n_neighbors=1, standardize=False)
    for rows in (X * 1e-60, X * 1e60, np.vstack([X[1:], np.full(n_columns, 1e30)])):
        np.testing.assert_allclose(model.fit(rows, y).predict(rows[::50]), y[::50])
    assert np.isfinite(model.fit(X, y).predict(np.full((1, n_columns), 1e200))).all()
    np.testing.assert_allclose(model.fit(0 * X, y).predict(X[:2]), y.mean())


def test_duplicate_rows_take_little_memory():
    rng = np.random.default_rng(10)
    X, y = rng.integers(0, 2, (50_000, 3)), rng.normal(size=50_000)
    bh.KNNRegressor().fit(X[:50], y[:50])
    tracemalloc.start()
    model = bh.KNNRegressor(n_neighbors=[1, 5, 20_000]).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30e6
    assert model.path_.predict(X[:1])[0, -1] == pytest.approx(y[(X[0] == X).all(axis=1)].mean())


def test_the_fit_is_plain_data_and_its_own_copy():
    rng = np.random.default_rng(11)
    X, y = make("sparse", 100, rng), rng.normal(size=100)
    for rows in (X.copy(), sparse.csr_array(X)):
        model = bh.KNNRegressor().fit(rows, y)
        expected = model.predict(X)
        rows *= 0
        restored = pickle.loads(pickle.dumps(model))
        assert set(vars(restored.path_)) == {field.name for field in fields(model.path_)}
        np.testing.assert_array_equal(restored.predict(X), expected)


def published(name):
    return json.loads((ESL / "published.json").read_text())[name]


def mistakes(model, table, response):
    return int((model.predict(table) != table[response]).sum())


@needs_reference
def test_exercise_2_8():
    train, test = (pd.read_csv(ESL / f"zip23_{part}.csv") for part in ("train", "test"))
    line = bh.OLS().fit(train.drop(columns="digit"), train.digit == 3)
    models = [
        bh.KNNClassifier(n_neighbors=k, standardize=False).fit(train, "digit") for k in (1, 3, 5, 7, 15)
    ]
    for table, name in ((train, "train_errors"), (test, "test_errors")):
        linear = int(((line.predict(table) > 0.5) != (table.digit == 3)).sum())
        assert [linear, *(mistakes(model, table, "digit") for model in models)] == published("exercise_2_8")[
            name
        ]


@needs_reference
def test_the_mixture():
    train, grid = (pd.read_csv(ESL / f"mixture_{part}.csv") for part in ("train", "grid"))
    book = published("mixture")["knn"]
    for k, wrong, error in zip(book["k"], book["train_errors"], book["grid_error"], strict=True):
        model = bh.KNNClassifier("y ~ x1 + x2", n_neighbors=k, standardize=False).fit(train)
        assert mistakes(model, train, "y") == wrong
        risk = grid.marginal @ np.where(model.predict(grid) == 1, 1 - grid.prob, grid.prob)
        assert risk == pytest.approx(error, abs=1e-10)


@needs_reference
def test_the_vowels():
    train, test = (pd.read_csv(ESL / f"vowel_{part}.csv") for part in ("train", "test"))
    model = bh.KNNClassifier(n_neighbors=1, standardize=False).fit(train, "y")
    assert mistakes(model, test, "y") == published("table_12_3_nearest_neighbour")["test_errors"]


def test_the_automatic_grid_goes_on_to_larger_counts():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((3000, 1))
    model = bh.KNNRegressor(cv=3).fit(x, 0.08 * np.sign(x[:, 0]) + rng.standard_normal(3000))
    assert 500 < model.n_neighbors_ < model.path_.grid[1]


@pytest.mark.parametrize("prior_votes", [0, 1, 2.5])
def test_probabilities_are_the_votes_and_the_prior(prior_votes):
    rng = np.random.default_rng(12)
    X, at, y = make("plane", 90, rng), make("plane", 30, rng), rng.random(90) < 0.3
    model = bh.KNNClassifier(n_neighbors=7, prior_votes=prior_votes, standardize=False).fit(X, y)
    votes = 7 * brute_weights(X, at, 7) @ y
    expected = (votes + prior_votes * y.mean()) / (7 + prior_votes)
    np.testing.assert_array_equal(model.predict(at), votes > 3.5)
    np.testing.assert_allclose(
        model.predict_proba(at)[:, 1],
        np.where(votes > 3.5, np.maximum(expected, 1 - expected), expected),
        atol=1e-13,
    )


@pytest.mark.parametrize("tune", ["cv", "loo"])
def test_weights_that_are_shares_give_the_fit_of_those_that_average_one(tune):
    rng = np.random.default_rng(13)
    X, weights = rng.normal(size=(60, 1)), rng.uniform(0.2, 1, 60)
    small, smaller = (bh.KNNRegressor(tune=tune).fit(X, X[:, 0], weights / by) for by in (1, weights.sum()))
    pd.testing.assert_frame_equal(small.cv_, smaller.cv_)
    even = bh.KNNRegressor(n_neighbors=small.n_neighbors_).fit(X, X[:, 0], weights / weights.mean())
    np.testing.assert_allclose(smaller.predict(X), even.predict(X))
