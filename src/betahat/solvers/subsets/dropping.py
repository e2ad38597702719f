"""Branch and bound down the column-dropping tree (Gatu and Kontoghiorghes, 2006).

A node is a list of terms: some fixed, then the free ones, dearest to drop first (Hofmann, Gatu and
Kontoghiorghes, 2007). Its child at a position drops that term and fixes all before it, so that every
subset occurs once. With b the coefficients and H the inverse Gram matrix, dropping a set S raises the RSS
by b_S' inv(H_SS) b_S, and the child's H is a Schur complement. Two bounds prune before that is formed:

- S costs at least as much as its dearest term alone.
- S costs at least |b_S|^2 once H is scaled so that no eigenvalue is above one, which Schur complements and
  principal blocks inherit. This bound adds up over terms, so it is strong where many must go.

A term that has lost a margin is an orphan. A child that fixes one is pruned, and a node with a free one
has only the child that drops it.

Every array of the search has one row for each node in use. `inverse` holds the upper triangle of H or,
when `factored`, rows whose products are H. That is slower, but does not square the condition number.
"""

import math

import numpy as np
from numpy.typing import NDArray

from betahat.core.arrays import Indices, Mask, Matrix, Vector
from betahat.core.compile import kernel
from betahat.solvers.subsets.design import TIE, ZERO, Records

Table = NDArray[np.void]

# The children still to visit are those from position `next` down to `first`; only the sizes from
# `smallest` to `largest` may still hold a record.
NODE = np.dtype(
    [("rss", float)] + [(name, np.intp) for name in ("size", "first", "next", "smallest", "largest")]
)
# A term in a node. It has `width` rows of H from `row` on. Dropping it alone raises the RSS by `cost`, and
# with others by `share` or more; any k later terms add at least the `tail` of the k-th from the end.
PLACE = np.dtype(
    [(name, np.intp) for name in ("term", "row", "width")]
    + [(name, float) for name in ("cost", "share", "tail")]
)
# What the bookkeeping takes, in operations: for a size tested, a child tested, a term ranked, an entry of H.
SIZE_WORK, CHILD_WORK, TERM_WORK, ENTRY_WORK = 10.0, 100.0, 100.0, 10.0


@kernel
def _lower_bound(places: Table, node: int, n_terms: int, position: int, size: int) -> float:
    """The least rise in RSS from a node to a subset of this size under its child at `position`."""
    place = places[node, position]
    together = place["share"] + (places[node, size + 1]["tail"] if size + 1 < n_terms else 0.0)
    return float(max(together, place["cost"]))


@kernel
def _holds_earlier(
    places: Table, node: int, n_terms: int, position: int, size: int, chosen: Mask, marks: Indices
) -> bool:
    """Whether the earliest subset of this size under the child at `position` comes before the record."""
    absent, free, fixed = 0, 1, 2
    for term in range(chosen.shape[1]):
        marks[term] = absent
    for other in range(n_terms):
        if other != position:
            marks[places[node, other]["term"]] = fixed if other < position else free
    room = size - position
    for term in range(chosen.shape[1]):
        taken = marks[term] == fixed
        if marks[term] == free and room > 0:
            taken, room = True, room - 1
        if taken != chosen[size, term]:
            return bool(taken)
    return False


@kernel
def _first_orphan(
    places: Table, node: int, n_terms: int, position: int, n_all: int, margins: Indices, marks: Indices
) -> int:
    """The first position of a term that lacks a margin in the child at `position`, or else `n_terms`."""
    first = n_terms
    for term in range(n_all):
        marks[term] = n_terms
    for other in range(n_terms):
        if other != position:
            marks[places[node, other]["term"]] = other
    for pair in range(len(margins)):
        if marks[margins[pair, 1]] == n_terms:
            first = min(first, marks[margins[pair, 0]])
    return first


@kernel
def _bring_forward(places: Table, node: int, start: int, end: int, term: int) -> None:
    """Swap a term into the first of the places from `start` up to `end`, by way of the unused one there."""
    for position in range(start + 1, end):
        if places[node, position]["term"] == term:
            places[node, end] = places[node, position]
            places[node, position] = places[node, start]
            places[node, start] = places[node, end]


@kernel(reorder=True)
def _eliminate(
    inverse: Matrix, coef: Matrix, node: int, start: int, width: int, end: int, pivot: Vector, updated: Vector
) -> int:
    """Drop `width` rows from `start`. The later coefficients become `updated`.

    The new H is left unformed: it is inverse[returned index] less the outer product of `pivot`.
    """
    source, spare = node, len(inverse) - 1
    for row in range(np.uintp(start), np.uintp(end)):  # unsigned indices need no check for wrapping round
        updated[row] = coef[node, row]
    for dropped in range(start, start + width):
        if dropped > start:
            for row in range(np.uintp(dropped), np.uintp(end)):
                for column in range(row, np.uintp(end)):
                    inverse[spare, row, column] = inverse[source, row, column] - pivot[row] * pivot[column]
            source = spare
        scale = 1.0 / math.sqrt(inverse[source, dropped, dropped])
        weight = updated[dropped] * scale
        for row in range(np.uintp(dropped), np.uintp(end)):
            pivot[row] = scale * inverse[source, dropped, row]
            updated[row] -= weight * pivot[row]
    return source


@kernel(reorder=True)
def _complement(inverse: Matrix, source: int, pivot: Vector, row: int, column: int) -> float:
    """One entry of the unformed H."""
    low, high = np.uintp(min(row, column)), np.uintp(max(row, column))
    return float(inverse[source, low, high] - pivot[low] * pivot[high])


@kernel(reorder=True)
def _product(inverse: Matrix, source: int, row: int, column: int) -> float:
    """One entry of a factored H."""
    total = 0.0
    for k in range(inverse.shape[2]):
        total += inverse[source, row, k] * inverse[source, column, k]
    return total


@kernel(reorder=True)
def _eliminate_factored(
    inverse: Matrix, coef: Matrix, node: int, start: int, width: int, end: int, updated: Vector
) -> int:
    """The same drop by modified Gram-Schmidt. The new factor is inverse[returned index]."""
    source, spare = node, len(inverse) - 1
    for row in range(start, end):
        updated[row] = coef[node, row]
    for dropped in range(start, start + width):
        scale = 1.0 / _product(inverse, source, dropped, dropped)
        for row in range(dropped + 1, end):
            weight = scale * _product(inverse, source, dropped, row)
            updated[row] -= weight * updated[dropped]
            for k in range(inverse.shape[2]):
                inverse[spare, row, k] = inverse[source, row, k] - weight * inverse[source, dropped, k]
        source = spare
    return source


@kernel(reorder=True)
def _block_cost(block: Matrix, width: int) -> float:
    """b' inv(H) b by Gaussian elimination, where `block` is the upper triangle of H with b beside it."""
    cost = 0.0
    for step in range(width):
        cost += block[step, width] * block[step, width] / block[step, step]
        for row in range(step + 1, width):
            weight = block[step, row] / block[step, step]
            for column in range(row, width + 1):
                block[row, column] -= weight * block[step, column]
    return cost


@kernel
def _insert(places: Table, node: int, start: int, end: int, cost: float) -> int:
    """Open a gap for a cost among the descending places from `start` up to `end`, and return it."""
    while end > start and places[node, end - 1]["cost"] < cost:
        places[node, end] = places[node, end - 1]
        end -= 1
    return end


@kernel
def _sum_tails(places: Table, node: int, start: int, end: int) -> None:
    """Sum shares from the end, each first lowered to the least before it, which spares a second sort."""
    least, tail = np.inf, 0.0
    for position in range(start, end):
        least = min(least, places[node, position]["share"])
        places[node, position]["tail"] = least
    for position in range(end - 1, start - 1, -1):
        tail += places[node, position]["tail"]
        places[node, position]["tail"] = tail


@kernel
def _skip_hopeless_children(nodes: Table, places: Table, node: int, ties: Vector) -> None:
    """Advance `first` to a child that may reach a record. The terms before it need no rows of H."""
    made = nodes[node]
    while made["first"] <= made["next"]:
        for size in range(max(made["first"], made["smallest"]), made["largest"] + 1):
            if made["rss"] + _lower_bound(places, node, made["size"], made["first"], size) <= ties[size]:
                return
        made["first"] += 1


@kernel(reorder=True)
def _form(
    inverse: Matrix, factored: bool, source: int, pivot: Vector, rows: Indices, n_rows: int, child: int
) -> None:
    """Store the H that an elimination left, on the given rows."""
    for row in range(n_rows):
        if factored:
            for k in range(inverse.shape[2]):
                inverse[child, row, k] = inverse[source, rows[row], k]
        else:
            for column in range(np.uintp(row), np.uintp(n_rows)):
                inverse[child, row, column] = _complement(inverse, source, pivot, rows[row], rows[column])


@kernel(reorder=True)
def walk(
    nodes: Table,
    places: Table,
    inverse: Matrix,
    factored: bool,
    coef: Matrix,
    stack: Indices,
    depth: int,
    records: Records,
    beats: Vector,
    ties: Vector,
    margins: Indices,
    scratch: tuple[Vector, Vector, Matrix, Indices],
    allowance: float,
) -> tuple[int, float]:
    """Search depth first until the allowance is spent. Returns the depth, -1 at the end, and the work done.

    `stack[d]` is the node at depth d. An RSS under `beats[size]` beats the record, and one up to
    `ties[size]` ties it.
    """
    chosen, length, _, floor = records
    (pivot, updated, block, indices), work = scratch, 0.0
    while depth >= 0 and work < allowance:
        node, child = stack[depth], stack[depth + 1]
        parent, made = nodes[node], nodes[child]
        position, n_terms = parent["next"], parent["size"]
        if position < parent["first"]:
            depth -= 1
            continue
        parent["next"] -= 1

        # Find the sizes at which the child may hold a record. At its own size, the bound is its RSS.
        smallest, largest = n_terms, -1
        for size in range(max(position, parent["smallest"]), parent["largest"] + 1):
            bound = parent["rss"] + _lower_bound(places, node, n_terms, position, size)
            if bound <= ties[size] and (
                bound < beats[size] or _holds_earlier(places, node, n_terms, position, size, chosen, indices)
            ):
                smallest, largest = min(smallest, size), size
        work += CHILD_WORK + SIZE_WORK * (parent["largest"] - parent["smallest"])
        dropped = places[node, position]
        rss, size = parent["rss"] + dropped["cost"], n_terms - 1
        orphan = n_terms
        if len(margins) and smallest <= largest:
            orphan = _first_orphan(places, node, n_terms, position, chosen.shape[1], margins, indices)
            work += SIZE_WORK * (n_terms + len(margins)) / 2
            if orphan < position:
                continue
            if orphan < n_terms:
                largest = min(largest, size - 1)
        if largest == size:
            for term in range(chosen.shape[1]):
                chosen[size, term] = False
            for other in range(n_terms):
                if other != position:
                    chosen[size, places[node, other]["term"]] = True
            length[size] = math.sqrt(rss)
            below, above = length[size] * (1 - TIE) - floor, length[size] * (1 + TIE) + floor
            beats[size], ties[size] = below * abs(below), above * above
            largest -= 1
        if smallest > largest:
            continue

        # Rank the child's free terms, which for now point at their rows in the parent.
        start, width = dropped["row"], dropped["width"]
        end = places[node, size]["row"] + places[node, size]["width"]
        if factored:
            source = _eliminate_factored(inverse, coef, node, start, width, end, updated)
            work += width * (end - start) * (TERM_WORK + 6.0 * inverse.shape[2])
        else:
            source = _eliminate(inverse, coef, node, start, width, end, pivot, updated)
            work += (width - 1) * (end - start) * (end - start)
        for other in range(position, size):
            later = places[node, other + 1]
            start, width = later["row"], later["width"]
            if width == 1 and not factored:
                share = updated[start] * updated[start]
                cost = share / _complement(inverse, source, pivot, start, start)
            else:
                share = 0.0
                for row in range(start, start + width):
                    share += updated[row] * updated[row]
                    block[row - start, width] = updated[row]
                    for column in range(row, start + width):
                        block[row - start, column - start] = (
                            _product(inverse, source, row, column)
                            if factored
                            else _complement(inverse, source, pivot, row, column)
                        )
                cost = _block_cost(block, width)
                work += ENTRY_WORK * width * width * (1 + width / 8)
            place = places[child, _insert(places, child, position, other, cost)]
            place["term"], place["row"], place["width"] = later["term"], start, width
            place["cost"], place["share"] = cost, share
        last = largest
        if orphan < n_terms:
            _bring_forward(places, child, position, size, places[node, orphan]["term"])
            last = position
        _sum_tails(places, child, position, size)
        work += TERM_WORK * (n_terms - position)
        made["rss"], made["size"], made["first"], made["next"] = rss, size, position, last
        made["smallest"], made["largest"] = smallest, largest
        _skip_hopeless_children(nodes, places, child, ties)
        if made["first"] > made["next"]:
            continue

        # Form the child's H, in its own order.
        n_rows = ZERO
        for other in range(position):
            places[child, other]["term"] = places[node, other]["term"]
        for other in range(made["first"], size):
            place = places[child, other]
            start, place["row"] = place["row"], n_rows
            for row in range(start, start + place["width"]):
                indices[n_rows], coef[child, n_rows] = row, updated[row]
                n_rows += 1
        _form(inverse, factored, source, pivot, indices, n_rows, child)
        work += ENTRY_WORK * n_rows * n_rows / 2
        if position == parent["first"]:  # the last child takes its parent's place
            stack[depth], stack[depth + 1] = child, node
        else:
            depth += 1
    return depth, work
