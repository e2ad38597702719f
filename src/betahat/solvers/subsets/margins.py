"""Marginality: a model holds an interaction only together with its margins (Nelder, 1977).

Otherwise the span of its columns, and so its fit, would depend on reference levels and contrasts.
"""

from dataclasses import dataclass

import numpy as np

from betahat.core.arrays import Indices, Mask


@dataclass(frozen=True)
class Margins:
    """Each method takes a subset of the terms, and most give another."""

    pairs: Indices  # rows of a term and an earlier one that it needs, in order

    def __bool__(self) -> bool:
        return len(self.pairs) > 0

    def of(self, terms: Mask) -> Mask:
        """The terms that one of these needs."""
        return np.bincount(self.pairs[terms[self.pairs[:, 0]], 1], minlength=len(terms)) > 0

    def needing(self, terms: Mask) -> Mask:
        """The terms that need one of these."""
        return np.bincount(self.pairs[terms[self.pairs[:, 1]], 0], minlength=len(terms)) > 0

    def completed(self, terms: Mask) -> Mask:
        """The smallest model that holds these terms."""
        while self and (lacking := self.of(terms) & ~terms).any():
            terms = terms | lacking
        return terms

    def pruned(self, terms: Mask) -> Mask:
        """The largest model within these terms."""
        while self and (orphans := self.needing(~terms) & terms).any():
            terms = terms & ~orphans
        return terms

    def only(self, kept: Mask) -> "Margins":
        """Among some terms, numbered afresh."""
        return Margins((kept.cumsum() - 1)[self.pairs[kept[self.pairs].all(axis=1)]]) if self else self


NO_MARGINS = Margins(np.zeros((0, 2), dtype=np.intp))
