"""Subset searches keep an interaction with its margins, and so do not depend on how factors are coded."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import betahat as bh
from tests.support import answers_of_r

pytestmark = pytest.mark.filterwarnings("ignore::betahat.BetahatWarning")

R = answers_of_r("marginality")
TABLE, FULL = pd.DataFrame(R["table"]), "y ~ (x + z + w + f + g)^2"
SELECTORS = [*(bh.Stepwise(direction=direction) for direction in R["steps"]), bh.BestSubset()]
CODINGS = [("f", "g"), ("C(f, ref='b')", "C(g, ref='r')"), ("C(f, contr.sum)", "C(g, contr.helmert)")]
every_selector = pytest.mark.parametrize("selector", SELECTORS, ids=repr)


def fit(selector, formula, table=TABLE, **parameters):
    return clone(selector).set_params(formula=formula, **parameters).fit(table)


def variables(terms):
    return {frozenset(term.split(":")) for term in terms}


@pytest.mark.parametrize(("direction", "expected"), R["steps"].items())
def test_agrees_with_step(direction, expected):
    model = bh.Stepwise(FULL, direction=direction, tune="bic").fit(TABLE)
    assert variables(model.selected_) == variables(expected["terms"])
    assert model.cv_.error.min() == pytest.approx(expected["bic"], rel=1e-12)


@every_selector
@pytest.mark.parametrize(
    "formula", ["y ~ (x + z + {} + {})^3", "y ~ x + x:{} + {}", "y ~ 0 + {} + x * {}", "y ~ x:{} + x:{} + z"]
)
def test_the_coding_changes_no_fit_and_no_fold(selector, formula):
    first, *others = (fit(selector, formula.format(*coding)) for coding in CODINGS)
    for other in others:
        np.testing.assert_allclose(other.rss_, first.rss_, rtol=1e-9)
        np.testing.assert_allclose(other.cv_, first.cv_, rtol=1e-9)
        np.testing.assert_allclose(other.predict(TABLE), first.predict(TABLE), atol=1e-9)


@every_selector
def test_the_coding_changes_no_fit_to_wide_data(selector):
    formulas = ("y ~ (x + z + w + {} + {})^3".format(*coding) for coding in CODINGS)
    first, *others = (fit(selector, f, TABLE[:22], n_features=range(9), cv=2) for f in formulas)
    for other in others:
        np.testing.assert_allclose(other.rss_, first.rss_, rtol=1e-9)


@every_selector
def test_forcing_an_interaction_forces_its_margins(selector):
    assert fit(selector, FULL, forced="w:g", n_features=3).selected_ == ["w", "g", "w:g"]
    assert fit(selector, FULL, forced="w:g").path_.grid[0] == 3
    with pytest.raises(bh.InputError, match="margins included, so it must be from 3"):
        fit(selector, FULL, forced="w:g", n_features=2)


@every_selector
def test_only_terms_of_the_formula_are_margins(selector):
    table = TABLE.assign(y=TABLE.z * TABLE.w + TABLE.y / 100)
    assert fit(selector, "y ~ x + z:w", table, n_features=1).selected_ == ["z:w"]


@every_selector
def test_an_aliased_margin_does_not_bar_its_interaction(selector):
    table = TABLE.assign(copy=TABLE.x, y=TABLE.x * TABLE.z)
    assert fit(selector, "y ~ x + copy * z", table, n_features=4).rss_[0] < 1e-20


def test_best_subset_is_the_best_of_the_models_that_hold_their_margins():
    terms = ["x", "f", "g", "x:f", "x:g", "f:g", "x:f:g"]
    needs = {term: {other for other in terms if set(other) <= set(term)} for term in terms}
    model = bh.BestSubset("y ~ x * f * g", tune="bic").fit(TABLE)
    for size in range(1, len(terms) + 1):
        allowed = [s for s in combinations(terms, size) if all(needs[term] <= set(s) for term in s)]
        fits = [bh.OLS("y ~ " + " + ".join(subset)).fit(TABLE).predict(TABLE) for subset in allowed]
        assert model.rss_[size] == pytest.approx(min(((TABLE.y - f) ** 2).sum() for f in fits), rel=1e-10)
