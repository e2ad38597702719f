"""Losses on held-out rows. Each takes the predictions of a whole path, and lower is better."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache, partial

import numpy as np
from scipy import sparse

from betahat.core.arrays import Matrix, Vector
from betahat.core.errors import InputError, unknown
from betahat.families.distribution import Distribution
from betahat.families.named import FAMILIES, check_range
from betahat.families.proportion import Proportion
from betahat.families.tweedie import Gamma, Poisson, Tweedie
from betahat.sample.rows import Rows

# A probability counts as no less than this, so that one impossible row cannot make a loss infinite.
LEAST_LOG_PROBABILITY = float(np.log(1e-15))
# Likewise a prediction, as a share of its response, in a deviance: a straight line may well go below zero.
LEAST_PREDICTION = 1e-6


@dataclass(frozen=True)
class Metric:
    name: str
    description: str
    mean: Callable[[Vector, Matrix, Vector], Vector]  # of y, predictions, and weights that sum to one
    by_row: bool = True  # whether it is an average over rows, and so can be gathered a block at a time
    family: Distribution | None = None  # of a deviance

    def check(self, rows: Rows) -> None:
        """Refuse a response that it cannot score."""
        if self.family:
            check_range(self.family, rows, f"the {self.description}")

    def of_rows(self, y: Vector, predictions: Matrix) -> Matrix:
        """Each row's own loss, at each point."""
        return self.mean(y, predictions, sparse.eye_array(len(y), format="csr"))


def _squared_error(y: Vector, predictions: Matrix, weights: Vector) -> Vector:
    return np.asarray(weights @ (predictions - y[:, None]) ** 2)


def _absolute_error(y: Vector, predictions: Matrix, weights: Vector) -> Vector:
    return np.asarray(weights @ np.abs(predictions - y[:, None]))


def _error_rate(y: Vector, predictions: Matrix, weights: Vector) -> Vector:
    return np.asarray(weights @ (predictions.argmax(axis=2) != y[:, None]))


def _of_truth(y: Vector, log_probabilities: Matrix) -> Matrix:
    return np.asarray(log_probabilities[np.arange(len(y)), :, y.astype(np.intp)])


def _log_loss(y: Vector, predictions: Matrix, weights: Vector) -> Vector:
    return -(weights @ np.maximum(_of_truth(y, predictions), LEAST_LOG_PROBABILITY))


def _brier(y: Vector, predictions: Matrix, weights: Vector) -> Vector:
    squares = np.exp(2 * predictions).sum(axis=2)
    return np.asarray(weights @ (squares - 2 * np.exp(_of_truth(y, predictions)) + 1) / 2)


def _one_minus_auc(y: Vector, predictions: Matrix, weights: Vector) -> Vector:
    """The chance that a row of the first class scores above one of the second. Ties count half."""
    first, second = y == 0, y == 1
    result = np.full(predictions.shape[1], np.nan)
    if first.any() and second.any():
        for point, scores in enumerate((predictions[..., 1] - predictions[..., 0]).T):
            order = scores[second].argsort()
            ranked, below = scores[second][order], np.append(0.0, weights[second][order].cumsum())
            beaten = sum(below[ranked.searchsorted(scores[first], side)] for side in ("left", "right")) / 2
            result[point] = weights[first] @ beaten / (weights[first].sum() * below[-1])
    return result


SQUARED_ERROR = Metric("squared_error", "mean squared error", _squared_error)
ABSOLUTE_ERROR = Metric("absolute_error", "mean absolute error", _absolute_error)
LOG_LOSS = Metric("log_loss", "log-loss", _log_loss)
ERROR_RATE = Metric("error_rate", "error rate", _error_rate)
BRIER = Metric("brier", "Brier score", _brier)
AUC = Metric("auc", "1 - AUC", _one_minus_auc, by_row=False)


DEVIANCE = "deviance"  # that of a model's own family, or in a comparison, of the one that suits the response


@np.errstate(all="ignore")
def _deviance(family: Distribution, y: Vector, predictions: Matrix, weights: Vector) -> Vector:
    (low, high), y = family.mean_range, y[:, None]
    if low == 0:
        predictions = np.clip(predictions, LEAST_PREDICTION * y + 1e-300, high - 1e-15)
    return np.asarray(2 * (weights @ family.losses(family.link(predictions), y)))


@lru_cache(maxsize=64)
def deviance(family: Distribution) -> Metric:
    """The mean deviance, which does not depend on the link."""
    family = replace(family, link_name=family.links[0])
    mean = partial(_deviance, family)
    return Metric(f"{family.name}_{DEVIANCE}", f"{family.label} deviance", mean, family=family)


_OF_NUMBERS = [SQUARED_ERROR, ABSOLUTE_ERROR, *map(deviance, (Poisson(), Gamma(), Tweedie(), Proportion()))]
_OF_CLASSES = [LOG_LOSS, ERROR_RATE, BRIER, AUC]


def metric_named(name: str | None, n_classes: int) -> Metric:
    """The metric for a numeric response, or for so many classes. None is the default."""
    known = _OF_CLASSES[: 3 + (n_classes == 2)] if n_classes else _OF_NUMBERS
    for metric in known:
        if name in (None, metric.name):
            return metric
    raise unknown("metric, for this response, called", name, [metric.name for metric in known])


def described(name: str) -> str:
    """A metric in words, by its name. A deviance goes without its family's parameter."""
    if (family := FAMILIES.get(name.removesuffix(f"_{DEVIANCE}"))) is not None:
        return f"{family.title} deviance"
    return metric_named(name, 2 * any(name == metric.name for metric in _OF_CLASSES)).description


def undefined_metric(metric: Metric) -> InputError:
    return InputError(
        f"The metric {metric.name!r} is undefined on every fold, since none holds both classes. Use fewer "
        "folds, or another metric."
    )
