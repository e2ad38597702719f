"""Effective degrees of freedom of a penalised likelihood fit, intercepts included.

On the non-zero variables they are trace(H (H + P)^-1), with H the Hessian of the loss and P that of the
penalty: the weighted form of ESL 3.50. For the lasso P is zero, which leaves the rank of H.
"""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from betahat.core.arrays import Mask, Matrix, Vector
from betahat.core.threads import checkpoint
from betahat.families.family import Family
from betahat.sample.row_problem import RowProblem
from betahat.solvers.glm_path.path import Functions, on_variables
from betahat.solvers.glm_path.working_loss import WorkingLoss
from betahat.solvers.penalized.freedom import is_inside, ridge_trace
from betahat.solvers.penalized.penalty import Penalty

LARGEST_TRACE = 1500  # beyond this many scores and non-zero variables, the count stands in as an upper bound
LEAST_RIDGE = 1e-9  # share of a column's variance that stands in for no penalty


def degrees_of_freedom(
    problem: RowProblem, family: Family, y: Vector, penalty: Penalty, functions: Functions
) -> Vector:
    loss = WorkingLoss(problem, family, y)
    every, n_functions = on_variables(loss, penalty), loss.n_functions
    coef = np.dstack([functions.intercept, functions.coef]).reshape(len(penalty), -1)
    inside = is_inside(coef, every.lower, every.upper)
    inside[:, :: loss.width] = problem.intercept
    n_contrasts = n_functions - family.is_symmetric
    counts = np.minimum(inside.reshape(len(coef), n_functions, -1).sum(axis=1), n_contrasts).sum(axis=1)
    result = np.minimum(counts, n_contrasts * problem.n_rows).astype(np.float64)
    sizes = np.minimum(inside.sum(axis=1), n_functions * problem.n_rows)
    if (traced := (penalty.ridge > 0) & (sizes > 0) & (sizes <= LARGEST_TRACE)).any():
        used = (inside | (coef != 0))[traced].any(axis=0).nonzero()[0]
        loss.add(used)
        trace = _tracer(loss, every.factor[used])
        for point in traced.nonzero()[0]:
            checkpoint()
            result[point] = trace(coef[point, used], inside[point, used], penalty.ridge[point])
    return np.asarray(result)


def _tracer(loss: WorkingLoss, factor: Vector) -> Callable[[Vector, Mask, float], float]:
    """In the space of the variables or in that of the scores, whichever is the smaller."""
    n_functions, n_rows = loss.n_functions, loss.n_rows

    @lru_cache(maxsize=n_functions + 2)  # ridge has the same variables at every point
    def row_products(chosen: bytes, penalized: bool) -> Matrix:
        variables = np.frombuffer(chosen, np.intp)
        columns = loss.columns_of(variables).to_dense()
        columns /= (np.sqrt(factor[variables]) if penalized else loss.lengths[variables])[:, None]
        return np.asarray(columns.T @ columns)

    def trace(coef: Vector, inside: Mask, ridge: float) -> float:
        chosen = inside.nonzero()[0]
        state = loss.family.state(loss.scores(coef[None]))[0]
        if len(chosen) <= n_functions * n_rows:
            ridges = np.where(factor > 0, ridge * factor, LEAST_RIDGE * loss.lengths**2)
            scale = ridges[chosen] ** -0.5
            products = loss.hessian(state, chosen) * scale * scale[:, None]
        else:
            coupling = loss.family.coupling(state)
            weights = -coupling * coupling[:, None]
            weights[np.diag_indices(n_functions)] = loss.family.curvature(state, loss.targets)
            weights *= loss.shares
            products = np.empty((n_functions, n_rows, n_functions, n_rows))
            for function in range(n_functions):
                own = chosen[loss.function[chosen] == function]
                kernel = row_products(own[factor[own] > 0].tobytes(), True) / ridge
                kernel += row_products(own[factor[own] == 0].tobytes(), False) / LEAST_RIDGE
                products[:, :, function] = weights[:, function, :, None] * kernel
            products = products.reshape(n_functions * n_rows, -1)
        return ridge_trace(products)

    return trace
