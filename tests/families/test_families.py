"""Every family keeps the contract that the solvers rely on."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from betahat.families.binomial import Binomial
from betahat.families.family import Iterates
from betahat.families.multinomial import Multinomial
from betahat.families.named import FAMILIES, family_named

DISTRIBUTIONS = [family_named(name, link) for name, kind in FAMILIES.items() for link in kind.links]
DISTRIBUTIONS += [family_named("tweedie", power=power) for power in (1, 1.001, 1.9, 2, 3)]
DISTRIBUTIONS += [family_named("negative_binomial", shape=shape) for shape in (0.1, 4.0, 1e9)]


def rows_for(family, n=150):
    rng = np.random.default_rng(0)
    means = rng.uniform(0.05, 0.95, n) * (1 if family.name == "binomial" else 5)
    y = rng.integers(0, 5, n) / (4 if family.name == "binomial" else 1)
    return family.link(means)[None], (y + 0.3 * family.is_outside(y))[None]


@pytest.mark.parametrize("family", DISTRIBUTIONS, ids=repr)
def test_derivatives_agree_with_differences_and_with_the_variance(family):
    scores, y = rows_for(family)
    fitted, ahead, behind = (family.evaluate(scores + h, y) for h in (0, 1e-6, -1e-6))
    means, slopes = family.mean(scores), (family.mean(scores + 1e-6) - family.mean(scores - 1e-6)) / 2e-6
    assert_allclose(family.link(means), scores)
    assert_allclose(fitted.residuals[0], (behind.losses - ahead.losses) / 2e-6, rtol=1e-5, atol=1e-6)
    assert_allclose(fitted.residuals, (y - means) * slopes / family.variance(means), rtol=1e-7)
    assert_allclose(family.expected_curvature(scores), slopes**2 / family.variance(means), rtol=1e-7)
    assert_allclose(family.losses(scores, means), 0, atol=1e-14)
    if family.is_quadratically_solved:
        assert_allclose(family.curvature(scores, y), (behind.residuals - ahead.residuals) / 2e-6, rtol=1e-6)


@pytest.mark.parametrize("family", [each for each in [Binomial(), *DISTRIBUTIONS] if each.add_sums], ids=repr)
@pytest.mark.parametrize("unit", [1.0, 1e12])
def test_the_compiled_sums_are_those_of_the_plain_form(family, unit):
    rng = np.random.default_rng(1)
    X, weights, coef = rng.standard_normal((150, 3)), rng.uniform(1, 2, 150), np.array([0.1, 0.2, -0.3, 0.1])
    if isinstance(family, Binomial):
        y, offsets = rng.integers(0, 2, 150) * 1.0, rng.standard_normal(150)
    else:
        y, offsets = unit * rows_for(family)[1][0], np.log(unit) + rng.standard_normal(150)
    Z, sums, scaled = np.column_stack([np.ones(150), X]), np.zeros(5), np.empty((150, 4))
    family.add_sums(X, y, weights, offsets, coef, sums, scaled)
    fitted = family.evaluate((Z @ coef + offsets)[None], y[None])
    ((_, curvature),) = fitted.hessian()
    assert_allclose(sums, [weights @ fitted.losses, *(weights * fitted.residuals[0]) @ Z], rtol=1e-11)
    assert_allclose(scaled.T @ scaled, Z.T * (weights * curvature) @ Z, rtol=1e-11)


@pytest.mark.parametrize(
    ("family", "log_density"),
    [
        (family_named("poisson"), stats.poisson.logpmf),
        (
            family_named("negative_binomial", shape=3),
            lambda y, mean: stats.nbinom.logpmf(y, 3, 3 / (3 + mean)),
        ),
        (family_named("gamma"), lambda y, mean: stats.expon.logpdf(y, scale=mean)),
        (family_named("gaussian"), stats.norm.logpdf),
    ],
)
def test_the_loss_is_what_the_likelihood_lacks(family, log_density):
    (scores,), (y,) = rows_for(family)
    found = family.saturated(y, np.ones(len(y)), 1.0) - family.losses(scores, y)
    assert_allclose(found, log_density(y, family.mean(scores)), rtol=1e-11)


@pytest.mark.parametrize("link", FAMILIES["binomial"].links)
def test_shares_keep_their_digits_far_in_the_tails(link):
    family, scores = family_named("binomial", link), np.array([[-300.0, -30, -6, 6, 30, 300]])
    for y in (0, 1):
        fitted = family.evaluate(scores, np.full(scores.shape, y))
        assert np.isfinite([fitted.losses, *fitted.residuals, *family.curvature(scores, y)]).all()
        assert (np.diff(fitted.losses) * (1 - 2 * y) >= 0).all()
    exact = {"logit": np.logaddexp(0, 30), "probit": -stats.norm.logsf(30), "cloglog": np.exp(30)}
    assert family.losses(np.array(30.0), 0) == pytest.approx(exact[link], rel=1e-13)


@pytest.mark.parametrize("family", [Binomial(), Multinomial(np.arange(4)), Multinomial(np.arange(3), True)])
def test_the_forms_of_a_family_of_classes_agree_with_each_other_and_with_differences(family):
    rng = np.random.default_rng(0)
    targets = family.targets(rng.choice(family.classes, 20))
    scores, step = rng.standard_normal((2, *targets.shape))
    fitted, ahead, behind = (family.evaluate(scores + h * step, targets) for h in (0, 1e-6, -1e-6))
    means, coupling = fitted.state, family.coupling(fitted.state)
    assert_allclose(family.state(family.link(means)), means)
    assert_allclose(family.state(scores.copy()), means)
    assert_allclose((behind.losses - ahead.losses) / 2e-6, (fitted.residuals * step).sum(0), atol=1e-8)
    by_terms = sum(np.outer(contrast, weights * (contrast @ step)) for contrast, weights in fitted.hessian())
    coupled = (family.curvature(means, targets) + coupling**2) * step - coupling * (coupling * step).sum(0)
    assert_allclose([by_terms, coupled], [(behind.residuals - ahead.residuals) / 2e-6] * 2, atol=1e-8)
    change, iterates = scores.copy(), Iterates(*np.empty((2, 1, *scores.shape)), targets, np.ones(20))
    family.advance(iterates, np.zeros(1, np.intp), slice(0, 20), change, True)
    assert_allclose(change, fitted.residuals, atol=1e-14)
