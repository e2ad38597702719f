"""Iterative refinement of least squares, with residuals in double-double arithmetic.

QR alone loses digits in proportion to the condition number, and to its square when residuals are large.
Solving for a correction from an exactly rounded gradient restores them all (Bjorck, 1987).
"""

from dataclasses import dataclass
from math import fsum

import numpy as np
from scipy.linalg import solve_triangular

from betahat.core.arrays import EPSILON, Matrix, Vector, dense
from betahat.core.compile import kernel
from betahat.sample.problem import Problem
from betahat.sample.rows import Block, Rows


@dataclass(frozen=True)
class Refined:
    coef: Vector
    intercept: float
    rss: float


def refine(rows: Rows, problem: Problem, response: int, coef: Vector, intercept: float) -> Refined:
    """Improve the coefficients of one response, which are in the units of the data. A step is a pass."""
    qr, centre = problem.qr, np.ascontiguousarray(problem.scaling.centre)
    kept, multiplier = qr.kept, problem.scaling.multiplier[qr.kept]
    coef = coef.copy()

    def block_sums(block: Block) -> Matrix:
        sums = np.zeros((2, len(centre) + 2))
        X = np.array(dense(block.X), dtype=np.float64, order="C")
        _add_sums(X, block.net[:, response].copy(), block.row_weights.copy(), centre, coef, intercept, sums)
        return sums

    for _ in range(4):
        means = np.array([fsum(column) for column in np.vstack(rows.collect(block_sums)).T]) / problem.weight
        shift = means[-2] * problem.intercept
        explained = solve_triangular(qr.columns[:, kept], means[kept] * multiplier, trans=1)
        correction = solve_triangular(qr.columns[:, kept], explained) * multiplier
        coef[kept] += correction
        intercept += float(shift - centre[kept] @ correction)
        rss = problem.weight * max(means[-1] - shift**2 - explained @ explained, 0.0)
        # Each step gains as many digits as the first solution had, so a small one is the last needed.
        if (np.abs(correction) <= np.sqrt(EPSILON) / 8 * np.abs(coef[kept])).all():
            break
    return Refined(coef, intercept, float(rss))


@kernel
def _two_sum(a: float, b: float) -> tuple[float, float]:
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


@kernel
def _two_product(a: float, b: float) -> tuple[float, float]:
    """Dekker's exact product, from halves of 26 bits."""
    big_a, big_b = 134217729.0 * a, 134217729.0 * b
    high_a, high_b = big_a - (big_a - a), big_b - (big_b - b)
    low_a, low_b, product = a - high_a, b - high_b, a * b
    return product, ((high_a * high_b - product) + high_a * low_b + low_a * high_b) + low_a * low_b


@kernel
def _add_sums(
    X: Matrix, y: Vector, weights: Vector, centre: Vector, coef: Vector, intercept: float, sums: Matrix
) -> None:
    """High and low parts of the weighted residual's product with each centred column, one, and itself."""
    n_columns, high, low = len(coef), sums[0], sums[1]
    for i in range(len(y)):
        row = X[i]
        residual, error = _two_sum(y[i], -intercept)
        for j in range(n_columns):
            product, lost = _two_product(row[j], coef[j])
            residual, carried = _two_sum(residual, -product)
            error += carried - lost
        residual, error = _two_sum(residual, error)
        weighted, weighted_error = _two_product(weights[i], residual)
        weighted_error += weights[i] * error
        for j in range(n_columns):
            centred, centred_error = _two_sum(row[j], -centre[j])
            product, lost = _two_product(centred, weighted)
            high[j], carried = _two_sum(high[j], product)
            low[j] += carried + lost + centred * weighted_error + centred_error * weighted
        high[n_columns], carried = _two_sum(high[n_columns], weighted)
        low[n_columns] += carried + weighted_error
        high[n_columns + 1], carried = _two_sum(high[n_columns + 1], weighted * residual)
        low[n_columns + 1] += carried
