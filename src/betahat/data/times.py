"""The column that says when each row was observed."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from betahat.core.arrays import Vector
from betahat.core.errors import InputError
from betahat.data.table import Column, Table, Times, is_text, is_truth, shown, to_column

MOST_WORDS = 3
_PERIOD = r"^(\d{4})\W?[QqMmWw](\d\d?)$"  # such as 2001Q3
CALENDAR_NAME = re.compile(
    r"((cal|calendar|fiscal|obs|order|sale|survey|trans|transaction)\W*_?)?"
    r"(date|datetime|day|month|period|quarter|season|time|timestamp|year|yr|yearmonth)s?(\W*_?(id|sold))?",
    re.IGNORECASE,
)
_OF_THE_SUBJECT = re.compile("birth|born|dob|built|expir", re.IGNORECASE)
# Years; months and days, as 200103 and 20010331; and seconds since 1970.
_CALENDAR_RANGES = ((1600, 2200), (180_001, 220_012), (18_000_101, 22_001_231), (3e8, 4e9))


@dataclass(frozen=True)
class Clock:
    """Reads a column as numbers that rise with time: NaN where it is missing."""

    name: str
    date_format: str | None = None  # of text

    @classmethod
    def of(cls, name: str, column: Column) -> "Clock":
        if not is_text(column) or column.ordered or not np.isnan(_as_numbers(column.categories)).any():
            return cls(name)
        if date_format := _date_format(column.categories):
            return cls(name, date_format)
        odd = (level for level in column.categories if not _date_format(pd.Index([level])))
        example = next(odd, column.categories[0] if len(column.categories) else "")
        raise InputError(
            f"{shown(name)} must hold dates or numbers to put the rows in order, and has text such as "
            f"{example!r} that is no date, or could be read in two ways. Convert it to dates, numbers or an "
            "ordered categorical."
        )

    def __call__(self, table: Table) -> Vector:
        if not is_text(column := table.columns[self.name]):
            return np.where(table.gaps.get(self.name, False), np.nan, np.asarray(column, dtype=np.float64))
        if self.date_format:
            dates = pd.to_datetime(column.categories, format=self.date_format, errors="coerce", utc=True)
            values = to_column(pd.Series(dates), self.name)
        else:
            values = np.arange(len(column.categories)) if column.ordered else _as_numbers(column.categories)
        return np.asarray(np.append(values, np.nan)[column.codes])


def _as_numbers(levels: pd.Index) -> Vector:
    """2001Q3 is 2001.03."""
    text = levels.astype(str).str.replace(_PERIOD, lambda found: f"{found[1]}.{found[2]:0>2}", regex=True)
    return np.asarray(pd.to_numeric(text, errors="coerce"), dtype=np.float64)


def _date_format(levels: pd.Index) -> str | None:
    """The one format that reads them all, but for a few words such as "unknown", which count as gaps."""
    if levels.inferred_type != "string" or not re.search(r"\d.*\d", levels[len(levels) // 2]):
        return None
    import pyarrow as pa

    from betahat.data.sources.files.dates import DATE_SHAPE, MONTH, formats_throughout

    if not re.match(shape := rf"{DATE_SHAPE}|^{MONTH} \d{{4}}$", levels[len(levels) // 2]):
        return None
    dated = levels[levels.str.contains(r"\d")]
    if len(levels) - len(dated) > MOST_WORDS or not re.match(shape, dated[0]):
        return None
    if re.fullmatch(r"\w+ \d{4}", dated[0]):
        months = (
            form
            for form in ("%b %Y", "%B %Y")
            if pd.to_datetime(dated, format=form, errors="coerce").notna().all()
        )
        return next(months, None)
    formats = formats_throughout(pa.array(dated.tolist()))
    return formats[0] if len(formats) == 1 else None


def calendar(name: str, column: Column) -> Clock | None:
    """For a column that shows by its type or its name and values that it is the date of each row."""
    if _OF_THE_SUBJECT.search(name) or is_truth(column):
        return None
    if isinstance(column, Times):
        return Clock(name)
    if is_text(column):
        levels = column.categories
        if date_format := _date_format(levels):
            return Clock(name, date_format)
        is_named = any(re.match(_PERIOD, str(level)) for level in levels[:1])
        if not (is_named or CALENDAR_NAME.fullmatch(name)) or np.isnan(values := _as_numbers(levels)).any():
            return None
    elif not CALENDAR_NAME.fullmatch(name) or not len(values := column[np.isfinite(column)]):
        return None
    ranges = [*_CALENDAR_RANGES, *[(40, 99)] * (name.casefold() in ("year", "yr"))]
    fits = len(values) and any(low <= values.min() and values.max() <= high for low, high in ranges)
    return Clock(name) if fits else None
