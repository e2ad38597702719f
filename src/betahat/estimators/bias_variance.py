"""Prediction error as noise, squared bias and variance (ESL 2.25, 2.27 and 7.9), along a tuning path."""

from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone, is_classifier

from betahat.core.errors import InputError, check_choice
from betahat.core.threads import use_threads
from betahat.data.dataset import prepare
from betahat.data.sources.arrays import to_matrix
from betahat.data.table import Given, is_frame
from betahat.estimators.base import Estimator, candidate_of
from betahat.sample.routes import Sample
from betahat.studies.resampling import resampled_table
from betahat.studies.simulation import Draws, Experiment
from betahat.tuning.splits import Seed, make_rounds, partition_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True)
class BiasVariance:
    """What `bias_variance` found.

    Attributes
    ----------
    table : DataFrame
        One row for each tuning value, simplest first: the parameters, `df`, `noise`, `bias2`, `variance`
        and their sum, `error`. Unless it is exact, the last three have a Monte Carlo `*_std_error`, and a
        `bias2` near zero may be negative. For real data, `bias2_plus_noise` replaces those two parts,
        and all are for a fit to as many rows as a training fold has.
    points : DataFrame or None
        The same for each tuning value and test `point`, with the `truth` and the signed `bias`.
    coefficients : DataFrame or None
        Where the truth and the model are linear: for each tuning value and `term`, the `truth`, `bias`,
        `bias2`, `variance` and `mse` of its coefficient.
    method : "exact", "simulate" or "resample"
        How each design was treated.
    exact : bool
        Whether nothing was random: an exact method, and a fixed design.
    """

    table: "pd.DataFrame"
    points: "pd.DataFrame | None" = field(default=None, repr=False)
    coefficients: "pd.DataFrame | None" = field(default=None, repr=False)
    method: str = "resample"
    exact: bool = False

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the error and its parts against complexity, and return the Matplotlib axes."""
        from betahat.report.plots import errors

        return errors.bias_variance(self.table, ax=ax)


def bias_variance(
    model: Given,
    X: Given,
    truth: Given = None,
    noise_sd: float | None = None,
    *,
    at: Given = None,
    method: str = "auto",
    n_simulations: int = 200,
    random_state: Seed = 0,
    y: Given = None,
    sample_weight: Given = None,
    groups: Given = None,
) -> BiasVariance:
    """Split a model's prediction error into its parts, at every value of its tuning parameter.

    Parameters
    ----------
    model : estimator
        It is left as it is. With a known truth, any regressor, scikit-learn's included.
    X : array, table, or a function from a NumPy generator to one
        The design. A function makes it random.
    truth : function, or the response
        A function gives the mean response of each row of a design. Values, a column name or the model's
        formula mean real data: the error is then cross-validated (for classes, the Brier score), and
        squared bias cannot be told from noise.
    noise_sd : float
        The standard deviation of the Gaussian noise about a known truth.
    at : array or table, optional
        The test points. By default the design, or one more draw of it.
    method : "auto", "exact" or "simulate"
        OLS, ridge, PCR and nearest neighbours are exact given the design, and "auto" simulates the rest.
    n_simulations : int
        How many samples to draw, where the design or the noise is simulated.
    random_state : int or generator
        Seeds the draws. A model's own `cv` and `random_state`, where it has them, give the folds.
    y, sample_weight, groups : array or column name, optional
        For real data, as `fit` takes them.

    Examples
    --------
    Least squares is unbiased for a linear truth, and its variance is the noise's times (p + 1) / N.

    >>> import numpy as np
    >>> import betahat as bh
    >>> X = np.random.default_rng(0).normal(size=(50, 4))
    >>> bh.bias_variance(bh.OLS(), X, lambda X: X.sum(axis=1), 1.0).table.round(6)
        df  noise  bias2  variance  error
    0  4.0    1.0    0.0       0.1    1.1
    >>> table = bh.bias_variance(bh.Ridge(), bh.load_example("diabetes"), "progression").table
    >>> bool(table.variance.iloc[0] < table.variance.iloc[-1])
    True
    """
    check_choice("method", method, ("auto", "exact", "simulate"))
    with use_threads(model.n_jobs if isinstance(model, Estimator) else None):
        if not callable(truth):
            if noise_sd is not None or at is not None or method != "auto" or callable(X):
                raise InputError(
                    "noise_sd, at, method and a random design need a known truth: a function that gives "
                    "the mean response of each row. For real data, pass only the rows and the response."
                )
            if truth is not None and y is not None:
                raise InputError("The response is given twice. Pass it third, or as y.")
            return _of_real_data(model, X, y if truth is None else truth, sample_weight, groups, random_state)
        if any(given is not None for given in (y, sample_weight, groups)):
            raise InputError("y, sample_weight and groups are for real data. Leave them out, or the truth.")
        if not isinstance(noise_sd, Real) or not 0 <= float(noise_sd) < np.inf:
            raise InputError(f"A known truth needs noise_sd, a number of at least 0, not {noise_sd!r}.")
        if not isinstance(n_simulations, Integral) or n_simulations < 3:
            raise InputError(f"n_simulations must be a whole number of at least 3, not {n_simulations!r}.")
        if not hasattr(model, "predict") or isinstance(model, type) or is_classifier(model):
            raise InputError(f"A known truth needs a regressor, such as Ridge(), not {model!r}.")
        rng = np.random.default_rng(random_state)

        def design() -> Given:
            return _as_rows(X(rng) if callable(X) else X)

        fitted = candidate_of(model) if isinstance(model, Estimator) else lambda X, y: clone(model).fit(X, y)
        experiment = Experiment(
            fitted, truth, float(noise_sd), design() if at is None else _as_rows(at), design(), rng
        )
        if method == "exact" and not experiment.is_smoother:
            raise InputError(
                f"{type(model).__name__} has no exact decomposition here; OLS, Ridge, PCR and KNNRegressor "
                "do. Use method='simulate'."
            )
        exact = experiment.is_smoother and method != "simulate"
        tally = Draws(experiment, 1 if exact and not callable(X) else n_simulations)
        for _ in range(tally.n_draws):
            tally.add(experiment.draw(design(), exact))
    how = "exact" if exact else "simulate"
    return BiasVariance(tally.table(), tally.points(), tally.coefficients(), how, tally.n_draws == 1)


def _as_rows(X: Given) -> Given:
    return X if is_frame(X) or sparse.issparse(X) else to_matrix(X)


def _of_real_data(
    model: Given, X: Given, y: Given, weights: Given, groups: Given, random_state: Seed
) -> BiasVariance:
    if not isinstance(model, Estimator) or not hasattr(model, "predict"):
        raise InputError(f"Real data need one of betahat's regressors or classifiers, not {model!r}.")
    candidate = candidate_of(model)
    method, dataset = candidate.method, prepare(X, y, weights, groups, candidate.specification())
    if dataset.schema.has_several_responses:
        raise InputError("bias_variance takes one response. Call it once for each.")
    rounds = method.rounds(dataset) or make_rounds(10, dataset.rows, random_state, dataset.kept)
    sample = Sample(dataset.rows, partition_of(rounds))
    table = resampled_table(method, sample, rounds, method.grid(sample.whole))
    dataset.warn_of_dropped_rows()
    return BiasVariance(table)
