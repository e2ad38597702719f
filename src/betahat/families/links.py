"""Links, which take a mean to the scale on which a model is linear; and models that predict through one."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy import special

from betahat.core.arrays import Matrix, Predictors
from betahat.core.path import LinearPath

# Beyond these, powers of e would be slow subnormal numbers, or have squares that overflow.
LEAST_EXPONENT, MOST_EXPONENT = -700.0, 340.0


def bounded_exp(values: Matrix) -> Matrix:
    return np.asarray(np.exp(np.clip(values, LEAST_EXPONENT, MOST_EXPONENT)))


class Link(NamedTuple):
    score: Callable[[Matrix], Matrix]  # of a mean
    mean: Callable[[Matrix], Matrix]  # of a score
    power: float | None = None  # of the score, where the mean is one


LINKS = {
    "identity": Link(np.asarray, np.asarray, 1.0),
    "log": Link(np.log, bounded_exp),
    "inverse": Link(lambda means: 1 / means, lambda scores: 1 / scores, -1.0),
    "sqrt": Link(np.sqrt, np.square, 2.0),
    "logit": Link(special.logit, special.expit),
    "probit": Link(special.ndtri, special.ndtr),
    "cloglog": Link(lambda means: np.log(-np.log1p(-means)), lambda scores: -np.expm1(-bounded_exp(scores))),
}


@dataclass(frozen=True)
class MeanPath(LinearPath):
    """Generalised linear models: the coefficients are on the scale of the link, and predictions are means."""

    link: str = field(kw_only=True)

    @np.errstate(divide="ignore")
    def predict(self, X: Predictors) -> Matrix:
        return LINKS[self.link].mean(self.scores(X))
