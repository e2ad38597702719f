"""Tests on the paired errors of methods on the same folds: for ties with the best, and for any signal."""

import numpy as np
from scipy.special import logsumexp, stdtr, stdtrit

from betahat.core.arrays import Matrix, Vector, ratio

LEVEL = 0.05
HEDGE = 0.1


def mean_and_error(values: Matrix, weights: Vector, held_out_ratio: float) -> tuple[Vector, Vector, int]:
    """Over the folds (rows) that define every column: the mean, its standard error, and the folds' number.

    Training sets overlap, so the variance of a mean is larger than it looks, by the ratio of held-out to
    training rows (Nadeau and Bengio, 2003).
    """
    defined = ~np.isnan(values).any(axis=1)
    values, shares, n_folds = values[defined], weights[defined] / weights[defined].sum(), int(defined.sum())
    mean, unit = shares @ values, np.abs(values).max(axis=0, initial=1e-150)
    inflation = n_folds / (n_folds - 1) * (1 / n_folds + held_out_ratio) if n_folds > 1 else np.nan
    return mean, unit * np.sqrt(shares @ ((values - mean) / unit) ** 2 * inflation), n_folds


def mean_and_margin(
    values: Matrix, weights: Vector, held_out_ratio: float, n_rivals: int = 1
) -> tuple[Vector, Vector]:
    """Half the width of a 95% interval, or of the wider one that goes with the test against so many."""
    mean, std_error, n_folds = mean_and_error(values, weights, held_out_ratio)
    return mean, std_error * stdtrit(max(n_folds - 1, 1), 1 - LEVEL / max(n_rivals, 2))


def ratio_bounds(errors: Matrix, against: Vector, weights: Vector, held_out_ratio: float) -> Matrix:
    """The ends of an interval for the ratio of each mean error (columns) to another, found on a log scale."""
    means = mean_and_error(both := np.column_stack([errors, against]), weights, held_out_ratio)[0]
    shares = ratio(both, means)
    margin = mean_and_margin(shares[:, :-1] - shares[:, -1:], weights, held_out_ratio, errors.shape[1] - 1)[1]
    return np.asarray(
        ratio(means[:-1], means[-1], np.nan) * np.exp(np.outer([-1, 1], np.minimum(margin, 50)))
    )


def p_values_of_worse(errors: Matrix, weights: Vector, best: int, held_out_ratio: float) -> Vector:
    """For each method (columns) over the folds (rows), the p-value of its being no worse than the best.

    The best was picked for looking best, so each one-sided p-value is multiplied by the number of rivals
    that might have been.

    A fold's error is compared on the scale of its root. That changes nothing for large folds, but keeps one
    extreme row in a small fold from hiding a difference that all the other folds show.
    """
    roots, n_methods = np.sqrt(errors), errors.shape[1]
    mean, std_error, n_folds = mean_and_error(roots - roots[:, [best]], weights, held_out_ratio)
    if n_folds < 2:
        return np.ones(n_methods)
    rounding = 1e-9 * np.nanmean(roots[:, best]) + 1e-12 * np.nanmax(roots)
    p_values = (n_methods - 1) * stdtr(n_folds - 1, -ratio(mean, std_error, np.inf))
    return np.where(mean <= rounding, 1.0, np.minimum(1.0, p_values))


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
