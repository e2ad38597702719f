"""Parquet files, read a range of row groups at a time."""

import copy
import os
from collections.abc import Iterator, Sequence
from itertools import accumulate

import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from betahat.data.sources.files.layout import UNNAMED, check_distinct, row_labels_notice
from betahat.data.sources.files.reader import File, FileReader

PIECE_VALUES = 2**24
BUFFER_BYTES = 2**16  # a column is read through a buffer, so a huge row group need not fit in memory


class Parquet(FileReader):
    def __init__(self, place: File) -> None:
        super().__init__(place)
        with self.reading(), self._open() as file:
            stored, of_pandas = file.schema_arrow.names, file.schema_arrow.pandas_metadata or {}
            groups = [file.metadata.row_group(index) for index in range(file.num_row_groups)]
        check_distinct((name.strip() for name in stored), self.label)
        self.stored_names = {name.strip(): name for name in stored}
        index = of_pandas.get("index_columns", [])
        self.row_labels = [name.strip() for name in stored if name in index or UNNAMED.fullmatch(name)]
        self.names = [name for name in self.stored_names if name not in self.row_labels]
        if self.row_labels:
            self.notices.append(row_labels_notice(self.label))
        self.groups = range(len(groups))
        self.starts: list[int] = list(accumulate((group.num_rows for group in groups), initial=0))
        self.n_bytes: int = sum(group.total_byte_size for group in groups)

    def _open(self) -> pyarrow.parquet.ParquetFile:
        stream = pa.OSFile(os.fsencode(self.path))
        return pyarrow.parquet.ParquetFile(
            stream, buffer_size=BUFFER_BYTES, pre_buffer=False, coerce_int96_timestamp_unit="us"
        )

    def tables(self, columns: Sequence[str], rows: int) -> Iterator[pa.Table]:
        stored = [self.stored_names[name] for name in columns]
        with self.reading(), self._open() as file:
            for group in self.groups:
                for batch in file.iter_batches(rows, [group], stored, use_threads=False):
                    yield pa.table([_plain(batch[name]) for name in stored], names=list(columns))

    def footprint(self, limit: int) -> float:
        share = (self.starts[self.groups.stop] - self.rows_before) / max(self.starts[-1], 1)
        return share * (self.n_bytes + 12 * self.starts[-1] * len(self.names))

    def split(self) -> list[FileReader]:
        pieces: list[FileReader] = []
        first = self.groups.start
        for stop in range(first + 1, self.groups.stop + 1):
            n_values = (self.starts[stop] - self.starts[first]) * len(self.names)
            if n_values >= PIECE_VALUES or (n_values and stop == self.groups.stop):
                piece = copy.copy(self)
                piece.groups, piece.rows_before = range(first, stop), self.starts[first]
                pieces.append(piece)
                first = stop
        return pieces


def _plain(values: pa.Array) -> pa.Array:
    """In a type that Arrow can compute with. Periods and intervals are what pandas makes of them."""
    if pa.types.is_string_view(values.type):
        return values.cast(pa.string())
    if not isinstance(values.type, pa.BaseExtensionType) or values.type.extension_name.endswith("tensor"):
        return values
    column = values.to_pandas()
    if isinstance(column.dtype, pd.PeriodDtype):
        return pa.array(column.dt.to_timestamp())
    names = [None if value is None else str(value) for value in column.where(column.notna(), None)]
    return pa.array(names, pa.string())
