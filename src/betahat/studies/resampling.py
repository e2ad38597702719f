"""Variance, and squared bias plus noise, where the truth is unknown (ESL 7.9).

Half the mean squared difference of two fits is their spread, D. For fits to disjoint rows it is the variance
V, but one sample holds no two disjoint training sets. So D is measured on fits that overlap, at rows that
neither has seen, and extrapolated to no overlap.

If the fits have the error E and differ in a share t of their rows, their residuals on the shared rows have
the correlation 1 - D / E. So the share of what they learn from that differs is u = t + (1 - t) D / E. For
least squares and ridge with many rows, D = V u, whatever the design and the truth. A fit that jumps, as a
selected subset does, has D near V sqrt(u). The model is therefore D = V u^a, and two overlaps give a. Two
sizes of training set then give the trend that leads to the size of the cross-validation's.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import combinations
from typing import Self, TypeAlias

import numpy as np
import pandas as pd

from betahat.core.arrays import Indices, Matrix, Predictors, Vector, ratio
from betahat.core.errors import InputError
from betahat.core.path import Grid, LinearPath, Path
from betahat.core.threads import parallel_map
from betahat.methods.base import Method
from betahat.sample.folds import RUN, Cells, GroupCells, ListedSplits, Round, ShuffledCells, Subset
from betahat.sample.routes import Part, Sample
from betahat.sample.rows import Block, add_up
from betahat.tuning.curve import Curve
from betahat.tuning.metrics import BRIER, SQUARED_ERROR
from betahat.tuning.scoring import Losses, Request, Score, Scorer, fit_and_score, task_cost

MOST_ROUNDS = 2
N_CELLS = 10
# Limits on estimates that are noisy where few rows decide a fit. The true exponent is at most 1.
EXPONENTS, TRENDS = (0.2, 1.3), (-3.0, 3.0)

Omissions: TypeAlias = tuple[frozenset[int], ...]  # the cells that each fit leaves out, as many for each


def _designs(n_cells: int) -> list[Omissions]:
    """Large fits, which leave out two cells, and small ones, which overlap each other by two amounts.

    The small ones form a balanced block design: any two cells are left out together equally often. Chance
    differences between cells then affect the spreads at both overlaps alike, and cancel in the exponent.
    """
    large = [frozenset({cell, (cell + 1) % n_cells}) for cell in range(n_cells)]
    small = [frozenset(cells) for cells in combinations(range(n_cells), 3)]
    if n_cells == N_CELLS:
        # A cell is a way to halve six things, and each pair of things stays together in four of the ten.
        halves = [{0, *others} for others in combinations(range(1, 6), 2)]
        small = [
            frozenset(cell for cell, half in enumerate(halves) if (one in half) == (other in half))
            for one, other in combinations(range(6), 2)
        ]
    return [tuple(large), tuple(small)][: max(n_cells - 2, 0)]


def _random_cells(sample: Sample) -> Cells:
    """Groups stay whole. Classes are not stratified, since their shares vary from sample to sample."""
    rows, folds, rng = sample.rows, sample.cells, np.random.default_rng(0)
    count = min(N_CELLS, rows.n_groups or rows.count_up_to(N_CELLS))
    is_random = isinstance(folds, GroupCells) or (isinstance(folds, ShuffledCells) and not rows.n_classes)
    if folds and is_random and folds.n_cells == count:
        return folds
    if rows.n_groups:
        return GroupCells(rows.n_groups, count, rng)
    return ShuffledCells([rows.count_up_to(RUN)], count, rng)


@dataclass(frozen=True)
class _Stack(Path):
    """Several paths, whose predictions lie along a new first axis."""

    paths: list[Path]

    def offset_by(self, offsets: Vector | None) -> Self:
        return replace(self, paths=[path.offset_by(offsets) for path in self.paths])

    def predict(self, X: Predictors) -> Matrix:
        return self._stacked([path.predict(X) for path in self.paths])

    def predict_own(self, X: Predictors, numbers: Indices) -> Matrix:
        return self._stacked([path.predict_own(X, numbers) for path in self.paths])

    @staticmethod
    def _stacked(predictions: list[Matrix]) -> Matrix:
        """Fits x rows x points x outputs, which are one value or the probability of each class."""
        stack = np.stack(predictions)
        return stack[..., None] if stack.ndim == 3 else np.exp(stack, out=stack)


def _swaps(design: Omissions) -> list[int]:
    """The numbers of cells by which two fits differ, among those that leave out a cell in common."""
    return sorted({len(one - other) for one, other in combinations(design, 2) if one & other})


@cache
def _contrasts(whole: Omissions, cell: int) -> list[Matrix]:
    """Combinations of a cell's held-out residuals. Their squares sum to the error, then to each spread."""
    design = [out for out in whole if cell in out]
    own = np.eye(len(design))
    contrasts = [own / np.sqrt(len(design))]
    for count in _swaps(whole):
        pairs = [
            own[i] - own[j]
            for i, j in combinations(range(len(own)), 2)
            if len(design[i] - design[j]) == count
        ]
        # The triangular factor has the same sum of squares, in fewer rows.
        contrasts.append(np.linalg.qr(np.array(pairs), mode="r") / np.sqrt(2 * len(pairs)))
    return contrasts


class _SpreadScorer(Scorer[Score]):
    """For a stack of fits: the mean square of each set of combinations of their residuals."""

    def __init__(self, contrasts: list[Matrix]) -> None:
        self.contrasts = contrasts

    def of_moments(self, path: Path, test: Part) -> Score | None:
        assert isinstance(path, _Stack)
        fits = [fit for fit in path.paths if isinstance(fit, LinearPath) and fit.precise is not None]
        if not fits:
            return None
        summary = test.summary(any(fit.precise for fit in fits))
        coef, intercept = np.array([fit.coef for fit in fits]), np.array([fit.intercept for fit in fits])
        directions = np.concatenate([coef, np.full((*intercept.shape, 1), -1.0)], axis=2)
        offsets = directions @ summary.mean + intercept
        means = [
            sum(summary.scatter_along(each.T) for each in np.tensordot(rows, directions, 1)) / summary.weight
            + ((rows @ offsets) ** 2).sum(axis=0)
            for rows in self.contrasts
        ]
        return Score(np.array(means), summary.weight)

    def of_predictions(self, rows: Block, predictions: Matrix) -> Score:
        """Those of classes are halved, as in the Brier score."""
        n_outputs, weight = predictions.shape[-1], float(rows.row_weights.sum())
        residuals = predictions - (rows.y if n_outputs == 1 else rows.y == np.arange(n_outputs))[:, None]
        combined = (np.tensordot(each, residuals, 1) for each in self.contrasts)
        squares = [rows.row_weights @ np.einsum("crpo,crpo->rp", each, each) for each in combined]
        return Score(np.array(squares) / (weight * min(n_outputs, 2)), weight)


def _trained_on(cells: Cells, design: Omissions) -> list[Subset]:
    return [Subset(cells, tuple(cell for cell in range(cells.n_cells) if cell not in out)) for out in design]


def _requests(
    fit: Callable[[Part], Path], sample: Sample, cells: Cells, design: Omissions
) -> list[Request[Score]]:
    """For each cell, the error and the spreads of the fits that leave it out."""
    fits = parallel_map(lambda train: fit(Part(sample, train)), _trained_on(cells, design), task_cost(sample))
    return [
        Request(
            _Stack(fits[0].parameters, [path for path, out in zip(fits, design, strict=True) if cell in out]),
            Subset(cells, (cell,)),
            _SpreadScorer(_contrasts(design, cell)),
        )
        for cell in range(cells.n_cells)
    ]


@dataclass(frozen=True)
class _Spreads:
    """What the fits of one design show. Arrays have a row for each overlap and a column for each point."""

    size: float  # the share of the sample in each fit
    error: Vector
    spread: Matrix  # D / E
    unshared: Matrix  # u

    @classmethod
    def of(cls, design: Omissions, scores: Sequence[Score]) -> "_Spreads":
        means, n_trained = add_up(scores).means, len(scores) - len(design[0])
        spread, swapped = ratio(means[1:], means[0]), np.array(_swaps(design))[:, None] / n_trained
        unshared = np.minimum(swapped + (1 - swapped) * spread, 1.0)
        return cls(n_trained / len(scores), means[0], spread, unshared)

    def variance_share(self, exponent: Vector) -> Vector:
        """V / E."""
        return np.asarray(self.spread[0] / self.unshared[0] ** exponent)


def _log_slope(x: Sequence[Vector | float] | Matrix, y: Sequence[Vector] | Matrix, default: float) -> Vector:
    """The power of x that y follows from the first entry to the last, or `default` where they do not tell."""
    with np.errstate(divide="ignore", invalid="ignore"):
        slope = np.log(y[-1] / y[0]) / np.log(x[-1] / x[0])
    return np.where(np.isnan(slope), default, slope)


def _variance(large: _Spreads, small: _Spreads, size: float, error: Vector) -> Vector:
    """Of fits to this share of the sample, which have this cross-validated error.

    V / E is taken to be a power of the size, and 1 / E to be linear in 1 / size. Both hold for least squares,
    where V / E is p / N. The cross-validated error is only a limit: the user's splits may add drift to it.
    """
    exponent = np.clip(_log_slope(small.unshared, small.spread, 1.0), *EXPONENTS)
    shares = [each.variance_share(exponent) for each in (large, small)]
    trend = np.clip(_log_slope([large.size, small.size], shares, -1.0), *TRENDS)
    step = ratio(1 / size - 1 / large.size, 1 / small.size - 1 / large.size)
    at_size = ratio(large.error, 1 + step * (ratio(large.error, small.error, 1.0) - 1), np.inf)
    largest_seen = np.max([error, large.error, small.error], axis=0)
    share = shares[0] * (size / large.size) ** trend
    return np.asarray(np.minimum(share * np.minimum(at_size, largest_seen), error))


def _training_share(of: Round, n_rows: int) -> float:
    if isinstance(of, ListedSplits):
        return float(np.mean([len(train) for train, _ in of.pairs])) / n_rows
    return 1 / (1 + of.held_out_ratio)


def resampled_table(method: Method, sample: Sample, rounds: list[Round], grid: Grid) -> "pd.DataFrame":
    """For each point: its parameters, `df`, `bias2_plus_noise`, `variance`, `error` and `std_error`.

    The error is squared error, or the Brier score. It and its parts are those of a fit to as many rows as
    the training sets of `rounds` have. The parts are NaN where the small fits have too few rows.
    """
    rounds, rows = rounds[:MOST_ROUNDS], sample.rows
    losses = Losses(BRIER if rows.n_classes else SQUARED_ERROR)
    splits = [split for each in rounds for split in each.splits]
    cells = sample.shared("random cells", lambda: _random_cells(sample))
    designs = _designs(cells.n_cells)
    trains = [
        *(split.train for split in splits),
        *(t for design in designs for t in _trained_on(cells, design)),
    ]
    method.prepare(sample, [None, *trains], grid)
    fit = partial(method.path, grid=grid)
    whole = fit(sample.whole)
    df = method.degrees_of_freedom(sample.whole, whole)
    for each in {train.cells for train in trains}:
        sample.prefetch(each)
    # Where the small fits have as many coefficients as rows, their error has a pole, and shows no trend.
    small_rows = rows.n_rows * (1 - len(designs[-1][0]) / cells.n_cells) if designs else 0
    at_pole = (small_rows < df + 2) & (df <= rows.n_columns) & (rows.n_columns < rows.n_rows)
    spreads: list[Request[Score]] = []
    if not at_pole.all():
        with suppress(InputError):
            spreads = [request for design in designs for request in _requests(fit, sample, cells, design)]

    def request(place: int) -> list[tuple[int, Request[Score]]]:
        if place >= len(splits):
            return [(place, spreads[place - len(splits)])]
        return [(place, Request(fit(Part(sample, splits[place].train)), splits[place].test, losses))]

    scores = list(fit_and_score(sample, range(len(splits) + len(spreads)), request).values())
    curve = Curve.of_folds(scores[: len(splits)], len(rounds))
    variance = np.full(len(whole), np.nan)
    if spreads:
        large = _Spreads.of(designs[0], scores[len(splits) :][: cells.n_cells])
        small = _Spreads.of(designs[-1], scores[-cells.n_cells :])
        estimate = _variance(large, small, _training_share(rounds[0], rows.n_rows), curve.error)
        variance[~at_pole] = estimate[~at_pole]
    parts = {"bias2_plus_noise": curve.error - variance, "variance": variance, "error": curve.error}
    parameters = {name: values for name, values in whole.parameters.items() if name != "df"}
    return pd.DataFrame({**parameters, "df": df, **parts, "std_error": curve.std_error})
