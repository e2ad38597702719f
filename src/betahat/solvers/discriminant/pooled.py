"""Coordinates in which the pooled within-class covariance is diagonal (ESL 4.3.2).

The columns are first scaled by their within-class deviations, so that what counts as singular depends on
neither their units nor their order. A direction in which no row differs from any other is dropped. One in
which only the classes differ is kept, with a small variance, so that it separates them.
"""

from dataclasses import dataclass

import numpy as np

from betahat.core.arrays import Mask, Matrix, Vector, ratio
from betahat.sample.problem import Scaling
from betahat.solvers.discriminant.scatter import ClassScatter, Spread

# The share of its total variance that a direction is given if it has none within the classes.
FLOOR = 1e-6
# Class means that differ by less variance than this, in scaled units, differ by rounding.
LEAST_BETWEEN = 1e-9


@dataclass(frozen=True)
class Pooled:
    """Coordinates `(x - centre) @ basis`, on axes that are orthonormal once the columns are scaled.

    In those units the columns' mean variance, the sigma^2 of ESL 4.14, is one.
    """

    multiplier: Vector  # scales each column; zero for a constant one
    basis: Matrix
    variances: Vector  # within the classes; zero for the directions that separate them
    means: Matrix
    between: Vector  # the variance of the class means

    @property
    def rank(self) -> int:
        return len(self.variances)

    @property
    def separates(self) -> Mask:
        return np.asarray(self.variances == 0)

    @property
    def axes(self) -> Matrix:
        """The basis for scaled columns."""
        return ratio(self.basis, self.multiplier[:, None])

    def sphering(self, gamma: float = 1.0) -> Vector:
        """What to multiply each coordinate by, for gamma S + (1 - gamma) sigma^2 I to become I (ESL 4.14)."""
        variances = gamma * self.variances + (1 - gamma)
        return np.asarray(np.where(variances > 0, variances, FLOOR * self.between) ** -0.5)

    def unsphering(self) -> Matrix:
        """A unit step along each sphered coordinate, as a row in the units of the data."""
        return np.asarray(ratio(self.axes, self.multiplier[:, None]).T / self.sphering()[:, None])


def pool(classes: ClassScatter, standardize: bool = True) -> Pooled:
    """Without `standardize`, all the columns are scaled by one number."""
    scatter, divisor = Spread.sum(classes.scatters), classes.divisors.sum() or 1.0
    within = scatter.diagonal() / divisor
    multiplier = _multiplier(classes, within, standardize)
    rounding = classes.rounding_variances(within) * multiplier**2
    variances, axes = scatter.scaled(multiplier / np.sqrt(divisor)).principal_axes(rounding)
    means = classes.means * multiplier
    if len(variances) < np.count_nonzero(multiplier):
        more = _separating_axes(
            np.sqrt(classes.shares)[:, None] * (means - classes.shares @ means), axes, rounding
        )
        variances, axes = np.append(variances, np.zeros(more.shape[1])), np.hstack([axes, more])
    means = means @ axes
    axes *= multiplier[:, None]
    return Pooled(multiplier, axes, variances, means, classes.shares @ (means - classes.shares @ means) ** 2)


def _multiplier(classes: ClassScatter, within: Vector, standardize: bool) -> Vector:
    """One over the deviation within the classes, or between them for a column that has none within."""
    between = classes.shares @ (classes.means - classes.shares @ classes.means) ** 2
    first, second = (Scaling.of(classes.sizes, each, True).multiplier for each in (within, between))
    if standardize or not first.any():
        return np.where(first > 0, first, second)
    varies = first + second > 0
    return np.asarray(varies / np.sqrt(within[varies].mean()))


def _separating_axes(means: Matrix, axes: Matrix, rounding: Vector) -> Matrix:
    """Axes for what the weighted class means have outside the span of the others."""
    least = LEAST_BETWEEN + (1e-10 * np.abs(means).max()) ** 2
    for _ in range(2):  # twice is enough for orthogonality to rounding
        means = means - (means @ axes) @ axes.T
    more, lengths, _ = np.linalg.svd(means.T, full_matrices=False)
    return np.asarray(more[:, lengths**2 > least + 100 * rounding @ more**2])
