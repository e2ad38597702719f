"""One sheet of a workbook, read by calamine. Its cells become text, and are then typed as a CSV's are."""

from collections.abc import Iterator, Sequence

import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook

from betahat.core.errors import InputError, listing, unknown
from betahat.data.files.layout import SAMPLE_ROWS, data_rows, find_layout, text_table
from betahat.data.files.source import Options, Source, without_rows


class Workbook(Source):
    def __init__(self, path: str, label: str, options: Options) -> None:
        super().__init__(path, label)
        self.decimal = options.decimal or "."
        rows = enumerate(self._cells(options.sheet), 1)
        records = [(line, list(map(self._text, row))) for line, row in rows if line > (options.skip or 0)]
        records = [(line, cells) for line, cells in records if any(cells)]
        self.layout = find_layout(records[:SAMPLE_ROWS], label, header_is_first=options.skip is not None)
        self.names = list(self.layout.positions)
        self.notices += self.layout.notices
        self.grid = text_table([cells for line, cells in records if line > self.layout.header_line])

    def _cells(self, sheet: str | int | None) -> Sequence[Sequence[object]]:
        try:
            with self.reading(), open(self.path, "rb") as file:
                book = CalamineWorkbook.from_filelike(file)
                for name in book.sheet_names if sheet is None else [_sheet_name(sheet, book.sheet_names)]:
                    found = book.get_sheet_by_name(name, load_merged_cells=False)
                    if cells := found.to_python(skip_empty_area=False):
                        if sheet is None and len(book.sheet_names) > 1:
                            self.notices.append(
                                f"Read the sheet {name!r} of {self.label}, which has "
                                f"{listing(book.sheet_names)}. Choose another with --sheet."
                            )
                        return cells
        except CalamineError as error:
            raise InputError(
                f"{self.label} cannot be read as a workbook ({error}). If it is one, save it again without "
                "a password; if it is a zip archive, unpack it."
            ) from error
        raise without_rows(self.label)

    def _text(self, cell: object) -> str:
        if isinstance(cell, bool):
            return str(cell).upper()
        if isinstance(cell, float):
            return repr(cell).removesuffix(".0").replace(".", self.decimal or ".")
        return str(cell).strip()

    def tables(self, columns: Sequence[str], rows: int) -> Iterator[pa.Table]:
        return data_rows([self.grid], self.layout, columns, self)

    def footprint(self, limit: int) -> float:
        return 0  # a sheet cannot be read in parts, so it is in memory already


def _sheet_name(sheet: str | int, names: list[str]) -> str:
    """A sheet given by name, or by its position counted from 1."""
    by_position = {str(position): name for position, name in enumerate(names, 1)}
    if sheet not in names and str(sheet) not in by_position:
        raise unknown("sheet", sheet, names)
    return str(sheet) if sheet in names else by_position[str(sheet)]
