"""One training set of a generalised linear model, and the linear functions that are fitted to it."""

from dataclasses import dataclass

import numpy as np

from betahat.core.arrays import Matrix, Vector
from betahat.core.lazy import lazy
from betahat.families.family import Family, NullModel
from betahat.sample.row_problem import RowProblem


@dataclass(frozen=True)
class GLMProblem:
    columns: RowProblem  # whose own response is not used
    family: Family
    y: Vector  # for each of its rows
    offsets: Vector | None = None

    @lazy
    def shares(self) -> Vector:
        """The weights of the rows, which sum to one."""
        return np.asarray(self.columns.roots**2)

    @lazy
    def null(self) -> NullModel:
        """As if there were no offsets."""
        return self.family.null_model(self.family.totals(self.y, self.shares), self.columns.intercept)

    @lazy
    def level(self) -> float:
        """What the solvers move from the offsets to the intercept, so that neither is large."""
        if self.offsets is None or not self.columns.intercept:
            return 0.0
        return self.family.typical_offset(self.offsets, self.shares)


@dataclass(frozen=True)
class Functions:
    """Linear functions of the columns, as many as the family has."""

    coef: Matrix  # points x functions x columns
    intercept: Matrix
    converged: bool = True
