"""The rows of one or more files as they are stored, before any column is given a meaning."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import repeat, takewhile

import pyarrow as pa

from betahat.core.errors import InputError, warn
from betahat.core.threads import checkpoint, streamed_map
from betahat.data.sources.files.cells import RawColumn, joined
from betahat.data.sources.files.reader import FileReader, without_rows


@dataclass(frozen=True)
class FileSlice:
    """Consecutive rows of one file."""

    table: pa.Table
    reader: FileReader
    rows_before: int  # in its file
    number: int  # of its first row, among the rows of the scan


@dataclass(frozen=True)
class StoredRows:
    """Those of a scan, or of a piece of one."""

    readers: list[FileReader]
    own_names: dict[str, str]  # the files' name for each column
    partitions: dict[str, list[str]]  # the levels of the columns that only the folders' names hold
    has_several_files: bool
    noticed: set[str]  # the subjects of the notices that have been given

    def _tables(self, reader: FileReader, names: Sequence[str], rows: int) -> Iterator[pa.Table]:
        own = [self.own_names[name] for name in names]
        stored = [name for name in own if name not in self.partitions] or reader.names[:1]
        for table in reader.tables(stored, rows):
            for key in self.partitions.keys() & own:
                levels, value = self.partitions[key], reader.file.partitions.get(key)
                code = pa.scalar(levels.index(value) if value else None, pa.int32())
                codes, words = pa.repeat(code, len(table)), pa.array(levels, pa.string())
                table = table.append_column(key, pa.DictionaryArray.from_arrays(codes, words))
            yield table.select(own).rename_columns(list(names)) if own and stored != names else table

    def runs(self, names: Sequence[str], rows: int) -> Generator[list[FileSlice], None, None]:
        """The uninterpreted rows, in runs of at most `rows`."""
        run: list[FileSlice] = []
        room, number = rows, self.readers[0].rows_before + 1
        for reader in self.readers:
            before = reader.rows_before
            for table in self._tables(reader, names, rows):
                checkpoint()
                while len(table):
                    taken, table = table.slice(0, room), table.slice(min(room, len(table)))
                    run.append(FileSlice(taken, reader, before, number))
                    before, number, room = before + len(taken), number + len(taken), room - len(taken)
                    if not room:
                        yield run
                        run, room = [], rows
        if run:
            yield run
        if number == 1:
            raise without_rows(self.readers[0].label)

    def ahead(self, names: Sequence[str], rows: int) -> Iterator[list[FileSlice]]:
        """The same, with the next run decoded while this one is converted and used."""
        runs = self.runs(names, rows)
        decoded = streamed_map(lambda _: next(runs, []), repeat(None), 1)
        with closing(runs), closing(decoded):
            yield from takewhile(bool, decoded)
        self.give_notices()

    def first(self, names: Sequence[str], rows: int) -> list[FileSlice]:
        with closing(self.runs(names, rows)) as runs:
            return next(runs)

    def column(self, parts: Sequence[FileSlice], name: str) -> RawColumn:
        def place(position: int) -> str:
            for part in parts:
                if position < len(part.table):
                    break
                position -= len(part.table)
            file = f" of {part.reader.label}" if self.has_several_files else ""
            return f"row {part.rows_before + position + 1}{file}"

        try:
            return RawColumn(name, joined([part.table[name] for part in parts]), place)
        except pa.ArrowException as error:
            raise InputError(
                f"The files store column {name!r} in types that do not mix. Leave it out."
            ) from error

    def notify(self, message: str, subject: str | None = None) -> None:
        """Give each notice once."""
        subject = subject or message.partition(": ")[0]  # what follows is an example
        if subject not in self.noticed:
            self.noticed.add(subject)
            warn(message)

    def give_notices(self) -> None:
        """What several files have in common is said of the first only."""
        for reader in self.readers:
            while reader.notices:
                message = reader.notices.pop(0)
                self.notify(message, message.replace(reader.label, ""))


def first_rows(parts: list[FileSlice], count: int) -> list[FileSlice]:
    start = parts[0].number
    return [
        replace(part, table=part.table.slice(0, start + count - part.number))
        for part in parts
        if part.number < start + count
    ]
