from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from betahat.data.encoding.encoder import positional
from betahat.sample.folds import ListedCells, ShuffledCells
from betahat.sample.gather import gather
from betahat.sample.rows import Block, MemoryRows


def exact_scatter(values, weights):
    values, weights = np.vectorize(Fraction, otypes="O")(values), np.vectorize(Fraction, otypes="O")(weights)
    centred = values - weights @ values / weights.sum()
    return (centred.T * weights @ centred).astype(float)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 10**6),
    n=st.integers(6, 40),
    shift=st.sampled_from([0.0, 1e9]),
    outlier=st.sampled_from([0.0, 1e9]),
    precise=st.booleans(),
    layout=st.sampled_from([np.asarray, np.asfortranarray, sparse.csr_array]),
)
def test_merged_summaries_keep_their_digits(seed, n, shift, outlier, precise, layout):
    rng = np.random.default_rng(seed)
    values, weights = rng.standard_normal((n, 4)) + np.array([shift, 0, 0, -shift]), rng.uniform(0.1, 3, n)
    values[:, 1] *= rng.random(n) < 0.3
    values[0, 2] += outlier
    rows = MemoryRows(positional(3), Block(layout(values[:, :3]), values[:, 3:], weights))
    summaries = gather(rows, ListedCells([np.arange(first, n, 3) for first in range(3)]), precise)
    merged = type(summaries[1]).merge([summaries[1], summaries[2]])
    inside = np.arange(n) % 3 > 0
    expected = exact_scatter(values[inside], weights[inside])
    scale = np.sqrt(expected.diagonal()) + 1e-300
    found = merged.spread.T @ merged.spread if precise else merged.spread
    assert (np.abs(found - expected) <= 1e-12 * np.outer(scale, scale)).all()


@pytest.mark.parametrize("n", [37, 30_000])
def test_folds_are_balanced_and_do_not_depend_on_the_chunking(n):
    cells, y = ShuffledCells([n], 10, np.random.default_rng(0)), np.zeros((n, 1))
    whole = cells.members(Block(None, y))
    first, second = cells.members(Block(None, y[:11])), cells.members(Block(None, y[11:], start=11))
    assert np.ptp([len(fold) for fold in whole]) <= max(1, n / 200)
    for fold, a, b in zip(whole, first, second, strict=True):
        np.testing.assert_array_equal(fold, np.append(a, b + 11))
