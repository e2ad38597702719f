import numpy as np
import pytest
from scipy import stats

import betahat as bh
from tests.support import regression, table_for

pytestmark = pytest.mark.filterwarnings("ignore::betahat.BetahatWarning")


def test_split_p_values_are_uniform_on_noise_where_the_ordinary_ones_are_not():
    valid, ordinary = [], []
    for rng in map(np.random.default_rng, range(150)):
        X, y, model = rng.standard_normal((100, 50)), rng.standard_normal(100), bh.Stepwise(n_features=3)
        valid += bh.split_tests(model, X, y)["p_value"].tolist()[1:]
        ordinary.append(bh.OLS().fit(X[:, model.fit(X, y).coef_ != 0], y).f_test().p_value)
    assert stats.kstest(valid, "uniform").pvalue > 0.01
    assert np.mean(np.array(ordinary) < 0.05) > 0.9


def test_real_terms_are_chosen_often_and_noise_seldom():
    frequency = bh.selection_frequency(bh.Stepwise(cv=4), *regression(200, 12), n_resamples=30)
    assert (frequency[["x0", "x1", "x2"]] == 1).all()
    assert frequency[[f"x{j}" for j in range(5, 12)]].mean() < 0.3


def test_classifiers_factors_and_groups():
    frame, model = table_for(bh.LDA, 300).assign(g=np.arange(300) // 5), bh.PenalizedLogistic(alpha=0.02)
    assert list(bh.selection_frequency(model, frame, "y", groups="g", n_resamples=5).sort_index().index) == [
        "a",
        "b",
        "c d",
        "colour",
        "é",
    ]
    assert bh.split_tests(model, frame, "y", groups="g").loc[("c", "a"), "p_value"] < 0.01
