"""Tables whose chunks are on Dask workers. A pass sends back only summaries, which merge in a tree.

Every task is a pure function of its chunk, so Dask can repeat those of a worker that dies. Every
pass must meet the rows that the survey met, in their order: see `row_order`.
"""

import operator
from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any, TypeAlias

import cloudpickle
import dask
import dask.array
import numpy as np
import pandas as pd
from dask.dataframe.utils import make_meta
from dask.delayed import Delayed

from betahat.core.arrays import Indices
from betahat.core.errors import InputError
from betahat.core.lazy import lazy
from betahat.core.threads import use_threads
from betahat.data import row_order
from betahat.data.chunks import evenly_spaced
from betahat.data.encoding.encoder import positional
from betahat.data.encoding.schema import Dropped
from betahat.data.encoding.survey import Survey
from betahat.data.row_order import UNPAIRED, Collection, partitions_of
from betahat.data.sources.base import Source, SurveyedRows
from betahat.data.sources.scans import Scanned
from betahat.data.sources.streams import ScanSource
from betahat.data.table import Given, Table, check_length, column_names, is_dask, shown, to_column, to_table
from betahat.sample.rows import Block, Result, Rows, numbered

Partition: TypeAlias = "Delayed | Scanned"
Reader = Callable[[Any, Sequence[str]], Iterable[Table]]  # from a computed partition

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


class _ClusterSource(Source):
    """Partitions, each of which a reader turns into one or more tables."""

    needs_census = True
    reader: Reader
    n_tables: list[int]  # in each partition, as the last whole pass found them
    fingerprints: list[int]  # likewise

    @abstractmethod
    def partitions(self, names: Sequence[str]) -> list[Partition]:
        """They hold at least these columns, and give the same rows whenever they are computed."""

    def head(self, names: Sequence[str]) -> Table:
        """No rows: only the kind of each column."""
        return self.first(names, lambda table: table.take(np.arange(0)))

    def first(self, names: Sequence[str], function: Callable[[Table], Result]) -> Result:
        results: list[Result] = self._mapping(names, function)(self.partitions(names)[0]).compute()[0]
        return results[0]

    def each(self, names: Sequence[str], function: Callable[[Table], Result]) -> list[Result]:
        return self._each(self.partitions(names), names, function)

    def _each(
        self, partitions: list[Partition], names: Sequence[str], function: Callable[[Table], Result]
    ) -> list[Result]:
        tasks = map(self._mapping(names, function), partitions)
        results, fingerprints = zip(*dask.compute(*tasks), strict=True)
        self.n_tables, self.fingerprints = list(map(len, results)), list(fingerprints)
        return list(chain.from_iterable(results))

    def spaced(self, names: Sequence[str], function: Callable[[Table], Result], most: int) -> list[Result]:
        found = dask.compute(
            *map(self._mapping(names, function), evenly_spaced(self._any_partitions(names), most))
        )
        return [result for results, _ in found for result in results]

    def _any_partitions(self, names: Sequence[str]) -> list[Partition]:
        """They need not give the same rows again."""
        return self.partitions(names)

    def _mapping(self, names: Sequence[str], function: Callable[[Table], Result]) -> Callable[..., Delayed]:
        reader = self.reader  # the task must not hold the source, and with it all the data

        def results(partition: object) -> tuple[list[Result], int]:
            return [function(table) for table in reader(partition, names)], row_order.fingerprint(partition)

        return _task(results)

    def _in_order(self, data: Collection, results: list[Result]) -> list[Result]:
        """Those of the pass just made over the data."""
        if not row_order.has_fixed_order(data, self.fingerprints):
            raise InputError(UNORDERED)
        return results

    def rows(self, survey: Survey) -> Rows:
        self.dropped = sum((census.dropped for census in survey.censuses), Dropped())
        return _ClusterRows(self, survey)


def _read_frame(frame: pd.DataFrame, names: Sequence[str]) -> Iterable[Table]:
    return [to_table(frame, names)]


def _by_label(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.sort_index(kind="stable")


def _read_files(scan: Scanned, names: Sequence[str]) -> Iterable[Table]:
    return ScanSource(scan, True).tables(names)


def _read_array(keys: Sequence[str], partition: Sequence[Any], names: Sequence[str]) -> Iterable[Table]:
    first, X, *beside = partition
    if any(len(values) != len(X) for values in beside):
        raise InputError(UNPAIRED)
    columns = dict(zip(positional(X.shape[1]).names, X.T, strict=True))
    columns |= {key: to_column(values, key) for key, values in zip(keys, beside, strict=True)}
    return [Table({name: columns[name] for name in names}, pd.RangeIndex(first, first + len(X)))]


class DaskFrame(_ClusterSource):
    reader = staticmethod(_read_frame)

    def __init__(self, frame: Collection) -> None:
        self.columns = column_names(frame.columns)
        self.frame = frame if self.columns == list(frame.columns) else frame.rename(columns=str)
        self._examined: set[str] = set()
        self._pinned: list[Partition] | None = None

    def attach(self, key: str, values: Given) -> None:
        if not hasattr(values, "to_frame") or not is_dask(values):
            raise InputError(f"With a Dask frame, {shown(key)} must be a column's name or a Dask series.")
        joined = self.frame.assign(**{key: values})
        if row_order.joins_by_label(joined):
            # A merge numbers its rows as they come, so its labels stand for other rows each time.
            row_order.check_pairable(*(side.map_partitions(_by_label) for side in (self.frame, values)))
        self.frame = joined

    def _only(self, names: Sequence[str]) -> Collection:
        to_table(make_meta(self.frame), names)  # refuses an unknown name here, and not on a worker
        wanted = set(names)  # in the frame's own order, since Dask fails to reorder after `categorize`
        return self.frame[[name for name in self.frame.columns if name in wanted]]

    def partitions(self, names: Sequence[str]) -> list[Partition]:
        if not self._examined.issuperset(names):
            frame, self._examined = self._only(names), set(names)
            self._pinned = row_order.pinned(partitions_of(frame)) if row_order.varies(frame) else None
        return self._pinned or partitions_of(self._only(names))

    def _any_partitions(self, names: Sequence[str]) -> list[Partition]:
        return partitions_of(self._only(names))

    def in_order(self, names: Sequence[str], function: Callable[[Table], Result]) -> list[Result]:
        frame = self._only(names)
        return self._in_order(frame, self._each(partitions_of(frame), names, function))


class DaskArray(_ClusterSource):
    by_name = False

    def __init__(self, array: Collection) -> None:
        if array.ndim != 2:
            raise InputError(f"X must have two dimensions, not {array.ndim}.")
        self.array = (array.compute_chunk_sizes() if np.isnan(array.shape).any() else array).rechunk({1: -1})
        self.columns = list(positional(array.shape[1]).names)
        self.beside: dict[str, Collection] = {}
        self.reader = partial(_read_array, ())

    def attach(self, key: str, values: Given) -> None:
        values = dask.array.asarray(values)
        values = values.compute_chunk_sizes() if np.isnan(values.shape).any() else values
        check_length(key, values.shape, len(self.array))
        self.beside[key] = values.rechunk(self.array.chunks[:1])
        self.reader = partial(_read_array, tuple(self.beside))

    def _joined(self) -> list[Partition]:
        """The number of each partition's first row, and its piece of each array."""
        firsts = np.cumsum([0, *self.array.chunks[0][:-1]]).tolist()
        pieces = map(partitions_of, [self.array, *self.beside.values()])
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
        return self._in_order(self.array, self._each(self._joined(), names, function))


class ClusterFiles(_ClusterSource, ScanSource):
    """The first rows are read here, and the rest on the workers."""

    reader = staticmethod(_read_files)
    head, first, spaced = ScanSource.head, ScanSource.first, ScanSource.spaced

    def partitions(self, names: Sequence[str]) -> list[Partition]:
        return list(self.scan.split())


class _ClusterRows(SurveyedRows):
    def __init__(self, source: _ClusterSource, survey: Survey) -> None:
        super().__init__(survey)
        self.source, self.fingerprints = source, source.fingerprints  # the census came last
        ends = np.cumsum([0, *source.n_tables])
        self.starts = np.cumsum([0, *(census.n_rows for census in survey.censuses)])[ends].tolist()
        self.before = np.vstack([0 * self.class_counts, survey.class_counts().cumsum(axis=0)])[ends]

    @property
    def n_rows(self) -> int:
        return int(self.starts[-1])

    def reduce(
        self, function: Callable[[Iterable[Block]], Result], merge: Callable[[list[Result]], Result]
    ) -> Result:
        reader, survey = self.source.reader, replace(self.survey, censuses=[])  # all that a worker needs

        @_task
        def run(partition: object, fingerprint: int, start: int, before: Indices) -> Result:
            if row_order.fingerprint(partition) != fingerprint:
                raise InputError(CHANGED)
            tables = map(survey.selection.clean, reader(partition, survey.selection.names))
            return function(numbered(chain.from_iterable(map(survey.blocks, tables)), start, before))

        tasks = [
            run(partition, self.fingerprints[i], self.starts[i], self.before[i])
            for i, partition in enumerate(self.source.partitions(survey.selection.names))
            if self.starts[i + 1] > self.starts[i]
        ]
        while len(tasks) > 1:
            tasks = [dask.delayed(merge)(tasks[at : at + FAN_IN]) for at in range(0, len(tasks), FAN_IN)]
        result: Result = tasks[0].compute()
        return result


class _Shared:
    """A function that workers run on one thread, and pass on as the bytes in which it came.

    Their tasks fill its caches, so pickling it afresh can fail midway, and then Dask waits for ever.
    """

    def __init__(self, function: Callable[..., object]) -> None:
        self.function = function
        self.pickled: bytes | None = None

    def __call__(self, *arguments: object) -> object:
        with use_threads(1):
            return self.function(*arguments)

    def __getstate__(self) -> bytes:
        self.pickled = self.pickled or cloudpickle.dumps(self.function)
        return self.pickled

    def __setstate__(self, pickled: bytes) -> None:
        self.function, self.pickled = cloudpickle.loads(pickled), pickled


def _task(function: Callable[..., object]) -> Callable[..., Delayed]:
    """A maker of tasks whose function goes to each worker once, and not with every task."""
    return partial(dask.delayed(operator.call), dask.delayed(_Shared(function), traverse=False))
