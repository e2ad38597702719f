"""Dates and times, in one format for the whole column."""

import contextlib
from dataclasses import dataclass
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from betahat.data.files.cells import MISSING_NUMBER, Cells, count, matching, unparsed

TIMESTAMP = pa.timestamp("us")
ISO = "ISO8601"
MONTH = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-zA-Z]*"
DATE_SHAPE = (
    r"^(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/]\d\d?[-/](\d\d){1,2}|\d\d?\.\d\d?\.\d{4}|\d\d\.\d\d\.\d\d"
    rf"|\d\d?[- ]{MONTH}[- ]\d{{2,4}}|{MONTH} \d\d?,? \d{{4}}|(19|20)\d\d-(0[1-9]|1[0-2]))($|[ T]\d)"
)
DAYS = ["%d/%m/%Y", "%m/%d/%Y", "%d/%m/%y", "%m/%d/%y", "%d-%m-%Y", "%m-%d-%Y", "%d.%m.%Y", "%d.%m.%y"]
DAYS += ["%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d-%b-%y", "%b %d, %Y", "%B %d, %Y", "%b %d %Y", "%B %d %Y"]
TIMES = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")


def parse_dates(text: Any, date_format: str) -> Any:
    """Times in UTC, without a zone; null where a cell is not in the format."""
    if date_format == ISO:
        with contextlib.suppress(pa.ArrowInvalid):
            return text.cast(TIMESTAMP)
        text = pc.if_else(pc.match_substring_regex(text, r"^\d{4}\D"), text, None)
    distinct = pc.unique(text)
    times = pd.to_datetime(distinct.to_pandas(), format=date_format, errors="coerce", utc=True)
    return pa.array(times).cast(TIMESTAMP, safe=False).take(pc.index_in(text, distinct))


def date_formats(text: Any, given: str | None) -> tuple[str, ...]:
    """The formats that read the most cells; none if the column does not hold dates."""
    if given and 2 * count(parse_dates(text, given)) > count(text):
        # "%Y%m%d" would also take a count such as 123411 for a date.
        width = len(pd.Timestamp(2000, 1, 1).strftime(given))
        if 2 * matching(text, rf"^\d{{1,{width - 1}}}$") < count(text):
            return (given,)
    if 2 * matching(text, DATE_SHAPE) <= count(text):
        return ()
    shaped = pc.unique(text.filter(pc.match_substring_regex(text, DATE_SHAPE)))
    if count(parse_dates(shaped, ISO)) or given:
        return (ISO,)
    formats = [day + time for day in DAYS for time in (TIMES if matching(shaped[:1], ":") else TIMES[:1])]
    formats = [form for form in formats if count(parse_dates(shaped[:5], form))]
    counts = {form: count(parse_dates(shaped, form)) for form in formats}
    return tuple(form for form in formats if counts[form] == max(counts.values())) or (ISO,)


@dataclass(frozen=True)
class Dates:
    """A column of times. With several formats, only values on which they agree are accepted."""

    formats: tuple[str, ...]
    missing: frozenset[str]

    def convert(self, cells: Cells) -> Any:
        times = self._parse(cells) if cells.is_text else cells.values.cast(TIMESTAMP, safe=False)
        return times.to_numpy(zero_copy_only=False)

    def _parse(self, cells: Cells) -> Any:
        text = cells.without(MISSING_NUMBER | self.missing)
        times, *others = (parse_dates(text, form) for form in self.formats)
        if count(times) < count(text):
            raise cells.error(
                unparsed(text, times),
                f"which is not a date in the column's format ({self.formats[0]}). Correct it, give the "
                "format with --date-format, or read the column as categories with --text.",
            )
        for other in others:
            if pc.any(differs := pc.not_equal(times, other)).as_py():
                flags = " or ".join(f"--date-format '{form}'" for form in self.formats)
                raise cells.error(differs, f"where the day or the month could come first. Pass {flags}.")
        return times
