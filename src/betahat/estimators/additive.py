"""The additive estimators."""

from betahat.estimators.base import attribute, forwarded
from betahat.estimators.tasks import Classifier, Regressor
from betahat.methods.additive.fit import AdditiveClassifierFit, AdditiveFit, AdditiveRegressorFit
from betahat.methods.additive.method import AdditiveClassifierMethod, AdditiveRegressorMethod
from betahat.methods.fit import Fit


class AdditiveRegressor(Regressor, method=AdditiveRegressorMethod):
    """A curve for each number, shrunk effects for each factor, and the pairs that matter (ESL 2.8.1, 2.8.3).

    The marginal likelihood sets every penalty, so there is nothing to tune. A curve is flat beyond the bulk
    of the training rows, and a date gets a trend, a season, a weekday and a time of day.

    Parameters
    ----------
    interactions : "auto" or int
        The most pairs to look for. Pairs that the formula names, as in `y ~ . + area:year`, are always
        fitted, and "auto" then looks for no others.
    family : "auto", or as for `GLM`
        "auto" chooses between the identity link and, for a response that is never negative, the log link.
    link, power, shape
        As for `PenalizedGLM`, but the shape is not estimated.

    Examples
    --------
    >>> from betahat.data.examples import load_example
    >>> diabetes = load_example("diabetes")
    >>> model = AdditiveRegressor("progression ~ bmi + s5 + age").fit(diabetes)
    >>> model.terms_.index[:2].tolist()
    ['bmi', 's5']
    >>> bool(abs(model.contributions(diabetes).sum(axis=1) - model.predict(diabetes)).max() < 1e-9)
    True
    """

    terms_ = attribute(AdditiveFit.terms)
    intercept_ = attribute(AdditiveRegressorFit.intercept)
    family_ = attribute(AdditiveRegressorFit.family)
    link_ = attribute(Fit.link)
    contributions = forwarded(AdditiveRegressorFit.contributions)


class AdditiveClassifier(Classifier, method=AdditiveClassifierMethod):
    """`AdditiveRegressor` for the log odds of two classes, or for the scores of more.

    Parameters
    ----------
    interactions : "auto" or int
        As for `AdditiveRegressor`.

    Examples
    --------
    >>> from betahat.data.examples import load_example
    >>> wine = load_example("wine")
    >>> AdditiveClassifier("cultivar ~ alcohol + hue").fit(wine).predict(wine[:1]).tolist()
    ['class_0']
    """

    terms_ = attribute(AdditiveFit.terms)
    intercept_ = attribute(AdditiveClassifierFit.intercept)
    decision_function = forwarded(AdditiveClassifierFit.decision_function)
    contributions = forwarded(AdditiveClassifierFit.contributions)
