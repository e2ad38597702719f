"""What a generalised linear model needs to know of its response (McCullagh and Nelder, 1989, chapter 2).

A model has one or more linear functions of the columns, whose values are the scores. Scores, means and
targets are arrays of functions x rows. A family with its canonical link needs only the four abstract
methods; one with another link also gives `residuals` and `curvature`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, TypeAlias

import numpy as np

from betahat.core.arrays import Indices, Matrix, Vector

# Each row's Hessian by its scores, as the sum over terms (c, w) of w[row] c c', in which nothing cancels.
HessianTerms: TypeAlias = Iterable[tuple[Vector, Vector]]


@dataclass(frozen=True)
class Fitted:
    """What some scores say of each row."""

    losses: Vector
    means: Matrix
    residuals: Matrix
    hessian: Callable[[], HessianTerms]


@dataclass(frozen=True)
class NullModel:
    """The fit with no columns to one training set."""

    family: "Family"  # as far as that set shows it
    totals: Vector
    weight: float
    scores: Vector
    scale: float  # the size of a target, against which residuals and curvatures count as small
    loss: float = np.inf  # where the totals determine it


class Iterates(NamedTuple):
    """Several models on the same rows. Their scores and means are points x functions x rows."""

    scores: Matrix
    means: Matrix
    targets: Matrix
    weights: Vector


class Family(ABC):
    is_symmetric = False  # whether adding one number to every function changes nothing
    has_exact_losses: ClassVar[bool] = False  # whether a small loss keeps its digits
    largest_curvature: ClassVar[float] = np.inf
    # For one function, a kernel of (columns, targets, weights, coef, sums, scaled) that reads each row once.
    # It adds the loss and minus the gradient to `sums`, and returns the worst row's loss. If `scaled` has
    # room, it gets the rows whose cross-products are the Hessian.
    add_sums: ClassVar[Callable[..., float] | None] = None

    @abstractmethod
    def link(self, means: Matrix) -> Matrix: ...

    @abstractmethod
    def mean(self, scores: Matrix) -> Matrix:
        """The inverse of the link. The scores may have a first axis of points, and may be overwritten."""

    @abstractmethod
    def variance(self, means: Matrix) -> Matrix: ...

    @abstractmethod
    def losses(self, scores: Matrix, targets: Matrix) -> Vector:
        """Half of each row's deviance: its negative log-likelihood, less that of a perfect fit."""

    @property
    def n_functions(self) -> int:
        return 1

    def targets(self, y: Vector) -> Matrix:
        """The response, in the form that the means estimate."""
        return np.ascontiguousarray(y[None], dtype=np.float64)

    def residuals(self, means: Matrix, targets: Matrix) -> Matrix:
        """Minus the derivative of the loss by each score."""
        return np.asarray(targets - means)

    def curvature(self, means: Matrix, targets: Matrix) -> Matrix:
        """The second derivative of the loss by each score."""
        return self.variance(means)

    def coupling(self, means: Matrix) -> Matrix:
        """The u for which the second derivative by two different scores of a row is -u[j] u[k]."""
        return np.zeros(means.shape)

    def jeffreys(self, means: Matrix) -> tuple[Matrix, Vector]:
        """What Firth's penalty adds to a row's residual and curvature, for each unit of its leverage."""
        raise NotImplementedError

    def limit(self, coef: Matrix, worst: float) -> Matrix | None:
        """Coefficients that stand for infinity, if the worst row's loss shows that the loss ends at zero."""
        return None

    def totals(self, y: Vector, weights: Vector) -> Vector:
        """The sums over rows that determine the null model."""
        return np.array([weights.sum(), weights @ y])

    def null_model(self, totals: Vector, intercept: bool) -> NullModel:
        mean = totals[1:] / totals[0]
        scores = self.link(mean[None])[0] if intercept else np.zeros(1)
        scale = np.abs(self.residuals(mean[None], np.zeros((1, 1)))).max()
        return NullModel(self, totals, float(totals[0]), scores, float(scale) or 1.0)

    @np.errstate(over="ignore", invalid="ignore")  # the solvers shorten a step that overflows
    def evaluate(self, scores: Matrix, targets: Matrix) -> Fitted:
        means = self.mean(scores.copy())
        losses, residuals = self.losses(scores, targets), self.residuals(means, targets)
        return Fitted(losses, means, residuals, lambda: [(np.ones(1), self.curvature(means, targets)[0])])

    @np.errstate(over="ignore", invalid="ignore")
    def advance(self, iterates: Iterates, points: Indices, rows: slice, change: Matrix, afresh: bool) -> None:
        """Add a change to the scores of some points and rows, and replace it by that of weighted residuals.

        `change` has a row for each point and function. If `afresh`, scores and residuals start from zero.
        """
        at, targets = (points, slice(None), rows), iterates.targets[:, rows]
        change = change.reshape(len(points), *targets.shape)
        before = 0.0 if afresh else self.residuals(iterates.means[at], targets)
        iterates.scores[at] = change if afresh else iterates.scores[at] + change
        iterates.means[at] = means = self.mean(iterates.scores[at])
        change[:] = (self.residuals(means, targets) - before) * iterates.weights[rows]
