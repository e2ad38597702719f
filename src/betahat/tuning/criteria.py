"""Estimates of prediction error from the training error and the degrees of freedom (ESL 7.5 to 7.7).

Weights count as repeated rows, so n is their total. `df` counts the intercept.
"""

import numpy as np

from betahat.core.arrays import Vector, ratio


def gaussian_log_likelihood(mean_square: Vector, n: float) -> Vector:
    with np.errstate(divide="ignore"):
        return np.asarray(-n / 2 * (np.log(2 * np.pi * mean_square) + 1))


def information(rule: str, log_likelihood: Vector, n_parameters: Vector, n: float) -> Vector:
    """AIC or BIC, on R's scale."""
    return np.asarray(-2 * log_likelihood + (2.0 if rule == "aic" else np.log(n)) * n_parameters)


def mallows_cp(mean_square: Vector, df: Vector, n: float, noise: float) -> Vector:
    """ESL 7.26, with the noise variance of the full model."""
    return np.asarray(mean_square + 2 * df * noise / n)


def generalized_cv(mean_square: Vector, df: Vector, n: float) -> Vector:
    """ESL 7.52. A fit that uses up every degree of freedom is never chosen."""
    left = 1 - df / n
    return ratio(mean_square, np.where(left > 1e-9, left**2, 0.0), np.inf)
