"""One sheet of a workbook, read by calamine. Text cells are interpreted as a CSV's are."""

import datetime
import re
import zipfile
from collections.abc import Iterator, Sequence
from decimal import Decimal
from xml.etree import ElementTree

import numpy as np
import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from betahat.core.errors import InputError, listing, option, unknown
from betahat.data.limits import MOST_SHEET_CELLS, MOST_WORKBOOK_BYTES
from betahat.data.sources.files.body import data_rows, text_table
from betahat.data.sources.files.layout import SAMPLE_ROWS, find_layout
from betahat.data.sources.files.numbers import Written, decimal_mark
from betahat.data.sources.files.reader import File, FileReader, ScanOptions, without_rows

Cell = int | bool | datetime.datetime | float | str | datetime.date | datetime.time | datetime.timedelta
Grid = list[list[Cell]]
Corner = tuple[int, int]

ADDRESS = re.compile(rb'<(?:\w+:)?c r="([A-Z]{1,3})(\d{1,7})"[^>/]*>(?!</)')
SMALL_SHEET = 10**6  # so many cells cost little, however few of them are filled


class Workbook(FileReader):
    usual_decimal = None

    def __init__(self, file: File, options: ScanOptions) -> None:
        super().__init__(file)
        grid, merged = self._sheet(options.sheet)
        skip = options.skip or 0
        lines = [line for line, row in enumerate(grid, 1) if line > skip and row.count("") < len(row)]
        records = [(line, list(map(_text, grid[line - 1]))) for line in lines[:SAMPLE_ROWS]]
        layout = find_layout([record for record in records if any(record[1])], self.label, options)
        self.names, self.row_labels, self.has_header = layout.names, layout.row_labels, layout.has_header
        self.notices += layout.notices
        lines = [line for line in lines if line > layout.lines_above]
        if options.expected and lines[-1] - lines[0] >= len(lines):
            self.notices.append(f"The empty rows of {self.label} get no prediction.")
        text = text_table([list(map(_text, grid[line - 1])) for line in lines])
        kept = pa.concat_tables(data_rows([text.append_column("line", pa.array(lines))], layout.rules, self))
        for (top, left), (bottom, right) in merged:  # each cell shows the value, but only the first holds it
            for row in grid[top : bottom + 1] if layout.lines_above <= top < len(grid) else ():
                row[left : right + 1] = grid[top][left : left + 1] * len(row[left : right + 1])
        rows = [grid[line - 1] for line in kept["line"].to_pylist()]
        columns = {name: _column([row[at] for row in rows]) for name, at in layout.positions.items()}
        texts = [cell for row in rows[:SAMPLE_ROWS] for cell in row if isinstance(cell, str)]
        self.table, self.shown_decimal = pa.table(columns), decimal_mark(texts)

    def _sheet(self, chosen: str | int | None) -> tuple[Grid, list[tuple[Corner, Corner]]]:
        """Its cells, and the corners of those that are merged."""
        try:
            with self.reading(), open(self.path, "rb") as file:
                parts = _sheet_parts(self.path, self.label)
                book = CalamineWorkbook.from_filelike(file)
                visible = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
                for name in visible if chosen is None else [_sheet_name(chosen, book.sheet_names)]:
                    if name in parts:
                        self._check_size(name, *_extent(self.path, parts[name]))
                    sheet = book.get_sheet_by_name(name, load_merged_cells="content.xml" not in parts)
                    self._check_size(name, sheet.total_height + 1, sheet.total_width + 1, MOST_SHEET_CELLS)
                    if cells := sheet.to_python(skip_empty_area=False):
                        if chosen is None and len(book.sheet_names) > 1:
                            self.notices.append(
                                f"Read the sheet {name!r} of {self.label}, which has "
                                f"{listing(book.sheet_names)}. Choose another with {option('sheet')}."
                            )
                        return cells, [] if "content.xml" in parts else sheet.merged_cell_ranges
        except (CalamineError, zipfile.BadZipFile, ElementTree.ParseError, KeyError, EOFError) as error:
            raise InputError(
                f"{self.label} cannot be read as a workbook ({error}). If it is one, save it again without "
                "a password; if it is a zip archive, unpack it."
            ) from error
        raise without_rows(self.label)

    def _check_size(self, sheet: str, height: int, width: int, n_filled: int) -> None:
        if height * width > min(MOST_SHEET_CELLS, max(SMALL_SHEET, 100 * n_filled)):
            raise InputError(
                f"The sheet {sheet!r} of {self.label} reaches to row {height:,} and column {width:,}. The "
                f"limit is {MOST_SHEET_CELLS:,} cells, or {SMALL_SHEET:,} if under 1% are filled. Delete any "
                "stray cells far from the table, or save it as CSV."
            )

    def tables(self, columns: Sequence[str], rows: int) -> Iterator[pa.Table]:
        yield self.table.select(columns)

    def footprint(self, limit: int) -> float:
        return 0  # a sheet cannot be read in parts, so it is in memory already


def _sheet_parts(path: str, label: str) -> dict[str, str]:
    """Where in an xlsx archive each sheet is. OpenDocument keeps them all in one part."""
    if not zipfile.is_zipfile(path):
        return {}
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MOST_WORKBOOK_BYTES:
            raise InputError(
                f"{label} unpacks to over {MOST_WORKBOOK_BYTES // 2**30} GB, the limit. Save it as CSV."
            )
        if "xl/workbook.xml" not in archive.namelist():
            return {name: name for name in archive.namelist() if name == "content.xml"}
        links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        targets = {link.get("Id"): link.get("Target", "").removeprefix("/xl/") for link in links}
        return {
            sheet.get("name", ""): f"xl/{targets[value]}"
            for sheet in ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
            for key, value in sheet.items()
            if key.endswith("}id")
        }


def _extent(path: str, part: str) -> tuple[int, int, int]:
    """The last row and column with a value, and the number of values. calamine allots the whole rectangle."""
    height, letters, n_filled = 0, set(), 0
    with zipfile.ZipFile(path) as archive, archive.open(part) as stream:
        rest = b""
        while block := stream.read(2**22):
            if found := ADDRESS.findall(rest + block):
                letters |= {column for column, _ in found}
                height, n_filled = max(height, *map(int, {row for _, row in found})), n_filled + len(found)
            rest = block[-100:]
    widths = (sum((letter - 64) * 26**k for k, letter in enumerate(reversed(column))) for column in letters)
    return height, max(widths, default=0), n_filled


def _text(cell: object) -> str:
    if isinstance(cell, bool):
        return str(cell).upper()
    return repr(cell).removesuffix(".0") if isinstance(cell, float) else str(cell).strip()


def _column(cells: list[Cell]) -> pa.Array:
    """Numbers and durations as such, where the column holds nothing else; otherwise text."""
    kinds = {type(cell) for cell in cells if cell != ""}
    if kinds and kinds <= {int, float}:
        return pa.array(np.array([np.nan if cell == "" else cell for cell in cells], float), from_pandas=True)
    if datetime.timedelta in kinds and kinds <= {datetime.timedelta, datetime.time}:
        return pa.array([_duration(cell) for cell in cells], pa.duration("us"))
    marked = [cell for cell in cells if isinstance(cell, str) and re.search(r"\d[.,]\d", cell)]
    if marked and Written.parse(pa.array(marked)).is_number().true_count:
        # Stored numbers are written without a mark, lest they be taken as evidence of what the text's means.
        cells = [_without_mark(cell) if isinstance(cell, float) and cell % 1 else cell for cell in cells]
    texts = (cell if isinstance(cell, str) else _text(cell) for cell in cells)
    return pa.array([text or None for text in texts], pa.string())


def _duration(cell: object) -> object:
    if isinstance(cell, datetime.time):
        return datetime.datetime.combine(datetime.date.min, cell) - datetime.datetime.min
    return None if cell == "" else cell


def _without_mark(number: float) -> str:
    sign, digits, exponent = Decimal(repr(number)).as_tuple()
    return f"{'-' * sign}{''.join(map(str, digits))}e{exponent}"


def _sheet_name(sheet: str | int, names: list[str]) -> str:
    """A sheet given by name, or by its position counted from 1."""
    by_position = {str(position): name for position, name in enumerate(names, 1)}
    if sheet not in names and str(sheet) not in by_position:
        raise unknown("sheet", sheet, names)
    return str(sheet) if sheet in names else by_position[str(sheet)]
