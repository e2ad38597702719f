"""Least squares on a subset of the terms (ESL 3.3)."""

from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np

from betahat.core.arrays import Indices, Mask, Vector
from betahat.core.errors import InputError, check_choice, unknown
from betahat.core.path import Grid, LinearPath, Path
from betahat.data.dataset import Dataset
from betahat.methods.axes import Axis
from betahat.methods.base import chosen_value, estimator
from betahat.methods.regression.base import TunedRegressor
from betahat.sample.problem import Problem, Root
from betahat.sample.routes import Part
from betahat.solvers.subsets import DEFAULT_BUDGET, Margins, Subsets, best_subsets, stepwise
from betahat.tuning.metrics import SQUARED_ERROR
from betahat.tuning.scoring import Request, score_now

SIZE = Axis("n_features", 0, np.inf, integer=True)
UNCERTIFIED = (
    "The search ran out of its budget, so its subsets are the best that it found and are not proven best. "
    "Raise `budget`, lower `max_features`, or use Stepwise."
)


@estimator
class _Selector(TunedRegressor):
    n_features: Any = None
    max_features: int | None = None
    forced: Any = None

    # Where least squares has no unique fit, these end the automatic grid.
    _most_when_wide: ClassVar[int]
    _rows_per_term: ClassVar[int]
    n_features_ = chosen_value("n_features")

    def _search(self, root: Root, terms: Indices, forced: Mask, sizes: Indices, margins: Margins) -> Subsets:
        raise NotImplementedError

    def _problem(self, part: Part) -> Problem:
        """Subsets do not depend on the scale of the columns."""
        return part.problem(bool(self.fit_intercept and part.rows.layout.intercept), True)

    def _axes(self) -> tuple[Axis, ...]:
        return (SIZE,)

    def _forced(self, part: Part) -> Mask:
        names = list(part.rows.layout.term_names)
        forced = np.zeros(len(names), dtype=bool)
        given = (
            ()
            if self.forced is None
            else [self.forced]
            if isinstance(self.forced, str | Integral)
            else self.forced
        )
        for term in given:
            position = isinstance(term, int | np.integer) and 0 <= int(term) < len(names)
            if not position and not (isinstance(term, str) and term in names):
                raise unknown("term", term, names)
            forced[term if position else names.index(str(term))] = True
        return Margins(part.rows.layout.margins).completed(forced)

    def _fullest(self, part: Part) -> int:
        return len(part.rows.layout.term_names)

    def _automatic(self, part: Part, setting: dict[str, float]) -> Vector:
        problem, least, most = self._problem(part), int(self._forced(part).sum()), self._fullest(part)
        if self.max_features is not None:
            if not isinstance(self.max_features, Integral) or self.max_features < least:
                raise InputError(
                    f"max_features must be a whole number of at least {least}, not {self.max_features!r}."
                )
            most = min(most, self.max_features)
        elif not problem.has_least_squares:
            most = min(
                most, least + min(self._most_when_wide, max(1, problem.n_observations // self._rows_per_term))
            )
        return np.arange(least, most + 1)

    def _path(self, part: Part, grid: Grid) -> Path:
        problem, forced, sizes = self._problem(part), self._forced(part), grid["n_features"]
        if sizes[0] < forced.sum() or sizes[-1] > len(forced):
            raise InputError(
                f"n_features counts terms, forced ones and their margins included, so it must be from "
                f"{forced.sum()} to n_features = {len(forced)}; not {self.n_features!r}."
            )
        root, layout = part.kept(("root", id(problem)), problem.root), part.rows.layout
        subsets = self._search(root, layout.term_of_column, forced, sizes, Margins(layout.margins))
        return problem.path(grid, subsets.coef, "" if subsets.certified else UNCERTIFIED)

    def _df(self, part: Part, path: Path) -> Vector:
        """The columns in the model. The search itself uses more, which only cross-validation sees."""
        assert isinstance(path, LinearPath)
        return np.asarray(np.count_nonzero(path.coef, axis=1), dtype=np.float64)

    def _edge_warning(self, part: Part, grid: Grid, best: int, df: Vector) -> str:
        size, rows = grid["n_features"][best], self._problem(part).n_rows
        if (
            self._is_automatic()
            and self.max_features is None
            and size == grid["n_features"][-1] < min(self._fullest(part), rows // 2)
        ):
            return f"The best size, {size}, is the largest that was tried. Set max_features to try more."
        return super()._edge_warning(part, grid, best, df)

    def _store(self, dataset: Dataset, sample: Any, tuning: Any, metric: str) -> None:
        super()._store(dataset, sample, tuning, metric)
        score = score_now(Request(tuning.path, None, [SQUARED_ERROR]), sample.whole)
        assert score is not None
        self._fit.details["rss"] = score.means[0] * score.weight

    def _details(self, dataset: Dataset, part: Part, chosen: Path, note: Callable[[str], None]) -> Any:
        return {}

    @property
    def rss_(self) -> Vector:
        """The residual sum of squares at each size of `path_`."""
        return np.asarray(self._fitted.details["rss"])

    @property
    def selected_(self) -> list[str]:
        """The terms in the chosen model."""
        encoder = self._fitted.schema.encoder
        used = np.bincount(encoder.term_of_column, self.coef_ != 0, len(encoder.term_names)) > 0
        return [encoder.term_names[term] for term in Margins(encoder.margins).completed(used).nonzero()[0]]


@estimator
class BestSubset(_Selector):
    """The subset of each size with the least residual sum of squares, by branch and bound.

    A subset holds an interaction only with its margins: the terms of the formula that are part of it.

    Parameters
    ----------
    n_features : int, sequence or None
        The number of terms, forced ones included. A factor is one term.
    max_features : int, optional
        The largest size in the automatic grid.
    forced : list of term names or positions, optional
        Forcing an interaction forces its margins.
    budget : float
        The arithmetic allowed to each search; the default is about ten seconds of one core. It is counted,
        not timed, so the result is the same on every machine.

    Examples
    --------
    >>> from betahat.data.examples import load_example
    >>> model = BestSubset("progression ~ .", tune="bic").fit(load_example("diabetes"))
    >>> model.selected_, model.certified_
    (['sex', 'bmi', 'bp', 's3', 's5'], True)
    """

    budget: float = DEFAULT_BUDGET

    _title: ClassVar[str] = "Best subset"
    _most_when_wide: ClassVar[int] = 20
    _rows_per_term: ClassVar[int] = 6

    def _search(self, root: Root, terms: Indices, forced: Mask, sizes: Indices, margins: Margins) -> Subsets:
        if not isinstance(self.budget, Real) or not self.budget >= 0:
            raise InputError(
                f"budget must be a number of operations, such as {DEFAULT_BUDGET:g}, not {self.budget!r}."
            )
        return best_subsets(root, terms, forced, sizes, float(self.budget), margins)

    @property
    def certified_(self) -> bool:
        """Whether the subset of every size is proven to be the best."""
        return not self._fitted.path.shortfall


@estimator
class Stepwise(_Selector):
    """Greedy selection, one term at a time.

    An interaction enters after its margins and leaves before them, as in R's `step`.

    Parameters
    ----------
    n_features, max_features, forced
        As for `BestSubset`.
    direction : "forward", "backward" or "both"
        "both" drops terms after each addition, while that beats the best smaller model so far.

    Examples
    --------
    >>> from betahat.data.examples import load_example
    >>> Stepwise("progression ~ .", n_features=3).fit(load_example("diabetes")).selected_
    ['bmi', 'bp', 's5']
    """

    direction: str = "forward"

    _title: ClassVar[str] = "Stepwise selection"
    _most_when_wide: ClassVar[int] = 100
    _rows_per_term: ClassVar[int] = 3

    def _search(self, root: Root, terms: Indices, forced: Mask, sizes: Indices, margins: Margins) -> Subsets:
        check_choice("direction", self.direction, ("forward", "backward", "both"))
        return stepwise(root, terms, forced, sizes, self.direction, margins)
