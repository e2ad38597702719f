"""A pandas or polars frame in memory."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from betahat.core.arrays import Indices, Matrix, Predictors
from betahat.core.coded import Coded
from betahat.core.errors import InputError
from betahat.data.encoding.encoder import Encoder
from betahat.data.encoding.survey import Survey, no_rows
from betahat.data.limits import MOST_EXPANDED_VALUES
from betahat.data.readings import Reading
from betahat.data.sources.base import Source
from betahat.data.table import (
    Column,
    Given,
    Table,
    Text,
    check_length,
    column_names,
    is_text,
    to_column,
    to_table,
)
from betahat.sample.rows import MemoryRows, Result, Rows

MOST_KEPT_CODES = 2**25


@dataclass(frozen=True)
class EncodedTable:
    """A table that is encoded only a slice of rows at a time."""

    encoder: Encoder
    table: Table
    kept: Indices | None = None
    _coded: dict[tuple[int, int], Coded | None] = field(default_factory=dict)  # None for a slice seen once

    def __getitem__(self, rows: slice) -> Matrix | Coded:
        """Codes are small, so those that a second pass asks for are kept for the next."""
        if (known := self._coded.get(key := (rows.start, rows.stop))) is not None:
            return known
        encoded = self.encoder.compact(self.table.take(rows if self.kept is None else self.kept[rows]))
        if isinstance(encoded, Coded) and len(self.table) * self.encoder.row_width <= MOST_KEPT_CODES:
            self._coded[key] = encoded if key in self._coded else None
        return encoded

    def matrix(self, is_sparse: bool) -> Predictors:
        """All the rows."""
        table, encoder = self.table if self.kept is None else self.table.take(self.kept), self.encoder
        if len(table) * (encoder.row_width if is_sparse else encoder.n_columns) > MOST_EXPANDED_VALUES:
            raise InputError(
                f"This method needs all {len(table):,} rows by {encoder.n_columns:,} columns as one matrix, "
                "which is over the limit of 8 GB. Use fewer rows, or drop factors with many levels."
            )
        return encoder.coded(table)[0].tocsr() if is_sparse else encoder.encode(table)

    def frame(self) -> pd.DataFrame:
        """The inputs, as pandas would hold them."""
        table = self.table if self.kept is None else self.table.take(self.kept)
        columns = {name: table.columns[name] for name in self.encoder.inputs}
        plain = {
            n: c if is_text(c) and not isinstance(c, Text) else np.asarray(c) for n, c in columns.items()
        }
        return pd.DataFrame(plain)


class FrameSource(Source):
    is_in_memory = True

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

    def spaced(self, names: Sequence[str], function: Callable[[Table], Result], most: int) -> list[Result]:
        """Without keeping the columns that no model reads."""
        spare = to_table(self.frame, [name for name in names if name not in self._converted])
        columns = {**self._converted, **spare.columns}
        return [function(Table({name: columns[name] for name in names}, spare.labels))]

    def rows(self, survey: Survey) -> Rows:
        selection, schema = survey.selection, survey.schema
        table = self.head(selection.names)
        self.kept = selection.kept(table)
        self.dropped = selection.dropped(table)
        needed = None if survey.times else set(selection.essential)
        rest = table if self.kept is None else table.take(self.kept, needed)
        if not len(rest):
            raise no_rows(self.dropped.n_rows, table)
        X = EncodedTable(schema.encoder, table, None if self.kept is None else self.kept.nonzero()[0])
        block = survey.block(rest, X)
        return MemoryRows(schema.encoder, block, len(schema.classes), survey.n_groups)
