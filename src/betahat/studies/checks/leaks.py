"""Columns that all but give the response, and so were probably made from it."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from betahat.core.arrays import Indices, Matrix, Vector, ratio
from betahat.core.wording import in_words, shortened
from betahat.data.table import Column, gaps_of, is_text
from betahat.studies.checks.probe import LeastSquares, Probe, ranks, standardised

# The share of the response that a leak leaves unexplained, at most.
OF_A_NUMBER, OF_CLASSES, OF_A_COMBINATION = 0.01, 0.09, 2e-4
CLEAN_SHARE = 0.93
MOST_PARTS = 6  # of a sum that gives classes
LEAST_ROWS, GLANCE, MOST_BANDS, MOST_COMBINATIONS, N_STEPS = 20, 300, 50, 3, 12


@dataclass(frozen=True)
class Leak:
    column: str
    finding: str  # the words between the column and the response


def find_leaks(probe: Probe, subjects: list[str]) -> list[Leak]:
    """A response that is constant for each of the `subjects` is a matter of groups."""
    if probe.n_rows < LEAST_ROWS or len(probe.inputs) < 2:
        return []
    leaks = [leak for name in probe.inputs for leak in _alone(probe, name, name in subjects)]
    while len(leaks) < MOST_COMBINATIONS and (
        members := _combination(probe, [e.column for e in leaks] + subjects)
    ):
        others = in_words([shortened(name) for name in members[1:]], 5)
        leaks.append(Leak(members[0], f"{f'together with {others} ' * bool(others)}all but gives"))
    return leaks


def _alone(probe: Probe, name: str, is_subject: bool) -> Iterator[Leak]:
    column, y, limit = probe.columns[name], probe.y, OF_CLASSES if probe.n_classes else OF_A_NUMBER
    every, few = probe.shuffled, probe.shuffled[:GLANCE]
    if probe.n_classes or is_text(column):
        is_cleared = len(few) < len(every) and _unexplained(column[few], y[few], probe.n_classes) > 5 * limit
    else:  # by Kendall's tau on some pairs
        agreements = np.sign(np.diff(column[few].astype(np.float64))) * np.sign(np.diff(y[few]))
        is_cleared = bool(abs(np.nansum(agreements)) < 0.6 * np.nansum(np.abs(agreements)))
    if not (is_cleared or is_subject) and _unexplained(column[every], y[every], probe.n_classes) <= limit:
        yield Leak(name, "all but gives")
    elif not probe.n_classes and probe.is_coarse(name, MOST_BANDS) and _cuts_into_bands(probe, name):
        yield Leak(name, "only says which range of values holds")


def _unexplained(column: Column, y: Vector, n_classes: int) -> float:
    """Of the response, by any increasing or decreasing function of a number, or any function of a factor.

    For classes or a factor, neighbours in the column's order are compared (von Neumann's ratio). The rows
    come shuffled. It is NaN where they are too few to tell.
    """
    if not n_classes and not is_text(column):
        present = ~np.isnan(x := np.asarray(column, dtype=np.float64))
        if present.sum() < max(LEAST_ROWS, len(y) / 4):
            return np.nan
        x, y = x[present], y[present]
        if (by_rank := _unshared(*(pair := (ranks(x), ranks(y))))) > 0.5:
            return by_rank
        # Without the rows that agree least, which may be slips or markers of gaps, it must fit far better.
        clean = np.argsort(np.abs(pair[0] - np.sign(pair[0] @ pair[1]) * pair[1]))[
            : round(CLEAN_SHARE * len(y))
        ]
        trimmed = 20 * _unshared(ranks(x[clean]), ranks(y[clean]))
        return min(by_rank, trimmed, _unshared(x, y) if by_rank < 0.2 else 1.0)
    values = column.codes if is_text(column) else np.asarray(column)
    order = values.argsort(kind="stable")
    paired = np.diff(values[order]) == 0 if is_text(column) else np.ones(len(y) - 1, dtype=bool)
    if 2 * paired.sum() < len(y):
        return np.nan
    if not n_classes:
        scores = ranks(y)
        return float(ratio(np.mean(np.diff(scores[order])[paired] ** 2), 2 * scores.var(), np.nan))
    counts = np.unique(y, return_counts=True)[1]
    changes = np.count_nonzero(np.diff(y[order])[paired]) - (0 if is_text(column) else len(counts) - 1)
    # A number with few values, each of one class, may only be a trait of a few subjects.
    is_chance = not is_text(column) and 10 * changes > len(np.unique(values)) > 2 * len(counts)
    expected = paired.sum() * (1 - counts @ counts / len(y) ** 2)
    return np.nan if expected < 10 else 1.0 if is_chance else float(changes / expected)


def _unshared(x: Vector, y: Vector) -> float:
    return float(1 - np.mean(standardised(np.column_stack([x, y])).prod(axis=1)) ** 2)


def _cuts_into_bands(probe: Probe, name: str) -> bool:
    """Each value goes with a range of the response, and the ranges meet, as those of clusters do not."""
    order = probe.by_response[probe.codes(name)[probe.by_response] >= 0]
    codes, y = probe.codes(name)[order], probe.y[order]
    if len(codes) < 2 * LEAST_ROWS or np.count_nonzero(np.diff(codes)) > codes.max() + len(codes) // 50:
        return False
    codes = np.median(sliding_window_view(np.pad(codes, 2, "reflect"), 5), axis=1).astype(
        np.intp
    )  # less slips
    ends = np.diff(codes).nonzero()[0]
    if not 0 < len(ends) == len(np.unique(codes)) - 1 < MOST_BANDS or np.sort(np.bincount(codes))[-2] < 10:
        return False
    steps, distinct = np.diff(y), np.unique(y)
    usual = max(0.05 * y.std(), 1.01 * np.median(np.diff(distinct))) if len(distinct) > 1 else 0.0
    return len(distinct) > 3 * (len(ends) + 1) and bool(np.median(steps[ends]) <= usual)


def _combination(probe: Probe, without: list[str]) -> list[str]:
    """The inputs, the weightiest first, of a sum or product that the response is a monotone function of."""
    usable, X, y = probe.apart_from(without), probe.X, probe.y
    gaps = [gaps_of(probe.columns[name]) for name in probe.inputs if name not in without]
    complete = ~np.any([np.zeros(len(y), dtype=bool), *(each for each in gaps if each is not None)], axis=0)
    if 2 * LEAST_ROWS + usable.sum() <= complete.sum() < len(y):
        X, y = X[complete], y[complete]
    if not usable.any() or len(y) < LEAST_ROWS + usable.sum() or probe.n_classes > 2:
        return []

    def fits() -> Iterator[LeastSquares]:
        yield (
            LeastSquares(probe.standard, usable, probe.gram)
            if X is probe.X
            else LeastSquares(standardised(X), usable)
        )
        if (is_positive := X.min(axis=0) > 0).sum() > 1:
            yield LeastSquares(standardised(np.log(X, out=X.astype(np.float64), where=is_positive)), usable)

    for fit in fits():
        coef, misfit = _threshold_fit(fit, y) if probe.n_classes else _monotone_fit(fit, y)
        if misfit <= OF_A_COMBINATION:
            sizes = np.abs(coef)
            weighty: Indices = np.argsort(-sizes)[: np.count_nonzero(sizes > 0.02 * sizes.max())]
            return list(
                dict.fromkeys(name for j in probe.places[weighty] for name in probe.encoder.inputs_of(j))
            )
        if misfit > 0.6:
            break
    return []


def _monotone_fit(fit: LeastSquares, y: Vector) -> tuple[Vector, float]:
    """Fits the response, and then by turns the increasing function of it that is nearest to the last fit."""
    codes = np.unique(y, return_inverse=True)[1]
    order, counts, y_ranks = codes.argsort(), np.bincount(codes), ranks(y)
    target: Matrix = y
    best = last = np.inf
    for step in range(N_STEPS):
        coef = fit.coefficients(target := standardised(target[:, None])[:, 0])
        fitted = fit.X @ coef
        misfit = float(np.mean((target - fitted) ** 2)) if target.any() else 1.0
        if misfit <= OF_A_COMBINATION:  # a function that has shrunk to a few steps proves nothing
            return coef, misfit if not step or _unshared(ranks(fitted), y_ranks) < 0.01 else 1.0
        if step > 1 and misfit > 0.8 * last:
            break
        best, last = min(best, misfit), misfit
        nearest = (np.bincount(codes[order], np.sort(fitted)) / counts)[codes]
        target = nearest if step or misfit < 0.1 else y_ranks  # a poor first fit may be due to a long tail
    return coef, best


def _threshold_fit(fit: LeastSquares, y: Vector) -> tuple[Vector, float]:
    """No misfit if a few columns part two classes and, unlike between clusters, rows crowd the boundary.

    The boundary is the least-squares fit to the rows that are nearest to it, found by turns.
    """
    signs = 2 * y - 1
    coef = fit.coefficients(signs)
    misfit, few = (
        float(np.mean((signs - signs.mean() - fit.X @ coef) ** 2) / (signs.var() or 1.0)),
        np.argsort(-np.abs(coef))[:MOST_PARTS],
    )
    if misfit <= OF_A_COMBINATION or misfit > 0.75 or min(y.sum(), len(y) - y.sum()) < 2 * LEAST_ROWS:
        return coef, misfit
    X, near = (
        np.column_stack([fit.X[:, few := few[coef[few] != 0]], np.ones(len(y))]),
        np.ones(len(y), dtype=bool),
    )
    for _ in range(2 * N_STEPS):
        line = np.linalg.lstsq(X[near], signs[near])[0]
        if (margins := signs * (X @ line)).min() > 0:
            coef = np.bincount(few, line[:-1], len(coef))
            return coef, 0.0 if np.sum(margins < 0.1 * np.std(X @ line)) >= 10 else misfit
        near = margins < 1
    return coef, misfit
