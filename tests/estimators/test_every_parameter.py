"""Properties of every estimator, parameter and argument, found by introspection so that none is missed."""

import inspect
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics
from sklearn.base import BaseEstimator, clone, is_classifier

import betahat as bh
from tests.support import folds_of, regression, response_for

pytestmark = pytest.mark.filterwarnings("ignore::betahat.BetahatWarning")

PUBLIC = [getattr(bh, name) for name in bh.__all__]
ESTIMATORS = [each for each in PUBLIC if inspect.isclass(each) and issubclass(each, BaseEstimator)]
NUMBERS = ["a", "b", "c", "d"]
COLUMNS = [*NUMBERS, "g[T.v]", "g[T.w]"]

# Values other than the default, for every parameter. A pair is a value with the others that it needs.
VALUES = {
    "formula": ["y ~ a + b"],
    "missing": ["drop", "fill"],
    "min_level_rows": [20],
    "fit_intercept": [False],
    "standardize": [False],
    "tune": ["cv1se", "loo", "gcv", "cp", "aic", "bic"],
    "cv": [5],
    "metric": ["absolute_error", "error_rate", "brier", "auc"],
    "random_state": [1],
    "alpha": [0.3],
    "df": [2.5],
    "l1_ratio": [0.2],
    "relax": [0.5],
    "q": [1.2],
    "gamma": [0.2],
    "n_features": [1],
    "n_components": [0, 2],
    "n_neighbors": [4],
    "penalty_factor": [{"a": 0.0, "b": 9.0}],
    "bounds": [(0, 0.1)],
    "groups": [{"a": 1, "d": 1}],
    "penalty_matrix": [np.diag(np.arange(1.0, 7.0))],
    "prior_mean": [{"a": 3.0}],
    "method": ["lasso", "stagewise"],
    "max_features": [1],
    "forced": [["d"]],
    "budget": [0],
    "direction": ["backward", "both"],
    "covariance": ["hc0", "hc1", "hc2", "hc3", "cluster"],
    "weight_type": ["frequency", "sampling"],
    "interactions": [0],
    "firth": [True],
    "family": ["gamma", "binomial"],
    "link": ["log"],
    "power": [1.2],
    "shape": [2.0],
    "dispersion": [2.0],
    "priors": [[0.9, 0.1]],
    "prior_votes": [0.0, 3.0],
}
ONLY_SPEED = {"n_jobs"}
SETTINGS = [
    pytest.param(cls, name, value, id=f"{cls.__name__}-{name}-{place}")
    for cls in ESTIMATORS
    for name in cls().get_params()
    if name not in ONLY_SPEED
    for place, value in enumerate(VALUES[name])
]


def table(cls, n=48, seed=0):
    X, y = regression(n, 4, seed=seed)
    g = np.array(list("uuuvvw"))[np.random.default_rng(seed + 1).permutation(n) % 6]
    return (
        pd.DataFrame(X, columns=NUMBERS)
        .assign(g=g, y=response_for(cls, y + 2 * (g == "v")))
        .replace({"y": {"c": "b"}})
    )


def inputs(cls):
    """Formulas and the arguments of fit, the plainest first."""
    rows = table(cls)
    weights = 1.0 + np.arange(len(rows)) % 3
    yield "y ~ .", (rows,)
    yield "y ~ .", (rows.assign(a=rows["a"].mask(rows.index == 3)),)
    yield "y ~ .", (rows, None, weights)
    yield "y ~ .", (rows, None, weights / 7)
    for seed in range(4):
        X, y = regression(40, 14, correlation=0.9, seed=seed)
        X = X + np.roll(X, 1, axis=1) * np.random.default_rng(seed).normal(size=14)
        yield "y ~ .", (pd.DataFrame(X).add_prefix("x").assign(y=response_for(cls, y, 2)),)
    many = table(cls, 400)
    yield (
        "y ~ .",
        (
            many.assign(
                y=response_for(cls, np.prod(many[["a", "b"]] - many[["a", "b"]].mean(), axis=1).to_numpy(), 2)
            ),
        ),
    )


def results(model, arguments):
    model.fit(*arguments)
    rows = arguments[0].dropna()
    names = [name for name in ("predict_proba", "predict", "transform") if hasattr(model, name)]
    found = [getattr(model, names[0])(rows), getattr(model, "cv_", None), getattr(model, "covariance_", None)]
    found += [getattr(model.path_, "coef", None), getattr(model, "certified_", None)]
    return np.concatenate([np.ravel(np.asarray(each, dtype=float)) for each in found if each is not None])


def differ(one, other):
    return one.shape != other.shape or not np.allclose(one, other, rtol=1e-9, atol=1e-12, equal_nan=True)


def usual_missing(cls):
    return "drop" if hasattr(cls, "test") else "fill"


@pytest.mark.parametrize(("cls", "name", "value"), SETTINGS)
def test_a_parameter_changes_the_result_or_is_refused(cls, name, value):
    if name == "standardize" and hasattr(cls, "selected_"):
        pytest.skip("least squares on a subset is the same at any scale")
    if name == "missing" and value == usual_missing(cls):
        value = next(other for other in VALUES[name] if other != value)
    for formula, arguments in inputs(cls):
        plain = cls(formula, **{"cv": 3} if "cv" in cls().get_params() else {})
        if cls is bh.LDA and name != "n_components":
            plain.set_params(n_components=[0, 1])
        if cls is bh.PCA:
            plain.set_params(formula="~ . - y")
        try:
            changed = results(clone(plain).set_params(**{name: value}), arguments)
        except bh.InputError:
            return
        if differ(changed, results(plain, arguments)):
            return
    pytest.fail(f"{name}={value!r} is accepted and changes nothing")


def loss(model, rows, metric):
    """From the public methods alone."""
    y = rows["y"]
    if not is_classifier(model):
        residuals = y - model.predict(rows)
        return np.mean(np.abs(residuals) if metric == "absolute_error" else residuals**2)
    logs, is_second = model.predict_log_proba(rows), y == model.classes_[1]
    if metric == "error_rate":
        return np.mean(model.predict(rows) != y)
    if metric == "auc":
        return 1 - metrics.roc_auc_score(is_second, (logs[:, 1] - logs[:, 0]).round(10))
    own = model.predict_proba(rows)[np.arange(len(y)), is_second.astype(int)]
    return np.mean((1 - own) ** 2 if metric == "brier" else -np.log(np.maximum(own, 1e-15)))


def within_folds(values):
    """A number of neighbours beyond the rows of a training set takes in all of them."""
    return {key: np.minimum(value, 32) if key == "n_neighbors" else value for key, value in values.items()}


def configured(cls, name, value):
    """The encoding is learnt once, from all the rows, so the levels that it pools are left out of this."""
    if cls is bh.PCA or name in ("min_level_rows", "cv"):
        pytest.skip("no folds to refit")
    return cls("y ~ .").set_params(**{name: value})


@pytest.mark.parametrize(
    ("cls", "name", "value"), [each for each in SETTINGS if "cv" in each.values[0]().get_params()]
)
def test_the_tuning_curve_is_that_of_refitting(cls, name, value):
    rows, splits = table(cls), folds_of(48, 3)
    model = configured(cls, name, value).set_params(cv=splits)
    try:
        curve = model.fit(rows).cv_
    except bh.InputError:
        return
    if curve is None or not model.tune.startswith("cv"):
        return
    tuned = [key for key in model.path_.parameters if key != "alpha" or name != "df"]
    for point in np.unique(np.linspace(0, len(curve) - 1, 4).astype(int)):
        fixed = clone(model).set_params(**within_folds({key: curve[key][point] for key in tuned}))
        losses = [loss(fixed.fit(rows.iloc[a]), rows.iloc[b], model.metric) for a, b in splits]
        assert curve["error"][point] == pytest.approx(np.mean(losses), rel=1e-6)


@pytest.mark.parametrize(("cls", "name", "value"), SETTINGS)
def test_a_comparison_reports_the_errors_of_refitting(cls, name, value):
    rows, splits = table(cls), folds_of(48, 3)
    model, metric = configured(cls, name, value), value if name == "metric" else None
    try:
        result = bh.compare(
            rows, model.formula, methods={"it": model}, cv=splits, metric=metric, min_level_rows=1
        )
    except bh.InputError:
        return
    fitted, folds = result.models["it"], np.empty(48, dtype=int)
    for fold, (_, test) in enumerate(splits):
        folds[test] = fold
    if getattr(fitted, "cv_", None) is not None:  # the grid comes from all the rows
        grid = fitted.path_.parameters
        values = {key: np.unique(each) if len(set(each)) > 1 else each[0] for key, each in grid.items()}
        model.set_params(**within_folds(values))
    for fold, (train, test) in enumerate(splits):
        if "cv" in model.get_params():
            inner = folds[train]
            model.set_params(cv=[((inner != k).nonzero()[0], (inner == k).nonzero()[0]) for k in set(inner)])
        expected = loss(model.fit(rows.iloc[train]), rows.iloc[test], metric)
        assert result.fold_errors["it"][fold] == pytest.approx(expected, rel=1e-6)


# Every argument of a public method or function is one of these, or takes nothing that could have labels.
BY_ROW = {"y", "sample_weight", "groups", "time", "error_covariance"}
BY_NAME = {"hypothesis", "contrasts", "values", "observed", "expected"}
TABLES = {"X", "at", "data", "test"}
PLAIN = """self kind level response terms path ax options deep params transform input_features model other
formula methods task metric drop missing min_level_rows train_column cv repeats tune random_state n_jobs share
n_resamples scale truth noise_sd method n_simulations n_estimated fit_params name"""


def public_calls(cls):
    own = [name for name in dir(cls) if not name.startswith(("_", "set_", "get_"))]
    return [getattr(cls, name) for name in own if inspect.isfunction(getattr(cls, name))]


FUNCTIONS = [bh.compare, bh.bias_variance, bh.selection_frequency, bh.split_tests]


def test_every_argument_is_accounted_for():
    calls = [*(call for cls in ESTIMATORS for call in public_calls(cls))]
    calls += [each for each in PUBLIC if inspect.isfunction(each) and each is not bh.scan]
    names = {name for call in calls for name in inspect.signature(call).parameters}
    assert names <= BY_ROW | BY_NAME | TABLES | set(PLAIN.split())


def as_numbers(result, X):
    if isinstance(result, BaseEstimator):
        return np.asarray(
            next(getattr(result, n) for n in ("predict_proba", "predict", "transform") if hasattr(result, n))(
                X
            )
        )
    result = getattr(result, "fold_errors", getattr(result, "table", result))
    return np.asarray(result.predict(X.to_numpy()) if hasattr(result, "predict") else result, dtype=float)


ROW_ARGUMENTS = [
    pytest.param(cls, call, name, id=f"{cls.__name__}-{call.__name__}-{name}")
    for cls in ESTIMATORS
    for call in [*public_calls(cls), *FUNCTIONS * (cls in (bh.Lasso, bh.PenalizedLogistic))]
    for name in sorted(BY_ROW.intersection(inspect.signature(call).parameters))
    if not (cls is bh.PCA and name == "y")
]


@pytest.mark.parametrize(("cls", "call", "name"), ROW_ARGUMENTS)
def test_rows_with_labels_are_aligned_or_refused(cls, call, name):
    rows = table(cls).set_axis(np.arange(48) * 2)
    X, parameters = rows[NUMBERS], inspect.signature(call).parameters
    lags = np.abs(np.subtract.outer(range(48), range(48)))
    labelled = {
        "y": rows["y"],
        "sample_weight": pd.Series(1.0 + np.arange(48) % 5, X.index),
        "groups": pd.Series(np.arange(48) // 3, X.index),
        "time": pd.Series(np.arange(48) // 2, X.index),
        "error_covariance": pd.DataFrame(0.5**lags, X.index, X.index),
    }
    given = {key: labelled[key] for key in {"y", name} if key in parameters}
    model = cls(**{"cv": 3} if "cv" in cls().get_params() else {})
    model.fit(X, rows["y"], given.get("sample_weight"))
    options = {"kind": "prediction"} if "kind" in parameters and cls is bh.OLS else {}
    options |= {
        key: value
        for key, value in {"n_resamples": 3, "methods": [model], "cv": 3}.items()
        if key in parameters
    }

    def outcome(value):
        first = [] if call is bh.compare else [model]
        return as_numbers(call(*first, X, **given | {name: value}, **options), X)

    expected, order = outcome(labelled[name]), np.random.default_rng(0).permutation(48)
    shuffled = labelled[name].iloc[order, order] if name == "error_covariance" else labelled[name].iloc[order]
    with suppress(bh.InputError):
        assert_allclose(outcome(shuffled), expected, rtol=1e-9)
    with pytest.raises(bh.InputError, match=r"label|name"):
        outcome(labelled[name].set_axis(np.roll(X.index, 1) + 2))


@pytest.mark.parametrize(
    ("cls", "name"),
    [(cls, name) for cls in ESTIMATORS for name in cls().get_params() if name not in ONLY_SPEED],
)
def test_a_parameter_with_labels_is_aligned_or_refused(cls, name):
    """Whichever parameters take a value for each column or class."""
    rows, rising = table(cls), pd.Series([0.1, 0.1, 0.5, 0.5, 2.0, 2.0], COLUMNS)
    candidates = [rising, pd.DataFrame(np.diag(rising), COLUMNS, COLUMNS), pd.Series([0.8, 0.2], ["a", "b"])]
    for value in candidates if not np.isscalar(VALUES[name][0]) else ():
        order = np.roll(np.arange(len(value)), 1)
        both = value.to_numpy(), value.iloc[order] if value.ndim == 1 else value.iloc[order, order]
        both = [(None, each) for each in both] if name == "bounds" else both
        try:
            expected, found = (results(cls("y ~ .").set_params(**{name: each}), (rows,)) for each in both)
        except bh.InputError:
            continue
        assert_allclose(found, expected, rtol=1e-7)


@pytest.mark.parametrize("cls", [cls for cls in ESTIMATORS if hasattr(cls, "contrast")])
def test_a_hypothesis_with_labels_is_matched_by_name(cls):
    model = cls("y ~ a + b + c").fit(table(cls))
    expected = model.contrast(["b - 2*a = 1", "c = 3"]).to_numpy()
    frame = pd.DataFrame({"c": [0, 1], "b": [1, 0], "a": [-2, 0]}, ["first", "second"])
    assert_allclose(model.contrast(frame, pd.Series({"second": 3, "first": 1})), expected)
    assert_allclose(model.contrast([{"b": 1, "a": -2}, pd.Series({"c": 1})], [1, 3]), expected)
    assert model.test(frame.loc["first"], 1).p_value == pytest.approx(expected[0, 3])
    with pytest.raises(bh.InputError, match="nosuch"):
        model.test({"nosuch": 1})


@pytest.mark.parametrize("cls", ESTIMATORS)
def test_the_columns_of_a_table_are_matched_by_name(cls):
    rows = table(cls)
    model, X = cls().fit(rows[NUMBERS], rows["y"]), rows[NUMBERS]
    for call in public_calls(cls):
        required = [name for name, p in inspect.signature(call).parameters.items() if p.default is p.empty]
        if required == ["self", "X"] and call.__name__ not in ("fit", "path", "inverse_transform"):
            y = [rows["y"]] * ("y" in inspect.signature(call).parameters)
            np.testing.assert_array_equal(call(model, X[NUMBERS[::-1]], *y), call(model, X, *y))
    if hasattr(model, "inverse_transform"):
        scores = model.set_output(transform="pandas").transform(X)
        assert_allclose(model.inverse_transform(scores.iloc[:, ::-1]), X)
