"""Sparse paths by a growing working set, whatever the loss and the penalty.

A batch of points is solved on the working set alone, and then checked against every column with one
matrix product. The points that pass are exact. The columns that fail join the set, and so do those
that soon would: correlations are piecewise linear in the penalty, so they can be extrapolated.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from betahat.core.arrays import Indices, Matrix, Vector
from betahat.core.threads import checkpoint
from betahat.solvers.penalized.penalty import Penalty

BATCH = 12
NEAR = 0.95  # a column joins if it is expected to come this near its bound
AHEAD = 8  # within so many points
SLACK = 2e-3  # share of its bound by which a checked correlation may be wrong

UNCONVERGED = "The solver stopped short of the optimality conditions at some penalties."


@dataclass(frozen=True)
class SolvedPath:
    coef: Matrix  # points x columns
    converged: bool

    @property
    def shortfall(self) -> str:
        return "" if self.converged else UNCONVERGED


class Restricted(Protocol):
    """A loss that can be minimised over a growing list of columns."""

    def add(self, columns: Indices) -> None:
        """Take more columns. They start from zero."""

    def solve(self, penalty: Penalty, points: slice) -> SolvedPath:
        """Solve at some points, given the penalty on the columns taken so far."""

    def correlations(self, slack: float) -> Matrix:
        """The negative gradient for every column, at each point of the last solution."""

    def rewind(self, passed: int) -> None:
        """Learn that only so many points of the last solution stand."""


def extrapolate(
    path: Sequence[Vector] | Matrix, reach: Matrix | float = 1.0, keep_signs: bool = False
) -> Matrix:
    """A warm start: the last point of a path, and `reach` times its last step further on.

    With `keep_signs`, what is zero stays so, and what would cross zero stops there.
    """
    guess = path[-1] + reach * (path[-1] - path[max(len(path) - 2, 0)])
    return np.asarray(guess * (guess * path[-1] > 0) if keep_signs else guess)


def padded(coef: Matrix, size: int) -> Matrix:
    """Along the last axis, with zeros for what has joined the working set since."""
    return np.concatenate([coef, np.zeros((*coef.shape[:-1], size - coef.shape[-1]))], axis=-1)


def unpenalized_correlations(loss: Restricted, penalty: Penalty) -> Matrix:
    """The correlations once the unpenalised columns alone are fitted, which is where a path starts."""
    free = penalty.columns_of((penalty.factor == 0).nonzero()[0])
    loss.add(free)
    loss.solve(penalty.bounds_on(free), slice(0, 1))
    return loss.correlations(0.0)


class _Checked(NamedTuple):
    strength: float
    thresholds: Vector


def follow(loss: Restricted, penalty: Penalty, at_zero: Matrix, screen: bool = True) -> SolvedPath:
    """The whole path, given the correlations of the columns when every coefficient is zero."""
    coef, converged = np.zeros((len(penalty), at_zero.size)), True
    outside = np.ones(len(penalty.factor), dtype=bool)
    groups = columns = np.zeros(0, dtype=np.intp)
    screen = screen and penalty.q == 1 and bool((penalty.strength > 0).all())
    joining = (penalty.factor == 0).nonzero()[0] if screen else outside.nonzero()[0]
    if screen and not len(joining):
        thresholds = penalty.thresholds(at_zero.reshape(1, -1).copy())[0]
        joining = _strongest(thresholds / penalty.strength[:BATCH].min(), 0, least=1)
    done, earlier = 0, None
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
            slack = SLACK * strengths.min() * penalty.factor[outside].min()
            thresholds = penalty.thresholds(loss.correlations(slack))
            thresholds[:, groups] = 0.0
            failed = thresholds.max(axis=1) > (1 - 2 * SLACK) * strengths
            checked, passed = passed, int(failed.argmax()) if failed.any() else passed
            pressure = thresholds[-1] / strengths[-1]
            if passed < checked:
                pressure = np.maximum(pressure, thresholds[passed] / strengths[passed])
            earlier = _Checked(strengths[-2], thresholds[-2]) if checked > 1 else earlier
            last = _Checked(strengths[-1], thresholds[-1])
            ahead = penalty.strength[min(done + passed + min(AHEAD, 2 * checked), len(penalty)) - 1]
            if earlier and ahead < last.strength < earlier.strength:
                reach = (last.strength - ahead) / (earlier.strength - last.strength)
                expected = extrapolate([earlier.thresholds, last.thresholds], reach)
                pressure = np.maximum(pressure, expected / ahead * outside)
            earlier = last if passed == checked else earlier
            joining = _strongest(pressure, len(groups)) if done + passed < len(penalty) else joining
        loss.rewind(passed)
        coef[done : done + passed, columns] = solution.coef[:passed]
        converged &= solution.converged or not passed
        done += passed
    return SolvedPath(coef, converged)


def _strongest(pressure: Vector, n_working: int, least: int = 0) -> Indices:
    """The groups near their bound, or the strongest of them: a poor fit makes many look needed."""
    count = max(least, min(int((pressure > NEAR).sum()), 64 + n_working // 2))
    return np.sort(np.argpartition(-pressure, count - 1)[:count])
