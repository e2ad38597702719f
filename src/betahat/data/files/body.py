"""The rows of a grid that are data: not blank rows, totals, repeated headers, or notes at the foot."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from math import isclose, nan
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from betahat.core.arrays import Mask
from betahat.core.errors import counted
from betahat.data.files.source import Source

FOOT_ROWS = 30
NUMERAL = re.compile(r"[-+]?[.,]?\d[\d.,]*([eE][-+]?\d+)?")
TOTAL = r"(?i)^\s*((grand |sub-? ?)?totals?( .*)?|.* total|sum|summe|gesamt|insgesamt):?\s*$"
SUMMARY = re.compile(r"(?i)\s*((grand )?totals?|sum|summe|gesamt|insgesamt|average|mean):?\s*")
NOTE = re.compile(
    r"(?i)\s*\"?((data )?sources?|notes?|quelle|generated|exported)\b[^,;]*:|\s*(©|\(\d+ rows?)"
)
SENTENCE = re.compile(r"\s*([*#].*|[^\W\d][^;|\t]* [^;|\t]*)")


@dataclass(frozen=True)
class Margins:
    """How to tell the rows that are no data, as the first rows show it."""

    width: int
    header: dict[int, str]  # the first two names, by which a repeated header is known
    labels: list[int]  # the positions in which a total or a note would be labelled
    has_subtotals: bool
    has_closing_total: bool  # unless "Total" is one of the values
    has_sentences: bool  # whether the first column holds them, so that one there is no note
    keeps_blanks: bool  # a row of empty cells among the data is a row to predict


def size_of(cell: str) -> float:
    """Its digits as a number, which is enough to compare cells that are written alike."""
    try:
        return float(re.sub(r"[^-+\d.eE]", "", cell))
    except ValueError:
        return nan


def find_margins(
    header: list[str],
    rows: Sequence[list[str]],
    positions: dict[str, int],
    row_labels: list[str],
    keeps_blanks: bool,
) -> Margins:
    labels = list(positions.values())[: 1 + len(row_labels)]
    totals = [i for i, row in enumerate(rows) if any(re.match(TOTAL, row[at]) for at in labels)]
    edges = [-1, *totals, len(rows)]
    add_up = [
        _adds_up(rows[i], rows[before + 1 : i], rows[i + 1 : after] if i == 0 else [])
        for before, i, after in zip(edges, totals, edges[2:], strict=False)
    ]
    has_subtotals = 2 * sum(add_up) >= len(totals) > 0
    is_value = not has_subtotals and sum(bool(SUMMARY.fullmatch(row[labels[-1]])) for row in rows[:-3]) > 0
    has_sentences = any(SENTENCE.fullmatch(row[labels[0]]) for row in rows if sum(map(bool, row)) > 1)
    names = {at: header[at] for at in list(positions.values())[:3] if header[at] and len(header) > 1}
    return Margins(len(header), names, labels, has_subtotals, not is_value, has_sentences, keeps_blanks)


def _adds_up(row: list[str], above: Sequence[list[str]], below: Sequence[list[str]]) -> bool:
    """Whether a row holds the sum of those above it; or, at the top, at least that of those below."""
    for position, total in enumerate(map(size_of, row)):
        parts = np.array([size_of(other[position]) for other in above or below])
        summed = float(np.nansum(parts))
        if np.count_nonzero(parts > 0) > 1 and (
            isclose(total, summed, rel_tol=1e-3) or (below and total > summed)
        ):
            return True
    return False


def is_note(text: str, n_cells: int) -> bool:
    """Of a line that has the wrong number of cells."""
    return bool(NOTE.match(text) or text.startswith("#") or (n_cells == 1 and SENTENCE.fullmatch(text)))


def note_notice(label: str, text: str) -> str:
    return f"Left out a note in {label}: {text.strip()[:60]!r}."


def text_table(rows: Sequence[Sequence[str]]) -> pa.Table:
    """Rows of equal length as a table of text, with empty cells null."""
    columns = [pa.array([cell or None for cell in cells], pa.string()) for cells in zip(*rows, strict=True)]
    return pa.table(columns, names=[str(position) for position in range(len(columns))])


def data_rows(tables: Iterable[pa.Table], margins: Margins, source: Source) -> Iterator[pa.Table]:
    """The last rows are held back, until it is known whether they are the foot."""
    held = None
    for table in tables:
        table = _without_interruptions(table, margins, source)
        held = table if held is None else pa.concat_tables([held, table])
        filled = _filled(held, range(margins.width))
        if not margins.keeps_blanks and not filled.all():
            held, filled = held.filter(filled), filled[filled]
        if safe := max(0, len(np.trim_zeros(filled, "b")) - FOOT_ROWS):
            yield held.slice(0, safe)
            held = held.slice(safe)
    if held is not None:
        yield held.slice(0, _foot(held, margins, source))


def _filled(table: pa.Table, positions: Iterable[int]) -> Mask:
    filled = np.zeros(len(table), dtype=bool)
    for position in positions:
        filled |= _mask(pc.not_equal(pc.ascii_trim_whitespace(table.column(position)), ""))
        if filled.all():
            break
    return filled


def _mask(truths: Any) -> Mask:
    return np.asarray(truths.fill_null(False).to_numpy(), dtype=bool)


def _without_interruptions(table: pa.Table, margins: Margins, source: Source) -> pa.Table:
    skipped = np.full(len(table), len(margins.header) > 1)
    for position, name in margins.header.items():
        if skipped.any():
            skipped &= _mask(pc.equal(pc.ascii_trim_whitespace(table.column(position)), name))
    if skipped.any():
        source.notices.append(f"Left out the rows of {source.label} that repeat the column names.")
    for position in margins.labels if margins.has_subtotals else ():
        if (totals := _mask(pc.match_substring_regex(table.column(position), TOTAL))).any():
            source.notices.append(f"Left out the rows of {source.label} that hold totals.")
            skipped |= totals
    return table.filter(~skipped) if skipped.any() else table


def _foot(table: pa.Table, margins: Margins, source: Source) -> int:
    """Where the data end."""
    filled = _filled(table, range(margins.width))
    end = len(np.trim_zeros(filled, "b"))
    if end < len(table):
        source.notices.append(
            f"Left out {counted(len(table) - end, 'empty row')} at the end of {source.label}."
        )
    labels = [[cell or "" for cell in table.column(at)[:end].to_pylist()] for at in margins.labels]
    others = [at for at in range(margins.width) if at != margins.labels[0]]
    is_lonely = ~_filled(table.slice(0, end), others) & bool(others)
    are_totals = [
        margins.has_closing_total and any(map(SUMMARY.fullmatch, cells))
        for cells in zip(*labels, strict=True)
    ]
    while end > 1:
        text = labels[0][end - 1]
        is_sentence = not margins.has_sentences and SENTENCE.fullmatch(text)
        if are_totals[end - 1]:
            source.notices.append(f"Left out the rows of {source.label} that hold totals.")
        elif NOTE.match(text) or (is_lonely[end - 1] and text and (is_sentence or any(are_totals[:end]))):
            source.notices.append(note_notice(source.label, text))
        elif filled[end - 1]:
            break
        end -= 1
    return end
