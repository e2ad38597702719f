"""`offset()` in a formula, for every method that has a linear predictor."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import betahat as bh
from betahat.core.errors import InputError
from tests.support import REGRESSORS, table_for

LINEAR = [cls for cls in REGRESSORS if cls is not bh.AdditiveRegressor and cls is not bh.KNNRegressor]


def rows(cls=bh.OLS, n=120):
    return table_for(cls, n).assign(known=np.random.default_rng(5).uniform(1, 9, n))


@pytest.mark.parametrize("cls", LINEAR)
def test_it_is_taken_from_the_response_and_added_to_predictions(cls, tmp_path):
    d, new = rows(), rows(n=30)
    model = cls("y ~ . + offset(2 * sqrt(known))").fit(d)
    net = cls("I(y - 2 * sqrt(known)) ~ .").fit(d)
    assert "known" not in model.columns_
    assert_allclose(model.coef_, net.coef_, atol=1e-10)
    expected = net.predict(new) + 2 * np.sqrt(new["known"])
    model.save(tmp_path / "model.json")
    assert_allclose(bh.load(tmp_path / "model.json").predict(new), expected)
    assert model.score(new) == pytest.approx(1 - ((new["y"] - expected) ** 2).mean() / new["y"].var(ddof=0))
    if hasattr(model, "cv_"):
        assert_allclose(model.cv_["error"], net.cv_["error"])


@pytest.mark.parametrize(
    "make",
    [
        lambda formula: bh.Ridge(formula, tune="loo"),
        lambda formula: bh.Lasso(formula, metric="absolute_error"),
        lambda formula: bh.Lasso(formula, tune="bic"),
        lambda formula: bh.OLS(formula, covariance="hc3"),
    ],
)
@pytest.mark.parametrize("route", ["frame", "scan", "codes"])
def test_every_rule_and_route(make, route, tmp_path):
    d = rows(n=2400 if route == "codes" else 120)
    d["colour"] = (d.index % 40).astype(str) if route == "codes" else d["colour"]
    d.to_csv(tmp_path / "rows.csv", index=False)
    source = bh.scan(tmp_path / "rows.csv") if route == "scan" else d
    model, net = make("y ~ . + offset(known)").fit(source), make("I(y - known) ~ .").fit(d)
    assert_allclose(model.coef_table(), net.coef_table(), rtol=1e-7, atol=1e-10)
    assert_allclose(model.predict(source), net.predict(d) + d["known"], atol=1e-9)


@pytest.mark.filterwarnings("ignore::betahat.BetahatWarning")
def test_a_missing_offset_is_never_filled():
    d = rows()
    d.loc[3, "known"] = d.loc[4, "a"] = np.nan
    model = bh.Ridge("y ~ . + offset(known)").fit(d)
    assert (model.n_dropped_, model.filled_) == (1, {"a": 1})
    assert np.isnan(model.predict(d)).nonzero()[0].tolist() == [3]
    assert "known" in model.feature_names_in_
    with pytest.raises(InputError, match="known"):
        model.predict(d.drop(columns="known"))
    with pytest.raises(InputError, match="takes a table with the columns a, known"):
        bh.OLS("y ~ a + offset(known)").fit(d).predict(np.zeros((2, 1)))


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ a:offset(known)", "a term of its own"),
        ("y ~ a * offset(known)", "a term of its own"),
        ("y ~ a - offset(known)", "a term of its own"),
        ("offset(y) ~ a", "a term of its own"),
        ("y ~ a + log(offset(known))", "outermost"),
        ("y ~ a + offset(colour)", "one number for each row"),
        ("y ~ a + offset(poly(known, 2))", "one number for each row"),
    ],
)
def test_an_offset_out_of_place_is_refused(formula, message):
    with pytest.raises(InputError, match=message):
        bh.OLS(formula).fit(rows())


@pytest.mark.parametrize("cls", [bh.KNNRegressor, bh.LDA, bh.QDA, bh.KNNClassifier, bh.IndicatorRegression])
def test_a_method_without_a_linear_predictor_refuses_it(cls):
    with pytest.raises(InputError, match="no linear predictor"):
        cls("y ~ a + offset(known)").fit(rows(cls))


def test_more_than_two_classes_refuse_it():
    with pytest.raises(InputError, match="two classes"):
        bh.Logistic("y ~ a + offset(known)").fit(rows(bh.Logistic))


def test_cbind_takes_arithmetic():
    d = rows()
    model = bh.OLS("cbind(y - known, `c d`, log(known)) ~ a").fit(d)
    expected = bh.OLS().fit(
        d[["a"]], pd.concat([d["y"] - d["known"], d["c d"], np.log(d["known"])], axis=1).to_numpy()
    )
    assert_allclose(model.coef_, expected.coef_)
