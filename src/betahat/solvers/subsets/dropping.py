"""Branch and bound down the column-dropping tree (Gatu and Kontoghiorghes, 2006), on the inverse Gram matrix.

A node is a list of terms: some fixed, then the free ones, dearest to drop first (Hofmann, Gatu and
Kontoghiorghes, 2007). Its child at a position drops that term and fixes all before it, so that every
subset occurs once. With b the coefficients and H the inverse Gram matrix, dropping a set S raises the RSS
by b_S' inv(H_SS) b_S, and the child's H is a Schur complement. Two bounds prune before that is formed:

- S costs at least as much as its dearest term alone.
- S costs at least |b_S|^2 / ceiling, if no eigenvalue of H is above the ceiling. Schur complements and
  principal blocks inherit a ceiling. This bound adds up over terms, so it is strong where many must go.
"""

import math

import numpy as np
from numpy.typing import NDArray

from betahat.core.arrays import Indices, Mask, Matrix, Vector
from betahat.solvers.compile import kernel
from betahat.solvers.subsets.design import TIE

Table = NDArray[np.void]

# The children still to visit are those from position `next` down to `first`; only the sizes from
# `smallest` to `largest` may still hold a record.
NODE = np.dtype(
    [("rss", float)] + [(name, np.intp) for name in ("size", "first", "next", "smallest", "largest")]
)
# A term in a node. It has `width` rows of H from `row` on. Dropping it alone raises the RSS by `cost`, and
# with others by `share` or more; it and all after it together cost `tail` or more.
PLACE = np.dtype(
    [(name, np.intp) for name in ("term", "row", "width")]
    + [(name, float) for name in ("cost", "share", "tail")]
)


@kernel
def _lower_bound(places: Table, node: int, rss: float, n_terms: int, position: int, size: int) -> float:
    """No subset of this size in the child at `position` has a lower RSS."""
    place = places[node, position]
    together = place["share"] + (places[node, size + 1]["tail"] if size + 1 < n_terms else 0.0)
    return rss + (together if together > place["cost"] else place["cost"])  # type: ignore[no-any-return]


@kernel
def _earliest_is_earlier(
    places: Table, node: int, n_terms: int, position: int, size: int, chosen: Mask, marks: Indices
) -> bool:
    """Whether the earliest subset of this size in the child at `position` comes before the record."""
    absent, free, fixed = 0, 1, 2
    for term in range(len(marks)):
        marks[term] = absent
    for other in range(n_terms):
        if other != position:
            marks[places[node, other]["term"]] = fixed if other < position else free
    room = size - position
    for term in range(len(marks)):
        taken = marks[term] == fixed
        if marks[term] == free and room > 0:
            taken, room = True, room - 1
        if taken != chosen[size, term]:
            return bool(taken)
    return False


@kernel(reorder=True)
def _eliminate(
    inverse: Matrix,
    coef: Matrix,
    node: int,
    start: int,
    width: int,
    end: int,
    pivots: Matrix,
    updated: Vector,
) -> None:
    """Drop the rows from `start`: later coefficients become `updated`, and H falls by pivots' pivots."""
    for row in range(np.uintp(start), np.uintp(end)):
        updated[row] = coef[node, row]
    for step in range(width):
        pivot = start + step
        for row in range(np.uintp(pivot), np.uintp(end)):
            pivots[step, row] = inverse[node, pivot, row]
        for earlier in range(step):
            weight = pivots[earlier, pivot]
            for row in range(np.uintp(pivot), np.uintp(end)):
                pivots[step, row] -= weight * pivots[earlier, row]
        scale = 1.0 / math.sqrt(pivots[step, pivot])
        weight = updated[pivot] * scale
        for row in range(np.uintp(pivot), np.uintp(end)):
            pivots[step, row] *= scale
            updated[row] -= weight * pivots[step, row]


@kernel(reorder=True)
def _complement(inverse: Matrix, node: int, pivots: Matrix, n_pivots: int, row: int, column: int) -> float:
    """One entry of the child's H, of which the parent holds the upper triangle."""
    low, high = (np.uintp(row), np.uintp(column)) if row < column else (np.uintp(column), np.uintp(row))
    entry: float = inverse[node, low, high] - pivots[0, low] * pivots[0, high]
    for step in range(1, n_pivots):
        entry -= pivots[step, low] * pivots[step, high]
    return entry


@kernel(reorder=True)
def _block_cost(block: Matrix, width: int) -> float:
    """b' inv(H) b, where `block` is the upper triangle of H with b beside it."""
    cost = 0.0
    for pivot in range(width):
        cost += block[pivot, width] * block[pivot, width] / block[pivot, pivot]
        for row in range(pivot + 1, width):
            weight = block[pivot, row] / block[pivot, pivot]
            for column in range(row, width + 1):
                block[row, column] -= weight * block[pivot, column]
    return cost


@kernel(reorder=True)
def walk(
    nodes: Table,
    places: Table,
    inverse: Matrix,
    coef: Matrix,
    stack: Indices,
    depth: int,
    chosen: Mask,
    length: Vector,
    limits: Matrix,
    floor: float,
    pivots: Matrix,
    block: Matrix,
    updated: Vector,
    indices: Indices,
    allowance: float,
) -> tuple[int, float]:
    """Search depth first until the allowance is spent. Returns the depth, -1 at the end, and the work done.

    `stack[d]` is the row of the node arrays that is in use at depth d. H is scaled to a ceiling of one.
    An RSS under `limits[0]` beats the record of its size, and one up to `limits[1]` ties it.
    """
    work = 0.0
    while depth >= 0 and work < allowance:
        node, child = stack[depth], stack[depth + 1]
        parent = nodes[node]
        position, n_terms = parent["next"], parent["size"]
        if position < parent["first"]:
            depth -= 1
            continue
        parent["next"] -= 1

        smallest, largest = n_terms, -1
        for size in range(max(position, parent["smallest"]), parent["largest"] + 1):
            bound = _lower_bound(places, node, parent["rss"], n_terms, position, size)
            if bound <= limits[1, size] and (
                bound < limits[0, size]
                or _earliest_is_earlier(
                    places, node, n_terms, position, size, chosen, indices[: chosen.shape[1]]
                )
            ):
                smallest, largest = min(smallest, size), size
        work += 40.0 + 8.0 * (parent["largest"] - parent["smallest"])
        dropped = places[node, position]
        rss, size = parent["rss"] + dropped["cost"], n_terms - 1
        if largest == size:
            for term in range(chosen.shape[1]):
                chosen[size, term] = False
            for other in range(n_terms):
                if other != position:
                    chosen[size, places[node, other]["term"]] = True
            length[size] = math.sqrt(rss)
            limits[0, size] = max(length[size] * (1 - TIE) - floor, 0.0) ** 2
            limits[1, size] = (length[size] * (1 + TIE) + floor) ** 2
            largest -= 1
        if smallest > largest:
            continue

        n_pivots, end = dropped["width"], places[node, size]["row"] + places[node, size]["width"]
        _eliminate(inverse, coef, node, dropped["row"], n_pivots, end, pivots, updated)
        for other in range(position, size):
            start, width = places[node, other + 1]["row"], places[node, other + 1]["width"]
            share = updated[start] * updated[start]
            if width == 1:
                cost = share / _complement(inverse, node, pivots, n_pivots, start, start)
            else:
                share = 0.0
                for row in range(width):
                    share += updated[start + row] * updated[start + row]
                    block[row, width] = updated[start + row]
                    for column in range(row, width):
                        block[row, column] = _complement(
                            inverse, node, pivots, n_pivots, start + row, start + column
                        )
                cost = _block_cost(block, width)
            slot = other
            while slot > position and places[child, slot - 1]["cost"] < cost:
                places[child, slot] = places[child, slot - 1]
                slot -= 1
            place = places[child, slot]
            place["term"], place["row"], place["width"] = places[node, other + 1]["term"], start, width
            place["cost"], place["share"] = cost, share
        least, tail = np.inf, 0.0
        for other in range(position, size):
            least = min(least, places[child, other]["share"])
            places[child, other]["tail"] = least
        for other in range(size - 1, position - 1, -1):
            tail += places[child, other]["tail"]
            places[child, other]["tail"] = tail
        work += 200.0 + 80.0 * (size - position) * n_pivots

        first = size
        for other in range(position, largest + 1):
            for target in range(max(other, smallest), largest + 1):
                if _lower_bound(places, child, rss, size, other, target) <= limits[1, target]:
                    first = other
                    break
            if first < size:
                break
        if first == size:
            continue

        n_rows = 0
        for other in range(position):
            places[child, other]["term"] = places[node, other]["term"]
        for other in range(first, size):
            place = places[child, other]
            start, place["row"] = place["row"], n_rows
            for row in range(start, start + place["width"]):
                indices[n_rows], coef[child, n_rows] = row, updated[row]
                n_rows += 1
        for row in range(n_rows):
            for column in range(np.uintp(row), np.uintp(n_rows)):
                inverse[child, row, column] = _complement(
                    inverse, node, pivots, n_pivots, indices[row], indices[column]
                )
        work += 4.0 * n_rows * n_rows * n_pivots
        made = nodes[child]
        made["rss"], made["size"], made["first"], made["next"] = rss, size, first, largest
        made["smallest"], made["largest"] = smallest, largest
        if position == parent["first"]:  # the last child takes its parent's place
            stack[depth], stack[depth + 1] = child, node
        else:
            depth += 1
    return depth, work
