"""What the codes alone decide, whatever the weights: which rows share all their levels."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from betahat.core.arrays import Indices
from betahat.core.compile import kernel
from betahat.core.lazy import lazy

Codes = tuple[Indices, ...]  # by factor


class Movers(NamedTuple):
    """The cells of those levels of the largest factor that have several, as a worker who changes firm has."""

    levels: Indices  # of the other factors
    bounds: Indices
    codes: Codes  # of the other factors, as places in `levels`
    cells: Indices


@dataclass(frozen=True)
class Structure:
    """A cell is the rows with one combination of levels. Cells are in order of the largest factor."""

    starts: Indices
    largest: int
    cell_of_row: Indices
    codes: Indices  # factors x cells
    bounds: Indices  # where the cells of each level of the largest factor begin

    @classmethod
    def of(cls, codes: Indices, starts: Indices) -> "Structure":
        sizes = np.diff(starts)
        largest, *others = np.argsort(-sizes, kind="stable").tolist()
        cell_of_row, n_cells = codes[largest], int(starts[-1])
        for factor in others or [largest]:
            cell_of_row, examples = _split(cell_of_row, n_cells, codes[factor], int(starts[-1]))
            n_cells = len(examples)
        of_cells = codes.take(examples, axis=1)
        counts = np.bincount(of_cells[largest] - starts[largest], minlength=sizes[largest])
        return cls(starts, largest, cell_of_row, of_cells, np.append(0, counts.cumsum()))

    @property
    def n_levels(self) -> int:
        return int(self.starts[-1])

    @lazy
    def movers(self) -> Movers:
        first, last = self.starts[self.largest : self.largest + 2].tolist()
        others = np.delete(self.codes, self.largest, axis=0)
        others[self.largest :] -= last - first
        lengths = np.diff(self.bounds)
        cells = np.repeat(lengths > 1, lengths).nonzero()[0]
        # Unsigned indices need no test for wrapping, and a tuple's length is known to the compiler.
        bounds = np.append(0, lengths[lengths > 1].cumsum()).astype(np.uint64)
        codes = tuple(others.take(cells, axis=1).astype(np.uint32))
        return Movers(np.r_[:first, last : self.n_levels], bounds, codes, cells.astype(np.uint32))


@kernel
def sorted_rows(codes: Indices, n_levels: int) -> tuple[Indices, Indices]:
    """The rows in order of level, and where those of each level begin: a counting sort."""
    bounds = np.zeros(n_levels + 2, np.int64)
    for level in codes:
        bounds[level + 2] += 1
    bounds = np.cumsum(bounds)
    rows = np.empty(len(codes), codes.dtype)
    for row, level in enumerate(codes):
        rows[bounds[level + 1]] = row
        bounds[level + 1] += 1
    return rows, bounds[:-1]


@kernel
def _split(cells: Indices, n_cells: int, codes: Indices, n_levels: int) -> tuple[Indices, Indices]:
    """Divide cells by another factor, keeping their order. Returns each row's new cell, and a row of each."""
    rows, bounds = sorted_rows(cells, n_cells)
    in_order = codes[rows]
    parts, examples = np.empty_like(cells), np.empty(len(cells) + 1, cells.dtype)
    latest, count = np.full(n_levels, -1, cells.dtype), 0
    for cell in range(n_cells):
        first = count
        for place in range(bounds[cell], bounds[cell + 1]):
            level = in_order[place]
            is_new = latest[level] < first  # no branch, since this cannot be foreseen
            latest[level] = count if is_new else latest[level]
            examples[count] = rows[place]
            count += is_new
            in_order[place] = latest[level]
    for place, row in enumerate(rows):
        parts[row] = in_order[place]
    return parts, examples[:count]


@kernel
def is_nested(codes: Indices, n_levels: int, groups: Indices) -> bool:
    """Whether each level of one factor lies within one group."""
    group_of = np.full(n_levels, -1, groups.dtype)
    for row, level in enumerate(codes):
        if group_of[level] < 0:
            group_of[level] = groups[row]
        elif group_of[level] != groups[row]:
            return False
    return True
