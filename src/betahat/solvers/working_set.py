"""Sparse paths by a growing working set, whatever the loss and the penalty.

A batch of points is solved on the working set alone, and then checked against every column with one
matrix product. The points that pass are exact. The columns that fail, or nearly do, join the set.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from betahat.core.arrays import Indices, Matrix
from betahat.core.threads import checkpoint
from betahat.solvers.penalty import Penalty

BATCH = 12
NEAR = 0.85  # share of its bound at which a column joins, ahead of need
SLACK = 2e-3  # share of its bound by which a checked correlation may be wrong

UNCONVERGED = "The solver stopped short of the optimality conditions at some penalties."


@dataclass(frozen=True)
class Solution:
    coef: Matrix  # points x columns
    converged: bool

    @property
    def shortfall(self) -> str:
        return "" if self.converged else UNCONVERGED


class Restricted(Protocol):
    """A loss that can be minimised over a growing list of columns."""

    def add(self, columns: Indices) -> None:
        """Take more columns. They start from zero."""

    def solve(self, penalty: Penalty, points: slice) -> Solution:
        """Solve at some points, given the penalty on the columns taken so far."""

    def correlations(self, slack: float) -> Matrix:
        """The negative gradient for every column, at each point of the last solution."""

    def rewind(self, passed: int) -> None:
        """Learn that only so many points of the last solution stand."""


def follow(loss: Restricted, penalty: Penalty, at_zero: Matrix, screen: bool = True) -> Solution:
    """The whole path, given the correlations of the columns when every coefficient is zero."""
    coef, converged = np.zeros((len(penalty), at_zero.size)), True
    outside = np.ones(len(penalty.factor), dtype=bool)
    groups = columns = np.zeros(0, dtype=np.intp)
    screen = screen and penalty.q == 1 and bool((penalty.strength > 0).all())
    joining = (penalty.factor == 0).nonzero()[0] if screen else outside.nonzero()[0]
    if screen and not len(joining):
        pull = penalty.pull(at_zero.reshape(1, -1).copy())[0]
        joining = _strongest(pull / penalty.strength[:BATCH].min(), 0, least=1)
    done = 0
    while done < len(penalty):
        checkpoint()
        if len(joining):
            outside[joining] = False
            added = penalty.columns_of(joining)
            loss.add(added)
            groups, columns = np.append(groups, joining), np.append(columns, added)
            restricted = penalty.on(groups)
        points = slice(done, min(done + BATCH, len(penalty)))
        solution = loss.solve(restricted, points)
        passed, joining = len(solution.coef), joining[:0]
        if outside.any():
            strengths = penalty.strength[done : done + passed]
            pressure = penalty.pull(
                loss.correlations(SLACK * strengths.min() * penalty.factor[outside].min())
            )
            pressure[:, groups] = 0.0
            failed = pressure.max(axis=1) > (1 - 2 * SLACK) * strengths
            passed = int(failed.argmax()) if failed.any() else passed
            pressure /= strengths[:, None]
            joining = _strongest(pressure.max(axis=0), len(groups))
        loss.rewind(passed)
        coef[done : done + passed, columns] = solution.coef[:passed]
        converged &= solution.converged or not passed
        done += passed
    return Solution(coef, converged)


def _strongest(pressure: Matrix, n_working: int, least: int = 0) -> Indices:
    """The groups near their bound, or the strongest of them: a poor fit makes many look needed."""
    count = max(least, min(np.count_nonzero(pressure > NEAR), 64 + n_working // 2))
    return np.sort(np.argpartition(-pressure, count - 1)[:count])
