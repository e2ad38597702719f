"""A family for a numeric response: a variance function and a link, with one linear function."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np
from scipy.special import logsumexp

from betahat.core.arrays import Indices, Mask, Matrix, Vector
from betahat.families.family import DECIDED, Family, Fitted, HessianTerms, NullModel
from betahat.families.links import LINKS
from betahat.families.log_link import add_tweedie_sums

NEAR_AN_END = 1e-12  # stands for a mean that is at an end of its range, where the link is infinite


@dataclass(frozen=True)
class Distribution(Family):
    """Its state is the scores. Its functions of arrays take any shapes that broadcast."""

    link_name: str = "log"

    name: ClassVar[str]  # as users give it
    title: ClassVar[str]
    links: ClassVar[tuple[str, ...]] = ("log", "identity", "inverse", "sqrt")  # the first is the default
    canonical_link: ClassVar[str] = ""
    has_dispersion: ClassVar[bool] = True  # whether its likelihood has a free one
    range_in_words: ClassVar[str] = "cannot be negative"
    mean_range: ClassVar[tuple[float, float]] = (0.0, np.inf)

    @abstractmethod
    def variance(self, means: Matrix) -> Matrix:
        """Of a row with weight one, if the dispersion is one."""

    @abstractmethod
    def losses(self, scores: Matrix, y: Matrix) -> Matrix:
        """Half of each row's deviance. Not finite where a score gives no mean that the family allows."""

    @abstractmethod
    def expected_curvature(self, scores: Matrix) -> Matrix:
        """Fisher's information in a score: the working weight of reweighted least squares."""

    @abstractmethod
    def saturated(self, y: Vector, sizes: Vector, dispersion: float) -> Vector:
        """The log-likelihood of each row at a perfect fit, if it is the mean of so many observations."""

    @property
    def label(self) -> str:
        """Its title, with any parameter."""
        return self.title

    def is_outside(self, y: Vector) -> Mask:
        return np.asarray((y < self.mean_range[0]) | (y > self.mean_range[1]))

    def link(self, means: Matrix) -> Matrix:
        return LINKS[self.link_name].score(means)

    def mean(self, scores: Matrix) -> Matrix:
        return LINKS[self.link_name].mean(scores)

    def state(self, scores: Matrix) -> Matrix:
        return scores

    @np.errstate(all="ignore")  # the solvers shorten a step that overflows, or leaves the range
    def evaluate(self, scores: Matrix, targets: Matrix) -> Fitted:
        return Fitted(
            self.losses(scores, targets)[0],
            scores,
            self.residuals(scores, targets),
            lambda: [(np.ones(1), self.curvature(scores, targets)[0])],
        )

    def information(self, fitted: Fitted) -> HessianTerms:
        return [(np.ones(1), self.expected_curvature(fitted.state)[0])]

    def totals(self, y: Vector, weights: Vector) -> Vector:
        return np.array([weights.sum(), weights @ y, weights @ np.abs(y)])

    def null_model(self, totals: Vector, intercept: bool) -> NullModel:
        (low, high), mean, size = self.mean_range, totals[1] / totals[0], totals[2] / totals[0] or 1.0
        if low == -np.inf and self.link_name != "identity" and mean <= 0:
            mean = size  # only a start, from which the fit goes as far down as it can
        mean = low + NEAR_AN_END if mean <= low else high - NEAR_AN_END if mean >= high else mean
        scores = self.link(np.array([mean]))
        unit = float(self.link(np.array(size))) if LINKS[self.link_name].power else 1.0
        scale = float(self.expected_curvature(scores)[0]) * unit**2
        return NullModel(self, totals, float(totals[0]), scores * intercept, scale, unit=unit)

    def starting_scores(self, targets: Matrix, null: NullModel) -> Matrix:
        least = 0.1 * min(null.totals[2] / null.weight or 1.0, 1.0)
        return targets if self.link_name == "identity" else self.link(np.where(targets > 0, targets, least))

    def typical_offset(self, offsets: Vector, weights: Vector) -> float:
        if self.link_name != "log":
            return super().typical_offset(offsets, weights)
        return float(logsumexp(offsets, b=weights / weights.sum()))

    @np.errstate(all="ignore")
    def contests(self, scores: Matrix, y: Vector, scale: float) -> tuple[Indices, Mask]:
        is_decided = np.isinf(self.link(y)) & (self.losses(scores[0], y) < np.exp(-DECIDED) * scale)
        own = (self.link(y) == np.inf).astype(np.intp)
        return own, np.array([(own == 0) | ~is_decided, (own == 1) | ~is_decided])


@dataclass(frozen=True)
class PositiveMean(Distribution):
    """Its subclasses give their derivatives by the logarithm of the mean, in which their loss is convex."""

    @abstractmethod
    def _losses(self, logs: Matrix, y: Matrix) -> Matrix: ...

    @abstractmethod
    def _residuals(self, logs: Matrix, y: Matrix) -> Matrix: ...

    @abstractmethod
    def _curvature(self, logs: Matrix, y: Matrix) -> Matrix: ...

    @abstractmethod
    def _information(self, logs: Matrix) -> Matrix: ...

    @property
    def add_sums(self) -> Callable[..., float] | None:  # type: ignore[override]
        power = getattr(self, "power", 1.0 if getattr(self, "shape", 0) == np.inf else np.inf)
        return partial(add_tweedie_sums, power) if self.link_name == "log" and power <= 2 else None

    def _logs(self, scores: Matrix) -> Matrix:
        power = LINKS[self.link_name].power
        return scores if power is None else np.asarray(power * np.log(np.where(scores > 0, scores, np.nan)))

    @property
    def is_quadratically_solved(self) -> bool:
        return self.link_name in ("log", self.canonical_link)

    def losses(self, scores: Matrix, y: Matrix) -> Matrix:
        return self._losses(self._logs(scores), y)

    def residuals(self, state: Matrix, targets: Matrix) -> Matrix:
        residuals, power = self._residuals(self._logs(state), targets), LINKS[self.link_name].power
        return residuals if power is None else residuals * (power / state)

    def expected_curvature(self, scores: Matrix) -> Matrix:
        information, power = self._information(self._logs(scores)), LINKS[self.link_name].power
        return information if power is None else information * (power / scores) ** 2

    def curvature(self, state: Matrix, targets: Matrix) -> Matrix:
        is_exact = self.link_name == "log" and self.is_quadratically_solved
        return self._curvature(state, targets) if is_exact else self.expected_curvature(state)
