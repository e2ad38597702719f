"""Effective degrees of freedom of a penalised likelihood fit, intercepts included.

On the non-zero variables they are trace(H (H + P)^-1), with H the Hessian of the loss and P that of the
penalty: the weighted form of ESL 3.50. For the lasso P is zero, which leaves the rank of H.
"""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from betahat.core.arrays import Indices, Matrix, Vector
from betahat.core.threads import checkpoint
from betahat.solvers.glm_path.path import on_variables
from betahat.solvers.glm_path.problem import Functions, GLMProblem
from betahat.solvers.glm_path.working_loss import WorkingLoss
from betahat.solvers.penalized.curvature import PenaltyHessian
from betahat.solvers.penalized.freedom import is_inside, ridge_trace
from betahat.solvers.penalized.penalty import Penalty

LARGEST_TRACE = 1500  # beyond this many scores and non-zero variables, the count stands in as an upper bound
LEAST_RIDGE = 1e-9  # share of a column's curvature that stands in for no penalty


def degrees_of_freedom(problem: GLMProblem, penalty: Penalty, functions: Functions) -> Vector:
    """The functions are of the standardised columns."""
    loss = WorkingLoss(problem)
    every, n_functions = on_variables(loss, penalty), loss.n_functions
    coef = np.dstack([functions.intercept + problem.level, functions.coef]).reshape(len(penalty), -1)
    inside = is_inside(coef, every.lower, every.upper)
    inside[:, :: loss.width] = problem.columns.intercept
    n_contrasts = n_functions - problem.family.is_symmetric
    counts = np.minimum(inside.reshape(len(coef), n_functions, -1).sum(axis=1), n_contrasts).sum(axis=1)
    result = np.minimum(counts, n_contrasts * loss.n_rows).astype(np.float64)
    sizes = np.minimum(inside.sum(axis=1), n_functions * loss.n_rows)
    is_curved = (penalty.ridge > 0) | ((penalty.strength > 0) & (every.groups is not None))
    if (traced := is_curved & (sizes > 0) & (sizes <= LARGEST_TRACE)).any():
        used = (inside | (coef != 0))[traced].any(axis=0).nonzero()[0]
        loss.add(used)
        trace = _tracer(loss, every.on_columns(used))
        for point in traced.nonzero()[0]:
            checkpoint()
            result[point] = trace(point, coef[point, used], inside[point, used].nonzero()[0])
    return np.asarray(result)


def _tracer(loss: WorkingLoss, penalty: Penalty) -> Callable[[int, Vector, Indices], float]:
    """In the space of the variables or in that of the scores, whichever is the smaller."""
    n_functions, n_rows, factor = loss.n_functions, loss.n_rows, penalty.column_factor
    least = LEAST_RIDGE * loss.null.scale * loss.lengths**2

    @lru_cache(maxsize=n_functions + 2)  # ridge has the same variables at every point
    def row_products(chosen: bytes, penalized: bool) -> Matrix:
        variables = np.frombuffer(chosen, np.intp)
        columns = loss.columns_of(variables).to_dense()
        columns /= np.sqrt((factor if penalized else least)[variables])[:, None]
        return np.asarray(columns.T @ columns)

    def kernel_of(chosen: Indices, curvature: PenaltyHessian, ridge: float) -> Matrix:
        """J P^-1 J', where J takes the variables to the scores, as functions x rows x functions x rows."""
        if penalty.groups is not None:
            jacobian = np.zeros((len(chosen), n_functions, n_rows))
            jacobian[np.arange(len(chosen)), loss.function[chosen]] = loss.columns_of(chosen).to_dense()
            scaled = curvature.times(jacobian.reshape(len(chosen), -1), -0.5)
            return np.asarray(scaled.T @ scaled).reshape(n_functions, n_rows, n_functions, n_rows)
        kernel = np.zeros((n_functions, n_rows, n_functions, n_rows))
        for function in range(n_functions):
            own = chosen[loss.function[chosen] == function]
            kernel[function, :, function] = row_products(own[factor[own] > 0].tobytes(), True) / ridge
            kernel[function, :, function] += row_products(own[factor[own] == 0].tobytes(), False)
        return kernel

    def trace(point: int, coef: Vector, chosen: Indices) -> float:
        state = loss.family.state(loss.scores(coef[None]))[0]
        curvature = PenaltyHessian.of(penalty, point, chosen, coef[chosen])
        curvature = curvature.plus(least[chosen] * (curvature.along == 0))
        if len(chosen) <= n_functions * n_rows:
            return ridge_trace(curvature.times(curvature.times(loss.hessian(state, chosen), -0.5).T, -0.5))
        coupling = loss.family.coupling(state)
        weights = -coupling * coupling[:, None]
        weights[np.diag_indices(n_functions)] = loss.family.curvature(state, loss.targets)
        kernel = kernel_of(chosen, curvature, penalty.ridge[point])
        products = np.einsum("jki,kilm->jilm", weights * loss.shares, kernel)
        return ridge_trace(products.reshape(n_functions * n_rows, -1))

    return trace
