"""The excerpt as the checks see it: its columns, and what a quick least-squares fit leaves of the response.

Dependence of any kind is measured in one way: as the correlation between the residuals of paired rows.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from betahat.core.arrays import Indices, Mask, Matrix, Vector, column_squares, dense, ratio
from betahat.core.lazy import lazy
from betahat.core.qr import damped_cholesky, solve_cholesky
from betahat.data.excerpt import Excerpt
from betahat.data.table import Column, is_text, to_column
from betahat.data.times import Clock, calendar
from betahat.sample.routes import Sample

MOST_COLUMNS, MOST_CLASSES = 300, 10
INDEX = "the index"  # of a frame, where that holds dates


class Check(NamedTuple):
    kind: str
    column: str | None
    message: str
    undermines: bool = False  # whether it was measured to flatter the best method, or to decide the ranking


@dataclass(frozen=True)
class Likeness:
    correlation: float
    z: float  # its distance from zero, in standard errors that allow for heavy tails


def likeness(values: Matrix, order: Indices, within: Indices | None = None) -> Likeness:
    """Of centred values, between each row and the next in an order, if their codes `within` agree."""
    first, second = order[:-1], order[1:]
    if within is not None:
        together = (within[first] == within[second]) & (within[first] >= 0)
        first, second = first[together], second[together]
    one, other = values[first], values[second]
    products = np.einsum("ij,ij->i", one, other)
    scale = np.sqrt(column_squares(one).sum() * column_squares(other).sum())
    total = products.sum()
    return Likeness(float(ratio(total, scale)), float(ratio(total, np.sqrt(products @ products))))


def ranks(values: Vector) -> Vector:
    """Centred on zero. Ties share their mean rank."""
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray((counts.cumsum() - counts / 2)[places] - len(values) / 2)


def standardised(values: Matrix) -> Matrix:
    centred = values - values[:1]
    centred -= centred.mean(axis=0)
    centred *= ratio(1.0, np.sqrt(column_squares(centred) / len(centred)))
    return np.asarray(centred)


def codes_of(column: Column) -> Indices:
    """Each row's place among the different values that occur, or -1 for a gap."""
    values = np.where(column.codes < 0, np.nan, column.codes) if is_text(column) else np.asarray(column)
    return np.where(values != values, -1, np.unique(values, return_inverse=True)[1])


def group_means(values: Matrix, codes: Indices) -> Matrix:
    """One row for each code, and a last one for the gaps."""
    places = codes % (size := codes.max() + 2)
    sums = np.column_stack([np.bincount(places, column, size) for column in values.T])
    return ratio(sums, np.bincount(places, minlength=size)[:, None])


class LeastSquares:
    """On some standardised columns, with just enough ridge to share a coefficient among aliases."""

    def __init__(self, X: Matrix, usable: Mask, gram: Matrix | None = None) -> None:
        gram = X.T @ X if gram is None else gram
        self.X, self._usable, self._upper = X, usable, damped_cholesky(gram[np.ix_(usable, usable)], 1e-10)

    def coefficients(self, y: Matrix) -> Matrix:
        coef = np.zeros((len(self._usable), *y.shape[1:]))
        coef[self._usable] = solve_cholesky(self._upper, (self.X.T @ y)[self._usable])
        return coef


class Probe:
    """Of very many columns, it sees those that go most with the response."""

    def __init__(self, excerpt: Excerpt) -> None:
        dataset = max(excerpt.rows, key=lambda each: each.rows.n_columns)
        self.rows, self.encoder = excerpt.rows[dataset], dataset.schema.encoder
        self.y, self.n_rows, self.n_classes = self.rows.whole.y[:, 0], self.rows.n_rows, self.rows.n_classes
        self.shuffled = np.random.default_rng(0).permutation(self.n_rows)
        self.places = np.arange(self.rows.n_columns)
        self.inputs = list(
            dict.fromkeys(name for each in excerpt.rows for name in each.schema.encoder.inputs)
        )
        roles = {*self.inputs, *(dataset.survey.selection.essential if dataset.survey else ())}
        spare = [name for name in (excerpt.table.columns if excerpt.table else ()) if name not in roles]
        if len(self.places) > (most := min(MOST_COLUMNS, 2 * self.n_rows // 3)):
            scaling = Sample(self.rows).whole.row_problem(True, True).scaling
            strength = column_squares(self.target.T @ self.rows.whole.X * scaling.multiplier)
            self.places = np.argsort(-strength, kind="stable")
            leading = {name for place in self.places[:MOST_COLUMNS] for name in self.encoder.inputs_of(place)}
            self.inputs = [
                name for name in self.inputs if name in leading or len(self.inputs) <= MOST_COLUMNS
            ]
            self.places = np.sort(self.places[:most])
        self.columns = {name: excerpt.column(name) for name in [*self.inputs, *spare]}
        if dataset.rows.in_memory and isinstance(
            labels := self.rows.whole.labels, pd.DatetimeIndex | pd.PeriodIndex
        ):
            self.columns[INDEX] = to_column(labels.to_series(), INDEX)
        self.X = dense(
            self.rows.whole.X
            if len(self.places) == self.rows.n_columns
            else self.rows.whole.X[:, self.places]
        ).astype(np.float64, copy=False)
        self.standard = standardised(self.X)
        self.gram = self.standard.T @ self.standard
        self._codes: dict[str, Indices] = {}

    @lazy
    def target(self) -> Matrix:
        """The response, centred: indicators of its commonest classes, or its values with the ends clipped."""
        if not self.n_classes:
            return standardised(np.clip(self.y, *np.quantile(self.y, [0.01, 0.99]))[:, None])
        commonest = np.argsort(-self.rows.class_counts, kind="stable")[: min(self.n_classes, MOST_CLASSES)]
        indicators = 1.0 * (self.y[:, None] == commonest[self.n_classes == 2 :])
        return np.asarray(indicators - indicators.mean(axis=0))

    def codes(self, name: str) -> Indices:
        if name not in self._codes:
            self._codes[name] = codes_of(self.columns[name])
        return self._codes[name]

    @lazy
    def calendars(self) -> list[Clock]:
        return list(filter(None, map(calendar, self.columns, self.columns.values())))

    def is_factor(self, name: str) -> bool:
        return is_text(self.columns[name])

    def is_coarse(self, name: str, most: int) -> bool:
        """Whether it may have so few values, to judge by its first rows."""
        return len(pd.unique(self.columns[name][: 3 * most])) <= most

    @lazy
    def by_response(self) -> Indices:
        return self.y.argsort()

    def other_than(self, label: object) -> Mask:
        """The rows with another label."""
        labels = self.rows.whole.labels
        return np.asarray((np.arange(self.n_rows) if labels is None else labels) != label)

    def in_order_of(self, *keys: Vector) -> Indices:
        """The rows by the last key, then by the one before, and where they tie, at random."""
        return np.asarray(self.shuffled[np.lexsort([key[self.shuffled] for key in keys])])

    def apart_from(self, inputs: list[str]) -> Mask:
        """The columns of `X` that those play no part in."""
        return ~self.encoder.columns_of(inputs)[self.places]

    def residuals(self, without: list[str]) -> Matrix:
        """As ranks for a number, so that a few wild rows neither make nor hide any dependence."""
        fit = LeastSquares(self.standard, self.apart_from(without), self.gram)
        left = self.target - fit.X @ fit.coefficients(self.target)
        left *= column_squares(left).sum() > 1e-12 * column_squares(self.target).sum()
        return left if self.n_classes else ranks(left[:, 0])[:, None]
