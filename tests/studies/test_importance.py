import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.model_selection import KFold

import betahat as bh

pytestmark = pytest.mark.filterwarnings("ignore::betahat.BetahatWarning")

FOLDS = KFold(5, shuffle=True, random_state=0)


def table(rows=300, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.standard_normal((rows, 3)), columns=["a", "b", "noise"])
    frame = frame.assign(g=rng.choice(list("uvw"), rows), w=rng.integers(1, 4, rows))
    return frame.assign(y=2 * frame.a + frame.b + 1.5 * (frame.g == "v") + rng.standard_normal(rows)), rng


@pytest.mark.parametrize(
    ("model", "metric"),
    [(bh.OLS, "squared_error"), (bh.OLS, "absolute_error"), (bh.Logistic, "log_loss"), (bh.QDA, "log_loss")],
)
def test_it_equals_naive_refitting(model, metric):
    rows, terms = table()[0], ["a", "b", "I(b**2)", "g", "noise", "a:g"][: 6 if model is not bh.QDA else 3]
    rows["y"] = rows.y > 1 if metric == "log_loss" else rows.y

    def error(terms):
        formula = f"y ~ {' + '.join(terms)}"
        result = bh.compare(rows, formula, methods={"m": model()}, cv=FOLDS, metric=metric, sample_weight="w")
        return result, result.table["error"]["m"]

    result, whole = error(terms)
    for name, rise in result.importance["importance"].items():
        rest = [term for term in terms if name not in term.replace("I(", "").replace("**2)", "").split(":")]
        assert rise == pytest.approx(error(rest)[1] - whole, rel=1e-5, abs=1e-7)


def test_intervals_cover_the_true_rise():
    covered = []
    for seed in range(30):
        found = bh.compare(table(200, seed)[0], "y ~ a + b + noise", methods=["ols"], repeats=1).importance
        truth = pd.Series({"a": 4.0, "b": 1.0, "noise": 0.0})[found.index]
        covered.append((found["conf_low"] <= truth) & (truth <= found["conf_high"] + 0.02))
    assert pd.DataFrame(covered).mean().min() >= 0.9


def test_correlated_columns_are_said_to_stand_in_for_each_other():
    rows, rng = table()
    result = bh.compare(rows.assign(twin=rows.a + rng.standard_normal(300) / 20), "y", methods=["ridge"])
    assert result.importance["stand_ins"][["a", "twin", "b"]].tolist() == ["twin", "a", ""]
    assert "a and twin stand in for each other" in result.verdict
    assert "b and g matter most" in result.verdict


def test_a_curve_is_credited_where_neighbours_win():
    rows, _ = table(600)
    result = bh.compare(
        rows.assign(y=rows.y / 5 + 3 * rows.noise**2), "y ~ b + noise", methods=["ols", "knn"]
    )
    assert result.importance.index[0] == "noise"
    assert "Straight lines miss something" in result.verdict


def test_wide_data_do_not_credit_the_noise_that_was_selected():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((120, 1500))
    found = bh.compare(X, 3 * X[:, 7] + rng.standard_normal(120), methods=["lasso"], repeats=1).importance
    assert len(found) == 1500
    assert found.index[found["conf_low"] > 0.05].tolist() == ["x7"]


def test_many_inputs_of_a_classifier():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((1500, 110))
    found = bh.compare(X, rng.random(1500) < expit(3 * X[:, 105]), methods=["lda"]).importance
    assert found.index[0] == "x105"
    assert found["importance"].notna().sum() == 100
