"""What a fitted Poisson `GLM` tells when it has absorbed factors."""

from typing import NoReturn

import pandas as pd

from betahat.core.arrays import Vector
from betahat.data.table import Given
from betahat.methods.absorbed.fit import AbsorbedFit, needs_dummies
from betahat.methods.glm.absorbed import WITH_LEVERAGE
from betahat.methods.glm.glm_fit import GLMFit


class AbsorbedPoissonFit(AbsorbedFit, GLMFit):  # type: ignore[misc]
    def mean(self, scores: Vector) -> Vector:
        return self.distribution.mean(scores)

    @property
    def overall_test_is_wald(self) -> bool:
        return True

    def _assumptions(self, weights: str, other: str) -> list[str]:
        return super()._assumptions(weights, "approximate leverage" * (self.covariance_type in WITH_LEVERAGE))

    def anova(self, kind: str, data: Given) -> "pd.DataFrame":
        if data is not None:
            raise needs_dummies("Likelihood ratios of each term need refits")
        return self.wald_table(kind)

    def profile_intervals(self, *arguments: Given, **options: Given) -> NoReturn:
        raise needs_dummies("Profile intervals need refits")
