"""The best subset found so far at each size, which is what a branch-and-bound search prunes by."""

from dataclasses import dataclass

import numpy as np

from betahat.core.arrays import Indices, Mask, Vector
from betahat.solvers.subsets.design import TIE


@dataclass(frozen=True)
class Records:
    """One row for each size from zero up. Of tied subsets, the one with the earliest terms is kept."""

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
