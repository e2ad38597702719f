"""The inputs of an additive model, and the grids on which its terms are tables.

A term is a table over one margin, or over two for a pair. A number's margin is its knots: the term is linear
between them, and flat beyond. A factor's is its levels, and a new level gets zero, which is their average.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import TypeAlias

import numpy as np
from scipy import sparse

from betahat.core.arrays import Indices, Matrix, Predictors, Vector, dense
from betahat.core.coded import Coded
from betahat.core.compile import kernel
from betahat.core.path import linear_values
from betahat.core.wording import number

FIRST_WEEKDAY = 3  # of 1970, counted from Monday


@dataclass(frozen=True)
class Input:
    """One quantity that is read from the encoded columns: a number, a factor, or the phase of a time."""

    name: str
    columns: Indices
    levels: tuple[str, ...] = ()  # of a factor, or the days of a period
    decoder: Matrix | None = (
        None  # from [1, a factor's columns] to its level's number, and the square of that
    )
    period: float = 0.0  # in days
    is_time: bool = False
    is_straight: bool = False  # as for a column of a spline, which the formula has bent already

    def value_name(self, value: float) -> str:
        """Of a number, as people would write it."""
        if not self.is_time and not self.period:
            return number(value, 3)
        moment = np.datetime64(round(value * 1440), "m").item()
        return str(moment.strftime({0: "%Y-%m-%d", 1: "%H:%M"}.get(round(self.period), "%b %d")))


def values_of(inputs: Sequence[Input], X: "Predictors | Coded") -> Matrix:
    """Inputs x rows. A new level, which is encoded as a blend of the others, is NaN."""

    def taken(columns: Indices) -> "Predictors | Coded":
        return X.only(columns) if isinstance(X, Coded) else X[:, columns]

    values = np.empty((len(inputs), X.shape[0]))
    plain = [place for place, each in enumerate(inputs) if each.decoder is None]
    columns, places = np.unique([int(inputs[place].columns[0]) for place in plain], return_inverse=True)
    numbers = taken(columns.astype(np.intp))
    values[plain] = (numbers.toarray() if isinstance(numbers, Coded) else dense(numbers)).T[
        places.astype(np.intp)
    ]
    for row, each in zip(values, inputs, strict=True):
        if each.decoder is not None:
            level, square = linear_values(taken(each.columns), each.decoder[:, 1:], each.decoder[:, 0]).T
            row[:] = np.where(square - level**2 > 1e-4, np.nan, level.round())
        elif each.period:
            row[:] = (np.floor(row + FIRST_WEEKDAY) if each.levels else row) % each.period
    return values


@dataclass(frozen=True, eq=False)
class Margin:
    input: int
    mass: Vector  # the share of the training rows at each knot or cell
    knots: Vector | None = None
    cells: Indices | None = None  # of each level, where the rarer ones share the last

    def entries(self, values: Matrix, compiled: bool = False) -> tuple[Indices, Matrix]:
        """The one or two cells that each row lies in, and its share in each: both entries x rows.

        A prediction does without the compiled loop, since loading it would take longer than all else.
        """
        own = values[self.input]
        if self.knots is None:
            is_known = (own >= 0) & (own < len(self.mass if self.cells is None else self.cells))
            levels = np.where(is_known, own, 0).astype(np.int32)
            return (levels if self.cells is None else self.cells.take(levels))[None], 1.0 * is_known[None]
        codes, shares = np.empty((2, len(own)), np.int32), np.empty((2, len(own)))
        if compiled:
            _locate(own, self.knots, codes, shares)
            return codes, shares
        position = np.interp(own, self.knots, np.arange(float(len(self.knots))))
        np.clip(position.astype(np.int32), 0, len(self.knots) - 2, out=codes[0])
        np.add(codes[0], 1, out=codes[1])
        np.subtract(position, codes[0], out=shares[1])
        np.subtract(1, shares[1], out=shares[0])
        return codes, shares


@kernel
def _locate(values: Vector, knots: Vector, codes: Indices, shares: Matrix) -> None:
    """By bisection, a step at a time for all the rows, which needs no branch."""
    left, span = codes[0], len(knots) - 1
    left[:] = 0
    while span > 1:
        half = span // 2
        for i in range(len(values)):
            left[i] += half * (knots[np.uintp(left[i] + half)] <= values[i])
        span -= half
    for i in range(len(values)):
        low, high = knots[np.uintp(left[i])], knots[np.uintp(left[i] + 1)]
        share = min(max((values[i] - low) / (high - low), 0.0), 1.0)
        codes[1, i], shares[0, i], shares[1, i] = left[i] + 1, 1 - share, share


Margins: TypeAlias = tuple[Margin, ...]


def n_cells(margins: Margins) -> int:
    return prod(len(margin.mass) for margin in margins)


def entries_of(margins: Margins, values: Matrix, compiled: bool = False) -> tuple[Indices, Matrix]:
    """The same for a term's table, whose last margin changes fastest."""
    codes, shares = margins[0].entries(values, compiled)
    for margin in margins[1:]:
        more, theirs = margin.entries(values, compiled)
        shape = len(codes) * len(more), values.shape[1]
        codes, shares = (
            (codes[:, None] * len(margin.mass) + more).reshape(shape),
            (shares[:, None] * theirs).reshape(shape),
        )
    return codes, shares


def interpolator(margins: Margins, values: Matrix) -> sparse.csr_array:
    """Rows x cells: its product with a table is the term's value in each row."""
    codes, shares = entries_of(margins, values)
    starts = np.arange(0, codes.size + 1, len(codes), dtype=np.int32 if codes.size < 2**31 else np.int64)
    return sparse.csr_array((shares.T.ravel(), codes.T.ravel(), starts), (values.shape[1], n_cells(margins)))
