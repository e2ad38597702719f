import io
import json
import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import betahat as bh
from betahat.cli.app import app
from betahat.methods import registry
from tests.support import outputs, table_for

pytestmark = pytest.mark.filterwarnings("ignore::betahat.BetahatWarning")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table_for(bh.OLS).to_csv("numbers.csv", index=False)
    table_for(bh.LDA).to_csv("classes.csv", index=False)


def run(*arguments, status=0):
    words = [word for argument in arguments for word in ([argument] if "~" in argument else argument.split())]
    result = CliRunner().invoke(app, words, catch_exceptions=False)
    assert result.exit_code == status, result.stderr
    return result


def table_of(result):
    return pd.read_csv(io.StringIO(result.stdout))


@pytest.mark.parametrize(
    ("name", "classify"),
    [
        (n, c)
        for n in dict.fromkeys(e.name for e in registry.REGISTRY if e.task != registry.NOTHING)
        for c in (False, True)
        if n != "baseline" and registry.classifies(n) in (None, c)
    ],
)
def test_every_method_fits_saves_and_predicts_as_the_library_does(name, classify):
    cls, file = (
        getattr(bh, registry.entry_for(name, classify).public_name),
        "classes.csv" if classify else "numbers.csv",
    )
    frame = table_for(bh.LDA if classify else cls)
    frame.loc[4, "a"], frame["constant"], frame["id"] = np.nan, 0.3, [f"row{i}" for i in frame.index]
    frame.to_csv(file)
    fit = run(f"fit {file} --target y --method {name} --save model.json --json")
    drops, document = name in ("ols", "glm", "logistic"), json.loads(fit.stdout)
    assert (document["n_rows"], document["n_dropped"]) == (120 - drops, drops)
    assert document["filled"] == ({} if drops else {"a": 1})
    assert "Left out the column 'id'" in fit.stderr
    model = cls(**registry.entry_for(name, classify).presets).fit(frame.drop(columns="id"), "y")
    predictions = table_of(run(f"predict model.json {file}", "--probabilities" * classify))
    assert predictions["prediction"].isna().tolist() == ((frame.index == 4) & drops).tolist()
    np.testing.assert_allclose(
        predictions.iloc[:, int(classify) :].squeeze(), outputs(model, frame), atol=1e-7
    )


def test_options_reach_the_model():
    frame = table_for(bh.OLS).assign(w=np.arange(120) % 3 + 1, g=np.arange(120) // 6)
    frame.to_parquet("table.parquet")
    model = bh.OLS("y ~ a * colour", covariance="cluster").fit(frame, None, "w", "g")
    for route in ("--stream", "--no-stream"):
        fit = run(
            "fit table.parquet --weights w --groups g --covariance cluster --json --save m.json",
            route,
            "--formula",
            "y ~ a * colour",
        )
        assert json.loads(fit.stdout)["std_error"] == pytest.approx(model.coef_table()["std_error"].to_dict())
    run("predict m.json table.parquet --interval prediction --level 0.9 --keep g --output out.csv")
    expected = model.predict_interval(frame, "prediction", 0.9)
    np.testing.assert_allclose(pd.read_csv("out.csv"), np.column_stack([frame["g"], expected]))
    lasso = json.loads(
        run(
            "fit numbers.csv --target Y --drop colour,é --method lasso --alpha 1,0.1,0 --set "
            "standardize=false --json"
        ).stdout
    )
    expected = bh.Lasso("y ~ a + b + `c d`", alpha=[1, 0.1, 0], standardize=False).fit(frame)
    assert lasso["coefficients"] == pytest.approx(expected.coef_table()["estimate"].to_dict())


@pytest.mark.parametrize("file", ["numbers.csv", "classes.csv"])
def test_compare(file):
    frame = pd.read_csv(file)
    expected = bh.compare(frame, "y", test=frame, cv=4, repeats=1)
    found = json.loads(
        run(f"compare {file} --target y --test {file} --folds 4 --repeats 1 --json --save best.json").stdout
    )
    assert (found["best"], found["simplest"], found["task"]) == (
        expected.best,
        expected.simplest,
        expected.task,
    )
    assert {name: row["test_error"] for name, row in found["table"].items()} == pytest.approx(
        expected.table["test_error"].to_dict()
    )
    np.testing.assert_allclose(
        outputs(bh.load("best.json"), frame), outputs(expected.models[expected.best], frame), atol=1e-7
    )


def test_the_demo_prints_a_verdict_and_writes_a_report(tmp_path):
    assert " to predict progression. " in run("compare --example diabetes --report report.html").stdout
    assert " to predict progression. " in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("compare absent.csv --target y", "absent.csv"),
        ("compare numbers.csv --target color", "Did you mean 'colour'"),
        ("compare numbers.csv", "--target"),
        ("compare numbers.csv --target y --methods laso", "Did you mean 'lasso'"),
        ("compare numbers.csv --target y --train-column a", "training"),
        ("compare numbers.csv --target y --report nowhere/out.html", "folder"),
        ("compare classes.csv --target y --methods ols", "should hold numbers"),
        ("fit numbers.csv --target y --covariance hc9", "covariance must be"),
        ("fit numbers.csv --target y --alpha 1", "no parameter 'alpha'"),
        ("fit numbers.csv --target y --method ridge --alpha big", "alpha must be"),
        ("fit numbers.csv --target y --save numbers.csv", "would replace"),
        ("predict numbers.csv numbers.csv", "not a saved model"),
    ],
)
def test_bad_input_gets_one_message_and_status_2(command, message):
    result = run(command, status=2)
    assert (result.stdout, len(result.stderr.splitlines())) == ("", 1)
    assert message in result.stderr


def test_text_cannot_become_a_spreadsheet_formula_or_a_terminal_command():
    frame = (
        table_for(bh.LDA)
        .replace({"y": {"a": "=1+1", "b": "-1", "c": "@x"}})
        .rename(columns={"b": "\x1b[2J", "colour": "+c"})
    )
    frame.to_csv("hostile.csv", index=False)
    assert (
        "\x1b"
        not in run("compare hostile.csv --target y --methods lda").stdout
        + run("fit hostile.csv --target y --save m.json").stdout
    )
    predictions = table_of(run("predict m.json hostile.csv --keep +c"))
    assert set(predictions["prediction"]) == {"'=1+1", "-1", "'@x"}
    assert predictions.columns[0] == "'+c"


def test_standard_input(tmp_path):
    command = [sys.executable, "-m", "betahat", "fit", "-", "--target", "y", "--json"]
    piped = subprocess.run(
        command, input=(tmp_path / "numbers.csv").read_bytes(), capture_output=True, check=True
    )
    assert json.loads(piped.stdout) == json.loads(run("fit numbers.csv --target y --json").stdout)


def test_help_imports_no_numerical_library():
    script = (
        "import sys, betahat, betahat.cli.app as cli\n"
        "cli.app(['fit', '--help'], standalone_mode=False); print(*sys.modules)"
    )
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert "--method" in output
    assert not {"numpy", "sklearn", "numba", "pandas"} & set(output.split())


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
def test_an_interrupt_ends_a_search_that_would_take_years():
    script = (
        "import numpy as np, betahat as bh; from betahat.core.threads import listener\n"
        "rng = np.random.default_rng(0); listener.set(lambda *_: print(flush=True))\n"
        "bh.compare(rng.random((400, 150)), rng.random(400), methods=[bh.BestSubset(budget=1e9)], "
        "repeats=1000)"
    )
    with subprocess.Popen(
        [sys.executable, "-c", script], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        try:
            assert "KeyboardInterrupt" in process.communicate(timeout=60)[1]
        finally:
            process.kill()


def test_the_baseline_is_no_method_to_fit():
    assert "baseline" not in run("fit --help").stdout
    refusal = run("fit --example diabetes --method baseline", status=2).stderr
    assert "There is no method 'baseline'. Choose from: ols, " in refusal
    assert refusal.count("baseline") == 1
    assert "baseline" in run("compare --example diabetes --methods ols,baseline --repeats 1").stdout
