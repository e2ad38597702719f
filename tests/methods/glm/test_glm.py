"""What `GLM` does with awkward data: overdispersion, separation, hard starts, and every form of input."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, sparse, stats

import betahat as bh
from betahat.core.errors import BetahatWarning, InputError

FAMILIES = ["gaussian", "binomial", "poisson", "negative_binomial", "gamma", "tweedie"]


def table(n=300, seed=0):
    rng = np.random.default_rng(seed)
    d = pd.DataFrame(
        {"x": rng.standard_normal(n), "g": rng.choice(list("abc"), n), "t": rng.uniform(1, 3, n)}
    )
    mean = d["t"] * np.exp(0.5 * d["x"] + 0.4 * (d["g"] == "b"))
    return d.assign(
        gaussian=mean + rng.standard_normal(n),
        binomial=1 * (rng.random(n) < mean / (2 + mean)),
        poisson=rng.poisson(mean),
        negative_binomial=rng.poisson(mean * rng.gamma(2, 0.5, n)),
        gamma=mean * rng.gamma(3, 1 / 3, n),
        tweedie=rng.gamma(2 * rng.poisson(mean / 2), 1.0),
    )


def imbalance(model, X, y, power):
    """The score equations of a log link, as shares of their terms' sizes."""
    mean, Z = model.predict(X), np.column_stack([np.ones(len(y)), X["x"]])
    return np.abs((y - mean) * mean ** (1.0 - power) @ Z) / ((y + mean) * mean ** (1.0 - power) @ np.abs(Z))


@pytest.mark.filterwarnings("ignore::betahat.BetahatWarning")
@pytest.mark.parametrize("noise", ["none", "constant", "growing"])
def test_default_intervals_cover_however_the_counts_are_dispersed(noise):
    rng, missed, flagged = np.random.default_rng(1), [], []
    for _ in range(150):
        X = rng.standard_normal((400, 3))
        mean = 4 * np.exp(0.8 * X[:, 0])
        rates = {"none": mean, "constant": rng.gamma(mean / 3, 3), "growing": mean * rng.gamma(2, 0.5, 400)}
        model = bh.GLM(family="poisson").fit(X, rng.poisson(rates[noise]))
        limits = model.coef_table().iloc[1:]
        missed.append((limits["conf_low"] > [0.8, 0, 0]) | (limits["conf_high"] < [0.8, 0, 0]))
        flagged.append(model.dispersion_ > 1)
    assert 0.02 < np.mean(missed) < 0.09
    assert np.mean(flagged) < 0.06 if noise == "none" else np.all(flagged)


def test_overdispersion_is_told_and_can_be_overruled():
    d = table().assign(y=lambda d: 5 * d["poisson"])
    with pytest.warns(BetahatWarning, match="Overdispersion.*quasi-likelihood.*negative_binomial"):
        model = bh.GLM("y ~ x + g + offset(log(t))", family="poisson").fit(d)
    quasi, plain = (bh.GLM(model.formula, family="poisson", dispersion=s).fit(d) for s in ("estimate", 1))
    pd.testing.assert_frame_equal(model.coef_table(), quasi.coef_table())
    assert_allclose(model.covariance_, plain.covariance_ * plain.pearson_chi2_ / plain.df_resid_)
    assert model.aic_ == plain.aic_
    assert np.isnan(quasi.aic_)


def test_a_smaller_model_that_looks_overdispersed_is_tested_on_the_larger_ones_terms():
    rng = np.random.default_rng(0)
    d = pd.DataFrame(rng.standard_normal((2000, 2)), columns=["a", "b"])
    d["y"] = rng.poisson(np.exp(1 + d["a"] + 0.5 * d["b"]))
    with pytest.warns(BetahatWarning, match="robust standard errors"):
        small = bh.GLM("y ~ a", family="poisson").fit(d)
    big = bh.GLM("y ~ a + b", family="poisson").fit(d)
    assert bh.anova(small, big).statistic == pytest.approx(small.deviance_ - big.deviance_)
    assert bh.anova(small, data=d).columns.name == "Wald F tests"
    with pytest.raises(InputError, match="same family and link"):
        bh.anova(small, bh.GLM("y ~ a + b", family="negative_binomial").fit(d))
    with pytest.raises(InputError, match="same offset"):
        bh.anova(big, bh.GLM("y ~ a + offset(b / 2)", family="poisson").fit(d))


def test_overdispersed_shares_are_allowed_for_too():
    rng = np.random.default_rng(0)
    d = pd.DataFrame({"x": rng.standard_normal(80), "s": rng.binomial(30, rng.beta(3, 3, 80))})
    with pytest.warns(BetahatWarning, match="Overdispersion"):
        assert bh.GLM("cbind(s, 30 - s) ~ x", family="binomial").fit(d).dispersion_ > 3


def test_every_way_to_give_counts_and_shares_agrees():
    d = table().assign(x=lambda d: d["x"].round(), word=lambda d: np.where(d["binomial"], "yes", "no"))
    expected = bh.Logistic("word ~ x + g").fit(d)
    cells = d.groupby(["x", "g"])["binomial"].agg(s="sum", n="size").reset_index()
    cells = pd.concat([cells, cells[:1].assign(s=0, n=0)], ignore_index=True)  # a row with no trials
    for formula, rows, weights in [
        ("word", d, None),
        ("binomial", d, None),
        ("C(binomial + 1)", d, None),
        ("binomial", d.groupby(["x", "g", "binomial"]).size().reset_index(name="n"), "n"),
        ("cbind(s, n - s)", cells, None),
        ("I(s / n)", cells, "n"),
    ]:
        model = bh.GLM(f"{formula} ~ x + g", family="binomial").fit(rows, sample_weight=weights)
        assert_allclose(model.odds_ratios(), expected.odds_ratios(), rtol=1e-8)
        assert_allclose(model.predict(d), expected.predict_proba(d)[:, 1], rtol=1e-9)
        assert np.isfinite(model.score(rows, sample_weight=weights))
    X, pairs = cells[["x"]].to_numpy(), np.column_stack([cells["s"], cells["n"] - cells["s"]])
    for model in (bh.GLM(family="binomial").fit(*a) for a in [(X, pairs), (d[["x"]].to_numpy(), d["word"])]):
        assert_allclose(model.coef_, bh.Logistic("word ~ x").fit(d).coef_[0], rtol=1e-9)
    assert bh.GLM("relevel(word, 'yes') ~ x", family="binomial").fit(d).coef_ == pytest.approx(-model.coef_)
    counts = bh.GLM("poisson ~ x + offset(log(t))", family="poisson").fit(d)
    rates = bh.GLM("I(poisson / t) ~ x", family="poisson").fit(d, sample_weight="t")
    assert_allclose(rates.coef_table(), counts.coef_table(), rtol=1e-7, atol=1e-12)
    assert rates.aic_ == pytest.approx(counts.aic_)


@pytest.mark.parametrize("family", FAMILIES)
def test_frequency_weights_are_repeated_rows(family):
    d = table(100).assign(w=np.arange(100) % 3)
    model = bh.GLM(f"{family} ~ x + g + offset(log(t))", family=family, weight_type="frequency")
    weighted = model.fit(d, sample_weight="w").coef_table(), model.aic_, model.df_resid_
    model.fit(d.loc[d.index.repeat(d["w"])])
    assert_allclose(weighted[0], model.coef_table(), rtol=1e-7, atol=1e-12)
    assert_allclose(weighted[1:], [model.aic_, model.df_resid_])


def test_fractional_weights_on_counts_are_sampling_weights():
    d = table()
    first, second = (bh.GLM("poisson ~ x", family="poisson").fit(d, None, k * d["t"]) for k in (1, 1000.5))
    assert first.covariance_type_ == "hc1"
    assert_allclose(first.covariance_, second.covariance_)


@pytest.mark.parametrize("family", ["poisson", "negative_binomial", "tweedie", "binomial"])
@pytest.mark.parametrize(
    ("term", "level"), [("g", "a"), ("g", "c"), ("0 + g", "b"), ("C(g, contr.sum)", "c")]
)
def test_a_level_with_only_zeros_is_named(family, term, level):
    d = table().assign(y=lambda d: d[family] * (d["g"] != level))
    parameters = {"family": family, "dispersion": 1}
    with pytest.warns(
        BetahatWarning, match=f"Separation: level '{level}' of [^']* has (only zeros|no success)"
    ):
        model = bh.GLM(f"y ~ {term} + x + offset(log(t))", **parameters).fit(d)
    rest = bh.GLM("y ~ g + x + offset(log(t))", **parameters).fit(d[d["g"] != level])
    assert_allclose(model.coef_table().loc["x"], rest.coef_table().loc["x"], rtol=1e-6, atol=1e-12)
    assert model.separated_
    assert model.coef_table().loc[model.separated_, "p_value"].isna().all()
    assert model.predict(d)[d["g"] == level].max() < 1e-8
    assert (model.predict_interval(d)["upper"].isna() == (d["g"] == level)).all()


def test_a_profile_limit_stays_finite_under_separation():
    d = pd.DataFrame({"g": list("aaabbb"), "y": [2, 4, 3, 0, 0, 0]})
    with pytest.warns(BetahatWarning, match="only zeros"):
        model = bh.GLM("y ~ g", family="poisson").fit(d)
    # Given the 9 events, the log-likelihood of the ratio r is -9 log(1 + r).
    assert_allclose(model.rate_ratios(data=d).iloc[1, 1:], [0, np.expm1(stats.chi2.ppf(0.95, 1) / 18)])
    d = pd.DataFrame({"x": [1, 2, 3, 4, 5, 6.0], "y": [0, 0, 0, 1, 1, 1]})
    with pytest.warns(BetahatWarning, match="Complete separation"):
        low, high = bh.Logistic("y ~ x").fit(d).profile_intervals(d).loc["x"].iloc[1:]
    assert high == np.inf
    assert 2 * np.logaddexp(0, -low * np.abs(d["x"] - 3.5)).sum() == pytest.approx(stats.chi2.ppf(0.95, 1))


def test_profile_limits_for_several_classes():
    d = table(120).assign(k=lambda d: np.digitize(d["gaussian"], [1.5, 3]))
    model = bh.Logistic("relevel(k, 2) ~ x").fit(d)
    limit = model.profile_intervals(d, terms="1:x")["conf_high"].item()

    def deviance(free):
        scores = np.column_stack([free[0] + free[1] * d["x"], free[2] + limit * d["x"], 0 * d["x"]])
        return 2 * (np.logaddexp.reduce(scores, axis=1) - scores[np.arange(120), d["k"]]).sum()

    rise = optimize.minimize(deviance, np.zeros(3), tol=1e-10).fun - model.deviance_
    assert rise == pytest.approx(stats.chi2.ppf(0.95, 1), rel=1e-6)


@pytest.mark.parametrize(
    ("family", "value", "words"),
    [("poisson", -1, "cannot be negative"), ("negative_binomial", -2, "cannot be negative"),
     ("tweedie", -0.5, "cannot be negative"), ("gamma", 0, "must be positive"),
     ("binomial", 2, "must be a share")],
)  # fmt: skip
def test_a_response_outside_the_range_is_named_by_its_row(family, value, words, tmp_path):
    d = table().astype({family: float}).rename(index=lambda row: f"r{row}")
    d.loc["r17", family] = value
    with pytest.raises(InputError, match=f"is {value} in row r17, .* {words}"):
        bh.GLM(f"{family} ~ x", family=family).fit(d)
    with pytest.raises(InputError, match="in row 17,"):
        bh.GLM(family=family).fit(d[["x"]].to_numpy(), d[family].to_numpy())


@pytest.mark.parametrize(
    ("formula", "parameters", "message"),
    [
        ("poisson ~ x", {"family": "Poison"}, "family must be one of"),
        ("poisson ~ x", {"family": "poisson", "link": "logit"}, "link, for the Poisson family"),
        ("poisson ~ x", {"family": "poisson", "power": 1.5}, "power belongs to family='tweedie'"),
        ("tweedie ~ x", {"family": "tweedie", "power": 0.5}, "power must be"),
        ("poisson ~ x", {"family": "negative_binomial", "shape": 0}, "shape must be"),
        ("poisson ~ x", {"family": "auto", "link": "log"}, "belong to a family"),
        ("poisson ~ x", {"dispersion": "pearson"}, "dispersion must be"),
        ("gamma ~ x", {"family": "negative_binomial"}, "whole counts"),
        ("I(0 * poisson) ~ x", {"family": "poisson"}, "0 in every row"),
        ("g ~ x", {"family": "binomial"}, "needs two classes.*has 3"),
        ("cbind(poisson, 1 - poisson) ~ x", {"family": "binomial"}, "in row 0, and a count of failures"),
        ("cbind(poisson, binomial) ~ x", {"family": "poisson"}, "takes one response"),
        (
            "poisson ~ x + offset(log(binomial))",
            {"family": "poisson"},
            r"offset.*infinite value \(-inf\) in row",
        ),
    ],
)
def test_refusals(formula, parameters, message):
    with pytest.raises(InputError, match=message):
        bh.GLM(formula, **parameters).fit(table())


@pytest.mark.filterwarnings("ignore:.*(Overdispersion|working guess)")
@pytest.mark.parametrize(("family", "power"), [("poisson", 1), ("tweedie", 1.5), ("gamma", 2)])
@pytest.mark.parametrize("offset", ["900 + 0 * x", "-900 + 0 * x", "150 * x", "12 * noise", "40 * (x > 2)"])
def test_huge_offsets_converge(family, power, offset, recwarn):
    d = table().assign(noise=np.random.default_rng(1).standard_normal(300))
    model = bh.GLM(f"{family} ~ x + offset({offset})", family=family).fit(d)
    assert not [each for each in recwarn if "stopped short" in str(each.message)]
    assert imbalance(model, d, d[family].to_numpy(), power).max() < 1e-9


@pytest.mark.filterwarnings("ignore:.*(Overdispersion|working guess)")
@pytest.mark.parametrize(("family", "power"), [("poisson", 1), ("tweedie", 1.5), ("gamma", 2)])
@pytest.mark.parametrize(("column", "value"), [("y", 1e15), ("y", 1e-100), ("x", 1e4), ("x", -1e4)])
def test_an_extreme_value_converges(family, power, column, value):
    d = table().assign(y=lambda d: d[family] + 0.0)
    d.loc[d["y"].idxmax(), column] = value
    model = bh.GLM("y ~ x", family=family).fit(d)
    assert not any("stopped short" in note for note in model.summary().notes)
    assert imbalance(model, d, d["y"].to_numpy(), power).max() < 1e-9


def test_levels_of_very_different_size_are_no_separation():
    d = pd.DataFrame({"g": list("aaabbb"), "y": [1e12, 1e12 + 1e6, 1e12 - 1e6, 0, 1, 1]})
    model = bh.GLM("y ~ 0 + g", family="poisson", dispersion=1).fit(d)
    assert not model.separated_
    assert_allclose(model.predict(d)[[0, 3]], [1e12, 2 / 3], rtol=1e-7)


@pytest.mark.parametrize("unit", [1e-30, 1e30])
@pytest.mark.parametrize(
    ("family", "link"),
    [
        ("gaussian", "identity"),
        ("gaussian", "log"),
        ("gamma", "inverse"),
        ("gamma", "identity"),
        ("tweedie", "log"),
    ],
)
def test_the_unit_of_the_response_changes_no_test(family, link, unit):
    d = table().assign(y=lambda d: 3 + d["gamma"])
    plain, scaled = (bh.GLM(f"I({k} * y) ~ x + g", family=family, link=link).fit(d) for k in (1, unit))
    assert_allclose(scaled.predict(d), unit * plain.predict(d), rtol=1e-8)
    assert_allclose(*(model.coef_table()["statistic"][1:] for model in (plain, scaled)), rtol=1e-7)


def test_a_maximum_at_the_edge_of_the_range_is_not_passed_off():
    d = pd.DataFrame({"x": np.arange(8.0), "y": [0, 0, 0, 0, 1, 5, 9, 20]})
    with pytest.warns(BetahatWarning) as caught:
        bh.GLM("y ~ x", family="poisson", link="identity").fit(d)
    assert any("stopped short" in str(each.message) for each in caught)


def test_saturated_and_perfect_fits():
    d = pd.DataFrame({"a": list("uuvv"), "b": list("pqpq"), "y": [12, 5, 7, 20]})
    last = bh.GLM("y ~ a * b", family="poisson").fit(d).coef_table().iloc[-1]
    assert_allclose(last[:2], [np.log(12 * 20 / 35), np.sqrt((1 / d["y"]).sum())])
    with pytest.warns(BetahatWarning, match="allows no inference"):
        assert bh.GLM("y ~ a * b", family="gamma").fit(d).summary()
    with pytest.warns(BetahatWarning, match="The fit is perfect"):
        model = bh.GLM("exp(1 + x) ~ x", family="gamma").fit(table())
    assert model.coef_table()["p_value"].isna().all()
    assert "nan" not in str(model.summary().facts)


def test_counts_with_no_excess_have_an_infinite_shape():
    d = table().assign(y=np.random.default_rng(0).binomial(6, 0.5, 300))
    with pytest.warns(BetahatWarning, match="shape is infinite"):
        model = bh.GLM("y ~ x", family="negative_binomial").fit(d)
    assert model.shape_ == np.inf
    assert_allclose(model.coef_table(), bh.GLM("y ~ x", family="poisson").fit(d).coef_table())


@pytest.mark.parametrize(("shape", "level"), [(0.02, 5.0), (1.0, 1e9), (3000.0, 1e4), (0.5, 0.02)])
def test_the_shape_maximises_the_likelihood_over_a_wide_range(shape, level):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((3000, 2))
    y = rng.poisson(level * np.exp(X[:, 0]) * rng.gamma(shape, 1 / shape, 3000))
    model = bh.GLM(family="negative_binomial").fit(X, y)
    shapes, mean = model.shape_ * np.array([0.999, 1, 1.001]), model.predict(X)
    below, at, above = (stats.nbinom.logpmf(y, k, k / (k + mean)).sum() for k in shapes)
    assert below < at > above
    assert model.log_likelihood_ == pytest.approx(at, rel=1e-7)
    assert np.abs((y - mean) / (1 + mean / model.shape_) @ X).max() < 1e-6 * max(shape, 1)


def test_the_gaussian_family_is_least_squares():
    d = table()
    ours, exact = (cls("gaussian ~ x * g + offset(t)").fit(d, sample_weight="t") for cls in (bh.GLM, bh.OLS))
    assert_allclose(ours.coef_table(), exact.coef_table(), rtol=1e-9, atol=1e-14)
    assert_allclose(ours.profile_intervals(d).iloc[:, 1:], exact.coef_table().iloc[:, -2:], rtol=1e-7)
    assert_allclose(
        [ours.aic_, ours.likelihood_ratio_test().statistic], [exact.aic_, exact.f_test().statistic]
    )


@pytest.mark.parametrize("response", ["gaussian", "binomial", "poisson", "gamma", "tweedie"])
@pytest.mark.filterwarnings("ignore:Overdispersion")
def test_the_automatic_family(response):
    assert bh.GLM(f"{response} ~ x", family="auto").fit(table()).family_ == response


@pytest.mark.parametrize("family", FAMILIES)
def test_scans_dask_and_saved_models_give_the_same(family, tmp_path):
    frames = pytest.importorskip("dask.dataframe")
    d, response = table(), "cbind(poisson, binomial)" if family == "binomial" else family
    d.loc[5, "t"] = np.nan
    d.to_csv(tmp_path / "rows.csv", index=False)
    model = bh.GLM(f"{response} ~ x + g + offset(log(t))", family=family)
    with pytest.warns(BetahatWarning, match="Dropped 1 row"):
        expected = str(model.fit(d).summary()), model.predict_interval(d).to_numpy()
    for source in (bh.scan(tmp_path / "rows.csv"), frames.from_pandas(d, npartitions=3)):
        with pytest.warns(BetahatWarning, match="Dropped 1 row"):
            model.fit(source).save(tmp_path / "model.json")
        loaded = bh.load(tmp_path / "model.json")
        assert str(loaded.summary()) == expected[0]
        assert_allclose(loaded.predict_interval(source), expected[1], rtol=1e-8)


@pytest.mark.filterwarnings("ignore:Overdispersion")
@pytest.mark.parametrize("family", ["poisson", "negative_binomial", "gamma"])
def test_codes_sparse_rows_and_the_pilot_fit_change_nothing(family):
    d = table(26_000).assign(f=lambda d: (d.index % 40).astype(str))
    X = pd.get_dummies(d[["x", "f"]], drop_first=True).to_numpy(float)
    coded = bh.GLM(f"{family} ~ x + f", family=family, covariance="hc3").fit(d)
    plain = bh.GLM(family=family, covariance="hc3").fit(sparse.csr_array(X), d[family])
    assert_allclose(coded.coef_table(), plain.coef_table(), rtol=1e-7, atol=1e-10)
    whole, weighted = (
        bh.GLM(f"{family} ~ x + offset(log(t))", family=family, weight_type="frequency").fit(*rows)
        for rows in [(pd.concat([d[:1000]] * 26),), (d[:1000], None, np.full(1000, 26))]
    )
    assert_allclose(whole.coef_table(), weighted.coef_table(), rtol=1e-7, atol=1e-12)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("scale", [100, 1000, 100_000])
def test_an_exposure_without_its_logarithm_is_overdispersion(scale):
    d = pd.DataFrame({"x": [0, 1] * 4, "t": np.arange(8.0) * scale, "y": [3, 9, 4, 12, 1, 20, 7, 30]})
    with pytest.warns(BetahatWarning, match="Overdispersion"):
        model = bh.GLM("y ~ x + offset(t)", family="poisson").fit(d)
    assert model.dispersion_ > 1e12


def test_profile_intervals_take_terms_by_name_only():
    model = bh.GLM("poisson ~ x", family="poisson", dispersion=1).fit(d := table())
    with pytest.raises(InputError, match="no coefficient"):
        model.profile_intervals(d, terms=1)


def test_overdispersed_counts_with_few_rows_a_level_keep_the_size_of_their_tests():
    rng, rejected = np.random.default_rng(0), []
    for _ in range(150):
        table = pd.DataFrame({"level": np.arange(200) % 40, "x": rng.standard_normal(200)})
        table["y"] = rng.poisson(np.exp(rng.normal(4, 2, 40))[table["level"]] * rng.gamma(2, 0.5, 200))
        with pytest.warns(bh.BetahatWarning, match="Overdispersion"):
            model = bh.GLM("y ~ x + C(level)", family="poisson").fit(table)
        assert model.covariance_type_ == "hc3"
        rejected.append(model.coef_table()["p_value"]["x"] < 0.05)
    assert np.mean(rejected) < 0.08
