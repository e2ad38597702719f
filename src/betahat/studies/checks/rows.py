"""Rows that mislead a comparison: copies, and a wild one."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from betahat.core.arrays import Indices, Mask, Matrix, Vector, dense, ratio
from betahat.data.table import Times, is_text
from betahat.sample.rows import Block
from betahat.studies.checks.probe import Probe
from betahat.studies.contest import Contest
from betahat.studies.held_out import held_out
from betahat.tuning.metrics import SQUARED_ERROR, Metric
from betahat.tuning.scoring import Scorer

LEAST_COPIES, LEAST_SHARE_COPIED, OVER_CHANCE = 5, 0.05, 5
DECIDING_SHARE = 0.2  # of a method's whole loss
WILD, MOST_LIKE = 0.5, 0.01  # how far beyond the other rows, as a share of their range; and of the rows


def copies(probe: Probe) -> Indices | None:
    """The rows that repeat an earlier one, if they are far more than columns of few values would explain."""
    rng = np.random.default_rng(0)
    multipliers = rng.standard_normal(probe.X.shape[1])
    predictors = pd.factorize(np.einsum("ij,j->i", probe.standard, multipliers).round(11))[0]
    responses = pd.factorize(probe.y)[0]
    repeats = pd.Index(predictors * probe.n_rows + responses).duplicated()
    if repeats.sum() < max(LEAST_COPIES, LEAST_SHARE_COPIED * probe.n_rows):
        return None
    # Rows may match by chance if their predictors do so often with other responses, or would when shuffled.
    near = pd.Index(predictors).duplicated().sum() - repeats.sum()
    by_chance = (
        pd.Index((rng.permuted(probe.standard, axis=0) @ multipliers + responses).round(11))
        .duplicated()
        .sum()
    )
    return repeats.nonzero()[0] if repeats.sum() > OVER_CHANCE * max(near, by_chance) else None


@dataclass(frozen=True)
class Outlier:
    label: object
    column: str | None  # None for the response
    value: float
    usual: tuple[float, float]  # the range of the other rows
    method: str
    share: float  # of that method's held-out loss
    tame: Mask  # the excerpt's rows, but for it and any as wild
    n_like: int


@dataclass(frozen=True)
class _WorstRow:
    loss: float
    label: object
    values: Vector  # the encoded columns and the response

    def __add__(self, other: "_WorstRow") -> "_WorstRow":
        return self if self.loss >= other.loss else other


class _WorstRowScorer(Scorer[_WorstRow]):
    def __init__(self, metric: Metric) -> None:
        self.metric = metric

    def take(self, block: Block, members: Indices) -> Block:
        return replace(
            block.take(members),
            labels=block.start + members if block.labels is None else block.labels[members],
        )

    def of_predictions(self, rows: Block, predictions: Matrix) -> _WorstRow:
        losses = self.metric.of_rows(rows.y[:, 0], predictions)[:, 0] * rows.row_weights
        row = int(losses.argmax())
        return _WorstRow(losses[row], rows.label(row), np.append(dense(rows.X[np.array([row])]), rows.y[row]))


def outlier(probe: Probe, contest: Contest) -> Outlier | None:
    """The row with a wild value that makes most of some method's loss. The folds show where to look."""
    ranking, samples, splits = contest.ranking, contest.samples, contest.rounds[0].splits
    metric = ranking.metric if ranking.metric.by_row else list(ranking.by_metric)[1]
    names, weights = contest.own_methods, ranking.weights[: len(splits)]
    errors = ranking.by_metric[metric].to_numpy()[: len(splits), ranking.table.index.get_indexer(names)]
    totals = weights @ errors
    excess = ratio((errors - np.median(errors, axis=0)) * weights[:, None], totals)
    fold, place = np.unravel_index(excess.argmax(), excess.shape)
    if excess[fold, place] < DECIDING_SHARE:
        return None
    name = names[place]
    worst = held_out(contest.tunings[name], samples[name], [splits[fold]], _WorstRowScorer(metric))
    if (share := worst.loss / totals[place]) < DECIDING_SHARE:
        return None
    others = probe.other_than(worst.label)
    places = {column: j for j, column in enumerate(samples[name].rows.layout.names)}
    suspects: dict[str | None, tuple[float, Vector]] = {
        each: (worst.values[places[each]], np.asarray(column, dtype=np.float64))
        for each, column in probe.columns.items()
        if each in places and not is_text(column) and not isinstance(column, Times)
    }
    suspects |= {None: (worst.values[-1], probe.y)} if SQUARED_ERROR in ranking.by_metric else {}
    found = []
    for column, (value, values) in suspects.items():
        middle = np.nanmedian(values)
        like = others & (np.abs(values - middle) > abs(value - middle) / 4)  # they would mask each other
        like &= like.sum() <= max(1, MOST_LIKE * len(values))
        if len(rest := np.unique(values[(tame := others & ~like) & ~np.isnan(values)])) > 2:
            beyond = max(rest[0] - value, value - rest[-1]) / (rest[-1] - rest[0])
            found.append(
                (
                    beyond,
                    Outlier(worst.label, column, value, (rest[0], rest[-1]), name, share, tame, like.sum()),
                )
            )
    beyond, row = max(found, key=lambda pair: pair[0], default=(0.0, None))
    return row if beyond >= WILD else None
