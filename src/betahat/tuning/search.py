"""Tuning by cross-validation or a criterion, and nested cross-validation of the tuning itself.

`fit` and `compare` both come through here. All the methods are fitted to a training set in one task, so
that they share its moments and factorisations.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Protocol, TypeVar

import numpy as np

from betahat.core.arrays import Vector
from betahat.core.errors import InputError, NumericalError, Unforeseen
from betahat.core.path import Grid, Path, grid_size
from betahat.core.threads import checkpoint
from betahat.sample.folds import Round, Split, Subset
from betahat.sample.routes import Part, Sample
from betahat.tuning.curve import Curve
from betahat.tuning.metrics import Metric, undefined_metric
from betahat.tuning.scoring import Losses, Request, Score, fit_and_score

Result = TypeVar("Result")

MOST_EXTENSIONS = 3
CROSS_VALIDATED = ("cv", "cv1se")


class Tunable(Protocol):
    """What tuning needs of a method. `methods.base.Method` explains each."""

    def rule(self) -> str | None: ...
    def tuning_grid(self, part: Part) -> Grid: ...
    def extension(self, part: Part, grid: Grid, best: int) -> Grid | None: ...
    def prepare(self, sample: Sample, subsets: list[Subset | None], grid: Grid) -> None: ...
    def path(self, part: Part, grid: Grid) -> Path: ...
    def criterion(self, part: Part, path: Path) -> Curve: ...


@dataclass(eq=False)
class Tuning:
    """One method's progress, and in the end its result."""

    method: Tunable
    rule: str | None
    grid: Grid = field(default_factory=dict)
    path: Path | None = None  # on the whole sample
    curve: Curve | None = None
    scores: dict[Split, Score] = field(default_factory=dict)
    choices: dict[Subset, int] = field(default_factory=dict)  # the point chosen on each outer training set
    fold_shortfall: str = ""
    failure: InputError | NumericalError | None = None

    @property
    def choice(self) -> int:
        return self.curve.choice(self.rule or "", self.grid) if self.curve else 0

    @property
    def by_criterion(self) -> bool:
        return self.rule not in (None, *CROSS_VALIDATED)

    def start(self, whole: Part) -> None:
        self.grid = self.method.tuning_grid(whole)

    def fit(self, part: Part) -> Path:
        path = self.method.path(part, self.grid)
        if not path.is_finite:
            raise NumericalError("some coefficients are not finite")
        curve = self.method.criterion(part, path).checked() if self.by_criterion else None
        if part.subset is None:
            self.path, self.curve = path, curve
        else:
            self.fold_shortfall = path.shortfall or self.fold_shortfall
            self.choices |= {part.subset: curve.minimum()} if curve else {}
        return path

    def attempt(self, step: Callable[..., Result], *arguments: object) -> Result | None:
        """A method that fails is set aside, and the others go on."""
        if self.failure is None:
            try:
                return step(*arguments)
            except Unforeseen:
                raise
            except InputError as error:
                self.failure = error
            except (ArithmeticError, np.linalg.LinAlgError) as error:
                self.failure = error if isinstance(error, NumericalError) else NumericalError(error)
                self.failure.__cause__ = error.__cause__ if self.failure is error else error
        return None

    def validate(self, splits: Sequence[Split], metric: Metric, repeats: int = 1) -> Curve:
        """The cross-validated curve, which must be defined throughout, lest a failure pick the model."""
        curve = Curve.of_folds([self.scores[split] for split in splits], repeats)
        if not metric.by_row and np.isnan(curve.error).all():
            raise undefined_metric(metric)
        return curve.checked()

    def choose_for(self, train: Subset, splits: Sequence[Split], metric: Metric) -> None:
        self.choices[train] = self.validate(splits, metric).choice(self.rule or "", self.grid)

    def conclude(
        self, whole: Part, splits: Sequence[Split], metric: Metric, repeats: int, extend: bool
    ) -> None:
        """Draw the curve, and lengthen the grid if its best point calls for that."""
        if not self.by_criterion:
            self.curve = self.validate(splits, metric, repeats)
        assert self.curve is not None
        if extend and (longer := self.method.extension(whole, self.grid, self.curve.minimum())):
            self.grid, self.path = longer, None


def tune(
    methods: Sequence[Tunable], sample: Sample, rounds: list[Round], metrics: Sequence[Metric]
) -> list[Tuning]:
    """Each method's path and curve. The first metric is the one to minimise."""
    tunings = [Tuning(method, method.rule()) for method in methods]
    for tuning in tunings:
        tuning.attempt(tuning.start, sample.whole)
    splits = [split for each in rounds for split in each.splits]
    pending = tunings
    for attempt in range(MOST_EXTENSIONS + 1):
        evaluate(pending, sample, splits, metrics, "Cross-validation", whole=True)
        for tuning in pending:
            if tuning.rule is not None:
                extend = attempt < MOST_EXTENSIONS
                tuning.attempt(tuning.conclude, sample.whole, splits, metrics[0], len(rounds), extend)
        if not (pending := [tuning for tuning in pending if tuning.path is None and not tuning.failure]):
            break
    return tunings


def nest(tunings: Sequence[Tuning], sample: Sample, rounds: list[Round], metric: Metric) -> None:
    """Choose a point for each outer training set from its own rows alone.

    The inner folds are the other outer folds, so the fit without folds i and j serves both orders.
    """
    inner = {split.train: each.inner(i) for each in rounds for i, split in enumerate(each.splits)}
    choosing = [t for t in tunings if t.rule in CROSS_VALIDATED and grid_size(t.grid) > 1 and not t.failure]
    outer = {split for each in rounds for split in each.splits}
    splits = [split for splits in inner.values() for split in splits if split not in outer]
    evaluate(choosing, sample, list(dict.fromkeys(splits)), [metric], "Nested cross-validation")
    for tuning in choosing:
        for train, splits in inner.items():
            tuning.attempt(tuning.choose_for, train, splits, metric)


def nested_scores(tuning: Tuning, splits: Sequence[Split]) -> Vector:
    """Each metric (columns) on each outer fold (rows), at the point chosen without that fold."""
    return np.array([tuning.scores[split].means[:, tuning.choices.get(split.train, 0)] for split in splits])


def evaluate(
    tunings: Sequence[Tuning],
    sample: Sample,
    splits: Sequence[Split],
    metrics: Sequence[Metric],
    label: str,
    whole: bool = False,
) -> None:
    """Fit every training set once, and record its score on each of its held-out sets."""
    tests: dict[Subset | None, list[Subset]] = defaultdict(list, {None: []} if whole else {})
    for split in splits:
        tests[split.train].append(split.test)
    for tuning in tunings:
        tuning.attempt(tuning.method.prepare, sample, list(tests), tuning.grid)
    for cells in {split.train.cells for split in splits}:
        sample.prefetch(cells)
    losses = Losses(*metrics)

    def fit_all(train: Subset | None) -> Iterator[tuple[tuple[Tuning, Split], Request[Score]]]:
        part = sample.whole if train is None else Part(sample, train)
        for tuning in tunings:
            checkpoint()
            if (path := tuning.attempt(tuning.fit, part)) is not None and train is not None:
                for test in tests[train]:
                    yield (tuning, Split(train, test)), Request(path, test, losses)

    scores = fit_and_score(sample, list(tests) if tunings else [], fit_all, label if splits else "")
    for (tuning, split), score in scores.items():
        tuning.scores[split] = score
