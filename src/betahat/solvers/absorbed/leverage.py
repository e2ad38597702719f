"""Each row's leverage, approximately, since the exact figure takes a solve for each level.

With two factors, a cell is a conductor between its two levels, and its leverage is its share of the current.
That is taken as if all the other levels were joined, which makes its odds the sum, over the factors, of the
odds of its share of its level. The result is exact for one factor, and for two it is a lower bound.
"""

import numpy as np

from betahat.core.arrays import Vector, ratio
from betahat.solvers.absorbed.structure import Structure

ROUNDING = 1e-10


def free_shares(structure: Structure, weights: Vector, units: Vector, lengths: Vector) -> Vector:
    """One less the leverage, of a part of each row whose weight is in `units`.

    `lengths` are the rows' squared lengths in the demeaned columns, once those are orthonormal.
    """
    cells, codes = structure.cell_of_row, structure.codes
    own = np.bincount(cells, weights)
    totals = np.bincount(codes.ravel(), np.tile(own, len(codes)))[codes]
    odds = ratio(own, totals - own, np.inf).sum(axis=0)
    shares = ratio(units, own[cells])
    by_factors = 1 - shares * (1 - 1 / (1 + odds))[cells]
    # The columns take a share of the most that the factors can leave, so that the whole stays within one.
    by_columns = 1 - ratio(units * lengths, 1 - ratio(units, totals.min(axis=0)[cells]))
    free = by_factors * by_columns
    return np.where(free > ROUNDING, free, 0.0)
