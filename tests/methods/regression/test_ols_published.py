"""NIST's certified problems, and the book's prostate example. Skipped where the data are absent."""

import json
from fractions import Fraction
from math import log10

import numpy as np
import pandas as pd
import pytest

import betahat as bh
from tests.support import REFERENCE

PROBLEMS = [
    "Norris",
    "Pontius",
    "NoInt1",
    "NoInt2",
    "Filip",
    "Longley",
    *(f"Wampler{i}" for i in range(1, 6)),
]

pytestmark = [
    pytest.mark.skipif(not REFERENCE.exists(), reason="needs the reference data"),
    pytest.mark.filterwarnings("ignore:The fit is perfect"),
]


def stored(name):
    return json.loads((REFERENCE / name).read_text())


def digits(values, certified):
    pairs = zip(map(Fraction, np.ravel(values)), map(Fraction, np.ravel(certified)), strict=True)
    return -log10(max(1e-15, *(abs(value - truth) / (abs(truth) or 1) for value, truth in pairs)))


def fit_nist(name, route):
    problem = stored("nist/certified.json")[name]
    data = pd.read_csv(REFERENCE / "nist" / problem["file"], dtype=str).map(float)
    terms = [term for term in problem["terms"] if term != "1"]
    if route == "formula":
        right = " + ".join(f"I({term})" if "^" in term else term for term in terms)
        return bh.OLS(f"y ~ {right} + {int(problem['intercept'])}").fit(data)
    if route == "raw polynomial" and name != "Longley":
        return bh.OLS(f"y ~ poly(x, {len(terms)}, raw=True)", fit_intercept=problem["intercept"]).fit(data)
    X = data.drop(columns="y").to_numpy(float)
    X = X if name == "Longley" else np.hstack([X**k for k in range(1, len(terms) + 1)])
    return bh.OLS(fit_intercept=problem["intercept"]).fit(X, data["y"])


@pytest.mark.parametrize("route", ["array", "formula", "raw polynomial"])
@pytest.mark.parametrize("name", PROBLEMS)
def test_nist_problems_keep_the_digits_that_their_data_allow(name, route):
    model, certified = fit_nist(name, route), stored("nist/certified.json")[name]
    ceiling = stored("nist/peer_digits.json")["digits"][name]["ceiling_float64_design"]
    table = model.coef_table()
    assert not model.aliased_
    assert model.df_resid_ == certified["df_residual"]
    assert digits(table["estimate"], certified["coef"]) >= ceiling["coef"] - 0.5
    assert digits(table["std_error"], certified["se"]) >= ceiling["se"] - 1.5
    assert digits(model.sigma_, certified["residual_sd"]) >= ceiling["se"] - 1.5
    assert digits(model.r_squared_, certified["r_squared"]) >= min(ceiling["se"] - 1.5, 12)
    if name in ("Wampler1", "Wampler2"):
        assert table["p_value"].isna().all()
    else:
        assert digits(model.f_test().statistic, certified["f_statistic"]) >= min(ceiling["se"] - 1.5, 12)


@pytest.fixture(scope="module")
def prostate():
    data = pd.read_csv(REFERENCE / "esl" / "prostate.csv")
    X = data.drop(columns=["lpsa", "train"])
    return bh.OLS("lpsa ~ .").fit(((X - X.mean()) / X.std()).assign(lpsa=data.lpsa)[data.train == 1])


def test_table_3_2(prostate):
    published = stored("esl/published.json")["table_3_2"]
    for ours, theirs in [("estimate", "coef"), ("std_error", "se"), ("statistic", "z")]:
        np.testing.assert_allclose(prostate.coef_table()[ours], published[theirs]["r"], rtol=1e-9)
        assert [f"{value:.2f}" for value in prostate.coef_table()[ours]] == published[theirs]["printed"]


def test_equation_3_16(prostate):
    published, test = stored("esl/published.json")["equation_3_16"], prostate.test("age, lcp, gleason, pgg45")
    assert [test.df, test.df_resid] == published["df"]
    ours = [test.statistic, test.p_value, prostate.rss_]
    np.testing.assert_allclose(ours, [published[key]["r"] for key in ("f", "p_value", "rss_full")], rtol=1e-9)
