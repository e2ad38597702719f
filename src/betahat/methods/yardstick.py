"""Another library's estimator, fitted afresh to each training set, so that it is scored on the same folds."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np
import pandas as pd

from betahat.core.arrays import Indices, Matrix, Predictors, Vector, dense
from betahat.core.errors import InputError
from betahat.core.path import ABSENT, Grid, Path, log_softmax
from betahat.data.sources.frames import EncodedTable
from betahat.data.table import Given
from betahat.methods.base import Method, parameters
from betahat.methods.classification.base import ClassificationFit
from betahat.methods.fit import Fit
from betahat.methods.regression.base import RegressionFit
from betahat.sample.routes import Part
from betahat.sample.rows import MemoryRows


@dataclass(frozen=True)
class YardstickPath(Path):
    model: Given
    classes: Vector | None
    expands: bool  # whether sparse rows are only a table's, which the model may not take
    table: "pd.DataFrame | None" = field(default=None, repr=False)  # the sample's, if the model reads that

    def predict(self, X: Predictors) -> Matrix:
        return self._predicted(X)

    def predict_own(self, X: Predictors, numbers: Indices) -> Matrix:
        return self._predicted(X if self.table is None else self.table.iloc[numbers])

    def _predicted(self, X: Given) -> Matrix:
        X = dense(X) if self.expands else X
        if self.classes is None:
            return np.asarray(self.model.predict(X), dtype=np.float64).reshape(-1, 1)
        logs = np.full((X.shape[0], 1, len(self.classes)), ABSENT)
        known = pd.Index(self.classes).get_indexer(self.model.classes_)
        if hasattr(self.model, "predict_proba"):
            logs[:, 0, known] = np.log(np.maximum(self.model.predict_proba(X), 1e-300))
        else:  # scores that put the rows and classes in order, and are no probabilities
            scores = np.asarray(self.model.decision_function(X), dtype=np.float64)
            logs[:, 0, known] = log_softmax(
                np.column_stack([0 * scores, scores]) if scores.ndim == 1 else scores
            )
        return logs


@parameters
class YardstickMethod(Method):
    fitted: Callable[[Given, Vector, Vector | None], Given] | None = None  # of X, y and weights
    label: str = ""
    reads_table: bool = False  # and not the encoded columns
    classes: Vector | None = None

    title = "Yardstick"
    record: ClassVar[type[Fit]] = RegressionFit

    @property
    def name(self) -> str:
        return self.label

    def path(self, part: Part, grid: Grid) -> Path:
        assert self.fitted is not None
        block, rows, table = part.block(), part.rows, None
        if self.reads_table and isinstance(rows, MemoryRows) and isinstance(rows.everything.X, EncodedTable):
            table = part.sample.shared("table", rows.everything.X.frame)
        y = block.y[:, 0] if self.classes is None else self.classes[block.classes]
        expands = table is None and rows.has_codes
        X = dense(block.X) if expands else block.X
        try:
            model = self.fitted(X if table is None else table.iloc[part.indices], y, block.weights)
        except (ValueError, TypeError) as error:
            raise InputError(str(error)) from error
        return YardstickPath(grid, model, self.classes, expands, None if part.subset is None else table)

    def degrees_of_freedom(self, part: Part, path: Path) -> Vector:
        return np.full(1, np.nan)


@parameters
class YardstickClassifierMethod(YardstickMethod):
    classifies = True
    record = ClassificationFit
