"""Unpenalised fits of any family to training sets of some rows: where Newton's method starts, and on what."""

from collections.abc import Iterable, Sequence
from itertools import islice

import numpy as np

from betahat.core.arrays import Matrix, dense, slices
from betahat.families.family import Family
from betahat.sample.folds import Subset
from betahat.sample.passes import Iteration, OnCodes, in_lockstep, run
from betahat.sample.problem import Problem
from betahat.sample.rows import Block, MemoryRows, Rows
from betahat.solvers.glm.firth import JeffreysPrior
from betahat.solvers.glm.likelihood import Likelihood, OrthonormalFrame
from betahat.solvers.glm.newton import TOLERANCE, Outcome, Solution, newton
from betahat.solvers.glm.separation import refocus

LOCKSTEP_VALUES = 2**23  # of all the Hessians that one pass forms
ROWS_PER_PARAMETER, LEAST_SUBSAMPLE, LEAST_STRIDE = 300, 5000, 4


def maximum_likelihood(
    family: Family,
    rows: Rows,
    problems: Iterable[Problem],
    subsets: Sequence[Subset | None],
    firth: bool = False,
) -> list[Solution]:
    """A fit to each subset, whose problem describes its columns. Each pass serves as many as have room."""
    frames, solutions = map(OrthonormalFrame.of, problems), list[Solution]()
    has_pilot = rows.in_memory and not firth and not rows.has_codes
    for batch in slices(
        len(subsets), LOCKSTEP_VALUES // ((family.n_functions + 1) * (rows.n_columns + 1)) ** 2
    ):
        some, iterations = subsets[batch], []
        for frame, subset in zip(islice(frames, len(some)), some, strict=True):
            pilot = _pilot(family, frame, rows, subset) if has_pilot else None
            iterations.append(_from_null(family, frame, firth, pilot, rows.has_codes))
        for solution, subset in zip(in_lockstep(iterations, rows, some), some, strict=True):
            solutions.append(solution if firth else refocus(solution, rows, subset))
    return solutions


def _totals(family: Family, block: Block) -> list[object]:
    return [family.totals(block.y[:, 0], block.row_weights)]


def _from_null(
    family: Family,
    frame: OrthonormalFrame,
    firth: bool,
    pilot: Solution | None,
    is_coded: bool,
    tolerance: float = TOLERANCE,
) -> Iteration[Solution]:
    (totals,) = yield OnCodes(_totals, family)
    likelihood = Likelihood(frame, family.null_model(totals, frame.has_intercept))
    start = np.zeros((likelihood.family.n_functions, len(frame.sizes)))
    start[:, 0] = likelihood.null.scores
    if not len(start):
        return Solution(likelihood, start, 0.0, np.zeros((0, 0)), Outcome.PERFECT)
    prior = JeffreysPrior(likelihood) if firth else None
    guess = pilot if pilot and len(pilot.coef) == len(start) else None
    if guess is None and is_coded and frame.has_intercept and not prior:
        guess = _at_null(likelihood, start)
    return (yield from newton(likelihood, start, guess, prior.tolerance if prior else tolerance, prior))


def _at_null(likelihood: Likelihood, start: Matrix) -> Solution:
    """Every row has the same curvature there, so in orthonormal coordinates the Hessian needs no pass."""
    family, null, scores = likelihood.family, likelihood.null, start[:, :1]
    terms = family.evaluate(scores, family.mean(scores.copy()).round()).hessian()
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

    pieces = rows.collect(thinned)
    X, y, weights = zip(*((dense(piece.X), piece.y, piece.row_weights) for piece in pieces), strict=True)
    few = Block(np.concatenate(X), np.concatenate(y), np.concatenate(weights))
    pilot = run(
        _from_null(family, frame, False, None, False, 0.2), MemoryRows(rows.layout, few, rows.n_classes)
    )
    if pilot.outcome is not Outcome.CONVERGED:
        return None
    least, null = np.linalg.eigvalsh(pilot.hessian).min(initial=np.inf), pilot.likelihood.null
    return pilot if least > 1e-5 * null.weight * null.scale else None
