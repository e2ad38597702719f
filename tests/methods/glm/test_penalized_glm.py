from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, stats
from scipy.special import expit, softmax
from sklearn.base import clone
from sklearn.linear_model import GammaRegressor, PoissonRegressor
from sklearn.metrics import mean_absolute_error, mean_tweedie_deviance
from sklearn.utils.estimator_checks import check_estimator

import betahat as bh
from betahat import PenalizedGLM, PenalizedLogistic
from betahat.families.family import Family, Iterates
from betahat.families.tweedie import Poisson
from betahat.solvers.glm_path import path, proximal_newton, quasi_newton, working_loss
from tests.support import answers_of_r, folds_of

pytestmark = pytest.mark.filterwarnings("error::betahat.BetahatWarning", "error::RuntimeWarning")

GLMNET = answers_of_r("penalized_glm")
FORMULA = "y ~ . + offset(known)"


def by_probability(distribution):
    return lambda y, s: (
        y * np.exp(distribution.logpdf(s) - distribution.logcdf(s))
        - (1 - y) * np.exp(distribution.logpdf(s) - distribution.logsf(s))
    )


def by_power(power):
    return lambda y, s: (y - np.exp(s)) * np.exp((1 - power) * s)


# The parameters of each model, and minus the derivative of half its deviance by the score.
MODELS = {
    "gaussian": ({}, lambda y, s: y - s),
    "gaussian_log": ({"link": "log"}, by_power(0)),
    "logit": ({"family": "binomial"}, lambda y, s: y - expit(s)),
    "probit": ({"family": "binomial", "link": "probit"}, by_probability(stats.norm)),
    "cloglog": ({"family": "binomial", "link": "cloglog"}, by_probability(stats.gumbel_l)),
    "poisson": ({"family": "poisson"}, by_power(1)),
    "negative_binomial": (
        {"family": "negative_binomial", "shape": 2.0},
        lambda y, s: (y - np.exp(s)) / (1 + np.exp(s) / 2),
    ),
    "gamma": ({"family": "gamma"}, by_power(2)),
    "tweedie": ({"family": "tweedie"}, by_power(1.5)),
}
CLASSES = {"two_classes": 2, "three_classes": 3}


class Data(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    offsets: np.ndarray | None = None

    @property
    def table(self):
        known = {} if self.offsets is None else {"known": self.offsets}
        return pd.DataFrame(self.X).add_prefix("x").assign(**known, y=self.y)


def simulate(name, n, p, spread=0.0, filled=0.6, seed=0):
    """`spread` is the standard deviation of the offsets."""
    rng = np.random.default_rng(seed)
    X = (rng.standard_normal((n, p)) + 0.5 * rng.standard_normal((n, 1))) * (rng.random((n, p)) < filled)
    offsets, weights = spread * rng.standard_normal(n), rng.integers(1, 5, n) * 1.0
    scores = X[:, :3] @ [0.8, -0.5, 0.3] + offsets
    amounts = np.exp(scores) * rng.gamma(4, 1 / 4, n)
    if name in CLASSES:
        y = (np.outer(scores, range(CLASSES[name])) + rng.gumbel(size=(n, CLASSES[name]))).argmax(axis=1)
    elif name in ("logit", "probit", "cloglog"):
        y = rng.binomial(weights.astype(int), expit(scores)) / weights
    elif name in ("poisson", "negative_binomial"):
        y = 1.0 * rng.poisson(2 * amounts)
    else:
        y = amounts * (rng.random(n) < 0.7 if name == "tweedie" else 1)
    return Data(X, y, weights, offsets if spread else None)


def model_of(name, **options):
    return PenalizedLogistic(**options) if name in CLASSES else PenalizedGLM(**MODELS[name][0] | options)


def path_of(model, data, form=np.asarray):
    if data.offsets is None:
        return model.path(form(data.X), data.y, data.weights)
    return clone(model).set_params(formula=FORMULA).path(data.table, sample_weight=data.weights)


def residuals_of(name, y, scores):
    """Functions x rows."""
    if name == "three_classes":
        return np.eye(3)[:, y] - softmax(scores, axis=0)
    return MODELS["logit" if name in CLASSES else name][1](y, scores)


def worst_violation(name, data, form=np.asarray, **options):
    """Of the optimality conditions along a path, as a share of the penalty."""
    model = model_of(name, **options)
    fitted, (X, y, weights, offsets) = path_of(model, data, form), data
    shares, p = weights / weights.sum(), X.shape[1]
    centred = X - shares @ X * model.fit_intercept
    scale = np.sqrt(shares @ centred**2) if model.standardize else np.ones(p)
    scale[scale < 1e-12] = 1.0
    labels = np.arange(p) if model.groups is None else np.asarray(model.groups)
    same = labels == labels[:, None]
    factor = np.ones(p) if model.penalty_factor is None else np.asarray(model.penalty_factor, float)
    lower, upper = (np.where(np.isinf(factor), 0.0, each) for each in model.bounds or (-np.inf, np.inf))
    factor, worst = np.where(np.isinf(factor), 1.0, factor) * np.sqrt(same.sum(axis=1)), 0.0

    def lengths(values):
        return np.abs(values) if model.groups is None else np.sqrt(same @ (values**2).sum(axis=0)) + 1e-300

    for alpha, l1_ratio, coef, intercept in zip(
        *fitted.parameters.values(), fitted.coef, fitted.intercept, strict=True
    ):
        coef = np.atleast_2d(coef)
        scores = coef @ X.T + np.reshape(intercept, (-1, 1)) + (0.0 if offsets is None else offsets)
        residuals, beta = residuals_of(name, y, scores) * shares, coef * scale
        force = residuals @ centred / scale - alpha * (1 - l1_ratio) * factor * beta
        bound, is_zero = alpha * l1_ratio * factor, lengths(beta) < 1e-200
        pull = np.where(
            is_zero, force / np.maximum(lengths(force), bound + 1e-300), beta / (lengths(beta) + is_zero)
        )
        unmet = force - bound * pull
        unmet *= np.where(unmet > 0, coef < upper - 1e-12, coef > lower + 1e-12)
        assert ((coef >= lower - 1e-12) & (coef <= upper + 1e-12)).all()
        assert model.fit_intercept or not np.any(intercept)
        of_intercept = np.abs(residuals.sum(axis=1)).max() * model.fit_intercept
        worst = np.max([worst, np.abs(unmet).max() / alpha, of_intercept / alpha])
    return worst


@pytest.fixture(params=["batches", "points", "columns", "sparse_columns"])
def route(request, monkeypatch):
    """Sends a small problem the way that a large or a hard one goes, and gives the kind of matrix."""
    if request.param == "points":
        monkeypatch.setattr(quasi_newton, "MOST_STEPS", 1)
    if request.param == "columns":
        monkeypatch.setattr(proximal_newton, "LARGEST_HESSIAN", 0)
    if request.param == "sparse_columns":
        monkeypatch.setattr(working_loss, "LARGEST_DENSIFIED", 500)
        monkeypatch.setattr(path, "FEW_VARIABLES", 0)
        return sparse.csr_array
    return np.asarray


@pytest.mark.parametrize("shape", GLMNET)
@pytest.mark.parametrize("name", GLMNET["tall"]["paths"])
def test_agrees_with_glmnet(shape, name):
    case, paths = GLMNET[shape], GLMNET[shape]["paths"][name]
    data = Data(*map(np.array, (case["X"], paths["y"], case["weights"], case["offset"])))
    for penalty, l1_ratio in {"lasso": 1, "elastic_net": 0.4, "ridge": 0}.items():
        fitted = path_of(model_of(name, alpha=case["alpha"], l1_ratio=l1_ratio), data)
        assert_allclose(np.column_stack([fitted.intercept, fitted.coef]), paths[penalty], rtol=0, atol=1e-6)


@pytest.mark.parametrize("l1_ratio", [1, 0.5, 0])
@pytest.mark.parametrize(("n", "p", "spread"), [(3000, 30, 0.5), (50, 120, 0.5), (40, 1100, 0)])
@pytest.mark.parametrize("name", [*MODELS, "two_classes"])
def test_whole_automatic_paths_are_optimal(name, n, p, spread, l1_ratio):
    assert worst_violation(name, simulate(name, n, p, spread), l1_ratio=l1_ratio) < 1e-7


@pytest.mark.parametrize(
    "options", [{}, {"l1_ratio": 0.3}, {"bounds": (-0.05, 0.1)}, {"penalty_factor": np.arange(400) % 40 / 9}]
)
@pytest.mark.parametrize("name", ["poisson", "three_classes"])
def test_paths_with_many_settled_coefficients_are_optimal(name, options):
    data = simulate(name, 200, 400)
    data.X[:, 200:230] = data.X[:, :30]
    assert worst_violation(name, data, alpha=np.geomspace(0.1, 0.003, 40), **options) < 1e-7


GROUPS = np.array([0, 1, 0, 2, 2, 2, 3, 1, 4, 4, 5, 6, 6, 6, 6, 0])
OPTIONS = [
    {},
    {"l1_ratio": 0},
    {"l1_ratio": 0.5, "fit_intercept": False},
    {"bounds": (-0.2, 0.5), "standardize": False},
    {"penalty_factor": [*np.arange(15) / 8, np.inf]},
]
GROUP_OPTIONS = [
    {},
    {"l1_ratio": 0},
    {"l1_ratio": 0.5, "fit_intercept": False, "standardize": False},
    {"penalty_factor": np.array([1, 0.5, 0, 2, 1, 1, np.inf])[GROUPS]},
]


def awkward(name, spread=0.0):
    """With a repeated column, a constant one, and one far from zero."""
    data = simulate(name, 120, 16, spread, filled=0.4)
    data.X[:, 7], data.X[:, 8], data.X[:, 9] = data.X[:, 1], 3.0, data.X[:, 9] + 50
    return data


@pytest.mark.parametrize("options", OPTIONS)
@pytest.mark.parametrize("name", ["poisson", "gamma", "cloglog", "gaussian_log"])
def test_every_route_is_optimal(route, name, options):
    assert worst_violation(name, awkward(name), route, alpha=np.geomspace(0.5, 0.004, 6), **options) < 1e-7


@pytest.mark.parametrize("options", GROUP_OPTIONS)
@pytest.mark.parametrize("name", ["gaussian", "poisson", "three_classes"])
def test_every_route_is_optimal_with_groups(route, name, options):
    alphas = np.geomspace(0.3, 0.003, 5)
    assert worst_violation(name, awkward(name), route, alpha=alphas, groups=GROUPS, **options) < 1e-7


@pytest.mark.parametrize("name", [*MODELS, "two_classes"])
def test_groups_go_with_offsets_and_with_bounds_on_single_columns(name):
    upper = np.where(np.isin(GROUPS, [3, 5]), 0.01, np.inf)
    assert worst_violation(name, awkward(name, 0.5), groups=GROUPS, bounds=(-np.inf, upper)) < 1e-7


@pytest.mark.parametrize("size", [1, 4])
@pytest.mark.parametrize("name", ["poisson", *CLASSES])
def test_groups_are_screened_in_wide_data(name, size):
    assert worst_violation(name, simulate(name, 50, 1200), groups=np.arange(1200) // size) < 1e-7


def claims(n=400, levels=6):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({name: rng.integers(levels, size=n) for name in ("region", "make")})
    table = table.assign(age=rng.standard_normal(n), years=rng.uniform(0.2, 5, n))
    table["y"] = rng.poisson(table["years"] * np.exp(0.3 * table["age"] + 0.6 * (table["region"] % 3)))
    return table.astype({"region": "category", "make": "category"})


@pytest.mark.parametrize("groups", [None, "terms"])
def test_offsets_go_with_the_sparse_columns_of_large_factors(groups, monkeypatch):
    table, formula = claims(4000, 300), "y ~ age + region + make + offset(log(years))"
    model = PenalizedGLM(formula, family="poisson", alpha=[0.2, 0.05], groups=groups)
    as_sparse = model.path(table)
    monkeypatch.setattr(working_loss, "LARGEST_DENSIFIED", np.inf)
    assert np.count_nonzero(as_sparse.coef[-1]) > 100
    assert_allclose(as_sparse.coef, model.path(table).coef, atol=1e-6)


@pytest.mark.parametrize(
    "model",
    [
        PenalizedGLM("y ~ age + region + make + offset(log(years))", family="poisson"),
        PenalizedLogistic("I(y > 3) ~ age + region + make + offset(log(years))"),
        PenalizedLogistic("C(I(y % 3)) ~ age + region + make"),
    ],
)
def test_a_factor_enters_whole(model):
    fitted = clone(model).set_params(groups="terms").path(claims())
    used = fitted.coef.reshape(len(fitted), -1, 11) != 0
    for term in (used[..., :1], used[..., 1:6], used[..., 6:]):
        assert (term.any(axis=(1, 2)) == term.all(axis=(1, 2))).all()
    assert not used[0].any()
    assert used[1].any()
    assert used[-1].all()
    by_name = clone(model).set_params(groups={"region": "r"}).path(claims())
    assert_allclose(by_name.coef, fitted.coef, atol=1e-9)


@pytest.mark.parametrize("factors", [None, [0, 1, 1, 1, 1, 1]])
@pytest.mark.parametrize("name", ["poisson", "gamma", "probit", "two_classes"])
def test_with_offsets_the_grid_starts_where_the_first_column_enters(name, factors):
    data = simulate(name, 100, 6, 1.0)
    fitted, penalised = path_of(model_of(name, penalty_factor=factors), data), slice(bool(factors), None)
    assert not fitted.coef[0, penalised].any()
    just_below = model_of(name, penalty_factor=factors, alpha=0.9999 * fitted.grid[0])
    assert path_of(just_below, data).coef[0, penalised].any()


@pytest.mark.parametrize("unit", [1e-30, 1e-9, 1e9, 1e30])
@pytest.mark.parametrize(("n", "p", "l1_ratio"), [(2000, 30, 1), (40, 100, 0.5), (40, 100, 0)])
@pytest.mark.parametrize("name", ["poisson", "gamma", "tweedie", "gaussian_log"])
def test_the_unit_of_the_response_changes_only_the_intercept(name, n, p, l1_ratio, unit):
    X, y, weights, _ = simulate(name, n, p)
    model = model_of(name, l1_ratio=l1_ratio)
    plain, other = (model.path(X, each, weights) for each in (y, unit * y))
    assert_allclose(other.coef, plain.coef, atol=1e-6)
    assert_allclose(other.intercept - np.log(unit), plain.intercept, atol=1e-6)
    last = (clone(model).set_params(alpha=f.grid[-1]).fit(X, u * y) for f, u in [(plain, 1), (other, unit)])
    assert next(last).df_ == pytest.approx(next(last).df_, rel=1e-5)


@pytest.mark.parametrize("level", [-700, 700])
@pytest.mark.parametrize("name", ["poisson", "gamma", "cloglog", "two_classes"])
def test_the_intercept_takes_up_huge_offsets(name, level):
    data = simulate(name, 200, 8, 0.5)
    plain, moved = (path_of(model_of(name), data._replace(offsets=data.offsets + c)) for c in (0, level))
    assert_allclose(moved.coef, plain.coef, atol=1e-7)
    assert_allclose(moved.intercept + level, plain.intercept, atol=1e-7)


@pytest.mark.parametrize("name", ["poisson", "gamma", "tweedie", "negative_binomial"])
def test_huge_offsets_without_an_intercept_are_reported(name):
    data = simulate(name, 100, 4, 0.5)
    model = model_of(name, formula=FORMULA, fit_intercept=False, alpha=0.1, l1_ratio=0.5)
    with pytest.warns(bh.BetahatWarning, match="stopped short"):
        assert np.isfinite(model.fit(data.table.assign(known=700 + data.offsets)).coef_).all()


@pytest.mark.parametrize("explains", [True, False])
@pytest.mark.parametrize(
    "name", ["poisson", "negative_binomial", "gamma", "tweedie", "probit", "two_classes"]
)
def test_offsets_may_vary_by_tens(name, explains):
    data = simulate(name, 300, 8, 10.0 if explains else 0.0)
    data = data if explains else data._replace(offsets=np.random.default_rng(1).uniform(-30, 30, 300))
    assert worst_violation(name, data) < 1e-7


@pytest.mark.parametrize("value", [1e-200, 1e12])
def test_a_gamma_response_may_have_an_extreme_value(value):
    data = simulate("gamma", 200, 10)
    data.y[0] = value
    assert worst_violation("gamma", data) < 1e-7


@pytest.mark.parametrize("name", ["poisson", "negative_binomial", "tweedie", "logit", "cloglog"])
def test_a_training_fold_may_have_only_zeros(name):
    table = simulate(name, 40, 3, 0.5).table.assign(y=1.0 * (np.arange(40) == 5))
    assert np.isfinite(model_of(name, formula=FORMULA, cv=4).fit(table).cv_["error"]).all()


def test_a_level_of_zeros_without_a_penalty_is_reported():
    table = claims().assign(y=lambda rows: rows["y"] * (rows["make"] != 2))
    with pytest.warns(bh.BetahatWarning, match="use a positive alpha"):
        PenalizedGLM("y ~ make", family="poisson", alpha=0).fit(table)


@pytest.mark.parametrize("name", MODELS)
def test_no_penalty_gives_the_maximum_likelihood(name):
    data = simulate(name, 200, 4, 0.5)
    plain = bh.GLM(FORMULA, dispersion=1, **MODELS[name][0]).fit(data.table)
    assert_allclose(model_of(name, formula=FORMULA, alpha=0).fit(data.table).coef_, plain.coef_, atol=1e-7)


@pytest.mark.parametrize("tune", ["cv", "aic", "bic"])
@pytest.mark.parametrize("l1_ratio", [1, 0.3])
def test_the_gaussian_family_is_the_elastic_net(l1_ratio, tune):
    data = simulate("gaussian", 80, 6, 0.5)
    options = {"formula": FORMULA, "alpha": [9, 1, 0.1, 0.01, 0], "l1_ratio": l1_ratio, "tune": tune}
    ours, net = (cls(**options).fit(data.table, None, data.weights) for cls in (PenalizedGLM, bh.ElasticNet))
    assert_allclose(ours.cv_, net.cv_, rtol=1e-9)
    assert_allclose(ours.predict(data.table), net.predict(data.table), rtol=1e-9)


def test_an_automatic_gaussian_fit_does_not_depend_on_the_unit():
    X, y, *_ = simulate("gaussian", 80, 6)
    plain, large = (PenalizedGLM(l1_ratio=0.5).fit(X, unit * y) for unit in (1, 1e9))
    assert_allclose(large.coef_ / 1e9, plain.coef_, rtol=1e-7)


@pytest.mark.parametrize(("name", "peer"), [("poisson", PoissonRegressor), ("gamma", GammaRegressor)])
@pytest.mark.parametrize("p", [8, 120])
def test_ridge_agrees_with_scikit_learn_and_has_the_trace_for_its_freedom(name, peer, p):
    X, y, weights, _ = simulate(name, 50, p)
    model = model_of(name, alpha=1.0, l1_ratio=0, standardize=False).fit(X, y, weights)
    expected = peer(alpha=1.0, solver="newton-cholesky", tol=1e-13).fit(X, y, weights)
    assert_allclose(model.coef_, expected.coef_, atol=1e-8)
    Z, means = np.column_stack([np.ones(len(X)), X]), expected.predict(X)
    hessian = Z.T * ((means if name == "poisson" else y / means) * weights / weights.sum()) @ Z
    trace = np.linalg.solve(hessian + np.diag([0] + [1] * p), hessian).trace()
    assert model.df_ + 1 == pytest.approx(trace, rel=1e-6)


@pytest.mark.parametrize("l1_ratio", [1, 0.5, 0])
@pytest.mark.parametrize("size", [1, 3])
@pytest.mark.parametrize(("n", "p"), [(30, 9), (12, 60)])
def test_degrees_of_freedom_are_the_sensitivity_to_the_response(n, p, size, l1_ratio):
    table, step = simulate("poisson", n, p, 0.7).table, 1e-4
    table["known"] += 5
    model = model_of("poisson", formula=FORMULA, alpha=0.1, l1_ratio=l1_ratio, groups=np.arange(p) // size)
    df, before = model.fit(table).df_, model.predict(table)
    after = [model.fit(table.assign(y=table["y"] + step * row)).predict(table) @ row for row in np.eye(n)]
    assert df + 1 == pytest.approx((after - before).sum() / step, rel=1e-3)


@pytest.mark.parametrize(("n", "p"), [(30, 6), (9, 45)])
def test_so_are_those_of_groups_that_span_the_classes(n, p):
    """Weights on a copy of each row for each class make the response continuous."""
    (X, y, *_), step, divergence = simulate("three_classes", n, p, seed=1), 1e-4, 0.0
    model, shares = PenalizedLogistic(alpha=0.02, groups=np.arange(p) // 3), np.eye(3)[y]
    df, before = model.fit(X, y).df_, model.predict_proba(X)
    for row, other in zip(*np.nonzero(shares == 0), strict=True):
        moved = shares.copy()
        moved[row, [other, y[row]]] += step, -step
        after = model.fit(X.repeat(3, axis=0), np.tile(range(3), n), moved.ravel()).predict_proba(X[[row]])
        divergence += (after[0, other] - before[row, other]) / step
    assert df == pytest.approx(divergence, rel=5e-3)


@pytest.mark.parametrize(
    ("name", "metric", "loss"),
    [
        ("poisson", None, lambda y, m, w: mean_tweedie_deviance(y, m, sample_weight=w, power=1)),
        ("gamma", "deviance", lambda y, m, w: mean_tweedie_deviance(y, m, sample_weight=w, power=2)),
        ("tweedie", None, lambda y, m, w: mean_tweedie_deviance(y, m, sample_weight=w, power=1.5)),
        ("gaussian_log", None, lambda y, m, w: np.average((y - m) ** 2, weights=w)),
        ("probit", "absolute_error", lambda y, m, w: mean_absolute_error(y, m, sample_weight=w)),
    ],
)
def test_cross_validation_equals_refitting(name, metric, loss):
    data, splits = simulate(name, 90, 6, 0.5), folds_of(90, 3)
    table, weights = data.table, data.weights
    model = model_of(name, formula=FORMULA, cv=splits, metric=metric).fit(table, None, weights)
    for point in (3, 20):
        fixed, held_out = clone(model).set_params(alpha=model.cv_["alpha"][point]), np.empty(90)
        for train, test in splits:
            held_out[test] = fixed.fit(table.iloc[train], None, weights[train]).predict(table.iloc[test])
        assert model.cv_["error"][point] == pytest.approx(loss(data.y, held_out, weights), rel=1e-7)


def test_successes_and_failures_are_shares_with_weights_and_are_repeated_classes():
    X, y, trials, _ = data = simulate("logit", 60, 3)
    table = data.table.assign(s=(y * trials).round(), f=((1 - y) * trials).round())
    counted = PenalizedGLM("cbind(s, f) ~ x0 + x1 + x2", family="binomial", alpha=0.03).fit(table)
    assert_allclose(counted.coef_, model_of("logit", alpha=0.03).fit(X, y, trials).coef_, atol=1e-8)
    rows = np.vstack([X, X]), np.repeat([1, 0], 60), np.append(table["s"], table["f"])
    assert_allclose(counted.coef_, PenalizedLogistic(alpha=0.03).fit(*rows).coef_[0], atol=1e-8)


@pytest.mark.parametrize("rule", ["aic", "bic"])
@pytest.mark.parametrize("name", ["poisson", "negative_binomial", "gamma", "gaussian_log", "probit"])
def test_a_criterion_ends_at_that_of_the_unpenalised_fit(name, rule):
    data = simulate(name, 150, 4, 0.5)
    rows = (data.table, None, data.weights if name == "probit" else None)
    curve = model_of(name, formula=FORMULA, alpha=[9, 0.1, 0], tune=rule).fit(*rows).cv_
    fixed = {} if name.startswith("ga") else {"dispersion": 1}
    plain = bh.GLM(FORMULA, **MODELS[name][0], **fixed).fit(*rows)
    assert curve["error"].iloc[-1] == pytest.approx(getattr(plain, f"{rule}_"), rel=1e-8)


@pytest.mark.parametrize(("n", "p", "factor"), [(3000, 8, 1.1), (300, 2000, 1.5)])
@pytest.mark.parametrize("shape", [0.5, 4])
def test_the_shape_is_estimated(n, p, factor, shape):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, p))
    y = rng.poisson(np.exp(3 + X[:, :2] @ [0.8, -0.5]) * rng.gamma(shape, 1 / shape, n))
    model = PenalizedGLM(family="negative_binomial", alpha=0.1).fit(X, y)
    assert shape / factor < model.shape_ < shape * factor
    assert_allclose(clone(model).set_params(shape=model.shape_).fit(X, y).coef_, model.coef_)
    if n > p:
        assert model.shape_ == pytest.approx(bh.GLM(family="negative_binomial").fit(X, y).shape_, rel=0.02)


def test_counts_that_vary_too_little_have_an_infinite_shape(tmp_path):
    X = simulate("poisson", 200, 4).X
    y = np.exp(1 + X[:, 0]).round()
    model = PenalizedGLM(family="negative_binomial", alpha=0.1).fit(X, y)
    model.save(tmp_path / "model.json")
    assert bh.load(tmp_path / "model.json").shape_ == np.inf
    assert_allclose(model.coef_, PenalizedGLM(family="poisson", alpha=0.1).fit(X, y).coef_, atol=1e-8)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"family": "poisson", "link": "identity"}, "link='log'"),
        ({"link": "inverse"}, "link='log'"),
        ({"family": "tweedie", "power": 3}, "not convex"),
        ({"family": "tweedie", "tune": "aic"}, "no closed form"),
        ({"family": "poisson", "tune": "bic"}, "whole counts"),
        ({"family": "gamma", "tune": "aic"}, "more rows than columns"),
        ({"family": "gamma", "tune": "aic", "metric": "absolute_error"}, "its own loss"),
        ({"family": "binomial"}, "share from 0 to 1"),
        ({"groups": "factors"}, "one label for each"),
        ({"groups": GROUPS, "bounds": (0, None)}, "'x0' has bounds"),
        ({"groups": GROUPS, "penalty_factor": {"x0": np.inf}}, "same within each group"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(bh.InputError, match=message):
        PenalizedGLM("y ~ .", **options).fit(simulate("gamma", 15, 16).table)


@pytest.mark.parametrize("family", ["auto", "gaussian", "poisson", "negative_binomial", "tweedie"])
def test_a_saved_model_predicts_and_reads_the_same(family, tmp_path):
    table, formula = claims(), "y ~ age + region + make + offset(log(years))"
    model = PenalizedGLM(formula, family=family, groups="terms", cv=3).fit(table)
    model.save(tmp_path / "model.json")
    loaded = bh.load(tmp_path / "model.json")
    assert (loaded.predict(table) == model.predict(table)).all()
    assert (loaded.family_, loaded.link_, loaded.shape_) == (model.family_, model.link_, model.shape_)
    assert str(loaded.summary()) == str(model.summary())


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_scikit_learns_checks():
    results = check_estimator(PenalizedGLM(), on_fail=None)
    assert not [(each["check_name"], each["exception"]) for each in results if each["status"] == "failed"]


def test_poissons_compiled_step_is_the_general_one():
    rng = np.random.default_rng(0)
    targets, weights = 1.0 * rng.poisson(3, (1, 50)), rng.random(50)
    points, rows, steps = np.array([0, 2]), slice(10, 47), 5 * rng.standard_normal((2, 2, 37))
    found = []
    for advance in (Poisson.advance, Family.advance):
        iterates, changes = Iterates(*np.zeros((2, 3, 1, 50)), targets, weights), steps.copy()
        for change, afresh in zip(changes, (True, False), strict=True):
            advance(Poisson(), iterates, points, rows, change, afresh)
        found.append(np.append(changes, iterates.states))
    assert_allclose(*found, rtol=1e-12, atol=1e-14)
