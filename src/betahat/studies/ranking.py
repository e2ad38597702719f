"""From the methods' nested errors to their order, their ties, and whether there is any signal."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from betahat.core.arrays import Indices, Matrix, Vector
from betahat.sample.folds import Partition, Round
from betahat.sample.rows import Rows
from betahat.tuning import search, ties
from betahat.tuning.curve import Curve
from betahat.tuning.metrics import AUC, ERROR_RATE, LOG_LOSS, SQUARED_ERROR, Metric, undefined_metric


@dataclass(frozen=True)
class Ranking:
    table: "pd.DataFrame"
    fold_errors: "pd.DataFrame"


def rank(
    tunings: Mapping[str, search.Tuning],
    df: Vector,
    rows: Rows,
    rounds: Sequence[Round],
    metrics: Sequence[Metric],
) -> Ranking:
    """By the first metric. The others include the one that is a likelihood."""
    names, splits = list(tunings), [split for each in rounds for split in each.splits]
    weights = np.array([tunings["baseline"].scores[split].weight for split in splits])
    scores = np.stack([search.nested_scores(tuning, splits) for tuning in tunings.values()], axis=-1)
    curves = [Curve.of_errors(scores[:, i], weights, len(rounds)) for i in range(len(metrics))]
    errors, baseline = curves[0].error, names.index("baseline")
    if np.isnan(errors).all():
        raise undefined_metric(metrics[0])
    order = _order(errors, df)
    tied = ties.p_values_of_worse(scores[:, 0], weights, int(order[0]), rounds[0].held_out_ratio) > ties.LEVEL
    losses = scores[:, metrics.index(LOG_LOSS if rows.n_classes else SQUARED_ERROR)]
    if not tied[baseline] or _has_signal(losses, baseline, weights, rows, rounds):
        tied[order[order.tolist().index(baseline) :]] = False
    columns = {"error": errors, "std_error": curves[0].std_error, "df": df, "tied": tied}
    for metric, curve in zip(metrics, curves, strict=True):
        if metric in (AUC, ERROR_RATE) or (metric is LOG_LOSS and metric is not metrics[0]):
            columns[metric.name] = 1 - curve.error if metric is AUC else curve.error
    table = pd.DataFrame(columns, index=pd.Index(names, name="method")).iloc[order].copy()
    return Ranking(table, pd.DataFrame(scores[:, 0], columns=names)[table.index].rename_axis("fold"))


def _order(errors: Vector, df: Vector) -> Indices:
    """By error. Where only rounding differs, the simpler goes first, and of those the last: the baseline."""
    rounded = [float(f"{error:.9e}") if error > 1e-24 * errors.max() else 0.0 for error in errors]
    is_method = np.arange(len(errors)) < len(errors) - 1
    return np.asarray(np.lexsort((is_method, df.round(6), np.array(rounded))))


def _has_signal(losses: Matrix, baseline: int, weights: Vector, rows: Rows, rounds: Sequence[Round]) -> bool:
    """Splits that are no partition, as for a time series, say nothing of how many rows are independent."""
    if not isinstance(rounds[0], Partition):
        return False
    total = weights.sum() / len(rounds)
    n = 1 / rows.weight_total(lambda w: (w / total) ** 2) if rows.is_weighted else total  # Kish's
    sizes = weights / total * min(n, rows.n_groups or n)
    others = np.delete(losses, baseline, axis=1)
    evidence = ties.evidence_of_signal(others, losses[:, baseline], sizes, len(rounds), not rows.n_classes)
    return bool(evidence > -np.log(ties.LEVEL))
