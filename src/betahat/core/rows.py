"""Replayable rows: the one way in which anything reads the data."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NoReturn, TypeVar

import numpy as np

from betahat.core.arrays import Matrix, Selector, Vector, dense, slices
from betahat.core.errors import InputError
from betahat.core.lazy import lazy
from betahat.core.threads import checkpoint, parallel_map, workers

Result = TypeVar("Result")

BLOCK_VALUES = 2**20  # a block stays in the last-level cache while each fold takes its rows from it


@dataclass(frozen=True)
class Block:
    """Consecutive rows. `X` is dense or sparse, of any numeric type and order, and is never written to."""

    X: Any
    y: Matrix  # one column a response
    weights: Vector | None
    start: int = 0

    def __len__(self) -> int:
        return len(self.y)

    @property
    def rows(self) -> slice:
        return slice(self.start, self.start + len(self))

    @property
    def row_weights(self) -> Vector:
        return np.ones(len(self)) if self.weights is None else self.weights

    def take(self, members: Selector) -> "Block":
        weights = None if self.weights is None else self.weights[members]
        return Block(self.X[members], self.y[members], weights)


class Rows(ABC):
    """Encoded rows with positive weights, which can be read any number of times."""

    def __init__(self, n_columns: int, y: Matrix, weights: Vector | None) -> None:
        self.n_rows, self.n_responses = y.shape
        self.n_columns = n_columns
        self.y = y
        self.weights = weights

    @property
    def is_sparse(self) -> bool:
        return False

    @abstractmethod
    def columns(self, rows: slice) -> Any:
        """The predictors of some consecutive rows."""

    @abstractmethod
    def describe(self, row: int, column: int) -> tuple[str, object]:
        """The column's name and the row's label, as the user knows them."""

    def block(self, rows: slice) -> Block:
        weights = None if self.weights is None else self.weights[rows]
        return Block(self.columns(rows), self.y[rows], weights, rows.start)

    @lazy
    def whole(self) -> Block:
        return self.block(slice(0, self.n_rows))

    def blocks(self, span: slice | None = None) -> Iterator[Block]:
        span = span or slice(0, self.n_rows)
        length = max(256, BLOCK_VALUES // (self.n_columns + 1))
        for rows in slices(span.stop - span.start, length, span.start):
            checkpoint()
            yield self.block(rows)

    def map(self, function: Callable[[Iterable[Block]], Result]) -> list[Result]:
        """One threaded pass: a result for each run of consecutive blocks, in the order of the rows."""
        runs = min(workers(), self.n_rows * (self.n_columns + 1) // 2**17)
        if runs < 2:
            return [function(self.blocks())]
        spans = slices(self.n_rows, -(-self.n_rows // runs))
        return parallel_map(lambda span: function(self.blocks(span)), spans)

    def refuse_values(self) -> NoReturn:
        """Name the value that made a result non-finite. Looking only then keeps the check free."""
        largest, place = 0.0, (0, 0)
        for block in self.blocks():
            X = dense(block.X)
            sizes = np.nan_to_num(np.abs(X), nan=np.inf, posinf=np.inf)
            if sizes.max(initial=0) > largest:
                row, column = map(int, np.unravel_index(sizes.argmax(), X.shape))
                largest, place, value = sizes[row, column], (block.start + row, column), X[row, column]
        if largest < 1e100:
            raise InputError("The response or the weights are too large to square. Rescale them.")
        name, label = self.describe(*place)
        raise bad_value(f"Column {name!r}", value, label)


def bad_value(owner: str, value: float, row: object) -> InputError:
    """The error for a value that arithmetic cannot use."""
    if np.isnan(value):
        return InputError(
            f"{owner} has a missing value (NaN) in row {row}. Drop or fill such rows; "
            "with a table and a formula or the response's name, betahat drops them for you."
        )
    if np.isinf(value):
        return InputError(f"{owner} has an infinite value ({value}) in row {row}. Drop or correct that row.")
    return InputError(f"{owner} has the value {value:g} in row {row}, which is too large. Rescale it.")
