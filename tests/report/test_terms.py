"""The plots of an additive model, read back from their axes and set against its contributions."""

import io
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure

import betahat as bh
from betahat.report.model_plots import kinds
from betahat.report.plots.terms import draw
from betahat.report.term_plots import NO_EFFECT, panel
from betahat.storage.predictors import _check_terms

pytestmark = pytest.mark.filterwarnings("ignore::betahat.BetahatWarning")

N = 600


def axes():
    return Figure(layout="constrained").add_subplot()


def words(texts):
    return [text.get_text() for text in texts]


def effects(ax):
    """The first line is the one at zero."""
    return [line.get_data() for line in ax.lines[1:]]


def assert_drawn(heights, expected):
    """A slice may stop short of the ends."""
    is_drawn = np.isfinite(heights)
    assert is_drawn.mean() > 0.8
    np.testing.assert_allclose(heights[is_drawn], expected[is_drawn], atol=1e-9)


def repeated(table, **columns):
    size = max(np.size(values) for values in columns.values())
    return table.iloc[[0] * size].reset_index(drop=True).assign(**columns)


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"x": rng.uniform(-2, 2, N), "z": rng.normal(size=N), "g": rng.choice([*"abc"], N)})
    signal = rows.x**2 + rows.z * (1 + 2 * (rows.g == "a")) + (rows.g == "b")
    return rows.assign(y=signal + rng.normal(size=N) / 2)


@pytest.fixture(scope="module")
def model(table):
    return bh.AdditiveRegressor("y ~ x + z + g + z:g").fit(table)


def test_a_curve_is_its_contribution_with_a_band_that_covers_the_truth(model, table):
    ax = model.plot("term", term="x", ax=axes())
    ((x, y),) = effects(ax)
    np.testing.assert_allclose(y, model.contributions(repeated(table, x=x))["x"], atol=1e-9)
    assert table.x.min() <= x[0] < x[-1] <= table.x.max()
    band = pd.DataFrame(ax.collections[0].get_paths()[0].vertices).groupby(0)[1]
    assert np.mean(np.abs(x**2 - (table.x**2).mean() - y) < (band.max() - band.min()) / 2) > 0.8


def test_the_strip_is_a_histogram_of_the_rows(model, table):
    corners = model.plot("term", term="z", ax=axes()).patches[0].get_xy()[:-1].reshape(-1, 4, 2)
    edges, heights = np.append(corners[:, 0, 0], corners[-1, -1, 0]), corners[:, 1, 1]
    expected = (table.z.to_numpy() < edges[1:, None]).mean(axis=1)
    np.testing.assert_allclose(heights.cumsum() / heights.sum(), expected, atol=0.05)


@pytest.mark.parametrize(("n_zeros", "scale"), [(0, "log"), (100, "symlog")])
def test_a_heavily_skewed_number_has_a_logarithmic_axis(table, n_zeros, scale):
    rows = table.assign(x=np.exp(3 * table.z) * (np.arange(N) >= n_zeros))
    model = bh.AdditiveRegressor("y ~ x + z").fit(rows.assign(y=np.log1p(rows.x) + table.x, z=table.y))
    ax = model.plot("term", term="x", ax=axes())
    ((x, y),) = effects(ax)
    assert (ax.get_xscale(), ax.get_xlabel()) == (scale, "x (log scale)")
    np.testing.assert_allclose(y, model.contributions(repeated(rows, x=x))["x"], atol=1e-9)
    marks = [float(text.replace(",", "")) for text in words(ax.get_xticklabels())]
    assert 2 <= len(marks) <= 6
    np.testing.assert_allclose(marks, ax.get_xticks())


def test_a_pairs_pooled_levels_are_not_counted_as_one_common_level(table):
    rows = table.assign(h=[f"n{row % 30}" for row in range(N)])
    model = bh.AdditiveRegressor("y ~ x + g + h + g:h + x:h").fit(rows)
    ax = model.plot("term", term="g:h", by="g", most=10, ax=axes())
    assert "10 commonest levels of 30" in ax.get_xlabel()
    assert "(the rest)" not in words(ax.get_xticklabels())
    assert "(the rest)" not in words(model.plot("term", term="x:h", ax=axes()).get_legend().get_texts())


def test_a_factor_is_points_with_intervals(model, table):
    ax = model.plot("term", term="g", ax=axes())
    levels, ((_, y),) = words(ax.get_xticklabels()), effects(ax)
    np.testing.assert_allclose(y, model.contributions(repeated(table, g=levels))["g"], atol=1e-9)
    ends = np.array(ax.collections[0].get_segments())[:, :, 1]
    np.testing.assert_allclose(np.ptp(ends, axis=1), 2 * 1.96 * model.record_.term("g").std_errors[0])


def test_a_large_factor_shows_its_commonest_levels_and_says_so():
    rng = np.random.default_rng(0)
    codes = np.arange(40).repeat(np.arange(40) + 5)
    rows = pd.DataFrame(
        {"g": [f"n{code}" for code in codes], "y": np.sin(codes) + rng.normal(size=len(codes))}
    )
    model = bh.AdditiveRegressor("y ~ g").fit(rows)
    ax = model.plot("term", most=12, ax=axes())
    levels = words(ax.get_xticklabels())
    assert set(levels) == {f"n{code}" for code in range(28, 40)}
    assert "12 commonest levels of 40" in ax.get_xlabel()
    np.testing.assert_allclose(effects(ax)[0][1], model.contributions(repeated(rows, g=levels))["g"])


def test_a_pair_is_the_whole_effect_of_one_input_at_values_of_the_other(model, table):
    ax = model.plot("term", term="g:z", ax=axes())
    assert words(ax.get_legend().get_texts()) == ["g = a", "b", "c"]
    for level, (z, y) in zip("abc", effects(ax), strict=True):
        parts = model.contributions(repeated(table, z=z, g=level))
        assert_drawn(y, parts["z"] + parts["z:g"])
    ax = model.plot("term", term="g:z", by="z", ax=axes())
    for name, (_, y) in zip(words(ax.get_legend().get_texts()), effects(ax), strict=True):
        parts = model.contributions(repeated(table, z=float(name.split()[-1]), g=[*"abc"]))
        np.testing.assert_allclose(y, parts["g"] + parts["z:g"], atol=0.02)


def test_a_pair_is_not_drawn_where_there_are_none(table):
    rows = table[(table.g != "a") | (table.z < 0)]
    model = bh.AdditiveRegressor("y ~ x + z + g + z:g").fit(rows)
    (z, cut), (_, whole), _ = effects(model.plot("term", term="z:g", ax=axes()))
    assert np.isnan(cut[z > 0.3]).all()
    assert np.isfinite(cut[(z > -1.5) & (z < -0.2)]).all()
    assert np.isfinite(whole[np.abs(z) < 1.5]).all()


def test_a_loaded_pair_knows_its_rows_and_breaks_a_line_at_a_wide_gap(table, tmp_path):
    rows = table[(table.g != "a") | (table.x.abs() > 1.2)]
    bh.AdditiveRegressor("y ~ x + z + g + x:g").fit(rows).save(tmp_path / "model.json")
    model = bh.load(tmp_path / "model.json")
    shares = model.record_.term("x:g").mass.reshape(-1, 3).sum(axis=0)
    np.testing.assert_allclose(shares, rows.g.value_counts(normalize=True).sort_index())
    (x, broken), (_, whole), _ = effects(model.plot("term", term="x:g", ax=axes()))
    assert np.isnan(broken[np.abs(x) < 0.7]).all()
    assert np.isfinite(broken[(np.abs(x) > 1.3) & (np.abs(x) < 1.8)]).all()
    assert np.isfinite(whole[np.abs(x) < 1.8]).all()


def test_the_natural_plot_is_the_leading_terms_on_one_scale_even_once_loaded(model, tmp_path):
    model.save(tmp_path / "model.json")
    drawn = bh.load(tmp_path / "model.json").plot()
    pyplot.close(drawn[0].figure)
    assert [ax.get_xlabel() for ax in drawn] == [name.split(":")[0] for name in model.terms_.index]
    assert len({ax.get_ylim() for ax in drawn}) == 1
    given = Figure().subplots(1, 3)
    assert model.plot(terms=["g", "x"], ax=given) is given
    assert [ax.get_xlabel() for ax in given] == ["g", "x", ""]
    assert not given[2].axison


@pytest.mark.parametrize("slope", [0.1, 1.0, 2.5])
def test_with_a_log_link_the_ticks_are_factors(table, slope):
    rows = table.assign(y=np.random.default_rng(0).poisson(50 * np.exp(slope * table.x)))
    model = bh.AdditiveRegressor("y ~ x", family="poisson").fit(rows)
    ax = model.plot("term", ax=axes())
    ((x, y),) = effects(ax)
    np.testing.assert_allclose(np.exp(y + model.intercept_), model.predict(repeated(rows, x=x)))
    factors = [float(text[1:]) for text in words(ax.get_yticklabels())]
    assert len(factors) > 2
    np.testing.assert_allclose(factors, np.exp(ax.get_yticks()), rtol=1e-5)


@pytest.mark.parametrize("response", ["y", "C(y, ref='yes')"])
def test_the_axis_names_the_class_whose_log_odds_are_drawn(table, response):
    rows = table.assign(y=np.where(table.z + np.random.default_rng(0).logistic(size=N) > 0, "yes", "no"))
    model = bh.AdditiveClassifier(f"{response} ~ z").fit(rows)
    ax = model.plot("term", ax=axes())
    ((z, y),) = effects(ax)
    shares = model.predict_proba(repeated(rows, z=z))[
        :, list(model.classes_).index(ax.get_ylabel().split()[-1])
    ]
    np.testing.assert_allclose(y + model.intercept_, np.log(shares / (1 - shares)), atol=1e-9)


def test_many_classes_have_a_line_each_as_far_as_there_is_room(table):
    rows = table.assign(y=pd.qcut(table.y, 7, labels=[*"ABCDEFG"]))
    model = bh.AdditiveClassifier("y ~ x + z + g + z:g").fit(rows)
    ax = model.plot("term", term="z", ax=axes())
    assert "5 classes of 7" in ax.get_xlabel()
    for name, (z, y) in zip(words(ax.get_legend().get_texts()), effects(ax), strict=True):
        np.testing.assert_allclose(y, model.contributions(repeated(rows, z=z))[name, "z"], atol=1e-9)
    ax = model.plot("term", term="z:g", of_class="B", ax=axes())
    (z, y), *_ = effects(ax)
    parts = model.contributions(repeated(rows, z=z, g="a"))["B"]
    assert_drawn(y, parts["z"] + parts["z:g"])
    assert ax.get_ylabel().endswith("of B")


@pytest.mark.parametrize("days", [0.01, 3, 100, 1500])
def test_a_date_is_marked_with_its_own_times(days):
    rng = np.random.default_rng(0)
    share = rng.random(200)
    when = pd.Timestamp("2020-03-01") + pd.to_timedelta(days * share, "D")
    rows = pd.DataFrame({"when": when, "y": 3 * share + rng.normal(size=200)})
    ax = bh.AdditiveRegressor("y ~ when").fit(rows).plot("term", term="when", ax=axes())
    marked = pd.to_datetime([text.replace("\n", " ") for text in words(ax.get_xticklabels())])
    assert 2 <= len(marked) <= 5
    np.testing.assert_allclose((marked - pd.Timestamp(0)) / pd.Timedelta(days=1), ax.get_xticks(), rtol=1e-12)


def test_cycles_peak_where_their_axes_say():
    rng = np.random.default_rng(0)
    when = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.uniform(0, 1100, N), "D")
    signal = (
        np.cos((when.day_of_year - 182) / 58.1) + np.cos((when.hour - 6) / 3.82) + (when.day_of_week == 5)
    )
    model = bh.AdditiveRegressor("y ~ when").fit(pd.DataFrame({"when": when, "y": signal}))
    for cycle, peak in {"season": "Jul", "time of day": "06:00", "weekday": "Saturday"}.items():
        ax = model.plot("term", term=f"when[{cycle}]", ax=axes())
        ((x, y),) = effects(ax)
        assert words(ax.get_xticklabels())[np.abs(ax.get_xticks() - x[y.argmax()]).argmin()] == peak


def test_a_model_without_effects_says_so():
    rows = pd.DataFrame({"x": np.arange(20.0).repeat(2), "y": 1.0})
    model = bh.AdditiveRegressor("y ~ x").fit(rows)
    for kind, options in [("terms", {}), ("term", {}), ("term", {"term": "x"})]:
        ax = model.plot(kind, ax=axes(), **options)
        assert words(ax.texts) == [NO_EFFECT]
        ax.figure.savefig(io.BytesIO(), format="svg")


def test_every_kind_that_is_offered_can_be_drawn(model, table):
    classes = table.assign(y=table.y > 2)
    logged = table.assign(y=np.exp(table.y / 4))
    for fitted, rows in [
        (model, table),
        (bh.AdditiveRegressor("y ~ x + z", family="gamma").fit(logged), logged),
        (bh.AdditiveClassifier("y ~ .").fit(classes), classes),
    ]:
        assert not {"cv", "path", "coefficients", "leverage"} & set(kinds(fitted.record_))
        for kind in kinds(fitted.record_):
            assert fitted.plot(kind, rows, ax=axes()).get_xlabel()


def test_names_stay_text(table):
    rows = table.assign(g=table.g.map({"a": r"$\frac{$", "b": "_b\x1b", "c": "L" * 500}))
    rows = rows.rename(columns={"z": r"$\z{$", "y": r"$\y{$", "g": r"_$\g{$"})
    drawn = bh.AdditiveRegressor().fit(rows, r"$\y{$").plot(ax=Figure().subplots(2, 2))
    drawn[0, 0].figure.savefig(io.BytesIO(), format="svg")
    assert any(ax.get_legend() for ax in drawn.flat)
    assert {r"$\frac{$", r"_b\x1b"} <= {text for ax in drawn.flat for text in words(ax.get_xticklabels())}


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        ("term", {"term": "X"}, "Did you mean 'x'"),
        ("term", {"term": "x", "by": "g"}, "by is for a pair"),
        ("term", {"term": "z:g", "by": "x"}, "by must be one of"),
        ("term", {"of_class": "a"}, "three classes or more"),
        ("terms", {"most": 0}, "at least 1"),
        ("terms", {"terms": []}, "terms is empty"),
        ("terms", {"terms": ["x", "z"]}, "give 2, not 1"),
    ],
)
def test_a_refusal_names_the_remedy(model, kind, options, message):
    with pytest.raises(bh.InputError, match=message):
        model.plot(kind, ax=axes(), **options)


def test_a_line_in_a_skewed_number_looks_straight(table):
    rows = table.assign(x=np.exp(2 * table.z).clip(upper=50), y=table.x / 10)
    rows = rows.assign(y=rows.y + rows.x)
    fit = bh.AdditiveRegressor("y ~ x").fit(rows).record_
    for kind, scale in [("line", "linear"), ("curve", "log")]:
        assert draw(panel(fit, replace(fit.term("x"), kind=kind)), axes()).get_xscale() == scale


@pytest.mark.parametrize("field", ["mass", "std_errors"])
def test_a_saved_term_whose_parts_differ_in_size_is_refused(model, field):
    first, *others = (path := model.record_.chosen).terms
    damaged = replace(path, terms=(replace(first, **{field: getattr(first, field)[..., 1:]}), *others))
    with pytest.raises(ValueError, match="do not fit together"):
        _check_terms(damaged)
