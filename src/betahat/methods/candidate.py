"""A method and an encoding together, and the one way from them and the user's data to a fit."""

from dataclasses import dataclass, field, fields, replace
from typing import Self

import numpy as np

from betahat.core.errors import warn
from betahat.core.path import Path
from betahat.core.threads import use_threads
from betahat.data.dataset import Dataset, Specification, with_dataset
from betahat.data.table import Given
from betahat.methods.base import Final, Method
from betahat.methods.fit import Encoding, Fit
from betahat.sample.routes import Sample
from betahat.tuning.search import CROSS_VALIDATED, Tuning, tune
from betahat.tuning.splits import partition_of

_OF_ENCODING = [each.name for each in fields(Encoding)]


@dataclass(frozen=True)
class Candidate:
    method: Method
    encoding: Encoding = field(default_factory=Encoding)

    @classmethod
    def of(cls, method: type[Method], /, **parameters: Given) -> Self:
        """From the parameters of both, side by side, as users give them."""
        encoding = Encoding(**{name: parameters.pop(name) for name in _OF_ENCODING if name in parameters})
        return cls(method(**parameters), encoding)

    @classmethod
    def behind(cls, fit: Fit) -> Self:
        assert isinstance(fit.method, Method)
        return cls(fit.method, fit.encoding)

    @property
    def parameters(self) -> dict[str, Given]:
        return vars(self.encoding) | {
            each.name: getattr(self.method, each.name) for each in fields(self.method)
        }

    def changed(self, **changes: Given) -> Self:
        """With those of these parameters that it has."""
        own = self.parameters
        return self.of(type(self.method), **own | {name: changes[name] for name in changes if name in own})

    def specification(self, for_fit: bool = False) -> Specification:
        """`for_fit` says that the data will go to `fit_to` as they are, and will not be resampled."""
        method, encoding = self.method, self.encoding
        method.check()
        return Specification(
            encoding.formula,
            method.classifies,
            getattr(method, "fit_intercept", True),
            several_responses=method.n_responses > 1 or method.is_binomial,
            is_binomial=method.is_binomial,
            may_offset=method.takes_offset,
            adds_margins=method.needs_margins,
            has_response=method.n_responses > 0,
            missing=encoding.missing,
            usually=method.usually,
            min_level_rows=1 if encoding.min_level_rows is None else encoding.min_level_rows,
            may_absorb=for_fit and method.absorbs,
            may_cross_groups=for_fit and method.clusters,
        )

    def fit(self, X: Given, y: Given = None, weights: Given = None, groups: Given = None) -> Fit:
        with use_threads(self.method.n_jobs):
            return with_dataset(X, y, weights, groups, self.specification(for_fit=True), self.fit_to)

    def fit_to(self, dataset: Dataset) -> Fit:
        method = self.method.suited_to(dataset.rows)
        dataset, metric = method.to_fit(dataset), method.loss(dataset.rows)
        metric.check(dataset.rows)
        rounds = method.rounds(dataset) if method.rule() in CROSS_VALIDATED else []
        sample = Sample(dataset.rows, partition_of(rounds))
        (tuning,) = tune([method], sample, rounds, [metric])
        if tuning.failure:
            raise tuning.failure
        fit = replace(self, method=method).conclude(dataset, sample, tuning, metric.name)
        dataset.warn_of_dropped_rows()
        return fit

    def path(self, X: Given, y: Given = None, weights: Given = None) -> Path:
        def solve(dataset: Dataset) -> Path:
            method, part = self.method.suited_to(dataset.rows), Sample(dataset.rows).whole
            path = method.path(part, method.grid(part))
            dataset.check_losses()
            dataset.warn_of_dropped_rows()
            return path

        with use_threads(self.method.n_jobs):
            path = with_dataset(X, y, weights, None, self.specification(), solve)
        if path.shortfall:
            warn(path.shortfall)
        return path

    def conclude(self, dataset: Dataset, sample: Sample, tuning: Tuning, metric: str) -> Fit:
        """The record of a method that has been tuned."""
        method, path, curve, part, notes = self.method, tuning.path, tuning.curve, sample.whole, []
        assert path is not None
        dataset.check_losses()

        def note(message: str) -> None:
            notes.append(message)
            warn(message)

        chosen = path if len(path) == 1 else path.take(np.array([tuning.choice]))
        df = method.degrees_of_freedom(part, path)
        if path.shortfall or tuning.fold_shortfall:
            note(path.shortfall or f"In some training folds: {tuning.fold_shortfall}")
        if curve and (message := method.edge_warning(part, tuning.grid, curve.minimum(), df)):
            note(message)
        statistics = method.statistics(Final(dataset.schema, part, path, chosen, note, bool(tuning.scores)))
        simple = curve.one_standard_error(tuning.grid) if curve else 0
        return method.record_for(dataset.schema)(
            method, self.encoding, dataset.final_schema, dataset.rows.n_rows, dataset.dropped.n_rows, path,
            chosen, df, tuning.choice, tuning.rule, metric, curve, simple, notes, statistics,
        )  # fmt: skip
