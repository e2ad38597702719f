"""How `Logistic` fits a training set, and what it keeps of the final fit."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from betahat.core.arrays import Mask, Matrix, Vector, column_squares
from betahat.core.coded import Coded
from betahat.core.errors import InputError, listing
from betahat.core.path import ABSENT, LogitPath
from betahat.core.qr import damped_cholesky, invert_upper
from betahat.families.binomial import family_of_classes
from betahat.inference import sandwich
from betahat.inference.aliasing import note_aliases
from betahat.inference.estimates import Basis, column_moments
from betahat.methods.base import Final
from betahat.methods.inferential import InferenceStatistics
from betahat.sample.passes import run
from betahat.sample.problem import FEW_COLUMNS, Problem
from betahat.sample.routes import Part
from betahat.sample.rows import Block, MemoryRows, Rows
from betahat.solvers.glm import separation
from betahat.solvers.glm.fitting import maximum_likelihood
from betahat.solvers.glm.likelihood import Likelihood, OrthonormalFrame, affine, recentred
from betahat.solvers.glm.newton import Outcome, Solution

MOST_PARAMETERS = 5000  # their Hessian takes 200 MB
COPIED_VALUES = 2**22  # a smaller training set is copied once, and not picked out at each pass
STOPPED_SHORT = (
    "The iteration stopped short of the maximum likelihood. Look for extreme values in the columns."
)


@dataclass(frozen=True)
class LikelihoodStatistics(InferenceStatistics):
    deviance: float
    null_deviance: float
    likelihood_ratio: float  # against the model with no columns; of the penalised likelihoods, for Firth's
    class_weights: Vector
    rank: int  # of each linear function, its intercept included
    root: Matrix  # of the covariance that was asked for, as `Estimates` takes it, against the reference
    information_root: Matrix | None  # of the classical one, where that is another
    finite: Mask  # functions x (1 + columns): False where separation leaves no estimate
    escapes: Matrix  # like `root`: the directions of quasi-complete separation
    n: float  # observations: the total weight if it counts rows, and otherwise the rows
    weight_type: str


def check_size(rows: Rows) -> None:
    count = (rows.n_classes - 1) * rows.count_up_to(rows.n_columns + 1)
    if count > MOST_PARAMETERS:
        raise InputError(
            f"With {rows.n_classes:,} classes and {rows.n_columns:,} columns there are {count:,} "
            f"coefficients, and Newton's method is limited to {MOST_PARAMETERS:,}. Use PenalizedLogistic."
        )


def fit_parts(parts: list[Part], intercept: bool, penalised: bool) -> list[Solution]:
    """Each pass over the rows serves every training set."""
    rows, subsets = parts[0].rows, [part.subset for part in parts]
    if len(parts) == 1 and subsets[0] and rows.in_memory and rows.n_rows * rows.n_columns <= COPIED_VALUES:
        rows, subsets = MemoryRows(rows.layout, parts[0].block(), rows.n_classes), [None]
    problems = (part.problem(intercept, True) for part in parts)
    return maximum_likelihood(family_of_classes(rows.n_classes), rows, problems, subsets, penalised)


def _widened(frame: OrthonormalFrame, coef: Matrix, n_columns: int) -> Matrix:
    """Along the last axis, with zeros for the aliased columns."""
    wide = np.zeros((*coef.shape[:-1], 1 + n_columns))
    wide[..., 0], wide[..., 1 + frame.kept] = coef[..., 0], coef[..., 1:]
    return wide


def path_of(solution: Solution, n_columns: int) -> LogitPath:
    class_weights, frame = solution.likelihood.null.totals, solution.likelihood.frame
    coef = np.zeros((len(class_weights), 1 + n_columns))
    coef[class_weights == 0, 0] = ABSENT
    coef[class_weights.nonzero()[0][1:]] = _widened(frame, recentred(solution.coef, -frame.centre), n_columns)
    shortfall = STOPPED_SHORT * (solution.outcome is Outcome.EXHAUSTED)
    return LogitPath.of({}, coef[None, :, 1:], coef[None, :, 0], shortfall)


def describe(
    solution: Solution, problem: Problem, final: Final, covariance: str, weight_type: str, penalised: bool
) -> LikelihoodStatistics:
    """The solution is against the first class, and the result against the reference."""
    likelihood, frame = solution.likelihood, solution.likelihood.frame
    rows, n_columns, note = final.part.rows, problem.n_columns, final.note
    n = likelihood.null.weight if weight_type == "frequency" else problem.n_rows
    n_functions, complete = len(solution.coef), solution.outcome is Outcome.PERFECT
    picks = np.eye(rows.n_classes)[final.schema.class_order, 1:]
    contrasts = (picks[1:] - picks[0])[:n_functions, :n_functions]

    def against_reference(directions: Matrix) -> Matrix:
        by_class = directions.reshape(n_functions, frame.rank * directions.shape[1])
        return np.asarray((contrasts @ by_class).reshape(directions.shape))

    escapes = np.zeros((n_functions * frame.rank, 0))
    finite = np.full((n_functions, 1 + n_columns), not complete)
    if solution.outcome is Outcome.STALLED:
        escapes = run(separation.escapes(solution), rows)
        finite = _finite(frame, against_reference(escapes), n_functions, n_columns)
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
        steps = against_reference(directions).T.reshape(directions.shape[1], n_functions, frame.rank)
        coef = steps @ frame.transform.T
        coef = _widened(frame, recentred(coef, basis.centre[frame.kept] - frame.centre), n_columns)
        return coef.reshape(len(coef), finite.size).T

    root, information_root, unbounded = np.zeros((finite.size, 1)), None, np.zeros((finite.size, 0))
    if basis and not complete and escapes.shape[1] < len(escapes):
        inner = _inverse_root(solution.hessian, escapes)
        root = in_columns(inner)
        if escapes.size:
            unbounded = in_columns(escapes / np.sqrt(likelihood.null.weight))
        if covariance != "classical":
            scores = partial(_scores, likelihood, solution.coef, inner, covariance in ("hc2", "hc3"))
            frequencies = weight_type == "frequency"
            meat = sandwich.sandwich_root(
                rows, scores, covariance, frequencies, n, False, note, basis.uncentred(root), frame.inflation
            )
            root, information_root = root @ meat, root
    null = reference = likelihood.null
    if penalised:  # with no slope the leverages add up to the rank, and Firth's penalty gives each class half
        totals = null.totals + frame.rank / 2 * (null.totals > 0)
        reference = null.family.null_model(totals, frame.has_intercept)
    ratio = reference.loss - solution.loss - solution.penalty
    moments = column_moments(problem)
    moments[2, -1] = 1.0  # of the class number with itself
    return LikelihoodStatistics(
        2 * float(solution.loss), 2 * null.loss, 2 * max(float(ratio), 0.0), null.totals, frame.rank,
        root, information_root, finite, unbounded, n, weight_type,
        aliased=problem.qr.aliased, basis=basis, moments=moments, covariance=covariance,
        df=sandwich.degrees_of_freedom(covariance, rows, np.inf), two_way=sandwich.two_way(rows),
    )  # fmt: skip


def _basis(problem: Problem, frame: OrthonormalFrame) -> Basis:
    """Centred where the frame is, if extreme rows have dragged the mean away from there."""
    basis = Basis.of(problem)
    if not frame.centre.any() or len(basis.aliased):
        return basis
    transform = recentred(basis.transform.T, frame.centre - basis.centre).T
    return replace(basis, centre=frame.centre, transform=transform)


def _finite(frame: OrthonormalFrame, escapes: Matrix, n_functions: int, n_columns: int) -> Mask:
    """Whether each coefficient stays as it is along every escape."""
    readings = recentred(frame.transform.T, -frame.centre).T
    moves = np.linalg.norm(readings @ escapes.reshape(n_functions, frame.rank, escapes.shape[1]), axis=2)
    drifts = moves > separation.FLAT * np.linalg.norm(readings, axis=1)
    return np.asarray(_widened(frame, drifts, n_columns) == 0)


def _inverse_root(hessian: Matrix, escapes: Matrix) -> Matrix:
    """A root of the inverse, across the directions in which the maximum is finite."""
    if not escapes.shape[1]:
        return invert_upper(damped_cholesky(hessian))
    rest = np.linalg.qr(escapes, mode="complete")[0][:, escapes.shape[1] :]
    return np.asarray(rest @ invert_upper(damped_cholesky(rest.T @ hessian @ rest)))


def _scores(
    likelihood: Likelihood, coef: Matrix, root: Matrix, levered: bool, block: Block
) -> sandwich.Scores | sandwich.CodedScores:
    frame, (columns, fitted) = likelihood.frame, likelihood.evaluate(coef, block)
    if isinstance(columns, Coded):
        root = np.concatenate([frame.transform @ share for share in np.split(root, len(coef))])
        leverage = next(iter(fitted.hessian()))[1] * columns.quadratic(root @ root.T) if levered else None
        return sandwich.CodedScores(columns, fitted.residuals, root, leverage)
    gradients = np.zeros((root.shape[1], len(block)))
    for residuals, share in zip(fitted.residuals, np.split(root, len(coef)), strict=True):
        spread = affine(columns, (frame.transform @ share).T)
        gradients += spread * residuals
    leverage = next(iter(fitted.hessian()))[1] * column_squares(spread) if levered else None
    return sandwich.Scores(gradients.T, leverage)


def _separation_note(rows: Rows, finite: Mask, complete: bool) -> str:
    names = np.array(rows.layout.names, dtype=object)
    remedy = ("Use firth=True, or" if rows.n_classes == 2 else "Use a penalty:") + " PenalizedLogistic."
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
