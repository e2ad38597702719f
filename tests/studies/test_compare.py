import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.metrics import confusion_matrix, log_loss, roc_auc_score
from sklearn.model_selection import TimeSeriesSplit

import betahat as bh
from tests.support import regression, response_for, splits_of, table_for

pytestmark = pytest.mark.filterwarnings("ignore::betahat.BetahatWarning")
LABELS = np.random.default_rng(0).permutation(70) % 5


def on_the_same_grid(model):
    grid = {name: np.unique(values) for name, values in model.path_.parameters.items()}
    return clone(model).set_params(**grid) if "cv" in model.get_params() else clone(model)


def nested_fits(model, X, y, weights=None):
    """For each fold, the model tuned on the other folds alone."""
    for train, test in splits_of(LABELS):
        inner = {"cv": splits_of(LABELS[train])} if "cv" in model.get_params() else {}
        yield (
            on_the_same_grid(model)
            .set_params(**inner)
            .fit(X[train], y[train], None if weights is None else weights[train]),
            test,
        )


@pytest.mark.parametrize("p", [6, 90])
def test_nested_errors_equal_naive_refitting(p):
    (X, y), weights = regression(70, p), np.random.default_rng(0).uniform(0.5, 2, 70)
    methods = {name: name for name in ["ridge", "lasso", "elastic_net", "stepwise", "pcr", "pls"]}
    methods |= (
        {
            "ols": "ols",
            "best_subset": "best_subset",
            "bic": bh.Lasso(tune="bic"),
            "1se": bh.Ridge(tune="cv1se"),
        }
        if p < 70
        else {}
    )
    result = bh.compare(X, y, methods=methods, cv=splits_of(LABELS), sample_weight=weights)
    assert set(result.table.index) == {*methods, "baseline"}
    for name, model in result.models.items():
        total = sum(
            weights[test] @ (y[test] - fit.predict(X[test])) ** 2
            for fit, test in nested_fits(model, X, y, weights)
        )
        assert result.table.loc[name, "error"] == pytest.approx(total / weights.sum(), rel=1e-9)


def test_nested_classification_equals_naive_refitting():
    X, y = regression(70, 4)
    y = response_for(bh.LDA, y, 2)
    result = bh.compare(
        X, y, methods=["lda", "qda", "rda", "logistic", "penalized_logistic"], cv=splits_of(LABELS)
    )
    for name, model in result.models.items():
        probability, aucs = np.empty(70), []
        for fit, test in nested_fits(model, X, y):
            probability[test] = fit.predict_proba(X[test])[:, 1]
            aucs.append(roc_auc_score(y[test], probability[test]))
        expected = [log_loss(y, probability), np.mean((probability > 0.5) != (y == "b")), np.mean(aucs)]
        np.testing.assert_allclose(
            result.table.loc[name, ["error", "error_rate", "auc"]].tolist(), expected, rtol=1e-6
        )
        if name == result.best:
            np.testing.assert_array_equal(result.confusion, confusion_matrix(y == "b", probability > 0.5))


def test_a_time_series_is_tuned_on_its_past_alone():
    X, y = regression(100)
    later = np.append(y[:80], 100 * y[80:])
    methods = [bh.Lasso(alpha=[3, 1, 0.1, 0])]
    a, b = (
        bh.compare(X, response, methods=methods, cv=TimeSeriesSplit(4)).fold_errors["lasso"]
        for response in (y, later)
    )
    np.testing.assert_allclose(a[:3], b[:3])


def test_its_models_are_those_that_fit_gives():
    frame = table_for(bh.OLS)
    for model in bh.compare(frame, "y").models.values():
        np.testing.assert_allclose(clone(model).fit(frame, "y").predict(frame), model.predict(frame))


def test_on_pure_noise_nothing_beats_the_baseline():
    rngs = map(np.random.default_rng, range(20))
    results = [
        bh.compare(rng.standard_normal((60, 8)), rng.standard_normal(60), cv=5, repeats=2) for rng in rngs
    ]
    assert sum(r.table["tied"]["baseline"] and r.verdict.startswith("Nothing beats") for r in results) >= 19


def test_a_clear_winner_stands_alone():
    x = np.random.default_rng(0).uniform(-3, 3, (300, 1))
    result = bh.compare(x, np.cos(2 * x[:, 0]), methods=["ols", "ridge", "lasso", "knn"])
    assert result.table.index[result.table["tied"]].tolist() == ["knn"] == [result.best] == [result.simplest]


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_method_that_explodes_leaves_the_others_in_order():
    rng = np.random.default_rng(0)
    x = np.append(rng.uniform(0, 1, 39), 100)
    y = np.exp(np.minimum(x, 1) + 0.1 * rng.standard_normal(40))
    errors = bh.compare(x[:, None], y, methods=["glm", "ols", "ridge", "knn"], repeats=1).table["error"]
    assert errors["glm"] > 1e30
    assert errors.is_monotonic_increasing


def test_prostate_test_errors(esl, book):
    frame = pd.read_csv(esl / "prostate.csv")
    result = bh.compare(frame, "lpsa", train_column="train")
    published = book["prostate_test_error"]
    expected = [published["least_squares"]["r"], published["base"]["r"]]
    np.testing.assert_allclose(result.table.loc[["ols", "baseline"], "test_error"], expected, rtol=1e-9)
    train, test = (frame[frame["train"] == side].drop(columns="train") for side in (1, 0))
    pd.testing.assert_frame_equal(bh.compare(train, "lpsa", test=test).table, result.table)
    arrays = [(part.drop(columns="lpsa").to_numpy(), part["lpsa"].to_numpy()) for part in (train, test)]
    pd.testing.assert_frame_equal(bh.compare(*arrays[0], test=arrays[1]).table, result.table)


def test_what_cannot_run_is_left_out_with_the_reason_unless_named():
    X, y = regression(30, 60)
    result = bh.compare(X, y, repeats=1)
    assert set(result.left_out) == {"ols", "best_subset"}
    assert "60 columns and 30 rows" in str(result)
    assert "ols" in bh.compare(X, y, methods=["ols", "ridge"], repeats=1).table.index


def test_a_named_method_that_cannot_run_is_an_error():
    with pytest.raises(ValueError, match="pcr cannot run"):
        bh.compare(*regression(), methods=["ols", bh.PCR(n_components=50)])


def test_test_rows_are_weighted_by_the_same_column():
    frame = table_for(bh.OLS).assign(w=np.arange(120) % 3 + 1.0)
    result = bh.compare(frame[:80], "y", methods=["ols"], sample_weight="w", test=frame[80:])
    errors = (frame["y"] - result.models["ols"].predict(frame))[80:] ** 2
    assert result.table.loc["ols", "test_error"] == pytest.approx(np.average(errors, weights=frame["w"][80:]))


def test_identifiers_are_left_out_with_a_notice():
    frame = table_for(bh.OLS)
    labelled = frame.assign(**{"Unnamed: 0": range(120), "name": [f"row {i}" for i in range(120)]})
    with pytest.warns(bh.BetahatWarning, match="identifies rows"):
        result = bh.compare(labelled, "y", methods=["ols"])
    pd.testing.assert_frame_equal(result.table, bh.compare(frame, "y", methods=["ols"]).table)
    assert len(result.notes) == 2


@pytest.mark.parametrize(
    ("values", "task"),
    [
        (["no", "yes"], "classification"),
        ([0.0, 1.0], "classification"),
        ([1, 2, 3], "classification"),
        ([0.5, 1.0, 1.5], "regression"),
        (range(60), "regression"),
    ],
)
def test_the_task_is_inferred_and_stated(values, task):
    frame = table_for(bh.OLS).assign(y=np.resize(values, 120))
    result = bh.compare(frame, "y", methods=["knn"], repeats=1)
    assert result.task == task
    assert str(result).startswith(task.capitalize())


def test_sorted_classes_are_stratified_and_a_lone_member_is_survived():
    frame = table_for(bh.LDA).sort_values("y", ignore_index=True)
    assert bh.compare(frame, "y", methods=["lda"]).fold_errors["baseline"].to_numpy() == pytest.approx(
        np.log(3)
    )
    frame.loc[0, "y"] = "lonely"
    assert np.isfinite(bh.compare(frame, "y", repeats=1).table["error"]).all()


def test_a_pickled_comparison_holds_no_rows():
    X, y = regression(5000)
    result = bh.compare(X, y, methods=["ols"])
    assert len(pickle.dumps(result)) < X.nbytes / 10
    assert str(pickle.loads(pickle.dumps(result))) == str(result)
