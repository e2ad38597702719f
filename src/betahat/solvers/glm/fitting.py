"""Unpenalised fits of any family to training sets of some rows: where Newton's method starts, and on what."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from betahat.core.arrays import Matrix, slices
from betahat.core.errors import InputError
from betahat.families.family import Family
from betahat.sample.folds import Subset
from betahat.sample.passes import Iteration, OnCodes, in_lockstep, run
from betahat.sample.problem import Problem
from betahat.sample.rows import Block, MemoryRows, Rows, stacked
from betahat.solvers.glm.firth import JeffreysPrior
from betahat.solvers.glm.likelihood import Likelihood, OrthonormalFrame
from betahat.solvers.glm.newton import TOLERANCE, Outcome, Solution, newton
from betahat.solvers.glm.null import null_model
from betahat.solvers.glm.separation import refocus
from betahat.solvers.glm.shape import with_shape

LOCKSTEP_VALUES = 2**23  # of all the Hessians that one pass forms
ROWS_PER_PARAMETER, LEAST_SUBSAMPLE, LEAST_STRIDE = 300, 5000, 4
PILOT_TOLERANCE = 0.05
LARGE_TOLERANCE = 5e-9  # for the last step on many rows. The standard errors are those from before it


class Model(NamedTuple):
    family: Family
    firth: bool = False
    estimates_shape: bool = False  # of the negative binomial


def maximum_likelihood(
    model: Model,
    rows: Rows,
    problems: Iterable[Problem],
    subsets: Sequence[Subset | None],
) -> list[Solution]:
    """A fit to each subset, whose problem describes its columns. Each pass serves as many as have room."""
    family, firth, estimates_shape = model
    frames, solutions = map(OrthonormalFrame.of, problems), list[Solution]()
    has_pilot = rows.in_memory and not firth and not rows.has_codes
    # Where a Hessian costs several gradients, and a pass is no more than its arithmetic, fewer are formed.
    is_costly = rows.has_codes or (
        rows.in_memory and rows.n_columns > 12 and rows.n_rows * rows.n_columns**2 > 2e6
    )
    for batch in slices(
        len(subsets), LOCKSTEP_VALUES // ((family.n_functions + 1) * (rows.n_columns + 1)) ** 2
    ):
        some, iterations = subsets[batch], []
        for frame, subset in zip(islice(frames, len(some)), some, strict=True):
            pilot = _pilot(family, frame, rows, subset) if has_pilot else None
            iteration = _from_null(family, frame, rows.has_offsets, firth, pilot, is_costly)
            iterations.append(with_shape(iteration) if estimates_shape else iteration)
        for solution, subset in zip(in_lockstep(iterations, rows, some), some, strict=True):
            solutions.append(solution if firth else refocus(solution, rows, subset))
    return solutions


def _from_null(
    family: Family,
    frame: OrthonormalFrame,
    has_offsets: bool,
    firth: bool,
    pilot: Solution | None,
    is_costly: bool,
    tolerance: float = TOLERANCE,
) -> Iteration[Solution]:
    likelihood = Likelihood(frame, null := (yield from null_model(family, frame.has_intercept, has_offsets)))
    start = np.zeros((likelihood.family.n_functions, len(frame.sizes)))
    start[:, 0] = null.scores
    if not len(start):
        return Solution(likelihood, start, 0.0, np.zeros((0, 0)), Outcome.PERFECT)
    prior = JeffreysPrior(likelihood) if firth else None
    guess = pilot if pilot and len(pilot.coef) == len(start) else None
    if guess is None and (has_offsets or not (frame.has_intercept or family.has_exact_losses)):
        start = yield from _better_start(likelihood, start)
    elif guess is None and is_costly and frame.has_intercept and not prior:
        guess = _at_null(likelihood, start)
    tolerance = prior.tolerance if prior else LARGE_TOLERANCE if pilot else tolerance
    return (yield from newton(likelihood, start, guess, tolerance, prior))


def _better_start(likelihood: Likelihood, null: Matrix) -> Iteration[Matrix]:
    """Least squares on the scale of the link, if that beats the null model: columns may undo an offset."""
    (sums,) = yield OnCodes(_starting_sums, likelihood)
    start = likelihood.change(sums / likelihood.null.weight)
    loss = (yield from likelihood.derivatives(start, False))[0]
    if not (np.isfinite(loss) or np.isfinite(likelihood.null.loss)):
        raise InputError(
            "No start was found at which every row has a mean that the family allows. Use the default link, "
            "and check that any offset is on its scale, as in offset(log(exposure))."
        )
    return start if loss < likelihood.null.loss else null


def _starting_sums(likelihood: Likelihood, block: Block) -> list[object]:
    family, frame = likelihood.family, likelihood.frame
    scores = family.starting_scores(family.targets(block.y[:, 0]), likelihood.null)
    scores = scores if block.offsets is None else scores - block.offsets
    return [frame.sums(frame.columns(block.X), scores * block.row_weights)]


def _at_null(likelihood: Likelihood, start: Matrix) -> Solution:
    """Every row has the same information there, so in orthonormal coordinates the Hessian needs no pass."""
    family, null, scores = likelihood.family, likelihood.null, start[:, :1]
    terms = family.information(family.evaluate(scores, np.zeros(scores.shape)))
    curvature = sum(np.outer(contrast, contrast) * weight[0] for contrast, weight in terms)
    hessian = np.kron(null.weight * np.asarray(curvature), np.eye(likelihood.frame.rank))
    return Solution(likelihood, start, null.loss, hessian, Outcome.EXHAUSTED)


def _pilot(family: Family, frame: OrthonormalFrame, rows: Rows, subset: Subset | None) -> Solution | None:
    """A rough fit to a subsample, where the rows are many and the subsample determines one."""
    size = max(LEAST_SUBSAMPLE, ROWS_PER_PARAMETER * frame.rank * family.n_functions)
    if (stride := rows.n_rows // size) < LEAST_STRIDE:
        return None
    stride = max(stride, 8) | 1

    def thinned(block: Block) -> Block:
        members = subset.among(block.members(subset.cells)) if subset else np.arange(len(block))
        return block.take(members[::stride])

    few = stacked(rows.collect(thinned))
    iteration = _from_null(family, frame, rows.has_offsets, False, None, False, PILOT_TOLERANCE)
    pilot = run(iteration, MemoryRows(rows.layout, few, rows.n_classes))
    if pilot.outcome is not Outcome.CONVERGED:
        return None
    least, null = np.linalg.eigvalsh(pilot.hessian).min(initial=np.inf), pilot.likelihood.null
    if not least > 1e-5 * null.weight * null.scale / null.unit**2:
        return None
    # Most of its Hessian's error is that of its columns' cross-products, which for all the rows are known.
    coordinates = frame.coordinates(frame.columns(few.X)) * np.sqrt(few.row_weights / null.weight)[:, None]
    values, vectors = np.linalg.eigh(coordinates.T @ coordinates)
    whitener = np.kron(np.eye(len(pilot.coef)), vectors / np.sqrt(values) @ vectors.T)
    return replace(pilot, hessian=whitener @ pilot.hessian @ whitener)
