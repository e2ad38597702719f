"""A replayable table in one or more files."""

import copy
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import accumulate

import pandas as pd
import pyarrow as pa

from betahat.core.errors import InputError, Unforeseen, option, unknown
from betahat.data.readings import Expectation, Levels, Reading
from betahat.data.sources.files.cells import Converted
from betahat.data.sources.files.meaning import ColumnEvidence, Interpreter, Meaning
from betahat.data.sources.files.opening import Location, find_files, open_readers
from betahat.data.sources.files.reader import File, FileReader, ScanOptions, one_or_many
from betahat.data.sources.files.stored_rows import FileSlice, StoredRows, first_rows
from betahat.data.table import folded

HEAD_ROWS = 4096
CHUNK_VALUES = 2**21
LARGE_BYTES = 200 * 2**20


def scan(
    source: Location | Iterable[Location],
    *,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    skip: int | None = None,
    header: bool | None = None,
    sheet: str | int | None = None,
    date_format: str | None = None,
    text: Iterable[str] = (),
    missing: Iterable[str] = (),
    not_missing: Iterable[str] = (),
    keep_case: bool = False,
) -> "Scan":
    """Open delimited text, Parquet or a workbook, to be read whole or in chunks.

    Parameters
    ----------
    source
        A local path, a glob, a folder of Parquet files, a list of them, or "-" for standard input.
    separator, decimal, encoding
        The character between values, the decimal mark and the text encoding. Detected by default.
    skip
        The number of lines above the column names. Detected by default.
    header
        Whether the first row holds the names. Without them the columns are V1, V2, ... Detected by default.
    sheet
        The name of a workbook's sheet, or its position from 1. By default, the first visible one with cells.
    date_format
        A `strptime` format, for dates that are ambiguous or unusual.
    text
        Columns to read as categories whatever they look like. Names that the file lacks are ignored.
    missing
        Further markers of missing values.
    not_missing
        Usual markers, such as "NA", that are levels in columns of categories.
    keep_case
        Keep apart levels that differ only in case.
    """
    options = ScanOptions.of(
        separator=separator, decimal=decimal, encoding=encoding, skip=skip, header=header, sheet=sheet,
        date_format=date_format, text=text, missing=missing, not_missing=not_missing, keep_case=keep_case,
    )  # fmt: skip
    return Scan(find_files(source), options)


class Scan:
    """A table in files, made by `scan`. It is picklable and holds nothing open between calls.

    Frames have float64 for numbers, datetime64 for times and text for categories, and are indexed by
    the number of the data row, from 1. A column is interpreted only when it is asked for: from its first
    rows, or from all of them if the first leave a doubt or a later value does not fit.
    """

    def __init__(self, files: list[File], options: ScanOptions, noticed: set[str] | None = None) -> None:
        self._files, self._options = files, options
        readers = open_readers(files, options)
        first = readers[0]
        folders = {key: {file.partitions.get(key) for file in files} for key in first.file.partitions}
        partitions = {
            key: sorted(filter(None, values), key=lambda value: (len(value) * value.isdigit(), value))
            for key, values in folders.items()
            if key not in first.names
        }
        own = [*first.names, *(key for key in partitions if len(folders[key]) > 1)]
        labels = [name for name in [*first.row_labels, *partitions] if name not in own]
        names = _as_expected([*own, *labels], options.expected)
        self.columns, self.row_labels = list(names)[: len(own)], list(names)[len(own) :]
        noticed = set() if noticed is None else noticed
        self.stored = StoredRows(readers, names, partitions, len(files) > 1, noticed)
        self._whole = self.stored  # the rows that decide the types, even in a piece
        self._head_rows = min(HEAD_ROWS, _chunk_rows(self.columns))
        self._meanings: dict[str, Meaning] = {}
        self._settled: set[str] = set()  # the columns whose meaning is known to suit every row
        self._interpreter = Interpreter(options, *_decimal_marks(readers, options), self.stored.notify)
        self.stored.give_notices()

    def __repr__(self) -> str:
        first, *others = self.stored.readers
        return f"<Scan of {first.label}{f' and {len(others)} more' if others else ''}>"

    @property
    def is_large(self) -> bool:
        """Whether the table is too big to load comfortably."""
        sizes = accumulate(reader.footprint(LARGE_BYTES) for reader in self.stored.readers)
        return any(size > LARGE_BYTES for size in sizes)

    def head(self, columns: Iterable[str] | None = None) -> pd.DataFrame:
        """The first few thousand rows."""
        names = self._names(columns)
        parts = self.stored.first(names, self._head_rows)
        self._decide(names, parts)
        return self._frame(parts, names).copy()

    def read(self, columns: Iterable[str] | None = None) -> pd.DataFrame:
        """Every row. Text comes as Categorical."""
        names = self._names(columns)
        parts = [part for run in self.stored.runs(names, _chunk_rows(names)) for part in run]
        self._decide(names, first_rows(parts, self._head_rows), parts)
        frame = self._frame(parts, names, is_whole=True).copy()
        for name in names:
            if isinstance(self._meanings[name].reading, Levels):
                frame[name] = frame[name].astype("category")
        return frame

    def chunks(self, columns: Iterable[str] | None = None, rows: int | None = None) -> Iterator[pd.DataFrame]:
        """Every row in order, `rows` at a time, typed as `read` types them. Do not write to them."""
        self.settle(names := self._names(columns))
        return self.stream(names, rows)

    def settle(self, columns: Sequence[str]) -> None:
        """Read through the columns that are stored as text, so that no later row can change their meaning."""
        if not (names := [name for name in self._names(columns) if name not in self._settled]):
            return
        self._decide(names, first := self._whole.first(names, self._head_rows))
        doubtful = [name for name in names if not pa.types.is_primitive(first[0].table[name].type)]
        runs = self._whole.ahead(doubtful, _chunk_rows(doubtful)) if doubtful else ()
        misfits = {name for run in runs for name in doubtful if not self._fits(run, name)}
        self._decide_from_all([name for name in doubtful if name in misfits])
        self._settled.update(names)

    def stream(self, columns: Sequence[str], rows: int | None = None) -> Iterator[pd.DataFrame]:
        """`chunks` in one pass. A value that the first rows did not prepare for raises `Unforeseen`."""
        self._decide(names := self._names(columns))
        runs = self.stored.ahead(names, max(1, rows or _chunk_rows(names)))
        return (self._frame(parts, names) for parts in runs)

    def copying(self, columns: Sequence[str], copied: Sequence[str]) -> Iterator[tuple[pd.DataFrame, ...]]:
        """Each chunk of `stream`, and beside it the cells of some columns as they are written."""
        self._decide(names := self._names(columns))
        for parts in self.stored.ahead(both := self._names([*names, *copied]), _chunk_rows(both)):
            frame = self._frame(parts, names)
            cells = {name: self.stored.column(parts, name).as_written() for name in copied}
            yield frame, pd.DataFrame(cells, index=frame.index, dtype=object)

    def reading(self, columns: Iterable[str]) -> Reading:
        """What has been decided about these columns."""
        found = {name: meaning.reading for name in columns if (meaning := self._meanings.get(name))}
        first = self.stored.readers[0]
        return Reading(
            {name: reading for name, reading in found.items() if reading},
            first.encoding,
            0 if first.has_header else len(first.names),
        )

    def expecting(self, expected: Expectation) -> "Scan":
        """The same files, as a model reads them."""
        return Scan(self._files, replace(self._options, expected=expected), self.stored.noticed)

    def split(self) -> list["Scan"]:
        """Consecutive pieces that type their columns as this scan does."""
        pieces = []
        for reader in (part for whole in self.stored.readers for part in whole.split()):
            pieces.append(piece := copy.copy(self))
            piece.stored = replace(self.stored, readers=[reader])
        return pieces or [self]

    def _names(self, columns: Iterable[str] | None) -> list[str]:
        names = self.columns if columns is None else one_or_many(columns)
        for name in names:
            if name not in self.stored.own_names:
                raise unknown("column", name, self.columns)
        return list(dict.fromkeys(names))

    def _decide(
        self, names: Sequence[str], first: Sequence[FileSlice] = (), every: Sequence[FileSlice] = ()
    ) -> None:
        """From the first rows; a column that they leave in doubt is read on. Rows in hand are reused."""
        if new := [name for name in names if name not in self._meanings]:
            if self.stored is not self._whole:  # a piece's own rows decide nothing
                first, every = (), ()
            parts = first or self._whole.first(new, self._head_rows)
            meanings = {name: self._interpreter.glance(self.stored.column(parts, name)) for name in new}
            self._meanings |= meanings
            if sum(len(part.table) for part in parts) == self._head_rows:
                self._decide_from_all([name for name in new if not meanings[name].is_settled], every)

    def _decide_from_all(self, names: Sequence[str], every: Sequence[FileSlice] = ()) -> None:
        evidence: dict[str, ColumnEvidence] = {}
        for parts in ([every] if every else self._whole.ahead(names, _chunk_rows(names))) if names else ():
            for name in names:
                found = ColumnEvidence.of(self.stored.column(parts, name))
                evidence[name] = evidence[name] + found if name in evidence else found
        self._meanings |= {name: self._interpreter.decide(found) for name, found in evidence.items()}

    def _converted(self, parts: Sequence[FileSlice], name: str) -> Converted:
        cells = self.stored.column(parts, name)
        with cells.converting():
            return self._meanings[name].convert(cells)

    def _fits(self, parts: Sequence[FileSlice], name: str) -> bool:
        try:
            self._converted(parts, name)
        except Unforeseen:
            return False
        return True

    def _frame(self, parts: list[FileSlice], names: Sequence[str], is_whole: bool = False) -> pd.DataFrame:
        self.stored.give_notices()
        columns = {}
        for name in names:
            try:
                columns[name] = self._converted(parts, name)
            except Unforeseen:
                if not is_whole:
                    raise
                self._decide_from_all([name], parts)
                columns[name] = self._converted(parts, name)
            if notice := self._meanings[name].notice:
                self.stored.notify(notice)
        start = parts[0].number
        index = pd.RangeIndex(start, start + sum(len(part.table) for part in parts))
        return pd.DataFrame(columns, index=index, copy=False)


def _chunk_rows(names: Sequence[str]) -> int:
    return max(64, CHUNK_VALUES // max(len(names), 8))


def _decimal_marks(readers: list[FileReader], options: ScanOptions) -> tuple[str | None, str | None]:
    """The one that the files' numbers show; and that, or else the one that goes with their formats."""
    shown = {reader.shown_decimal: reader.label for reader in reversed(readers) if reader.shown_decimal}
    if len(shown) > 1 and not options.decimal:
        raise InputError(
            f"{shown[',']} has decimal commas and {shown['.']} does not. Save the files alike, "
            f"or give the mark with {option('decimal')}."
        )
    usual = "." if all(reader.usual_decimal for reader in readers) else None
    return next(iter(shown), None), next(iter(shown), usual)


def _as_expected(names: list[str], expected: Expectation | None) -> dict[str, str]:
    """The file's name for each column, by a model's name for it where only case or padding differs."""
    wanted = [*expected.inputs, *expected.responses] if expected else []
    absent = {folded(name): name for name in set(wanted) - set(names)}
    spellings = [folded(name) for name in names] if absent else []
    renamed = {names[spellings.index(key)]: name for key, name in absent.items() if spellings.count(key) == 1}
    return {name if name in wanted and absent else renamed.get(name, name): name for name in names}
