"""What is passed beside a table belongs to it, and a column means at prediction what it meant in training."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.model_selection import cross_val_predict, cross_val_score

import betahat as bh
from tests.support import CLASSIFIERS, table_for, with_folds


@pytest.fixture
def frame():
    return table_for(bh.OLS)


def test_the_same_labels_in_another_order_are_refused(frame):
    X, shuffled = frame[["a"]], frame["y"].sample(frac=1, random_state=0)
    for arguments in [(shuffled,), (frame["y"], shuffled.abs())]:
        with pytest.raises(ValueError, match="another order"):
            bh.OLS().fit(X, *arguments)
    relabelled = frame["y"].set_axis(frame.index + 1000)
    assert bh.OLS().fit(X["a"], relabelled).coef_ == bh.OLS().fit(X, frame["y"]).coef_


def test_a_second_response_beside_a_formula_is_refused_but_the_same_one_is_not(frame):
    with pytest.raises(ValueError, match="something else"):
        bh.OLS("y ~ a").fit(frame, frame["b"])
    assert bh.OLS("exp(y) ~ a").fit(frame, np.exp(frame["y"])).n_rows_ == 120
    classes = table_for(bh.LDA)
    assert cross_val_predict(bh.LDA("y ~ a"), classes, classes["y"], method="predict_proba").shape == (120, 3)


def test_times_and_numbers_do_not_stand_in_for_each_other(frame):
    dated = frame.assign(a=pd.date_range("2020-01-01", periods=120))
    for train, new in [(dated, frame), (frame, dated)]:
        with pytest.raises(ValueError, match=r"'a' held .* in training"):
            bh.OLS("y ~ a").fit(train).predict(new)


@pytest.mark.parametrize("formula", ["y ~ {} / a", "y ~ 0 + {}", "y ~ {}:colour"])
@pytest.mark.parametrize("truth", ["flag", "I(b > 0)"])
@pytest.mark.filterwarnings("ignore::betahat.BetahatWarning")
def test_a_truth_value_spans_what_a_factor_does(frame, formula, truth):
    frame = frame.assign(flag=frame["b"] > 0, text=np.where(frame["b"] > 0, "TRUE", "FALSE"))
    found, expected = (bh.OLS(formula.format(name)).fit(frame).predict(frame) for name in (truth, "text"))
    np.testing.assert_allclose(found, expected)


@pytest.mark.parametrize("cls", CLASSIFIERS)
def test_a_categorical_response_in_its_own_order_is_scored_rightly(cls, frame):
    y = pd.Series(pd.Categorical(np.where(frame["y"] > 3, "high", "low"), ["low", "high"]))
    for X in (frame[["a", "b"]], frame[["a", "b"]].to_numpy()):
        assert cross_val_score(with_folds(cls, 3), X, y, scoring="roc_auc", cv=2).min() > 0.7


def test_missing_values_are_named_and_left_out_of_scores(frame):
    frame = frame.assign(y=(frame["y"] > 3).astype("boolean"))
    frame.loc[[1, 2], "a"], frame.loc[5, "y"] = np.nan, pd.NA
    with pytest.warns(bh.BetahatWarning, match=r"Missing: a \(2\), y \(1\)"):
        model = bh.LDA("y ~ a", missing="drop").fit(frame)
    complete = frame.dropna()
    assert model.classes_.dtype == bool
    assert model.score(frame, frame["y"]) == (model.predict(complete) == complete["y"]).mean()


def test_groups_without_effect_and_leaking_splits_are_noticed(frame):
    with pytest.warns(bh.BetahatWarning, match="cluster"):
        bh.OLS("y ~ a").fit(frame, groups="colour")
    with pytest.warns(bh.BetahatWarning, match="also trains on"):
        bh.Ridge("y ~ a", cv=[(range(100), range(90, 120))]).fit(frame)


def test_rows_that_slipped_and_masked_values_are_refused(frame):
    X, y = frame[["a"]], frame["y"]
    with pytest.raises(bh.InputError, match="other row labels"):
        bh.OLS().fit(X.drop(0), y.drop(119))
    with pytest.raises(bh.InputError, match="another order"):
        bh.OLS().fit(X.to_numpy(), y, y.abs()[::-1])
    masked = np.ma.masked_array(y.abs().to_numpy(), np.arange(120) == 7)
    for rows in (X, X.to_numpy()):
        for arguments in [(masked,), (y, masked)]:
            with pytest.raises(bh.InputError, match=r"missing .* row 7"):
                bh.OLS().fit(rows, *arguments)
    with pytest.raises(bh.InputError, match="these are labels"):
        bh.Ridge("y ~ a", cv=[(X.index[:90], X.index[90:])]).fit(frame[::-1])
    with pytest.raises(bh.InputError, match="one column"):
        bh.Ridge("y ~ a").fit(frame, groups=["b", "colour"])
    with pytest.raises(bh.InputError, match="one column"):
        bh.OLS("y ~ a").fit(frame, groups=frame[["b", "colour"]])


def test_several_responses_are_matched_by_name(frame):
    model = bh.OLS().fit(frame[["a"]], frame[["y", "b"]])
    assert (
        model.score(frame, frame[["b", "y"]]) == model.score(frame) == pytest.approx(model.r_squared_.mean())
    )


@pytest.mark.parametrize("convert", [pa.Table.from_pandas, lambda frame: pl.from_pandas(frame).lazy()])
def test_arrow_tables_and_lazy_frames_are_tables(frame, convert):
    table, expected = convert(frame), bh.Ridge("y ~ .").fit(frame).predict(frame)
    np.testing.assert_allclose(bh.Ridge("y ~ .").fit(table).predict(table), expected)
    assert bh.compare(table, "y ~ a", methods=["ols"], test=table).best == "ols"
