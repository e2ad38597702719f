"""A replayable table in one or more files."""

import copy
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd
import pyarrow as pa

from betahat.core.errors import InputError, Unforeseen, option, unknown, warn
from betahat.core.lazy import lazy
from betahat.data.readings import Expectation, Levels, Reading
from betahat.data.sources.files.cells import Cells, joined
from betahat.data.sources.files.meaning import Evidence, Interpreter, Meaning
from betahat.data.sources.files.opening import Location, find_files, open_sources
from betahat.data.sources.files.source import File, Options, Source, without_rows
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
    options = Options.of(
        separator=separator, decimal=decimal, encoding=encoding, skip=skip, header=header, sheet=sheet,
        date_format=date_format, text=text, missing=missing, not_missing=not_missing, keep_case=keep_case,
    )  # fmt: skip
    return Scan(find_files(source), options)


class Notices:
    """Gives each notice once."""

    def __init__(self) -> None:
        self.given: set[str] = set()

    def __call__(self, message: str, subject: str | None = None) -> None:
        subject = subject or message.partition(": ")[0]  # what follows is an example
        if subject not in self.given:
            self.given.add(subject)
            warn(message)


@dataclass(frozen=True)
class Part:
    """Consecutive rows of one source."""

    table: Any
    source: Source
    rows_before: int  # in its file
    number: int  # of its first row, among the rows of the scan


Runs = Callable[[Sequence[str]], Iterable[list[Part]]]


class Scan:
    """A table in files, made by `scan`. It is picklable and holds nothing open between calls.

    Frames have float64 for numbers, datetime64 for times and text for categories, and are indexed by
    the number of the data row, from 1. A column is interpreted only when it is asked for: from its first
    rows, or from all of them if the first leave a doubt or a later value does not fit.
    """

    def __init__(self, files: list[File], options: Options, notify: Notices | None = None) -> None:
        self._files, self._options, self._notify = files, options, notify or Notices()
        self._sources = sources = open_sources(files, options)
        first = sources[0]
        folders = {key: {file.partitions.get(key) for file in files} for key in first.file.partitions}
        self._partitions = {
            key: sorted(filter(None, values), key=lambda value: (len(value) * value.isdigit(), value))
            for key, values in folders.items()
            if key not in first.names
        }
        own = [*first.names, *(key for key in self._partitions if len(folders[key]) > 1)]
        labels = [name for name in [*first.row_labels, *self._partitions] if name not in own]
        self._own_names = _as_expected([*own, *labels], options.expected)
        self.columns, self.row_labels = list(self._own_names)[: len(own)], list(self._own_names)[len(own) :]
        self._meanings: dict[str, Meaning] = {}
        self._settled: set[str] = set()  # the columns whose meaning is known to suit every row
        marks = {source.shown_decimal for source in sources} - {None}
        if len(marks) > 1 and not options.decimal:
            point, comma = (next(s for s in sources if s.shown_decimal == mark) for mark in ".,")
            raise InputError(
                f"{comma.label} has decimal commas and {point.label} does not. Save the files alike, "
                f"or give the mark with {option('decimal')}."
            )
        usual = "." if all(source.usual_decimal for source in sources) else None
        self._interpreter = Interpreter(options, next(iter(marks), None), usual, self._notify)
        self._give_notices()

    def __repr__(self) -> str:
        more = f" and {len(self._sources) - 1} more" if len(self._sources) > 1 else ""
        return f"<Scan of {self._sources[0].label}{more}>"

    @lazy
    def is_large(self) -> bool:
        """Whether the table is too big to load comfortably."""
        room: float = LARGE_BYTES
        for source in self._sources:
            room -= source.footprint(LARGE_BYTES)
            if room < 0:
                return True
        return False

    def head(self, columns: Iterable[str] | None = None) -> pd.DataFrame:
        """The first few thousand rows."""
        names = self._names(columns)
        parts = self._first(names)
        self._decide(names, parts)
        return self._frame(parts, names).copy()

    def read(self, columns: Iterable[str] | None = None) -> pd.DataFrame:
        """Every row. Text comes as Categorical."""
        names = self._names(columns)
        parts = [part for run in self._runs(names, self._chunk_rows(names)) for part in run]
        self._decide(names, _first_rows(parts, self._head_rows), lambda _: [parts])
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
        whole, names = self._whole, [name for name in self._names(columns) if name not in self._settled]
        if not names:
            return
        first = whole._first(names)
        self._decide(names, first if whole is self else None)
        doubtful = [name for name in names if not pa.types.is_primitive(first[0].table[name].type)]
        misfits = {
            name for run in whole._columns(doubtful) for name in doubtful if not self._fits(run, name)
        } if doubtful else set()  # fmt: skip
        self._decide_from_all([name for name in doubtful if name in misfits], whole._columns)
        self._settled.update(names)

    def stream(self, columns: Sequence[str], rows: int | None = None) -> Iterator[pd.DataFrame]:
        """`chunks` in one pass. A value that the first rows did not prepare for raises `Unforeseen`."""
        self._decide(names := self._names(columns))
        return (self._frame(parts, names) for parts in self._ahead(names, rows))

    def copying(self, columns: Sequence[str], copied: Sequence[str]) -> Iterator[tuple[Any, Any]]:
        """Each chunk of `stream`, and beside it the cells of some columns as they are written."""
        self._decide(names := self._names(columns))
        for parts in self._ahead(self._names([*names, *copied]), None):
            frame = self._frame(parts, names)
            cells = {name: _as_written(self._cells(parts, name)) for name in copied}
            yield frame, pd.DataFrame(cells, index=frame.index, dtype=object)

    def reading(self, columns: Iterable[str]) -> Reading:
        """What has been decided about these columns."""
        found = {name: meaning.reading for name in columns if (meaning := self._meanings.get(name))}
        first = self._sources[0]
        return Reading(
            {name: reading for name, reading in found.items() if reading},
            first.encoding,
            0 if first.has_header else len(first.names),
        )

    def expecting(self, expected: Expectation) -> "Scan":
        """The same files, as a model reads them."""
        return Scan(self._files, replace(self._options, expected=expected), self._notify)

    def split(self) -> list["Scan"]:
        """Consecutive pieces that type their columns as this scan does."""
        pieces = []
        for source in self._sources:
            for part in source.split():
                piece = copy.copy(self)
                piece.__dict__.pop("is_large", None)
                piece._sources, piece._whole = [part], self._whole
                pieces.append(piece)
        return pieces or [self]

    @lazy
    def _whole(self) -> "Scan":
        """The scan whose rows decide the types."""
        return self

    @property
    def _head_rows(self) -> int:
        return min(HEAD_ROWS, self._chunk_rows(self.columns))

    def _names(self, columns: Iterable[str] | None) -> list[str]:
        names = self.columns if columns is None else [columns] if isinstance(columns, str) else list(columns)
        for name in names:
            if name not in self._own_names:
                raise unknown("column", name, self.columns)
        return list(dict.fromkeys(names))

    def _chunk_rows(self, names: Sequence[str]) -> int:
        return max(64, CHUNK_VALUES // max(len(names), 8))

    def _tables(self, source: Source, names: Sequence[str], rows: int) -> Iterator[Any]:
        own = [self._own_names[name] for name in names]
        stored = [name for name in own if name not in self._partitions] or source.names[:1]
        for table in source.tables(stored, rows):
            for key in self._partitions.keys() & own:
                levels, value = self._partitions[key], source.file.partitions.get(key)
                code = pa.scalar(levels.index(value) if value else None, pa.int32())
                column = pa.DictionaryArray.from_arrays(
                    pa.repeat(code, len(table)), pa.array(levels, pa.string())
                )
                table = table.append_column(key, column)
            yield table.select(own).rename_columns(list(names)) if own and stored != names else table

    def _runs(self, names: Sequence[str], rows: int) -> Generator[list[Part], None, None]:
        """The uninterpreted rows, in runs of at most `rows`."""
        run: list[Part] = []
        room, number = rows, self._sources[0].rows_before + 1
        for source in self._sources:
            before = source.rows_before
            for table in self._tables(source, names, rows):
                while len(table):
                    taken, table = table.slice(0, room), table.slice(min(room, len(table)))
                    run.append(Part(taken, source, before, number))
                    before, number, room = before + len(taken), number + len(taken), room - len(taken)
                    if not room:
                        yield run
                        run, room = [], rows
        if run:
            yield run
        if number == 1:
            raise without_rows(self._sources[0].label)

    def _columns(self, names: Sequence[str]) -> Iterator[list[Part]]:
        return self._ahead(names, None)

    def _ahead(self, names: Sequence[str], rows: int | None) -> Iterator[list[Part]]:
        """The next rows are decoded while these are converted and used."""
        runs = self._runs(names, max(1, rows or self._chunk_rows(names)))
        with closing(runs), ThreadPoolExecutor(1) as reader:
            ahead = reader.submit(next, runs, None)
            while parts := ahead.result():
                ahead = reader.submit(next, runs, None)
                yield parts
        self._give_notices()

    def _first(self, names: Sequence[str]) -> list[Part]:
        with closing(self._runs(names, self._head_rows)) as runs:
            return next(runs)

    def _decide(
        self, names: Sequence[str], first: list[Part] | None = None, runs: Runs | None = None
    ) -> None:
        """From the first rows; a column that they leave in doubt is read on."""
        whole = self._whole
        if new := [name for name in names if name not in self._meanings]:
            parts = first if first and whole is self else whole._first(new)
            meanings = {name: self._meaning(Evidence.of(self._cells(parts, name))) for name in new}
            self._meanings |= meanings
            if sum(len(part.table) for part in parts) == self._head_rows:
                doubtful = [name for name, meaning in meanings.items() if not meaning.is_settled]
                self._decide_from_all(doubtful, runs if runs and whole is self else whole._columns)

    def _decide_from_all(self, names: Sequence[str], runs: Runs) -> None:
        evidence: dict[str, Evidence] = {}
        for parts in runs(names) if names else ():
            for name in names:
                found = Evidence.of(self._cells(parts, name))
                evidence[name] = evidence[name] + found if name in evidence else found
        self._meanings |= {name: self._meaning(found) for name, found in evidence.items()}

    def _meaning(self, evidence: Evidence) -> Meaning:
        if (expected := self._options.expected) is None:
            return self._interpreter.decide(evidence, None, ())
        known, spellings = (
            expected.reading.columns.get(evidence.name),
            expected.spellings.get(evidence.name, ()),
        )
        return self._interpreter.decide(evidence, known, spellings)

    def _cells(self, parts: Sequence[Part], name: str) -> Cells:
        def place(position: int) -> str:
            for part in parts:
                if position < len(part.table):
                    break
                position -= len(part.table)
            file = f" of {part.source.label}" if len(self._files) > 1 else ""
            return f"row {part.rows_before + position + 1}{file}"

        try:
            return Cells(name, joined([part.table[name] for part in parts]), place)
        except pa.ArrowException as error:
            raise InputError(
                f"The files store column {name!r} in types that do not mix. Leave it out."
            ) from error

    def _converted(self, parts: Sequence[Part], name: str) -> Any:
        cells = self._cells(parts, name)
        with cells.converting():
            return self._meanings[name].convert(cells)

    def _fits(self, parts: Sequence[Part], name: str) -> bool:
        try:
            self._converted(parts, name)
        except Unforeseen:
            return False
        return True

    def _frame(self, parts: list[Part], names: Sequence[str], is_whole: bool = False) -> pd.DataFrame:
        self._give_notices()
        columns = {}
        for name in names:
            try:
                columns[name] = self._converted(parts, name)
            except Unforeseen:
                if not is_whole:
                    raise
                self._decide_from_all([name], lambda _: [parts])
                columns[name] = self._converted(parts, name)
            if notice := self._meanings[name].notice:
                self._notify(notice)
        start = parts[0].number
        index = pd.RangeIndex(start, start + sum(len(part.table) for part in parts))
        return pd.DataFrame(columns, index=index, copy=False)

    def _give_notices(self) -> None:
        """What several files have in common is said of the first only."""
        for source in self._sources:
            while source.notices:
                message = source.notices.pop(0)
                self._notify(message, message.replace(source.label, ""))


def _as_expected(names: list[str], expected: Expectation | None) -> dict[str, str]:
    """The file's name for each column, by a model's name for it where only case or padding differs."""
    wanted = [*expected.inputs, *expected.responses] if expected else []
    absent = {folded(name): name for name in set(wanted) - set(names)}
    spellings = [folded(name) for name in names] if absent else []
    renamed = {names[spellings.index(key)]: name for key, name in absent.items() if spellings.count(key) == 1}
    return {name if name in wanted and absent else renamed.get(name, name): name for name in names}


def _first_rows(parts: list[Part], count: int) -> list[Part]:
    start = parts[0].number
    return [
        replace(part, table=part.table.slice(0, start + count - part.number))
        for part in parts
        if part.number < start + count
    ]


def _as_written(cells: Cells) -> Any:
    with cells.converting():
        return cells.text.to_numpy()
