"""Filling and pooling equal doing so by hand, for every estimator and wherever the rows are kept."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import betahat as bh
from betahat.data.sources.files import scanning
from tests.support import ADDITIVE, PREDICTORS, outputs, regression, table_for, with_folds

pytestmark = pytest.mark.filterwarnings("ignore::betahat.BetahatWarning")


def ragged(cls, n=150):
    frame = table_for(cls, n)[["a", "b", "colour", "y"]].copy()
    frame.loc[5::9, "a"], frame.loc[3::11, "colour"] = np.nan, None
    frame.loc[[20, 40, 60, 80, 100], "colour"] = ["pink", "pink", "teal", "grey", "plum"]
    return frame


def by_hand(frame, training, weights=None):
    """Green, red, the gaps and the rest against blue; then the indicator of a."""
    shares = np.ones(len(training)) if weights is None else weights
    means = {n: np.average(training[n].fillna(0), weights=shares * training[n].notna()) for n in "ab"}
    colour = frame["colour"]
    levels = [
        colour == "green",
        colour == "red",
        colour.isna(),
        colour.notna() & ~colour.isin(["blue", "green", "red"]),
    ]
    return np.column_stack([frame[["a", "b"]].fillna(means), *levels, frame["a"].isna()]).astype(float)


NEW = pd.DataFrame({"a": [np.nan, 1, 2, 0], "b": [0, np.nan, 1, 1], "colour": ["mauve", "red", None, "teal"]})


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("cls", [cls for cls in PREDICTORS if cls not in ADDITIVE])
def test_the_model_is_that_of_the_table_filled_by_hand(cls, weighted, tmp_path):
    frame, weights = ragged(cls), 1.0 + np.arange(150) % 3 if weighted else None
    # A factor enters these whole, so a plain matrix is the same problem only without selection.
    whole = {bh.BestSubset: {"n_features": 4}, bh.Stepwise: {"n_features": 4}}.get(cls, {})
    plain = {"n_features": 7} if whole else {"groups": [0, 1, 2, 2, 2, 2, 3]} if cls is bh.GroupLasso else {}
    model = with_folds(cls, 3, missing="fill", min_level_rows=3, **whole).fit(frame, "y", weights)
    expected = with_folds(cls, 3, **plain).fit(by_hand(frame, frame, weights), frame["y"], weights)
    assert model.columns_[4:] == ["colour[T.(missing)]", "colour[T.(other)]", "a[missing]"]
    assert (model.n_rows_, model.filled_) == (150, {"a": 17, "colour": 13})
    assert model.pooled_ == {"colour": ["grey", "pink", "plum", "teal"]}
    model.save(tmp_path / "model.json")
    for copy in model, bh.load(tmp_path / "model.json"):
        assert_allclose(outputs(copy, NEW), outputs(expected, by_hand(NEW, frame, weights)), atol=1e-6)
        assert "Filled 30 missing values" in str(copy.summary())
        assert "Pooled 4 levels" in str(copy.summary())


@pytest.mark.parametrize("cls", PREDICTORS)
def test_the_defaults(cls):
    frame = ragged(cls)
    model = with_folds(cls, 3).fit(frame, "y")
    assert model.n_rows_ == (len(frame.dropna()) if cls in (bh.OLS, bh.GLM, bh.Logistic) else len(frame))
    assert model.pooled_ == {}
    for missing in None, "drop":
        with pytest.raises(bh.InputError, match="missing"):
            cls(missing=missing).fit(frame.drop(columns="y"), frame["y"])


@pytest.mark.parametrize("coding", ["colour", "C(colour, contr.sum)", "0 + colour", "b * colour"])
def test_a_new_level_gets_the_average_effect(coding):
    frame = table_for(bh.OLS)
    model = bh.OLS(f"y ~ {coding}", missing="fill").fit(frame)
    with pytest.warns(bh.BetahatWarning, match="2 rows with a level not seen.*'mauve'"):
        found = model.predict(pd.DataFrame({"b": 1.0, "colour": ["mauve", "ochre", None]}))
    assert_allclose(found, model.predict(frame.assign(b=1.0)).mean())


def test_transforms_are_learnt_from_the_values_that_are_there():
    frame = ragged(bh.OLS).assign(k=lambda f: (np.arange(150) % 3 + 1.0) * (f["a"] * 0 + 1))
    model = bh.OLS("y ~ ns(a, 3)", missing="fill").fit(frame)
    complete = frame["a"].notna()
    assert_allclose(
        model.predict(frame)[complete], bh.OLS("y ~ ns(a, 3)").fit(frame).predict(frame)[complete]
    )
    assert_allclose(model.predict(frame)[~complete], frame["y"][~complete].mean())
    assert bh.Ridge("y ~ C(k)").fit(frame).columns_ == ["C(k)[T.2]", "C(k)[T.3]", "C(k)[T.(missing)]"]


def test_a_constant_with_gaps_stays_constant():
    frame = table_for(bh.OLS).assign(c=np.where(np.arange(120) % 7, 0.1234567890123456, np.nan))
    assert bh.Ridge("y ~ c + a", alpha=0.1).fit(frame).coef_[0] == 0


def test_arrays_are_filled_on_request(tmp_path):
    X, y = regression(60, 3)
    X[::7, 1] = np.nan
    model = bh.Ridge(alpha=1, missing="fill").fit(X, y)
    expected = bh.Ridge(alpha=1).fit(pd.DataFrame(X).assign(y=y), "y")
    model.save(tmp_path / "model.json")
    assert model.n_features_in_ == 3
    for copy in model, bh.load(tmp_path / "model.json"):
        assert_allclose(copy.predict(X[::-1, ::-1]), expected.predict(pd.DataFrame(X[::-1, ::-1])))


@pytest.mark.parametrize("formula", ["y ~ .", "y ~ b", "y ~ b + late"])
@pytest.mark.parametrize("route", ["csv", "parquet", "dask", "polars"])
def test_every_route_learns_the_same(route, formula, tmp_path, monkeypatch):
    monkeypatch.setattr(scanning, "CHUNK_VALUES", 8 * 64)
    frame = ragged(bh.OLS, 400).assign(late=lambda f: f["b"].mask(f.index == 390) ** 2)
    frame.to_csv(tmp_path / "csv", index=False), frame.to_parquet(tmp_path / "parquet")
    data = {"dask": dd.from_pandas(frame, npartitions=7), "polars": pl.from_pandas(frame)}.get(route)
    found = bh.Lasso(formula, min_level_rows=3).fit(bh.scan(tmp_path / route) if data is None else data)
    expected = bh.Lasso(formula, min_level_rows=3).fit(frame)
    assert (found.columns_, found.filled_, found.pooled_) == (
        expected.columns_,
        expected.filled_,
        expected.pooled_,
    )
    assert_allclose(found.predict(NEW.assign(late=np.nan)), expected.predict(NEW.assign(late=np.nan)))


@pytest.mark.parametrize("cls", [bh.OLS, bh.Logistic])
def test_inference_refuses_to_lose_most_rows_unasked(cls, tmp_path):
    frame = table_for(cls).assign(a=lambda f: f["a"].where(f.index % 3 == 0))
    frame.to_parquet(tmp_path / "table")
    for data in frame, bh.scan(tmp_path / "table"):
        with pytest.raises(bh.InputError, match=r"80 of 120 rows.*a \(80\)"):
            cls("y ~ a + b").fit(data)
        assert cls("y ~ a + b", missing="drop").fit(data).n_rows_ == 40


def test_a_comparison_uses_every_row_and_says_how():
    frame = ragged(bh.OLS, 300)
    frame.loc[7, "y"] = np.nan
    result = bh.compare(frame, "y", methods=["ols", "ridge"], test=NEW.assign(y=1.0), repeats=1)
    assert (result.n_rows, result.n_dropped) == (299, 1)
    assert "were filled, in a and colour. Rare levels of colour were pooled." in result.verdict
    assert "Pooled 4 levels" in result.to_html()
    for name, model in result.models.items():
        assert_allclose(result.table.loc[name, "test_error"], np.mean((model.predict(NEW) - 1) ** 2))
        assert_allclose(type(model)(**model.get_params()).fit(frame, "y").predict(NEW), model.predict(NEW))
    assert bh.compare(frame, "y", methods=[bh.Ridge(missing="drop")]).n_rows == len(frame.dropna())
    with pytest.raises(bh.InputError, match="share their rows"):
        bh.compare(frame, "y", methods=[bh.Ridge(missing="drop")], missing="fill")


def test_a_small_experiment_keeps_its_levels():
    frame = pd.DataFrame({"g": list("abcd") * 3, "y": np.arange(12) % 4 + np.arange(12) / 50})
    assert bh.compare(frame, "y", methods=["ols"]).pooled == {}


@pytest.mark.parametrize(
    ("name", "values", "is_left_out"),
    [
        ("anything", np.arange(1, 121), True),
        ("anything", np.random.default_rng(0).permutation(120), True),
        ("anything", np.arange(160)[np.arange(160) % 4 > 0], True),
        ("anything", np.arange(120) + 5001.0, True),
        ("PassengerId", np.arange(120) * 37 + 5, True),
        ("anything", np.arange(120) + 1900, False),
        ("anything", np.arange(120) * 37 + 5, False),
        ("id", np.arange(120) // 2, False),
    ],
)
def test_row_counters(name, values, is_left_out):
    frame = table_for(bh.OLS).assign(**{name: values})
    for data in frame, dd.from_pandas(frame, npartitions=5):
        assert (name in bh.compare(data, "y", methods=["ols"], repeats=1).coefficients.index) != is_left_out
    assert name in bh.compare(frame, f"y ~ . + {name}", methods=["ols"], repeats=1).coefficients.index


@pytest.mark.parametrize("dtype", ["Int64", "UInt64", "int64[pyarrow]", object])
def test_long_labels_stay_apart(dtype, tmp_path):
    frame = table_for(bh.OLS)
    short = pd.Series([None, *range(119)], dtype="Int64") % 12
    long = frame.assign(k=(short + 2**60).astype(dtype))
    long.to_csv(tmp_path / "csv", index=False), long.to_parquet(tmp_path / "parquet")
    for data in long, bh.scan(tmp_path / "csv"), bh.scan(tmp_path / "parquet"):
        for model, groups in (bh.OLS("y ~ a", covariance="cluster"), "k"), (bh.OLS("y ~ C(k)"), None):
            expected = model.fit(frame.assign(k=short), groups=groups).coef_table().to_numpy()
            assert_allclose(model.fit(data, groups=groups).coef_table(), expected)
        assert_allclose(
            model.predict(data), bh.OLS("y ~ C(k)").fit(frame.assign(k=short)).predict(frame.assign(k=short))
        )
