"""Additive models against known truths, and against the ridge problem that they claim to solve."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, softmax

import betahat as bh
from betahat.families.binomial import family_of_classes
from betahat.families.gaussian import Gaussian
from betahat.families.tweedie import Poisson
from betahat.methods.additive import method
from betahat.sample.rows import Block
from betahat.solvers.additive.fitting import Request, fit_sample
from betahat.solvers.additive.likelihood import class_contrasts
from betahat.solvers.additive.margins import Input, Margin


def table(n=2000, seed=0):
    """A bend in a, a line in b, a slope in c for one level, and nothing in z. Also the true mean."""
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(rng.uniform(-2, 2, (n, 4)), columns=list("abcz")).assign(g=rng.choice(list("pqr"), n))
    mean = np.sin(2 * rows["a"]) + 0.5 * rows["b"] + (rows["g"] == "p") * rows["c"]
    return rows.assign(y=mean + 0.5 * rng.standard_normal(n)), mean


def error(model, seed=1):
    rows, mean = table(seed=seed)
    return np.mean((model.predict(rows) - mean) ** 2)


def test_each_term_is_found_for_what_it_is():
    model = bh.AdditiveRegressor().fit(table()[0], "y")
    assert model.terms_["kind"][["a", "b", "z", "c:g"]].tolist() == ["curve", "line", "flat", "pair"]
    assert model.terms_["importance"]["b"] == pytest.approx(0.5 * 4 / np.sqrt(12), rel=0.05)
    assert model.link_ == "identity"
    assert error(model) < 0.015


def test_a_straight_truth_gives_lines_and_noise_gives_nothing():
    kinds, n_pairs = [], 0
    for seed in range(30):
        rng = np.random.default_rng(seed)
        X = rng.standard_normal((400, 6))
        terms = bh.AdditiveRegressor().fit(X, X[:, :3].sum(axis=1) + rng.standard_normal(400)).terms_
        kinds.append(terms["kind"][[f"x{j}" for j in range(6)]])
        n_pairs += (terms["kind"] == "pair").any()
    assert (np.array(kinds)[:, :3] == "line").mean() > 0.85
    assert (np.array(kinds)[:, 3:] == "flat").mean() > 0.8
    assert n_pairs <= 4


@pytest.mark.parametrize("unit", [1e-6, 1.0, 1e6])
def test_a_pair_is_found_without_main_effects(unit):
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (1000, 5))
    y = unit * (X[:, 1] * X[:, 3] + 0.1 * rng.standard_normal(1000))
    model = bh.AdditiveRegressor().fit(X, y)
    assert model.terms_.index[0] == "x1:x3"
    assert np.std(model.predict(X) / unit - X[:, 1] * X[:, 3]) < 0.04


@pytest.mark.parametrize("kind", ["gaussian", "poisson", "binary", "classes"])
def test_the_coefficients_minimise_the_penalised_likelihood(kind):
    rng = np.random.default_rng(0)
    X, weights = rng.uniform(-2, 2, (600, 3)), rng.uniform(0.5, 1.5, 600)
    signal = np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] / 2
    noisy = signal + 0.5 * rng.standard_normal(600)
    family, y = {
        "gaussian": (Gaussian(), noisy),
        "poisson": (Poisson(), rng.poisson(np.exp(signal))),
        "binary": (family_of_classes(2), noisy > 0),
        "classes": (family_of_classes(3), np.digitize(noisy, [-0.5, 0.5])),
    }[kind]
    request = Request([Input(f"x{j}", np.array([j])) for j in range(3)], [family], [], np.inf)
    found = fit_sample(request, Block(X, 1.0 * y[:, None], weights), True)
    state, contrasts = found.posterior.state, class_contrasts(found.posterior.family)
    assert "pair" in [each.kind for each in state.components]
    columns = np.hstack([np.ones((600, 1)), *map(found.basis.columns, state.components)])
    scores = (columns @ state.coef.T + found.posterior.origin) @ contrasts.T
    means = {"gaussian": np.positive, "poisson": np.exp, "binary": expit}.get(kind, lambda s: softmax(s, 1))
    residuals = (np.eye(3)[y] if kind == "classes" else y[:, None]) - means(scores)
    assert_allclose((residuals @ contrasts).T * weights @ columns, state.ridges * state.coef, atol=1e-3)


def test_the_penalty_is_near_that_which_maximises_the_marginal_likelihood():
    rng = np.random.default_rng(0)
    levels = np.arange(600) % 60
    y = 0.5 * rng.standard_normal(60)[levels] + rng.standard_normal(600)
    rows = pd.DataFrame({"g": levels.astype(str), "y": y})
    means = rows.groupby("g")["y"].mean()
    # For a balanced factor, the restricted likelihood gives the James-Stein factor 1 - 1 / F.
    shrinkage = 1 - rows.groupby("g")["y"].var().mean() / (10 * means.var())
    fitted = bh.AdditiveRegressor().fit(rows, "y").predict(pd.DataFrame({"g": means.index}))
    assert_allclose(fitted - y.mean(), shrinkage * (means - y.mean()), atol=2e-3)


def test_the_bands_cover_the_truth():
    covered = []
    for seed in range(20):
        term = bh.AdditiveRegressor("y ~ a + b").fit(table(800, seed)[0]).record_.term("a")
        (margin,) = term.margins
        truth = np.sin(2 * margin.knots)
        covered.append(
            margin.mass @ (abs(term.table[0, 0] - truth + margin.mass @ truth) < 2 * term.std_errors[0])
        )
    assert 0.9 < np.mean(covered) < 0.999


def test_the_compiled_loop_finds_the_same_cells():
    rng = np.random.default_rng(0)
    for size in 2, 3, 8, 33:
        knots = np.sort(rng.standard_normal(size))
        values, margin = (
            np.append(knots, 2 * rng.standard_normal(200))[None],
            Margin(0, np.zeros(size), knots),
        )
        heights, (codes, shares) = rng.standard_normal(size), margin.entries(values, compiled=True)
        assert_allclose((heights[codes] * shares).sum(axis=0), np.interp(values[0], knots, heights))


def test_skewed_prices_get_the_log_link_and_contributions_add_up():
    rows, mean = table()
    rows["y"] = 1000 * np.exp(mean + 0.2 * np.random.default_rng(1).standard_normal(2000))
    model = bh.AdditiveRegressor().fit(rows, "y")
    assert (model.link_, model.family_) == ("log", "poisson")
    assert_allclose(model.contributions(rows).sum(axis=1), model.predict(rows))
    assert_allclose(np.exp(model.contributions(rows, scale="link").sum(axis=1)), model.predict(rows))


@pytest.mark.parametrize("cuts", [[0], [-1, 0, 1]])
def test_classes(cuts):
    rows, new = (each.assign(y=np.digitize(each["y"], cuts)) for each, _ in (table(), table(seed=1)))
    model = bh.AdditiveClassifier().fit(rows, "y")
    assert model.score(new, "y") > bh.Logistic().fit(rows, "y").score(new, "y") + 0.1
    parts = model.contributions(new)
    total = parts.sum(axis=1) if len(cuts) == 1 else parts.T.groupby(level="class").sum().T
    assert_allclose(total, model.decision_function(new), atol=1e-10)


def test_a_wild_value_gives_no_wild_prediction():
    rows, _ = table()
    rows.loc[0, "b"] = 1e9
    model, new = bh.AdditiveRegressor().fit(rows, "y"), rows[:4].assign(b=[1e300, -1e300, 50, 0], c=1e12)
    assert np.abs(model.predict(new)).max() < 6
    assert error(model) < 0.015


def test_dates_give_a_trend_a_season_and_a_weekday():
    rng, day = np.random.default_rng(0), pd.date_range("2019-01-01", periods=1500)
    season, saturday = np.sin(2 * np.pi * day.day_of_year / 365.25), day.day_of_week == 5
    rows = pd.DataFrame(
        {"day": day, "y": np.arange(1500) / 500 + season + saturday + rng.normal(0, 0.3, 1500)}
    )
    model = bh.AdditiveRegressor().fit(rows, "y")
    parts = model.contributions(rows)
    assert_allclose(parts["day[weekday]"], saturday - 1 / 7, atol=0.08)
    assert_allclose(parts["day[season]"], season, atol=0.2)
    assert_allclose(parts["day"], (np.arange(1500) - 750) / 500, atol=0.1)


def test_a_formula_names_the_pairs():
    rows, _ = table()
    pairs = {
        name: {*model.fit(rows, *["y"] * (name == "none")).terms_.query("kind == 'pair'").index}
        for name, model in {
            "named": bh.AdditiveRegressor("y ~ . + a:z"),
            "more": bh.AdditiveRegressor("y ~ . + a:z", interactions=1),
            "none": bh.AdditiveRegressor(interactions=0),
        }.items()
    }
    assert pairs == {"named": {"a:z"}, "more": {"a:z", "c:g"}, "none": set()}


def test_an_offset_is_added_on_the_scale_of_the_link():
    rows, mean = table()
    rows["known"] = np.random.default_rng(1).uniform(1, 9, 2000)
    plain = bh.AdditiveRegressor("y ~ . - known", family="gaussian").fit(rows)
    moved = bh.AdditiveRegressor("I(y + known) ~ . + offset(known)", family="gaussian").fit(rows)
    assert_allclose(moved.predict(rows), plain.predict(rows) + rows["known"], atol=1e-6)
    rows["y"] = np.random.default_rng(2).poisson(rows["known"] * np.exp(mean))
    rates = bh.AdditiveRegressor("y ~ . + offset(log(known))").fit(rows)
    assert np.std(np.log(rates.predict(rows) / rows["known"]) - mean) < 0.12


def test_copies_and_precisions_do_not_hide_the_noise():
    rows, _ = table(300)
    plain = bh.AdditiveRegressor().fit(rows, "y").predict(rows)
    assert_allclose(bh.AdditiveRegressor().fit(pd.concat([rows] * 5), "y").predict(rows), plain, atol=1e-6)
    assert_allclose(bh.AdditiveRegressor().fit(rows, "y", np.full(300, 7)).predict(rows), plain, atol=1e-6)


def test_a_table_of_frequencies_counts_every_observation():
    rows = pd.DataFrame({"g": list("aabb"), "y": list("uvuv"), "n": [600, 400, 15, 985]})
    chances = bh.AdditiveClassifier("y ~ g").fit(rows, sample_weight="n").predict_proba(rows[::2])
    assert_allclose(chances[:, 0], [0.6, 0.015], atol=0.003)


def test_a_large_mean_costs_no_digits():
    rows, _ = table()
    plain, moved = (
        bh.AdditiveRegressor(family="gaussian").fit(rows.assign(y=rows["y"] + c), "y") for c in (0, 1e9)
    )
    assert_allclose(moved.predict(rows) - 1e9, plain.predict(rows), atol=1e-4)


@pytest.mark.parametrize("cuts", [None, [0], [-1, 1]])
def test_rows_beyond_the_sample_are_all_used_however_they_come(cuts, monkeypatch, tmp_path):
    monkeypatch.setattr(method, "SAMPLE_ROWS", 1000)
    (rows, _), (new, mean) = table(8000), table(seed=1)
    rows["y"] = rows["y"] if cuts is None else np.digitize(rows["y"], cuts)
    rows.to_parquet(tmp_path / "rows.parquet", row_group_size=1500)
    cls = bh.AdditiveRegressor if cuts is None else bh.AdditiveClassifier
    sources = rows, bh.scan(tmp_path / "rows.parquet"), dd.from_pandas(rows, npartitions=3)
    first, *others = (
        getattr(cls().fit(each, "y"), "predict_proba" if cuts else "predict")(new) for each in sources
    )
    for other in others:
        assert_allclose(other, first, atol=1e-6)
    few = cls().fit(rows[:1000], "y")
    if cuts is None:
        assert np.mean((first - mean) ** 2) < error(few) / 3
    else:
        truth = np.arange(len(new)), np.digitize(new["y"], cuts)
        assert np.log(first[truth]).mean() > np.log(few.predict_proba(new)[truth]).mean()


def test_compare_fits_it_afresh_in_each_fold():
    rows, _ = table(400)
    splits = [(np.flatnonzero(rows.index % 3 != k), np.flatnonzero(rows.index % 3 == k)) for k in range(3)]
    result = bh.compare(rows, "y", cv=splits)
    squares = [
        (bh.AdditiveRegressor().fit(rows.iloc[train], "y").predict(rows.iloc[test]) - rows["y"][test]) ** 2
        for train, test in splits
    ]
    assert result.best == "additive"
    assert result.table["error"]["additive"] == pytest.approx(np.concatenate(squares).mean())
    assert result.importance.index[-1] == "z"


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"interactions": -1}, "interactions must be"),
        ({"interactions": True}, "interactions must be"),
        ({"formula": "y ~ a - 1"}, "needs its intercept"),
        ({"family": "negative_binomial"}, "does not estimate"),
    ],
)
def test_refusals(parameters, message):
    with pytest.raises(bh.InputError, match=message):
        bh.AdditiveRegressor(**{"formula": "y ~ .", **parameters}).fit(table(50)[0])


def test_a_few_rows_get_no_pairs():
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (35, 3))
    terms = bh.AdditiveRegressor().fit(X, X[:, 0] * X[:, 1] + 0.1 * rng.standard_normal(35)).terms_
    assert "pair" not in set(terms["kind"])


def test_uneven_sampling_weights_add_no_wiggles():
    rng, freedom = np.random.default_rng(0), []
    for _ in range(5):
        X = rng.standard_normal((3000, 3))
        y = rng.random(3000) < expit(X[:, 0])
        freedom.append(bh.AdditiveClassifier().fit(X, y, rng.lognormal(0, 1.5, 3000)).df_)
    assert np.mean(freedom) < 5


def test_compare_leaves_it_out_of_a_stream_that_is_too_long(monkeypatch, tmp_path):
    monkeypatch.setattr(method, "MOST_PRODUCTS", 1)
    monkeypatch.setattr(method, "SAMPLE_ROWS", 500)
    table()[0].to_parquet(tmp_path / "rows.parquet")
    assert "over 500 rows" in bh.compare(bh.scan(tmp_path / "rows.parquet"), "y").left_out["additive"]
