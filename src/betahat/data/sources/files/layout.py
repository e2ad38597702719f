"""Where the table begins in a grid of cells: its titles, its header and its row labels."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise

from betahat.core.errors import InputError, counted, listing, option
from betahat.data.sources.files.body import NUMERAL, BodyRules, find_body_rules, size_of
from betahat.data.sources.files.cells import MISSING_NUMBER
from betahat.data.sources.files.reader import ScanOptions, without_rows
from betahat.data.table import folded

SAMPLE_ROWS = 200
MOST_TITLE_ROWS = 50
MOST_SUBHEADERS = 3
UNNAMED = re.compile(r"|row\.names|rownames|Unnamed: 0(\.\d+)?|__index_level_\d+__")
DATED = re.compile(r"\d+[-/.:]\d+[-/.:]\d+.*")
AMOUNT = re.compile(r"[-(]?[$£€]? ?[-+]?[.,]?\d[\d.,]*([eE][-+]?\d+)? ?[%$£€)]?")
NO_ANSWER = re.compile(r"(?i)unknown|refused|pending|tb[acd]|n[./]?d\.?|not (known|available|applicable)")
DESCRIPTION = re.compile(r"[(\[{].*[)\]}]|[%$£€]|°[CF]|[kcm]?m|[km]?g|m?[ls]|USD|EUR|GBP|years|days")

Record = tuple[int, list[str]]  # the line on which a row that is not blank ends, and its stripped cells
Rows = Sequence[list[str]]


@dataclass(frozen=True)
class GridLayout:
    lines_above: int  # the first row of data
    width: int
    positions: dict[str, int]
    row_labels: list[str]  # those of the positions that are no variables
    has_header: bool
    rules: BodyRules
    notices: list[str]

    @property
    def names(self) -> list[str]:
        return [name for name in self.positions if name not in self.row_labels]


def find_layout(records: Sequence[Record], label: str, options: ScanOptions) -> GridLayout:
    """The layout that the first rows of a grid show."""
    rows, notices = [cells for _, cells in records], []
    if not rows:
        raise without_rows(label)
    start, has_header = _start(rows, label, options)
    line_ends = [options.skip or 0, *(line for line, _ in records)]
    body = rows[start + has_header :]
    if not body:
        raise without_rows(label)
    width, used = _shape(body)
    if has_header:
        header, width = _fitted_header(rows[start], body, label)
    else:
        header = _numbered(width - (width - 1 not in used), options) + [""] * (width - 1 not in used)
        if options.header is None:
            notices.append(
                f"{label} has no column names, so its columns are called {listing(header, 3)}. If its first "
                f"row does hold names, pass {option('header', True)}."
            )
    if start:
        title, height = listing(filter(None, rows[0]), 3), line_ends[start + 1] - 1
        notices.append(
            f"Skipped {counted(height, 'line')} above the table in {label} ({title[:40]!r}). "
            f"If it begins elsewhere, give the number of lines above it with {option('skip')}."
        )
    n_subheaders = _count_subheaders(body, width, options) if has_header else 0
    if n_subheaders:
        notices.append(
            f"Left out {counted(n_subheaders, 'row')} of units or descriptions below the column names of "
            f"{label} ({listing(filter(None, body[0]), 3)[:40]!r})."
        )
    names, row_labels = {}, []
    for position, name in enumerate(header):
        if name or position in used:
            names[position] = name or f"column{position + 1}"
        if position in used and UNNAMED.fullmatch(name) and (name or position == min(used)):
            row_labels.append(names[position])
            notices.append(row_labels_notice(label))
    check_distinct(names.values(), label)
    positions = {name: position for position, name in names.items()}
    regular = [row for row in body[n_subheaders:] if len(row) == width]
    rules = find_body_rules(header, regular, positions, row_labels, options.expected)
    lines_above = line_ends[start + has_header + n_subheaders]
    return GridLayout(lines_above, width, positions, row_labels, has_header, rules, notices)


def row_labels_notice(label: str) -> str:
    return f"Left out the column of row labels in {label}. To use it, make it a column with a name."


def check_distinct(names: Iterable[str], label: str) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(
            f"{label} has more than one column named {listing(map(repr, repeated))}. Rename them; or if that "
            f"row is not the header, give the number of lines above the header with {option('skip')}, or "
            f"pass {option('header', False)}."
        )


def ragged(label: str, expected: int, found: int, text: str) -> InputError:
    return InputError(
        f"{label} has a row with {counted(found, 'value')} where {expected} are expected: {text[:80]!r}. "
        "Correct or delete that row; the file may be cut short, or a value may need quotes. "
        f"If the table was misread, set {option('separator')} or {option('skip')}."
    )


def _start(rows: Rows, label: str, options: ScanOptions) -> tuple[int, bool]:
    """The first row of the table, and whether it holds names."""
    expected, is_placed = options.expected, options.skip is not None
    if options.header is False:
        return 0, False
    if expected and (wanted := set(map(folded, expected.inputs))):
        for index, row in enumerate(rows[: 1 if is_placed else MOST_TITLE_ROWS]):
            if wanted <= set(map(folded, row)):
                return index, True
    start = 0 if is_placed else _header_index(rows)
    if expected and expected.reading.unnamed_columns and not options.header:
        return start, False
    return start, options.header or is_placed or _holds_names(rows[start], rows[start + 1 :], label)


def _numbered(width: int, options: ScanOptions) -> list[str]:
    """A new file may lack the response, and its other columns keep the names that they had in training."""
    trained = options.expected.reading.unnamed_columns if options.expected else 0
    names = [f"V{position + 1}" for position in range(trained or width)]
    if options.expected and len(names) != width:
        names = [name for name in names if name not in options.expected.responses]
        if len(names) != width:
            raise InputError(
                f"The model's file had no header and {trained:,} columns, and this one has {width:,}. Give "
                "the same columns, with or without the response; or name them V1, V2 and so on, as they were."
            )
    return names


def _fitted_header(header: list[str], body: Rows, label: str) -> tuple[list[str], int]:
    """A cell for each column, and their number."""
    width, used = _shape(body)
    if header[0] == "#" and len(header) == width + 1:
        header = header[1:]  # NumPy's savetxt writes the names as a comment
    if len(header) == width - 1 and width - 1 in used and len({row[0] for row in body}) == len(body):
        header = ["", *header]  # R's write.table gives the row labels no cell in the header
    elif width not in range(len(_trimmed(header)), len(header) + 1) and max(used) >= len(header):
        raise ragged(label, len(header), width, listing(next(row for row in body if len(row) == width)))
    elif width < len(_trimmed(header)):
        width = len(header)
    return (header + [""] * width)[:width], width


def _trimmed(cells: list[str]) -> list[str]:
    return cells[: max(position for position, cell in enumerate(cells) if cell) + 1]


def _shape(rows: Rows) -> tuple[int, set[int]]:
    """The usual number of cells in a row, and the positions that hold anything."""
    counts = Counter(map(len, rows))
    width = max(counts, key=lambda length: (counts[length], length))
    columns = zip(*(row for row in rows if len(row) == width), strict=True)
    return width, {position for position, cells in enumerate(columns) if any(cells)}


def _header_index(rows: Rows) -> int:
    """The first row that fills the columns in use. A title, padded or not, fills too few of them."""
    first = _count_comments(rows)
    for index, row in enumerate(rows[first : min(first + MOST_TITLE_ROWS, len(rows) - 1)], first):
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
    return first


def _count_comments(rows: Rows) -> int:
    """The first rows that begin with #. If no names follow them, the last may hold the names."""

    def is_comment(row: list[str]) -> bool:
        return row[0].startswith("#") and not (len(row) == len(rows[-1]) and any(map(NUMERAL.fullmatch, row)))

    count = next((index for index, row in enumerate(rows[:-1]) if not is_comment(row)), 0)
    if not count:
        return 0
    has_numbers, next_has_numbers = (any(map(NUMERAL.fullmatch, row)) for row in rows[count : count + 2])
    return count if next_has_numbers and not has_numbers else count - 1


def _form(cell: str) -> str:
    if cell in MISSING_NUMBER:
        return ""
    return "date" if DATED.fullmatch(cell) else "number" if AMOUNT.fullmatch(cell) else "word"


def _columns(rows: Rows, width: int) -> list[tuple[str, list[str]]]:
    """The usual form of each column's cells, and those that are not missing."""
    columns = zip(*(row for row in rows if len(row) == width), strict=True)
    filled = [[cell for cell in cells if cell not in MISSING_NUMBER] for cells in columns]
    return [
        (Counter(map(_form, cells[-9:])).most_common(1)[0][0] if cells else "", cells) for cells in filled
    ]


def _holds_names(row: list[str], body: Rows, label: str) -> bool:
    """Whether a row stands out from those below it."""
    columns = [(cell, *column) for cell, column in zip(row, _columns(body, len(row)), strict=False)]
    known = [(cell, form, cells) for cell, form, cells in columns if form and _form(cell)]
    if not known or any(form != "word" and _form(cell) != form for cell, form, _ in known):
        return True
    recurring = [cell in cells for cell, form, cells in known if form == "word"]
    if len(recurring) == len(known):
        verdict = False if 2 * sum(recurring) > len(recurring) else None if any(recurring) else True
    elif any(recurring):
        verdict = False
    else:
        figures = [(cell, cells) for cell, form, cells in known if form == "number"]
        below = [list(map(size_of, cells)) for _, cells in figures]
        verdict = _are_names([size_of(cell) for cell, _ in figures], below, len(row))
    if verdict is None:
        raise InputError(
            f"The first row of {label} ({listing(row, 4)}) could be column names or data. Say which with "
            f"{option('header', True)} or {option('header', False)}."
        )
    return verdict


def _are_names(numbers: list[float], columns: list[list[float]], width: int) -> bool | None:
    """Numbers can be names: years, or an even series such as wavelengths. None where they might be."""

    def is_year(number: float) -> bool:
        return 1800 <= number <= 2100 and number % 1 == 0

    steps = {round(after - before, 9) for before, after in pairwise(numbers)}
    if numbers == list(range(width)) and width > 1:
        could_be_data = width < 4 and all(n in values for n, values in zip(numbers, columns, strict=True))
        return None if could_be_data else True  # as pandas numbers its columns
    below = (value for values in columns for value in values)
    are_years = all(map(is_year, numbers)) and not all(map(is_year, below))
    are_in_order = are_years and (steps in ({1}, {-1}) or (len(numbers) > 4 and min(steps) > 0))
    if not numbers or 0 in steps or not (are_years or (len(numbers) > 2 and len(steps) == 1)):
        return False
    are_apart = all(
        abs(2 * n - min(v) - max(v)) > 3 * (max(v) - min(v)) for n, v in zip(numbers, columns, strict=True)
    )
    return True if are_apart or are_in_order else None


def _count_subheaders(body: Rows, width: int, options: ScanOptions) -> int:
    """How many rows below the names have only words of their own where the rest have numbers."""
    if all(map(NUMERAL.fullmatch, body[0])):
        return 0
    known = options.expected.words if options.expected else frozenset()
    for index, row in enumerate(body[: min(MOST_SUBHEADERS, len(body) - 1) + 1]):
        columns = list(zip(row, _columns(body[index + 1 :], width), strict=False))
        above_numbers = [cell for cell, (form, _) in columns if form in ("number", "date")]
        words = [cell for cell in above_numbers if _form(cell) and cell not in options.missing]
        if (
            not words
            or any(_form(cell) != "word" or cell[0].isdigit() or cell[0] in "<>" for cell in words)
            or any(map(NO_ANSWER.fullmatch, words))
            or any(cell in cells for cell, (_, cells) in columns)
            or any(cell in known for cell in row)
            or (len(words) == 1 and not DESCRIPTION.fullmatch(words[0]))
        ):
            return index
    return 0
