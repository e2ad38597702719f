"""The estimators for a numeric response."""

from typing import Self

from betahat.core.arrays import Vector
from betahat.core.errors import InputError
from betahat.data.table import Given
from betahat.estimators.base import Tuned, attribute, candidate_of, chosen, forwarded
from betahat.estimators.tasks import Inferential, LinearRegressor, LinearSmoother, Regressor
from betahat.methods.baseline import MeanMethod
from betahat.methods.neighbours import KNNRegressorMethod, NeighbourFit
from betahat.methods.regression.components import PCRMethod, PLSMethod
from betahat.methods.regression.least_angle import LeastAngleMethod
from betahat.methods.regression.ols import OLSMethod, fit_generalized
from betahat.methods.regression.ols_fit import LeastSquaresFit
from betahat.methods.regression.penalized import (
    BridgeMethod,
    ElasticNetMethod,
    GroupLassoMethod,
    LassoFit,
    LassoMethod,
)
from betahat.methods.regression.ridge import RidgeFit, RidgeMethod
from betahat.methods.regression.subsets import BestSubsetMethod, StepwiseMethod, SubsetFit


class OLS(LinearSmoother, Inferential, method=OLSMethod):
    """Least squares, to every digit that the data allow.

    With several responses, `coef_` has a row for each, and each statistic is an array. A formula such as
    `y ~ x | worker + firm` absorbs the factors after the bar, however many levels they have.

    Parameters
    ----------
    covariance : "classical", "hc0", "hc1", "hc2", "hc3" or "cluster", optional
        By default "cluster" if `fit` is given `groups`, "hc1" for sampling weights, and otherwise
        "classical".
    weight_type : "precision", "frequency" or "sampling"
        Whether inference reads a weight as the inverse of a row's variance, as R does; as a count of rows; or
        as the inverse of the chance that the row was sampled.

    Examples
    --------
    >>> from betahat.data.examples import load_example
    >>> model = OLS("progression ~ bmi + bp + C(sex)").fit(load_example("diabetes"))
    >>> model.coef_table()[["estimate", "std_error"]].round(2).loc["bmi"].tolist()
    [8.51, 0.7]
    >>> model.test("bmi = 8").p_value > 0.05
    True
    """

    sigma_ = attribute[float | Vector](LeastSquaresFit.sigma)
    rss_ = attribute[float | Vector](LeastSquaresFit.rss)
    tss_ = attribute[float | Vector](LeastSquaresFit.tss)
    ess_ = attribute[float | Vector](LeastSquaresFit.ess)
    r_squared_ = attribute[float | Vector](LeastSquaresFit.r_squared)
    adjusted_r_squared_ = attribute[float | Vector](LeastSquaresFit.adjusted_r_squared)
    log_likelihood_ = attribute[float | Vector](LeastSquaresFit.log_likelihood)
    aic_ = attribute[float | Vector](LeastSquaresFit.aic)
    bic_ = attribute[float | Vector](LeastSquaresFit.bic)
    within_r_squared_ = attribute(LeastSquaresFit.within_r_squared)
    absorbed_effects_ = attribute(LeastSquaresFit.absorbed_effects)
    n_singletons_ = attribute(LeastSquaresFit.n_singletons)
    rank_ = attribute(LeastSquaresFit.rank)
    df_resid_ = attribute(LeastSquaresFit.df_resid)
    covariance_ = attribute(LeastSquaresFit.covariance)
    coef_table = forwarded(LeastSquaresFit.coef_table)
    f_test = forwarded(LeastSquaresFit.f_test)
    variance_interval = forwarded(LeastSquaresFit.variance_interval)
    predict_interval = forwarded(LeastSquaresFit.predict_interval)
    diagnostics = forwarded(LeastSquaresFit.diagnostics)

    def fit(
        self,
        X: Given,
        y: Given = None,
        sample_weight: Given = None,
        groups: Given = None,
        error_covariance: Given = None,
    ) -> Self:
        """Fit the model. The arguments are those of every estimator, and one more.

        `error_covariance`, rows x rows and known up to a factor, gives generalised least squares. `groups`
        may be a list of two columns' names, for errors that are clustered in two ways.
        """
        if error_covariance is None:
            return super().fit(X, y, sample_weight, groups)
        if sample_weight is not None or groups is not None or self.covariance not in (None, "classical"):
            raise InputError(
                "error_covariance describes the errors, so it takes no weights, groups or robust covariance."
            )
        self._fit = fit_generalized(candidate_of(self), error_covariance, X, y)
        return self


class Ridge(Tuned, LinearSmoother, method=RidgeMethod):
    """Minimises `|y - Xb|^2 + alpha (b - m)' Omega (b - m)`: by default, m = 0 and Omega = I.

    Parameters
    ----------
    alpha : float, sequence or None
        The penalty, on scikit-learn's scale and the book's.
    df : float or sequence, optional
        The effective degrees of freedom (ESL 3.50), in place of `alpha`.
    penalty_matrix : array, columns x columns, optional
        Omega: symmetric and positive semi-definite. To penalise `|Db|^2`, pass `D.T @ D`. It applies to
        the standardised coefficients unless `standardize=False`.
    prior_mean : array or dict, optional
        m, in the units of the data.

    Examples
    --------
    >>> from betahat.data.examples import load_example
    >>> model = Ridge("progression ~ .", df=5).fit(load_example("diabetes"))
    >>> round(model.alpha_), model.df_
    (253, 5.0)
    """

    alpha_ = chosen("alpha")
    shrinkage_ = attribute(RidgeFit.shrinkage)


class Lasso(Tuned, LinearRegressor, method=LassoMethod):
    """Minimises `|y - Xb|^2 / (2n) + alpha |b|_1`, exactly.

    Parameters
    ----------
    alpha : float, sequence or None
    penalty_factor : array or dict, optional
        Multiplies each column's penalty, as given. Zero forces a column in, and infinity keeps it out.
        `1 / abs(first_estimates)` gives the adaptive lasso.
    bounds : (lower, upper), optional
        Each a number, an array, a dict or None, in the units of the data. They must allow zero.
    relax : float, sequence or None
        How far to move towards least squares on the chosen columns, from 0 to 1 (the relaxed lasso).

    Examples
    --------
    >>> from betahat.data.examples import load_example
    >>> model = Lasso("progression ~ .", alpha=20).fit(load_example("diabetes"))
    >>> [name for name, coef in zip(model.columns_, model.coef_) if coef]
    ['bmi', 'bp', 's5']
    """

    alpha_ = chosen("alpha")
    relax_ = attribute(LassoFit.relax)


class ElasticNet(Lasso, method=ElasticNetMethod):
    """Minimises `|y - Xb|^2 / (2n) + alpha (l1_ratio |b|_1 + (1 - l1_ratio) |b|^2 / 2)`, exactly.

    Parameters
    ----------
    alpha, l1_ratio : float, sequence or None
        When `fit` has no `alpha`, `l1_ratio` is the mix for a response of variance 1, so that its unit does
        not matter. `alpha_` and `l1_ratio_` are then the same penalty in the units of the data.
    penalty_factor, bounds, relax
        As for `Lasso`.

    Examples
    --------
    >>> from betahat.data.examples import load_example
    >>> model = ElasticNet("progression ~ .", l1_ratio=[0.5, 0.9]).fit(load_example("diabetes"))
    >>> list(model.cv_.columns)
    ['alpha', 'l1_ratio', 'df', 'error', 'std_error']
    """

    l1_ratio_ = chosen("l1_ratio")


class GroupLasso(Tuned, LinearRegressor, method=GroupLassoMethod):
    """Minimises `|y - Xb|^2 / (2n) + alpha sum_g sqrt(size of g) |b_g|` (ESL 3.80).

    Parameters
    ----------
    alpha : float, sequence or None
    groups : array or dict, optional
        A label for each encoded column, or a dict from column or term to label. By default each term is a
        group: a factor, a spline or an interaction enters whole.
    penalty_factor : array or dict, optional
        For each column, multiplies its group's penalty. Zero forces a group in.

    Examples
    --------
    >>> from betahat.data.examples import load_example
    >>> model = GroupLasso("progression ~ poly(age, 3) + poly(bmi, 3)", alpha=15)
    >>> model = model.fit(load_example("diabetes"))
    >>> (model.coef_ != 0).tolist()
    [False, False, False, True, True, True]
    """

    alpha_ = chosen("alpha")


class Bridge(Tuned, LinearRegressor, method=BridgeMethod):
    """Minimises `|y - Xb|^2 / (2n) + alpha sum |b_j|^q / q` (ESL 3.53).

    At q = 1 this is `Lasso(alpha)`, and at q = 2 it is `Ridge(n * alpha)`. Below q = 1 the problem is not
    convex, and the optimum is local: no change to any one coefficient improves it.

    Parameters
    ----------
    alpha, q : float, sequence or None

    Examples
    --------
    >>> from betahat.data.examples import load_example
    >>> model = Bridge("progression ~ .", q=0.5, alpha=20).fit(load_example("diabetes"))
    >>> bool((model.coef_ == 0).any())
    True
    """

    alpha_ = chosen("alpha")
    q_ = chosen("q")


class LeastAngle(Tuned, LinearRegressor, method=LeastAngleMethod):
    """The exact piecewise-linear path of LAR, the lasso or forward stagewise.

    Parameters
    ----------
    alpha : float, sequence or None
        The largest covariance of a standardised column with the residual: for the lasso, its penalty. The
        automatic grid is the knots of the path.
    method : "lar", "lasso" or "stagewise"

    Examples
    --------
    >>> from betahat.data.examples import load_example
    >>> path = LeastAngle("progression ~ .").path(load_example("diabetes"))
    >>> (path.coef != 0).sum(axis=1).tolist()
    [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10]
    """

    alpha_ = chosen("alpha")


class _Selector(Tuned, LinearRegressor):
    n_features_ = chosen("n_features")
    rss_ = attribute(SubsetFit.rss)
    selected_ = attribute(SubsetFit.selected)


class BestSubset(_Selector, method=BestSubsetMethod):
    """The subset of each size with the least residual sum of squares, by branch and bound.

    A subset holds an interaction only with its margins: the terms of the formula that are part of it.

    Parameters
    ----------
    n_features : int, sequence or None
        The number of terms, forced ones included. A factor is one term.
    max_features : int, optional
        The largest size in the automatic grid.
    forced : list of term names or positions, optional
        Forcing an interaction forces its margins.
    budget : float
        The arithmetic allowed to each search; the default is about ten seconds of one core. It is counted,
        not timed, so the result is the same on every machine.

    Examples
    --------
    >>> from betahat.data.examples import load_example
    >>> model = BestSubset("progression ~ .", tune="bic").fit(load_example("diabetes"))
    >>> model.selected_, model.certified_
    (['sex', 'bmi', 'bp', 's3', 's5'], True)
    """

    certified_ = attribute(SubsetFit.certified)


class Stepwise(_Selector, method=StepwiseMethod):
    """Greedy selection, one term at a time.

    An interaction enters after its margins and leaves before them, as in R's `step`.

    Parameters
    ----------
    n_features, max_features, forced
        As for `BestSubset`.
    direction : "forward", "backward" or "both"
        "both" drops terms after each addition, while that beats the best smaller model so far.

    Examples
    --------
    >>> from betahat.data.examples import load_example
    >>> Stepwise("progression ~ .", n_features=3).fit(load_example("diabetes")).selected_
    ['bmi', 'bp', 's5']
    """


class PCR(Tuned, LinearSmoother, method=PCRMethod):
    """Least squares on the first principal components (ESL 3.61).

    Parameters
    ----------
    n_components : int, sequence or None

    Examples
    --------
    >>> from betahat.data.examples import load_example
    >>> PCR("progression ~ .", n_components=4).fit(load_example("diabetes")).df_
    4.0
    """

    n_components_ = chosen("n_components")


class PLS(Tuned, LinearRegressor, method=PLSMethod):
    """Partial least squares (ESL algorithm 3.3).

    Its degrees of freedom exceed its number of components, because the response helps to choose them.

    Parameters
    ----------
    n_components : int, sequence or None

    Examples
    --------
    >>> from betahat.data.examples import load_example
    >>> PLS("progression ~ .", n_components=2).fit(load_example("diabetes")).df_ > 2
    True
    """

    n_components_ = chosen("n_components")


class KNNRegressor(Tuned, Regressor, method=KNNRegressorMethod):
    """The mean response of the k nearest training rows, in Euclidean distance (ESL 2.8).

    Rows tied at the k-th distance share what is left of k, so neither row order nor units matter.

    Parameters
    ----------
    n_neighbors : int, sequence or None
        k. Weights count as repeated rows towards it.
    standardize : bool
        Whether each column is divided by its standard deviation.
    tune : "cv", "cv1se" or "loo"

    Examples
    --------
    >>> from betahat.data.examples import load_example
    >>> model = KNNRegressor("progression ~ .", n_neighbors=17).fit(load_example("diabetes"))
    >>> model.df_, model.smoother_weights().shape
    (26.0, (442, 442))
    """

    n_neighbors_ = chosen("n_neighbors")
    smoother_weights = forwarded(NeighbourFit.smoother_weights)


class Mean(LinearRegressor, method=MeanMethod):
    """Predicts the mean of the response."""
