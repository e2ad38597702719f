"""Scans and Dask give the model that the table in memory gives."""

import json
import os
import pickle

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from dask.distributed import Client, LocalCluster
from typer.testing import CliRunner

import betahat as bh
from betahat.cli.app import app
from betahat.data.sources import cluster as on_cluster
from betahat.data.sources.files import scanning
from betahat.data.sources.scans import ClusterScan
from tests.support import NEED_ROWS, PREDICTORS, outputs, regression, table_for, with_folds

pytestmark = [pytest.mark.filterwarnings("ignore::UserWarning"), pytest.mark.xdist_group("cluster")]
STREAMED = [cls for cls in PREDICTORS if cls not in NEED_ROWS]
FORMULA = "y ~ poly(a, 2) + b + `c d` + colour"


@pytest.fixture(scope="module")
def cluster():
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(processes=True, **options) as local, Client(local) as client:
        yield client


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(scanning, "CHUNK_VALUES", 8 * 77)


def awkward_table(cls):
    """With gaps, weights of zero, and a level that first appears late."""
    frame = table_for(cls, 400).assign(w=np.arange(400) % 4, g=np.arange(400) % 23)
    frame.loc[[3, 150, 399], "b"], frame.loc[370:, "colour"] = np.nan, "amber"
    return frame


def as_files(frame, folder):
    for number, rows in enumerate([slice(0, 90), slice(90, 91), slice(91, None)]):
        frame[rows].to_parquet(folder / f"part{number}.parquet", row_group_size=100)
    return bh.scan(folder / "*.parquet")


def assert_same_model(found, expected, X):
    np.testing.assert_allclose(outputs(found, X), outputs(expected, X), rtol=1e-9, atol=1e-9)
    assert (found.n_rows_, found.n_dropped_, found.columns_) == (
        expected.n_rows_,
        expected.n_dropped_,
        expected.columns_,
    )
    if getattr(expected, "cv_", None) is not None:
        pd.testing.assert_frame_equal(found.cv_, expected.cv_, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("cls", STREAMED)
@pytest.mark.parametrize("groups", [None, "g"])
def test_a_scan(cls, groups, tmp_path):
    frame = awkward_table(cls)
    found, expected = (
        with_folds(cls, 4, FORMULA).fit(data, None, "w", groups)
        for data in (as_files(frame, tmp_path), frame)
    )
    assert_same_model(found, expected, frame)
    np.testing.assert_allclose(outputs(found, bh.scan(tmp_path / "*.parquet")), outputs(found, frame))


@pytest.mark.parametrize("cls", NEED_ROWS)
def test_a_method_that_needs_all_the_rows_says_so(cls, tmp_path):
    with pytest.raises(ValueError, match="needs all the rows"):
        cls(FORMULA).fit(as_files(awkward_table(cls), tmp_path))


@pytest.mark.parametrize("cls", [bh.OLS, bh.LDA])
def test_a_streamed_comparison(cls, tmp_path):
    frame = awkward_table(cls).assign(train=np.arange(400) % 5 > 0)
    options = {"drop": ["w", "g"], "train_column": "train", "cv": 4, "repeats": 2}
    found = bh.compare(as_files(frame, tmp_path), "y", **options)
    expected = bh.compare(frame, "y", methods=list(found.table.index), **options)
    assert "needs all the rows" in found.left_out["knn"]
    pd.testing.assert_frame_equal(found.table, expected.table[found.table.columns], rtol=1e-9)


def test_numeric_columns_are_read_once(tmp_path, monkeypatch):
    X, y = regression(20_000, 4)
    pd.DataFrame(X).add_prefix("x").assign(y=y).to_parquet(tmp_path / "table.parquet")
    read, chunks = [], scanning.Scan.stream
    monkeypatch.setattr(
        scanning.Scan, "stream", lambda *a: (read.append(len(c)) or c for c in chunks(*a, rows=1000))
    )
    linear = ["ols", "ridge", "lasso", "elastic_net", "best_subset", "stepwise", "pcr", "pls"]
    bh.compare(bh.scan(tmp_path / "table.parquet"), "y", methods=linear)
    assert 20_000 <= sum(read) <= 20_000 + 10_000  # the first rows are also counted, to choose the folds
    read.clear()
    assert "additive" in bh.compare(bh.scan(tmp_path / "table.parquet"), "y").models
    assert sum(read) <= 8 * 20_000  # its folds share their passes


@pytest.mark.parametrize("cls", STREAMED)
def test_a_dask_frame(cls, cluster):
    frame = awkward_table(cls)
    found, expected = (
        with_folds(cls, 4, FORMULA).fit(data, None, "w")
        for data in (dd.from_pandas(frame, npartitions=11), frame)
    )
    assert_same_model(found, expected, frame)


def test_dask_arrays(cluster):
    X, y = regression(500)
    found = bh.Lasso().fit(da.from_array(X, chunks=(70, 4)), da.from_array(y, chunks=200))
    assert_same_model(found, bh.Lasso().fit(X, y), X)
    np.testing.assert_allclose(found.predict(da.from_array(X, chunks=(70, 4))), found.predict(X))


@pytest.mark.parametrize("cls", [bh.OLS, bh.LDA])
def test_a_comparison_of_files_on_the_cluster(cls, cluster, tmp_path):
    frame, options = awkward_table(cls), {"drop": "w", "groups": "g", "cv": 4, "repeats": 1}
    found = bh.compare(ClusterScan(as_files(frame, tmp_path), list(frame)), "y", **options)
    expected = bh.compare(frame, "y", methods=list(found.table.index), **options)
    pd.testing.assert_frame_equal(found.table, expected.table[found.table.columns], rtol=1e-9)


def test_the_command_line_on_the_cluster(cluster, tmp_path):
    as_files(awkward_table(bh.OLS), tmp_path)
    command = ["fit", str(tmp_path / "*.parquet"), "--target", "y", "--method", "ridge", "--json"]
    there, here = (
        json.loads(CliRunner().invoke(app, command + extra, catch_exceptions=False).stdout)
        for extra in (["--scheduler", cluster.scheduler.address], [])
    )
    assert there["coefficients"] == pytest.approx(here["coefficients"], rel=1e-9)


def test_a_worker_that_dies_during_the_pass(cluster, tmp_path):
    X, y = regression(600)
    visits = tmp_path / "visits"

    def die_on_the_third_visit(block, block_id=None):
        """The first visits survey the table, and the third gathers its moments."""
        if block_id == (0, 0):
            with visits.open("a") as log:
                log.write("x")
            if len(visits.read_text()) == 3:
                os._exit(1)
        return block

    fragile = da.from_array(X, chunks=(100, -1)).map_blocks(die_on_the_third_visit, dtype=float)
    assert_same_model(bh.Lasso().fit(fragile, y), bh.Lasso().fit(X, y), X)
    assert len(visits.read_text()) == 4


def test_a_worker_passes_on_shared_arguments_untouched_by_its_tasks():
    shared = on_cluster._Shared({}.setdefault)
    on_worker = pickle.loads(pickle.dumps(shared))
    assert on_worker("cache", 1) == on_worker("cache", 2) == 1
    assert pickle.loads(pickle.dumps(on_worker))("cache", 2) == 2
