"""From a user's penalty factors, bounds and groups to the `Penalty` of a standardised problem."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from betahat.core.arrays import Indices
from betahat.core.errors import InputError
from betahat.core.path import Grid
from betahat.data.pairing import is_labelled
from betahat.data.table import Given
from betahat.methods.regression.base import per_column
from betahat.sample.problem import Problem, Scaling
from betahat.sample.rows import Layout
from betahat.solvers.penalized.penalty import Penalty

TERMS = "terms"  # as `groups`, makes each term one
L2_RATIO = "l2_ratio"  # in a grid, 1 - l1_ratio to every digit
LEAST_L1_RATIO = 1e-3  # ridge never empties the model, so its automatic grid starts where this ratio's would


def column_penalty(grid: Grid, factor: Given, bounds: Given, layout: Layout, scaling: Scaling) -> Penalty:
    """The elastic-net penalty along one run of a grid."""
    penalty = Penalty.elastic(grid["alpha"], grid.get("l1_ratio", 1.0), layout.n_columns)
    if L2_RATIO in grid:
        penalty = replace(penalty, ridge=grid["alpha"] * grid[L2_RATIO])
    if factor is None and bounds is None:
        return penalty
    factors = per_column("penalty_factor", factor, layout, 1.0)
    if bounds is not None and (not isinstance(bounds, tuple | list) or len(bounds) != 2):
        raise InputError(f"bounds must be a pair (lower, upper), such as (0, None), not {bounds!r}.")
    least, most = bounds or (None, None)
    lower, upper = per_column("bounds", least, layout, -np.inf), per_column("bounds", most, layout, np.inf)
    if (factors < 0).any() or (lower > 0).any() or (upper < 0).any():
        raise InputError("penalty_factor cannot be negative, and bounds must allow a coefficient of zero.")
    excluded, units = np.isinf(factors), scaling.multiplier + (scaling.multiplier == 0)
    lower[excluded], upper[excluded], factors[excluded] = 0.0, 0.0, 1.0
    return replace(penalty, factor=factors, lower=lower / units, upper=upper / units)


def group_penalty(penalty: Penalty, given: Given, layout: Layout, spans_classes: bool = False) -> Penalty:
    """A penalty on columns, moved to groups of them: each counts for the root of its size.

    If the groups span several classes, even one column has several coefficients.
    """
    groups = _group_of_column(given, layout)
    sizes, first = np.bincount(groups), np.unique(groups, return_index=True)[1]
    if sizes.max() == 1 and not spans_classes:
        return penalty
    excluded = penalty.lower == penalty.upper
    factors = np.where(excluded, np.inf, penalty.factor)
    is_bounded = (np.isfinite(penalty.lower) | np.isfinite(penalty.upper)) & ~excluded
    if (refused := is_bounded & ((sizes[groups] > 1) | spans_classes)).any():
        raise InputError(
            f"Column {layout.names[refused.argmax()]!r} has bounds, and is in a group of several "
            "coefficients. Only a coefficient that is a group by itself can be bounded."
        )
    if (factors != factors[first][groups]).any():
        raise InputError("penalty_factor must be the same within each group.")
    return replace(penalty, factor=penalty.factor[first] * np.sqrt(sizes), groups=groups)


def _group_of_column(given: Given, layout: Layout) -> Indices:
    if isinstance(given, Mapping) or (isinstance(given, pd.Series) and is_labelled(given.index)):
        named = pd.Series(dict(given), dtype=object)
        numbers = dict(zip(named.index, pd.factorize(named)[0] + 1.0, strict=True))
        labels = per_column("groups", numbers, layout, 0.0)
        labels = np.where(labels > 0, -labels, layout.term_of_column)
    elif isinstance(given, str) and given == TERMS:
        labels = layout.term_of_column
    else:
        labels = np.asarray(given, dtype=object)
        if labels.shape != (layout.n_columns,) or pd.isna(labels).any():
            raise InputError(
                f"groups needs one label for each of the {layout.n_columns:,} columns, a dict by name, "
                f"or {TERMS!r}."
            )
    return np.asarray(pd.factorize(labels)[0])


def in_response_units(grid: Grid, problem: Problem) -> Grid:
    """For squared error, an automatic grid whose `l1_ratio` is the mix for a response of variance one.

    The lasso's penalty has the response's unit, and ridge's has none.
    """
    l1, l2 = grid["l1_ratio"], (1 - grid["l1_ratio"]) / (np.sqrt(problem.variance) or 1.0)
    total = l1 + l2
    return {**grid, "alpha": grid["alpha"] * total, "l1_ratio": l1 / total, L2_RATIO: l2 / total}


def as_reported(grid: Grid) -> Grid:
    """With only the parameters that a user can give."""
    return {name: values for name, values in grid.items() if name != L2_RATIO}
