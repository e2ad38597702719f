"""Replayable rows: the one way in which anything reads the data, wherever they are kept."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import add
from typing import Any, NoReturn, Protocol, TypeVar

import numpy as np
from scipy import sparse

from betahat.core.arrays import Indices, Mask, Matrix, Selector, Vector, dense, slices
from betahat.core.coded import Coded
from betahat.core.errors import InputError, bad_value
from betahat.core.lazy import lazy
from betahat.core.threads import checkpoint, parallel_map, workers

Result = TypeVar("Result")

SMALLEST_SIZE, LARGEST_SIZE = 1e-120, 1e120  # squares of these, and sums of many, are ordinary floats
BLOCK_VALUES = 2**20  # a block stays in the last-level cache while each fold takes its rows from it
# A table with large factors is one sparse matrix beyond so many values: if it has many columns, and in any
# case.
MANY_COLUMNS, MOST_DENSE_VALUES = 500, (2**21, 2**26)


class Layout(Protocol):
    """What the encoded columns are called, and the term that each belongs to."""

    @property
    def intercept(self) -> bool: ...
    @property
    def n_columns(self) -> int: ...
    @property
    def names(self) -> Sequence[str]: ...
    @property
    def term_names(self) -> Sequence[str]: ...
    @property
    def term_of_column(self) -> Indices: ...
    @property
    def margins(self) -> Indices: ...
    @property
    def row_width(self) -> int:
        """How many values a row is held in: fewer than the columns, where factors are carried as codes."""

    def members(self) -> list[frozenset[str]]: ...


@dataclass(frozen=True)
class Block:
    """Consecutive rows. `X` is dense, sparse or `Coded`, of any numeric type and order, and is only read."""

    X: Any
    y: Matrix  # one column a response; for classes, their numbers
    weights: Vector | None = None
    groups: Indices | None = None
    labels: Any = None  # the rows as the user knows them, where not by position
    start: int = 0
    before: Indices | None = None  # how many earlier rows each class has
    times: Vector | None = None  # where folds go forward in time, and not by the order of the rows
    offsets: Vector | None = None  # the part of each row's linear predictor that is known

    def __len__(self) -> int:
        return len(self.y)

    @property
    def rows(self) -> slice:
        return slice(self.start, self.start + len(self))

    @property
    def row_weights(self) -> Vector:
        return np.ones(len(self)) if self.weights is None else self.weights

    @lazy
    def net(self) -> Matrix:
        """The response less its offsets, which is what least squares fits."""
        return self.y if self.offsets is None else self.y - self.offsets[:, None]

    @lazy
    def classes(self) -> Indices:
        return self.y[:, 0].astype(np.intp)

    def members(self, cells: "RowSets") -> list[Indices]:
        """The rows of each cell, worked out once however many training sets ask."""
        if cells not in self._members:
            self._members[cells] = cells.members(self)
        return self._members[cells]

    @lazy
    def _members(self) -> dict["RowSets", list[Indices]]:
        return {}

    def label(self, row: int) -> object:
        return self.start + row if self.labels is None else self.labels[row]

    def part(self, rows: slice) -> "Block":
        """Some consecutive rows, with their labels, groups and times."""
        weights, groups, labels, times, offsets = (
            v if v is None else v[rows]
            for v in (self.weights, self.groups, self.labels, self.times, self.offsets)
        )
        start = self.start + rows.start
        return Block(self.X[rows], self.y[rows], weights, groups, labels, start, None, times, offsets)

    def take(self, members: Selector) -> "Block":
        weights = None if self.weights is None else self.weights[members]
        offsets = None if self.offsets is None else self.offsets[members]
        return Block(self.X[members], self.y[members], weights, offsets=offsets)

    def without_columns(self) -> "Block":
        return replace(self, X=np.zeros((len(self), 0)))


class RowSets(Protocol):
    def members(self, block: Block) -> list[Indices]: ...


def stacked(blocks: Sequence[Block]) -> Block:
    """Of blocks with dense or sparse columns, as one with dense ones."""
    X, y, weights = zip(*((dense(block.X), block.y, block.row_weights) for block in blocks), strict=True)
    offsets = [block.offsets for block in blocks if block.offsets is not None]
    whole = Block(np.concatenate(X), np.concatenate(y), np.concatenate(weights))
    return replace(whole, offsets=np.concatenate(offsets)) if offsets else whole


def numbered(blocks: Iterable[Block], start: int, before: Indices) -> Iterator[Block]:
    """Tell each block its place among all the rows, on which its folds depend."""
    for block in blocks:
        checkpoint()
        yield replace(block, start=start, before=before)
        start += len(block)
        if len(before):
            before = before + np.bincount(block.classes, minlength=len(before))


def dense_blocks(blocks: Iterable[Block]) -> Iterator[Block]:
    """With any codes expanded into columns, a few rows at a time."""
    for block in blocks:
        if not isinstance(block.X, Coded):
            yield block
            continue
        pieces = map(block.part, slices(len(block), max(256, BLOCK_VALUES // (block.X.n_columns + 1))))
        expanded = (replace(piece, X=piece.X.toarray()) for piece in pieces)
        yield from expanded if block.before is None else numbered(expanded, block.start, block.before)


class Rows(ABC):
    """Encoded rows with positive weights, which can be read any number of times."""

    in_memory = False
    is_sparse = False
    is_weighted = False
    has_offsets = False
    # With two-way clusters a group is a pair of them. These are each group's cluster in each way.
    ways: tuple[Indices, ...] = ()

    def __init__(self, layout: Layout, class_counts: Indices, n_groups: int) -> None:
        self.layout, self.n_columns = layout, layout.n_columns
        self.row_width = layout.row_width  # the values that hold a row, on average
        self.has_codes = layout.row_width < layout.n_columns  # whether its encoding carries factors as codes
        self.class_counts = class_counts  # empty for a numeric response
        self.n_classes, self.n_groups = len(class_counts), n_groups

    @property
    @abstractmethod
    def n_rows(self) -> int: ...

    def count_up_to(self, limit: int) -> int:
        """The number of rows, or `limit` if there are more. A stream reads no further than that."""
        return min(self.n_rows, limit)

    @abstractmethod
    def reduce(
        self, function: Callable[[Iterable[Block]], Result], merge: Callable[[list[Result]], Result]
    ) -> Result:
        """One parallel pass: `function` takes runs of consecutive blocks, and `merge` their results in order.

        A block may be `Coded`: `dense_blocks` expands those, as `total` and `collect` do. Both functions may
        run in another process, so they hold nothing but what they need.
        """

    def total(self, function: Callable[[Block], Any]) -> Any:
        """The sum over all the blocks of an array, or of each in a list of arrays."""
        return self.reduce(lambda blocks: add_up(map(function, dense_blocks(blocks))), add_up)

    def collect(self, function: Callable[[Block], Result], coded: bool = False) -> list[Result]:
        """A result for each block, in the order of the rows. `coded` leaves any codes as they are."""
        return self.reduce(
            lambda blocks: [function(block) for block in (blocks if coded else dense_blocks(blocks))],
            lambda runs: [result for run in runs for result in run],
        )

    def of_responses(self, function: Callable[[Block], Result]) -> list[Result]:
        """The same for a function that reads no column, which spares a table in memory its encoding."""
        return self.collect(function, coded=True)

    def weight_total(self, function: Callable[[Vector], Vector]) -> float:
        """The sum of a function of the weights."""
        return float(sum(self.of_responses(lambda block: function(block.row_weights).sum())))

    @lazy
    def weights_are_counts(self) -> bool:
        """Whether they are whole numbers, and so could be numbers of rows."""
        return not self.is_weighted or not self.weight_total(lambda w: np.abs(w - w.round()) > 1e-12 * w)

    @property
    def whole(self) -> Block:
        raise InputError(
            "This needs all the rows in memory, and they are being streamed. Load the data, "
            "or a sample of them, as a table."
        )

    def refuse_values(self) -> NoReturn:
        """Name the value that made a result non-finite. Looking only then keeps the check free."""
        size, value, column, label = max(self.collect(_largest_value), key=lambda found: found[0])
        if size < 1e100:
            raise InputError("The response or the weights are too large to square. Rescale them.")
        raise bad_value(f"Column {self.layout.names[column]!r}", value, label)

    def check_sizes(self, sizes: Vector, may_vary: Mask) -> None:
        """Refuse a column or response whose squares overflow, or underflow and would make it seem constant.

        `sizes` are their root mean squares as computed. `may_vary` is False only for one that is all zeros.
        """
        if not np.isfinite(sizes.sum()):
            self.refuse_values()
        suspects = ((sizes > LARGEST_SIZE) | ((sizes < SMALLEST_SIZE) & may_vary)).nonzero()[0]
        if not len(suspects):
            return
        largest = np.max(self.collect(partial(_largest_sizes, suspects)), axis=0)
        for column, size in zip(suspects.tolist(), largest, strict=True):
            if size > LARGEST_SIZE or 0 < size < SMALLEST_SIZE:
                kind = "large" if size > 1 else "small"
                owner = f"Column {self.layout.names[column]!r}" if column < self.n_columns else "The response"
                raise InputError(
                    f"{owner} has values of size {size:.0e}, which are too {kind} to compute with. "
                    f"Rescale it: the limits are {SMALLEST_SIZE:g} and {LARGEST_SIZE:g}."
                )


def add_up(results: Iterable[Any]) -> Any:
    return reduce(lambda a, b: list(map(add, a, b)) if isinstance(a, list) else a + b, results)


def _largest_sizes(columns: Indices, block: Block) -> Vector:
    X = block.X[:, columns[columns < block.X.shape[1]]]
    y = block.y[:, columns[X.shape[1] :] - block.X.shape[1]]
    return np.append(dense(abs(X).max(axis=0)) if X.shape[1] else [], np.abs(y).max(axis=0))


def _largest_value(block: Block) -> tuple[float, float, int, object]:
    entries = sparse.coo_array(block.X.astype(np.float64))
    if not entries.nnz:
        return 0.0, 0.0, 0, 0
    sizes = np.nan_to_num(np.abs(entries.data), nan=np.inf, posinf=np.inf)
    at = sizes.argmax()
    return sizes[at], entries.data[at], entries.col[at], block.label(int(entries.row[at]))


class MemoryRows(Rows):
    """Rows whose `X` is an array, a sparse matrix, or a table that is encoded when it is sliced."""

    in_memory = True

    def __init__(self, layout: Layout, everything: Block, n_classes: int = 0, n_groups: int = 0) -> None:
        counts = np.bincount(everything.classes, minlength=n_classes) if n_classes else np.zeros(0, np.intp)
        super().__init__(layout, counts, n_groups)
        self.everything, self.has_offsets = everything, everything.offsets is not None
        self._is_matrix = isinstance(everything.X, np.ndarray) or sparse.issparse(everything.X)
        self._is_coded = not self._is_matrix and self.has_codes
        self.is_weighted, self._values = everything.weights is not None, self.n_rows * (self.n_columns + 1)
        self.is_sparse = sparse.issparse(everything.X) or (
            self._is_coded and self._values > MOST_DENSE_VALUES[self.n_columns <= MANY_COLUMNS]
        )
        self._is_small = self._values <= BLOCK_VALUES
        if sparse.issparse(everything.X):
            self._values = everything.X.nnz + 2 * self.n_rows
            self._is_small, self.row_width = self._values <= BLOCK_VALUES, -(-everything.X.nnz // self.n_rows)
        elif self._is_coded and not self._is_small:
            self._values = self.n_rows * (layout.row_width + 1)

    @property
    def n_rows(self) -> int:
        return len(self.everything)

    @lazy
    def whole(self) -> Block:
        given = self.everything
        X = given.X if self._is_matrix else given.X.matrix(self.is_sparse)
        return replace(given, X=X, start=0, before=0 * self.class_counts)

    def of_responses(self, function: Callable[[Block], Result]) -> list[Result]:
        return [function(self.everything)]

    def blocks(self, span: slice | None = None) -> Iterable[Block]:
        if span is None and self._is_small:
            return [self.whole]
        span = span or slice(0, self.n_rows)
        length = min(2**17, max(32, BLOCK_VALUES * self.n_rows // self._values))
        earlier = self.everything.classes[: span.start] if self.n_classes else self.class_counts
        blocks = map(
            (
                self.everything
                if self._is_coded and not self._is_small
                else self.__dict__.get("whole", self.everything)
            ).part,
            slices(span.stop - span.start, length, span.start),
        )
        return numbered(blocks, span.start, np.bincount(earlier, minlength=self.n_classes))

    def reduce(
        self, function: Callable[[Iterable[Block]], Result], merge: Callable[[list[Result]], Result]
    ) -> Result:
        runs = min(self._values // 2**17, self.n_rows)
        if runs < 2 or (runs := min(runs, workers())) < 2:
            return function(self.blocks())
        spans = slices(self.n_rows, -(-self.n_rows // runs))
        return merge(parallel_map(lambda span: function(self.blocks(span)), spans))
