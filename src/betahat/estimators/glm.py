"""The estimator for counts, rates, shares and amounts, with inference."""

from betahat.estimators.base import attribute, forwarded
from betahat.estimators.tasks import Likelihood, WithFamily
from betahat.methods.glm.glm import GLMMethod
from betahat.methods.glm.glm_fit import GLMFit


class GLM(Likelihood, WithFamily, method=GLMMethod):
    """A generalised linear model by maximum likelihood, unpenalised and converged to rounding.

    `predict` gives the mean, and the coefficients are on the scale of the link. A formula may have an offset,
    as in `claims ~ age + offset(log(years))`. Where the likelihood has no maximum, as when a level has only
    zero counts, the fit warns and lists the columns in `separated_`. There may be at most 5,000 coefficients.
    For the Poisson family, `y ~ x | worker + firm` absorbs the factors after the bar, of any size.

    Parameters
    ----------
    family : "gaussian", "binomial", "poisson", "negative_binomial", "gamma", "tweedie" or "auto"
        A binomial response is two classes, `cbind(successes, failures)`, or a share with its trials as
        weights. "auto" chooses by the values that the response takes.
    link : str, optional
        For "binomial": "logit", the default, "probit" or "cloglog". For "gaussian": "identity", the default,
        "log" or "inverse". For the others: "log", the default, "identity", "inverse" or "sqrt".
    power : float, optional
        Tweedie's: the variance is proportional to this power of the mean. 1.5 by default.
    shape : float, optional
        The negative binomial's, R's theta. By default it is estimated.
    dispersion : "estimate" or float, optional
        The multiple of the family's variance. By default it is estimated for the Gaussian, gamma and Tweedie
        families. For counts and shares it is 1 unless they are found to be overdispersed: then the fit warns,
        and its tests allow for that. "estimate" gives R's quasi-likelihood families, and 1 its plain ones.
    covariance : "classical", "hc0", "hc1", "hc2", "hc3" or "cluster", optional
        By default "cluster" if `fit` is given `groups`, "hc1" for sampling weights, "hc3" for overdispersion
        that grows with the mean ("hc2-3" with absorbed factors), and otherwise "classical".
    weight_type : "precision", "frequency" or "sampling", optional
        By default "precision", which is R's: trials, exposure, or the inverse of a variance. But the weights
        of whole counts or of two classes are read as `Logistic` reads them, unless `dispersion="estimate"`.

    Examples
    --------
    >>> from betahat.data.examples import load_example
    >>> model = GLM("progression ~ bmi + bp", family="gamma").fit(load_example("diabetes"))
    >>> model.rate_ratios().round(3).loc["bmi"].tolist()
    [1.055, 1.045, 1.066]
    """

    log_likelihood_ = attribute(GLMFit.log_likelihood)
    dispersion_ = attribute(GLMFit.dispersion)
    pearson_chi2_ = attribute(GLMFit.pearson_chi2)
    absorbed_effects_ = attribute(GLMFit.absorbed_effects)
    n_singletons_ = attribute(GLMFit.n_singletons)
    rate_ratios = forwarded(GLMFit.rate_ratios)
    odds_ratios = forwarded(GLMFit.odds_ratios)
    predict_interval = forwarded(GLMFit.predict_interval)
