"""Reference classes, sampling weights, clusters and determined terms, against tests/reference/guards.R."""

from contextlib import suppress
from itertools import permutations

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import betahat as bh
from tests.support import CLASSIFIERS, answers_of_r, outputs

pytestmark = pytest.mark.filterwarnings("ignore::betahat.BetahatWarning")

R = answers_of_r("guards")
DATA = pd.DataFrame(R["data"])
CASES = "relevel(arm, 'control') ~ x + sex"
ORDERED = DATA.assign(arm=pd.Categorical(DATA["arm"], ["unused", "control", "case"]))


@pytest.mark.parametrize(
    ("response", "table"),
    [
        ("relevel(arm, 'control')", DATA),
        ("C(arm, ref='control')", DATA),
        ("factor(arm, levels=c('control', 'case'))", DATA),
        ("C(arm, contr.treatment('control'))", DATA),
        ("arm", ORDERED),
    ],
)
def test_tables_are_against_the_reference_that_was_asked_for(response, table, tmp_path):
    table.to_parquet(tmp_path / "rows.parquet")
    for rows in (table, bh.scan(tmp_path / "rows.parquet"), dd.from_pandas(table, 3)):
        bh.Logistic(f"{response} ~ x + sex").fit(rows).save(tmp_path / "model.json")
        model = bh.load(tmp_path / "model.json")
        assert_allclose(model.coef_table().iloc[:, :4], R["plain"], rtol=1e-8)
    assert model.odds_ratios().columns.name == "case against control"
    assert "'case', against 'control'" in str(model.summary())
    assert_allclose(model.contrast("x")["estimate"], R["plain"][1][0])
    cases = model.predict_proba(table)[:, model.classes_.tolist().index("case")]
    assert_allclose(model.predict_interval(table)["fit"], cases)
    assert_allclose(model.diagnostics(table)["residual"], (table["arm"] == "case") - cases)
    compared = bh.compare(table, f"{response} ~ x + sex", methods=["logistic"], repeats=1)
    assert_allclose(compared.coefficients["logistic"], np.array(R["plain"])[:, 0])


@pytest.mark.parametrize("cls", CLASSIFIERS)
def test_the_reference_changes_tables_and_no_prediction(cls):
    X = DATA[["x", "y"]].to_numpy()
    plain, asked = cls().fit(X, DATA["arm"]), cls().fit(X, ORDERED["arm"])
    assert asked.classes_.tolist() == ["case", "control"]
    assert_allclose(outputs(asked, X), outputs(plain, X))
    if hasattr(plain, "coef_"):
        assert_allclose(asked.decision_function(X), plain.decision_function(X))
        assert_allclose(asked.coef_table()["estimate"], -plain.coef_table()["estimate"])


@pytest.mark.parametrize("covariance", ["classical", "hc1"])
def test_any_of_several_classes_can_be_the_reference(covariance):
    renamed = DATA.assign(b=DATA["b"].replace({"b2": "b0"}))
    for terms in ("x + sex", "x + a"):  # in the second, b1 is separated from the others
        asked = bh.Logistic(f"C(b, ref='b2') ~ {terms}", covariance=covariance).fit(DATA)
        first = bh.Logistic(f"b ~ {terms}", covariance=covariance).fit(renamed)
        tested = first.coef_table()["p_value"].notna()
        pd.testing.assert_series_equal(asked.coef_table()["p_value"].notna(), tested)
        assert_allclose(asked.coef_table()[tested], first.coef_table()[tested], rtol=1e-6)
        assert_allclose(asked.predict_interval(DATA)["b3"], first.predict_interval(DATA)["b3"], atol=1e-7)
    assert_allclose(bh.LDA("C(b, ref='b2') ~ x").fit(DATA).log_odds_, bh.LDA("b ~ x").fit(renamed).log_odds_)


@pytest.mark.parametrize("response", ["C(arm, ref='nosuch')", "C(arm, levels=['case'])", "C(arm, contr.sum)"])
def test_a_reference_that_cannot_be_honoured_is_refused(response):
    with pytest.raises(bh.InputError, match=r"arm"):
        bh.Logistic(f"{response} ~ x").fit(DATA)


@pytest.mark.parametrize("scale", [1, 1e-3, 1000 * np.pi])
@pytest.mark.parametrize("kind", [None, "hc0", "hc1", "hc2", "hc3"])
def test_sampling_weights_give_robust_errors_at_any_scale(kind, scale):
    model = bh.Logistic(CASES, covariance=kind).fit(DATA, sample_weight=DATA["w"] * scale)
    assert_allclose(model.coef_table()["std_error"], R["sampling"][kind or "hc1"], rtol=1e-7)
    assert model.likelihood_ratio_test().statistic == pytest.approx(
        model.test("x = 0, sex[T.m] = 0").statistic
    )
    assert "sampling weights" in str(model.summary())
    assert "Likelihood ratio" not in str(model.summary())


@pytest.mark.parametrize("kind", [None, "hc1", "hc3"])
def test_frequency_weights_are_repeated_rows(kind):
    counts = DATA["w"].round().clip(1).astype(int)
    model = bh.Logistic(CASES, covariance=kind, weight_type=kind and "frequency").fit(DATA, None, counts)
    repeated = bh.Logistic(CASES, covariance=kind).fit(DATA.loc[DATA.index.repeat(counts)])
    assert_allclose(model.coef_table(), repeated.coef_table(), rtol=1e-8)


@pytest.mark.parametrize("cls", [bh.OLS, bh.Logistic])
def test_whole_weights_can_be_declared_sampling_weights(cls):
    formula, weights = CASES if cls is bh.Logistic else "y ~ x", (1000 * DATA["w"]).round()
    declared, robust = cls(formula, weight_type="sampling"), cls(formula, covariance="hc1")
    assert_allclose(declared.fit(DATA, None, weights).coef_table(), robust.fit(DATA, None, "w").coef_table())


@pytest.mark.parametrize("rule", ["aic", "bic"])
@pytest.mark.parametrize(("cls", "response"), [(bh.Stepwise, "y"), (bh.PenalizedLogistic, "arm")])
def test_criteria_do_not_count_fractional_weights_as_rows(cls, response, rule):
    model = cls(f"{response} ~ x + sex + a + b", tune=rule)
    small, large = (model.fit(DATA, None, DATA["w"] * scale).cv_ for scale in (0.001, 1000 * np.pi))
    assert_allclose(small, large, rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize("covariance", [None, "cluster"])
def test_clustered_logistic_tests_have_the_clusters_degrees_of_freedom(covariance):
    model = bh.Logistic(CASES, covariance=covariance).fit(DATA, groups="person")
    assert_allclose(model.coef_table().iloc[:, :4], R["clustered"], rtol=1e-7)
    assert (model.likelihood_ratio_test().df_resid, model.covariance_type_) == (15, "cluster")
    assert bh.anova(model).columns.name == "Wald F tests"
    assert "t tests" in model.coef_table().columns.name


@pytest.mark.parametrize("formula", ["y ~ sex", "arm ~ sex"])
def test_a_clustered_variance_of_zero_supports_no_test(formula):
    model = (bh.OLS if formula[0] == "y" else bh.Logistic)(formula).fit(DATA, groups="sex")
    assert model.coef_table()["p_value"].isna().all()
    assert "No test of Intercept, sex[T.m]" in str(model.summary())


@pytest.mark.parametrize(("cls", "response"), [(bh.OLS, "y"), (bh.Logistic, "arm")])
@pytest.mark.parametrize("changed", ["x", "response"])
def test_diagnostics_refuse_other_rows(cls, response, changed):
    model = cls(f"{response} ~ x + sex").fit(DATA)
    other = (
        DATA.assign(x=DATA["x"] * 2)
        if changed == "x"
        else DATA.assign(**{response: np.roll(DATA[response], 1)})
    )
    with pytest.raises(bh.InputError, match="was fitted to"):
        model.diagnostics(other)


@pytest.mark.parametrize("case", R["type2"], ids=lambda case: case["formula"])
def test_type_two_tables_are_those_of_car(case):
    table = bh.anova(bh.OLS(case["formula"]).fit(DATA), kind="marginal").loc[case["terms"]]
    assert table["df"].tolist() == case["df"]
    assert_allclose(table["statistic"], np.array(case["f"], dtype=float), rtol=1e-9)


@pytest.mark.parametrize("terms", list(permutations(["sex", "x", "person"])))
@pytest.mark.parametrize(("cls", "response"), [(bh.OLS, "y"), (bh.Logistic, "arm")])
def test_a_determined_term_has_no_test_in_any_order(cls, response, terms):
    model = cls(f"{response} ~ {' + '.join(terms)}").fit(DATA)
    table, without = model.coef_table(), cls(f"{response} ~ x + person").fit(DATA).coef_table()
    assert table.loc["sex[T.m]", "std_error":].isna().all()
    assert_allclose(table.loc["x"], without.loc["x"], rtol=1e-6)
    assert np.isinf(model.vif()["vif"]["sex"])
    notes = " ".join(model.summary().notes)
    assert "sex is determined by person" in notes or "sex[T.m] is a combination of person" in notes


def test_a_level_that_another_term_determines_has_no_test():
    jobs = DATA.assign(job=np.where(DATA["person"] == "p03", "z", DATA["a"]))
    tested = bh.OLS("y ~ job + person").fit(jobs).coef_table()["p_value"].notna()
    assert tested[["job[T.a2]", "job[T.a3]", "job[T.z]"]].tolist() == [True, True, False]


def test_tables_share_no_labels():
    model = bh.OLS("progression ~ bmi").fit(bh.load_example("diabetes"))
    table = model.coef_table()
    table.index.name, table.columns.name = "mine", "mine"
    with suppress(ValueError):  # newer versions of pandas refuse
        table.index.values[0], table.columns.values[0] = "const", "beta"
    again = model.coef_table()
    assert (again.index[0], again.columns[0]) == ("Intercept", "estimate")
    assert (again.index.name, again.columns.name) == ("term", "t tests")
