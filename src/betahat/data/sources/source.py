"""Where a table is kept: in memory, or in files that are read a chunk at a time."""

import sys
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from betahat.core.arrays import ALL, Indices, Mask, Matrix, slices
from betahat.core.errors import InputError, Unforeseen
from betahat.core.threads import checkpoint, listener, thread_pool, workers
from betahat.data.encoding.encoder import Encoder
from betahat.data.encoding.filling import Means
from betahat.data.encoding.schema import Dropped, Selection
from betahat.data.encoding.survey import Survey, no_rows
from betahat.data.limits import MOST_EXPANDED_VALUES
from betahat.data.readings import Reading
from betahat.data.sources.holdout import ClusterScan, LoadedScan, is_scan
from betahat.data.table import Table, column_names, in_memory, is_frame, shown, to_column, to_table
from betahat.sample.folds import RUN
from betahat.sample.rows import BLOCK_VALUES, Block, MemoryRows, Rows, numbered

Result = TypeVar("Result")


class Source(ABC):
    columns: list[str]
    by_name = True
    needs_census = False  # whether its chunks must be counted before any pass
    is_from_files = False  # then the reader has decided what its text means
    is_hopeful = False  # whether its first rows are trusted to show what the rest hold
    dropped = Dropped()  # known once the rows have been read
    means: dict[str, float] | None = None  # likewise, where the survey could do without them
    kept: Mask | None = None

    def attach(self, key: str, values: Any) -> None:
        """Add a column that was passed beside the table."""
        raise InputError(f"With data in files, {shown(key)} must be the name of a column.")

    def reading(self, names: Sequence[str]) -> Reading:
        """How these columns were read, if they came from files."""
        return Reading()

    @abstractmethod
    def head(self, names: Sequence[str]) -> Table:
        """The first rows, enough to tell what kind each column is."""

    def first(self, names: Sequence[str], function: Callable[[Table], Result]) -> Result:
        """A result for the first rows."""
        return function(self.head(names))

    @abstractmethod
    def each(self, names: Sequence[str], function: Callable[[Table], Result]) -> list[Result]:
        """A result for each chunk, in order."""

    def in_order(self, names: Sequence[str], function: Callable[[Table], Result]) -> list[Result]:
        """The same, for results that the user will pair with the rows by position."""
        return self.each(names, function)

    @abstractmethod
    def rows(self, selection: Selection, survey: Survey) -> Rows: ...


def source_of(data: Any, is_hopeful: bool = False) -> Source | None:
    """None for an array."""
    if isinstance(data, np.ndarray):
        return None
    if isinstance(data, LoadedScan):
        return FrameSource(data.frame, data.reading)
    if isinstance(data, pd.Series):
        return FrameSource(data.to_frame())
    if is_frame(data := in_memory(data)):
        return FrameSource(data)
    if hasattr(data, "__dask_graph__") or isinstance(data, ClusterScan):
        from betahat.data.sources.cluster import cluster_source

        return cluster_source(data, is_hopeful)
    return ScanSource(data, is_hopeful) if is_scan(data) else None


def blocks_of(table: Table, survey: Survey) -> Iterator[Block]:
    """Encode a chunk of kept rows, a block at a time."""
    encoder = survey.schema.encoder
    for rows in slices(len(table), max(256, BLOCK_VALUES // (encoder.n_columns + 1))) if len(table) else []:
        piece = table.take(rows)
        yield survey.schema.block(piece, encoder.encode(piece), survey.groups)


@dataclass(frozen=True)
class Expansion:
    """A table that is encoded only a slice of rows at a time."""

    encoder: Encoder
    table: Table
    kept: Indices | None = None

    def __getitem__(self, rows: slice) -> Matrix:
        count = len(range(len(self.table if self.kept is None else self.kept))[rows])
        if count * self.encoder.n_columns > MOST_EXPANDED_VALUES:
            raise InputError(
                f"This method needs all {count:,} rows by {self.encoder.n_columns:,} columns as one matrix, "
                "which is over the limit of 8 GB. Use fewer rows, or drop factors with many levels."
            )
        whole = self.kept is None and rows == ALL
        return self.encoder.encode(
            self.table if whole else self.table.take(rows if self.kept is None else self.kept[rows])
        )


class FrameSource(Source):
    def __init__(self, frame: Any, reading: Reading | None = None, by_name: bool = True) -> None:
        self.frame, self.columns, self.by_name = frame, column_names(frame.columns), by_name
        self._reading = reading or Reading()
        self._converted: dict[str, Any] = {}
        self._tables: dict[tuple[str, ...], Table] = {}

    def reading(self, names: Sequence[str]) -> Reading:
        known = self._reading.columns
        return replace(
            self._reading, columns={name: known[name] for name in names if name in known} if known else {}
        )

    def attach(self, key: str, values: Any) -> None:
        column = to_column(values, key)
        if column.shape != (len(self.frame),):
            raise InputError(
                f"{shown(key)} has shape {column.shape}, but there are {len(self.frame):,} rows."
            )
        self._converted[key] = column

    def head(self, names: Sequence[str]) -> Table:
        if (key := tuple(names)) not in self._tables:
            table = to_table(self.frame, [name for name in names if name not in self._converted])
            self._converted |= table.columns
            self._tables[key] = Table({name: self._converted[name] for name in names}, table.labels)
        return self._tables[key]

    def each(self, names: Sequence[str], function: Callable[[Table], Result]) -> list[Result]:
        return [function(self.head(names))]

    def rows(self, selection: Selection, survey: Survey) -> Rows:
        table, schema = self.head(selection.names), survey.schema
        self.kept = selection.kept(table)
        self.dropped = selection.dropped(table)
        beside = {
            name
            for variable in [*schema.responses, survey.groups]
            if variable
            for name in variable.factor.inputs
        }
        rest = table if self.kept is None else table.take(self.kept, beside | {selection.weights or ""})
        if not len(rest):
            raise no_rows(self.dropped.n_rows, table)
        X = Expansion(schema.encoder, table, None if self.kept is None else self.kept.nonzero()[0])
        n_groups = len(survey.groups.levels or ()) if survey.groups else 0
        return MemoryRows(schema.encoder, schema.block(rest, X, survey.groups), len(schema.classes), n_groups)


class ScanSource(Source):
    is_from_files = True

    def __init__(self, scan: Any, is_hopeful: bool) -> None:
        self.scan, self.columns, self.is_hopeful = scan, list(scan.columns), is_hopeful
        self._heads: dict[tuple[str, ...], Table] = {}

    def reading(self, names: Sequence[str]) -> Reading:
        return self.scan.reading(names)  # type: ignore[no-any-return]

    def head(self, names: Sequence[str]) -> Table:
        if (key := tuple(names)) not in self._heads:
            if not self.is_hopeful:
                self.scan.settle(names)
            self._heads[key] = to_table(self.scan.head(names), names)
        return self._heads[key]

    def tables(self, names: Sequence[str]) -> Iterator[Table]:
        report, done = listener.get(), 0
        for frame in self.scan.stream(names):
            checkpoint()
            yield to_table(frame, names)
            done += len(frame)
            if report:
                report("Reading rows", done, 0)

    def each(self, names: Sequence[str], function: Callable[[Table], Result]) -> list[Result]:
        return [function(table) for table in self.tables(names)]

    def rows(self, selection: Selection, survey: Survey) -> Rows:
        return StreamedRows(self, selection, survey)


class SurveyedRows(Rows):
    """Rows that are not in memory, and so are known only by their survey."""

    def __init__(self, selection: Selection, survey: Survey) -> None:
        n_groups = len(survey.groups.levels or ()) if survey.groups else 0
        super().__init__(survey.schema.encoder, survey.class_counts().sum(axis=0), n_groups)
        self.selection, self.survey, self.is_weighted = selection, survey, selection.weights is not None


class StreamedRows(SurveyedRows):
    """Each pass reads the files again, and holds a few chunks at a time."""

    def __init__(self, source: ScanSource, selection: Selection, survey: Survey) -> None:
        super().__init__(selection, survey)
        self.source = source
        self._count = sum(census.n_rows for census in survey.censuses) if survey.censuses else None
        self._at_least = len(selection.clean(source.head(selection.names), set()))

    def _tables(self) -> Iterator[Table]:
        count, dropped, selection, sums = 0, Dropped(), self.selection, []
        # Where the survey took no census, it hoped for no gaps, and left the means to this pass.
        averaged = [] if self.survey.censuses else list(self.survey.schema.encoder.means or ())
        for table in self.source.tables(selection.names):
            kept = selection.clean(table)
            if kept.gaps and not self.survey.censuses:
                raise Unforeseen("The rows have gaps, and their first did not.")
            if averaged and self.source.means is None:
                sums.append(Means.of(kept, averaged, selection.row_weights(kept, None)))
            count, dropped = count + len(kept), dropped + selection.dropped(table)
            self._at_least = max(self._at_least, count)
            yield kept
        if not count:
            raise no_rows(dropped.n_rows, self.source.head(selection.names))
        self._count, self.source.dropped = count, dropped
        if sums:
            self.source.means = sum(sums[1:], sums[0]).by_name(averaged)

    @property
    def n_rows(self) -> int:
        return self.count_up_to(sys.maxsize)

    def count_up_to(self, limit: int) -> int:
        if self._count is None and self._at_least < limit:
            any(self._at_least >= max(limit, RUN) for _ in self._tables())
        return min(limit, self._at_least if self._count is None else self._count)

    def reduce(
        self, function: Callable[[Iterable[Block]], Result], merge: Callable[[list[Result]], Result]
    ) -> Result:
        blocks = (block for table in self._tables() for block in blocks_of(table, self.survey))
        results: list[Result] = []
        running: deque[Future[Result]] = deque()
        with thread_pool(workers()) as pool:
            for block in numbered(blocks, 0, 0 * self.class_counts):
                running.append(pool.submit(function, [block]))
                if len(running) > workers():
                    results.append(running.popleft().result())
                if len(results) == 8:
                    results = [merge(results)]
            return merge([*results, *(future.result() for future in running)])
