"""The logistic log-likelihood of some rows, with its gradient and Hessian (ESL 4.20 to 4.25).

A `line` has a row for each class but the first: the intercept and slopes of its log odds against the first.
Derivatives are taken in coordinates where the columns are orthonormal, so no step depends on units.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import combinations
from typing import Any, TypeAlias

import numpy as np

from betahat.core.arrays import EPSILON, Indices, Matrix, Vector, column_squares, dense, slices
from betahat.core.compile import kernel
from betahat.core.lazy import lazy
from betahat.sample.problem import Problem
from betahat.sample.rows import Block

# Two classes, and the weight with which each row ties their log odds.
Pairs: TypeAlias = Iterable[tuple[int, int, Vector]]

NEGLIGIBLE_CURVATURE = 1e-20
MOST_INFLATION = 1e3  # of rounding, by forming cross-products before the change of coordinates


@dataclass(frozen=True)
class Frame:
    """The columns that are not aliased, and coordinates for them with mean square one."""

    kept: Indices
    centre: Vector  # where intercepts are taken: zero if that costs no digits, which spares a copy
    transform: Matrix  # from [1, x - centre] to the coordinates
    sizes: Vector  # the root mean square of each of [1, x - centre]

    @classmethod
    def of(cls, problem: Problem) -> "Frame":
        triangle, scaling, first = problem.qr, problem.scaling, int(problem.intercept)
        mean, deviation = scaling.centre[triangle.kept], scaling.deviation[triangle.kept]
        centre = mean * (np.abs(mean) > 3 * deviation).any()
        transform = np.zeros((1 + triangle.rank, first + triangle.rank))
        transform[1:, first:] = triangle.inverse / deviation[:, None]
        transform[0] = (centre - mean) @ transform[1:]
        transform[0, :first] = 1.0
        return cls(triangle.kept, centre, transform, np.append(1.0, np.hypot(deviation, mean - centre)))

    @property
    def rank(self) -> int:
        return int(self.transform.shape[1])

    @property
    def has_intercept(self) -> bool:
        return self.rank > len(self.kept)

    @lazy
    def is_well_conditioned(self) -> bool:
        return bool(column_squares(self.transform * self.sizes[:, None]).max(initial=0) < MOST_INFLATION)

    def columns(self, X: Any) -> Matrix:
        X = dense(X if X.shape[1] == len(self.kept) else X[:, self.kept])
        return X - self.centre if self.centre.any() else np.asarray(X, dtype=np.float64)

    def coordinates(self, columns: Matrix) -> Matrix:
        return affine(columns, self.transform.T).T

    def noise(self, line: Matrix) -> float:
        """The typical rounding error of a row's log odds."""
        return float(EPSILON * (1 + (np.abs(line) @ self.sizes).max(initial=0.0)))

    def sums(self, columns: Matrix, values: Matrix) -> Vector:
        """The products of each row of values with the coordinates, end to end."""
        products = np.column_stack([values.sum(axis=1), values @ columns])
        return np.asarray(products @ self.transform).ravel()

    def information(self, columns: Matrix, pairs: Pairs, n_classes: int) -> Matrix:
        """The Hessian as a sum over pairs of classes, in which nothing cancels."""
        coordinates = np.ascontiguousarray(self.coordinates(columns))
        blocks = np.zeros((n_classes, self.rank, n_classes, self.rank))
        for j, k, weights in pairs:
            felt = (weights > NEGLIGIBLE_CURVATURE * weights.max()).nonzero()[0]
            rows = felt if 2 * len(felt) < len(weights) else slice(None)
            products = _products(coordinates[rows], weights[rows])
            blocks[j, :, j] += products
            blocks[k, :, k] += products
            blocks[j, :, k] = blocks[k, :, j] = -products
        return blocks[1:, :, 1:].reshape(((n_classes - 1) * self.rank,) * 2)


def _products(columns: Matrix, weights: Vector) -> Matrix:
    scaled = columns * np.sqrt(weights)[:, None]
    return np.asarray(scaled.T @ scaled)


def affine(columns: Matrix, line: Matrix) -> Matrix:
    """Functions x rows."""
    values: Matrix = line[:, 1:] @ columns.T
    values += line[:, :1]
    return values


def recentred(line: Matrix, shift: Vector) -> Matrix:
    """The same functions, along the last axis, with their intercepts taken `shift` further on."""
    moved = line.copy()
    moved[..., 0] += line[..., 1:] @ shift
    return moved


def rivalry(scores: Matrix, classes: Indices) -> Matrix:
    """Classes x rows: the log odds of each class against the row's own."""
    every = np.concatenate([np.zeros((1, len(classes))), scores])
    return np.asarray(every - every[classes, np.arange(len(classes))])


def every_pair(shares: Matrix, weights: Vector) -> Pairs:
    return ((j, k, weights * shares[j] * shares[k]) for j, k in combinations(range(len(shares)), 2))


@dataclass(frozen=True)
class Fitted:
    """What log odds say of each row, accurate even where a probability is all but one."""

    losses: Vector  # minus the log probability of its own class
    residuals: Matrix  # indicator less probability, for each class but the first
    probabilities: Matrix  # for each class

    @classmethod
    def of(cls, scores: Matrix, classes: Indices) -> "Fitted":
        gaps, own = rivalry(scores, classes), (classes, np.arange(len(classes)))
        top = gaps.max(axis=0)
        odds = np.exp(np.maximum(gaps - top, -300.0))
        own_odds, odds[own] = odds[own], 0.0
        others = odds.sum(axis=0)
        total = others + own_odds
        probabilities = odds / total
        residuals = -probabilities
        probabilities[own], residuals[own] = own_odds / total, others / total
        return cls(top + np.log1p(others + (own_odds - 1)), residuals[1:], probabilities)


@kernel(reorder=True)
def _add_binary_sums(
    columns: Matrix, classes: Indices, weights: Vector, line: Vector, sums: Vector, scaled: Matrix
) -> float:
    """`Fitted` for two classes, fused with the products around it, so that each row is read once.

    It adds the loss and the gradient to `sums`, and returns the worst row's loss. If there is room, it also
    writes the rows whose cross-products are the Hessian.
    """
    slopes, gradient, worst = line[1:], sums[2:], 0.0
    for i in range(len(columns)):
        row, score = columns[i], line[0]
        for j in range(len(row)):
            score += row[j] * slopes[j]
        against = -score if classes[i] else score
        odds = np.exp(-min(abs(score), 300.0))  # keeps clear of slow subnormal numbers
        # The plain logarithm is faster, and loses digits only where the odds are small.
        loss = (np.log(1 + odds) if odds > 0.01 else np.log1p(odds)) + max(against, 0.0)
        miss = (1.0 if against > 0 else odds) / (1 + odds)
        residual, worst = weights[i] * (miss if classes[i] else -miss), max(worst, loss)
        sums[0] += weights[i] * loss
        sums[1] += residual
        for j in range(len(row)):
            gradient[j] += residual * row[j]
        if len(scaled):
            root, target = np.sqrt(weights[i] * odds) / (1 + odds), scaled[i, 1:]
            scaled[i, 0] = root
            for j in range(len(row)):
                target[j] = root * row[j]
    return worst


@dataclass(frozen=True)
class Likelihood:
    """The model for one training set, which may lack some of the classes."""

    frame: Frame
    class_weights: Vector

    @property
    def present(self) -> Indices:
        return self.class_weights.nonzero()[0]

    @property
    def weight(self) -> float:
        return float(self.class_weights.sum())

    def classes(self, block: Block) -> Indices:
        """Numbered among those that are present."""
        return block.classes if self.class_weights.all() else self.present.searchsorted(block.classes)

    def null_line(self) -> Matrix:
        """The fit with no columns."""
        weights = self.class_weights[self.present]
        line = np.zeros((len(weights) - 1, len(self.frame.sizes)))
        if self.frame.has_intercept:
            line[:, 0] = np.log(weights[1:] / weights[0])
        return line

    def null_loss(self, added: float = 0.0) -> float:
        """Its loss, with some weight added to each class."""
        weights = self.class_weights[self.present] + added
        shares = weights if self.frame.has_intercept else np.ones(len(weights))
        return float(-weights @ np.log(shares / shares.sum()))

    def change(self, step: Vector) -> Matrix:
        """A step in the coordinates, as a change in the line."""
        return np.asarray(step.reshape(len(self.present) - 1, self.frame.rank) @ self.frame.transform.T)

    def derivatives(self, line: Matrix, curved: bool, block: Block) -> list[Any]:
        """Sums of the loss, its descent gradient and, if `curved`, its Hessian; and the worst row's loss."""
        if len(line) == 1 and (self.frame.is_well_conditioned or not curved):
            return self._binary_derivatives(line[0], curved, block)
        columns, weights = self.frame.columns(block.X), block.row_weights
        fitted = Fitted.of(affine(columns, line), self.classes(block))
        pairs = every_pair(fitted.probabilities, weights)
        return [
            weights @ fitted.losses,
            self.frame.sums(columns, fitted.residuals * weights),
            self.frame.information(columns, pairs, len(line) + 1) if curved else 0.0,
            [fitted.losses.max()],
        ]

    def _binary_derivatives(self, line: Vector, curved: bool, block: Block) -> list[Any]:
        width, transform, worst = len(line), self.frame.transform, 0.0
        classes, weights = np.ascontiguousarray(self.classes(block)), np.ascontiguousarray(block.row_weights)
        sums, products = np.zeros(1 + width), np.zeros((width, width) if curved else 0)
        for rows in slices(len(block), max(1024, 2**16 // width)):
            columns = np.ascontiguousarray(self.frame.columns(block.X[rows]))
            scaled = np.empty((len(columns) * curved, width))
            worst = max(worst, _add_binary_sums(columns, classes[rows], weights[rows], line, sums, scaled))
            if curved:
                products += scaled.T @ scaled
        return [sums[0], sums[1:] @ transform, transform.T @ products @ transform if curved else 0.0, [worst]]
