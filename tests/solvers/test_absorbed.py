"""The solver for absorbed factors, against dense dummies."""

import numpy as np
import pytest

from betahat.solvers.absorbed import rank, schur
from betahat.solvers.absorbed.projection import Projection
from betahat.solvers.absorbed.rank import PRIME, Identification
from betahat.solvers.absorbed.singletons import Singletons
from betahat.solvers.absorbed.structure import Structure


def numbered(*factors):
    own = [np.unique(factor, return_inverse=True)[1] for factor in factors]
    starts = np.cumsum([0, *(codes.max() + 1 for codes in own)])
    return (np.array(own) + starts[:-1, None]).astype(np.int32), starts


def dummies(codes, n_levels):
    return sum(np.eye(n_levels)[factor] for factor in codes)


def designs(seed):
    rng = np.random.default_rng(seed)
    a, b, t = (rng.integers(0, size, 150) for size in (7, 6, 5))
    yield (a,)
    yield rng.integers(0, 60, 90), rng.integers(0, 50, 90)  # many components
    yield a * 6 + b, a * 5 + t, b * 5 + t  # trade: each pair, and each side by year
    yield a, t, a + t  # age, period and cohort, which no pair of factors shows to be redundant
    yield tuple(rng.integers(0, size, 70) for size in (30, 25, 20, 4))
    yield t, a * 6 + b, a  # nested


@pytest.mark.parametrize("seed", range(5))
def test_the_rank_and_what_is_determined_are_exact(seed):
    rng = np.random.default_rng(seed)
    for factors in designs(seed):
        codes, starts = numbered(*factors)
        lone, D = Singletons.of(codes, starts[-1]), dummies(codes, starts[-1])
        core = np.delete(codes, lone.rows, axis=1)
        assert not (np.bincount(core.ravel()) == 1).any()
        found = Identification.of(core, starts[-1])
        assert found.is_exact
        assert found.rank + len(lone.rows) == np.linalg.matrix_rank(D)
        asked = np.hstack([codes, rng.integers(starts[:-1], starts[1:], (300, len(codes))).T])
        rows = dummies(asked, starts[-1])
        is_determined = np.abs(rows - rows @ np.linalg.pinv(D, 1e-10) @ D).max(axis=1) < 1e-8
        assert ((found.keys_with(lone)[asked].sum(axis=0) % PRIME == 0) == is_determined).all()


def test_too_costly_an_elimination_gives_a_bound_and_says_so(monkeypatch):
    monkeypatch.setattr(rank, "MOST_VALUES", 0)
    codes, starts = numbered(*np.random.default_rng(0).integers(0, 300, (3, 700)))
    found = Identification.of(codes, starts[-1])
    assert not found.is_exact
    assert found.rank >= np.linalg.matrix_rank(dummies(codes, starts[-1]))
    assert not (found.keys[codes].sum(axis=0) % PRIME).any()


def test_one_structure_serves_any_weights():
    rng = np.random.default_rng(0)
    for factors in designs(0):
        codes, starts = numbered(*factors)
        structure, D = Structure.of(codes, starts), dummies(codes, starts[-1])
        for weights in (None, np.exp(rng.normal(0, 2, len(D)))):
            given, root = (
                rng.normal(size=(6, len(D))),
                np.sqrt(np.ones(len(D)) if weights is None else weights),
            )
            found = Projection(structure, weights).demean(values := given.copy())
            fitted = D @ np.linalg.lstsq(D * root[:, None], (given * root).T, rcond=1e-11)[0]
            assert found.converged
            np.testing.assert_allclose(values.T, given.T - fitted, atol=1e-9)
            np.testing.assert_allclose(D @ found.effects, fitted, atol=1e-9)


def chain(n_firms):
    """Each worker has two rows in one firm and one in the next, so the answer is known."""
    worker = np.arange(n_firms - 1).repeat(3)
    codes, starts = numbered(worker, worker + np.tile([0, 0, 1], n_firms - 1))
    rng = np.random.default_rng(0)
    within = np.outer(rng.normal(size=n_firms - 1), [1, -1, 0]).ravel()
    values = within + rng.normal(size=starts[-1])[codes].sum(axis=0)
    return Projection(Structure.of(codes, starts)), values[None], within


def test_a_long_chain_converges():
    projection, values, within = chain(30_000)
    assert projection.demean(values).converged
    np.testing.assert_allclose(values[0], within, atol=1e-9)


@pytest.mark.parametrize("spread", [0, 3])
def test_a_chain_converges_beside_a_third_factor_and_with_uneven_weights(spread):
    rng = np.random.default_rng(0)
    worker = np.arange(30_000) // 6
    firm, year = worker // 2 + (rng.random(30_000) < 0.4), rng.integers(0, 10, 30_000)
    codes, starts = numbered(worker, firm, year)
    noise, effects = rng.normal(size=30_000), rng.normal(size=starts[-1])[codes].sum(axis=0)
    projection = Projection(Structure.of(codes, starts), np.exp(rng.normal(0, spread, 30_000)))
    values = np.array([noise, noise + effects, effects])
    assert projection.demean(values).converged
    np.testing.assert_allclose(values[0], values[1], atol=1e-8)
    assert not values[2].any()


def test_running_out_of_steps_is_reported(monkeypatch):
    monkeypatch.setattr(schur, "MOST_STEPS", 50)
    projection, values, _ = chain(500)
    assert not projection.demean(values).converged
