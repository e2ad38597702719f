import json
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import log_softmax

import betahat as bh
from tests.support import ESL, answers_of_r

R = answers_of_r("logistic")
DATA = pd.DataFrame(R["data"])

pytestmark = pytest.mark.filterwarnings("ignore::betahat.BetahatWarning")


@pytest.mark.parametrize("kind", ["classical", "hc1", "hc3", "cluster"])
def test_glm_and_sandwich(kind):
    model = bh.Logistic("y ~ x * g + z", covariance=kind).fit(DATA, groups="id")
    assert_allclose(model.coef_table()[["estimate", "std_error"]].T, [R["coef"], R[kind]], rtol=1e-9)


def test_diagnostics_and_intervals():
    model = bh.Logistic("y ~ x * g + z").fit(DATA)
    for name in ["leverage", "cooks_distance", "pearson", "deviance", "studentized"]:
        assert_allclose(model.diagnostics(DATA)[name], R[name], rtol=1e-9)
    odds = (1 / model.predict_interval(DATA) - 1).map(np.log)
    assert_allclose((odds.lower - odds.fit) / 1.959963984540054, R["link_se"], rtol=1e-9)


def test_logistf():
    model = bh.Logistic("y ~ x + g + z", firth=True).fit(DATA)
    assert_allclose(model.coef_table().iloc[:, :2].T, [R["firth_coef"], R["firth_se"]], rtol=1e-8)
    assert_allclose(model.likelihood_ratio_test().statistic, R["firth_ratio"], rtol=1e-8)


def test_nnet():
    table = bh.Logistic("k ~ x + z").fit(DATA).coef_table()
    assert_allclose(table.iloc[:, :2].T, [R["multinomial_coef"], R["multinomial_se"]], atol=1e-6)


@pytest.mark.skipif(not ESL.exists(), reason="needs the book's data")
def test_the_book():
    published = json.loads((ESL / "published.json").read_text())
    for book in (published["table_4_2"], published["table_4_3"]):
        model = bh.Logistic("chd ~ " + "+".join(book["terms"][1:])).fit(pd.read_csv(ESL / "SAheart.csv"))
        assert_allclose(
            model.coef_table().iloc[:, :3].T, [book[k]["r"] for k in ("coef", "se", "z")], rtol=1e-7
        )
    vowels = [pd.read_csv(ESL / f"vowel_{part}.csv") for part in ("train", "test")]
    model = bh.Logistic("y ~ .").fit(vowels[0])
    assert [(model.predict(v) != v.y).sum() for v in vowels] == published["table_4_1"]["logistic"]["errors"]


@pytest.mark.parametrize(("scale", "shift"), [(1e12, 0), (1e-12, 0), (100, 1.7e9)])
def test_units(scale, shift):
    a, b = (bh.Logistic("y ~ x + z").fit(d) for d in (DATA, DATA.assign(x=DATA.x * scale + shift)))
    assert_allclose(a.coef_table().statistic[1:], b.coef_table().statistic[1:], rtol=1e-9)


def test_quasi_separation_leaves_the_limit():
    data = DATA.assign(rare=1.0 * (DATA.y == 1) * (DATA.index < 12))
    model, rest = bh.Logistic("y ~ x + rare").fit(data), bh.Logistic("y ~ x").fit(data[data.rare == 0])
    assert model.separated_ == ["rare"]
    assert np.isnan(model.coef_table().p_value["rare"])
    assert_allclose(model.coef_table().iloc[:2, :2], rest.coef_table().iloc[:, :2], rtol=1e-7)


@pytest.mark.parametrize("size", [1e3, 1e9])
def test_an_extreme_row_is_no_separation(size):
    model = bh.Logistic("y ~ x + z").fit(pd.concat([DATA, DATA[:1].assign(x=size, y=1)]))
    assert not model.separated_
    assert_allclose(model.coef_, bh.Logistic("y ~ x + z").fit(DATA).coef_, rtol=1e-6)


def test_separation_agrees_with_a_linear_programme():
    from scipy.optimize import linprog

    rng = np.random.default_rng(0)
    for _ in range(100):
        X, k = rng.integers(-1, 2, (20, 3)), rng.integers(2, 4)
        y = np.unique((2 * X[:, :k] + rng.gumbel(size=(20, k))).argmax(axis=1), return_inverse=True)[1]
        unit = np.eye(y.max() + 1)[:, 1:]
        A = np.array([np.kron(unit[c] - u, [1, *x]) for x, c in zip(X, y, strict=True) for u in unit])
        gain = -linprog(-A.sum(axis=0), -A, np.zeros(len(A)), bounds=(-1, 1)).fun
        assert bool(bh.Logistic().fit(X, y).separated_) == (gain > 1e-7)


def test_a_subsample_start_ends_at_the_maximum():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60_000, 3))
    y = X.sum(axis=1) > rng.logistic(size=len(X))
    assert_allclose((y - bh.Logistic().fit(X, y).predict_proba(X)[:, 1]) @ X / len(X), 0, atol=1e-14)


def test_a_scan_gives_the_same_fit(tmp_path):
    DATA.to_csv(tmp_path / "d.csv", index=False)
    a, b = (bh.Logistic("k ~ x + g").fit(d).coef_table() for d in (DATA, bh.scan(tmp_path / "d.csv")))
    assert_allclose(a, b, rtol=1e-9)


def test_a_text_response_models_its_second_level_and_says_so():
    frame = bh.load_example("diabetes").assign(
        high=lambda frame: np.where(frame["progression"] > 140, "Yes", "No")
    )
    model = bh.Logistic("high ~ bmi").fit(frame)
    assert model.coef_[0, 0] > 0
    assert "'Yes', against 'No'" in str(model.summary())
    expected = np.exp(model.coef_table()[["estimate", "conf_low", "conf_high"]])
    np.testing.assert_allclose(model.odds_ratios().iloc[:, :3], expected)


def test_multinomial_intervals_follow_the_delta_method():
    frame = bh.load_example("wine")
    model, rows = bh.Logistic("cultivar ~ alcohol + ash").fit(frame), frame.iloc[[0, 70, 150]]
    design = np.column_stack([np.ones(3), rows[["alcohol", "ash"]]])

    def logits(values):
        shares = np.exp(np.column_stack([np.zeros(3), design @ values.reshape(2, 3).T]))
        return np.log(shares / (shares.sum(axis=1, keepdims=True) - shares)).ravel()

    values = model.coef_table()["estimate"].to_numpy()
    slopes = np.array([(logits(values + step) - logits(values - step)) / 2e-6 for step in 1e-6 * np.eye(6)])
    margin = 1.959963984540054 * np.sqrt(np.einsum("ik,ij,jk->k", slopes, model.covariance_, slopes))
    upper = model.predict_interval(rows).xs("upper", axis=1, level=-1)
    np.testing.assert_allclose(
        upper.to_numpy().ravel(), 1 / (1 + np.exp(-logits(values) - margin)), rtol=1e-5
    )


@pytest.mark.parametrize("seed", range(40))
def test_counts_of_very_different_sizes_reach_the_maximum(seed):
    rng = np.random.default_rng(seed)
    X, y = rng.standard_normal((16, 6)), np.arange(16) % 4
    counts, columns, targets = 10.0 ** rng.integers(0, 6, 16), np.c_[np.ones(16), X], np.eye(4)[y]

    def loss(coef):
        logs = log_softmax(columns @ coef.reshape(7, 4), axis=1)
        gradient = columns.T @ ((np.exp(logs) - targets) * counts[:, None])
        return -counts @ (logs * targets).sum(axis=1), gradient.ravel()

    with warnings.catch_warnings(action="ignore"):
        model = bh.Logistic().fit(X, y, counts)
    assert model.deviance_ <= 2 * minimize(loss, np.zeros(28), jac=True).fun + 1e-9 * counts.sum()
