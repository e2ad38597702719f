"""Variance, and squared bias plus noise, where the truth is unknown (ESL 7.9).

Fits f1 and f2 to disjoint halves of a training set are independent, so on held-out rows (y - f1)(y - f2)
has the mean (y - Ef)^2: squared bias plus noise. The rest of the cross-validated error is variance. The
product is 2 (y - (f1 + f2) / 2)^2 less the mean of the two squared errors, so ordinary scores supply it.

The bias is that of fits to half the rows. It is too large, and the variance too small, where bias falls
with the sample size, as it does for shrinkage and selection. Nearest neighbours need no such step: the
variance of an average is known up to a factor, so that of the halves, (f1 - f2)^2 / 2, is rescaled.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from betahat.core.arrays import Indices, Matrix, Vector
from betahat.core.errors import InputError
from betahat.core.folds import ListedCells, Round, Split, Subset
from betahat.core.path import Grid, LinearPath, Path
from betahat.core.threads import parallel_map
from betahat.models.base import Estimator
from betahat.models.ridge import Ridge
from betahat.solvers.neighbours_path import NeighbourPath
from betahat.tuning.curve import Curve
from betahat.tuning.metrics import BRIER, SQUARED_ERROR
from betahat.tuning.sample import Part, Sample
from betahat.tuning.scoring import Request, Score, score_in_one_pass, score_now
from betahat.tuning.search import task_cost

MOST_ROUNDS = 2


@dataclass(frozen=True)
class _Average(Path):
    """The mean of two paths' values, or of their probabilities."""

    paths: list[Path]

    def predict(self, X: Any) -> Matrix:
        return _mean(*(path.predict(X) for path in self.paths))

    def predict_own(self, X: Any, numbers: Indices) -> Matrix:
        return _mean(*(path.predict_own(X, numbers) for path in self.paths))


def _mean(one: Matrix, other: Matrix) -> Matrix:
    return np.asarray((one + other) / 2 if one.ndim == 2 else np.logaddexp(one, other) - np.log(2))


def _average(one: Path, other: Path) -> Path:
    if isinstance(one, LinearPath) and isinstance(other, LinearPath):
        return LinearPath(one.parameters, (one.coef + other.coef) / 2, (one.intercept + other.intercept) / 2)
    return _Average(one.parameters, [one, other])


def _halves(sample: Sample, train: Subset) -> list[tuple[Subset, float]]:
    """Two disjoint subsets, each with its share of the training set. Groups stay whole."""
    if (count := len(train.chosen)) > 1:
        halves = (train.chosen[::2], train.chosen[1::2])
        return [(Subset(train.cells, half), len(half) / count) for half in halves]
    rows, groups = Part(sample, train).indices, sample.rows.whole.groups
    units, unit_of_row = np.unique(rows if groups is None else groups[rows], return_inverse=True)
    sides = np.random.default_rng(0).permutation(len(units))[unit_of_row] % 2
    cells = ListedCells([rows[sides == 0], rows[sides == 1]])
    return [(Subset(cells, (side,)), float(np.mean(sides == side))) for side in (0, 1)] if sides.any() else []


def _half_path(model: Estimator, part: Part, grid: Grid, share: float) -> Path:
    """The fit with the same bias: k, its smoothing and the ridge penalty are measured in rows."""
    in_rows = "alpha" if isinstance(model, Ridge) else "n_neighbors"
    path = model._path(part, {name: v * share if name == in_rows else v for name, v in grid.items()})
    return replace(path, smoothing=path.smoothing * share) if isinstance(path, NeighbourPath) else path


def _variance_of_mean(counts: Vector) -> Vector:
    """Over so many neighbours, of which the last may count in part."""
    return np.asarray((counts // 1 + (counts % 1) ** 2) / counts**2)


def resampled_table(model: Estimator, sample: Sample, rounds: list[Round], grid: Grid) -> Any:
    """For each point: its parameters, `df`, `bias2_plus_noise`, `variance`, `error` and `std_error`.

    The error is squared error, or the Brier score. Its parts are NaN where half the rows cannot be fitted.
    """
    rounds, rows = rounds[:MOST_ROUNDS], sample.rows
    metrics = [BRIER if rows.n_classes else SQUARED_ERROR]
    splits = [split for each in rounds for split in each.splits]
    model._prepare(sample, [None, *(split.train for split in splits)], grid)
    whole = model._path(sample.whole, grid)
    df = model._df(sample.whole, whole)
    halves = {split: _halves(sample, split.train) for split in splits}
    if isinstance(whole, NeighbourPath):
        supported = np.ones(len(whole), dtype=bool)
    else:
        share = min((share for pair in halves.values() for _, share in pair), default=0.0)
        half_rows = rows.n_rows * share / (1 + rounds[0].held_out_ratio)
        supported = ~(np.minimum(df, rows.n_columns) + 2 > half_rows)
    for cells in {split.train.cells for split in splits}:
        sample.prefetch(cells)

    def score(split: Split) -> list[Score | Request]:
        """Of the training set's fit; then, if they can be made, of each half's and of their average."""
        parts = [Part(sample, split.train), *(Part(sample, half) for half, _ in halves[split])]
        paths = [model._path(parts[0], grid)]
        if halves[split] and supported.any():
            try:
                one, other = (
                    _half_path(model, part, grid, share)
                    for part, (_, share) in zip(parts[1:], halves[split], strict=True)
                )
            except InputError:
                pass
            else:
                paths += [one, other, _average(one, other)]
        most_precise = max(parts, key=lambda part: bool(part.precise))
        requests = [Request(path, split.test, metrics) for path in paths]
        return [score_now(request, most_precise) or request for request in requests]

    found = parallel_map(score, splits, task_cost(sample))
    later = iter(score_in_one_pass([r for fold in found for r in fold if isinstance(r, Request)], rows))
    scores = [[next(later) if isinstance(r, Request) else r for r in fold] for fold in found]
    curve = Curve.of_folds([fold[0] for fold in scores], len(rounds))
    variance = np.full(len(whole), np.nan)
    if all(len(fold) > 1 for fold in scores):
        one, other, both = (Curve.of_folds([fold[i] for fold in scores]).error for i in (1, 2, 3))
        product = 2 * both - (one + other) / 2
        estimate = curve.error - product
        if isinstance(whole, NeighbourPath):
            halved = np.mean(
                [_variance_of_mean(whole.grid * share) for _, share in halves[splits[0]]], axis=0
            )
            estimate = ((one + other) / 2 - product) * _variance_of_mean(whole.grid) / halved
        variance[supported] = np.clip(estimate, 0, curve.error)[supported]
    parts = {"bias2_plus_noise": curve.error - variance, "variance": variance, "error": curve.error}
    parameters = {name: values for name, values in whole.parameters.items() if name != "df"}
    return pd.DataFrame({**parameters, "df": df, **parts, "std_error": curve.std_error})
