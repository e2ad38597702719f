"""From the methods' nested errors to their order, their gaps and ties, and whether there is any signal."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from betahat.core.arrays import Indices, Matrix, Vector, ratio
from betahat.core.wording import number
from betahat.methods.base import Method
from betahat.sample.folds import Partition, Round
from betahat.sample.routes import Sample
from betahat.sample.rows import Rows
from betahat.tuning import search, ties
from betahat.tuning.curve import Curve
from betahat.tuning.metrics import AUC, ERROR_RATE, LOG_LOSS, SQUARED_ERROR, Metric, undefined_metric

LEAST_WIN = 0.01  # of the baseline's error


@dataclass(frozen=True)
class Ranking:
    table: "pd.DataFrame"
    by_metric: dict[Metric, "pd.DataFrame"]  # folds x methods. The first metric ranks
    weights: Vector  # of the folds
    held_out_ratio: float

    @property
    def best(self) -> str:
        return str(self.table.index[0])

    @property
    def metric(self) -> Metric:
        return next(iter(self.by_metric))

    def error(self, name: str | None = None) -> float:
        return float(self.table["error"][name or self.best])

    def stated(self, name: str | None = None) -> str:
        """A method's error in words: by default the best one's."""
        return stated(self.metric, self.error(name))

    def figure(self, name: str | None = None) -> str:
        """The number in those words."""
        return self.stated(name).rpartition(" ")[2]


def stated(metric: Metric, error: float) -> str:
    """In the units of the response, where there are any."""
    if metric is SQUARED_ERROR:
        return f"an RMSE of {number(np.sqrt(error), 3)}"
    if metric is AUC:
        return f"an AUC of {1 - error:.3f}"
    return f"{'an' if metric is ERROR_RATE else 'a'} {metric.description} of {number(error, 3)}"


def nested_tunings(
    methods: Mapping[str, Method],
    samples: Mapping[str, Sample],
    rounds: list[Round],
    metrics: Sequence[Metric],
) -> dict[str, search.Tuning]:
    """Those with the same sample go through the folds together."""
    tunings: dict[str, search.Tuning] = {}
    for sample in dict.fromkeys(samples.values()):
        names = [name for name in methods if samples[name] is sample]
        results = search.tune([methods[name] for name in names], sample, rounds, metrics)
        search.nest(results, sample, rounds, metrics[0])
        tunings |= zip(names, results, strict=True)
    return {name: tunings[name] for name in methods}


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
    errors, baseline, held_out = curves[0].error, names.index("baseline"), rounds[0].held_out_ratio
    if np.isnan(errors).all():
        raise undefined_metric(metrics[0])
    order = _order(errors, df)
    tied = ties.p_values_of_worse(scores[:, 0], weights, int(order[0]), held_out) > ties.LEVEL
    losses = scores[:, metrics.index(LOG_LOSS if rows.n_classes else SQUARED_ERROR)]
    if not tied[baseline] or _has_signal(losses, baseline, weights, rows, rounds):
        tied[order[order.tolist().index(baseline) :]] = False
    least = errors[order[0]]
    low, high = least * (ties.ratio_bounds(scores[:, 0], scores[:, 0, order[0]], weights, held_out) - 1)
    columns = {"error": errors, "std_error": curves[0].std_error, "df": df, "tied": tied}
    for metric, curve in zip(metrics, curves, strict=True):
        if metric in (AUC, ERROR_RATE) or (metric is LOG_LOSS and metric is not metrics[0]):
            columns[metric.name] = 1 - curve.error if metric is AUC else curve.error
    columns |= {"gap": errors - least, "gap_low": np.where(tied, np.minimum(low, 0.0), low), "gap_high": high}
    table = pd.DataFrame(columns, index=pd.Index(names, name="method")).iloc[order].copy()
    folds = pd.RangeIndex(len(splits), name="fold")
    by_metric = {
        m: pd.DataFrame(scores[:, i, order], folds, list(table.index)) for i, m in enumerate(metrics)
    }
    return Ranking(table, by_metric, weights, held_out)


def performance(ranking: Ranking, n_rows: float) -> "pd.DataFrame":
    """How good the best method is, in the usual terms, with 95% intervals and the baseline's figure."""
    found, weights, held_out = {}, ranking.weights, ranking.held_out_ratio
    for metric, errors in ranking.by_metric.items():
        pair = errors[[ranking.best, "baseline"]].to_numpy()
        means, margins = ties.mean_and_margin(pair, weights, held_out)
        (error, baseline), spread = means, np.exp(min(ratio(margins[0], means[0]), 50) * np.array([0, -1, 1]))
        if metric is SQUARED_ERROR:
            found["rmse"] = np.sqrt([*error * spread, baseline])
            high, low = 1 - ties.ratio_bounds(pair[:, :1], pair[:, 1], weights, held_out)[:, 0]
            found["r_squared"] = np.array([1 - ratio(error, baseline, 1.0), low, high, 0.0])
        elif metric in (ERROR_RATE, AUC) and not np.isnan(pair).all():
            name = "accuracy" if metric is ERROR_RATE else "auc"
            found[name] = np.append(_share_with_interval(1 - error, margins[0], n_rows), 1 - baseline)
        elif metric is ranking.metric:
            found[metric.name] = np.append(error * spread, baseline)
    return pd.DataFrame.from_dict(found, "index", columns=["estimate", "conf_low", "conf_high", "baseline"])


def _share_with_interval(share: float, margin: float, n_rows: float) -> Vector:
    """Wilson's, for as many independent rows as would give the folds' margin, and no more than there are."""
    share = float(np.clip(share, 0, 1))
    size = max(1.96**2 / n_rows, float(ratio(margin**2, share * (1 - share))))  # z squared over n
    half = np.sqrt(size * share * (1 - share) + size**2 / 4)
    return np.append(share, (share + size / 2 + np.array([-half, half])) / (1 + size))


def _order(errors: Vector, df: Vector) -> Indices:
    """By error. Where only rounding differs, the simpler goes first, and of those the last: the baseline."""
    rounded = [float(f"{error:.9e}") if error > 1e-24 * errors[-1] else 0.0 for error in errors]
    is_method = np.arange(len(errors)) < len(errors) - 1
    return np.asarray(np.lexsort((is_method, df.round(6), np.array(rounded))))


def _has_signal(losses: Matrix, baseline: int, weights: Vector, rows: Rows, rounds: Sequence[Round]) -> bool:
    """Splits that are no partition, as for a time series, say nothing of how many rows are independent.

    Then some method must beat the baseline in each of five folds or more, or the best by a steady factor.
    """
    if not isinstance(rounds[0], Partition):
        logs = np.log(np.maximum(losses, 1e-300))
        gains = logs[:, [baseline]] - logs
        gain, std_error, n_folds = ties.mean_and_error(gains[:, [(weights @ losses).argmin()]], weights, 0.0)
        always_wins = 0.5**n_folds < ties.LEVEL and (gains > LEAST_WIN).all(axis=0).any()
        return bool(always_wins or gain[0] > std_error[0] * stdtrit(max(n_folds - 1, 1), 1 - ties.LEVEL / 2))
    total = weights.sum() / len(rounds)
    n = 1 / rows.weight_total(lambda w: (w / total) ** 2) if rows.is_weighted else total  # Kish's
    sizes = weights / total * min(n, rows.n_groups or n)
    others = np.delete(losses, baseline, axis=1)
    evidence = ties.evidence_of_signal(others, losses[:, baseline], sizes, len(rounds), not rows.n_classes)
    return bool(evidence > -np.log(ties.LEVEL))
