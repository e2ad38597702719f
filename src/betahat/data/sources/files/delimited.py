"""Delimited text, plain or compressed. chardet names the encoding, CleverCSV the separator; Arrow cuts."""

import codecs
import csv
import io
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

import chardet
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from betahat.core.errors import InputError, option
from betahat.data.limits import MOST_ROW_BYTES
from betahat.data.sources.files.body import NUMERAL, data_rows, is_note, note_notice, text_table
from betahat.data.sources.files.layout import SAMPLE_ROWS, Record, find_layout, ragged
from betahat.data.sources.files.numbers import decimal_mark
from betahat.data.sources.files.reader import File, FileReader, ScanOptions, without_rows
from betahat.data.table import folded

BLOCK_BYTES = 2**22
SAMPLE_CHARACTERS = 2**16
SNIFFED_CHARACTERS = 2**12
UNICODE = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"]
CODE_PAGES = ["cp1252", "cp1250", "cp1251", "gb18030", "cp932"]
# How likely each separator is beforehand. Commas and above all spaces also occur inside values.
SEPARATORS = {",": 1, ";": 2, "\t": 2, "|": 1.5, " ": 0.3}
NO_SEPARATOR = "\x1f"
CONTROL = re.compile(r"[\x00-\x08\x0e-\x19]")
MARKUP = re.compile(r'\s*(\[\s*)?\{\s*"|\s*<(\?xml|!doctype|html|table)', re.IGNORECASE)
SEVERAL_NUMBERS = re.compile(rf"(^|\s){NUMERAL.pattern}( +(?!\d{{3}}\b)|  +){NUMERAL.pattern}(\s|$)")
LONG_CELL = re.compile(r'(?<![^,;|\s])(?:"(?:[^"]|""){100,}+(?:"|\Z)|[^,;|\s"]{100,})')
SPACED_CELL = re.compile(r'"[^"]*"|\S+')
UNQUOTED_TAB = re.compile(r'("[^"]*")|\t')

csv.field_size_limit(max(csv.field_size_limit(), MOST_ROW_BYTES))


class Delimited(FileReader):
    def __init__(self, file: File, options: ScanOptions, compression: str | None) -> None:
        super().__init__(file)
        self.compression, skip = compression, options.skip or 0
        with self.reading():
            self.codec = codecs.lookup(options.encoding or self._find_encoding(options)).name
            self.encoding = None if self.codec.startswith("utf") else self.codec
            lines = _first_lines(islice(self._lines(), skip, None))
        sample = "".join(lines)
        if not sample.strip():
            raise without_rows(self.label)
        if len(CONTROL.findall(sample)) > 2 + len(sample) / 100 or MARKUP.match(sample):
            raise self._not_text()
        self.separator = options.separator or _find_separator(lines, options)
        # Arrow knows neither runs of spaces nor spaces before an opening quote.
        self.is_spaced = self.separator == " " or bool(re.search(f'{re.escape(self.separator)} +"', sample))
        records = [(line, cells) for line, cells in self._records(lines, skip) if any(cells)]
        if _is_sample_full(len(lines), len(sample)):
            records = records[: max(2, len(records) - 1)]  # the sample may end inside a quoted value
        if self.separator != " ":
            _check_first_name(records, self.label, self.separator, options)
        self.layout = layout = find_layout(records, self.label, options)
        self.names, self.row_labels, self.has_header = layout.names, layout.row_labels, layout.has_header
        self.notices += layout.notices
        body = [cell for line, row in records if line > layout.lines_above for cell in row]
        self.shown_decimal = decimal_mark(body)
        self.usual_decimal = "." if self.separator in ", " else None
        self.bytes_per_row = len(sample) / len(records)

    def _bytes(self) -> pa.NativeFile:
        return pa.input_stream(pa.OSFile(os.fsencode(self.path)), compression=self.compression)

    def _lines(self) -> Iterator[str]:
        with io.TextIOWrapper(self._bytes(), "utf-8-sig" if self.codec == "utf-8" else self.codec) as stream:
            while line := stream.readline(MOST_ROW_BYTES):
                if len(line) == MOST_ROW_BYTES:
                    raise InputError(
                        f"{self.label} has a line of over {MOST_ROW_BYTES // 2**20} MB, which is the limit. "
                        "Check that it is a table, with a line for each row."
                    )
                yield line

    def _find_encoding(self, options: ScanOptions) -> str:
        """A model's own encoding is likelier than any other that is not Unicode."""
        remembered = options.expected and options.expected.reading.encoding
        candidates = UNICODE + ([remembered] if remembered in CODE_PAGES else CODE_PAGES)
        with self._bytes() as stream:
            start = stream.read(BLOCK_BYTES)
        found = chardet.detect(start, max_bytes=BLOCK_BYTES, include_encodings=candidates, compat_names=False)
        if (name := found["encoding"]) is None:
            raise self._not_text()
        if name not in UNICODE:
            self.notices.append(
                f"{self.label} is not Unicode, and is read as {name}. If its text looks wrong, name the "
                f"encoding with {option('encoding')}."
            )
        return name.replace("ascii", "utf-8")

    def _not_text(self) -> InputError:
        return InputError(
            f"{self.label} is not delimited text, Parquet or a workbook (JSON, XML and HTML are not read). "
            f"Save the table in one of those formats, or name its encoding with {option('encoding')}."
        )

    def _records(self, lines: Iterable[str], lines_before: int) -> Iterator[Record]:
        if self.separator == " ":
            lines = (
                UNQUOTED_TAB.sub(lambda m: m[1] or " ", line) if "\t" in line else line for line in lines
            )
        reader = csv.reader(lines, delimiter=self.separator, skipinitialspace=True)
        try:
            for row in reader:
                cells = [cell.strip() for cell in row]
                if self.separator == " " and cells and not cells[-1]:
                    cells.pop()
                yield lines_before + reader.line_num, cells
        except csv.Error as error:
            raise self._long_row() from error

    def _long_row(self) -> InputError:
        return InputError(
            f'{self.label} has a row of many megabytes, or a quote (") that is never closed. Shorten the '
            "row, or close the quote."
        )

    def tables(self, columns: Sequence[str], rows: int) -> Iterator[pa.Table]:
        positions = [self.layout.positions[name] for name in columns]
        with self.reading():
            grid = self._spaced_grid() if self.is_spaced else self._grid()
            for table in data_rows(map(self._checked, grid), self.layout.rules, self):
                yield table.select(positions).rename_columns(columns)

    def _misfit(self, text: str, n_cells: int) -> InputError | None:
        """The error for a line with the wrong number of cells, unless it is blank, a rule or a note."""
        if not text.strip(self.separator + " \t\x1a\0-+="):
            return None
        if is_note(text, 1 if self.separator == " " and not re.search(r"\d", text) else n_cells):
            self.notices.append(note_notice(self.label, text))
            return None
        return ragged(self.label, self.layout.width, n_cells, text)

    def _grid(self) -> Iterator[pa.Table]:
        names = [str(position) for position in range(self.layout.width)]
        errors = []

        def on_bad_row(row: pyarrow.csv.InvalidRow) -> str:
            if error := self._misfit(row.text, row.actual_columns):
                errors.append(error)
            return "error" if errors else "skip"

        reading = pyarrow.csv.ReadOptions(
            column_names=names,
            skip_rows=self.layout.lines_above,
            encoding=self.codec,
            block_size=max(BLOCK_BYTES, int(16 * self.bytes_per_row)),
            use_threads=False,
        )
        parsing = pyarrow.csv.ParseOptions(
            delimiter=self.separator,
            newlines_in_values=True,
            ignore_empty_lines=len(names) > 1,
            invalid_row_handler=on_bad_row,
        )
        as_text = pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()), null_values=[""], strings_can_be_null=True
        )
        try:
            with pyarrow.csv.open_csv(self._bytes(), reading, parsing, as_text) as batches:
                for batch in batches:
                    yield pa.Table.from_batches([batch])
        except pa.ArrowInvalid as error:
            if errors:
                raise errors[0] from None
            if "invalid UTF8" in str(error):
                raise self.undecodable() from error
            if "straddl" in str(error):
                raise self._long_row() from error
            raise

    def _spaced_grid(self) -> Iterator[pa.Table]:
        width, above = self.layout.width, self.layout.lines_above
        records = self._records(islice(self._lines(), above, None), above)
        while rows := [cells for _, cells in islice(records, 1 + 2**17 // width)]:
            for row in rows:
                if len(row) != width and (error := self._misfit(self.separator.join(row), len(row))):
                    raise error
            if rows := [row for row in rows if len(row) == width]:
                yield text_table(rows)

    def _checked(self, table: pa.Table) -> pa.Table:
        """An open quote in the last column swallows the rows below it, and leaves no row ragged."""
        last = table.column(table.num_columns - 1)
        row = f"[^\r\n]*\\x{ord(self.separator):02x}" * min(table.num_columns - 1, 50)
        broken = last.filter(pc.match_substring_regex(last, rf"[\r\n]{row}")) if self.separator != " " else []
        longest = len(broken) and (pc.max(pc.utf8_length(table.column(0))).as_py() or 0)
        for cell in broken:
            lines = [cells for _, cells in self._records(cell.as_py().splitlines()[1:], 0) if cells]
            if all(len(cells) == table.num_columns and len(cells[0]) <= 2 * longest + 2 for cells in lines):
                raise InputError(f'{self.label} has a quote (") that is never closed. Close or remove it.')
        return table

    def footprint(self, limit: int) -> float:
        with self.reading():
            size = os.path.getsize(self.path)
            if self.compression:
                size = 0
                with self._bytes() as stream:
                    while size <= limit and (block := stream.read(BLOCK_BYTES)):
                        size += len(block)
        return size * (1 + 12 * self.layout.width / self.bytes_per_row)


def _is_sample_full(n_lines: int, n_characters: int) -> bool:
    return n_lines == SAMPLE_ROWS or (n_characters > SAMPLE_CHARACTERS and n_lines > 20)


def _first_lines(stream: Iterable[str]) -> list[str]:
    lines, length = [], 0
    for line in stream:
        lines.append(line)
        length += len(line)
        if _is_sample_full(len(lines), length) or length > 2 * MOST_ROW_BYTES:
            break
    return lines


def _find_separator(lines: list[str], options: ScanOptions) -> str:
    """Columns that are lined up with spaces may have tabs among them."""
    text = LONG_CELL.sub("x", "".join(lines).replace("\0", "x"))  # CleverCSV refuses a NUL
    filled = [line.strip(" ") for line in text.split("\n") if line.strip()]
    if options.expected and [folded(filled[0].strip('"'))] == list(map(folded, options.expected.inputs)):
        return NO_SEPARATOR
    sample = re.sub(" +", " ", "\n".join(filled[: max(6, SNIFFED_CHARACTERS // len(filled[-1]))]))
    if not (rivals := [mark for mark in SEPARATORS if mark != "," and mark in sample]):
        return ","
    from clevercsv.consistency import ConsistencyDetector  # its import is slow: it lists all of Unicode
    from clevercsv.dialect import SimpleDialect

    dialects = {mark: SimpleDialect(mark, '"', "") for mark in [",", *rivals]}
    scores = ConsistencyDetector(skip=False).compute_consistency_scores(sample, list(dialects.values()))
    separator = max(dialects, key=lambda mark: SEPARATORS[mark] * (scores[dialects[mark]].Q or 0.0))
    return " " if separator == "\t" and _are_lined_up(filled) else separator


def _are_lined_up(lines: list[str]) -> bool:
    """Whether spaces part numbers, and part every line with the usual tabs alike, the names included."""
    n_tabs = lines[-1].count("\t")
    widths = {len(SPACED_CELL.findall(line)) for line in lines if line.count("\t") == n_tabs}
    return len(widths) == 1 and all(map(SEVERAL_NUMBERS.search, lines[-3:]))


def _check_first_name(records: list[Record], label: str, separator: str, options: ScanOptions) -> None:
    """One word above pairs of numbers may be a single column with decimal commas."""
    rows = [cells for _, cells in records]
    if options.separator or len(rows) < 2 or len(rows[0]) > 1 or " " in rows[0][0]:
        return
    if all(len(row) == 2 and all(map(NUMERAL.fullmatch, row)) for row in rows[1:]):
        raise InputError(
            f"{label} has one column name, but its rows contain {separator!r}. Name the separator "
            f"with {option('separator')}; for a single column, name one that does not occur, such as ';'."
        )
