"""Pearson's test."""

import pandas as pd
import pytest
from scipy import stats

import betahat as bh


def test_expected_counts_and_estimated_parameters():
    test = bh.goodness_of_fit([30, 50, 12, 8], [25, 50, 15, 10], n_estimated=1)
    assert (test.statistic, test.p_value) == pytest.approx(
        stats.chisquare([30, 50, 12, 8], [25, 50, 15, 10], 1)
    )
    assert test.df == 2


def test_labels_are_matched():
    assert bh.goodness_of_fit({"b": 30, "a": 10}, {"a": 0.25, "b": 0.5, "c": 0.25}).statistic == 15
    table = pd.DataFrame([[10, 20], [30, 45]], columns=["u", "v"])
    assert bh.goodness_of_fit(table, table.iloc[::-1, ::-1]).statistic == 0


def test_rare_cells_get_a_warning():
    with pytest.warns(bh.BetahatWarning, match="smallest expected count is 2"):
        bh.goodness_of_fit([1, 3])


@pytest.mark.parametrize(
    "arguments",
    [
        [[5]],
        [[0.2, 0.8]],
        [[-1, 9]],
        [["a", "b"]],
        [[[0, 0], [7, 9]]],
        [[9, 9], [1, 2]],
        [[9, 9], [1, 0]],
        [[9, 9], [0.2, 0.3, 0.5]],
        [{"a": 9, "z": 9}, {"a": 0.5, "b": 0.5}],
    ],
)
def test_bad_counts_are_refused(arguments):
    with pytest.raises(bh.InputError):
        bh.goodness_of_fit(*arguments)
