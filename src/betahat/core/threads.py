"""Threads, cancellation and progress for one call into betahat.

All parallelism is ours. NumPy and SciPy each ship a BLAS with its own threads, which slow each other
and ours severalfold, so every BLAS is held to one thread for as long as any call is running.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from itertools import chain
from numbers import Integral
from typing import TypeVar

import joblib
import scipy.linalg  # noqa: F401  (its BLAS must be loaded before the libraries are listed)
from joblib.parallel import get_active_backend
from threadpoolctl import LibController, ThreadpoolController

from betahat.core.arrays import slices
from betahat.core.errors import InputError

Item = TypeVar("Item")
Result = TypeVar("Result")

# Below this many operations a task holds the interpreter for most of its time, and threads only contend.
WORTH_A_THREAD = 2e5

listener: ContextVar[Callable[[str, int, int], None] | None] = ContextVar("listener", default=None)
_workers: ContextVar[int | None] = ContextVar("workers", default=1)
_abandoned: ContextVar[threading.Event | None] = ContextVar("abandoned", default=None)


@cache
def _blas_libraries(per_thread: bool) -> list[LibController]:
    """Those in which each thread has its own limit, or those with one limit for the process."""

    def is_per_thread(library: LibController) -> bool:
        has_openmp = library.internal_api == "openblas" and library.threading_layer == "openmp"
        return library.internal_api == "mkl" or (has_openmp and os.name != "nt")

    libraries = ThreadpoolController().select(user_api="blas").lib_controllers
    return [library for library in libraries if is_per_thread(library) == per_thread]


def _set_threads(library: LibController, threads: int) -> None:
    # threadpoolctl's public setter gives OpenBLAS to the first thread that calls it, and from then on
    # ignores the others: both the call of ours that ends last, and the user's own limits.
    getattr(library, "_real_set_num_threads", library.set_num_threads)(threads)


def _limit_blas(per_thread: bool) -> list[tuple[LibController, int]]:
    """Returns what it changed, for `_restore_blas`."""
    found = [(library, library.get_num_threads()) for library in _blas_libraries(per_thread)]
    changed = [(library, threads) for library, threads in found if threads not in (1, None)]
    for library, _ in changed:
        _set_threads(library, 1)
    return changed


def _restore_blas(changed: list[tuple[LibController, int]]) -> None:
    for library, threads in changed:
        if library.get_num_threads() == 1:  # otherwise the user has set it since
            _set_threads(library, threads)


class _SharedLimit:
    """The process-wide limit of overlapping calls: the first sets it and the last lifts it."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.holders: set[object] = set()
        self.changed: list[tuple[LibController, int]] = []

    def acquire(self, holder: object) -> None:
        with self.lock:
            if not self.holders:
                self.changed = _limit_blas(per_thread=False)
            self.holders.add(holder)

    def release(self, holder: object) -> None:
        with self.lock:
            self.holders.discard(holder)
            if not self.holders:
                _restore_blas(self.changed)
                self.changed = []

    def after_fork(self) -> None:
        """The threads that held the limit do not exist in the child."""
        self.lock, self.holders = threading.Lock(), set()
        self.release(None)


_shared_limit = _SharedLimit()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_shared_limit.after_fork)


@cache
def _cores(*_settings: object) -> int:
    """Within a container's quota. Reading that is slow, so it is done once for each set of settings."""
    return int(joblib.cpu_count())


def _thread_count(n_jobs: int | None) -> int:
    """For None, or a negative number, which counts back from all the cores."""
    affinity = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else None
    cores = _cores(affinity, os.environ.get("LOKY_MAX_CPU_COUNT"))
    if n_jobs is not None:
        return max(1, cores + 1 + n_jobs)
    # joblib tells each of its worker processes its share of the cores in this variable, as do batch systems.
    share = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if share.isdecimal() and int(share):
        return min(cores, int(share))
    is_in_worker = get_active_backend()[0].nesting_level
    return 1 if is_in_worker else cores


@contextmanager
def use_threads(n_jobs: int | None) -> Iterator[None]:
    """Let `parallel_map` use `n_jobs` threads: None for our share of the cores, -1 for all, and so on."""
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise InputError(f"n_jobs must be a number of threads, or None for all cores, not {n_jobs!r}.")
    token, holder = _workers.set(n_jobs), object()
    changed = _limit_blas(per_thread=True)
    try:
        _shared_limit.acquire(holder)
        yield
    finally:
        _shared_limit.release(holder)
        _restore_blas(changed)
        _workers.reset(token)


@contextmanager
def thread_pool(threads: int) -> Iterator[ThreadPoolExecutor]:
    """Threads whose tasks end at their next `checkpoint` once the block is left."""
    abandoned = threading.Event()

    def start() -> None:
        _abandoned.set(abandoned)
        _limit_blas(per_thread=True)  # some libraries do not pass on the caller's limit

    pool = ThreadPoolExecutor(threads, initializer=start)
    try:
        yield pool
    finally:
        abandoned.set()
        pool.shutdown(cancel_futures=True)


def workers() -> int:
    """How many threads `parallel_map` may use here: one inside a task that already has its own."""
    count = _workers.get()
    if count is None or count < 0:  # worked out on first need, which a small prediction never has
        _workers.set(count := _thread_count(count))
    return count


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
    if len(items) < 2 or cost < WORTH_A_THREAD or (threads := min(workers(), len(items))) < 2:
        return _collect(map(function, items), len(items), label)
    token = _workers.set(1)
    try:
        with thread_pool(threads) as pool:
            if len(items) > threads:
                return _collect(pool.map(function, items), len(items), label)
            others = pool.map(function, items[1:])  # the caller takes a share, which spares starting a thread
            return _collect(chain([function(items[0])], others), len(items), label)
    finally:
        _workers.reset(token)


def streamed_map(
    function: Callable[[Item], Result], items: Iterable[Item], threads: int
) -> Generator[Result, None, None]:
    """The results in order, with only `threads` items in hand beyond the one whose result is in use."""
    running: deque[Future[Result]] = deque()
    with thread_pool(threads) as pool:
        for item in items:
            checkpoint()
            running.append(pool.submit(function, item))
            if len(running) > threads:
                yield running.popleft().result()
        yield from (future.result() for future in running)


def _collect(results: Iterator[Result], total: int, label: str) -> list[Result]:
    report = listener.get() if label else None
    collected = []
    for result in results:
        checkpoint()
        collected.append(result)
        if report:
            report(label, len(collected), total)
    return collected
