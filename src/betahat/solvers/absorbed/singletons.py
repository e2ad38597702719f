"""Rows that an effect of their own fits exactly, and that so tell nothing of the slopes (Correia, 2015).

They are those alone in a level; and with the log link, those of a level that has only zeros. Removing some
can leave others so. Taken in reverse, the rows then give those effects.
"""

from dataclasses import dataclass

import numpy as np

from betahat.core.arrays import Indices, Mask, Matrix, Vector
from betahat.core.compile import kernel


@dataclass(frozen=True)
class Singletons:
    rows: Indices  # in the order of their removal
    levels: Indices  # the level that fits each
    codes: Indices  # of those rows
    is_zero: Mask  # of those rows: whether that level had only zeros
    zero_levels: Mask  # by level

    @classmethod
    def of(
        cls, codes: Indices, n_levels: int, is_repeated: Mask | None = None, is_zero: Mask | None = None
    ) -> "Singletons":
        """A row that stands for several is never alone."""
        repeated, zero = (np.zeros(0, bool) if mask is None else mask for mask in (is_repeated, is_zero))
        rows, levels, zero_levels = _peel(codes, n_levels, repeated, zero)
        return cls(rows, levels, codes.take(rows, axis=1), zero_levels[levels], zero_levels)

    def without_zeros(self) -> "Singletons":
        own = ~self.is_zero
        codes = self.codes.compress(own, axis=1)
        return Singletons(self.rows[own], self.levels[own], codes, self.is_zero[own], self.zero_levels)

    def fit(self, values: Matrix, effects: Matrix) -> None:
        """Set their levels' effects (levels x columns) so as to give their values (rows x columns)."""
        _substitute(self.codes, self.levels, values, effects)

    def drifts(self) -> Vector:
        """By level, a direction of the effects that lowers the zeros among these rows, and moves no other.

        It is positive for a singleton's level that has to make up for another level's falling.
        """
        drifts = 0.0 - self.zero_levels
        _drift(self.codes, self.levels, self.is_zero, drifts)
        return drifts


@kernel
def _peel(codes: Indices, n_levels: int, is_repeated: Mask, is_zero: Mask) -> tuple[Indices, Indices, Mask]:
    # Once a level has one row, the sum of its rows' numbers says which.
    counts, sums = np.zeros(n_levels, np.int32), np.zeros(n_levels, np.int64)
    positives = np.full(n_levels, len(is_zero) == 0, np.int32)
    for factor in codes:
        for row, level in enumerate(factor):
            counts[level] += 1
            sums[level] += row
        for row, zero in enumerate(is_zero):
            positives[factor[row]] += not zero
    room, zero_levels, unseen = n_levels + is_zero.sum(), positives == 0, is_zero.copy()
    rows, levels, found = np.empty(room, np.int64), np.empty(room, np.int64), 0
    waiting, has_zero_rows = list(np.nonzero(counts == 1)[0]), zero_levels.any()
    while waiting or has_zero_rows:
        first = found
        if has_zero_rows:
            found, has_zero_rows = _take_zeros(codes, zero_levels, unseen, rows, levels, found), False
        else:
            level = waiting.pop()
            row = sums[level]
            if counts[level] != 1 or (len(is_repeated) and is_repeated[row]):
                continue
            if len(is_zero) and is_zero[row]:
                unseen[row], zero_levels[level] = False, True
            rows[found], levels[found] = row, level
            found += 1
        for row in rows[first:found]:
            for other in codes[:, row]:
                counts[other] -= 1
                sums[other] -= row
                if counts[other] == 1:
                    waiting.append(np.int64(other))
                if len(is_zero) and not is_zero[row]:
                    positives[other] -= 1
                    if positives[other] == 0 and counts[other] > 1:
                        zero_levels[other] = has_zero_rows = True
    return rows[:found].copy(), levels[:found].copy(), zero_levels


@kernel
def _take_zeros(
    codes: Indices, zero_levels: Mask, unseen: Mask, rows: Indices, levels: Indices, found: int
) -> int:
    """Add the rows of those levels to the `found` so far, and return how many there then are."""
    for factor in codes:
        for row, level in enumerate(factor):
            if zero_levels[level] and unseen[row]:
                unseen[row], rows[found], levels[found] = False, row, level
                found += 1
    return found


@kernel
def _substitute(codes: Indices, levels: Indices, values: Matrix, effects: Matrix) -> None:
    for row in range(len(levels) - 1, -1, -1):
        for column in range(values.shape[1]):
            rest = values[row, column]
            for level in codes[:, row]:
                if level != levels[row]:
                    rest -= effects[level, column]
            effects[levels[row], column] = rest


@kernel
def _drift(codes: Indices, levels: Indices, is_zero: Mask, drifts: Vector) -> None:
    for row in range(len(levels) - 1, -1, -1):
        own, others = levels[row], 0.0
        for level in codes[:, row]:
            if level != own:
                others += drifts[level]
        drifts[own] = min(drifts[own], -1 - others) if is_zero[row] else 0.0 - others
