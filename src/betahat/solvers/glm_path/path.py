"""The path of a penalised likelihood, for any family, on the working set that `follow` grows."""

from dataclasses import replace

import numpy as np

from betahat.core.arrays import EPSILON, Indices, Matrix, Vector
from betahat.sample.design import DenseDesign
from betahat.sample.row_problem import RowProblem
from betahat.solvers.glm_path import proximal_newton, quasi_newton
from betahat.solvers.glm_path.problem import Functions, GLMProblem
from betahat.solvers.glm_path.working_loss import WorkingLoss
from betahat.solvers.penalized.penalty import Penalty
from betahat.solvers.penalized.working_set import (
    SolvedPath,
    extrapolate,
    follow,
    padded,
    unpenalized_correlations,
)

FEW_VARIABLES = 1000  # so many are all taken at once, since screening would save less than it costs
# Distances along the path are in the logarithm of the penalty.
FIRST_SPAN = 1.2  # of a batch
WIDEST_SPAN = 4.0
LONGEST_REACH = 1.2  # of an extrapolation to a batch's first point
USUAL_STEPS = 12  # a batch that takes fewer makes the next one wider
LONGEST_BATCH = 36
MOST_SCORES = 2**23  # in a batch


@np.errstate(over="ignore")  # the line search shortens a step whose loss overflows
def glm_path(problem: GLMProblem, penalty: Penalty) -> Functions:
    """The solution at each point, as functions of the standardised columns."""
    if _lies_in_row_span(problem, penalty):
        return _in_row_span(problem, penalty)
    solver = _PathSolver(WorkingLoss(problem))
    every = on_variables(solver.loss, penalty)
    solution = follow(solver, every, solver.at_null(), screen=len(every.lower) > FEW_VARIABLES)
    table = solution.coef.reshape(len(penalty), solver.loss.n_functions, -1)
    coef, intercept = table[..., 1:], table[..., 0] - problem.level
    if problem.family.is_symmetric:
        _settle_ties(coef, penalty)
    return Functions(coef, intercept, solution.converged)


@np.errstate(over="ignore")
def largest_strength(problem: GLMProblem, penalty: Penalty) -> float:
    """The least strength at which every penalised coefficient is zero."""
    solver = _PathSolver(WorkingLoss(problem))
    every = on_variables(solver.loss, penalty)
    is_null = penalty.factor.all() and problem.offsets is None
    correlations = solver.at_null() if is_null else unpenalized_correlations(solver, every)
    return float(every.thresholds(correlations).max())


def on_variables(loss: WorkingLoss, penalty: Penalty) -> Penalty:
    """A penalty on columns, for every function. An intercept is free, or else held at zero.

    A group holds its columns' variables in all the functions.
    """
    reach, count = np.inf if loss.problem.intercept else 0.0, loss.n_functions
    factor, lower, upper = (
        np.tile(np.append(first, rest), count)
        for first, rest in ((0.0, penalty.column_factor), (-reach, penalty.lower), (reach, penalty.upper))
    )
    if penalty.groups is None or not penalty.strength.any():
        return replace(penalty, factor=factor, lower=lower, upper=upper, groups=None)
    groups = np.concatenate([np.append(function, count + penalty.groups) for function in range(count)])
    factor = np.append(np.zeros(count), penalty.factor)
    return replace(penalty, factor=factor, lower=lower, upper=upper, groups=groups)


class _PathSolver:
    """The loss on a working set, minimised by batches where that works and otherwise a point at a time."""

    def __init__(self, loss: WorkingLoss) -> None:
        self.loss = loss
        self.last: Matrix = np.zeros((0, 0))
        self.known: Matrix = np.zeros((0, 0))  # the last few accepted points
        self.pending: Matrix = np.zeros((0, 0))  # points beyond them, each solved on some working set
        self.n_ready = 0  # how many of those are solved on the present one
        self.converged = True
        self.span = FIRST_SPAN
        self.longest = max(1, min(LONGEST_BATCH, MOST_SCORES // loss.targets.size))

    def add(self, columns: Indices) -> None:
        self.loss.add(columns)
        self.n_ready = 0
        size = len(self.loss.variables)
        self.known, self.pending = padded(self.known, size), padded(self.pending, size)

    def solve(self, penalty: Penalty, points: slice) -> SolvedPath:
        if not self.n_ready:
            # While columns may still join, points solved beyond those asked for could be wasted.
            complete = len(penalty.lower) == self.loss.n_functions * self.loss.width
            stop = points.start + self.longest if complete else min(points.stop, points.start + self.longest)
            self.converged = self._solve_ahead(penalty.at(slice(points.start - len(self.known), stop)))
        self.last = self.pending[: min(self.n_ready, points.stop - points.start)]
        return SolvedPath(self.last, self.converged)

    def _solve_ahead(self, penalty: Penalty) -> bool:
        """Solve at least one more point, given the penalty from the known points on."""
        loss, first = self.loss, len(self.known)
        depths = -np.log(np.maximum(penalty.strength + penalty.ridge, 1e-300))
        count = int(np.count_nonzero(depths[first:] <= depths[first] + self.span))
        near = first and depths[first] - depths[first - 1] <= LONGEST_REACH
        if near:
            starts = _warm_starts(self.known, depths[:first], depths[first : first + count])
        elif first:
            starts = self.known[-1:].copy()
        else:
            starts = np.where(loss.place == 0, loss.null.scores[loss.function], 0.0)[None]
        starts[: len(self.pending)] = self.pending[: len(starts)]
        np.clip(starts, penalty.lower, penalty.upper, out=starts)
        if near and penalty.groups is None and proximal_newton.has_hessian(loss, starts[0]):
            batch = quasi_newton.solve(loss, penalty.at(slice(first, first + count)), starts)
            self.pending, self.n_ready = batch.coef, len(batch.coef)
            growth = 0.5 if self.n_ready < count else min(max(USUAL_STEPS / (batch.n_steps + 1), 0.7), 2.0)
            self.span = min(growth * self.span, WIDEST_SPAN)
            if self.n_ready:
                return True
        beta, converged = proximal_newton.solve(loss, penalty.at(slice(first, first + 1)), starts[0])
        self.pending, self.n_ready = beta[None], 1
        return converged

    def at_null(self) -> Matrix:
        """The correlations in the model without columns or offsets."""
        loss = self.loss
        return self._correlate(loss.null.scores[None, :, None].repeat(loss.n_rows, 2), 0.0)

    def correlations(self, slack: float) -> Matrix:
        return self._correlate(self.loss.scores(self.last), slack)

    def _correlate(self, scores: Matrix, slack: float) -> Matrix:
        loss, problem, family = self.loss, self.loss.problem, self.loss.family
        residuals = family.residuals(family.state(scores), loss.targets) * problem.roots
        result = np.zeros((len(scores) * loss.n_functions, loss.width))
        result[:, 1:] = problem.correlate(residuals.reshape(len(result), -1), slack)
        return result.reshape(len(scores), -1)

    def rewind(self, passed: int) -> None:
        self.known = np.concatenate([self.known, self.last[:passed]])[-3:]
        self.pending, self.n_ready = self.pending[passed:], self.n_ready - passed


def _warm_starts(known: Matrix, behind: Vector, ahead: Vector) -> Matrix:
    """Starts at some depths, which are minus the logarithms of penalties.

    A path is linear in the depth while it heads for infinity, and linear in the penalty as it nears
    an unpenalised fit. Its last two slopes tell how fast it is slowing.
    """
    if len(known) < 2 or not (gaps := behind[1:] - behind[:-1]).all():
        return known[-1:].repeat(len(ahead), axis=0)
    slopes = (known[1:] - known[:-1]) / gaps[:, None]
    kept = (slopes[-1] @ slopes[0] + 1e-300) / (slopes[0] @ slopes[0] + 1e-300)
    decay = min(max(-np.log(max(kept, 1e-9)) / gaps.mean(), 1e-6), 1.0)
    reach = -np.expm1(-decay * (ahead - behind[-1])) / np.expm1(decay * gaps[-1])
    return extrapolate(known, reach[:, None], keep_signs=True)


def _settle_ties(coef: Matrix, penalty: Penalty) -> None:
    """Choose among equal solutions, in place: adding one number to every function changes no mean.

    An unpenalised column is centred. Under the lasso any shift between the two middle functions costs the
    same, and the end nearer the mean is taken, which leaves a zero. The length of a group leaves no tie.
    """
    used = (coef.any(axis=(0, 1)) & np.isinf(penalty.lower) & np.isinf(penalty.upper)).nonzero()[0]
    ordered, count = np.sort(coef[..., used], axis=1), coef.shape[1]
    low, high, mean = ordered[:, (count - 1) // 2], ordered[:, count // 2], ordered.mean(axis=1)
    shift = np.where(mean - low <= high - mean, low, high)
    shift *= (penalty.ridge == 0)[:, None] & (penalty.groups is None)
    unpenalized = np.outer(penalty.strength + penalty.ridge, penalty.column_factor[used]) == 0
    coef[..., used] -= np.where(unpenalized, mean, shift)[:, None]


def _lies_in_row_span(problem: GLMProblem, penalty: Penalty) -> bool:
    """Whether this is plain ridge on wide data, with penalties far above the rounding of row products."""
    if penalty.strength.any() or penalty.is_bounded or (penalty.factor != 1).any():
        return False
    columns = problem.columns
    wide = isinstance(columns.design, DenseDesign) and columns.n_columns > 2 * columns.n_rows
    return bool(wide and penalty.ridge.min() > 1e8 * EPSILON * problem.null.scale * columns.diagonal.sum())


def _in_row_span(problem: GLMProblem, penalty: Penalty) -> Functions:
    """Ridge on the principal components, of which there are no more than rows (ESL 18.3.5)."""
    columns = problem.columns
    variances, left = np.linalg.eigh(columns.row_products)
    real = variances >= 1e-14 * variances[-1]
    lengths, left = np.sqrt(np.maximum(variances[real], 1e-300)), left[:, real]
    components = DenseDesign(left * lengths / columns.roots[:, None])
    small = RowProblem(components, problem.y[:, None], problem.shares, columns.intercept, False)
    functions = glm_path(replace(problem, columns=small), Penalty.elastic(penalty.ridge, 0.0, len(lengths)))
    coef = columns.correlate(functions.coef.reshape(-1, len(lengths)) / lengths @ left.T)
    return replace(functions, coef=coef.reshape(*functions.intercept.shape, -1))
