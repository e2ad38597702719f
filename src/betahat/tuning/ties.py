"""Which methods cannot be told from the best, by their paired errors on the same folds."""

import numpy as np
from scipy.special import stdtr

from betahat.core.arrays import Matrix, Vector

LEVEL = 0.05


def p_values_of_worse(errors: Matrix, weights: Vector, best: int, held_out_ratio: float) -> Vector:
    """For each method (columns) over the folds (rows), the p-value of its being no worse than the best.

    Training sets overlap, so the variance of a mean difference is larger than it looks, by the ratio of
    held-out to training rows (Nadeau and Bengio, 2003). The best was picked for looking best, so each
    one-sided p-value is multiplied by the number of rivals that might have been.

    A fold's error is compared on the scale of its root. That changes nothing for large folds, but keeps one
    extreme row in a small fold from hiding a difference that all the other folds show.
    """
    defined = ~np.isnan(errors).any(axis=1)
    errors, shares = np.sqrt(errors[defined]), weights[defined] / weights[defined].sum()
    n_folds, n_methods = errors.shape
    if n_folds < 2:
        return np.ones(n_methods)
    differences = (errors - errors[:, [best]]) / (errors.max() or 1.0)
    mean = shares @ differences
    variance = shares @ (differences - mean) ** 2 * n_folds / (n_folds - 1) * (1 / n_folds + held_out_ratio)
    rounding = 1e-9 * (shares @ errors[:, best]) / (errors.max() or 1.0) + 1e-12
    statistic = mean / np.maximum(np.sqrt(variance), 1e-150)
    return np.where(mean <= rounding, 1.0, np.minimum(1.0, (n_methods - 1) * stdtr(n_folds - 1, -statistic)))
