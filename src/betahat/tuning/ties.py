"""Tests on the paired errors of methods on the same folds: for ties with the best, and for any signal."""

import numpy as np
from scipy.special import logsumexp, stdtr

from betahat.core.arrays import Matrix, Vector

LEVEL = 0.05
HEDGE = 0.1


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


def evidence_of_signal(
    errors: Matrix, baseline: Vector, sizes: Vector, repeats: int, is_gaussian: bool
) -> float:
    """The log of how much likelier the methods (columns) make the folds (rows) than the baseline does.

    The errors are log-losses, or squared errors for a Gaussian likelihood, and `sizes` are the folds' numbers
    of independent observations. Without signal a held-out likelihood ratio has mean one, so it seldom exceeds
    1 / LEVEL (Wasserman, Ramdas and Balakrishnan, 2020). The same is true of an average of such ratios. That
    allows for trying several methods, and for hedging each fold with the baseline, so that none can undo the
    rest. A product over overlapping folds keeps the property only roughly, so benchmarks/verdicts.py
    measures the rate of false alarms.
    """
    unit = 2 * (sizes @ baseline) / sizes.sum() if is_gaussian else 1.0
    if not errors.size or not unit:
        return -np.inf
    ratios = sizes[:, None] * ((baseline[:, None] - errors) / unit)
    totals = np.logaddexp(np.log1p(-HEDGE) + ratios, np.log(HEDGE)).sum(axis=0) / repeats
    if is_gaussian:  # so far at the baseline's variance; now at each method's own
        half = sizes.sum() / repeats / 2
        totals = -half * np.log(np.maximum(1 - totals / half, 1e-9))
    return float(logsumexp(totals) - np.log(len(totals)))
