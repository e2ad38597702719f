"""What aliased columns leave untestable, whichever of them came first and was kept.

Everything follows from the combinations of columns that vanish (Searle, 1971, chapter 5).
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from betahat.core.arrays import Indices, Mask, Matrix, Vector
from betahat.core.errors import counted, listing
from betahat.core.lazy import lazy
from betahat.inference.estimates import Basis
from betahat.sample.problem import Problem
from betahat.sample.rows import Layout

ROUNDING = 1e-7


@dataclass(frozen=True)
class Aliasing:
    basis: Basis
    deviations: Vector  # of the columns; any more are ignored
    layout: Layout

    @property
    def term_of_column(self) -> Indices:
        return self.layout.term_of_column

    @lazy
    def _scales(self) -> Vector:
        deviations = self.deviations[: self.layout.n_columns]
        return np.asarray(deviations + (deviations == 0))

    @lazy
    def _null(self) -> Matrix:
        """The combinations, of standardised columns and with the largest entry one."""
        null = self.basis.aliases * self._scales[:, None]
        null /= np.abs(null).max(axis=0, initial=0.0)
        return np.where(np.abs(null) > ROUNDING, null, 0.0)

    @lazy
    def _involved(self) -> Mask:
        return np.asarray(self._null.any(axis=1))

    @lazy
    def determined_terms(self) -> Indices:
        """Those of which every column is a combination of other terms' columns."""
        suspects = np.setdiff1d(self.term_of_column, self.term_of_column[~self._involved])
        blocks = (self._null[self.term_of_column == term] for term in suspects)
        return suspects[[np.linalg.matrix_rank(block, ROUNDING) == len(block) for block in blocks]]

    def sources(self, term: int) -> Indices:
        """The other terms that share a vanishing combination with one."""
        shared = self._null[:, self._null[self.term_of_column == term].any(axis=0)]
        return np.setdiff1d(self.term_of_column[shared.any(axis=1)], [term])

    @lazy
    def confounded(self) -> Indices:
        """The kept columns whose estimates only stand in for part of another term.

        A term that loses a few columns, as to an empty cell, has only gained reference levels, so it and its
        margins keep their meaning. So do the terms beside one that is left out whole.
        """
        aliased, members = self.basis.aliased, self.layout.members()
        found = np.isin(self.term_of_column, self.determined_terms)
        kept_terms = np.delete(self.term_of_column, aliased)
        for term in np.intersect1d(self.term_of_column[aliased], kept_terms):
            is_margin = np.array([other <= members[term] for other in members])
            shared = self._null[:, self.term_of_column[aliased] == term].any(axis=1)
            found |= shared & ~is_margin[self.term_of_column]
        return np.setdiff1d(found.nonzero()[0], aliased)

    def restrictions(self, tested: Mask, absent: Mask) -> tuple[Matrix, Matrix]:
        """Estimable combinations of the coefficients that vanish once some columns are dropped.

        The second are those of the absent columns, and the first those that dropping the tested ones adds.
        """
        given = self._estimable(absent, np.zeros((0, len(absent))))
        return self._estimable(tested | absent, given) * self._scales, given * self._scales

    def _estimable(self, columns: Mask, beside: Matrix) -> Matrix:
        """A basis of the estimable combinations of these columns that are orthogonal to some others."""
        free, bound = (columns & ~self._involved & ~beside.any(axis=0)).nonzero()[0], columns & self._involved
        constraints = np.vstack([self._null[bound].T, beside[:, bound]])
        _, lengths, directions = np.linalg.svd(constraints[constraints.any(axis=1)])
        directions = directions[np.count_nonzero(lengths > ROUNDING) :]
        basis = np.zeros((len(free) + len(directions), len(columns)))
        basis[np.arange(len(free)), free] = 1.0
        basis[len(free) :, bound] = directions
        return basis


def _joined(reasons: list[str], total: int) -> str:
    return "; ".join(reasons) + f"; and {total - len(reasons):,} more" * (total > len(reasons))


def _confounding_note(aliasing: Aliasing, layout: Layout) -> str:
    terms, reasons = np.unique(layout.term_of_column[aliasing.confounded]).tolist(), []
    if not terms:
        return ""
    for term in terms[:6]:
        extent = "is determined" if term in aliasing.determined_terms else "is in part determined"
        sources = listing((layout.term_names[other] for other in aliasing.sources(term)), 4)
        reasons.append(f"{layout.term_names[term]} {extent} by {sources}")
    return (
        f" No test of {listing(layout.names[j] for j in aliasing.confounded)}, whose estimates are "
        f"arbitrary: {_joined(reasons, len(terms))}."
    )


def note_aliases(
    problem: Problem, basis: Basis, layout: Layout, note: Callable[[str], None], absorbed: str = ""
) -> None:
    """Say which columns cannot be estimated, and why. `absorbed` names any factors that they are within."""
    triangle, reasons = problem.qr, []
    for column in triangle.aliased[:6]:
        shares = np.abs(triangle.inverse @ triangle.columns[:, column])
        sources = listing((layout.names[j] for j in triangle.kept[shares > 1e-8]), 4)
        alone = "is constant" if problem.scaling.centre[column] else "is always zero"
        if absorbed:
            alone = f"is determined by the absorbed {absorbed}"
            sources += f" and the absorbed {absorbed}" * bool(sources)
        reasons.append(f"{layout.names[column]} " + (f"is a combination of {sources}" if sources else alone))
    if reasons:
        count = counted(len(triangle.aliased), "column")
        others = _confounding_note(Aliasing(basis, problem.scaling.deviation, layout), layout)
        note(f"{count} aliased, with coefficient 0: {_joined(reasons, len(triangle.aliased))}.{others}")
