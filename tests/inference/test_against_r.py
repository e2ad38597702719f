"""Least squares agrees with R's lm, predict, anova, sandwich, car and MASS to 1e-9."""

import numpy as np
import pandas as pd
import pytest

import betahat as bh
from tests.support import answers_of_r

pytestmark = pytest.mark.filterwarnings("ignore::betahat.BetahatWarning")

R = answers_of_r("least_squares")
DATA, NEW = pd.DataFrame(R["data"]), pd.DataFrame(R["new"])


def agree(ours, theirs):
    theirs = np.array(theirs, dtype=float)
    np.testing.assert_allclose(ours, theirs, rtol=1e-9, atol=1e-13 * min(1, np.nanmax(np.abs(theirs))))


def cases(having="formula"):
    names = [name for name, case in R["cases"].items() if case[having]]
    return pytest.mark.parametrize("case", [R["cases"][name] for name in names], ids=names)


def fit(case, covariance="classical"):
    groups = "site" if covariance == "cluster" else None
    return bh.OLS(case["formula"], covariance=covariance).fit(DATA, None, case["weights"], groups)


def estimable_covariance(model):
    return model.covariance_.drop(index=model.aliased_, columns=model.aliased_).to_numpy()


@cases()
def test_coefficients_and_statistics(case):
    model = fit(case)
    table = model.coef_table(level=0.9)
    assert model.aliased_ == list(table.index[case["aliased"]])
    expected = pd.DataFrame(case["table"], table.index.drop(model.aliased_), dtype=float)
    if "twice" in model.aliased_:  # R tests whichever two of the three come first
        assert table.loc[["x", "z"], "std_error":].isna().all(axis=None)
        expected.loc[["x", "z"], 1:] = np.nan
    agree(table.drop(model.aliased_), expected)
    agree(estimable_covariance(model), case["covariance"])
    for name, value in case["statistics"].items():
        agree(getattr(model, name), value)
    if case["f"]:
        test = model.f_test()
        agree([test.statistic, test.df, test.df_resid], case["f"])


@cases("sequential")
def test_terms_in_sequence(case):
    agree(
        [test.statistic for test in fit(case).record_.term_tests("sequential") if test.df], case["sequential"]
    )


@cases()
def test_intervals(case):
    model = fit(case)
    agree(model.predict_interval(NEW, level=0.9), case["confidence"])
    agree(model.predict_interval(NEW, "prediction", sample_weight="w"), case["prediction"])


@cases()
def test_robust_covariances(case):
    for kind, (errors, product) in case["robust"].items():
        covariance = estimable_covariance(fit(case, kind.lower()))
        agree(np.sqrt(covariance.diagonal()), errors)
        agree(covariance @ np.cos(np.arange(1, len(covariance) + 1)), product)


@cases()
def test_influence(case):
    table = fit(case).diagnostics(DATA).head(8)
    assert list(table.index) == case["rows"]
    for name, values in case["influence"].items():
        agree(table[name], values)


@cases("vif")
def test_variance_inflation(case):
    agree(fit(case).vif()["vif"], case["vif"])


@cases("hypothesis")
def test_linear_hypotheses(case):
    for kind, (statistic, p_value) in case["tests"].items():
        test = fit(case, kind.lower()).test(case["hypothesis"])
        agree(test.statistic, statistic)
        if kind != "cluster":  # car takes the residual degrees of freedom, and not the clusters less one
            agree(test.p_value, p_value)


def test_generalised_least_squares():
    lags = np.abs(np.subtract.outer(range(64), range(64)))
    covariance = 0.6**lags / np.sqrt(np.outer(DATA.w, DATA.w))
    model = bh.OLS("y ~ x + g").fit(DATA, error_covariance=covariance)
    agree(model.coef_table()["estimate"], R["generalized"])


@pytest.mark.parametrize("left", ["y + y2", "cbind(y, y2)"])
def test_several_responses(left):
    table = bh.OLS(f"{left} ~ x + g").fit(DATA).coef_table()
    for name, theirs in zip(["y", "y2"], R["several"], strict=True):
        agree(table.loc[name].iloc[:, :4], theirs)


def test_counts():
    test = bh.goodness_of_fit(pd.crosstab(DATA.g, DATA.h))
    agree([test.statistic, test.df, test.p_value], R["independence"])
    test = bh.goodness_of_fit(DATA.g.value_counts(), {"c": 0.2, "a": 0.5, "b": 0.3})
    agree([test.statistic, test.df, test.p_value], R["proportions"])
