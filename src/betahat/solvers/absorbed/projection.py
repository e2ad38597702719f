"""The residuals of some columns on all the factors, which by Frisch and Waugh's theorem give the slopes.

When to stop. Let a column have length one, let r be the residual of the Schur complement's equations scaled
by its diagonal, and m the least nonzero eigenvalue of that scaled matrix. The result is then wrong by a
vector of length at most |r| / sqrt(m). That vector is a sum of effects, so it is orthogonal to every true
result, and the cross-products that give the slopes are wrong by at most |r|^2 / m. With |r| under 1e-12,
that is under 1e-10 for any m over 1e-14. A chain of a million levels, the worst way to connect them, has
m near 5e-12. The size of the last step, by contrast, bounds nothing.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from betahat.core.arrays import EPSILON, Indices, Mask, Matrix, Vector, slices
from betahat.core.compile import kernel
from betahat.core.threads import Result, parallel_map, workers
from betahat.solvers.absorbed.schur import LANES, Schur
from betahat.solvers.absorbed.structure import Structure

TOLERANCE = 1e-12
MOST_SHRINKAGE = 16  # a column that shrinks by more goes round again, so that errors are relative to the rest
ROUNDING = 64 * EPSILON  # of a column's original length: what is left of one that the factors determine
OF_MEAN = 16 * EPSILON  # the same, of its distance from zero
LEFT_OVER = 1e-8  # of a result's length: what may remain of a combination that they determine


@dataclass(frozen=True)
class Demeaned:
    effects: Matrix  # levels x columns: one solution among many
    lengths: Vector  # of the columns as they were given, roughly
    noise: Vector  # the length below which a column's part in a combination cannot be told from zero
    converged: bool


class Projection:
    """For one set of weights. Another set can use the same structure."""

    def __init__(self, structure: Structure, weights: Vector | None = None, damping: float = 0.0) -> None:
        self.structure = structure
        self.weights = np.zeros(0) if weights is None else np.ascontiguousarray(weights)
        n_cells = structure.codes.shape[1]
        self.cell_weights = np.bincount(structure.cell_of_row, weights, n_cells).astype(np.float64)
        self.schur = Schur(structure, self.cell_weights, damping)

    def demean(self, values: Matrix) -> Demeaned:
        """Replace each row of `values` (columns x rows) by its residuals: zeros, if it is determined."""
        parts = _in_lanes(self._demean, values)
        return Demeaned(
            np.hstack([part.effects for part in parts]),
            np.concatenate([part.lengths for part in parts]),
            np.concatenate([part.noise for part in parts]),
            all(part.converged for part in parts),
        )

    def improve(self, values: Matrix, tolerance: float) -> tuple[Matrix, bool]:
        """Subtract the fits from rows that are nearly residuals already. Returns the effects, and success."""

        def of_lanes(some: Matrix) -> tuple[Matrix, Mask]:
            cells, origin = self.structure.cell_of_row, np.zeros(LANES)
            means = np.zeros((len(self.cell_weights), LANES))
            lengths = _cell_means(cells, self.weights, self.cell_weights, some, origin, means)
            # A few great residuals must not loosen the demands on the rest.
            effects, converged = self._fit(means, tolerance * np.minimum(lengths, scale))
            _subtract(cells, self.weights, means, some, origin)
            return effects[:, : len(some)], converged

        scale = np.sqrt(self.cell_weights.sum())
        effects, converged = zip(*_in_lanes(of_lanes, values), strict=True)
        return np.hstack(effects), bool(np.all(converged))

    def _fit(self, means: Matrix, limits: Vector) -> tuple[Matrix, Mask]:
        """The effects for these means in the cells, which become their fits; and which lanes converged."""
        structure, schur, effects = self.structure, self.schur, np.zeros((self.structure.n_levels, LANES))
        effects[schur.levels], converged = schur.solve(schur.right_side(means), limits**2)
        _complete(structure.bounds, structure.codes, structure.largest, self.cell_weights, means, effects)
        return effects, converged

    @np.errstate(over="ignore", invalid="ignore")  # the lengths show the caller any value that is too large
    def _demean(self, values: Matrix) -> Demeaned:
        structure, width = self.structure, len(values)
        effects, cells, rounding = np.zeros((structure.n_levels, LANES)), structure.cell_of_row, None
        origin = np.pad(values[:, 0], (0, LANES - width))  # so that a large mean costs no digits
        effects[slice(*structure.starts[:2])] = origin
        while True:
            means = np.zeros((len(self.cell_weights), LANES))
            before = _cell_means(cells, self.weights, self.cell_weights, values, origin, means)
            if rounding is None:
                distances = np.abs(origin) * np.sqrt(self.cell_weights.sum())
                lengths, rounding = before + distances, ROUNDING * before + OF_MEAN * distances
            step, converged = self._fit(means, TOLERANCE * np.maximum(before, rounding))
            after = _subtract(cells, self.weights, means, values, origin)
            effects, origin = effects + step, np.zeros(LANES)
            if not (converged.all() and ((after > rounding) & (MOST_SHRINKAGE * after < before)).any()):
                break
        values[(after <= rounding)[:width]] = 0.0
        noise = rounding + LEFT_OVER * after
        return Demeaned(effects[:, :width], lengths[:width], noise[:width], bool(converged.all()))


def _in_lanes(function: Callable[[Matrix], Result], values: Matrix) -> list[Result]:
    """Apply it to a few of the rows at a time, on all the threads."""
    shares = slices(len(values), min(LANES, -(-len(values) // workers())))
    return parallel_map(lambda share: function(values[share]), shares, 10 * values.shape[1])


@kernel
def _cell_means(
    cells: Indices, weights: Vector, totals: Vector, values: Matrix, origin: Vector, means: Matrix
) -> Vector:
    """Fill in the means, and return the length of each column. No weights stand for ones."""
    squares = np.zeros(LANES)
    for row in range(len(cells)):
        cell, weight = np.uint64(cells[row]), weights[row] if len(weights) else 1.0
        for k in range(LANES):
            if k < len(values):
                value = values[k, row] - origin[k]
                means[cell, k] += weight * value
                squares[k] += weight * value * value
    for place, total in enumerate(totals):
        for k in range(LANES):
            means[place, k] /= total
    return np.sqrt(squares)


@kernel
def _complete(
    bounds: Indices, codes: Indices, largest: int, weights: Vector, means: Matrix, effects: Matrix
) -> None:
    """Fill in the effects of the largest factor, given the others'. The cells' means become their fits."""
    sums = np.zeros(LANES)
    for group in range(len(bounds) - 1):
        sums[:], total = 0.0, 0.0
        for cell in range(bounds[group], bounds[group + 1]):
            total += weights[cell]
            for k in range(LANES):
                fit = 0.0
                for factor in range(len(codes)):
                    if factor != largest:
                        fit += effects[np.uint64(codes[factor, cell]), k]
                sums[k] += weights[cell] * (means[cell, k] - fit)
                means[cell, k] = fit
        for cell in range(bounds[group], bounds[group + 1]):
            for k in range(LANES):
                effects[codes[largest, cell], k] = own = sums[k] / total
                means[cell, k] += own


@kernel
def _subtract(cells: Indices, weights: Vector, fits: Matrix, values: Matrix, origin: Vector) -> Vector:
    """Returns the length of what is left of each column."""
    squares = np.zeros(LANES)
    for row in range(len(cells)):
        cell, weight = np.uint64(cells[row]), weights[row] if len(weights) else 1.0
        for k in range(LANES):
            if k < len(values):
                values[k, row] = value = values[k, row] - origin[k] - fits[cell, k]
                squares[k] += weight * value * value
    return np.sqrt(squares)
