"""Fit and tune every method on the same folds, and rank them by nested cross-validation."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from numbers import Integral

import pandas as pd

from betahat.core.errors import InputError, check_choice, option, recorded_warnings
from betahat.core.threads import use_threads
from betahat.data.dataset import Dataset, Specification, class_labels, prepare, with_dataset
from betahat.data.excerpt import excerpt
from betahat.data.sources.frames import FrameSource
from betahat.data.sources.holdout import computed_together, split_by_column
from betahat.data.table import Given, in_memory
from betahat.families.gaussian import Gaussian
from betahat.families.named import Support
from betahat.methods.candidate import Candidate
from betahat.methods.fit import Fit
from betahat.methods.glm.base import FamilyFit
from betahat.sample.folds import Round
from betahat.sample.routes import Sample
from betahat.sample.rows import Rows
from betahat.studies import lineup
from betahat.studies.checks import leaks
from betahat.studies.checks.audit import Audit, Suspicions
from betahat.studies.checks.probe import INDEX, Check, Probe
from betahat.studies.contest import Contest
from betahat.studies.findings import Evidence, Findings
from betahat.studies.held_out import test_scores
from betahat.studies.importance import importance
from betahat.studies.ranking import performance
from betahat.studies.trial import Trial
from betahat.tuning import search
from betahat.tuning.metrics import AUC, DEVIANCE, ERROR_RATE, LOG_LOSS, SQUARED_ERROR, Metric, metric_named
from betahat.tuning.scoring import Score
from betahat.tuning.splits import Folds, Seed, Splitting, forward_round, make_rounds, partition_of

LEAST_ROWS = 4
# Fewer go forward in time, since short periods would flatter a method that only remembers the latest rows.
N_FOLDS, FEWER_FOLDS = 10, 5
# Folds are repeated, at most so often, until so many rows have been held out or so many values read.
MOST_REPEATS, ENOUGH_ROWS, ENOUGH_VALUES = 5, 1500, 100_000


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
    time: Given = None
    cv: Splitting | None = None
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
        self._check_time(groups)
        X, specification = in_memory(X), self._specification(y is None)
        if train_column is not None:
            if test is not None or not all(
                isinstance(given, str | None) for given in (y, weights, groups, specification.time)
            ):
                raise InputError(
                    "With train_column, give y, weights, groups and time as column names, and no other "
                    "test rows."
                )
            X, test = split_by_column(X, train_column)
            specification = replace(specification, drop=[*self.drop, train_column])
        elif all(isinstance(given, str | None) for given in (y, weights, groups, specification.time)):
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
    def _goes_forward(self) -> bool:
        return self.time is not None and self.time is not False

    def _check_time(self, groups: Given) -> None:
        others = {
            "groups": groups is not None,
            "cv": not isinstance(self.cv, Integral | None),
            "repeats": (self.repeats or 1) > 1,
        }
        for name in filter(others.get, others) if self._goes_forward else ():
            raise InputError(
                f"{option('time')} makes the folds go forward in time, which this {option(name)} rules out. "
                "Give only one of them."
            )

    @property
    def _formulas(self) -> list[str]:
        """Those that the candidates bring."""
        candidates = (each for each in (self.named or {}).values() if isinstance(each, Candidate))
        return [each.encoding.formula for each in candidates if each.encoding.formula is not None]

    def _specification(self, lacks_y: bool) -> Specification:
        named = self.named or {}
        classify = lineup.implied_task(named) if self.task is None else self.task == "classification"
        is_binomial = classify is False and any(
            isinstance(m, Candidate) and m.method.is_binomial for m in named.values()
        )
        return Specification(
            self.formula or next(iter(self._formulas * lacks_y), None),
            False if classify is None and str(self.metric).endswith(DEVIANCE) else classify,
            several_responses=is_binomial,
            is_binomial=is_binomial,
            is_task_given=self.task is not None,
            drop=self.drop,
            drop_identifiers=True,
            missing=lineup.shared_setting(named, "missing", self.missing, None),
            fills_any_table=True,
            min_level_rows=lineup.shared_setting(named, "min_level_rows", self.min_level_rows, 1),
            time=None if isinstance(self.time, bool) else self.time,
        )

    def _run_on(
        self,
        dataset: Dataset,
        specification: Specification,
        encode: Callable[[Specification], Dataset],
        test: Given,
        notes: list[str],
    ) -> Findings:
        rows = dataset.rows
        if not (rows.n_columns or self._formulas) or rows.count_up_to(LEAST_ROWS) < LEAST_ROWS:
            raise InputError(
                f"A comparison needs a predictor and at least {LEAST_ROWS} usable rows. There are "
                f"{rows.n_columns:,} predictors and {rows.n_rows:,} rows."
            )

        datasets = self._datasets(dataset, specification, encode)
        few = excerpt(list(dict.fromkeys(datasets.values())))
        is_free = self.time is None and isinstance(self.cv, Integral | None) and not rows.n_groups
        suspicions = Suspicions(Probe(few), checks_time=is_free)
        time = _time_name(self.time is True or specification.time)
        if suspicions.dependence and suspicions.dependence.clock:
            time, source = suspicions.dependence.clock.name, dataset.source
            index = (
                source.frame.index.to_series() if time == INDEX and isinstance(source, FrameSource) else None
            )
            specification = replace(specification, time=time if index is None else index)
            datasets = self._datasets(dataset := encode(specification), specification, encode)
            few = excerpt(list(dict.fromkeys(datasets.values())))
        contest = self._contest(datasets, few.rows[dataset], specification, goes_forward=time is not None)
        dataset.warn_of_dropped_rows()
        table, fits, rounds = contest.ranking.table, contest.fits, contest.rounds
        complete = () if dataset.schema.encoder.fills else specification.complete
        n_test_rows = 0 if test is None else _add_test_errors(contest, test, complete)
        table["tuning"] = [_setting(fit) for fit in fits.values()]
        trial = Trial.of(contest, few, self.random_state)
        probe, classes = suspicions.probe, contest.held_out_classes()
        checks = Audit(suspicions, trial, contest, is_sampled=probe.n_rows < dataset.rows.n_rows).checks(
            classes
        )
        unchecked = ["leaks"] * (probe.n_rows < leaks.LEAST_ROWS) + ["time"] * (
            not is_free and self.time is None
        )
        evidence = Evidence(
            contest.samples, rounds, contest.tunings, contest.ranking.metric,
            contest.samples["baseline"].deviations(), classes, len(rounds[0].splits), len(rounds),
            n_test_rows, time, contest.yardsticks, [check.kind for check in checks if check.undermines],
            unchecked, self.n_jobs,
        )  # fmt: skip
        return Findings(
            table, fits, contest.ranking.by_metric[evidence.metric], contest.left_out, notes,
            performance(contest.ranking, dataset.rows.n_rows),
            pd.DataFrame([check[:3] for check in checks], columns=list(Check._fields[:3]), dtype=object),
            importance(contest, trial, probe), evidence,
        )  # fmt: skip

    def _datasets(
        self, common: Dataset, specification: Specification, encode: Callable[[Specification], Dataset]
    ) -> dict[str, Dataset]:
        """The baseline's, which most methods share, and that of each candidate that was given."""

        @cache
        def encoded_as(formula: str | None, intercept: bool) -> Dataset:
            encoder = common.schema.encoder
            if formula == specification.formula and (intercept or encoder.is_plain or not encoder.intercept):
                return common
            # Without an intercept, a factor has a column for every level.
            return encode(replace(specification, formula=formula, intercept=intercept))

        return {"baseline": common} | {
            label: encoded_as(each.encoding.formula or specification.formula, each.specification().intercept)
            for label, each in (self.named or {}).items()
            if isinstance(each, Candidate)
        }

    def _contest(
        self, datasets: dict[str, Dataset], few: Rows, specification: Specification, goes_forward: bool
    ) -> Contest:
        common = datasets["baseline"]
        rows, encoder = common.rows, common.schema.encoder
        is_heavy = self.cv is None and lineup.wants_fewer_folds(rows, _n_fits(N_FOLDS))
        folds = (FEWER_FOLDS if goes_forward or is_heavy else N_FOLDS) if self.cv is None else self.cv
        folds = folds if goes_forward else _folds(folds, self.repeats, rows)
        rounds: list[Round] = (
            [forward_round(int(folds), rows)]
            if goes_forward and isinstance(folds, Integral)
            else make_rounds(folds, rows, self.random_state, common.kept)
        )
        samples = {each: Sample(each.rows, partition_of(rounds)) for each in datasets.values()}
        n_fits = _n_fits(N_FOLDS) if is_heavy else sum(_n_fits(len(each.splits)) for each in rounds)
        named, left_out = (
            lineup.by_default(samples[common], few, n_fits, common.schema)
            if self.named is None
            else (self.named, {})
        )
        metrics = _metrics(self.metric, rows)
        shared = {
            "formula": specification.formula,
            "missing": "fill" if encoder.fills else specification.missing,
            "min_level_rows": encoder.min_level_rows,
            "classes": class_labels(common.schema) if rows.n_classes else None,
            "cv": folds,
            "metric": self.metric and metrics[0].name,
            "random_state": self.random_state,
            "n_jobs": self.n_jobs,
        }
        candidates = {
            label: lineup.candidate_for(label, method, bool(rows.n_classes), self.tune, **shared)
            for label, method in {**named, "baseline": "baseline"}.items()
        }
        datasets = {label: datasets.get(label, common) for label in candidates}
        by_label = {label: samples[each] for label, each in datasets.items()}
        candidates = lineup.suited(candidates, datasets)
        return Contest.held(candidates, datasets, by_label, rounds, metrics, left_out, self.named is not None)


def _n_fits(n_folds: int) -> int:
    """Of nested cross-validation."""
    return n_folds * (n_folds + 1) // 2


def _time_name(time: Given) -> str | None:
    if time is None or isinstance(time, str):
        return time
    return "the order of the rows" if time is True else "time"


def _add_test_errors(contest: Contest, test: Given, complete: Sequence[str]) -> int:
    """Returns the number of test rows. A yardstick that reads the table itself gets none."""
    table, scores = contest.ranking.table, dict[str, Score]()
    by_row = [m for m in contest.ranking.by_metric if m.by_row or m is contest.ranking.metric]
    able = {name: fit for name, fit in contest.fits.items() if not getattr(fit.method, "reads_table", False)}
    for each in dict.fromkeys(contest.datasets[name] for name in able):
        chosen = {name: fit.chosen for name, fit in able.items() if contest.datasets[name] is each}
        found, n_rows = test_scores(chosen, each.final_schema, test, by_row, complete)
        scores |= found
    table["test_error"] = {name: score.means[0, 0] for name, score in scores.items()}
    if ERROR_RATE in by_row:
        table["test_error_rate"] = {name: s.means[by_row.index(ERROR_RATE), 0] for name, s in scores.items()}
    return n_rows


def _metrics(name: str | None, rows: Rows) -> list[Metric]:
    """The one that ranks, then those shown beside it or needed to test for signal."""
    beside = (
        [LOG_LOSS, ERROR_RATE, *[AUC] * (rows.n_classes == 2 and rows.in_memory)]
        if rows.n_classes
        else [SQUARED_ERROR]
    )
    if name == DEVIANCE:
        family = "" if rows.n_classes else Support.of(rows).automatic(rows.has_offsets)
        name = None if family in ("", Gaussian.name) else f"{family}_{DEVIANCE}"
    (metric := metric_named(name, rows.n_classes)).check(rows)
    return list(dict.fromkeys([metric, *beside]))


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


def _setting(fit: Fit) -> str:
    return ", ".join(filter(None, [fit.family if isinstance(fit, FamilyFit) else "", fit.setting]))
