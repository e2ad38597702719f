"""Least squares on a set of columns that gains or loses one at a time, by Householder reflections.

Each row of `vectors` is a column of the design, and the last is the response. They are kept rotated so
that the first `rank` coordinates span the members; the other coordinates, the tail, are the residual.
Row s of `duals` is orthogonal to every member but `members[s]`, with which its product is one. A column
enters by a reflection of the tails, and leaves by a reflection that turns its dual onto the last
coordinate of the span (Miller, Subset Selection in Regression, 2002, chapters 2 and 3).

`left` is the squared length of each tail, exactly zero for members and aliased columns. `gain` is the
length that a column would take from the residual, and minus infinity where `left` is zero.
"""

import math

import numpy as np

from betahat.core.arrays import Indices, Mask, Matrix, Vector
from betahat.core.compile import kernel
from betahat.solvers.subsets.design import TIE, ZERO

# Vectors, noise, left, gain, duals, members and coef. Names would make each call of a kernel slower.
State = tuple[Matrix, Vector, Vector, Vector, Matrix, Indices, Vector]


def empty_fit(vectors: Matrix, noise: Vector) -> State:
    """With room for the highest rank, and nothing measured yet."""
    size, most = len(vectors), min(vectors.shape)
    duals, members = np.empty((most, most)), np.empty(most, dtype=np.intp)
    return vectors, noise, np.empty(size), np.empty(size), duals, members, np.zeros(size - 1)


@kernel(reorder=True)
def _dot(first: Matrix, i: int, second: Matrix, j: int, start: int, stop: int) -> float:
    total = 0.0
    for k in range(np.uintp(start), np.uintp(stop)):  # unsigned indices need no check for wrapping round
        total += first[i, k] * second[j, k]
    return total


@kernel(reorder=True)
def _subtract(target: Matrix, i: int, source: Matrix, j: int, multiple: float, start: int, stop: int) -> None:
    for k in range(np.uintp(start), np.uintp(stop)):
        target[i, k] -= multiple * source[j, k]


@kernel(reorder=True)
def _measure(vectors: Matrix, left: Vector, gain: Vector, rank: int, row: int, negligible: float) -> None:
    """Update `left` and `gain` for one row, and erase its tail if that is no longer than `negligible`."""
    response, end = len(vectors) - 1, np.uintp(vectors.shape[1])
    squares, product = 0.0, 0.0
    for k in range(np.uintp(rank), end):
        squares += vectors[row, k] * vectors[row, k]
        product += vectors[row, k] * vectors[response, k]
    erased = squares <= negligible * negligible
    for k in range(np.uintp(rank), end if erased else np.uintp(0)):
        vectors[row, k] = 0.0
    left[row] = 0.0 if erased else squares
    gain[row] = -np.inf if erased else abs(product) / math.sqrt(squares)


@kernel
def measure_all(vectors: Matrix, noise: Vector, left: Vector, gain: Vector, rank: int) -> None:
    """Compute `left` and `gain` afresh."""
    for row in range(len(vectors)):
        _measure(vectors, left, gain, rank, row, noise[row])


@kernel(reorder=True)
def enter(state: State, rank: int, column: int) -> float:
    """Make a column member number `rank`, and say how much that magnifies rounding. Zero if it is aliased.

    It is aliased when its tail is no longer than the rounding error of its regression on the members.
    """
    vectors, noise, left, gain, duals, members, coef = state
    if left[column] == 0:
        return 0.0
    length, error, weights = math.sqrt(left[column]), noise[column], 1.0
    response, end = len(vectors) - 1, vectors.shape[1]
    for slot in range(rank):
        duals[slot, rank] = weight = _dot(duals, slot, vectors, column, ZERO, rank)
        error += abs(weight) * noise[members[slot]]
        weights += abs(weight)
    if length <= error:
        _measure(vectors, left, gain, rank, column, np.inf)
        return 0.0

    pivot = -math.copysign(length, vectors[column, rank])
    vectors[column, rank] -= pivot  # the tail is now the normal of the mirror
    scale = -1.0 / (pivot * vectors[column, rank])
    for turn in range(response + 1):
        row = turn - 1 if turn else response  # the response first, since the gains depend on it
        if row != column and left[row] > 0:
            multiple = scale * _dot(vectors, row, vectors, column, rank, end)
            _subtract(vectors, row, vectors, column, multiple, rank, end)
            _measure(vectors, left, gain, rank + 1, row, noise[row])
    vectors[column, rank] = pivot
    _measure(vectors, left, gain, rank + 1, column, np.inf)

    for slot in range(rank):
        duals[slot, rank] /= -pivot
        duals[rank, slot] = 0.0
        coef[members[slot]] += duals[slot, rank] * vectors[response, rank]
    members[rank], duals[rank, rank], coef[column] = column, 1.0 / pivot, vectors[response, rank] / pivot
    return weights / length


@kernel(reorder=True)
def leave(vectors: Matrix, duals: Matrix, members: Indices, coef: Vector, rank: int, column: int) -> None:
    """Move a member's own direction into the tails, which must then be measured afresh."""
    response, last = len(vectors) - 1, rank - 1
    for slot in range(last):
        if members[slot] == column:
            members[slot] = members[last]
            for k in range(rank):
                duals[slot, k], duals[last, k] = duals[last, k], duals[slot, k]
    pivot = -math.copysign(math.sqrt(_dot(duals, last, duals, last, ZERO, rank)), duals[last, last])
    duals[last, last] -= pivot
    scale = -1.0 / (pivot * duals[last, last])
    for row in range(response + 1):
        multiple = scale * _dot(vectors, row, duals, last, ZERO, rank)
        _subtract(vectors, row, duals, last, multiple, ZERO, rank)
    for slot in range(last):
        multiple = scale * _dot(duals, slot, duals, last, ZERO, rank)
        _subtract(duals, slot, duals, last, multiple, ZERO, rank)
        coef[members[slot]] -= duals[slot, last] * vectors[response, last]
        vectors[members[slot], last] = 0.0
    coef[column] = 0.0


@kernel(reorder=True)
def project_on_blocks(vectors: Matrix, noise: Vector, starts: Indices, start: int) -> Vector:
    """The length of the last row's projection on each block of rows, in the coordinates from `start` on.

    A block that spans nothing gets minus infinity.
    """
    response, end = len(vectors) - 1, vectors.shape[1]
    lengths, widest = np.empty(len(starts) - 1), 0
    for block in range(len(lengths)):
        widest = max(widest, starts[block + 1] - starts[block])
    scratch = np.empty((widest, end + 1))
    for block in range(len(lengths)):
        found, explained = ZERO, 0.0
        for row in range(starts[block], starts[block + 1]):
            for k in range(start, end):
                scratch[found, k] = vectors[row, k]
            error = noise[row]
            for earlier in range(found):
                weight = _dot(scratch, found, scratch, earlier, start, end) / scratch[earlier, end]
                _subtract(scratch, found, scratch, earlier, weight, start, end)
                error += abs(weight) * noise[row]
            scratch[found, end] = squares = _dot(scratch, found, scratch, found, start, end)
            if squares > error * error:
                product = _dot(scratch, found, vectors, response, start, end)
                explained += product * product / squares
                found += 1
        lengths[block] = math.sqrt(explained) if found else -np.inf
    return lengths


@kernel
def earliest_largest(lengths: Vector, floor: float) -> int:
    """The first position that is tied with the largest length, or -1 if all are minus infinity."""
    largest = -np.inf
    for position in range(len(lengths)):
        if lengths[position] > largest:
            largest = lengths[position]
    for position in range(len(lengths)):
        if lengths[position] > -np.inf and lengths[position] >= largest - TIE * abs(largest) - floor:
            return position
    return -1


@kernel(reorder=True)
def solve_subsets(source: Matrix, source_noise: Vector, subsets: Mask, room: State, fits: Matrix) -> None:
    """Factorise each subset of the rows of `source` in their own order, and substitute back.

    The last column of `subsets` selects the response, and that of `fits` receives the residual's squares.
    """
    vectors, noise, left, gain, duals, members, coef = room
    rows = np.empty(len(vectors), np.intp)
    for subset in range(len(subsets)):
        count, rank = 0, ZERO
        for row in range(len(source)):
            if subsets[subset, row]:
                rows[count], noise[count] = row, source_noise[row]
                for k in range(source.shape[1]):
                    vectors[count, k] = source[row, k]
                count += 1
        gathered, response = vectors[:count], count - 1
        measure_all(gathered, noise, left, gain, rank)
        for column in range(response):
            if enter((gathered, noise, left, gain, duals, members, coef), rank, column) > 0:
                rank += 1
        for slot in range(rank - 1, -1, -1):
            column = members[slot]
            fits[subset, rows[column]] = weight = vectors[response, slot] / vectors[column, slot]
            _subtract(vectors, response, vectors, column, weight, ZERO, slot)
        fits[subset, -1] = left[response]
