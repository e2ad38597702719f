"""Rows of a matrix in which most columns are indicators, held as the number of the one that is set.

A slot holds one entry of each row: a factor takes one, as does its product with a number or another factor,
and a piecewise-linear basis would take two. Cross-products are then sums by level, at one update for each
pair of slots and row, however many levels there are.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from betahat.core.arrays import Indices, Matrix, Selector, Vector
from betahat.core.compile import kernel

CHUNK = 1024  # rows, whose numbers stay in the cache while each slot adds them up


@dataclass(frozen=True)
class Coded:
    """The arrays have the rows along their last axis. No column is both dense and in a slot."""

    n_columns: int
    places: Indices  # of the dense columns
    numbers: Matrix  # their values
    codes: Indices  # for each slot, the column of its entry; `n_columns` where the row has none. uint32
    values: Matrix | None = None  # of those entries, if they are not all 1

    @property
    def shape(self) -> tuple[int, int]:
        return self.codes.shape[1], self.n_columns

    def __getitem__(self, rows: Selector) -> "Coded":
        def taken(array: Matrix) -> Matrix:
            return (
                array[:, rows] if isinstance(rows, slice) or rows.dtype == bool else array.take(rows, axis=1)
            )

        values = None if self.values is None else taken(self.values)
        return Coded(self.n_columns, self.places, taken(self.numbers), taken(self.codes), values)

    def toarray(self) -> Matrix:
        columns, rows = np.zeros((self.n_columns + 1, self.shape[0])), np.arange(self.shape[0])
        columns[self.places] = self.numbers
        for slot, codes in enumerate(self.codes):
            columns[codes, rows] = 1.0 if self.values is None else self.values[slot]
        return columns[:-1].T

    def tocsr(self) -> sparse.csr_array:
        n_rows, width = self.shape[0], len(self.places) + len(self.codes)
        columns = np.vstack(
            [np.broadcast_to(self.places[:, None], self.numbers.shape), self.codes],
            dtype=np.int32,
            casting="unsafe",
        )
        values = np.vstack([self.numbers, np.ones(self.codes.shape) if self.values is None else self.values])
        starts = np.arange(n_rows + 1, dtype=np.int32 if n_rows * width < 2**31 else np.int64) * width
        wider = sparse.csr_array((values.T.ravel(), columns.T.ravel(), starts), (n_rows, self.n_columns + 1))
        matrix = wider[:, :-1]
        matrix.sort_indices()
        return matrix

    def is_finite(self) -> bool:
        return all(np.isfinite(each).all() for each in (self.numbers, self.values) if each is not None)

    def only(self, kept: Indices) -> "Coded":
        """Some of the columns."""
        renumbered = np.full(self.n_columns + 1, len(kept), dtype=np.uint32)
        renumbered[kept] = np.arange(len(kept))
        stays = renumbered[self.places] < len(kept)
        places = renumbered[self.places[stays]].astype(np.intp)
        return Coded(len(kept), places, self.numbers[stays], renumbered.take(self.codes), self.values)

    def with_dense(self, columns: Indices) -> "Coded":
        """The same matrix, with these columns among the dense ones."""
        if not len(columns := np.setdiff1d(columns, self.places)):
            return self
        codes, added = self.codes.copy(), np.empty((len(columns), self.shape[0]))
        for numbers, column in zip(added, columns.tolist(), strict=True):
            found = codes == column
            numbers[:] = (found if self.values is None else np.where(found, self.values, 0.0)).sum(axis=0)
            codes[found] = self.n_columns
        places = np.append(self.places, columns)
        return Coded(self.n_columns, places, np.vstack([self.numbers, added]), codes, self.values)

    def shifted(self, origin: Vector) -> "Coded":
        """Less a value for each column. One that it is not zero for becomes dense."""
        if not origin.any():
            return self
        moved = self.with_dense(origin.nonzero()[0])
        return replace(moved, numbers=moved.numbers - origin[moved.places, None])

    def combine(self, coef: Matrix, compiled: bool = True) -> Matrix:
        """Each row of coefficients applied to each row: coefficients x rows.

        A prediction does without the compiled loop, since loading it would take longer than all else.
        """
        total = coef[:, self.places] @ self.numbers
        padded = np.concatenate([coef, np.zeros((len(coef), 1))], axis=1)
        if compiled:
            _add_entries(*self._slots, np.ascontiguousarray(padded), total := np.ascontiguousarray(total))
        for slot, codes in enumerate(() if compiled else self.codes):
            entries = padded.take(codes, axis=1, mode="clip")
            total += entries if self.values is None else entries * self.values[slot]
        return np.asarray(total)

    def sums(self, values: Matrix) -> Matrix:
        """The product of each row of values with every column."""
        sums = np.zeros((len(values), self.n_columns + 1))
        for each, total in zip(np.ascontiguousarray(values), sums, strict=True):
            _add_sums(*self._slots, each, total)
        sums[:, self.places] = values @ self.numbers.T
        return sums[:, :-1]

    def products(self, weights: Vector, beside: Matrix) -> Matrix:
        """The weighted cross-products of the columns, followed by further ones that are given as rows."""
        count, size, weights = self.n_columns, self.n_columns + len(beside), np.ascontiguousarray(weights)
        places = np.append(self.places, np.arange(count, size))
        numbers, within = np.ascontiguousarray(self.numbers), np.zeros((len(places), len(places)))
        pairs, across = np.zeros((size + 1, size + 1)), np.zeros((len(places) // 4 + 1, count + 1, 4))
        _add_pairs(*self._slots, weights, pairs)
        _add_numbers(*self._slots, weights, numbers, np.ascontiguousarray(beside), within, across)
        across = across.transpose(1, 0, 2).reshape(count + 1, -1)[:-1]
        pairs[count] = pairs[:, count] = 0.0  # where the rows without an entry went
        pairs[:count, places] = across[:, : len(places)]
        products = pairs[:size, :size] + pairs[:size, :size].T
        np.einsum("ii->i", products)[:count] = across[:, len(places)]
        products[np.ix_(places, places)] = within
        return products

    def bordered_products(self, weights: Vector) -> Matrix:
        """Those of [1, x]."""
        return np.roll(self.products(weights, np.ones((1, len(weights)))), 1, axis=(0, 1))

    def quadratic(self, matrix: Matrix) -> Vector:
        """z' M z for each row's z = [1, x], for a symmetric M."""
        matrix = np.roll(matrix, -1, axis=(0, 1))
        places, numbers = (
            np.append(self.places, self.n_columns),
            np.vstack([self.numbers, np.ones(self.shape[0])]),
        )
        padded = np.pad(matrix[:-1, :-1], (0, 1))
        linear = matrix[np.ix_(places, places)] @ numbers
        linear += 2 * replace(self, places=places[:0], numbers=numbers[:0]).combine(matrix[places, :-1])
        total: Vector = np.einsum("ji,ji->i", linear, numbers)
        for a, b in zip(*np.triu_indices(len(self.codes)), strict=True):
            entries = padded[self.codes[a], self.codes[b]] * (1.0 if a == b else 2.0)
            total += entries if self.values is None else entries * self.values[a] * self.values[b]
        return total

    @property
    def _slots(self) -> tuple[Indices, Matrix]:
        """As the kernels take them."""
        values = np.zeros((0, 0)) if self.values is None else np.ascontiguousarray(self.values)
        return np.ascontiguousarray(self.codes), values


@kernel
def _add_entries(codes: Indices, values: Matrix, coef: Matrix, totals: Matrix) -> None:
    for k in range(len(coef)):
        for slot in range(len(codes)):
            own, table, total = codes[slot], coef[k], totals[k]
            for i in range(len(own)):
                total[i] += table[own[i]] * values[slot, i] if len(values) else table[own[i]]


@kernel
def _add_sums(codes: Indices, values: Matrix, weights: Vector, total: Vector) -> None:
    for slot in range(len(codes)):
        own, shares = codes[slot], weights * values[slot] if len(values) else weights
        for i in range(len(own)):
            total[own[i]] += shares[i]


@kernel
def _add_pairs(codes: Indices, values: Matrix, weights: Vector, pairs: Matrix) -> None:
    """The products of each slot with those after it."""
    flat = pairs.ravel()
    for a in range(len(codes)):
        starts, scaled = (
            codes[a].astype(np.uintp) * np.uintp(len(pairs)),
            weights * values[a] if len(values) else weights,
        )
        for b in range(a + 1, len(codes)):
            second = codes[b]
            if len(values):
                theirs = values[b]
                for i in range(len(second)):
                    flat[starts[i] + second[i]] += scaled[i] * theirs[i]
            else:
                for i in range(len(second)):
                    flat[starts[i] + second[i]] += scaled[i]


@kernel(reorder=True)
def _add_numbers(
    codes: Indices,
    values: Matrix,
    weights: Vector,
    numbers: Matrix,
    beside: Matrix,
    within: Matrix,
    across: Matrix,
) -> None:
    """The products of the numbers with each other; and of each slot with them, and then with itself.

    The latter are added four at a time, which is one instruction, so `across` is fours x columns x 4.
    """
    width, fours = len(within), np.zeros((len(across), CHUNK * 4))
    chunk, weighted = np.ones((width + 1, CHUNK)), np.empty(CHUNK)
    for start in range(0, len(weights), CHUNK):
        shares = weights[start : start + CHUNK]
        for j in range(width):
            source = (numbers[j] if j < len(numbers) else beside[j - len(numbers)])[start:]
            for i in range(len(shares)):
                chunk[j, i], weighted[i] = source[i], source[i] * shares[i]
            for k in range(j + 1):
                total = 0.0
                for i in range(len(shares)):
                    total += weighted[i] * chunk[k, i]
                within[j, k] = within[k, j] = within[j, k] + total
        for a in range(len(codes)):
            for i in range(len(shares)):
                chunk[width, i] = values[a, start:][i] if len(values) else 1.0
            for j in range(width + 1 if len(values) or not a else 0):
                target = fours[j // 4, j % 4 :]
                for i in range(len(shares)):
                    target[np.uintp(4 * i)] = shares[i] * chunk[width, i] * chunk[j, i]
            for four in range(len(across)):
                _add_fours(codes[a, start : start + CHUNK], fours[four], across[four].ravel())


@kernel
def _add_fours(codes: Indices, source: Vector, target: Vector) -> None:
    one, two, three, four = np.uintp(1), np.uintp(2), np.uintp(3), np.uintp(4)
    for i in range(len(codes)):
        to, at = codes[i] * four, np.uintp(i) * four
        p, q = target[to] + source[at], target[to + one] + source[at + one]
        r, s = target[to + two] + source[at + two], target[to + three] + source[at + three]
        target[to], target[to + one], target[to + two], target[to + three] = p, q, r, s
