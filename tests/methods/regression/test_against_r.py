import numpy as np
import pytest

import betahat as bh
from tests.support import answers_of_r

STORED = answers_of_r("regression")


@pytest.fixture(params=STORED)
def case(request):
    stored = STORED[request.param]
    return np.array(stored["X"]), np.array(stored["y"]), stored


@pytest.mark.parametrize("method", ["lar", "lasso", "stagewise"])
def test_lars(case, method):
    X, y, stored = case
    alphas, coef = stored["lars"][method]["alpha"], stored["lars"][method]["coef"]
    path = bh.LeastAngle(method=method).path(X, y)
    knots = np.append(True, np.diff(alphas) < -1e-12)  # lars lists a knot twice after a step of no length
    np.testing.assert_allclose(path.grid, [*np.array(alphas)[knots], 0], atol=1e-9)
    np.testing.assert_allclose(path.coef, np.array(coef)[[*knots, True]], atol=1e-8)


@pytest.mark.parametrize(("name", "cls"), [("pls", bh.PLS), ("pcr", bh.PCR)])
def test_pls(case, name, cls):
    X, y, stored = case
    path = cls(n_components=range(1, len(stored[name]) + 1)).path(X, y)
    np.testing.assert_allclose(path.predict(X).T, stored[name], atol=1e-9)


@pytest.mark.parametrize(("name", "l1_ratio"), [("lasso", 1.0), ("elastic_net", 0.4)])
def test_glmnet(case, name, l1_ratio):
    X, y, stored = case
    path = bh.ElasticNet(alpha=stored["alpha"], l1_ratio=l1_ratio).path(X, y / y.std())
    np.testing.assert_allclose(path.coef, stored["glmnet"][name], atol=1e-8)


@pytest.mark.parametrize("method", ["exhaustive", "forward", "backward"])
def test_leaps(method):
    stored = STORED["tall"]
    model = bh.BestSubset() if method == "exhaustive" else bh.Stepwise(direction=method)
    np.testing.assert_allclose(
        model.fit(stored["X"], stored["y"]).rss_[1:], stored["leaps"][method], rtol=1e-10
    )
