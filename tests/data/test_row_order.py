"""Dask data whose rows move between computations: no fold leaks, and nothing is paired wrongly."""

import gc
import time

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from dask.distributed import Client, LocalCluster

import betahat as bh

pytestmark = [pytest.mark.filterwarnings("ignore::UserWarning"), pytest.mark.xdist_group("cluster")]
N, NOISE = 240, [f"x{j}" for j in range(40)]


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(processes=True, **options) as local, Client(local, set_as_default=False) as client:
        yield client


@pytest.fixture(params=["threads", "cluster"])
def scheduler(request):
    is_local = request.param == "threads"
    chosen = "threads" if is_local else request.getfixturevalue("client")
    with dask.config.set({"scheduler": chosen, "dataframe.shuffle.method": "disk" if is_local else "p2p"}):
        yield request.param


@pytest.fixture(autouse=True)
def _threads_unless_asked():
    with dask.config.set({"scheduler": "threads", "dataframe.shuffle.method": "disk"}):
        yield


def table():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(N, len(NOISE))), columns=NOISE)
    labels = {"id": rng.permutation(N), "tie": rng.integers(0, 9, N), "kind": rng.permutation(N) % 2}
    return frame.assign(**labels, y=2 * frame["x0"], w=rng.uniform(1, 2, N))


def spread():
    return dd.from_pandas(table(), npartitions=4)


def merged():
    return spread().merge(dd.from_pandas(pd.DataFrame({"id": range(N), "z": 1.0}), npartitions=3), on="id")


def jumbled():
    def jumble(rows):
        return rows.sample(frac=1, random_state=time.time_ns() % 2**32).reset_index(drop=True)

    return spread().map_partitions(jumble, meta=spread()._meta)


GRAPHS = {
    "merge": merged,
    "shuffle": lambda: spread().shuffle("tie"),
    "set_index": lambda: spread().set_index("tie"),
    "sort_values": lambda: spread().sort_values("tie"),
    "sample": lambda: merged().sample(frac=0.9, random_state=0),
    "repartition": lambda: merged().repartition(npartitions=7),
    "categorize": lambda: merged().categorize("tie"),
    "random": jumbled,
}
SORTED = {"set_index": lambda: spread().set_index("id"), "sort_values": lambda: spread().sort_values("id")}


def lda(X, y="kind", **options):
    options |= {"formula": f"kind ~ {' + '.join(NOISE)}", "y": None} if isinstance(y, str) else {"y": y}
    return bh.compare(X, methods=["lda"], cv=4, repeats=1, **options)


def assert_no_leak(result):
    """The errors equal those of one pass's rows in memory, and noise does no better than a coin."""
    blocks = result.evidence.samples["baseline"].rows.collect(lambda block: (block.X, block.classes))
    X, y = map(np.concatenate, zip(*blocks, strict=True))
    np.testing.assert_allclose(result.fold_errors["lda"], lda(X, y).fold_errors["lda"], rtol=1e-9)
    assert result.table.loc["lda", "error"] > np.log(2)


@pytest.mark.parametrize("graph", GRAPHS)
def test_no_fold_leaks(graph):
    assert_no_leak(lda(GRAPHS[graph]()))


@pytest.mark.parametrize("graph", ["merge", "random"])
@pytest.mark.parametrize("scheduler", ["cluster"], indirect=True)
def test_no_fold_leaks_on_a_cluster(graph, scheduler):
    assert_no_leak(lda(GRAPHS[graph]()))


@pytest.mark.parametrize("graph", ["merge", "random"])
def test_series_beside_a_frame_stay_with_their_rows(graph):
    frame, whole = GRAPHS[graph](), table()
    found = bh.Ridge(alpha=0.1).fit(frame[NOISE[:3]], frame["y"], frame["w"], frame["tie"])
    expected = bh.Ridge(alpha=0.1).fit(whole[NOISE[:3]], whole["y"], whole["w"], whole["tie"])
    np.testing.assert_allclose(found.coef_, expected.coef_, rtol=1e-9)


def test_a_series_from_elsewhere_needs_labels_or_an_order_that_last():
    frame, y = merged(), spread()["y"]
    assert bh.OLS().fit(spread().shuffle("tie")[["x0"]], y).coef_ == pytest.approx([2])
    X = frame[["x0"]].compute()
    for arguments in [
        (frame[["x0"]], y),
        (X, frame["y"]),
        (X.to_numpy(), frame["y"].to_dask_array(lengths=True)),
    ]:
        with pytest.raises(ValueError, match="cannot be paired"):
            bh.OLS().fit(*arguments)


@pytest.mark.parametrize("graph", ["merge", "random"])
@pytest.mark.parametrize("by_column", [True, False])
def test_training_and_test_rows_do_not_overlap(graph, by_column):
    frame = GRAPHS[graph]().map_partitions(lambda rows: rows.assign(train=np.arange(len(rows)) % 2))
    train, test = frame.random_split([0.5, 0.5], random_state=0)
    split = {"X": frame, "train_column": "train"} if by_column else {"X": train, "test": test}
    result = bh.compare(y="y ~ x1", methods=["ols"], cv=3, repeats=1, **split)
    trained = np.concatenate(result.evidence.samples["baseline"].rows.collect(lambda block: block.X[:, 0]))
    rest = table()[~table()["x1"].isin(trained)]
    error = np.mean((rest["y"] - result.models["ols"].predict(rest)) ** 2)
    assert result.table.loc["ols", "test_error"] == pytest.approx(error, rel=1e-9)


def test_arrays_cut_from_one_shuffle_are_paired():
    array = merged()[[*NOISE, "kind"]].to_dask_array(lengths=True)
    assert_no_leak(lda(array[:, :-1], array[:, -1]))
    array = merged()[["x0", "y"]].to_dask_array(lengths=True)
    assert bh.Ridge(alpha=0).fit(array[:, :1], array[:, 1]).coef_ == pytest.approx([2])


@pytest.mark.parametrize("graph", ["merge", "set_index", "random"])
def test_arrays_that_are_ordered_apart_are_refused(graph):
    frame = GRAPHS[graph]()
    X = frame[["x0"]].to_dask_array(lengths=True)
    with dask.config.set(scheduler="sync"):  # under which two computations of a shuffle agree
        for y in (frame["y"].to_dask_array(lengths=True), frame["y"], np.ones(N)):
            with pytest.raises(ValueError, match="cannot be paired"):
                bh.OLS().fit(X, y)
        with pytest.raises(ValueError, match="no fixed order"):
            bh.OLS().fit(np.eye(3, 1), [1, 2, 4]).predict(X)


@pytest.mark.parametrize("graph", SORTED)
def test_a_sort_by_a_unique_key_is_a_fixed_order(graph, scheduler):
    frame, whole = SORTED[graph](), table().sort_values("id")
    found, expected = (bh.Ridge("w ~ x0 + x1", cv=3).fit(data) for data in (frame, whole))
    pd.testing.assert_frame_equal(found.cv_, expected.cv_, rtol=1e-9)
    np.testing.assert_allclose(found.predict(frame), found.predict(whole))
    X, y = (frame[names].to_dask_array(lengths=True) for names in (["x0"], "y"))
    np.testing.assert_allclose(bh.Ridge(alpha=0).fit(X, y).predict(X), whole["y"], atol=1e-12)


@pytest.mark.parametrize("graph", GRAPHS)
def test_predictions_pair_with_their_rows_or_are_refused(graph, scheduler):
    frame, model = GRAPHS[graph](), bh.Ridge("y ~ x0", alpha=0).fit(table())
    if scheduler == "threads" or graph in ("sort_values", "random"):
        with pytest.raises(ValueError, match="no fixed order"):
            model.predict(frame)
        frame = frame.persist()
    np.testing.assert_allclose(model.predict(frame), frame.compute()["y"], atol=1e-12)


def test_predictions_made_within_partitions():
    model = bh.Ridge("y ~ x0", alpha=0).fit(table())
    rows = merged().map_partitions(lambda rows: rows.assign(prediction=model.predict(rows))).compute()
    np.testing.assert_allclose(rows["prediction"], rows["y"], atol=1e-12)


def test_a_change_that_the_first_look_misses_is_an_error():
    shifts = iter(range(1, 60))

    def move_the_last(block, block_id=None):
        return np.roll(block, next(shifts), axis=0) if block_id[0] == 3 else block

    X = da.from_array(table()[NOISE].to_numpy(), chunks=(60, -1)).map_blocks(move_the_last, dtype=float)
    with pytest.raises(ValueError, match="computed again"):
        bh.Ridge().fit(X, table()["y"].to_numpy())


def test_only_varying_data_are_copied_and_the_copy_is_removed(tmp_path):
    with dask.config.set({"temporary-directory": str(tmp_path)}):
        results = [lda(spread())]
        assert not list(tmp_path.glob("betahat-*"))
        results.append(lda(merged()))
        assert len(list(tmp_path.glob("betahat-*"))) == 1
    results.clear()
    gc.collect()
    assert not list(tmp_path.glob("betahat-*"))
