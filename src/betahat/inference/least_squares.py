"""What a least-squares fit says about its error: sums of squares, sigma, likelihood (ESL 3.8 to 3.11)."""

from dataclasses import dataclass

import numpy as np
from scipy import special
from scipy.linalg import LinAlgError, cholesky, solve_triangular

from betahat.core.arrays import Matrix, Vector, dense, ratio
from betahat.core.errors import InputError
from betahat.core.moments import QRFactor
from betahat.inference.estimates import upper_factor
from betahat.inference.significance import check_level
from betahat.sample.rows import Block
from betahat.tuning.criteria import gaussian_log_likelihood, information


@dataclass(frozen=True)
class SumsOfSquares:
    """One value for each response."""

    total: Vector  # about the mean, or about zero without an intercept
    residual: Vector
    n: float  # rows, or the total of frequency weights
    rank: int  # the intercept included
    log_precision: float  # the log determinant of the errors' relative precision

    @property
    def df_resid(self) -> float:
        return self.n - self.rank

    @property
    def variance(self) -> Vector:
        return self.residual / self.df_resid if self.df_resid > 0 else np.full(len(self.residual), np.nan)

    @property
    def r_squared(self) -> Vector:
        return 1 - ratio(self.residual, self.total, np.nan)

    @property
    def log_likelihood(self) -> Vector:
        return gaussian_log_likelihood(self.residual / self.n, self.n) + self.log_precision / 2

    def adjusted_r_squared(self, intercept: bool) -> Vector:
        factor = (self.n - intercept) / self.df_resid if self.df_resid > 0 else np.nan
        return np.asarray(1 - (1 - self.r_squared) * factor)

    def information(self, rule: str) -> Vector:
        """AIC or BIC, with sigma counted as a parameter."""
        return information(rule, self.log_likelihood, np.array(self.rank + 1), self.n)

    def variance_interval(self, level: float) -> Matrix:
        """The residual sum of squares is sigma^2 times a chi-square (ESL 3.11)."""
        check_level(level)
        tails = np.array([(1 - level) / 2, (1 + level) / 2])
        return np.asarray(self.residual[:, None] / special.chdtri(self.df_resid, tails))


def whitened_summary(block: Block, covariance: Matrix) -> tuple[QRFactor, float]:
    """The summary whose least squares is Aitken's estimator, and the log determinant of the precision."""
    scale = np.abs(covariance).max()
    if not np.isfinite(scale) or np.abs(covariance - covariance.T).max() > 1e-10 * scale:
        raise InputError("error_covariance must be finite and symmetric.")
    try:
        lower = cholesky(covariance, lower=True, check_finite=False)
    except LinAlgError:
        raise InputError("error_covariance must be positive definite.") from None
    values = np.column_stack([dense(block.X), block.net]).astype(np.float64)
    origin = values[covariance.diagonal().argmin()].copy()
    whitened = solve_triangular(
        lower, np.column_stack([values - origin, np.ones(len(block))]), lower=True, check_finite=False
    )
    values, constant = whitened[:, :-1], whitened[:, -1]
    weight = float(constant @ constant)
    offset = constant @ values / weight
    spread = upper_factor(values - np.outer(constant, offset))
    return QRFactor(len(block), weight, origin, offset, spread), float(-2 * np.log(lower.diagonal()).sum())
