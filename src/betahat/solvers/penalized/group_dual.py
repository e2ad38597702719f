"""The group lasso on many columns, by Newton's method on the residual.

The residual r is the point nearest y at which no |X_g'r| exceeds its group's bound. With a multiplier
m_g >= 0 for each bound, b_g = m_g X_g'r and K r = y, where K = I + sum m_g X_g X_g'. So there is
one unknown for each row and each group, however many columns there are. K changes slowly along a path:
one factor, in float32, serves several points, and Anderson's extrapolation makes up for its age. A point
is accepted on the true equations in float64, so the factor can slow the method but cannot bias it.
"""

import numpy as np
from scipy.linalg import blas, lapack

from betahat.core.arrays import Indices, Mask, Matrix, Vector, column_squares, slices
from betahat.core.compile import kernel
from betahat.core.threads import checkpoint
from betahat.sample.columns import Columns
from betahat.solvers.penalized.penalty import Penalty
from betahat.solvers.penalized.working_set import extrapolate, padded

TOLERANCE = 8e-10  # of the penalty
NEAR = 0.98  # a step may bring in the groups that are this near their bound
MOST_ROUNDS = 12
MOST_STEPS = 25  # in a round
ROUGH = 1e6  # times the tolerance: here the equations are evaluated in float64, and then only their changes
FRESH_STEPS = 7  # what a point takes with a new factor
ROWS_PER_STEP = 40  # K is factorised again once a step has been wasted for every so many rows


class GroupDual:
    """The solver for one path, on a working set that may grow between points."""

    def __init__(self, response: Vector) -> None:
        self.response = response
        self.known: dict[int, Vector] = {}  # the residual over the strength, then the multipliers times it
        self.whitener: Matrix = np.zeros((0, 0), dtype=np.float32)  # the inverse of K's factor
        self.mass = 0.0  # the sum of the multipliers in that K
        self.wasted = np.inf  # steps that a newer factor would have saved
        self.rough: Matrix = np.zeros((0, len(response)), dtype=np.float32)  # the columns, with room to spare
        self.values: Matrix = np.zeros((0, len(response)))
        self.longest = 0.0

    @staticmethod
    def suits(columns: Columns, penalty: Penalty) -> bool:
        """Whether it applies, and a factor the size of the rows is cheaper than iterating on the columns."""
        if penalty.groups is None or columns.is_sparse or penalty.ridge.any() or penalty.is_bounded:
            return False
        n_columns, n_rows = columns.values.shape
        penalised = penalty.factor.all() and penalty.strength.all()
        return bool(penalised and 30 <= n_rows <= min(3 * n_columns, 3000))

    @np.errstate(all="ignore")  # what float32 cannot hold ends in None
    def solve(self, columns: Columns, penalty: Penalty, point: int, start: Vector) -> Vector | None:
        """The solution at one point, or None if Newton's method does not reach it."""
        if len(columns) > len(self.values):
            self._grow(columns.values, penalty)
        strength, n_rows = penalty.strength[point], len(self.response)
        self.bounds, self.allowed = strength * penalty.factor, TOLERANCE * strength
        units, every = np.append(np.full(n_rows, strength), 1 / self.bounds), np.arange(len(self.sizes))
        self.residual, self.multipliers = np.split(self._guess(point, start, strength) * units, [n_rows])
        self._evaluate(self.rough, every)
        for _ in range(MOST_ROUNDS):
            checkpoint()
            if ROWS_PER_STEP * self.wasted > n_rows and not self._factorise():
                break
            self._iterate(((self.multipliers > 0) | (self.lengths > NEAR * self.bounds)).nonzero()[0])
            error = self._evaluate(self.values, every)
            if error <= self.allowed:
                self.known[point] = np.append(self.residual, self.multipliers) / units
                return self.coef
            if not np.isfinite(error):
                break
        self.wasted = np.inf
        return None

    def _grow(self, values: Matrix, penalty: Penalty) -> None:
        assert penalty.groups is not None
        known, old = len(self.values), self.rough
        if len(old) < len(values):
            self.rough = np.empty((3 * len(values) // 2, values.shape[1]), dtype=np.float32)
            self.rough[:known] = old[:known]
        self.rough[known : len(values)] = values[known:]
        self.longest = max(self.longest, np.sqrt(column_squares(values[known:].T).max()))
        self.values, self.sizes = values, np.bincount(penalty.groups)
        self.starts = np.append(0, self.sizes.cumsum())

    def _guess(self, point: int, start: Vector, strength: float) -> Vector:
        size = len(self.response) + len(self.sizes)
        here, last, before = (self.known.get(point - back) for back in range(3))
        if here is not None:
            return padded(here, size)
        if last is None:
            lengths = np.sqrt(np.add.reduceat(start**2, self.starts[:-1]))
            return np.append((self.response - start @ self.values) / strength, lengths)
        guess = extrapolate([padded(known, size) for known in (before, last) if known is not None])
        guess[len(self.response) :] = np.maximum(guess[len(self.response) :], 0.0)
        return guess

    def _evaluate(self, values: Matrix, groups: Indices, change: Vector | None = None) -> float:
        """Find X'r, its lengths, b and y - K r: afresh, or from the change in r since the last time.

        Returns a bound on how far the gradient of any column in these groups is from optimal.
        """
        if change is None:
            self.correlations, self.coef = np.zeros((2, len(self.values)))
            change, self.unmet, self.lengths = self.residual, self.response, np.zeros(len(self.sizes))
        fitted = np.zeros(len(change), dtype=values.dtype)
        state = (self.multipliers, self.bounds, self.correlations, self.lengths, self.coef)
        excess = _pass(values, self.starts, groups, change.astype(values.dtype), fitted, *state)
        self.unmet = self.unmet - change - fitted
        return float(self.longest * np.sqrt(self.unmet @ self.unmet) + excess)

    def _factorise(self) -> bool:
        roots = np.sqrt(self.multipliers, dtype=np.float32).repeat(self.sizes)
        used, products = roots.nonzero()[0], np.eye(len(self.response), dtype=np.float32, order="F")
        for run in slices(len(used), 256):
            checkpoint()
            scaled = self.rough[used[run]] * roots[used[run], None]
            products = blas.ssyrk(1.0, scaled.T, 1.0, products, lower=True, overwrite_c=True)
        factor, failed = lapack.spotrf(products, lower=True, overwrite_a=True)
        self.whitener = lapack.strtri(factor, lower=True, overwrite_c=True)[0]
        self.mass, self.wasted = self.multipliers.sum(), 0
        return not failed

    def _iterate(self, groups: Indices) -> None:
        """Steps from one linearisation, for as long as they gain."""
        n_rows, bounds, lengths = len(self.residual), self.bounds[groups], self.lengths + (self.lengths == 0)
        normals = np.zeros((len(groups), n_rows), dtype=np.float32)  # the gradient of each |X_g'r|
        directions = (self.correlations / lengths.repeat(self.sizes)).astype(np.float32)
        _combine_within(self.rough, self.starts, groups, directions, normals)
        aged = (1 + self.longest**2 * self.mass) / (1 + self.longest**2 * self.multipliers.sum())
        model = _Linearised(self.whitener, float(np.sqrt(aged)), normals, lengths[groups])
        targets, moves = np.empty((MOST_STEPS, n_rows + len(groups))), np.empty((MOST_STEPS, 2 * n_rows))
        products, first, least = np.empty((MOST_STEPS, MOST_STEPS)), 0, np.inf
        error, is_rough = np.inf, True
        for count in range(MOST_STEPS):
            free = model.free
            step, targets[count, n_rows:], moves[count] = model.step(
                self.unmet, self.lengths[groups] - bounds, self.multipliers[groups]
            )
            targets[count, :n_rows] = self.residual + step
            products[count, : count + 1] = products[: count + 1, count] = moves[: count + 1] @ moves[count]
            if not products[count, count] < 2 * least:
                break
            least, first = min(least, products[count, count]), first if model.free is free else count
            recent = slice(first, count + 1)
            mixed = targets[count] + _anderson(products[recent, recent]) @ (targets[recent] - targets[count])
            change, self.residual = mixed[:n_rows] - self.residual, mixed[:n_rows]
            self.multipliers[groups] = np.maximum(mixed[n_rows:], 0.0)
            if is_rough and error <= ROUGH * self.allowed:
                error, first, least, is_rough = self._evaluate(self.values, groups), count + 1, np.inf, False
            else:
                error = self._evaluate(self.rough, groups, change)
            if error <= 0.9 * self.allowed and not is_rough:
                self.wasted += max(count - FRESH_STEPS, 0)
                return
        self.wasted = np.inf


class _Linearised:
    """Newton's equations, in coordinates where K is the identity.

    Eliminating the residual leaves a quadratic in the multipliers, to be minimised where they are not
    negative. That is done by block pivoting, and the factor is kept while the same ones stay free.
    """

    def __init__(self, whitener: Matrix, scale: float, normals: Matrix, lengths: Vector) -> None:
        self.whitener, self.scale, self.lengths = whitener, scale, lengths
        self.normals = blas.strmm(self.scale, whitener, normals.T, lower=True, overwrite_b=True).T
        self.hessian = (self.normals @ self.normals.T).astype(np.float64)
        self.hessian.flat[:: len(lengths) + 1] *= 1 + 1e-5  # groups may be dependent
        self.free: Mask = np.zeros(len(lengths), dtype=bool)
        self.factor: Matrix | None = None

    def step(self, unmet: Vector, excess: Vector, multipliers: Vector) -> tuple[Vector, Vector, Vector]:
        """The change in the residual, the new multipliers, and the move in units that weigh both alike."""
        whitened = self.whitener @ (self.scale * unmet).astype(np.float32)
        descent, weights = excess + self.normals @ whitened, multipliers * self.lengths
        if self.factor is None:
            self._release((weights > 0) | (descent > 0))
        for _ in range(8):
            free = self.free
            change = np.where(free, 0.0, -weights)
            force = descent - self.hessian @ change if change.any() else descent
            if free.any():
                change[free] = lapack.dpotrs(self.factor, force[free], lower=True)[0]
            explained = change.astype(np.float32) @ self.normals
            wanted = np.where(free, weights + change, descent - self.normals @ explained) > 0
            if (wanted == free).all():
                break
            self._release(wanted)
        rest = whitened - explained
        new = np.maximum(weights + change, 0.0) / self.lengths
        return self.scale * (rest @ self.whitener), new, np.concatenate([rest, explained])

    def _release(self, free: Mask) -> None:
        self.free, block = free, self.hessian[free][:, free]
        self.factor = lapack.dpotrf(block.T, lower=True, clean=False, overwrite_a=True)[0]


def _anderson(products: Matrix) -> Vector:
    """The weights, summing to one, of the shortest combination of the moves that have these products."""
    units = 1 / np.sqrt(products.diagonal() + 1e-300)
    weights = units * lapack.dposv(products * units * units[:, None] + 1e-8 * np.eye(len(units)), units)[1]
    return np.asarray(weights / weights.sum())


@kernel(reorder=True)
def _pass(
    values: Matrix,
    starts: Indices,
    groups: Indices,
    change: Vector,
    fitted: Vector,
    multipliers: Vector,
    bounds: Vector,
    correlations: Vector,
    lengths: Vector,
    coef: Vector,
) -> float:
    """Takes columns in pairs, reading each once for both of its products. Returns the worst bound's error."""
    real, worst = values.dtype.type, 0.0
    for group in groups:
        last, multiplier, square = starts[group + 1], multipliers[group], 0.0
        for j in range(starts[group], last, 2):
            k = min(j + 1, last - 1)
            a, b, along_a, along_b = values[j], values[k], real(0), real(0)
            for i in range(len(change)):
                along_a += a[i] * change[i]
                along_b += b[i] * change[i]
            correlations[j], correlations[k] = correlations[j] + along_a, correlations[k] + along_b
            square += correlations[j] ** 2 + (k - j) * correlations[k] ** 2
            along_a = real(multiplier * correlations[j] - coef[j])
            along_b = real((k - j) * (multiplier * correlations[k] - coef[k]))
            coef[j], coef[k] = multiplier * correlations[j], multiplier * correlations[k]
            if along_a or along_b:
                for i in range(len(fitted)):
                    fitted[i] += along_a * a[i] + along_b * b[i]
        lengths[group] = np.sqrt(square)
        excess = lengths[group] - bounds[group]
        worst = max(worst, abs(excess) if multiplier else excess)
    return worst


@kernel(reorder=True)
def _combine_within(values: Matrix, starts: Indices, groups: Indices, coef: Matrix, sums: Matrix) -> None:
    for k, group in enumerate(groups):
        total = sums[k]
        for j in range(starts[group], starts[group + 1]):
            column, share = values[j], coef[j]
            for i in range(len(total)):
                total[i] += share * column[i]
