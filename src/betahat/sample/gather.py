"""One threaded pass over the rows that summarises every cell."""

from collections import defaultdict
from collections.abc import Iterable
from functools import reduce
from typing import Protocol

import numpy as np
from scipy import sparse

from betahat.core.arrays import Indices, Matrix, Vector, dense, slices
from betahat.core.coded import Coded
from betahat.core.compile import kernel
from betahat.core.moments import Moments, QRFactor, Summary, pool_means
from betahat.sample.folds import Cells
from betahat.sample.rows import Block, Rows

PIECE_ROWS = 1280


class _Accumulator(Protocol):
    def add(self, block: Block, members: Indices) -> None: ...
    def result(self) -> Summary: ...


def gather(rows: Rows, cells: Cells | None = None, precise: bool = False) -> dict[int, Summary]:
    """The `Moments` of each occupied cell, or of all the rows as cell 0; if `precise`, their `QRFactor`."""
    accumulator: type[_Accumulator] = _FactorAccumulator if precise else _MomentsAccumulator
    length = max(PIECE_ROWS, 2**15 // (rows.n_columns + 1), 8 * rows.n_columns if precise else 0)

    def summarise(blocks: Iterable[Block]) -> dict[int, Summary]:
        started: dict[int, _Accumulator] = defaultdict(accumulator)
        with np.errstate(invalid="ignore", over="ignore"):
            for block in blocks:
                is_compact = not (precise or isinstance(block.X, np.ndarray))
                for cell, members in _pieces(block, cells, len(block) if is_compact else length):
                    started[cell].add(block, members)
            return {cell: sums.result() for cell, sums in started.items()}

    summaries = rows.reduce(summarise, _merge)
    with np.errstate(invalid="ignore", over="ignore"):
        sizes = [np.abs(each.mean) + np.sqrt(each.squares() / each.weight) for each in summaries.values()]
    largest = reduce(np.maximum, sizes)
    may_vary = largest > 0
    if not may_vary.all():  # values about zero whose squares underflow still show in their cross-products
        may_vary |= np.any([each.spread.any(axis=0) for each in summaries.values()], axis=0)
    rows.check_sizes(largest, may_vary)
    return summaries


def _merge(runs: list[dict[int, Summary]]) -> dict[int, Summary]:
    parts = {cell: [run[cell] for run in runs if cell in run] for cell in set().union(*runs)}
    with np.errstate(invalid="ignore", over="ignore"):
        return {cell: type(part[0]).merge(part) for cell, part in parts.items()}


def _pieces(block: Block, cells: Cells | None, length: int) -> Iterable[tuple[int, Indices]]:
    of_cells = cells.members(block) if cells else [np.arange(len(block))]
    occupied = [(cell, members) for cell, members in enumerate(of_cells) if len(members)]
    return [(cell, members[piece]) for cell, members in occupied for piece in slices(len(members), length)]


def _shifted(block: Block, members: Indices) -> tuple[Vector, Matrix]:
    """An origin, and [X y 1] less that origin, times the root of the weights.

    The origin is the median of three heavy rows. As one of the piece's own values it is never
    many standard deviations from the piece's mean, so centring afterwards cancels few digits.
    """
    if not isinstance(block.X, np.ndarray):
        piece = block.take(members)
        return _shifted(Block(dense(piece.X), piece.net, piece.weights), np.arange(len(members)))
    X, width = block.X, block.X.shape[1] + block.y.shape[1]
    origin, by_column = np.empty(width), X.strides[0] < X.strides[1]
    roots = np.ones(len(members)) if block.weights is None else np.sqrt(block.weights[members])
    shifted = np.empty((width + 1, len(members)) if by_column else (len(members), width + 1))
    _shift(X, np.ascontiguousarray(block.net[members]), members, roots, by_column, origin, shifted)
    return origin, shifted.T if by_column else shifted


@kernel
def _shift(
    X: Matrix, y: Matrix, members: Indices, roots: Vector, by_column: bool, origin: Vector, out: Matrix
) -> None:
    count, n_columns, width = len(members), X.shape[1], len(origin)
    first, second, third = 0, count // 2, count - 1
    for i in range(count):
        if roots[i] > 2 * roots[first]:
            first = i
    if min(roots[second], roots[third]) * 2 < roots[first]:
        second = first
    for j in range(width):
        if j < n_columns:
            a, b, c = float(X[members[first], j]), float(X[members[second], j]), float(X[members[third], j])
        else:
            a, b, c = y[first, j - n_columns], y[second, j - n_columns], y[third, j - n_columns]
        origin[j] = max(min(a, b), min(max(a, b), c))
    if by_column:
        for j in range(n_columns):
            column, target, start = X[:, j], out[j], origin[j]
            for i in range(count):
                target[i] = (column[np.uintp(members[i])] - start) * roots[i]
    for i in range(count):
        if not by_column:
            row, target, root = X[members[i]], out[i], roots[i]
            for j in range(n_columns):
                target[j] = (row[j] - origin[j]) * root
        for j in range(n_columns, width + 1):
            value = roots[i] * (y[i, j - n_columns] - origin[j] if j < width else 1.0)
            out[(j, i) if by_column else (i, j)] = value


def _dense_products(block: Block, members: Indices) -> tuple[Vector, Matrix]:
    """An origin, and the weighted products of [X y 1] about it."""
    origin, shifted = _shifted(block, members)
    return origin, shifted.T @ shifted


def _sparse_products(block: Block, members: Indices) -> tuple[Vector, Matrix]:
    """Shifts only the columns that are mostly filled. For the rest, zero is already a typical value."""
    piece = block.take(members)
    X, weights = piece.X.tocsc().astype(np.float64), piece.row_weights
    filled = weights @ (X != 0) > weights.sum() / 2
    filled_origin, shifted = _shifted(Block(X[:, filled], piece.net, piece.weights), np.arange(len(piece)))
    rest = sparse.diags_array(np.sqrt(weights)) @ X[:, ~filled]
    across = rest.T @ shifted
    products = np.block([[dense(rest.T @ rest), across], [across.T, shifted.T @ shifted]])
    order = np.append(filled, np.ones(piece.y.shape[1] + 1, bool)).argsort(kind="stable").argsort()
    return np.append(np.zeros(rest.shape[1]), filled_origin)[order[:-1]], products[np.ix_(order, order)]


def _coded_products(block: Block, members: Indices) -> tuple[Vector, Matrix]:
    """Likewise. Which indicators are mostly filled shows in the products, which are then formed again."""
    piece = block if len(members) == len(block) else block.take(members)
    X, weights = piece.X, piece.row_weights
    heavy = piece.take(np.array([weights.argmax(), len(piece) // 2, len(piece) - 1]))
    typical = _shifted(heavy, np.arange(3))[0]
    origin, beside = (
        np.append(np.zeros(X.n_columns), typical[X.n_columns :]),
        np.ones((piece.y.shape[1] + 1, len(piece))),
    )
    beside[:-1] = (piece.net - origin[X.n_columns :]).T
    origin[X.places] = typical[X.places]
    products = X.shifted(origin[: X.n_columns]).products(weights, beside)
    filled = products[-1, : X.n_columns] ** 2 > 0.9 * products[-1, -1] * products.diagonal()[: X.n_columns]
    filled[X.places] = False
    if filled.any():
        origin[: X.n_columns][filled] = typical[: X.n_columns][filled]
        products = X.shifted(origin[: X.n_columns]).products(weights, beside)
    return origin, products


class _MomentsAccumulator:
    """Adds up each piece's raw products about its own origin, and centres them all at the end."""

    def __init__(self) -> None:
        self.n_rows = 0
        self.origins: list[Vector] = []
        self.sums: list[Vector] = []

    def add(self, block: Block, members: Indices) -> None:
        kind = _dense_products if isinstance(block.X, np.ndarray) else _sparse_products
        origin, products = (_coded_products if isinstance(block.X, Coded) else kind)(block, members)
        self.origins.append(origin)
        self.sums.append(products[-1].copy())
        if self.n_rows:
            self.products += products
        else:
            self.products: Matrix = products
        self.n_rows += len(members)

    def result(self) -> Summary:
        sums = np.array(self.sums)
        weights, offsets = sums[:, -1], sums[:, :-1] / sums[:, -1:]
        within = sums[:, :-1] / np.sqrt(sums[:, -1:])
        scatter = self.products[:-1, :-1] - within.T @ within
        origin, offset = self.origins[0], offsets[0]
        if len(sums) > 1:
            origin, offset, between = pool_means(weights, np.array(self.origins), offsets)
            scatter += between.T @ between
        return Moments(self.n_rows, float(weights.sum()), origin, offset, scatter)


class _FactorAccumulator:
    """Stacks centred pieces, and factorises whenever the stack is tall enough to repay it."""

    def __init__(self) -> None:
        self.stack: list[QRFactor] = []

    def add(self, block: Block, members: Indices) -> None:
        origin, shifted = _shifted(block, members)
        values, roots = shifted[:, :-1], shifted[:, -1]
        weight = float(roots @ roots)
        offset = roots @ values / weight
        self.stack.append(QRFactor(len(members), weight, origin, offset, values - np.outer(roots, offset)))
        if sum(len(part.spread) for part in self.stack) >= max(PIECE_ROWS, 4 * len(origin)):
            self.stack = [self.result()]

    def result(self) -> QRFactor:
        if len(self.stack) > 1:
            return QRFactor.merge(self.stack)
        (only,) = self.stack
        return QRFactor(
            only.n_rows,
            only.weight,
            only.origin,
            only.offset,
            np.asarray(np.linalg.qr(only.spread, mode="r")),
        )
