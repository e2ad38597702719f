"""Awkward but ordinary data, for every estimator."""

import contextlib

import numpy as np
import pandas as pd
import pytest

import betahat as bh
from tests.support import (
    CLASSIFIERS,
    PREDICTORS,
    REGRESSORS,
    outputs,
    regression,
    response_for,
    table_for,
    with_folds,
)

pytestmark = pytest.mark.filterwarnings("ignore::betahat.BetahatWarning")
every = pytest.mark.parametrize("cls", PREDICTORS)


def assert_usable(model, X):
    assert np.isfinite(outputs(model, X)).all()
    if getattr(model, "cv_", None) is not None:
        assert np.isfinite(model.cv_["error"]).all()
        assert (model.cv_["error"] >= 0).all()
    assert str(model.summary())


@every
def test_a_constant_column_changes_nothing(cls):
    X, y = regression(60, 4)
    y, padded = response_for(cls, y), np.insert(X, 2, 0.3, axis=1)
    model = with_folds(cls, 3).fit(padded, y)
    np.testing.assert_allclose(outputs(model, padded), outputs(with_folds(cls, 3).fit(X, y), X), atol=1e-7)
    if hasattr(model, "coef_"):
        assert not np.atleast_2d(model.coef_)[:, 2].any()


@every
def test_only_constant_columns_give_the_baseline(cls):
    y = response_for(cls, regression(30)[1])
    predictions = outputs(with_folds(cls, 3).fit(np.full((30, 2), 0.3), y), np.full((1, 2), 0.3))
    np.testing.assert_allclose(predictions, 1 / 3 if cls in CLASSIFIERS else y.mean())


@every
def test_duplicate_and_collinear_columns(cls):
    X, y = regression(60, 4)
    X = np.column_stack([X, X[:, 0], X[:, 1] - 2 * X[:, 2]])
    model = with_folds(cls, 3).fit(X, response_for(cls, y))
    assert_usable(model, X)
    if hasattr(model, "aliased_"):
        assert model.aliased_ == ["x4", "x5"]


@every
def test_more_columns_than_rows(cls):
    X, y = regression(18, 40)
    assert_usable(with_folds(cls, 3).fit(X, response_for(cls, y)), X)


@every
def test_a_level_that_one_training_fold_lacks(cls):
    frame = table_for(cls)
    frame.loc[5, "colour"], frame.loc[6, "colour"] = "amber", "violet"
    assert_usable(with_folds(cls, 3).fit(frame, "y"), frame)


@every
@pytest.mark.parametrize("n", [1, 2, 3, 7])
def test_very_few_rows_give_a_model_or_a_clear_error(cls, n):
    X, y = regression(n, 2)
    with contextlib.suppress(bh.InputError):
        assert_usable(cls().fit(X, np.arange(n) % 2 if cls in CLASSIFIERS else y), X)


def test_fewer_rows_than_folds_is_noticed():
    with pytest.warns(bh.BetahatWarning, match="7 folds"):
        bh.Lasso().fit(*regression(7, 2))


@pytest.mark.parametrize("cls", REGRESSORS)
@pytest.mark.parametrize("shape", [(40, 3), (12, 20)])
def test_a_constant_response(cls, shape):
    X, _ = regression(*shape)
    model = with_folds(cls, 3).fit(X, np.full(len(X), 0.3))
    np.testing.assert_allclose(model.predict(X + 1), 0.3, rtol=1e-14)
    assert_usable(model, X)


@pytest.mark.parametrize("cls", [cls for cls in REGRESSORS if cls not in (bh.KNNRegressor, bh.PenalizedGLM)])
def test_a_perfect_fit(cls):
    """For the methods whose candidates include least squares."""
    X, y = regression(40, 5, noise=0)
    model = with_folds(cls, 3).fit(X, y)
    np.testing.assert_allclose(model.predict(X), y, atol=1e-10)
    assert_usable(model, X)


@pytest.mark.parametrize("cls", CLASSIFIERS)
def test_a_class_with_one_member_and_a_separating_column(cls):
    frame = table_for(cls).assign(tells=lambda frame: 1.0 * (frame["y"] == "a"))
    frame.loc[3, "y"] = "lonely"
    model = with_folds(cls, 3).fit(frame, "y")
    assert_usable(model, frame)
    np.testing.assert_allclose(model.predict_proba(frame.assign(a=1e8)).sum(axis=1), 1)


@every
@pytest.mark.parametrize("shape", [(40, 4), (12, 20)])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_bad_value_is_named_by_column_and_row(cls, shape, value):
    X, y = regression(*shape)
    y, bad = response_for(cls, y), X.copy()
    bad[7, 2] = value
    with pytest.raises(ValueError, match=r"'x2'.* row 7"):
        cls().fit(bad, y)
    with pytest.raises(ValueError, match=r"'c2'.* row 107"):
        cls().fit(pd.DataFrame(bad, index=range(100, 100 + len(y))).add_prefix("c"), y)


@every
def test_bad_weights(cls):
    X, y = regression(30, 3)
    for weights, message in [
        (np.where(np.arange(30) == 4, -1, 1), "negative.*row 4"),
        (np.zeros(30), "zero"),
    ]:
        with pytest.raises(ValueError, match=message):
            cls().fit(X, response_for(cls, y), weights)


@every
def test_incomplete_rows_are_dropped_once_and_counted(cls):
    frame = table_for(cls).convert_dtypes()
    frame.loc[3, "a"], frame.loc[9, "colour"], frame.loc[20, "y"] = pd.NA, pd.NA, pd.NA
    with pytest.warns(bh.BetahatWarning, match="Dropped 3 rows"):
        model = with_folds(cls, 3, missing="drop").fit(frame, "y")
    np.testing.assert_allclose(
        outputs(model, frame.dropna()), outputs(with_folds(cls, 3).fit(frame.dropna(), "y"), frame.dropna())
    )
    assert pd.isna(model.predict(frame)).nonzero()[0].tolist() == [3, 9]
    assert "3 more dropped" in str(model.summary())


@pytest.mark.parametrize("cls", [bh.BestSubset, bh.Stepwise, bh.GroupLasso])
def test_a_factor_enters_whole(cls):
    coef = cls().path(table_for(cls), "y").coef[:, -2:]
    assert set(np.count_nonzero(coef, axis=1)) == {0, 2}


@pytest.mark.parametrize("cls", [bh.Lasso, bh.BestSubset, bh.Stepwise])
def test_selection_gives_no_ordinary_p_values(cls):
    assert list(cls().fit(*regression()).coef_table().columns) == ["estimate"]


def test_a_search_that_stops_short_says_so():
    with pytest.warns(bh.BetahatWarning, match="budget"):
        assert not bh.BestSubset(budget=1e6, tune="bic").fit(*regression(200, 50)).certified_
