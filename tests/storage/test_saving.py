"""Saved models. The files in saved/ are of every format version: each release must open them as they are."""

import json
from contextlib import suppress
from functools import reduce
from operator import getitem
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from sklearn.model_selection import KFold

import betahat as bh
from betahat.storage import files
from tests.storage.saved.make import numbers_of, rows_for, unusual_models
from tests.support import PREDICTORS, table_for

SAVED = Path(__file__).parent / "saved"
SINCE_VERSION_1 = [bh.GLM, bh.PenalizedGLM, bh.AdditiveRegressor, bh.AdditiveClassifier]


@pytest.fixture
def stored(tmp_path):
    bh.OLS("y ~ log(abs(a)) + colour", covariance="hc1").fit(table_for(bh.OLS)).save(tmp_path / "model.json")
    return tmp_path / "model.json"


def resealed(document):
    sections = {key: value for key, value in document.items() if key not in files.HEADER}
    return json.dumps(document | {"sha256": files.digest(sections)})


def stored_models():
    paths = sorted(SAVED.glob("version*/*.json"))
    return [path for path in paths if path.stem not in ("answers", "expected")]


@pytest.mark.filterwarnings("ignore::betahat.BetahatWarning")
@pytest.mark.parametrize("path", stored_models(), ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_stored_model_opens_whole_and_can_be_saved_again(path, tmp_path):
    expected = json.loads((path.parent / "answers.json").read_text())[path.stem]
    model = bh.load(path)
    model.save(tmp_path / "again.json")
    for copy in model, bh.load(tmp_path / "again.json"):
        found = numbers_of(copy, path.stem)
        assert list(found) == list(expected)
        for key, values in expected.items():
            np.testing.assert_allclose(found[key], values, rtol=1e-11, atol=1e-13, err_msg=key)
        assert str(copy.summary()) == str(model.summary())
        assert copy.missing == ("drop" if path.parent.name == "version1" else model.missing)


def test_every_version_has_stored_models():
    versions = {json.loads(path.read_text())["version"] for path in stored_models()}
    assert versions == set(range(1, files.VERSION + 1))


@pytest.mark.filterwarnings("ignore::betahat.BetahatWarning")
def test_saving_changes_nothing(tmp_path):
    for name, model in unusual_models().items():
        model.save(tmp_path / "model.json")
        copy = bh.load(tmp_path / "model.json")
        np.testing.assert_equal(numbers_of(copy, name), numbers_of(model, name))
        assert str(copy.summary()) == str(model.summary())


def test_a_sparse_model_makes_a_small_file(tmp_path):
    X = np.random.default_rng(0).standard_normal((60, 20_000))
    model = bh.Lasso(cv=3).fit(X, X[:, :3].sum(axis=1))
    model.save(path := tmp_path / "model.json")
    assert path.stat().st_size < 200_000
    np.testing.assert_array_equal(bh.load(path).path_.coef, model.path_.coef)


def test_the_documented_sections_are_enough_to_predict(tmp_path):
    frame = table_for(bh.OLS)
    model = bh.Lasso("y ~ a + b").fit(frame)
    model.save(path := tmp_path / "model.json")
    document = json.loads(path.read_text())
    predictor, X = document["predictor"], frame[document["encoding"]["terms"]]
    assert (predictor["kind"], predictor["link"]) == ("linear", "identity")
    by_hand = X @ predictor["coefficients"]["values"] + predictor["intercepts"]["values"][0]
    np.testing.assert_allclose(by_hand, model.predict(frame))
    path.write_text(resealed({key: document[key] for key in document if key not in ("path", "tuning")}))
    np.testing.assert_array_equal(bh.load(path).predict(frame), model.predict(frame))


@pytest.mark.parametrize("cls", [cls for cls in [*PREDICTORS, bh.PCA] if cls not in SINCE_VERSION_1])
def test_a_stored_model_of_each_class_still_predicts(cls):
    expected = json.loads((SAVED / "version1" / "expected.json").read_text())
    model = bh.load(SAVED / "version1" / f"{cls.__name__}.json")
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
    stored.write_text(json.dumps(document | {"version": files.VERSION + 1}))
    with pytest.raises(ValueError, match="newer"):
        bh.load(stored)
    document["training"]["rows"] += 1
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
        | st.dictionaries(st.sampled_from(["shape", "values", "tuple", "dict"]), inner)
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


def places_in(value, path=()):
    yield path
    children = (
        value.items() if isinstance(value, dict) else enumerate(value[:2]) if isinstance(value, list) else ()
    )
    for key, child in children:
        yield from places_in(child, (*path, key))


@pytest.mark.parametrize(
    "name", ["Lasso", "binary", "responses", "QDA", "LDA", "KNNClassifier", "PCA", "Stepwise"]
)
@pytest.mark.filterwarnings("ignore")
def test_an_edited_model_with_a_fresh_digest_works_or_is_refused(name, tmp_path):
    text, rng = (SAVED / "version2" / f"{name}.json").read_text(), np.random.default_rng(0)
    places = [path for path in places_in(json.loads(text)) if len(path) > 1]
    for place in rng.permutation(len(places))[:60]:
        document = json.loads(text)
        *parents, key = places[place]
        owner = reduce(getitem, parents, document)
        owner[key] = [None, -1, 10**6, "x", [], {}, True, 0, 0.5][rng.integers(9)]
        (tmp_path / "edited.json").write_text(resealed(document))
        with suppress(bh.InputError):
            model = bh.load(tmp_path / "edited.json")
            numbers_of(model, name), str(model.summary())
            assert isinstance(model, bh.PCA) or len(model.predict(rows_for(name))) == 3
