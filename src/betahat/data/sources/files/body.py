"""The rows of a grid that are data: not blank rows, totals, repeated headers, or notes at the foot."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from math import inf, isclose, nan

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from betahat.core.arrays import Mask
from betahat.core.errors import counted
from betahat.data.readings import Expectation
from betahat.data.sources.files.reader import FileReader

FOOT_ROWS = 30
FOOT_COLUMNS = 50  # so many are enough to tell a total
NUMERAL = re.compile(r"[-+]?[.,]?\d[\d.,]*([eE][-+]?\d+)?")
FIGURE = re.compile(r"[-+$£€ ]*[.,]?\d[\d., ]*([eE][-+]?\d+)?[$£€% ]*")
TOTAL = r"(?i)^\s*((grand |sub-? ?)?totals?( .*)?|.* total|sum|summe|gesamt|insgesamt):?\s*$"
SUM = re.compile(r"(?i)((grand )?totals?|sum|summe|gesamt|insgesamt):?")
LIKE_SUM = re.compile(r"(?i).*tota+l.*|(all|overall|sum|somm[ea]|suma)\b.*|[合总總][计計]|итого|всего|razem")
MEAN = re.compile(r"(?i)(average|avg|mean|mittelwert)[.:]?")
STATISTIC = re.compile(
    r"(?i)(s\.?[de]m?|std?[. ]*(dev)?|standard \w+|var\w*|median|m(in|ax)(imum)?|count|n)[.:]?"
)
NOTE = re.compile(
    r"(?i)\s*\"?((data )?sources?|notes?|quelle|generated|exported)\b[^,;]*:|\s*(©|\(\d+ rows?)"
)
SENTENCE = re.compile(r"\s*([*#].*|[^\W\d][^;|\t]* [^;|\t]*)")


@dataclass(frozen=True)
class BodyRules:
    """How to tell the rows that are no data, as the first rows show it."""

    width: int
    header: dict[int, str]  # the first two names, by which a repeated header is known
    labels: list[int]  # the positions in which a total or a note would be labelled
    has_subtotals: bool
    values: frozenset[str]  # labels that the data use, so that "Average" among them is no summary
    note_words: float  # text alone in the first column is a note if it has so many words
    keeps_blanks: bool  # a row of empty cells among the data is a row to predict


def size_of(cell: str) -> float:
    """Its digits as a number, which is enough to compare cells that are written alike."""
    try:
        return float(re.sub(r"[^-+\d.eE]", "", cell))
    except ValueError:
        return nan


def find_body_rules(
    header: list[str],
    rows: Sequence[list[str]],
    positions: dict[str, int],
    row_labels: list[str],
    expected: Expectation | None,
) -> BodyRules:
    labels = list(positions.values())[: 1 + len(row_labels)]
    known = expected.words if expected else frozenset()
    totals = [i for i, row in enumerate(rows) if any(re.match(TOTAL, row[at]) for at in labels)]
    edges = [-1, *totals, len(rows)]
    add_up = [
        _adds_up(rows[i], rows[before + 1 : i], rows[i + 1 : after] if i == 0 else [])
        for before, i, after in zip(edges, totals, edges[2:], strict=False)
    ]
    has_subtotals = 2 * sum(add_up) >= len(totals) > 0
    last = max((i for i, row in enumerate(rows) if not _is_margin(row, labels[-1])), default=0)
    values = known | {_label(row, labels[-1]) for row in rows[:last] if not has_subtotals}
    firsts = [row[labels[0]] for row in rows if sum(map(bool, row)) > 1]
    if any(map(SENTENCE.fullmatch, firsts)):
        note_words = inf
    else:  # a row to predict may have nothing but a name
        note_words = 4 if expected and not all(map(NUMERAL.fullmatch, filter(None, firsts))) else 1
    names = {at: header[at] for at in list(positions.values())[:3] if header[at] and len(header) > 1}
    return BodyRules(len(header), names, labels, has_subtotals, values, note_words, expected is not None)


def _label(row: Sequence[str], first: int) -> str:
    """The first cell of a row that is filled, unless that is a number."""
    cell = next(filter(None, row[first:]), "")
    return "" if FIGURE.fullmatch(cell) else cell


def _is_margin(row: Sequence[str], first: int) -> bool:
    """Whether a row is worded as those of the foot are."""
    label = _label(row, first)
    is_summary = any(words.fullmatch(label) for words in (SUM, MEAN, STATISTIC))
    return is_summary or bool(NOTE.match(row[0])) or sum(map(bool, row)) < min(2, len(row))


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


def data_rows(tables: Iterable[pa.Table], rules: BodyRules, reader: FileReader) -> Iterator[pa.Table]:
    """The last rows are held back, until it is known whether they are the foot."""
    held = None
    for table in tables:
        table = _without_interruptions(table, rules, reader)
        held = table if held is None else pa.concat_tables([held, table])
        filled = _filled(held, range(rules.width))
        if not rules.keeps_blanks and not filled.all():
            held, filled = held.filter(filled), filled[filled]
        if safe := max(0, len(np.trim_zeros(filled, "b")) - FOOT_ROWS):
            yield held.slice(0, safe)
            held = held.slice(safe)
    if held is not None:
        yield held.slice(0, _foot(held, rules, reader))


def _filled(table: pa.Table, positions: Iterable[int]) -> Mask:
    filled = np.zeros(len(table), dtype=bool)
    for position in positions:
        filled |= _mask(pc.not_equal(pc.ascii_trim_whitespace(table.column(position)), ""))
        if filled.all():
            break
    return filled


def _mask(truths: pa.ChunkedArray) -> Mask:
    return np.asarray(truths.fill_null(False).to_numpy(), dtype=bool)


def _without_interruptions(table: pa.Table, rules: BodyRules, reader: FileReader) -> pa.Table:
    skipped = np.full(len(table), len(rules.header) > 1)
    for position, name in rules.header.items():
        if skipped.any():
            skipped &= _mask(pc.equal(pc.ascii_trim_whitespace(table.column(position)), name))
    if skipped.any():
        reader.notices.append(f"Left out the rows of {reader.label} that repeat the column names.")
    for position in rules.labels if rules.has_subtotals else ():
        if (totals := _mask(pc.match_substring_regex(table.column(position), TOTAL))).any():
            reader.notices.append(f"Left out the rows of {reader.label} that hold totals.")
            skipped |= totals
    return table.filter(~skipped) if skipped.any() else table


def _foot(table: pa.Table, rules: BodyRules, reader: FileReader) -> int:
    """Where the data end."""
    filled = _filled(table, range(rules.width))
    end = len(np.trim_zeros(filled, "b"))
    if end < len(table):
        reader.notices.append(
            f"Left out {counted(len(table) - end, 'empty row')} at the end of {reader.label}."
        )
    columns = [table.column(at)[:end].to_pylist() for at in range(min(rules.width, FOOT_COLUMNS))]
    rows = [[(cell or "").strip() for cell in row] for row in zip(*columns, strict=True)]
    others = [at for at in range(rules.width) if at != rules.labels[0]]
    is_lonely = ~_filled(table.slice(0, end), others) & bool(others)
    texts = [(cell or "").strip() for cell in table.column(rules.labels[0])[:end].to_pylist()]
    are_summaries = _summaries(rows, rules)
    while end > 1:
        text = texts[end - 1]
        is_sentence = SENTENCE.fullmatch(text) and len(text.split()) >= rules.note_words
        is_remark = is_lonely[end - 1] and text and (is_sentence or any(are_summaries[:end]))
        if are_summaries[end - 1]:
            reader.notices.append(f"Left out the rows of {reader.label} that hold totals.")
        elif NOTE.match(text) or (is_remark and text not in rules.values):
            reader.notices.append(note_notice(reader.label, text))
        elif filled[end - 1]:
            break
        end -= 1
    return end


def _summaries(rows: list[list[str]], rules: BodyRules) -> list[bool]:
    """Which of the last rows are totals or means, or other statistics beside those."""
    first = rules.labels[0]
    labels = [_label(row, first) for row in rows]
    data = [i for i, row in enumerate(rows) if not _is_margin(row, first)]
    found = [False] * len(rows)
    for i in range(max(data, default=0), len(rows)):
        if not labels[i] or (labels[i] not in rules.values and labels.count(labels[i]) == 1):
            found[i] = _is_summary(rows[i], [rows[k] for k in data if k < i], first)
    return [
        is_summary or (any(found) and label not in rules.values and bool(STATISTIC.fullmatch(label)))
        for is_summary, label in zip(found, labels, strict=True)
    ]


def _is_summary(row: list[str], above: list[list[str]], first: int) -> bool:
    """The word "Total" is enough. Any other label, or none, must be borne out by the numbers."""
    label = _label(row, first)
    if SUM.fullmatch(label):
        return True
    figures = [at for at in range(first, len(row)) if FIGURE.fullmatch(row[at])]
    if not figures or figures[0] == first or len(above) < 2:
        return False
    claimed = np.array([size_of(row[at]) for at in figures])
    parts = np.array([[size_of(other[at]) for at in figures] for other in above])
    sums, sizes = np.nansum(parts, axis=0), np.nansum(np.abs(parts), axis=0)
    is_long = len(above) > FOOT_ROWS / 2  # then there may be more rows than these
    if MEAN.fullmatch(label):
        means = sums / np.maximum(np.isfinite(parts).sum(axis=0), 1)
        return is_long or bool(np.isclose(claimed, means, rtol=0.05).any())
    is_likely = bool(LIKE_SUM.fullmatch(label) if label else is_long) and all(other[first] for other in above)
    agree = np.isclose(claimed, sums, rtol=1e-3) | ((claimed > sizes) & (is_likely and is_long))
    agree &= (np.abs(parts) > 0).sum(axis=0) > (1 if is_likely else 2)
    return bool(2 * agree.sum() >= len(agree) if is_likely else agree.all() and len(agree) > 1)
