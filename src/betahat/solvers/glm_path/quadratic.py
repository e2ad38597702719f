"""The step of a proximal Newton method, and the conditions at which it stops (ESL 4.32).

The step goes to the minimum of a quadratic model of the loss, plus an elastic-net penalty: on columns
within bounds, or on groups.
"""

import numpy as np
from scipy.linalg import cholesky, lapack, solve_triangular

from betahat.core.arrays import EPSILON, Indices, Mask, Matrix, Vector, ratio
from betahat.core.compile import kernel
from betahat.sample.columns import Columns
from betahat.solvers.glm_path.elimination import Elimination
from betahat.solvers.glm_path.working_loss import WorkingLoss
from betahat.solvers.penalized import active_set
from betahat.solvers.penalized.descent import Descent
from betahat.solvers.penalized.penalty import Penalty

TOLERANCE = 6e-8  # of the penalty; rounding in a gradient may add half as much
# Few rows leave the loss nearly flat, so the same gradient means a larger error. Steps are cheap there too.
FINE_TOLERANCE = 1e-11
LARGEST_SCALE = 1e-2  # a gradient is never judged against a larger penalty, for columns of unit length
NEAR = 0.8  # share of its bound at which a variable gets its row of the Hessian
# Shares of the diagonal that keep a Hessian positive definite, in spite of rounding and aliased columns.
DAMPING = 1e-11
ROUGH_DAMPING = 1e-7  # for each variable, since errors of float32 add up along a row


def aimed_tolerance(loss: WorkingLoss) -> float:
    return FINE_TOLERANCE if loss.n_rows < len(loss.variables) and loss.is_small else TOLERANCE


def allowance(loss: WorkingLoss, penalty: Penalty, coef: Matrix, state: Matrix, aim: bool = True) -> Matrix:
    """By how much each variable may miss its condition at each point: the tolerance, and rounding.

    This is what a solver aims for at this state, whose flatness damps rounding. Without `aim` it is
    what may be accepted from one that can get no further.
    """
    lengths, tolerance = loss.lengths, aimed_tolerance(loss) if aim else TOLERANCE
    unit, factor = loss.null.scale, penalty.column_factor
    size = np.where(penalty.strength > 0, penalty.strength, penalty.ridge)[:, None]
    scale = np.minimum(size / (lengths.max(initial=0.0) or 1.0), LARGEST_SCALE * unit) * lengths
    np.minimum(scale, size * factor, out=scale, where=factor > 0)
    curvature = 6 * (loss.family.curvature(state, loss.targets) @ loss.shares).max()
    rounding = EPSILON * (unit + max(curvature, 0.0 if aim else 4 * unit) * (1 + loss.score_sizes(coef)))
    finest = 2 * active_set.TOLERANCE * np.outer(penalty.strength, factor)
    return np.asarray(np.maximum(tolerance * scale, finest) + rounding[:, None] * lengths + 1e-300)


def unmet(penalty: Penalty, coef: Matrix, descent: Matrix) -> Matrix:
    """The objective's steepest way down at each point, given that of all but the lasso term."""
    result, factor = np.empty(coef.shape), penalty.column_factor
    _unmet(coef, descent, penalty.strength, factor, penalty.lower, penalty.upper, result)
    if penalty.groups is None:
        return result
    bounds = np.outer(penalty.strength, factor)
    lengths, forces = (penalty.spread(penalty.lengths(each)) for each in (coef, descent))
    pull = np.where(
        lengths > 0, bounds * ratio(coef, lengths), descent * np.minimum(ratio(bounds, forces), 1)
    )
    return np.where(np.isinf(penalty.lower) & np.isinf(penalty.upper), descent - pull, result)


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


def candidates(penalty: Penalty, coef: Matrix, descent: Matrix) -> Mask:
    """The variables that may be non-zero after a step from any of some points."""
    near = penalty.lengths(descent) >= NEAR * np.outer(penalty.strength, penalty.factor)
    return np.asarray(
        (penalty.spread(near.any(axis=0)) | penalty.whole_groups(np.any(coef, axis=0)))
        & (penalty.lower < penalty.upper)
    )


class QuadraticModel:
    """The curvature at some state, ridge term included, for some variables. The others stay zero."""

    def __init__(
        self, loss: WorkingLoss, penalty: Penalty, state: Matrix, wanted: Mask, rough: bool = False
    ) -> None:
        """`penalty` is at the one point that was fitted."""
        self.chosen, self.others = loss.in_order(wanted), (~wanted).nonzero()[0]
        self.penalty, self.hessian = penalty.on_columns(self.chosen), loss.hessian(state, self.chosen, rough)
        diagonal, lengths = self.hessian.reshape(-1)[:: len(self.chosen) + 1], loss.lengths[self.chosen]
        diagonal *= 1 + (ROUGH_DAMPING * (20 + len(diagonal)) if rough else DAMPING)
        diagonal += penalty.ridge[0] * self.penalty.column_factor
        diagonal += loss.least_curvature * lengths**2 + loss.null.scale * (lengths == 0)
        self.free, self.averaging = self.chosen[:0], np.zeros((0, 0))
        if loss.family.is_symmetric:
            self._anchor(loss.place[self.chosen], penalty.strength[0] + penalty.ridge[0])
        self.lasso = Elimination(self.hessian, self.penalty.ungrouped())
        self.cholesky: Matrix | None = None
        if len(diagonal) and not penalty.strength[0] and not self.penalty.is_bounded:
            factor, failed = lapack.dpotrf(self.hessian)
            self.cholesky = None if failed else factor

    def _anchor(self, places: Indices, size: float) -> None:
        """Hold a free column's mean over the functions at zero: it has no curvature, so it would wander."""
        own = self.penalty
        free = ((size * own.column_factor == 0) & np.isinf(own.lower) & np.isinf(own.upper)).nonzero()[0]
        same = places[free] == places[free, None]
        self.free, self.averaging = self.chosen[free], same / same.sum(axis=1)
        self.hessian[free[:, None], free] += self.averaging * (self.averaging @ self.hessian[free, free])

    def minimum(self, strengths: Vector, coef: Matrix, descent: Matrix, guess: Vector) -> Matrix:
        """For the model about each point. `guess` is feasible, and near the first answer."""
        chosen, own, result = self.chosen, self.penalty, np.zeros(coef.shape)
        coef, descent = coef.take(chosen, axis=1), descent.take(chosen, axis=1)
        if self.cholesky is not None and not strengths.any():
            result[:, chosen] = coef + lapack.dpotrs(self.cholesky, descent.T)[0].T
        elif own.groups is not None and strengths.any() and len(chosen):
            result[:, chosen] = self._group_minimum(strengths, coef, descent)
        else:
            result[:, chosen] = self.lasso.minimum(strengths, coef, descent, guess[chosen])
        if len(self.free):
            result[:, self.free] -= result[:, self.free] @ self.averaging
        return result

    def _group_minimum(self, strengths: Vector, coef: Matrix, descent: Matrix) -> Matrix:
        """As least squares, on columns whose cross-products are the Hessian."""
        root = cholesky(self.hessian, lower=True, check_finite=False)
        responses = coef @ root + solve_triangular(root, descent.T, lower=True, check_finite=False).T
        solver, tolerance = Descent(Columns.plain(root), self.penalty.lasso(strengths)), FINE_TOLERANCE / 10
        return np.array([solver.solve(responses[k], k, coef[k], tolerance)[0] for k in range(len(coef))])
