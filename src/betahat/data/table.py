"""Columns from any kind of frame, reduced to two kinds: numbers, and categories."""

import sys
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from betahat.core.arrays import Mask, Selector
from betahat.core.errors import InputError, listing, unknown
from betahat.core.lazy import lazy

Column: TypeAlias = Any  # an ndarray of numbers, or a pandas Categorical

# Keys for what is passed beside a table. No column can have these names.
RESPONSE, WEIGHTS, GROUPS = "\0y", "\0sample_weight", "\0groups"

_NUMBERS = {"integer", "floating", "mixed-integer-float", "decimal", "empty"}


class _Marked(np.ndarray[Any, Any]):
    """Numbers that remember what they stand for, until arithmetic is done on them."""

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else np.asarray(array)


class Times(_Marked):
    """Days since 1970."""


class Truths(_Marked):
    """1 for true and 0 for false, with NaN where missing."""


@dataclass(frozen=True)
class Dropped:
    """How many rows are incomplete, and how many values each column lacks."""

    n_rows: int = 0
    by_column: Counter[str] = field(default_factory=Counter)

    def __add__(self, other: "Dropped") -> "Dropped":
        return Dropped(self.n_rows + other.n_rows, self.by_column + other.by_column)


@dataclass(frozen=True)
class Table:
    columns: Mapping[str, Column]
    labels: Any  # a pandas Index: the rows as the user knows them

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, rows: Selector, names: set[str] | None = None) -> "Table":
        return Table(
            {name: self.columns[name][rows] for name in self.columns if names is None or name in names},
            self.labels[rows],
        )

    @lazy
    def gaps(self) -> dict[str, Mask]:
        """The missing rows of each column that has any."""
        gaps = {}
        for name, column in self.columns.items():
            if is_text(column):
                if column.codes.min(initial=0) < 0:
                    gaps[name] = column.codes < 0
            elif column.dtype.kind == "f" and len(column) and (least := column.min()) != least:
                gaps[name] = np.isnan(column)
        return gaps

    @lazy
    def complete(self) -> Mask | None:
        """The rows with no missing value, or None if that is all of them."""
        return ~np.logical_or.reduce(list(self.gaps.values())) if self.gaps else None

    @property
    def n_incomplete(self) -> int:
        return 0 if self.complete is None else int((~self.complete).sum())

    @property
    def dropped(self) -> Dropped:
        return Dropped(
            self.n_incomplete, Counter({name: int(gaps.sum()) for name, gaps in self.gaps.items()})
        )


def is_text(column: Column) -> bool:
    return isinstance(column, pd.Categorical)


def is_truth(values: Any) -> bool:
    return isinstance(values, Truths) or (isinstance(values, np.ndarray) and values.dtype == bool)


def is_frame(data: object) -> bool:
    polars = sys.modules.get("polars")
    return isinstance(data, pd.DataFrame) or (polars is not None and isinstance(data, polars.DataFrame))


def shown(name: str) -> str:
    """A column in a message."""
    return name[1:] if name.startswith("\0") else f"Column {name!r}"


def level_name(level: object) -> str:
    """A level as it is printed. 7.0 is 7, since files do not tell the two apart."""
    return (
        str(int(level))
        if isinstance(level, float) and level.is_integer() and abs(level) < 1e15
        else str(level)
    )


def column_names(columns: Iterable[object]) -> list[str]:
    names = [str(name) for name in columns]
    if len(set(names)) < len(names):
        repeated = [repr(name) for name, count in Counter(names).items() if count > 1]
        raise InputError(f"More than one column is named {listing(repeated)}. Give each its own name.")
    return names


def check_order(frame: Any, values: Any, name: str) -> None:
    """Rows are paired by position, so the same labels in another order would be a silent mismatch."""
    if not isinstance(frame, pd.DataFrame) or not isinstance(values, pd.Series):
        return
    ours, theirs = frame.index, values.index
    if (
        len(ours) == len(theirs)
        and not ours.equals(theirs)
        and theirs.isin(ours).all()
        and ours.isin(theirs).all()
    ):
        raise InputError(
            f"{shown(name)} has the same row labels as X, in another order. Pair them by label with "
            ".loc[X.index], or by position with .to_numpy()."
        )


def to_table(frame: Any, names: Sequence[str]) -> Table:
    """Some columns of a pandas or polars frame. Plain numbers are not copied."""
    places = {name: place for place, name in enumerate(column_names(frame.columns))}
    for name in names:
        if name not in places:
            raise unknown("column", name, places)
    if not isinstance(frame, pd.DataFrame):
        return Table({name: to_column(frame[name], name) for name in names}, pd.RangeIndex(len(frame)))
    columns: dict[str, Column] = {}
    # pandas takes longer to hand out many short columns singly than to copy them together.
    if len(names) > 500 or (len(names) > 12 and len(frame) < 20_000):
        dtypes = frame.dtypes.tolist()
        plain = [name for name in names if dtypes[places[name]] == np.float64]
        columns = dict(zip(plain, frame.iloc[:, [places[name] for name in plain]].to_numpy().T, strict=True))
    keys = frame.columns.tolist()
    columns |= {name: to_column(frame[keys[places[name]]], name) for name in names if name not in columns}
    return Table(columns, frame.index)


def to_column(values: Any, name: str) -> Column:
    """Numbers, with times as days since 1970 and durations as days; or categories."""
    if type(values).__module__.startswith("polars"):
        values = (values.cast(str) if str(values.dtype).startswith("Categorical") else values).to_pandas()
    if not isinstance(values, pd.Series):
        values = values if isinstance(values, pd.Categorical) else np.asarray(values)
        if isinstance(values, np.ndarray) and values.dtype.kind in "fiub":
            return values
        values = pd.Series(values)
    dtype = values.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in "fiub":
        return values.to_numpy()
    if isinstance(dtype, pd.CategoricalDtype):
        return _with_plain_levels(values.array)
    if str(dtype).startswith("dictionary"):
        column = values.array.__arrow_array__().to_pandas().array
        order = column.categories if column.ordered else column.categories.sort_values()
        return _with_plain_levels(column.reorder_categories(order))
    kind = pd.api.types.infer_dtype(values, skipna=True)
    if kind in _NUMBERS or kind == "boolean":
        if kind in ("integer", "boolean") and not values.hasnans and _fits_int64(values):
            return values.to_numpy(bool if kind == "boolean" else np.int64)
        return values.to_numpy(np.float64, na_value=np.nan).view(Truths if kind == "boolean" else np.ndarray)
    if kind.startswith(("date", "period")):
        times = pd.to_datetime(values.dt.to_timestamp() if kind == "period" else values, utc=True)
        return to_column(times - pd.Timestamp(0, tz="UTC").as_unit("s"), name).view(Times)
    if kind.startswith("timedelta"):
        return (pd.to_timedelta(values) / pd.Timedelta(days=1)).to_numpy(np.float64, na_value=np.nan)
    if kind.startswith("mixed") and any(map(pd.api.types.is_list_like, values)):
        kind = "nested"
    if kind not in ("string", "mixed", "mixed-integer", "time"):
        raise InputError(f"{shown(name)} holds {kind} values, which are neither numbers, times nor text.")
    text = values if kind == "string" else values.astype(str).where(values.notna())
    codes, levels = pd.factorize(text, sort=True)
    column = pd.Categorical.from_codes(codes, levels, validate=False)
    _refuse_stray_words(column, name, values.index)
    return column


def _fits_int64(values: Any) -> bool:
    return not len(values) or (int(values.min()) >= -(2**63) and int(values.max()) < 2**63)


def _with_plain_levels(column: Any) -> Any:
    """Intervals, dates and the like become their names, so that a model can be saved as text."""
    levels = column.categories
    if levels.inferred_type in ("string", "boolean", "integer", "floating", "empty"):
        return column
    return column.rename_categories([x if isinstance(x, int | float) else str(x) for x in levels.tolist()])


def _refuse_stray_words(column: Any, name: str, labels: Any) -> None:
    """Text that is nearly all numbers is a damaged numeric column, and not a factor."""
    levels = column.categories
    if (
        len(levels) <= 10
        or sum(level[-1:].isdigit() and not level[:1].isalpha() for level in levels[:: len(levels) // 10]) < 5
    ):
        return
    words = pd.to_numeric(levels, errors="coerce").isna()
    if 0 < words.sum() <= len(levels) / 5:
        row = np.append(words, False)[column.codes].argmax()
        raise InputError(
            f"{shown(name)} holds numbers, but row {labels[row]} has {column[row]!r}. Correct it or make it "
            "missing; or, if the values are labels, make the column categorical."
        )
