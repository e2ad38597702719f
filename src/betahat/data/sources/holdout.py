"""Parts of a table: some of its columns, or the rows that a column marks for training or testing."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, TypeAlias, TypeGuard

import numpy as np
import pandas as pd

from betahat.core.arrays import Mask
from betahat.core.errors import InputError, unknown
from betahat.data.encoding.variables import categorical
from betahat.data.readings import Expectation, Reading
from betahat.data.table import Given, folded, is_dask, is_frame, rows_where, to_column

if TYPE_CHECKING:
    from betahat.data.sources.files import Scan

Scanned: TypeAlias = "Scan | ScanView"

_TRAINING = {"1", "true", "t", "yes", "y", "train", "training"}
_TESTING = {"0", "false", "f", "no", "n", "test", "testing"}


def marks_training(values: pd.Series, name: str) -> Mask:
    column = categorical(to_column(values, name))
    words = [folded(level) for level in column.categories.tolist()]
    known = np.array([word in _TRAINING | _TESTING for word in words] + [False])[column.codes]
    if not known.all():
        row = int(known.argmin())
        label = getattr(values, "index", range(len(column)))[row]
        raise InputError(
            f"Column {name!r} must mark each row for training (1, true, yes, train) or testing (0, false, "
            f"no, test), but row {label} has {str(column[row])!r}."
        )
    return np.asarray(np.array([word in _TRAINING for word in words], dtype=bool)[column.codes])


@dataclass(frozen=True)
class ScanView:
    """Some columns of a scan, and perhaps only its training or its test rows."""

    scan: Scanned
    columns: list[str]
    marker: str | None = None
    training: bool = True

    def _wanted(self, columns: Sequence[str]) -> list[str]:
        return [*columns, *filter(None, [self.marker])]

    def _rows(self, frame: pd.DataFrame) -> pd.DataFrame:
        return frame if self.marker is None else _side(frame, self.marker, self.training)

    def head(self, columns: Sequence[str]) -> pd.DataFrame:
        return self._rows(self.scan.head(self._wanted(columns)))

    def settle(self, columns: Sequence[str]) -> None:
        self.scan.settle(self._wanted(columns))

    def stream(self, columns: Sequence[str]) -> Iterator[pd.DataFrame]:
        return map(self._rows, self.scan.stream(self._wanted(columns)))

    def reading(self, columns: Sequence[str]) -> Reading:
        return self.scan.reading(columns)

    def expecting(self, expected: Expectation) -> "ScanView":
        """The rows of a table that is split by a marker are read as they were for training."""
        return self if self.marker else ScanView(scan := self.scan.expecting(expected), scan.columns)

    def split(self) -> list["ScanView"]:
        return [replace(self, scan=piece) for piece in self.scan.split()]


@dataclass(frozen=True)
class ClusterScan:
    """A scan whose pieces Dask's workers read. They must see its files at the same paths."""

    scan: Scanned


@dataclass(frozen=True)
class LoadedScan:
    """The rows of a scan in memory, and how they were read."""

    frame: pd.DataFrame
    reading: Reading

    @property
    def columns(self) -> list[str]:
        return list(self.frame.columns)


def is_scan(data: object) -> TypeGuard[Scanned]:
    return all(hasattr(type(data), name) for name in ("head", "stream", "split"))


def _side(frame: pd.DataFrame, marker: str, training: bool) -> pd.DataFrame:
    return rows_where(frame, marks_training(frame[marker], marker) == training)


def computed_together(*tables: Given) -> Sequence[Given]:
    """Dask frames that were cut from one table, such as training and test rows, must not overlap."""
    if not all(is_dask(table) and hasattr(table, "columns") for table in tables):
        return tables
    from betahat.data.row_order import repeatable

    return repeatable(*tables)


def split_by_column(data: Given, marker: str) -> tuple[Given, Given]:
    """The training rows and the test rows."""
    if isinstance(data, ClusterScan):
        train, test = split_by_column(data.scan, marker)
        return ClusterScan(train), ClusterScan(test)
    if isinstance(data, LoadedScan):
        train, test = split_by_column(data.frame, marker)
        return LoadedScan(train, data.reading), test
    if not hasattr(data, "columns"):
        raise InputError("train_column needs a table with named columns. With arrays, pass test=(X, y).")
    if marker not in list(data.columns):
        raise unknown("column", marker, list(data.columns))
    if is_scan(data):
        return ScanView(data, data.columns, marker, True), ScanView(data, data.columns, marker, False)
    if not is_frame(data):
        (data,) = computed_together(data)
        meta = data._meta
        train, test = (data.map_partitions(_side, marker, side, meta=meta) for side in (True, False))
        return train, test
    training = marks_training(data[marker], marker)
    if training.all() or not training.any():
        raise InputError(
            f"Column {marker!r} marks every row for {'training' if training.all() else 'testing'}."
        )
    return rows_where(data, training), rows_where(data, ~training)
