"""The examples run, and show what the book says they do."""

import runpy
from pathlib import Path

import numpy as np


def table_of(name):
    return runpy.run_path(str(Path(__file__).parents[1] / "examples" / f"{name}.py"))["table"]


def test_a_middling_k_comes_nearest_to_the_conditional_mean():
    table = table_of("conditional_mean")
    assert table.error_rate.idxmin() == "Bayes"
    assert table.squared_distance.drop("Bayes").idxmin() == "15 nearest"


def test_the_curse_is_bias_for_a_bump_and_variance_for_a_cubic():
    table = table_of("curse_of_dimensionality")
    assert table.bump_bias2[1] < 0.01 < 0.9 < table.bump_bias2[10]
    assert table.cubic_variance[10] > 5 * table.cubic_bias2[10]
    assert table.error_over_ols.between(1.99, 2.3).all()


def test_error_grows_in_proportion_to_p():
    table = table_of("error_grows_with_p")
    np.testing.assert_allclose(table.variance, table.book - table.noise, rtol=0.15)
    np.testing.assert_allclose(table.bias2, 0, atol=1e-20)


def test_indicator_regression_masks_the_middle_class():
    table = table_of("masking")
    assert table.middle_found["indicator"] < 0.5 < 0.98 < table.middle_found["lda"]
