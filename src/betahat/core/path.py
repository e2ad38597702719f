"""A path: the candidate models of one method on one sample, simplest first."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import ClassVar, Self, TypeAlias

import numpy as np

from betahat.core.arrays import ALL, Indices, Matrix, Predictors, Selector, Vector
from betahat.core.coded import Coded

# Each tuning parameter's value at every candidate. The first is the one that the path runs along.
Grid: TypeAlias = Mapping[str, Vector]


def grid_size(grid: Grid) -> int:
    return len(next(iter(grid.values()))) if grid else 1


def grid_at(grid: Grid, points: Selector) -> Grid:
    return {name: values[points] for name, values in grid.items()}


def runs(grid: Grid) -> list[slice]:
    """The stretches of a grid along which only the first parameter changes."""
    changes = {i + 1 for values in list(grid.values())[1:] for i in np.diff(values).nonzero()[0].tolist()}
    return [slice(*ends) for ends in pairwise([0, *sorted(changes), grid_size(grid)])]


@dataclass(frozen=True)
class Path(ABC):
    """Candidates that can predict.

    Attributes
    ----------
    parameters : dict of arrays
        The value of each tuning parameter at each point.
    shortfall : str
        Empty when every point is the exact solution; otherwise why one may not be.
    """

    parameters: Grid
    shortfall: str = field(default="", kw_only=True)
    per_point: ClassVar[tuple[str, ...]] = ()  # the fields with one entry a point
    takes_codes: ClassVar[bool] = False  # whether the rows that it predicts may be `Coded`

    @property
    def grid(self) -> Vector:
        """The values of the main tuning parameter."""
        return next(iter(self.parameters.values()), np.zeros(0))

    def __len__(self) -> int:
        return grid_size(self.parameters)

    @property
    def is_finite(self) -> bool:
        return all(np.isfinite(getattr(self, name).sum()) for name in self.per_point)

    def take(self, points: Selector) -> Self:
        fields = {name: getattr(self, name)[points] for name in self.per_point}
        return replace(self, parameters=grid_at(self.parameters, points), **fields)

    @abstractmethod
    def predict(self, X: Predictors) -> Matrix:
        """For encoded rows: values, as rows x points; or log probabilities, as rows x points x classes."""

    def offset_by(self, offsets: Vector | None) -> Self:
        """For predicting the rows that have these offsets."""
        assert offsets is None, "only a linear predictor takes an offset"
        return self

    def predict_own(self, X: Predictors, numbers: Indices) -> Matrix:
        """The same for rows of the sample that the path came from, given their numbers in it too."""
        return self.predict(X)

    def likeliest(self, X: Predictors) -> Indices:
        """The number of each row's likeliest class, at the first point."""
        return np.asarray(self.predict(X)[:, 0].argmax(axis=1))


def linear_values(X: "Predictors | Coded", coef: Matrix, intercept: Vector) -> Matrix:
    """Each row of coefficients applied to each row of X, skipping the columns that none uses."""
    if isinstance(X, Coded):
        return np.asarray(X.combine(coef, compiled=False).T + intercept)
    in_use = np.asarray(coef.any(axis=0))
    used: Selector = in_use.nonzero()[0] if 5 * np.count_nonzero(in_use) < len(in_use) else ALL
    values = np.asarray((X if used is ALL else X[:, used]) @ coef[:, used].T)
    values += intercept
    return values


def log_softmax(scores: Matrix) -> Matrix:
    """Log probabilities along the last axis, in place and without overflow."""
    by_class = np.moveaxis(scores, -1, 0)  # NumPy reduces a short last axis slowly
    largest = by_class[0].copy()
    for values in by_class[1:]:
        np.maximum(largest, values, out=largest)
    scores -= largest[..., None]
    scores -= np.log(np.exp(scores) @ np.ones(len(by_class)))[..., None]
    return scores


@dataclass(frozen=True)
class _Linear(Path):
    coef: Matrix = field(repr=False)
    intercept: Matrix = field(repr=False)
    offsets: Vector | None = field(default=None, kw_only=True, repr=False)
    per_point = ("coef", "intercept")
    takes_codes = True

    def offset_by(self, offsets: Vector | None) -> Self:
        return self if offsets is None else replace(self, offsets=offsets)

    def scores(self, X: Predictors) -> Matrix:
        """The linear predictors: rows x points, and x classes if there are over two."""
        coef = self.coef.reshape(self.intercept.size, self.coef.shape[-1])
        flat = linear_values(X, coef, self.intercept.ravel())
        if self.offsets is not None:
            flat += self.offsets[:, None]
        return flat.reshape(len(flat), *self.intercept.shape)


@dataclass(frozen=True)
class LinearPath(_Linear):
    """Linear models in the units of the data: `coef` is points x features, `intercept` one value a point."""

    # Whether it came of QR factors or of moments, as its scores then can. None if it came of the rows.
    precise: bool | None = field(default=None, kw_only=True, repr=False)

    def predict(self, X: Predictors) -> Matrix:
        return self.scores(X)


@dataclass(frozen=True)
class LogitPath(_Linear):
    """Classifiers with linear log odds, in the units of the data.

    For two classes `coef` is points x features, the log odds of the second class. For more it is
    points x classes x features, and the probabilities are the softmax.
    """

    @classmethod
    def of(cls, grid: Grid, coef: Matrix, intercept: Matrix, shortfall: str = "") -> Self:
        """From one function for each class: points x classes x features."""
        if coef.shape[1] == 2:
            coef, intercept = coef[:, 1] - coef[:, 0], intercept[:, 1] - intercept[:, 0]
        return cls(grid, coef, intercept, shortfall=shortfall)

    def likeliest(self, X: Predictors) -> Indices:
        scores = self.scores(X)[:, 0]
        return np.asarray(scores.argmax(axis=1) if scores.ndim == 2 else (scores > 0).astype(np.intp))

    def predict(self, X: Predictors) -> Matrix:
        return log_probabilities(self.scores(X))


def log_probabilities(scores: Matrix) -> Matrix:
    """Rows x points x classes, from two classes' log odds or the scores of more, which are overwritten."""
    if scores.ndim == 3:
        return log_softmax(scores)
    shared = np.log1p(np.exp(-np.abs(scores)))
    return np.stack([np.minimum(-scores, 0.0) - shared, np.minimum(scores, 0.0) - shared], axis=-1)


# The log prior of a class that a training set lacks. Finite, so that differences of scores stay defined.
ABSENT = -1e9
