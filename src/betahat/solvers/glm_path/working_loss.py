"""The mean loss of a family, on a growing list of variables.

A variable is one column's coefficient in one of the family's functions, and is numbered
`function * width + column`, where column 0 is the intercept's.
"""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from betahat.core.arrays import Indices, Mask, Matrix, Vector, slices
from betahat.core.threads import checkpoint, parallel_map, thread_shares, workers
from betahat.sample.columns import Columns
from betahat.sample.design import DenseDesign
from betahat.solvers.glm_path.problem import GLMProblem

BLOCK_VALUES = 2**18  # of the columns, so that a block's second product finds it in the cache
LARGEST_DENSIFIED = 2**20  # values of sparse columns
FEW_PRODUCTS = 50_000  # multiplications
WORTH_THREADS = 3e7  # multiplications
LEAST_CURVATURE = 1e-14  # of a row, so that a saturated fit keeps some
NEGLIGIBLE_ROW = 1e-4  # share of the mean curvature below which a row is left out of a rough Hessian


class WorkingLoss:
    def __init__(self, glm: GLMProblem) -> None:
        problem, family = glm.columns, glm.family
        self.problem, self.family, self.shares, self.null = problem, family, glm.shares, glm.null
        self.targets = family.targets(glm.y)
        self.offsets = None if glm.offsets is None else glm.offsets - glm.level
        self.largest_offset = 0.0 if self.offsets is None else float(np.abs(self.offsets).max())
        self.n_functions, self.n_rows, self.width = family.n_functions, len(glm.y), problem.n_columns + 1
        self.least_curvature = LEAST_CURVATURE * self.null.scale
        self.all_lengths = np.append(1.0, problem.scaling.deviation * problem.scaling.multiplier)
        sizes = np.append(self.all_lengths[self.all_lengths > 0], np.sqrt(self.null.scale))
        self._fits_float32 = bool((np.abs(np.log10(sizes)) < 8).all())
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
        self.cells = self.function * len(self.columns) + self.place

    def _joined(self, indices: Indices) -> Columns:
        """Sparse columns are held dense for as long as they are few."""
        problem, held = self.problem, self.columns
        few = (len(held) + len(indices)) * self.n_rows <= LARGEST_DENSIFIED
        if isinstance(problem.design, DenseDesign) or few:
            more = problem.design.columns(indices, problem.rows, held.constant, problem.scaling)
            return held.joined(Columns.plain(more.to_dense()))
        if not held.is_sparse:
            indices = self.place_of_column.argsort()[-(len(held) + len(indices)) :][1:] - 1
            held = Columns(sparse.csr_array(held.constant[None]), np.zeros(1), held.constant)
        more = problem.design.columns(indices, problem.rows, held.constant, problem.scaling)
        # A column far from zero is full anyway, and centring it later would cancel its digits.
        far = more.offsets * (np.abs(more.offsets) > 4 * self.all_lengths[indices + 1])
        centres = sparse.csr_array(far[:, None]) @ sparse.csr_array(held.constant[None])
        return held.joined(
            Columns((more.values - centres).sorted_indices(), more.offsets - far, held.constant)
        )

    @property
    def is_small(self) -> bool:
        """Whether a step costs more in calls than in arithmetic, so that float32 would save nothing."""
        return bool(len(self.columns) * self.targets.size < FEW_PRODUCTS)

    def in_order(self, wanted: Mask) -> Indices:
        """The places of some variables in the list, sorted by function."""
        chosen = wanted.nonzero()[0]
        return np.asarray(chosen[self.function[chosen].argsort(kind="stable")])

    def columns_of(self, variables: Indices) -> Columns:
        """A copy of the column of each of some variables, given by their places in the list."""
        places = self.place[variables]
        return Columns(self.columns.values[places], self.columns.offsets[places], self.columns.constant)

    def by_function(self, coef: Matrix) -> Matrix:
        """One row of coefficients on the columns for each point and function."""
        table = np.zeros((len(coef), self.n_functions * len(self.columns)))
        table[:, self.cells] = coef
        return table.reshape(-1, len(self.columns))

    def scores(self, coef: Matrix) -> Matrix:
        """The functions' values and any offsets, as points x functions x rows."""
        scores = self.columns.combine(self.by_function(coef)).reshape(len(coef), self.n_functions, -1)
        return scores if self.offsets is None else scores + self.offsets

    def score_sizes(self, coef: Matrix) -> Vector:
        """At each point, the size of the terms of a score, to which its rounding is proportional."""
        return np.asarray(np.abs(coef) @ self.lengths + self.largest_offset)

    def products(self, residuals: Matrix) -> Vector:
        """For each variable, its column's product with its function's row of residuals."""
        table = (self.columns.values @ residuals.T).T - np.outer(residuals.sum(axis=1), self.columns.offsets)
        return np.asarray(table.ravel()[self.cells])

    def hessian(self, state: Matrix, chosen: Indices, rough: bool = False) -> Matrix:
        """At some state, for some variables in order of function. A rough one is in float32."""
        if self.columns.is_sparse:
            values, places = self.columns_of(chosen).to_dense(), np.arange(len(chosen))
        else:
            values, places = self.values(rough), self.place[chosen]
        variances, functions = self.family.curvature(state, self.targets), self.function[chosen]
        curvature = variances.sum(axis=0)
        counted = (curvature > rough * NEGLIGIBLE_ROW * (self.shares @ curvature)).nonzero()[0]
        skips = len(counted) < 0.7 * self.n_rows
        ends = functions.searchsorted(np.arange(self.n_functions + 1)).tolist()
        own = np.sqrt(variances * self.shares).astype(values.dtype, copy=False)
        coupling = self.family.coupling(state)
        shared = (coupling * (np.abs(coupling) > 1e-14) * self.problem.roots).astype(values.dtype, copy=False)

        def of_block(piece: slice) -> Matrix:
            rows = counted[piece] if skips else piece
            block = (values.take(counted[piece], axis=1) if skips else values[:, piece])[places]
            if self.n_functions == 1:
                block *= own[0, rows]
                return np.asarray(block @ block.T)
            within = []
            for function, run in enumerate(map(slice, ends, ends[1:])):
                weighted = block[run] * own[function, rows]
                within.append((run, weighted @ weighted.T))
                block[run] *= shared[function, rows]
            result = -(block @ block.T)
            for run, products in within:
                result[run, run] = products
            return np.asarray(result)

        n_rows = len(counted) if skips else self.n_rows
        total = self.add_up(of_block, n_rows, min(len(chosen), 256), len(chosen) ** 2 // 2)
        return total.astype(np.float64, copy=False)

    def values(self, rough: bool) -> Matrix:
        """The dense columns, in float32 if rough ones will do and their squares cannot overflow."""
        if not rough or not self._fits_float32:
            return np.asarray(self.columns.values)
        if len(self.rough_values) < len(self.columns):
            new = self.columns.values[len(self.rough_values) :]
            self.rough_values = np.concatenate([self.rough_values, new], dtype=np.float32)
        return self.rough_values

    @staticmethod
    def add_up(of_block: Callable[[slice], Matrix], n_rows: int, width: int, work_per_row: int) -> Matrix:
        """The sum over blocks of rows, on every thread where there is enough work."""
        longest = max(256, BLOCK_VALUES // (width + 1))
        if n_rows <= longest:
            return of_block(slice(0, n_rows))

        @np.errstate(**np.geterr())  # a thread does not inherit it
        def of_share(share: slice) -> Matrix:
            first, *rest = slices(share.stop - share.start, longest, share.start)
            total = of_block(first)
            for rows in rest:
                checkpoint()
                total += of_block(rows)
            return total

        if n_rows * work_per_row < WORTH_THREADS or workers() == 1:
            return of_share(slice(0, n_rows))
        return np.asarray(sum(parallel_map(of_share, thread_shares(n_rows))))
