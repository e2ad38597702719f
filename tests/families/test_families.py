"""A family that the solvers have never seen is fitted by both, and the built-in ones keep the contract."""

import numpy as np
import pytest
from scipy import sparse, special
from sklearn.linear_model import GammaRegressor, PoissonRegressor

from betahat.families.binomial import Binomial
from betahat.families.family import Family, Iterates
from betahat.families.multinomial import Multinomial
from betahat.sample.design import design_of
from betahat.sample.row_problem import RowProblem
from betahat.sample.rows import Block, MemoryRows
from betahat.solvers.glm import path, proximal_newton, quasi_newton, working_loss
from betahat.solvers.glm.fitting import maximum_likelihood
from betahat.solvers.glm.freedom import degrees_of_freedom
from betahat.solvers.glm.likelihood import recentred
from betahat.solvers.glm.newton import Outcome
from betahat.solvers.penalized.penalty import Penalty


class Poisson(Family):
    def link(self, means):
        return np.log(means)

    def mean(self, scores):
        return np.exp(scores)

    def variance(self, means):
        return means

    def losses(self, scores, targets):
        return (np.exp(scores) - targets * (1 + scores) + special.xlogy(targets, targets))[0]

    def jeffreys(self, means):
        return np.full(means.shape, 0.5), np.zeros(means.shape[1])


class Gamma(Poisson):
    """With the log link, which is not its canonical one."""

    def variance(self, means):
        return means**2

    def losses(self, scores, targets):
        return (targets * np.exp(-scores) - 1 + scores - np.log(targets))[0]

    def residuals(self, means, targets):
        return targets / means - 1

    def curvature(self, means, targets):
        return targets / means


def counts(n, p, level=1.0):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, p)) * (rng.random((n, p)) < 0.6)
    return X, 1.0 * rng.poisson(level * np.exp(X[:, :3] @ [0.8, -0.5, 0.3])), rng.uniform(0.5, 2, n)


def fit(family, X, y, weights, firth=False):
    layout = type("Names", (), {"n_columns": X.shape[1], "row_width": X.shape[1]})
    rows = MemoryRows(layout, Block(X, y[:, None], weights))
    problem = RowProblem(design_of(X), y[:, None], weights, True, True)
    (solution,) = maximum_likelihood(family, rows, [problem], [None], firth)
    return solution, recentred(solution.coef, -solution.likelihood.frame.centre)[0]


@pytest.mark.parametrize("n", [300, 30_000])  # the second starts from a fit to a subsample
@pytest.mark.parametrize(("family", "peer"), [(Poisson(), PoissonRegressor), (Gamma(), GammaRegressor)])
@pytest.mark.parametrize("unit", [1e-12, 1.0, 1e9])
def test_newton_agrees_with_scikit_learn(n, family, peer, unit):
    X, y, weights = counts(n, 5)
    y += 0.5 * (peer is GammaRegressor)
    solution, coef = fit(family, X, unit * y, weights)
    expected = peer(alpha=0, solver="newton-cholesky", tol=1e-13).fit(X, y, weights)
    assert solution.outcome is Outcome.CONVERGED
    np.testing.assert_allclose(coef, [expected.intercept_ + np.log(unit), *expected.coef_], atol=1e-9)


def test_newton_ends_at_an_exact_fit_and_stalls_where_there_is_no_maximum():
    X, y, weights = counts(200, 3)
    solution, coef = fit(Poisson(), X, np.exp(2 + X[:, 0]), weights)
    assert solution.outcome is Outcome.CONVERGED
    np.testing.assert_allclose(coef, [2, 1, 0, 0], atol=1e-12)
    X[:, 2] = (y == 0) & (X[:, 2] > 0)
    assert fit(Poisson(), X, y, weights)[0].outcome is Outcome.STALLED


def test_firths_penalty_adds_a_half_to_each_count_of_a_saturated_model():
    y = np.array([3.0, 0.0, 7.0, 1.0])
    _, coef = fit(Poisson(), np.eye(4)[:, 1:], y, np.ones(4), firth=True)
    np.testing.assert_allclose(np.exp(coef[0] + np.append(0, coef[1:])), y + 0.5, rtol=1e-10)


@pytest.mark.parametrize("route", ["batches", "points", "columns", "sparse"])
@pytest.mark.parametrize(("n", "p", "level"), [(2000, 40, 1.0), (60, 150, 1.0), (300, 10, 1e6)])
def test_a_poisson_path_is_optimal(monkeypatch, route, n, p, level):
    if route == "points":
        monkeypatch.setattr(quasi_newton, "MOST_STEPS", 1)
    if route == "columns":
        monkeypatch.setattr(proximal_newton, "LARGEST_HESSIAN", 0)
    if route == "sparse":
        monkeypatch.setattr(working_loss, "LARGEST_DENSIFIED", 0)
        monkeypatch.setattr(path, "FEW_VARIABLES", 0)
    X, y, weights = counts(n, p, level)
    design = design_of(sparse.csr_array(X) if route == "sparse" else X)
    problem = RowProblem(design, y[:, None], weights, True, True)
    largest = path.largest_strength(problem, Poisson(), y, Penalty.elastic(np.ones(1), 1.0, p))
    penalty = Penalty.elastic(largest / 0.9 * np.geomspace(1.001, 0.02, 15), 0.9, p)
    found = path.glm_path(problem, Poisson(), y, penalty)
    Z, coef = (X - problem.scaling.centre) * problem.scaling.multiplier, found.coef[:, 0]
    residuals = (y - np.exp(found.intercept + coef @ Z.T)) * weights / weights.sum()
    force = (residuals @ Z - penalty.ridge[:, None] * coef) / penalty.strength[:, None]
    assert found.converged
    assert not coef[0].any()
    assert coef[1].any()
    assert np.where(coef != 0, np.abs(force - np.sign(coef)), np.abs(force) - 1).max() < 1e-7
    assert np.abs(residuals.sum(axis=1) / penalty.strength).max() < 1e-7


@pytest.mark.parametrize(("family", "peer"), [(Poisson(), PoissonRegressor), (Gamma(), GammaRegressor)])
@pytest.mark.parametrize("p", [8, 120])
def test_ridge_agrees_with_scikit_learn_and_has_the_trace_for_its_freedom(family, peer, p):
    X, y, weights = counts(50, p)
    y += 0.5
    problem, penalty = (
        RowProblem(design_of(X), y[:, None], weights, True, False),
        Penalty.elastic(np.ones(1), 0.0, p),
    )
    found = path.glm_path(problem, family, y, penalty)
    expected = peer(alpha=1.0, solver="newton-cholesky", tol=1e-13).fit(X, y, weights)
    np.testing.assert_allclose(found.coef[0, 0], expected.coef_, atol=1e-8)
    Z = np.column_stack([np.ones(len(X)), X])
    hessian = Z.T * (family.curvature(expected.predict(X), y) * weights / weights.sum()) @ Z
    trace = np.linalg.solve(hessian + np.diag([0] + [1] * p), hessian).trace()
    assert degrees_of_freedom(problem, family, y, penalty, found)[0] == pytest.approx(trace, rel=1e-6)


@pytest.mark.parametrize("family", [Binomial(), Multinomial(np.arange(4)), Multinomial(np.arange(3), True)])
def test_the_forms_of_a_family_agree_with_each_other_and_with_differences(family):
    rng = np.random.default_rng(0)
    targets = family.targets(rng.choice(family.classes, 20))
    scores, step = rng.standard_normal((2, *targets.shape))
    fitted, ahead, behind = (family.evaluate(scores + h * step, targets) for h in (0, 1e-6, -1e-6))
    means, coupling = fitted.means, family.coupling(fitted.means)
    np.testing.assert_allclose(family.mean(family.link(means)), means)
    np.testing.assert_allclose(family.mean(scores.copy()), means)
    np.testing.assert_allclose(
        (behind.losses - ahead.losses) / 2e-6, (fitted.residuals * step).sum(0), atol=1e-8
    )
    by_terms = sum(np.outer(contrast, weights * (contrast @ step)) for contrast, weights in fitted.hessian())
    coupled = (family.curvature(means, targets) + coupling**2) * step - coupling * (coupling * step).sum(0)
    np.testing.assert_allclose(
        [by_terms, coupled], [(behind.residuals - ahead.residuals) / 2e-6] * 2, atol=1e-8
    )
    change, iterates = scores.copy(), Iterates(*np.empty((2, 1, *scores.shape)), targets, np.ones(20))
    family.advance(iterates, np.zeros(1, np.intp), slice(0, 20), change, True)
    np.testing.assert_allclose(change, fitted.residuals, atol=1e-14)
