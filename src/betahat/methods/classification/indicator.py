"""Linear regression of an indicator matrix (ESL 4.2)."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from betahat.core.arrays import Matrix, Vector
from betahat.core.path import Grid, Path
from betahat.data.dataset import Dataset
from betahat.methods.base import estimator
from betahat.methods.classification.base import LinearClassifier
from betahat.methods.classification.class_moments import class_scatter, note_aliases, pooled_space
from betahat.sample.folds import Subset
from betahat.sample.routes import Part, Sample
from betahat.solvers.discriminant.indicator import IndicatorPath, indicator_path


@estimator
class IndicatorRegression(LinearClassifier):
    """Least squares of each class's indicator; the largest fitted value wins (ESL 4.3 and 4.4).

    With three or more classes, one that lies between others can be masked. `LDA` avoids that.

    Notes
    -----
    The fitted values sum to one, and `decision_function` gives them. For two classes it gives one column, as
    scikit-learn requires: the second value less the first. `fitted_values` always gives one for each class.

    They can be negative, so `predict_proba` raises each to at least 0.01 / K and divides by their sum. That
    keeps the largest the largest.

    Where columns are aliased, the coefficients are the shortest in units of the within-class deviations.

    Examples
    --------
    >>> from betahat.data.examples import load_example
    >>> wine = load_example("wine")
    >>> IndicatorRegression("cultivar ~ .").fit(wine).fitted_values(wine[:2]).sum(axis=1).round(9)
    array([1., 1.])
    """

    _title: ClassVar[str] = "Linear regression of the class indicators"

    def _prepare(self, sample: Sample, subsets: list[Subset | None], grid: Grid) -> None:
        class_scatter(sample.whole)

    def _path(self, part: Part, grid: Grid) -> Path:
        return indicator_path(class_scatter(part), pooled_space(part), grid)

    def _df(self, part: Part, path: Path) -> Vector:
        return np.array([(part.rows.n_classes - 1.0) * (pooled_space(part).rank + 1)])

    def _details(self, dataset: Dataset, part: Part, chosen: Path, note: Callable[[str], None]) -> None:
        note_aliases(part, note)

    def fitted_values(self, X: Any) -> Matrix:
        """One column for each of `classes_`. Each row sums to one, but is not confined to [0, 1]."""
        line = self._line
        assert isinstance(line, IndicatorPath)
        return self._map_rows(X, lambda rows: line.fitted_values(rows)[:, 0])
