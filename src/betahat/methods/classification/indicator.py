"""Linear regression of an indicator matrix (ESL 4.2)."""

import numpy as np

from betahat.core.arrays import Matrix, Vector
from betahat.core.path import Grid, Path
from betahat.data.table import Given
from betahat.methods.base import Final, parameters
from betahat.methods.classification.base import ClassifierMethod, LogOddsFit
from betahat.methods.classification.class_moments import class_scatter, note_aliases, pooled_space
from betahat.sample.folds import Subset
from betahat.sample.routes import Part, Sample
from betahat.solvers.discriminant.indicator import IndicatorPath, indicator_path


class IndicatorFit(LogOddsFit):
    chosen: IndicatorPath

    @property
    def coefficients(self) -> None:
        """They are not log odds."""

    def fitted_values(self, X: Given) -> Matrix:
        """One column for each of `classes_`. Each row sums to one, but is not confined to [0, 1]."""
        chosen = self.chosen
        return self.map_rows(X, lambda rows: chosen.fitted_values(rows)[:, 0])


@parameters
class IndicatorRegressionMethod(ClassifierMethod):
    title = "Linear regression of the class indicators"
    record = IndicatorFit

    def prepare(self, sample: Sample, subsets: list[Subset | None], grid: Grid) -> None:
        class_scatter(sample.whole)

    def path(self, part: Part, grid: Grid) -> Path:
        return indicator_path(class_scatter(part), pooled_space(part), grid)

    def degrees_of_freedom(self, part: Part, path: Path) -> Vector:
        return np.array([(part.rows.n_classes - 1.0) * (pooled_space(part).rank + 1)])

    def statistics(self, final: Final) -> None:
        note_aliases(final.part, final.note)
