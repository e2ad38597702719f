"""Hypotheses as text mean what their matrices do, and any other text is refused."""

import contextlib

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import betahat as bh
from betahat.inference.hypotheses import read_hypothesis

NAMES = [
    "Intercept",
    "a",
    "ab",
    "a b",
    "a-b",
    "g[T.x, y]",
    "I(a ** 2)",
    "C(g, ref='b')[T.a]",
    "a:ab",
    "µg",
    "2",
]
SEEDED = settings(derandomize=True, database=None, deadline=None, max_examples=200)


@pytest.mark.parametrize(
    ("text", "multiples", "target"),
    [
        ("a", {"a": 1}, 0),
        ("2*a - ab/4 == 1e-1", {"a": 2, "ab": -0.25}, 0.1),
        ("(a + ab) * .5 + 3 = Intercept", {"a": 0.5, "ab": 0.5, "Intercept": -1}, -3),
        ("a b = a-b", {"a b": 1, "a-b": -1}, 0),
        ("g[T.x, y] = -2", {"g[T.x, y]": 1}, -2),
        ("I(a^2) + a:ab", {"I(a ** 2)": 1, "a:ab": 1}, 0),
        ('C(g,ref="b")[T.a] = µg', {"C(g, ref='b')[T.a]": 1, "µg": -1}, 0),
        ("`2` = 2", {"2": 1}, 2),
        (" + ".join(["a"] * 1000), {"a": 1000}, 0),
    ],
    ids=range(9),
)
def test_text_is_read(text, multiples, target):
    read = read_hypothesis(text, None, NAMES)
    assert read.matrix.tolist() == [[multiples.get(name, 0) for name in NAMES]]
    assert read.targets.tolist() == [target]


@pytest.mark.parametrize(
    "hypothesis",
    [
        "",
        "a*ab",
        "1/a",
        "a/0",
        "a**2",
        "1 = 1",
        "a = a",
        "a =",
        "a,",
        "a(2)",
        "abc",
        "a = 1e999",
        None,
        [[1], []],
    ],
)
def test_anything_else_is_refused(hypothesis):
    with pytest.raises(bh.InputError):
        read_hypothesis(hypothesis, None, NAMES)


@SEEDED
@given(st.lists(st.tuples(st.integers(1, 99), st.sampled_from(NAMES)), min_size=1), st.integers(-9, 9))
def test_a_written_combination_is_read_back(parts, target):
    read = read_hypothesis(" + ".join(f"{k} * `{name}`" for k, name in parts) + f" = {target}", None, NAMES)
    assert read.matrix[0].tolist() == [sum(k for k, name in parts if name == known) for known in NAMES]
    assert read.targets[0] == target


@SEEDED
@given(st.text() | st.lists(st.sampled_from([*NAMES, *"+-*/()=,;` 01.", "1e308", "1e-320"])).map("".join))
def test_any_text_gives_restrictions_or_an_input_error(text):
    with contextlib.suppress(bh.InputError):
        assert np.isfinite(read_hypothesis(text, None, NAMES).independent().matrix).all()


@pytest.fixture(scope="module")
def data():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 4)), columns=list("abcy"))
    return frame.assign(total=frame.a + frame.b)


def test_a_joint_test_is_the_f_of_the_restricted_fit(data):
    full, restricted = bh.OLS("y ~ a + b + c").fit(data), bh.OLS("I(y - c) ~ I(a + b)").fit(data)
    wanted = pytest.approx((restricted.rss_ - full.rss_) / 2 / full.sigma_**2, rel=1e-12)
    assert full.test("a = b, c = 1").statistic == wanted
    assert full.test([[0, 1, -1, 0], [0, 0, 0, 1]], [0, 1]).statistic == wanted
    assert full.test("a = b; c = 1; a + c = b + 1").statistic == wanted
    assert full.test("a = b = c").df == 2
    with pytest.raises(bh.InputError, match="contradict"):
        full.test("a = 0, 2*a = 1")
    with pytest.raises(bh.InputError, match="3 values for 2 rows"):
        full.test(np.eye(4)[:2], [1, 2, 3])


def test_only_estimable_combinations_are_tested(data):
    with pytest.warns(bh.BetahatWarning, match="total is a combination of a, b"):
        model = bh.OLS("y ~ a + b + total").fit(data)
    for text in ["a", "total", "a + b"]:
        with pytest.raises(bh.InputError, match=r"not estimable.*total"):
            model.test(text)
    with pytest.raises(bh.InputError, match="'a' is not estimable"):
        model.confidence_region(["a"])
    reduced = bh.OLS("y ~ a + b").fit(data)
    np.testing.assert_allclose(model.contrast(["a + total", "a - b"]), reduced.contrast(["a", "a - b"]))


def test_the_ellipse_is_where_the_joint_test_turns(data):
    model = bh.OLS("y ~ a + total").fit(data)
    region = model.confidence_region(["total", "a"], 0.9)
    np.testing.assert_allclose(region.covariance, model.covariance_.loc[region.terms, region.terms])
    for point in region.boundary(5):
        assert model.test([[0, 0, 1], [0, 1, 0]], point).p_value == pytest.approx(0.1)
        total, a = region.centre + 0.99 * (point - region.centre)
        assert region.contains({"a": a, "total": total})
        assert not region.contains(region.centre + 1.01 * (point - region.centre))
