"""Saved models. The files in saved/ are of format version 1: every release must open them as they are."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from sklearn.model_selection import KFold

import betahat as bh
from betahat.models import saving
from tests.support import PREDICTORS, table_for

SAVED = Path(__file__).parent / "saved"


@pytest.fixture
def stored(tmp_path):
    bh.OLS("y ~ log(abs(a)) + colour", covariance="hc1").fit(table_for(bh.OLS)).save(tmp_path / "model.json")
    return tmp_path / "model.json"


def resealed(document):
    return json.dumps(
        document | {"sha256": saving._digest({key: document[key] for key in ("class", "parameters", "fit")})}
    )


@pytest.mark.parametrize("cls", [*PREDICTORS, bh.PCA])
def test_a_stored_model_of_each_class_still_predicts(cls):
    expected = json.loads((SAVED / "expected.json").read_text())
    model = bh.load(SAVED / f"{cls.__name__}.json")
    method = next(name for name in ("predict_proba", "predict", "transform") if hasattr(model, name))
    assert type(model) is cls
    np.testing.assert_allclose(
        getattr(model, method)(pd.DataFrame(expected["rows"])), expected[cls.__name__], rtol=1e-12
    )
    assert str(model.summary())


@pytest.mark.parametrize("cls", [bh.OLS, bh.Logistic])
def test_inference_survives(cls, tmp_path):
    frame = table_for(cls)
    model = cls("y ~ a + colour", covariance="hc1").fit(frame)
    model.save(tmp_path / "model.json")
    copy = bh.load(tmp_path / "model.json")
    pd.testing.assert_frame_equal(copy.coef_table(), model.coef_table(), check_exact=True)
    pd.testing.assert_frame_equal(
        copy.predict_interval(frame), model.predict_interval(frame), check_exact=True
    )


def test_unusual_parameters_and_levels(tmp_path):
    frame = table_for(bh.OLS).assign(
        band=lambda frame: pd.cut(frame["a"], 3), flag=lambda frame: frame["b"] > 0
    )
    model = bh.Lasso(alpha=np.geomspace(1, 1e-3, 5), cv=KFold(3), penalty_factor=pd.Series({"a": 0.0})).fit(
        frame, "y"
    )
    model.save(tmp_path / "model.json")
    np.testing.assert_array_equal(bh.load(tmp_path / "model.json").predict(frame), model.predict(frame))


def test_a_newer_version_and_a_changed_number_are_refused(stored):
    document = json.loads(stored.read_text())
    stored.write_text(json.dumps(document | {"version": saving.VERSION + 1}))
    with pytest.raises(ValueError, match="newer"):
        bh.load(stored)
    document["fit"]["fields"]["n_rows"] += 1
    stored.write_text(json.dumps(document))
    with pytest.raises(ValueError, match="damaged"):
        bh.load(stored)


def test_a_formula_that_is_code_is_refused_and_not_run(stored, tmp_path):
    code = f"open('{(tmp_path / 'ran').as_posix()}', 'w')"
    stored.write_text(resealed(json.loads(stored.read_text().replace("log(abs(a))", code))))
    with pytest.raises(ValueError, match="not allowed"):
        bh.load(stored)
    assert not (tmp_path / "ran").exists()


def test_a_failed_save_leaves_the_old_file(stored):
    before = stored.read_bytes()
    model = bh.load(stored)
    model.n_jobs = object()
    with pytest.raises(ValueError, match="cannot be saved"):
        model.save(stored)
    assert stored.read_bytes() == before
    assert list(stored.parent.iterdir()) == [stored]


JSON = st.recursive(
    st.none()
    | st.integers()
    | st.floats(allow_nan=False)
    | st.sampled_from(["Fit", "OLS", "object", "os.system", "F", ""]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["record", "fields", "array", "dict"]), inner)
    ),
    max_leaves=5,
)


@settings(
    max_examples=200,
    deadline=None,
    derandomize=True,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(data=st.data())
def test_any_damage_gives_a_model_or_a_clear_error(stored, data):
    document = node = json.loads(stored.read_text())
    while True:
        key = data.draw(st.sampled_from(list(node) if isinstance(node, dict) else range(len(node))))
        if not isinstance(node[key], dict | list) or not node[key] or data.draw(st.integers(0, 9)) == 0:
            break
        node = node[key]
    node[key], text = data.draw(JSON), stored.read_text()
    damaged = stored.with_name("damaged.json")
    damaged.write_text(text[: data.draw(st.integers(0, len(text) - 2))])
    with pytest.raises(bh.InputError, match="not valid JSON"):
        bh.load(damaged)
    damaged.write_text(resealed(document))
    try:
        outcome = bh.load(damaged)
    except bh.InputError as error:
        outcome = error
    assert isinstance(outcome, bh.OLS | bh.InputError)
