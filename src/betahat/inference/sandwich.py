"""Covariances that hold when errors differ in variance or are correlated within groups.

They are those of MacKinnon and White (1985) and of Liang and Zeger (1986), with the small-sample
factors of R's sandwich package. Each takes one more pass over the rows.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from betahat.core.arrays import EPSILON, Matrix, Vector, slices
from betahat.core.errors import InputError, listing
from betahat.inference.estimates import upper_factor
from betahat.sample.rows import Block, Rows, add_up

PIECE_VALUES = 2**17  # so that the scores stay in the cache
KINDS = ("classical", "hc0", "hc1", "hc2", "hc3", "cluster")


def chosen_kind(asked: str | None, rows: Rows, is_sampled: bool) -> str:
    """Unless one is asked for, the covariance allows for clusters and for sampling weights."""
    return asked or ("cluster" if rows.n_groups else "hc1" if is_sampled else "classical")


def degrees_of_freedom(kind: str, rows: Rows, otherwise: float) -> float:
    """A clustered variance is a mean over the clusters, and has their degrees of freedom."""
    return rows.n_groups - 1 if kind == "cluster" else otherwise


@dataclass(frozen=True)
class Scores:
    """For one unit of each row's weight, in coordinates where the information matrix is the identity."""

    gradients: Matrix
    leverage: Vector | None  # needed for HC2 and HC3 only


def sandwich_root(
    rows: Rows,
    scores: Callable[[Block], Scores],
    kind: str,
    frequencies: bool,
    n: float,
    estimated_scale: bool,
    note: Callable[[str], None],
) -> Matrix:
    """A root of the covariance, in those coordinates. A frequency weight makes its row several rows."""
    if kind == "cluster":
        if (n_groups := rows.n_groups) < 2:
            raise InputError("covariance='cluster' needs two or more clusters. Pass them to fit as `groups`.")
        sums = rows.reduce(lambda blocks: _group_sums(blocks, scores, n_groups), add_up)
        factor = n_groups / (n_groups - 1) * ((n - 1) / (n - sums.shape[1]) if estimated_scale else 1.0)
        return _root(upper_factor(sums).T * np.sqrt(factor), n_groups - 1)

    def block_products(block: Block) -> list[object]:
        found, weights, alone = scores(block), block.row_weights, []
        scale = np.sqrt(weights) if frequencies else weights
        if found.leverage is not None:
            left = 1 - found.leverage * (1.0 if frequencies else weights)
            alone = [block.label(int(row)) for row in (left < 1e-10).nonzero()[0]]
            scale = scale / np.where(left < 1e-10, np.inf, left) ** (0.5 if kind == "hc2" else 1.0)
        is_plain = block.weights is None and found.leverage is None
        scaled = found.gradients if is_plain else found.gradients * scale[:, None]
        return [scaled.T @ scaled, alone]

    length = max(1024, PIECE_VALUES // (rows.n_columns + 1))
    products, alone = rows.total(
        lambda block: add_up(block_products(block.part(piece)) for piece in slices(len(block), length))
    )
    if alone:
        note(
            f"Leverage is one in row {listing(alone)}, so {kind.upper()} cannot estimate the variance "
            "there. It counts as zero, which makes too small the standard error of any coefficient that "
            "rests on it."
        )
    values, vectors = np.linalg.eigh(products * (n / (n - len(products)) if kind == "hc1" else 1.0))
    rounding = 8 * EPSILON * len(values) * values.max(initial=0.0)
    return np.asarray(vectors * np.sqrt(np.where(values > rounding, values, 0.0)))


def _root(factor: Matrix, rank: int) -> Matrix:
    """Without the directions beyond `rank`. The clusters' scores sum to zero, so those are rounding error."""
    if factor.shape[1] <= rank:
        return factor
    vectors, lengths, _ = np.linalg.svd(factor, full_matrices=False)
    return np.asarray((vectors * lengths)[:, :rank])


def _group_sums(blocks: Iterable[Block], scores: Callable[[Block], Scores], n_groups: int) -> Matrix:
    sums = None
    for block in blocks:
        gradients = scores(block).gradients
        sums = np.zeros((n_groups, gradients.shape[1])) if sums is None else sums
        assert block.groups is not None
        present, places = np.unique(block.groups, return_inverse=True)
        sums[present] += sparse.csc_array((block.row_weights, places, np.arange(len(block) + 1))) @ gradients
    assert sums is not None
    return sums
