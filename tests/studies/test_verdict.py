"""Signal and the recommendation. benchmarks/verdicts.py measures their error rates at length."""

import re
from html import unescape

import numpy as np
import pandas as pd
import pytest

import betahat as bh
from betahat.tuning.ties import evidence_of_signal

pytestmark = pytest.mark.filterwarnings("ignore::betahat.BetahatWarning")


def dense(seed, rows=100, share=0.3):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((rows, 10))
    return X, X.sum(axis=1) * np.sqrt(share / (1 - share) / 10) + rng.standard_normal(rows)


def test_a_weak_dense_signal_is_found_and_the_recommendation_loses_little():
    results = [
        bh.compare(*dense(seed), methods=["ridge", "lasso", "stepwise"], repeats=1, test=dense(99, 3000))
        for seed in range(20)
    ]
    assert sum(not r.table["tied"]["baseline"] for r in results) >= 18
    assert sum(r.table["test_error"][r.simplest] > 1.1 * r.table["test_error"][r.best] for r in results) <= 2
    assert all(r.table["error"][r.simplest] <= 1.02 * r.table["error"][r.best] for r in results)


@pytest.mark.parametrize("dependence", ["groups", "sample_weight"])
def test_repeats_and_large_weights_are_no_evidence(dependence):
    alarms = 0
    for seed in range(20):
        X, y = dense(seed, 20, 0.0)
        given = np.arange(20).repeat(30) if dependence == "groups" else np.full(20, 1000.0)
        copies = len(given) // 20
        result = bh.compare(
            X[:, :2].repeat(copies, 0), y.repeat(copies), methods=["ridge"], **{dependence: given}
        )
        alarms += not result.table["tied"]["baseline"]
    assert alarms <= 1


def test_one_fold_cannot_undo_the_others():
    errors, sizes = np.full((10, 1), 0.5), np.full(10, 30.0)
    errors[3] = 34.0
    assert evidence_of_signal(errors, np.full(10, 0.69), sizes, 1, False) > np.log(20)


def test_with_signal_no_method_that_loses_to_the_baseline_is_tied():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((600, 3))
    rows = pd.DataFrame(X).add_prefix("x").assign(y=rng.random(600) < 1 / (1 + np.exp(3 - X[:, 0])))
    for metric in ("log_loss", "error_rate"):
        result = bh.compare(rows, "y", methods=["logistic", bh.KNNClassifier(n_neighbors=1)], metric=metric)
        table = result.table
        assert not table["tied"][table["error"] >= table["error"]["baseline"]].any()
        assert "Nothing beats" not in result.verdict


def test_a_method_without_an_intercept_has_its_own_columns(tmp_path):
    rng = np.random.default_rng(0)
    g, x = rng.integers(0, 3, 90), rng.standard_normal(90)
    rows = pd.DataFrame({"g": np.array(list("abc"))[g], "x": x, "y": 10 + g + x + rng.standard_normal(90)})
    result = bh.compare(rows, "y", methods={"origin": bh.OLS(fit_intercept=False), "ols": "ols"}, test=rows)
    np.testing.assert_allclose(result.fold_errors["origin"], result.fold_errors["ols"])
    assert result.table["test_error"]["origin"] == pytest.approx(result.table["test_error"]["ols"])
    assert "g[a]" in result.models["origin"].columns_
    assert "origin" in result.to_html()


def test_hundreds_of_classes_leave_out_the_methods_that_would_not_finish():
    rng = np.random.default_rng(0)
    y = np.arange(3000) % 300
    result = bh.compare(rng.standard_normal((300, 4))[y] + rng.standard_normal((3000, 4)), y.astype(str))
    assert "lda" in result.models
    assert all("300 classes" in result.left_out[name] for name in ("knn", "logistic", "penalized_logistic"))


@pytest.mark.parametrize("missing", ["fill", "drop"])
def test_methods_with_their_own_formulas_share_rows_and_folds(missing):
    X, y = dense(0, 60, 0.6)
    rows = pd.DataFrame(X[:, :3], columns=list("abc")).assign(y=y)
    rows.loc[:4, "b"], rows.loc[50:, "c"] = np.nan, np.nan
    methods = {"base": bh.OLS("y ~ a"), "plus": bh.Ridge("y ~ a + b")}
    result = bh.compare(rows, methods=methods, missing=missing, test=rows)
    shared = rows if missing == "fill" else rows.dropna(subset="b")
    for name, model in methods.items():
        alone = bh.compare(
            shared, model.formula, methods={name: model}, missing=missing, repeats=5, test=shared
        )
        np.testing.assert_allclose(result.fold_errors[name], alone.fold_errors[name])
        assert result.table["test_error"][name] == pytest.approx(alone.table["test_error"][name])
        np.testing.assert_allclose(result.models[name].predict(shared), alone.models[name].predict(shared))
    assert "plus" in result.to_html()
    with pytest.raises(bh.InputError, match="different responses"):
        bh.compare(rows, methods={"one": bh.OLS("y ~ a"), "other": bh.OLS("b ~ a")})


def test_the_verdict_answers_in_order_and_the_page_says_the_same():
    result = bh.compare(bh.load_example("diabetes"), "progression", repeats=1)
    lines = result.verdict.splitlines()
    assert lines[0].startswith(f"Use {result.best} to predict progression.")
    assert [line.partition(":")[0] for line in lines[1:]] == [
        "How good",
        "Why",
        "Simpler choice",
        "Check first",
    ]
    assert len(str(result).split("\n\n")[1].splitlines()) <= 16
    page = " ".join(unescape(re.sub("<.*?>", " ", result.to_html())).split())
    assert all(line in page and line in " ".join(str(result).split()) for line in lines)
    errors, figures = result.table["error"], result.performance["estimate"]
    assert figures["rmse"] ** 2 == pytest.approx(errors.iloc[0])
    assert figures["r_squared"] == pytest.approx(1 - errors.iloc[0] / errors["baseline"])
    np.testing.assert_allclose(result.table["gap"], errors - errors.iloc[0], atol=1e-9)


def test_the_intervals_cover_what_new_rows_give():
    covered, new = [], dense(999, 20_000)
    for seed in range(40):
        result = bh.compare(*dense(seed, 200), methods=["ols"], repeats=1, test=new)
        table, rmse = result.table, result.performance.loc["rmse"]
        gap = table["error"].iloc[0] * (table["test_error"].iloc[1] / table["test_error"].iloc[0] - 1)
        covered.append(rmse["conf_low"] < table["test_error"].iloc[0] ** 0.5 < rmse["conf_high"])
        covered.append(table["gap_low"].iloc[1] < gap < table["gap_high"].iloc[1])
    assert np.reshape(covered, (-1, 2)).mean(axis=0).min() >= 0.9


@pytest.mark.parametrize(("marker", "words"), [("a", "Adding a helps"), ("z", "Adding z does not")])
def test_formulas_are_told_apart_by_what_they_add(marker, words):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.standard_normal((500, 3)), columns=["age", "a", "z"])
    rows["dead"] = rng.logistic(size=500) < rows.age + rows.a
    methods = {"base": bh.Logistic("dead ~ age"), "plus": bh.Logistic(f"dead ~ age + {marker}")}
    result = bh.compare(rows, methods=methods)
    assert words in result.verdict
    assert set(result.performance.index) == {"accuracy", "auc", "log_loss"}


def test_the_verdict_tells_of_test_rows_that_are_unlike_the_rest():
    X, y = dense(0, 400, 0.6)
    result = bh.compare(X[:300], y[:300], test=(X[300:], y[300:] + 5), methods=["ols"])
    rmse = np.sqrt(result.table["test_error"]["ols"])
    assert f"On the test rows it has an RMSE of {rmse:.2f}, which is far worse" in result.verdict
