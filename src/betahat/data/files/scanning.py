"""A replayable table in one or more files."""

import codecs
import copy
from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import pandas as pd
from pyarrow import ArrowException

from betahat.core.errors import InputError, check_choice, unknown, warn
from betahat.core.lazy import lazy
from betahat.data.files.cells import Cells, joined
from betahat.data.files.levels import Levels
from betahat.data.files.meaning import Guess, Interpreter, Kind
from betahat.data.files.numbers import Numbers
from betahat.data.files.opening import Location, open_sources
from betahat.data.files.source import Options, Source, without_rows

HEAD_ROWS = 4096
CHUNK_VALUES = 2**21
LARGE_BYTES = 200 * 2**20
SEPARATOR_NAMES = {r"\t": "\t", "tab": "\t", "space": " "}


def scan(
    source: Location | Iterable[Location],
    *,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    skip: int | None = None,
    sheet: str | int | None = None,
    date_format: str | None = None,
    text: Iterable[str] = (),
    missing: Iterable[str] = (),
    keep_case: bool = False,
) -> "Scan":
    """Open delimited text, Parquet or a workbook, to be read whole or in chunks.

    Parameters
    ----------
    source
        A local path, a glob, a list of them, or "-" for standard input.
    separator, decimal, encoding
        The character between values, the decimal mark and the text encoding. Detected by default.
    skip
        The number of lines above the column names. Detected by default.
    sheet
        The name of a workbook's sheet, or its position from 1. By default, the first that has cells.
    date_format
        A `strptime` format, for dates that are ambiguous or unusual.
    text
        Columns to read as categories whatever they look like. Names that the file lacks are ignored.
    missing
        Further markers of missing values.
    keep_case
        Keep apart levels that differ only in case.
    """
    if separator is not None:
        separator = SEPARATOR_NAMES.get(separator, separator)
        if len(separator) != 1 or not separator.isascii() or separator in '"\r\n\0':
            raise InputError(f"separator must be one ASCII character, 'tab' or 'space', not {separator!r}.")
    if decimal is not None:
        check_choice("decimal", decimal, (".", ","))
    if skip is not None and (not isinstance(skip, int) or skip < 0):
        raise InputError(f"skip must be a number of lines, not {skip!r}.")
    try:
        "".encode(codecs.lookup(encoding or "utf-8").name)
    except LookupError:
        raise unknown("encoding", encoding, ["utf-8", "utf-16", "cp1252", "latin-1"]) from None
    try:
        pd.to_datetime(["2000"], format=date_format, errors="coerce")
    except Exception as error:
        raise InputError(f"date_format must be a format such as '%d/%m/%Y', not {date_format!r}.") from error
    options = Options(
        separator, decimal, encoding, skip, sheet, date_format, _words(text), _words(missing), keep_case
    )
    return Scan(open_sources(source, options), options)


def _words(given: Iterable[object]) -> frozenset[str]:
    return frozenset([given] if isinstance(given, str) else map(str, given))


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


class Scan:
    """A table in files, made by `scan`. It is picklable and holds nothing open between calls.

    Frames have float64 for numbers, datetime64 for times and text for categories, and are indexed by
    the number of the data row, from 1. A column is interpreted only when it is asked for.
    """

    def __init__(self, sources: list[Source], options: Options) -> None:
        self.columns = list(sources[0].names)
        self._sources = sources
        self._has_many_files = len(sources) > 1
        self._kinds: dict[str, Kind] = {}
        self._notify = Notices()
        marks = {source.decimal for source in sources} - {None}
        if len(marks) > 1 and not options.decimal:
            point, comma = (next(source for source in sources if source.decimal == mark) for mark in ".,")
            raise InputError(
                f"{comma.label} has decimal commas and {point.label} does not. Save the files alike, "
                "or give the mark with --decimal."
            )
        self._interpreter = Interpreter(options, options.decimal or next(iter(marks), None), self._notify)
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
        """The first few thousand rows, typed as `chunks` types them."""
        names = self._names(columns)
        parts = self._first(names)
        return self._frame(parts, self._settle(names, parts)).copy()

    def read(self, columns: Iterable[str] | None = None) -> pd.DataFrame:
        """Every row, typed from all the rows. Text comes as Categorical."""
        names = self._names(columns)
        parts = [part for run in self._runs(names, self._chunk_rows(names)) for part in run]
        kinds = {name: self._guess(parts, name).kind for name in names}
        frame = self._frame(parts, kinds).copy()
        for name, kind in kinds.items():
            if isinstance(kind, Levels):
                frame[name] = frame[name].astype("category")
        return frame

    def chunks(self, columns: Iterable[str] | None = None, rows: int | None = None) -> Iterator[pd.DataFrame]:
        """Every row in order, `rows` at a time, with the same dtypes throughout. Do not write to them."""
        names = self._names(columns)
        kinds = self._settle(names)
        runs = self._runs(names, max(1, rows or self._chunk_rows(names)))
        # The next rows are decoded while these are converted and used.
        with closing(runs), ThreadPoolExecutor(1) as reader:
            ahead = reader.submit(next, runs, None)
            while parts := ahead.result():
                ahead = reader.submit(next, runs, None)
                yield self._frame(parts, kinds)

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
        """The scan whose first rows decide the types."""
        return self

    def _names(self, columns: Iterable[str] | None) -> list[str]:
        names = self.columns if columns is None else [columns] if isinstance(columns, str) else list(columns)
        known = set(self.columns)
        for name in names:
            if name not in known:
                raise unknown("column", name, self.columns)
        return list(dict.fromkeys(names))

    def _chunk_rows(self, names: Sequence[str]) -> int:
        return max(64, CHUNK_VALUES // max(len(names), 8))

    def _runs(self, names: Sequence[str], rows: int) -> Generator[list[Part], None, None]:
        """The uninterpreted rows, in runs of at most `rows`."""
        run: list[Part] = []
        room, number = rows, self._sources[0].rows_before + 1
        for source in self._sources:
            before = source.rows_before
            for table in source.tables(names or self.columns[:1], rows):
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

    def _first(self, names: Sequence[str]) -> list[Part]:
        with closing(self._runs(names, min(HEAD_ROWS, self._chunk_rows(self.columns)))) as runs:
            return next(runs)

    def _settle(self, names: Sequence[str], first: list[Part] | None = None) -> dict[str, Kind]:
        """The kinds that the first rows show; a column that is empty or ambiguous there is read on."""
        whole = self._whole
        if new := [name for name in names if name not in self._kinds]:
            parts = first if first and whole is self else whole._first(new)
            for name in new:
                guess = self._guess(parts, name)
                if not guess.is_settled:
                    for run in whole._runs([name], 2**16):
                        later = self._guess(run, name)
                        if later.is_settled or not isinstance(later.kind, Numbers):
                            guess = later
                        if guess.is_settled:
                            break
                self._kinds[name] = guess.kind
        return {name: self._kinds[name] for name in names}

    def _guess(self, parts: Sequence[Part], name: str) -> Guess:
        return self._cells(parts, name).apply(self._interpreter.guess)

    def _cells(self, parts: Sequence[Part], name: str) -> Cells:
        def place(position: int) -> str:
            for part in parts:
                if position < len(part.table):
                    break
                position -= len(part.table)
            file = f" of {part.source.label}" if self._has_many_files else ""
            return f"row {part.rows_before + position + 1}{file}"

        try:
            return Cells(name, joined([part.table[name] for part in parts]), place)
        except ArrowException as error:
            raise InputError(
                f"The files store column {name!r} in types that do not mix. Leave it out with --drop."
            ) from error

    def _frame(self, parts: Sequence[Part], kinds: dict[str, Kind]) -> pd.DataFrame:
        self._give_notices()
        columns = {name: self._cells(parts, name).apply(kind.convert) for name, kind in kinds.items()}
        start = parts[0].number
        index = pd.RangeIndex(start, start + sum(len(part.table) for part in parts))
        return pd.DataFrame(columns, index=index, copy=False)

    def _give_notices(self) -> None:
        """What several files have in common is said of the first only."""
        for source in self._sources:
            while source.notices:
                message = source.notices.pop(0)
                self._notify(message, message.replace(source.label, ""))
