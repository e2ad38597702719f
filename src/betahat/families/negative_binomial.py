"""Counts with the variance mean + mean^2 / shape: Poisson counts whose rates have a gamma distribution."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import special

from betahat.core.arrays import Matrix, Vector
from betahat.families.distribution import PositiveMean
from betahat.families.links import bounded_exp
from betahat.families.tweedie import Poisson

SERIES_FROM = 30.0  # the shape from which differences of digammas come from their asymptotic series
_DIGAMMA_SERIES = ((1, 1 / 2), (2, 1 / 12), (4, -1 / 120), (6, 1 / 252), (8, -1 / 240))


@dataclass(frozen=True)
class NegativeBinomial(PositiveMean):
    shape: float = np.inf  # R's theta. At infinity this is Poisson's family

    name: ClassVar[str] = "negative_binomial"
    title: ClassVar[str] = "negative binomial"
    has_dispersion: ClassVar[bool] = False

    def variance(self, means: Matrix) -> Matrix:
        return np.asarray(means * (1 + means / self.shape))

    def _losses(self, logs: Matrix, y: Matrix) -> Matrix:
        if np.isinf(self.shape):
            return np.asarray(Poisson().losses(logs, y))
        # Both forms are exact. In the first, terms of the size of y cancel; in the second, of the shape's.
        ratios, total, shape = logs - np.log(y + (y == 0)), y + self.shape, self.shape
        small = total * np.log1p((bounded_exp(logs) - y) / total) - y * ratios
        large = total * np.log1p(shape / total * np.expm1(-ratios)) + shape * ratios
        return np.asarray(np.where(y > shape, large, small))

    def _residuals(self, logs: Matrix, y: Matrix) -> Matrix:
        means = bounded_exp(logs)
        return np.asarray((y - means) / (1 + means / self.shape))

    def _information(self, logs: Matrix) -> Matrix:
        means = bounded_exp(logs)
        return np.asarray(means / (1 + means / self.shape))

    def _curvature(self, logs: Matrix, y: Matrix) -> Matrix:
        means = bounded_exp(logs)
        return np.asarray(means * (1 + y / self.shape) / (1 + means / self.shape) ** 2)

    def saturated(self, y: Vector, sizes: Vector, dispersion: float) -> Vector:
        if np.isinf(self.shape):
            return np.asarray(Poisson().saturated(y, sizes, dispersion))
        counts, shapes = y * sizes, self.shape * sizes
        ways = -special.betaln(shapes, counts + 1) - np.log(shapes + counts)
        return np.asarray(
            ways - shapes * np.log1p(y / self.shape) + special.xlogy(counts, y / (y + self.shape))
        )

    def shape_derivatives(self, means: Vector, y: Vector) -> tuple[Vector, Vector]:
        """The log-likelihood's first derivative by the shape, and minus its second, for each row."""
        (values, places), shape = np.unique(y, return_inverse=True), self.shape
        first, second = (a - b for a, b in zip(_remainders(values + shape), _remainders(shape), strict=True))
        excess = (y - means) / (means + shape)
        return first[places] + np.log1p(excess) - excess, -second[places] - excess**2 / (y + shape)


def _remainders(x: Vector | float) -> tuple[Vector, Vector]:
    """The digamma function less the logarithm, and the derivative of that. Both vanish at infinity."""
    x = np.asarray(x)
    first = -sum(weight / x**power for power, weight in _DIGAMMA_SERIES)
    second = sum(power * weight / x ** (power + 1) for power, weight in _DIGAMMA_SERIES)
    is_small = x < SERIES_FROM
    return (
        np.where(is_small, special.digamma(x) - np.log(x), first),
        np.where(is_small, special.zeta(2, x) - 1 / x, second),
    )
