"""Threads, cancellation and progress for one call into betahat.

All parallelism is ours. NumPy and SciPy each ship a BLAS with its own threads, which slow each other
and ours severalfold, so every BLAS is held to one thread for as long as any call is running.
"""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from itertools import chain
from numbers import Integral
from typing import Any, TypeVar

import scipy.linalg  # noqa: F401  (its BLAS must be loaded before the libraries are listed)
from threadpoolctl import ThreadpoolController

from betahat.core.arrays import slices
from betahat.core.errors import InputError

Item = TypeVar("Item")
Result = TypeVar("Result")

# Below this many operations a task holds the interpreter for most of its time, and threads only contend.
WORTH_A_THREAD = 2e5

listener: ContextVar[Callable[[str, int, int], None] | None] = ContextVar("listener", default=None)
_workers: ContextVar[int] = ContextVar("workers", default=1)
_abandoned: ContextVar[threading.Event | None] = ContextVar("abandoned", default=None)


@cache
def _blas_libraries() -> Any:
    return ThreadpoolController().select(user_api="blas").lib_controllers


class _BlasLimit:
    """A process-wide limit shared by overlapping calls: the first sets it and the last lifts it."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.lock = threading.Lock()
        self.holders = 0

    def __enter__(self) -> None:
        with self.lock:
            if not self.holders:
                self.before = [(library, library.get_num_threads()) for library in _blas_libraries()]
                for library, _ in self.before:
                    library.set_num_threads(1)
            self.holders += 1

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self.holders -= 1
            if not self.holders:
                for library, threads in self.before:
                    library.set_num_threads(threads)


_blas_limit = _BlasLimit()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_blas_limit.reset)


@contextmanager
def use_threads(n_jobs: int | None) -> Iterator[None]:
    """Let `parallel_map` use `n_jobs` threads: None or -1 for all cores, -2 for all but one."""
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise InputError(f"n_jobs must be a number of threads, or None for all cores, not {n_jobs!r}.")
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    n_jobs = n_jobs or -1
    token = _workers.set(n_jobs if n_jobs > 0 else max(1, cores + 1 + n_jobs))
    try:
        with _blas_limit:
            yield
    finally:
        _workers.reset(token)


def workers() -> int:
    """How many threads `parallel_map` may use here: one inside a task that already has its own."""
    return _workers.get()


def thread_shares(length: int) -> list[slice]:
    """A range cut into one slice for each thread."""
    return slices(length, -(-length // workers()))


def checkpoint() -> None:
    """End this task if its caller has stopped waiting. Long tasks call this between chunks of work."""
    abandoned = _abandoned.get()
    if abandoned is not None and abandoned.is_set():
        raise KeyboardInterrupt


def parallel_map(
    function: Callable[[Item], Result], items: Sequence[Item], cost: float = WORTH_A_THREAD, label: str = ""
) -> list[Result]:
    """Apply a function that takes about `cost` operations an item. A label reports progress."""
    threads = min(workers(), len(items))
    if threads < 2 or cost < WORTH_A_THREAD:
        return _collect(map(function, items), len(items), label)
    abandoned = threading.Event()
    pool = ThreadPoolExecutor(threads, initializer=_abandoned.set, initargs=(abandoned,))
    token = _workers.set(1)
    try:
        if len(items) > threads:
            return _collect(pool.map(function, items), len(items), label)
        others = pool.map(function, items[1:])  # the caller takes a share, which spares starting a thread
        return _collect(chain([function(items[0])], others), len(items), label)
    finally:
        _workers.reset(token)
        abandoned.set()
        pool.shutdown(cancel_futures=True)


def _collect(results: Iterator[Result], total: int, label: str) -> list[Result]:
    report = listener.get() if label else None
    collected = []
    for result in results:
        checkpoint()
        collected.append(result)
        if report:
            report(label, len(collected), total)
    return collected
