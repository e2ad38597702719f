"""Tables with large factors are carried as codes. The answers must be those of their indicator columns."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import expit
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import betahat as bh
from betahat.core.coded import Coded
from betahat.data.encoding import encoder

pytestmark = pytest.mark.filterwarnings("ignore::betahat.BetahatWarning")

N = 9000
FORMULAS = ["f + g + x + stamp", "0 + f + g * x", "f:h + g + poly(x, 2):h", "f + C(g, contr.sum) + h:x:stamp"]


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    f, g, h = (rng.integers(0, k, N) for k in (130, 12, 2))
    table = pd.DataFrame({"f": [f"f{k}" for k in f], "g": pd.Categorical(g), "h": np.array(["u", "v"])[h]})
    table = table.assign(x=rng.standard_normal(N), stamp=1e3 + 30 * rng.random(N), w=rng.integers(1, 4, N))
    signal = rng.standard_normal(130)[f] / 3 + g / 12 + table.x * h - 0.5
    return table.assign(
        y=signal + rng.standard_normal(N), two=rng.random(N) < expit(signal), unit=rng.integers(0, 400, N),
        three=np.array(list("abc"))[(signal + rng.logistic(size=N)).clip(-1, 1).round().astype(int)],
    )  # fmt: skip


def with_and_without_codes(monkeypatch, work):
    made, original = [], Coded.__init__
    with monkeypatch.context() as patch:
        patch.setattr(Coded, "__init__", lambda self, *a, **k: made.append(original(self, *a, **k)))
        patch.setattr("betahat.sample.rows.BLOCK_VALUES", 2**15)
        found = work()
    assert made
    with monkeypatch.context() as patch:
        patch.setattr(encoder, "LEAST_SAVING", np.inf)
        return found, work()


@pytest.mark.parametrize("terms", FORMULAS)
@pytest.mark.parametrize(
    ("cls", "response", "covariance"),
    [(bh.OLS, "y", kind) for kind in ("classical", "hc3", "cluster")]
    + [(bh.Logistic, "two", kind) for kind in ("classical", "hc2", "cluster")],
)
def test_estimates_errors_and_predictions(monkeypatch, rows, terms, cls, response, covariance):
    def work():
        model = cls(f"{response} ~ {terms}", covariance=covariance)
        model.fit(rows, sample_weight="w", groups="unit" if covariance == "cluster" else None)
        return model.coef_table()[["estimate", "std_error"]], getattr(model, "predict_proba", model.predict)(
            rows
        )

    for found, expected in zip(*with_and_without_codes(monkeypatch, work), strict=True):
        assert_allclose(found, expected, rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize(
    "model",
    [
        bh.Logistic("three ~ f + x", covariance="hc1"),
        bh.LDA("three ~ f + g + x"),
        bh.Lasso("y ~ f + g * x", metric="absolute_error", cv=3),
        bh.Ridge("y ~ f + g", tune="loo"),
        bh.PCR("y ~ f + x", cv=3),
    ],
)
def test_other_methods(monkeypatch, rows, model):
    def work():
        return model.fit(rows).coef_table().filter(["estimate", "std_error"])

    assert_allclose(*with_and_without_codes(monkeypatch, work), rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize("level", ["f0", "f77"])
def test_a_level_of_one_class_is_named_even_if_it_is_the_reference(monkeypatch, rows, level):
    def work():
        model = bh.Logistic("two ~ f + g + x").fit(rows.assign(two=rows.two & (rows.f != level)))
        return model.coef_table()["std_error"]

    found, expected = with_and_without_codes(monkeypatch, work)
    assert found.isna().sum() == (130 if level == "f0" else 1)
    assert_allclose(found, expected, rtol=1e-6)


def test_an_extreme_row_beside_a_large_factor(monkeypatch, rows):
    table = rows.assign(x=rows.x.mask(rows.index == rows.two.argmax(), 1e9))
    assert_allclose(
        *with_and_without_codes(monkeypatch, lambda: bh.Logistic("two ~ f + x").fit(table).coef_), rtol=1e-6
    )


def test_nested_factors_a_dominant_level_and_a_lone_reference(monkeypatch, rows):
    table = rows.assign(f=rows.f.mask(rows.index % 30 > 0, "most").mask(rows.index == 0, "a"))
    table["wider"] = table.f.str[:2]

    def work():
        model = bh.OLS("y ~ f + wider", covariance="hc1").fit(table)
        return model.coef_table().to_numpy(), model.predict(table), len(model.aliased_)

    for found, expected in zip(*with_and_without_codes(monkeypatch, work), strict=True):
        assert_allclose(found, expected, rtol=1e-6, atol=1e-6)


def test_new_levels_gaps_and_bad_values_in_prediction(monkeypatch, rows):
    new = rows.assign(f=rows.f.mask(rows.index % 50 == 0, "new").mask(rows.index % 70 == 0))
    new["x"] = new.x.mask(new.index % 90 == 0)

    def work():
        return bh.Ridge("y ~ f * x + g", alpha=1.0).fit(rows).predict(new)

    assert_allclose(*with_and_without_codes(monkeypatch, work), rtol=1e-9)
    with pytest.raises(bh.InputError, match=r"infinite value .* row 5"):
        bh.OLS("y ~ f + x").fit(rows).predict(rows.assign(x=rows.x.mask(rows.index == 5, np.inf)))
    with pytest.raises(bh.InputError, match=r"infinite value .* row 5"):
        bh.OLS("y ~ f + x").fit(rows.assign(x=rows.x.mask(rows.index == 5, np.inf)))


@pytest.mark.parametrize("model", [bh.OLS("y ~ f + g:x", covariance="hc1"), bh.Logistic("two ~ f + g:x")])
def test_scans_and_dask(rows, tmp_path, model):
    table = rows.assign(g="g" + rows.g.astype(str))
    table.to_parquet(path := tmp_path / "rows.parquet", row_group_size=4400)
    expected = model.fit(table).coef_table()
    for data in (bh.scan(path), dd.from_pandas(table, chunksize=4400)):
        pd.testing.assert_frame_equal(model.fit(data).coef_table(), expected, rtol=1e-8)


def test_compare_keeps_a_large_factor_and_leaves_out_what_would_be_slow():
    rng = np.random.default_rng(0)
    code = rng.integers(0, 1400, 10_000)
    table = pd.DataFrame({"f": code.astype(str), "x": rng.standard_normal(10_000)})
    result = bh.compare(
        table.assign(y=2 * rng.standard_normal(1400)[code] + rng.standard_normal(10_000)), "y"
    )
    assert (
        result.performance.loc["r_squared", "estimate"] > 0.6
    )  # the truth is 0.8, and each level has about 7 rows
    assert result.importance.index[0] == "f"
    assert "5-fold" in result.heading
    assert "columns" in result.left_out["stepwise"]


@pytest.mark.parametrize("share", [1.0, 0.9])
@pytest.mark.parametrize(
    "model", [bh.Lasso(alpha=0.01), bh.ElasticNet(alpha=0.01), bh.PenalizedLogistic(alpha=0.005)]
)
def test_a_timestamp_in_a_sparse_matrix_is_centred(model, share):
    rng = np.random.default_rng(0)
    x, codes = rng.standard_normal(3000), rng.integers(0, 1100, 3000)
    stamp = (1.7e9 + 3 * x) * (rng.random(3000) < share)
    X = sparse.hstack([stamp[:, None], sparse.eye_array(1100, format="csr")[codes]], format="csr")
    y = x + (stamp > 0) + rng.standard_normal(3000)
    y = y > 1 if isinstance(model, bh.PenalizedLogistic) else y
    found, expected = (np.ravel(model.fit(rows, y).coef_) for rows in (X, X.toarray()))
    assert expected[0] > 0
    assert found[0] == pytest.approx(expected[0], rel=1e-5)
    assert_allclose(found, expected, atol=1e-5)


def test_a_yardstick_gets_a_table_as_dense_rows(monkeypatch, rows):
    monkeypatch.setattr("betahat.sample.rows.MOST_DENSE_VALUES", (0, 0))
    methods = {"ours": "ols", "theirs": make_pipeline(StandardScaler(), LinearRegression())}
    errors = bh.compare(rows, "y ~ f + x", methods=methods, cv=2).fold_errors
    assert_allclose(errors["theirs"], errors["ours"])
