"""The adapter from a method to scikit-learn's protocol. It holds parameters and a record, and no logic."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from functools import wraps
from os import PathLike
from typing import TYPE_CHECKING, ClassVar, Concatenate, Generic, ParamSpec, Self, TypeVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from betahat import storage
from betahat.core.arrays import Vector
from betahat.core.path import Path
from betahat.data.table import Given
from betahat.methods.base import Method
from betahat.methods.candidate import Candidate
from betahat.methods.fit import Fit
from betahat.report.progress import progress_bar
from betahat.report.summary import FitSummary, summary

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Record = TypeVar("Record", bound=Fit)
Value = TypeVar("Value")
Arguments = ParamSpec("Arguments")

ADAPTERS: dict[type[Method], type["Estimator"]] = {}


class attribute(Generic[Value]):
    """A fitted attribute: the record's, whose name has no trailing underscore."""

    def __init__(self, of: Callable[[Record], Value] | property | str) -> None:
        """`of` is that property of the record's class, or a description."""
        self.__doc__ = of if isinstance(of, str) else of.__doc__

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name.removesuffix("_")

    def __get__(self, model: "Estimator | None", owner: type) -> Value:
        return self if model is None else getattr(model.record_, self.name)  # type: ignore[return-value]


def chosen(parameter: str) -> property:
    """The fitted attribute for a tuning parameter."""
    return property(lambda model: model.record_.value(parameter), doc=f"The chosen `{parameter}`.")


def forwarded(
    method: Callable[Concatenate[Record, Arguments], Value],
) -> Callable[Concatenate["Estimator", Arguments], Value]:
    """A method of the record, with its signature and docstring."""

    @wraps(method)
    def call(self: "Estimator", /, *arguments: Arguments.args, **options: Arguments.kwargs) -> Value:
        result: Value = getattr(self.record_, method.__name__)(*arguments, **options)
        return result

    return call


@dataclass(kw_only=True, repr=False, eq=False)
class Estimator(BaseEstimator):  # type: ignore[misc]
    """A subclass names its method, as in `class Ridge(..., method=RidgeMethod)`, and gets its parameters."""

    formula: str | None = field(default=None, kw_only=False)
    missing: str | None = None
    min_level_rows: int = 1

    method_class: ClassVar[type[Method]]

    if TYPE_CHECKING:

        def __init__(self, formula: str | None = None, **parameters: object) -> None: ...

    def __init_subclass__(cls, method: type[Method] | None = None, **options: object) -> None:
        super().__init_subclass__(**options)
        if method is not None:
            cls.method_class, cls.__annotations__ = method, {each.name: each.type for each in fields(method)}
            for each in fields(method):
                setattr(cls, each.name, each.default)
            ADAPTERS.setdefault(method, dataclass(kw_only=True, repr=False, eq=False)(cls))

    @classmethod
    def of_record(cls, fit: Fit) -> Self:
        model = cls(**Candidate.behind(fit).parameters)
        model._fit = fit
        return model

    @property
    def record_(self) -> Fit:
        """The fit itself, from which every fitted attribute and method takes its answer."""
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        if (method := self._fit.method).n_jobs != self.n_jobs and isinstance(method, Method):
            return replace(self._fit, method=replace(method, n_jobs=self.n_jobs))
        return self._fit

    def fit(self, X: Given, y: Given = None, sample_weight: Given = None, groups: Given = None) -> Self:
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
        with progress_bar():
            self._fit: Fit = candidate_of(self).fit(X, y, sample_weight, groups)
        return self

    def path(self, X: Given, y: Given = None, sample_weight: Given = None) -> Path:
        """The candidates alone, simplest first, with no tuning. The estimator is left as it is."""
        return candidate_of(self).path(X, y, sample_weight)

    def __sklearn_is_fitted__(self) -> bool:
        return "_fit" in self.__dict__

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = self.missing == "fill"
        tags.target_tags.multi_output = self.method_class.n_responses > 1
        return tags

    path_ = attribute[Path]("Every candidate, fitted to all the rows.")
    n_rows_ = attribute[int]("How many rows were fitted.")
    n_dropped_ = attribute[int]("How many rows were dropped for missing values.")
    df_ = attribute(Fit.df)
    filled_ = attribute(Fit.filled)
    pooled_ = attribute(Fit.pooled)
    columns_ = attribute(Fit.columns)

    @property
    def n_features_in_(self) -> int:
        """How many columns of the input it reads."""
        return len(self.record_.schema.inputs)

    @property
    def feature_names_in_(self) -> Vector:
        """Their names, if it was fitted to a table."""
        if not self.record_.schema.encoder.by_name:
            raise AttributeError("The model was fitted to an array, whose columns have no names.")
        return np.array(self.record_.schema.inputs, dtype=object)

    def summary(self) -> FitSummary:
        """The fit on one page. Print it, or show it in a notebook."""
        return summary(self.record_)

    def plot(
        self, kind: str | None = None, *data: Given, ax: "Axes | None" = None, **options: Given
    ) -> "Axes":
        """Draw the model and return the axes. Kinds that need rows take them next, as `fit` does."""
        from betahat.report.model_plots import plot

        return plot(self.record_, kind, *data, ax=ax, **options)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the fitted model as JSON, atomically, for `betahat.load`."""
        if ADAPTERS[self.method_class] is not type(self):
            raise storage.unsavable(type(self).__name__)
        storage.save(self.record_, path)


class Tuned(Estimator):
    """An estimator with something to tune."""

    cv_ = attribute(Fit.cv)


def candidate_of(model: Estimator) -> Candidate:
    """Its method and encoding, as its parameters now stand."""
    names = (each.name for each in fields(ADAPTERS[model.method_class]))
    return Candidate.of(model.method_class, **{name: getattr(model, name) for name in names})
