import numpy as np
import pytest

from betahat.core.threads import use_threads
from betahat.sample.problem import Root
from betahat.solvers.subsets import best, best_subsets, branching, enumeration, lanes, stepwise
from betahat.solvers.subsets.design import Records
from tests.solvers.subsets.cases import KINDS, Case, as_sets, awkward, random_problem


def never_enumerate(patch):
    patch.setattr(best, "cost_by_size", lambda *_: [0.0])
    patch.setattr(best, "MOST_COLUMNS_PER_RANK", np.inf)
    patch.setattr(lanes, "FIRST_ROUND", 2e3)


def keep_the_factor(patch):
    never_enumerate(patch)
    patch.setattr(branching, "FORMED_CONDITION", 0.0)


def always_enumerate(patch):
    patch.setattr(best, "TRIVIAL", np.inf)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("has_margins", [False, True])
def test_every_route_equals_brute_force(has_margins, kind, seed, monkeypatch):
    case = awkward(kind, seed, p=8)
    case = case.with_margins(seed) if has_margins else case
    expected = [case.brute_force(size) for size in case.sizes]
    lengths = [case.length(subset) for subset in expected]
    for route in (always_enumerate, never_enumerate, keep_the_factor):
        with monkeypatch.context() as patch:
            route(patch)
            result = best_subsets(*case.arguments, case.sizes, margins=case.margins)
        assert result.certified
        assert as_sets(result) == expected
        np.testing.assert_allclose(case.lengths(result), lengths, rtol=1e-6, atol=1e-8)
        assert not result.coef[~result.chosen[:, case.terms]].any()


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("has_margins", [False, True])
def test_bounds_lose_nothing_whichever_sizes_are_asked_for(has_margins, kind, seed, monkeypatch):
    case = awkward(kind, seed, p=11 if kind == "wide" else 15)
    case = case.with_margins(seed) if has_margins else case
    rng = np.random.default_rng(seed)
    sizes = case.sizes if seed < 2 else np.sort(rng.choice(case.sizes, seed - 1, replace=False))
    always_enumerate(monkeypatch)
    expected = best_subsets(*case.arguments, sizes, margins=case.margins)
    never_enumerate(monkeypatch)
    result = best_subsets(*case.arguments, sizes, margins=case.margins)
    assert result.certified
    assert as_sets(result) == as_sets(expected)


@pytest.mark.parametrize("seed", range(3))
def test_small_subsets_of_wide_data_are_proved(seed, monkeypatch):
    monkeypatch.setattr(best, "TRIVIAL", 0.0)
    monkeypatch.setattr(enumeration, "LANES", 3)
    monkeypatch.setattr(enumeration, "WORTH_LANES", 0.0)
    case = Case.of(*random_problem(np.random.default_rng(seed), 9, 20))
    result = best_subsets(*case.arguments, np.array([1, 2, 3, 8, 12]))
    assert result.certified
    assert as_sets(result)[:3] == [case.brute_force(size) for size in (1, 2, 3)]
    assert as_sets(result)[3:] == [set(range(8)), set(range(12))]
    assert not result.coef[-1, 8:].any()


@pytest.mark.parametrize("budget", [0.0, 1e7])
@pytest.mark.parametrize(("n", "p"), [(70, 60), (25, 80)])
def test_a_spent_budget_is_reported_and_no_worse_than_stepwise(n, p, budget):
    case = Case.of(*random_problem(np.random.default_rng(0), n, p))
    sizes = np.arange(21)
    result = best_subsets(*case.arguments, sizes, budget)
    assert not result.certified
    assert (result.chosen.sum(axis=1) == sizes).all()
    assert (np.diff(case.lengths(result)) <= 1e-12).all()
    for direction in ("forward", "backward", "both"):
        greedy = stepwise(*case.arguments, sizes, direction)
        assert (case.lengths(result) <= case.lengths(greedy) + 1e-9).all()


@pytest.mark.parametrize(("p", "certified"), [(36, True), (70, False)])
def test_threads_change_neither_the_result_nor_the_work(p, certified):
    case = Case.of(*random_problem(np.random.default_rng(1), p + 8, p))
    results = []
    for n_jobs in (1, 3):
        with use_threads(n_jobs):
            results.append(best_subsets(*case.arguments, case.sizes, 5e8))
    assert results[0].certified == results[1].certified == certified
    assert results[0].work == results[1].work < 6e8
    np.testing.assert_array_equal(results[0].coef, results[1].coef)


@pytest.mark.parametrize("seed", range(3))
def test_integer_weights_agree_with_repeated_rows_when_uncertified(seed):
    rng = np.random.default_rng(seed)
    X, y, weights = rng.random((15, 30)), rng.integers(0, 3, 15), rng.integers(0, 5, 15)
    weighted, repeated = Case.of(X, y, weights), Case.of(X.repeat(weights, axis=0), y.repeat(weights))
    first, second = (best_subsets(*case.arguments, case.sizes, 1e8) for case in (weighted, repeated))
    assert as_sets(first) == as_sets(second)
    np.testing.assert_allclose(first.coef, second.coef, rtol=1e-7, atol=1e-9)


def test_merging_keeps_the_earlier_of_two_subsets_with_identical_lengths():
    records = [Records.empty(np.array([1]), 3, 0.0) for _ in range(3)]
    for record, term in zip(records, (1, 0, 2), strict=True):
        record.offer(np.array([1]), np.arange(3)[None] == term, np.ones(1))
        records[0].merge(record)
    assert records[0].chosen[1].tolist() == [True, False, False]


def test_a_perfect_fit_does_not_make_the_search_visit_every_tie():
    X, _ = random_problem(np.random.default_rng(0), 200, 50)
    case = Case.of(X, X[:, 30] - X[:, 41])
    result = best_subsets(*case.arguments, case.sizes, 1e8)
    assert result.certified
    assert as_sets(result)[5] == {0, 1, 2, 30, 41}


def test_many_copies_and_constants_cost_nothing():
    X, y = random_problem(np.random.default_rng(0), 200, 30)
    plain, padded = Case.of(X, y), Case.of(np.hstack([X, -X, np.ones((200, 20))]), y)
    result = best_subsets(*padded.arguments, plain.sizes, 1e8)
    assert result.certified
    assert as_sets(result) == as_sets(best_subsets(*plain.arguments, plain.sizes))


def test_sixty_correlated_columns_need_a_fraction_of_the_budget():
    case = Case.of(*random_problem(np.random.default_rng(0), 1000, 60))
    assert best_subsets(*case.arguments, case.sizes, best.DEFAULT_BUDGET / 10).certified


@pytest.mark.parametrize("p", [0, 1, 4, 30])
@pytest.mark.parametrize("rank", [0, 3])
def test_nothing_to_fit_gives_zeros(p, rank):
    root = Root(np.zeros((rank, p)), np.ones(rank), 1.0, np.zeros(p))
    arguments = (root, np.arange(p), np.zeros(p, dtype=bool), np.arange(p + 1))
    searches = [stepwise(*arguments, direction) for direction in ("forward", "backward", "both")]
    for result in [best_subsets(*arguments), *searches]:
        assert result.certified
        assert not result.coef.any()
        assert as_sets(result) == [set(range(size)) for size in range(p + 1)]
