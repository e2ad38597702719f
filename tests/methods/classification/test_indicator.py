"""The invariances that it shares with discriminant analysis are tested there."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import betahat as bh
from tests.support import answers_of_r

pytestmark = pytest.mark.filterwarnings("ignore::betahat.BetahatWarning")

R = answers_of_r("discriminants")


def test_agrees_with_lm():
    model = bh.IndicatorRegression().fit(R["X"], R["y"])
    assert_allclose(np.column_stack([model.intercept_, model.coef_]), R["indicator"], atol=1e-13)
    assert_allclose(model.decision_function(R["new"]).sum(axis=1), 1, atol=1e-13)


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("n_columns", [5, 60])
@pytest.mark.parametrize("separating", [False, True])
def test_is_weighted_least_squares(n_classes, n_columns, separating):
    rng = np.random.default_rng(0)
    X, y, weights = rng.normal(size=(40, n_columns)), np.arange(40) % n_classes, rng.uniform(0.1, 2, 40)
    X[:, 0] = y**2 if separating else X[:, 0] + y
    design, roots = np.column_stack([np.ones(40), X]), np.sqrt(weights)[:, None]
    expected = design @ np.linalg.lstsq(roots * design, roots * np.eye(n_classes)[y])[0]
    model = bh.IndicatorRegression().fit(X, y, sample_weight=weights)
    assert_allclose(model.fitted_values(X), expected, atol=1e-11)
    assert_allclose(model.decision_function(X), expected if n_classes > 2 else expected @ [-1, 1], atol=1e-11)


def test_probabilities_are_clipped_fitted_values():
    model, new = bh.IndicatorRegression().fit(R["X"], R["y"]), 5 * np.array(R["new"])
    values = model.fitted_values(new)
    assert values.min() < 0
    clipped = np.maximum(values, 0.01 / 4)
    assert_allclose(model.predict_proba(new), clipped / clipped.sum(axis=1, keepdims=True), rtol=1e-12)
    assert (model.classes_[clipped.argmax(axis=1)] == model.predict(new)).all()


def test_masks_a_middle_class_that_lda_finds():
    """ESL figure 4.2."""
    y = np.arange(300) % 3
    X = 10 * y[:, None] + np.random.default_rng(0).normal(size=(300, 1))
    assert (bh.IndicatorRegression().fit(X, y).predict(X)[y == 1] == 1).mean() < 0.1
    assert bh.LDA().fit(X, y).score(X, y) == 1
