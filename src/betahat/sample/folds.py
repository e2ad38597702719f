"""Which rows train and which are held out.

Every set of rows is a union of cells. The cells of a partition are its folds, so one pass summarises
every training set, nested ones included. A split that belongs to no partition has two cells of its own.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from betahat.core.arrays import Indices, Vector
from betahat.core.lazy import lazy
from betahat.sample.rows import Block, Rows

RUN = 2**13


class Cells(ABC):
    """Numbered sets of rows."""

    n_cells: int

    @abstractmethod
    def members(self, block: Block) -> list[Indices]:
        """For each cell, its members in a block, counted from the block's first row."""


class ShuffledCells(Cells):
    """Balanced random folds that depend only on the seed and the row number, not on the chunking.

    Given the size of each class, rows are numbered within their class, which stratifies. The shuffle
    repeats every `RUN` rows, so a stream need not be counted beyond that.
    """

    def __init__(self, sizes: Sequence[int], n_cells: int, rng: np.random.Generator) -> None:
        self.n_cells = n_cells
        firsts = np.cumsum([0, *sizes])
        self.shuffles = [rng.permutation(min(RUN, size)) + firsts[i] for i, size in enumerate(sizes)]

    def members(self, block: Block) -> list[Indices]:
        if len(self.shuffles) == 1:
            return split_by_label(self._labels(0, block.start, len(block)), self.n_cells)
        assert block.before is not None
        labels = np.empty(len(block), dtype=np.intp)
        for stratum, rows in enumerate(split_by_label(block.classes, len(self.shuffles))):
            labels[rows] = self._labels(stratum, block.before[stratum], len(rows))
        return split_by_label(labels, self.n_cells)

    def _labels(self, stratum: int, first: int, count: int) -> Indices:
        numbers = np.arange(first, first + count)
        within = numbers & (RUN - 1)
        return np.asarray((self.shuffles[stratum][within] + numbers - within) % self.n_cells)


class GroupCells(Cells):
    """Random folds that keep each group's rows together."""

    def __init__(self, n_groups: int, n_cells: int, rng: np.random.Generator) -> None:
        self.n_cells, self.cell_of_group = n_cells, rng.permutation(n_groups) % n_cells

    def members(self, block: Block) -> list[Indices]:
        return split_by_label(self.cell_of_group[block.groups], self.n_cells)


class TimeCells(Cells):
    """Periods, each of which ends at a cut. A row without a time is in the first, and is never held out."""

    def __init__(self, cuts: Vector) -> None:
        self.n_cells, self.cuts = len(cuts) + 1, cuts

    def members(self, block: Block) -> list[Indices]:
        times = times_of(block)
        return split_by_label(self.cuts.searchsorted(times) * ~np.isnan(times), self.n_cells)


def times_of(block: Block) -> Vector:
    return np.arange(block.start, block.rows.stop, dtype=np.float64) if block.times is None else block.times


class ListedCells(Cells):
    """Cells given by their row numbers. They may overlap, and hold a row more than once."""

    def __init__(self, cells: Sequence[Indices]) -> None:
        self.cells = [np.sort(cell) for cell in cells]
        self.n_cells = len(cells)

    def members(self, block: Block) -> list[Indices]:
        ends = (block.rows.start, block.rows.stop)
        return [cell[slice(*cell.searchsorted(ends))] - block.start for cell in self.cells]


class ClassCells(Cells):
    """Each of some other cells, or all the rows, divided by class."""

    def __init__(self, cells: Cells | None, n_classes: int) -> None:
        self.cells, self.n_classes = cells, n_classes
        self.n_cells = n_classes * (cells.n_cells if cells else 1)

    def members(self, block: Block) -> list[Indices]:
        if self.cells is None:
            return split_by_label(block.classes, self.n_classes)
        return [
            rows[of_class]
            for rows in self.cells.members(block)
            for of_class in split_by_label(block.classes[rows], self.n_classes)
        ]


def split_by_label(labels: Indices, n_labels: int) -> list[Indices]:
    """The positions of each label, ascending."""
    order = labels.astype(np.min_scalar_type(n_labels)).argsort(kind="stable")
    ends = np.bincount(labels, minlength=n_labels).cumsum().tolist()
    return [order[start:end] for start, end in zip([0, *ends], ends, strict=False)]


class Subset(NamedTuple):
    """The rows of some cells."""

    cells: Cells
    chosen: tuple[int, ...]

    def among(self, members: list[Indices]) -> Indices:
        """Its rows, given those of every cell."""
        return np.sort(np.concatenate([members[cell] for cell in self.chosen]))


class Split(NamedTuple):
    train: Subset
    test: Subset


class Round(ABC):
    """One cross-validation of the rows."""

    @property
    @abstractmethod
    def splits(self) -> list[Split]: ...

    @property
    @abstractmethod
    def held_out_ratio(self) -> float:
        """Held-out rows for each training row."""

    @abstractmethod
    def inner(self, outer: int) -> list[Split]:
        """Splits of one training set, for tuning without its held-out rows."""


@dataclass(frozen=True)
class Partition(Round):
    """Every row is held out once. The inner folds are the other outer folds."""

    cells: Cells
    rows: Rows

    @lazy
    def splits(self) -> list[Split]:
        return [self._split(fold, fold) for fold in range(self.cells.n_cells)]

    @property
    def held_out_ratio(self) -> float:
        return 1 / (self.cells.n_cells - 1)

    def inner(self, outer: int) -> list[Split]:
        if self.cells.n_cells == 2:
            return _last_fifth(self.splits[outer].train.among(self.cells.members(self.rows.whole)))
        return [self._split(fold, outer) for fold in range(self.cells.n_cells) if fold != outer]

    def _split(self, test: int, unused: int) -> Split:
        train = tuple(fold for fold in range(self.cells.n_cells) if fold not in (test, unused))
        return Split(Subset(self.cells, train), Subset(self.cells, (test,)))


@dataclass(frozen=True)
class Forward(Round):
    """Each period but the first two is predicted from all before it, and tuned on the earlier splits."""

    cells: Cells
    shares: Sequence[float]  # of the rows, by period

    @lazy
    def _every_split(self) -> list[Split]:
        periods = range(1, self.cells.n_cells)
        return [Split(Subset(self.cells, tuple(range(k))), Subset(self.cells, (k,))) for k in periods]

    @property
    def splits(self) -> list[Split]:
        return self._every_split[1:]

    @property
    def held_out_ratio(self) -> float:
        return float(sum(self.shares[2:]) / np.cumsum(self.shares)[1:-1].sum())

    def inner(self, outer: int) -> list[Split]:
        return self._every_split[: outer + 1]


@dataclass(frozen=True)
class ListedSplits(Round):
    """Any other splits. The inner ones are the others, cut down to the outer training rows.

    For a time series those are the earlier splits, so nothing is ever tuned on the future.
    """

    pairs: Sequence[tuple[Indices, Indices]]

    @lazy
    def splits(self) -> list[Split]:
        return [_listed(train, test) for train, test in self.pairs]

    @property
    def held_out_ratio(self) -> float:
        return sum(len(test) for _, test in self.pairs) / sum(len(train) for train, _ in self.pairs)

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
