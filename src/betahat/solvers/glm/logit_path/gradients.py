"""Gradients of the likelihood at several moving points, to full precision but mostly in float32.

A step's change to the scores, and the change to the gradient that follows, are each a product with the
columns. In float32 they are wrong by a share of the step, not of the solution. So one pass in float64, near
the end, serves all the steps after it: the idea of iterative refinement (Moler, 1967).
"""

import math

import numpy as np

from betahat.core.arrays import Indices, Matrix, Vector
from betahat.core.compile import kernel
from betahat.solvers.glm.logit_path.likelihood import Likelihood

ROUNDING = 2.0**-22  # of a gradient, for a step of unit length and columns of unit length
LARGEST_EXPONENT = 50.0  # smaller probabilities than this gives would only slow the arithmetic
_LOG_2 = math.log(2)


class Gradients:
    """For dense columns. `fitted` holds each point's probabilities, and `drift` its gradient's error."""

    def __init__(self, likelihood: Likelihood, n_points: int) -> None:
        self.likelihood = likelihood
        self.scores, self.fitted = np.empty((2, n_points, *likelihood.indicators.shape))
        self.coef, self.descent = np.zeros((2, n_points, len(likelihood.variables)))
        self.drift = np.zeros(n_points)

    def move(self, points: Indices, coef: Matrix, afresh: bool, rough: bool) -> Matrix:
        """The negative gradient of some points at new coefficients."""
        likelihood, values = self.likelihood, self.likelihood.values(rough)
        step = coef if afresh else coef - self.coef[points]
        table = likelihood.by_function(step).astype(values.dtype, copy=False)
        state = (self.scores, self.fitted, likelihood.indicators, likelihood.shares)

        def of_block(rows: slice) -> Matrix:
            change = (table @ values[:, rows]).astype(np.float64, copy=False)
            _update(change, points, rows.start, afresh, *state, np.empty((2, change.shape[1])))
            return np.asarray(change.astype(values.dtype, copy=False) @ values[:, rows].T, dtype=np.float64)

        total = likelihood.add_up(of_block, likelihood.n_rows, len(values) + len(table), 2 * table.size)
        descent = total.reshape(len(coef), -1).take(likelihood.cells, axis=1)
        if not afresh:
            descent += self.descent[points]
        self.coef[points], self.descent[points] = coef, descent
        if afresh:
            self.drift[points] = 0.0
        if rough:
            self.drift[points] += ROUNDING * np.sqrt(step**2 @ likelihood.lengths**2) / 4
        return np.asarray(descent)


@kernel(reorder=True)
def _update(
    change: Matrix,
    points: Indices,
    first: int,
    afresh: bool,
    scores: Matrix,
    fitted: Matrix,
    indicators: Matrix,
    shares: Vector,
    scratch: Matrix,
) -> None:
    """Apply a change of scores to a block of rows, and replace it by the change of weighted residuals.

    The exponential is written out, as a power of two times a series, so that the loops are vectorised.
    """
    n_functions, n_rows = len(indicators), change.shape[1]
    largest, total, weights = scratch[0], scratch[1], shares[first:]
    for row in range(len(points)):
        for i in range(n_rows):
            largest[i], total[i] = (0.0, 1.0) if n_functions == 1 else (-np.inf, 0.0)
        for k in range(n_functions):
            score, step = scores[points[row], k, first:], change[row * n_functions + k]
            for i in range(n_rows):
                score[i] = step[i] = step[i] + (0.0 if afresh else score[i])
                largest[i] = step[i] if n_functions > 1 and step[i] > largest[i] else largest[i]
        for k in range(n_functions):
            power = change[row * n_functions + k]
            for i in range(n_rows):
                x = power[i] - largest[i]
                x = -LARGEST_EXPONENT if x < -LARGEST_EXPONENT else x
                x = LARGEST_EXPONENT if x > LARGEST_EXPONENT else x
                twos = np.floor(x * (1 / _LOG_2) + 0.5)
                x -= twos * _LOG_2
                square = x * x
                low = 1 + x + square * (1 / 2 + x * (1 / 6))
                middle = 1 / 24 + x * (1 / 120) + square * (1 / 720 + x * (1 / 5040))
                high = 1 / 40320 + x * (1 / 362880) + square * (1 / 3628800 + x * (1 / 39916800))
                fourth = square * square
                series = low + fourth * (middle + fourth * (high + fourth * (1 / 479001600)))
                power[i] = series * np.int64((np.int32(twos) + 1023) << 52).view(np.float64)
                total[i] += power[i]
        for i in range(n_rows):
            total[i] = 1 / total[i]
        for k in range(n_functions):
            probability, step = fitted[points[row], k, first:], change[row * n_functions + k]
            indicator = indicators[k, first:]
            for i in range(n_rows):
                before, probability[i] = indicator[i] if afresh else probability[i], step[i] * total[i]
                step[i] = (before - probability[i]) * weights[i]
