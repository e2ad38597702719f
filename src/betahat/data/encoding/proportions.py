"""A binomial response, which is fitted as the share of successes with the number of trials for its weight."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from betahat.core.arrays import Matrix, Vector
from betahat.core.errors import InputError, listing
from betahat.data.table import level_name, shown


def check_form(names: Sequence[str], levels: Sequence[object] | None, is_weighted: bool) -> None:
    """It is one column of shares or of two classes, or two columns of counts."""
    if len(names) > 2:
        raise InputError("A binomial response has one column, or two: cbind(successes, failures).")
    if len(names) == 2 and is_weighted:
        raise InputError(
            "Successes and failures give each row its weight, so they take no other. Multiply the counts "
            "by the weights, or give the share of successes with the trials as weights."
        )
    if levels is not None and len(levels) != 2:
        raise InputError(
            f"The binomial family needs two classes, and {shown(names[0])} has {len(levels)}: "
            f"{listing(map(level_name, levels))}." + " Use Logistic for more." * (len(levels) > 2)
        )


def trials(counts: Matrix, names: Sequence[str], labels: pd.Index | range) -> Vector:
    """From the successes and failures of each row."""
    if (counts < 0).any():
        row, column = np.argwhere(counts < 0)[0]
        raise InputError(
            f"{shown(names[column])} is {counts[row, column]:g} in row {labels[row]}, and a count of "
            f"{('successes', 'failures')[column]} cannot be negative."
        )
    return np.asarray(counts.sum(axis=1))
