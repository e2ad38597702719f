"""The optimality conditions of a smooth loss with an elastic-net penalty and bounds (ESL 4.32)."""

import numpy as np

from betahat.core.arrays import EPSILON, Matrix, Vector
from betahat.core.compile import kernel
from betahat.solvers.glm.logit_path.likelihood import Likelihood
from betahat.solvers.penalized import active_set
from betahat.solvers.penalized.penalty import Penalty

TOLERANCE = 6e-8  # of the penalty; rounding in a gradient may add half as much
# Few rows leave the loss nearly flat, so the same gradient means a larger error. Steps are cheap there too.
FINE_TOLERANCE = 1e-11
LARGEST_SCALE = 1e-2  # a gradient is never judged against a larger penalty, for columns of unit length


def allowance(likelihood: Likelihood, penalty: Penalty, coef: Matrix, fitted: Matrix | None = None) -> Matrix:
    """By how much each variable may miss its condition at each point: the tolerance, and rounding.

    Given `fitted` probabilities, whose flatness damps rounding, this is what a solver aims for. Without
    them it is what may be accepted from one that can get no further.
    """
    lengths, few_rows = likelihood.lengths, likelihood.n_rows < len(likelihood.variables)
    tolerance = FINE_TOLERANCE if few_rows and likelihood.is_small and fitted is not None else TOLERANCE
    size = np.where(penalty.strength > 0, penalty.strength, penalty.ridge)[:, None]
    scale = np.minimum(size / (lengths.max(initial=0.0) or 1.0), LARGEST_SCALE) * lengths
    np.minimum(scale, size * penalty.factor, out=scale, where=penalty.factor > 0)
    curvature = 4.0 if fitted is None else 6 * ((fitted * (1 - fitted)) @ likelihood.shares).max()
    rounding = EPSILON * (1 + curvature * (1 + np.abs(coef) @ lengths))
    finest = 2 * active_set.TOLERANCE * np.outer(penalty.strength, penalty.factor)
    return np.asarray(np.maximum(tolerance * scale, finest) + rounding[:, None] * lengths + 1e-300)


def unmet(penalty: Penalty, coef: Matrix, descent: Matrix) -> Matrix:
    """The objective's steepest way down at each point, given that of all but the lasso term."""
    result = np.empty(coef.shape)
    _unmet(coef, descent, penalty.strength, penalty.factor, penalty.lower, penalty.upper, result)
    return result


@kernel
def _unmet(
    coef: Matrix, descent: Matrix, strength: Vector, factor: Vector, lower: Vector, upper: Vector, out: Matrix
) -> None:
    for point in range(len(coef)):
        for j in range(len(factor)):
            beta, force, bound = coef[point, j], descent[point, j], strength[point] * factor[j]
            up = force - (bound if beta >= 0 else -bound) if beta < upper[j] else 0.0
            down = force + (bound if beta <= 0 else -bound) if beta > lower[j] else 0.0
            out[point, j] = up if up > 0 else 0.0 if down >= 0 else down
