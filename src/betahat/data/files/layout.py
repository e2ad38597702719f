"""Where the table lies in a grid of cells: its header, its row labels, and the rows that are not data."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from betahat.core.errors import InputError, counted, listing
from betahat.data.files.source import Source, without_rows

SAMPLE_ROWS = 200
MOST_TITLE_ROWS = 50
NUMERAL = re.compile(r"[-+]?[.,]?\d[\d.,]*([eE][-+]?\d+)?")
UNNAMED = re.compile(r"|row\.names|rownames|Unnamed: 0(\.\d+)?|__index_level_\d+__")
TOTAL = r"(?i)^\s*(grand total|totals?|sum|summe|gesamt):?\s*$"

Record = tuple[int, list[str]]  # the line on which a row that is not blank ends, and its stripped cells


@dataclass(frozen=True)
class Layout:
    header_line: int
    width: int
    positions: dict[str, int]
    notices: list[str]


def find_layout(records: Sequence[Record], label: str, *, header_is_first: bool) -> Layout:
    """The layout that the first rows of a grid show."""
    if len(records) < 2:
        raise without_rows(label)
    start = 0 if header_is_first else _header_index([cells for _, cells in records])
    line, header = records[start]
    body = [cells for _, cells in records[start + 1 :]]
    width, used = _shape(body)
    if len(header) == width - 1 and width - 1 in used and _has_row_labels(body):
        header = ["", *header]  # R's write.table gives the row labels no cell in the header
    elif width not in range(len(_trimmed(header)), len(header) + 1) and max(used) >= len(header):
        raise ragged(label, len(header), width, listing(next(row for row in body if len(row) == width)))
    elif width < len(_trimmed(header)):
        width = len(header)
    header = (header + [""] * width)[:width]
    if not header_is_first and _is_data(header, body):
        raise InputError(
            f"{label} seems to have no column names: line {line} holds {listing(header, 4)}. Add a row of "
            f"names, or pass --skip {line - 1} if these are the names."
        )

    notices, names = [], {}
    if start:
        title = listing(filter(None, records[0][1]), 3)
        notices.append(
            f"Skipped {counted(line - 1, 'line')} above the column names of {label} ({title[:40]!r}). "
            "If the names are elsewhere, give the number of lines above them with --skip."
        )
    for position, name in enumerate(header):
        if position in used and UNNAMED.fullmatch(name) and (name or position == min(used)):
            notices.append(row_labels_notice(label))
        elif name or position in used:
            names[position] = name or f"column{position + 1}"
    check_distinct(names.values(), label)
    return Layout(line, width, {name: position for position, name in names.items()}, notices)


def row_labels_notice(label: str) -> str:
    return f"Left out the unnamed column of row labels in {label}. To use it, give it a name."


def check_distinct(names: Iterable[str], label: str) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(
            f"{label} has more than one column named {listing(map(repr, repeated))}. Rename them, or if that "
            "row is not the header, give the number of lines above the header with --skip."
        )


def ragged(label: str, expected: int, found: int, text: str) -> InputError:
    return InputError(
        f"{label} has a row with {counted(found, 'value')} where {expected} are expected: {text[:80]!r}. "
        "Correct or delete that row; the file may be cut short, or a value may need quotes. "
        "If the table was misread, set --separator or --skip."
    )


def _trimmed(cells: list[str]) -> list[str]:
    return cells[: max(position for position, cell in enumerate(cells) if cell) + 1]


def _shape(rows: Sequence[list[str]]) -> tuple[int, set[int]]:
    """The usual number of cells in a row, and the positions that hold anything."""
    counts = Counter(map(len, rows))
    width = max(counts, key=lambda length: (counts[length], length))
    columns = zip(*(row for row in rows if len(row) == width), strict=True)
    return width, {position for position, cells in enumerate(columns) if any(cells)}


def _has_row_labels(body: Sequence[list[str]]) -> bool:
    return len({row[0] for row in body}) == len(body)


def _header_index(rows: Sequence[list[str]]) -> int:
    """The first row that names the columns in use. A title, padded or not, names too few of them."""
    for index, row in enumerate(rows[: min(MOST_TITLE_ROWS, len(rows) - 1)]):
        below = rows[index + 1 :]
        width, used = _shape(below)
        named = {position for position, cell in enumerate(row) if cell}
        if used <= named and len(_trimmed(row)) <= width:
            return index
        next_is_header = (
            len(below) > 1
            and sum(map(bool, below[0])) > len(named)
            and not any(map(NUMERAL.fullmatch, below[0]))
            and any(map(NUMERAL.fullmatch, below[1]))
        )
        if 2 * len(named) >= len(used) and len(below[0]) == width and not next_is_header:
            return index
    return 0


def _is_data(header: list[str], body: Sequence[list[str]]) -> bool:
    """Whether the header has numbers wherever the rows do, other than pandas' default names 0, 1, 2."""
    above = [name for name, cell in zip(header, body[0], strict=False) if name and NUMERAL.fullmatch(cell)]
    is_default = len(above) > 1 and above == [str(position) for position in range(len(above))]
    return bool(above) and all(map(NUMERAL.fullmatch, above)) and not is_default


def text_table(rows: Sequence[Sequence[str]]) -> pa.Table:
    """Rows of equal length as a table of text, with empty cells null."""
    columns = [pa.array([cell or None for cell in cells], pa.string()) for cells in zip(*rows, strict=True)]
    return pa.table(columns, names=[str(position) for position in range(len(columns))])


def data_rows(
    tables: Iterable[pa.Table], layout: Layout, columns: Sequence[str], source: Source
) -> Iterator[pa.Table]:
    """The named columns of a grid, without its blank rows and a closing row of totals."""
    positions = [layout.positions[name] for name in columns]
    held = None
    for table in filter(len, map(_without_blanks, tables)):
        if held is not None:
            yield held.select(positions).rename_columns(columns)
        held = table
    if held is None:
        return
    first = held.column(min(layout.positions.values()))
    if pc.index(pc.match_substring_regex(first, TOTAL), True).as_py() == len(held) - 1 > 0:
        source.notices.append(f"Left out the last row of {source.label}, which holds totals.")
        held = held.slice(0, len(held) - 1)
    yield held.select(positions).rename_columns(columns)


def _without_blanks(table: pa.Table) -> pa.Table:
    filled = pa.scalar(False)
    for column in table.itercolumns():
        filled = pc.or_(filled, pc.not_equal(pc.ascii_trim_whitespace(column), "").fill_null(False))
        if pc.all(filled).as_py():
            return table
    return table.filter(filled)
