"""The normal equations of the other factors, once the largest has been removed by its means.

Their matrix is the Schur complement S = D'W(I - P)D, where D is their dummies and P takes those means. It
is applied a cell at a time, and solved by preconditioned conjugate gradients.
"""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from betahat.core.arrays import Indices, Mask, Matrix, Vector, ratio
from betahat.core.compile import kernel
from betahat.core.lazy import lazy
from betahat.core.threads import checkpoint
from betahat.solvers.absorbed.structure import Codes, Structure

LANES = 4  # columns are taken so many at a time, which lets the compiler unroll the loops over them
PLAIN_STEPS, FACTORISED_STEPS, MOST_STEPS = 150, 100, 10_000
MOST_ENTRIES, MOST_FACTORING = 3e7, 2e10


class Schur:
    """Its unknowns are the levels of the other factors, numbered without those of the largest.

    `damping` adds that share of each level's weight to the diagonal. S is singular, so where weights differ
    by many powers of ten, the rounding of a heavy level could otherwise move the light ones without bound.
    """

    def __init__(self, structure: Structure, cell_weights: Vector, damping: float = 0.0) -> None:
        self.levels, self.bounds, self.codes, self.cells = structure.movers
        self.weights = cell_weights.take(self.cells)
        self.diagonal = np.zeros(len(self.levels))
        for factor in self.codes:
            _add_diagonal(self.bounds, factor, self.weights, self.diagonal)
        self.origins, self.ridge = _heaviest(self.bounds, self.weights), np.zeros(len(self.levels))
        for factor in self.codes if damping else ():
            self.ridge += damping * np.bincount(factor, self.weights, len(self.levels))
        self.diagonal += self.ridge

    def right_side(self, cell_means: Matrix) -> Matrix:
        """D'W(I - P)x, for columns x with these means in the cells."""
        result = np.zeros((len(self.levels), LANES))
        if self.codes:
            _scatter(self.bounds, self.origins, self.codes, self.weights, (self.cells,), cell_means, result)
        return result

    def times(self, effects: Matrix) -> Matrix:
        result = self.ridge[:, None] * effects if self.ridge.any() else np.zeros_like(effects)
        _scatter(self.bounds, self.origins, self.codes, self.weights, self.codes, effects, result)
        return result

    def solve(self, right_side: Matrix, limits: Vector) -> tuple[Matrix, Mask]:
        """The effects, and whether each column's r' diag(S)^-1 r came within its limit, for residuals r.

        The diagonal is the preconditioner. Where that is slow the levels are poorly connected, which is
        just when a sparse factorisation tends to be cheap, and then that takes over.
        """
        inverse = ratio(1.0, self.diagonal)[:, None].repeat(LANES, axis=1)
        effects, residual, factorised = np.zeros_like(right_side), right_side.copy(), None
        direction, previous = np.zeros_like(effects), np.zeros(LANES)
        for step in range(MOST_STEPS):
            checkpoint()
            preconditioned = inverse * residual
            if not (is_open := (size := _dots(residual, preconditioned)) > limits).any():
                break
            if step == PLAIN_STEPS and (factorised := self._factorised):
                previous = np.zeros(LANES)
            if factorised and step == PLAIN_STEPS + FACTORISED_STEPS:
                break
            if factorised:
                # Nearly the pseudo-inverse. One solve would magnify the rounding in the null space of S.
                preconditioned = factorised(product := self.times(solved := factorised(residual)))
                size = _dots(solved, product)
            direction = preconditioned + ratio(size, previous) * is_open * direction
            product, previous = self.times(direction), size
            length = ratio(size, _dots(direction, product)) * is_open
            effects += length * direction
            residual -= length * product
        return effects, _dots(residual, inverse * residual) <= limits

    @lazy
    def _factorised(self) -> Callable[[Matrix], Matrix] | None:
        """Solves with nearly S. None if the envelope of S shows that factorising it could be costly."""
        from scipy.sparse.csgraph import reverse_cuthill_mckee
        from scipy.sparse.linalg import splu

        bounds, (n_factors, n_cells) = self.bounds.astype(np.intp), (len(self.codes), len(self.cells))
        starts = n_factors * np.arange(n_cells + 1)
        entries = (np.ones(starts[-1]), np.column_stack(self.codes).ravel().astype(np.intp), starts)
        dummies = sparse.csr_array(entries, shape=(n_cells, len(self.levels)))
        sums = sparse.csr_array((self.weights, np.arange(n_cells), bounds)) @ dummies
        if np.square(np.diff(sums.indptr), dtype=np.float64).sum() > MOST_ENTRIES:
            return None
        totals, is_used = np.add.reduceat(self.weights, bounds[:-1]), self.diagonal > 0
        matrix = (dummies.T * self.weights) @ dummies - (sums.T / totals) @ sums
        matrix = sparse.csr_array(matrix[is_used][:, is_used])
        matrix.setdiag(self.diagonal[is_used] * (1 + 1e-10))  # S itself is singular
        # A level that meets many others, as a year does, goes last, where it fills only its own row.
        is_hub = np.diff(matrix.indptr) > 10 * np.median(np.diff(matrix.indptr))
        rest = (~is_hub).nonzero()[0]
        order = np.append(rest[reverse_cuthill_mckee(matrix[rest][:, rest], True)], is_hub.nonzero()[0])
        matrix, places = matrix[order][:, order], is_used.nonzero()[0][order]
        first = np.minimum.reduceat(matrix.indices, matrix.indptr[:-1])
        heights = (np.bincount(first, minlength=len(first)) - 1.0).cumsum()
        if heights.sum() > MOST_ENTRIES or heights @ heights > MOST_FACTORING:
            return None
        factors = splu(matrix.tocsc(), permc_spec="NATURAL", diag_pivot_thresh=0.0)

        def solve(residual: Matrix) -> Matrix:
            result = np.zeros_like(residual)
            result[places] = factors.solve(residual[places])
            return result

        return solve


def _dots(a: Matrix, b: Matrix) -> Vector:
    return np.asarray((a.T @ b).diagonal())


@kernel
def _add_diagonal(bounds: Indices, factor: Indices, weights: Vector, diagonal: Vector) -> None:
    """It is exactly zero for a level that shares no level of the largest factor with another."""
    shared = np.zeros(len(diagonal))
    for group in range(len(bounds) - 1):
        total = 0.0
        for cell in range(bounds[group], bounds[group + 1]):
            shared[factor[cell]] += weights[cell]
            total += weights[cell]
        for cell in range(bounds[group], bounds[group + 1]):
            level = factor[cell]
            diagonal[level] += shared[level] * (total - shared[level]) / total
            shared[level] = 0.0


@kernel
def _heaviest(bounds: Indices, weights: Vector) -> Indices:
    """The cell with the most weight in each level of the largest factor."""
    found = bounds[:-1].copy()
    for group, best in enumerate(found):
        for cell in range(bounds[group], bounds[group + 1]):
            best = cell if weights[cell] > weights[best] else best
        found[group] = best
    return found


@kernel
def _scatter(
    bounds: Indices,
    origins: Indices,
    codes: Codes,
    weights: Vector,
    sources: Codes,
    values: Matrix,
    result: Matrix,
) -> None:
    """Add D'W(I - P)x to the result, where x in a cell is the sum of the rows of `values` at its `sources`.

    Each x is taken from that of its level's heaviest cell, so that rounding is relative to the differences.
    Otherwise the result would stray from the range of S, and conjugate gradients from the solution.
    """
    for group in range(len(bounds) - 1):
        start, stop = bounds[group], bounds[group + 1]
        o0, o1, o2, o3 = _summed(sources, origins[group], values)
        m0 = m1 = m2 = m3 = total = 0.0
        for cell in range(start, stop):
            (x0, x1, x2, x3), w = _summed(sources, cell, values), weights[cell]
            m0, m1, m2, m3 = m0 + w * (x0 - o0), m1 + w * (x1 - o1), m2 + w * (x2 - o2), m3 + w * (x3 - o3)
            total += w
        m0, m1, m2, m3 = m0 / total, m1 / total, m2 / total, m3 / total
        for cell in range(start, stop):
            (x0, x1, x2, x3), w = _summed(sources, cell, values), weights[cell]
            for factor in range(len(codes)):
                level = codes[factor][cell]
                result[level, 0] += w * (x0 - o0 - m0)
                result[level, 1] += w * (x1 - o1 - m1)
                result[level, 2] += w * (x2 - o2 - m2)
                result[level, 3] += w * (x3 - o3 - m3)


@kernel
def _summed(sources: Codes, cell: int, values: Matrix) -> tuple[float, float, float, float]:
    """The four lanes, as scalars so that they stay in registers."""
    x0 = x1 = x2 = x3 = 0.0
    for source in range(len(sources)):
        row = sources[source][cell]
        x0, x1, x2, x3 = x0 + values[row, 0], x1 + values[row, 1], x2 + values[row, 2], x3 + values[row, 3]
    return x0, x1, x2, x3
