"""How `Logistic` fits a training set, and what it keeps of the final fit."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from betahat.core.arrays import Indices, Mask, Matrix, Vector, column_squares, dense, slices
from betahat.core.errors import InputError, listing
from betahat.core.path import ABSENT, LogitPath
from betahat.core.qr import invert_upper
from betahat.inference import sandwich
from betahat.inference.aliasing import note_aliases
from betahat.inference.estimates import Basis
from betahat.sample.folds import Subset
from betahat.sample.passes import Iteration, in_lockstep, run
from betahat.sample.problem import FEW_COLUMNS, Problem
from betahat.sample.routes import Part
from betahat.sample.rows import Block, MemoryRows, Rows
from betahat.solvers.glm import separation
from betahat.solvers.glm.firth import firth, null_objective
from betahat.solvers.glm.likelihood import Fitted, Frame, Likelihood, affine, recentred
from betahat.solvers.glm.newton import Outcome, Solution, cholesky, newton

MOST_PARAMETERS = 5000  # their Hessian takes 200 MB
LOCKSTEP_VALUES = 2**23  # of all the Hessians that one pass forms
COPIED_VALUES = 2**22  # a smaller training set is copied once, and not picked out at each pass
ROWS_PER_PARAMETER, LEAST_SUBSAMPLE, LEAST_STRIDE = 300, 5000, 4


@dataclass(frozen=True)
class LogisticFit:
    deviance: float
    null_deviance: float
    likelihood_ratio: float  # against the model with no columns; of the penalised likelihoods, for Firth's
    class_weights: Vector
    rank: int  # of each linear function, its intercept included
    aliased: Indices
    basis: Basis | None  # None where there are too many columns for inference
    root: Matrix  # of the covariance that was asked for, as `Estimates` takes it, against the reference
    information_root: Matrix | None  # of the classical one, where that is another
    finite: Mask  # functions x (1 + columns): False where separation leaves no estimate
    escapes: Matrix  # like `root`: the directions of quasi-complete separation
    moments: Matrix  # of each column and the class number: mean, deviation, and correlation with the last
    covariance: str
    df: float  # for tests
    n: float  # observations: the total weight if it counts rows, and otherwise the rows
    weight_type: str


def check_size(rows: Rows) -> None:
    count = (rows.n_classes - 1) * rows.count_up_to(rows.n_columns + 1)
    if count > MOST_PARAMETERS:
        raise InputError(
            f"With {rows.n_classes:,} classes and {rows.n_columns:,} columns there are {count:,} "
            f"coefficients, and Newton's method is limited to {MOST_PARAMETERS:,}. Use PenalizedLogistic."
        )


def fit_part(part: Part, intercept: bool, penalised: bool) -> Solution:
    frame, rows, subset = Frame.of(part.problem(intercept, True)), part.rows, part.subset
    if subset and rows.in_memory and rows.n_rows * rows.n_columns <= COPIED_VALUES:
        rows, subset = MemoryRows(rows.layout, part.block(), rows.n_classes), None
    pilot = _pilot(frame, rows, subset) if rows.in_memory and not penalised else None
    solution = run(_iteration(frame, rows.n_classes, penalised, pilot), rows, subset)
    return solution if penalised else separation.refocus(solution, rows, subset)


def fit_together(parts: list[Part], intercept: bool, penalised: bool) -> list[Solution]:
    """For rows that are costly to read: each pass serves every training set."""
    rows, solutions = parts[0].rows, []
    for batch in slices(len(parts), LOCKSTEP_VALUES // (rows.n_classes * (rows.n_columns + 1)) ** 2):
        frames = [Frame.of(part.problem(intercept, True)) for part in parts[batch]]
        subsets = [part.subset for part in parts[batch]]
        found = in_lockstep([_iteration(frame, rows.n_classes, penalised) for frame in frames], rows, subsets)
        for solution, subset in zip(found, subsets, strict=True):
            solutions.append(solution if penalised else separation.refocus(solution, rows, subset))
    return solutions


def _class_weights(n_classes: int, block: Block) -> list[Any]:
    return [np.bincount(block.classes, block.row_weights, n_classes)]


def _iteration(
    frame: Frame, n_classes: int, penalised: bool, pilot: Solution | None = None, **options: Any
) -> Iteration[Solution]:
    (class_weights,) = yield partial(_class_weights, n_classes)
    likelihood = Likelihood(frame, class_weights)
    line = likelihood.null_line()
    if not len(line):
        return Solution(likelihood, line, 0.0, np.zeros((0, 0)), Outcome.SEPARATED)
    if penalised:
        return (yield from firth(likelihood, line))
    if pilot and len(pilot.line) == len(line):
        guess = pilot.hessian * (likelihood.weight / pilot.likelihood.weight)
        return (yield from newton(likelihood, line, (pilot.line, guess)))
    return (yield from newton(likelihood, line, **options))


def _pilot(frame: Frame, rows: Rows, subset: Subset | None) -> Solution | None:
    """A rough fit to a subsample, where the rows are many and the subsample determines one."""
    size = max(LEAST_SUBSAMPLE, ROWS_PER_PARAMETER * frame.rank * (rows.n_classes - 1))
    if (stride := rows.n_rows // size) < LEAST_STRIDE:
        return None
    stride = max(stride, 8) | 1

    def thinned(block: Block) -> Block:
        members = subset.among(block.members(subset.cells)) if subset else np.arange(len(block))
        return block.take(members[::stride])

    pieces = rows.collect(thinned)
    X, y, weights = zip(*((dense(piece.X), piece.y, piece.row_weights) for piece in pieces), strict=True)
    few = Block(np.concatenate(X), np.concatenate(y), np.concatenate(weights))
    iteration = _iteration(frame, rows.n_classes, False, tolerance=0.2)
    pilot = run(iteration, MemoryRows(rows.layout, few, rows.n_classes))
    if pilot.outcome is not Outcome.CONVERGED:
        return None
    return (
        pilot
        if np.linalg.eigvalsh(pilot.hessian).min(initial=np.inf) > 1e-5 * few.row_weights.sum()
        else None
    )


def _widened(frame: Frame, line: Matrix, n_columns: int) -> Matrix:
    """Along the last axis, with zeros for the aliased columns."""
    wide = np.zeros((*line.shape[:-1], 1 + n_columns))
    wide[..., np.append(0, 1 + frame.kept)] = line
    return wide


def path_of(solution: Solution, n_columns: int) -> LogitPath:
    likelihood, frame = solution.likelihood, solution.likelihood.frame
    lines = np.zeros((len(likelihood.class_weights), 1 + n_columns))
    lines[likelihood.class_weights == 0, 0] = ABSENT
    lines[likelihood.present[1:]] = _widened(frame, recentred(solution.line, -frame.centre), n_columns)
    shortfall = (
        "The iteration stopped short of the maximum likelihood. Look for extreme values in the columns."
    )
    return LogitPath.of(
        {}, lines[None, :, 1:], lines[None, :, 0], shortfall * (solution.outcome is Outcome.EXHAUSTED)
    )


def describe(
    solution: Solution,
    problem: Problem,
    rows: Rows,
    order: list[int],
    covariance: str,
    weight_type: str,
    penalised: bool,
    note: Callable[[str], None],
) -> LogisticFit:
    """The solution is against the first class, and the result against the first in `order`."""
    likelihood, frame, n_columns = solution.likelihood, solution.likelihood.frame, rows.n_columns
    n = likelihood.weight if weight_type == "frequency" else problem.n_rows
    n_functions, complete = len(solution.line), solution.outcome is Outcome.SEPARATED
    escapes = np.zeros((n_functions * frame.rank, 0))
    if solution.outcome is Outcome.STALLED:
        escapes = run(separation.escapes(solution), rows)
    picks = np.eye(rows.n_classes)[order, 1:]
    contrasts = (picks[1:] - picks[0])[:n_functions, :n_functions]

    def against_reference(directions: Matrix) -> Matrix:
        by_class = directions.reshape(n_functions, frame.rank * directions.shape[1])
        return np.asarray((contrasts @ by_class).reshape(directions.shape))

    finite = _finite(frame, against_reference(escapes), n_functions, n_columns) & (not complete)
    finite[:, 1 + problem.qr.aliased] = True
    finite[:, 0] |= not problem.intercept

    basis = None
    if frame.rank < problem.n_rows and n_columns <= max(problem.n_rows, FEW_COLUMNS):
        basis = _basis(problem, frame)
        note_aliases(problem, basis, rows.layout, note)
    else:
        note(
            f"With {n_columns:,} columns and {problem.n_rows:,} rows, the fit allows no inference; "
            f"{len(problem.qr.aliased):,} columns are aliased. Use PenalizedLogistic."
        )
    if not finite.all():
        note(_separation_note(rows, finite, complete))

    def in_columns(directions: Matrix) -> Matrix:
        assert basis is not None
        lines = (
            against_reference(directions).T.reshape(directions.shape[1], n_functions, frame.rank)
            @ frame.transform.T
        )
        lines = _widened(frame, recentred(lines, basis.centre[frame.kept] - frame.centre), n_columns)
        return lines.reshape(len(lines), finite.size).T

    root, information_root, unbounded = np.zeros((finite.size, 1)), None, np.zeros((finite.size, 0))
    if basis and not complete and escapes.shape[1] < len(escapes):
        inner = _inverse_root(solution.hessian, escapes)
        root, unbounded = in_columns(inner), in_columns(escapes / np.sqrt(likelihood.weight))
        if covariance != "classical":
            scores = partial(_scores, likelihood, solution.line, inner, covariance in ("hc2", "hc3"))
            meat = sandwich.sandwich_root(
                rows, scores, covariance, weight_type == "frequency", n, False, note
            )
            root, information_root = root @ meat, root
    weights, null = likelihood.class_weights, likelihood.null_loss()
    ratio = (null_objective(likelihood) if penalised else null) - solution.loss - solution.penalty
    return LogisticFit(
        2 * float(solution.loss), 2 * float(null), 2 * max(float(ratio), 0.0), weights, frame.rank,
        problem.qr.aliased, basis, root, information_root, finite, unbounded, _moments(problem),
        covariance, sandwich.degrees_of_freedom(covariance, rows, np.inf), n, weight_type,
    )  # fmt: skip


def _basis(problem: Problem, frame: Frame) -> Basis:
    """Centred where the frame is, if extreme rows have dragged the mean away from there."""
    basis = Basis.of(problem)
    if not frame.centre.any() or len(basis.aliased):
        return basis
    return replace(
        basis, centre=frame.centre, transform=recentred(basis.transform.T, frame.centre - basis.centre).T
    )


def _finite(frame: Frame, escapes: Matrix, n_functions: int, n_columns: int) -> Mask:
    """Whether each coefficient stays as it is along every escape."""
    readings = recentred(frame.transform.T, -frame.centre).T
    moves = np.linalg.norm(readings @ escapes.reshape(n_functions, frame.rank, escapes.shape[1]), axis=2)
    return np.asarray(
        _widened(frame, moves > separation.FLAT * np.linalg.norm(readings, axis=1), n_columns) == 0
    )


def _inverse_root(hessian: Matrix, escapes: Matrix) -> Matrix:
    """A root of the inverse, across the directions in which the maximum is finite."""
    if not escapes.shape[1]:
        return invert_upper(cholesky(hessian))
    rest = np.linalg.qr(escapes, mode="complete")[0][:, escapes.shape[1] :]
    return np.asarray(rest @ invert_upper(cholesky(rest.T @ hessian @ rest)))


def _scores(
    likelihood: Likelihood, line: Matrix, root: Matrix, levered: bool, block: Block
) -> sandwich.Scores:
    frame = likelihood.frame
    columns = frame.columns(block.X)
    fitted, gradients = Fitted.of(affine(columns, line), block.classes), np.zeros((root.shape[1], len(block)))
    for residuals, share in zip(fitted.residuals, np.split(root, len(line)), strict=True):
        spread = affine(columns, (frame.transform @ share).T)
        gradients += spread * residuals
    leverage = fitted.probabilities.prod(axis=0) * column_squares(spread) if levered else None
    return sandwich.Scores(gradients.T, leverage)


def _separation_note(rows: Rows, finite: Mask, complete: bool) -> str:
    names = np.array(rows.layout.names, dtype=object)
    remedy = (
        "Use firth=True, or PenalizedLogistic."
        if rows.n_classes == 2
        else "Use a penalty: PenalizedLogistic."
    )
    columns = listing(names[~finite[:, 1:].all(axis=0)])
    if not complete:
        return (
            f"Quasi-complete separation: {columns} can rule out a class for some rows, so the likelihood "
            f"has no maximum. Their estimates are arbitrary and have no Wald test. {remedy}"
        )
    alone = listing(names[separation.lone_separators(rows)])
    cause = f"{alone} alone can part a class from the rest, and " if alone else ""
    return (
        f"Complete separation: {cause}a combination of {columns} classifies every row, so the likelihood "
        f"has no maximum. The estimates are arbitrary and have no Wald test. {remedy}"
    )


def _moments(problem: Problem) -> Matrix:
    deviation = np.sqrt(problem.variance)
    return np.array(
        [
            np.append(problem.scaling.centre, problem.y_centre),
            np.append(problem.scaling.deviation, deviation),
            np.append(problem.correlation / deviation, 1.0),
        ]
    )
