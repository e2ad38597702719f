"""Nearest-neighbour fits (ESL 2.8) along a grid of k: of a sample, and of its training folds."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields

import numpy as np
from scipy import sparse

from betahat.core.arrays import Indices, Matrix, Predictors, Vector, ratio
from betahat.core.lazy import lazy
from betahat.core.path import ABSENT, Path
from betahat.core.threads import checkpoint, parallel_map
from betahat.solvers.neighbours.search import Lists, Search
from betahat.solvers.neighbours.vote import TIED_VOTES, Neighbourhoods, to_probabilities

# From neighbourhoods, and the numbers of their queries among all those asked about, a result for each.
Reading = Callable[[Neighbourhoods, Indices], Matrix]


def sites_needed(count: float, typical_weight: float, share: float = 1.0) -> int:
    """How many sites nearly always hold a weight of `count`, when a random share of them may vote."""
    voters = np.ceil(count / typical_weight)
    return int(min(2**31, np.ceil((voters + 4 * np.sqrt((voters + 3) * (1 - share))) / share)))


@dataclass(frozen=True)
class NeighbourPath(Path):
    """The distinct training rows, called sites, and what each has to say.

    Attributes
    ----------
    points : array, or the values, columns and row starts of a sparse matrix
    multiplier : array
        The factor on each column in the distance.
    weights : array
        The total weight at each site.
    totals : array
        For each site, the weighted sum of the response less `origin`; or the weight of each class.
    smoothing : float
        How many votes are added, shared out by the prior, so that no class has probability zero.
    """

    points: Matrix | list[Vector] = field(repr=False)
    multiplier: Vector = field(repr=False)
    relative_slack: float = field(repr=False)
    weights: Vector = field(repr=False)
    totals: Matrix = field(repr=False)
    origin: float = field(repr=False)
    smoothing: float

    def __getstate__(self) -> dict[str, object]:
        return {each.name: getattr(self, each.name) for each in fields(self)}

    @lazy
    def sites(self) -> Predictors:
        if isinstance(self.points, np.ndarray):
            return self.points
        return sparse.csr_array(tuple(self.points), shape=(len(self.weights), len(self.multiplier)))

    @lazy
    def weight(self) -> float:
        return float(self.weights.sum())

    @lazy
    def _total(self) -> Vector:
        return np.asarray(np.ones(len(self.totals)) @ self.totals)

    @lazy
    def _voters(self) -> Indices:
        return self.weights.nonzero()[0].astype(np.int32)

    @lazy
    def search(self) -> Search:
        sites = self.sites if self.weights.all() else self.sites[self._voters]
        return Search(sites, self.multiplier, self.relative_slack)

    @lazy
    def typical_weight(self) -> float:
        return float(min(np.median(self.weights[self._voters]), self.weight / len(self._voters)))

    @lazy
    def counts(self) -> Vector:
        """The values of k that need a search: those that do not take in every row, or any if votes tie."""
        if (self._total >= self._total.max() * (1 - TIED_VOTES)).sum() > 1 and len(self) == 1:
            return np.minimum(self.grid, self.weight, dtype=np.float64)
        return np.asarray(self.grid[self.grid < self.weight * (1 - TIED_VOTES)], dtype=np.float64)

    def predict(self, X: Predictors) -> Matrix:
        return self._finished(self.averages(X))

    def averages(self, X: Predictors) -> Matrix:
        """Rows x points x columns of `totals`: for classes, the probabilities."""
        return self._read(X, self.counts, self._averages())

    def site_shares(self, X: Predictors) -> Matrix:
        """The weight in each prediction, at the first point, of a unit of weight at each site (ESL 2.26)."""
        counts = np.minimum(self.grid[:1], self.weight)
        return np.asarray(self._read(X, counts, lambda near, _: near.fractions(len(self.weights))) / counts)

    def relative_variance(self, X: Predictors) -> Matrix:
        """The variance of each prediction over that of the response: 1 / k without ties (ESL 2.47)."""

        def read(near: Neighbourhoods, _: Indices) -> Matrix:
            return near._replace(fraction=near.fraction**2).tally(self.weights[:, None])[..., 0]

        result = np.full((X.shape[0], len(self)), 1 / self.weight)
        result[:, len(self) - len(self.counts) :] = self._read(X, self.counts, read) / self.counts**2
        return result

    def _read(self, X: Predictors, counts: Vector, read: Reading, withheld: Vector | None = None) -> Matrix:
        """Search for the neighbours of some rows, and further for those whose list proves too short."""
        withheld = np.zeros(X.shape[0]) if withheld is None else withheld
        everyone = np.arange(X.shape[0])
        if not len(counts):
            nothing, empty = np.zeros(len(everyone)), np.zeros(len(everyone) + 1, np.intp)
            lists = Lists(empty, np.zeros(0, np.int32), nothing[:0], nothing, nothing, 0.0)
            return read(Neighbourhoods.of(lists, everyone, self.weights, counts, withheld), everyone)
        search = self.search

        def ask(queries: Indices, needed: int) -> Matrix:
            def ask_piece(piece: slice) -> Matrix:
                checkpoint()
                asked = queries[piece]
                lists = search.nearest(X[asked], needed)
                if search.n_sites < len(self.weights):
                    lists = lists._replace(sites=self._voters[lists.sites])
                near = Neighbourhoods.of(lists, np.arange(len(asked)), self.weights, counts, withheld[asked])
                result = read(near, asked)
                if near.ran_out.any():
                    result[near.ran_out] = ask(asked[near.ran_out], min(4 * needed, search.n_sites))
                return result

            return np.concatenate(parallel_map(ask_piece, search.pieces(len(queries), needed)))

        return ask(
            everyone, min(sites_needed(counts[0] + withheld.max(), self.typical_weight), search.n_sites)
        )

    def _averages(self, withheld: Vector | None = None, withheld_totals: Matrix | None = None) -> Reading:
        """Reads queries x points x columns of `totals`. The points before `counts` average every row."""
        counts, classifies = self.counts, self.totals.shape[1] > 1

        def read(near: Neighbourhoods, queries: Indices) -> Matrix:
            sums, total = near.tally(self.totals), np.tile(self._total, (len(queries), 1))
            weight = np.full((len(queries), 1), self.weight)
            if withheld is not None and withheld_totals is not None:
                sums -= near.own_fraction()[..., None] * withheld_totals[queries, None]
                total, weight = total - withheld_totals[queries], weight - withheld[queries, None]
            prior, votes = ratio(total, weight), np.minimum(counts, weight)[..., None]
            if classifies:
                distances = near.tally(self.totals, by_distance=True)
                to_probabilities(sums, distances, near.slack * counts.max(initial=0), prior, self.smoothing)
            sums /= votes + self.smoothing
            return np.concatenate([prior[:, None].repeat(len(self) - len(counts), axis=1), sums], axis=1)

        return read

    def _finished(self, averages: Matrix) -> Matrix:
        if averages.shape[2] == 1:
            return averages[..., 0] + self.origin
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.asarray(np.fmax(np.log(averages, out=averages), ABSENT, out=averages))


@dataclass(frozen=True)
class FoldPath(NeighbourPath):
    """The fit to part of a sample. Other sites have weight zero; `lists` hold every site's neighbours.

    They were found under `listed_multiplier`, which is nowhere larger than the part's own.
    """

    site_of_row: Indices = field(repr=False)
    lists: Lists | None = field(repr=False)
    listed_multiplier: Vector = field(repr=False)

    def predict_own(self, X: Predictors, numbers: Indices) -> Matrix:
        sites, places = np.unique(self.site_of_row[numbers], return_inverse=True)
        return np.asarray(self._from_lists(sites, self._averages(), np.zeros(len(sites)))[places])

    def predict_left_out(self, numbers: Indices, weights: Vector, totals: Matrix) -> Matrix:
        """For some of its own rows, given their weights and totals: each as predicted by all the others."""
        read = self._averages(weights, totals)
        return self._from_lists(self.site_of_row[numbers], read, weights)

    def _from_lists(self, sites: Indices, read: Reading, withheld: Vector) -> Matrix:
        if self.lists is None or not len(self.counts) or (self.multiplier < self.listed_multiplier).any():
            return self._finished(self._read(self.sites[sites], self.counts, read, withheld))
        lists, places = self.lists, sites
        if (self.multiplier > self.listed_multiplier).any():
            search = Search(self.sites, self.multiplier, self.relative_slack)
            lists, places = search.remeasured(lists, sites, self.weights), np.arange(len(sites))
        near = Neighbourhoods.of(lists, places, self.weights, self.counts, withheld)
        result, short = read(near, np.arange(len(sites))), near.ran_out.nonzero()[0]
        if len(short):
            X, own = self.sites[sites[short]], withheld[short]
            result[short] = self._read(X, self.counts, lambda found, at: read(found, short[at]), own)
        return self._finished(result)
