"""The Gaussian family: least squares, on the scale of the response whatever the link."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from betahat.core.arrays import Matrix, Vector
from betahat.families.distribution import Distribution
from betahat.families.links import LINKS


@dataclass(frozen=True)
class Gaussian(Distribution):
    link_name: str = "identity"

    name: ClassVar[str] = "gaussian"
    title: ClassVar[str] = "Gaussian"
    links: ClassVar[tuple[str, ...]] = ("identity", "log", "inverse")
    canonical_link: ClassVar[str] = "identity"
    mean_range: ClassVar[tuple[float, float]] = (-np.inf, np.inf)

    @property
    def is_quadratically_solved(self) -> bool:
        return self.link_name == "identity"

    def variance(self, means: Matrix) -> Matrix:
        return np.ones(means.shape)

    def _slopes(self, scores: Matrix) -> Matrix:
        """Of the mean, by the score."""
        power = LINKS[self.link_name].power
        return self.mean(scores) if power is None else np.asarray(power * scores ** (power - 1))

    def losses(self, scores: Matrix, y: Matrix) -> Matrix:
        return np.asarray((y - self.mean(scores)) ** 2 / 2)

    def residuals(self, state: Matrix, targets: Matrix) -> Matrix:
        return np.asarray((targets - self.mean(state)) * self._slopes(state))

    def expected_curvature(self, scores: Matrix) -> Matrix:
        return self._slopes(scores) ** 2

    def curvature(self, state: Matrix, targets: Matrix) -> Matrix:
        return self.expected_curvature(state)

    def saturated(self, y: Vector, sizes: Vector, dispersion: float) -> Vector:
        return np.asarray(np.log(sizes / (2 * np.pi * dispersion)) / 2)
