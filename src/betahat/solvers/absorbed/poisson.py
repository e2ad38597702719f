"""Poisson regression with an effect for each level, by reweighted least squares on the projection.

As in Correia, Guimaraes and Zylkin (2020), each step demeans what the last left of the columns, and only as
well as its own size calls for. Between steps, each factor's effects take their exact maximum given the rest.

Under separation the means of some zeros fall by a like share at every step. The iteration ends once they are
negligible and the other rows have converged; `flat_directions` then tells what those leave undetermined.
"""

from dataclasses import dataclass

import numpy as np

from betahat.core.arrays import Indices, Mask, Matrix, Vector, slices
from betahat.core.compile import kernel
from betahat.core.qr import damped_cholesky, invert_upper
from betahat.core.threads import checkpoint
from betahat.families.links import MOST_EXPONENT
from betahat.solvers.absorbed.projection import TOLERANCE, Projection
from betahat.solvers.absorbed.structure import Structure
from betahat.solvers.glm.separation import FLAT

MOST_STEPS, MOST_HALVINGS = 300, 60
LAST_STEP = 1e-8  # the largest change in a score. It is still taken, and leaves an error of about its square
LOOSEST = 1e-3  # of the tolerances for demeaning
NEGLIGIBLE, SUSPECT = 1e-11, 1e-7  # the fitted total of a zero, as a share of the average row's
MOST_RESIDUAL = 1e10  # a mean that is further below its count would pull without curving the loss
DAMPING = 1e-14  # see `Schur`. It shortens steps, and does not move the maximum
MOST_CONDITION = 1e4  # of the information, beyond which the columns are made orthonormal again


@dataclass(frozen=True)
class PoissonSolution:
    coef: Vector  # the change from the start, like `effects`
    effects: Vector
    scores: Vector
    columns: Matrix  # combinations of the given ones, less their fits on the factors at the final weights
    transform: Matrix  # given columns x those
    root: Matrix  # of the inverse of the information in those
    vanishing: Mask  # the zeros whose means are so small that separation may be the cause
    converged: bool


def fit_poisson(
    structure: Structure, values: Matrix, y: Vector, weights: Vector, start: Vector
) -> PoissonSolution:
    """Climb from some scores, along the effects and the columns. Every level must have a positive count.

    `values` is overwritten: a row for each column, of which none is aliased, and a spare one.
    """
    columns, residuals, cells = values[:-1], values[-1], structure.cell_of_row
    totals, counts = np.bincount(cells, weights * y), weights * y
    level_totals = [np.bincount(factor, totals, structure.n_levels) for factor in structure.codes]
    typical, scores, coef = counts.mean(), start.copy(), np.zeros(len(columns))
    effects, removed = np.zeros(structure.n_levels), np.zeros((structure.n_levels, len(columns)))
    transform, curvature, trial = np.eye(len(columns)), np.empty(len(y)), np.empty(len(y))
    fitted, tolerance, converged = _fitted(scores, weights, np.empty(len(y))), LOOSEST, False
    for _ in range(MOST_STEPS):
        checkpoint()
        shifts = _match_totals(structure, level_totals, np.bincount(cells, fitted), effects)
        _linearise(cells, shifts, np.exp(shifts), counts, scores, fitted, curvature, residuals)
        fits, is_solved = Projection(structure, curvature, DAMPING).improve(values, tolerance)
        products, removed = _products(values, curvature), removed + fits[:, :-1]
        root = invert_upper(damped_cholesky(products[:-1, :-1], 1e-15)) if len(coef) else transform
        slopes = root @ (root.T @ products[:-1, -1])
        step = slopes @ columns + fits[:, -1].take(structure.codes).sum(axis=0).take(cells)
        largest, size = _sizes(step, counts, curvature, NEGLIGIBLE * typical)
        length = _step_length(counts, weights, scores, step, fitted, trial)
        fitted, trial = trial, fitted
        coef += length * (transform @ slopes)
        effects += length * (fits[:, -1] - removed @ slopes)
        if len(coef) and np.linalg.cond(root) ** 2 > MOST_CONDITION:
            change = root * np.sqrt(counts.sum())
            columns[:], transform, removed = change.T @ columns, transform @ change, removed @ change
            root = np.eye(len(coef)) / np.sqrt(counts.sum())
        if not length or (largest <= LAST_STEP and tolerance == TOLERANCE):
            converged = is_solved and largest <= LAST_STEP
            break
        tolerance = TOLERANCE if size < 1e-5 else max(min(LOOSEST, size**2 / 100), TOLERANCE)
    # A zero that alone links two sets of levels stops falling once its pull is within the tolerance.
    vanishing = (y == 0) & (fitted < typical * max(SUSPECT, 100 * TOLERANCE * len(y)))
    return PoissonSolution(coef, effects, scores, columns, transform, root, vanishing, converged)


def flat_directions(projection: Projection, columns: Matrix, weight: float) -> Matrix:
    """The combinations of some columns that the factors determine in the projection's rows, as columns.

    They are overwritten. They must be orthonormal over a set of rows with that total weight.
    """
    if not len(columns):
        return np.zeros((0, 0))
    projection.demean(columns)
    _, lengths, directions = np.linalg.svd(np.linalg.qr((columns * np.sqrt(projection.weights)).T, "r"))
    return np.asarray(directions[np.count_nonzero(lengths > FLAT * np.sqrt(weight)) :].T)


def _fitted(scores: Vector, weights: Vector, out: Vector) -> Vector:
    """The means times the weights."""
    np.exp(np.clip(scores, -MOST_EXPONENT, MOST_EXPONENT, out=out), out=out)
    return np.multiply(out, weights, out=out)


def _match_totals(structure: Structure, totals: list[Vector], fitted: Vector, effects: Vector) -> Vector:
    """Move each factor's effects so that the cells' fits add to its levels' totals. Returns their shifts."""
    shifts = np.zeros(len(fitted))
    for codes, own in zip(structure.codes, totals, strict=True):
        ratios = np.divide(own, np.bincount(codes, fitted, len(own)), out=np.ones(len(own)), where=own > 0)
        effects += (logs := np.log(ratios))
        fitted *= ratios.take(codes)
        shifts += logs.take(codes)
    return shifts


def _products(values: Matrix, weights: Vector) -> Matrix:
    pieces = slices(len(weights), max(1024, 2**15 // len(values)))
    return np.asarray(sum((values[:, rows] * weights[rows]) @ values[:, rows].T for rows in pieces))


def _step_length(
    counts: Vector, weights: Vector, scores: Vector, step: Vector, fitted: Vector, trial: Vector
) -> float:
    """Halve a step until it does not raise the loss, and take it. `trial` gets the new fits."""
    before, pull = fitted.sum(), counts @ step
    for length in 0.5 ** np.arange(MOST_HALVINGS):
        np.add(scores, step if length == 1 else length * step, out=trial)
        if _fitted(trial, weights, trial).sum() - before - length * pull <= 1e-13 * before:
            scores += step if length == 1 else length * step
            return float(length)
    trial[:] = fitted
    return 0.0


@kernel
def _linearise(
    cells: Indices,
    shifts: Vector,
    ratios: Vector,
    counts: Vector,
    scores: Vector,
    fitted: Vector,
    curvature: Vector,
    residuals: Vector,
) -> None:
    """Shift the scores and fits by cell, and fill in the working weights and residuals."""
    for row in range(len(cells)):
        cell = np.uint64(cells[row])
        scores[row] += shifts[cell]
        fitted[row] = fit = fitted[row] * ratios[cell]
        curvature[row] = weight = max(fit, counts[row] / MOST_RESIDUAL, 1e-300)
        residuals[row] = (counts[row] - fit) / weight


@kernel(reorder=True)
def _sizes(step: Vector, counts: Vector, curvature: Vector, negligible: float) -> tuple[float, float]:
    """The largest change in a score that matters, and their root mean square under the working weights."""
    largest, squares, total = 0.0, 0.0, 0.0
    for row, change in enumerate(step):
        matters = (counts[row] > 0) | (curvature[row] > negligible) | (change > 1)
        largest = max(largest, matters * abs(change))
        squares += curvature[row] * change * change
        total += curvature[row]
    return largest, np.sqrt(squares / total)
