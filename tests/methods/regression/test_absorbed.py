"""OLS with absorbed factors and two-way clusters, against fixest and against dummies."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import betahat as bh
from betahat.solvers.absorbed import schur
from betahat.storage.predictors import read_predictor
from tests.support import answers_of_r

pytestmark = pytest.mark.filterwarnings("ignore::betahat.BetahatWarning")

FIXEST = answers_of_r("absorbed")
PANEL = pd.DataFrame(FIXEST["data"])
FORMULA = "y ~ x + z | worker + firm"


def without_singletons(table, factors):
    while (alone := sum(table.groupby(f.split(":"))["y"].transform("size") == 1 for f in factors) > 0).any():
        table = table[~alone]
    return table


@pytest.mark.parametrize(
    "case", FIXEST["cases"], ids=lambda c: f"{c['formula']} {c['covariance']} {c['groups']}"
)
def test_against_fixest(case):
    is_logistic = case["formula"].startswith("event")
    model = (bh.Logistic if is_logistic else bh.OLS)(case["formula"], covariance=case["covariance"])
    model.fit(PANEL, sample_weight="w" if case["weighted"] else None, groups=case["groups"] or None)
    table, expected, tolerance = model.coef_table().to_numpy(), np.array(case["table"]), 1e-8
    assert model.n_rows_ == case["rows"]
    if is_logistic:  # fixest's tests are normal, and its information is that of its last step but one
        table, expected, tolerance = table[:, :3], expected[:, :3], 1e-6
    assert_allclose(table[:, :4], expected, rtol=tolerance, atol=1e-10)
    assert_allclose(model.covariance_, case["vcov"], rtol=tolerance, atol=1e-10)
    if case["r2"]:
        assert_allclose([model.r_squared_, model.adjusted_r_squared_, model.within_r_squared_], case["r2"])


def test_a_covariance_that_was_mended_says_so():
    model = bh.OLS("y ~ x + z + g | worker").fit(PANEL, groups=["a", "b"])
    assert "negative eigenvalues" in str(model.summary())
    assert "3 by 4 clusters (t tests, 2 df)" in str(model.summary())


@pytest.mark.parametrize("weights", [None, "precision", "sampling", "frequency"])
@pytest.mark.parametrize("absorbed", ["worker", "worker + firm + year", "firm:a + worker", "worker + region"])
def test_it_equals_the_fit_with_dummies(absorbed, weights):
    table = PANEL.assign(firm=PANEL["firm"] + (PANEL["worker"] > 25).astype(str), w=PANEL["w"].round() + 1)
    factors, terms = absorbed.split(" + "), "x * g + poly(z, 2)"
    table = without_singletons(table, factors)
    labels = {f"f{j}": table[f.split(":")].astype(str).sum(axis=1) for j, f in enumerate(factors)}
    options, given = {"weight_type": weights or "precision"}, {"sample_weight": weights and "w"}
    model = bh.OLS(f"y ~ {terms} | {absorbed}", **options).fit(table, **given)
    full = bh.OLS(f"y ~ {terms} + {' + '.join(labels)}", **options).fit(table.assign(**labels), **given)
    assert list(model.coef_table().index) == model.columns_
    assert_allclose(model.coef_table(), full.coef_table().loc[model.columns_], rtol=1e-9, atol=1e-11)
    for name in ("sigma", "r_squared", "adjusted_r_squared", "aic", "bic", "tss", "rank", "df_resid", "df"):
        assert_allclose(getattr(model, f"{name}_"), getattr(full, f"{name}_"), rtol=1e-9, err_msg=name)
    assert_allclose(model.predict(table), full.predict(table.assign(**labels)), atol=1e-9)
    assert_allclose(model.score(table, **given), full.score(table.assign(**labels), **given))
    assert_allclose(
        model.f_test().statistic, full.test(", ".join(f"{c} = 0" for c in model.columns_)).statistic
    )


@pytest.mark.parametrize(
    ("covariance", "groups"),
    [("classical", None), ("hc1", None), ("cluster", "worker"), (None, ["firm", "year"])],
)
def test_frequency_weights_equal_repeated_rows(covariance, groups):
    counts = np.random.default_rng(0).integers(0, 3, len(PANEL))
    model = bh.OLS(FORMULA, covariance=covariance, weight_type="frequency")
    model.fit(PANEL, sample_weight=counts, groups=groups)
    repeated = bh.OLS(FORMULA, covariance=covariance).fit(
        PANEL.loc[PANEL.index.repeat(counts)], groups=groups
    )
    assert_allclose(model.coef_table(), repeated.coef_table(), rtol=1e-9)
    assert_allclose([model.bic_, model.r_squared_], [repeated.bic_, repeated.r_squared_])


def test_effects_are_those_of_treatment_coding_and_singletons_are_predicted():
    table = PANEL.iloc[:-1]
    model, full = bh.OLS(FORMULA).fit(table), bh.OLS("y ~ 0 + C(worker) + firm + x + z").fit(table)
    workers, firms = model.absorbed_effects_.values()
    assert model.n_singletons_ == len(table) - model.n_rows_ > 6
    assert (workers.index.name, firms.index[0], firms.iloc[0]) == ("worker", "f01", 0)
    assert_allclose([*workers, *firms[1:]], full.coef_[:-2], atol=1e-9)
    shuffled = table.assign(firm=table["firm"].to_numpy()[::-1])
    assert_allclose(model.predict(shuffled), full.predict(shuffled), atol=1e-9)
    assert_allclose(bh.OLS(FORMULA).fit(PANEL).predict(PANEL)[-2:], PANEL["y"][-2:])


def test_levels_that_are_not_connected_give_no_prediction():
    table = PANEL.assign(firm=PANEL["firm"] + np.where(PANEL["worker"] > 25, "b", "a"))
    rows = pd.DataFrame({"worker": [3, 3], "firm": ["f02a", "f02b"], "x": 0, "z": 0})
    with pytest.warns(bh.BetahatWarning, match="1 row with levels .* worker '3' with firm 'f02b'"):
        assert np.isnan(bh.OLS(FORMULA).fit(table).predict(rows)).tolist() == [False, True]


def test_gaps_and_new_levels():
    table = PANEL.assign(firm=PANEL["firm"].mask(PANEL.index < 5), x=PANEL["x"].mask(PANEL.index == 9))
    model = bh.OLS(FORMULA).fit(table)
    assert model.n_dropped_ == 6
    assert_allclose(model.coef_table(), bh.OLS(FORMULA).fit(table.dropna()).coef_table())
    assert np.isnan(model.predict(table)).nonzero()[0].tolist() == [0, 1, 2, 3, 4, 9]
    new = PANEL.head(3).assign(worker=999)
    with pytest.raises(bh.InputError, match="'worker' has the level '999'"):
        model.predict(new)
    filled, full = (bh.OLS(f, missing="fill").fit(PANEL) for f in (FORMULA, "y ~ x + z + C(worker) + firm"))
    with pytest.warns(bh.BetahatWarning, match="average effect is used for 3 rows"):
        assert_allclose(filled.predict(new), full.predict(new))


@pytest.mark.parametrize("offset", [0, 1e9])
def test_columns_that_the_factors_determine_are_named_and_untested(offset):
    rng = np.random.default_rng(0)
    worker = np.arange(3000) // 6
    table = pd.DataFrame({"worker": worker, "firm": worker // 2 + (rng.random(3000) < 0.3)})
    table[["x", "y", "tenure"]] = rng.normal(size=(3000, 3))
    fixed = rng.normal(size=500)[worker] + rng.normal(size=251)[table["firm"]]
    table = table.assign(born=offset + fixed, age=offset + 50 * fixed + table["tenure"])
    model = bh.OLS("y ~ born + x + tenure + age | worker + firm").fit(table)
    plain = bh.OLS("y ~ x + tenure | worker + firm").fit(table)
    assert model.aliased_ == ["born", "age"]
    assert "born is determined by the absorbed worker, firm" in str(model.summary())
    assert model.coef_table()["p_value"].isna().tolist() == [True, False, True, True]
    assert_allclose(model.coef_table().loc["x"], plain.coef_table().loc["x"], rtol=1e-9)
    with bh.core.errors.recorded_warnings() as messages:
        assert_allclose(model.predict(table), plain.predict(table), atol=1e-9)
        assert not messages
        model.predict(table.assign(born=2 * table["born"]))
        assert "do not determine" in messages[0]


def test_large_means_and_effects_cost_no_digits():
    table = PANEL.assign(x=(PANEL["x"] * 64).round(), y=(PANEL["y"] * 64).round())
    moved = table.assign(x=table["x"] + 2.0**36, y=table["y"] + 2.0**12 * table["firm"].str[1:].astype(int))
    assert_allclose(*(bh.OLS(FORMULA).fit(each).coef_table() for each in (moved, table)), rtol=1e-9)


def test_a_perfect_fit_has_no_tests_and_no_columns_are_needed():
    table = PANEL.assign(y=PANEL["x"] + np.sqrt(PANEL["worker"]) + PANEL["firm"].str[1:].astype(int) / 7)
    assert bh.OLS(FORMULA).fit(table).coef_table()["p_value"].isna().all()
    model, full = bh.OLS("y ~ 1 | worker + firm").fit(PANEL), bh.OLS("y ~ C(worker) + firm").fit(PANEL)
    assert_allclose(model.predict(PANEL), full.predict(PANEL))
    assert "Absorbed: worker" in str(model.summary())


def test_a_model_whose_only_column_is_determined_has_no_interval():
    assert bh.OLS("y ~ region | worker").fit(PANEL).coef_table().iloc[0, 1:].isna().all()


def test_failure_to_converge_is_in_the_summary(monkeypatch):
    monkeypatch.setattr(schur, "MOST_STEPS", 2)
    assert "did not converge" in str(bh.OLS(FORMULA).fit(PANEL).summary())


@pytest.mark.parametrize(
    "relabel",
    [
        lambda w: w - 20.0,
        lambda w: w / 7,
        lambda w: w + 2**60,
        lambda w: (w * 4 - 120).astype(np.int8),
        lambda w: w.astype(str),
        lambda w: pd.Categorical(w, range(99, -1, -1)),
        lambda w: pd.to_datetime(w, unit="D"),
    ],
)
def test_any_type_is_labels(relabel, tmp_path):
    table, plain = PANEL.assign(worker=relabel(PANEL["worker"])), bh.OLS(FORMULA).fit(PANEL, groups="worker")
    model = bh.OLS("y ~ . | C(worker) + firm").fit(table[["x", "z", "y", "firm", "worker"]], groups="worker")
    model.save(tmp_path / "m.json")
    assert_allclose(model.coef_table(), plain.coef_table(), rtol=1e-9)
    assert_allclose(bh.load(tmp_path / "m.json").predict(table), plain.predict(PANEL))


def test_scans_and_dask_equal_memory(tmp_path):
    dd = pytest.importorskip("dask.dataframe")
    table = PANEL.assign(firm=PANEL["firm"].mask(PANEL.index == 200))
    for number, rows in enumerate([table[:100], table[100:]]):
        rows.to_csv(tmp_path / f"{number}.csv", index=False)
    options = {"sample_weight": "w", "groups": ["firm", "year"]}
    for formula in ("y ~ x + g | worker + firm:a", "y ~ x + g"):
        expected = bh.OLS(formula).fit(table, **options)
        for data in (bh.scan(tmp_path / "*.csv"), dd.from_pandas(table, npartitions=3)):
            model = bh.OLS(formula).fit(data, **options)
            assert_allclose(model.coef_table(), expected.coef_table(), rtol=1e-9)
            assert_allclose(model.predict(data), expected.predict(table))
            assert_allclose(model.score(data), expected.score(table))


def test_saving(tmp_path):
    model = bh.OLS("y ~ x + region | worker + firm:a").fit(PANEL, groups=["firm", "year"])
    model.save(path := tmp_path / "m.json")
    for opened in (bh.load(path), pickle.loads(pickle.dumps(model))):
        assert (opened.predict(PANEL) == model.predict(PANEL)).all()
        assert str(opened.summary()) == str(model.summary())
        assert opened.absorbed_effects_["firm:a"].equals(model.absorbed_effects_["firm:a"])
    with pytest.raises(KeyError):  # so a reader that knows only the plain kinds refuses the file
        read_predictor(json.loads(path.read_text())["predictor"], 2)


def test_anova():
    table = without_singletons(PANEL, ["worker", "firm"])
    absorbed = [bh.OLS(f"y ~ {terms} | worker + firm").fit(table) for terms in ("x", "x + z + g")]
    full = [bh.OLS(f"y ~ C(worker) + firm + {terms}").fit(table) for terms in ("x", "x + z + g")]
    assert_allclose(bh.anova(*absorbed).p_value, bh.anova(*full).p_value)
    assert_allclose(bh.anova(absorbed[1]), bh.anova(full[1])[2:])
    with pytest.raises(bh.InputError, match="absorb the same"):
        bh.anova(absorbed[0], full[1])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.predict_interval(PANEL), "C\\(name\\)"),
        (lambda m: m.diagnostics(PANEL), "leverage"),
        (lambda m: m.smoother_weights(PANEL), "leverage"),
        (lambda m: m.plot("residuals", PANEL), "only plot"),
        (lambda m: m.path(PANEL), "C\\(name\\)"),
        (lambda m: m.predict(np.zeros((2, 2))), "takes a table"),
        (lambda m: m.fit(PANEL, error_covariance=np.eye(len(PANEL))), "C\\(name\\)"),
        (lambda m: m.set_params(covariance="hc3").fit(PANEL), "leverage"),
        (lambda m: m.fit(PANEL, groups=["a", "b", "g"]), "one or two ways"),
        (lambda m: m.fit(PANEL, groups=["a", "frim"]), "Did you mean 'firm'"),
        (lambda m: m.fit(PANEL.assign(x=PANEL["x"].mask(PANEL.index == 4, np.inf))), "'x' has an infinite"),
        (lambda m: m.fit(PANEL.assign(x=PANEL["x"] * 1e-200)), "too small"),
        (lambda m: m.fit(PANEL.drop_duplicates("worker")), "fit every row"),
        (lambda m: bh.bias_variance(m, PANEL), "Use OLS"),
        (lambda m: bh.compare(PANEL, formula=FORMULA), "Use OLS"),
        (lambda m: bh.compare(PANEL, methods={"own": m}), "Use OLS"),
        (lambda m: bh.Lasso(FORMULA).fit(PANEL), "Use OLS"),
        (lambda m: bh.Logistic("event ~ x | firm").fit(PANEL), "Use OLS"),
        (lambda m: bh.OLS("y + z ~ x | firm").fit(PANEL), "one response"),
        (lambda m: bh.Ridge("y ~ x").fit(PANEL, groups=["a", "b"]), "only one column"),
        (lambda m: bh.compare(PANEL, "y", groups=["a", "b"]), "only one column"),
        (lambda m: bh.OLS("y ~ x | a | b").fit(PANEL), "One bar"),
        (lambda m: bh.OLS("y ~ x + (1 | a)").fit(PANEL), "One bar"),
        (lambda m: bh.OLS("y ~ x | .").fit(PANEL), "name the factors"),
        (lambda m: bh.OLS("y ~ x | a^b").fit(PANEL), "as a:b"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(bh.InputError, match=message):
        call(bh.OLS(FORMULA).fit(PANEL))


def test_an_offset_is_taken_from_the_response_and_added_to_predictions(tmp_path):
    model = bh.OLS("y ~ x + offset(z) | worker + firm").fit(PANEL, groups="worker")
    net = bh.OLS("y ~ x | worker + firm").fit(PANEL.assign(y=PANEL["y"] - PANEL["z"]), groups="worker")
    model.save(tmp_path / "m.json")
    predicted = net.predict(PANEL) + PANEL["z"]
    for each in (model, bh.load(tmp_path / "m.json")):
        assert_allclose(each.coef_table(), net.coef_table())
        assert_allclose(each.predict(PANEL), predicted)
        assert_allclose(
            each.score(PANEL), 1 - ((PANEL["y"] - predicted) ** 2).mean() / PANEL["y"].var(ddof=0)
        )
