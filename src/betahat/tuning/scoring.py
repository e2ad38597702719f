"""The one loop that fits training sets and scores held-out rows.

A score comes from those rows' moments, or from the rows in memory, or else from one pass that serves all.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from betahat.core.arrays import Indices, Matrix, slices
from betahat.core.coded import Coded
from betahat.core.errors import InputError
from betahat.core.path import LinearPath, Path
from betahat.core.threads import parallel_map
from betahat.sample.folds import Subset
from betahat.sample.routes import Part, Sample
from betahat.sample.rows import Block, add_up
from betahat.tuning.metrics import SQUARED_ERROR, Metric

Result = TypeVar("Result")
Item = TypeVar("Item")
Key = TypeVar("Key", bound=Hashable)

PREDICTIONS_AT_ONCE = 2**18


class Scorer(ABC, Generic[Result]):
    """Its results for different rows add up."""

    whole_sets = ""  # the name of what needs all the held-out rows at once, if anything does

    def of_moments(self, path: Path, test: Part) -> Result | None:
        """None where only the rows will do."""
        return None

    @abstractmethod
    def of_predictions(self, rows: Block, predictions: Matrix) -> Result: ...

    def take(self, block: Block, members: Indices) -> Block:
        return block.take(members)

    def of_rows(
        self, path: Path, block: Block, members: Indices, n_classes: int, are_own: bool = True
    ) -> Result:
        """For at least one of a block's rows. `are_own` says that they belong to the path's sample."""

        def score(piece: slice) -> Result:
            rows, numbers = self.take(block, members[piece]), block.start + members[piece]
            X = rows.X.toarray() if expands else rows.X
            own = path.offset_by(rows.offsets)
            return self.of_predictions(rows, own.predict_own(X, numbers) if are_own else own.predict(X))

        expands = isinstance(block.X, Coded) and not path.takes_codes
        at_once = max(
            256, PREDICTIONS_AT_ONCE // max(len(path) * max(1, n_classes), expands * block.X.shape[1])
        )
        total: Result = add_up(map(score, slices(len(members), len(members) if self.whole_sets else at_once)))
        return total


@dataclass(frozen=True)
class Score:
    """The mean of each metric (rows) at each point (columns), over rows of this total weight."""

    means: Matrix
    weight: float

    def __add__(self, other: "Score") -> "Score":
        weight = self.weight + other.weight
        return Score((self.weight * self.means + other.weight * other.means) / (weight or 1.0), weight)


class Losses(Scorer[Score]):
    def __init__(self, *metrics: Metric) -> None:
        self.metrics = metrics
        self.whole_sets = next((metric.name for metric in metrics if not metric.by_row), "")

    def of_moments(self, path: Path, test: Part) -> Score | None:
        if not isinstance(path, LinearPath) or path.precise is None or self.metrics != (SQUARED_ERROR,):
            return None
        summary = test.summary(path.precise)
        return Score(summary.squared_error(path.coef, path.intercept)[None] / summary.weight, summary.weight)

    def of_predictions(self, rows: Block, predictions: Matrix) -> Score:
        weight = float(rows.row_weights.sum())
        y, shares = rows.y[:, 0], rows.row_weights / weight
        return Score(np.array([metric.mean(y, predictions, shares) for metric in self.metrics]), weight)


@dataclass(frozen=True)
class Request(Generic[Result]):
    path: Path
    test: Subset | None  # None for all the rows
    scorer: Scorer[Result]


def fit_and_score(
    sample: Sample,
    items: Sequence[Item],
    fit: Callable[[Item], Iterable[tuple[Key, Request[Result]]]],
    label: str = "",
) -> dict[Key, Result]:
    """`fit` takes each item, such as a training set, on some thread, and says what is to be scored."""
    rows = sample.rows

    def at_once(request: Request[Result]) -> Result | Request[Result]:
        test = Part(sample, request.test)
        if (score := request.scorer.of_moments(request.path, test)) is not None:
            return score
        if rows.in_memory:
            return request.scorer.of_rows(request.path, rows.whole, test.indices, rows.n_classes)
        return request

    found = parallel_map(
        lambda item: [(key, at_once(r)) for key, r in fit(item)], items, task_cost(sample), label
    )
    scores = {key: score for of_item in found for key, score in of_item}
    later = iter(_in_one_pass([score for score in scores.values() if isinstance(score, Request)], sample))
    return {key: next(later) if isinstance(score, Request) else score for key, score in scores.items()}


def training_score(path: Path, part: Part, metric: Metric) -> Score:
    """On the rows that it was fitted to."""
    return fit_and_score(part.sample, [0], lambda key: [(key, Request(path, part.subset, Losses(metric)))])[0]


def _in_one_pass(requests: Sequence[Request[Result]], sample: Sample) -> list[Result]:
    n_classes = sample.rows.n_classes
    for name in filter(None, (request.scorer.whole_sets for request in requests)):
        raise InputError(f"The metric {name!r} needs all the rows in memory. Choose another.")

    def score(block: Block) -> list[Result | None]:
        tests = {
            test: np.arange(len(block)) if test is None else test.among(block.members(test.cells))
            for test in {request.test for request in requests}
        }
        return [
            r.scorer.of_rows(r.path, block, tests[r.test], n_classes) if len(tests[r.test]) else None
            for r in requests
        ]

    return sample.rows.reduce(lambda blocks: _merged(map(score, blocks)), _merged) if requests else []


def _merged(runs: Iterable[Sequence[Result | None]]) -> list[Result]:
    """None stands for no rows."""
    by_request = ([score for score in scores if score is not None] for scores in zip(*runs, strict=True))
    return [add_up(scores or [None]) for scores in by_request]


def task_cost(sample: Sample) -> float:
    """Roughly the arithmetic of one fit, which decides whether threads pay."""
    rows = sample.rows
    on_rows = rows.in_memory and (rows.n_classes or not sample.is_summarised)
    return 10.0 * rows.n_columns**3 + (4.0 * rows.n_rows * rows.n_columns if on_rows else 0.0)
