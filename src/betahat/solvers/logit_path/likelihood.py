"""The mean negative log-likelihood of a logistic model, on a growing list of variables.

Two classes have one linear function, the log odds of the second. More classes have one function each:
the symmetric form of Friedman, Hastie and Tibshirani (2010). A variable is one column's coefficient in one
function, and is numbered `function * width + column`, where column 0 is the intercept's.
"""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from betahat.core.arrays import Indices, Matrix, Vector, slices
from betahat.core.columns import Columns
from betahat.core.path import log_softmax
from betahat.core.row_problem import RowProblem
from betahat.core.threads import parallel_map, workers

BLOCK_VALUES = 2**18  # of the columns, so that a block's second product finds it in the cache
LARGEST_DENSIFIED = 2**20  # values of sparse columns
WORTH_THREADS = 3e7  # multiplications
LEAST_CURVATURE = 1e-4  # share of the mean below which a row is left out of a rough Hessian


class Likelihood:
    """`classes` numbers the class of each of the problem's rows, and leaves no number out."""

    def __init__(self, problem: RowProblem, classes: Indices) -> None:
        self.problem, self.classes, self.shares = problem, classes, problem.roots**2
        n_classes, self.n_rows = int(classes.max()) + 1, len(classes)
        self.n_functions, self.width = n_classes if n_classes > 2 else 1, problem.n_columns + 1
        self.indicators = 1.0 * (classes == np.arange(n_classes)[-self.n_functions :, None])
        self.all_lengths = np.append(1.0, problem.scaling.deviation * problem.scaling.multiplier)
        self.place_of_column = np.append(0, np.full(problem.n_columns, -1))
        self.columns = Columns(np.ones((1, self.n_rows)), np.zeros(1), np.ones(self.n_rows))
        self.rough_values = np.zeros((0, self.n_rows), np.float32)
        self.variables = np.zeros(0, np.intp)
        self.add(self.variables)

    def add(self, variables: Indices) -> None:
        self.variables = np.append(self.variables, variables)
        self.function, column = np.divmod(self.variables, self.width)
        new = np.unique(column[self.place_of_column[column] < 0])
        if len(new):
            self.place_of_column[new] = len(self.columns) + np.arange(len(new))
            self.columns = self._joined(new - 1)
        self.place, self.lengths = self.place_of_column[column], self.all_lengths[column]
        self._cells = self.function * len(self.columns) + self.place

    def _joined(self, indices: Indices) -> Columns:
        problem, held = self.problem, self.columns
        more = problem.design.columns(indices, problem.rows, held.constant, problem.scaling)
        if not more.is_sparse or (len(held) + len(more)) * self.n_rows <= LARGEST_DENSIFIED:
            return held.joined(Columns.plain(more.to_dense()))
        # A column far from zero is full anyway, and centring it later would cancel its digits.
        far = more.offsets * (np.abs(more.offsets) > 4 * self.all_lengths[indices + 1])
        centres = sparse.csr_array(far[:, None]) @ sparse.csr_array(held.constant[None])
        held = Columns(sparse.csr_array(held.values), held.offsets, held.constant)
        return held.joined(Columns(more.values - centres, more.offsets - far, held.constant))

    def columns_of(self, variables: Indices) -> Columns:
        """A copy of the column of each of some variables, given by their places in the list."""
        places = self.place[variables]
        return Columns(self.columns.values[places], self.columns.offsets[places], self.columns.constant)

    def null_intercepts(self) -> Vector:
        """Each function's intercept in the model without columns."""
        logs = np.log(np.bincount(self.classes, self.shares))
        return np.asarray((logs - logs.mean() if len(logs) > 2 else np.diff(logs)) * self.problem.intercept)

    def _by_function(self, coef: Matrix) -> Matrix:
        table = np.zeros((len(coef), self.n_functions * len(self.columns)))
        table[:, self._cells] = coef
        return table.reshape(-1, len(self.columns))

    def scores(self, coef: Matrix) -> Matrix:
        """The functions' values, as points x functions x rows."""
        return self.columns.combine(self._by_function(coef)).reshape(len(coef), self.n_functions, -1)

    def products(self, residuals: Matrix) -> Vector:
        """For each variable, its column's product with its function's row of residuals."""
        table = (self.columns.values @ residuals.T).T - np.outer(residuals.sum(axis=1), self.columns.offsets)
        return np.asarray(table.ravel()[self._cells])

    def probabilities(self, scores: Matrix) -> Matrix:
        """Of each function's class. The scores are overwritten."""
        if self.n_functions > 1:
            scores -= scores.max(axis=-2, keepdims=True)
            np.exp(scores, out=scores)
            scores *= 1 / scores.sum(axis=-2, keepdims=True)
            return scores
        with np.errstate(over="ignore"):
            np.exp(np.negative(scores, out=scores), out=scores)
        scores += 1
        return np.asarray(np.divide(1, scores, out=scores))

    def loss(self, scores: Matrix) -> float:
        """At one point."""
        if self.n_functions == 1:
            return float(self.shares @ np.logaddexp(0.0, scores[0] * (1 - 2 * self.indicators[0])))
        return -float(self.shares @ log_softmax(scores.copy().T)[np.arange(self.n_rows), self.classes])

    def descent(self, coef: Matrix, rough: bool = False) -> Matrix:
        """The negative gradient at each point, for dense columns. A rough one is in float32."""
        values = self._values(rough)
        table = self._by_function(coef).astype(values.dtype, copy=False)

        def of_block(rows: slice) -> Matrix:
            block = values[:, rows]
            fitted = self.probabilities((table @ block).reshape(len(coef), self.n_functions, -1))
            np.subtract(self.indicators[:, rows].astype(values.dtype, copy=False), fitted, out=fitted)
            fitted *= self.shares[rows].astype(values.dtype, copy=False)
            return np.asarray(fitted.reshape(len(table), -1) @ block.T, dtype=np.float64)

        total = _add_up(of_block, self.n_rows, len(values) + 2 * len(table), 2 * table.size)
        return total.reshape(len(coef), -1)[:, self._cells]

    def hessian(self, coef: Vector, chosen: Indices, rough: bool = False) -> Matrix:
        """At one point, for some variables in order of function. A rough one is in float32."""
        if self.columns.is_sparse:
            values, places = self.columns_of(chosen).to_dense(), np.arange(len(chosen))
            scores = self.scores(coef[None])[0]
        else:
            values, places = self._values(rough), self.place[chosen]
            scores = self._by_function(coef[None]).astype(values.dtype, copy=False) @ values
        fitted = self.probabilities(scores.astype(np.float64, copy=False))
        variances = fitted * (1 - fitted)
        curvature = variances.sum(axis=0)
        counted = (curvature > rough * LEAST_CURVATURE * (self.shares @ curvature)).nonzero()[0]
        ends = self.function[chosen].searchsorted(np.arange(self.n_functions + 1))
        own = np.sqrt(variances * self.shares).astype(values.dtype, copy=False)
        shared = (fitted * self.problem.roots).astype(values.dtype, copy=False)

        def of_block(piece: slice) -> Matrix:
            rows = piece if len(counted) == self.n_rows else counted[piece]
            block = (values[:, rows] if rows is piece else values.take(counted[piece], axis=1))[places]
            if self.n_functions == 1:
                block *= own[0, rows]
                return np.asarray(block @ block.T)
            across = shared[:, rows][self.function[chosen]] * block
            result = -(across @ across.T)
            for function in range(self.n_functions):
                run = slice(ends[function], ends[function + 1])
                block[run] *= own[function, rows]
                result[run, run] = block[run] @ block[run].T
            return np.asarray(result)

        total = _add_up(of_block, len(counted), min(len(chosen), 256), len(chosen) ** 2 // 2)
        return total.astype(np.float64, copy=False)

    def _values(self, rough: bool) -> Matrix:
        if rough and len(self.rough_values) < len(self.columns):
            new = self.columns.values[len(self.rough_values) :]
            self.rough_values = np.concatenate([self.rough_values, new], dtype=np.float32)
        return self.rough_values if rough else np.asarray(self.columns.values)


def _add_up(of_block: Callable[[slice], Matrix], n_rows: int, width: int, work_per_row: int) -> Matrix:
    """The sum over blocks of rows, on every thread where there is enough work."""

    def of_share(share: slice) -> Matrix:
        first, *rest = slices(share.stop - share.start, max(256, BLOCK_VALUES // (width + 1)), share.start)
        total = of_block(first)
        for rows in rest:
            total += of_block(rows)
        return total

    if n_rows * work_per_row < WORTH_THREADS or n_rows < 2048 or workers() == 1:
        return of_share(slice(0, n_rows))
    return np.asarray(sum(parallel_map(of_share, slices(n_rows, -(-n_rows // workers())))))
