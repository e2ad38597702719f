"""What the data layer gives to the methods, without an estimator in between."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import betahat as bh
from betahat.data.dataset import Specification, prepare

pytestmark = pytest.mark.filterwarnings("ignore::betahat.BetahatWarning")


@pytest.fixture
def frame():
    frame = pd.DataFrame(np.random.default_rng(0).standard_normal((60, 3)), columns=["a", "b", "y"])
    frame["g"] = ["u", "v", "w"] * 20
    frame.loc[::7, "a"], frame.loc[1::9, "b"], frame.loc[2::11, "g"] = np.nan, np.nan, None
    return frame


@pytest.fixture(params=["frame", "scan"])
def table(request, frame, tmp_path):
    frame.to_csv(tmp_path / "rows.csv", index=False)
    return frame if request.param == "frame" else bh.scan(tmp_path / "rows.csv")


def prepared(table, formula, **settings):
    dataset = prepare(table, None, None, None, Specification(formula, **settings))
    return dataset, np.vstack(dataset.rows.collect(lambda block: np.hstack([block.X, block.y])))


@pytest.mark.parametrize("formula", ["y ~ a", "y ~ poly(b, 2)", "y ~ g"])
def test_formulas_share_the_rows_that_are_complete_in_further_columns(frame, table, formula):
    dataset, rows = prepared(table, formula, missing="drop", complete=("a", "b", "g"))
    alone, expected = prepared(frame.dropna(), formula)
    assert_allclose(rows, expected, rtol=1e-12)
    assert dataset.dropped.n_rows == len(frame) - len(expected)
    assert dataset.schema.encoder.inputs == alone.schema.encoder.inputs


def test_further_columns_change_nothing_where_gaps_are_filled(table):
    dataset, rows = prepared(table, "y ~ a", missing="fill", complete=("b", "g"))
    alone, expected = prepared(table, "y ~ a", missing="fill")
    assert_allclose(rows, expected, rtol=0)
    assert dataset.schema == alone.schema


def test_further_columns_are_refused_where_gaps_are(frame):
    specification = Specification(drop=["a", "b", "g"], complete=("b",))
    with pytest.raises(bh.InputError, match="'b' has a missing"):
        prepare(frame, frame["y"].to_numpy(), None, None, specification)


def test_further_columns_must_exist(table):
    with pytest.raises(bh.InputError, match="no column 'c'"):
        prepared(table, "y ~ a", missing="drop", complete=("c",))


WITHOUT_ESTIMATORS = """
import sys
import numpy as np
import pandas as pd
from betahat.data.dataset import Specification, prepare
from betahat.data.new_rows import labelled_block, map_rows
from betahat.data.sources.files import scan

frame = pd.read_csv(sys.argv[1]).dropna()
frame[["a", "b"]].to_csv(sys.argv[2], index=False)
for table in frame, scan(sys.argv[1]):
    schema = prepare(table, None, None, None, Specification("y ~ bs(a, 4) + C(g, contr.sum)")).schema
    labelled_block(schema, table, None, None, "it")
prepare(frame[["a"]], frame[["y"]], None, None, Specification())
schema = prepare(frame[["a", "b"]].to_numpy(), frame["y"], None, None, Specification()).schema
for table in frame[["a", "b"]], scan(sys.argv[2]):
    assert np.allclose(map_rows(schema, table, np.array, "it"), frame[["a", "b"]])
assert "sklearn" not in sys.modules
assert "clevercsv" not in sys.modules
"""


def test_frames_and_plain_files_need_no_slow_imports(frame, tmp_path):
    frame.to_csv(tmp_path / "rows.csv", index=False)
    command = [sys.executable, "-c", WITHOUT_ESTIMATORS, tmp_path / "rows.csv", tmp_path / "new.csv"]
    subprocess.run(command, check=True)
