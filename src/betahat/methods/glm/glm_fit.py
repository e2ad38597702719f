"""What a fitted `GLM` tells beyond any likelihood fit: dispersion, rate ratios and intervals."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from betahat.core.arrays import Matrix, Predictors, Vector
from betahat.core.errors import InputError
from betahat.core.wording import number
from betahat.data.new_rows import row_labels
from betahat.data.table import Given
from betahat.families.distribution import Distribution
from betahat.families.links import LINKS
from betahat.families.named import family_named
from betahat.inference.absorbed import Absorption
from betahat.inference.dispersion import pearson_residuals
from betahat.inference.estimates import index_of
from betahat.methods.glm.base import FamilyFit
from betahat.methods.glm.likelihood import LikelihoodStatistics
from betahat.methods.glm.likelihood_fit import LikelihoodFit
from betahat.methods.inferential import InferenceFit
from betahat.sample.rows import Block
from betahat.solvers.glm.fitting import Model


@dataclass(frozen=True, kw_only=True)
class FamilyStatistics(LikelihoodStatistics):
    pearson: float
    dispersion_df: float  # infinite where the dispersion is taken as known
    is_overdispersed: bool  # whether the data, and not the user, gave up the family's own variance
    log_likelihood: float
    shape: float | None = None
    shape_error: float = np.nan
    absorption: Absorption | None = None


class GLMFit(LikelihoodFit, FamilyFit):  # type: ignore[misc]
    statistics: FamilyStatistics

    statistics_kind = "family"

    @property
    def distribution(self) -> Distribution:
        family = super().distribution
        return (
            family_named(family.name, family.link_name, None, shape)
            if (shape := self.statistics.shape)
            else family
        )

    @property
    def model(self) -> Model:
        return Model(self.distribution)

    def _values(self, response: Given = None) -> Matrix:
        if response is not None:
            raise InputError("GLM has one response.")
        return np.append(self.intercept, self.coef)[None]

    def _index(self) -> "pd.Index":
        return index_of(["Intercept"] * self.has_intercept + self.columns, "term")

    @property
    def table_subject(self) -> str:
        return f"{self.link} link"

    @property
    def log_likelihood(self) -> float:
        """NaN for a quasi-likelihood and for the Tweedie family, as in R."""
        return self.statistics.log_likelihood

    @property
    def n_parameters(self) -> int:
        return self.rank + self.distribution.has_dispersion + self.is_shape_free

    @property
    def is_shape_free(self) -> bool:
        return bool(getattr(self.method, "estimates_shape", False))

    @property
    def dispersion(self) -> float:
        """The multiple of the family's variance that the classical tests use."""
        return self.statistics.dispersion

    @property
    def dispersion_df(self) -> float:
        return self.statistics.dispersion_df

    @property
    def pearson_chi2(self) -> float:
        """The sum of the squared Pearson residuals."""
        return self.statistics.pearson

    @property
    def absorbed_effects(self) -> dict[str, "pd.Series"]:
        """For each absorbed factor, its effects by level on the log scale. The first's hold the constant."""
        return {}

    @property
    def n_singletons(self) -> int:
        """How many rows with a positive response were left out because absorbed effects fit them exactly."""
        return 0

    @property
    def assumes_no_model(self) -> bool:
        return self.is_robust and not self.statistics.is_overdispersed

    def rate_ratios(self, level: float = 0.95, *, data: Given = None) -> "pd.DataFrame":
        """`rate_ratio`, `conf_low` and `conf_high`: the factor on the mean for each unit of a column.

        They need the log link; with "cloglog" they are hazard ratios. The intervals are Wald's; or, given the
        training `data` as `anova` takes them, profile likelihood's.
        """
        if self.link not in ("log", "cloglog"):
            hint = " Use odds_ratios." * (self.link == "logit")
            raise InputError(f"Rate ratios need the log link, and this fit has the {self.link} link.{hint}")
        return self._ratios("rate_ratio", level, data)

    def odds_ratios(self, level: float = 0.95, *, data: Given = None) -> "pd.DataFrame":
        """As `rate_ratios`, for the logit link: the factor on the odds."""
        if self.link != "logit":
            hint = " Use rate_ratios." * (self.link == "log")
            raise InputError(f"Odds ratios need the logit link, and this fit has the {self.link} link.{hint}")
        return super().odds_ratios(level, data=data)

    def predict_interval(self, X: Given, kind: str = "confidence", level: float = 0.95) -> "pd.DataFrame":
        """`fit`, `lower` and `upper` for the mean of each row: Wald's interval on the scale of the link.

        Limits are NaN where aliasing or separation leaves the mean undetermined.
        """
        if kind != "confidence":
            raise InputError(f"GLM gives intervals for the mean, so kind must be 'confidence', not {kind!r}.")
        family, line = self.distribution, self.chosen

        def limits(rows: Predictors, offsets: Vector | None = None) -> Matrix:
            scores = line.offset_by(offsets).scores(rows)
            ends = scores + np.outer(self.margins(rows, [np.ones(scores.shape)], level)[0], [-1, 1])
            if LINKS[self.link].power and family.mean_range[0] == 0:  # no such score gives a mean below zero
                ends = np.maximum(ends, 0.0)
            with np.errstate(divide="ignore"):
                return np.hstack([family.mean(scores), np.sort(family.mean(ends), axis=1)])

        return pd.DataFrame(self.map_rows(X, limits), row_labels(X), ["fit", "lower", "upper"])

    def diagnose(self, block: Block, k: int = 0) -> "pd.DataFrame":
        family, y = self.distribution, block.y[:, 0]
        scores = self.chosen.offset_by(block.offsets).scores(block.X)[:, 0]
        fitted, means = family.evaluate(scores[None], y[None]), family.mean(scores)
        measures = self.influence(
            block, fitted, family.information(fitted), pearson_residuals(family, scores, y)
        )
        return pd.DataFrame({"fitted": means, "residual": y - means, **measures}, index=block.labels)

    def check_comparable(self, other: InferenceFit) -> None:
        super().check_comparable(other)
        assert isinstance(other, GLMFit)
        own, theirs = (getattr(fit.method, "distribution", None) for fit in (self, other))
        if own != theirs:
            raise InputError("anova compares two fits with the same family and link. Compare their AIC.")

    def gain_over(self, smaller: LikelihoodFit) -> float:
        """Deviances with different shapes are on different scales."""
        if self.is_shape_free and np.isfinite(gain := 2 * (self.log_likelihood - smaller.log_likelihood)):
            return gain
        if self.is_shape_free:
            raise InputError("With an estimated dispersion, give both fits the larger one's shape.")
        return super().gain_over(smaller)

    def facts(self) -> list[str]:
        result, facts = self.statistics, [self.family_line]
        if result.shape is not None and np.isfinite(result.shape):
            error = f" (standard error {number(result.shape_error)})" if self.is_shape_free else ", as given"
            facts.append(f"Shape: {number(result.shape)}{error}")
        is_sampled = result.weight_type == "sampling" and self.schema.is_weighted
        is_binary = self.schema.is_binomial and not (
            self.schema.is_weighted and result.weight_type == "precision"
        )
        if np.isfinite(result.dispersion_df) and result.dispersion > 0:
            facts.append(f"Dispersion: {number(result.dispersion)}, estimated from the Pearson residuals")
        elif self.df_resid > 0 and result.dispersion > 0 and not is_sampled and not is_binary:
            estimate = number(result.pearson / self.df_resid)
            facts.append(
                f"Dispersion: taken as {number(result.dispersion)} (Pearson's estimate is {estimate})"
            )
        return facts + self.likelihood_facts()
