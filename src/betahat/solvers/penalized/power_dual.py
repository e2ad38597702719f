"""The bridge with q above 1 on wide data, by Newton's method on the residual.

At the optimum each coefficient is a function of its column's correlation with the residual r:
b = sign(c) |c / strength|^(1 / (q - 1)), where c = X'r. That leaves the equations r + X b(r) = y, with one
unknown for each row however many columns there are.
"""

import numpy as np

from betahat.core.arrays import EPSILON, Vector
from betahat.core.threads import checkpoint
from betahat.sample.columns import Columns
from betahat.solvers.penalized.descent import TOLERANCE
from betahat.solvers.penalized.descent_kernels import shrink
from betahat.solvers.penalized.penalty import Penalty
from betahat.solvers.penalized.working_set import extrapolate

MOST_ROWS = 500  # beyond, the rows' cross-products cost more than iterating on the columns
MOST_STEPS = 200  # halvings included


class PowerDual:
    """The solver for one path. Each point starts from the residuals of those before."""

    def __init__(self, response: Vector) -> None:
        self.response = response
        self.directions: list[Vector] = []

    @staticmethod
    def suits(columns: Columns, penalty: Penalty) -> bool:
        """Whether the penalty is one power above 1 of every coefficient, and the rows are few."""
        is_ridge = penalty.ridge.all() and not penalty.strength.any()
        is_power = penalty.q > 1 and penalty.strength.all() and not penalty.ridge.any()
        plain = penalty.groups is None and not penalty.is_bounded and penalty.factor.all()
        n_columns, n_rows = columns.values.shape
        return bool((is_ridge or is_power) and plain and n_rows <= min(n_columns, MOST_ROWS))

    @np.errstate(all="ignore")  # a step that overflows is halved
    def solve(self, columns: Columns, penalty: Penalty, point: int, start: Vector) -> Vector | None:
        """The solution at one point, or None if Newton's method does not reach it."""
        power = 1.0 if penalty.ridge[point] else 1 / (penalty.q - 1)
        strengths = (penalty.strength[point] + penalty.ridge[point]) * penalty.factor
        lengths = np.sqrt(columns.squares)
        residual, step, least = self._guess(columns, strengths, power), np.zeros(len(self.response)), np.inf
        for _ in range(MOST_STEPS):
            checkpoint()
            correlations = columns.correlate(residual + step)
            slopes = np.maximum(np.abs(correlations) / strengths, 1e-100) ** (power - 1) / strengths
            coef = slopes * correlations
            unmet = self.response - (residual + step) - columns.combine(coef[None])[0]
            if not (error := float(np.linalg.norm(unmet))) < least:
                step /= 2
                continue
            residual, least = residual + step, error
            rounding = 8 * EPSILON * (np.linalg.norm(self.response) + np.abs(coef) @ lengths)
            if error <= TOLERANCE * np.abs(correlations).max() / lengths.max() + rounding:
                self.directions = [*self.directions[-1:], residual / np.linalg.norm(residual)]
                return np.asarray(coef)
            hessian = np.eye(len(unmet)) + columns.row_products(power * slopes)
            try:
                step = np.linalg.solve(hessian, unmet)
            except np.linalg.LinAlgError:
                break
        return None

    def _guess(self, columns: Columns, strengths: Vector, power: float) -> Vector:
        """The best multiple of the extrapolated direction, since the coefficients are steep in its length."""
        direction = extrapolate(self.directions or [self.response])
        direction = direction / (np.abs(columns.correlate(direction)) / strengths).max()
        cost = strengths @ (np.abs(columns.correlate(direction)) / strengths) ** (power + 1)
        correlation, curvature = abs(float(direction @ self.response)), float(direction @ direction)
        return np.asarray(direction * shrink(correlation, curvature, float(cost), power + 1))
