import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeRegressor

import betahat as bh

pytestmark = pytest.mark.filterwarnings("ignore::betahat.BetahatWarning")

FOLDS = KFold(4, shuffle=True, random_state=0)


@pytest.fixture
def rows():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.standard_normal((200, 2)), columns=["a", "b"]).assign(
        g=rng.choice(list("uvw"), 200)
    )
    return frame.assign(y=4.0 * (frame.a > 0) + (frame.g == "v") + rng.standard_normal(200) / 2)


def test_it_is_scored_on_the_same_folds_and_predicts_from_a_table(rows, tmp_path):
    tree = DecisionTreeRegressor(max_depth=2, random_state=0)
    result = bh.compare(rows, "y", methods=["ols", tree], cv=FOLDS, test=rows)
    X = pd.get_dummies(rows.drop(columns="y"), drop_first=True).to_numpy(float)
    expected = -cross_val_score(tree, X, rows.y, cv=FOLDS, scoring="neg_mean_squared_error")
    np.testing.assert_allclose(result.fold_errors["DecisionTreeRegressor"], expected)
    assert not hasattr(tree, "tree_")
    model = pickle.loads(pickle.dumps(result)).models[result.best]
    np.testing.assert_allclose(model.predict(rows), tree.fit(X, rows.y).predict(X))
    assert model.estimator_.get_depth() == 2
    assert "It is a yardstick; the best of betahat's methods, ols," in result.verdict
    assert "Predicted against actual" in result.to_html()
    with pytest.raises(bh.InputError, match="save"):
        model.save(tmp_path / "tree.json")


def test_a_pipeline_that_encodes_gets_the_table_itself_and_the_weights(rows):
    encode = make_column_transformer((OneHotEncoder(drop="first"), ["g"]), remainder="passthrough")
    methods = {"ours": "ols", "theirs": make_pipeline(encode, LinearRegression())}
    result = bh.compare(rows, "y", methods=methods, sample_weight=np.arange(200) % 3)
    np.testing.assert_allclose(result.fold_errors["theirs"], result.fold_errors["ours"])
    np.testing.assert_allclose(result.models["theirs"].predict(rows), result.models["ours"].predict(rows))


@pytest.mark.parametrize(
    ("model", "metric", "scoring"),
    [
        (RandomForestClassifier(10, min_samples_leaf=30, random_state=0), "log_loss", "neg_log_loss"),
        (make_pipeline(StandardScaler(), SVC(class_weight={"low": 2})), "error_rate", "accuracy"),
        (SVC(), "auc", "roc_auc"),
    ],
)
def test_classifiers(rows, model, metric, scoring):
    X, y = rows[["a", "b"]], np.where(rows.y + rows.b > 2, "high", "low")
    result = bh.compare(X, y, methods={"theirs": model, "lda": "lda"}, cv=FOLDS, metric=metric)
    scores = cross_val_score(model, X, y, cv=FOLDS, scoring=scoring)
    np.testing.assert_allclose(result.fold_errors["theirs"], (metric != "log_loss") - scores)
    assert set(result.models["theirs"].predict(X)) == {"high", "low"}


def test_one_without_probabilities_is_calibrated_for_the_log_loss(rows):
    result = bh.compare(rows.assign(y=rows.y > 2), "y", methods=[SVC()], cv=3, repeats=1)
    assert result.table["error"]["SVC"] < 0.3


def test_what_cannot_enter_is_refused(rows):
    for methods, words in [
        ([StandardScaler()], "estimators that predict"),
        ([SVC], "estimators that predict"),
        ([SVC(), "ols"], "another task|predicts a number"),
        ([DecisionTreeRegressor(max_depth=-1)], "DecisionTreeRegressor cannot run.*max_depth"),
    ]:
        with pytest.raises(bh.InputError, match=words):
            bh.compare(rows.assign(y=rows.y.round().clip(0, 1)), "y", methods=methods)
