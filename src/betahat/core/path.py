"""A path: the candidate models of one method on one sample, simplest first."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from betahat.core.arrays import ALL, Matrix, Selector, Vector

# Each tuning parameter's value at every candidate. The first is the one that the path runs along.
Grid: TypeAlias = Mapping[str, Vector]


def grid_size(grid: Grid) -> int:
    return len(next(iter(grid.values()))) if grid else 1


@dataclass(frozen=True)
class LinearPath:
    """Linear models in the units of the data.

    Attributes
    ----------
    parameters : dict of arrays
        The value of each tuning parameter at each point.
    coef : array, points x features
    intercept : array, one value a point
    shortfall : str
        Empty when every point is the exact solution; otherwise why one may not be.
    """

    parameters: Grid
    coef: Matrix = field(repr=False)
    intercept: Vector = field(repr=False)
    shortfall: str = ""

    @property
    def grid(self) -> Vector:
        """The values of the main tuning parameter."""
        return next(iter(self.parameters.values()), np.zeros(0))

    def __len__(self) -> int:
        return len(self.coef)

    def take(self, points: Selector) -> "LinearPath":
        parameters = {name: values[points] for name, values in self.parameters.items()}
        return LinearPath(parameters, self.coef[points], self.intercept[points], self.shortfall)

    def predict(self, X: Any) -> Matrix:
        """Predictions for encoded rows, one column a point."""
        in_use = self.coef.any(axis=0)
        used: Selector = in_use.nonzero()[0] if in_use.mean() < 0.2 else ALL
        return np.asarray(X[:, used] @ self.coef[:, used].T + self.intercept)
