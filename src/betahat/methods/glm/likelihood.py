"""How `Logistic` and `GLM` fit a training set, and what they keep of the final fit."""

from abc import abstractmethod
from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import partial
from math import inf
from typing import ClassVar, NamedTuple

import numpy as np

from betahat.core.arrays import Mask, Matrix, Vector, column_squares
from betahat.core.coded import Coded
from betahat.core.errors import InputError, check_choice
from betahat.core.path import Grid, Path
from betahat.core.qr import damped_cholesky, invert_upper
from betahat.data.encoding.schema import Schema
from betahat.inference import sandwich
from betahat.inference.aliasing import note_aliases
from betahat.inference.estimates import Basis, column_moments
from betahat.methods.base import Final, parameters
from betahat.methods.inferential import InferenceStatistics, InferentialMethod
from betahat.sample.folds import Subset
from betahat.sample.passes import run
from betahat.sample.problem import FEW_COLUMNS, Problem
from betahat.sample.routes import Part, Sample
from betahat.sample.rows import Block, MemoryRows, Rows
from betahat.solvers.glm import separation
from betahat.solvers.glm.fitting import Model, maximum_likelihood
from betahat.solvers.glm.likelihood import Likelihood, OrthonormalFrame, affine, recentred
from betahat.solvers.glm.newton import Outcome, Solution, newton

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
    totals: Vector  # as the family takes them: for classes, the weight of each
    rank: int  # of each linear function, its intercept included
    root: Matrix  # of the covariance that was asked for, as `Estimates` takes it, against the reference
    information_root: Matrix | None  # of the classical one, where that is another
    finite: Mask  # functions x (1 + columns): False where separation leaves no estimate
    escapes: Matrix  # like `root`: the directions of quasi-complete separation
    n: float  # observations: the total weight if it counts rows, and otherwise the rows
    weight_type: str
    dispersion: float = 1.0


class Assumptions(NamedTuple):
    """What the tests of a fit rest on."""

    covariance: str
    weight_type: str
    dispersion: float = 1.0
    df: float = inf  # of that, where it is estimated

    def n(self, solution: Solution, n_rows: int) -> float:
        return solution.likelihood.null.weight if self.weight_type == "frequency" else n_rows


class Maximum(NamedTuple):
    """The fit to all the rows, and the directions in which its likelihood has no maximum."""

    solution: Solution
    escapes: Matrix


@parameters
class LikelihoodMethod(InferentialMethod):
    fit_intercept: bool = True
    weight_type: str | None = None

    takes_offset = True
    weight_types: ClassVar[tuple[str, ...]]
    penalised_name: ClassVar[str]  # of the estimator that takes what this cannot

    @abstractmethod
    def model(self, n_classes: int) -> Model: ...

    @abstractmethod
    def path_of(self, solution: Solution, n_columns: int) -> Path: ...

    @abstractmethod
    def separation_note(self, final: Final, finite: Mask, complete: bool) -> str: ...

    def contrasts(self, schema: Schema) -> Matrix:
        """From the functions that are fitted to those that are reported."""
        return np.ones((1, 1))

    def check(self) -> None:
        super().check()
        if self.weight_type is not None:
            check_choice("weight_type", self.weight_type, self.weight_types)

    def check_rows(self, rows: Rows) -> None:
        count = max(rows.n_classes - 1, 1) * rows.count_up_to(rows.n_columns + 1)
        if count > MOST_PARAMETERS:
            classes = f"{rows.n_classes:,} classes and " * bool(rows.n_classes)
            raise InputError(
                f"With {classes}{rows.n_columns:,} columns there are {count:,} coefficients, and Newton's "
                f"method is limited to {MOST_PARAMETERS:,}. Use {self.penalised_name}."
            )

    def has_intercept(self, rows: Rows) -> bool:
        return bool(self.fit_intercept and rows.layout.intercept)

    def _key(self, rows: Rows) -> Hashable:
        return self.name, self.has_intercept(rows), repr(self.model(rows.n_classes))

    def fit_parts(self, parts: list[Part], intercept: bool, model: Model | None = None) -> list[Solution]:
        """Each pass over the rows serves every training set."""
        rows, subsets = parts[0].rows, [part.subset for part in parts]
        is_small = rows.in_memory and rows.n_rows * rows.n_columns <= COPIED_VALUES
        if len(parts) == 1 and subsets[0] and is_small:
            rows, subsets = MemoryRows(rows.layout, parts[0].block(), rows.n_classes), [None]
        problems = (part.problem(intercept, True) for part in parts)
        return maximum_likelihood(model or self.model(rows.n_classes), rows, problems, subsets)

    def _streamed(self, sample: Sample) -> dict[Subset | None, Solution]:
        return sample.shared(self._key(sample.rows), dict)

    def prepare(self, sample: Sample, subsets: list[Subset | None], grid: Grid) -> None:
        self.check_rows(sample.rows)
        intercept, known = self.has_intercept(sample.rows), self._streamed(sample)
        sample.whole.problem(intercept, True)
        if not sample.rows.in_memory and (wanted := [subset for subset in subsets if subset not in known]):
            parts = [Part(sample, subset) if subset else sample.whole for subset in wanted]
            known.update(zip(wanted, self.fit_parts(parts, intercept), strict=True))

    def _solution(self, part: Part) -> Solution:
        def compute() -> Solution:
            known = self._streamed(part.sample).get(part.subset)
            return known or self.fit_parts([part], self.has_intercept(part.rows))[0]

        return part.kept(self._key(part.rows), compute)

    def maximum(self, whole: Part) -> Maximum:
        """A stall without separation comes of rows with very different curvature, so the fit goes on."""

        def compute() -> Maximum:
            solution = self._solution(whole)
            escapes = np.zeros((len(solution.coef) * solution.likelihood.frame.rank, 0))
            if solution.outcome is Outcome.STALLED:
                escapes = run(separation.escapes(solution), whole.rows)
            if solution.outcome is Outcome.STALLED and not escapes.size and not whole.rows.n_classes:
                solution = run(newton(solution.likelihood, solution.coef, may_stall=False), whole.rows)
            return Maximum(solution, escapes)

        return whole.kept(("maximum", self._key(whole.rows)), compute)

    def path(self, part: Part, grid: Grid) -> Path:
        self.check_rows(part.rows)
        solution = self._solution(part) if part.subset else self.maximum(part).solution
        path = self.path_of(solution, part.rows.n_columns)
        return replace(path, shortfall=STOPPED_SHORT) if solution.outcome is Outcome.EXHAUSTED else path

    def describe(self, final: Final, maximum: Maximum, assumed: Assumptions) -> LikelihoodStatistics:
        """The solution's Hessian must be the information."""
        (solution, escapes), rows, note = maximum, final.part.rows, final.note
        likelihood, frame = solution.likelihood, solution.likelihood.frame
        problem = final.part.problem(frame.has_intercept, True)
        n, n_columns, covariance = assumed.n(solution, problem.n_rows), problem.n_columns, assumed.covariance
        n_functions, complete = len(solution.coef), solution.outcome is Outcome.PERFECT
        contrasts = self.contrasts(final.schema)[:n_functions, :n_functions]

        def reported(directions: Matrix) -> Matrix:
            by_function = directions.reshape(n_functions, frame.rank * directions.shape[1])
            return np.asarray((contrasts @ by_function).reshape(directions.shape))

        finite = np.full((n_functions, 1 + n_columns), not complete)
        if escapes.size:
            finite = _finite(frame, reported(escapes), n_functions, n_columns)
        finite[:, 1 + problem.qr.aliased] = True
        finite[:, 0] |= not problem.intercept

        basis, may_saturate = None, not rows.n_classes and covariance == "classical" and assumed.df > 0
        if frame.rank < problem.n_rows + may_saturate and n_columns <= max(problem.n_rows, FEW_COLUMNS):
            basis = _basis(problem, frame)
            note_aliases(problem, basis, rows.layout, note)
        else:
            note(
                f"With {n_columns:,} columns and {problem.n_rows:,} rows, the fit allows no inference; "
                f"{len(problem.qr.aliased):,} columns are aliased. Use {self.penalised_name}."
            )
        if not finite.all():
            note(self.separation_note(final, finite, complete))

        def in_columns(directions: Matrix) -> Matrix:
            assert basis is not None
            steps = reported(directions).T.reshape(directions.shape[1], n_functions, frame.rank)
            coef = steps @ frame.transform.T
            coef = widened(frame, recentred(coef, basis.centre[frame.kept] - frame.centre), n_columns)
            return coef.reshape(len(coef), finite.size).T

        root, information_root, unbounded = np.zeros((finite.size, 1)), None, np.zeros((finite.size, 0))
        if basis and not complete and escapes.shape[1] < len(escapes):
            inner = _inverse_root(solution.hessian, escapes)
            plain = in_columns(inner)
            root = plain * np.sqrt(assumed.dispersion)
            if escapes.size:
                unbounded = in_columns(escapes / np.sqrt(likelihood.null.weight))
            if covariance != "classical":
                scores = partial(_scores, likelihood, solution.coef, inner, covariance in ("hc2", "hc3"))
                frequencies, shown = assumed.weight_type == "frequency", basis.uncentred(plain)
                meat = sandwich.sandwich_root(
                    rows, scores, covariance, frequencies, n, False, note, shown, frame.inflation
                )
                root, information_root = plain @ meat, root
        null, moments = likelihood.null, column_moments(problem)
        moments[2, -1] = 1.0  # of the response with itself
        return LikelihoodStatistics(
            2 * float(solution.loss), 2 * null.loss, 2 * max(float(null.loss - solution.loss), 0.0),
            null.totals, frame.rank, root, information_root, finite, unbounded, n, assumed.weight_type,
            assumed.dispersion, aliased=problem.qr.aliased, basis=basis, moments=moments,
            covariance=covariance, two_way=sandwich.two_way(rows),
            df=sandwich.degrees_of_freedom(covariance, rows, assumed.df),
        )  # fmt: skip


def widened(frame: OrthonormalFrame, coef: Matrix, n_columns: int) -> Matrix:
    """Along the last axis, with zeros for the aliased columns."""
    wide = np.zeros((*coef.shape[:-1], 1 + n_columns))
    wide[..., 0], wide[..., 1 + frame.kept] = coef[..., 0], coef[..., 1:]
    return wide


def functions_of(solution: Solution, n_columns: int) -> Matrix:
    """The intercept and coefficients of each, in the units of the data."""
    frame = solution.likelihood.frame
    return widened(frame, recentred(solution.coef, -frame.centre), n_columns)


def readings(frame: OrthonormalFrame) -> Matrix:
    """From the coordinates to the intercept and the kept columns' coefficients."""
    return recentred(frame.transform.T, -frame.centre).T


def _basis(problem: Problem, frame: OrthonormalFrame) -> Basis:
    """Centred where the frame is, if extreme rows have dragged the mean away from there."""
    basis = Basis.of(problem)
    if not frame.centre.any() or len(basis.aliased):
        return basis
    transform = recentred(basis.transform.T, frame.centre - basis.centre).T
    return replace(basis, centre=frame.centre, transform=transform)


def _finite(frame: OrthonormalFrame, escapes: Matrix, n_functions: int, n_columns: int) -> Mask:
    """Whether each coefficient stays as it is along every escape."""
    moves = np.linalg.norm(
        readings(frame) @ escapes.reshape(n_functions, frame.rank, escapes.shape[1]), axis=2
    )
    drifts = moves > separation.FLAT * np.linalg.norm(readings(frame), axis=1)
    return np.asarray(widened(frame, drifts, n_columns) == 0)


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
        leverage = (
            next(iter(likelihood.family.information(fitted)))[1] * columns.quadratic(root @ root.T)
            if levered
            else None
        )
        return sandwich.CodedScores(columns, fitted.residuals, root, leverage)
    gradients = np.zeros((root.shape[1], len(block)))
    for residuals, share in zip(fitted.residuals, np.split(root, len(coef)), strict=True):
        spread = affine(columns, (frame.transform @ share).T)
        gradients += spread * residuals
    leverage = (
        next(iter(likelihood.family.information(fitted)))[1] * column_squares(spread) if levered else None
    )
    return sandwich.Scores(gradients.T, leverage)
