"""Least squares on awkward data: its invariances, its degenerate cases, and what it says of them."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import betahat as bh

pytestmark = pytest.mark.filterwarnings("error::betahat.BetahatWarning", "ignore:The groups change nothing")

COVARIANCES = ["classical", "hc0", "hc1", "hc2", "hc3", "cluster"]
STATISTICS = ["sigma_", "r_squared_", "adjusted_r_squared_", "df_resid_", "log_likelihood_", "aic_", "bic_"]

rng = np.random.default_rng(0)
X = rng.integers(-64, 64, size=(40, 3)) / 8
y = 1 + X @ [1, -2, 0] + rng.normal(size=40)
COUNTS, GROUPS = rng.integers(0, 4, size=40), np.arange(40) % 8
DATA = pd.DataFrame(X, columns=list("abc")).assign(y=y, g=np.array(list("pqrs"))[np.arange(40) % 4])


def assert_same(first, second):
    assert_allclose(first.coef_table(), second.coef_table(), rtol=1e-9)
    assert_allclose(*([getattr(model, name) for name in STATISTICS] for model in (first, second)), rtol=1e-9)


@pytest.mark.parametrize("covariance", COVARIANCES)
@pytest.mark.parametrize(("scale", "shift"), [(1e12, 0), (1e-12, 0), (1, 1.7e9)])
def test_units_change_nothing(covariance, scale, shift):
    moved = X * [scale, 1, 1] + [shift, 0, 0]
    plain, model = (bh.OLS(covariance=covariance).fit(values, y, groups=GROUPS) for values in (X, moved))
    assert_allclose(model.coef_table()["statistic"][1:], plain.coef_table()["statistic"][1:], rtol=1e-9)
    assert_allclose(model.f_test().statistic, plain.f_test().statistic, rtol=1e-9)
    assert_allclose(model.predict_interval(moved), plain.predict_interval(X), atol=1e-9 + 1e-15 * shift)
    assert_allclose(model.vif(), plain.vif(), rtol=1e-9)
    assert_allclose(model.condition_number_, np.linalg.cond((X - X.mean(0)) / X.std(0)), rtol=1e-9)


@pytest.mark.parametrize("form", [np.float32, np.asfortranarray, sparse.csr_array, pd.DataFrame])
def test_the_form_of_the_input_changes_nothing(form):
    model, plain = (bh.OLS(covariance="hc3").fit(values, y) for values in (form(X), X))
    assert_same(model, plain)
    assert_allclose(model.diagnostics(form(X), y), plain.diagnostics(X, y))
    assert_allclose(model.predict_interval(form(X)), plain.predict_interval(X))


@pytest.mark.parametrize("covariance", COVARIANCES)
def test_frequency_weights_are_repeated_rows(covariance):
    rows = rng.permutation(np.repeat(np.arange(40), COUNTS))
    model = bh.OLS(covariance=covariance, weight_type="frequency").fit(X, y, COUNTS, GROUPS)
    repeated = bh.OLS(covariance=covariance).fit(X[rows], y[rows], groups=GROUPS[rows])
    assert_same(model, repeated)
    assert_allclose(model.diagnostics(X, y, COUNTS).loc[rows], repeated.diagnostics(X[rows], y[rows]))


@pytest.mark.parametrize("covariance", COVARIANCES)
def test_zero_weights_are_deleted_rows(covariance):
    kept, model = (COUNTS > 0) & (GROUPS > 0), lambda: bh.OLS(covariance=covariance)
    deleted = model().fit(X[kept], y[kept], COUNTS[kept], GROUPS[kept])
    assert_same(model().fit(X, y, COUNTS * kept, GROUPS), deleted)


@pytest.mark.parametrize("intercept", [True, False])
def test_generalised_least_squares_is_aitkens(intercept):
    covariance = 0.7 ** np.abs(np.subtract.outer(range(40), range(40))) + np.diag(COUNTS)
    with pytest.warns(bh.BetahatWarning, match="Dropped 1 row"):
        model = bh.OLS("y ~ a + b + c", fit_intercept=intercept).fit(
            DATA.assign(a=DATA.a.mask(DATA.index == 0)), error_covariance=covariance
        )
    design, precision = (
        np.column_stack([np.ones(39), X[1:]])[:, 1 - intercept :],
        np.linalg.inv(covariance[1:, 1:]),
    )
    unscaled = np.linalg.inv(design.T @ precision @ design)
    beta = unscaled @ design.T @ precision @ y[1:]
    rss = (y[1:] - design @ beta) @ precision @ (y[1:] - design @ beta)
    assert_allclose(model.coef_table()["estimate"], beta, rtol=1e-10)
    assert_allclose(model.covariance_, unscaled * rss / (39 - len(beta)), rtol=1e-10)
    likelihood = (np.linalg.slogdet(precision)[1] - 39 * (np.log(2 * np.pi * rss / 39) + 1)) / 2
    assert_allclose(model.log_likelihood_, likelihood, rtol=1e-10)


@pytest.mark.parametrize("covariance", [np.eye(3), -np.eye(40), np.tri(40), np.full((40, 40), np.nan)])
def test_a_bad_error_covariance_is_refused(covariance):
    with pytest.raises(bh.InputError, match="error_covariance must"):
        bh.OLS().fit(X, y, error_covariance=covariance)


@pytest.mark.parametrize("covariance", ["classical", "hc3"])
def test_several_responses_are_separate_fits(covariance):
    Y = pd.DataFrame({"first": y, "second": np.cos(y)})
    model = bh.OLS(covariance=covariance).fit(X, Y)
    for k, name in enumerate(Y):
        alone = bh.OLS(covariance=covariance).fit(X, Y[name])
        assert_allclose(model.coef_table().loc[name], alone.coef_table())
        assert_allclose(model.covariance_.loc[name], alone.covariance_)
        assert_allclose(model.predict(X)[:, k], alone.predict(X))
        assert_allclose(model.diagnostics(X, Y, response=name), alone.diagnostics(X, Y[name]))
        assert_allclose([model.aic_[k], model.f_test(name).p_value], [alone.aic_, alone.f_test().p_value])
    with pytest.raises(bh.InputError, match="first, second"):
        model.test("x0")


@pytest.mark.parametrize("weights", [None, COUNTS + 0.5])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(
    ("method", "options"),
    [("OLS", {}), ("Ridge", {"alpha": 3}), ("Ridge", {"df": 2}), ("Ridge", {}), ("PCR", {"n_components": 2})],
)
def test_smoother_weights_give_the_predictions(method, options, intercept, weights):
    model, at = getattr(bh, method)(fit_intercept=intercept, **options).fit(X, y, weights), X[:5] + 1
    assert_allclose(model.smoother_weights(X, at, weights) @ y, model.predict(at), rtol=1e-10)
    assert_allclose(model.smoother_weights(X, sample_weight=weights).trace(), model.df_ + intercept)


def test_smoother_weights_take_tables():
    model = bh.OLS("y ~ a * g").fit(DATA)
    assert_allclose(model.smoother_weights(DATA, DATA[:3]) @ y, model.predict(DATA[:3]))
    assert_allclose(
        model.smoother_weights(DATA.drop(columns="y")).diagonal(), model.diagnostics(DATA).leverage
    )


def test_leave_one_out_residuals_are_those_of_refits():
    weights = COUNTS + 1.0
    refits = [bh.OLS().fit(X, y, weights * (np.arange(40) != i)).predict(X[[i]])[0] for i in range(40)]
    assert_allclose(bh.OLS().fit(X, y, weights).diagnostics(X, y, weights).loo_residual, y - refits)


@pytest.mark.parametrize("other", [DATA[:30], DATA.assign(a=DATA.b), DATA.assign(y=-y)])
def test_diagnostics_refuse_other_data(other):
    with pytest.raises(bh.InputError, match="data that the model was fitted to"):
        bh.OLS("y ~ a").fit(DATA).diagnostics(other)


@pytest.mark.parametrize("covariance", COVARIANCES)
def test_the_mean_alone(covariance):
    model = bh.OLS("y ~ 1", covariance=covariance).fit(DATA, groups=GROUPS)
    assert_allclose([model.intercept_, model.sigma_], [y.mean(), y.std(ddof=1)])
    assert (model.r_squared_, model.f_test().df, len(model.vif()), model.condition_number_) == (0, 0, 0, 1)
    assert_allclose(model.predict(DATA[["a"]]), y.mean())
    assert_allclose(model.diagnostics(DATA).leverage, 1 / 40)
    assert "Intercept" in str(model.summary())


def test_the_empty_model():
    model = bh.OLS("y ~ 0").fit(DATA)
    assert_allclose(model.rss_, y @ y)
    assert not model.predict(DATA).any()
    assert "on 40 degrees" in str(model.summary())


@pytest.mark.parametrize(
    ("extra", "reason"),
    [
        (X[:, 0], "is a combination of a"),
        (0.1 * X[:, 0] + 0.7 * X[:, 1] + 1.7e9, "is a combination of a, b"),
        (0.3, "is constant"),
        (np.where(GROUPS > 3, 0.3, 0.1 + 0.2), "is constant"),
        (0.0, "is always zero"),
    ],
)
def test_a_redundant_column_is_aliased(extra, reason):
    data = DATA.assign(extra=extra)
    with pytest.warns(bh.BetahatWarning, match=f"extra {reason}"):
        model = bh.OLS("y ~ a + b + extra + c").fit(data)
    table, plain = model.coef_table(), bh.OLS("y ~ a + b + c").fit(data)
    assert (model.aliased_, model.rank_, model.df_resid_, table.estimate["extra"]) == (["extra"], 4, 36, 0)
    assert table.loc["extra"][1:].isna().all()
    expected = plain.coef_table()
    expected.loc[[name for name in "ab" if name in reason.partition(" of ")[2]], "std_error":] = np.nan
    assert_allclose(table.drop("extra"), expected)
    assert_allclose(model.predict_interval(data), plain.predict_interval(data))
    with pytest.warns(bh.BetahatWarning, match="do not determine the prediction for 40 rows"):
        assert model.predict_interval(data.assign(extra=data.extra + 1)).lower.isna().all()


@pytest.mark.parametrize("n_rows", [1, 2, 4])
def test_too_few_rows_give_no_inference(n_rows):
    with pytest.warns(bh.BetahatWarning, match="no inference"):
        model = bh.OLS().fit(X[:n_rows], y[:n_rows])
    assert_allclose(model.predict(X[:n_rows]), y[:n_rows])
    assert model.coef_table().iloc[:, 1:].isna().all(axis=None)
    assert "no inference" in " ".join(str(model.summary()).split())
    with pytest.raises(bh.InputError, match="no inference"):
        model.test("x0")


def test_frequencies_that_total_too_little_are_explained():
    with pytest.warns(bh.BetahatWarning, match="frequency weights total 1,"):
        bh.OLS(weight_type="frequency").fit(X, y, np.full(40, 1 / 40))


@pytest.mark.parametrize("covariance", ["classical", "hc3", "cluster"])
@pytest.mark.parametrize(
    ("response", "cause"),
    [
        (np.full(40, 0.3), "constant"),
        (np.where(GROUPS, 0.3, 0.1 + 0.2), "constant"),
        (X @ [0.1, 0.7, 0], "perfect"),
    ],
)
def test_no_p_value_is_made_of_rounding_error(covariance, response, cause):
    with pytest.warns(bh.BetahatWarning, match=cause):
        model = bh.OLS(covariance=covariance).fit(X, response, groups=GROUPS)
    assert np.isnan([*model.coef_table().p_value, model.f_test().p_value, model.test("x2").p_value]).all()
    assert model.diagnostics(X, response).studentized.isna().all()
    assert np.isnan(model.r_squared_) == (not model.coef_.any()) == (cause == "constant")
    assert cause in str(model.summary())
    with pytest.raises(bh.InputError, match="no confidence region"):
        model.confidence_region()


@pytest.mark.parametrize("covariance", ["hc2", "hc3"])
def test_leverage_one_is_named(covariance):
    data = DATA.assign(g=DATA.g.mask(DATA.index == 7, "z")).rename(index="r{}".format)
    with pytest.warns(bh.BetahatWarning, match="Leverage is one in row r7"):
        model = bh.OLS("y ~ 0 + g", covariance=covariance).fit(data)
    assert model.coef_table().p_value.isna().tolist() == [False] * 4 + [True]
    assert model.diagnostics(data).studentized.isna().tolist() == list(data.index == "r7")
    assert "r7" in str(model.summary())


def test_clusters_support_no_more_restrictions_than_their_number_less_one():
    model = bh.OLS(covariance="cluster").fit(X, y + 1e6, groups=GROUPS % 3)
    assert np.isnan(model.f_test().p_value)
    assert model.test("x0, x1").df_resid == 2
    means = bh.OLS("y ~ g", covariance="cluster").fit(DATA, groups="g")
    assert means.coef_table().p_value.isna().all()
    assert "No test of Intercept, g[T.q]" in str(means.summary())
    with pytest.raises(bh.InputError, match="groups"):
        bh.OLS(covariance="cluster").fit(X, y)


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_bad_values_are_located(value):
    spoilt = X.copy()
    spoilt[6, 2] = value
    with pytest.raises(bh.InputError, match=r"'x2'.* row 6"):
        bh.OLS().fit(spoilt, y)
    with pytest.raises(bh.InputError, match=r"'c'.* row 6"):
        bh.OLS().fit(DATA[list("abg")].assign(c=spoilt[:, 2]), y)
    with pytest.raises(bh.InputError, match=r"sample_weight.* row 6"):
        bh.OLS().fit(X, y, spoilt[:, 2] ** 2)


@pytest.mark.parametrize(
    "options", [{"level": 95}, {"level": "x"}, {"sample_weight": 0}, {"sample_weight": "w"}]
)
def test_bad_interval_options_are_refused(options):
    with pytest.raises(bh.InputError):
        bh.OLS("y ~ a").fit(DATA).predict_interval(DATA, "prediction", **options)


def test_well_conditioned_large_data_are_read_once(monkeypatch):
    from betahat.sample.rows import MemoryRows

    passes, reduce = [], MemoryRows.reduce
    monkeypatch.setattr(MemoryRows, "reduce", lambda *arguments: passes.append(1) or reduce(*arguments))
    values = np.random.default_rng(1).normal(1e3, 1, size=(50_000, 11))
    bh.OLS().fit(values[:, 1:], values.sum(axis=1)).summary()
    assert len(passes) == 1


def test_ill_conditioned_large_data_keep_every_digit():
    powers = np.tile(np.arange(21.0), 10_000)[:, None] ** np.arange(1, 6)
    errors = np.repeat([1e6, -1e6], len(powers) // 2)  # orthogonal to every column
    model = bh.OLS().fit(powers, 1 + powers.sum(axis=1) + errors)
    assert_allclose(model.coef_table()["estimate"], 1, rtol=1e-15)


@pytest.mark.parametrize("formula", ["y ~ ns(a, 3) * g + poly(b, 2)", "y ~ cr(a, 3) + C(g, Sum) + scale(c)"])
def test_inference_survives_saving(formula, tmp_path):
    model = bh.OLS(formula, covariance="hc1").fit(DATA)
    model.save(tmp_path / "model.json")
    loaded = bh.load(tmp_path / "model.json")
    assert str(loaded.summary()) == str(model.summary())
    assert_allclose(loaded.predict_interval(DATA), model.predict_interval(DATA), rtol=1e-13)
