"""Fit and tune every method on the same folds, and rank them by nested cross-validation."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from numbers import Integral

import numpy as np
import pandas as pd

from betahat.core.errors import InputError, check_choice, recorded_warnings, warn
from betahat.core.path import Path
from betahat.core.threads import use_threads
from betahat.core.wording import number
from betahat.data.dataset import Dataset, Specification, prepare, with_dataset
from betahat.data.sources.holdout import computed_together, split_by_column
from betahat.data.table import Given, in_memory
from betahat.methods.candidate import Candidate
from betahat.methods.fit import Fit
from betahat.sample.folds import Round
from betahat.sample.routes import Sample
from betahat.sample.rows import Rows
from betahat.studies import lineup
from betahat.studies.findings import Evidence, Findings
from betahat.studies.held_out import held_out_classes, test_scores
from betahat.studies.ranking import rank
from betahat.tuning import search
from betahat.tuning.metrics import AUC, ERROR_RATE, LOG_LOSS, SQUARED_ERROR, Metric, metric_named
from betahat.tuning.scoring import Score
from betahat.tuning.splits import Folds, Seed, Splitting, make_rounds, partition_of

LEAST_ROWS = 4
# Folds are repeated, at most so often, until so many rows have been held out or so many values read.
MOST_REPEATS, ENOUGH_ROWS, ENOUGH_VALUES = 5, 1500, 100_000


@dataclass(frozen=True, eq=False)
class Encoded:
    """The rows under one encoding. Most methods share the same."""

    dataset: Dataset
    sample: Sample


@dataclass(frozen=True, kw_only=True)
class Study:
    """What to compare, and how. `betahat.compare` describes each setting."""

    named: lineup.Named | None = None
    formula: str | None = None
    task: str | None = None
    metric: str | None = None
    drop: Sequence[str] = ()
    missing: str | None = None
    min_level_rows: int | None = None
    cv: Splitting = 10
    repeats: int | None = None
    tune: str = "cv"
    random_state: Seed = 0
    n_jobs: int | None = None

    def run(
        self, X: Given, y: Given, weights: Given, groups: Given, train_column: str | None, test: Given
    ) -> Findings:
        check_choice("tune", self.tune, search.CROSS_VALIDATED)
        if self.task is not None:
            check_choice("task", self.task, ("regression", "classification"))
        X, specification = in_memory(X), self._specification(y is None)
        if train_column is not None:
            if test is not None or not all(isinstance(given, str | None) for given in (y, weights, groups)):
                raise InputError(
                    "With train_column, give y, weights and groups as column names, and no other test rows."
                )
            X, test = split_by_column(X, train_column)
            specification = replace(specification, drop=[*self.drop, train_column])
        elif all(isinstance(given, str | None) for given in (y, weights, groups)):
            X, test = computed_together(X, test)

        def encode(changed: Specification) -> Dataset:
            return prepare(X, y, weights, groups, changed)

        with use_threads(self.n_jobs), recorded_warnings() as notes:
            if len(formulas := dict.fromkeys([specification.formula, *self._formulas])) > 1:
                datasets = [encode(replace(specification, formula=formula)) for formula in formulas]
                if len({tuple(each.schema.response_names) for each in datasets}) > 1:
                    raise InputError("The formulas have different responses. All the methods share one.")
                inputs = (name for each in datasets for name in each.schema.encoder.inputs)
                specification = replace(specification, complete=tuple(dict.fromkeys(inputs)))
                notes.clear()
            work = partial(self._run_on, specification=specification, encode=encode, test=test, notes=notes)
            return with_dataset(X, y, weights, groups, specification, work)

    @property
    def _formulas(self) -> list[str]:
        """Those that the candidates bring."""
        candidates = (each for each in (self.named or {}).values() if isinstance(each, Candidate))
        return [each.encoding.formula for each in candidates if each.encoding.formula is not None]

    def _specification(self, lacks_y: bool) -> Specification:
        named = self.named or {}
        return Specification(
            self.formula or next(iter(self._formulas * lacks_y), None),
            lineup.implied_task(named) if self.task is None else self.task == "classification",
            is_task_given=self.task is not None,
            drop=self.drop,
            drop_identifiers=True,
            missing=lineup.shared_setting(named, "missing", self.missing, None),
            fills_any_table=True,
            min_level_rows=lineup.shared_setting(named, "min_level_rows", self.min_level_rows, 1),
        )

    def _run_on(
        self,
        dataset: Dataset,
        specification: Specification,
        encode: Callable[[Specification], Dataset],
        test: Given,
        notes: list[str],
    ) -> Findings:
        rows, encoder = dataset.rows, dataset.schema.encoder
        if not (rows.n_columns or self._formulas) or rows.count_up_to(LEAST_ROWS) < LEAST_ROWS:
            raise InputError(
                f"A comparison needs a predictor and at least {LEAST_ROWS} usable rows. There are "
                f"{rows.n_columns:,} predictors and {rows.n_rows:,} rows."
            )
        metrics, folds = _metrics(self.metric, rows), _folds(self.cv, self.repeats, rows)
        rounds = make_rounds(folds, rows, self.random_state, dataset.kept)
        sample = Sample(rows, partition_of(rounds))
        n_fits = sum(len(each.splits) * (len(each.splits) + 1) // 2 for each in rounds)
        named, left_out = lineup.by_default(sample, n_fits) if self.named is None else (self.named, {})
        shared = {
            "formula": specification.formula,
            "missing": "fill" if encoder.fills else specification.missing,
            "min_level_rows": encoder.min_level_rows,
            "cv": folds,
            "metric": self.metric,
            "random_state": self.random_state,
            "n_jobs": self.n_jobs,
        }
        candidates = {
            label: lineup.candidate_for(label, method, bool(rows.n_classes), self.tune, **shared)
            for label, method in {**named, "baseline": "baseline"}.items()
        }

        @cache
        def encoded_as(formula: str | None, intercept: bool) -> Encoded:
            if formula == specification.formula and (intercept or encoder.is_plain or not encoder.intercept):
                return common
            # Without an intercept, a factor has a column for every level.
            other = encode(replace(specification, formula=formula, intercept=intercept))
            return Encoded(other, Sample(other.rows, partition_of(rounds)))

        common = Encoded(dataset, sample)
        encoded = {
            name: encoded_as(c.encoding.formula, c.specification().intercept)
            for name, c in candidates.items()
        }
        tunings, fits = self._fit_all(candidates, encoded, rounds, metrics, left_out)
        ranking = rank(tunings, np.array([fit.df for fit in fits.values()]), rows, rounds, metrics)
        dataset.warn_of_dropped_rows()
        table, best = ranking.table, ranking.table.index[0]
        fits, samples = {n: fits[n] for n in table.index}, {n: encoded[n].sample for n in table.index}
        n_test_rows = (
            0
            if test is None
            else _add_test_errors(
                table, fits, encoded, test, metrics, () if encoder.fills else specification.complete
            )
        )
        table["tuning"] = [_setting(fit.chosen) for fit in fits.values()]
        classes = held_out_classes(tunings[best], samples[best], rounds[0].splits) if rows.n_classes else None
        sizes = (len(rounds[0].splits), len(rounds), n_test_rows)
        evidence = Evidence(samples, rounds, metrics[0], sample.deviations(), classes, *sizes, self.n_jobs)
        return Findings(table, fits, ranking.fold_errors, left_out, notes, evidence)

    def _fit_all(
        self,
        candidates: Mapping[str, Candidate],
        encoded: Mapping[str, Encoded],
        rounds: list[Round],
        metrics: list[Metric],
        left_out: dict[str, str],
    ) -> tuple[dict[str, search.Tuning], dict[str, Fit]]:
        """Those that cannot run are added to `left_out`."""
        tunings: dict[str, search.Tuning] = {}
        for each in dict.fromkeys(encoded.values()):
            methods = {
                name: candidate.method for name, candidate in candidates.items() if encoded[name] is each
            }
            results = search.tune(list(methods.values()), each.sample, rounds, metrics)
            search.nest(results, each.sample, rounds, metrics[0])
            tunings |= zip(methods, results, strict=True)
        if failure := tunings["baseline"].failure:
            raise failure
        fits = {}
        for name, candidate in candidates.items():
            tuning, each = tunings[name], encoded[name]
            with recorded_warnings(silently=True) as messages:
                fit = tuning.attempt(candidate.conclude, each.dataset, each.sample, tuning, metrics[0].name)
            for message in messages:
                warn(f"{name}: {message}")
            if fit is not None:
                fits[name] = fit
            elif isinstance(tuning.failure, InputError) and self.named is not None:
                raise InputError(f"{name} cannot run. {tuning.failure}") from tuning.failure
            else:
                left_out[name], failure = str(tuning.failure), failure or tuning.failure
        if len(fits) == 1 and failure:
            raise failure
        return {name: tunings[name] for name in fits}, fits


def _add_test_errors(
    table: "pd.DataFrame",
    fits: Mapping[str, Fit],
    encoded: Mapping[str, Encoded],
    test: Given,
    metrics: list[Metric],
    complete: Sequence[str],
) -> int:
    """Returns the number of test rows."""
    by_row, scores = [m for m in metrics if m.by_row or m is metrics[0]], dict[str, Score]()
    for each in dict.fromkeys(encoded.values()):
        chosen = {name: fit.chosen for name, fit in fits.items() if encoded[name] is each}
        found, n_rows = test_scores(chosen, each.dataset.final_schema, test, by_row, complete)
        scores |= found
    table["test_error"] = [scores[name].means[0, 0] for name in fits]
    if ERROR_RATE in by_row:
        table["test_error_rate"] = [scores[name].means[by_row.index(ERROR_RATE), 0] for name in fits]
    return n_rows


def _metrics(name: str | None, rows: Rows) -> list[Metric]:
    """The one that ranks, then those shown beside it or needed to test for signal."""
    beside = (
        [LOG_LOSS, ERROR_RATE, *[AUC] * (rows.n_classes == 2 and rows.in_memory)]
        if rows.n_classes
        else [SQUARED_ERROR]
    )
    return list(dict.fromkeys([metric_named(name, rows.n_classes), *beside]))


def _folds(cv: Splitting, repeats: int | None, rows: Rows) -> Splitting:
    if not isinstance(cv, Integral):
        if repeats is not None:
            raise InputError("repeats applies only where cv is a number of folds.")
        return cv
    if repeats is None:
        n_rows = rows.count_up_to(ENOUGH_ROWS)
        repeats = max(1, min(MOST_REPEATS, ENOUGH_ROWS // n_rows, ENOUGH_VALUES // (n_rows * rows.n_columns)))
        repeats = repeats if (rows.n_groups or n_rows) > int(cv) else 1  # there is one way to leave one out
    return cv if repeats == 1 else Folds(int(cv), repeats)


def _setting(chosen: Path) -> str:
    return ", ".join(f"{name} = {number(values[0].item(), 3)}" for name, values in chosen.parameters.items())
