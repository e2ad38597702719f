"""The commands with absorbed factors and two-way clusters."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import betahat as bh
from betahat.cli.app import app
from tests.support import answers_of_r


@pytest.mark.filterwarnings("ignore::betahat.BetahatWarning")
@pytest.mark.parametrize("reading", ["--stream", "--no-stream"])
def test_fit_and_predict(reading, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table, formula = pd.DataFrame(answers_of_r("absorbed")["data"]), "y ~ x + g | worker + firm"
    table.to_csv("panel.csv", index=False)
    table.head(4).assign(firm=[*table["firm"][:2], "unheard of", None]).to_csv("new.csv", index=False)
    model = bh.OLS(formula).fit(table, groups=["firm", "year"])
    options = ["--formula", formula, "--groups", "firm,year", "--save", "m.json", "--json", reading]
    document = json.loads(CliRunner().invoke(app, ["fit", "panel.csv", *options]).stdout)
    assert document["coefficients"] == pytest.approx(model.coef_table()["estimate"].to_dict())
    assert document["std_error"] == pytest.approx(model.coef_table()["std_error"].to_dict())
    assert document["within_r_squared"] == pytest.approx(model.within_r_squared_)
    assert document["absorbed"] == table[["worker", "firm"]].nunique().to_dict()
    result = CliRunner().invoke(app, ["predict", "m.json", "new.csv", "--keep", "x"])
    predicted = pd.read_csv(io.StringIO(result.stdout))["prediction"]
    np.testing.assert_allclose(predicted, [*model.predict(table.head(2)), np.nan, np.nan])
    assert "unheard of" in result.stderr
