import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import betahat as bh
from tests.support import answers_of_r

R = answers_of_r("logistic")
DATA = pd.DataFrame(R["data"])


@pytest.mark.parametrize("kind", ["sequential", "marginal"])
def test_tables_match_r(kind):
    table = bh.anova(bh.OLS("r ~ x * g + z").fit(DATA), kind=kind)
    assert_allclose(table["sum_sq"], R[f"lm_{kind}"], rtol=1e-9)
    table = bh.anova(bh.Logistic("y ~ x * g + z").fit(DATA), kind=kind, data=DATA)
    assert_allclose(table["statistic"], R[f"glm_{kind}"], rtol=1e-8)


def test_either_order_matches_r():
    small, big = bh.OLS("r ~ x").fit(DATA), bh.OLS("r ~ x * g + z").fit(DATA)
    assert bh.anova(small, big) == bh.anova(big, small)
    assert_allclose(bh.anova(small, big).statistic, R["lm_f"], rtol=1e-9)


@pytest.mark.parametrize("model", [bh.OLS, bh.Logistic])
def test_nesting(model):
    line = model("y ~ x").fit(DATA)
    assert bh.anova(line, model("y ~ poly(x, 3)").fit(DATA)).df == 2
    robust = model("y ~ x + z", covariance="hc1").fit(DATA)
    assert_allclose(bh.anova(line, robust).statistic, robust.test("z = 0").statistic)
    with pytest.raises(ValueError, match="not nested"):
        bh.anova(line, model("y ~ z + g").fit(DATA))
    with pytest.raises(ValueError, match="different rows"):
        bh.anova(model("y ~ x").fit(DATA[1:]), model("y ~ x + z").fit(DATA[:-1]))
    X = np.random.default_rng(0).normal(size=(len(DATA), 3))
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    assert bh.anova(model().fit(X[:, 2:], DATA.y), model().fit(X, DATA.y)).df == 2
    with pytest.raises(ValueError, match="not nested"):
        bh.anova(model().fit(X[:, 2:], DATA.y), model().fit(X[:, :2], DATA.y))


def test_other_models_are_refused():
    with pytest.raises(ValueError, match="selection"):
        bh.anova(bh.Lasso())
