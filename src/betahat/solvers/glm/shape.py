"""The negative binomial's shape by maximum likelihood, in turn with the coefficients (Lawless, 1987).

The two are orthogonal in expectation, so each round gains several digits. The search starts from Poisson's
fit, where the shape is infinite, and stays there if the counts vary no more than Poisson's would.
"""

from dataclasses import replace

import numpy as np

from betahat.core.arrays import Matrix
from betahat.families.negative_binomial import NegativeBinomial
from betahat.sample.passes import Iteration, OnCodes
from betahat.sample.rows import Block
from betahat.solvers.glm.likelihood import Likelihood, scores_of
from betahat.solvers.glm.newton import Outcome, Solution, newton
from betahat.solvers.glm.null import null_model

MOST_ROUNDS, MOST_STEPS = 200, 100
TOLERANCE = 1e-9  # of a round's change in the logarithm of the shape
LONGEST_STEP = 2.0
LEAST_EXCESS = 1e-9  # share of the variance beyond Poisson's that counts as none


def with_shape(poisson: Iteration[Solution]) -> Iteration[Solution]:
    solution = yield from poisson
    likelihood, family = solution.likelihood, solution.likelihood.family
    assert isinstance(family, NegativeBinomial)
    excess, squares, total = yield OnCodes(_excess, likelihood, solution.coef)
    if not excess > LEAST_EXCESS * total:
        return solution
    shape, largest, moved = squares / excess, squares / (LEAST_EXCESS * total), np.inf
    for _ in range(MOST_ROUNDS):
        found = yield from _best_shape(likelihood, solution.coef, shape, largest)
        moved, shape = abs(np.log(found / shape)) if np.isfinite(family.shape) else 1.0, found
        if moved <= TOLERANCE:
            break
        family = replace(family, shape=shape)
        null = family.null_model(likelihood.null.totals, likelihood.frame.has_intercept)
        likelihood = replace(likelihood, null=replace(null, has_offsets=likelihood.null.has_offsets))
        solution = yield from newton(likelihood, solution.coef)
    null = yield from null_model(family, likelihood.frame.has_intercept, likelihood.null.has_offsets)
    outcome = solution.outcome if moved <= TOLERANCE else Outcome.EXHAUSTED
    return replace(solution, likelihood=replace(likelihood, null=null), outcome=outcome)


def shape_derivatives(likelihood: Likelihood, coef: Matrix, shape: float) -> Iteration[list[float]]:
    """The log-likelihood's first derivative by the shape, and minus its second."""
    return (yield OnCodes(_shape_sums, likelihood, coef, shape))


def _best_shape(likelihood: Likelihood, coef: Matrix, shape: float, largest: float) -> Iteration[float]:
    """Newton's method on its logarithm, within a bracket."""
    low, high, at = -np.inf, np.log(largest), np.log(min(shape, largest))
    for _ in range(MOST_STEPS):
        slope, bend = yield from shape_derivatives(likelihood, coef, shape := np.exp(at))
        slope, bend = shape * slope, shape**2 * bend - shape * slope
        low, high = (at, high) if slope > 0 else (low, at)
        step = np.clip(slope / bend if bend > 0 else np.sign(slope) * np.inf, -LONGEST_STEP, LONGEST_STEP)
        if abs(step) < np.sqrt(TOLERANCE) / 10 or high - low < TOLERANCE / 10:
            return float(np.exp(np.clip(at + step, low, high)))
        at = at + step if low < at + step < high else (low + high) / 2
    return float(np.exp(at))


def _means(likelihood: Likelihood, coef: Matrix, block: Block) -> Matrix:
    assert isinstance(likelihood.family, NegativeBinomial)
    return likelihood.family.mean(scores_of(likelihood.frame.columns(block.X), coef, block)[0])


def _excess(likelihood: Likelihood, coef: Matrix, block: Block) -> list[object]:
    """The first sum is twice the log-likelihood's derivative by one over the shape, at Poisson's fit."""
    means, y, weights = _means(likelihood, coef, block), block.y[:, 0], block.row_weights
    return [weights @ ((y - means) ** 2 - y), weights @ means**2, weights @ means]


def _shape_sums(likelihood: Likelihood, coef: Matrix, shape: float, block: Block) -> list[object]:
    found = NegativeBinomial(shape=shape).shape_derivatives(_means(likelihood, coef, block), block.y[:, 0])
    return [block.row_weights @ each for each in found]
