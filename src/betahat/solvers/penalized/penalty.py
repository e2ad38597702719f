"""The penalties along a path, in the units of the standardised problem."""

from dataclasses import dataclass, replace

import numpy as np

from betahat.core.arrays import Indices, Mask, Matrix, Selector, Vector, ratio
from betahat.core.lazy import lazy
from betahat.sample.folds import split_by_label


@dataclass(frozen=True)
class Penalty:
    """At each point, the sum over groups of `factor * (strength * |b|^q / q + ridge * |b|^2 / 2)`.

    |b| is the length of the group's coefficients. Without `groups` each column is its own group, and
    only then may q differ from 1. A group of several columns has no bounds, unless they all hold it at zero.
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
        strength, ridge = self.strength[points], self.ridge[points]
        return Penalty(strength, ridge, self.factor, self.lower, self.upper, self.groups, self.q)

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

    def on_columns(self, columns: Indices) -> "Penalty":
        """The penalty on some columns, in that order. The rest of their groups must be zero."""
        if self.groups is None:
            return self.on(columns)
        groups, renumbered = np.unique(self.groups[columns], return_inverse=True)
        factor, lower, upper = self.factor[groups], self.lower[columns], self.upper[columns]
        return Penalty(self.strength, self.ridge, factor, lower, upper, renumbered, self.q)

    def lasso(self, strengths: Vector) -> "Penalty":
        """At other strengths, and without its ridge term."""
        return Penalty(strengths, np.zeros(len(strengths)), self.factor, self.lower, self.upper, self.groups)

    def ungrouped(self) -> "Penalty":
        """With each column on its own, which changes nothing where the strength is zero."""
        return self if self.groups is None else replace(self, factor=self.column_factor, groups=None)

    @property
    def column_factor(self) -> Vector:
        return self.spread(self.factor)

    def spread(self, values: Matrix) -> Matrix:
        """Along the last axis, each column's value from its group's."""
        return values if self.groups is None else values[..., self.groups]

    def sums(self, values: Matrix) -> Matrix:
        """Along the last axis, each group's value from its columns'."""
        if self.groups is None:
            return values
        if values.ndim > 1:
            return np.array([self.sums(row) for row in values])
        return np.bincount(self.groups, values, len(self.factor))

    def whole_groups(self, columns: Mask) -> Mask:
        """Some columns, with all those that share a group with one."""
        return columns if self.groups is None else self.spread(self.sums(columns) > 0)

    def lengths(self, values: Matrix) -> Matrix:
        """Along the last axis, of each group's values."""
        return np.abs(values) if self.groups is None else np.sqrt(self.sums(values**2))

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
        sizes = np.abs(correlations, out=correlations) if self.groups is None else self.lengths(correlations)
        sizes *= self._inverse_factor
        return np.asarray(sizes)

    @lazy
    def _inverse_factor(self) -> Vector:
        return ratio(1.0, self.factor)
