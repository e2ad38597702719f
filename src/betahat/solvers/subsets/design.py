"""What every subset search takes and gives: columns grouped into terms, and one fit for each size."""

from dataclasses import dataclass
from typing import cast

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
    """The chosen terms and their least-squares fit, one row for each requested size."""

    coef: Matrix  # sizes x columns
    chosen: Mask  # sizes x terms
    certified: bool  # false when a search for the best subsets ended before it had proved them all
    work: float  # roughly floating-point operations; the same on every run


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

    def stacked(self, out: Matrix | None = None) -> Matrix:
        """A contiguous copy of the columns, one a row, with the response as the last row."""
        vectors = np.empty((len(self.columns) + 1, len(self.response))) if out is None else out
        vectors[:-1], vectors[-1] = self.columns, self.response
        return vectors

    def stacked_noise(self) -> Vector:
        """The noise of each of those rows. No residual of the response is taken for rounding."""
        noise = np.zeros(len(self.noise) + 1)
        noise[:-1] = self.noise
        return noise

    def only(self, kept: Mask) -> "TermColumns":
        """The design of some terms, numbered afresh."""
        columns = kept[self.terms]
        terms = (kept.cumsum() - 1)[self.terms[columns]]
        n_terms, margins = int(np.count_nonzero(kept)), self.margins.only(kept)
        return TermColumns(
            self.columns[columns], self.response, self.noise[columns], terms, n_terms, self.floor, margins
        )


def padded(chosen: Mask, size: int) -> Mask:
    """A subset made up to `size` with the earliest terms that it lacks, which puts margins first."""
    return np.asarray(chosen | ((~chosen).cumsum() <= size - np.count_nonzero(chosen)))
