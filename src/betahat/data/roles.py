"""What `compare` and the command line infer: which columns are identifiers, and whether y is classes."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from betahat.core.errors import InputError, warn
from betahat.data.expressions import parse_expression
from betahat.data.formula import Factor, Formula
from betahat.data.schema import Selection
from betahat.data.sources import Source
from betahat.data.survey import take_census
from betahat.data.table import Column, Table, is_text
from betahat.data.transforms import Categories
from betahat.data.variables import evaluate

MOST_NUMBERED_CLASSES = 20
LEAST_CLASS_SIZE = 5
_UNNAMED = re.compile(r"\s*|Unnamed: ?\d+(\.\d+)?|row\.?names|__index_level_\d+__|\.\.\.1")


def without_identifiers(formula: Formula, source: Source, written: str) -> Formula:
    """Leave out unnamed row numbers and text that is nearly unique, unless the formula names them."""
    names = [t[0].text for t in formula.terms if len(t) == 1 and t[0].is_column]
    names = (
        [
            name
            for name in names
            if not (name.strip() and re.search(rf"(?<!\w){re.escape(name)}(?!\w)", written))
        ]
        if written
        else names
    )

    def reasons(table: Table) -> dict[str, str]:
        return {
            name: reason for name, column in table.columns.items() if (reason := _identifies(name, column))
        }

    found = source.first(names, reasons) if names else {}
    for name, reason in found.items():
        warn(f"Left out the column {name!r}: {reason}, so it identifies rows and cannot predict new ones.")
    return replace(
        formula, terms=tuple(term for term in formula.terms if not any(f.text in found for f in term))
    )


def _identifies(name: str, column: Column) -> str:
    if is_text(column):
        present = column.codes[column.codes >= 0]
        distinct = np.count_nonzero(np.bincount(present))
        return "nearly every value is different text" if distinct >= max(4, 0.95 * len(present)) else ""
    unnamed = _UNNAMED.fullmatch(name) and (column % 1 == 0).all() and len(np.unique(column)) == len(column)
    return "it holds row numbers" if unnamed else ""


def looks_like_classes(column: Column) -> bool:
    return is_text(column) or _counts_suit_classes(pd.Series(column).value_counts())


def _counts_suit_classes(counts: "pd.Series") -> bool:
    """Two values; or a few whole numbers, none of them rare, as the tail of a count would be."""
    counts = counts[counts > 0]
    whole = all(float(value).is_integer() for value in counts.index[:MOST_NUMBERED_CLASSES])
    common = counts.min() >= max(LEAST_CLASS_SIZE, counts.sum() / 500) if len(counts) else False
    return len(counts) == 2 or bool(2 < len(counts) <= MOST_NUMBERED_CLASSES and whole and common)


def response_is_classes(source: Source, selection: Selection, response: Factor) -> bool:
    if not response.is_column and parse_expression(response.text).is_stateful:
        return False

    def glance(table: Table) -> bool | None:
        values = evaluate(response, table, {})
        if isinstance(values, Categories):
            return True
        return False if len(pd.unique(values[:10_000])) > MOST_NUMBERED_CLASSES + 1 else None

    if (verdict := source.first(selection.names, glance)) is not None:
        return verdict
    try:
        censuses = take_census(source, selection, {response: MOST_NUMBERED_CLASSES}, {})
    except InputError:  # too many values; any other fault is met again by the survey
        return False
    return _counts_suit_classes(
        pd.concat([census.counts[response] for census in censuses]).groupby(level=0).sum()
    )
