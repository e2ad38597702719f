"""Principal components (ESL 3.48 and 3.49), from the decomposition that ridge and PCR use."""

import numpy as np
import pandas as pd

from betahat.core.arrays import Matrix, Vector
from betahat.core.errors import InputError
from betahat.core.path import Grid, LinearPath, Path
from betahat.data.pairing import by_name
from betahat.data.table import Given
from betahat.methods.base import Final, Method, parameters
from betahat.methods.fit import Fit
from betahat.methods.regression.components import COMPONENTS
from betahat.sample.folds import Subset
from betahat.sample.problem import Problem
from betahat.sample.routes import Part, Sample


class PCAFit(Fit):
    path: LinearPath
    statistics: dict[str, Vector]

    @property
    def n_components(self) -> int:
        return len(self.path)

    @property
    def mean(self) -> Vector:
        return np.asarray(self.statistics["mean"])

    @property
    def scale(self) -> Vector:
        return np.asarray(self.statistics["scale"])

    @property
    def components(self) -> Matrix:
        """The directions v_j, of unit length, one a row."""
        return self.path.coef * self.scale

    @property
    def explained_variance(self) -> Vector:
        """The variance of each score, d_j^2 / n (ESL 3.49)."""
        return np.asarray(self.statistics["variances"][: self.n_components])

    @property
    def explained_variance_ratio(self) -> Vector:
        return np.asarray(self.explained_variance / self.statistics["variances"].sum())

    def transform(self, X: Given) -> Matrix:
        """The scores z_j = X v_j, one column each."""
        return self.map_rows(X, self.path.predict)

    def inverse_transform(self, X: Given) -> Matrix:
        """The encoded rows, as far as their scores tell."""
        scores = np.asarray(by_name(X, [f"pca{j}" for j in range(self.n_components)], "X"), dtype=np.float64)
        return np.asarray(scores @ self.components * self.scale + self.mean)

    def facts(self) -> list[str]:
        return [
            f"{self.n_components} components hold {self.explained_variance_ratio.sum():.1%} of the variance"
        ]

    def summary_table(self) -> "pd.DataFrame":
        shares = self.explained_variance_ratio
        columns = {"variance": self.explained_variance, "share": shares, "cumulative": shares.cumsum()}
        return pd.DataFrame(columns, index=self.path.grid)


@parameters
class PCAMethod(Method):
    n_components: int | None = None
    standardize: bool = True

    title = "Principal components"
    record = PCAFit
    n_responses = 0

    def problem(self, part: Part) -> Problem:
        return part.problem(True, bool(self.standardize))

    def prepare(self, sample: Sample, subsets: list[Subset | None], grid: Grid) -> None:
        self.problem(sample.whole)

    def path(self, part: Part, grid: Grid) -> Path:
        """Each point is the linear function that gives one score."""
        problem, given = self.problem(part), COMPONENTS.values(self.n_components)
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

    def degrees_of_freedom(self, part: Part, path: Path) -> Vector:
        return path.grid.astype(np.float64)

    def statistics(self, final: Final) -> dict[str, Vector]:
        problem = self.problem(final.part)
        scale = problem.scaling.deviation if self.standardize else np.ones(problem.n_columns)
        return {"mean": problem.scaling.centre, "scale": scale, "variances": problem.spectrum.variances}
