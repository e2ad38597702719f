"""Scoring paths on held-out rows: from their moments, from the rows in memory, or in one shared pass."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from betahat.core.arrays import Indices, Matrix, slices
from betahat.core.errors import InputError
from betahat.core.path import LinearPath, Path
from betahat.sample.folds import Subset
from betahat.sample.routes import Part
from betahat.sample.rows import Block, Rows, add_up
from betahat.tuning.metrics import SQUARED_ERROR, Metric

PREDICTIONS_AT_ONCE = 2**18


@dataclass(frozen=True)
class Score:
    """The mean of each metric (rows) at each point (columns), over rows of this total weight."""

    means: Matrix
    weight: float

    def __add__(self, other: "Score") -> "Score":
        weight = self.weight + other.weight
        return Score((self.weight * self.means + other.weight * other.means) / (weight or 1.0), weight)


@dataclass(frozen=True)
class Request:
    path: Path
    test: Subset | None
    metrics: Sequence[Metric]


def score_now(request: Request, train: Part) -> Score | None:
    """None where the rows must be read again: `score_in_one_pass` then serves many requests at once."""
    path, test = request.path, Part(train.sample, request.test)
    if (
        isinstance(path, LinearPath)
        and list(request.metrics) == [SQUARED_ERROR]
        and train.precise is not None
    ):
        summary = test.summary(train.precise)
        return Score(summary.squared_error(path.coef, path.intercept)[None] / summary.weight, summary.weight)
    return (
        _on_rows(request, train.rows.whole, test.indices, train.rows.n_classes)
        if train.rows.in_memory
        else None
    )


def score_in_one_pass(requests: Sequence[Request], rows: Rows) -> list[Score]:
    n_classes = rows.n_classes
    for metric in {metric for request in requests for metric in request.metrics if not metric.by_row}:
        raise InputError(f"The metric {metric.name!r} needs all the rows in memory. Choose another.")

    def score_block(block: Block) -> list[Score]:
        tests = {
            test: np.arange(len(block)) if test is None else test.among(block.members(test.cells))
            for test in {request.test for request in requests}
        }
        return [_on_rows(request, block, tests[request.test], n_classes) for request in requests]

    return rows.total(score_block) if requests else []


def score_new_rows(path: Path, block: Block, metrics: Sequence[Metric], n_classes: int) -> Score:
    """The score on rows that are no part of the path's sample."""
    return _on_rows(Request(path, None, metrics), block, np.arange(len(block)), n_classes, own=False)


def _on_rows(request: Request, block: Block, members: Indices, n_classes: int, own: bool = True) -> Score:
    path, metrics = request.path, request.metrics
    if not len(members):
        return Score(np.zeros((len(metrics), len(path))), 0.0)
    at_once = max(256, PREDICTIONS_AT_ONCE // (len(path) * max(1, n_classes)))

    def score(piece: slice) -> Score:
        rows = block.take(members[piece])
        predictions = path.predict_own(rows.X, block.start + members[piece]) if own else path.predict(rows.X)
        weight = float(rows.row_weights.sum())
        shares = rows.row_weights / weight
        return Score(np.array([metric.mean(rows.y[:, 0], predictions, shares) for metric in metrics]), weight)

    pieces = slices(len(members), at_once if all(metric.by_row for metric in metrics) else len(members))
    return add_up(map(score, pieces))  # type: ignore[no-any-return]
