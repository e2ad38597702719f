"""Fit and tune every method on the same folds, and rank them by nested cross-validation."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np

from betahat.core.errors import InputError, check_choice, recorded_warnings, warn
from betahat.core.path import Path
from betahat.core.threads import use_threads
from betahat.core.wording import number
from betahat.data.dataset import Dataset, Specification, prepare, with_dataset
from betahat.data.sources.holdout import computed_together, split_by_column
from betahat.data.table import in_memory
from betahat.report.progress import progress_bar
from betahat.sample.folds import Round
from betahat.sample.routes import Sample
from betahat.sample.rows import Rows
from betahat.studies.comparison import Comparison, Evidence
from betahat.studies.held_out import held_out_classes, test_scores
from betahat.studies.lineup import implied_task, line_up, named_methods, shared_setting
from betahat.studies.ranking import rank
from betahat.tuning import search
from betahat.tuning.metrics import AUC, ERROR_RATE, LOG_LOSS, SQUARED_ERROR, Metric, metric_named
from betahat.tuning.scoring import Score
from betahat.tuning.splits import Folds, make_rounds, partition_of

LEAST_ROWS = 4
# Folds are repeated, at most so often, until so many rows have been held out or so many values read.
MOST_REPEATS, ENOUGH_ROWS, ENOUGH_VALUES = 5, 1500, 100_000


@dataclass(frozen=True, eq=False)
class Encoded:
    """The rows under one encoding. Most methods share the same."""

    dataset: Dataset
    sample: Sample


def compare(
    X: Any,
    y: Any = None,
    *,
    formula: str | None = None,
    methods: Any = None,
    task: str | None = None,
    metric: str | None = None,
    drop: Sequence[str] | str = (),
    missing: str | None = None,
    min_level_rows: int | None = None,
    sample_weight: Any = None,
    groups: Any = None,
    train_column: str | None = None,
    test: Any = None,
    cv: Any = 10,
    repeats: int | None = None,
    tune: str = "cv",
    random_state: Any = 0,
    n_jobs: int | None = None,
) -> Comparison:
    """Fit and tune every method that suits the data, and say which to trust.

    Parameters
    ----------
    X : frame, array, sparse matrix, scan, or Dask frame or array
    y : column name, formula or values
    formula : str, optional
    methods : list of names or estimators, or a dict of them, optional
        By default, those that can run in good time. A method that is named is never left out.
    task : "regression" or "classification", optional
        By default, classification if the response is text, has two values, or is a few whole numbers.
    metric : str, optional
        "squared_error" or "absolute_error"; for classes "log_loss", "error_rate", "brier" or "auc".
    drop : list of column names
    missing : "fill" or "drop", optional
        What becomes of a row that lacks a predictor. By default a table's is filled, and an array's refused.
    min_level_rows : int, optional
        A factor's levels with fewer rows are pooled. By default 5: fewer on under 200 rows, and one row in a
        thousand on over 5,000.
    sample_weight, groups : values or column name, optional
        The rows of a group stay in one fold.
    train_column : str, optional
        Marks the rows to fit. The others give test errors.
    test : table or (X, y), optional
        Rows for test errors, which play no part in the ranking.
    cv : int, splitter or list of splits
    repeats : int, optional
        How often to draw a number of folds. By default up to five times, on small data.
    tune : "cv" or "cv1se"
        For the methods given by name.
    random_state : int
    n_jobs : int, optional

    Examples
    --------
    >>> import betahat as bh
    >>> result = bh.compare(bh.load_example("diabetes"), "progression", methods=["ols", "lasso"])
    >>> result.table["tied"].sort_index().to_dict()
    {'baseline': False, 'lasso': True, 'ols': True}
    """
    named, X = named_methods(methods), in_memory(X)
    check_choice("tune", tune, search.CROSS_VALIDATED)
    if task is not None:
        check_choice("task", task, ("regression", "classification"))
    if formula is None and isinstance(y, str) and "~" in y and y not in list(getattr(X, "columns", ())):
        formula, y = y, None
    drop = [drop] if isinstance(drop, str) else list(drop)
    if train_column is not None:
        if test is not None or not all(isinstance(given, str | None) for given in (y, sample_weight, groups)):
            raise InputError(
                "With train_column, give y, weights and groups as column names, and no other test rows."
            )
        (X, test), drop = split_by_column(X, train_column), [*drop, train_column]
    elif all(isinstance(given, str | None) for given in (y, sample_weight, groups)):
        X, test = computed_together(X, test)
    classify = implied_task(named) if task is None else task == "classification"
    cv = list(cv) if isinstance(cv, Iterator) else cv
    missing = shared_setting(named, "missing", missing, None)
    wanted = Specification(
        formula,
        classify,
        is_task_given=task is not None,
        drop=drop,
        drop_identifiers=True,
        missing=missing,
        fills_any_table=True,
        min_level_rows=shared_setting(named, "min_level_rows", min_level_rows, 1),
    )

    def compare_on(dataset: Dataset) -> Comparison:
        rows = dataset.rows
        if not rows.n_columns or rows.count_up_to(LEAST_ROWS) < LEAST_ROWS:
            raise InputError(
                f"A comparison needs a predictor and at least {LEAST_ROWS} usable rows. There are "
                f"{rows.n_columns:,} predictors and {rows.n_rows:,} rows."
            )
        metrics = _metrics(metric, rows)
        folds, encoder = _folds(cv, repeats, rows), dataset.schema.encoder
        rounds = make_rounds(folds, rows, random_state, dataset.kept)
        sample = Sample(rows, partition_of(rounds))
        n_fits = sum(len(each.splits) * (len(each.splits) + 1) // 2 for each in rounds)
        shared = {
            "formula": formula,
            "missing": "fill" if encoder.fills else missing,
            "min_level_rows": encoder.min_level_rows,
            "cv": folds,
            "metric": metric,
            "random_state": random_state,
            "n_jobs": n_jobs,
        }
        models, left_out = line_up(named, sample, n_fits, {"tune": tune}, shared)
        encoded = dict.fromkeys(models, Encoded(dataset, sample))
        # Without an intercept, a factor has a column for every level.
        through_origin = [name for name, model in models.items() if not getattr(model, "fit_intercept", True)]
        if through_origin and encoder.intercept and not encoder.is_plain:
            other = prepare(X, y, sample_weight, groups, replace(wanted, intercept=False))
            encoded |= dict.fromkeys(through_origin, Encoded(other, Sample(other.rows, partition_of(rounds))))
        tunings = _tune_all(models, left_out, named is not None, encoded, rounds, metrics)
        ranking = rank(tunings, np.array([models[name].df_ for name in tunings]), rows, rounds, metrics)
        table = ranking.table
        dataset.warn_of_dropped_rows()
        n_test_rows = 0
        if test is not None:
            by_row = [m for m in metrics if m.by_row or m is metrics[0]]
            scores: dict[str, Score] = {}
            for each in dict.fromkeys(encoded.values()):
                chosen = {name: models[name]._fitted.chosen for name in table.index if encoded[name] is each}
                found, n_test_rows = test_scores(chosen, each.dataset.final_schema, test, by_row)
                scores |= found
            table["test_error"] = [scores[name].means[0, 0] for name in table.index]
            if ERROR_RATE in by_row:
                table["test_error_rate"] = [
                    scores[name].means[by_row.index(ERROR_RATE), 0] for name in table.index
                ]
        table["tuning"] = [_setting(models[name]._fitted.chosen) for name in table.index]
        samples, best = {name: encoded[name].sample for name in table.index}, table.index[0]
        classes = held_out_classes(tunings[best], samples[best], rounds[0].splits) if rows.n_classes else None
        sizes = (len(rounds[0].splits), len(rounds), n_test_rows)
        evidence = Evidence(samples, rounds, metrics[0], sample.deviations(), classes, *sizes, n_jobs)
        ranked = {name: models[name] for name in table.index}
        return Comparison(table, ranked, ranking.fold_errors, left_out, notes, evidence)

    with use_threads(n_jobs), progress_bar(), recorded_warnings() as notes:
        return with_dataset(X, y, sample_weight, groups, wanted, compare_on)


def _metrics(name: str | None, rows: Rows) -> list[Metric]:
    """The one that ranks, then those shown beside it or needed to test for signal."""
    beside = (
        [LOG_LOSS, ERROR_RATE, *[AUC] * (rows.n_classes == 2 and rows.in_memory)]
        if rows.n_classes
        else [SQUARED_ERROR]
    )
    return list(dict.fromkeys([metric_named(name, rows.n_classes), *beside]))


def _folds(cv: Any, repeats: int | None, rows: Rows) -> Any:
    if not isinstance(cv, Integral):
        if repeats is not None:
            raise InputError("repeats applies only where cv is a number of folds.")
        return cv
    if repeats is None:
        n_rows = rows.count_up_to(ENOUGH_ROWS)
        repeats = max(1, min(MOST_REPEATS, ENOUGH_ROWS // n_rows, ENOUGH_VALUES // (n_rows * rows.n_columns)))
        repeats = repeats if (rows.n_groups or n_rows) > int(cv) else 1  # there is one way to leave one out
    return cv if repeats == 1 else Folds(int(cv), repeats)


def _tune_all(
    models: dict[str, Any],
    left_out: dict[str, str],
    were_named: bool,
    encoded: Mapping[str, Encoded],
    rounds: list[Round],
    metrics: list[Metric],
) -> dict[str, search.Tuning]:
    """Fits the models in place, and adds those that cannot run to `left_out`."""
    found: dict[str, search.Tuning] = {}
    for each in dict.fromkeys(encoded.values()):
        methods = {name: model._method() for name, model in models.items() if encoded[name] is each}
        results = search.tune(list(methods.values()), each.sample, rounds, metrics)
        search.nest(results, each.sample, rounds, metrics[0])
        found |= zip(methods, results, strict=True)
    tunings = {name: found[name] for name in models}
    if tunings["baseline"].failure:
        raise tunings["baseline"].failure
    for name, tuning in list(tunings.items()):
        with recorded_warnings(silently=True) as messages:
            tuning.attempt(
                models[name]._store, encoded[name].dataset, encoded[name].sample, tuning, metrics[0].name
            )
        for message in messages:
            warn(f"{name}: {message}")
        if isinstance(tuning.failure, InputError) and were_named:
            raise InputError(f"{name} cannot run. {tuning.failure}") from tuning.failure
        if tuning.failure:
            left_out[name] = str(tunings.pop(name).failure)
    if len(tunings) == 1 and (failure := next(filter(None, (t.failure for t in found.values())), None)):
        raise failure
    return tunings


def _setting(chosen: Path) -> str:
    return ", ".join(f"{name} = {number(values[0].item(), 3)}" for name, values in chosen.parameters.items())
