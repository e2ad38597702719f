"""What the methods with a family share: its parameters, and a record that predicts through its link."""

from dataclasses import replace
from typing import ClassVar, Self

from betahat.core.arrays import Vector
from betahat.core.errors import InputError, check_choice
from betahat.families.distribution import Distribution
from betahat.families.named import FAMILIES, Support, check_range, family_named
from betahat.families.negative_binomial import NegativeBinomial
from betahat.families.proportion import Proportion
from betahat.methods.base import Method, parameters
from betahat.methods.fit import Fit
from betahat.methods.regression.base import LinearFit
from betahat.sample.rows import Rows

AUTOMATIC = "auto"


class FamilyFit(LinearFit):
    method: "FamilyMethod"  # type: ignore[assignment]

    @property
    def distribution(self) -> Distribution:
        return self.method.distribution

    @property
    def family(self) -> str:
        """The name of the family, which for "auto" is the one that was chosen."""
        return self.distribution.name

    @property
    def shape(self) -> float | None:
        """The negative binomial's shape, R's theta: the variance is mean + mean^2 / shape."""
        return getattr(self.distribution, "shape", None)

    @property
    def coefficients(self) -> Vector | None:
        return super().coefficients if self.link == "identity" else None

    @property
    def subject(self) -> str:
        if self.schema.responses[0].levels:
            return f"the probability of {self.schema.outcome_names[1]!r}"
        return "the share of successes" if self.schema.is_binomial else "the mean"

    @property
    def family_line(self) -> str:
        return f"Family: {self.distribution.label}, with the {self.link} link for {self.subject}"

    def facts(self) -> list[str]:
        return [self.family_line, *super().facts()]


@parameters
class FamilyMethod(Method):
    family: str = "gaussian"
    link: str | None = None
    power: float | None = None
    shape: float | None = None
    fit_intercept: bool = True

    record: ClassVar[type[Fit]] = FamilyFit
    takes_offset = True

    @property
    def distribution(self) -> Distribution:
        """Once `suited_to` has settled it."""
        return family_named(self.family, self.link, self.power, self.shape)

    @property
    def is_binomial(self) -> bool:
        return self.family == Proportion.name

    @property
    def estimates_shape(self) -> bool:
        return self.family == NegativeBinomial.name and self.shape is None

    def check(self) -> None:
        super().check()
        check_choice("family", self.family, [*FAMILIES, AUTOMATIC])
        if self.family != AUTOMATIC:
            family_named(self.family, self.link, self.power, self.shape)
        elif any(each is not None for each in (self.link, self.power, self.shape)):
            raise InputError("link, power and shape belong to a family. Name it in place of 'auto'.")

    def suited_to(self, rows: Rows) -> Self:
        support = Support.of(rows)
        method = (
            replace(self, family=support.automatic(rows.has_offsets)) if self.family == AUTOMATIC else self
        )
        family = method.distribution
        check_range(family, rows, f"the {family.title} family")
        if support.least == support.most and support.least in family.mean_range:
            raise InputError(f"The response is {support.least:g} in every row, so there is nothing to fit.")
        if family.link_name != "identity" and support.most <= 0:
            raise InputError(
                f"The {family.link_name} link is for a positive mean, and no response is positive."
            )
        if method.estimates_shape and not support.is_whole:
            raise InputError(
                "The negative binomial's shape is estimated from whole counts, and the response has "
                "fractions. For a rate, model the count with offset(log(exposure)); for an amount, use "
                "'tweedie'."
            )
        return method
