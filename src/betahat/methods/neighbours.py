"""k-nearest neighbours (ESL 2.8), with N / k degrees of freedom. One search serves every k and every fold."""

from dataclasses import dataclass, field, fields, replace
from math import ceil
from numbers import Real
from typing import ClassVar

import numpy as np
from scipy import sparse

from betahat.core.arrays import EPSILON, Indices, Matrix, Predictors, Vector, slices
from betahat.core.errors import InputError, counted
from betahat.core.path import Grid, Path
from betahat.core.threads import parallel_map, use_threads
from betahat.data.table import Given
from betahat.methods.axes import Axis, Values, thinned_counts
from betahat.methods.base import Final, Method, TunedMethod, UnitVariance, parameters
from betahat.methods.classification.base import ClassificationFit
from betahat.methods.fit import Fit
from betahat.methods.regression.base import RegressionFit
from betahat.sample.folds import Subset
from betahat.sample.routes import Part, Sample
from betahat.solvers.neighbours.path import FoldPath, NeighbourPath, sites_needed
from betahat.solvers.neighbours.search import Lists, distinct_rows
from betahat.tuning.curve import Curve
from betahat.tuning.metrics import metric_named
from betahat.tuning.scoring import PREDICTIONS_AT_ONCE

NEIGHBOURS = Axis("n_neighbors", np.inf, 1, integer=True)
AUTOMATIC_NEIGHBOURS = 2**22  # about what the automatic grid searches for, over all the rows
ROUGH_NEIGHBOURS = (40, 100)  # the least and greatest reach of a rough grid
MOST_STORED_NEIGHBOURS = 2**26  # at 12 bytes each
RESCALING_MARGIN = 1.15  # lists are so much longer, since a training set's own scales reorder their ends


@dataclass
class _Sites:
    """A sample's distinct rows, and their lists of neighbours once some fold needs them."""

    points: Matrix | list[Vector]
    multiplier: Vector  # under which the lists are made
    relative_slack: float
    of_row: Indices
    row_totals: "sparse.csr_array"  # rows x one column, or one for each class
    origin: float
    multipliers: dict[Subset | None, Vector] = field(default_factory=dict)  # of each training set
    lists: Lists | None = None
    length: int = 0

    @classmethod
    def of(cls, sample: Sample, standardize: bool) -> "_Sites":
        block, n_classes = sample.rows.whole, sample.rows.n_classes
        scaling = sample.whole.row_problem(True, standardize).scaling
        points, of_row = distinct_rows(block.X, scaling.multiplier)
        y, weights = block.y[:, 0], block.row_weights
        origin = 0.0 if n_classes else float(np.clip(0.0, y.min(), y.max()))
        values, columns = (weights, block.classes) if n_classes else (weights * (y - origin), 0 * of_row)
        totals = sparse.csr_array((values, columns, np.arange(len(y) + 1)), shape=(len(y), n_classes or 1))
        # A column far from zero has a scale that is known only as well as its values are.
        scale_error = EPSILON * np.abs(scaling.centre * scaling.multiplier).max() if standardize else 0.0
        stored = points if isinstance(points, np.ndarray) else [points.data, points.indices, points.indptr]
        return cls(stored, scaling.multiplier, float(1e-12 + min(scale_error, 1e-6)), of_row, totals, origin)

    @property
    def count(self) -> int:
        return len(self.points) if isinstance(self.points, np.ndarray) else len(self.points[2]) - 1


class NeighbourFit(Fit):
    chosen: NeighbourPath
    statistics: dict[str, Vector]

    def smoother_weights(self, X: Given = None, at: Given = None, sample_weight: Given = None) -> Matrix:
        """The weights l_i(x0) by which each prediction is a sum over the training responses (ESL 2.26).

        The result has a row for each of `at`, by default the training rows, and a column for each training
        row that was used. The model holds those, so `X` and `sample_weight` are only checked against them.
        """
        chosen = self.chosen
        site_of_row, weights = self.statistics["place_of_row"], self.statistics["row_weights"]

        def of_rows(rows: Predictors) -> Matrix:
            return np.asarray(chosen.site_shares(rows)[:, site_of_row] * weights)

        with use_threads(self.method.n_jobs):
            if X is not None:
                self.training_block(X, None, sample_weight, needs_response=False)
            if at is None:
                return of_rows(chosen.sites[site_of_row])
        return self.map_rows(at, of_rows)


class _AverageFit(NeighbourFit, RegressionFit):
    pass


class _VoteFit(NeighbourFit, ClassificationFit):
    def predict_proba(self, X: Given) -> Matrix:
        """Each class's share of the votes, the prior's among them."""
        chosen = self.chosen
        return self.map_rows(X, lambda rows: chosen.averages(rows)[:, 0])


@parameters
class _NeighboursMethod(TunedMethod):
    n_neighbors: Values = None
    standardize: bool = True

    rules: ClassVar[tuple[str, ...]] = ("cv", "cv1se", "loo")

    def axes(self) -> tuple[Axis, ...]:
        return (NEIGHBOURS,)

    def tunes_by(self, metric: str | None) -> bool:
        return True

    def _sites(self, sample: Sample) -> _Sites:
        standardize = bool(self.standardize)
        return sample.shared(("neighbours", standardize), lambda: _Sites.of(sample, standardize))

    def _multiplier(self, part: Part) -> Vector:
        known = self._sites(part.sample).multipliers
        if part.subset not in known:
            known[part.subset] = part.row_problem(True, bool(self.standardize)).scaling.multiplier
        return known[part.subset]

    def _prior_votes(self) -> float:
        return 0.0

    def automatic_grid(self, part: Part, setting: dict[str, float]) -> Vector:
        """The null model, which needs no search, and then as large a k as is cheap to search for."""
        n_sites, everyone = self._sites(part.sample).count, _whole_rows(part)
        reach = min(max(AUTOMATIC_NEIGHBOURS // n_sites, 100), 500) * everyone // n_sites
        return np.union1d(thinned_counts(1, min(reach, everyone)), [everyone])[::-1].copy()

    def extension(self, part: Part, grid: Grid, best: int) -> Grid | None:
        """Towards the null model, as far as the lists of neighbours can be stored."""
        counts, n_sites = grid["n_neighbors"], self._sites(part.sample).count
        if not self.is_automatic() or best != 1:
            return None
        storable = MOST_STORED_NEIGHBOURS // (2 * n_sites) * counts[0] // n_sites
        larger = (counts[1] * np.geomspace(4, 1.2, 8)).astype(np.intp)
        larger = larger[(larger < counts[0]) & (larger <= storable) & (larger > counts[1])]
        return {"n_neighbors": np.union1d(counts, larger)[::-1].copy()} if len(larger) else None

    def rough(self, chosen: Path, n_rows: int) -> Method:
        """The search grows with the largest k, and the error hardly changes with a large one."""
        reach = min(int(np.clip(10 * chosen.grid[0], *ROUGH_NEIGHBOURS)), n_rows // 2)
        counts = np.unique(np.geomspace(1, max(reach, 1), 16).round().astype(np.intp))
        return replace(self, n_neighbors=counts.tolist()) if self.is_automatic() else self

    def grid(self, part: Part) -> Grid:
        grid = super().grid(part)
        if (largest := grid["n_neighbors"][0]) > _whole_rows(part):
            available = (
                f"the data have only {counted(part.rows.n_rows, 'row')} (n_samples = {part.rows.n_rows})"
                if part.rows.whole.weights is None
                else f"weights count as rows, and total only {_as_rows(part).sum():g}"
            )
            raise InputError(f"n_neighbors is {largest:,}, but {available}. Ask for fewer neighbours.")
        return grid

    def prepare(self, sample: Sample, subsets: list[Subset | None], grid: Grid) -> None:
        """One search serves all the training sets, if it gives each column the least scale that any does."""
        sites, folds = self._sites(sample), [subset for subset in subsets if subset is not None]
        if not folds and self.rule() != "loo":
            return
        parts = (sample.whole, *(Part(sample, subset) for subset in folds))
        least = np.min([self._multiplier(part) for part in parts], axis=0)
        whole = replace(self.path(sample.whole, grid), multiplier=least)
        if not len(whole.counts):
            return
        share = min((_share_of_rows(sample, subset) for subset in folds), default=1.0)
        count, n_sites = whole.counts[0] + whole.typical_weight, sites.count
        margin = RESCALING_MARGIN if folds and self.standardize else 1.0
        length = min(sites_needed(margin * count, whole.typical_weight, share), n_sites)
        is_served = sites.length >= length and (sites.multiplier <= least).all()
        if is_served or length > (room := MOST_STORED_NEIGHBOURS // n_sites):
            return
        search, most = whole.search, max(length, min(8 * length, room // 2))
        found = parallel_map(
            lambda piece: search.nearest(search.sites[piece], length, most),
            search.pieces(n_sites, length),
            label="Finding neighbours" if n_sites > 10_000 else "",
        )
        sites.lists, sites.length, sites.multiplier = Lists.joined(found), length, least

    def path(self, part: Part, grid: Grid) -> NeighbourPath:
        sites = self._sites(part.sample)
        weights = _as_rows(part)
        repeats = weights / part.rows.whole.row_weights
        rows, width = sites.row_totals, sites.row_totals.shape[1]
        totals = np.bincount(sites.of_row * width + rows.indices, rows.data * repeats, sites.count * width)
        path = NeighbourPath(
            grid, sites.points, self._multiplier(part), sites.relative_slack,
            np.bincount(sites.of_row, weights, sites.count), totals.reshape(-1, width), sites.origin,
            smoothing=self._prior_votes(),
        )  # fmt: skip
        return path if part.subset is None else _with_lists(path, sites)

    def degrees_of_freedom(self, part: Part, path: Path) -> Vector:
        return np.asarray(np.maximum(_as_rows(part).sum() / path.grid, 1.0))

    def least_df(self, part: Part) -> float:
        return 1.0

    def criterion(self, part: Part, path: Path) -> Curve:
        """Leave-one-out: each row is dropped from its own list."""
        assert isinstance(path, NeighbourPath)
        sites, block, numbers = self._sites(part.sample), part.rows.whole, part.indices
        if len(numbers) < 2:
            raise InputError("Leave-one-out needs at least 2 rows, and there is 1 sample. Fix n_neighbors.")
        fold, metric = _with_lists(path, sites), metric_named(self.metric, part.rows.n_classes)
        y, weights = block.y[numbers, 0], block.row_weights[numbers] / (unit := _unit(part))

        def predict(rows: slice) -> Matrix:
            totals = sites.row_totals[numbers[rows]].toarray() / unit
            return fold.predict_left_out(numbers[rows], weights[rows], totals)

        if not metric.by_row:
            error = metric.mean(y, predict(slice(None)), weights / weights.sum())
            return Curve(error, np.full(len(error), np.nan))

        def losses(rows: slice) -> Matrix:
            return metric.of_rows(y[rows], predict(rows))

        pieces = slices(len(numbers), max(256, PREDICTIONS_AT_ONCE // (len(path) * path.totals.shape[1])))
        return Curve.of_errors(np.concatenate(parallel_map(losses, pieces)), weights)

    def edge_warning(self, part: Part, grid: Grid, best: int, df: Vector) -> str:
        counts = grid["n_neighbors"]
        if self.is_automatic() and best == 1 and counts[0] > 2 * counts[1]:
            return (
                f"The best n_neighbors, {counts[1]:,}, is the largest that the automatic grid tries "
                "short of all the rows. Give n_neighbors a sequence of larger values to look further."
            )
        return super().edge_warning(part, grid, best, df)

    def statistics(self, final: Final) -> dict[str, Vector]:
        return {"place_of_row": self._sites(final.part.sample).of_row, "row_weights": _as_rows(final.part)}


@parameters
class KNNRegressorMethod(_NeighboursMethod):
    title = "Nearest-neighbour regression"
    record = _AverageFit

    def unit_variance(self, part: Part, path: Path) -> UnitVariance:
        assert isinstance(path, NeighbourPath)
        return UnitVariance(path.relative_variance)


@parameters
class KNNClassifierMethod(_NeighboursMethod):
    prior_votes: float = 1.0

    title = "Nearest-neighbour classification"
    classifies = True
    record = _VoteFit

    def _prior_votes(self) -> float:
        if not isinstance(self.prior_votes, Real) or not 0 <= float(self.prior_votes) < np.inf:
            raise InputError(f"prior_votes must be a number of at least 0, not {self.prior_votes!r}.")
        return float(self.prior_votes)


def _unit(part: Part) -> float:
    """The weight of one neighbour. Weights that average under 1 are shares, and cannot be counts of rows."""
    return min(1.0, float(part.weights.sum()) / len(part.indices))


def _as_rows(part: Part) -> Vector:
    return part.weights / _unit(part)


def _whole_rows(part: Part) -> int:
    """The least k that takes in every row."""
    return ceil(min(_as_rows(part).sum() * (1 - 1e-12), 2.0**53))


def _share_of_rows(sample: Sample, subset: Subset) -> float:
    members = sample.rows.whole.members(subset.cells)
    return min(1.0, sum(len(members[cell]) for cell in subset.chosen) / sample.rows.n_rows)


def _with_lists(path: NeighbourPath, sites: _Sites) -> FoldPath:
    own = {each.name: getattr(path, each.name) for each in fields(NeighbourPath)}
    return FoldPath(**own, site_of_row=sites.of_row, lists=sites.lists, listed_multiplier=sites.multiplier)
