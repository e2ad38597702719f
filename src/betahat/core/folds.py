"""Which rows train and which are held out.

Every set of rows is a union of cells. The cells of a partition are its folds, so one pass summarises
every training set, nested ones included. A split that belongs to no partition has two cells of its own.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from betahat.core.arrays import Indices
from betahat.core.lazy import lazy

RUN = 8192


class Cells(ABC):
    """Numbered sets of rows."""

    n_cells: int

    @abstractmethod
    def members(self, rows: slice) -> list[Indices]:
        """For each cell, its members among some consecutive rows, counted from the first of them."""


class ShuffledCells(Cells):
    """Balanced random folds that depend only on the seed and the row number, not on the chunking.

    Each run of `RUN` rows is shuffled by itself, so no more than that is ever needed at once.
    """

    def __init__(self, n_rows: int, n_cells: int, seed: Sequence[int]) -> None:
        self.n_rows, self.n_cells, self.seed = n_rows, n_cells, seed

    def members(self, rows: slice) -> list[Indices]:
        first = rows.start - rows.start % RUN
        labels = np.concatenate([self._labels(start) for start in range(first, rows.stop, RUN)])
        return split_by_label(labels[rows.start - first : rows.stop - first], self.n_cells)

    def _labels(self, start: int) -> Indices:
        order = np.random.default_rng([*self.seed, start]).permutation(min(RUN, self.n_rows - start))
        return (order + start) % self.n_cells


class ListedCells(Cells):
    """Cells given by their row numbers. They may overlap, and hold a row more than once."""

    def __init__(self, cells: Sequence[Indices]) -> None:
        self.cells = [np.sort(cell) for cell in cells]
        self.n_cells = len(cells)

    def members(self, rows: slice) -> list[Indices]:
        ends = (rows.start, rows.stop)
        return [cell[slice(*cell.searchsorted(ends))] - rows.start for cell in self.cells]


def split_by_label(labels: Indices, n_labels: int) -> list[Indices]:
    """The positions of each label, ascending."""
    order = labels.astype(np.min_scalar_type(n_labels)).argsort(kind="stable")
    ends = np.bincount(labels, minlength=n_labels).cumsum().tolist()
    return [order[start:end] for start, end in zip([0, *ends], ends, strict=False)]


class Subset(NamedTuple):
    """The rows of some cells."""

    cells: Cells
    chosen: tuple[int, ...]

    def indices(self, n_rows: int) -> Indices:
        members = self.cells.members(slice(0, n_rows))
        return np.sort(np.concatenate([members[cell] for cell in self.chosen]))


class Split(NamedTuple):
    train: Subset
    test: Subset


class Round(ABC):
    """One cross-validation of the rows."""

    @property
    @abstractmethod
    def splits(self) -> list[Split]: ...

    @abstractmethod
    def inner(self, outer: int) -> list[Split]:
        """Splits of one training set, for tuning without its held-out rows."""


@dataclass(frozen=True)
class Partition(Round):
    """Every row is held out once. The inner folds are the other outer folds."""

    cells: Cells
    n_rows: int

    @lazy
    def splits(self) -> list[Split]:
        return [self._split(fold, fold) for fold in range(self.cells.n_cells)]

    def inner(self, outer: int) -> list[Split]:
        if self.cells.n_cells == 2:
            return _last_fifth(self.splits[outer].train.indices(self.n_rows))
        return [self._split(fold, outer) for fold in range(self.cells.n_cells) if fold != outer]

    def _split(self, test: int, unused: int) -> Split:
        train = tuple(fold for fold in range(self.cells.n_cells) if fold not in (test, unused))
        return Split(Subset(self.cells, train), Subset(self.cells, (test,)))


@dataclass(frozen=True)
class ListedSplits(Round):
    """Any other splits. The inner ones are the others, cut down to the outer training rows.

    For a time series those are the earlier splits, so nothing is ever tuned on the future.
    """

    pairs: Sequence[tuple[Indices, Indices]]

    @lazy
    def splits(self) -> list[Split]:
        return [_listed(train, test) for train, test in self.pairs]

    def inner(self, outer: int) -> list[Split]:
        allowed = self.pairs[outer][0]
        inner = []
        for split, pair in zip(self.splits, self.pairs, strict=True):
            train, test = (rows[np.isin(rows, allowed)] for rows in pair)
            if len(train) == len(pair[0]) and len(test) == len(pair[1]):
                inner.append(split)
            elif len(train) and len(test):
                inner.append(_listed(train, test))
        return inner or _last_fifth(np.sort(allowed))


def _listed(train: Indices, test: Indices) -> Split:
    cells = ListedCells([train, test])
    return Split(Subset(cells, (0,)), Subset(cells, (1,)))


def _last_fifth(rows: Indices) -> list[Split]:
    """The inner split of a training set that no other split divides."""
    held_out = -(-len(rows) // 5)
    return [_listed(rows[: max(1, len(rows) - held_out)], rows[-held_out:])]
