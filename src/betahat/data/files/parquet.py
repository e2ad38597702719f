"""Parquet files, read a range of row groups at a time."""

import copy
import os
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Any

import pyarrow as pa
import pyarrow.parquet

from betahat.data.files.layout import UNNAMED, check_distinct, row_labels_notice
from betahat.data.files.source import Source

PIECE_VALUES = 2**24
BUFFER_BYTES = 2**16  # a column is read through a buffer, so a huge row group need not fit in memory


class Parquet(Source):
    def __init__(self, path: str, label: str) -> None:
        super().__init__(path, label)
        with self.reading(), self._open() as file:
            stored = file.schema_arrow.names
            groups = [file.metadata.row_group(index) for index in range(file.num_row_groups)]
        check_distinct((name.strip() for name in stored), label)
        self.stored_names = {name.strip(): name for name in stored if not UNNAMED.fullmatch(name)}
        self.names = list(self.stored_names)
        if len(self.names) < len(stored):
            self.notices.append(row_labels_notice(label))
        self.groups = range(len(groups))
        self.starts: list[int] = list(accumulate((group.num_rows for group in groups), initial=0))
        self.n_bytes: int = sum(group.total_byte_size for group in groups)

    def _open(self) -> Any:
        stream = pa.OSFile(os.fsencode(self.path))
        return pyarrow.parquet.ParquetFile(stream, buffer_size=BUFFER_BYTES, pre_buffer=False)

    def tables(self, columns: Sequence[str], rows: int) -> Iterator[pa.Table]:
        stored = [self.stored_names[name] for name in columns]
        with self.reading(), self._open() as file:
            for group in self.groups:
                for batch in file.iter_batches(rows, [group], stored, use_threads=False):
                    yield pa.Table.from_batches([batch]).select(stored).rename_columns(columns)

    def footprint(self, limit: int) -> float:
        share = (self.starts[self.groups.stop] - self.rows_before) / max(self.starts[-1], 1)
        return share * (self.n_bytes + 12 * self.starts[-1] * len(self.names))

    def split(self) -> list[Source]:
        pieces: list[Source] = []
        first = self.groups.start
        for stop in range(first + 1, self.groups.stop + 1):
            n_values = (self.starts[stop] - self.starts[first]) * len(self.names)
            if n_values >= PIECE_VALUES or (n_values and stop == self.groups.stop):
                piece = copy.copy(self)
                piece.groups, piece.rows_before = range(first, stop), self.starts[first]
                pieces.append(piece)
                first = stop
        return pieces
