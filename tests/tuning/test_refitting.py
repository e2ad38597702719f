"""Each fast curve equals refitting at fixed values on the same folds."""

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    LeaveOneOut,
    RepeatedKFold,
    ShuffleSplit,
    TimeSeriesSplit,
)

import betahat as bh
from tests.support import regression

TUNED = [
    bh.Ridge,
    bh.Lasso,
    bh.ElasticNet,
    bh.Bridge,
    bh.LeastAngle,
    bh.BestSubset,
    bh.Stepwise,
    bh.PCR,
    bh.PLS,
]


def with_sentinel():
    X, y = regression(50)
    X[7, 2] = 1e9
    return X, y


def nearly_collinear():
    X, y = regression(50)
    X[:, 5] = X[:, 0] + 1e-6 * X[:, 5]
    return X, y


def constant_in_a_fold():
    X, y = regression(50)
    X[:, 3] = 0.3 + (np.arange(50) == 4)
    return X, y


DATA = {
    "plain": lambda: regression(50),
    "sentinel": with_sentinel,
    "nearly collinear": nearly_collinear,
    "constant in a fold": constant_in_a_fold,
    "nearly perfect": lambda: regression(50, noise=1e-6),
    "wide": lambda: regression(24, 30),
}


def refitted_errors(model, name, values, X, y, splits, weights=None, loss=np.square):
    weights = np.ones(len(y)) if weights is None else weights
    errors = []
    for value in values:
        fixed = clone(model).set_params(**{name: value})
        losses = [loss(y[b] - fixed.fit(X[a], y[a], weights[a]).predict(X[b])) for a, b in splits]
        errors.append(
            np.average(np.concatenate(losses), weights=np.concatenate([weights[b] for _, b in splits]))
        )
    return errors


@pytest.mark.parametrize("data", DATA)
@pytest.mark.parametrize("cls", TUNED)
def test_curves_equal_refitting(cls, data):
    X, y = DATA[data]()
    weights, splits = np.random.default_rng(0).uniform(0.5, 2, len(y)), list(KFold(4).split(X))
    model = cls(cv=splits).fit(X, y, weights)
    curve = model.cv_.iloc[np.linspace(0, len(model.cv_) - 1, 5).astype(int)]
    name = curve.columns[0]
    model.set_params(**{other: curve[other].iloc[0] for other in list(model.path_.parameters)[1:]})
    expected = refitted_errors(model, name, curve[name].tolist(), X, y, splits, weights)
    np.testing.assert_allclose(curve["error"], expected, rtol=1e-7)


@pytest.mark.parametrize(
    "cv",
    [
        TimeSeriesSplit(4),
        ShuffleSplit(3, random_state=0),
        LeaveOneOut(),
        GroupKFold(3),
        RepeatedKFold(n_repeats=2, random_state=0),
    ],
)
@pytest.mark.parametrize(("metric", "loss"), [("squared_error", np.square), ("absolute_error", np.abs)])
@pytest.mark.filterwarnings("ignore")
def test_any_splitter_and_loss(cv, metric, loss):
    (X, y), groups, alphas = regression(30), np.arange(30) % 7, [1.0, 0.1, 0.0]
    groups = groups if isinstance(cv, GroupKFold) else None
    model = bh.Lasso(alpha=alphas, cv=cv, metric=metric).fit(X, y, groups=groups)
    expected = refitted_errors(model, "alpha", alphas, X, y, list(cv.split(X, y, groups)), loss=loss)
    np.testing.assert_allclose(model.cv_["error"], expected, rtol=1e-10)


def test_default_folds_keep_groups_together():
    rng = np.random.default_rng(0)
    groups = np.arange(30).repeat(6)
    X, y = rng.standard_normal((30, 28))[groups], rng.standard_normal(30)[groups]
    assert bh.Ridge().fit(X, y).cv_["error"].min() < 0.2 * y.var()
    assert bh.Ridge().fit(X, y, groups=groups).cv_["error"].min() > 0.8 * y.var()


def test_the_one_standard_error_rule_takes_the_simplest_within_reach():
    X, y = regression()
    model = bh.Lasso(tune="cv1se").fit(X, y)
    curve = model.cv_
    best = curve.loc[curve["error"].idxmin()]
    assert model.alpha_ == curve["alpha"][curve["error"] <= best["error"] + best["std_error"]].max()
    assert bh.Lasso().fit(X, y).alpha_ == best["alpha"] < model.alpha_


def test_criteria_are_the_textbook_ones():
    X, y = regression()
    full = bh.OLS().fit(X, y)
    for rule in ("aic", "bic", "cp"):
        model = bh.BestSubset(tune=rule).fit(X, y)
        chosen = bh.OLS().fit(X[:, model.coef_ != 0], y)
        cp = (chosen.rss_ + 2 * chosen.rank_ * full.sigma_**2) / len(y)
        assert model.cv_["error"].min() == pytest.approx(
            {"aic": chosen.aic_, "bic": chosen.bic_, "cp": cp}[rule]
        )
    with pytest.raises(ValueError, match="more rows than columns"):
        bh.Stepwise(tune="bic").fit(*regression(20, 50))


def test_an_automatic_grid_goes_on_while_the_error_falls():
    X, y = regression(60, 200, noise=1e-3)
    model = bh.Lasso().fit(X, y)
    assert model.alpha_ < 1e-3 * model.path_.grid[0]


def test_a_given_grid_warns_at_its_edge():
    with pytest.warns(bh.BetahatWarning, match="edge of the grid"):
        bh.Lasso(alpha=[1.0, 0.8]).fit(*regression())
