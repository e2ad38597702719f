"""The additive model from the command line."""

import json

import numpy as np
import pandas as pd
import pytest

import betahat as bh
from tests.cli.test_commands import run, table_of
from tests.support import outputs

pytestmark = pytest.mark.filterwarnings("ignore::betahat.BetahatWarning")


@pytest.fixture
def rows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.uniform(-2, 2, (300, 2)), columns=["a", "b"]).assign(g=rng.choice([*"uvw"], 300))
    return rows.assign(y=rows.a**2 + rows.b / 2 + rng.normal(size=300) / 2)


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_it_takes_its_task_from_the_response_and_gives_the_librarys_terms(rows, n_classes):
    rows = rows.assign(y=pd.qcut(rows.y, n_classes, labels=[*"ABC"][:n_classes])) if n_classes else rows
    rows.to_csv("rows.csv", index=False)
    model = (bh.AdditiveClassifier if n_classes else bh.AdditiveRegressor)().fit(rows, "y")
    assert run("fit rows.csv --target y --method additive").stdout.strip() == str(model.summary())
    document = json.loads(run("fit rows.csv --target y --method additive --json --save m.json").stdout)
    terms = pd.DataFrame.from_dict(document["terms"], "index").rename_axis("term")
    pd.testing.assert_frame_equal(terms, model.terms_, atol=1e-6)
    np.testing.assert_allclose(document["intercept"], model.intercept_, atol=1e-6)
    predictions = table_of(run("predict m.json rows.csv", "--probabilities" * bool(n_classes)))
    np.testing.assert_allclose(
        predictions.iloc[:, min(n_classes, 1) :].squeeze(), outputs(model, rows), atol=1e-6
    )
    assert "no valid intervals" in run("predict m.json rows.csv --interval confidence", status=2).stderr


def test_its_options_reach_it(rows):
    rows.assign(y=np.exp(rows.a * rows.b / 2 + rows.y / 10)).to_csv("rows.csv", index=False)
    command = "fit rows.csv --target y --method additive --family gamma --json"
    document = json.loads(run(command).stdout)
    assert (document["family"], document["link"], next(iter(document["terms"]))) == ("gamma", "log", "a:b")
    assert "a:b" not in json.loads(run(command, "--set interactions=0").stdout)["terms"]


def test_the_default_comparison_tells_of_the_bend_draws_it_and_saves_it(rows, tmp_path):
    rows.to_csv("rows.csv", index=False)
    printed = run(
        "compare rows.csv --target y --folds 5 --repeats 1 --report out.html --save best.json"
    ).stdout
    assert "y bends in a (lowest near" in " ".join(printed.split())
    assert "<h2>Curves</h2>" in (tmp_path / "out.html").read_text("utf-8")
    assert isinstance(bh.load("best.json"), bh.AdditiveRegressor)
