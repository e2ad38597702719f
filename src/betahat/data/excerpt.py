"""Enough of the rows to examine in memory, with the columns that the models leave out too.

They are taken in runs, since a random sample would part the rows that belong together.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from betahat.core.arrays import ALL, Selector, dense
from betahat.core.errors import InputError, recorded_warnings
from betahat.data.dataset import Dataset
from betahat.data.encoding.schema import Selection
from betahat.data.sources.frames import EncodedTable
from betahat.data.sources.memory import joined
from betahat.data.table import Column, Table
from betahat.sample.rows import Block, MemoryRows

ROWS, VALUES = (2_000, 10_000), 1_000_000  # as many rows as hold so many encoded values, within these limits
N_RUNS, MOST_CHUNKS, MOST_SPARE_COLUMNS = 10, 4, 200


@dataclass(frozen=True)
class Excerpt:
    rows: dict[Dataset, MemoryRows]  # the same rows under each encoding
    table: Table | None  # None for an array

    def column(self, name: str) -> Column:
        if self.table is not None:
            return self.table.columns[name]
        return np.asarray(dense(next(iter(self.rows.values())).whole.X[:, [int(name[1:])]])[:, 0])


def excerpt(datasets: Sequence[Dataset]) -> Excerpt:
    """The datasets have the same rows."""
    first = datasets[0]
    most = int(np.clip(VALUES // max(1, *(each.schema.encoder.row_width for each in datasets)), *ROWS))
    table = _table(datasets, most)

    def encoded(dataset: Dataset) -> MemoryRows:
        rows = dataset.rows
        if isinstance(rows, MemoryRows) and rows.n_rows <= most:
            return rows
        if table is None or dataset.survey is None:
            return rows_of(rows.whole, runs_of(rows.n_rows, most), first)
        X = EncodedTable(encoder := dataset.schema.encoder, table)
        is_sparse = MemoryRows(encoder, block := dataset.survey.block(table, X)).is_sparse
        return rows_of(replace(block, X=X.matrix(is_sparse)), ALL, dataset)

    return Excerpt({each: encoded(each) for each in datasets}, table)


def rows_of(block: Block, chosen: Selector, like: Dataset) -> MemoryRows:
    """Some of a block's rows as a sample of their own."""
    labels = np.arange(len(block)) if block.labels is None else block.labels
    groups = None if block.groups is None else np.unique(block.groups[chosen], return_inverse=True)[1]
    times = None if block.times is None else block.times[chosen]
    taken = replace(block.take(chosen), groups=groups, labels=labels[chosen], times=times)
    return MemoryRows(like.rows.layout, taken, like.rows.n_classes, 0 if groups is None else groups.max() + 1)


def runs_of(n_rows: int, most: int) -> Selector:
    if n_rows <= most:
        return ALL
    starts = np.linspace(0, n_rows - most // N_RUNS, N_RUNS).astype(np.intp)
    return (starts[:, None] + np.arange(most // N_RUNS)).ravel()


def _kept_runs(selection: Selection, most: int, table: Table) -> Table:
    kept = selection.kept(Table({name: table.columns[name] for name in selection.names}, table.labels))
    numbers = np.arange(len(table)) if kept is None else kept.nonzero()[0]
    return table if kept is None and len(table) <= most else table.take(numbers[runs_of(len(numbers), most)])


def _table(datasets: Sequence[Dataset], most: int) -> Table | None:
    source, surveys = datasets[0].source, [each.survey for each in datasets if each.survey]
    if source is None:
        return None
    selection = surveys[0].selection
    used = dict.fromkeys(name for each in surveys for name in each.selection.names)
    spare = [name for name in source.columns if name not in used][:MOST_SPARE_COLUMNS]

    def read(names: list[str]) -> Table:
        whole = joined(source.spaced(names, partial(_kept_runs, selection, most), MOST_CHUNKS))
        return whole if len(whole) <= most else whole.take(runs_of(len(whole), most))

    with suppress(InputError), recorded_warnings(silently=True):  # a column that no model uses may be unfit
        return read([*used, *spare])
    return read(list(used))
