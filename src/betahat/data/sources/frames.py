"""A pandas or polars frame in memory."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import pandas as pd

from betahat.core.arrays import ALL, Indices, Matrix
from betahat.core.errors import InputError
from betahat.data.encoding.encoder import Encoder
from betahat.data.encoding.survey import Survey, no_rows
from betahat.data.limits import MOST_EXPANDED_VALUES
from betahat.data.readings import Reading
from betahat.data.sources.base import Source
from betahat.data.table import Column, Given, Table, check_length, column_names, to_column, to_table
from betahat.sample.rows import MemoryRows, Result, Rows


@dataclass(frozen=True)
class EncodedTable:
    """A table that is encoded only a slice of rows at a time."""

    encoder: Encoder
    table: Table
    kept: Indices | None = None

    def __getitem__(self, rows: slice) -> Matrix:
        count = len(range(len(self.table if self.kept is None else self.kept))[rows])
        if count * self.encoder.n_columns > MOST_EXPANDED_VALUES:
            raise InputError(
                f"This method needs all {count:,} rows by {self.encoder.n_columns:,} columns as one matrix, "
                "which is over the limit of 8 GB. Use fewer rows, or drop factors with many levels."
            )
        is_whole = self.kept is None and rows == ALL
        chosen = rows if self.kept is None else self.kept[rows]
        return self.encoder.encode(self.table if is_whole else self.table.take(chosen))


class FrameSource(Source):
    def __init__(self, frame: pd.DataFrame, reading: Reading | None = None, by_name: bool = True) -> None:
        self.frame, self.columns, self.by_name = frame, column_names(frame.columns), by_name
        self._reading = reading or Reading()
        self._converted: dict[str, Column] = {}
        self._tables: dict[tuple[str, ...], Table] = {}

    def reading(self, names: Sequence[str]) -> Reading:
        known = self._reading.columns
        return replace(self._reading, columns={n: known[n] for n in names if n in known} if known else {})

    def attach(self, key: str, values: Given) -> None:
        self._converted[key] = column = to_column(values, key)
        check_length(key, column.shape, len(self.frame))

    def head(self, names: Sequence[str]) -> Table:
        if (key := tuple(names)) not in self._tables:
            table = to_table(self.frame, [name for name in names if name not in self._converted])
            self._converted |= table.columns
            self._tables[key] = Table({name: self._converted[name] for name in names}, table.labels)
        return self._tables[key]

    def each(self, names: Sequence[str], function: Callable[[Table], Result]) -> list[Result]:
        return [function(self.head(names))]

    def rows(self, survey: Survey) -> Rows:
        selection, schema = survey.selection, survey.schema
        table = self.head(selection.names)
        self.kept = selection.kept(table)
        self.dropped = selection.dropped(table)
        rest = table if self.kept is None else table.take(self.kept, set(selection.essential))
        if not len(rest):
            raise no_rows(self.dropped.n_rows, table)
        X = EncodedTable(schema.encoder, table, None if self.kept is None else self.kept.nonzero()[0])
        block = schema.block(rest, X, survey.groups)
        return MemoryRows(schema.encoder, block, len(schema.classes), survey.n_groups)
