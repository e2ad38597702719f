"""The step of a proximal Newton method: the minimum of a quadratic model of the loss, plus the penalty."""

import numpy as np
from scipy.linalg import lapack

from betahat.core.arrays import Indices, Mask, Matrix, Vector
from betahat.solvers.glm.logit_path.likelihood import LEAST_VARIANCE, Likelihood
from betahat.solvers.penalized import active_set
from betahat.solvers.penalized.penalty import Penalty

NEAR = 0.8  # share of its bound at which a variable gets its row of the Hessian
# Shares of the diagonal that keep a Hessian positive definite, in spite of rounding and aliased columns.
DAMPING = 1e-11
ROUGH_DAMPING = 1e-7  # for each variable, since errors of float32 add up along a row


def candidates(penalty: Penalty, coef: Matrix, descent: Matrix) -> Mask:
    """The variables that may be non-zero after a step from any of some points."""
    near = (coef != 0) | (np.abs(descent) >= NEAR * np.outer(penalty.strength, penalty.factor))
    return np.asarray(near.any(axis=0) & (penalty.lower < penalty.upper))


class Quadratic:
    """The curvature at some probabilities, ridge term included, for some variables. The others stay zero."""

    def __init__(
        self, likelihood: Likelihood, penalty: Penalty, fitted: Matrix, wanted: Mask, rough: bool = False
    ) -> None:
        """`penalty` is at the one point that was fitted."""
        self.chosen, self.others = likelihood.in_order(wanted), (~wanted).nonzero()[0]
        self.penalty, self.hessian = penalty.on(self.chosen), likelihood.hessian(fitted, self.chosen, rough)
        diagonal, lengths = self.hessian.reshape(-1)[:: len(self.chosen) + 1], likelihood.lengths[self.chosen]
        diagonal *= 1 + (ROUGH_DAMPING * (20 + len(diagonal)) if rough else DAMPING)
        diagonal += penalty.ridge[0] * self.penalty.factor + LEAST_VARIANCE * lengths**2 + (lengths == 0)
        self.free, self.averaging = self.chosen[:0], np.zeros((0, 0))
        if likelihood.n_functions > 1:
            self._anchor(likelihood.place[self.chosen], penalty.strength[0] + penalty.ridge[0])
        self.cholesky: Matrix | None = None
        if len(diagonal) and not penalty.strength[0] and not self.penalty.is_bounded:
            factor, failed = lapack.dpotrf(self.hessian)
            self.cholesky = None if failed else factor

    def _anchor(self, places: Indices, size: float) -> None:
        """Hold a free column's mean over the classes at zero: it has no curvature, so it would wander."""
        own = self.penalty
        free = ((size * own.factor == 0) & np.isinf(own.lower) & np.isinf(own.upper)).nonzero()[0]
        same = places[free] == places[free, None]
        self.free, self.averaging = self.chosen[free], same / same.sum(axis=1)
        self.hessian[free[:, None], free] += self.averaging * (self.averaging @ self.hessian[free, free])

    def minimum(self, strengths: Vector, coef: Matrix, descent: Matrix, guess: Vector) -> Matrix:
        """For the model about each point. `guess` is feasible, and near the first answer."""
        chosen, own, result = self.chosen, self.penalty, np.zeros(coef.shape)
        coef, descent = coef.take(chosen, axis=1), descent.take(chosen, axis=1)
        if self.cholesky is not None and not strengths.any():
            result[:, chosen] = coef + lapack.dpotrs(self.cholesky, descent.T)[0].T
        else:
            lasso = Penalty(strengths, np.zeros(len(strengths)), own.factor, own.lower, own.upper)
            correlations = descent + coef @ self.hessian
            result[:, chosen] = active_set.solve(self.hessian, correlations, lasso, guess[chosen])[0]
        if len(self.free):
            result[:, self.free] -= result[:, self.free] @ self.averaging
        return result
