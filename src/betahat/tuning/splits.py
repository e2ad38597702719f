"""From the `cv` parameter to rounds of cross-validation."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Protocol, TypeAlias

import numpy as np

from betahat.core.arrays import Indices, Mask, Vector
from betahat.core.errors import InputError, counted, warn
from betahat.sample.folds import (
    RUN,
    Cells,
    Forward,
    GroupCells,
    ListedCells,
    ListedSplits,
    Partition,
    Round,
    ShuffledCells,
    TimeCells,
    times_of,
)
from betahat.sample.rows import Block, Rows

Pair = tuple[Indices, Indices]

FIRST_SHARE = 0.25  # of the rows, which forward folds only train on
TIMES_SAMPLED = 100_000


@dataclass(frozen=True)
class Folds:
    """Shuffled folds, drawn several times over: a value for `cv`.

    They are stratified for classes, and keep groups together where `groups` is given. `cv=10` is short
    for `cv=Folds(10)`.
    """

    n_folds: int = 10
    repeats: int = 1


class Splitter(Protocol):
    def split(self, *data: object) -> Iterable[Pair]: ...


Splitting: TypeAlias = int | Folds | Splitter | Iterable[Sequence[object]]
Seed: TypeAlias = int | np.random.Generator | np.random.RandomState | None


def make_rounds(cv: Splitting, rows: Rows, random_state: Seed, kept: Mask | None = None) -> list[Round]:
    """`kept` marks the user's rows that are in use: explicit splits number the rows as the user does."""
    if rows.count_up_to(2) < 2:
        raise InputError(
            "Cross-validation needs at least 2 rows, and there is 1 sample. Fix the tuning value."
        )
    if isinstance(cv, Integral):
        cv = Folds(int(cv))
    if isinstance(cv, Folds):
        return _random_rounds(cv, rows, random_state)
    if hasattr(cv, "split") and not isinstance(cv, str):
        if hasattr(cv, "test_fold"):
            return _listed_rounds(_renumbered(cv.split(), rows, kept), rows)
        y, groups = _strata(rows)
        return _listed_rounds(_renumbered(cv.split(np.empty((rows.n_rows, 0)), y, groups), rows, None), rows)
    if isinstance(cv, Iterable) and not isinstance(cv, str):
        return _listed_rounds(_renumbered(cv, rows, kept), rows)
    raise InputError(f"cv must be a number of folds, a splitter or a list of (train, test) rows, not {cv!r}.")


def _strata(rows: Rows) -> tuple[Vector, Indices | None]:
    """The response and the groups, by which a splitter may divide the rows."""
    parts = (
        [rows.whole]
        if rows.in_memory
        else rows.collect(lambda b: Block(None, b.y.copy(), groups=b.groups), coded=True)
    )
    groups = [part.groups for part in parts if part.groups is not None]
    return np.concatenate([part.y[:, 0] for part in parts]), np.concatenate(groups) if groups else None


def partition_of(rounds: list[Round]) -> Cells | None:
    """Cells that hold every row once, if the rounds have them."""
    return rounds[0].cells if rounds and isinstance(rounds[0], Partition | Forward) else None


def forward_round(n_folds: int, rows: Rows) -> Forward:
    """Periods of about equal numbers of rows. Rows of one time stay together, so there may be fewer."""
    if n_folds < 2:
        raise InputError(f"cv needs at least 2 folds, not {n_folds}.")
    step = -(-rows.n_rows // TIMES_SAMPLED)
    times = np.concatenate(
        rows.collect(lambda block: times_of(block)[-block.start % step :: step].copy(), coded=True)
    )
    if len(distinct := np.unique(known := times[~np.isnan(times)])) < 3:
        raise InputError(f"Forward folds need at least 3 different times, and there are {len(distinct)}.")
    ends = np.append(FIRST_SHARE * 0.6, np.linspace(FIRST_SHARE, 1, n_folds + 1)[:-1])
    places = distinct.searchsorted(
        np.sort(known)[np.maximum((ends * len(known)).round().astype(np.intp) - 1, 0)]
    )
    places = np.clip(places, 1, len(distinct) - 2)
    places[0] = min(places[0], places[1] - 1)
    cuts = distinct[np.unique(places)]
    return Forward(TimeCells(cuts), (np.bincount(cuts.searchsorted(known)) / len(known)).tolist())


def _random_rounds(folds: Folds, rows: Rows, random_state: Seed) -> list[Round]:
    if folds.n_folds < 2 or folds.repeats < 1:
        raise InputError(f"cv needs at least 2 folds and 1 repeat, not {folds.n_folds} and {folds.repeats}.")
    unit, available = ("group", rows.n_groups) if rows.n_groups else ("row", rows.count_up_to(folds.n_folds))
    if available < 2:
        raise InputError("Every row is in the same group, so none can be held out. Check `groups`.")
    if available < folds.n_folds:
        warn(
            f"There are only {counted(available, unit)}, so there are {available} folds, not {folds.n_folds}."
        )
    n_folds = min(available, folds.n_folds)
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31)
    rng = np.random.default_rng(random_state)
    sizes = rows.class_counts.tolist() if rows.n_classes else [rows.count_up_to(RUN)]
    return [
        Partition(
            GroupCells(rows.n_groups, n_folds, rng) if rows.n_groups else ShuffledCells(sizes, n_folds, rng),
            rows,
        )
        for _ in range(folds.repeats)
    ]


def _renumbered(pairs: Iterable[Sequence[object]], rows: Rows, kept: Mask | None) -> list[Pair]:
    numbers = np.arange(rows.n_rows) if kept is None else np.where(kept, kept.cumsum() - 1, -1)
    try:
        chosen = [
            (numbers[_places(train, rows, kept)], numbers[_places(test, rows, kept)]) for train, test in pairs
        ]
    except (IndexError, TypeError) as error:
        raise InputError(f"Each split in cv must be a pair of lists of row numbers: {error}.") from None
    usable = [(train[train >= 0], test[test >= 0]) for train, test in chosen]
    usable = [(train, test) for train, test in usable if len(train) and len(test)]
    if not usable:
        raise InputError("cv has no split with both training and held-out rows. A generator works only once.")
    if any(np.isin(test, train).any() for train, test in usable):
        warn("A split in cv holds out rows that it also trains on, so its errors are too low.")
    if rows.n_groups and (groups := _strata(rows)[1]) is not None:
        for train, test in usable:
            if np.isin(groups[test], groups[train]).any():
                raise InputError(
                    "A split in cv has rows of one group on both sides. Give a number of folds, or a "
                    "splitter that keeps groups whole, such as GroupKFold."
                )
    return usable


def _places(given: object, rows: Rows, kept: Mask | None) -> Indices:
    """A pandas index, or a series of truth values, is about labels. Those must be the rows' numbers."""
    places, labels = np.asarray(given), rows.whole.labels if rows.in_memory else None
    is_series = hasattr(given, "iloc") and places.dtype == bool
    if labels is not None and (is_series or hasattr(given, "get_indexer")):
        numbers = np.arange(rows.n_rows) if kept is None else kept.nonzero()[0]
        if not np.array_equal(
            np.asarray(getattr(given, "index", ()))[numbers] if is_series else numbers, labels
        ):
            raise InputError("The splits in cv are positions, and these are labels. Use index.get_indexer.")
    return places


def _listed_rounds(pairs: list[Pair], rows: Rows) -> list[Round]:
    """Consecutive splits that hold out every row once are a partition, which one pass serves."""
    rounds: list[Round] = []
    tests: list[Indices] = []
    held_out = np.zeros(rows.n_rows, dtype=np.intp)
    for train, test in pairs:
        if not (np.bincount(np.append(train, test), minlength=rows.n_rows) == 1).all():
            return [ListedSplits(pairs)]
        tests.append(test)
        held_out[test] += 1
        if (held_out == 1).all():
            rounds.append(Partition(ListedCells(tests), rows))
            tests, held_out = [], 0 * held_out
    return [ListedSplits(pairs)] if tests else rounds
