"""One threaded pass over the rows that summarises every cell."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Protocol

import numpy as np
from scipy import sparse

from betahat.core.arrays import Matrix, Selector, Vector, dense, slices
from betahat.core.folds import Cells
from betahat.core.moments import Factor, Moments, Summary, pool_means
from betahat.core.rows import BLOCK_VALUES, Block, Rows

PIECE_ROWS = 1024


class _Accumulator(Protocol):
    def add(self, piece: Block) -> None: ...
    def result(self) -> Summary: ...


def gather(rows: Rows, cells: Cells | None = None, precise: bool = False) -> dict[int, Summary]:
    """The `Moments` of each occupied cell, or of all the rows as cell 0; if `precise`, their `Factor`."""
    accumulator: type[_Accumulator] = _FactorAccumulator if precise else _MomentsAccumulator
    length = max(PIECE_ROWS, 2**15 // (rows.n_columns + 1), 8 * rows.n_columns if precise else 0)
    if rows.is_sparse and not precise:
        accumulator, length = _SparseAccumulator, BLOCK_VALUES

    def summarise(blocks: Iterable[Block]) -> dict[int, Summary]:
        started: dict[int, _Accumulator] = defaultdict(accumulator)
        with np.errstate(invalid="ignore", over="ignore"):
            for block in blocks:
                for cell, members in _pieces(block, cells, length):
                    started[cell].add(block.take(members))
            return {cell: sums.result() for cell, sums in started.items()}

    summaries = rows.reduce(summarise, _merge)
    if not all(np.isfinite(summary.squares().sum()) for summary in summaries.values()):
        rows.refuse_values()
    return summaries


def _merge(runs: list[dict[int, Summary]]) -> dict[int, Summary]:
    parts = {cell: [run[cell] for run in runs if cell in run] for cell in set().union(*runs)}
    with np.errstate(invalid="ignore", over="ignore"):
        return {cell: type(part[0]).merge(part) for cell, part in parts.items()}


def _pieces(block: Block, cells: Cells | None, length: int) -> Iterable[tuple[int, Selector]]:
    if cells is None:
        return [(0, piece) for piece in slices(len(block), length)]
    occupied = [(cell, members) for cell, members in enumerate(cells.members(block)) if len(members)]
    return [(cell, members[piece]) for cell, members in occupied for piece in slices(len(members), length)]


def _shifted(piece: Block) -> tuple[Vector, Matrix]:
    """An origin, and [X y 1] less that origin, times the root of the weights.

    The origin is the heaviest row, or the median of three. As one of the piece's own values it is never
    many standard deviations from the piece's mean, so centring afterwards cancels few digits.
    """
    X, n_columns = dense(piece.X), piece.X.shape[1]
    if piece.weights is None:
        picks = slice(0, None, max(1, (len(piece) - 1) // 2))
    else:
        picks = slice(heaviest := int(piece.weights.argmax()), heaviest + 1)
    candidates = np.concatenate([X[picks], piece.y[picks]], axis=1, dtype=np.float64)
    candidates.sort(axis=0)
    origin = candidates[len(candidates) // 2]
    shifted = np.empty((len(piece), len(origin) + 1), order="F" if X.strides[0] < X.strides[1] else "C")
    np.subtract(X, origin[:n_columns], out=shifted[:, :n_columns])
    np.subtract(piece.y, origin[n_columns:], out=shifted[:, n_columns:-1])
    shifted[:, -1] = 1.0
    if piece.weights is not None:
        shifted *= np.sqrt(piece.weights)[:, None]
    return origin, shifted


class _MomentsAccumulator:
    """Adds up each piece's raw products about its own origin, and centres them all at the end."""

    def __init__(self) -> None:
        self.n_rows = 0
        self.origins: list[Vector] = []
        self.sums: list[Vector] = []

    def add(self, piece: Block) -> None:
        origin, products = self._products(piece)
        self.origins.append(origin)
        self.sums.append(products[-1].copy())
        if self.n_rows:
            self.products += products
        else:
            self.products: Matrix = products
        self.n_rows += len(piece)

    def _products(self, piece: Block) -> tuple[Vector, Matrix]:
        origin, shifted = _shifted(piece)
        return origin, shifted.T @ shifted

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


class _SparseAccumulator(_MomentsAccumulator):
    """Shifts only the columns that are mostly filled. For the rest, zero is already a typical value."""

    def _products(self, piece: Block) -> tuple[Vector, Matrix]:
        X, weights = piece.X.tocsc().astype(np.float64), piece.row_weights
        filled = weights @ (X != 0) > weights.sum() / 2
        filled_origin, shifted = _shifted(Block(X[:, filled], piece.y, piece.weights))
        rest = sparse.diags_array(np.sqrt(weights)) @ X[:, ~filled]
        across = rest.T @ shifted
        products = np.block([[dense(rest.T @ rest), across], [across.T, shifted.T @ shifted]])
        order = np.append(filled, np.ones(piece.y.shape[1] + 1, bool)).argsort(kind="stable").argsort()
        return np.append(np.zeros(rest.shape[1]), filled_origin)[order[:-1]], products[np.ix_(order, order)]


class _FactorAccumulator:
    """Stacks centred pieces, and factorises whenever the stack is tall enough to repay it."""

    def __init__(self) -> None:
        self.stack: list[Factor] = []

    def add(self, piece: Block) -> None:
        origin, shifted = _shifted(piece)
        values, roots = shifted[:, :-1], shifted[:, -1]
        weight = float(roots @ roots)
        offset = roots @ values / weight
        self.stack.append(Factor(len(piece), weight, origin, offset, values - np.outer(roots, offset)))
        if sum(len(part.spread) for part in self.stack) >= max(PIECE_ROWS, 4 * len(origin)):
            self.stack = [self.result()]

    def result(self) -> Factor:
        if len(self.stack) > 1:
            return Factor.merge(self.stack)
        (only,) = self.stack
        return Factor(only.n_rows, only.weight, only.origin, only.offset, np.linalg.qr(only.spread, mode="r"))
