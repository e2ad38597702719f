"""The families for a numeric response by name, and those that suit a response."""

from dataclasses import dataclass
from functools import partial, reduce
from numbers import Real
from weakref import WeakKeyDictionary

import numpy as np

from betahat.core.arrays import Mask, Vector
from betahat.core.errors import InputError, check_choice
from betahat.families.distribution import Distribution
from betahat.families.gaussian import Gaussian
from betahat.families.negative_binomial import NegativeBinomial
from betahat.families.proportion import Proportion
from betahat.families.tweedie import Gamma, Poisson, Tweedie
from betahat.sample.rows import Block, Rows

FAMILIES: dict[str, type[Distribution]] = {
    family.name: family for family in (Gaussian, Proportion, Poisson, NegativeBinomial, Gamma, Tweedie)
}
LEAST_SPREAD = 0.1  # over the mean: with less, the logarithm is all but straight across the response
SMALL_COUNT = 10


def family_named(
    name: str, link: str | None = None, power: float | None = None, shape: float | None = None
) -> Distribution:
    check_choice("family", name, FAMILIES)
    kind, options = FAMILIES[name], {}
    check_choice(f"link, for the {kind.title} family,", link := link or kind.links[0], kind.links)
    for option, value, owner in (("power", power, Tweedie), ("shape", shape, NegativeBinomial)):
        if value is None:
            continue
        if kind is not owner:
            raise InputError(f"{option} belongs to family={owner.name!r}, and the family is {name!r}.")
        is_number = isinstance(value, Real) and not isinstance(value, bool)
        if not is_number or not (1 <= value <= 10 if owner is Tweedie else value > 0):
            allowed = "a number from 1 to 10, such as 1.5" if owner is Tweedie else "a positive number"
            raise InputError(f"{option} must be {allowed}, not {value!r}.")
        options[option] = float(value)
    return kind(link, **options)


def is_whole(values: Vector) -> Mask:
    """To within the rounding of a share that has been multiplied by its trials again."""
    return np.asarray(np.abs(values - values.round()) <= 1e-7 * np.maximum(np.abs(values), 1e-2))


@dataclass(frozen=True)
class Support:
    """What values a response takes."""

    least: float
    most: float
    is_whole: bool
    has_whole_totals: bool  # times the weights, as a rate has over its exposure, or a share over its trials
    sums: Vector  # of the weights, and times those, of the response and of its square

    @classmethod
    def of(cls, rows: Rows) -> "Support":
        if rows not in _SUPPORTS:
            _SUPPORTS[rows] = reduce(cls._joined, rows.of_responses(cls._of_block))
        return _SUPPORTS[rows]

    @classmethod
    def _of_block(cls, block: Block) -> "Support":
        y, weights = block.y[:, 0], block.row_weights
        whole, totals = bool((y == y.round()).all()), y * weights
        has_whole_totals = whole if block.weights is None else bool(is_whole(totals).all())
        return cls(
            y.min(), y.max(), whole, has_whole_totals, np.array([weights.sum(), totals.sum(), totals @ y])
        )

    def _joined(self, other: "Support") -> "Support":
        return Support(
            min(self.least, other.least),
            max(self.most, other.most),
            self.is_whole and other.is_whole,
            self.has_whole_totals and other.has_whole_totals,
            self.sums + other.sums,
        )

    def suitable(self, is_rate: bool = False) -> list[str]:
        """The families with the log link that suit it, the likeliest first. A rate has an offset."""
        mean = self.sums[1] / self.sums[0]
        variance = max(self.sums[2] / self.sums[0] - mean**2, 0.0)
        if (
            self.least < 0
            or self.least == self.most
            or (variance < (LEAST_SPREAD * mean) ** 2 and not is_rate)
        ):
            return []
        if self.is_whole and (self.least <= SMALL_COUNT or variance <= SMALL_COUNT * mean or is_rate):
            return [Poisson.name, *[NegativeBinomial.name] * bool(variance > mean)]
        return [Gamma.name if self.least > 0 else Tweedie.name]

    def automatic(self, is_rate: bool = False) -> str:
        """What `family="auto"` stands for."""
        if self.is_whole and (self.least, self.most) == (0, 1) and not is_rate:
            return Proportion.name
        return next(iter(self.suitable(is_rate)), Gaussian.name)


_SUPPORTS: WeakKeyDictionary[Rows, Support] = WeakKeyDictionary()  # since a stream takes a pass for each


def check_range(family: Distribution, rows: Rows, needer: str) -> None:
    """Refuse a response that the family cannot give, by its first row."""
    support = Support.of(rows)
    if not family.is_outside(np.array([support.least, support.most])).any():
        return
    for value, label in filter(None, rows.of_responses(partial(_first_outside, family))):
        raise InputError(
            f"The response is {value:g} in row {label}, and for {needer} it {family.range_in_words}."
        )


def _first_outside(family: Distribution, block: Block) -> tuple[float, object] | None:
    outside = family.is_outside(block.y[:, 0])
    return (block.y[row := int(outside.argmax()), 0], block.label(row)) if outside.any() else None
