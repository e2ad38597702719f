"""The multinomial family, whose means are the softmax of the scores (ESL 4.17 to 4.19)."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations
from typing import ClassVar

import numpy as np

from betahat.core.arrays import Indices, Mask, Matrix, Vector
from betahat.core.compile import kernel
from betahat.families.exponential import exponential
from betahat.families.family import DECIDED, Family, Fitted, HessianTerms, Iterates, NullModel

SEPARATING_LOSS = 0.1  # if no row's loss is larger, every class is separated with room to spare
CERTAIN = 25.0  # log odds that stand for infinity
LARGEST_EXPONENT = 50.0  # smaller probabilities than this gives would only slow the arithmetic


@dataclass(frozen=True, eq=False)
class Multinomial(Family):
    """A function for each class but the first, which is the reference.

    The symmetric form, which suits a penalty, has one for every class (ESL 18.10).
    """

    classes: Indices  # the numbers that the response takes, ascending
    is_symmetric: bool = False
    has_exact_losses: ClassVar[bool] = True

    @property
    def n_functions(self) -> int:
        return len(self.classes) - self._first

    @property
    def _first(self) -> int:
        """The first class that has a function."""
        return 0 if self.is_symmetric else 1

    def targets(self, y: Vector) -> Matrix:
        return np.asarray(y == self.classes[self._first :, None], dtype=np.float64)

    def _with_reference(self, values: Matrix, reference: Vector | float = 0.0) -> Matrix:
        if self.is_symmetric:
            return values
        every = np.empty((*values.shape[:-2], len(self.classes), values.shape[-1]))
        every[..., 0, :], every[..., 1:, :] = reference, values
        return every

    def _log_odds(self, shares: Matrix) -> Matrix:
        logs = np.log(shares)
        return np.asarray(logs - logs.mean(axis=0) if self.is_symmetric else logs[1:] - logs[0])

    def link(self, means: Matrix) -> Matrix:
        return self._log_odds(self._with_reference(means, 1 - means.sum(axis=0)))

    def state(self, scores: Matrix) -> Matrix:
        """The means."""
        scores = self._with_reference(scores)
        scores -= scores.max(axis=-2, keepdims=True)
        np.exp(scores, out=scores)
        scores *= 1 / scores.sum(axis=-2, keepdims=True)
        return scores[..., self._first :, :]

    def residuals(self, state: Matrix, targets: Matrix) -> Matrix:
        return np.asarray(targets - state)

    def curvature(self, state: Matrix, targets: Matrix) -> Matrix:
        return np.asarray(state * (1 - state))

    def largest_curvature(self, state: Matrix, targets: Matrix) -> float:
        return 0.25

    def coupling(self, state: Matrix) -> Matrix:
        return state

    def contests(self, scores: Matrix, y: Vector, scale: float) -> tuple[Indices, Mask]:
        return self.classes.searchsorted(y), self.against_own(scores, self.targets(y)) > -DECIDED

    def against_own(self, scores: Matrix, targets: Matrix) -> Matrix:
        """Classes x rows: the log odds of each class against the row's own."""
        return np.asarray(self._with_reference(scores) - (scores * targets).sum(axis=0))

    def evaluate(self, scores: Matrix, targets: Matrix) -> Fitted:
        """Accurate even where a probability is all but one."""
        gaps, own = self.against_own(scores, targets), self._with_reference(targets, 1 - targets.sum(axis=0))
        top = gaps.max(axis=0)
        odds = np.exp(np.maximum(gaps - top, -300.0))
        own_odds = odds * own
        other_odds = odds - own_odds
        mine, others = own_odds.sum(axis=0), other_odds.sum(axis=0)
        total, first = others + mine, self._first
        shares, residuals = odds / total, (targets * others - other_odds[first:]) / total
        return Fitted(
            top + np.log1p(others + (mine - 1)), shares[first:], residuals, partial(self.pairs, shares)
        )

    def pairs(self, shares: Matrix) -> HessianTerms:
        """The Hessian at the probabilities of every class, as a term for each pair of classes."""
        picks = np.eye(len(shares))[:, self._first :]
        return ((picks[k] - picks[j], shares[j] * shares[k]) for j, k in combinations(range(len(shares)), 2))

    def limit(self, coef: Matrix, worst: float) -> Matrix | None:
        if not worst < SEPARATING_LOSS:
            return None
        return np.asarray(coef * max(1.0, CERTAIN / -np.log(np.expm1(max(worst, 1e-300)))))

    def totals(self, y: Vector, weights: Vector) -> Vector:
        """The weight of each class."""
        return np.bincount(y.astype(np.intp), weights, self.classes[-1] + 1)

    def null_model(self, totals: Vector, intercept: bool) -> NullModel:
        """A class without rows is left out of its family."""
        present = totals.nonzero()[0]
        shares = totals[present] if intercept else np.ones(len(present))
        family, loss = replace(self, classes=present), -totals[present] @ np.log(shares / shares.sum())
        return NullModel(family, totals, float(totals.sum()), self._log_odds(shares), 1.0, float(loss))

    def advance(self, iterates: Iterates, points: Indices, rows: slice, change: Matrix, afresh: bool) -> None:
        if self.is_symmetric or self.n_functions == 1:
            _advance(change, points, rows.start, afresh, *iterates, np.empty((2, change.shape[1])))
        else:
            super().advance(iterates, points, rows, change, afresh)


@kernel(reorder=True)
def _advance(
    change: Matrix,
    points: Indices,
    first: int,
    afresh: bool,
    scores: Matrix,
    means: Matrix,
    indicators: Matrix,
    shares: Vector,
    scratch: Matrix,
) -> None:
    """`Family.advance` for the symmetric form, or for two classes."""
    n_functions, n_rows = len(indicators), change.shape[1]
    largest, total, weights = scratch[0], scratch[1], shares[first:]
    for row in range(len(points)):
        for i in range(n_rows):
            largest[i], total[i] = (0.0, 1.0) if n_functions == 1 else (-np.inf, 0.0)
        for k in range(n_functions):
            score, step = scores[points[row], k, first:], change[row * n_functions + k]
            for i in range(n_rows):
                score[i] = step[i] = step[i] + (0.0 if afresh else score[i])
                largest[i] = step[i] if n_functions > 1 and step[i] > largest[i] else largest[i]
        for k in range(n_functions):
            power = change[row * n_functions + k]
            for i in range(n_rows):
                power[i] = exponential(power[i] - largest[i], -LARGEST_EXPONENT, LARGEST_EXPONENT)
                total[i] += power[i]
        for i in range(n_rows):
            total[i] = 1 / total[i]
        for k in range(n_functions):
            probability, step = means[points[row], k, first:], change[row * n_functions + k]
            indicator = indicators[k, first:]
            for i in range(n_rows):
                before, probability[i] = indicator[i] if afresh else probability[i], step[i] * total[i]
                step[i] = (before - probability[i]) * weights[i]
