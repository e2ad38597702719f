"""How many of the effects the rows determine, and which sums of them.

Both follow from the null space of the dummies: the values by level that add to zero in every row. For two
factors it has one dimension for each connected component (Abowd, Creecy and Kramarz, 2002). For more it is
found by structured Gaussian elimination (LaMacchia and Odlyzko, 1990), modulo a prime and so without
rounding. One random member of it tells, but for a chance of one in that prime, whether a sum is determined.
"""

from dataclasses import dataclass

import numpy as np

from betahat.core.arrays import Indices, Mask, Matrix
from betahat.core.compile import kernel
from betahat.core.threads import checkpoint
from betahat.solvers.absorbed.singletons import Singletons
from betahat.solvers.absorbed.structure import sorted_rows

PRIME = 2**31 - 1
MOST_WORK, MOST_VALUES = 5e8, 2e7  # of the elimination


@dataclass(frozen=True)
class Identification:
    rank: int
    keys: Indices  # by level. A sum of effects is determined if their keys add to a multiple of PRIME
    is_exact: bool  # otherwise the rank may be too high, and some sums only seem determined

    @classmethod
    def of(cls, codes: Indices, n_levels: int) -> "Identification":
        """The factors are best given largest first."""
        rng, is_used = np.random.default_rng(0), np.zeros(n_levels, dtype=bool)
        _mark(codes, is_used)
        keys = np.where(is_used, 0, rng.integers(PRIME, size=n_levels))
        if len(codes) > 2 and (found := _eliminated(codes, n_levels, rng)):
            return cls(found[0], keys + found[1], True)
        rank = int(is_used.sum())
        for later in range(1, len(codes)):
            counts = []
            for earlier in range(later):
                roots = components(codes[earlier], codes[later], n_levels)
                sides = np.zeros((2, n_levels), dtype=bool)
                _mark(codes[earlier : earlier + 1], sides[0])
                _mark(codes[later : later + 1], sides[1])
                signs = sides[0].astype(np.int64) - sides[1]
                keys += signs * rng.integers(PRIME, size=n_levels)[roots]
                counts.append(np.count_nonzero(signs[roots == np.arange(n_levels)]))
            rank -= int(max(counts))
        return cls(rank, keys % PRIME, len(codes) <= 2)

    def keys_with(self, singletons: Singletons) -> Indices:
        """The keys once those rows are put back. A zero determines no sum."""
        keys, singletons = self.keys.copy(), singletons.without_zeros()
        _substitute(singletons.codes[:, ::-1].copy(), singletons.levels[::-1].copy(), keys[:, None])
        return keys


@kernel
def _mark(codes: Indices, is_used: Mask) -> None:
    for factor in codes:
        for level in factor:
            is_used[level] = True


@kernel
def components(first: Indices, second: Indices, n_levels: int) -> Indices:
    """For each level, the highest that it is connected to by rows of these two factors: union-find."""
    parent = np.arange(n_levels)
    for row in range(len(first)):
        a, b = _root(parent, first[row]), _root(parent, second[row])
        parent[min(a, b)] = max(a, b)
    for level in range(n_levels - 1, -1, -1):
        parent[level] = parent[parent[level]]
    return parent


@kernel
def _root(parent: Indices, level: int) -> int:
    while parent[level] != level:
        parent[level] = parent[parent[level]]
        level = parent[level]
    return level


def _eliminated(codes: Indices, n_levels: int, rng: np.random.Generator) -> tuple[int, Indices] | None:
    """The rank and a random null vector, unless that is too much work.

    Most levels follow from some row, given a few free ones. Random values for those make trial vectors, and
    each further row that is independent uses one up.
    """
    rows, levels, free = _triangular(codes, n_levels)
    pivots, n_trials = codes.take(rows, axis=1), 4
    while n_trials == 4 or n_trials * n_levels <= min(MOST_VALUES, MOST_WORK / n_trials):
        checkpoint()
        trials = np.zeros((n_levels, n_trials), np.int64)
        trials[free] = rng.integers(PRIME, size=(len(free), n_trials))
        _substitute(pivots, levels, trials)
        if left := _constrain(codes, trials):
            return len(rows) + n_trials - left, trials[:, 0]
        n_trials *= 4
    return None


@kernel
def _triangular(codes: Indices, n_levels: int) -> tuple[Indices, Indices, Indices]:
    """Rows that each have one level that the earlier rows lack; those levels; and the ones left free."""
    n_factors, n_rows = codes.shape
    entries, bounds = sorted_rows(codes.ravel(), n_levels)
    n_unknown, is_known = np.full(n_rows, n_factors, np.int16), np.zeros(n_levels, np.bool_)
    order, row_of = np.empty(n_levels, np.int64), np.full(n_levels, -1)
    near = np.empty(n_rows, codes.dtype)  # rows with two unknown levels, where freeing one gives the other
    count, n_near, next_near, next_row = 0, 0, 0, 0
    for done in range(np.count_nonzero(np.diff(bounds))):
        if done == count:
            next_near = _first_unknown(near[:n_near], next_near, n_unknown)
            while next_near == n_near and n_unknown[next_row] == 0:
                next_row += 1
            order[count] = _last_unknown(codes, near[next_near] if next_near < n_near else next_row, is_known)
            is_known[order[count]] = True
            count += 1
        own = entries[bounds[order[done]] : bounds[order[done] + 1]]
        for row in own - own[0] // n_rows * n_rows:
            n_unknown[row] -= 1
            if n_unknown[row] == 2:
                near[n_near] = row
                n_near += 1
            elif n_unknown[row] == 1:
                level = _last_unknown(codes, row, is_known)
                if level >= 0:
                    is_known[level], order[count], row_of[count] = True, level, row
                    count += 1
    follows = row_of[:count] >= 0
    return row_of[:count][follows], order[:count][follows], order[:count][~follows]


@kernel
def _first_unknown(rows: Indices, start: int, n_unknown: Indices) -> int:
    """The place of the next of these rows that has an unknown level."""
    for place in range(start, len(rows)):
        if n_unknown[rows[place]]:
            return place
    return len(rows)


@kernel
def _last_unknown(codes: Indices, row: int, is_known: Mask) -> int:
    for factor in range(len(codes) - 1, -1, -1):
        if not is_known[codes[factor, row]]:
            return int(codes[factor, row])
    return -1


@kernel
def _substitute(codes: Indices, levels: Indices, vectors: Matrix) -> None:
    """Make each row in turn add to zero, by the value of one of its levels."""
    for row, own in enumerate(levels):
        for k in range(vectors.shape[1]):
            vectors[own, k] = (vectors[own, k] - _total(codes, row, vectors, k)) % PRIME


@kernel
def _total(codes: Indices, row: int, vectors: Matrix, k: int) -> int:
    total = 0
    for factor in range(len(codes)):
        total += vectors[codes[factor, row], k]
    return int(total % PRIME)


@kernel
def _constrain(codes: Indices, trials: Matrix) -> int:
    """Combine the trials until the first few add to zero in every row. Returns how many those are."""
    left = trials.shape[1]
    for row in range(codes.shape[1]):
        # Each is random, so where the last adds to zero, so do the rest.
        pivot = _total(codes, row, trials, left - 1) if left else 0
        if pivot:
            left -= 1
            totals = [_total(codes, row, trials, k) for k in range(left)]
            for values in trials:
                for k in range(left):
                    values[k] = (values[k] * pivot - values[left] * totals[k]) % PRIME
    return int(left)
