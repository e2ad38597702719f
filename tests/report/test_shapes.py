"""What the verdict and the page say that straight lines miss, on data whose truth is known."""

import pickle
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import betahat as bh
from betahat.report import shapes, verdict

pytestmark = pytest.mark.filterwarnings("ignore::betahat.BetahatWarning")

N = 800


def table(truth, seed=0, noise=0.5):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(rng.uniform(-2, 2, (N, 3)), columns=[*"abc"]).assign(g=rng.choice([*"uvw"], N))
    return rows.assign(y=truth(rows) + noise * rng.normal(size=N))


def compared(rows, methods=("ols", "additive")):
    return bh.compare(rows, "y", methods=list(methods), cv=5, repeats=1)


def clauses(rows, cls=bh.AdditiveRegressor):
    return shapes.clauses(cls("y ~ .").fit(rows).record_)


@pytest.fixture(scope="module")
def curved():
    return compared(
        table(lambda t: 5 * t.c + 2 * np.maximum(t.a, 0) + t.b * (1 + (t.g == "v") - (t.g == "w")))
    )


def test_the_verdict_names_a_bend_and_a_pair_but_not_the_larger_line(curved):
    assert "Straight lines miss something: the best of them, ols, has" in curved.verdict
    assert "additive finds that y bends in a; b matters more where g is v than w." in curved.verdict
    assert len(str(curved).split("\n\n")[1].splitlines()) <= 16


@pytest.mark.parametrize("seed", range(3))
def test_a_straight_truth_leaves_nothing_to_add(seed):
    rows = table(lambda t: t.a - t.b + (t.g == "u"), seed)
    assert "Curves and pairs add nothing that these data can show" in compared(rows).verdict
    assert "Curves" not in compared(rows, ["ols", "ridge"]).verdict


def test_pairs_that_were_not_sought_are_not_ruled_out():
    verdict = compared(
        table(lambda t: t.a + t.b * t.c), ["ols", bh.AdditiveRegressor(interactions=0)]
    ).verdict
    assert "Curves add nothing" in verdict


def test_a_formula_that_names_a_pair_rules_out_no_others():
    rows = table(lambda t: t.a + t.b * t.c)
    result = bh.compare(rows, "y ~ a * g + b + c", methods=["ols", "additive"], cv=5, repeats=1)
    assert "Curves add nothing" in result.verdict


def test_a_narrow_win_leaves_a_linear_model_as_the_simpler_choice(curved):
    ranking, error = curved.table.copy(), curved.table["error"]["additive"]
    ranking.loc["ols", ["error", "gap", "gap_low", "gap_high"]] = error * np.array([1.02, 0.02, -0.01, 0.05])
    ranking.loc["ols", "tied"] = True
    words = " ".join(verdict.conclusion(replace(curved, table=ranking)))
    assert "can show: the lead of additive over ols could be chance." in words
    assert "Simpler choice: ols, a linear model with" in words


def test_a_turning_point_of_a_skewed_input_is_not_rounded_to_zero():
    rows = table(lambda t: -4 * np.abs(t.a))
    (clause,) = clauses(rows.assign(a=np.exp(4 * rows.a)))
    assert 0.5 < float(re.fullmatch(r"y bends in a \(highest near (.*)\)", clause)[1]) < 2


def test_a_chosen_log_link_is_mentioned():
    rows = table(lambda t: t.a / 2 + t.b / 2 - t.c**2 / 4, noise=0.1)
    verdict = compared(rows.assign(y=np.exp(rows.y))).verdict
    assert "effects multiply (a log link), and on that scale y bends in c (highest near" in verdict


@pytest.mark.parametrize(
    ("truth", "expected"),
    [
        (lambda t: t.a * (t.b + 2.5), "a matters more where b is high"),
        (lambda t: t.a * (2.5 - t.b), "a matters more where b is low"),
        (lambda t: t.a * (t.b + 0.2), "the effect of a reverses as b goes from low to high"),
        (
            lambda t: t.a * (2 + np.where(t.g == "u", -4, t.g == "w")),
            "the effect of a reverses as g goes from u to w",
        ),
        (lambda t: 20 * t.a + 10 * t.b + t.a * t.b, "the effect of a depends on b"),
    ],
)
def test_a_pair_is_described_as_it_is(truth, expected):
    assert clauses(table(truth)) == [expected]


def test_effects_are_not_compared_between_groups_that_share_no_values():
    rows = table(lambda t: 0 * t.a)
    rows = rows.assign(g=np.where(rows.a > 0, "u", "v"), y=rows.y + np.abs(rows.a) * (2 + 3 * (rows.a > 0)))
    fit = bh.AdditiveRegressor("y ~ a + g + a:g").fit(rows).record_
    assert shapes._pair(fit, fit.term("a:g")) == ("the effect of a depends on", "g")


def test_a_pair_of_correlated_inputs_is_described_where_their_rows_are():
    rows = table(lambda t: 0 * t.a)
    rows = rows.assign(b=0.55 * rows.a + rows.b)
    rows = rows.assign(y=rows.y + 2 * rows.a * (rows.b + 3))
    fit = bh.AdditiveRegressor("y ~ a + b + a:b").fit(rows).record_
    assert shapes._pair(fit, fit.term("a:b")) == ("a matters more", "where b is high")


def with_evidence(result, **changes):
    return replace(result, evidence=replace(result.evidence, **changes))


@pytest.mark.parametrize(
    ("kinds", "doubt"),
    [(["time"], "a drift over time"), (["duplicates"], "repeated rows"), (["time", "outlier"], None)],
)
def test_under_a_mild_check_the_shapes_are_a_description_and_not_a_reason(curved, kinds, doubt):
    words = " ".join(verdict._reasons(with_evidence(curved, undermining=kinds)))
    assert (
        re.match(f"In these rows additive finds that y bends in a.* But {doubt}", words)
        if doubt
        else not words
    )
    assert "miss" not in words


def test_two_pairs_of_one_input_share_a_clause():
    rows = table(lambda t: t.a * (6 + 1.2 * t.b - t.c))
    assert clauses(rows) == ["a matters more where b is high and where c is low"]


@pytest.mark.parametrize(("sign", "word"), [(1, "lowest"), (-1, "highest")])
def test_a_turning_point_is_placed(sign, word):
    (clause,) = clauses(table(lambda t: sign * 2 * np.abs(t.a - 0.5)))
    assert float(re.fullmatch(rf"y bends in a \({word} near (.*)\)", clause)[1]) == pytest.approx(
        0.5, abs=0.25
    )


def test_a_bend_is_the_distance_from_the_least_squares_line():
    rows = table(lambda t: 3 * t.a + np.sin(2 * t.a))
    model = bh.AdditiveRegressor("y ~ a").fit(rows)
    curve = model.contributions(rows)["a"]
    left = curve - np.polyval(np.polyfit(rows.a, curve, 1), rows.a)
    assert shapes.bend(model.record_.term("a")) == pytest.approx(left.std(), rel=0.05)


def test_the_class_whose_log_odds_peak_is_named():
    rows = table(lambda t: 1 - t.a**2, noise=1)
    (clause,) = clauses(rows.assign(y=np.where(rows.y > 0, "in", "out")), bh.AdditiveClassifier)
    assert clause.startswith("the log odds of out bend in a (lowest near")


def test_cycles_are_named():
    rng = np.random.default_rng(0)
    day = pd.date_range("2020-01-01", periods=N)
    y = np.sin(day.day_of_year / 58.1) + (day.day_of_week > 4) + rng.normal(size=N) / 2
    assert clauses(pd.DataFrame({"day": day, "y": y})) == ["y follows the season and weekday of day"]


def test_the_page_and_the_comparison_draw_the_curves(curved):
    for result in (curved, pickle.loads(pickle.dumps(curved))):
        section = result.to_html().split("<h2>Curves</h2>")[1].split("<h2>")[0]
        assert {"a", "b", "c", "b:g"} <= set(re.findall('alt="Plot: (.*?)"', section))
        assert result.plot("terms", ax=Figure().add_subplot()).get_xlabel() == "c"
    with pytest.raises(bh.InputError, match="needs an additive model"):
        compared(table(lambda t: t.a), ["ols"]).plot("terms")


def test_the_coefficients_drawn_are_those_of_a_winning_glm():
    rows = table(lambda t: t.a + t.b / 2, noise=0.1)
    page = compared(rows.assign(y=np.exp(rows.y)), ["ols", "glm"]).to_html()
    assert "Plot: Estimates of glm." in page
    assert "the change in the log of the mean of y" in page
