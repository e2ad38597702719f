"""Poisson regression with absorbed factors: the fit, and the covariance of its slopes.

By Frisch and Waugh's theorem, the slopes' information and scores are those of the columns less their fits on
the factors at the final weights. The small-sample factors are those of R's fixest.

Under overdispersion HC2 is too small where a few large means dominate, and HC3 doubles the variance where
levels have two rows. So, as in Cribari-Neto's HC4, the default's power goes with each row's leverage.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from betahat.core.arrays import EPSILON, Mask, Matrix, Vector, column_squares, slices
from betahat.core.errors import counted, listing
from betahat.core.threads import parallel_map
from betahat.data.dataset import Dataset
from betahat.data.encoding.encoder import positional
from betahat.data.encoding.schema import Schema
from betahat.families.links import MeanPath
from betahat.families.tweedie import Poisson
from betahat.inference import sandwich
from betahat.inference.absorbed import Absorption
from betahat.inference.aliasing import note_aliases
from betahat.inference.dispersion import Spread, spread_sums
from betahat.inference.estimates import Basis, column_moments
from betahat.methods.absorbed.within import WithinRows
from betahat.methods.base import Final
from betahat.methods.glm.likelihood import STOPPED_SHORT, Assumptions, LikelihoodStatistics
from betahat.sample.routes import Sample
from betahat.sample.rows import Block, MemoryRows, add_up
from betahat.solvers.absorbed.leverage import free_shares
from betahat.solvers.absorbed.poisson import fit_poisson, flat_directions
from betahat.solvers.absorbed.projection import Projection
from betahat.solvers.absorbed.rank import Identification
from betahat.solvers.absorbed.structure import Structure
from betahat.solvers.glm.separation import FLAT

POISSON = Poisson()
PIECE = 2**14  # rows, so that the arrays made of them stay in the cache
MOST_NAMED = 5
BLENDED = "hc2-3"
WITH_LEVERAGE = ("hc2", "hc3", BLENDED)
FULL_LEVERAGE = 1.6  # times the mean: from there up the blend is HC3, and from half of it down, HC2


class AbsorbedCounts(MemoryRows):
    """The rows at the maximum. Their offsets are the whole scores, and their columns the solution's.

    Least squares on the logarithm of the response comes first. It finds the aliases, and gives a start.
    """

    def __init__(self, dataset: Dataset, weight_type: str) -> None:
        rows, self.weight_type = dataset.rows, weight_type
        assert isinstance(rows, MemoryRows)
        given, y = rows.everything, rows.everything.y[:, 0]
        null = POISSON.null_model(POISSON.totals(y, given.row_weights), True)
        logs = POISSON.starting_scores(y, null)
        of_logs = MemoryRows(rows.layout, replace(given, y=logs[:, None]), 0, rows.n_groups)
        of_logs.ways = rows.ways
        self.within = within = WithinRows(replace(dataset, rows=of_logs), weight_type == "frequency", y == 0)
        whole, block = Sample(within).whole, within.everything
        self.problem = within.problem(whole, whole.problem(False, True))
        self.basis, self.ways = Basis.of(self.problem), within.ways
        self._transform = self.basis.transform[1:] * np.sqrt(self.problem.weight)
        y, weights, values = (
            y[within.kept],
            block.row_weights,
            np.empty((self.problem.qr.rank + 1, len(block))),
        )
        self._labels = given.labels
        self._offsets = None if given.offsets is None else given.offsets[within.kept]
        columns = np.matmul(self._transform.T, block.X.T, out=values[:-1])
        slopes = columns @ (weights * block.y[:, 0]) / self.problem.weight
        start = logs[within.kept] - block.y[:, 0] + slopes @ columns
        self.solution = found = fit_poisson(within.structure, values, y, weights, start)
        self.coef = self._transform @ (slopes + found.coef)
        self.rank = len(columns) + within.identification.rank
        self._flat, self.n_escapes = self._escapes(found.vanishing)
        fitted = Block(found.columns.T, y[:, None], block.weights, block.groups, offsets=found.scores)
        super().__init__(positional(len(columns)), fitted, 0, within.n_groups)

    def _escapes(self, vanishing: Mask) -> tuple[Matrix, int]:
        """What only those rows determine: combinations of the columns; and how many, with the effects'."""
        if not vanishing.any():
            return np.zeros((self._transform.shape[1], 0)), 0
        within, rest = self.within, ~vanishing
        structure, block = Structure.of(within.codes.compress(rest, axis=1), within.starts), within.everything
        columns = (self._transform.T @ block.X.T).compress(rest, axis=1)
        flat = flat_directions(Projection(structure, block.row_weights[rest]), columns, self.problem.weight)
        largest_first = structure.codes[np.argsort(-np.diff(within.starts), kind="stable")]
        lost = within.identification.rank - Identification.of(largest_first, structure.n_levels).rank
        return flat, flat.shape[1] + lost

    @property
    def path(self) -> MeanPath:
        shortfall = "" if self.solution.converged else STOPPED_SHORT
        return MeanPath({}, self.coef[None], np.zeros(1), shortfall=shortfall, link="log")

    @property
    def n(self) -> float:
        return self.problem.weight if self.weight_type == "frequency" else self.n_rows

    @property
    def rounding(self) -> float:
        """Pearson's statistic for a perfect fit, at most."""
        block, error = self.everything, 1e3 * EPSILON * (1 + abs(self.solution.scores.max()))
        return float(block.row_weights @ block.y[:, 0] * error**2)

    def _total(self, function: Callable[[Vector, Vector, Vector], object]) -> Matrix:
        """Of a function of the scores, the responses and the weights."""
        arrays = self.solution.scores, self.everything.y[:, 0], self.everything.row_weights
        pieces = slices(self.n_rows, PIECE)
        sums = parallel_map(lambda rows: function(*(each[rows] for each in arrays)), pieces, 50 * PIECE)
        return np.asarray(add_up(sums))

    def spread(self) -> Spread:
        """A row's leverage is about the sum of its shares of its levels' fitted totals."""
        are_sizes, structure = self.weight_type == "precision", self.within.structure
        sums = self._total(lambda scores, y, weights: spread_sums(POISSON, scores, y, weights, are_sizes))
        means = POISSON.mean(self.solution.scores)
        fitted = means * self.everything.row_weights

        def by_level(values: Vector) -> Vector:
            by_cell = np.bincount(structure.cell_of_row, values)
            return np.bincount(structure.codes.ravel(), np.tile(by_cell, len(structure.codes)))

        totals, products = by_level(fitted), by_level(fitted * (fitted if are_sizes else means))
        levered = float(np.mean(products[totals > 0] / totals[totals > 0]))
        return Spread(sums, self.rank - self.n_escapes, levered)

    def describe(self, final: Final, assumed: Assumptions) -> tuple[LikelihoodStatistics, Absorption]:
        problem, note, kind, solution = self.problem, final.note, assumed.covariance, self.solution
        self.within.tell(note)
        if (zero_levels := self.within.singletons.zero_levels).any():
            note(_zero_levels_note(final.schema, zero_levels, int(self.within.singletons.is_zero.sum())))
        moves = np.linalg.norm(self._transform @ self._flat, axis=1)
        finite = np.append(True, moves <= FLAT * np.linalg.norm(self._transform, axis=1))
        if self.n_escapes:
            note(self._separation_note(finite[1:]))
        basis, root, information_root = None, np.zeros((len(finite), 1)), None
        if self.rank < self.n + (kind == "classical" and assumed.df > 0):
            note_aliases(problem, basis := self.basis, self.within.layout, note, self.within.subject)
            plain = np.pad(self._transform @ solution.transform @ solution.root, [(1, 0), (0, 0)])
            root = plain * np.sqrt(assumed.dispersion)
            if kind != "classical":
                root, information_root = plain @ self._meat(kind, plain, note), root
        else:
            note(
                f"With {self.rank:,} coefficients and effects for {counted(self.n_rows, 'row')}, the fit "
                "allows no inference. Absorb fewer factors."
            )
        totals = POISSON.totals(self.everything.y[:, 0], self.everything.row_weights)
        deviance, null_deviance = self._deviances(totals)
        statistics = LikelihoodStatistics(
            deviance, null_deviance, max(null_deviance - deviance, 0.0), totals, self.rank, root,
            information_root, finite[None], np.zeros((len(finite), 0)), self.n, self.weight_type,
            assumed.dispersion, aliased=problem.qr.aliased, basis=basis, moments=column_moments(problem),
            covariance=kind, two_way=sandwich.two_way(self),
            df=sandwich.degrees_of_freedom(kind, self, assumed.df),
        )  # fmt: skip
        return statistics, self.within.absorption(self.coef, basis, solution.effects)

    def _deviances(self, totals: Vector) -> tuple[float, float]:
        """The model's, and that of a constant with any offset."""
        block, null = self.everything, np.full(self.n_rows, np.log(totals[1] / totals[0]))
        if self._offsets is not None:
            null += self._offsets - POISSON.typical_offset(self._offsets, block.row_weights)

        def deviance(scores: Vector, y: Vector, weights: Vector) -> float:
            return 2 * float(weights @ POISSON.losses(scores, y))

        with np.errstate(over="ignore"):
            return float(self._total(deviance)), deviance(null, block.y[:, 0], block.row_weights)

    def _leverage(self, kind: str) -> Vector:
        """For a unit of each row's weight. The blend's is that which would give it in HC3's formula."""
        solution, weights = self.solution, self.everything.row_weights
        sizes = np.ones(self.n_rows) if self.weight_type == "frequency" else weights
        means, lengths = POISSON.mean(solution.scores), column_squares(solution.root.T @ solution.columns)
        free = free_shares(self.within.structure, means * weights, means * sizes, lengths)
        if kind == BLENDED:
            typical = np.average(1 - free, weights=weights / sizes)
            free **= np.clip((1 - free) / (FULL_LEVERAGE * typical), 0.5, 1.0)
        return np.asarray((1 - free) / sizes)

    def _labelled(self) -> MemoryRows:
        kept = self.within.kept.nonzero()[0]
        labels = kept if self._labels is None else pd.Index(self._labels)[kept]
        return MemoryRows(self.layout, replace(self.everything, labels=labels))

    def _meat(self, kind: str, reported: Matrix, note: Callable[[str], None]) -> Matrix:
        leverage = self._leverage(kind) if kind in WITH_LEVERAGE else None

        def scores(block: Block) -> sandwich.Scores:
            assert block.offsets is not None
            gradients = self.solution.root.T @ block.X.T * POISSON.residuals(block.offsets, block.y[:, 0])
            return sandwich.Scores(gradients.T, None if leverage is None else leverage[block.rows])

        rows, frequencies = self if leverage is None else self._labelled(), self.weight_type == "frequency"
        formula = "hc3" if kind == BLENDED else kind
        root = sandwich.sandwich_root(rows, scores, formula, frequencies, self.n, True, note, reported, 1.0)
        return root * self.within.widening(kind, self.n - self.n_columns) if leverage is None else root

    def _separation_note(self, finite: Mask) -> str:
        columns = listing(np.array(self.within.layout.names, dtype=object)[~finite])
        cause = f"{'the columns and ' * bool(columns)}the effects of {self.within.subject}"
        slopes = f"The estimates for {columns} are arbitrary and have no Wald test, and some effects may be"
        return (
            f"Separation: {cause} can send the mean of some zeros to zero, so the likelihood has no maximum. "
            f"{slopes if columns else 'Some effects are'} arbitrary. The other estimates stand."
        )


def _zero_levels_note(schema: Schema, is_zero: Mask, n_rows: int) -> str:
    named, starts = [], np.cumsum([factor.n_levels for factor in schema.absorbed])
    for factor, own in zip(schema.absorbed, np.split(is_zero, starts[:-1]), strict=True):
        if count := int(own.sum()):
            labels = factor.labels(own.nonzero()[0][:MOST_NAMED])
            more = f" and {count - MOST_NAMED:,} more" * (count > MOST_NAMED)
            named.append(f"{counted(count, 'level')} of {factor.name} ({', '.join(map(repr, labels))}{more})")
    return (
        f"Left out {counted(n_rows, 'row')} in levels with only zeros, whose effect is minus infinity and "
        f"whose mean is zero: {'; '.join(named)}."
    )
