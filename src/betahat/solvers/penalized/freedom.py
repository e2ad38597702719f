"""Effective degrees of freedom of a penalised fit: the trace of its derivative by the response.

On the non-zero columns that is trace(G (G + P)^-1), with P the penalty's Hessian. For the lasso P is
zero, which leaves their number (Zou, Hastie and Tibshirani, 2007).
"""

import numpy as np

from betahat.core.arrays import Indices, Mask, Matrix, Vector
from betahat.core.threads import parallel_map
from betahat.sample.problem import Problem
from betahat.solvers.penalized.curvature import PenaltyHessian
from betahat.solvers.penalized.penalty import Penalty

LARGEST_TRACE = 2000  # beyond this many rows and non-zero columns, the count stands in as an upper bound


def degrees_of_freedom(problem: Problem, penalty: Penalty, coef: Matrix) -> Vector:
    """`coef` is in the units of the data."""
    ever = np.flatnonzero(coef.any(axis=0))
    beta = coef[:, ever] / problem.scaling.multiplier[ever]
    inside = is_inside(beta, penalty.lower[ever], penalty.upper[ever])
    counts = np.minimum(inside.sum(axis=1), problem.n_rows - problem.intercept).astype(np.float64)
    if penalty.q <= 1 and penalty.groups is None and not penalty.ridge.any():
        return np.asarray(counts)

    def trace(point: int) -> float:
        used = ever[inside[point]]
        if not len(used) or min(len(used), len(problem.response)) > LARGEST_TRACE:
            return float(counts[point])
        return _trace(problem, penalty, point, used, beta[point, inside[point]])

    return np.array(parallel_map(trace, range(len(coef)), cost=counts.max() ** 3))


def _trace(problem: Problem, penalty: Penalty, point: int, used: Indices, beta: Vector) -> float:
    curvature, columns = PenaltyHessian.of(penalty, point, used, beta), problem.columns(used)
    if len(used) <= len(problem.response):
        gram = columns.products(columns)
        curvature = curvature.plus(1e-14 * gram.diagonal())  # for columns that repeat
        return float(np.linalg.solve(gram + curvature.times(np.eye(len(used))), gram).trace())
    # The dual form, on columns scaled so that P is the identity. That needs P to be positive.
    curvature = curvature.plus(1e-9 * problem.diagonal[used])
    if penalty.groups is None:
        products = columns.row_products(1 / curvature.along)
    else:
        scaled = curvature.times(columns.to_dense(), -0.5)
        products = scaled.T @ scaled
    return ridge_trace(products)


def is_inside(coef: Matrix, lower: Vector, upper: Vector) -> Mask:
    """The coefficients that move with the response: those neither zero nor at a bound."""
    return np.asarray((coef != 0) & (coef > lower * (1 - 1e-12)) & (coef < upper * (1 - 1e-12)))


def ridge_trace(products: Matrix) -> float:
    """The trace of M (M + I)^-1 (ESL 3.50)."""
    return float(len(products) - np.linalg.inv(np.eye(len(products)) + products).trace())
