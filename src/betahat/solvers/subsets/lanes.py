"""One dropping tree searched on threads, with the same result and work for every thread count.

A fixed number of lanes each walk a subtree against their own copy of the records. They advance in
synchronous rounds, between which records are merged and idle lanes take work from busy ones.
"""

from dataclasses import dataclass

import numpy as np

from betahat.core.arrays import Indices, Matrix, Vector
from betahat.core.threads import checkpoint, parallel_map
from betahat.solvers.subsets import dropping
from betahat.solvers.subsets.design import TIE, Records

LANES = 16
# The work of a lane in one round grows between these, so that small trees share their records often.
FIRST_ROUND, LONGEST_ROUND = 5e6, 1e8
# Bytes that the stacks of all lanes may reserve. Only the depths that are reached get touched.
MEMORY = 2**30


@dataclass(frozen=True)
class Tree:
    """The subsets that hold all the fixed terms and any of the free ones."""

    fixed: Indices
    free: Indices
    widths: Indices  # of the free terms
    inverse: Matrix  # the free block of the inverse Gram matrix, with no eigenvalue above one
    factored: bool  # whether `inverse` is not that block but rows whose products are
    coef: Vector
    rss: float
    margins: Indices  # rows of a term and one that it needs

    def depth(self, largest: int) -> int:
        """Every level but the last fixes one more term and drops another. Three more serve as workspace."""
        return 4 + min(largest - len(self.fixed), len(self.free) // 2)


class _Lane:
    """A depth-first walk that can be paused."""

    def __init__(self, tree: Tree, records: Records) -> None:
        levels, n_rows = tree.depth(len(records.length) - 1), len(tree.coef) + 1
        n_terms, widest = records.chosen.shape[1], int(tree.widths.max(initial=1))
        self.nodes = np.zeros(levels, dtype=dropping.NODE)
        self.places = np.zeros((levels, n_terms + 1), dtype=dropping.PLACE)
        self.inverse, self.coef = np.empty((levels, n_rows, n_rows)), np.empty((levels, n_rows))
        self.stack, self.depth, self.factored = np.arange(levels), -1, tree.factored
        self.margins = tree.margins
        self.scratch = (
            np.empty(n_rows),
            np.empty(n_rows),
            np.empty((widest, widest + 1)),
            np.empty(max(n_rows, n_terms), dtype=np.intp),
        )

    def plant(self, tree: Tree, largest: int) -> None:
        """Start from a node with one idle term more than the tree, whose only child drops that term."""
        n_fixed, size = len(tree.fixed), len(tree.fixed) + len(tree.free)
        self.nodes[0] = (tree.rss, size + 1, n_fixed, n_fixed, n_fixed, min(largest, size))
        self.places["term"][0, :n_fixed] = tree.fixed
        self.places["width"][0, n_fixed] = 1
        free = self.places[0, n_fixed + 1 : size + 1]
        free["term"], free["width"] = tree.free, tree.widths
        free["row"] = 1 + tree.widths.cumsum() - tree.widths
        self.inverse[0], self.coef[0] = 0.0, 0.0
        self.inverse[0, 0, 0] = 1.0
        self.inverse[0, 1:, 1:], self.coef[0, 1:] = tree.inverse, tree.coef
        self.depth = 0

    def advance(self, records: Records, allowance: float) -> float:
        beats = np.where(records.wanted, np.maximum(records.length * (1 - TIE) - records.floor, 0) ** 2, -1)
        ties = np.where(records.wanted, (records.length * (1 + TIE) + records.floor) ** 2, -1)
        state = (self.nodes, self.places, self.inverse, self.factored, self.coef, self.stack, self.depth)
        self.depth, work = dropping.walk(*state, records, beats, ties, self.margins, self.scratch, allowance)
        return work

    def spare_level(self) -> int | None:
        """The shallowest level with a child to give away that is not this lane's only work."""
        nodes = self.nodes[self.stack[: self.depth + 1]]
        waiting = nodes["next"] - nodes["first"] + 1
        return int((waiting > 0).argmax()) if waiting.sum() > 1 else None

    def take_from(self, other: "_Lane", level: int) -> None:
        """Take over the child that the other lane would have visited last at that level."""
        mine, theirs = self.stack[0], other.stack[level]
        self.nodes[mine], self.places[mine] = other.nodes[theirs], other.places[theirs]
        self.inverse[mine], self.coef[mine] = other.inverse[theirs], other.coef[theirs]
        self.nodes["next"][mine] = self.nodes["first"][mine]
        other.nodes["first"][theirs] += 1
        self.depth = 0


def search_tree(tree: Tree, records: Records, budget: float) -> tuple[bool, float]:
    """Improve the records from a tree. Returns whether it was exhausted within the budget, and the work."""
    largest = len(records.length) - 1
    n_lanes = min(LANES, MEMORY // (8 * tree.depth(largest) * (len(tree.coef) + 1) ** 2))
    if not n_lanes:
        return False, 0.0
    busy, idle = [_Lane(tree, records)], list[_Lane]()
    busy[0].plant(tree, largest)
    work = busy[0].advance(records, min(FIRST_ROUND, budget))
    while work < budget and any(lane.depth >= 0 for lane in busy):
        checkpoint()
        idle += [lane for lane in busy if lane.depth < 0]
        busy = [lane for lane in busy if lane.depth >= 0]
        for donor in busy:  # the list grows, so that those who took work may pass some on
            while len(busy) < n_lanes and (level := donor.spare_level()) is not None:
                busy.append(idle.pop() if idle else _Lane(tree, records))
                busy[-1].take_from(donor, level)
        allowance = min(max(FIRST_ROUND, work / (4 * LANES)), LONGEST_ROUND, (budget - work) / len(busy) + 1)
        work += _run_round(busy, records, allowance)
    return all(lane.depth < 0 for lane in busy), work


def _run_round(lanes: list[_Lane], records: Records, allowance: float) -> float:
    copies = [records.copy() for _ in lanes]
    work = parallel_map(lambda i: lanes[i].advance(copies[i], allowance), range(len(lanes)), allowance)
    for copy in copies:
        records.merge(copy)
    return sum(work)
