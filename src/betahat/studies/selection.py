"""What can validly be said after a method has chosen its own terms.

The usual p-values cannot: the terms were chosen for looking significant. Both remedies here keep the
rows that choose apart from the rows that judge, or show how much the choice moves.
"""

from dataclasses import replace
from numbers import Integral

import numpy as np
import pandas as pd

from betahat.core.arrays import Mask, dense
from betahat.core.errors import InputError, recorded_warnings
from betahat.core.threads import parallel_map
from betahat.data.dataset import Dataset, prepare
from betahat.data.table import Given
from betahat.methods.candidate import Candidate
from betahat.methods.classification.logistic import LogisticMethod
from betahat.methods.inferential import InferenceFit
from betahat.methods.regression.ols import OLSMethod
from betahat.sample.rows import MemoryRows
from betahat.tuning.splits import Folds, Seed


def frequency(candidate: Candidate, dataset: Dataset, n_resamples: int, random_state: Seed) -> "pd.Series":
    """Of each term, among the fits to random halves of the rows."""
    layout = dataset.rows.layout

    def chosen_terms(rng: np.random.Generator) -> Mask:
        columns = _chosen_columns(candidate, dataset, _random_share(dataset, 0.5, rng))
        return np.bincount(layout.term_of_column, columns) > 0

    generators = np.random.default_rng(random_state).spawn(n_resamples)
    chosen = parallel_map(chosen_terms, generators, dataset.rows.n_rows * layout.n_columns, "Resampling")
    shares = pd.Series(np.mean(chosen, axis=0), pd.Index(layout.term_names, name="term"), name="frequency")
    return shares.sort_values(ascending=False, kind="stable")


def fit_after_split(candidate: Candidate, dataset: Dataset, share: float, random_state: Seed) -> InferenceFit:
    """Of the columns that a share of the rows choose, to the other rows."""
    choosing = _random_share(dataset, share, np.random.default_rng(random_state))
    columns = _chosen_columns(candidate, dataset, choosing).nonzero()[0]
    whole, layout, classes = dataset.rows.whole, dataset.rows.layout, dataset.schema.classes
    rest = whole.take(~choosing)
    table = pd.DataFrame(dense(rest.X[:, columns]), columns=[layout.names[j] for j in columns.tolist()])
    order = [classes[place] for place in dataset.schema.class_order]
    y = (
        pd.Categorical.from_codes(rest.classes, classes).reorder_categories(order)
        if classes
        else rest.y[:, 0]
    )
    judge = (LogisticMethod if classes else OLSMethod)(
        fit_intercept=layout.intercept, covariance=None if whole.groups is None else "cluster"
    )
    fit = Candidate(judge).fit(
        table, y, rest.weights, None if whole.groups is None else whole.groups[~choosing]
    )
    assert isinstance(fit, InferenceFit)
    return fit


def splittable(candidate: Candidate, X: Given, y: Given, weights: Given, groups: Given) -> Dataset:
    dataset, cv = (
        prepare(X, y, weights, groups, candidate.specification()),
        getattr(candidate.method, "cv", 0),
    )
    if len(dataset.rows.whole) < 4 or dataset.rows.n_groups in (1, 2, 3):
        raise InputError("Splitting the data needs at least 4 rows, and as many groups if there are any.")
    if not isinstance(cv, Integral | Folds) and not hasattr(cv, "get_n_splits"):
        raise InputError(
            "cv lists rows of the whole sample, which a part of it cannot use. Give a number of folds."
        )
    dataset.warn_of_dropped_rows()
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


def _chosen_columns(candidate: Candidate, dataset: Dataset, inside: Mask) -> Mask:
    whole, rows = dataset.rows.whole, dataset.rows
    groups = None if whole.groups is None else np.unique(whole.groups[inside], return_inverse=True)[1]
    n_groups = 0 if groups is None else groups.max() + 1
    part = MemoryRows(rows.layout, replace(whole.take(inside), groups=groups), rows.n_classes, n_groups)
    with recorded_warnings(silently=True):
        used = candidate.fit_to(Dataset(part, dataset.schema, None)).used_columns
    assert used is not None
    return used
