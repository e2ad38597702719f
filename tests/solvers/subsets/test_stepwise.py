from dataclasses import replace

import numpy as np
import pytest

from betahat.core.errors import InputError
from betahat.solvers.subsets import stepwise
from tests.solvers.subsets.cases import KINDS, Case, as_sets, awkward, random_problem

DIRECTIONS = ["forward", "backward", "both"]


def spans_more(case, subset, term):
    return case.span(subset | {term}).shape[1] > case.span(subset).shape[1]


def grown(case, subset):
    useful = case.completed(term for term in range(len(case.forced)) if spans_more(case, subset, term))
    options = [subset | {term} for term in sorted(useful - subset)]
    return case.first_best(options) if options else None


def shrunk(case, subset):
    return case.first_best(subset - {term} for term in sorted(subset, reverse=True) if not case.forced[term])


def naive(case, direction):
    """The subset of each size that the search reaches, by refitting every candidate."""
    subset = set(np.flatnonzero(case.forced))
    smallest = len(subset)
    if direction == "backward":
        for term in range(len(case.forced)):
            subset = subset | {term} if spans_more(case, subset, term) else subset
        path = [case.completed(subset)]
        while len(path[0]) > smallest:
            path.insert(0, shrunk(case, path[0]))
        return path

    def is_record(subset):
        known = records.get(len(subset))
        return known is None or case.length(subset) < case.length(known) * (1 - 5e-10) - 1e-12

    path, records = [subset], {smallest: subset}
    while subset := grown(case, subset):
        if is_record(subset):
            records[len(subset)] = subset
        while direction == "both" and is_record(smaller := shrunk(case, subset)):
            subset = records[len(smaller)] = smaller
        if len(subset) > len(path[-1]):
            path.append(records[len(subset)])
    return path


@pytest.mark.parametrize("direction", DIRECTIONS)
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("has_margins", [False, True])
def test_equals_naive_refitting(has_margins, kind, seed, direction):
    case = awkward(kind, seed).with_margins(seed) if has_margins else awkward(kind, seed)
    result, expected = stepwise(*case.arguments, case.sizes, direction, case.margins), naive(case, direction)
    assert all(case.completed(subset) == subset for subset in as_sets(result))
    assert as_sets(result)[: len(expected)] == expected
    assert (result.chosen.sum(axis=1) == case.sizes).all()
    lengths = [case.length(subset) for subset in as_sets(result)]
    np.testing.assert_allclose(case.lengths(result), lengths, rtol=1e-6, atol=1e-8)
    assert not result.coef[~result.chosen[:, case.terms]].any()


@pytest.mark.parametrize("direction", DIRECTIONS)
@pytest.mark.parametrize("kind", ["correlated", "factors", "wide"])
def test_a_size_does_not_depend_on_the_others_asked_for(kind, direction):
    case = awkward(kind, 0, p=16)
    path = stepwise(*case.arguments, case.sizes, direction)
    for size in case.sizes:
        alone = stepwise(*case.arguments, np.array([size]), direction)
        np.testing.assert_allclose(alone.coef[0], path.coef[size], atol=1e-10)


def test_floating_search_drops_a_proxy():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((200, 5))
    y = X[:, 1] + X[:, 2] + X[:, 3]
    X[:, 0] = y + 0.5 * X[:, 0]
    case = Case.of(X, y + 0.05 * X[:, 4] + 0.01 * rng.standard_normal(200))
    assert as_sets(stepwise(*case.arguments, np.array([4]), "forward")) == [{0, 1, 2, 3}]
    assert as_sets(stepwise(*case.arguments, np.array([4]), "both")) == [{1, 2, 3, 4}]


@pytest.mark.parametrize("direction", DIRECTIONS)
def test_the_last_column_of_a_dummy_trap_gets_zero(direction):
    levels = np.arange(30) % 3
    case = Case.of(np.eye(3)[levels], levels**3 + np.sin(np.arange(30)))
    coef = stepwise(*case.arguments, np.array([3]), direction).coef[0]
    assert list(coef != 0) == [True, True, False]


@pytest.mark.parametrize("direction", DIRECTIONS)
@pytest.mark.parametrize("seed", range(5))
def test_integer_weights_agree_with_repeated_rows(seed, direction):
    rng = np.random.default_rng(seed)
    X, y, weights = rng.random((15, 30)), rng.integers(0, 3, 15), rng.integers(0, 5, 15)
    weighted, repeated = Case.of(X, y, weights), Case.of(X.repeat(weights, axis=0), y.repeat(weights))
    first, second = (stepwise(*case.arguments, case.sizes, direction) for case in (weighted, repeated))
    assert as_sets(first) == as_sets(second)
    np.testing.assert_allclose(first.coef, second.coef, rtol=1e-7, atol=1e-9)


def test_read_only_columns_in_any_order_give_the_same_fit():
    case = Case.of(*random_problem(np.random.default_rng(0), 20, 50))
    expected = stepwise(*case.arguments, np.arange(10), "forward")
    columns = np.asfortranarray(case.root.columns)
    columns.flags.writeable = False
    result = stepwise(replace(case.root, columns=columns), case.terms, case.forced, np.arange(10), "forward")
    np.testing.assert_array_equal(result.coef, expected.coef)


def test_an_unknown_direction_is_refused():
    case = awkward("plain", 0)
    with pytest.raises(InputError, match="direction"):
        stepwise(*case.arguments, case.sizes, "sideways")
