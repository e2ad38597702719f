"""Generalised linear models, deviances and offsets in a comparison, and in the commands."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import mean_tweedie_deviance
from typer.testing import CliRunner

import betahat as bh
from betahat.cli.app import app
from betahat.core.errors import InputError
from tests.support import folds_of

pytestmark = pytest.mark.filterwarnings("ignore::betahat.BetahatWarning")


def table(n=400):
    rng = np.random.default_rng(0)
    d = pd.DataFrame({"x": rng.standard_normal(n), "z": rng.standard_normal(n), "t": rng.uniform(0.2, 5, n)})
    mean = np.exp(1 + d["x"])
    return d.assign(
        count=rng.poisson(mean),
        events=rng.poisson(d["t"] * mean),
        idle=rng.poisson(3 * d["t"]),
        cost=mean * rng.gamma(9, 1 / 9, n),
        claim=rng.gamma(rng.poisson(mean) * 4, 0.25),
        later=20 + 5 * d["t"] + d["x"] + rng.standard_normal(n),
        sold=1 * (rng.logistic(size=n) < d["x"] + np.log(d["t"])),
    )


@pytest.mark.parametrize(
    ("response", "family"), [("count", "poisson"), ("cost", "gamma"), ("claim", "tweedie")]
)
def test_the_family_that_suits_joins_the_default_line_up_and_wins(response, family):
    d = table(1200)
    result = bh.compare(d[d["x"].abs() < 2], f"{response} ~ x + z", cv=5)
    assert result.models["glm"].family_ == result.table["tuning"]["glm"] == family
    assert ("glm(negative_binomial)" in result.models) == (family == "poisson")
    assert "glm" in result.table.index.drop("additive")[0]
    assert result.models["additive"].link_ == "log"
    linear = bh.compare(d[d["x"].abs() < 2], f"{response} ~ x + z", cv=5, methods=["ols", "glm"])
    assert ("The log link helps" in linear.verdict) == (not linear.table["tied"]["ols"])
    assert result.link_coefficients["glm"]["x"] == pytest.approx(1, abs=0.1)
    assert "glm" not in result.coefficients
    assert result.importance.index[0] == "x"


def test_a_response_with_negative_values_gets_no_family():
    result = bh.compare(table(), "z ~ x", repeats=1, cv=3)
    assert not [name for name in [*result.models, *result.left_out] if "glm" in name]
    with pytest.raises(InputError, match=r"in row \d+, and for the Poisson deviance it cannot be negative"):
        bh.compare(table(), "z ~ x", metric="poisson_deviance")


@pytest.mark.parametrize(
    ("response", "metric", "power"),
    [
        ("events", "squared_error", 0),
        ("events", "deviance", 1),
        ("cost", "gamma_deviance", 2),
        ("claim", "deviance", 1.5),
    ],
)
def test_the_errors_are_those_of_refitting_with_the_offset(response, metric, power):
    d, splits, formula = table(), folds_of(400), f"{response} ~ x + offset(log(t))"
    result = bh.compare(d, formula, methods=["glm"], metric=metric, cv=splits, test=d[:50])
    family = result.models["glm"].family_
    for name, model in [
        ("glm", bh.GLM(formula, family=family)),
        ("baseline", bh.GLM(formula.replace("x +", ""), family="poisson")),
    ]:
        errors = [
            mean_tweedie_deviance(
                d[response][test], model.fit(d.iloc[train]).predict(d.iloc[test]), power=power
            )
            for train, test in splits
        ]
        assert_allclose(result.fold_errors[name], errors, rtol=1e-8)
        tested = mean_tweedie_deviance(d[response][:50], result.models[name].predict(d[:50]), power=power)
        assert result.table["test_error"][name] == pytest.approx(tested)


def test_an_offset_keeps_the_methods_of_its_own_scale_and_is_no_signal(tmp_path):
    rates = bh.compare(table(), "idle ~ x + z + offset(log(t))", repeats=1)
    assert {"ols", "knn"} <= set(rates.left_out)
    assert rates.table["tied"]["baseline"]
    rates.models["baseline"].save(tmp_path / "baseline.json")
    assert_allclose(bh.load(tmp_path / "baseline.json").predict(table()), 3 * table()["t"], rtol=0.05)
    assert "on the scale of the log link" in rates.to_html().lower()
    changes = bh.compare(table(), "later ~ x + z + offset(5 * t)", repeats=1)
    assert "glm" in changes.left_out
    assert changes.table["error"].iloc[0] == pytest.approx(1, abs=0.15)
    classes = bh.compare(table(), "sold ~ z + offset(log(t))", repeats=1)
    assert set(classes.models) == {"logistic", "penalized_logistic", "additive", "baseline"}
    assert classes.table["tied"]["baseline"]
    for methods, message in [(["ols", "glm"], "different scales"), (["knn"], "no linear predictor")]:
        with pytest.raises(InputError, match=message):
            bh.compare(table(), "idle ~ x + offset(log(t))", methods=methods)


def test_a_few_whole_numbers_with_an_offset_are_counts():
    d = table().assign(few=lambda d: np.minimum(d["idle"] // 4, 3))
    assert bh.compare(d, "few ~ x + offset(log(t))", repeats=1, cv=3).task == "regression"


def test_links_of_the_binomial_family_can_be_compared():
    methods = {link: bh.GLM(family="binomial", link=link) for link in ("logit", "cloglog")}
    result = bh.compare(
        table(), "cbind(count, idle) ~ x", methods=methods, metric="binomial_deviance", repeats=1
    )
    assert result.best == "logit"


def test_the_commands_fit_and_predict(tmp_path):
    d, rows, saved = table(), str(tmp_path / "rows.csv"), str(tmp_path / "model.json")
    d.assign(t=d["t"].mask(d.index == 2)).to_csv(rows, index=False)
    formula = "events ~ x + offset(log(t))"
    expected = bh.GLM(formula, family="poisson").fit(d.drop(2))
    for choice in (["--method", "glm"], ["--family", "poisson"]):
        result = CliRunner().invoke(
            app, ["fit", rows, "--formula", formula, *choice, "--json", "--save", saved]
        )
        document = json.loads(result.stdout)
        assert (document["family"], document["link"], document["dispersion"]) == ("poisson", "log", 1)
        assert document["aic"] == pytest.approx(expected.aic_)
    output = str(tmp_path / "out.csv")
    result = CliRunner().invoke(app, ["predict", saved, rows, "--interval", "confidence", "--output", output])
    assert "The prediction is empty for 1 row with missing values: t (1)" in " ".join(result.stderr.split())
    predicted = pd.read_csv(output, skip_blank_lines=False)
    assert predicted.iloc[2].isna().all()
    assert_allclose(predicted.drop(2), expected.predict_interval(d.drop(2)))


def test_an_offset_written_as_a_logarithm_gets_the_log_link():
    d = table().assign(few=lambda d: np.random.default_rng(0).poisson(3 + np.log(d["t"]).clip(-2)))
    assert {"glm", "additive"} <= set(bh.compare(d, "few ~ x + offset(log(t))", repeats=1).models)
