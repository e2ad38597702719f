"""Penalised least squares on the columns, for what no Cholesky factor can do.

That is groups, powers other than one, and active sets of thousands. Sweeps of coordinate descent, in
random order, find which groups are non-zero. The objective is smooth on those, so a Newton step, by
conjugate gradients, then does what sweeps do slowly on correlated columns. A step is kept only if it
lowers the objective, and the solver stops only when a sweep moves nothing.
"""

from typing import Any

import numpy as np

from betahat.core.arrays import EPSILON, Indices, Vector, column_squares
from betahat.core.columns import Columns
from betahat.core.threads import checkpoint
from betahat.solvers.compile import kernel
from betahat.solvers.penalty import Penalty

TOLERANCE = 1e-10  # of the penalty
MOST_ROUNDS = 1000
WORK_PER_CALL = 5e8  # multiplications between two chances to interrupt


class Descent:
    """The solver for some columns, in which each group's are consecutive."""

    def __init__(self, columns: Columns, penalty: Penalty) -> None:
        self.penalty, self.offsets, self.constant = penalty, columns.offsets, columns.constant
        values = columns.values
        if columns.is_sparse:
            self.storage = (values.data, values.indices.astype(np.uint32), values.indptr.astype(np.intp))
            self.diagonal = np.maximum(values.power(2).sum(axis=1) - columns.offsets**2, 0.0)
        else:
            self.storage = (values.ravel(), None, np.arange(len(values) + 1) * values.shape[1])
            self.diagonal = column_squares(values.T)
        sizes = np.ones(len(columns), np.intp) if penalty.groups is None else np.bincount(penalty.groups)
        self.starts = np.append(0, sizes.cumsum())
        self.columns, self.rng = columns, np.random.default_rng(0)

    def solve(
        self, response: Vector, point: int, start: Vector, tolerance: float = TOLERANCE
    ) -> tuple[Vector, bool]:
        """The solution at one point of the penalty, and whether it converged."""
        penalty, beta = self.penalty, np.clip(start, self.penalty.lower, self.penalty.upper)
        if not len(beta):
            return beta, True
        strengths, ridges = penalty.strength[point] * penalty.factor, penalty.ridge[point] * penalty.factor
        terms = (self.starts, strengths, ridges, float(penalty.q))
        matrix = (*self.storage, self.offsets)
        longest = np.sqrt(self.diagonal.max())
        most_steps = int(min(200, 30 + WORK_PER_CALL / (1 + len(self.storage[0]))))
        residual = response - self.columns.combine(beta[None])[0]
        for _ in range(MOST_ROUNDS):
            checkpoint()
            typical = np.abs(beta).max()
            steepness = typical ** (penalty.q - 1) if typical else float(penalty.q == 1)
            slope = penalty.strength[point] * steepness + penalty.ridge[point] * typical
            size = np.linalg.norm(response) + np.abs(beta) @ np.sqrt(self.diagonal)
            allowed = tolerance * slope + 8 * EPSILON * longest * size
            for _ in range(3):
                order = self.rng.permutation(len(strengths))
                moved, changes = _sweep(
                    *matrix,
                    self.constant,
                    *terms,
                    self.diagonal,
                    penalty.lower,
                    penalty.upper,
                    order,
                    beta,
                    residual,
                )
                if moved <= allowed:
                    return beta, True
                if changes <= len(strengths) // 200:
                    break
            goal = max(allowed / 4, moved * (0.03 if changes else 1e-4))
            step = _newton_step(
                *matrix,
                self.constant,
                *terms,
                self.diagonal,
                penalty.lower,
                penalty.upper,
                beta,
                residual,
                goal,
                most_steps,
            )
            beta, residual = self._line_search(beta, step, residual, strengths, ridges)
        return beta, False

    def _line_search(
        self, beta: Vector, step: Vector, residual: Vector, strengths: Vector, ridges: Vector
    ) -> tuple[Vector, Vector]:
        """Go along the step, stopping at zero any group that it would carry through zero."""
        sizes, q = np.diff(self.starts), self.penalty.q
        squares = np.add.reduceat(beta**2, self.starts[:-1])
        for share in (1.0, 0.4, 0.1, 0.02, 0.003):
            trial = np.clip(beta + share * step, self.penalty.lower, self.penalty.upper)
            crossed = (np.add.reduceat(trial * beta, self.starts[:-1]) < 0) & (strengths > 0)
            trial[crossed.repeat(sizes)] = 0.0
            change = self.columns.combine((trial - beta)[None])[0]
            # Differences are formed before sums, since near the solution the gain is far below rounding.
            growth = np.add.reduceat((trial - beta) * (trial + beta), self.starts[:-1])
            with np.errstate(divide="ignore"):
                relative = np.expm1(q / 2 * np.log1p(np.maximum(growth / (squares + (squares == 0)), -1.0)))
            cost = strengths @ (squares ** (q / 2) * relative) / q + ridges @ growth / 2
            if cost + change @ (change / 2 - residual) < 0:
                return trial, residual - change
        return beta, residual


@kernel(reorder=True)
def _dot(values: Vector, rows: Any, ends: Indices, j: int, vector: Vector) -> float:
    column, total = values[ends[j] : ends[j + 1]], 0.0
    if rows is None:
        for i in range(len(column)):
            total += column[i] * vector[i]
    else:
        places = rows[ends[j] : ends[j + 1]]
        for i in range(len(column)):
            total += column[i] * vector[places[i]]
    return total


@kernel(reorder=True)
def _add(values: Vector, rows: Any, ends: Indices, j: int, multiple: float, vector: Vector) -> None:
    column = values[ends[j] : ends[j + 1]]
    if rows is None:
        for i in range(len(column)):
            vector[i] += multiple * column[i]
    else:
        places = rows[ends[j] : ends[j + 1]]
        for i in range(len(column)):
            vector[places[i]] += multiple * column[i]


@kernel(reorder=True)
def _inner(a: Vector, b: Vector) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@kernel
def shrink(pull: float, curvature: float, strength: float, q: float) -> float:
    """The global minimiser over t >= 0 of curvature t^2 / 2 - pull t + strength t^q / q."""
    if q == 1 or strength == 0 or pull == 0:
        return max(pull - strength, 0.0) / curvature
    if q < 1:  # the minimum jumps from zero to `jump` when the pull passes its threshold
        jump = (2 * strength * (1 - q) / (q * curvature)) ** (1 / (2 - q))
        if pull <= curvature * jump + strength * jump ** (q - 1):
            return 0.0
    # The slope is convex in log t, so Newton's method there descends to its largest root from above.
    log_t = np.log(pull / curvature)
    if q > 1:
        log_t = min(log_t, np.log(pull / strength) / (q - 1))
    for _ in range(100):
        quadratic, power = curvature * np.exp(log_t), strength * np.exp((q - 1) * log_t)
        step = (quadratic + power - pull) / (quadratic + (q - 1) * power)
        log_t -= step
        if not step > 1e-9:
            break
    return float(np.exp(log_t)) if log_t > -300 else 0.0


@kernel(reorder=True)
def _sweep(
    values: Vector,
    rows: Any,
    ends: Indices,
    offsets: Vector,
    constant: Vector,
    starts: Indices,
    strengths: Vector,
    ridges: Vector,
    q: float,
    diagonal: Vector,
    lower: Vector,
    upper: Vector,
    order: Indices,
    beta: Vector,
    residual: Vector,
) -> tuple[float, int]:
    """Minimise over each group in turn, exactly for one column and by a majorising step for several.

    Returns the largest move, in units of the gradient, and how many groups left or reached zero. The
    residual is kept only up to a multiple of `constant`, to which every centred column is orthogonal.
    """
    along, moved, changes = _inner(constant, residual), 0.0, 0
    target = np.empty(len(beta))
    for group in order:
        first, last = starts[group], starts[group + 1]
        curvature, pull, was = 0.0, 0.0, 0.0
        for j in range(first, last):
            curvature += diagonal[j]
        if curvature == 0:
            continue
        for j in range(first, last):
            target[j] = _dot(values, rows, ends, j, residual) - offsets[j] * along + curvature * beta[j]
            pull += target[j] ** 2
            was += beta[j] ** 2
        pull = np.sqrt(pull)
        length = shrink(pull, curvature + ridges[group], strengths[group], q)
        changes += (was == 0) != (length == 0)
        for j in range(first, last):
            new = min(max(target[j] * length / pull, lower[j]), upper[j]) if length else 0.0
            if new != beta[j]:
                _add(values, rows, ends, j, beta[j] - new, residual)
                along += (beta[j] - new) * offsets[j]
                moved = max(moved, (curvature + ridges[group]) * abs(new - beta[j]))
                beta[j] = new
    return moved, changes


@kernel(reorder=True)
def _newton_step(
    values: Vector,
    rows: Any,
    ends: Indices,
    offsets: Vector,
    constant: Vector,
    starts: Indices,
    strengths: Vector,
    ridges: Vector,
    q: float,
    diagonal: Vector,
    lower: Vector,
    upper: Vector,
    beta: Vector,
    residual: Vector,
    goal: float,
    most_steps: int,
) -> Vector:
    """Conjugate gradients on the non-zero groups, until no gradient is above `goal`.

    A group's penalty has the Hessian `across` I + `radial` bb'. That, plus the diagonal of the Gram
    matrix, preconditions: a short group is far stiffer across its direction than along it.
    """
    n_columns, n_groups = len(beta), len(strengths)
    step, unmet, inverse = np.zeros(n_columns), np.zeros(n_columns), np.zeros(n_columns)
    direction, image, fitted = np.zeros(n_columns), np.zeros(n_columns), np.zeros(len(residual))
    across, radial, easing = np.zeros(n_groups), np.zeros(n_groups), np.zeros(n_groups)
    active, n_active, along = starts.copy(), 0, _inner(constant, residual)
    for group in range(n_groups):
        first, last = starts[group], starts[group + 1]
        square = _inner(beta[first:last], beta[first:last])
        if square < 1e-280:
            continue
        active[n_active] = group
        n_active += 1
        slope, spread = strengths[group] * square ** (q / 2 - 1), 0.0
        across[group] = ridges[group] + (slope if last - first > 1 else (q - 1) * slope)
        for j in range(first, last):
            if lower[j] < beta[j] < upper[j] and diagonal[j] > 0:
                unmet[j] = _dot(values, rows, ends, j, residual) - offsets[j] * along
                unmet[j] -= (slope + ridges[group]) * beta[j]
                inverse[j] = 1 / (diagonal[j] + max(across[group], 0.0))
                spread += beta[j] ** 2 * inverse[j] * (diagonal[j] + ridges[group])
        if last - first > 1 and spread > 0:
            radial[group], easing[group] = -slope / square, slope / spread  # by Sherman and Morrison

    previous = np.inf
    for _ in range(most_steps):
        progress, worst, along = 0.0, 0.0, 0.0
        for group in active[:n_active]:
            outward = 0.0
            for j in range(starts[group], starts[group + 1]):
                outward += beta[j] * inverse[j] * unmet[j]
            for j in range(starts[group], starts[group + 1]):
                image[j] = inverse[j] * (unmet[j] + easing[group] * outward * beta[j])
                progress += unmet[j] * image[j]
                worst = max(worst, abs(unmet[j]))
        if worst <= goal:
            break
        for i in range(len(fitted)):
            fitted[i] = 0.0
        for group in active[:n_active]:
            for j in range(starts[group], starts[group + 1]):
                direction[j] = image[j] + progress / previous * direction[j]
                _add(values, rows, ends, j, direction[j], fitted)
                along += direction[j] * offsets[j]
        curvature = 0.0
        for group in active[:n_active][::-1]:  # backwards, so as to start with what is in the cache
            outward = 0.0
            for j in range(starts[group], starts[group + 1]):
                outward += radial[group] * beta[j] * direction[j]
            for j in range(starts[group], starts[group + 1]):
                if inverse[j]:
                    image[j] = _dot(values, rows, ends, j, fitted) - offsets[j] * along
                    image[j] += across[group] * direction[j] + outward * beta[j]
                    curvature += direction[j] * image[j]
        if not curvature > 1e-15 * progress:
            break
        for j in range(n_columns):
            step[j] += progress / curvature * direction[j]
            unmet[j] -= progress / curvature * image[j]
        previous = progress
    return step
