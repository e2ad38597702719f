"""One pass that counts: the kept rows, the levels of each factor, and the gaps and means of numbers."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from betahat.core.arrays import Matrix
from betahat.core.errors import InputError
from betahat.data.chunks import ChunkedTable
from betahat.data.encoding.filling import Means
from betahat.data.encoding.schema import Dropped, Selection
from betahat.data.encoding.variables import factor_values
from betahat.data.formula.expressions import State
from betahat.data.formula.terms import Factor
from betahat.data.limits import MOST_CLASSES
from betahat.data.table import Table, exact_index, shown


@dataclass(frozen=True)
class Census:
    """Of one chunk."""

    n_rows: int
    dropped: Dropped
    levels: dict[Factor, pd.Index]  # each factor's values
    counts: dict[Factor, Matrix]  # rows and weight (rows) of each value and then of the gaps (columns)
    gaps: Counter[str]  # in the kept rows
    means: Means


def take_census(
    source: ChunkedTable,
    selection: Selection,
    limits: dict[Factor, int],
    states: dict[Factor, State],
    averaged: Sequence[str] = (),
) -> list[Census]:
    inputs = {name for factor in limits for name in factor.inputs}

    def count(table: Table) -> Census:
        kept, levels, counts = selection.kept(table), {}, {}
        rows = table if kept is None else table.take(kept, inputs)
        weights = selection.row_weights(table, kept)
        of_kept = None if selection.weights is None or weights is None else weights[weights > 0]
        for factor, limit in limits.items():
            levels[factor], codes = factor_values(factor, rows, states.get(factor, {}))
            codes, size = codes.astype(np.intp) + 1, len(levels[factor]) + 1
            found = np.roll(np.bincount(codes, minlength=size), -1)
            check_levels(factor, int(np.count_nonzero(found[:-1])), limit)
            weighed = found if of_kept is None else np.roll(np.bincount(codes, of_kept, size), -1)
            counts[factor] = np.array([found, weighed])
        gaps = {name: int((gaps if kept is None else gaps & kept).sum()) for name, gaps in table.gaps.items()}
        means = Means.of(table, averaged, weights)
        return Census(len(rows), selection.dropped(table), levels, counts, +Counter(gaps), means)

    return source.each(selection.names, count)


def merged_counts(censuses: Sequence[Census], factor: Factor) -> pd.DataFrame:
    """The `rows` and `weight` of the levels that occur.

    They are in the column's own order if every chunk agrees on it, and otherwise sorted.
    """
    first, *others = indexes = [census.levels[factor] for census in censuses]
    counts = [census.counts[factor][:, :-1] for census in censuses]
    if all(index.equals(first) for index in others):
        total = pd.DataFrame(np.sum(counts, axis=0).T, first, ["rows", "weight"])
    else:
        every = exact_index([level for index in indexes for level in index.tolist()])
        total = pd.DataFrame(np.hstack(counts).T, every, ["rows", "weight"]).groupby(level=0).sum()
    return total if total["rows"].all() else total[total["rows"].to_numpy() > 0]


def check_levels(factor: Factor, count: int, limit: int) -> None:
    if count > limit:
        owner = "a response of classes" if limit == MOST_CLASSES else "a factor"
        raise InputError(
            f"{shown(factor.text)} has more than {limit:,} different values, the limit for {owner}. "
            "Drop it, or group its values."
        )
