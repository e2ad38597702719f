"""Changes to the input that must not change the model, for every estimator."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

import betahat as bh
from tests.support import (
    ADDITIVE,
    PREDICTORS,
    folds_of,
    outputs,
    regression,
    response_for,
    splits_of,
    table_for,
    with_folds,
)

pytestmark = [
    pytest.mark.parametrize("cls", PREDICTORS),
    pytest.mark.filterwarnings("ignore::betahat.BetahatWarning"),
]
N = 90
LABELS = np.random.default_rng(0).permutation(N) % 3


@pytest.fixture
def data(cls):
    X, y = regression(N, 5)
    return X, response_for(cls, y)


def fitted(cls, X, y, weights=None, labels=LABELS, **parameters):
    return with_folds(cls, splits_of(labels), **parameters).fit(X, y, weights)


def assert_same(a, b, tolerance=1e-7):
    np.testing.assert_allclose(a, b, rtol=tolerance, atol=tolerance)


def test_units(cls, data):
    X, y = data
    units = np.array([1e12, 1e-12, 1, 1e5, 1e-3])
    assert_same(outputs(fitted(cls, X * units, y), X * units), outputs(fitted(cls, X, y), X))


def test_timestamps(cls, data):
    X, y = data
    X, shift = (1000 * X).round(), np.array([1.7e9, 0, 0, -1.7e9, 0])
    assert_same(outputs(fitted(cls, X + shift, y), X + shift), outputs(fitted(cls, X, y), X))


def test_order_of_rows_and_columns(cls, data):
    X, y = data
    rows = np.random.default_rng(1).permutation(N)
    shuffled = fitted(cls, X[rows, ::-1], y[rows], labels=LABELS[rows])
    assert_same(outputs(shuffled, X[:, ::-1]), outputs(fitted(cls, X, y), X))


@pytest.mark.parametrize(
    "convert",
    [
        lambda X: X.astype(np.float32),
        lambda X: X.astype(np.int32),
        np.asfortranarray,
        lambda X: np.repeat(X, 2, axis=1)[:, ::2],
        lambda X: np.broadcast_to(X, X.shape),
        np.ndarray.tolist,
        sparse.csr_array,
        sparse.csc_matrix,
        pd.DataFrame,
        pl.DataFrame,
    ],
    ids=["float32", "int32", "fortran", "strided", "read-only", "list", "csr", "csc", "pandas", "polars"],
)
def test_type_and_layout(cls, data, convert):
    X, y = data
    X = (1000 * X).round() * (np.abs(X) > 0.7)
    given, before = convert(X), X.copy()
    assert_same(outputs(fitted(cls, given, y), given), outputs(fitted(cls, X, y), X))
    np.testing.assert_array_equal(X, before)


def test_integer_and_zero_weights_are_repeated_and_deleted_rows(cls, data):
    X, y = data
    weights = np.random.default_rng(2).integers(0, 4, N)
    rows = np.arange(N).repeat(weights)
    weighted, repeated = fitted(cls, X, y, weights), fitted(cls, X[rows], y[rows], labels=LABELS[rows])
    assert_same(outputs(weighted, X), outputs(repeated, X))
    assert weighted.df_ == pytest.approx(repeated.df_)
    assert weighted.n_rows_ == np.count_nonzero(weights)


def test_thread_count(cls):
    X, y = regression(1500, 30 if cls is bh.BestSubset else 40)
    y, splits = response_for(cls, y, 2), folds_of(1500, 3)
    one, three = (with_folds(cls, splits, n_jobs=n_jobs).fit(X, y) for n_jobs in (1, 3))
    assert_same(outputs(one, X), outputs(three, X), 1e-6)


def test_frames_formulas_and_arrays_agree(cls):
    frame, splits = table_for(cls), folds_of(120, 3)
    encoded = pd.get_dummies(frame.drop(columns="y"), drop_first=True).to_numpy(float)
    by_name = with_folds(cls, splits).fit(frame, "y")
    assert by_name.columns_ == ["a", "b", "c d", "é", "colour[T.green]", "colour[T.red]"]
    assert_same(
        outputs(with_folds(cls, splits, "y ~ .").fit(pl.from_pandas(frame)), frame), outputs(by_name, frame)
    )
    if cls not in (bh.GroupLasso, bh.BestSubset, bh.Stepwise, *ADDITIVE):
        assert_same(
            outputs(with_folds(cls, splits).fit(encoded, frame["y"]), encoded), outputs(by_name, frame)
        )


def test_columns_are_matched_by_name(cls):
    frame = table_for(cls)
    model = with_folds(cls, 3, missing="drop").fit(frame, "y")
    np.testing.assert_array_equal(model.predict(frame.iloc[:, ::-1].assign(extra="x")), model.predict(frame))
    with pytest.raises(ValueError, match="'c d'"):
        model.predict(frame.drop(columns="c d"))
    with pytest.raises(ValueError, match=r"'colour'.*'mauve'"):
        model.predict(frame.assign(colour="mauve"))


def test_saving_and_pickling_change_no_bit(cls, tmp_path):
    frame = table_for(cls)
    model = with_folds(cls, 3, "y ~ poly(a, 2) + log(abs(b)) + `c d` * C(colour, ref='red')").fit(frame)
    model.save(tmp_path / "model.json")
    for copy in (bh.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(outputs(copy, frame), outputs(model, frame))
        assert str(copy.summary()) == str(model.summary())
        assert copy.get_params() == model.get_params()
