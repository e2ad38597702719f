"""The compiled rounds of `descent`."""

from typing import NamedTuple

import numpy as np

from betahat.core.arrays import EPSILON, Indices, Vector
from betahat.core.compile import kernel
from betahat.solvers.inner import inner


class FlatColumns(NamedTuple):
    """`Columns` as the plain arrays that a kernel can take, with their squared lengths."""

    values: Vector  # column j is stored from ends[j] to ends[j + 1]
    rows: Indices | None  # None if dense
    ends: Indices
    offsets: Vector
    constant: Vector
    diagonal: Vector


class Terms(NamedTuple):
    """The penalty at one point."""

    starts: Indices  # of each group's columns
    strengths: Vector
    ridges: Vector
    q: float
    lower: Vector
    upper: Vector


@kernel(reorder=True)
def descend(
    matrix: FlatColumns,
    terms: Terms,
    orders: Indices,
    response: Vector,
    beta: Vector,
    turns: tuple[int, int],
    limits: tuple[float, float, int],
) -> bool:
    """Some rounds of sweeps and a Newton step, on beta in place. Says whether a sweep moved nothing."""
    residual, q, (of_strength, of_ridge, most_steps) = response - _combine(matrix, beta), terms.q, limits
    for turn in range(*turns):
        typical, longest, size = 0.0, 0.0, np.sqrt(inner(response, response))
        for j in range(len(beta)):
            length = np.sqrt(matrix.diagonal[j])
            typical, longest = max(typical, abs(beta[j])), max(longest, length)
            size += abs(beta[j]) * length
        steepness = typical ** (q - 1) if typical else 1.0 * (q == 1)
        allowed = of_strength * steepness + of_ridge * typical + 8 * EPSILON * longest * size
        for sweep in range(3):
            moved, changes = _sweep(matrix, terms, orders[(3 * turn + sweep) % len(orders)], beta, residual)
            if moved <= allowed:
                return True
            if changes <= len(terms.strengths) // 200:
                break
        is_quadratic = q == 1 and len(terms.strengths) == len(beta)  # so one step can finish
        goal = max(allowed / 4, moved * (0.03 if changes else 1e-8 if is_quadratic else 1e-4))
        step = _newton_step(matrix, terms, beta, residual, goal, most_steps)
        _line_search(matrix, terms, beta, residual, step)
    return False


@kernel(reorder=True)
def _line_search(matrix: FlatColumns, terms: Terms, beta: Vector, residual: Vector, step: Vector) -> None:
    """Go along the step, stopping at zero any group that it would carry through zero."""
    starts, strengths, ridges, q, lower, upper = terms
    trial = beta.copy()
    for share in (1.0, 0.4, 0.1, 0.02, 0.003):
        cost = 0.0
        for group in range(len(strengths)):
            square, agreement, growth = 0.0, 0.0, 0.0
            for j in range(starts[group], starts[group + 1]):
                trial[j] = min(max(beta[j] + share * step[j], lower[j]), upper[j])
                square, agreement = square + beta[j] ** 2, agreement + trial[j] * beta[j]
            # Differences are formed before sums, since near the solution the gain is far below rounding.
            for j in range(starts[group], starts[group + 1]):
                trial[j] = 0.0 if agreement < 0 and strengths[group] > 0 else trial[j]
                growth += (trial[j] - beta[j]) * (trial[j] + beta[j])
            if growth:
                relative = np.expm1(q / 2 * np.log1p(max(growth / square, -1.0)))
                cost += strengths[group] * square ** (q / 2) * relative / q + ridges[group] * growth / 2
        change = _combine(matrix, trial - beta)
        if cost + inner(change, change) / 2 - inner(change, residual) < 0:
            for j in range(len(beta)):
                beta[j] = trial[j]
            residual -= change
            return


@kernel(reorder=True)
def _dot(values: Vector, rows: Indices | None, first: int, last: int, vector: Vector) -> float:
    total, start = 0.0, np.uintp(first)  # unsigned, to spare the test for a negative index
    for i in range(start, np.uintp(last)):
        total += values[i] * vector[i - start if rows is None else rows[i]]
    return total


@kernel(reorder=True)
def _add(
    values: Vector, rows: Indices | None, first: int, last: int, multiple: float, vector: Vector
) -> None:
    start = np.uintp(first)
    for i in range(start, np.uintp(last)):
        vector[i - start if rows is None else rows[i]] += multiple * values[i]


@kernel(reorder=True)
def _combine(matrix: FlatColumns, coef: Vector) -> Vector:
    values, rows, ends, offsets, constant, _ = matrix
    fitted = -inner(coef, offsets) * constant
    for j in range(len(coef)):
        if coef[j]:
            _add(values, rows, ends[j], ends[j + 1], coef[j], fitted)
    return fitted


@kernel
def shrink(correlation: float, curvature: float, strength: float, q: float) -> float:
    """The global minimiser over t >= 0 of curvature t^2 / 2 - correlation t + strength t^q / q."""
    if q == 1 or strength == 0 or correlation == 0:
        return max(correlation - strength, 0.0) / curvature
    if q < 1:  # the minimum jumps from zero to `jump` when the correlation passes its threshold
        jump = (2 * strength * (1 - q) / (q * curvature)) ** (1 / (2 - q))
        if correlation <= curvature * jump + strength * jump ** (q - 1):
            return 0.0
    # The slope is convex in log t, so Newton's method there descends to its largest root from above.
    log_t = np.log(correlation / curvature)
    if q > 1:
        log_t = min(log_t, np.log(correlation / strength) / (q - 1))
    for _ in range(100):
        quadratic, power = curvature * np.exp(log_t), strength * np.exp((q - 1) * log_t)
        step = (quadratic + power - correlation) / (quadratic + (q - 1) * power)
        log_t -= step
        if not step > 1e-9:
            break
    return float(np.exp(log_t)) if log_t > -300 else 0.0


@kernel(reorder=True)
def _sweep(
    matrix: FlatColumns, terms: Terms, order: Indices, beta: Vector, residual: Vector
) -> tuple[float, int]:
    """Minimise over each group in turn, exactly for one column and by a majorising step for several.

    Returns the largest move, in units of the gradient, and how many groups left or reached zero. The
    residual is kept only up to a multiple of `constant`, to which every centred column is orthogonal.
    """
    values, rows, ends, offsets, constant, diagonal = matrix
    starts, strengths, ridges, q, lower, upper = terms
    along, moved, changes = inner(constant, residual), 0.0, 0
    target = np.empty(len(beta))
    for group in order:
        first, last = starts[group], starts[group + 1]
        curvature, correlation, was = 0.0, 0.0, 0.0
        for j in range(first, last):
            curvature += diagonal[j]
        if curvature == 0:
            continue
        for j in range(first, last):
            gradient = _dot(values, rows, ends[j], ends[j + 1], residual) - offsets[j] * along
            target[j] = gradient + curvature * beta[j]
            correlation += target[j] ** 2
            was += beta[j] ** 2
        correlation = np.sqrt(correlation)
        length = shrink(correlation, curvature + ridges[group], strengths[group], q)
        changes += (was == 0) != (length == 0)
        for j in range(first, last):
            new = min(max(target[j] * length / correlation, lower[j]), upper[j]) if length else 0.0
            if new != beta[j]:
                _add(values, rows, ends[j], ends[j + 1], beta[j] - new, residual)
                along += (beta[j] - new) * offsets[j]
                moved = max(moved, (curvature + ridges[group]) * abs(new - beta[j]))
                beta[j] = new
    return moved, changes


@kernel(reorder=True)
def _newton_step(
    matrix: FlatColumns, terms: Terms, beta: Vector, residual: Vector, goal: float, most_steps: int
) -> Vector:
    """Conjugate gradients on the non-zero groups, until no gradient is above `goal`.

    A group's penalty has the Hessian `across` I + `radial` bb'. That, plus the diagonal of the Gram
    matrix, preconditions: a short group is far stiffer across its direction than along it.
    """
    values, rows, ends, offsets, constant, diagonal = matrix
    starts, strengths, ridges, q, lower, upper = terms
    unmet, inverse, across = np.zeros(len(beta)), np.zeros(len(beta)), np.zeros(len(beta))
    step, direction, image, fitted = unmet.copy(), unmet.copy(), unmet.copy(), residual.copy()
    radial, easing, blocks, free = strengths.copy(), strengths.copy(), starts.copy(), ends.copy()
    n_blocks, n_free, along = 0, 0, inner(constant, residual)
    for group in range(len(strengths)):
        first, last = starts[group], starts[group + 1]
        square = _dot(beta, None, first, last, beta[first:])
        if square < 1e-280:
            continue
        slope, spread = strengths[group] * square ** (q / 2 - 1), 0.0
        for j in range(first, last):
            if lower[j] < beta[j] < upper[j] and diagonal[j] > 0:
                free[n_free], n_free = j, n_free + 1
                unmet[j] = _dot(values, rows, ends[j], ends[j + 1], residual) - offsets[j] * along
                unmet[j] -= (slope + ridges[group]) * beta[j]
                across[j] = ridges[group] + (slope if last - first > 1 else (q - 1) * slope)
                inverse[j] = 1 / (diagonal[j] + max(across[j], 0.0))
                spread += beta[j] ** 2 * inverse[j] * (diagonal[j] + ridges[group])
        if last - first > 1 and spread > 0:
            radial[group], easing[group] = -slope / square, slope / spread  # by Sherman and Morrison
            blocks[n_blocks], n_blocks = group, n_blocks + 1

    previous, leaning = np.inf, beta * inverse
    for _ in range(most_steps):
        n_unmet = 0
        for j in range(len(beta)):
            image[j] = inverse[j] * unmet[j]
            n_unmet += abs(unmet[j]) > goal
        if not n_unmet:
            break
        _add_outer(starts, blocks[:n_blocks], easing, leaning, unmet, image)
        progress = inner(unmet, image)
        for j in range(len(beta)):
            direction[j] = image[j] + progress / previous * direction[j]
        for i in range(len(fitted)):
            fitted[i] = 0.0
        for j in free[:n_free]:
            _add(values, rows, ends[j], ends[j + 1], direction[j], fitted)
        along = inner(direction, offsets)
        for j in free[:n_free][::-1]:  # backwards, so as to start with what is in the cache
            image[j] = _dot(values, rows, ends[j], ends[j + 1], fitted) - offsets[j] * along
            image[j] += across[j] * direction[j]
        _add_outer(starts, blocks[:n_blocks], radial, beta, direction, image)
        curvature = inner(direction, image)
        if not curvature > 1e-15 * progress:
            break
        for j in range(len(beta)):
            step[j] += progress / curvature * direction[j]
            unmet[j] -= progress / curvature * image[j]
        previous = progress
    return step


@kernel(reorder=True)
def _add_outer(
    starts: Indices, groups: Indices, weights: Vector, axis: Vector, vector: Vector, total: Vector
) -> None:
    """Within each group, add weight times axis axis' vector to the total."""
    for group in groups:
        outward = 0.0
        for j in range(starts[group], starts[group + 1]):
            outward += weights[group] * axis[j] * vector[j]
        for j in range(starts[group], starts[group + 1]):
            total[j] += outward * axis[j]
