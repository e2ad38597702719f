"""Columns from any kind of frame, reduced to two kinds: numbers, and categories."""

import sys
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeGuard

import numpy as np
import pandas as pd

from betahat.core.arrays import Mask, Selector, Vector
from betahat.core.errors import InputError, listing, unknown
from betahat.core.lazy import lazy

Given: TypeAlias = Any  # an argument as the user passed it, before it is checked
Column: TypeAlias = Vector | pd.Categorical

# Keys for what is passed beside a table. No column can have these names.
RESPONSE, WEIGHTS, GROUPS, TIME = "\0y", "\0sample_weight", "\0groups", "\0time"

LONG_INTEGER = 2**53  # from here on, a float merges neighbouring whole numbers
_NUMBERS = {"integer", "floating", "mixed-integer-float", "decimal", "empty"}


class _Marked(np.ndarray):
    """Numbers that remember what they stand for, until arithmetic is done on them."""

    def __array_wrap__(self, array: Vector, context: object = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else np.asarray(array)


class Times(_Marked):
    """Days since 1970."""


class Truths(_Marked):
    """1 for true and 0 for false, with NaN where missing."""


class LongIntegers(_Marked):
    """Whole numbers that a float would merge, with the type's largest value where missing."""


class Text(pd.Categorical):  # type: ignore[misc]
    """Categories that came as plain text, so that nobody has said that they are labels."""


@dataclass(frozen=True)
class Table:
    columns: Mapping[str, Column]
    labels: pd.Index  # the rows as the user knows them

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, rows: Selector, names: set[str] | None = None) -> "Table":
        chosen = {name: self.columns[name][rows] for name in self.columns if names is None or name in names}
        table = Table(chosen, self.labels[rows])
        if "gaps" in self.__dict__:
            masks = ((name, gaps[rows]) for name, gaps in self.gaps.items() if name in chosen)
            table.__dict__["gaps"] = {name: gaps for name, gaps in masks if gaps.any()}
        return table

    def filled(self, means: Mapping[str, float]) -> "Table":
        """With these values in the gaps. It remembers where those were."""
        if not self.gaps:
            return self
        filled = {
            name: np.where(gaps, np.float64(means[name]), self.columns[name])
            for name, gaps in self.gaps.items()
            if name in means and not is_text(self.columns[name])
        }
        table = Table({**self.columns, **filled}, self.labels)
        table.__dict__["gaps"] = self.gaps
        return table

    @lazy
    def sums(self) -> dict[str, float]:
        """Of the columns of floats. One pass gives both their means and the news of any gap."""
        with np.errstate(all="ignore"):
            return {
                name: np.add.reduce(column, dtype=np.float64)
                for name, column in self.columns.items()
                if column.dtype.kind == "f"
            }

    @lazy
    def gaps(self) -> dict[str, Mask]:
        """The missing rows of each column that has any."""
        found = (
            (name, gaps_of(column))
            for name, column in self.columns.items()
            if (total := self.sums.get(name, np.nan)) != total
        )
        return {name: gaps for name, gaps in found if gaps is not None}

    def present(self, name: str) -> Column:
        """A column without its gaps."""
        return self.columns[name][~self.gaps[name]] if name in self.gaps else self.columns[name]

    def gaps_in(self, names: Iterable[str]) -> Mask | None:
        """The rows that lack any of these columns, or None if no row does."""
        masks = [self.gaps[name] for name in names if name in self.gaps] if self.gaps else []
        return np.logical_or.reduce(masks) if masks else None

    def n_incomplete(self, names: Iterable[str]) -> int:
        return 0 if (gaps := self.gaps_in(names)) is None else int(gaps.sum())

    def n_gaps(self, names: Iterable[str]) -> Counter[str]:
        return Counter({name: int(self.gaps[name].sum()) for name in names if name in self.gaps})


def gaps_of(column: Column) -> Mask | None:
    """The missing rows, or None if there are none."""
    if is_text(column):
        gaps = column.codes < 0
    elif isinstance(column, LongIntegers):
        gaps = column == np.iinfo(column.dtype).max
    elif column.dtype.kind == "f":
        gaps = np.isnan(column)
    else:
        return None
    return np.asarray(gaps) if gaps.any() else None


def is_text(column: object) -> TypeGuard[pd.Categorical]:
    return isinstance(column, pd.Categorical)


def is_truth(values: object) -> bool:
    return isinstance(values, Truths) or (isinstance(values, np.ndarray) and values.dtype == bool)


def is_frame(data: object) -> bool:
    polars = sys.modules.get("polars")
    return isinstance(data, pd.DataFrame) or (polars is not None and isinstance(data, polars.DataFrame))


def is_dask(data: object) -> bool:
    return hasattr(type(data), "__dask_graph__")


def rows_where(frame: pd.DataFrame, chosen: Mask) -> pd.DataFrame:
    """Some rows of a pandas or polars frame."""
    return frame[chosen] if isinstance(frame, pd.DataFrame) else frame.filter(chosen)


def check_length(key: str, shape: tuple[int, ...], n_rows: int) -> None:
    """Of values that were passed beside the rows."""
    if shape != (n_rows,):
        raise InputError(f"{shown(key)} has shape {shape}, but X has {n_rows:,} rows.")


def shown(name: str) -> str:
    """A column in a message."""
    return name[1:] if name.startswith("\0") else f"Column {name!r}"


def level_name(level: object) -> str:
    """A level as it is printed. 7.0 is 7, since files do not tell the two apart."""
    if isinstance(level, float) and level.is_integer() and abs(level) < 1e15:
        return str(int(level))
    return str(level)


def folded(level: object) -> str:
    """A level without its case, padding or Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", level_name(level)).casefold().split())


def exact_index(levels: Sequence[object]) -> pd.Index:
    """A pandas index that keeps long whole numbers apart, even beside floats."""
    index = pd.Index(levels)
    is_lossy = index.dtype.kind == "f" and np.abs(index.to_numpy()).max(initial=0) >= LONG_INTEGER
    return pd.Index(levels, dtype=object) if is_lossy else index


def column_names(columns: Iterable[object]) -> list[str]:
    names = [str(name) for name in columns]
    if len(set(names)) < len(names):
        repeated = [repr(name) for name, count in Counter(names).items() if count > 1]
        raise InputError(f"More than one column is named {listing(repeated)}. Give each its own name.")
    return names


def unmasked(values: Given) -> Given:
    """A masked array's hidden values are missing, whatever lies beneath."""
    if not np.ma.isMaskedArray(values):
        return values
    if not np.ma.is_masked(values):
        return np.asarray(values)
    return np.ma.filled(values.astype(np.float64 if values.dtype.kind in "fiu" else object), np.nan)


def in_memory(data: Given) -> Given:
    """An Arrow table or a lazy polars frame as a frame. Anything else is as it was."""
    polars, arrow = sys.modules.get("polars"), sys.modules.get("pyarrow")
    if polars and isinstance(data, polars.LazyFrame):
        return data.collect()
    if arrow and isinstance(data, arrow.Table | arrow.RecordBatch):
        return data.to_pandas(integer_object_nulls=True)
    return data


def to_table(frame: pd.DataFrame, names: Sequence[str]) -> Table:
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


def to_column(values: Given, name: str) -> Column:
    """Numbers, with times as days since 1970 and durations as days; or categories."""
    if type(values).__module__.startswith("polars"):
        values = (values.cast(str) if str(values.dtype).startswith("Categorical") else values).to_pandas()
    if is_dask(values):
        from betahat.data.row_order import check_pairable

        check_pairable(values)
    if not isinstance(values, pd.Series):
        values = values if isinstance(values, pd.Categorical) else np.asarray(unmasked(values))
        if values.ndim != 1:
            raise InputError(f"{shown(name)} must be one column of values, and has shape {values.shape}.")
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
        return _numbers(values, kind)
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
    return Text.from_codes(codes, levels, validate=False)


def _numbers(values: pd.Series, kind: str) -> Column:
    """Whole numbers stay so wherever a float would lose digits."""
    if kind == "boolean" and not values.hasnans:
        return values.to_numpy(bool)
    if kind in ("integer", "decimal") and len(present := values.dropna()):
        low, high = present.min(), present.max()
        is_long = max(-float(low), float(high)) >= LONG_INTEGER
        is_exact = (kind == "integer" and not values.hasnans) or (is_long and not any(x % 1 for x in present))
        for dtype in (np.int64, np.uint64) if is_exact else ():
            if np.iinfo(dtype).min <= low and high <= np.iinfo(dtype).max:
                column = np.full(len(values), np.iinfo(dtype).max, dtype)
                column[values.notna().to_numpy()] = present.to_numpy(dtype)
                return column.view(LongIntegers) if values.hasnans else column
    return values.to_numpy(np.float64, na_value=np.nan).view(Truths if kind == "boolean" else np.ndarray)


def _with_plain_levels(column: pd.Categorical) -> pd.Categorical:
    """Intervals, dates and the like become their names, so that a model can be saved as text."""
    levels = column.categories
    if levels.inferred_type in ("string", "boolean", "integer", "floating", "empty"):
        return column
    return column.rename_categories([x if isinstance(x, int | float) else str(x) for x in levels.tolist()])
