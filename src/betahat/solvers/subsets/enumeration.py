"""Every subset up to some size, by modified Gram-Schmidt down a forward tree.

Each subset extends its parent by one later term (the lexicographic order of Furnival and Wilson, 1974).
No bound prunes it, so the most it can cost is known, and no conditioning is too bad: modified Gram-Schmidt
gives stable residuals (Bjorck, 1967). It serves few terms, and small subsets of many.
"""

import math

import numpy as np

from betahat.core.arrays import Indices, Matrix
from betahat.core.compile import kernel
from betahat.core.threads import checkpoint, parallel_map
from betahat.solvers.subsets.design import TIE, Records, TermColumns
from betahat.solvers.subsets.model import SLICE

# Large trees are dealt out by their first term to this many lanes, however many threads there are.
LANES = 16
WORTH_LANES = 2e7
# The bookkeeping for one column of one subset, in operations.
OVERHEAD = 100.0


def cost_by_size(design: TermColumns, largest: int, limit: float) -> list[float]:
    """The work to enumerate up to size 0, 1, and so on to `largest`, for as long as it is within `limit`."""
    n_columns, dimension = design.columns.shape
    each = (6.0 * dimension + OVERHEAD) * (n_columns / max(design.n_terms, 1)) ** 2
    costs, count = [0.0], 1.0
    for size in range(1, largest + 1):
        count *= (design.n_terms - size + 1) / size
        if (cost := costs[-1] + count * each) > limit:
            break
        costs.append(cost)
    return costs


def enumerate_subsets(design: TermColumns, largest: int, cost: float) -> Records:
    """The best subset of each size up to `largest`."""
    starts, (owners, margins) = design.starts(), design.margins.pairs.T.copy()
    needs = (owners.searchsorted(np.arange(design.n_terms + 1)), margins)
    lanes = LANES if cost > WORTH_LANES else 1

    def search_lane(lane: int) -> Records:
        records = Records.empty(np.arange(largest + 1), design.n_terms, design.floor)
        records.length[0] = math.sqrt(design.response.dot(design.response))
        residuals = np.empty((largest + 1, len(design.columns) + 1, len(design.response)))
        errors = np.empty(residuals.shape[:2])
        residuals[0], errors[0] = design.stacked()
        path = np.zeros(largest + 1, dtype=np.intp)
        path[0], depth = lane, 0 if largest else -1
        while depth >= 0:
            checkpoint()
            depth = _walk(residuals, errors, starts, needs, path, depth, lanes, records)
        return records

    if lanes == 1:
        return search_lane(0)
    records, *others = parallel_map(search_lane, range(lanes), cost / lanes)
    for other in others:
        records.merge(other)
    return records


@kernel(reorder=True)
def _walk(
    residuals: Matrix,
    errors: Matrix,
    starts: Indices,
    needs: tuple[Indices, Indices],
    path: Indices,
    depth: int,
    stride: int,
    records: Records,
) -> int:
    """Go on from the subset `path[: depth + 1]` for a while, and return the depth reached: -1 at the end.

    `residuals[d]` holds the later columns and the response after regression on the first d terms of the
    path, and `errors[d]` their rounding errors. Subsets come earliest first, so a tie changes nothing.
    `needs` holds where each term's margins start in a list of them all, and that list.
    """
    chosen, length, _, floor = records
    n_terms, largest = len(starts) - 1, len(length) - 1
    response, dimension = residuals.shape[1] - 1, residuals.shape[2]
    (firsts, margins), work = needs, 0.0
    while depth >= 0 and work < SLICE:
        term, size = path[depth], depth + 1
        lacking = 0
        if len(margins) and term < n_terms:
            for pair in range(firsts[term], firsts[term + 1]):
                lacking += 1
                for level in range(depth):
                    lacking -= path[level] == margins[pair]
        if lacking:
            work += OVERHEAD
        elif term < n_terms:
            # No later term will need the residuals of a leaf.
            stop = response if size < largest else starts[term + 1]
            source, start, end = depth, starts[term], starts[term + 1]
            for pivot in range(start, max(end, start + 1)):  # a term without columns passes all on unchanged
                squares = 0.0
                for k in range(dimension):
                    squares += residuals[source, pivot, k] * residuals[source, pivot, k]
                error = errors[source, pivot]
                inverse = 1.0 / squares if pivot < end and squares > error * error else 0.0
                for later in range(min(pivot + 1, end), stop + 1):
                    row = np.uintp(later if later < stop else response)
                    weight = 0.0
                    for k in range(dimension):
                        weight += residuals[source, row, k] * residuals[source, pivot, k]
                    weight *= inverse
                    for k in range(dimension):
                        residuals[size, row, k] = (
                            residuals[source, row, k] - weight * residuals[source, pivot, k]
                        )
                    errors[size, row] = errors[source, row] + abs(weight) * errors[0, pivot]
                source = size
                work += (stop - pivot) * (4.0 * dimension + OVERHEAD)

            squares = 0.0
            for k in range(dimension):
                squares += residuals[size, response, k] * residuals[size, response, k]
            if math.sqrt(squares) < length[size] * (1 - TIE) - floor:
                length[size] = math.sqrt(squares)
                for other in range(n_terms):
                    chosen[size, other] = False
                for level in range(size):
                    chosen[size, path[level]] = True
            if size < largest and term + 1 < n_terms:
                depth, path[size] = size, term + 1
                continue
        else:
            depth -= 1
        if depth >= 0:
            path[depth] += 1 if depth else stride
    return depth
