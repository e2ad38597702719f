"""The binomial family: two classes, and one function for the log odds of the second (ESL 4.20 to 4.25)."""

from dataclasses import dataclass, field

import numpy as np

from betahat.core.arrays import Indices, Matrix, Vector
from betahat.core.compile import kernel
from betahat.families.family import Fitted
from betahat.families.multinomial import Multinomial


@kernel(reorder=True)
def _add_sums(
    columns: Matrix,
    targets: Vector,
    weights: Vector,
    offsets: Vector,
    coef: Vector,
    sums: Vector,
    scaled: Matrix,
) -> float:
    slopes, gradient, worst = coef[1:], sums[2:], 0.0
    for i in range(len(columns)):
        row, score = columns[i], coef[0] + offsets[i] if len(offsets) else coef[0]
        for j in range(len(row)):
            score += row[j] * slopes[j]
        against = -score if targets[i] else score
        odds = np.exp(-min(abs(score), 300.0))  # keeps clear of slow subnormal numbers
        # The plain logarithm is faster, and loses digits only where the odds are small.
        loss = (np.log(1 + odds) if odds > 0.01 else np.log1p(odds)) + max(against, 0.0)
        miss = (1.0 if against > 0 else odds) / (1 + odds)
        residual, worst = weights[i] * (miss if targets[i] else -miss), max(worst, loss)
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


@dataclass(frozen=True, eq=False)
class Binomial(Multinomial):
    classes: Indices = field(default_factory=lambda: np.arange(2))
    add_sums = staticmethod(_add_sums)

    def evaluate(self, scores: Matrix, targets: Matrix) -> Fitted:
        """As for more classes, in a third of the operations."""
        if len(scores) != 1 or self.is_symmetric:
            return super().evaluate(scores, targets)
        signs = 1 - 2 * targets
        against = scores * signs
        odds = np.exp(np.maximum(-np.abs(against), -300.0))
        likelier = 1 / (1 + odds)
        rarer = odds * likelier
        losses, residuals = (
            np.log1p(odds) + np.maximum(against, 0.0),
            -signs * np.where(against > 0, likelier, rarer),
        )
        means = np.where(scores > 0, likelier, rarer)
        return Fitted(losses[0], means, residuals, lambda: [(np.ones(1), (rarer * likelier)[0])])


def family_of_classes(n_classes: int, symmetric: bool = False) -> Multinomial:
    """Two classes never need the symmetric form."""
    return Binomial() if n_classes == 2 else Multinomial(np.arange(n_classes), symmetric)
