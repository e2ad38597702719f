"""A new file is read as the training file was, every row comes out, and no input is replaced."""

import io
import os
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import betahat as bh
from betahat.cli.app import app

pytestmark = pytest.mark.filterwarnings("ignore::betahat.BetahatWarning")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))


def run(command, status=0):
    result = CliRunner().invoke(app, shlex.split(command), catch_exceptions=False)
    assert result.exit_code == status, result.stderr
    return result


def write(name, **columns):
    pd.DataFrame(columns).to_csv(name, index=False)


def predictions(result):
    return pd.read_csv(io.StringIO(result.stdout))["prediction"].tolist()


def train(cells, options=""):
    """The response is the position of the cell."""
    write("train.csv", x=cells * 2, y=list(range(len(cells))) * 2)
    run(f"fit train.csv --target y --method ols --save m.json {options}")


REMEMBERED = {
    "missing": (["0", "1", "2", "-999"], "--missing=-999", ["1", "-999"], [1, np.nan]),
    "decimal": (["0,000", "1,000", "2,000"], "--decimal ,", ["1,500"], [1.5]),
    "thousands": (["0", "1.000", "2.000"], "--decimal ,", ["1.500"], [1.5]),
    "another mark": (["0.0", "1.0", "2.0"], "", ["1,5", "1,250"], [1.5, 1.25]),
    "date format": (
        ["01/03/2024", "02/03/2024", "03/03/2024"],
        "--date-format %d/%m/%Y",
        ["05/03/2024"],
        [4],
    ),
    "date order": (["03/13/2024", "03/14/2024", "03/15/2024"], "", ["03/12/2024"], [-1]),
    "another date format": (["03/13/2024", "03/14/2024", "03/15/2024"], "", ["2024-03-12"], [-1]),
    "century": (["12/29/29", "12/30/29", "12/31/29"], "", ["01/01/30"], [3]),
    "case kept": (["a", "A", "B"], "--keep-case", ["A", "a", "b"], [1, 0, np.nan]),
    "case merged": (["red", "blue"], "", ["BLUE", "Red"], [1, 0]),
    "NA by itself": (["EU", "NA", "AS"], "", ["NA"], [1]),
    "NA on request": (["some", "NA"], "--not-missing NA", ["NA"], [1]),
    "NA as a gap": (["EU", "AS", "NA"], "--missing NA", ["NA", "AS", "EU"], [np.nan, 1, 0]),
    "text": (["007", "7", "07"], "--text x", ["7", "07"], [1, 2]),
    "codes": (["1", "2", "3+"], "", ["2"], [1]),
    "codes saved as floats": (["1", "2", "3+"], "", ["2.0", "1.0"], [1, 0]),
    "a level like a total": (["Good", "Average", "Total", "Poor"], "", ["Good", "Poor", "Total"], [0, 3, 2]),
    "multipliers": (["0", "1K", "2K"], "", ["500", "1M"], [0.5, 1000]),
    "percent": (["0%", "1%", "2%"], "", ["5%"], [5]),
}


@pytest.mark.parametrize("case", REMEMBERED)
def test_a_model_remembers_how_its_file_was_read(case):
    cells, options, new, expected = REMEMBERED[case]
    train(cells, options)
    write("new.csv", x=new, y=[f"{1000 * y:.0f}e-3" for y in np.nan_to_num(expected)])
    np.testing.assert_allclose(predictions(run("predict m.json new.csv")), expected, atol=1e-6)
    if case != "case kept":
        np.testing.assert_allclose(bh.load("m.json").predict(bh.scan("new.csv")), expected, atol=1e-6)
        plain = "--methods ols --folds 2 --incomplete drop --task regression --json"
        tested = run(f"compare train.csv --target y --test new.csv {plain} {options}")
        assert pd.read_json(io.StringIO(tested.stdout), typ="series")["table"]["ols"]["test_error"] < 1e-9


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("{} kg", "5000 g", "'g'.*'kg'"),
        ("${}M", "$500K", r"'\$K'.*'\$M'"),
        ("${}M", "500", r"no unit.*'\$M'"),
        ("${}", "€5", r"'€'.*'\$'"),
        ("{}%", "5", "no unit.*'%'"),
        ("{}", "5%", "'%'.*no unit"),
        ("2024-01-0{}", "45000", "not a date"),
    ],
)
def test_another_unit_is_refused(old, new, message):
    train([old.format(n) for n in (1, 2, 3)])
    write("new.csv", x=[new])
    assert pd.Series([run("predict m.json new.csv", 2).stderr]).str.contains(message).all()
    with pytest.raises(bh.InputError, match=message):
        bh.load("m.json").predict(bh.scan("new.csv"))


def test_a_model_from_a_frame_reads_files_by_what_it_knows():
    frame = pd.DataFrame(
        {"g": ["NA", "007", "7"] * 2, "flag": [True] * 3 + [False] * 3, "y": [1, 2, 3, 0, 1, 2]}
    )
    model = bh.OLS("y ~ .").fit(frame)
    Path("new.csv").write_text("G,Flag\n007,TRUE\nNA,false\n")
    np.testing.assert_allclose(model.predict(bh.scan("new.csv")), [2, 0], atol=1e-9)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x,z\n1,1\n,\n\n3,3\n,\n,\n", [1, np.nan, 3]),
        ("x\n1\n\n3\n", [1, np.nan, 3]),
        ('x\n1\n""\n3\n', [1, np.nan, 3]),
        ("name,x\nAnn Lee,1\nBo Li,2\nCy Wu,\n", [1, 2, np.nan]),
        ("name,x\nAnn,1\nBo,2\nMary Ann,\n", [1, 2, np.nan]),
        ("name,x,u,v\nAnn,,tbd,tbd\nBo,2,3,4\nCy,1,5,6\n", [np.nan, 2, 1]),
    ],
)
def test_one_prediction_for_each_row(text, expected):
    train(["0", "1", "2"])
    Path("new.csv").write_text(text)
    np.testing.assert_allclose(predictions(run("predict m.json new.csv")), expected)
    np.testing.assert_allclose(bh.load("m.json").predict(bh.scan("new.csv")), expected)


def test_kept_cells_are_as_written():
    train(["0", "1", "2"])
    ids = ["007", "aB3x", "Ab3X", "NULL", "9007199254740993", " 1.50", 'a,"b"', "01/02/2024"]
    write("new.csv", id=ids, x=["1.0", "01", "NA", "2", "1e0", "0", "1", "2"])
    found = pd.read_csv(
        io.StringIO(run("predict m.json new.csv --keep id,x").stdout), dtype=str, na_filter=False
    )
    assert found[["id", "x"]].equals(pd.read_csv("new.csv", dtype=str, na_filter=False))


@pytest.mark.parametrize("ids", [[12345678901, 1234567890123456], ["v1.2", 2.5]])
def test_kept_cells_of_a_workbook_are_as_shown(ids):
    train(["0", "1", "2"])
    pd.DataFrame({"id": ids, "x": [1, 2]}).to_excel("new.xlsx", index=False)
    found = pd.read_csv(io.StringIO(run("predict m.json new.xlsx --keep id").stdout), dtype=str)
    assert found["id"].tolist() == list(map(str, ids))


@pytest.mark.parametrize("rule", ["fill", "drop"])
def test_a_new_level_does_not_stop_the_rest(rule):
    train(["u", "v", "w"], f"--incomplete {rule}")
    write("new.csv", x=["w", "other", "u"])
    result = run("predict m.json new.csv")
    np.testing.assert_allclose(predictions(result), [2, 1 if rule == "fill" else np.nan, 0], atol=1e-9)
    assert result.stderr.count("1 row with a level not seen in training: x (1, such as 'other')") == 1


def test_files_without_a_header():
    Path("train.csv").write_text("1,1,u\n2,2,u\n4,3,v\n5,4,v\n3,3,u\n")
    run("fit train.csv --target V1 --save m.json")
    for text in "9,1,v\n", "1,v\n", "V3,V2\nv,1\n":
        Path("new.csv").write_text(text)
        assert predictions(run("predict m.json new.csv")) == pytest.approx([2])


@pytest.mark.parametrize(
    "command",
    [
        "predict m.json 'tr*.csv' --output train.csv",
        "predict m.json '~/train.csv' --output train.csv",
        "predict m.json train.csv --output '~/train.csv'",
        "predict '~/m.json' train.csv --output m.json",
        "predict m.json train.csv --output hard",
        "predict m.json soft --output train.csv",
        "fit '*.csv' --target y --save train.csv",
        "compare --example wine --test 't*.csv' --report train.csv",
        "compare train.csv --target y --report out --save ./out",
    ],
)
def test_no_input_is_replaced(command):
    train(["0", "1", "2"])
    os.link("train.csv", "hard"), os.symlink("train.csv", "soft")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert "would replace" in run(command, 2).stderr
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_redirected_streams_are_files_too():
    train(["0", "1", "2"])
    command, before = [sys.executable, "-m", "betahat", "predict", "m.json"], Path("train.csv").read_bytes()
    with open("train.csv") as read, open("train.csv", "a") as appended:
        assert subprocess.run([*command, "-", "--output", "train.csv"], stdin=read).returncode == 2
        assert subprocess.run([*command, "train.csv"], stdout=appended).returncode == 2
    assert Path("train.csv").read_bytes() == before
