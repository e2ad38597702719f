"""The models with no predictors, which every method in a comparison has to beat."""

import numpy as np

from betahat.core.arrays import Vector
from betahat.core.path import ABSENT, Grid, LinearPath, LogitPath, Path
from betahat.families.binomial import Binomial
from betahat.families.family import Family
from betahat.families.links import MeanPath
from betahat.families.named import family_named
from betahat.methods.base import parameters
from betahat.methods.classification.base import ClassifierMethod
from betahat.methods.regression.base import LinearMethod
from betahat.sample.folds import Subset
from betahat.sample.passes import run
from betahat.sample.routes import Part, Sample
from betahat.solvers.glm.null import null_model


@parameters
class MeanMethod(LinearMethod):
    # Where the other methods add an offset on the scale of a link, so must this.
    family: str = "gaussian"
    link: str = "identity"

    title = "The mean"
    screens = True

    def path(self, part: Part, grid: Grid) -> Path:
        nothing = np.zeros((1, part.rows.n_columns))
        if self.link != "identity":
            return MeanPath(
                grid, nothing, _beside_offsets(family_named(self.family, self.link), part), link=self.link
            )
        if part.sample.is_summarised or not part.rows.in_memory:
            return LinearPath(grid, nothing, part.summary().mean[-1:], precise=False)
        y = part.rows.whole.net[:, 0]
        return LinearPath(grid, nothing, y[:1] + np.average(y - y[0], weights=part.weights))

    def degrees_of_freedom(self, part: Part, path: Path) -> Vector:
        return np.zeros(1)


@parameters
class PriorMethod(ClassifierMethod):
    title = "The class shares"
    takes_offset = True

    def prepare(self, sample: Sample, subsets: list[Subset | None], grid: Grid) -> None:
        sample.whole.class_weights()

    def path(self, part: Part, grid: Grid) -> Path:
        weights = part.class_weights()
        if part.rows.has_offsets and weights.all():
            return LogitPath(grid, np.zeros((1, part.rows.n_columns)), _beside_offsets(Binomial(), part))
        logs = np.log(weights / weights.sum(), out=np.full(len(weights), ABSENT), where=weights > 0)
        return LogitPath.of(grid, np.zeros((1, len(weights), part.rows.n_columns)), logs[None])

    def degrees_of_freedom(self, part: Part, path: Path) -> Vector:
        return np.array([part.rows.n_classes - 1.0])


def _beside_offsets(family: Family, part: Part) -> Vector:
    """The intercept alone."""
    return run(null_model(family, True, part.rows.has_offsets), part.rows, part.subset).scores
