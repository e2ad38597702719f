"""One shape for a whole negative binomial path, however many columns there are.

A fit to every column would explain away the dispersion, so the shape is that of a sparse fit. Two steps
alternate, and each lowers the same information criterion: the choice of a point on the lasso's path, and the
shape of greatest likelihood at its means. They start from the model with no columns, whose shape is small.
"""

from dataclasses import replace

import numpy as np

from betahat.core.arrays import Vector
from betahat.families.negative_binomial import NegativeBinomial
from betahat.solvers.glm_path.path import glm_path, largest_strength
from betahat.solvers.glm_path.problem import GLMProblem
from betahat.solvers.penalized.penalty import Penalty

MOST_ROUNDS = 10
TOLERANCE = 0.01  # of a round's change in the shape
LEAST_SHAPE = 1e-8
LEAST_EXCESS = 1e-6  # share of the variance beyond Poisson's that counts as none


def shape_of_sparse_fit(problem: GLMProblem, lasso: Penalty, n: float) -> float:
    """For n observations. The strengths of `lasso` are shares of the least that empties the model."""
    price = np.log(max(n, problem.columns.n_columns))  # of a coefficient: BIC's, or more for wide data
    shape = _shape_at_best_point(problem, lasso.at(slice(0, 1)), 1.0, price / n)
    for _ in range(MOST_ROUNDS):
        if np.isinf(before := shape):
            break
        shape = _shape_at_best_point(problem, lasso, shape, price / n)
        if abs(shape - before) <= TOLERANCE * before:
            break
    return shape


def _shape_at_best_point(problem: GLMProblem, lasso: Penalty, shape: float, price: float) -> float:
    family = NegativeBinomial(shape=shape)
    problem = replace(problem, family=family)
    largest = largest_strength(problem, lasso) or 1.0
    functions = glm_path(problem, replace(lasso, strength=largest * lasso.strength))
    coef = functions.coef[:, 0]
    used = np.flatnonzero(coef.any(axis=0))
    scores = problem.columns.columns(used).combine(coef[:, used]) / problem.columns.roots
    scores += functions.intercept + (0.0 if problem.offsets is None else problem.offsets)
    with np.errstate(all="ignore"):
        deviances = 2 * family.losses(scores, problem.y) @ problem.shares
    best = (deviances + price * np.count_nonzero(coef, axis=1)).argmin()
    return _likeliest_shape(family.mean(scores[best]), problem.y, problem.shares)


def _likeliest_shape(means: Vector, y: Vector, shares: Vector) -> float:
    """Infinite if the counts vary no more than Poisson's."""
    from scipy.optimize import brentq

    def slope(log_shape: float) -> float:
        return float(shares @ NegativeBinomial(shape=np.exp(log_shape)).shape_derivatives(means, y)[0])

    low, high = np.log(LEAST_SHAPE), np.log(max(y.max(), 1.0) / LEAST_EXCESS)
    if not slope(high) < 0:
        return np.inf
    return float(np.exp(brentq(slope, low, high, xtol=1e-9))) if slope(low) > 0 else LEAST_SHAPE
