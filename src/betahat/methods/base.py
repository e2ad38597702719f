"""What a method supplies: its tuning axes, its automatic grid, its path for a sample, and its complexity.

A method is a frozen record of its parameters. Its hooks run on several threads at once.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, Self, TypeVar, dataclass_transform

import numpy as np

from betahat.core.arrays import Matrix, Predictors, Vector
from betahat.core.errors import InputError, check_choice
from betahat.core.path import Grid, Path, grid_size, runs
from betahat.core.wording import number
from betahat.data.dataset import Dataset
from betahat.data.encoding.schema import Schema
from betahat.methods.axes import Axis, crossed
from betahat.methods.fit import Fit
from betahat.sample.folds import Round, Subset
from betahat.sample.routes import Part, Sample
from betahat.sample.rows import Rows
from betahat.tuning.curve import Curve
from betahat.tuning.metrics import LOG_LOSS, SQUARED_ERROR, Metric, metric_named
from betahat.tuning.search import CROSS_VALIDATED
from betahat.tuning.splits import Seed, Splitting, make_rounds

Class = TypeVar("Class", bound=type)


@dataclass_transform(kw_only_default=True, eq_default=False, frozen_default=True)
def parameters(cls: Class) -> Class:
    """Make a class's annotated attributes, and its bases', the keyword parameters of its constructor."""
    dataclass(kw_only=True, eq=False, frozen=True)(cls)
    return cls


@dataclass(frozen=True)
class Final:
    """The fit to all the rows, from which a method takes its statistics."""

    schema: Schema
    part: Part
    path: Path
    chosen: Path
    note: Callable[[str], None]  # warns, and repeats the warning in the summary
    had_folds: bool


@dataclass(frozen=True)
class UnitVariance:
    """Of the predictions for encoded rows, and of the coefficients if there are any: each by point."""

    at: Callable[[Predictors], Matrix]
    of_coefficients: Callable[[], Matrix] | None = None


@parameters
class Method(ABC):
    n_jobs: int | None = None

    title: ClassVar[str]
    record: ClassVar[type[Fit]]
    classifies: ClassVar[bool] = False
    n_responses: ClassVar[float] = 1  # at most
    usually: ClassVar[str] = "fill"  # what becomes of incomplete rows unless `missing` says
    absorbs: ClassVar[bool] = False  # whether its formula may have a bar
    takes_offset: ClassVar[bool] = False
    needs_margins: ClassVar[bool] = False  # whether each variable of a product must be a term too
    clusters: ClassVar[bool] = False  # whether its groups are for standard errors, and make no folds

    @property
    def name(self) -> str:
        return type(self).__name__.removesuffix("Method")

    @property
    def n_axes(self) -> int:
        return len(self.axes())

    @property
    def is_binomial(self) -> bool:
        """Whether its response is a share of successes, which may be given as two classes or two counts."""
        return False

    def check(self) -> None:
        """Refuse bad parameters before any row is read."""
        for flag in ("fit_intercept", "standardize"):
            if not isinstance(getattr(self, flag, True), bool | np.bool_):
                raise InputError(f"{flag} must be True or False, not {getattr(self, flag)!r}.")

    def to_fit(self, dataset: Dataset) -> Dataset:
        """The rows that its other hooks work on."""
        return dataset

    def suited_to(self, rows: Rows) -> Self:
        """With whatever the user left to the response settled, once for all the training sets."""
        return self

    def loss(self, rows: Rows) -> Metric:
        """What tuning minimises."""
        return metric_named(getattr(self, "metric", None), rows.n_classes)

    def record_for(self, schema: Schema) -> type[Fit]:
        return self.record

    def axes(self) -> tuple[Axis, ...]:
        """The tuning parameters. The path runs along the first."""
        return ()

    def automatic_grid(self, part: Part, setting: dict[str, float]) -> Vector:
        """The grid of the first axis, given values for the others."""
        raise NotImplementedError

    def longer_grid(self, grid: Grid) -> Grid | None:
        """A longer automatic grid, for when the best point is its last."""
        return None

    def prepare(self, sample: Sample, subsets: list[Subset | None], grid: Grid) -> None:  # noqa: B027
        """Work that all the training sets share, done once and on every thread."""

    @abstractmethod
    def path(self, part: Part, grid: Grid) -> Path:
        """The candidates for one training set."""

    @abstractmethod
    def degrees_of_freedom(self, part: Part, path: Path) -> Vector:
        """The effective number of parameters at each point."""

    def criterion(self, part: Part, path: Path) -> Curve:
        """The error along the path by a rule that needs no folds."""
        raise NotImplementedError

    def statistics(self, final: Final) -> object:
        """What else to keep of the final fit."""
        return None

    def unit_variance(self, part: Part, path: Path) -> UnitVariance | None:
        """For a fit that is linear in the response: its variance, if the noise has variance one."""
        return None

    def is_slow(self, sample: Sample, n_fits: int) -> str:
        """The size that would make so many fits take too long, where only a trial can tell."""
        return ""

    def rough(self, chosen: Path, n_rows: int) -> "Method":
        """A quicker version of itself, for trials on so many rows, given what it chose on all."""
        return self

    def rule(self) -> str | None:
        """How a point is chosen. None where there is nothing to choose."""
        return None

    def tunes_by(self, metric: str | None) -> bool:
        """Whether its rule can minimise this metric."""
        return True

    def rounds(self, dataset: Dataset) -> list[Round]:
        return []

    def grid(self, part: Part) -> Grid:
        given = {axis.name: axis.values(getattr(self, axis.name)) for axis in self.axes()}
        if given and not part.rows.n_columns:
            raise InputError(
                "There are no predictors. Add a column, or fit the intercept alone with OLS or Logistic."
            )
        return crossed(given, lambda setting: self.automatic_grid(part, setting)) if given else {}

    def tuning_grid(self, part: Part) -> Grid:
        """The grid from which tuning starts."""
        return self.grid(part)

    def is_automatic(self) -> bool:
        return any(getattr(self, axis.name) is None for axis in self.axes()[:1])

    def extension(self, part: Part, grid: Grid, best: int) -> Grid | None:
        """A longer grid, if the best point calls for one."""
        at_end = any(best == run.stop - 1 for run in runs(grid))
        return self.longer_grid(grid) if at_end and self.is_automatic() else None

    def edge_warning(self, part: Part, grid: Grid, best: int, df: Vector) -> str:
        return ""


@parameters
class TunedMethod(Method):
    """A method with something to tune."""

    tune: str = "cv"
    cv: Splitting = 10
    metric: str | None = None
    random_state: Seed = 0

    rules: ClassVar[tuple[str, ...]] = CROSS_VALIDATED

    def rule(self) -> str | None:
        check_choice(f"tune, for {self.name},", self.tune, self.rules)
        given = [getattr(self, axis.name) for axis in self.axes()]
        if not any(value is None or np.ndim(value) for value in given):
            return None
        if not self.tunes_by(self.metric):
            raise InputError(
                f"tune={self.tune!r} has its own loss, so metric={self.metric!r} needs tune='cv'."
            )
        return self.tune

    def tunes_by(self, metric: str | None) -> bool:
        """A criterion estimates only the default one."""
        return self.tune in CROSS_VALIDATED or metric in (None, SQUARED_ERROR.name, LOG_LOSS.name)

    def grid(self, part: Part) -> Grid:
        if part.rows.n_groups and self.rule() not in (None, *CROSS_VALIDATED):
            raise InputError(
                f"tune={self.tune!r} takes the rows to be independent, so it cannot allow for groups. Use "
                "tune='cv', which keeps each group in one fold."
            )
        return super().grid(part)

    def rounds(self, dataset: Dataset) -> list[Round]:
        return make_rounds(self.cv, dataset.rows, self.random_state, dataset.kept)

    def fullest(self, part: Part) -> float:
        """The value of the first axis beyond which there is nothing to try."""
        return self.axes()[0].fullest

    def edge_warning(self, part: Part, grid: Grid, best: int, df: Vector) -> str:
        axis, run = self.axes()[0], next(run for run in runs(grid) if best < run.stop)
        value = grid[axis.name][best]
        if grid_size(grid) == 1 or run.stop - run.start == 1 or self.is_automatic():
            return ""
        too_full = best == run.start and value != axis.simplest and df[best] > self.least_df(part) + 0.01
        too_simple = best == run.stop - 1 and value != self.fullest(part)
        if not too_full and not too_simple:
            return ""
        return (
            f"The best {axis.name}, {number(value)}, is at the edge of the grid. Extend the grid, "
            f"or leave {axis.name}=None for one that reaches far enough."
        )

    def least_df(self, part: Part) -> float:
        return max(part.rows.n_classes - 1, 0)
