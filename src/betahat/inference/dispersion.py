"""How much a response varies about a fit, beside what its family allows.

Pearson's statistic estimates the dispersion. For counts and shares, the tests of Dean (1992) ask whether it
is above one; they hold however small the means are, where Pearson's chi-square does not.
"""

from dataclasses import dataclass

import numpy as np

from betahat.core.arrays import Matrix, Vector, ratio
from betahat.families.distribution import Distribution

CRITICAL = 2.326  # 1% for each one-sided test
CRITICAL_TREND = 1.282  # 10%, since a false alarm here costs only a little power
NO_VARIANCE = 1e-7  # of a count that separation has fitted exactly
MOST_RESIDUAL = 1e50  # so that its fourth power is finite
IMPOSSIBLE = 1e12  # a count over its mean, beyond which even a count of one is evidence


def pearson_residuals(family: Distribution, scores: Vector, y: Vector) -> Vector:
    """For a weight of one. By the derivatives, which keep their digits where a mean is at an end."""
    with np.errstate(all="ignore"):
        sizes = ratio(np.abs(family.residuals(scores, y)), np.sqrt(family.expected_curvature(scores)))
    return np.asarray(np.copysign(sizes, y - family.mean(scores)))


def spread_sums(family: Distribution, scores: Vector, y: Vector, weights: Vector, are_sizes: bool) -> Matrix:
    """What `Spread` needs of some rows. `are_sizes` says that weights are trials or exposure, not repeats."""
    sizes, repeats = (weights, 1.0) if are_sizes else (1.0, weights)
    means, top = family.mean(scores), family.mean_range[1]
    residuals = pearson_residuals(family, scores, y)
    if family.has_dispersion:
        return np.array([[(repeats * sizes * residuals**2).sum()]])
    squares = sizes * residuals.clip(-MOST_RESIDUAL, MOST_RESIDUAL) ** 2
    with np.errstate(over="ignore"):
        variance = family.variance(means)
        skew = ratio((y - means) * (1 - 2 * means / top), variance, -1.0).clip(-IMPOSSIBLE, IMPOSSIBLE)
    # The excess has mean zero, and twice `room` for its variance. One trial leaves no room.
    excess, variance = squares - skew - 1, variance * sizes
    counted = (variance > NO_VARIANCE) | (squares > 1)
    room = np.maximum(1 - 1 / (sizes * top), 0.0) * counted
    by_variance = np.array([repeats * np.ones(len(y)), repeats * variance, repeats * variance**2])
    return np.asarray(by_variance @ np.array([squares, squares**2, counted, excess * counted, room]).T)


@dataclass(frozen=True)
class Spread:
    """Sums of five quantities (columns), times the powers 0, 1 and 2 of each row's variance (rows)."""

    sums: Matrix
    rank: int  # of the fit, apart from any directions of separation
    levered: float | None = None  # the rows' mean variance by leverage, unless that goes with the variance

    @property
    def pearson(self) -> float:
        return float(self.sums[0, 0])

    @property
    def n_informative(self) -> float:
        """The observations that separation has not fitted exactly."""
        return float(self.sums[0, 2])

    @property
    def is_overdispersed(self) -> bool:
        """Whether the variance is a multiple of the family's, or outgrows it. Fitting takes a known part."""
        *_, counts, excess, room = self.sums.T
        if self.n_informative <= self.rank:
            return False
        fitted = self.rank * ratio(room[[0, 2]], counts[:2])
        fitted[1] = fitted[1] if self.levered is None else fitted[0] * self.levered
        left = 1 - self.rank / self.n_informative
        return bool((ratio(excess[:2] + fitted, np.sqrt(2 * left * room[[0, 2]])) > CRITICAL).any())

    @property
    def outgrows(self) -> bool:
        """Koenker's (1981) test that the squared residuals rise with the variance: no one dispersion fits."""
        squares, fourths, counts, *_ = self.sums.T / self.n_informative
        covariance = squares[1] - squares[0] * counts[1]
        variances = max(fourths[0] - squares[0] ** 2, 0.0) * max(counts[2] - counts[1] ** 2 * (1 + 1e-9), 0.0)
        return bool(ratio(covariance * np.sqrt(self.n_informative), np.sqrt(variances)) > CRITICAL_TREND)
