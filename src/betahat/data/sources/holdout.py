"""The rows of a table that a column marks for training or for testing."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from betahat.core.arrays import Mask
from betahat.core.errors import InputError, unknown
from betahat.data.encoding.variables import categorical
from betahat.data.sources.scans import LoadedScan, ScanView, is_scan
from betahat.data.table import Given, folded, is_dask, is_frame, rows_where, to_column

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
    if isinstance(data, LoadedScan):
        train, test = split_by_column(data.frame, marker)
        return LoadedScan(train, data.reading), test
    if not hasattr(data, "columns"):
        raise InputError("train_column needs a table with named columns. With arrays, pass test=(X, y).")
    if marker not in list(data.columns):
        raise unknown("column", marker, list(data.columns))
    if is_scan(data):
        view = data if isinstance(data, ScanView) else ScanView(data, data.columns)
        sides = (partial(_side, marker=marker, training=side) for side in (True, False))
        train, test = (replace(view, markers=(marker,), choose=side) for side in sides)
        return train, test
    if not is_frame(data):
        from dask.dataframe.utils import make_meta

        (data,) = computed_together(data)
        meta = make_meta(data)
        train, test = (data.map_partitions(_side, marker, side, meta=meta) for side in (True, False))
        return train, test
    training = marks_training(data[marker], marker)
    if training.all() or not training.any():
        raise InputError(
            f"Column {marker!r} marks every row for {'training' if training.all() else 'testing'}."
        )
    return rows_where(data, training), rows_where(data, ~training)
