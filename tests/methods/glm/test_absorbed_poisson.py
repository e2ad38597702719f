"""Poisson regression with absorbed factors, against fixest's fepois, dummies and linear programming."""

import io
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import linprog
from typer.testing import CliRunner

import betahat as bh
from betahat.cli.app import app
from betahat.solvers.absorbed import poisson as solver
from tests.support import answers_of_r

pytestmark = pytest.mark.filterwarnings("ignore::betahat.BetahatWarning")

FEPOIS = answers_of_r("absorbed_poisson")
PANEL = pd.DataFrame(FEPOIS["data"])
FORMULA = "y ~ x + z + offset(log(t)) | worker + firm"


def poisson(formula=FORMULA, **options):
    return bh.GLM(formula, family="poisson", **options)


def informative(table, factors):
    while True:
        groups = [table.groupby(factor.split(":"))["y"] for factor in factors]
        exact = sum((each.transform("size") == 1) | (each.transform("sum") == 0) for each in groups) > 0
        if not exact.any():
            return table
        table = table[~exact]


CORE = informative(PANEL, ["worker", "firm"])


def told(model):
    return " ".join(str(model.summary()).split())


@pytest.mark.parametrize(
    "case", FEPOIS["cases"], ids=lambda c: f"{c['formula']} {c['covariance']} {c['groups']}"
)
def test_against_fepois(case):
    model = poisson(case["formula"], covariance=case["covariance"], dispersion=1, weight_type="precision")
    model.fit(PANEL, sample_weight="w" if case["weighted"] else None, groups=case["groups"] or None)
    assert model.n_rows_ == case["rows"]
    assert_allclose(model.coef_, case["estimates"], rtol=1e-9)
    assert_allclose(model.covariance_, case["vcov"], rtol=1e-7, atol=1e-12)
    assert_allclose(model.deviance_, case["deviance"], rtol=1e-10)
    expected = np.nan if case["formula"].startswith("flow") else case["log_likelihood"]
    assert_allclose(model.log_likelihood_, expected, rtol=1e-10)


@pytest.mark.parametrize(
    "options",
    [
        {"dispersion": 1},
        {"dispersion": "estimate"},
        {"covariance": "hc0"},
        {"weight_type": "sampling"},
        {"weight_type": "frequency", "covariance": "hc1"},
        {"weight_type": "precision", "covariance": "classical"},
    ],
    ids=str,
)
@pytest.mark.parametrize("absorbed", ["worker", "worker + firm + year", "firm:a + worker", "worker + region"])
def test_it_equals_the_fit_with_dummies(absorbed, options):
    table = PANEL.assign(y=PANEL["y"] + (PANEL.index % 2), w=PANEL["w"].round() + 1)
    factors, terms = absorbed.split(" + "), "x * g + poly(z, 2) + offset(log(t))"
    table, given = informative(table, factors), {"sample_weight": "w"} if "weight_type" in options else {}
    labels = {f"f{j}": table[f.split(":")].astype(str).sum(axis=1) for j, f in enumerate(factors)}
    table = table.assign(**labels)
    model = poisson(f"y ~ {terms} | {absorbed}", **options).fit(table, **given)
    full = poisson(f"y ~ {terms} + {' + '.join(labels)}", **options).fit(table, **given)
    assert_allclose(model.coef_table(), full.coef_table().loc[model.columns_], rtol=1e-7, atol=1e-10)
    assert_allclose(model.rate_ratios(), full.rate_ratios().loc[model.columns_], rtol=1e-7)
    names = "deviance null_deviance log_likelihood aic bic rank df_resid df dispersion pearson_chi2"
    for name in names.split():
        assert_allclose(getattr(model, f"{name}_"), getattr(full, f"{name}_"), rtol=1e-9, err_msg=name)
    assert_allclose(model.predict(table), full.predict(table), rtol=1e-8)
    assert_allclose(model.score(table, **given), full.score(table, **given))
    hypothesis = ", ".join(f"{column} = 0" for column in model.columns_)
    assert_allclose(model.likelihood_ratio_test().statistic, full.test(hypothesis).statistic)


def test_frequency_weights_equal_repeated_rows():
    counts = np.random.default_rng(0).integers(0, 3, len(PANEL))
    model = poisson(weight_type="frequency").fit(PANEL, sample_weight=counts)
    repeated = poisson().fit(PANEL.loc[PANEL.index.repeat(counts)])
    assert_allclose(model.coef_table(), repeated.coef_table(), rtol=1e-8)


def test_effects_are_those_of_treatment_coding():
    full = poisson("y ~ 0 + C(worker) + firm + x + z + offset(log(t))").fit(CORE)
    workers, firms = poisson().fit(CORE).absorbed_effects_.values()
    assert_allclose([*workers, *firms[1:]], full.coef_[:-2], atol=1e-9)


def test_levels_with_only_zeros_are_left_out_and_named():
    with pytest.warns(
        bh.BetahatWarning, match=r"only zeros.*levels of worker \('4', '7', '20'.*firm \('f13'\)"
    ):
        model = poisson().fit(PANEL)
    rest, (workers, firms) = PANEL.drop(CORE.index), model.absorbed_effects_.values()
    assert (model.n_rows_, model.n_singletons_) == (len(CORE), (rest["y"] > 0).sum())
    assert f"Left out {(rest['y'] == 0).sum()} rows in levels with only zeros" in told(model)
    assert [workers[7], firms["f13"], workers[58], firms["f01"]] == [-np.inf, -np.inf, np.inf, 0]
    assert_allclose(model.predict(rest), rest["y"], rtol=1e-10)
    assert_allclose(model.coef_table(), poisson().fit(CORE).coef_table(), rtol=1e-8)
    assert model.predict(PANEL.head(5).assign(worker=7)).tolist() == [0] * 5
    with pytest.warns(bh.BetahatWarning, match="worker '58' with firm 'f01'"):
        assert np.isnan(model.predict(PANEL.head(1).assign(worker=58, firm="f01"))).all()
    assert np.isnan(model.predict(PANEL.head(1).assign(worker=7, x=np.nan))).all()
    crossed = poisson("y ~ x | firm:a").fit(PANEL.assign(y=PANEL["y"].mask(PANEL["firm"] == "f02", 0)))
    assert "firm:a ('f02:1', 'f02:2', 'f02:3'" in told(crossed)


def test_new_levels():
    new = CORE.head(3).assign(worker=999)
    with pytest.raises(bh.InputError, match="'worker' has the level '999'"):
        poisson().fit(CORE).predict(new)
    full = poisson("y ~ x + z + offset(log(t)) + C(worker) + firm", missing="fill").fit(CORE)
    assert_allclose(poisson(missing="fill").fit(CORE).predict(new), full.predict(new))
    assert np.isfinite(poisson(missing="fill").fit(PANEL).predict(new)).all()


@pytest.mark.parametrize("covariance", ["classical", "hc0"])
@pytest.mark.parametrize(("hidden", "named"), [("0", ["d"]), ("worker % 3", ["d"]), ("z", ["z", "d"])])
def test_separation_is_named_and_leaves_the_other_estimates(hidden, named, covariance):
    is_separated = (CORE["y"] == 0) & (CORE["batch"] < 4)
    table = CORE.assign(d=is_separated * CORE["t"] + CORE.eval(hidden))
    options = {"covariance": covariance, "dispersion": 1}
    with pytest.warns(bh.BetahatWarning, match=f"Separation: .* estimates for {', '.join(named)} are"):
        model = poisson("y ~ x + z + d | worker + firm", **options).fit(table)
    rest = poisson("y ~ x + z | worker + firm", **options).fit(table[~is_separated])
    assert model.separated_ == named
    assert model.coef_table().loc[named, ["std_error", "p_value"]].isna().all(axis=None)
    assert_allclose(model.coef_table().loc["x"], rest.coef_table().loc["x"], rtol=1e-7)
    assert_allclose(model.deviance_, rest.deviance_, rtol=1e-9)
    assert model.predict(table[is_separated]).max() < 1e-9
    assert "stopped short" not in told(model)


def is_separated(X, y):
    """Whether some combination is negative on a zero, positive on none, and zero on the other rows."""
    zeros, others = X[y == 0], X[y > 0]
    limits = {"A_ub": np.vstack([zeros, -zeros]), "b_ub": np.repeat([0, 1], len(zeros))}
    found = linprog(zeros.sum(axis=0), A_eq=others, b_eq=np.zeros(len(others)), bounds=(None, None), **limits)
    return found.fun < -0.5


def test_sparse_panels_reach_the_maximum_or_say_that_there_is_none():
    seen = set()
    for seed in range(60):
        rng, factors = np.random.default_rng(seed), ["a", "b", "c"][: 2 + seed % 2]
        table = pd.DataFrame(rng.integers(0, [15, 10, 4], (70, 3)), columns=["a", "b", "c"])
        table = table.assign(x=rng.standard_t(2, 70), d=1.0 * (rng.random(70) < 0.1), o=rng.normal(size=70))
        table["y"] = rng.poisson(np.exp(rng.normal(size=15)[table["a"]] - 1))
        model, core = poisson(f"y ~ x + d + offset(o) | {'+'.join(factors)}"), informative(table, factors)
        residuals = table["y"] - model.fit(table).predict(table)
        X = pd.get_dummies(core[["x", "d", *factors]], columns=factors).to_numpy(float)
        assert_allclose(residuals[core.index] @ X, 0, atol=1e-8)
        assert_allclose(residuals.drop(core.index) / (1 + table["y"].drop(core.index)), 0, atol=1e-8)
        seen.add(expected := is_separated(X, core["y"].to_numpy()))
        assert ("Separation" in told(model)) == expected
    assert seen == {False, True}


def test_columns_that_the_factors_determine_are_aliased():
    table = PANEL.assign(born=1e6 + PANEL["worker"] ** 0.5, age=PANEL["x"] + PANEL["worker"])
    model = poisson("y ~ born + x + age + z + offset(log(t)) | worker + firm").fit(table)
    assert (model.aliased_, model.separated_) == (["born", "age"], [])
    assert "born is determined by the absorbed worker, firm" in told(model)
    assert_allclose(model.coef_table().loc["z"], poisson().fit(table).coef_table().loc["z"], rtol=1e-8)
    assert_allclose(model.predict(table), poisson().fit(table).predict(table), rtol=1e-8)


def test_factors_alone():
    model, full = (poisson(f).fit(CORE) for f in ("y ~ 1 | worker + firm", "y ~ C(worker) + firm"))
    assert_allclose(model.predict(CORE), full.predict(CORE), rtol=1e-9)
    assert "Deviance" in told(model)


def test_perfect_and_saturated_fits_have_no_estimated_errors():
    exact = poisson("y ~ x | worker").fit(CORE.assign(y=np.exp(CORE["x"] + CORE["worker"] / 10)))
    assert_allclose(exact.coef_, 1)
    assert "The fit is perfect" in told(exact)
    square = pd.DataFrame({"a": [0, 0, 1, 1], "b": [0, 1, 0, 1], "x": [0, 0, 0, 1], "y": [3, 5, 7, 20]})
    error = poisson("y ~ x | a + b").fit(square).coef_table()["std_error"]
    assert_allclose(error, np.sqrt((1 / square["y"]).sum()))
    assert "allows no inference" in told(poisson("y ~ x | a + b", covariance="hc1").fit(square))


@pytest.mark.parametrize(
    ("change", "shift"),
    [
        ("o = 500", 0),
        ("o = 200 * x", -200),
        ("o = 30 * worker", 0),
        ("y = y * 1e-30", 0),
        ("y = y * 1e30", 0),
    ],
)
def test_hard_starts(change, shift):
    model, table = poisson("y ~ x + z + offset(o) | worker + firm", covariance="hc1"), CORE.assign(o=0.0)
    expected = model.fit(table).coef_table()
    found = model.fit(table.eval(change)).coef_table()
    assert_allclose(found["estimate"], expected["estimate"] + [shift, 0], rtol=1e-9)
    assert_allclose(found["std_error"], expected["std_error"], rtol=1e-7)
    assert "stopped short" not in told(model)


@pytest.mark.parametrize("seed", range(6))
def test_means_that_span_many_powers_of_ten(seed):
    rng = np.random.default_rng(seed)
    table = CORE.assign(
        y=rng.poisson(np.exp(rng.normal(6, 4, len(CORE)))), t=np.exp(rng.normal(0, 4, len(CORE)))
    )
    model, core = poisson().fit(table), informative(table, ["worker", "firm"])
    full = poisson("y ~ x + z + offset(log(t)) + C(worker) + firm").fit(core)
    assert_allclose(model.coef_, full.coef_[:2], rtol=1e-7)
    assert "stopped short" not in told(model)


def test_an_unfinished_fit_says_so(monkeypatch):
    monkeypatch.setattr(solver, "MOST_STEPS", 2)
    assert "stopped short" in told(poisson().fit(PANEL))


def small_levels(rng, shape, rows_a_level, spread, n=600):
    worker, firm = np.arange(n) // rows_a_level, rng.integers(0, 10, n)
    effects = spread * (rng.normal(size=n)[worker] + 0.6 * rng.normal(size=10)[firm])
    means = 3 * np.exp(effects) * (rng.gamma(shape, 1 / shape, n) if shape else 1)
    return pd.DataFrame(
        {"worker": worker, "firm": firm, "x": rng.normal(size=n) + effects, "y": rng.poisson(means)}
    )


@pytest.mark.parametrize(
    ("shape", "rows_a_level", "spread"), [(None, 3, 0.5), (2, 2, 0.5), (0.5, 3, 0.5), (2, 3, 2), (2, 10, 2)]
)
def test_the_default_tests_have_about_their_size(shape, rows_a_level, spread):
    rng = np.random.default_rng(0)
    tables = (small_levels(rng, shape, rows_a_level, spread) for _ in range(400))
    fits = [poisson("y ~ x | worker + firm").fit(table) for table in tables]
    assert 0.02 < np.mean([fit.coef_table()["p_value"] < 0.05 for fit in fits]) <= 0.065
    alarms = np.mean([fit.covariance_type_ == "hc2-3" for fit in fits])
    assert alarms > 0.99 if shape else alarms < 0.04


def test_a_response_that_is_no_count_gets_errors_between_hc2_and_hc3(tmp_path):
    fits = [poisson("flow ~ x | worker + firm", covariance=c).fit(PANEL) for c in ("hc2", None, "hc3")]
    assert (np.diff([fit.covariance_.iloc[0, 0] for fit in fits]) > 0).all()
    assert "With HC2-3 standard errors and approximate leverage" in told(fits[1])
    fits[1].save(tmp_path / "m.json")
    assert told(bh.load(tmp_path / "m.json")) == told(fits[1])


@pytest.mark.parametrize("weight_type", [None, "frequency", "precision", "sampling"])
@pytest.mark.parametrize("covariance", ["hc2", "hc3"])
@pytest.mark.parametrize(
    ("absorbed", "tolerance"), [("worker", 1e-7), ("worker + region", 1e-7), ("worker + firm + year", 0.1)]
)
def test_leverage_is_exact_for_one_factor_and_close_for_more(absorbed, tolerance, covariance, weight_type):
    factors = absorbed.split(" + ")
    table = informative(PANEL, factors).assign(w=lambda d: d["w"].round() + 1)
    found, expected = (
        poisson(f"y ~ x + z + offset(log(t)) {rest}", covariance=covariance, weight_type=weight_type)
        .fit(table, sample_weight=weight_type and "w")
        .coef_table()
        .loc[["x", "z"], "std_error"]
        for rest in (f"| {absorbed}", "".join(f"+ C({factor})" for factor in factors))
    )
    assert_allclose(found, expected, rtol=tolerance)


def test_a_row_with_leverage_one_is_named():
    row = CORE.index[CORE["y"] > 0][-1]
    table = PANEL.assign(d=1.0 * (PANEL.index == row))
    for given, name in ((table, row), (table.rename(index="r{}".format), f"r{row}")):
        model = poisson("y ~ x + d | firm", covariance="hc3").fit(given)
        assert f"Leverage is one in row {name}," in told(model)


@pytest.mark.parametrize("options", [{"dispersion": 1}, {"dispersion": "estimate"}, {"covariance": "hc1"}])
def test_anova_equals_that_with_dummies(options):
    found, expected = (
        bh.anova(*(poisson(f"y ~ {terms} {rest}", **options).fit(CORE) for terms in ("x", "x + z + g")))
        for rest in ("| worker + firm", "+ C(worker) + firm")
    )
    assert_allclose([found.statistic, found.p_value], [expected.statistic, expected.p_value], rtol=1e-7)
    assert list(bh.anova(poisson(**options).fit(PANEL)).index) == ["x", "z"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda _: bh.GLM(FORMULA, family="negative_binomial").fit(PANEL), "only for the Poisson family"),
        (lambda _: bh.GLM(FORMULA).fit(PANEL), "only for the Poisson family"),
        (lambda _: poisson(link="sqrt").fit(PANEL), "with the sqrt link"),
        (lambda _: poisson().fit(PANEL.assign(y=PANEL["y"] - 1)), "cannot be negative"),
        (lambda _: poisson().fit(PANEL.assign(x=PANEL["x"].mask(PANEL.index == 3, np.inf))), "'x'.*row 3"),
        (lambda _: poisson().fit(PANEL.drop_duplicates("worker")), "fit every row exactly"),
        (lambda _: bh.PenalizedGLM(FORMULA, family="poisson").fit(PANEL), "GLM with the Poisson family"),
        (lambda model: model.diagnostics(PANEL), "leverage"),
        (lambda model: model.predict_interval(PANEL), "covariance of the effects"),
        (lambda model: model.profile_intervals(PANEL), "refits"),
        (lambda model: model.rate_ratios(data=PANEL), "refits"),
        (lambda model: bh.anova(model, data=PANEL), "refits"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(bh.InputError, match=message):
        call(poisson().fit(PANEL))


def test_saving(tmp_path):
    model = poisson().fit(PANEL, groups=["worker", "firm"])
    model.save(tmp_path / "m.json")
    for copy in (bh.load(tmp_path / "m.json"), pickle.loads(pickle.dumps(model))):
        assert told(copy) == told(model)
        assert copy.predict(PANEL).tolist() == model.predict(PANEL).tolist()
        assert copy.absorbed_effects_["worker"].equals(model.absorbed_effects_["worker"])


def test_the_commands(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    PANEL.to_csv("panel.csv", index=False)
    options = ["--method", "glm", "--set", "family=poisson", "--formula", FORMULA, "--save", "m.json"]
    assert "Absorbed: worker" in CliRunner().invoke(app, ["fit", "panel.csv", *options]).stdout
    result = CliRunner().invoke(app, ["predict", "m.json", "panel.csv"])
    assert_allclose(
        pd.read_csv(io.StringIO(result.stdout))["prediction"], poisson().fit(PANEL).predict(PANEL)
    )
