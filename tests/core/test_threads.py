"""Calls leave the process's BLAS as they found it, and take only their share of the cores."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor

import joblib
import pandas as pd
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import betahat as bh
from betahat.core import threads
from betahat.core.threads import parallel_map, use_threads, workers
from betahat.data.dataset import Specification, prepare


def blas_threads(*_):
    return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}


def in_a_thread(function):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


def limited_to(count):
    with threadpool_limits(count, user_api="blas"):
        return blas_threads()


@pytest.fixture
def two_blas_threads():
    if not (before := blas_threads()):
        pytest.skip("this BLAS cannot be limited")
    in_a_thread(lambda: threadpool_limits(2, user_api="blas"))
    yield
    in_a_thread(lambda: threadpool_limits(max(before), user_api="blas"))


@pytest.mark.usefixtures("two_blas_threads")
def test_overlapping_calls_leave_blas_as_it_was():
    first, second = use_threads(1), use_threads(1)
    with ThreadPoolExecutor(1) as one, ThreadPoolExecutor(1) as other:
        one.submit(first.__enter__).result()
        other.submit(second.__enter__).result()
        one.submit(first.__exit__, None, None, None).result()
        assert other.submit(blas_threads).result() == {1}
        other.submit(second.__exit__, None, None, None).result()
        assert blas_threads() == {2}
        assert limited_to(3) == other.submit(limited_to, 3).result() == {3}


@pytest.mark.usefixtures("two_blas_threads")
def test_a_call_inside_the_limit_of_another_thread():
    def call():
        with use_threads(2):
            return parallel_map(blas_threads, range(3))

    with threadpool_limits(3, user_api="blas"):
        assert in_a_thread(call) == [{1}] * 3
        assert blas_threads() == {3}
    assert blas_threads() == {2}


@pytest.mark.usefixtures("two_blas_threads")
def test_the_threads_of_a_scan_run_blas_serially(tmp_path):
    pd.DataFrame({"x": [1.0, 2, 4], "y": [1.0, 3, 2]}).to_parquet(tmp_path / "table.parquet")
    with use_threads(2):
        rows = prepare(bh.scan(tmp_path / "table.parquet"), None, None, None, Specification("y ~ x")).rows
        assert rows.collect(blas_threads) == [{1}]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.usefixtures("two_blas_threads")
def test_a_process_forked_during_a_call_gets_its_blas_back():
    with use_threads(1):
        if not (child := os.fork()):
            os._exit(max(blas_threads()))
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 2


def test_a_library_whose_limit_is_per_thread(monkeypatch):
    class Library(threading.local):
        count = 4

        def get_num_threads(self):
            return self.count

        def set_num_threads(self, count):
            self.count = count

    library = Library()
    monkeypatch.setattr(threads, "_blas_libraries", lambda per_thread: [library] * per_thread)
    with use_threads(2):
        assert parallel_map(lambda _: library.count, range(2)) == [1, 1]
    assert library.count == 4


@pytest.fixture
def eight_cores(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(joblib, "cpu_count", lambda: 8)
    threads._cores.cache_clear()
    yield
    threads._cores.cache_clear()


def count(n_jobs=None):
    with use_threads(n_jobs):
        return workers()


@pytest.mark.usefixtures("eight_cores")
@pytest.mark.parametrize(
    ("share", "expected"), [("", 8), ("3", 3), ("4,2", 4), ("64", 8), ("0", 8), ("x", 8)]
)
def test_the_default_is_our_share_of_the_quota(share, expected, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", share)
    assert [count(), count(-1), count(-2), count(5)] == [expected, 8, 7, 5]


@pytest.mark.usefixtures("eight_cores")
def test_joblibs_threads_share_the_cores():
    for n_jobs, expected in [(2, 1), (1, 8)]:
        assert joblib.Parallel(n_jobs, backend="threading")([joblib.delayed(count)()]) == [expected]


def test_joblibs_processes_share_the_cores(monkeypatch):
    def default():
        with use_threads(None):
            return workers()

    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert joblib.Parallel(2)([joblib.delayed(default)()]) == [max(1, joblib.cpu_count() // 2)]


def test_a_streamed_map_keeps_order_and_takes_few_items_ahead():
    items = iter(range(100))
    results = threads.streamed_map(lambda item: -item, items, 2)
    assert [next(results), next(results)] == [0, -1]
    assert next(items) == 4
    assert list(results) == [-2, -3, *range(-5, -100, -1)]


def test_leaving_a_streamed_map_ends_its_running_tasks():
    started, ended = threading.Event(), threading.Event()

    def task(is_long):
        for _ in range(10_000 * is_long):
            started.set()
            threads.checkpoint()
            ended.wait(0.001)
        if is_long:
            ended.set()

    results = threads.streamed_map(task, [False, True], 1)
    next(results)
    assert started.wait(10)
    results.close()
    assert not ended.is_set()
