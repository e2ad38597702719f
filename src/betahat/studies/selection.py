"""What can validly be said after a method has chosen its own terms.

The usual p-values cannot: the terms were chosen for looking significant. Both remedies here keep the
rows that choose apart from the rows that judge, or show how much the choice moves.
"""

from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

import betahat
from betahat.core.arrays import Mask, dense
from betahat.core.errors import InputError, recorded_warnings
from betahat.core.threads import parallel_map, use_threads
from betahat.data.dataset import Dataset
from betahat.methods.base import Estimator
from betahat.report.progress import progress_bar
from betahat.sample.rows import MemoryRows


def selection_frequency(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    sample_weight: Any = None,
    groups: Any = None,
    n_resamples: int = 100,
    random_state: Any = 0,
) -> Any:
    """How often each term is chosen, when the model is tuned and fitted afresh on random halves of the rows.

    This is stability selection (Meinshausen and Buehlmann, 2010). Groups are kept whole. The result is a
    Series by term, the most often chosen first.

    Examples
    --------
    >>> import betahat as bh
    >>> often = bh.selection_frequency(bh.Stepwise(n_features=2), bh.load_example("diabetes"), "progression")
    >>> sorted(often.index[:2])
    ['bmi', 's5']
    """
    if not isinstance(n_resamples, Integral) or n_resamples < 1:
        raise InputError(f"n_resamples must be a positive whole number, not {n_resamples!r}.")
    with use_threads(getattr(model, "n_jobs", None)), progress_bar():
        dataset = _dataset(model, X, y, sample_weight, groups)
        layout = dataset.rows.layout

        def chosen_terms(rng: np.random.Generator) -> Mask:
            columns = _chosen_columns(model, dataset, _random_share(dataset, 0.5, rng))
            return np.bincount(layout.term_of_column, columns) > 0

        generators = np.random.default_rng(random_state).spawn(int(n_resamples))
        chosen = parallel_map(chosen_terms, generators, dataset.rows.n_rows * layout.n_columns, "Resampling")
        dataset.warn_of_dropped_rows()
    frequency = pd.Series(np.mean(chosen, axis=0), pd.Index(layout.term_names, name="term"), name="frequency")
    return frequency.sort_values(ascending=False, kind="stable")


def split_tests(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    sample_weight: Any = None,
    groups: Any = None,
    share: float = 0.5,
    level: float = 0.95,
    random_state: Any = 0,
) -> Any:
    """Choose columns on a random `share` of the rows, and test them on the rest (Cox, 1975).

    The result is the `coef_table()` of `OLS` or `Logistic` on the rows that played no part in the choice,
    with errors clustered where there are groups. It is about the model with just those columns. Fix the
    seed beforehand: trying several is selection all over again.

    Examples
    --------
    >>> import betahat as bh
    >>> list(bh.split_tests(bh.Stepwise(n_features=2), bh.load_example("diabetes"), "progression").index)
    ['Intercept', 'bmi', 's5']
    """
    if not 0 < share < 1:
        raise InputError(f"share must be between 0 and 1, not {share!r}.")
    with use_threads(getattr(model, "n_jobs", None)):
        dataset = _dataset(model, X, y, sample_weight, groups)
        choosing = _random_share(dataset, share, np.random.default_rng(random_state))
        columns = _chosen_columns(model, dataset, choosing).nonzero()[0]
        dataset.warn_of_dropped_rows()
    whole, classes = dataset.rows.whole, dataset.schema.classes
    rest = whole.take(~choosing)
    table = pd.DataFrame(
        dense(rest.X[:, columns]), columns=[dataset.rows.layout.names[j] for j in columns.tolist()]
    )
    response: Any = pd.Categorical.from_codes(rest.classes, classes) if classes else rest.y[:, 0]
    if classes:
        response = response.reorder_categories([classes[place] for place in dataset.schema.class_order])
    judge = (betahat.Logistic if classes else betahat.OLS)(
        fit_intercept=dataset.rows.layout.intercept, covariance=None if whole.groups is None else "cluster"
    )
    return judge.fit(
        table, response, rest.weights, None if whole.groups is None else whole.groups[~choosing]
    ).coef_table(level)


def _dataset(model: Any, X: Any, y: Any, weights: Any, groups: Any) -> Dataset:
    if not isinstance(model, Estimator) or not hasattr(type(model), "coef_"):
        raise InputError(
            f"This needs a betahat model that selects terms, such as Lasso or Stepwise, not {model!r}."
        )
    dataset = model._dataset(X, y, weights, groups)
    if len(dataset.rows.whole) < 4 or dataset.rows.n_groups in (1, 2, 3):
        raise InputError("Splitting the data needs at least 4 rows, and as many groups if there are any.")
    return dataset


def _random_share(dataset: Dataset, share: float, rng: np.random.Generator) -> Mask:
    """Whole groups if there are any, and otherwise that share of each class."""
    whole, rows = dataset.rows.whole, dataset.rows
    if whole.groups is not None:
        return np.asarray(
            (rng.permutation(rows.n_groups) < np.clip(round(share * rows.n_groups), 2, rows.n_groups - 2))[
                whole.groups
            ]
        )
    strata = whole.classes if rows.n_classes else np.zeros(len(whole))
    place = np.lexsort((rng.random(len(whole)), strata)).argsort()
    return np.asarray(np.floor((place + 1) * share) > np.floor(place * share))


def _chosen_columns(model: Any, dataset: Dataset, inside: Mask) -> Mask:
    whole, rows, fresh = dataset.rows.whole, dataset.rows, clone(model)
    if not isinstance(getattr(model, "cv", 0), Integral | betahat.Folds) and not hasattr(
        model.cv, "get_n_splits"
    ):
        raise InputError(
            "cv lists rows of the whole sample, which a part of it cannot use. Give a number of folds."
        )
    groups = None if whole.groups is None else np.unique(whole.groups[inside], return_inverse=True)[1]
    part = MemoryRows(
        rows.layout,
        replace(whole.take(inside), groups=groups),
        rows.n_classes,
        0 if groups is None else groups.max() + 1,
    )
    with recorded_warnings(silently=True):
        fresh._fit_to(Dataset(part, dataset.schema, None))
    return np.asarray(np.atleast_2d(fresh.coef_).any(axis=0))
