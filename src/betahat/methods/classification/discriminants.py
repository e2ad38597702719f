"""Linear, quadratic and regularised discriminant analysis (ESL 4.3)."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from betahat.core.arrays import Matrix, Vector
from betahat.core.errors import InputError
from betahat.core.path import Grid, Path
from betahat.data.dataset import Dataset
from betahat.data.table import level_name
from betahat.methods.axes import Axis
from betahat.methods.base import Tuned, chosen_value, estimator
from betahat.methods.classification.base import Classifier, LinearClassifier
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
class DiscriminantDetails:
    means: Matrix
    priors: Vector
    canonical: Canonical | None = None


@estimator
class _Discriminant(Classifier):
    """Models each class as a Gaussian."""

    priors: Any = None

    def _prepare(self, sample: Sample, subsets: list[Subset | None], grid: Grid) -> None:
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

    def _estimates(self, part: Part, space: Canonical | None = None) -> DiscriminantDetails:
        classes = class_scatter(part)
        return DiscriminantDetails(classes.centre + classes.means, self._priors(part), space)

    @property
    def means_(self) -> Matrix:
        """The mean of each class, one a row."""
        return np.asarray(self._fitted.details.means)

    @property
    def priors_(self) -> Vector:
        """The prior probability of each class."""
        return np.asarray(self._fitted.details.priors)


@estimator
class LDA(Tuned, ClassNamePrefixFeaturesOutMixin, TransformerMixin, _Discriminant, LinearClassifier):  # type: ignore[misc]
    """Linear discriminant analysis: Gaussian classes with one covariance (ESL 4.10).

    Parameters
    ----------
    n_components : int, sequence or None
        Classify in so many leading canonical coordinates (ESL 4.3.3). A sequence is tuned. None keeps them
        all: K - 1, or the rank of the columns if that is less.
    priors : sequence, optional
        The probability of each class, in the order of `classes_`. By default, its share of the rows.

    Notes
    -----
    The pooled covariance has the divisor N - K. Weights count as repeated rows, except that a class weighing
    less than 2 in all takes its mean weight, not 1, from the divisor: so weights may be scaled to sum to one.

    Directions in which no row varies are dropped. One that varies between the classes but not within them
    is given a millionth of its total variance. Neither rule depends on the columns' units or order.

    With L components and columns of rank p, `df_` is K - 1 + L (p + K - 1 - L): the intercepts, and a
    (K - 1) x p matrix of rank L. With every component that is (K - 1)(p + 1).

    Examples
    --------
    >>> from betahat.data.examples import load_example
    >>> wine = load_example("wine")
    >>> model = LDA("cultivar ~ .").fit(wine)
    >>> model.transform(wine).shape, model.log_odds_.shape, model.df_
    ((178, 2), (2, 14), 28.0)
    """

    n_components: Any = None

    n_components_ = chosen_value("n_components")

    _title: ClassVar[str] = "Linear discriminant analysis"

    def _axes(self) -> tuple[Axis, ...]:
        return (COMPONENTS,)

    def _rule(self) -> str | None:
        rule = super()._rule()
        return None if self.n_components is None else rule

    def _fullest(self, part: Part) -> int:
        return min(int(np.count_nonzero(class_scatter(part).weights)) - 1, pooled_space(part).rank)

    def _automatic(self, part: Part, setting: dict[str, float]) -> Vector:
        return np.array([self._fullest(part)])

    def _grid(self, part: Part) -> Grid:
        grid = super()._grid(part)
        if grid["n_components"][-1] > self._fullest(part):
            raise InputError(
                f"n_components is {grid['n_components'][-1]}, but can be at most {self._fullest(part)}: "
                "one less than the number of classes, or the rank of the columns "
                f"(n_features = {part.rows.n_columns})."
            )
        return grid

    def _canonical(self, part: Part) -> Canonical:
        return canonical(pooled_space(part), class_scatter(part).centre, self._priors(part))

    def _path(self, part: Part, grid: Grid) -> Path:
        return linear_path(self._canonical(part), self._priors(part), grid)

    def _df(self, part: Part, path: Path) -> Vector:
        contrasts = part.rows.n_classes - 1.0
        return np.asarray(contrasts + path.grid * (pooled_space(part).rank + contrasts - path.grid))

    def _details(self, dataset: Dataset, part: Part, chosen: Path, note: Callable[[str], None]) -> Any:
        note_singular_pool(part, note)
        return self._estimates(part, self._canonical(part))

    @property
    def _space(self) -> Canonical:
        space: Canonical = self._fitted.details.canonical
        return space

    _n_features_out = n_components_

    @property
    def scalings_(self) -> Matrix:
        """The canonical directions in use, one a column, each with unit variance within the classes."""
        return self._space.scalings[:, : self.n_components_]

    @property
    def explained_variance_ratio_(self) -> Vector:
        """Each component's share of the variance between the classes."""
        between = self._space.between
        return np.asarray(between[: self.n_components_] / (between.sum() or 1.0))

    @property
    def log_odds_(self) -> Any:
        """The (K - 1)(p + 1) parameters of the log odds against the reference (ESL 4.9), a row a class."""
        return pd.DataFrame(
            self._log_odds, pd.Index(self._compared_classes, name="class"), self._parameter_index()
        )

    def transform(self, X: Any) -> Matrix:
        """The canonical coordinates, `(X - priors_ @ means_) @ scalings_`."""
        space, count = self._space, self.n_components_
        return self._map_rows(X, lambda rows: space.coordinates(rows, count))


@estimator
class _Quadratic(_Discriminant):
    def _prepare(self, sample: Sample, subsets: list[Subset | None], grid: Grid) -> None:
        """Streamed training sets share their pass over the rows."""
        super()._prepare(sample, subsets, grid)
        if subsets and not sample.rows.in_memory and fill_shares(grid.get("alpha", np.ones(1))).any():
            parts = [Part(sample, subset) if subset else sample.whole for subset in subsets]
            for subset, weights in zip(subsets, weights_on_flats(parts), strict=True):
                sample.shared(("on flats", subset), weights.copy)

    def _pooled(self, part: Part, gamma: float) -> Pooled:
        return pooled_space(part)

    def _path(self, part: Part, grid: Grid) -> Path:
        pooled_for, filled = partial(self._pooled, part), partial(filled_shapes, part)
        return quadratic_path(class_scatter(part), pooled_for, filled, self._priors(part), grid)

    def _df(self, part: Part, path: Path) -> Vector:
        assert isinstance(path, QuadraticPath)
        rank = pooled_space(part).rank
        return np.asarray((part.rows.n_classes - 1) * (rank + 1 + path.alphas * rank * (rank + 1) / 2))

    def _details(self, dataset: Dataset, part: Part, chosen: Path, note: Callable[[str], None]) -> Any:
        assert isinstance(chosen, QuadraticPath)
        if chosen.alphas[0] == 1 or chosen.parameters["gamma"][0] == 1:
            note_singular_pool(part, note)
        if fill_shares(chosen.alphas)[0]:
            note_singular_classes(dataset, part, note)
        return self._estimates(part)

    def _summary_table(self) -> Any:
        names = [level_name(level) for level in self._fitted.schema.classes]
        terms = pd.Index(["Prior", *(f"Mean of {column}" for column in self.columns_)], name="term")
        return pd.DataFrame(np.vstack([self.priors_, self.means_.T]), index=terms, columns=names)


@estimator
class QDA(_Quadratic):
    """Quadratic discriminant analysis: Gaussian classes, each with its own covariance (ESL 4.12).

    Parameters
    ----------
    priors : sequence, optional
        The probability of each class, in the order of `classes_`. By default, its share of the rows.

    Notes
    -----
    The covariances have the divisors N_k - 1. Weights, and a singular pooled covariance, are treated as in
    `LDA`. Where one class has next to no variance, it gets a billionth of the pooled variance if it is alone
    on that line or plane, and up to all of it as the rows of other classes lie there too, as with a rare
    level. A class with no more rows than columns takes the pooled variance there.

    For columns of rank p, `df_` is (K - 1)(p (p + 3) / 2 + 1).

    Examples
    --------
    >>> from betahat.data.examples import load_example
    >>> QDA("cultivar ~ alcohol + hue").fit(load_example("wine")).df_
    12.0
    """

    _title: ClassVar[str] = "Quadratic discriminant analysis"


@estimator
class RDA(Tuned, _Quadratic):
    """Regularised discriminant analysis (ESL 4.13 and 4.14), which also suits more columns than rows.

    Class k has the covariance `alpha S_k + (1 - alpha) (gamma S + (1 - gamma) sigma^2 I)`, where S is the
    pooled covariance and sigma^2 the mean of its diagonal.

    Parameters
    ----------
    alpha : float, sequence or None
        From 0, one covariance for all the classes, to 1, which is `QDA` whatever gamma is. None tries
        steps of 0.1.
    gamma : float, sequence or None
        From 0, a scalar covariance, to 1, the pooled one. None tries 0, 0.5, 0.9 and 1.
    standardize : bool
        Whether to scale the columns by their pooled within-class deviations first, so that the scalar
        covariance is the diagonal of S and the columns' units do not matter.
    priors : sequence, optional
        The probability of each class, in the order of `classes_`. By default, its share of the rows.

    Notes
    -----
    A class with one row takes the shared covariance at any alpha. From alpha = 0.99 to 1, a singular S_k
    passes into the covariance that `QDA` gives it.

    `df_` runs linearly in alpha from `LDA`'s count to `QDA`'s. It ignores gamma, which changes the
    boundaries' coefficients but not their number.

    Examples
    --------
    >>> from betahat.data.examples import load_example
    >>> RDA("cultivar ~ .").fit(load_example("wine")).cv_.columns.tolist()
    ['alpha', 'gamma', 'df', 'error', 'std_error']
    """

    alpha: Any = None
    gamma: Any = None
    standardize: bool = True

    alpha_ = chosen_value("alpha")
    gamma_ = chosen_value("gamma")

    _title: ClassVar[str] = "Regularised discriminant analysis"

    def _axes(self) -> tuple[Axis, ...]:
        return (ALPHA, GAMMA)

    def _automatic(self, part: Part, setting: dict[str, float]) -> Vector:
        return np.arange(11) / 10

    def _pooled(self, part: Part, gamma: float) -> Pooled:
        """At gamma = 1 the units cannot matter, and scaling keeps them from doing so through rounding."""
        return pooled_space(part, bool(self.standardize or gamma == 1))
