"""Errors that are dependent along a date, or along the order of the rows."""

from dataclasses import dataclass

import numpy as np

from betahat.core.arrays import Indices, Matrix, Vector
from betahat.data.table import Table
from betahat.data.times import CALENDAR_NAME, Clock
from betahat.studies.checks.probe import Probe, codes_of, group_means, likeness
from betahat.studies.checks.subjects import Subjects

LEAST_TIMES, LEAST_Z, ALONG_DATES, ALONG_ROWS = 6, 3.0, 0.15, 0.3


@dataclass(frozen=True)
class Dependence:
    clock: Clock | None  # None for the order of the rows
    correlation: float  # between neighbours


def along_dates(probe: Probe, subjects: list[Subjects], residuals: Matrix) -> Dependence | None:
    """Among all the rows, or within each subject once its own level is taken off."""
    found, table = [], Table(probe.columns, probe.rows.whole.labels)
    for clock in probe.calendars:
        times = codes_of(clock(table))
        if times.max() + 1 < LEAST_TIMES or 5 * np.count_nonzero(times < 0) > len(times):
            continue
        each = [likeness(residuals, probe.in_order_of(times), np.minimum(times, 0))]
        for codes in (one.codes for one in subjects if one.is_panel or one.is_declared):
            each.append(likeness(_within(residuals, codes), probe.in_order_of(times, codes), codes))
        if strength := max(one.correlation * (one.z >= LEAST_Z) for one in each):
            found += [(times.max(), Dependence(clock, strength))] * (strength >= ALONG_DATES)
    return max(found, key=lambda pair: pair[0])[1] if found else None  # the finest of year, month and day


def along_rows(probe: Probe, residuals: Matrix) -> Dependence | None:
    """A table that was sorted by the response, or by a measurement, shows dependence that means nothing."""
    alike = likeness(residuals, np.arange(probe.n_rows))
    if alike.z < LEAST_Z or alike.correlation < ALONG_ROWS or _is_sorted(probe.y):
        return None
    if probe.n_classes:  # they may have been stored in blocks
        if not _drifts(_within(probe.standard, probe.rows.whole.classes)):
            return None
    elif np.mean(np.diff(probe.y) == 0) > 0.5:
        return None
    if any(_explains_order(probe, name, residuals) for name in probe.inputs if not probe.is_factor(name)):
        return None
    return Dependence(None, alike.correlation)


def _drifts(values: Matrix) -> bool:
    return likeness(values, np.arange(len(values))).correlation >= ALONG_ROWS


def _explains_order(probe: Probe, name: str, residuals: Matrix) -> bool:
    """Whether the rows were sorted by this measurement, so that a bend in its effect shows along them."""
    if CALENDAR_NAME.fullmatch(name) or not _is_sorted(column := probe.columns[name]):
        return False
    steps = np.diff(np.asarray(column, dtype=np.float64)).round(6)
    if np.mean(steps == 0) > 0.3:
        return not _drifts(_within(residuals, probe.codes(name)))
    return len(np.unique(steps)) > 3 and not _drifts(probe.standard[:, probe.apart_from([name])])


def _within(values: Matrix, codes: Indices) -> Matrix:
    return np.asarray(values - group_means(values, codes)[codes])


def _is_sorted(values: Vector) -> bool:
    """Throughout, or in runs that each begin again: the rare steps back then undo most of the others."""
    steps = np.diff(np.asarray(values, dtype=np.float64))
    rare, usual = sorted([steps[steps > 0], -steps[steps < 0]], key=len)
    return len(rare) <= len(steps) // 50 or bool(3 * len(rare) <= len(usual) and 2 * rare.sum() > usual.sum())
