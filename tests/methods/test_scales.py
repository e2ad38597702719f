"""The response's unit, sizes beyond arithmetic, and failures, none of which may pick a model."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.metrics import r2_score
from sklearn.model_selection import GroupKFold, KFold, cross_val_score

import betahat as bh
from tests.support import (
    ADDITIVE,
    CLASSIFIERS,
    PREDICTORS,
    REGRESSORS,
    outputs,
    regression,
    response_for,
    table_for,
)

pytestmark = pytest.mark.filterwarnings("ignore::betahat.BetahatWarning")

UNUSUAL = [
    bh.ElasticNet(l1_ratio=None),
    bh.ElasticNet(l1_ratio=[0.0, 0.3], relax=0.5),
    bh.Bridge(q=None),
    bh.Lasso(tune="bic"),
    bh.Ridge(tune="loo"),
]


@pytest.mark.parametrize("model", [*(cls() for cls in REGRESSORS), *UNUSUAL], ids=repr)
@pytest.mark.parametrize("unit", [1e-100, 1e-5, 1e5, 1e100])
def test_a_tuned_model_is_the_same_in_any_unit_of_the_response(model, unit):
    X, y = regression(40, noise=3.0)
    expected = model.fit(X, y).predict(X)
    assert_allclose(model.fit(X, y * unit).predict(X) / unit, expected, rtol=1e-7)


def test_the_chosen_elastic_net_penalty_is_in_the_units_of_the_data():
    X, y = regression(40, noise=3.0)
    tuned = bh.ElasticNet().fit(X, 1000 * y)
    assert_allclose(
        bh.ElasticNet(alpha=tuned.alpha_, l1_ratio=tuned.l1_ratio_).fit(X, 1000 * y).coef_, tuned.coef_
    )


@pytest.mark.parametrize("cls", PREDICTORS)
@pytest.mark.parametrize("unit", [1e-100, 1e100])
def test_columns_of_extreme_size_give_the_same_fit(cls, unit):
    X, y = regression(40, 3)
    y = response_for(cls, y)
    assert_allclose(
        outputs(cls().fit(X * unit, y), X * unit), outputs(cls().fit(X, y), X), rtol=1e-6, atol=1e-9
    )


@pytest.mark.parametrize("cls", PREDICTORS)
@pytest.mark.parametrize("shape", [(40, 3), (12, 30)])
@pytest.mark.parametrize("unit", [1e-170, 1e-140, 1e150])
def test_sizes_beyond_arithmetic_are_refused(cls, shape, unit):
    X, y = regression(*shape)
    y, scaled = response_for(cls, y), X * np.where(np.arange(shape[1]) == 1, unit, 1)
    for rows in (scaled, sparse.csr_array(scaled)):
        if cls in ADDITIVE:  # it squares no column
            assert_allclose(outputs(cls().fit(rows, y), rows), outputs(cls().fit(X, y), X), atol=1e-6)
            continue
        with pytest.raises(bh.InputError, match=r"'x1' has .* too (small|large)"):
            cls().fit(rows, y)
    if cls in REGRESSORS:
        with pytest.raises(bh.InputError, match=r"response .* too (small|large)"):
            cls().fit(X, y * unit)


@pytest.mark.parametrize("cls", [bh.PenalizedLogistic, bh.RDA, bh.KNNClassifier])
def test_a_metric_that_no_fold_defines_is_refused(cls):
    X, y = regression(30, 3)
    with pytest.raises(bh.InputError, match="undefined on every fold"):
        cls(metric="auc", cv=30).fit(X, y > 3)


@pytest.mark.parametrize("fault", [np.linalg.LinAlgError("Singular matrix"), ZeroDivisionError(), None])
@pytest.mark.parametrize("methods", [None, ["ols", "pls"]])
def test_a_numerical_failure_leaves_one_method_out_and_is_not_the_users(fault, methods, monkeypatch):
    def broken(spectrum, counts):
        if fault:
            raise fault
        return np.full((len(counts), len(spectrum.variances)), np.nan)

    monkeypatch.setattr("betahat.solvers.spectral.pls.fitted_coordinates", broken)
    X, y = regression(30, 3)
    result = bh.compare(X, y, methods=methods, cv=3, repeats=1)
    assert "not of the data" in result.left_out["pls"]
    assert "ols" in result.models
    with pytest.raises(bh.NumericalError):
        bh.PLS().fit(X, y)


@pytest.mark.parametrize("cls", REGRESSORS)
def test_a_score_is_of_the_formulas_response(cls):
    rows = table_for(cls, 50).assign(y=lambda rows: np.exp(rows["y"] / 3))
    model = cls("log(y) ~ a + b").fit(rows)
    expected = r2_score(np.log(rows["y"]), model.predict(rows))
    for y in (None, "y", rows["y"], np.log(rows["y"])):
        assert model.score(rows, y) == pytest.approx(expected)
    weighted = r2_score(np.log(rows["y"]), model.predict(rows), sample_weight=rows["y"])
    assert model.score(rows.assign(w=rows["y"]), sample_weight="w") == pytest.approx(weighted)
    assert cross_val_score(model, rows, rows["y"], cv=2).min() > -1
    with pytest.raises(bh.InputError, match="something else"):
        model.score(rows, "a")


@pytest.mark.parametrize("cls", CLASSIFIERS)
def test_accuracy_takes_what_fit_takes_and_counts_a_new_class_as_missed(cls):
    rows = table_for(cls, 50)
    model, new = cls().fit(rows, "y"), rows.assign(y=rows["y"].mask(rows.index < 5, "z"))
    for y in (None, "y", new["y"], new["y"].to_numpy()):
        assert model.score(new, y) == pytest.approx(np.mean(model.predict(new) == new["y"]))


def test_a_transform_of_the_response_is_never_dropped():
    rows = table_for(bh.OLS, 50)
    with pytest.raises(bh.InputError, match="may or may not have been transformed"):
        bh.OLS("exp(y) ~ a").fit(rows[["a"]], rows["y"])


@pytest.mark.parametrize("model", [bh.Ridge(tune="loo"), bh.KNNRegressor(tune="loo"), bh.Lasso(tune="bic")])
def test_a_rule_that_cannot_keep_groups_whole_refuses_them(model):
    X, y = regression(30)
    with pytest.raises(bh.InputError, match="cannot allow for groups"):
        model.fit(X, y, groups=np.arange(30) // 3)


def test_a_criterion_refuses_another_metric_but_can_be_ranked_by_it():
    X, y = regression(30)
    with pytest.raises(bh.InputError, match="its own loss"):
        bh.Ridge(tune="loo", metric="absolute_error").fit(X, y)
    assert bh.compare(X, y, methods=[bh.Ridge(tune="loo")], metric="absolute_error").best == "ridge"


def test_a_splitter_is_given_the_groups_of_a_scan_and_must_keep_them_whole(tmp_path):
    rows = table_for(bh.OLS, 60).assign(id=np.arange(60) % 7)
    rows.to_parquet(tmp_path / "rows.parquet")
    streamed, loaded = (
        bh.Ridge("y ~ a + b", cv=GroupKFold(3)).fit(each, groups="id").cv_
        for each in (bh.scan(tmp_path / "rows.parquet"), rows)
    )
    assert_allclose(streamed, loaded, rtol=1e-9)
    with pytest.raises(bh.InputError, match="on both sides"):
        bh.Ridge("y ~ a", cv=KFold(3)).fit(bh.scan(tmp_path / "rows.parquet"), groups="id")


@pytest.mark.parametrize("cls", CLASSIFIERS)
def test_counts_are_not_taken_for_classes_unless_declared(cls):
    rows = table_for(bh.OLS, 150).assign(y=np.random.default_rng(0).poisson(2, 150))
    with pytest.raises(bh.InputError, match="looks like a count"):
        cls("y ~ a").fit(rows)
    assert "one for each of the numbers 0, 1" in str(cls("C(y) ~ a").fit(rows).summary())
