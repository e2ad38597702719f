"""Linear, quadratic and regularised discriminant analysis (ESL 4.3)."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from betahat.core.arrays import Matrix, Vector
from betahat.core.errors import InputError
from betahat.core.path import Grid, Path
from betahat.data.table import Given
from betahat.methods.axes import Axis, Values
from betahat.methods.base import Final, TunedMethod, parameters
from betahat.methods.classification.base import ClassificationFit, ClassifierMethod, LogOddsFit
from betahat.methods.classification.class_moments import (
    class_scatter,
    filled_shapes,
    note_singular_classes,
    note_singular_pool,
    pooled_space,
    weights_on_flats,
)
from betahat.methods.regression.components import COMPONENTS
from betahat.sample.folds import Subset
from betahat.sample.routes import Part, Sample
from betahat.solvers.discriminant.linear import Canonical, canonical, linear_path
from betahat.solvers.discriminant.pooled import Pooled
from betahat.solvers.discriminant.quadratic import QuadraticPath, fill_shares, quadratic_path

ALPHA = Axis("alpha", 0.0, 1.0)
GAMMA = Axis("gamma", 0.0, 1.0, automatic=(0.0, 0.5, 0.9, 1.0))


@dataclass(frozen=True)
class ClassStatistics:
    means: Matrix
    priors: Vector
    canonical: Canonical | None = None


class DiscriminantFit(ClassificationFit):
    statistics: ClassStatistics

    statistics_kind = "classes"

    @property
    def means(self) -> Matrix:
        """The mean of each class, one a row."""
        return np.asarray(self.statistics.means)

    @property
    def priors(self) -> Vector:
        """The prior probability of each class."""
        return np.asarray(self.statistics.priors)


class QuadraticFit(DiscriminantFit):
    def summary_table(self) -> "pd.DataFrame":
        names = self.schema.sorted_class_names
        terms = pd.Index(["Prior", *(f"Mean of {column}" for column in self.columns)], name="term")
        return pd.DataFrame(np.vstack([self.priors, self.means.T]), index=terms, columns=names)


class LDAFit(DiscriminantFit, LogOddsFit):
    @property
    def space(self) -> Canonical:
        assert self.statistics.canonical is not None
        return self.statistics.canonical

    @property
    def n_components(self) -> int:
        """The chosen `n_components`."""
        return int(self.value("n_components"))

    @property
    def scalings(self) -> Matrix:
        """The canonical directions in use, one a column, each with unit variance within the classes."""
        return self.space.scalings[:, : self.n_components]

    @property
    def explained_variance_ratio(self) -> Vector:
        """Each component's share of the variance between the classes."""
        between = self.space.between
        return np.asarray(between[: self.n_components] / (between.sum() or 1.0))

    @property
    def log_odds(self) -> "pd.DataFrame":
        """The (K - 1)(p + 1) parameters of the log odds against the reference (ESL 4.9), a row a class."""
        classes = pd.Index(self._compared_classes, name="class")
        return pd.DataFrame(self.log_odds_functions, classes, self._parameter_index())

    def transform(self, X: Given) -> Matrix:
        """The canonical coordinates, `(X - priors_ @ means_) @ scalings_`."""
        space, count = self.space, self.n_components
        return self.map_rows(X, lambda rows: space.coordinates(rows, count))


@parameters
class _DiscriminantMethod(ClassifierMethod):
    """Models each class as a Gaussian."""

    priors: Given = None

    def prepare(self, sample: Sample, subsets: list[Subset | None], grid: Grid) -> None:
        class_scatter(sample.whole)

    def _priors(self, part: Part) -> Vector:
        """Zero for a class that the training set lacks."""
        shares = class_scatter(part).shares
        if self.priors is None:
            return shares
        try:  # labelled values are refused, since their order need not be that of the classes
            priors = np.asarray(() if hasattr(self.priors, "keys") else self.priors, dtype=np.float64)
        except (TypeError, ValueError):
            priors = np.zeros(0)
        if priors.shape != shares.shape or not (priors > 0).all() or abs(priors.sum() - 1) > 1e-5:
            raise InputError(
                f"priors must be a list of {len(shares)} positive numbers that sum to 1, one for each "
                f"class in the order of classes_, or None for their shares of the rows; not {self.priors!r}."
            )
        return np.asarray(priors * (shares > 0) / priors[shares > 0].sum())

    def _estimates(self, part: Part, space: Canonical | None = None) -> ClassStatistics:
        classes = class_scatter(part)
        return ClassStatistics(classes.centre + classes.means, self._priors(part), space)


@parameters
class LDAMethod(TunedMethod, _DiscriminantMethod):
    n_components: Values = None

    title = "Linear discriminant analysis"
    record = LDAFit

    def axes(self) -> tuple[Axis, ...]:
        return (COMPONENTS,)

    def rule(self) -> str | None:
        rule = super().rule()
        return None if self.n_components is None else rule

    def fullest(self, part: Part) -> int:
        return min(int(np.count_nonzero(class_scatter(part).weights)) - 1, pooled_space(part).rank)

    def automatic_grid(self, part: Part, setting: dict[str, float]) -> Vector:
        return np.array([self.fullest(part)])

    def grid(self, part: Part) -> Grid:
        grid = super().grid(part)
        if grid["n_components"][-1] > self.fullest(part):
            raise InputError(
                f"n_components is {grid['n_components'][-1]}, but can be at most {self.fullest(part)}: "
                "one less than the number of classes, or the rank of the columns "
                f"(n_features = {part.rows.n_columns})."
            )
        return grid

    def _canonical(self, part: Part) -> Canonical:
        return canonical(pooled_space(part), class_scatter(part).centre, self._priors(part))

    def path(self, part: Part, grid: Grid) -> Path:
        return linear_path(self._canonical(part), self._priors(part), grid)

    def degrees_of_freedom(self, part: Part, path: Path) -> Vector:
        contrasts = part.rows.n_classes - 1.0
        return np.asarray(contrasts + path.grid * (pooled_space(part).rank + contrasts - path.grid))

    def statistics(self, final: Final) -> ClassStatistics:
        note_singular_pool(final.part, final.note)
        return self._estimates(final.part, self._canonical(final.part))


@parameters
class QDAMethod(_DiscriminantMethod):
    title = "Quadratic discriminant analysis"
    record = QuadraticFit

    def prepare(self, sample: Sample, subsets: list[Subset | None], grid: Grid) -> None:
        """Streamed training sets share their pass over the rows."""
        super().prepare(sample, subsets, grid)
        if subsets and not sample.rows.in_memory and fill_shares(grid.get("alpha", np.ones(1))).any():
            parts = [Part(sample, subset) if subset else sample.whole for subset in subsets]
            for subset, weights in zip(subsets, weights_on_flats(parts), strict=True):
                sample.shared(("on flats", subset), weights.copy)

    def _pooled(self, part: Part, gamma: float) -> Pooled:
        return pooled_space(part)

    def path(self, part: Part, grid: Grid) -> Path:
        pooled_for, filled = partial(self._pooled, part), partial(filled_shapes, part)
        return quadratic_path(class_scatter(part), pooled_for, filled, self._priors(part), grid)

    def degrees_of_freedom(self, part: Part, path: Path) -> Vector:
        assert isinstance(path, QuadraticPath)
        rank = pooled_space(part).rank
        return np.asarray((part.rows.n_classes - 1) * (rank + 1 + path.alphas * rank * (rank + 1) / 2))

    def statistics(self, final: Final) -> ClassStatistics:
        part, chosen, note = final.part, final.chosen, final.note
        assert isinstance(chosen, QuadraticPath)
        if chosen.alphas[0] == 1 or chosen.parameters["gamma"][0] == 1:
            note_singular_pool(part, note)
        if fill_shares(chosen.alphas)[0]:
            note_singular_classes(final.schema.classes, part, note)
        return self._estimates(part)


@parameters
class RDAMethod(TunedMethod, QDAMethod):
    alpha: Values = None
    gamma: Values = None
    standardize: bool = True

    title = "Regularised discriminant analysis"

    def axes(self) -> tuple[Axis, ...]:
        return (ALPHA, GAMMA)

    def automatic_grid(self, part: Part, setting: dict[str, float]) -> Vector:
        return np.arange(11) / 10

    def _pooled(self, part: Part, gamma: float) -> Pooled:
        """At gamma = 1 the units cannot matter, and scaling keeps them from doing so through rounding."""
        return pooled_space(part, bool(self.standardize or gamma == 1))
