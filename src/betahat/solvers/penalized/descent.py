"""Penalised least squares on the columns, for what no Cholesky factor can do.

That is groups, powers other than one, and active sets of thousands. Sweeps of coordinate descent, in
random order, find which groups are non-zero. The objective is smooth on those, so a Newton step, by
conjugate gradients, then does what sweeps do slowly on correlated columns. A step is kept only if it
lowers the objective, and the solver stops only when a sweep moves nothing.
"""

import numpy as np

from betahat.core.arrays import ALL, Selector, Vector
from betahat.core.threads import checkpoint
from betahat.sample.columns import Columns
from betahat.solvers.penalized.descent_kernels import FlatColumns, Terms, descend
from betahat.solvers.penalized.penalty import Penalty

TOLERANCE = 1e-10  # of the penalty
MOST_ROUNDS = 1000
WORK_PER_CALL = 5e8  # multiplications between two chances to interrupt


class Descent:
    """The solver for some columns."""

    def __init__(self, columns: Columns, penalty: Penalty) -> None:
        values, offsets = columns.values, columns.offsets
        self.order: Selector = ALL
        if penalty.groups is None and not isinstance(values, np.ndarray):
            # Loops of equal lengths end where they are expected to.
            self.order = np.diff(values.indptr).argsort(kind="stable")
        elif penalty.groups is not None and (np.diff(penalty.groups) < 0).any():
            self.order = penalty.groups.argsort(kind="stable")
        if not isinstance(order := self.order, slice):
            values, offsets, penalty = values[order], offsets[order], penalty.on_columns(order)
        if isinstance(values, np.ndarray):
            stored, rows, ends = values.ravel(), None, np.arange(len(values) + 1) * values.shape[1]
        else:
            stored, rows, ends = values.data, values.indices.astype(np.uint32), values.indptr.astype(np.intp)
        self.matrix = FlatColumns(stored, rows, ends, offsets, columns.constant, columns.squares[self.order])
        self.penalty = penalty
        sizes = np.ones(len(columns), np.intp) if penalty.groups is None else np.bincount(penalty.groups)
        self.starts = np.append(0, sizes.cumsum())
        self.sweeps = np.random.default_rng(0).permuted(np.tile(np.arange(len(sizes)), (7, 1)), axis=1)
        steps = WORK_PER_CALL / (1 + len(stored))
        self.most_steps, self.rounds_per_call = int(min(200, 30 + steps)), int(min(50, 1 + steps / 400))

    def solve(
        self, response: Vector, point: int, start: Vector, tolerance: float = TOLERANCE
    ) -> tuple[Vector, bool]:
        """The solution at one point of the penalty, and whether it converged."""
        penalty, coef, converged = self.penalty, np.empty(len(start)), False
        beta = np.minimum(np.maximum(start[self.order], penalty.lower), penalty.upper)
        if not len(beta):
            return beta, True
        strength, ridge = penalty.strength[point], penalty.ridge[point]
        weights = (strength * penalty.factor, ridge * penalty.factor)
        terms = Terms(self.starts, *weights, float(penalty.q), penalty.lower, penalty.upper)
        limits = (tolerance * strength, tolerance * ridge, self.most_steps)
        for first in range(0, MOST_ROUNDS, self.rounds_per_call):
            checkpoint()
            turns = (first, first + self.rounds_per_call)
            if converged := descend(self.matrix, terms, self.sweeps, response, beta, turns, limits):
                break
        coef[self.order] = beta
        return coef, converged
