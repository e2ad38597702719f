"""Exact search for the nearest neighbours N_k(x) of ESL 2.8, in scaled Euclidean distance.

Identical rows are merged into one site. Few dimensions go to SciPy's k-d tree. Otherwise a matrix product
bounds every distance from below, and the few sites that it cannot rule out are measured by differences.
"""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy import sparse

from betahat.core.arrays import EPSILON, Indices, Matrix, Predictors, Vector, dense, slices
from betahat.core.compile import kernel
from betahat.core.lazy import lazy

if TYPE_CHECKING:
    from scipy.spatial import KDTree

BOUNDS_AT_ONCE = 2**21
NEIGHBOURS_AT_ONCE = 2**17
MOST_SINGLE_PRECISION_COLUMNS = 1500
MOST_TREE_COLUMNS = 20

SparseParts = tuple[Vector, Indices, Indices]  # values, their columns, and where each row starts


class Lists(NamedTuple):
    """Every site nearer to query i than `reach[i]`, nearest first, from `starts[i]` to `starts[i + 1]`."""

    starts: Indices
    sites: Indices
    distances: Vector
    reach: Vector
    slack: Vector  # how far rounding of the query's coordinates can move two distances apart
    relative_slack: float

    @classmethod
    def joined(cls, parts: list["Lists"]) -> "Lists":
        starts = np.concatenate([[0], *(np.diff(part.starts) for part in parts)]).cumsum()
        names = ("sites", "distances", "reach", "slack")
        sites, distances, reach, slack = (np.concatenate([getattr(p, name) for p in parts]) for name in names)
        return cls(starts, sites, distances, reach, slack, parts[0].relative_slack)


def distinct_rows(X: Predictors, multiplier: Vector) -> tuple[Predictors, Indices]:
    """The distinct rows as a new float64 matrix, and the number among them of each row.

    Sorting by a projection puts equal rows side by side. A pair that it misses still ties in distance.
    """
    if not isinstance(X, np.ndarray) and (
        X.shape[1] <= MOST_TREE_COLUMNS or 8 * X.nnz > X.shape[0] * X.shape[1]
    ):
        X = X.toarray()
    X = _canonical(X, sparse.issparse(X))
    direction = multiplier * np.random.default_rng(0).uniform(1, 2, len(multiplier))
    keys = X @ direction if sparse.issparse(X) else np.einsum("ij,j->i", X, direction)
    order = keys.argsort()
    is_new = np.append(True, np.diff(keys[order]) != 0)
    suspects = (~is_new).nonzero()[0]
    for piece in slices(len(suspects), BOUNDS_AT_ONCE // X.shape[1] if isinstance(X, np.ndarray) else 2**16):
        at = suspects[piece]
        is_new[at] = (X[order[at]] != X[order[at - 1]]).sum(axis=1) > 0
    site_of_row = np.empty_like(order)
    site_of_row[order] = is_new.cumsum() - 1
    return X[order[is_new]], site_of_row


def _canonical(X: Predictors, as_sparse: bool) -> Predictors:
    if not as_sparse:
        return np.ascontiguousarray(dense(X), dtype=np.float64)
    X = sparse.csr_array(X, dtype=np.float64, copy=True)
    X.sum_duplicates()
    return X


def _squared_lengths(X: Predictors) -> Vector:
    return np.asarray(np.einsum("ij,ij->i", X, X) if isinstance(X, np.ndarray) else X.multiply(X).sum(axis=1))


class Search:
    """Finds the nearest of some sites. Distances that differ by rounding alone are told by `Lists.slack`."""

    def __init__(self, sites: Predictors, multiplier: Vector, relative_slack: float) -> None:
        self.sites, self.multiplier, self.relative_slack = sites, multiplier, relative_slack
        self.n_sites, self.n_columns = sites.shape
        self.is_sparse = sparse.issparse(sites)
        self.centre = (
            0 * multiplier if self.is_sparse else np.median(sites[:: 1 + self.n_sites // 64], axis=0)
        )

    def pieces(self, n_queries: int, count: int) -> list[slice]:
        """Runs of queries small enough to search at once. Builds the index before threads need it."""
        if self._uses_tree(count):
            _ = self._tree
            return slices(n_queries, min(4096, NEIGHBOURS_AT_ONCE // count))
        _ = self._screen
        efficient = min(256, max(16, self.n_columns), 16 * BOUNDS_AT_ONCE // self.n_sites)
        at_once = min(max(efficient, BOUNDS_AT_ONCE // self.n_sites), 4 * NEIGHBOURS_AT_ONCE // count)
        return slices(n_queries, min(1024, at_once))

    def nearest(self, queries: Predictors, count: int, most: int | None = None) -> Lists:
        """About `count` sites for each query, and up to `most` where the last are tied."""
        queries, count = _canonical(queries, self.is_sparse), min(count, self.n_sites)
        with np.errstate(over="ignore", invalid="ignore"):
            slack = self._slack(queries)
            if self._uses_tree(count):
                distances, sites = self._tree.query(np.clip(self._scaled(queries), -1e150, 1e150), count + 1)
                reach = distances[:, -1].copy()
            else:
                distances, sites, reach = self._screened(queries, count, slack)
        if most is not None and most < distances.shape[1]:
            reach = np.minimum(reach, distances[:, most])
        return self._lists(distances, sites, reach, slack)

    def remeasured(self, lists: Lists, asked: Indices, weights: Vector) -> Lists:
        """The neighbours with weight of some sites, from lists made under multipliers no larger than its own.

        No distance can then have shrunk, so a site that was out of reach still is.
        """
        queries = _canonical(self.sites[asked], self.is_sparse)
        sites, counts = _with_weight(lists.starts[asked], lists.starts[asked + 1], lists.sites, weights)
        return self._lists(*self._measured(queries, sites, counts), lists.reach[asked], self._slack(queries))

    def _slack(self, queries: Predictors) -> Vector:
        size = np.sqrt(_squared_lengths(queries * self.multiplier))
        return np.asarray(2 * EPSILON * (size + np.linalg.norm(self.centre * self.multiplier)))

    def _lists(self, distances: Matrix, sites: Indices, reach: Vector, slack: Vector) -> Lists:
        within = distances < reach[:, None]
        starts = np.append(0, within.sum(axis=1).cumsum())
        return Lists(
            starts, sites[within].astype(np.int32), distances[within], reach, slack, self.relative_slack
        )

    def _scaled(self, X: Predictors) -> Predictors:
        return (
            sparse.csr_array(X * self.multiplier) if self.is_sparse else (X - self.centre) * self.multiplier
        )

    def _uses_tree(self, count: int) -> bool:
        """A tree visits about count * 2^dimension sites, each at many times the cost of a bound."""
        if self.is_sparse or self.n_columns > MOST_TREE_COLUMNS or self.n_sites < max(500, 50 * count):
            return False
        return bool(self.n_sites > 12 * (count + 10) * 2**self._dimension)

    @lazy
    def _dimension(self) -> float:
        """The local dimension, from how fast a few neighbourhoods grow (Levina and Bickel, 2004)."""
        if self.n_columns <= 4:
            return float(self.n_columns)
        probes = self.sites[self.n_sites // 32 :: self.n_sites // 16]
        distances = self._screened(probes, 17, np.zeros(len(probes)))[0][:, 1:17] + 1e-300
        growth = np.log(distances[:, -1:]) - np.log(distances[:, :-1])
        return float(1 / max(growth.mean(), 1 / self.n_columns))

    @lazy
    def _tree(self) -> "KDTree":
        from scipy.spatial import KDTree

        return KDTree(self._scaled(self.sites), leafsize=24, balanced_tree=False, compact_nodes=False)

    @lazy
    def _screen(self) -> "_Screen":
        return _Screen(self._scaled(self.sites))

    def _screened(self, queries: Predictors, count: int, slack: Vector) -> tuple[Matrix, Indices, Vector]:
        """Sorted distances padded with infinity, their sites, and the reach within which none is missing."""
        screen = self._screen
        bounds, lengths = screen.bounds(self._scaled(queries))
        # The count-th least of the minima of many groups is nearly the count-th least bound, and no less.
        depth = max(1, min(64, self.n_sites // max(256, 8 * count)))
        groups = self.n_sites // depth
        minima = bounds[:, : depth * groups].reshape(len(bounds), depth, groups).min(axis=1)
        radius = screen.radius(np.partition(minima, count - 1, axis=1)[:, count - 1], lengths)
        reach = radius * (1 + 4 * self.relative_slack) + 4 * slack
        reach[~np.isfinite(reach) | (count == self.n_sites)] = np.inf
        sites, counts = _not_ruled_out(bounds, minima, screen.limit(reach, lengths))
        reach[counts == self.n_sites] = np.inf
        return *self._measured(queries, sites, counts), reach

    def _measured(self, queries: Predictors, sites: Indices, counts: Indices) -> tuple[Matrix, Indices]:
        """The distances to each query's first `counts` sites, and those sites, the nearest first."""
        if self.is_sparse:
            squares = _sparse_squares(_parts(queries), _parts(self.sites), self.multiplier, sites, counts)
        else:
            squares = _dense_squares(queries, self.sites, self.multiplier, sites, counts)
        return _in_order(squares, sites, squares.argsort(axis=1))


class _Screen:
    """Lower bounds on squared distances: (1 - error)(|q|^2 + |s|^2) - 2 q's, for query q and site s.

    Each is computed without its query's term, and in units of the largest coordinate.
    """

    def __init__(self, sites: Predictors) -> None:
        self.unit = float(max(sites.max(), -sites.min())) or 1.0
        single = not sparse.issparse(sites) and sites.shape[1] <= MOST_SINGLE_PRECISION_COLUMNS
        self.type = np.float32 if single else np.float64
        self.error = (sites.shape[1] + 8) * float(np.finfo(self.type).eps)
        self.underflow = 1e6 * float(np.finfo(self.type).tiny)
        sites /= self.unit
        self.lengths = (1 - self.error) * _squared_lengths(sites)
        if sparse.issparse(sites):
            self.columns = sparse.csr_array(sites.T)
        else:
            self.columns = np.concatenate([sites, self.lengths[:, None]], axis=1, dtype=self.type).T

    def bounds(self, queries: Predictors) -> tuple[Matrix, Vector]:
        """Queries x sites, and the squared length of each query."""
        queries = queries / self.unit
        if sparse.issparse(queries):
            bounds = (-2 * queries @ self.columns).toarray()
            bounds += self.lengths
        else:
            queries = queries.clip(-1e15, 1e15)  # towards every site, so the bounds hold and cannot overflow
            extended = np.concatenate([-2 * queries, np.ones((len(queries), 1))], axis=1, dtype=self.type)
            bounds = extended @ self.columns
        return bounds, _squared_lengths(queries)

    def radius(self, bound: Vector, lengths: Vector) -> Vector:
        """The farthest that a site with this bound can be, given that |s|^2 <= 2 |q|^2 + 2 |q - s|^2."""
        squares = (bound + (1 + 5 * self.error) * lengths + self.underflow) / (1 - 4 * self.error)
        return np.asarray(self.unit * np.sqrt(squares))

    def limit(self, reach: Vector, lengths: Vector) -> Vector:
        """The bound above which a site is out of reach."""
        return np.asarray((reach / self.unit) ** 2 - (1 - self.error) * lengths + self.underflow)


def _parts(X: sparse.csr_array) -> SparseParts:
    return X.data, X.indices, X.indptr


@kernel
def _not_ruled_out(bounds: Matrix, minima: Matrix, limits: Vector) -> tuple[Indices, Indices]:
    """Each query's candidate sites, and their number. Site s is in group s mod the number of groups."""
    (n_queries, n_sites), n_groups = bounds.shape, minima.shape[1]
    found = np.empty(n_queries * n_sites + 1, np.int32)
    counts, end = np.empty(n_queries, np.intp), 0
    grouped, widest = n_sites // n_groups * n_groups, 0
    for i in range(n_queries):
        start, limit, row = end, limits[i], bounds[i]
        for group in range(n_groups):
            if not minima[i, group] > limit:
                for site in range(group, grouped, n_groups):
                    found[end] = site
                    end += not row[site] > limit
        for site in range(grouped, n_sites):
            found[end] = site
            end += not row[site] > limit
        counts[i], widest = end - start, max(widest, end - start)
    sites, start = np.zeros((n_queries, widest), np.int32), 0
    for i in range(n_queries):
        for place in range(counts[i]):
            sites[i, place] = found[start + place]
        start += counts[i]
    return sites, counts


@kernel
def _with_weight(
    starts: Indices, stops: Indices, listed: Indices, weights: Vector
) -> tuple[Indices, Indices]:
    """The sites of each list that have any weight, and their number."""
    sites, counts = np.zeros((len(starts), (stops - starts).max()), np.int32), np.zeros(len(starts), np.intp)
    for i in range(len(starts)):
        count = 0
        for place in range(starts[i], stops[i]):
            sites[i, count] = listed[place]
            count += weights[listed[place]] > 0
        counts[i] = count
    return sites[:, : counts.max()].copy(), counts


@kernel
def _in_order(squares: Matrix, sites: Indices, order: Indices) -> tuple[Matrix, Indices]:
    distances, ordered = np.empty_like(squares), np.empty_like(sites)
    for i in range(len(order)):
        for place in range(order.shape[1]):
            distances[i, place] = np.sqrt(squares[i, order[i, place]])
            ordered[i, place] = sites[i, order[i, place]]
    return distances, ordered


@kernel(reorder=True)
def _dense_squares(
    queries: Matrix, points: Matrix, multiplier: Vector, sites: Indices, counts: Indices
) -> Matrix:
    squares = np.full(sites.shape, np.inf)
    for i in range(len(sites)):
        query = queries[i]
        for place in range(counts[i]):
            point, total = points[sites[i, place]], 0.0
            for j in range(len(multiplier)):
                total += ((point[j] - query[j]) * multiplier[j]) ** 2
            squares[i, place] = min(total, 1e308)
    return squares


@kernel
def _sparse_squares(
    queries: SparseParts, points: SparseParts, multiplier: Vector, sites: Indices, counts: Indices
) -> Matrix:
    (query_values, query_columns, query_starts), (values, columns, starts) = queries, points
    squares, beyond = np.full(sites.shape, np.inf), len(multiplier)
    for i in range(len(sites)):
        for place in range(counts[i]):
            a, a_end = query_starts[i], query_starts[i + 1]
            b, b_end = starts[sites[i, place]], starts[sites[i, place] + 1]
            total = 0.0
            while a < a_end or b < b_end:
                in_query = query_columns[a] if a < a_end else beyond
                in_site = columns[b] if b < b_end else beyond
                difference = 0.0
                if in_query <= in_site:
                    difference, a = query_values[a], a + 1
                if in_site <= in_query:
                    difference, b = difference - values[b], b + 1
                total += (difference * multiplier[min(in_query, in_site)]) ** 2
            squares[i, place] = min(total, 1e308)
    return squares
