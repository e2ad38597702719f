"""Every family and link against R's glm, glm.nb, sandwich and logistf."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import betahat as bh
from tests.support import answers_of_r

R = answers_of_r("glm")
DATA = pd.DataFrame(R["data"])
TERMS, EXPOSURE, TRIALS = "x + z + g", " + offset(log(t))", "cbind(s, I(m - s))"
MODELS = {  # the formula, the parameters and the weights
    "gaussian": (f"cost ~ {TERMS}", {}, "w"),
    "gaussian_log": (f"cost ~ {TERMS}", {"link": "log"}, None),
    "poisson": (f"count ~ {TERMS}{EXPOSURE}", {"family": "poisson"}, None),
    "poisson_sqrt": (f"steady ~ {TERMS}", {"family": "poisson", "link": "sqrt"}, None),
    "poisson_identity": (f"steady ~ {TERMS}", {"family": "poisson", "link": "identity"}, None),
    "poisson_no_intercept": (f"count ~ 0 + {TERMS}{EXPOSURE}", {"family": "poisson"}, None),
    "quasipoisson": (f"spread ~ {TERMS}{EXPOSURE}", {"family": "poisson", "dispersion": "estimate"}, "w"),
    "logit": (f"cbind(s, m - s) ~ {TERMS}", {"family": "binomial"}, None),
    "probit": (f"y ~ {TERMS}", {"family": "binomial", "link": "probit"}, None),
    "cloglog": (f"I(s / m) ~ {TERMS} + offset(log(t) / 4)", {"family": "binomial", "link": "cloglog"}, "m"),
    "quasibinomial": (f"{TRIALS} ~ {TERMS}", {"family": "binomial", "dispersion": "estimate"}, None),
    "gamma": (f"cost ~ {TERMS} + offset(z * x)", {"family": "gamma"}, "w"),
    "gamma_inverse": (f"cost ~ {TERMS}", {"family": "gamma", "link": "inverse"}, None),
    "tweedie": (f"claim ~ {TERMS}", {"family": "tweedie", "power": 1.3}, "w"),
    "inverse_gaussian": (f"cost ~ {TERMS}", {"family": "tweedie", "power": 3}, None),
    "negative_binomial": (f"spread ~ {TERMS}{EXPOSURE}", {"family": "negative_binomial"}, None),
}


def fitted(name, groups=None, **changes):
    formula, parameters, weights = MODELS[name]
    return bh.GLM(formula, **parameters | changes).fit(DATA, None, weights, groups)


def close(ours, theirs):
    assert_allclose(np.asarray(ours, dtype=float), np.asarray(theirs, dtype=float), rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize("name", MODELS)
def test_estimates_errors_deviance_and_aic(name):
    model, r = fitted(name), R["models"][name]
    table = model.coef_table()
    close(table[["estimate", "std_error", "p_value"]].T, [r["coef"], r["classical"], r["p_value"]])
    for figure in ("dispersion", "deviance", "null_deviance", "aic", "df_resid", "shape"):
        close(getattr(model, f"{figure}_"), r[figure])
    close(model.predict(DATA), r["fitted"])


@pytest.mark.filterwarnings("ignore:The standard errors take")
@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("kind", ["hc1", "hc3", "cluster"])
def test_robust_errors(name, kind):
    model = fitted(name, "id" if kind == "cluster" else None, covariance=kind)
    close(model.coef_table()["std_error"], R["models"][name][kind])


@pytest.mark.parametrize("name", MODELS)
def test_diagnostics_intervals_and_the_analysis_of_deviance(name):
    model, r, weights = fitted(name), R["models"][name], MODELS[name][2]
    found = model.diagnostics(DATA)
    is_known = np.isinf(model.record_.dispersion_df)
    # R's rstudent takes the negative binomial's dispersion as unknown, though its summary does not.
    for column in ["fitted", "leverage", "cooks_distance", "pearson", "standardized", "studentized"]:
        if (name, column) != ("negative_binomial", "studentized"):
            close(found[column], r[column])
    link, limits = model.record_.distribution.link, model.predict_interval(DATA, level=0.9)
    critical = stats.norm.ppf(0.95) if is_known else stats.t.ppf(0.95, r["df_resid"])
    close(np.abs(link(limits["upper"]) - link(limits["lower"])) / (2 * critical), r["link_se"])
    table = bh.anova(model, data=(DATA, None, weights))
    close(table[["deviance", "p_value"]].T, [r["sequential"], r["sequential_p"]])
    second = model.coef_table().index[1]
    close(model.profile_intervals(DATA, level=0.9, terms=second).iloc[0, 1:], r["profile"])


def test_the_shape_has_its_error_and_each_nested_fit_its_own():
    model = fitted("negative_binomial")
    smaller = bh.GLM(f"spread ~ x + z{EXPOSURE}", family="negative_binomial").fit(DATA)
    close(model.record_.statistics.shape_error, R["shape_error"])
    close(bh.anova(smaller, model).statistic, R["shape_ratio"])
    fixed = fitted("negative_binomial", shape=model.shape_)
    close([*fixed.coef_, fixed.aic_ + 2], [*model.coef_, model.aic_])


def test_logistic_with_an_offset():
    model, r = bh.Logistic(f"y ~ {TERMS} + offset(z * x)").fit(DATA), R["logistic"]
    close(model.coef_table()[["estimate", "std_error"]].T, [r["coef"], r["classical"]])
    close([model.deviance_, model.null_deviance_, model.aic_], [r["deviance"], r["null_deviance"], r["aic"]])
    close(model.predict_proba(DATA)[:, 1], r["fitted"])
    close(model.predict_interval(DATA)["fit"], r["fitted"])
    close(model.diagnostics(DATA)["studentized"], r["studentized"])
    close(np.log(model.odds_ratios(0.9, data=DATA).loc["x"].iloc[1:]), r["profile"])
    close(bh.anova(model, data=DATA)["deviance"], r["sequential"])


def test_firths_profile_intervals():
    model, r = bh.Logistic(f"y ~ {TERMS} + offset(z * x)", firth=True).fit(DATA), R["firth"]
    close(model.profile_intervals(DATA).T, [r["coef"], r["low"], r["high"]])
    close(model.likelihood_ratio_test().statistic, r["ratio"])


def test_least_squares_with_two_offsets():
    model, r = bh.OLS("cost ~ x + g + offset(3 * z) + offset(t)").fit(DATA), R["line"]
    close(model.coef_table()[["estimate", "std_error"]].T, [r["coef"], r["classical"]])
    close(model.aic_, r["aic"])
    close(model.predict_interval(DATA), r["limits"])
    close(model.diagnostics(DATA)["fitted"], np.array(r["limits"])[:, 0])
