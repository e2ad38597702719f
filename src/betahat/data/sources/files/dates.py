"""Dates and times, in one format for the whole column. pandas names the format."""

import contextlib
import datetime
import re
import warnings

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.tseries.api import guess_datetime_format

from betahat.core.errors import option
from betahat.data.readings import Dates
from betahat.data.sources.files.cells import MISSING_NUMBER, Arrow, Converted, RawColumn, matching, without

TIMESTAMP = pa.timestamp("us")
ISO = "ISO8601"
MONTH = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-zA-Z]*"
DATE_SHAPE = (
    r"^([A-Z][a-z]+,? )?(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/]\d\d?[-/](\d\d){1,2}|\d\d?\.\d\d?\.\d{4}"
    rf"|\d\d\.\d\d\.\d\d|\d\d?[- /]{MONTH}[- /]\d{{2,4}}|\d\d{MONTH}\d{{4}}|{MONTH} \d\d?,? \d{{4}}"
    r"|(19|20)\d\d-(0[1-9]|1[0-2]))"
    r"($|,? \d|T\d)"
)
SHORT_YEAR = re.compile(r"^(\d\d?[-/. ]\w+[-/. ])\d\d(?!\d)")
HALF_DAY = re.compile(r"\d\d?(:[\d:.]+ ?)[AP]M", re.IGNORECASE)
YEARS_AHEAD = 10  # two-digit years that end further in the future are taken to be in the past


def formats_of(example: str) -> list[str]:
    """With the day first, and with the month. pandas knows only full years, mornings and "Jan"."""
    example = re.sub(MONTH, lambda month: month[0].title(), example)
    example, is_short = SHORT_YEAR.subn(r"\g<1>1996", HALF_DAY.sub(r"11\1AM", example))
    with warnings.catch_warnings(action="ignore"):
        found = [guess_datetime_format(example, dayfirst=first) for first in (True, False)]
    year, forms = "%y" if is_short else "%Y", [form for form in found if form and not re.match("%Y.%d", form)]
    return [ISO if re.match("%Y.%m", f) and "%p" not in f else f.replace("%Y", year) for f in forms]


def parse_dates(text: Arrow, date_format: str, first_year: int | None = None) -> Arrow:
    """Times in UTC, without a zone; null where a cell is not in the format."""
    if date_format == ISO:
        with contextlib.suppress(pa.ArrowInvalid):
            return text.cast(TIMESTAMP)
        text = pc.if_else(pc.match_substring_regex(text, r"^\d{4}\D"), text, None)
        text = pc.replace_substring(text, " UTC", "Z")
    distinct = pc.unique(text)
    times = pd.to_datetime(distinct.to_pandas(), format=date_format, errors="coerce", utc=True)
    if first_year is not None and "%y" in date_format:
        shifts = (times.dt.year - first_year) // 100 * 100
        for shift in shifts.dropna().unique():
            times = times.mask(shifts == shift, times - pd.DateOffset(years=int(shift)))
    return pa.array(times).cast(TIMESTAMP, safe=False).take(pc.index_in(text, distinct))


def n_read(text: Arrow, date_format: str) -> int:
    return int(len(text) - parse_dates(text, date_format).null_count)


def reads_most(text: Arrow, date_format: str) -> bool:
    """Whether a format that the user gave is this column's. "%Y%m%d" would also take a count like 123411."""
    width = len(pd.Timestamp(2000, 1, 1).strftime(date_format))
    n_short = matching(text, rf"^\d{{1,{width - 1}}}$")
    return 2 * n_read(text, date_format) > len(text) > 2 * n_short


def formats_throughout(text: Arrow) -> tuple[str, ...]:
    """The formats that read every cell."""
    examples = pc.take(text, [0, len(text) // 2, len(text) - 1]).to_pylist()
    formats = dict.fromkeys(form for example in examples for form in formats_of(example))
    if "%d.%m.%Y" in " ".join(formats).replace("%y", "%Y"):  # nobody puts the month first between dots
        formats = {form: None for form in formats if form.startswith("%d")}
    return tuple(form for form in formats if n_read(text, form) == len(text))


def are_seasons(text: Arrow) -> bool:
    """Such as 2003-04, where each year is followed by the next."""
    return matching(text, r"^\d{4}-\d\d$") == len(text) and all(
        (int(cell[:4]) + 1) % 100 == int(cell[5:]) for cell in text.to_pylist()
    )


def first_year(text: Arrow, date_format: str) -> int | None:
    """Where the century of two-digit years begins: amid their widest gap in the coming years, if any."""
    if "%y" not in date_format:
        return None
    now = datetime.date.today().year
    years = pc.year(parse_dates(text, date_format)).drop_null().to_numpy()
    latest = np.unique(now + YEARS_AHEAD - (now + YEARS_AHEAD - years) % 100)  # were the gap to follow it
    gaps = np.diff(latest, append=latest[0] + 100)
    is_soon = (latest + gaps > now) & (gaps > YEARS_AHEAD / 2)
    place = (gaps * is_soon).argmax() if is_soon.any() else gaps.argmax()
    return int(latest[place] + gaps[place] // 2 - 99)


def convert_dates(cells: RawColumn, reading: Dates) -> Converted:
    if cells.values.type == pa.null() or pa.types.is_temporal(cells.values.type):
        return cells.values.cast(TIMESTAMP, safe=False).to_numpy()
    text = without(cells.values, MISSING_NUMBER.union(reading.missing))
    times, *others = (parse_dates(text, form, reading.first_year) for form in reading.formats)
    reason = (
        f"which is not a date in the column's format ({reading.formats[0]}). Correct it, or give the "
        f"format with {option('date_format')}."
    )
    cells.refuse_unparsed(text, times, reason)
    for other in others:
        flags = " or ".join(option("date_format", form) for form in reading.formats)
        cells.refuse(
            pc.not_equal(times, other), f"where the day or the month could come first. Pass {flags}."
        )
    return times.to_numpy(zero_copy_only=False)
