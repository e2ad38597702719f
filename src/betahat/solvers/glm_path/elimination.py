"""The lasso on one Hessian at several neighbouring points, most of whose coefficients keep their signs.

With their signs known, those are a linear function of the rest. So one factorisation eliminates them for
every point and step, and the active-set method works on the Schur complement, which is far smaller.
The answer is checked, and a coefficient that has lost its sign is returned to the active-set method.
Those that are zero and far from their bound are left out, until a later step's gradient calls for them.
"""

import numpy as np
from scipy.linalg import blas, lapack

from betahat.core.arrays import Mask, Matrix, Vector
from betahat.solvers.penalized import active_set
from betahat.solvers.penalized.penalty import Penalty

FEWEST = 60  # coefficients that are worth eliminating
MARGIN = 0.3  # share of its range over the points by which a settled coefficient stays clear of zero
NEAR = 0.98  # share of its bound at which a zero coefficient is kept in the complement


class Elimination:
    """`penalty` gives the factors and bounds. Any ridge term is in the Hessian."""

    def __init__(self, hessian: Matrix, penalty: Penalty) -> None:
        self.hessian, self.penalty = hessian, penalty
        self.is_first = True
        self.signs = np.zeros(len(hessian))  # of the eliminated coefficients, and zero for the rest
        self.kept = np.zeros(len(hessian), dtype=bool)

    def minimum(self, strengths: Vector, coef: Matrix, descent: Matrix, guess: Vector) -> Matrix:
        """For the quadratic about each row of `coef`. `guess` is feasible, and near the first answer."""
        lasso = self.penalty.lasso(strengths)
        if not self.is_first and np.count_nonzero(guess) >= FEWEST:  # a start says little of the signs
            used, sizes, bounds = coef.any(axis=0), np.abs(descent), np.outer(strengths, lasso.factor)
            if ((used | (sizes > bounds).any(axis=0)) & ~self.kept).any():
                self.kept |= used | (sizes >= NEAR * bounds).any(axis=0)
                self._eliminate(np.sign(coef[0]) * self._is_clear(coef, np.sign(coef[0]), MARGIN))
            while self.signs.any():
                result = self._with_signs(lasso, coef, descent, guess)
                if self._is_clear(result, self.signs, 0.0)[self.settled].all():
                    return result
                self._eliminate(self.signs * self._is_clear(result, self.signs, MARGIN))
        self.is_first = False
        return active_set.solve(self.hessian, descent + coef @ self.hessian, lasso, guess)[0]

    def _is_clear(self, coef: Matrix, signs: Vector, margin: float) -> Mask:
        """Which coefficients have these signs and are within their bounds at every point, by some margin."""
        low, high = coef.min(axis=0), coef.max(axis=0)
        low, high = low - margin * (high - low), high + margin * (high - low)
        keeps_sign = (low * signs > 0) & (high * signs > 0)
        return np.asarray(keeps_sign & (low > self.penalty.lower) & (high < self.penalty.upper))

    def _eliminate(self, signs: Vector) -> None:
        self.settled, self.rest = signs.nonzero()[0], (self.kept & (signs == 0)).nonzero()[0]
        self.signs = np.zeros(len(signs))
        if len(self.settled) < FEWEST:
            return
        rows = self.hessian[self.settled]
        self.factor, failed = lapack.dpotrf(rows.take(self.settled, axis=1).T, lower=True, overwrite_a=True)
        if not failed:
            self.signs, self.cross = signs, self._divided(rows.take(self.rest, axis=1).T, transposed=True)
            self.complement = self.hessian[self.rest].take(self.rest, axis=1) - self.cross @ self.cross.T

    def _divided(self, rows: Matrix, transposed: bool) -> Matrix:
        """Some rows times the inverse of the lower factor, or of its transpose."""
        return np.asarray(blas.dtrsm(1.0, self.factor, rows, side=1, lower=True, trans_a=transposed))

    def _with_signs(self, lasso: Penalty, coef: Matrix, descent: Matrix, guess: Vector) -> Matrix:
        settled, rest, result = self.settled, self.rest, coef.copy()
        unmet = descent[:, settled] - np.outer(lasso.strength, (lasso.factor * self.signs)[settled])
        whitened = self._divided(unmet, transposed=True)
        correlations = descent[:, rest] - whitened @ self.cross.T + coef[:, rest] @ self.complement
        result[:, rest] = active_set.solve(self.complement, correlations, lasso.on(rest), guess[rest])[0]
        whitened -= (result[:, rest] - coef[:, rest]) @ self.cross
        result[:, settled] += self._divided(whitened, transposed=False)
        return result
