"""Dask computes a collection afresh for each pass, and need not give the same rows in the same order.

Folds go by a row's place, so a row that moved would be both trained on and held out. The shuffle through
disk, which Dask uses where there is no cluster, leaves rows in the order in which its threads finish, and
a user's function may draw random numbers. Such data are computed once and pinned. Fingerprints catch the
rest.
"""

import shutil
import tempfile
import weakref
import zlib
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import TypeAlias

import dask
import dask.array
import dask.dataframe
import numpy as np
import pandas as pd
from dask.base import get_scheduler
from dask.dataframe.dask_expr import new_collection
from dask.dataframe.utils import make_meta
from dask.delayed import Delayed
from dask.utils import key_split

from betahat.core.arrays import Matrix
from betahat.core.errors import InputError

Collection: TypeAlias = "dask.dataframe.DataFrame | dask.dataframe.Series | dask.array.Array"

UNPAIRED = (
    "X and the values passed beside it do not come in the same order each time Dask computes them, as after "
    "a merge, a shuffle or a random step, so their rows cannot be paired. Pass the Dask frame and name its "
    "columns, or call .persist() on the frame before making arrays of it."
)


def fingerprint(values: object) -> int:
    """A checksum of a computed partition's values and their order. It is zero for anything but data."""
    if isinstance(values, pd.DataFrame):
        values = [column for _, column in values.items()]
    if isinstance(values, list | tuple):
        return sum(place * mark for place, mark in enumerate(filter(None, map(fingerprint, values)), 1))
    if not isinstance(values, np.ndarray | pd.Series):
        return 0
    if not isinstance(values.dtype, np.dtype) or values.dtype.kind not in "fiub":
        column = values if isinstance(values, pd.Series) else pd.Series(values.ravel())
        values = pd.util.hash_pandas_object(column, index=False, categorize=column.dtype != object)
    return zlib.crc32(np.ascontiguousarray(values).data)


def fingerprints(partitions: Sequence[Delayed]) -> list[int]:
    return list(dask.compute(*map(dask.delayed(fingerprint), partitions)))


def partitions_of(collection: Collection) -> list[Delayed]:
    partitions = collection.to_delayed()
    return list(partitions.ravel() if isinstance(collection, dask.array.Array) else partitions)


def disk_shuffles(collection: Collection) -> set[object]:
    """The shuffles through disk in a graph, each known by the key of its store."""
    return {key for key in collection.__dask_graph__() if key_split(key) == "zpartd"}


def is_random(partitions: Sequence[Delayed]) -> bool:
    """Judged by computing one partition twice."""
    middle = [partitions[len(partitions) // 2]]
    return fingerprints(middle) != fingerprints(middle)


def has_fixed_order(collection: Collection, found: list[int] | None = None) -> bool:
    """Whether every computation gives the same rows in the same order, or those that were `found`.

    Two computations can agree by luck, so in the second each shuffle gives its rows backwards. That
    changes nothing only if they are then sorted by a unique key.
    """
    is_array = isinstance(collection, dask.array.Array)
    if is_array and _has_cluster() and disk_shuffles(collection):
        return False  # the altered tasks keep their keys, by which a cluster would confuse them
    altered = _array_backwards(collection) if is_array else _frame_backwards(collection)
    return fingerprints(partitions_of(altered)) == (found or fingerprints(partitions_of(collection)))


def check_pairable(*collections: Collection) -> None:
    """For those that are computed apart from the rows that they belong to."""
    if not all(map(has_fixed_order, collections)):
        raise InputError(UNPAIRED)


def joins_by_label(assigned: Collection) -> bool:
    """Whether the column last assigned to a frame comes from other partitions than the frame's own."""
    return type(assigned.expr).__name__ == "AssignAlign"


def _backwards(rows: Matrix | pd.DataFrame) -> Matrix | pd.DataFrame:
    return rows[::-1] if isinstance(rows, np.ndarray) else rows.iloc[::-1]


def _frame_backwards(frame: Collection) -> Collection:
    # `compute` sorts in one piece, so after any kind of shuffle its ties fall otherwise than ours.
    sorts = any(type(step).__name__ == "SortValues" for step in frame.expr.walk())
    kinds = {"DiskShuffle", *(["SimpleShuffle", "TaskShuffle", "P2PShuffle"] if sorts else [])}
    plan = frame.optimize(fuse=False).expr
    shuffles = [step for step in plan.walk() if type(step).__name__ in kinds]
    for shuffle in sorted(shuffles, key=lambda step: -len(list(step.walk()))):  # the outermost first
        rows = new_collection(shuffle)
        plan = plan.substitute(shuffle, rows.map_partitions(_backwards, meta=make_meta(rows)).expr)
    return new_collection(plan)


def _array_backwards(array: Collection) -> Collection:
    graph = dict(array.__dask_graph__())
    altered = {key: (_backwards, task) for key, task in graph.items() if "diskshuffle" in key_split(key)}
    return dask.array.Array(graph | altered, array.name, array.chunks, meta=array) if altered else array


def _has_cluster() -> bool:
    return hasattr(getattr(get_scheduler(), "__self__", None), "scheduler_info")


class _Folder:
    """Partitions in temporary files, which last for as long as any task refers to them."""

    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="betahat-", dir=dask.config.get("temporary-directory")))
        weakref.finalize(self, shutil.rmtree, self.path, ignore_errors=True)

    def write(self, number: int, partition: object) -> None:
        pd.to_pickle(partition, self.path / str(number))

    def read(self, number: int) -> object:
        return pd.read_pickle(self.path / str(number))


def pinned(partitions: Sequence[Delayed]) -> list[Delayed]:
    """One computation of the partitions, kept by a cluster's workers, or else on disk to bound memory."""
    if _has_cluster():
        return list(dask.persist(*partitions))
    folder = _Folder()
    dask.compute(*(dask.delayed(folder.write)(*numbered) for numbered in enumerate(partitions)))
    return [dask.delayed(folder.read)(number) for number in range(len(partitions))]


def varies(frame: Collection) -> bool:
    """Whether a frame must be pinned, or can be computed again for each pass."""
    return bool(disk_shuffles(frame)) or is_random(partitions_of(frame))


def repeatable(*frames: Collection) -> list[Collection]:
    """The frames, or one computation of them all, so that parts cut from one table cannot overlap."""
    if not any(map(varies, frames)):
        return list(frames)
    # Fused tasks would each repeat the steps that the frames share.
    pieces = [frame.to_delayed(optimize_graph=False) for frame in frames]
    kept = iter(pinned([piece for of_frame in pieces for piece in of_frame]))
    with dask.config.set({"dataframe.convert-string": False}):
        return [
            dask.dataframe.from_delayed(
                list(islice(kept, len(of_frame))), make_meta(frame), verify_meta=False
            )
            for frame, of_frame in zip(frames, pieces, strict=True)
        ]
