"""The rows within absorbed factors, on which ordinary least squares gives the slopes of the whole model.

The conventions for singletons and for degrees of freedom are those of R's fixest.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from betahat.core.arrays import Indices, Mask, Matrix, Vector, dense
from betahat.core.compile import kernel
from betahat.core.errors import InputError, listing
from betahat.core.lazy import lazy
from betahat.core.threads import parallel_map
from betahat.data.dataset import Dataset
from betahat.data.encoding.absorbed import renumbered
from betahat.data.limits import MOST_EXPANDED_VALUES
from betahat.inference.absorbed import Absorption
from betahat.inference.estimates import Basis
from betahat.sample.problem import Problem, Scaling
from betahat.sample.routes import Part
from betahat.sample.rows import Block, MemoryRows, Rows
from betahat.solvers.absorbed.projection import Projection
from betahat.solvers.absorbed.rank import Identification, components
from betahat.solvers.absorbed.singletons import Singletons
from betahat.solvers.absorbed.structure import Structure, is_nested


@dataclass(frozen=True)
class _DemeanedScaling(Scaling):
    """Demeaning leaves more than rounding in a column."""

    errors: Vector

    @property
    def noise(self) -> Vector:
        return np.asarray(np.minimum(self.errors, self.deviation / 8) * self.multiplier)


class WithinRows(MemoryRows):
    """The columns and the response less their fits on the factors, without the singletons."""

    def __init__(self, dataset: Dataset, frequencies: bool, is_zero: Mask | None = None) -> None:
        """Given `is_zero`, the levels that have only such rows are left out too."""
        rows, codes, factors = dataset.rows, dataset.absorbed, dataset.schema.absorbed
        assert isinstance(rows, MemoryRows)
        assert codes is not None
        given, self.subject = rows.everything, listing(factor.name for factor in factors)
        self.starts = np.cumsum([0, *(factor.n_levels for factor in factors)])
        if len(given) * (rows.n_columns + 1) > MOST_EXPANDED_VALUES:
            raise InputError(
                f"Absorbing needs all {len(given):,} rows by the {rows.n_columns:,} columns before the bar "
                "as one matrix, which is over the limit of 8 GB. Put the factors with many levels after "
                "the bar too."
            )
        is_repeated = given.weights > 1 if frequencies and given.weights is not None else None
        self.singletons = lone = Singletons.of(codes, int(self.starts[-1]), is_repeated, is_zero)
        if len(lone.rows) == len(given):
            raise InputError(
                f"The effects of {self.subject} fit every row exactly, so nothing is left to estimate from. "
                "Absorb fewer factors, or ones whose levels have several rows."
            )
        self.kept = kept = np.ones(len(given), dtype=bool)
        kept[lone.rows] = False
        weights = None if given.weights is None else given.weights[kept]
        self._lone_weights = np.ones(len(lone.rows)) if given.weights is None else given.weights[lone.rows]
        self.codes = np.array([factor[kept] for factor in codes]) if len(lone.rows) else codes
        values = np.empty((rows.n_columns + 1, self.codes.shape[1]))

        def arrange() -> None:
            self._projection = Projection(Structure.of(self.codes, self.starts), weights)

        groups, n_groups = None, 0

        def read() -> None:
            nonlocal groups, n_groups
            if given.groups is not None:
                used, groups = renumbered(given.groups[kept], rows.n_groups)
                n_groups, self.ways = len(used), tuple(renumbered(w[used], w.max() + 1)[1] for w in rows.ways)
            self._lone_values = _deal(rows, kept, lone.rows, values)
            self.tss = _sum_of_squares(values[-1], weights)

        parallel_map(lambda task: task(), [arrange, read], 10 * len(given))
        self._demeaned = self._projection.demean(values)
        root = np.sqrt(self._projection.cell_weights.sum())
        sizes = np.maximum(self._demeaned.lengths / root, np.abs(self._lone_values).max(axis=0, initial=0.0))
        rows.check_sizes(sizes, np.ones(len(sizes), dtype=bool))
        self.noise = self._demeaned.noise / root
        super().__init__(rows.layout, Block(values[:-1].T, values[-1:].T, weights, groups), 0, n_groups)

    @property
    def structure(self) -> Structure:
        return self._projection.structure

    @lazy
    def identification(self) -> Identification:
        return self._identified(list(range(len(self.codes))))

    def _identified(self, factors: list[int]) -> Identification:
        structure, sizes = self.structure, np.diff(self.starts)
        return Identification.of(
            structure.codes[sorted(factors, key=lambda f: -sizes[f])], structure.n_levels
        )

    def widening(self, covariance: str, left: float) -> float:
        """Of robust errors whose small-sample factor counted only the slopes, which leave so many rows."""
        return 1.0 if covariance == "hc0" else float(np.sqrt(left / (left - self._n_effects(covariance))))

    def _n_effects(self, covariance: str) -> int:
        """Those that a small-sample factor counts: with clusters, none of a factor that is nested in them."""
        if covariance != "cluster" or (groups := self.everything.groups) is None:
            return self.identification.rank
        ways, n_levels = [way[groups] for way in self.ways] or [groups], int(self.starts[-1])
        others = [f for f, own in enumerate(self.codes) if not any(is_nested(own, n_levels, w) for w in ways)]
        if len(others) == len(self.codes):
            return self.identification.rank
        return self._identified(others).rank if others else 1

    def problem(self, part: Part, plain: Problem) -> Problem:
        """Where it could matter, one that takes what demeaning left of a combination of columns for zero."""
        scaling = _DemeanedScaling(**vars(plain.scaling), errors=self.noise[:-1])
        if plain.precise is False and plain.inflation * scaling.noise.max(initial=0.0) ** 2 < 1e-6:
            return plain
        precise = part.precise_problem(False, True)
        precise.scaling = _DemeanedScaling(**vars(precise.scaling), errors=self.noise[:-1])
        return precise

    def absorption(self, coef: Vector, basis: Basis | None, more: Vector | float = 0.0) -> Absorption:
        """The effects are linear in the columns, so those of the residual follow from the columns' own.

        `more` is added to them before the singletons' are found.
        """
        aliases = np.zeros((len(coef), 0)) if basis is None else basis.aliases
        combinations = np.column_stack([np.append(-coef, 1.0), np.pad(aliases, [(0, 1), (0, 0)])])
        effects, lone = self._demeaned.effects @ combinations, self.singletons
        effects[:, 0] += more
        lone.fit(self._lone_values @ combinations, effects)
        alone, drifts = lone.without_zeros(), lone.drifts()
        codes = np.hstack([self.structure.codes, alone.codes])
        for factor in range(1, len(codes)):
            roots = components(codes[0], codes[factor], len(effects))
            first, own = slice(self.starts[1]), np.arange(*self.starts[factor : factor + 2])
            finite = own[drifts[own] == 0]
            present, references = np.unique(roots[finite], return_index=True)
            shifts = np.zeros_like(effects)
            shifts[present] = effects[finite[references]]
            effects[first] += shifts[roots[first]]
            effects[own] -= shifts[roots[own]]
        are_finite = ~drifts.take(alone.codes).any(axis=0)
        weights = np.append(self._projection.cell_weights, self._lone_weights[~lone.is_zero] * are_finite)
        averages, found = effects[:, 0].take(codes) @ weights / weights.sum(), self.identification
        return Absorption(
            effects[:, 0].copy(), averages, found.keys_with(lone), effects[:, 1:].copy(), found.rank,
            len(alone.rows), n_zero_rows=int(lone.is_zero.sum()), drifts=drifts if drifts.any() else None,
        )  # fmt: skip

    def tell(self, note: Callable[[str], None]) -> None:
        if not self._demeaned.converged:
            note(
                f"The effects of {self.subject} did not converge, since their levels are so poorly "
                "connected. The estimates may be inexact. Absorb fewer factors, or use a better connected "
                "part of the data."
            )
        if not self.identification.is_exact:
            note(
                f"The redundant effects of {self.subject} were counted only by pairs of factors. If there "
                "are more, standard errors are a little too large, and some predictions for new "
                "combinations of levels are arbitrary."
            )


def _sum_of_squares(y: Vector, weights: Vector | None) -> float:
    with np.errstate(all="ignore"):  # a bad value is named once the columns' lengths show one
        centred = y - np.average(y, weights=weights)
        return float(centred @ (centred if weights is None else centred * weights))


def _deal(rows: Rows, kept: Mask, lone: Indices, values: Matrix) -> Matrix:
    """Fill `values` (columns and response x kept rows), and return the same of the other rows, by row."""
    ascending, others = np.sort(lone), np.empty((len(values), len(lone)))

    def deal(block: Block) -> None:
        before = int(ascending.searchsorted(block.start))
        for j, column in enumerate([*dense(block.X).T, block.net[:, 0]]):
            column = np.ascontiguousarray(column, np.float64)
            _divide(column, kept[block.rows], values[j, block.start - before :], others[j, before:])

    rows.collect(deal)
    return np.ascontiguousarray(others.T[ascending.searchsorted(lone)])


@kernel
def _divide(column: Vector, kept: Mask, inside: Vector, outside: Vector) -> None:
    n_outside = 0
    for row, value in enumerate(column):
        if kept[row]:
            inside[row - n_outside] = value
        else:
            outside[n_outside] = value
            n_outside += 1
