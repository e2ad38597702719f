"""What a generalised linear model needs to know of its response (McCullagh and Nelder, 1989, chapter 2).

A model has one or more linear functions of the columns, whose values, with any offset, are the scores.
Scores, means and targets are arrays of functions x rows.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, TypeAlias

import numpy as np

from betahat.core.arrays import Indices, Mask, Matrix, Vector

# Each row's Hessian by its scores, as the sum over terms (c, w) of w[row] c c', in which nothing cancels.
HessianTerms: TypeAlias = Iterable[tuple[Vector, Vector]]

DECIDED = 9.0  # a lead in log odds; one that is wrongly taken as decided costs only time


@dataclass(frozen=True)
class Fitted:
    """What some scores say of each row."""

    losses: Vector  # half of its deviance: its negative log-likelihood, less that of a perfect fit
    state: Matrix  # see `Family.state`
    residuals: Matrix
    hessian: Callable[[], HessianTerms]


@dataclass(frozen=True)
class NullModel:
    """The fit with no columns to one training set."""

    family: "Family"  # as far as that set shows it
    totals: Vector
    weight: float
    scores: Vector
    scale: float  # the size of a row's loss, against which gains and curvatures count as small
    loss: float = np.inf  # where it is known
    unit: float = 1.0  # the size of a score, against which steps count as small
    has_offsets: bool = False


class Iterates(NamedTuple):
    """Several models on the same rows. Their scores and states are points x functions x rows."""

    scores: Matrix
    states: Matrix
    targets: Matrix
    weights: Vector


class Family(ABC):
    is_symmetric = False  # whether adding one number to every function changes nothing
    has_exact_losses: ClassVar[bool] = False  # whether a small loss keeps its digits
    # For one function, a kernel of (columns, targets, weights, coef, sums, scaled) that reads each row once.
    # It adds the loss and minus the gradient to `sums`, and returns the worst row's loss. If `scaled` has
    # room, it gets the rows whose cross-products are the Hessian.
    add_sums: ClassVar[Callable[..., float] | None] = None

    @abstractmethod
    def link(self, means: Matrix) -> Matrix: ...

    @abstractmethod
    def state(self, scores: Matrix) -> Matrix:
        """What the derivatives are computed from: the means, or where those would lose digits, the scores.

        The scores may have a first axis of points, and may be overwritten.
        """

    @abstractmethod
    def evaluate(self, scores: Matrix, targets: Matrix) -> Fitted: ...

    @abstractmethod
    def residuals(self, state: Matrix, targets: Matrix) -> Matrix:
        """Minus the derivative of the loss by each score."""

    @abstractmethod
    def curvature(self, state: Matrix, targets: Matrix) -> Matrix:
        """The second derivative of the loss by each score; its expectation, where it could be negative."""

    @abstractmethod
    def totals(self, y: Vector, weights: Vector) -> Vector:
        """The sums over rows that determine the null model, if it has no offsets."""

    @abstractmethod
    def null_model(self, totals: Vector, intercept: bool) -> NullModel: ...

    @abstractmethod
    def contests(self, scores: Matrix, y: Vector, scale: float) -> tuple[Indices, Mask]:
        """Each row's own class, and (classes x rows) those that it has not yet left far behind.

        For a number there are two: a row whose loss can vanish only at infinity has that side for its own.
        """

    @property
    def n_functions(self) -> int:
        return 1

    @property
    def is_quadratically_solved(self) -> bool:
        """Whether `curvature` is the second derivative itself, as Newton's method needs to be quick."""
        return True

    def targets(self, y: Vector) -> Matrix:
        """The response, in the form that the means estimate."""
        return np.ascontiguousarray(y[None], dtype=np.float64)

    def largest_curvature(self, state: Matrix, targets: Matrix) -> float:
        """A bound on the curvature of any row, at this state and near it."""
        return float(self.curvature(state, targets).max())

    def coupling(self, state: Matrix) -> Matrix:
        """The u for which the second derivative by two different scores of a row is -u[j] u[k]."""
        return np.zeros(state.shape)

    def information(self, fitted: Fitted) -> HessianTerms:
        """The Hessian's expectation. With the canonical link, that is the Hessian."""
        return fitted.hessian()

    def starting_scores(self, targets: Matrix, null: NullModel) -> Matrix:
        """Finite scores near those that would fit each row."""
        return self.link((targets + 0.5 / self.n_functions) / 2)

    def typical_offset(self, offsets: Vector, weights: Vector) -> float:
        """The one offset that would leave the null model's intercept about where these do."""
        return float(weights @ offsets / weights.sum())

    def limit(self, coef: Matrix, worst: float) -> Matrix | None:
        """Coefficients that stand for infinity, if the worst row's loss shows that the loss ends at zero."""
        return None

    @np.errstate(over="ignore", invalid="ignore")
    def advance(self, iterates: Iterates, points: Indices, rows: slice, change: Matrix, afresh: bool) -> None:
        """Add a change to the scores of some points and rows, and replace it by that of weighted residuals.

        `change` has a row for each point and function. If `afresh`, scores and residuals start from zero.
        """
        at, targets = (points, slice(None), rows), iterates.targets[:, rows]
        change = change.reshape(len(points), *targets.shape)
        before = 0.0 if afresh else self.residuals(iterates.states[at], targets)
        iterates.scores[at] = change if afresh else iterates.scores[at] + change
        iterates.states[at] = state = self.state(iterates.scores[at])
        change[:] = (self.residuals(state, targets) - before) * iterates.weights[rows]
