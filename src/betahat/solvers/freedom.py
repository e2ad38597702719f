"""Effective degrees of freedom of a penalised fit: the trace of its derivative by the response.

On the non-zero columns that is trace(G (G + P)^-1), with P the penalty's Hessian. For the lasso P is
zero, which leaves their number (Zou, Hastie and Tibshirani, 2007).
"""

import numpy as np

from betahat.core.arrays import Matrix, Vector
from betahat.core.problem import Problem
from betahat.core.threads import parallel_map
from betahat.solvers.penalty import Penalty

LARGEST_TRACE = 2000  # beyond this many rows and non-zero columns, the count stands in as an upper bound


def degrees_of_freedom(problem: Problem, penalty: Penalty, coef: Matrix) -> Vector:
    inside = (coef != 0) & (coef > penalty.lower * (1 - 1e-12)) & (coef < penalty.upper * (1 - 1e-12))
    counts = np.minimum(inside.sum(axis=1), problem.n_rows - problem.intercept).astype(np.float64)
    if penalty.q <= 1 and penalty.groups is None and not penalty.ridge.any():
        return counts

    def trace(point: int) -> float:
        used = inside[point].nonzero()[0]
        if not len(used) or min(len(used), len(problem.response)) > LARGEST_TRACE:
            return float(counts[point])
        return _trace(problem, penalty, point, used, coef[point, used])

    return np.array(parallel_map(trace, range(len(coef)), cost=counts.max() ** 3))


def _trace(problem: Problem, penalty: Penalty, point: int, used: Vector, beta: Vector) -> float:
    """Columns are scaled so that P is the identity. Those along which it is zero get a tiny penalty."""
    groups = used if penalty.groups is None else penalty.groups[used]
    lengths = np.sqrt(np.bincount(groups, beta**2))[groups]
    slope = penalty.factor[groups] * penalty.strength[point] * np.maximum(lengths, 1e-100) ** (penalty.q - 2)
    ridge = penalty.factor[groups] * penalty.ridge[point] + 1e-9 * problem.diagonal[used]
    across, radial = (slope + ridge) ** -0.5, ((penalty.q - 1) * slope + ridge) ** -0.5
    columns = problem.columns(used).to_dense()
    if penalty.groups is None:
        scaled = columns * radial[:, None]
    else:
        direction = beta / lengths
        along = np.zeros((groups.max() + 1, columns.shape[1]))
        np.add.at(along, groups, columns * direction[:, None])
        scaled = columns * across[:, None] + ((radial - across) * direction)[:, None] * along[groups]
    products = scaled @ scaled.T if len(scaled) <= scaled.shape[1] else scaled.T @ scaled
    size = len(products)
    products.flat[:: size + 1] += 1.0
    return float(size - np.linalg.inv(products).trace())
