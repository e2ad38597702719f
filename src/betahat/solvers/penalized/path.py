"""Paths for squared error with any `Penalty`: the lasso, elastic net, group lasso and bridge."""

import numpy as np

from betahat.core.arrays import Indices, Matrix, Vector
from betahat.core.threads import checkpoint, parallel_map, workers
from betahat.sample.columns import Columns
from betahat.sample.problem import Problem
from betahat.solvers.penalized import active_set
from betahat.solvers.penalized.descent import Descent
from betahat.solvers.penalized.group_dual import GroupDual
from betahat.solvers.penalized.penalty import Penalty
from betahat.solvers.penalized.power_dual import PowerDual
from betahat.solvers.penalized.working_set import (
    BATCH,
    SolvedPath,
    extrapolate,
    follow,
    padded,
    unpenalized_correlations,
)

# Beyond these sizes of working set, a Gram matrix and its factor cost more than iterating on the columns.
LARGEST_DENSE_GRAM = 3000
LARGEST_SPARSE_GRAM = 300
LARGEST_REFACTORED = 600  # active columns, where a changing ridge term needs a new factor at every point
ITERATED_BATCH = 4  # points between checks, where one that fails has wasted a costly solve
WORTH_PAIRING = 20_000  # stored values in the working set


def penalized_path(problem: Problem, penalty: Penalty) -> SolvedPath:
    """Standardised coefficients at each point of the penalty, strongest first."""
    unpenalized = (penalty.strength == 0) & (penalty.ridge == 0)
    if unpenalized.any() and not penalty.is_bounded:
        coef = np.repeat(problem.qr.solve(), len(penalty), axis=0)
        if unpenalized.all():
            return SolvedPath(coef, True)
        rest = penalized_path(problem, penalty.at(~unpenalized))
        coef[~unpenalized] = rest.coef
        return SolvedPath(coef, rest.converged)
    if problem.gram is None or not _is_piecewise_quadratic(penalty):
        return follow(_SquaredError(problem), penalty, problem.correlation, screen=problem.gram is None)
    gram, start = np.ascontiguousarray(problem.gram), np.zeros(problem.n_columns)
    batch, parts = len(penalty) if problem.n_columns < 400 else BATCH, []
    for first in range(0, len(penalty), batch):
        checkpoint()
        points = penalty if batch == len(penalty) else penalty.at(slice(first, first + batch))
        parts.append(active_set.solve(gram, problem.correlation[None], points, start))
        start = parts[-1][0][-1]
    return SolvedPath(np.concatenate([coef for coef, _ in parts]), all(converged for _, converged in parts))


def largest_strength(problem: Problem, penalty: Penalty) -> float:
    """The least strength at which every penalised coefficient is zero, when q is 1."""
    correlation = problem.correlation[None].copy()
    if not penalty.factor.all():
        correlation = unpenalized_correlations(_SquaredError(problem), penalty)
    return float(penalty.thresholds(correlation).max(initial=0.0))


def _is_piecewise_quadratic(penalty: Penalty) -> bool:
    return penalty.groups is None and penalty.q == 1


class _SquaredError:
    """The loss on a working set, minimised by the active-set method while that is the cheaper."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.response = problem, np.ascontiguousarray(problem.response)
        self.columns: Columns = problem.columns(np.zeros(0, dtype=np.intp))
        self.indices = np.zeros(0, dtype=np.intp)
        self.start: Vector = np.zeros(0)
        self.gram: Matrix = np.zeros((0, 0))
        self.n_products = 0
        self.last: Matrix = np.zeros((0, 0))
        self.accepted: list[Vector] = []
        self.is_retrying = False
        self.duals: list[GroupDual | PowerDual] = [GroupDual(self.response), PowerDual(self.response)]

    def add(self, columns: Indices) -> None:
        self.columns = self.columns.joined(self.problem.columns(columns))
        self.indices = np.append(self.indices, columns)
        self.start = padded(self.start, len(self.indices))

    def solve(self, penalty: Penalty, points: slice) -> SolvedPath:
        largest = LARGEST_SPARSE_GRAM if self.columns.is_sparse else LARGEST_DENSE_GRAM
        refactors = penalty.ridge.any() and np.count_nonzero(self.start) > LARGEST_REFACTORED
        dual = next((dual for dual in self.duals if dual.suits(self.columns, penalty)), None)
        if _is_piecewise_quadratic(penalty) and len(self.indices) <= largest and not (refactors or dual):
            correlation = self.problem.correlation[self.indices][None]
            self.last, converged = active_set.solve(
                self._grown_gram(), correlation, penalty.at(points), self.start
            )
            return SolvedPath(self.last, converged)
        if len(self.indices) < self.problem.n_columns:
            points = slice(points.start, min(points.stop, points.start + ITERATED_BATCH))
        path = [padded(coef, len(self.indices)) for coef in self.accepted]
        remaining = range(len(penalty))[points]
        if dual:
            for point in remaining:
                coef = dual.solve(self.columns, penalty, point, self._start(path, penalty))
                if coef is None:
                    break
                path.append(coef)
        remaining = remaining[len(path) - len(self.accepted) :]
        converged = not remaining or self._descend(penalty, remaining, path)
        self.last = np.array(path[len(self.accepted) :])
        return SolvedPath(self.last, converged)

    def _descend(self, penalty: Penalty, points: range, path: list[Vector]) -> bool:
        """Extend the path: two points at once if they are large, unless each must follow a local optimum."""
        descent, converged = Descent(self.columns, penalty), True
        width = 2 if workers() > 1 and penalty.q >= 1 and self.columns.values.size > WORTH_PAIRING else 1
        for first in range(0, len(points), width):
            starts = [self._start(path, penalty)]
            if width > 1:
                starts.append(_warm_start([*path[-1:], *starts], penalty))
            tasks = list(zip(points[first : first + width], starts, strict=False))
            for coef, settled in parallel_map(lambda task: descent.solve(self.response, *task), tasks):
                path.append(coef)
                converged &= settled
        return converged

    def _start(self, path: list[Vector], penalty: Penalty) -> Vector:
        is_first = len(path) == len(self.accepted)
        return self.start if is_first and (self.is_retrying or not path) else _warm_start(path, penalty)

    def _grown_gram(self) -> Matrix:
        """With room to spare, which the active-set method ignores."""
        known, size = self.n_products, len(self.indices)
        if len(self.gram) < size:
            # An odd stride is kind to the cache.
            side = min(self.problem.n_columns, max(3 * size // 2, 200)) | 1
            old, self.gram = self.gram, np.empty((side, side))
            self.gram[:known, :known] = old[:known, :known]
        if known < size:
            new = Columns(self.columns.values[known:], self.columns.offsets[known:], self.columns.constant)
            self.gram[known:size, :size] = new.products(self.columns)
            self.gram[:known, known:size] = self.gram[known:size, :known].T
            self.n_products = size
        return self.gram

    def correlations(self, slack: float) -> Matrix:
        return self.problem.correlate(self.response - self.columns.combine(self.last), slack)

    def rewind(self, passed: int) -> None:
        self.start = self.last[min(passed, len(self.last) - 1)]
        self.accepted, self.is_retrying = [*self.accepted, *self.last[:passed]][-2:], passed < len(self.last)


def _warm_start(path: list[Vector], penalty: Penalty) -> Vector:
    """A start for the next point. A local optimum is followed as it is, since its path jumps."""
    if penalty.q < 1:
        return path[-1]
    return np.where(path[-1] == 0, 0.0, extrapolate(path, keep_signs=penalty.groups is None))


def refitted(problem: Problem, penalty: Penalty, coef: Matrix) -> Matrix:
    """Least squares on each point's non-zero columns, within the bounds: the far end of the relaxed lasso."""
    used, result = np.flatnonzero(coef.any(axis=0)), np.zeros_like(coef)
    gram = problem.gram_of(used)
    for point, beta in enumerate(coef[:, used]):
        checkpoint()
        inside = beta.nonzero()[0]
        block, correlation = gram[np.ix_(inside, inside)], problem.correlation[used[inside]][None]
        solved, _ = active_set.solve(block, correlation, penalty.bounds_on(used[inside]), beta[inside])
        result[point, used[inside]] = solved[0]
    return result
