import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import expit, softmax

from betahat import BetahatWarning, PenalizedLogistic
from betahat.data.examples import load_example
from betahat.solvers.glm_path import path, proximal_newton, quasi_newton, working_loss
from tests.support import answers_of_r

GLMNET = answers_of_r("penalized_logistic")
ALPHAS = np.geomspace(0.3, 0.003, 12)

pytestmark = pytest.mark.filterwarnings("error::betahat.BetahatWarning")


def simulate(n, p, n_classes, filled=1.0, seed=0):
    rng = np.random.default_rng(seed)
    X = (rng.standard_normal((n, p)) + rng.standard_normal((n, 1))) * (rng.random((n, p)) < filled)
    scores = X[:, :5] @ rng.standard_normal((5, n_classes))
    return X, (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)


def worst_violation(model, X, y):
    """Of the optimality conditions along the model's path, as a share of the penalty."""
    fitted, X = model.path(X, y), X.toarray() if sparse.issparse(X) else X
    centred = X - X.mean(axis=0) * model.fit_intercept
    scale = np.sqrt((centred**2).mean(axis=0)) if model.standardize else np.ones(X.shape[1])
    scale[scale == 0] = 1.0
    factor = 1.0 if model.penalty_factor is None else model.penalty_factor
    lower, upper = model.bounds or (-np.inf, np.inf)
    worst = 0.0
    for alpha, ratio, coef, intercept in zip(
        *fitted.parameters.values(), fitted.coef, fitted.intercept, strict=True
    ):
        scores = X @ coef.T + intercept
        residuals = y - expit(scores) if coef.ndim == 1 else np.eye(len(coef))[y] - softmax(scores, axis=1)
        force = residuals.T @ centred / scale / len(y) - alpha * (1 - ratio) * factor * coef * scale
        bound = alpha * ratio * factor
        up = (force - np.where(coef >= 0, bound, -bound)) * (coef < upper - 1e-12)
        down = (-force - np.where(coef <= 0, bound, -bound)) * (coef > lower + 1e-12)
        of_intercept = np.abs(residuals.mean(axis=0)).max() if model.fit_intercept else 0.0
        assert model.fit_intercept or not np.any(intercept)
        assert ((coef >= lower - 1e-12) & (coef <= upper + 1e-12)).all()
        worst = max(worst, max(up.max(), down.max(), of_intercept) / alpha)
    return worst


@pytest.fixture(params=["hessian", "newton_alone", "columns", "sparse_columns"])
def route(request, monkeypatch):
    """Sends a small problem the way that a large or a hard one goes, and gives the kind of matrix."""
    if request.param == "newton_alone":
        monkeypatch.setattr(quasi_newton, "MOST_STEPS", 1)
    if request.param == "columns":
        monkeypatch.setattr(proximal_newton, "LARGEST_HESSIAN", 0)
    if request.param == "sparse_columns":
        monkeypatch.setattr(working_loss, "LARGEST_DENSIFIED", 500)
        monkeypatch.setattr(path, "FEW_VARIABLES", 0)
        return sparse.csr_array
    return np.asarray


@pytest.mark.parametrize("data", GLMNET)
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("lasso", {}),
        ("elastic_net", {"l1_ratio": 0.4}),
        ("ridge", {"l1_ratio": 0}),
        ("unstandardized", {"standardize": False}),
    ],
)
def test_agrees_with_glmnet(data, name, options):
    case = {key: np.array(value) for key, value in GLMNET[data].items()}
    fitted = PenalizedLogistic(alpha=case["alpha"], **options).path(case["X"], case["y"], case["weights"])
    found = np.concatenate([fitted.intercept[..., None], fitted.coef], axis=-1)
    np.testing.assert_allclose(found.reshape(len(found), -1), case[name], rtol=0, atol=1e-6)


def test_figure_4_13(esl, book):
    figure, heart = book["figure_4_13"], pd.read_csv(esl / "SAheart.csv")
    X = heart.assign(famhist=1.0 * (heart["famhist"] == "Present"))[figure["terms"][1:]]
    X, alphas = (X - X.mean()) / X.std(), np.array(figure["lambda_at_knots"]) / len(X)
    fitted = PenalizedLogistic(alpha=alphas, standardize=False).path(X, heart["chd"])
    found = np.column_stack([fitted.intercept, fitted.coef])
    np.testing.assert_allclose(found, figure["coef_at_knots"], rtol=0, atol=1e-8)
    between = PenalizedLogistic(alpha=(alphas[1:] + alphas[:-1]) / 2, standardize=False).path(X, heart["chd"])
    assert list(X.columns[np.argsort((between.coef == 0).sum(axis=0))]) == figure["entry_order"]


@pytest.mark.parametrize("l1_ratio", [1, 0.5, 0])
@pytest.mark.parametrize("shape", [(4000, 30, 2), (600, 25, 4), (50, 1200, 2), (45, 400, 3)])
def test_whole_automatic_paths_are_optimal(shape, l1_ratio):
    assert worst_violation(PenalizedLogistic(l1_ratio=l1_ratio), *simulate(*shape)) < 1e-7


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"l1_ratio": 0},
        {"l1_ratio": 0.5, "fit_intercept": False},
        {"bounds": (-0.2, 0.5), "standardize": False},
        {"penalty_factor": np.arange(20) / 8},
    ],
)
def test_every_route_is_optimal(route, n_classes, options):
    X, y = simulate(120, 20, n_classes, filled=0.4)
    X[:, 7], X[:, 8], X[:, 9] = X[:, 1], 3.0, X[:, 9] + 50
    assert worst_violation(PenalizedLogistic(alpha=ALPHAS[::2], **options), route(X), y) < 1e-7


@pytest.mark.parametrize("name", ["wine", "breast_cancer"])
def test_separable_data_are_followed_to_tiny_penalties(name):
    frame = load_example(name)
    X, y = frame.iloc[:, :-1].to_numpy(float), pd.factorize(frame.iloc[:, -1], sort=True)[0]
    assert worst_violation(PenalizedLogistic(alpha=np.geomspace(0.5, 1e-6, 40)), X, y) < 1e-7
    assert worst_violation(PenalizedLogistic(alpha=1e-6), X, y) < 1e-7


def test_separation_without_a_penalty_is_reported():
    X = np.arange(10.0)[:, None]
    with pytest.warns(BetahatWarning, match="separated"):
        model = PenalizedLogistic(alpha=0).fit(X, X[:, 0] > 4)
    assert model.score(X, X[:, 0] > 4) == 1


def test_threads_do_not_change_the_path():
    X, y = simulate(9000, 60, 3)
    one, two = (PenalizedLogistic(alpha=ALPHAS, n_jobs=n_jobs).path(X, y) for n_jobs in (1, 2))
    np.testing.assert_allclose(one.coef, two.coef, atol=1e-7)


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("l1_ratio", [1, 0])
def test_the_automatic_grid_starts_at_the_empty_model(n_classes, l1_ratio):
    X, y = simulate(100, 8, n_classes)
    coef = PenalizedLogistic(l1_ratio=l1_ratio).path(X, y).coef
    assert np.abs(coef[0]).max() <= (1 - l1_ratio) * 2e-3
    assert coef[1].any()
    forced = PenalizedLogistic(penalty_factor=[0, *[1] * 7]).path(X, y)
    assert forced.coef[0, ..., 0].all()
    assert not forced.coef[0, ..., 1:].any()
    assert (
        PenalizedLogistic(alpha=0.999 * forced.grid[0], penalty_factor=[0, *[1] * 7])
        .fit(X, y)
        .coef_[:, 1:]
        .any()
    )


@pytest.mark.parametrize("shape", [(150, 6, 2), (150, 6, 4), (40, 1100, 2)])
@pytest.mark.parametrize("l1_ratio", [1, 0])
def test_units_and_offsets_do_not_matter(shape, l1_ratio):
    X, y = simulate(*shape)
    X = (X * 64).round() / 64  # so that the offset rounds nothing
    units, changed = np.ones(X.shape[1]), X.copy()
    units[:2] = 1e12, 1e-12
    changed[:, 2] += 1.7e9
    plain, other = (PenalizedLogistic(l1_ratio=l1_ratio).path(each, y) for each in (X, changed * units))
    np.testing.assert_allclose(other.grid, plain.grid, rtol=1e-6)
    np.testing.assert_allclose(other.coef * units, plain.coef, atol=1e-6)


def test_an_offset_does_not_matter_to_sparse_columns(route):
    X, y = simulate(120, 20, 3, filled=0.4)
    X = (X * 64).round() / 64
    changed = X + 1.7e9 * (np.arange(20) == 2)
    plain, other = (PenalizedLogistic(alpha=ALPHAS).path(each, y) for each in (X, route(changed)))
    np.testing.assert_allclose(other.coef, plain.coef, atol=1e-5)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_weights_count_as_repeated_rows(n_classes):
    X, y = simulate(80, 10, n_classes)
    weights = np.arange(80) % 4
    model = PenalizedLogistic(alpha=ALPHAS)
    weighted, repeated = model.path(X, y, weights), model.path(X.repeat(weights, axis=0), y.repeat(weights))
    np.testing.assert_allclose(weighted.coef, repeated.coef, atol=1e-7)


def test_cross_validation_equals_refitting():
    X, y = simulate(90, 6, 3)
    splits = [(np.flatnonzero(np.arange(90) % 3 != k), np.arange(k, 90, 3)) for k in range(3)]
    model = PenalizedLogistic(cv=splits).fit(X, y)
    for point in (3, 20):
        fixed = PenalizedLogistic(alpha=model.cv_["alpha"][point])
        logs = [fixed.fit(X[a], y[a]).predict_log_proba(X[b])[np.arange(30), y[b]] for a, b in splits]
        assert model.cv_["error"][point] == pytest.approx(-np.mean(logs), rel=1e-7)


@pytest.mark.filterwarnings("ignore::betahat.BetahatWarning")
@pytest.mark.parametrize("l1_ratio", [1, 0.5])
@pytest.mark.parametrize("n_common", [1, 2, 3])
def test_a_training_fold_may_lack_a_class(n_common, l1_ratio):
    X, y = simulate(60, 5, n_common)
    y = np.append(0, y[1:] + 1)
    model = PenalizedLogistic(cv=4, l1_ratio=l1_ratio).fit(X, y)
    assert np.isfinite(model.cv_["error"]).all()
    np.testing.assert_allclose(model.predict_proba(X).sum(axis=1), 1)


@pytest.mark.parametrize("l1_ratio", [1, 0.5, 0])
@pytest.mark.parametrize("shape", [(40, 6, 2), (40, 6, 3), (12, 40, 2), (12, 40, 3)])
def test_degrees_of_freedom_are_the_sensitivity_to_the_response(shape, l1_ratio):
    """Weights on a copy of each row for each class make the response continuous."""
    (n, _, n_classes), (X, y) = shape, simulate(*shape, seed=1)
    model = PenalizedLogistic(alpha=0.05, l1_ratio=l1_ratio)
    rows, labels = X.repeat(n_classes, axis=0), np.tile(np.arange(n_classes), n)
    shares = np.eye(n_classes)[y]
    df, before, step, divergence = model.fit(X, y).df_, model.predict_proba(X), 1e-4, 0.0
    for row, other in zip(*np.nonzero(shares == 0), strict=True):
        moved = shares.copy()
        moved[row, [other, y[row]]] += step, -step
        after = model.fit(rows, labels, moved.ravel()).predict_proba(X[[row]])
        divergence += (after[0, other] - before[row, other]) / step
    assert df == pytest.approx(divergence, rel=5e-3)


@pytest.mark.parametrize(("rule", "price"), [("aic", 2), ("bic", np.log(200))])
def test_information_criteria(rule, price):
    X, y = simulate(200, 12, 2)
    model = PenalizedLogistic(tune=rule).fit(X, y)
    deviance = -2 * model.predict_log_proba(X)[np.arange(200), y].sum()
    assert model.cv_["error"].min() == pytest.approx(deviance + price * (1 + np.count_nonzero(model.coef_)))
