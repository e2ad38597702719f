"""Tables whose chunks are on Dask workers. A pass sends back only summaries, which merge in a tree.

Every task is a pure function of its chunk, so Dask can repeat those of a worker that dies.
"""

import operator
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, TypeVar

import dask
import numpy as np
import pandas as pd

from betahat.core.arrays import Indices
from betahat.core.errors import InputError
from betahat.core.rows import Block, Rows, numbered
from betahat.core.threads import use_threads
from betahat.data.encoder import positional_names
from betahat.data.holdout import ClusterScan
from betahat.data.readings import Reading
from betahat.data.schema import Dropped, Selection
from betahat.data.sources import ScanSource, Source, SurveyedRows, blocks_of
from betahat.data.survey import Survey
from betahat.data.table import Table, column_names, shown, to_column, to_table

Result = TypeVar("Result")
Reader = Callable[[Any, Sequence[str]], Iterable[Table]]

FAN_IN = 8


def cluster_source(data: Any, is_hopeful: bool) -> Source:
    if isinstance(data, ClusterScan):
        return _Files(data.scan, is_hopeful)
    return _Frame(data) if hasattr(data, "columns") else _Array(data)


class _ClusterSource(Source):
    """Partitions, each of which a reader turns into one or more tables."""

    needs_census = True
    reader: Reader

    @abstractmethod
    def partitions(self, names: Sequence[str]) -> list[Any]: ...

    def head(self, names: Sequence[str]) -> Table:
        """No rows: only the kind of each column."""
        return self.first(names, lambda table: table.take(np.arange(0)))

    def first(self, names: Sequence[str], function: Callable[[Table], Result]) -> Result:
        return self._each(self.partitions(names)[:1], names, function)[0][0]

    def each(self, names: Sequence[str], function: Callable[[Table], Result]) -> list[Result]:
        results = self._each(self.partitions(names), names, function)
        self.tables_in = [len(of_partition) for of_partition in results]
        return [result for of_partition in results for result in of_partition]

    def _each(
        self, partitions: list[Any], names: Sequence[str], function: Callable[[Table], Result]
    ) -> list[list[Result]]:
        return list(dask.compute(*map(_task(_map_tables, self.reader, tuple(names), function), partitions)))

    def rows(self, selection: Selection, survey: Survey) -> Rows:
        self.dropped = sum((census.dropped for census in survey.censuses), Dropped())
        return _ClusterRows(self, selection, survey)


def _map_tables(
    reader: Reader, names: Sequence[str], function: Callable[[Table], Result], partition: Any
) -> list[Result]:
    with use_threads(1):
        return [function(table) for table in reader(partition, names)]


def _read_frame(frame: Any, names: Sequence[str]) -> Iterable[Table]:
    return [to_table(frame, names)]


def _read_files(scan: Any, names: Sequence[str]) -> Iterable[Table]:
    return ScanSource(scan, True).tables(names)


def _read_array(partition: tuple[Any, dict[str, Any], int], names: Sequence[str]) -> Iterable[Table]:
    X, beside, first = partition
    columns = dict(zip(positional_names(X.shape[1]), X.T, strict=True))
    columns |= {key: to_column(values, key) for key, values in beside.items()}
    return [Table({name: columns[name] for name in names}, pd.RangeIndex(first, first + len(X)))]


class _Frame(_ClusterSource):
    reader = staticmethod(_read_frame)

    def __init__(self, frame: Any) -> None:
        self.columns = column_names(frame.columns)
        self.frame = frame if self.columns == list(frame.columns) else frame.rename(columns=str)

    def attach(self, key: str, values: Any) -> None:
        if not hasattr(values, "to_frame") or not hasattr(values, "__dask_graph__"):
            raise InputError(f"With a Dask frame, {shown(key)} must be a column's name or a Dask series.")
        self.frame = self.frame.assign(**{key: values})

    def partitions(self, names: Sequence[str]) -> list[Any]:
        to_table(self.frame._meta, names)  # refuses an unknown name here, and not on a worker
        return list(self.frame[list(names)].to_delayed())


class _Array(_ClusterSource):
    by_name = False
    reader = staticmethod(_read_array)

    def __init__(self, array: Any) -> None:
        if array.ndim != 2:
            raise InputError(f"X must have two dimensions, not {array.ndim}.")
        self.array = (array.compute_chunk_sizes() if np.isnan(array.shape).any() else array).rechunk({1: -1})
        self.columns = list(positional_names(array.shape[1]))
        self.beside: dict[str, Any] = {}

    def attach(self, key: str, values: Any) -> None:
        import dask.array

        values = dask.array.asarray(values)
        values = values.compute_chunk_sizes() if np.isnan(values.shape).any() else values
        if values.shape != self.array.shape[:1]:
            raise InputError(
                f"{shown(key)} has shape {values.shape}, but there are {len(self.array):,} rows."
            )
        self.beside[key] = values.rechunk(self.array.chunks[:1]).to_delayed()

    def partitions(self, names: Sequence[str]) -> list[Any]:
        firsts = np.cumsum([0, *self.array.chunks[0]]).tolist()
        return [
            (block, {key: blocks[i] for key, blocks in self.beside.items()}, firsts[i])
            for i, block in enumerate(self.array.to_delayed().ravel())
        ]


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

    def partitions(self, names: Sequence[str]) -> list[Any]:
        return list(self.local.scan.split())


class _ClusterRows(SurveyedRows):
    def __init__(self, source: _ClusterSource, selection: Selection, survey: Survey) -> None:
        super().__init__(selection, survey)
        self.source = source
        ends = np.cumsum([0, *source.tables_in])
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
            run(partition, self.starts[i], self.before[i])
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
    start: int,
    before: Indices,
) -> Result:
    def blocks() -> Iterator[Block]:
        for table in reader(partition, selection.names):
            yield from blocks_of(selection.clean(table), survey)

    with use_threads(1):
        return function(numbered(blocks(), start, before))
