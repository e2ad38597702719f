"""Every operation on codes equals the same on the matrix that they stand for."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from betahat.core.coded import CHUNK, Coded


@st.composite
def matrices(draw):
    rng = np.random.default_rng(draw(st.integers(0, 2**32 - 1)))
    n_rows = draw(st.sampled_from([1, 7, CHUNK, 2 * CHUNK + 3]))
    n_dense, n_slots = draw(st.integers(0, 9)), draw(st.integers(1, 4))
    columns = rng.permutation(n_columns := n_dense + 5 * n_slots)
    choices = np.column_stack([columns[n_dense:].reshape(n_slots, 5), np.full(n_slots, n_columns)])
    codes = np.take_along_axis(choices, rng.integers(0, 6, (n_slots, n_rows)), axis=1).astype(np.uint32)
    values = rng.standard_normal(codes.shape) if draw(st.booleans()) else None
    coded = Coded(n_columns, columns[:n_dense], rng.standard_normal((n_dense, n_rows)), codes, values)
    matrix = np.zeros((n_rows, n_columns + 1))
    matrix[:, coded.places] = coded.numbers.T
    np.put_along_axis(matrix, codes.T.astype(int), 1.0 if values is None else values.T, axis=1)
    return coded, matrix[:, :-1], rng


@given(matrices())
@settings(max_examples=40, deadline=None, derandomize=True)
def test_operations(case):
    coded, X, rng = case
    (n, p), close = X.shape, {"rtol": 1e-10, "atol": 1e-10}
    rows, kept = rng.integers(0, n, 5), np.sort(rng.permutation(p)[: p // 2])
    origin, weights = rng.standard_normal(p) * (rng.random(p) < 0.3), rng.standard_normal(n)
    assert_array_equal(coded.toarray(), X)
    assert_array_equal(coded.tocsr().toarray(), X)
    assert_array_equal(coded[rows].toarray(), X[rows])
    assert_array_equal(coded.only(kept).toarray(), X[:, kept])
    assert_array_equal(coded.shifted(origin).toarray(), X - origin)
    coef, values, Z = (
        rng.standard_normal((2, p)),
        rng.standard_normal((2, n)),
        np.column_stack([np.ones(n), X]),
    )
    for compiled in (True, False):
        assert_allclose(coded.combine(coef, compiled), coef @ X.T, **close)
    assert_allclose(coded.sums(values), values @ X, **close)
    assert_allclose(coded.bordered_products(weights), Z.T * weights @ Z, **close)
    inner = np.cov(rng.standard_normal((p + 1, 4)))
    assert_allclose(coded.quadratic(inner), np.einsum("ij,jk,ik->i", Z, inner, Z), **close)
