"""The result of a hypothesis test, and Pearson's test for counts."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import inf, isinf

import numpy as np
import pandas as pd
from scipy import special

from betahat.core.arrays import Matrix
from betahat.core.errors import InputError, listing, warn


@dataclass(frozen=True)
class Test:
    """An F test, or a chi-square test where `df_resid` is infinite.

    Attributes
    ----------
    name : str
    statistic : float
    df : int
        The number of restrictions.
    df_resid : float
        The denominator's degrees of freedom.
    p_value : float
    """

    name: str
    statistic: float
    df: int
    df_resid: float
    p_value: float
    __test__ = False

    @classmethod
    def of_squares(cls, name: str, squares: float, df: int, df_resid: float = inf) -> "Test":
        """From a sum of `df` squares that are standard normal, but for an estimated scale."""
        if df == 0:
            return cls(name, np.nan, 0, df_resid, np.nan)
        if isinf(df_resid):
            return cls(name, float(squares), df, inf, float(special.chdtrc(df, squares)))
        return cls(name, float(squares / df), df, df_resid, float(special.fdtrc(df, df_resid, squares / df)))

    def __str__(self) -> str:
        law = f"chi-square({self.df})" if isinf(self.df_resid) else f"F({self.df}, {self.df_resid:.10g})"
        return f"{self.name}: {law} = {self.statistic:.4g}, p = {self.p_value:.3g}"


def check_level(level: float) -> None:
    if not isinstance(level, float | np.floating) or not 0 < level < 1:
        raise InputError(f"level must be between 0 and 1, such as 0.95, not {level!r}.")


def critical_value(level: float, df: float) -> float:
    """Half the width of an interval, in standard errors."""
    check_level(level)
    return float(-special.ndtri((1 - level) / 2) if isinf(df) else -special.stdtrit(df, (1 - level) / 2))


def _aligned(observed: object, expected: object) -> tuple[Matrix, Matrix | None]:
    """Both as arrays. A label that was never observed has the count zero."""
    given: list[pd.Series] = [
        pd.Series(dict(x)) if isinstance(x, Mapping) else x for x in (observed, expected)
    ]
    counts, shares = given
    if all(isinstance(x, pd.Series | pd.DataFrame) for x in given) and counts.ndim == shares.ndim:
        for axis, labels in enumerate(shares.axes):
            if unexpected := [label for label in counts.axes[axis] if label not in labels]:
                raise InputError(f"observed has labels that expected lacks: {listing(unexpected)}.")
            counts = counts.reindex(labels, axis=axis, fill_value=0)
    try:
        return np.asarray(counts, np.float64), None if shares is None else np.asarray(shares, np.float64)
    except (TypeError, ValueError):
        raise InputError("observed and expected must be numbers. Count labels with value_counts().") from None


def goodness_of_fit(observed: object, expected: object = None, *, n_estimated: int = 0) -> Test:
    """Pearson's chi-square test for counts.

    Parameters
    ----------
    observed : array
        Counts. A table with no `expected` is tested for independence, with no continuity correction.
    expected : array, optional
        Expected counts, or probabilities. Equal by default. Labels are matched, where both have them.
    n_estimated : int
        How many parameters behind `expected` were estimated from these counts.

    Examples
    --------
    >>> print(goodness_of_fit([315, 108, 101, 32], [9 / 16, 3 / 16, 3 / 16, 1 / 16]))
    Pearson's test: chi-square(3) = 0.47, p = 0.925
    """
    from scipy import stats

    counts, expected = _aligned(observed, expected)
    if not isinstance(n_estimated, int | np.integer) or n_estimated < 0:
        raise InputError(f"n_estimated must be a whole number, not {n_estimated!r}.")
    are_counts = np.isfinite(counts) & (counts >= 0) & (counts == counts.round())
    if counts.size < 2 or not are_counts.all() or not counts.any():
        raise InputError("observed must be two or more counts: whole numbers, not negative and not all zero.")
    df = counts.size - 1 - n_estimated
    if expected is None and counts.ndim > 1:
        wanted = stats.contingency.expected_freq(counts)
        df -= sum(counts.shape) - counts.ndim
    elif expected is None:
        wanted = np.full(counts.shape, counts.mean())
    else:
        wanted = expected
        if wanted.shape != counts.shape:
            raise InputError(f"expected has shape {wanted.shape}, and observed has {counts.shape}.")
        if not np.isclose(wanted.sum(), [1.0, counts.sum()], rtol=1e-3).any():
            raise InputError(
                f"expected sums to {wanted.sum():g}. It must sum to 1, or to the {counts.sum():g} observed."
            )
        wanted = wanted * (counts.sum() / wanted.sum())
    if not (wanted > 0).all() or df < 1:
        raise InputError(
            "The test needs a positive expected count in every cell, and a degree of freedom left."
        )
    if wanted.min() < 5:
        warn(f"The smallest expected count is {wanted.min():.2g}, so the p-value is rough. Merge rare cells.")
    return Test.of_squares("Pearson's test", stats.chisquare(counts.ravel(), wanted.ravel()).statistic, df)
