"""What every subset search takes, keeps and gives: columns in terms, records, and a fit for each size."""

from dataclasses import dataclass
from typing import NamedTuple, cast

import numpy as np

from betahat.core.arrays import Indices, Mask, Matrix, Vector
from betahat.sample.problem import Root
from betahat.solvers.subsets.margins import Margins

# Two lengths are tied when they differ by less than TIE of either, plus ROUNDING of the response's length.
TIE = 5e-10
ROUNDING = 1e-12
# Kernels start their counts from this: a literal zero would compile every callee a second time.
ZERO = cast(int, np.intp(0))


@dataclass(frozen=True)
class Subsets:
    """The chosen terms and their least-squares fit, one row for each size."""

    coef: Matrix  # sizes x columns
    chosen: Mask  # sizes x terms
    rss: Vector  # less the remainder of the root, which no column can explain
    work: float  # roughly floating-point operations; the same on every run
    certified: bool = True  # false when a search for the best subsets ended before it had proved them all


@dataclass(frozen=True)
class TermColumns:
    """Columns that enter and leave in terms, and the response that they explain."""

    columns: Matrix  # one column a row, in any memory order
    response: Vector
    noise: Vector  # the length of each column's rounding error
    terms: Indices  # the term of each column, ascending
    n_terms: int
    floor: float  # the length of the response's rounding error
    margins: Margins

    @classmethod
    def of(cls, root: Root, terms: Indices, n_terms: int, margins: Margins) -> "TermColumns":
        floor = ROUNDING * float(root.response.dot(root.response) + root.remainder) ** 0.5
        return cls(root.columns.T, root.response, root.noise, terms, n_terms, floor, margins)

    def starts(self) -> Indices:
        """Term t owns the columns from starts[t] up to starts[t + 1]."""
        return self.terms.searchsorted(np.arange(self.n_terms + 1))

    def stacked(self) -> tuple[Matrix, Vector]:
        """A contiguous copy of the columns, one a row, with the response last; and the noise of each row.

        No residual of the response is taken for rounding.
        """
        vectors, noise = np.empty((len(self.noise) + 1, len(self.response))), np.zeros(len(self.noise) + 1)
        vectors[:-1], vectors[-1], noise[:-1] = self.columns, self.response, self.noise
        return vectors, noise

    def only(self, kept: Mask) -> "TermColumns":
        """The design of some terms, numbered afresh."""
        columns = kept[self.terms]
        terms = (kept.cumsum() - 1)[self.terms[columns]]
        n_terms, margins = int(np.count_nonzero(kept)), self.margins.only(kept)
        return TermColumns(
            self.columns[columns], self.response, self.noise[columns], terms, n_terms, self.floor, margins
        )


class Records(NamedTuple):
    """The best subset found so far at each size from zero up. Of tied ones, the earliest terms win."""

    chosen: Mask
    length: Vector  # of the residual
    wanted: Mask  # the sizes that are still to be searched
    floor: float

    @classmethod
    def empty(cls, sizes: Indices, n_terms: int, floor: float) -> "Records":
        wanted = np.zeros(sizes[-1] + 1, dtype=bool)
        wanted[sizes] = True
        return cls(np.zeros((len(wanted), n_terms), dtype=bool), np.full(len(wanted), np.inf), wanted, floor)

    def copy(self) -> "Records":
        return Records(self.chosen.copy(), self.length.copy(), self.wanted, self.floor)

    def offer(self, sizes: Indices, chosen: Mask, length: Vector) -> None:
        """Keep those of some subsets, of different sizes, that beat the record or tie it and are earlier."""
        first_difference = (chosen != self.chosen[sizes]).argmax(axis=1)
        earlier = chosen[np.arange(len(sizes)), first_difference]
        record = self.length[sizes]
        limit = np.where(earlier, record * (1 + TIE) + self.floor, record * (1 - TIE) - self.floor)
        better = (length <= limit) & (length < np.inf)
        self.chosen[sizes[better]], self.length[sizes[better]] = chosen[better], length[better]

    def merge(self, other: "Records") -> None:
        """Take in what another search found, which may have stopped at a smaller size."""
        self.offer(np.arange(len(other.length)), other.chosen, other.length)


def padded(chosen: Mask, size: int) -> Mask:
    """A subset made up to `size` with the earliest terms that it lacks, which puts margins first."""
    return np.asarray(chosen | ((~chosen).cumsum() <= size - np.count_nonzero(chosen)))
