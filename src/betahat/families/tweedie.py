"""The families whose variance is a power of the mean (Jorgensen, 1987): Poisson at 1, and gamma at 2.

Between those, the response is a Poisson sum of gamma amounts, such as a year's claims: zero, or continuous.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.special import gammaln, xlogy

from betahat.core.arrays import Indices, Mask, Matrix, Vector
from betahat.core.compile import kernel
from betahat.families.distribution import PositiveMean
from betahat.families.exponential import exponential
from betahat.families.family import Iterates
from betahat.families.links import LEAST_EXPONENT, MOST_EXPONENT, bounded_exp


def _box_cox(logs: Matrix, power: float) -> Matrix:
    """(x^power - 1) / power, from the logarithm of x."""
    return np.asarray(np.expm1(power * logs) / power) if power else logs


@dataclass(frozen=True)
class Tweedie(PositiveMean):
    power: float = 1.5

    name: ClassVar[str] = "tweedie"
    title: ClassVar[str] = "Tweedie"

    @property
    def label(self) -> str:
        return f"Tweedie (power {self.power:g})" if type(self) is Tweedie else self.title

    @property
    def range_in_words(self) -> str:  # type: ignore[override]
        return "must be positive" if self.power >= 2 else "cannot be negative"

    @property
    def is_quadratically_solved(self) -> bool:
        return super().is_quadratically_solved and self.power <= 2

    def is_outside(self, y: Vector) -> Mask:
        return y <= 0 if self.power >= 2 else y < 0

    def variance(self, means: Matrix) -> Matrix:
        return np.asarray(means**self.power)

    def _information(self, logs: Matrix) -> Matrix:
        return bounded_exp(logs if self.power == 1 else (2 - self.power) * logs)

    def _scaled(self, logs: Matrix, y: Matrix) -> Matrix:
        """y times the mean to the power 1 - p."""
        return y if self.power == 1 else y * bounded_exp((1 - self.power) * logs)

    def _losses(self, logs: Matrix, y: Matrix) -> Matrix:
        """By the ratio of the mean to y, so that nothing large cancels where they are close."""
        rest, is_zero = 2 - self.power, y == 0
        ratios = (logs - np.log(y + is_zero)) * ~is_zero
        losses = (_box_cox(ratios, rest) - _box_cox(ratios, rest - 1)) * (y if rest == 1 else y**rest)
        if rest > 0:
            losses += self._information(logs) * (is_zero / rest)
        return np.where(logs > MOST_EXPONENT, np.inf, losses) if logs.max() > MOST_EXPONENT else losses

    def _residuals(self, logs: Matrix, y: Matrix) -> Matrix:
        return self._scaled(logs, y) - self._information(logs)

    def _curvature(self, logs: Matrix, y: Matrix) -> Matrix:
        if self.power == 1:
            return self._information(logs)
        return (2 - self.power) * self._information(logs) + (self.power - 1) * self._scaled(logs, y)

    def saturated(self, y: Vector, sizes: Vector, dispersion: float) -> Vector:
        """Its density is an infinite series, which R's `glm` leaves out too."""
        return np.full(len(y), np.nan)


@dataclass(frozen=True)
class Poisson(Tweedie):
    power: float = 1.0

    name: ClassVar[str] = "poisson"
    title: ClassVar[str] = "Poisson"
    canonical_link: ClassVar[str] = "log"
    has_dispersion: ClassVar[bool] = False

    def saturated(self, y: Vector, sizes: Vector, dispersion: float) -> Vector:
        counts = y * sizes
        return np.asarray(xlogy(counts, counts) - counts - gammaln(counts + 1))

    def advance(self, iterates: Iterates, points: Indices, rows: slice, change: Matrix, afresh: bool) -> None:
        if self.link_name == "log":
            _advance(change, points, rows.start, afresh, iterates.states, iterates.targets, iterates.weights)
        else:
            super().advance(iterates, points, rows, change, afresh)


@kernel(reorder=True)
def _advance(
    change: Matrix, points: Indices, first: int, afresh: bool, scores: Matrix, counts: Matrix, shares: Vector
) -> None:
    """`Family.advance` for Poisson's log link. The state is the scores, so they are kept only there."""
    y, weights = counts[0, first:], shares[first:]
    for row in range(len(points)):
        score, step = scores[points[row], 0, first:], change[row]
        if afresh:
            for i in range(len(step)):
                score[i] = step[i]
                step[i] = (y[i] - exponential(score[i], LEAST_EXPONENT, MOST_EXPONENT)) * weights[i]
        else:
            for i in range(len(step)):
                before = exponential(score[i], LEAST_EXPONENT, MOST_EXPONENT)
                score[i] += step[i]
                step[i] = (before - exponential(score[i], LEAST_EXPONENT, MOST_EXPONENT)) * weights[i]


@dataclass(frozen=True)
class Gamma(Tweedie):
    power: float = 2.0

    name: ClassVar[str] = "gamma"
    title: ClassVar[str] = "gamma"
    canonical_link: ClassVar[str] = "inverse"

    def saturated(self, y: Vector, sizes: Vector, dispersion: float) -> Vector:
        """As in R, a weight repeats its row here."""
        shape = 1 / dispersion
        return np.asarray(sizes * (shape * np.log(shape) - shape - gammaln(shape) - np.log(y)))
