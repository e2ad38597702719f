"""Least squares on a subset of the terms (ESL 3.3)."""

from dataclasses import replace
from numbers import Integral, Real
from typing import ClassVar

import numpy as np

from betahat.core.arrays import Indices, Mask, Vector
from betahat.core.errors import InputError, check_choice, unknown
from betahat.core.path import Grid, LinearPath, Path
from betahat.data.table import Given
from betahat.methods.axes import Axis, Values
from betahat.methods.base import Final, parameters
from betahat.methods.regression.base import LinearFit, TunedLinearMethod
from betahat.sample.problem import Problem, Root
from betahat.sample.routes import Part, Sample
from betahat.solvers.subsets import DEFAULT_BUDGET, Margins, Subsets, best_subsets, stepwise
from betahat.tuning.metrics import SQUARED_ERROR
from betahat.tuning.scoring import training_score

SIZE = Axis("n_features", 0, np.inf, integer=True)
UNCERTIFIED = (
    "The search ran out of its budget, so its subsets are the best that it found and are not proven best. "
    "Raise `budget`, lower `max_features`, or use Stepwise."
)
TRIAL_BUDGET = 1.5e10  # over all the folds of a comparison


class SubsetFit(LinearFit):
    statistics: dict[str, Vector]

    @property
    def rss(self) -> Vector:
        """The residual sum of squares at each size of `path_`."""
        return np.asarray(self.statistics["rss"])

    @property
    def selected(self) -> list[str]:
        """The terms in the chosen model."""
        encoder = self.schema.encoder
        used = np.bincount(encoder.term_of_column, self.coef != 0, len(encoder.term_names)) > 0
        return [encoder.term_names[term] for term in Margins(encoder.margins).completed(used).nonzero()[0]]

    @property
    def certified(self) -> bool:
        """Whether the subset of every size is proven to be the best."""
        return not self.path.shortfall


@parameters
class _SelectorMethod(TunedLinearMethod):
    n_features: Values = None
    max_features: int | None = None
    forced: Given = None

    record = SubsetFit
    # Where least squares has no unique fit, these end the automatic grid.
    _most_when_wide: ClassVar[int]
    _rows_per_term: ClassVar[int]

    def _search(self, root: Root, terms: Indices, forced: Mask, sizes: Indices, margins: Margins) -> Subsets:
        raise NotImplementedError

    def problem(self, part: Part) -> Problem:
        """Subsets do not depend on the scale of the columns."""
        return part.problem(bool(self.fit_intercept and part.rows.layout.intercept), True)

    def axes(self) -> tuple[Axis, ...]:
        return (SIZE,)

    def _forced(self, part: Part) -> Mask:
        names = list(part.rows.layout.term_names)
        forced = np.zeros(len(names), dtype=bool)
        given = [self.forced] if isinstance(self.forced, str | Integral) else self.forced
        for term in () if given is None else given:
            position = isinstance(term, int | np.integer) and 0 <= int(term) < len(names)
            if not position and not (isinstance(term, str) and term in names):
                raise unknown("term", term, names)
            forced[term if position else names.index(str(term))] = True
        return Margins(part.rows.layout.margins).completed(forced)

    def fullest(self, part: Part) -> int:
        return len(part.rows.layout.term_names)

    def automatic_grid(self, part: Part, setting: dict[str, float]) -> Vector:
        problem, least, most = self.problem(part), int(self._forced(part).sum()), self.fullest(part)
        if self.max_features is not None:
            if not isinstance(self.max_features, Integral) or self.max_features < least:
                raise InputError(
                    f"max_features must be a whole number of at least {least}, not {self.max_features!r}."
                )
            most = min(most, self.max_features)
        elif not problem.has_least_squares:
            affordable = max(1, problem.n_observations // self._rows_per_term)
            most = min(most, least + min(self._most_when_wide, affordable))
        return np.arange(least, most + 1)

    def path(self, part: Part, grid: Grid) -> Path:
        problem, forced, sizes = self.problem(part), self._forced(part), grid["n_features"]
        if sizes[0] < forced.sum() or sizes[-1] > len(forced):
            raise InputError(
                f"n_features counts terms, forced ones and their margins included, so it must be from "
                f"{forced.sum()} to n_features = {len(forced)}; not {self.n_features!r}."
            )
        root, layout = part.kept(("root", id(problem)), problem.root), part.rows.layout
        subsets = self._search(root, layout.term_of_column, forced, sizes, Margins(layout.margins))
        return problem.path(grid, subsets.coef, "" if subsets.certified else UNCERTIFIED)

    def degrees_of_freedom(self, part: Part, path: Path) -> Vector:
        """The columns in the model. The search itself uses more, which only cross-validation sees."""
        assert isinstance(path, LinearPath)
        return np.asarray(np.count_nonzero(path.coef, axis=1), dtype=np.float64)

    def edge_warning(self, part: Part, grid: Grid, best: int, df: Vector) -> str:
        size, rows = grid["n_features"][best], self.problem(part).n_rows
        is_our_limit = self.is_automatic() and self.max_features is None
        if is_our_limit and size == grid["n_features"][-1] < min(self.fullest(part), rows // 2):
            return f"The best size, {size}, is the largest that was tried. Set max_features to try more."
        return super().edge_warning(part, grid, best, df)

    def statistics(self, final: Final) -> dict[str, Vector]:
        score = training_score(final.path, final.part, SQUARED_ERROR)
        return {"rss": score.means[0] * score.weight}


@parameters
class BestSubsetMethod(_SelectorMethod):
    budget: float = DEFAULT_BUDGET

    title: ClassVar[str] = "Best subset"
    _most_when_wide: ClassVar[int] = 20
    _rows_per_term: ClassVar[int] = 6

    def _search(self, root: Root, terms: Indices, forced: Mask, sizes: Indices, margins: Margins) -> Subsets:
        if not isinstance(self.budget, Real) or not self.budget >= 0:
            raise InputError(
                f"budget must be a number of operations, such as {DEFAULT_BUDGET:g}, not {self.budget!r}."
            )
        return best_subsets(root, terms, forced, sizes, float(self.budget), margins)

    def is_slow(self, sample: Sample, n_fits: int) -> str:
        trial, n_terms = replace(self, budget=TRIAL_BUDGET / n_fits), len(sample.rows.layout.term_names)
        is_slow = n_terms > 100 or trial.path(sample.whole, trial.grid(sample.whole)).shortfall
        return f"{n_terms:,} terms" if is_slow else ""


@parameters
class StepwiseMethod(_SelectorMethod):
    direction: str = "forward"

    title: ClassVar[str] = "Stepwise selection"
    _most_when_wide: ClassVar[int] = 100
    _rows_per_term: ClassVar[int] = 3

    def _search(self, root: Root, terms: Indices, forced: Mask, sizes: Indices, margins: Margins) -> Subsets:
        check_choice("direction", self.direction, ("forward", "backward", "both"))
        return stepwise(root, terms, forced, sizes, self.direction, margins)
