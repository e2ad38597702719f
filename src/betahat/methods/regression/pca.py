"""Principal components (ESL 3.48 and 3.49), from the decomposition that ridge and PCR use."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from betahat.core.arrays import Matrix, Vector
from betahat.core.errors import InputError
from betahat.core.path import Grid, LinearPath, Path
from betahat.data.dataset import Dataset, Specification
from betahat.data.pairing import by_name
from betahat.methods.base import Estimator, estimator
from betahat.methods.regression.components import COMPONENTS
from betahat.sample.folds import Subset
from betahat.sample.problem import Problem
from betahat.sample.routes import Part, Sample


@estimator
class PCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):  # type: ignore[misc]
    """The directions of greatest variance, the variance along each, and the rows' scores on them.

    Variances have the divisor n, as in the book. Each direction's largest entry is positive.

    Parameters
    ----------
    n_components : int, optional
        By default, every component whose variance is not zero.
    standardize : bool
        Whether to scale the columns to unit variance first. They are always centred.

    Examples
    --------
    >>> from betahat.data.examples import load_example
    >>> PCA("~ bmi + bp + s5").fit(load_example("diabetes")).explained_variance_ratio_.round(2)
    array([0.61, 0.21, 0.18])
    """

    n_components: int | None = None
    standardize: bool = True

    _title: ClassVar[str] = "Principal components"

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:  # type: ignore[override]
        """Find the components. `y` is ignored."""
        return super().fit(X, None, sample_weight)

    def _wanted(self) -> Specification:
        return replace(super()._wanted(), has_response=False)

    def _problem(self, part: Part) -> Problem:
        return part.problem(True, bool(self.standardize))

    def _prepare(self, sample: Sample, subsets: list[Subset | None], grid: Grid) -> None:
        self._problem(sample.whole)

    def _path(self, part: Part, grid: Grid) -> Path:
        """Each point is the linear function that gives one score."""
        problem, given = self._problem(part), COMPONENTS.values(self.n_components)
        rank = len(problem.spectrum.variances)
        count = rank if given is None else int(given[-1])
        if not 0 < count <= rank:
            raise InputError(
                f"With n_samples = {problem.n_rows} and n_features = {problem.n_columns}, {rank} components "
                f"have any variance, so n_components cannot be {self.n_components}."
            )
        directions = problem.spectrum.directions(count)
        sizes = np.abs(directions)
        leading = (sizes >= sizes.max(axis=1, keepdims=True) * (1 - 1e-9)).argmax(axis=1)
        directions *= np.sign(directions[np.arange(count), leading])[:, None]
        return problem.path({"component": np.arange(1, count + 1)}, directions)

    def _df(self, part: Part, path: Path) -> Vector:
        return path.grid.astype(np.float64)

    def _details(self, dataset: Dataset, part: Part, chosen: Path, note: Callable[[str], None]) -> Any:
        problem = self._problem(part)
        scale = problem.scaling.deviation if self.standardize else np.ones(problem.n_columns)
        return {"mean": problem.scaling.centre, "scale": scale, "variances": problem.spectrum.variances}

    @property
    def _scores(self) -> LinearPath:
        path = self._fitted.path
        assert isinstance(path, LinearPath)
        return path

    @property
    def n_components_(self) -> int:
        return len(self._scores)

    _n_features_out = n_components_

    @property
    def mean_(self) -> Vector:
        return np.asarray(self._fitted.details["mean"])

    @property
    def scale_(self) -> Vector:
        return np.asarray(self._fitted.details["scale"])

    @property
    def components_(self) -> Matrix:
        """The directions v_j, of unit length, one a row."""
        return self._scores.coef * self.scale_

    @property
    def explained_variance_(self) -> Vector:
        """The variance of each score, d_j^2 / n (ESL 3.49)."""
        return np.asarray(self._fitted.details["variances"][: self.n_components_])

    @property
    def explained_variance_ratio_(self) -> Vector:
        return np.asarray(self.explained_variance_ / self._fitted.details["variances"].sum())

    def transform(self, X: Any) -> Matrix:
        """The scores z_j = X v_j, one column each."""
        return self._map_rows(X, self._scores.predict)

    def inverse_transform(self, X: Any) -> Matrix:
        """The encoded rows, as far as their scores tell."""
        scores = np.asarray(by_name(X, self.get_feature_names_out().tolist(), "X"), dtype=np.float64)
        return np.asarray(scores @ self.components_ * self.scale_ + self.mean_)

    def _facts(self) -> list[str]:
        return [
            f"{self.n_components_} components hold {self.explained_variance_ratio_.sum():.1%} of the variance"
        ]

    def _summary_table(self) -> Any:
        shares = self.explained_variance_ratio_
        columns = {"variance": self.explained_variance_, "share": shares, "cumulative": shares.cumsum()}
        return pd.DataFrame(columns, index=self._scores.grid)
