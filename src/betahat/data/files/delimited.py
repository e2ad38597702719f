"""Delimited text, plain or compressed. CleverCSV names the separator and Arrow cuts the cells."""

import codecs
import csv
import io
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from betahat.core.errors import InputError
from betahat.data.files.layout import SAMPLE_ROWS, Record, data_rows, find_layout, ragged, text_table
from betahat.data.files.numbers import decimal_mark
from betahat.data.files.source import Options, Source, without_rows

BLOCK_BYTES = 2**22
SAMPLE_CHARACTERS = 2**16
SNIFFED_CHARACTERS = 2**11
CONTROL = re.compile(r"[\x00-\x08\x0e-\x19]")
MARKUP = re.compile(r'\s*(\[\s*)?\{\s*"|\s*<(\?xml|!doctype|html|table)', re.IGNORECASE)


class Delimited(Source):
    def __init__(self, path: str, label: str, options: Options, compression: str | None) -> None:
        super().__init__(path, label)
        self.compression = compression
        skip = options.skip or 0
        with self.reading():
            self.encoding = codecs.lookup(options.encoding or self._find_encoding()).name
            with self._text() as stream:
                lines = _first_lines(islice(stream, skip, None))
        sample = "".join(lines)
        if not sample.strip():
            raise without_rows(label)
        if len(CONTROL.findall(sample)) > len(sample) / 100 or MARKUP.match(sample):
            raise self._not_text()
        self.separator = options.separator or _find_separator(lines)
        # Arrow knows neither runs of spaces nor spaces before an opening quote.
        self.is_spaced = self.separator == " " or bool(re.search(f'{re.escape(self.separator)} +"', sample))
        records = list(self._records(lines, skip))
        if len(records) > SAMPLE_ROWS / 2 or len(sample) > SAMPLE_CHARACTERS:
            records.pop()  # the sample may end inside a quoted value
        self.layout = find_layout(records, label, header_is_first=options.skip is not None)
        self.names, self.notices = list(self.layout.positions), list(self.layout.notices)
        header = lines[self.layout.header_line - skip - 1]
        if self.layout.width > 1 and self.separator not in header and not options.separator:
            raise InputError(
                f"{label} has one column name, but its rows contain {self.separator!r}. Name the separator "
                "with --separator; for a single column, name one that does not occur, such as ';'."
            )
        cells = [cell for line, row in records if line > self.layout.header_line for cell in row]
        self.decimal = decimal_mark(cells) or ("." if self.separator in ", " else None)
        self.bytes_per_row = len(sample) / len(records)

    def _bytes(self) -> Any:
        return pa.input_stream(pa.OSFile(os.fsencode(self.path)), compression=self.compression)

    def _text(self) -> io.TextIOWrapper:
        return io.TextIOWrapper(self._bytes(), "utf-8-sig" if self.encoding == "utf-8" else self.encoding)

    def _find_encoding(self) -> str:
        with self._bytes() as stream:
            start = stream.read(BLOCK_BYTES)
        if start.isascii() and b"\0" not in start:
            return "utf-8"
        from charset_normalizer import from_bytes

        if len(start) == BLOCK_BYTES:  # end on a whole character
            start = (
                start[: (start.rfind(b"\n") + 2) // 2 * 2] if b"\0" in start else start.rpartition(b"\n")[0]
            )
        encodings = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp1252"]
        matches = from_bytes(start, cp_isolation=encodings if b"\0" in start else encodings[::4], threshold=9)
        possible = [name for match in matches for name in match.could_be_from_charset]
        if not possible:
            raise self._not_text()
        return "utf-8" if "utf_8" in possible and start.count(0) < len(start) / 10 else possible[0]

    def _not_text(self) -> InputError:
        return InputError(
            f"{self.label} is not delimited text, Parquet or a workbook (JSON, XML and HTML are not read). "
            "Save the table in one of those formats, or name its encoding with --encoding."
        )

    def _records(self, lines: Iterable[str], lines_before: int) -> Iterator[Record]:
        reader = csv.reader(lines, delimiter=self.separator, skipinitialspace=True)
        try:
            for row in reader:
                cells = [cell.strip() for cell in row]
                if self.separator == " " and cells and not cells[-1]:
                    cells.pop()
                if any(cells):
                    yield lines_before + reader.line_num, cells
        except csv.Error as error:
            raise self._open_quote() from error

    def _open_quote(self) -> InputError:
        return InputError(f'{self.label} has a quote (") that is never closed. Close or remove it.')

    def tables(self, columns: Sequence[str], rows: int) -> Iterator[pa.Table]:
        with self.reading():
            grid = self._spaced_grid() if self.is_spaced else self._grid()
            yield from data_rows(map(self._checked, grid), self.layout, columns, self)

    def _grid(self) -> Iterator[pa.Table]:
        names = [str(position) for position in range(self.layout.width)]
        bad_rows = []

        def on_bad_row(row: Any) -> str:
            if row.text.strip(self.separator + " \t\x1a"):
                bad_rows.append(ragged(self.label, row.expected_columns, row.actual_columns, row.text))
            return "error" if bad_rows else "skip"

        reading = pyarrow.csv.ReadOptions(
            column_names=names,
            skip_rows=self.layout.header_line,
            encoding=self.encoding,
            block_size=max(BLOCK_BYTES, int(16 * self.bytes_per_row)),
            use_threads=False,
        )
        parsing = pyarrow.csv.ParseOptions(
            delimiter=self.separator, newlines_in_values=True, invalid_row_handler=on_bad_row
        )
        as_text = pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()), null_values=[""], strings_can_be_null=True
        )
        try:
            with pyarrow.csv.open_csv(self._bytes(), reading, parsing, as_text) as batches:
                for batch in batches:
                    yield pa.Table.from_batches([batch])
        except pa.ArrowInvalid as error:
            if bad_rows:
                raise bad_rows[0] from None
            if "invalid UTF8" in str(error):
                raise self.undecodable() from error
            if "straddl" in str(error):
                raise self._open_quote() from error
            raise

    def _spaced_grid(self) -> Iterator[pa.Table]:
        width, header_line = self.layout.width, self.layout.header_line
        with self._text() as stream:
            records = self._records(islice(stream, header_line, None), header_line)
            while rows := [cells for _, cells in islice(records, 1 + 2**17 // width)]:
                for row in rows:
                    if len(row) != width:
                        raise ragged(self.label, width, len(row), self.separator.join(row))
                yield text_table(rows)

    def _checked(self, table: pa.Table) -> pa.Table:
        """An open quote in the last column swallows the rows below it, and leaves no row ragged."""
        last = table.column(table.num_columns - 1)
        whole_row = r"[\r\n]" + f"[^\r\n]*\\x{ord(self.separator):02x}" * min(table.num_columns - 1, 50)
        if self.separator != " " and pc.any(pc.match_substring_regex(last, whole_row)).as_py():
            raise self._open_quote()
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


def _first_lines(stream: Iterable[str]) -> list[str]:
    lines, length = [], 0
    for line in stream:
        lines.append(line)
        length += len(line)
        if len(lines) == SAMPLE_ROWS or (length > SAMPLE_CHARACTERS and len(lines) > 20):
            break
    return lines


def _find_separator(lines: list[str]) -> str:
    """Of the separators that are in every line, or else in most, the one that cuts most consistently."""
    filled = [line for line in lines if line.strip()]
    unquoted = [re.sub(r'"[^"]*"', "", line) for line in filled]
    shares = {mark: sum(mark in line.strip(" \n") for line in unquoted) / len(filled) for mark in ",;\t| "}
    candidates = [mark for mark in ",;\t|" if shares[mark] == 1]
    candidates = candidates or [mark for mark, share in shares.items() if share > 1 / 2]
    if len(candidates) < 2:
        return next(iter(candidates), ",")
    from clevercsv import Detector

    sample = "".join(filled[: max(6, SNIFFED_CHARACTERS // len(filled[-1]))])
    dialect = Detector().detect(sample, delimiters=candidates)
    return dialect.delimiter if dialect and dialect.delimiter else candidates[0]
