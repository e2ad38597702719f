"""What is inferred about a table: which columns cannot predict, and whether the response is classes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import add

import numpy as np
import pandas as pd

from betahat.core.arrays import Indices
from betahat.core.errors import InputError, Unforeseen, listing, warn
from betahat.data.chunks import ChunkedTable
from betahat.data.encoding.schema import Selection
from betahat.data.encoding.survey import merged_counts, take_census
from betahat.data.encoding.variables import evaluate
from betahat.data.formula.terms import Factor, Formula
from betahat.data.formula.transforms import Categories
from betahat.data.readings import Numbers, are_strays
from betahat.data.table import Column, Table, Text, Times, is_text, is_truth, shown

MOST_NUMBERED_CLASSES = 20
LEAST_CLASS_SIZE = 5
SKETCHED_VALUES = 4096
_UNNAMED = re.compile(r"\s*|Unnamed: ?\d+(\.\d+)?|row\.?names|__index_level_\d+__|\.\.\.1")
_NAMED_AS_ID = re.compile(r"(?i:(.*[\W_])?(id|index|row|rowid|obs|record|no|nr))\.?|.*[a-z](Id|ID)")


@dataclass(frozen=True)
class _Profile:
    """Of a column's values. It adds across chunks, to the same result however they are cut.

    The sketch counts the values with the smallest hashes, which are a random sample of the different ones.
    """

    n_rows: int
    n_present: int
    sketch: pd.Series
    ends: tuple[float, float] | None  # the least and greatest, where all are whole numbers
    is_text: bool

    @classmethod
    def of(cls, table: Table, name: str) -> "_Profile":
        values = table.present(name)
        is_whole = not is_text(values) and bool(np.isfinite(values).all() and (values % 1 == 0).all())
        dtype = object if is_text(values) else np.float64 if values.dtype.kind == "f" else None
        keys = np.asarray(values, dtype)
        hashes = pd.util.hash_array(keys if is_text(values) or not is_whole else keys.astype(np.int64))
        sketch = pd.Series(hashes).value_counts().sort_index().iloc[:SKETCHED_VALUES]
        ends = (float(values.min()), float(values.max())) if is_whole and len(values) else None
        return cls(len(table), len(values), sketch, ends, is_text(values))

    def __add__(self, other: "_Profile") -> "_Profile":
        if not (self.n_present and other.n_present):
            return replace(self if self.n_present else other, n_rows=self.n_rows + other.n_rows)
        sketch = self.sketch.add(other.sketch, fill_value=0).sort_index().iloc[:SKETCHED_VALUES]
        ends = self.ends and other.ends and (min(self.ends + other.ends), max(self.ends + other.ends))
        n_rows, n_present = self.n_rows + other.n_rows, self.n_present + other.n_present
        return _Profile(n_rows, n_present, sketch, ends, self.is_text)

    def objection(self, name: str, may_count_rows: bool) -> str:
        identifies = "so it identifies rows and cannot predict new ones"
        if not self.n_present:
            return "it is empty"
        if self.is_text:
            is_unique = len(self.sketch) >= max(4, 0.95 * float(self.sketch.sum()))
            return f"nearly every value is different text, {identifies}" * is_unique
        if not self.ends or self.n_present < self.n_rows or self.sketch.max() > 1:
            return ""
        is_counter = _UNNAMED.fullmatch(name) or (may_count_rows and self._counts_rows(name, *self.ends))
        return f"it numbers the rows, {identifies}. To use it, name it in a formula" * bool(is_counter)

    def _counts_rows(self, name: str, low: float, high: float) -> bool:
        """Measurements that were as dense as this would repeat. Years and short runs may be a design."""
        n = self.n_rows
        if _NAMED_AS_ID.fullmatch(name):
            return n >= 4
        if high - low + 1 == n and not 1500 <= low <= high <= 2200:
            return n >= (10 if low in (0, 1) or low >= 1000 else 100)
        return n >= 50 and 0 <= low <= n / 10 and high <= 2 * n


def _may_identify(column: Column) -> bool:
    """From the first values alone."""
    if is_text(column):
        codes = column.codes[:SKETCHED_VALUES]
        return bool(2 * len(np.unique(codes)) >= np.count_nonzero(codes >= 0))
    if isinstance(column, Times) or is_truth(column) or not float(column[0]).is_integer():
        return False
    return len(np.unique(first := column[:SKETCHED_VALUES])) == len(first)


def without_unusable(
    formula: Formula, source: ChunkedTable, names: Sequence[str], written: str, identifiers: bool
) -> Formula:
    """Leave out empty columns, and on request those that identify rows, unless the formula names them."""

    def suspects(table: Table) -> list[str]:
        empty = [name for name, gaps in table.gaps.items() if gaps.all()]
        others = table.columns.items() if identifiers and len(table) else ()
        return [*empty, *(name for name, column in others if name not in empty and _may_identify(column))]

    if not (found := source.first(names, suspects)):
        return formula
    alone = {term[0].text for term in formula.terms if len(term) == 1 and term[0].is_column}
    found = [
        name
        for name in found
        if name in alone and not (name.strip() and re.search(rf"(?<!\w){re.escape(name)}(?!\w)", written))
    ]
    chunks = source.each(found, lambda table: [_Profile.of(table, name) for name in found]) if found else []
    readings, left_out = source.reading(found).columns, set()
    for name, profiles in zip(found, zip(*chunks, strict=True), strict=True):
        has_unit = isinstance(reading := readings.get(name), Numbers) and bool(reading.unit)
        if reason := reduce(add, profiles).objection(name, len(alone) > 1 and not has_unit):
            warn(f"Left out the column {name!r}: {reason}.")
            left_out.add(name)
    return replace(formula, terms=tuple(t for t in formula.terms if not any(f.text in left_out for f in t)))


def check_text(table: Table, exempt: set[str | None]) -> list[str]:
    """Text that is numbers but for a few slips is a damaged numeric column, and not a factor."""
    notices = []
    for name, column in table.columns.items():
        if not isinstance(column, Text) or name in exempt or len(levels := column.categories) <= 10:
            continue
        spread = levels[:: len(levels) // 10]
        if sum(level[-1:].isdigit() and not level[:1].isalpha() for level in spread) < 5:
            continue
        words = np.asarray(pd.to_numeric(levels, errors="coerce").isna())
        counts = np.bincount(column.codes[column.codes >= 0], minlength=len(levels))
        if words.all() or not words.any():
            continue
        if are_strays(counts[words].tolist(), counts[~words].sum(), int((~words).sum())):
            row = np.append(words, False)[column.codes].argmax()
            raise InputError(
                f"{shown(name)} holds numbers, but row {table.labels[row]} has {column[row]!r}. Correct it "
                "or make it missing; or, if the values are labels, make the column categorical."
            )
        notices.append(
            f"{shown(name)} mixes numbers with text such as {listing(map(repr, levels[words][:2]))}, so it "
            "is taken as categories. If that text marks missing values, convert the column to numbers."
        )
    return notices


def looks_like_classes(column: Column) -> bool:
    return is_text(column) or _counts_suit_classes(pd.Series(column).value_counts())


def _counts_suit_classes(counts: "pd.Series") -> bool:
    """Two values; or a few whole numbers, none of them rare, as the tail of a count would be."""
    counts = counts[counts > 0]
    whole = all(float(value).is_integer() for value in counts.index[:MOST_NUMBERED_CLASSES])
    common = counts.min() >= max(LEAST_CLASS_SIZE, counts.sum() / 500) if len(counts) else False
    return len(counts) == 2 or bool(2 < len(counts) <= MOST_NUMBERED_CLASSES and whole and common)


def looks_like_counts(levels: Sequence[object], counts: Indices) -> bool:
    """Numbers that would not be taken for classes, because they have a tail of rare, large values."""
    if len(levels) < 5 or any(isinstance(level, str) for level in levels):
        return False
    has_tail = 4 * counts[-2:].max() <= counts.max() and counts.argmax() < len(counts) - 2
    return bool(has_tail and not _counts_suit_classes(pd.Series(counts, levels)))


def response_is_classes(
    source: ChunkedTable, selection: Selection, response: Factor, may_be_several: bool = True
) -> bool:
    """Without `may_be_several`, numbers are classes only if there are two."""
    if response.is_stateful:
        return False

    def glance(table: Table) -> bool | None:
        values = evaluate(response, table, {})
        if isinstance(values, Categories):
            return True
        is_varied = isinstance(values, dict) or len(pd.unique(values[:10_000])) > MOST_NUMBERED_CLASSES + 1
        return False if is_varied else None

    if (verdict := source.first(selection.names, glance)) is not None:
        return verdict
    try:
        censuses = take_census(source, selection, {response: MOST_NUMBERED_CLASSES}, {})
    except Unforeseen:
        raise
    except InputError:  # too many values; any other fault is met again by the survey
        return False
    counts = merged_counts(censuses, response)["rows"]
    return _counts_suit_classes(counts) and (may_be_several or len(counts) == 2)
