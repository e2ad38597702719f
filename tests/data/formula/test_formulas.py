"""Formulas mean what they do in R, whatever the columns are called, and are never run as code."""

import contextlib
import json
from math import comb

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import betahat as bh
from betahat.data import limits
from betahat.data.encoding.nesting import spans
from betahat.data.formula import transforms
from betahat.data.formula.terms import parse_formula

pytestmark = pytest.mark.filterwarnings("ignore::betahat.BetahatWarning")

rng = np.random.default_rng(0)
DATA = pd.DataFrame(
    {"y": rng.normal(size=48), "x": rng.uniform(1, 3, 48), "z": rng.normal(size=48), "g": list("abc") * 16}
)
SEEDED = settings(derandomize=True, database=None, deadline=None, max_examples=300)


def fit(formula, data=DATA):
    return bh.OLS(formula).fit(data)


def encoder(formula, data=DATA):
    return fit(formula, data).record_.schema.encoder


@pytest.mark.parametrize(
    ("right", "terms"),
    [
        (".", "1 a b c"),
        (".-b", "1 a c"),
        (".^2", "1 a b c a:b a:c b:c"),
        ("a*b*c - a:b:c", "1 a b c a:b a:c b:c"),
        ("(a + b + c)**99", "1 a b c a:b a:c b:c a:b:c"),
        ("a:b + b:a + a + a:a", "1 a a:b"),
        ("(a + b)/c", "1 a b a:b:c"),
        ("a/(b + c)", "1 a a:b a:c"),
        ("a:(b + c) - c:a", "1 a:b"),
        ("-1 + a", "a"),
        ("a + 0", "a"),
        ("a + (-1)", "a"),
        ("(a + b - 1)^2", "a b a:b"),
        ("0 + a + 1", "1 a"),
        ("a - 0", "1 a"),
        ("a +\n b", "1 a b"),
        ("log( a ) + log(a) + Q('b') + `b`", "1 log(a) b"),
        ("{a/b}", "1 I(a/b)"),
    ],
)
def test_terms_are_those_of_r(right, terms):
    formula = parse_formula(f"log(y) ~ {right}", ("a", "y", "b", "c"))
    names = [":".join(factor.text for factor in term).replace(" ", "") for term in formula.terms]
    assert ["1"] * formula.intercept + names == terms.split()


ODD_NAMES = ["1", "0", ".", "C", "I", "np", "a b", "x:z", "a~b", "a^2", "it's", "a\\", "é", "µg", "価格 (¥)"]
ODD_NAMES += ["class", "Sepal.Length", "x.1", "TRUE", "np.pi", "quoted_0_", "v0", "one", "a)", " "]


@pytest.mark.parametrize("name", ODD_NAMES)
def test_any_name_is_usable(name):
    data = DATA.rename(columns={"x": name})
    for form in ["y ~ .", "y ~ `x` * C(g) + I(z^2)", "y ~ log(`x`) + poly(`x`, 2):g"]:
        assert_allclose(fit(form.replace("`x`", f"`{name}`"), data).coef_, fit(form).coef_)


@pytest.mark.parametrize("name", ["C", "é", "e\u0301", "µg", "yield", "lambda", "Sepal.Length", "x.1", "dot"])
def test_plain_names_need_no_backticks(name):
    model = fit(f"y ~ {name} + log({name}) + C(g)", DATA.rename(columns={"x": name}))
    assert model.columns_[:2] == [name, f"log({name})"]
    assert_allclose(model.coef_, fit("y ~ x + log(x) + g").coef_)


def test_integer_names_are_usable():
    data = DATA.set_axis([9, 0, 1, 2], axis=1)
    for formula in ["`9` ~ .", "`9` ~ `0` + `1` + C(`2`)"]:
        assert_allclose(fit(formula, data).predict(data.iloc[:, ::-1]), fit("y ~ .").predict(DATA))


@pytest.mark.parametrize("term", ["I(n^2)", "I(n**2)", "I(n*n)", "n:m", "np.square(n)", "power(n, 2)"])
def test_powers_of_integers_do_not_overflow(term):
    n = np.arange(100_000, 100_048, dtype=np.int32)
    data = DATA.assign(n=n, m=n, square=n.astype(float) ** 2)
    assert_allclose(fit(f"y ~ {term}", data).coef_, fit("y ~ square", data).coef_)


@pytest.mark.parametrize(
    "term", ["poly(x, 3)", "bs(x, df=5)", "ns(x, 3)", "cr(x, 3)", "cc(x, 3)", "scale(x):g", "center(log(x))"]
)
def test_transforms_keep_their_state(term):
    model = fit(f"y ~ {term}")
    assert not model.aliased_
    assert_allclose(model.predict(DATA[5:6]), model.diagnostics(DATA).fitted[5:6])
    assert np.isnan(model.predict(DATA.assign(x=np.nan))).all()


@pytest.mark.parametrize("term", ["poly(x, 4)", "bs(x, df=5)", "ns(x, 3)", "scale(x)"])
@pytest.mark.parametrize(("scale", "shift"), [(1e12, 0), (1e-12, 0), (2**20, 1.7e9)])
def test_bases_do_not_depend_on_units(term, scale, shift):
    model = fit(f"y ~ {term}", DATA.assign(x=DATA.x * scale + shift))
    assert_allclose(model.coef_, fit(f"y ~ {term}").coef_, rtol=1e-9)
    json.dumps(model.record_.schema.encoder.variables[0].state)


@pytest.mark.parametrize("term", ["bs(x, df=7)", "ns(x, 5)"])
def test_splines_are_continuous_where_many_values_tie_at_the_ends(term):
    model = fit(f"y ~ {term}", DATA.assign(x=DATA.x.clip(1.7, 2.3)))
    at, near = (model.predict(pd.DataFrame({"x": [1.7 + gap, 2.3 - gap]})) for gap in (0, 1e-9))
    assert_allclose(at, near, atol=1e-5)


@pytest.mark.parametrize(
    ("term", "suffixes"),
    [
        ("C(g, ref='b')", ["[T.a]", "[T.c]"]),
        ("C(g, Treatment('b'))", ["[T.a]", "[T.c]"]),
        ("C(g, Treatment(reference='b'))", ["[T.a]", "[T.c]"]),
        ("relevel(factor(g), ref='c')", ["[T.a]", "[T.b]"]),
        ("C(g, levels=c('c', 'b', 'a', 'unused'))", ["[T.b]", "[T.a]"]),
        ("C(g, Sum)", ["[S.a]", "[S.b]"]),
        ("C(g, contrasts=contr.sum)", ["[S.a]", "[S.b]"]),
        ("C(x > 2, ref=True)", ["[T.False]"]),
        ("where(x > 2 and g != 'a', ')', '^')", ["[T.^]"]),
    ],
)
def test_codings(term, suffixes):
    assert fit(f"y ~ {term}").columns_ == [term + suffix for suffix in suffixes]


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ x^2", r"write I\(x\^2\)"),
        ("y ~ . - gg", "no column 'gg'. Did you mean 'g'"),
        ("y ~ X", "Did you mean 'x'"),
        ("y ~ x z", "backticks"),
        ("y ~ 2*x", "bare value 2"),
        ("y ~ x + (1 | g)", "One bar"),
        ("y ~ x +", "lacks a term"),
        ("y ~ (x", "bracket"),
        ("y ~", "response ~ terms"),
        ("x + z", "no response"),
        ("y ~ y", "also among"),
        ("g ~ x", "should hold numbers"),
        ("poly(y, 2) ~ x", "cannot be a response"),
        ("y ~ lg(x)", "Did you mean 'log'"),
        ("y ~ log(z)", r"'log\(z\)'.* row \d"),
        ("y ~ log(g)", "'g' is text"),
        ("y ~ poly(g, 2)", "'g' is text"),
        ("y ~ ns(log(z), 2)", "undefined"),
        ("y ~ poly(round(x), 3)", "different values, 3"),
        ("y ~ bs(x, knots=[9])", "knots between"),
        ("y ~ C(g, ref='q')", "not among a, b, c"),
        ("y ~ C(g, levels=['a'])", "b, c"),
        ("y ~ I(x > 2 & z > 0)", "bracket each"),
        ("y ~ I(1)", "each row"),
    ],
)
def test_mistakes_are_explained(formula, message):
    with pytest.raises(bh.InputError, match=message):
        fit(formula)


@pytest.mark.parametrize(
    "code",
    [
        "open(PATH, 'w')",
        "I(__import__('pathlib').Path(PATH).touch())",
        "np.save(PATH, x)",
        "I(x.tofile(PATH))",
        "x.tofile(PATH)",
        "{[open(PATH, 'w') for _ in x]}",
        "I((lambda: open(PATH, 'w'))())",
        "I(f'{open(PATH, chr(119))}')",
        "C(g, contr.sum(open(PATH, 'w')))",
        "eval('1')",
        "exp(x, out=z)",
        "poly(x, _state=1)",
    ],
)
def test_code_is_refused_and_not_run(code, tmp_path):
    with pytest.raises(bh.InputError):
        fit("y ~ " + code.replace("PATH", json.dumps(str(tmp_path / "made"))))
    assert not list(tmp_path.iterdir())


ATOMS = st.sampled_from(["x", "z", "g", "0", "1", "2", "-1", "1e999", "'a'", "None", "True", "[1, 2]", "Sum"])
OPTIONS = st.sampled_from(
    ["", "", "", "", "df=", "knots=", "degree=", "ref=", "levels=", "scale=", "scores="]
)
FUNCTIONS = st.sampled_from(
    [*transforms.STATEFUL, *transforms.CONTRASTS, *"CCCIQc", "log", "where", "round", "clip"]
)


def calls(inner):
    arguments = st.lists(st.tuples(OPTIONS, inner).map("".join), max_size=2)
    return st.builds(
        lambda name, first, rest: f"{name}({', '.join([first, *rest])})", FUNCTIONS, inner, arguments
    )


def operations(inner):
    return st.builds("({} {} {})".format, inner, st.sampled_from([*"+-*/^<&%", "=="]), inner)


EXPRESSIONS = st.recursive(st.sampled_from("xzg") | ATOMS, lambda e: calls(e) | operations(e), max_leaves=4)
SOUP = st.lists(st.sampled_from([*"xzgy012.+-*/:^~(){}[]`'\"|,\\ \0", "log(", "cbind("]), max_size=12).map(
    "".join
)


@SEEDED
@given(st.text() | SOUP | SOUP.map("y ~ {}".format))
def test_any_text_gives_a_fit_or_an_input_error(text):
    with contextlib.suppress(bh.InputError):
        fit(text)


@SEEDED
@given(calls(EXPRESSIONS), st.sampled_from(["y ~ {}", "y ~ g:{}", "{} ~ z"]))
def test_any_expression_gives_a_fit_or_an_input_error(expression, form):
    with contextlib.suppress(bh.InputError):
        assert np.isfinite(fit(form.format(expression)).predict(DATA)).all()


def test_a_thousand_written_terms_are_fitted():
    values = rng.normal(size=(1100, 1001))
    data = pd.DataFrame(values).add_prefix("c")
    model = fit("c0 ~ " + " + ".join(data.columns[1:]), data)
    assert_allclose(model.coef_, bh.OLS().fit(values[:, 1:], values[:, 0]).coef_, atol=1e-10)
    assert len(parse_formula("y ~ " + " + ".join(f"log(c{i}):g" for i in range(5000)), ()).terms) == 5000


def test_the_limit_on_terms_counts_real_terms():
    assert len(parse_formula("y ~ .^2", tuple(map(str, range(300)))).terms) == 300 + comb(300, 2)
    assert len(parse_formula("y ~ .^10", tuple("abcdefghij")).terms) == 1023


@pytest.mark.parametrize(
    ("right", "message"),
    [
        ("x + " * limits.MOST_FORMULA_CHARACTERS + "x", "characters"),
        (".^999999", "too large"),
        ("*".join(f"c{i}" for i in range(60)), "too large"),
        (":".join(f"c{i}" for i in range(9000)), "too large"),
        ("(" * 9000 + "x" + ")" * 9000, "nested"),
        ("I(" * 9000 + "x" + ")" * 9000, "Cannot read"),
        ("I(" + "-" * 9000 + "x)", "Cannot read"),
        ("(x + z)" + "^2" * 9000, "whole number"),
        ("I(" + "'\\" * 20000, "not closed"),
    ],
    ids=range(9),
)
def test_huge_formulas_are_refused(right, message):
    with pytest.raises(bh.InputError, match=message):
        parse_formula(f"y ~ {right}", tuple(map(str, range(400))))


@pytest.mark.parametrize(
    ("right", "message"),
    [
        ("C(n)", "more than 10,000 different values"),
        ("C(n % 400):C(n // 20)", r"expand to .* columns"),
        ("C(n % 2000, contr.sum)", "limit for that coding is 1,000"),
        ("C(n % 31, contr.poly)", "limit for that coding is 30"),
        ("C(n % 300):C(n // 40) + C(n % 9000)", "dense copy of 12,000 rows by 98,999 columns"),
        ("poly(n, 1e9)", "to 200"),
        ("bs(n, df=201)", "to 200"),
        ("I(n ^ 9 ^ 9 ^ 9)", "infinite"),
    ],
)
def test_huge_expansions_are_refused(right, message):
    with pytest.raises(bh.InputError, match=message):
        fit(f"y ~ {right}", pd.DataFrame({"n": np.arange(12_000), "y": 1.0}))


def test_a_method_that_needs_the_rows_as_one_matrix_is_refused_a_huge_one():
    table = pd.DataFrame({"n": np.arange(30_000), "y": np.arange(30_000) % 7.0})
    with pytest.raises(bh.InputError, match="8 GB"):
        bh.KNNRegressor("y ~ bs(n, df=200):bs(n % 997, df=200)").fit(table)


@pytest.mark.parametrize(
    ("larger", "smaller", "nested"),
    [
        ("poly(x, 3)", "x + I(x^2)", True),
        ("ns(x, 3)", "x", True),
        ("x * g", "0 + C(g, Sum)", True),
        ("C(k) + x", "k + I(k^2)", True),
        ("relevel(factor(g), 'b')", "I(g == 'a')", True),
        ("C(k > 1) + k", "k", True),
        ("I(g == 'a') + x", "I(g == 'b')", False),
        ("I(g == 'a') + x", "I(g == 'a')", True),
        ("I(k == 1) + x", "I(k == 2)", False),
        ("C(k > 1) + x", "k", False),
        ("C(round(x)) + z", "x", False),
        ("poly(x, 3)", "log(x)", False),
        ("x + z", "g", False),
        ("0 + x + z", "x", False),
    ],
)
def test_nesting_goes_by_span(larger, smaller, nested):
    data = DATA.assign(k=np.arange(48) // 12)
    assert spans(encoder(f"y ~ {larger}", data), encoder(f"y ~ {smaller}", data)) == nested


def test_a_factor_enters_whole_in_other_methods():
    model = bh.Stepwise("y ~ x + g", n_features=1).fit(DATA.assign(y=DATA.y + 9 * (DATA.g == "b")))
    assert (model.coef_ != 0).tolist() == [False, True, True]
