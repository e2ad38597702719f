"""The binomial family for a share of successes, with the logit, probit or complementary log-log link.

The log-likelihood is y log p + (1 - y) log (1 - p). Each link gives both logarithms and their derivatives
from the score itself, so that they keep their digits where p is all but 0 or 1.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
from scipy import special

from betahat.core.arrays import Matrix, Vector
from betahat.families.distribution import Distribution
from betahat.families.family import NullModel
from betahat.families.links import bounded_exp


class _Side(NamedTuple):
    """The log probability of one outcome, the size of its slope, and minus its second derivative."""

    log: Callable[[Matrix], Matrix]
    slope: Callable[[Matrix], Matrix]
    bend: Callable[[Matrix, Matrix], Matrix]  # given the slope too

    def mirrored(self) -> "_Side":
        return _Side(lambda x: self.log(-x), lambda x: self.slope(-x), lambda x, slope: self.bend(-x, slope))


def _cloglog_log(scores: Matrix) -> Matrix:
    rate = bounded_exp(scores)
    return np.where(
        rate > 1, np.log1p(-bounded_exp(-np.maximum(rate, 1))), scores + np.log(special.exprel(-rate))
    )


def _cloglog_bend(scores: Matrix, slope: Matrix) -> Matrix:
    rate = bounded_exp(scores)
    return np.asarray(slope * np.where(rate < 1e-6, rate / 2, slope + rate - 1))


_LOGIT = _Side(special.log_expit, lambda x: special.expit(-x), lambda x, slope: slope * special.expit(x))
_PROBIT = _Side(
    special.log_ndtr,
    lambda x: np.sqrt(2 / np.pi) / special.erfcx(-x / np.sqrt(2)),
    lambda x, slope: slope * np.clip(slope + x, 0.0, None),
)
_SIDES = {  # of a success, and of a failure
    "logit": (_LOGIT, _LOGIT.mirrored()),
    "probit": (_PROBIT, _PROBIT.mirrored()),
    "cloglog": (
        _Side(_cloglog_log, lambda x: 1 / special.exprel(bounded_exp(x)), _cloglog_bend),
        _Side(lambda x: -bounded_exp(x), bounded_exp, lambda x, slope: slope),
    ),
}


@dataclass(frozen=True)
class Proportion(Distribution):
    link_name: str = "logit"

    name: ClassVar[str] = "binomial"
    title: ClassVar[str] = "binomial"
    links: ClassVar[tuple[str, ...]] = tuple(_SIDES)
    canonical_link: ClassVar[str] = "logit"
    has_dispersion: ClassVar[bool] = False
    range_in_words: ClassVar[str] = (
        "must be a share from 0 to 1 (write cbind(successes, failures) for counts, or C(y) for two classes)"
    )
    mean_range: ClassVar[tuple[float, float]] = (0.0, 1.0)

    def variance(self, means: Matrix) -> Matrix:
        return np.asarray(means * (1 - means))

    def losses(self, scores: Matrix, y: Matrix) -> Matrix:
        success, failure = _SIDES[self.link_name]
        perfect = special.entr(y) + special.entr(1 - y)
        return np.asarray(np.maximum(-y * success.log(scores) - (1 - y) * failure.log(scores) - perfect, 0.0))

    def residuals(self, state: Matrix, targets: Matrix) -> Matrix:
        success, failure = _SIDES[self.link_name]
        return np.asarray(targets * success.slope(state) - (1 - targets) * failure.slope(state))

    def curvature(self, state: Matrix, targets: Matrix) -> Matrix:
        up, down = (side.bend(state, side.slope(state)) for side in _SIDES[self.link_name])
        return np.asarray(targets * up + (1 - targets) * down)

    def expected_curvature(self, scores: Matrix) -> Matrix:
        success, failure = _SIDES[self.link_name]
        return np.asarray(success.slope(scores) * failure.slope(scores))

    def starting_scores(self, targets: Matrix, null: NullModel) -> Matrix:
        return self.link((targets + 0.5) / 2)

    def saturated(self, y: Vector, sizes: Vector, dispersion: float) -> Vector:
        ways = -special.betaln(sizes * y + 1, sizes * (1 - y) + 1) - np.log1p(sizes)
        return np.asarray(ways - sizes * (special.entr(y) + special.entr(1 - y)))
