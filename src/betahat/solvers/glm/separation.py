"""Why Newton's method stalled: separation (Albert and Anderson, 1984), or a few extreme rows.

Each row is in a contest with each other class. The likelihood has no maximum exactly when some direction
widens a row's lead in one contest and narrows it in none. At a stall, the contests that are still close
can widen in no such direction, so only the directions that leave them all unchanged need to be searched.
A count of zero is in such a contest too, which its mean wins by falling; any other count stays close.
"""

from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import numpy as np

from betahat.core.arrays import Indices, Mask, Matrix, Vector, column_squares, dense
from betahat.core.coded import Coded
from betahat.families.multinomial import Multinomial
from betahat.sample.folds import Cells, Subset
from betahat.sample.gather import gather
from betahat.sample.passes import Iteration, OnCodes, run
from betahat.sample.problem import SummaryProblem
from betahat.sample.rows import Block, Rows, dense_blocks
from betahat.solvers.glm.likelihood import (
    Likelihood,
    OrthonormalFrame,
    coded_products,
    in_coordinates,
    recentred,
    scores_of,
)
from betahat.solvers.glm.newton import Outcome, Solution, newton

HIDDEN = 1e3  # how much smaller than its coordinate a direction may be among the contested rows
FLAT = 1e-7  # the cosine below which a direction leaves something unchanged
MOST_REFOCUSINGS, MOST_ROUNDS, MOST_ADDED = 3, 200, 200


def _contests(solution: Solution, block: Block) -> tuple[Indices, Mask]:
    likelihood = solution.likelihood
    scores = scores_of(likelihood.frame.columns(block.X), solution.coef, block)
    return likelihood.family.contests(scores, block.y[:, 0], likelihood.null.scale)


def _close(solution: Solution, block: Block) -> Mask:
    """Classes x rows, with each row's own class among them."""
    return _contests(solution, block)[1]


@dataclass(frozen=True, eq=False)
class _Contested(Cells):
    """One cell: the rows of a training set that are in a close contest."""

    solution: Solution
    subset: Subset | None
    n_cells: int = 1

    def members(self, block: Block) -> list[Indices]:
        rows = self.subset.among(block.members(self.subset.cells)) if self.subset else np.arange(len(block))
        return [rows[_close(self.solution, block.take(rows)).sum(axis=0) > 1]]


def refocus(solution: Solution, rows: Rows, subset: Subset | None) -> Solution:
    """Go on from a stall that came of extreme rows, in coordinates that suit the others."""
    for _ in range(MOST_REFOCUSINGS):
        if solution.outcome not in (Outcome.STALLED, Outcome.EXHAUSTED):
            break
        contested = _Contested(replace(solution, hessian=np.zeros((0, 0))), subset)
        if (frame := _closer_frame(contested, rows)) is None:
            break
        likelihood = replace(solution.likelihood, frame=frame)
        coef = recentred(solution.coef, frame.centre - solution.likelihood.frame.centre)
        # An extreme row's curvature holds every step back until its lead is vast, so first go without it.
        freed = run(newton(likelihood, coef), rows, Subset(contested, (0,))).coef
        loss = run(_loss(likelihood, freed), rows, subset)
        solution = run(newton(likelihood, freed if loss < solution.loss else coef), rows, subset)
    return solution


def _loss(likelihood: Likelihood, coef: Matrix) -> Iteration[float]:
    return float((yield from likelihood.derivatives(coef, False))[0])


def _hides_a_column(contested: _Contested, rows: Rows) -> bool:
    """Extreme rows show in some column's spread. With large factors, that is far quicker to see than a QR."""
    frame, moments = contested.solution.likelihood.frame, gather(rows, contested).get(0)
    spread = np.sqrt(moments.squares() / moments.weight)[frame.kept] if moments else np.zeros(len(frame.kept))
    return bool(((spread > 0) & (spread < 10 * frame.sizes[1:] / HIDDEN)).any())


def _closer_frame(contested: _Contested, rows: Rows) -> OrthonormalFrame | None:
    """Orthonormal on the contested rows, as far as they reach. None if the present frame is good enough."""
    old = contested.solution.likelihood.frame
    if rows.has_codes and not _hides_a_column(contested, rows):
        return None
    if (summary := gather(rows, contested, precise=True).get(0)) is None:
        return None
    used, intercept = np.append(old.kept, rows.n_columns), old.has_intercept
    summary = replace(
        summary, origin=summary.origin[used], offset=summary.offset[used], spread=summary.spread[:, used]
    )
    problem = SummaryProblem(summary, len(old.kept), intercept, True)
    near, scaling = OrthonormalFrame.of(problem), problem.scaling
    directions = np.zeros((old.rank, 1 + len(old.kept)))
    directions[: near.rank, np.append(0, 1 + near.kept)] = recentred(
        near.transform.T, scaling.centre[near.kept] - near.centre
    )
    unreached = problem.qr.null_space().T
    directions[near.rank :, 1:] = unreached * np.where(scaling.multiplier > 0, scaling.multiplier, 1.0)
    before = recentred(directions, old.centre - scaling.centre).T
    lengths = np.sqrt(
        column_squares(np.linalg.solve(old.transform[1 - intercept :], before[1 - intercept :]))
    )
    if lengths[: near.rank].max(initial=0.0) < HIDDEN:
        return None
    directions[near.rank :] /= lengths[near.rank :, None]
    return OrthonormalFrame(old.kept, scaling.centre, directions.T, np.append(1.0, scaling.deviation))


def escapes(solution: Solution) -> Iteration[Matrix]:
    """Orthonormal columns that span the directions along which the likelihood never falls, if there are any.

    Among the directions that remain, the point nearest zero in the convex hull of the decided contests either
    widens them all, or is zero, and then those that it combines can never widen (Gordan's theorem).
    """
    frame = solution.likelihood.frame
    products, by_column = yield (OnCodes if frame.takes_codes else partial)(_close_products, solution)
    is_coded = bool(np.ndim(by_column))
    values, vectors = np.linalg.eigh(
        products + (in_coordinates(by_column, frame.transform) if is_coded else 0.0)
    )
    space = vectors[:, values <= max(1e-12, 1e-14 * frame.inflation * is_coded) * values[-1]]
    first = len(frame.sizes) - frame.rank
    position = np.linalg.solve(frame.transform[first:], solution.coef.T[first:]).T.ravel()
    direction, known = position @ space, np.zeros((0, len(space)))
    for _ in range(MOST_ROUNDS):
        if not space.shape[1]:
            break
        (found,) = yield OnCodes(_narrowed, solution, space, direction)
        narrowed = np.concatenate([known[:0], *found])
        if not len(narrowed):
            break
        known = np.concatenate([known, narrowed[:: -(-len(narrowed) // MOST_ADDED)]])
        space, direction = _widening(known, space)
    return space


def _close_products(solution: Solution, block: Block) -> list[object]:
    frame, close = solution.likelihood.frame, _close(solution, block)
    pairs = Multinomial(np.arange(len(close))).pairs(close)
    if isinstance(columns := frame.columns(block.X), Coded):
        return [0.0, coded_products(columns, ((c, 1.0 * w) for c, w in pairs), len(solution.coef))]
    return [frame.information(columns, pairs, np.ones(len(block)), len(solution.coef)), 0.0]


def _narrowed(solution: Solution, space: Matrix, direction: Vector, block: Block) -> list[Any]:
    """The unit normals, within the space, of the decided contests that a direction most fails to widen."""
    if isinstance(block.X, Coded):
        decided = block.take(np.flatnonzero((~_close(solution, block)).any(axis=0)))
        return [
            [
                found
                for rows in dense_blocks([decided])
                if len(rows)
                for found in _narrowed(solution, space, direction, rows)[0]
            ]
        ]
    frame, (classes, close) = solution.likelihood.frame, _contests(solution, block)
    coordinates = frame.coordinates(frame.columns(block.X))
    moves = np.zeros((len(solution.coef) + 1, len(block), space.shape[1]))
    moves[1:] = coordinates @ space.reshape(len(solution.coef), frame.rank, -1)
    rivals, rows = (~close).nonzero()
    normals = moves[classes[rows], rows] - moves[rivals, rows]
    normals = _units(normals, np.sqrt(column_squares(coordinates.T))[rows])
    gains = normals @ direction
    worst = gains.argsort()[: min(MOST_ADDED, np.count_nonzero(gains <= 1e-10 * np.linalg.norm(direction)))]
    return [[normals[worst] @ space.T]]


def _units(normals: Matrix, full_lengths: Vector | float) -> Matrix:
    lengths = np.sqrt(column_squares(normals.T))
    moving = lengths > FLAT * full_lengths
    return np.asarray(normals[moving] / lengths[moving, None])


def _widening(known: Matrix, space: Matrix) -> tuple[Matrix, Vector]:
    """The part of a space that some contests leave open, and a direction that widens all that it moves."""
    from scipy.optimize import nnls

    while len(normals := _units(known @ space, 1.0)):
        system = np.vstack([normals.T, np.ones(len(normals))])
        shares = nnls(system, np.append(np.zeros(space.shape[1]), 1.0), maxiter=30 * sum(system.shape))[0]
        nearest = shares @ normals
        if np.linalg.norm(nearest) > FLAT:
            return space, nearest
        _, values, vectors = np.linalg.svd(normals[shares > 1e-6 * shares.max()])
        space = space @ vectors[np.count_nonzero(values > 10 * FLAT) :].T
    return space, np.zeros(space.shape[1])


def lone_separators(rows: Rows) -> Mask:
    """The columns with a threshold that parts one class from all the others."""

    def ranges(block: Block, n_classes: int = rows.n_classes) -> Matrix:
        X = dense(block.X).astype(np.float64, copy=False)
        own = (X[block.classes == k] for k in range(n_classes))
        return np.array([[x.max(axis=0, initial=-np.inf), -x.min(axis=0, initial=np.inf)] for x in own])

    largest = partial(reduce, np.maximum)
    reach = rows.reduce(lambda blocks: largest(map(ranges, dense_blocks(blocks))), largest)
    others = np.array([np.delete(reach, k, axis=0).max(axis=0) for k in range(len(reach))])
    return np.asarray((reach + others[:, ::-1] < 0).any(axis=(0, 1)))
