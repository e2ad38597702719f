"""Predictions for rows that a model did not see: a test set, or the held-out folds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from betahat.core.arrays import Matrix
from betahat.core.errors import InputError, Unforeseen, counted, warn
from betahat.core.path import Path, grid_at
from betahat.data.encoding.filling import Novelties
from betahat.data.encoding.schema import Schema
from betahat.data.new_rows import labelled_blocks
from betahat.data.table import Given
from betahat.sample.folds import Split
from betahat.sample.routes import Part, Sample
from betahat.sample.rows import Block, add_up
from betahat.tuning.metrics import Metric
from betahat.tuning.scoring import Losses, Request, Score, Scorer, fit_and_score
from betahat.tuning.search import Tuning

Result = TypeVar("Result")

N_BINS, WIDEST_LOG_ODDS = 480, 12.0
LOG_ODDS = (2 * (np.arange(N_BINS) - 0.5) / (N_BINS - 1) - 1) * WIDEST_LOG_ODDS  # where each bin begins


@dataclass(frozen=True)
class HeldOutClasses:
    """Counts that merge across chunks, and hold no row."""

    confusion: Matrix  # true class x predicted class
    # Classes x 3 x bins of the log odds of that class: the weight of its own rows, the weight of all rows,
    # and their total probability.
    histograms: Matrix

    def __add__(self, other: "HeldOutClasses") -> "HeldOutClasses":
        return HeldOutClasses(self.confusion + other.confusion, self.histograms + other.histograms)


class ClassCounter(Scorer[HeldOutClasses]):
    def of_predictions(self, rows: Block, predictions: Matrix) -> HeldOutClasses:
        logs, weights, n_classes = predictions[:, 0], rows.row_weights, predictions.shape[2]
        confusion, histograms = np.zeros((n_classes, n_classes)), np.zeros((n_classes, 3, N_BINS))
        np.add.at(confusion, (rows.classes, logs.argmax(axis=1)), weights)
        shares = np.exp(logs)
        odds = np.clip(logs - np.log(np.maximum(1 - shares, 1e-300)), -WIDEST_LOG_ODDS, WIDEST_LOG_ODDS)
        bins = ((odds / WIDEST_LOG_ODDS + 1) / 2 * (N_BINS - 1)).round().astype(np.intp)
        for k in range(n_classes):
            values = (rows.classes == k, 1.0, shares[:, k])
            histograms[k] = [np.bincount(bins[:, k], weights * value, N_BINS) for value in values]
        return HeldOutClasses(confusion, histograms)


class Predictions(Scorer[tuple[Matrix, ...]]):
    """The response and its prediction, in every so many rows."""

    def __init__(self, step: int) -> None:
        self.step = step

    def of_predictions(self, rows: Block, predictions: Matrix) -> tuple[Matrix, ...]:
        return (np.column_stack([rows.y, predictions])[:: self.step].copy(),)


def held_out(tuning: Tuning, sample: Sample, splits: Sequence[Split], scorer: Scorer[Result]) -> Result:
    """Each fold is predicted by the model that was tuned without it."""

    def fit(split: Split) -> list[tuple[Split, Request[Result]]]:
        point = tuning.choices.get(split.train, 0)
        path = tuning.method.path(Part(sample, split.train), grid_at(tuning.grid, slice(point, point + 1)))
        return [(split, Request(path, split.test, scorer))]

    total: Result = add_up(fit_and_score(sample, splits, fit).values())
    return total


def test_scores(
    chosen: Mapping[str, Path],
    schema: Schema,
    test: Given,
    metrics: Sequence[Metric],
    complete: Sequence[str],
) -> tuple[dict[str, Score], int]:
    """Each model's score on the test rows, and their number. `test` is a table, or a pair (X, y)."""
    X, y = test if isinstance(test, tuple | list) and len(test) == 2 else (test, None)
    paths, n_classes = list(chosen.values()), len(schema.classes)

    def score(block: Block, n_incomplete: int, novelties: Novelties) -> list[object]:
        losses, members = Losses(*metrics), np.arange(len(block))
        nothing = Score(np.zeros((len(metrics), 1)), 0.0)
        scores = (
            losses.of_rows(path, block, members, n_classes, False) if len(block) else nothing
            for path in paths
        )
        return [len(block), n_incomplete, novelties, *scores]

    try:
        n_rows, n_incomplete, novelties, *scores = add_up(
            labelled_blocks(schema, X, y, None, "the comparison", score, complete=complete)
        )
    except InputError as error:
        raise (Unforeseen if isinstance(error, Unforeseen) else InputError)(
            f"In the test rows: {error}"
        ) from error
    if not n_rows:
        raise InputError("No test row is complete. Rows without a response can be predicted, but not scored.")
    if n_incomplete:
        warn(f"Dropped {counted(n_incomplete, 'test row')} with missing values; {n_rows:,} remain.")
    for notice in novelties.notices(fills=True):
        warn(f"In the test rows: {notice}")
    return dict(zip(chosen, scores, strict=True)), n_rows
