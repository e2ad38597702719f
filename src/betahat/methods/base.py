"""What every estimator shares: validating, fitting, tuning, storing, predicting and describing.

A method supplies its tuning axes, its automatic grid, its path for a sample, and its degrees of freedom.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from os import PathLike
from typing import Any, ClassVar, Self, TypeVar, dataclass_transform

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from betahat.core.arrays import Matrix, Vector
from betahat.core.errors import InputError, check_choice, counted, warn
from betahat.core.path import Grid, Path, grid_size, runs
from betahat.core.threads import use_threads
from betahat.core.wording import number
from betahat.data.dataset import Dataset, Specification, prepare, with_dataset
from betahat.data.encoding.schema import Schema
from betahat.data.new_rows import labelled_block, labelled_blocks, map_rows
from betahat.methods.axes import Axis, crossed
from betahat.report.progress import progress_bar
from betahat.report.summary import Summary
from betahat.sample.folds import Round, Subset
from betahat.sample.routes import Part, Sample
from betahat.sample.rows import Block
from betahat.tuning.curve import Curve
from betahat.tuning.metrics import LOG_LOSS, SQUARED_ERROR, metric_named
from betahat.tuning.search import CROSS_VALIDATED, Method, Tuning, tune
from betahat.tuning.splits import make_rounds, partition_of

Class = TypeVar("Class", bound=type)

RULE_NAMES = {
    "cv": "cross-validation",
    "cv1se": "cross-validation and the one-standard-error rule",
    "loo": "leave-one-out cross-validation",
    "gcv": "generalised cross-validation",
    "cp": "Mallows' Cp",
    "aic": "AIC",
    "bic": "BIC",
}


@dataclass_transform(kw_only_default=True, eq_default=False, field_specifiers=(field,))
def estimator(cls: Class) -> Class:
    """Make a class's annotated attributes, and its bases', the keyword parameters of its constructor."""
    dataclass(kw_only=True, repr=False, eq=False)(cls)
    return cls


@dataclass(frozen=True)
class Fit:
    """What any fitted model holds. None of it is a training row."""

    schema: Schema
    n_rows: int
    n_dropped: int
    path: Path
    chosen: Path  # its one chosen point
    df: Vector
    choice: int = 0
    rule: str | None = None
    metric: str = ""
    curve: Curve | None = None
    one_standard_error: int = 0
    notes: list[str] = field(default_factory=list)
    details: Any = None  # whatever else the method keeps


def chosen_value(name: str) -> Any:
    """The fitted attribute for a tuning parameter."""
    return property(lambda self: self._fitted.chosen.parameters[name][0].item(), doc=f"The chosen `{name}`.")


@estimator
class Estimator(BaseEstimator):  # type: ignore[misc]
    formula: str | None = field(default=None, kw_only=False)
    missing: str | None = None
    min_level_rows: int = 1
    n_jobs: int | None = None

    _title: ClassVar[str]
    _classifies: ClassVar[bool] = False
    _several_responses: ClassVar[bool] = False
    _usually: ClassVar[str] = "fill"  # what becomes of incomplete rows unless `missing` says

    def _axes(self) -> tuple[Axis, ...]:
        """The tuning parameters. The path runs along the first."""
        return ()

    def _automatic(self, part: Part, setting: dict[str, float]) -> Vector:
        """The grid of the first axis, given values for the others."""
        raise NotImplementedError

    def _extend(self, grid: Grid) -> Grid | None:
        """A longer automatic grid, for when the best point is its last."""
        return None

    def _prepare(self, sample: Sample, subsets: list[Subset | None], grid: Grid) -> None:
        """Work that all the training sets share, done once and on every thread."""

    def _path(self, part: Part, grid: Grid) -> Path:
        raise NotImplementedError

    def _df(self, part: Part, path: Path) -> Vector:
        """Effective degrees of freedom at each point."""
        raise NotImplementedError

    def _criterion(self, part: Part, path: Path) -> Curve:
        """The error along the path by a rule that needs no folds."""
        raise NotImplementedError

    def _details(self, dataset: Dataset, part: Part, chosen: Path, note: Callable[[str], None]) -> Any:
        """What else to keep of the final fit. `note` warns, and repeats the warning in the summary."""

    def _rule(self) -> str | None:
        return None

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit the model, and tune whatever is not fixed.

        Parameters
        ----------
        X : array, sparse matrix, pandas or polars frame, scan, or Dask frame or array
        y : array or column name, optional with a formula
            With a name or a formula, gaps are filled or dropped as `missing` says. With values they are
            refused, unless `missing="fill"`.
        sample_weight : array or column name, optional
            A weight counts as so many repeats of its row.
        groups : array or column name, optional
            The rows of a group stay in one fold.
        """
        with use_threads(self.n_jobs), progress_bar():
            return with_dataset(X, y, sample_weight, groups, self._wanted(), self._fit_to)

    def _fit_to(self, dataset: Dataset) -> Self:
        method = self._method()
        rounds = self._rounds(dataset) if method.rule in CROSS_VALIDATED else []
        sample = Sample(dataset.rows, partition_of(rounds))
        metric = metric_named(getattr(self, "metric", None), dataset.rows.n_classes)
        (tuning,) = tune([method], sample, rounds, [metric])
        if tuning.failure:
            raise tuning.failure
        self._store(dataset, sample, tuning, metric.name)
        dataset.warn_of_dropped_rows()
        return self

    def path(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """The candidates alone, simplest first, with no tuning. The estimator is left as it is."""

        def solve(dataset: Dataset) -> Path:
            part = Sample(dataset.rows).whole
            path = self._path(part, self._grid(part))
            dataset.check_losses()
            dataset.warn_of_dropped_rows()
            return path

        with use_threads(self.n_jobs):
            path = with_dataset(X, y, sample_weight, None, self._wanted(), solve)
        if path.shortfall:
            warn(path.shortfall)
        return path

    def _wanted(self) -> Specification:
        for flag in ("fit_intercept", "standardize"):
            if not isinstance(getattr(self, flag, True), bool | np.bool_):
                raise InputError(f"{flag} must be True or False, not {getattr(self, flag)!r}.")
        return Specification(
            self.formula,
            self._classifies,
            getattr(self, "fit_intercept", True),
            self._several_responses,
            missing=self.missing,
            usually=self._usually,
            min_level_rows=1 if self.min_level_rows is None else self.min_level_rows,
        )

    def _dataset(self, X: Any, y: Any, weights: Any, groups: Any) -> Dataset:
        return prepare(X, y, weights, groups, self._wanted())

    def _rounds(self, dataset: Dataset) -> list[Round]:
        return []

    def _grid(self, part: Part) -> Grid:
        given = {axis.name: axis.values(getattr(self, axis.name)) for axis in self._axes()}
        if given and not part.rows.n_columns:
            raise InputError(
                "There are no predictors. Add a column, or fit the intercept alone with OLS or Logistic."
            )
        return crossed(given, lambda setting: self._automatic(part, setting)) if given else {}

    def _is_automatic(self) -> bool:
        return any(getattr(self, axis.name) is None for axis in self._axes()[:1])

    def _extension(self, part: Part, grid: Grid, best: int) -> Grid | None:
        at_end = any(best == run.stop - 1 for run in runs(grid))
        return self._extend(grid) if at_end and self._is_automatic() else None

    def _method(self) -> Method:
        return Method(self._rule(), self._grid, self._extension, self._prepare, self._path, self._criterion)

    def _store(self, dataset: Dataset, sample: Sample, tuning: Tuning, metric: str) -> None:
        path, curve, choice, notes = tuning.path, tuning.curve, tuning.choice, []
        assert path is not None
        dataset.check_losses()

        def note(message: str) -> None:
            notes.append(message)
            warn(message)

        chosen = path if len(path) == 1 else path.take(np.array([choice]))
        df = self._df(sample.whole, path)
        if path.shortfall or tuning.fold_shortfall:
            note(path.shortfall or f"In some training folds: {tuning.fold_shortfall}")
        if curve and (message := self._edge_warning(sample.whole, tuning.grid, curve.minimum(), df)):
            note(message)
        details = self._details(dataset, sample.whole, chosen, note)
        simple = curve.one_standard_error(tuning.grid) if curve else 0
        self._fit = Fit(
            dataset.final_schema, dataset.rows.n_rows, dataset.dropped.n_rows, path, chosen, df,
            choice, tuning.method.rule, metric, curve, simple, notes, details,
        )  # fmt: skip

    def _edge_warning(self, part: Part, grid: Grid, best: int, df: Vector) -> str:
        return ""

    def __sklearn_is_fitted__(self) -> bool:
        return "_fit" in self.__dict__

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = self.missing == "fill"
        tags.target_tags.multi_output = self._several_responses
        return tags

    @property
    def _fitted(self) -> Fit:
        if "_fit" not in self.__dict__:
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return self._fit

    @property
    def path_(self) -> Any:
        """Every candidate, fitted to all the rows."""
        return self._fitted.path

    @property
    def df_(self) -> float:
        """The effective degrees of freedom of the chosen model."""
        return float(self._fitted.df[self._fitted.choice])

    @property
    def n_rows_(self) -> int:
        """How many rows were fitted."""
        return self._fitted.n_rows

    @property
    def n_dropped_(self) -> int:
        """How many rows were dropped for missing values."""
        return self._fitted.n_dropped

    @property
    def filled_(self) -> dict[str, int]:
        """How many missing values were filled, by column."""
        return dict(self._fitted.schema.encoder.filled)

    @property
    def pooled_(self) -> dict[str, list[Any]]:
        """The rare levels that were pooled, by factor."""
        return self._fitted.schema.encoder.pooled

    @property
    def columns_(self) -> list[str]:
        """The names of the encoded columns, in the order of the coefficients."""
        return list(self._fitted.schema.encoder.names)

    @property
    def n_features_in_(self) -> int:
        """How many columns of the input it reads."""
        return len(self._fitted.schema.encoder.inputs)

    @property
    def feature_names_in_(self) -> Any:
        """Their names, if it was fitted to a table."""
        if not self._fitted.schema.encoder.by_name:
            raise AttributeError("The model was fitted to an array, whose columns have no names.")
        return np.array(self._fitted.schema.encoder.inputs, dtype=object)

    def _map_rows(self, X: Any, function: Callable[[Any], Matrix]) -> Matrix:
        schema = self._fitted.schema
        with use_threads(self.n_jobs):
            return map_rows(schema, X, function, type(self).__name__)

    def _scored(self, X: Any, y: Any, weights: Any, predict: Callable[[Any], Matrix]) -> list[Matrix]:
        """The response, prediction and weight of each row that has all three."""

        def measure(block: Block, *_: object) -> list[Matrix]:
            return [block.y, predict(block.X), block.row_weights] if len(block) else []

        schema = self._fitted.schema.for_scoring
        with use_threads(self.n_jobs):
            parts = list(filter(None, labelled_blocks(schema, X, y, weights, type(self).__name__, measure)))
        if not parts:
            raise InputError("There is no complete row to score.")
        return [np.concatenate(values) for values in zip(*parts, strict=True)]

    def _training_block(self, X: Any, y: Any, weights: Any, needs_response: bool = True) -> Block:
        """The training rows, which the user passes again since the model does not hold them."""
        fit = self._fitted
        block = labelled_block(fit.schema, X, y, weights, type(self).__name__, needs_response)
        if len(block) != fit.n_rows or (block.weights is None) != (fit.schema.weights is None):
            weighted = "with" if fit.schema.weights else "without"
            raise InputError(
                f"This needs the data that the model was fitted to: {counted(fit.n_rows, 'complete row')}, "
                f"{weighted} weights. These are {len(block):,}, "
                f"{'without' if block.weights is None else 'with'}."
            )
        return block

    def summary(self) -> Summary:
        """The fit on one page. Print it, or show it in a notebook."""
        fit = self._fitted
        response = ", ".join(fit.schema.response_names)
        dropped = f" ({fit.n_dropped:,} more dropped for missing values)" if fit.n_dropped else ""
        subject = self.formula or response or "all columns"
        title = f"{self._title}: {subject}, on {counted(fit.n_rows, 'row')}{dropped}"
        return Summary(title, self._summary_table(), self._facts(), [*fit.schema.encoder.notes, *fit.notes])

    def _summary_table(self) -> Any:
        return None

    def _facts(self) -> list[str]:
        fit = self._fitted
        values = ", ".join(f"{name} = {number(value[0])}" for name, value in fit.chosen.parameters.items())
        rule = f", chosen by {RULE_NAMES[fit.rule]} among {len(fit.path)} candidates" if fit.rule else ""
        facts = [f"{values}{rule}"] * bool(values) + [f"Effective degrees of freedom: {number(self.df_)}"]
        if fit.curve and fit.rule in CROSS_VALIDATED:
            simple = ", ".join(
                f"{n} = {number(v[fit.one_standard_error])}" for n, v in fit.path.parameters.items()
            )
            description = metric_named(fit.metric, len(fit.schema.classes)).description
            facts += [
                f"Cross-validated {description}: {number(fit.curve.error[fit.choice])} "
                f"(standard error {number(fit.curve.std_error[fit.choice])}). "
                "Tuning flatters it; compare does not.",
                f"Simplest within one standard error of the minimum: {simple}",
            ]
        return facts

    def plot(self, kind: str | None = None, *data: Any, ax: Any = None, **options: Any) -> Any:
        """Draw the model and return the axes. Kinds that need rows take them next, as `fit` does."""
        from betahat.report.model_plots import plot

        return plot(self, kind, *data, ax=ax, **options)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the fitted model as JSON, atomically, for `betahat.load`."""
        from betahat.storage import save

        save(self, path)


@estimator
class Tuned(Estimator):
    """An estimator with something to tune."""

    tune: str = "cv"
    cv: Any = 10
    metric: str | None = None
    random_state: Any = 0

    _rules: ClassVar[tuple[str, ...]] = CROSS_VALIDATED

    def _rule(self) -> str | None:
        check_choice(f"tune, for {type(self).__name__},", self.tune, self._rules)
        given = [getattr(self, axis.name) for axis in self._axes()]
        if not any(value is None or np.ndim(value) for value in given):
            return None
        if not self._tunes_by(self.metric):
            raise InputError(
                f"tune={self.tune!r} has its own loss, so metric={self.metric!r} needs tune='cv'."
            )
        return self.tune

    def _tunes_by(self, metric: str | None) -> bool:
        """Whether its rule can minimise this metric. A criterion estimates only the default one."""
        return self.tune in CROSS_VALIDATED or metric in (None, SQUARED_ERROR.name, LOG_LOSS.name)

    def _grid(self, part: Part) -> Grid:
        if part.rows.n_groups and self._rule() not in (None, *CROSS_VALIDATED):
            raise InputError(
                f"tune={self.tune!r} takes the rows to be independent, so it cannot allow for groups. Use "
                "tune='cv', which keeps each group in one fold."
            )
        return super()._grid(part)

    def _rounds(self, dataset: Dataset) -> list[Round]:
        return make_rounds(self.cv, dataset.rows, self.random_state, dataset.kept)

    def _fullest(self, part: Part) -> float:
        """The value of the first axis beyond which there is nothing to try."""
        return self._axes()[0].fullest

    def _edge_warning(self, part: Part, grid: Grid, best: int, df: Vector) -> str:
        axis, run = self._axes()[0], next(run for run in runs(grid) if best < run.stop)
        value = grid[axis.name][best]
        if grid_size(grid) == 1 or run.stop - run.start == 1 or self._is_automatic():
            return ""
        too_full = best == run.start and value != axis.simplest and df[best] > self._least_df(part) + 0.01
        too_simple = best == run.stop - 1 and value != self._fullest(part)
        if not too_full and not too_simple:
            return ""
        return (
            f"The best {axis.name}, {number(value)}, is at the edge of the grid. Extend the grid, "
            f"or leave {axis.name}=None for one that reaches far enough."
        )

    def _least_df(self, part: Part) -> float:
        return max(part.rows.n_classes - 1, 0)

    @property
    def cv_(self) -> Any:
        """The tuning curve: the parameters, `df`, `error` and `std_error`. None if nothing was tuned."""
        fit = self._fitted
        if fit.curve is None:
            return None
        return pd.DataFrame(
            {**fit.path.parameters, "df": fit.df, "error": fit.curve.error, "std_error": fit.curve.std_error}
        )
