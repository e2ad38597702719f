"""Covariances that hold when errors differ in variance or are correlated within groups.

They are those of MacKinnon and White (1985) and of Liang and Zeger (1986), with the small-sample
factors of R's sandwich package; and the two-way one of Cameron, Gelbach and Miller (2011), with those of
fixest. Each takes one more pass over the rows.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np
from scipy import sparse

from betahat.core.arrays import EPSILON, Indices, Matrix, Vector, ratio, slices
from betahat.core.coded import Coded
from betahat.core.errors import InputError, listing
from betahat.inference.estimates import upper_factor
from betahat.sample.rows import Block, Rows, add_up, dense_blocks
from betahat.solvers.glm.likelihood import MOST_CODED_INFLATION

PIECE_VALUES = 2**17  # so that the scores stay in the cache
KINDS = ("classical", "hc0", "hc1", "hc2", "hc3", "cluster")


def chosen_kind(asked: str | None, rows: Rows, is_sampled: bool) -> str:
    """Unless one is asked for, the covariance allows for clusters and for sampling weights."""
    return asked or ("cluster" if rows.n_groups else "hc1" if is_sampled else "classical")


def degrees_of_freedom(kind: str, rows: Rows, otherwise: float) -> float:
    """A clustered variance is a mean over the clusters, and has their degrees of freedom."""
    return min(cluster_counts(rows)) - 1 if kind == "cluster" else otherwise


def cluster_counts(rows: Rows) -> tuple[int, ...]:
    """The number of clusters in each way, of one or two."""
    return two_way(rows) or (rows.n_groups,)


def two_way(rows: Rows) -> tuple[int, ...]:
    """The number of clusters in each way, where there are two."""
    return tuple(int(way.max()) + 1 for way in rows.ways)


@dataclass(frozen=True)
class Scores:
    """For one unit of each row's weight, in coordinates where the information matrix is the identity."""

    gradients: Matrix
    leverage: Vector | None  # needed for HC2 and HC3 only

    def products(self, scale: Vector | None) -> Matrix:
        scaled = self.gradients if scale is None else self.gradients * scale[:, None]
        return np.asarray(scaled.T @ scaled)

    @property
    def size(self) -> int:
        return int(self.gradients.shape[1])

    def add_by_group(self, block: Block, sums: Matrix) -> None:
        """`sums` is coordinates x groups."""
        for total, column in zip(sums, self.gradients.T, strict=True):
            np.add.at(
                total, np.asarray(block.groups), column if block.weights is None else column * block.weights
            )


@dataclass(frozen=True)
class CodedScores:
    """The same, kept as each function's residual times [1, x], which `root` takes to the coordinates."""

    columns: Coded
    residuals: Matrix
    root: Matrix
    leverage: Vector | None

    def products(self, scale: Vector | None) -> Matrix:
        scaled, width = self.residuals * (1.0 if scale is None else scale), self.columns.n_columns + 1
        blocks = np.empty((len(scaled), width, len(scaled), width))
        for j, k in combinations_with_replacement(range(len(scaled)), 2):
            blocks[j, :, k] = blocks[k, :, j] = self.columns.bordered_products(scaled[j] * scaled[k])
        return np.asarray(self.root.T @ blocks.reshape(len(self.root), -1) @ self.root)

    @property
    def size(self) -> int:
        return int(self.root.shape[1])

    def add_by_group(self, block: Block, sums: Matrix) -> None:
        present, places = np.unique(np.asarray(block.groups), return_inverse=True)
        rows, starts = self.columns.tocsr(), np.arange(len(block) + 1)
        by_function = (
            sparse.csc_array((each * block.row_weights, places, starts)).tocsr() for each in self.residuals
        )
        parts = [part for each in by_function for part in (each.sum(axis=1)[:, None], each @ rows)]
        sums[:, present] += (sparse.hstack(list(map(sparse.csr_array, parts))) @ self.root).T


def sandwich_root(
    rows: Rows,
    scores: Callable[[Block], Scores | CodedScores],
    kind: str,
    frequencies: bool,
    n: float,
    estimated_scale: bool,
    note: Callable[[str], None],
    coefficients: Matrix,
    inflation: float,
) -> Matrix:
    """A root of the covariance, in those coordinates. A frequency weight makes its row several rows.

    `coefficients` takes the coordinates to the coefficients as they are reported. `inflation` is that of
    rounding, by changing to the coordinates after adding up: where it is great, `scores` gets no codes.
    """
    takes_codes = inflation <= MOST_CODED_INFLATION and rows.has_codes
    blur = inflation * takes_codes
    length = max(1024, PIECE_VALUES // (rows.n_columns + 1))

    def pieces(blocks: Iterable[Block]) -> Iterator[Block]:
        for block in blocks if takes_codes else dense_blocks(blocks):
            is_whole = isinstance(block.X, Coded) or kind == "cluster"
            yield from [block] if is_whole else map(block.part, slices(len(block), length))

    if kind == "cluster":
        if (count := min(cluster_counts(rows))) < 2:
            raise InputError("covariance='cluster' needs two or more clusters. Pass them to fit as `groups`.")
        n_groups = rows.n_groups
        sums = rows.reduce(lambda blocks: _group_sums(pieces(blocks), scores, n_groups), add_up)
        factor = count / (count - 1) * ((n - 1) / (n - sums.shape[1]) if estimated_scale else 1.0)
        if rows.ways:
            return np.asarray(_two_way_root(sums, rows.ways, coefficients, note) * np.sqrt(factor))
        return _root(upper_factor(sums).T * np.sqrt(factor), n_groups - 1)

    def block_products(block: Block) -> list[object]:
        found, weights, alone = scores(block), block.row_weights, []
        scale = np.sqrt(weights) if frequencies else weights
        if found.leverage is not None:
            left = 1 - found.leverage * (1.0 if frequencies else weights)
            alone = [block.label(int(row)) for row in (left < 1e-10).nonzero()[0]]
            scale = scale / np.where(left < 1e-10, np.inf, left) ** (0.5 if kind == "hc2" else 1.0)
        is_plain = block.weights is None and found.leverage is None
        return [found.products(None if is_plain else scale), alone]

    products, alone = rows.reduce(lambda blocks: add_up(map(block_products, pieces(blocks))), add_up)
    if alone:
        note(
            f"Leverage is one in row {listing(alone)}, so {kind.upper()} cannot estimate the variance "
            "there. It counts as zero, which makes too small the standard error of any coefficient that "
            "rests on it."
        )
    return _positive_root(products * (n / (n - len(products)) if kind == "hc1" else 1.0), blur)


def _two_way_root(
    sums: Matrix, ways: Sequence[Indices], coefficients: Matrix, note: Callable[[str], None]
) -> Matrix:
    """The covariances by each way, less that by their pairs, which both count."""
    ones, starts = np.ones(len(sums)), np.arange(len(sums) + 1)
    first, second = (sparse.csc_array((ones, way, starts)) @ sums for way in ways)
    both = first.T @ first + second.T @ second
    products = both - sums.T @ sums
    if np.linalg.eigvalsh(products).min(initial=0.0) >= -1e-12 * both.trace():
        return _positive_root(products)
    note(
        "The two-way clustered covariance was not positive semi-definite, as happens with few clusters, so "
        "its negative eigenvalues were set to zero. The result depends on the units of the columns."
    )
    values, vectors = np.linalg.eigh(coefficients @ products @ coefficients.T)
    root, lengths = vectors * np.sqrt(np.maximum(values, 0.0)), np.linalg.norm(coefficients, axis=1)[:, None]
    return np.asarray(np.linalg.lstsq(ratio(coefficients, lengths), ratio(root, lengths), rcond=None)[0])


def _positive_root(products: Matrix, inflation: float = 0.0) -> Matrix:
    values, vectors = np.linalg.eigh(products)
    rounding = 8 * EPSILON * max(len(values), inflation) * values.max(initial=0.0)
    return np.asarray(vectors * np.sqrt(np.where(values > rounding, values, 0.0)))


def _root(factor: Matrix, rank: int) -> Matrix:
    """Without the directions beyond `rank`. The clusters' scores sum to zero, so those are rounding error."""
    if factor.shape[1] <= rank:
        return factor
    vectors, lengths, _ = np.linalg.svd(factor, full_matrices=False)
    return np.asarray((vectors * lengths)[:, :rank])


def _group_sums(
    blocks: Iterable[Block], scores: Callable[[Block], Scores | CodedScores], n_groups: int
) -> Matrix:
    sums = None
    for block in blocks:
        found = scores(block)
        sums = np.zeros((found.size, n_groups)) if sums is None else sums
        found.add_by_group(block, sums)
    assert sums is not None
    return sums.T
