"""Tuning by cross-validation or a criterion, and nested cross-validation of the tuning itself.

`fit` and `compare` both come through here. All the methods are fitted to a training set in one task, so
that they share its moments and factorisations.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from betahat.core.arrays import Vector
from betahat.core.errors import InputError, NumericalError, Unforeseen
from betahat.core.path import Grid, Path, grid_size
from betahat.core.threads import checkpoint, parallel_map
from betahat.sample.folds import Round, Split, Subset
from betahat.sample.routes import Part, Sample
from betahat.tuning.curve import Curve
from betahat.tuning.metrics import Metric, undefined_metric
from betahat.tuning.scoring import Request, Score, score_in_one_pass, score_now

MOST_EXTENSIONS = 3
CROSS_VALIDATED = ("cv", "cv1se")


@dataclass(frozen=True)
class Method:
    """What tuning needs of an estimator."""

    rule: str | None  # None where there is nothing to choose
    grid: Callable[[Part], Grid]
    extend: Callable[[Part, Grid, int], Grid | None]  # a longer grid, if its best point calls for one
    prepare: Callable[[Sample, list[Subset | None], Grid], None]  # work that all the training sets share
    path: Callable[[Part, Grid], Path]
    criterion: Callable[[Part, Path], Curve]


@dataclass
class Tuning:
    """One method's progress, and in the end its result."""

    method: Method
    grid: Grid = field(default_factory=dict)
    path: Path | None = None  # on the whole sample
    curve: Curve | None = None
    scores: dict[Split, Score] = field(default_factory=dict)
    choices: dict[Subset, int] = field(default_factory=dict)  # the point chosen on each outer training set
    fold_shortfall: str = ""
    failure: InputError | NumericalError | None = None

    @property
    def choice(self) -> int:
        return self.curve.choice(self.method.rule or "", self.grid) if self.curve else 0

    @property
    def by_criterion(self) -> bool:
        return self.method.rule not in (None, *CROSS_VALIDATED)

    def start(self, whole: Part) -> None:
        self.grid = self.method.grid(whole)

    def attempt(self, step: Callable[..., object], *arguments: object) -> None:
        """A method that fails is set aside, and the others go on."""
        if self.failure is None:
            try:
                step(*arguments)
            except Unforeseen:
                raise
            except InputError as error:
                self.failure = error
            except (ArithmeticError, np.linalg.LinAlgError) as error:
                self.failure = error if isinstance(error, NumericalError) else NumericalError(error)
                self.failure.__cause__ = error.__cause__ if self.failure is error else error

    def validate(self, splits: Sequence[Split], metric: Metric, repeats: int = 1) -> Curve:
        """The cross-validated curve, which must be defined throughout, lest a failure pick the model."""
        curve = Curve.of_folds([self.scores[split] for split in splits], repeats)
        if not metric.by_row and np.isnan(curve.error).all():
            raise undefined_metric(metric)
        return curve.checked()

    def choose_for(self, train: Subset, splits: Sequence[Split], metric: Metric) -> None:
        self.choices[train] = self.validate(splits, metric).choice(self.method.rule or "", self.grid)

    def conclude(
        self, whole: Part, splits: Sequence[Split], metric: Metric, repeats: int, extend: bool
    ) -> None:
        """Draw the curve, and lengthen the grid if its best point calls for that."""
        if not self.by_criterion:
            self.curve = self.validate(splits, metric, repeats)
        assert self.curve is not None
        if extend and (longer := self.method.extend(whole, self.grid, self.curve.minimum())):
            self.grid, self.path = longer, None


def tune(
    methods: Sequence[Method], sample: Sample, rounds: list[Round], metrics: Sequence[Metric]
) -> list[Tuning]:
    """Each method's path and curve. The first metric is the one to minimise."""
    tunings = [Tuning(method) for method in methods]
    for tuning in tunings:
        tuning.attempt(tuning.start, sample.whole)
    splits = [split for each in rounds for split in each.splits]
    pending = tunings
    for attempt in range(MOST_EXTENSIONS + 1):
        evaluate(pending, sample, splits, metrics, "Cross-validation", whole=True)
        for tuning in pending:
            if tuning.method.rule is not None:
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
    choosing = [
        t for t in tunings if t.method.rule in CROSS_VALIDATED and grid_size(t.grid) > 1 and not t.failure
    ]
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
    deferred: Mapping[Subset | None, list[tuple[Tuning, Split, Request]]] = {train: [] for train in tests}

    def fit(tuning: Tuning, part: Part) -> None:
        path, train = tuning.method.path(part, tuning.grid), part.subset
        if not path.is_finite:
            raise NumericalError("some coefficients are not finite")
        curve = tuning.method.criterion(part, path).checked() if tuning.by_criterion else None
        if train is None:
            tuning.path, tuning.curve = path, curve
            return
        tuning.fold_shortfall = path.shortfall or tuning.fold_shortfall
        if curve:
            tuning.choices[train] = curve.minimum()
        for test in tests[train]:
            request = Request(path, test, metrics)
            if score := score_now(request, part):
                tuning.scores[Split(train, test)] = score
            else:
                deferred[train].append((tuning, Split(train, test), request))

    def fit_all(train: Subset | None) -> None:
        part = sample.whole if train is None else Part(sample, train)
        for tuning in tunings:
            checkpoint()
            tuning.attempt(fit, tuning, part)

    if tunings:
        parallel_map(fit_all, list(tests), task_cost(sample), label if splits else "")
    waiting = [entry for entries in deferred.values() for entry in entries]
    scores = score_in_one_pass([request for _, _, request in waiting], sample.rows)
    for (tuning, split, _), score in zip(waiting, scores, strict=True):
        tuning.scores[split] = score


def task_cost(sample: Sample) -> float:
    """Roughly the arithmetic of one fit, which decides whether threads pay."""
    rows = sample.rows
    on_rows = rows.in_memory and (rows.n_classes or sample.whole.precise is None)
    return 10.0 * rows.n_columns**3 + (4.0 * rows.n_rows * rows.n_columns if on_rows else 0.0)
