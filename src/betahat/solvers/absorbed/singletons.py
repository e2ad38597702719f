"""Rows that an effect of their own fits exactly, and that so tell nothing of the slopes (Correia, 2015).

Removing one can leave another alone in its level. Taken in reverse, the rows then give those effects.
"""

from dataclasses import dataclass

import numpy as np

from betahat.core.arrays import Indices, Mask, Matrix
from betahat.core.compile import kernel


@dataclass(frozen=True)
class Singletons:
    rows: Indices  # in the order of their removal
    levels: Indices  # the level that each was alone in
    codes: Indices  # of those rows

    @classmethod
    def of(cls, codes: Indices, n_levels: int, is_repeated: Mask | None = None) -> "Singletons":
        """A row that stands for several is never alone."""
        rows, levels = _peel(codes, n_levels, np.zeros(0, bool) if is_repeated is None else is_repeated)
        return cls(rows, levels, codes.take(rows, axis=1))

    def fit(self, values: Matrix, effects: Matrix) -> None:
        """Set their levels' effects (levels x columns) so as to give their values (rows x columns)."""
        _substitute(self.codes, self.levels, values, effects)


@kernel
def _peel(codes: Indices, n_levels: int, is_repeated: Mask) -> tuple[Indices, Indices]:
    # Once a level has one row, the sum of its rows' numbers says which.
    counts, sums = np.zeros(n_levels, np.int32), np.zeros(n_levels, np.int64)
    for factor in codes:
        for row, level in enumerate(factor):
            counts[level] += 1
            sums[level] += row
    rows, levels, found = np.empty(n_levels, np.int64), np.empty(n_levels, np.int64), 0
    waiting = list(np.nonzero(counts == 1)[0])
    while waiting:
        level = waiting.pop()
        row = sums[level]
        if counts[level] != 1 or (len(is_repeated) and is_repeated[row]):
            continue
        rows[found], levels[found] = row, level
        found += 1
        for other in codes[:, row]:
            counts[other] -= 1
            sums[other] -= row
            if counts[other] == 1:
                waiting.append(np.int64(other))
    return rows[:found].copy(), levels[:found].copy()


@kernel
def _substitute(codes: Indices, levels: Indices, values: Matrix, effects: Matrix) -> None:
    for row in range(len(levels) - 1, -1, -1):
        for column in range(values.shape[1]):
            rest = values[row, column]
            for level in codes[:, row]:
                if level != levels[row]:
                    rest -= effects[level, column]
            effects[levels[row], column] = rest
