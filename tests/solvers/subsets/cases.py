"""Awkward subset problems, and the slow, obvious answers to them."""

from dataclasses import dataclass, field, replace
from itertools import combinations

import numpy as np

from betahat.sample.problem import Root
from betahat.solvers.subsets import Margins

KINDS = [
    "plain",
    "correlated",
    "duplicates",
    "collinear",
    "constants",
    "dummy trap",
    "ill conditioned",
    "near duplicates",
    "near perfect",
    "perfect",
    "factors",
    "nested factors",
    "orthogonal ties",
    "wide",
]


def root_of(X, y, weights=None):
    """The triangle of tall data, or the centred rows of wide data."""
    n, p = X.shape
    weights = np.full(n, 1 / n) if weights is None else weights / weights.sum()
    columns = (X - weights @ X) * np.sqrt(weights)[:, None]
    response = (y - weights @ y) * np.sqrt(weights)
    varies = np.ptp(X[weights > 0], axis=0) > 0
    columns *= varies / (np.linalg.norm(columns, axis=0) + ~varies)
    noise = 512 * np.finfo(float).eps * varies
    if p >= n:
        return Root(columns, response, 0.0, noise)
    upper = np.linalg.qr(np.column_stack([columns, response]), mode="r")
    return Root(upper[:p, :p], upper[:p, p], upper[p, p] ** 2, noise)


@dataclass
class Case:
    root: Root
    terms: np.ndarray
    forced: np.ndarray
    pairs: list = field(default_factory=list)  # of a term and a margin of it

    @classmethod
    def of(cls, X, y, weights=None):
        return cls(root_of(X, y, weights), np.arange(X.shape[1]), np.zeros(X.shape[1], dtype=bool))

    @property
    def arguments(self):
        return self.root, self.terms, self.forced

    @property
    def sizes(self):
        return np.arange(self.forced.sum(), len(self.forced) + 1)

    @property
    def margins(self):
        return Margins(np.array(self.pairs, dtype=np.intp).reshape(-1, 2))

    def with_margins(self, seed):
        """The same, where each later term needs up to two of those before it."""
        rng, later = np.random.default_rng(seed), range(len(self.forced) // 3, len(self.forced))
        pairs = {(term, int(margin)) for term in later for margin in rng.integers(term, size=rng.integers(3))}
        case = replace(self, pairs=sorted(pairs))
        forced = case.completed(set(np.flatnonzero(self.forced)[:1]))
        return replace(case, forced=np.isin(np.arange(len(self.forced)), list(forced)))

    def completed(self, subset):
        subset = set(subset)
        for term, margin in reversed(self.pairs):
            subset |= {margin} if term in subset else set()
        return subset

    def span(self, subset):
        columns = self.root.columns[:, np.isin(self.terms, list(subset))]
        directions, lengths, _ = np.linalg.svd(columns, full_matrices=False)
        return directions[:, lengths > 1e-12]

    def length(self, subset):
        """The length of a subset's residual, the remainder aside."""
        span = self.span(subset)
        return np.linalg.norm(self.root.response - span @ (span.T @ self.root.response))

    def lengths(self, result):
        return np.linalg.norm(self.root.response - result.coef @ self.root.columns.T, axis=1)

    def first_best(self, subsets):
        subsets = [subset for subset in subsets if self.completed(subset) == set(subset)]
        lengths = np.array([self.length(subset) for subset in subsets])
        return set(subsets[np.argmax(lengths <= lengths.min() * (1 + 5e-10) + 1e-12)])

    def brute_force(self, size):
        forced, free = tuple(np.flatnonzero(self.forced)), np.flatnonzero(~self.forced)
        return self.first_best(forced + others for others in combinations(free, size - len(forced)))


def as_sets(result):
    return [set(np.flatnonzero(row)) for row in result.chosen]


def random_problem(rng, n, p, correlation=0.5):
    X = np.sqrt(1 - correlation) * rng.standard_normal((n, p))
    X += np.sqrt(correlation) * rng.standard_normal((n, 1))
    signal = X[:, rng.choice(p, min(p // 2, 15), replace=False)] @ rng.standard_normal(min(p // 2, 15))
    return X, signal / signal.std() + rng.standard_normal(n)


def awkward(kind, seed, p=9):
    """A problem of the given kind. Odd seeds force two terms in."""
    rng = np.random.default_rng([seed, KINDS.index(kind)])
    n = {"wide": p - 2, "orthogonal ties": 4 * p}.get(kind, 60)
    X, y = random_problem(rng, n, p, 0.98 if kind == "correlated" else 0.3)
    terms = np.arange(p)
    a, b, c, d = rng.choice(p, 4, replace=False)
    if kind == "duplicates":
        X[:, a], X[:, c] = X[:, b], -3 * X[:, d]
    elif kind == "collinear":
        X[:, a], X[:, d] = X[:, b] + X[:, c], X[:, b] - 2 * X[:, c]
    elif kind == "constants":
        X[:, a], X[:, b] = 0.3, 0.0
    elif kind == "dummy trap":
        X[:, [a, b, c, d]] = np.eye(4)[np.arange(n) % 4]
        y += X[:, a] - 2 * X[:, b]
    elif kind == "ill conditioned":
        rotation = np.linalg.qr(rng.standard_normal((p, p)))[0]
        X = X * np.geomspace(1, 1e-7, p) @ rotation
    elif kind == "near duplicates":
        X[:, a], X[:, c] = X[:, b] + 1e-7 * X[:, a], X[:, d] + 1e-5 * X[:, c]
    elif kind in ("near perfect", "perfect"):
        y = X[:, a] - 2 * X[:, b] + X[:, c] + (kind == "near perfect") * 1e-8 * y
    elif kind == "factors":
        widths = rng.integers(seed % 3 > 0, 4, p)
        terms = np.repeat(terms, widths)
        X, y = random_problem(rng, n, len(terms))
        X[:, rng.integers(len(terms))] = 0.0
    elif kind == "nested factors":
        fine = np.arange(n) % 6
        coarse, crossed = np.eye(3)[fine // 2], np.eye(3)[np.arange(n) // 6 % 3]
        blocks = [X[:, [j]] for j in range(p)]
        blocks[a], blocks[b], blocks[c] = coarse[:, 1:], np.eye(6)[fine][:, 1:], crossed
        X, terms = np.hstack(blocks), np.repeat(terms, [block.shape[1] for block in blocks])
        y += fine // 2
    elif kind == "orthogonal ties":
        X = np.linalg.qr(X - X.mean(axis=0))[0]
        y = X @ rng.choice([-2.0, -1.0, 1.0, 2.0], p)
    forced = np.zeros(p, dtype=bool)
    forced[rng.choice(p, 2 * (seed % 2), replace=False)] = True
    return Case(root_of(X, y), terms, forced)
