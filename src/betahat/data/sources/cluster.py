"""Tables whose chunks are on Dask workers. A pass sends back only summaries, which merge in a tree.

Every task is a pure function of its chunk, so Dask can repeat those of a worker that dies. Every
pass must meet the rows that the survey met, in their order: see `row_order`.
"""

import operator
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any, Generic, TypeVar

import dask
import dask.array
import numpy as np
import pandas as pd

from betahat.core.arrays import Indices
from betahat.core.errors import InputError
from betahat.core.lazy import lazy
from betahat.core.threads import use_threads
from betahat.data.encoding.encoder import positional_names
from betahat.data.encoding.schema import Dropped, Selection
from betahat.data.encoding.survey import Survey
from betahat.data.readings import Reading
from betahat.data.sources import row_order
from betahat.data.sources.holdout import ClusterScan
from betahat.data.sources.row_order import UNPAIRED, Collection, Partition
from betahat.data.sources.source import ScanSource, Source, SurveyedRows, blocks_of
from betahat.data.table import Table, column_names, shown, to_column, to_table
from betahat.sample.rows import Block, Rows, numbered

Result = TypeVar("Result")
Reader = Callable[[Any, Sequence[str]], Iterable[Table]]

FAN_IN = 8
CHANGED = (
    "The Dask data gave other rows, or another order, when they were computed again, so the folds would "
    "overlap. Call .persist() on them first, or write them to files and read those."
)
UNORDERED = (
    "The rows of the Dask data have no fixed order, as after a merge, a shuffle, a sort with ties or a "
    "random step, so an array of results could not be paired with them. Fix the order with "
    "`data = data.persist()`, or keep each result in its row with "
    "`data.map_partitions(lambda rows: rows.assign(prediction=model.predict(rows)))`."
)


def cluster_source(data: Any, is_hopeful: bool) -> Source:
    if isinstance(data, ClusterScan):
        return _Files(data.scan, is_hopeful)
    return _Frame(data) if hasattr(data, "columns") else _Array(data)


@dataclass(frozen=True)
class _Pass(Generic[Result]):
    results: list[Result]  # one a table
    n_tables: list[int]  # in each partition
    fingerprints: list[int]  # of each partition


class _ClusterSource(Source):
    """Partitions, each of which a reader turns into one or more tables."""

    needs_census = True
    reader: Reader
    last_pass: _Pass[Any]

    @abstractmethod
    def partitions(self, names: Sequence[str]) -> list[Partition]:
        """They hold at least these columns, and give the same rows whenever they are computed."""

    def head(self, names: Sequence[str]) -> Table:
        """No rows: only the kind of each column."""
        return self.first(names, lambda table: table.take(np.arange(0)))

    def first(self, names: Sequence[str], function: Callable[[Table], Result]) -> Result:
        return self._each(self.partitions(names)[:1], names, function).results[0]

    def each(self, names: Sequence[str], function: Callable[[Table], Result]) -> list[Result]:
        self.last_pass = self._each(self.partitions(names), names, function)
        return self.last_pass.results

    def _each(
        self, partitions: list[Partition], names: Sequence[str], function: Callable[[Table], Result]
    ) -> _Pass[Result]:
        tasks = map(_task(_map_tables, self.reader, tuple(names), function), partitions)
        results, fingerprints = zip(*dask.compute(*tasks), strict=True)
        return _Pass(list(chain.from_iterable(results)), list(map(len, results)), list(fingerprints))

    def _in_order(
        self,
        data: Collection,
        partitions: list[Partition],
        names: Sequence[str],
        function: Callable[[Table], Result],
    ) -> list[Result]:
        found = self._each(partitions, names, function)
        if not row_order.has_fixed_order(data, found.fingerprints):
            raise InputError(UNORDERED)
        return found.results

    def rows(self, selection: Selection, survey: Survey) -> Rows:
        self.dropped = sum((census.dropped for census in survey.censuses), Dropped())
        return _ClusterRows(self, selection, survey)


def _map_tables(
    reader: Reader, names: Sequence[str], function: Callable[[Table], Result], partition: Any
) -> tuple[list[Result], int]:
    with use_threads(1):
        return [function(table) for table in reader(partition, names)], row_order.fingerprint(partition)


def _read_frame(frame: Any, names: Sequence[str]) -> Iterable[Table]:
    return [to_table(frame, names)]


def _by_label(rows: Any) -> Any:
    return rows.sort_index(kind="stable")


def _read_files(scan: Any, names: Sequence[str]) -> Iterable[Table]:
    return ScanSource(scan, True).tables(names)


def _read_array(keys: Sequence[str], partition: Sequence[Any], names: Sequence[str]) -> Iterable[Table]:
    first, X, *beside = partition
    if any(len(values) != len(X) for values in beside):
        raise InputError(UNPAIRED)
    columns = dict(zip(positional_names(X.shape[1]), X.T, strict=True))
    columns |= {key: to_column(values, key) for key, values in zip(keys, beside, strict=True)}
    return [Table({name: columns[name] for name in names}, pd.RangeIndex(first, first + len(X)))]


class _Frame(_ClusterSource):
    reader = staticmethod(_read_frame)

    def __init__(self, frame: Any) -> None:
        self.columns = column_names(frame.columns)
        self.frame = frame if self.columns == list(frame.columns) else frame.rename(columns=str)
        self._examined: set[str] = set()
        self._pinned: list[Partition] | None = None

    def attach(self, key: str, values: Any) -> None:
        if not hasattr(values, "to_frame") or not hasattr(values, "__dask_graph__"):
            raise InputError(f"With a Dask frame, {shown(key)} must be a column's name or a Dask series.")
        joined = self.frame.assign(**{key: values})
        if row_order.joins_by_label(joined):
            # A merge numbers its rows as they come, so its labels stand for other rows each time.
            row_order.check_pairable(*(side.map_partitions(_by_label) for side in (self.frame, values)))
        self.frame = joined

    def _only(self, names: Sequence[str]) -> Collection:
        to_table(self.frame._meta, names)  # refuses an unknown name here, and not on a worker
        wanted = set(names)  # in the frame's own order, since Dask fails to reorder after `categorize`
        return self.frame[[name for name in self.frame.columns if name in wanted]]

    def partitions(self, names: Sequence[str]) -> list[Partition]:
        if not self._examined.issuperset(names):
            frame, self._examined = self._only(names), set(names)
            self._pinned = (
                row_order.pinned(row_order.partitions_of(frame)) if row_order.varies(frame) else None
            )
        return self._pinned or row_order.partitions_of(self._only(names))

    def in_order(self, names: Sequence[str], function: Callable[[Table], Result]) -> list[Result]:
        frame = self._only(names)
        return self._in_order(frame, row_order.partitions_of(frame), names, function)


class _Array(_ClusterSource):
    by_name = False

    def __init__(self, array: Any) -> None:
        if array.ndim != 2:
            raise InputError(f"X must have two dimensions, not {array.ndim}.")
        self.array = (array.compute_chunk_sizes() if np.isnan(array.shape).any() else array).rechunk({1: -1})
        self.columns = list(positional_names(array.shape[1]))
        self.beside: dict[str, Collection] = {}
        self.reader = partial(_read_array, ())

    def attach(self, key: str, values: Any) -> None:
        values = dask.array.asarray(values)
        values = values.compute_chunk_sizes() if np.isnan(values.shape).any() else values
        if values.shape != self.array.shape[:1]:
            raise InputError(
                f"{shown(key)} has shape {values.shape}, but there are {len(self.array):,} rows."
            )
        self.beside[key] = values.rechunk(self.array.chunks[:1])
        self.reader = partial(_read_array, tuple(self.beside))

    def _joined(self) -> list[Partition]:
        """The number of each partition's first row, and its piece of each array."""
        firsts = np.cumsum([0, *self.array.chunks[0][:-1]]).tolist()
        pieces = map(row_order.partitions_of, [self.array, *self.beside.values()])
        return [dask.delayed(list(joined)) for joined in zip(firsts, *pieces, strict=True)]

    @lazy
    def _partitions(self) -> list[Partition]:
        """Arrays are paired by position, which holds if they come out of one shuffle or have fixed orders."""
        arrays, partitions = [self.array, *self.beside.values()], self._joined()
        own, *others = map(row_order.disk_shuffles, arrays)
        if any(shuffles != own for shuffles in others):
            row_order.check_pairable(*arrays)
        elif not own:
            if not row_order.is_random(partitions):
                return partitions
            if others:
                raise InputError(UNPAIRED)
        return row_order.pinned(partitions)

    def partitions(self, names: Sequence[str]) -> list[Partition]:
        return self._partitions

    def in_order(self, names: Sequence[str], function: Callable[[Table], Result]) -> list[Result]:
        return self._in_order(self.array, self._joined(), names, function)


class _Files(_ClusterSource):
    is_from_files = True
    reader = staticmethod(_read_files)

    def __init__(self, scan: Any, is_hopeful: bool) -> None:
        self.local, self.columns = ScanSource(scan, is_hopeful), list(scan.columns)

    def reading(self, names: Sequence[str]) -> Reading:
        return self.local.reading(names)

    def head(self, names: Sequence[str]) -> Table:
        return self.local.head(names)

    def first(self, names: Sequence[str], function: Callable[[Table], Result]) -> Result:
        return self.local.first(names, function)

    def partitions(self, names: Sequence[str]) -> list[Partition]:
        return list(self.local.scan.split())


class _ClusterRows(SurveyedRows):
    def __init__(self, source: _ClusterSource, selection: Selection, survey: Survey) -> None:
        super().__init__(selection, survey)
        self.source, self.fingerprints = source, source.last_pass.fingerprints  # the census came last
        ends = np.cumsum([0, *source.last_pass.n_tables])
        self.starts = np.cumsum([0, *(census.n_rows for census in survey.censuses)])[ends].tolist()
        self.before = np.vstack([0 * self.class_counts, survey.class_counts().cumsum(axis=0)])[ends]

    @property
    def n_rows(self) -> int:
        return int(self.starts[-1])

    def reduce(
        self, function: Callable[[Iterable[Block]], Result], merge: Callable[[list[Result]], Result]
    ) -> Result:
        survey = Survey(self.survey.schema, self.survey.groups, [])
        run = _task(_run_partition, self.source.reader, self.selection, survey, function)
        tasks = [
            run(partition, self.fingerprints[i], self.starts[i], self.before[i])
            for i, partition in enumerate(self.source.partitions(self.selection.names))
            if self.starts[i + 1] > self.starts[i]
        ]
        while len(tasks) > 1:
            tasks = [
                dask.delayed(merge)(tasks[first : first + FAN_IN]) for first in range(0, len(tasks), FAN_IN)
            ]
        return tasks[0].compute()  # type: ignore[no-any-return]


def _task(function: Callable[..., Any], *shared: Any) -> Callable[..., Any]:
    """A maker of tasks whose first arguments go to each worker once, and not with every task."""
    held = dask.delayed(partial(function, *shared), traverse=False)
    return lambda *arguments: dask.delayed(operator.call)(held, *arguments)


def _run_partition(
    reader: Reader,
    selection: Selection,
    survey: Survey,
    function: Callable[[Iterable[Block]], Result],
    partition: Any,
    fingerprint: int,
    start: int,
    before: Indices,
) -> Result:
    if row_order.fingerprint(partition) != fingerprint:
        raise InputError(CHANGED)

    def blocks() -> Iterator[Block]:
        for table in reader(partition, selection.names):
            yield from blocks_of(selection.clean(table), survey)

    with use_threads(1):
        return function(numbered(blocks(), start, before))
