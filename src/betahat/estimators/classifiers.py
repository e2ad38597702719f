"""The estimators for classes."""

from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from betahat.estimators.base import Tuned, attribute, chosen, forwarded
from betahat.estimators.tasks import Classifier, Likelihood, LinearClassifier
from betahat.methods.baseline import PriorMethod
from betahat.methods.classification.discriminants import (
    DiscriminantFit,
    LDAFit,
    LDAMethod,
    QDAMethod,
    RDAMethod,
)
from betahat.methods.classification.indicator import IndicatorFit, IndicatorRegressionMethod
from betahat.methods.classification.logistic import LogisticMethod
from betahat.methods.classification.logistic_fit import LogisticRegressionFit
from betahat.methods.classification.penalized_logistic import PenalizedLogisticMethod
from betahat.methods.neighbours import KNNClassifierMethod, NeighbourFit


class Logistic(Likelihood, LinearClassifier, method=LogisticMethod):
    """Binomial or multinomial logistic regression, unpenalised and converged to rounding.

    Tables and tests are against the first class: first in a categorical's own order, or as the formula says,
    as in `relevel(y, "control") ~ x`. `coef_` and the predictions always follow the sorted `classes_`.
    Where classes are separated the likelihood has no maximum: the fit warns, lists the columns in
    `separated_`, and stops where the separated rows' probabilities are all but 0 or 1.
    There may be at most 5,000 coefficients.

    Parameters
    ----------
    fit_intercept : bool
    covariance : "classical", "hc0", "hc1", "hc2", "hc3" or "cluster", optional
        By default "cluster" if `fit` is given `groups`, "hc1" for sampling weights, and otherwise
        "classical". "hc2" and "hc3" need two classes.
    weight_type : "frequency" or "sampling", optional
        Whether a weight is a count of rows, or the inverse of the chance that the row was sampled. By default
        whole numbers are counts, except that a robust covariance takes each row as one unit.
    firth : bool
        Penalise by Jeffreys' prior, which reduces bias and keeps every estimate finite. For two classes.

    Examples
    --------
    >>> from betahat.data.examples import load_example
    >>> model = Logistic("I(progression > 200) ~ bmi + bp").fit(load_example("diabetes"))
    >>> model.odds_ratios().round(2).loc["bmi"].tolist()
    [1.31, 1.23, 1.41]
    >>> model.likelihood_ratio_test().df
    2
    """

    log_likelihood_ = attribute(LogisticRegressionFit.log_likelihood)
    odds_ratios = forwarded(LogisticRegressionFit.odds_ratios)
    predict_interval = forwarded(LogisticRegressionFit.predict_interval)


class PenalizedLogistic(Tuned, LinearClassifier, method=PenalizedLogisticMethod):
    """Minimises the mean negative log-likelihood plus `alpha (l1_ratio |b|_1 + (1 - l1_ratio) |b|^2 / 2)`.

    With more than two classes each has its own coefficients, all penalised alike, and the intercepts sum
    to zero. This is glmnet's objective, with `alpha` for its lambda and `l1_ratio` for its alpha. For two
    classes a formula may have an offset, which adds to the log odds.

    Parameters
    ----------
    alpha : float, sequence or None
        The automatic grid starts at the empty model, and is extended while its last point is the best.
    l1_ratio : float, sequence or None
        1 is the lasso, and 0 is ridge.
    penalty_factor, bounds
        As for `Lasso`. They apply to a column's coefficient in every class.
    groups : "terms", array or dict, optional
        Columns that enter and leave together, as for `PenalizedGLM`. With more than two classes a group
        holds its columns' coefficients in all of them, its size is still its number of columns, and there
        can be no bounds.
    tune : {"cv", "cv1se", "aic", "bic"}

    Examples
    --------
    >>> from betahat.data.examples import load_example
    >>> model = PenalizedLogistic("cultivar ~ .", alpha=0.3).fit(load_example("wine"))
    >>> [name for name, coef in zip(model.columns_, model.coef_.T) if coef.any()]
    ['alcohol', 'od280/od315_of_diluted_wines', 'proline']
    """

    alpha_ = chosen("alpha")
    l1_ratio_ = chosen("l1_ratio")


class IndicatorRegression(LinearClassifier, method=IndicatorRegressionMethod):
    """Least squares of each class's indicator; the largest fitted value wins (ESL 4.3 and 4.4).

    With three or more classes, one that lies between others can be masked. `LDA` avoids that.

    Notes
    -----
    The fitted values sum to one, and `decision_function` gives them. For two classes it gives one column, as
    scikit-learn requires: the second value less the first. `fitted_values` always gives one for each class.

    They can be negative, so `predict_proba` raises each to at least 0.01 / K and divides by their sum. That
    keeps the largest the largest.

    Where columns are aliased, the coefficients are the shortest in units of the within-class deviations.

    Examples
    --------
    >>> from betahat.data.examples import load_example
    >>> wine = load_example("wine")
    >>> IndicatorRegression("cultivar ~ .").fit(wine).fitted_values(wine[:2]).sum(axis=1).round(9)
    array([1., 1.])
    """

    fitted_values = forwarded(IndicatorFit.fitted_values)


class _Transformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin):  # type: ignore[misc]
    """Its outputs are named after its class."""


class _Discriminant(Classifier):
    means_ = attribute(DiscriminantFit.means)
    priors_ = attribute(DiscriminantFit.priors)


class LDA(Tuned, _Transformer, _Discriminant, LinearClassifier, method=LDAMethod):
    """Linear discriminant analysis: Gaussian classes with one covariance (ESL 4.10).

    Parameters
    ----------
    n_components : int, sequence or None
        Classify in so many leading canonical coordinates (ESL 4.3.3). A sequence is tuned. None keeps them
        all: K - 1, or the rank of the columns if that is less.
    priors : sequence, optional
        The probability of each class, in the order of `classes_`. By default, its share of the rows.

    Notes
    -----
    The pooled covariance has the divisor N - K. Weights count as repeated rows, except that a class weighing
    less than 2 in all takes its mean weight, not 1, from the divisor: so weights may be scaled to sum to one.

    Directions in which no row varies are dropped. One that varies between the classes but not within them
    is given a millionth of its total variance. Neither rule depends on the columns' units or order.

    With L components and columns of rank p, `df_` is K - 1 + L (p + K - 1 - L): the intercepts, and a
    (K - 1) x p matrix of rank L. With every component that is (K - 1)(p + 1).

    Examples
    --------
    >>> from betahat.data.examples import load_example
    >>> wine = load_example("wine")
    >>> model = LDA("cultivar ~ .").fit(wine)
    >>> model.transform(wine).shape, model.log_odds_.shape, model.df_
    ((178, 2), (2, 14), 28.0)
    """

    n_components_ = _n_features_out = chosen("n_components")
    scalings_ = attribute(LDAFit.scalings)
    explained_variance_ratio_ = attribute(LDAFit.explained_variance_ratio)
    log_odds_ = attribute(LDAFit.log_odds)
    transform = forwarded(LDAFit.transform)


class QDA(_Discriminant, method=QDAMethod):
    """Quadratic discriminant analysis: Gaussian classes, each with its own covariance (ESL 4.12).

    Parameters
    ----------
    priors : sequence, optional
        The probability of each class, in the order of `classes_`. By default, its share of the rows.

    Notes
    -----
    The covariances have the divisors N_k - 1. Weights, and a singular pooled covariance, are treated as in
    `LDA`. Where one class has next to no variance, it gets a billionth of the pooled variance if it is alone
    on that line or plane, and up to all of it as the rows of other classes lie there too, as with a rare
    level. A class with no more rows than columns takes the pooled variance there.

    For columns of rank p, `df_` is (K - 1)(p (p + 3) / 2 + 1).

    Examples
    --------
    >>> from betahat.data.examples import load_example
    >>> QDA("cultivar ~ alcohol + hue").fit(load_example("wine")).df_
    12.0
    """


class RDA(Tuned, _Discriminant, method=RDAMethod):
    """Regularised discriminant analysis (ESL 4.13 and 4.14), which also suits more columns than rows.

    Class k has the covariance `alpha S_k + (1 - alpha) (gamma S + (1 - gamma) sigma^2 I)`, where S is the
    pooled covariance and sigma^2 the mean of its diagonal.

    Parameters
    ----------
    alpha : float, sequence or None
        From 0, one covariance for all the classes, to 1, which is `QDA` whatever gamma is. None tries
        steps of 0.1.
    gamma : float, sequence or None
        From 0, a scalar covariance, to 1, the pooled one. None tries 0, 0.5, 0.9 and 1.
    standardize : bool
        Whether to scale the columns by their pooled within-class deviations first, so that the scalar
        covariance is the diagonal of S and the columns' units do not matter.
    priors : sequence, optional
        The probability of each class, in the order of `classes_`. By default, its share of the rows.

    Notes
    -----
    A class with one row takes the shared covariance at any alpha. From alpha = 0.99 to 1, a singular S_k
    passes into the covariance that `QDA` gives it.

    `df_` runs linearly in alpha from `LDA`'s count to `QDA`'s. It ignores gamma, which changes the
    boundaries' coefficients but not their number.

    Examples
    --------
    >>> from betahat.data.examples import load_example
    >>> RDA("cultivar ~ .").fit(load_example("wine")).cv_.columns.tolist()
    ['alpha', 'gamma', 'df', 'error', 'std_error']
    """

    alpha_ = chosen("alpha")
    gamma_ = chosen("gamma")


class KNNClassifier(Tuned, Classifier, method=KNNClassifierMethod):
    """The majority class of the k nearest training rows, in Euclidean distance (ESL 2.3.2).

    Rows tied at the k-th distance share what is left of k. A tied vote goes to the class whose voters are
    nearer in total, and then to the commoner class.


    Parameters
    ----------
    n_neighbors : int, sequence or None
        k. Weights count as repeated rows towards it.
    standardize : bool
        Whether each column is divided by its standard deviation.
    prior_votes : float
        So many more votes are shared out by the classes' sizes, so that none has probability zero: by
        default `predict_proba` is (votes + prior) / (k + 1). They never change the winner. 0 gives the plain
        shares of the vote.
    tune : "cv", "cv1se" or "loo"

    Examples
    --------
    >>> from betahat.data.examples import load_example
    >>> wine = load_example("wine")
    >>> model = KNNClassifier("cultivar ~ .", n_neighbors=5).fit(wine)
    >>> model.predict(wine[:1]).tolist(), model.predict_proba(wine[:1]).round(2).tolist()
    (['class_0'], [[0.89, 0.07, 0.04]])
    """

    n_neighbors_ = chosen("n_neighbors")
    smoother_weights = forwarded(NeighbourFit.smoother_weights)


class Prior(LinearClassifier, method=PriorMethod):
    """Predicts each class's share of the rows."""
