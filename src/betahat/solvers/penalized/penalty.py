"""The penalties along a path, in the units of the standardised problem."""

from dataclasses import dataclass, replace

import numpy as np

from betahat.core.arrays import Indices, Matrix, Selector, Vector, ratio
from betahat.core.lazy import lazy
from betahat.sample.folds import split_by_label


@dataclass(frozen=True)
class Penalty:
    """At each point, the sum over groups of `factor * (strength * |b|^q / q + ridge * |b|^2 / 2)`.

    |b| is the length of the group's coefficients. Without `groups` each column is its own group, and
    may be bounded; q other than 1 is for that case too.
    """

    strength: Vector  # one value a point
    ridge: Vector
    factor: Vector  # one value a group
    lower: Vector  # one value a column, at most zero
    upper: Vector
    groups: Indices | None = None
    q: float = 1.0

    @classmethod
    def elastic(cls, alphas: Vector, l1_ratio: Vector | float, n_columns: int) -> "Penalty":
        unbounded = np.full(n_columns, np.inf)
        return cls(alphas * l1_ratio, alphas * (1 - l1_ratio), np.ones(n_columns), -unbounded, unbounded)

    def __len__(self) -> int:
        return len(self.strength)

    def at(self, points: Selector) -> "Penalty":
        return replace(self, strength=self.strength[points], ridge=self.ridge[points])

    @lazy
    def is_bounded(self) -> bool:
        return bool(np.isfinite(self.lower).any() or np.isfinite(self.upper).any())

    @lazy
    def _members(self) -> list[Indices]:
        assert self.groups is not None
        return split_by_label(self.groups, len(self.factor))

    def columns_of(self, groups: Indices) -> Indices:
        if self.groups is None or not len(groups):
            return groups
        return np.concatenate([self._members[group] for group in groups])

    def on(self, groups: Indices) -> "Penalty":
        """The penalty on some groups, whose columns are taken in that order."""
        columns = self.columns_of(groups)
        sizes = None if self.groups is None else [len(self._members[group]) for group in groups]
        renumbered = None if sizes is None else np.arange(len(groups)).repeat(sizes)
        factor, lower, upper = self.factor[groups], self.lower[columns], self.upper[columns]
        return Penalty(self.strength, self.ridge, factor, lower, upper, renumbered, self.q)

    def bounds_on(self, columns: Indices) -> "Penalty":
        """One point, at which nothing is left but the bounds of some columns."""
        nothing = np.zeros(1)
        return Penalty(nothing, nothing, np.zeros(len(columns)), self.lower[columns], self.upper[columns])

    def thresholds(self, correlations: Matrix) -> Matrix:
        """For each row of correlations with a residual, the strength below which each group leaves zero.

        The correlations are overwritten. Unpenalised groups get zero.
        """
        if self.is_bounded:
            correlations *= np.where(correlations > 0, self.upper > 0, self.lower < 0)
        if self.groups is None:
            sizes = np.abs(correlations, out=correlations)
        else:
            sizes = np.sqrt([np.bincount(self.groups, row**2, len(self.factor)) for row in correlations])
        sizes *= self._inverse_factor
        return np.asarray(sizes)

    @lazy
    def _inverse_factor(self) -> Vector:
        return ratio(1.0, self.factor)
