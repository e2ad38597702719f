"""Least squares with full inference (ESL 3.2): the fit. What follows from it is in `ols_fit`."""

from dataclasses import dataclass, replace
from math import isclose

import numpy as np
import pandas as pd

from betahat.core.arrays import EPSILON, Mask, Matrix, Vector, column_squares
from betahat.core.coded import Coded
from betahat.core.errors import InputError, check_choice, counted
from betahat.core.path import Grid, LinearPath, Path
from betahat.core.threads import use_threads
from betahat.data.dataset import Dataset, with_dataset
from betahat.data.encoding.schema import Schema
from betahat.data.pairing import names_of, square_by_name
from betahat.data.table import Given
from betahat.inference import sandwich
from betahat.inference.aliasing import note_aliases
from betahat.inference.estimates import Basis, column_moments, mean_errors
from betahat.inference.least_squares import SumsOfSquares, whitened_summary
from betahat.methods.absorbed.fit import check_covariance
from betahat.methods.absorbed.within import WithinRows
from betahat.methods.base import Final, parameters
from betahat.methods.candidate import Candidate
from betahat.methods.fit import Fit
from betahat.methods.inferential import InferentialMethod
from betahat.methods.regression.absorbed_fit import AbsorbedLeastSquaresFit
from betahat.methods.regression.ols_fit import LeastSquaresFit, LeastSquaresStatistics
from betahat.methods.regression.smoothing import SmootherMethod
from betahat.sample.problem import Problem, Scaling, SummaryProblem
from betahat.sample.routes import Part, Sample
from betahat.sample.rows import Block, Rows
from betahat.solvers.glm.likelihood import OrthonormalFrame, affine, recentred
from betahat.solvers.spectral.refinement import refine
from betahat.solvers.spectral.smoother import Smoother

# Where more passes cost next to nothing, they are made as soon as cross-products would lose two digits.
SMALL_WORK, SMALL_INFLATION = 2e6, 1e2
# At any size, coefficients are refined once they would lose four.
REFINED_INFLATION = 1e4


@dataclass(frozen=True)
class _Solved:
    path: LinearPath  # one point for each response
    rss: Vector
    tss: Vector


@parameters
class OLSMethod(SmootherMethod, InferentialMethod):
    weight_type: str = "precision"

    title = "Least squares"
    record = LeastSquaresFit
    n_responses = np.inf
    absorbs = True

    def check(self) -> None:
        super().check()
        check_choice("weight_type", self.weight_type, ("precision", "frequency", "sampling"))

    def to_fit(self, dataset: Dataset) -> Dataset:
        if not dataset.schema.absorbed:
            return dataset
        check_covariance(self.covariance)
        return replace(dataset, rows=WithinRows(dataset, self.weight_type == "frequency"))

    def record_for(self, schema: Schema) -> type[Fit]:
        return AbsorbedLeastSquaresFit if schema.absorbed else self.record

    def problem(self, part: Part) -> Problem:
        plain = super().problem(part)
        if isinstance(within := part.rows, WithinRows):
            return part.kept("within", lambda: within.problem(part, plain))
        small = part.subset is None and plain.n_rows * (1 + plain.n_columns) ** 2 <= SMALL_WORK
        if small and plain.precise is False and plain.inflation > SMALL_INFLATION:
            return part.kept(
                ("precise", plain.intercept), lambda: part.precise_problem(plain.intercept, True)
            )
        return plain

    def _refines(self, part: Part, problem: Problem) -> bool:
        is_rough = problem.precise is not False or problem.inflation > REFINED_INFLATION
        return part.subset is None and is_rough and problem.qr.rank + problem.intercept < problem.n_rows

    def _solved(self, part: Part) -> _Solved:
        def compute() -> _Solved:
            problem = self.problem(part)
            varies, rss = _varies(problem), problem.qr.remainder * problem.weight
            path = problem.path({}, problem.qr.solve() * varies[:, None])
            for k in varies.nonzero()[0].tolist() if self._refines(part, problem) else ():
                refined = refine(part.rows, problem, k, path.coef[k], path.intercept[k])
                path.coef[k], path.intercept[k], rss[k] = refined.coef, refined.intercept, refined.rss
            return _Solved(path, rss, problem.variances * varies * problem.weight)

        return part.kept(("least squares", self.fit_intercept), compute)

    def path(self, part: Part, grid: Grid) -> Path:
        return self._solved(part).path

    def _log_precision(self, rows: Rows) -> float:
        """The log determinant of the errors' relative precision."""
        return rows.weight_total(np.log) if rows.is_weighted and self.weight_type != "frequency" else 0.0

    def degrees_of_freedom(self, part: Part, path: Path) -> Vector:
        return np.array([float(self.problem(part).qr.rank)])

    def smoother(self, part: Part, grid: Grid) -> Smoother:
        problem = self.problem(part)
        components = Basis.of(problem).transform[1:, problem.intercept :].T * np.sqrt(problem.weight)
        shares = np.ones((1, len(components)))
        return Smoother(problem.scaling.centre, components, shares, problem.intercept, problem.weight)

    def statistics(self, final: Final) -> LeastSquaresStatistics:
        self.mention_groups(final)
        part, note, chosen = final.part, final.note, self._solved(final.part).path
        problem, rows, squares = self.problem(part), part.rows, self._sums_of_squares(part)
        moments, aliased = column_moments(problem), problem.qr.aliased
        sizes = np.abs(moments[0]) + moments[1]
        rounding = 4 * EPSILON * (sizes[rows.n_columns :] + np.abs(chosen.coef) @ sizes[: rows.n_columns])
        if within := rows if isinstance(rows, WithinRows) else None:
            within.tell(note)
            rounding += within.noise[-1] + np.abs(chosen.coef) @ within.noise[:-1]
        is_perfect = np.sqrt(squares.residual / problem.weight) <= rounding
        basis, roots, df = None, None, squares.df_resid
        is_sampled = rows.is_weighted and self.weight_type == "sampling"
        kind = sandwich.chosen_kind(self.covariance, rows, is_sampled)
        if df <= 0:
            note(self._saturation(problem, squares))
        else:
            basis = Basis.of(problem)
            note_aliases(problem, basis, rows.layout, note, within.subject if within else "")
            for k in is_perfect.nonzero()[0]:
                owner = f" for {final.schema.response_names[k]}" * (len(is_perfect) > 1)
                cause = "The fit is perfect" if squares.total[k] else "The response is constant"
                note(f"{cause}, so there are no tests{owner}: the residuals are only rounding error.")
            if kind != "classical":
                roots = [self._robust_root(final, basis, k, squares.n, kind) for k in range(len(is_perfect))]
                df = sandwich.degrees_of_freedom(kind, rows, df)
                if within:
                    roots = [root * within.widening(kind, squares.n - problem.qr.rank) for root in roots]
        absorption = None
        if within:
            absorption = within.absorption(chosen.coef[0], basis)
            absorption = replace(absorption, within_total=self._solved(part).tss[0])
        return LeastSquaresStatistics(
            squares, roots, is_perfect, absorption=absorption, aliased=aliased, basis=basis, moments=moments,
            covariance=kind, df=df, two_way=sandwich.two_way(rows),
        )  # fmt: skip

    def _sums_of_squares(self, part: Part) -> SumsOfSquares:
        problem = self.problem(part)
        n: float = problem.n_rows
        if part.rows.is_weighted and self.weight_type == "frequency":
            whole = round(problem.weight)
            n = whole if isclose(problem.weight, whole, rel_tol=1e-13) else problem.weight
        solved, rank = self._solved(part), problem.qr.rank
        residual = np.minimum(solved.rss, solved.tss) if rank else solved.tss
        precision = self._log_precision(part.rows)
        if isinstance(within := part.rows, WithinRows):
            rank += within.identification.rank
            return SumsOfSquares(np.array([within.tss]), residual, n, rank, precision)
        return SumsOfSquares(solved.tss, residual, n, rank + problem.intercept, precision)

    @staticmethod
    def _saturation(problem: Problem, squares: SumsOfSquares) -> str:
        if squares.rank < problem.n_rows:
            return (
                f"The frequency weights total {squares.n:g}, which is too few rows for inference on "
                f"{counted(squares.rank, 'coefficient')}. Use counts, or weight_type='precision'."
            )
        aliased, n_effects = len(problem.qr.aliased), squares.rank - problem.qr.rank - problem.intercept
        columns = counted(problem.n_columns, "column") + f", {n_effects:,} absorbed effects" * bool(n_effects)
        return (
            f"With {columns} and {counted(problem.n_rows, 'row')}, least "
            "squares fits the noise exactly and allows no inference"
            + f"; {counted(aliased, 'column')} aliased" * bool(aliased)
            + ". Use more rows, or Ridge or Lasso."
        )

    def _robust_root(self, final: Final, basis: Basis, k: int, n: float, kind: str) -> Matrix:
        problem, coef = self.problem(final.part), self._solved(final.part).path.coef[k]
        errors, response_errors = np.split(mean_errors(problem), [problem.n_columns])
        centre, line = problem.y_centre[k], np.append(response_errors[k] - errors @ coef, coef)
        needs_leverage = kind in ("hc2", "hc3")

        frame = OrthonormalFrame.of(problem)
        root, path = frame.transform / np.sqrt(problem.weight), np.append(line[0] + centre, coef[frame.kept])
        path = recentred(path[None], frame.centre - basis.centre[frame.kept])

        def scores(block: Block) -> sandwich.Scores | sandwich.CodedScores:
            if isinstance(block.X, Coded) and isinstance(columns := frame.columns(block.X), Coded):
                leverage = columns.quadratic(root @ root.T) if needs_leverage else None
                return sandwich.CodedScores(columns, block.net[:, k] - affine(columns, path), root, leverage)
            centred = basis.centred(block.X)
            coordinates = (basis.transform.T @ centred.T).T
            leverage = column_squares(coordinates.T) if needs_leverage else None
            coordinates *= (block.net[:, k] - centre - centred @ line)[:, None]
            return sandwich.Scores(coordinates, leverage)

        frequencies, reported = self.weight_type == "frequency", basis.uncentred(basis.transform)
        return sandwich.sandwich_root(
            final.part.rows, scores, kind, frequencies, n, True, final.note, reported, frame.inflation
        )


@parameters
class _GeneralizedMethod(OLSMethod):
    """Least squares on rows that have been whitened, which the rows themselves cannot refine."""

    whitened: Problem
    log_precision: float

    def problem(self, part: Part) -> Problem:
        return self.whitened

    def _refines(self, part: Part, problem: Problem) -> bool:
        return False

    def _log_precision(self, rows: Rows) -> float:
        return self.log_precision


def fit_generalized(candidate: Candidate, covariance: Given, X: Given, y: Given) -> Fit:
    """Aitken's estimator, given the covariance of the errors up to a factor."""
    method = candidate.method
    assert isinstance(method, OLSMethod)
    matrix = np.asarray(_by_rows(covariance, X, y), np.float64)

    def fit_to(dataset: Dataset) -> Fit:
        block, kept = dataset.rows.whole, dataset.kept
        size = len(block) if kept is None else len(kept)
        if matrix.shape != (size, size):
            raise InputError(f"error_covariance must be {size} by {size}, one row for each row of the data.")
        plain = method.problem(Sample(dataset.rows).whole)  # which refuses bad values
        summary, precision = whitened_summary(block, matrix if kept is None else matrix[np.ix_(kept, kept)])
        problem = SummaryProblem(summary, plain.n_columns, plain.intercept, True)
        whitened = _GeneralizedMethod(**vars(method), whitened=problem, log_precision=precision)
        fit = replace(candidate, method=whitened).fit_to(dataset)
        assert isinstance(fit, LeastSquaresFit)
        return replace(fit, method=method, statistics=replace(fit.statistics, is_generalized=True))

    with use_threads(method.n_jobs):
        return with_dataset(X, y, None, None, candidate.specification(), fit_to)


def _varies(problem: Problem) -> Mask:
    """The responses that are not constant, by the rule for columns."""
    return np.asarray(Scaling.of(problem.y_centre, problem.variances, False).multiplier > 0)


def _by_rows(covariance: Given, *data: object) -> object:
    """In the order of the rows, where those have labels."""
    if not isinstance(covariance, pd.DataFrame):
        return covariance
    index = next((each.index for each in data if isinstance(each, pd.Series | pd.DataFrame)), None)
    index = covariance.index if index is None else index
    if covariance.index.equals(index) and covariance.columns.equals(index):
        return covariance
    return square_by_name(covariance, names_of(index), "error_covariance")
