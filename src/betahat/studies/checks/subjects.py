"""A column that identifies subjects whose rows are alike.

Any factor with an effect makes rows alike. A subject differs in that new rows will come from new ones. What
shows that is the column's name, a panel's layout, or many levels with few rows each.
"""

import re
from dataclasses import dataclass

import numpy as np

from betahat.core.arrays import Indices, Matrix, column_squares, ratio
from betahat.data.table import Times, is_text
from betahat.data.times import CALENDAR_NAME
from betahat.studies.checks.probe import Likeness, Probe, group_means, likeness

LEAST_SUBJECTS, MANY_SUBJECTS, FEW_ROWS, LEAST_PAIRS = 5, 15, 30, 15
LEAST_Z = 3.0
IF_DECLARED, IF_PANEL, OTHERWISE = 0.03, 0.1, 0.3  # the least correlation that is reported
_WORDS = (
    "id|subj|subject|patient|person|individual|participant|respondent|child|student|teacher|worker|employee|"
    "customer|client|user|player|firm|company|school|classroom|clinic|hospital|center|centre|site|store|"
    "family|household|mother|litter|animal|cluster|batch|plot|block|lot|unit"
)
_NAMED = re.compile(rf"(.*[\W_])?({_WORDS})([\W_]?(id|no|nr|num|number|code|name))?|.*[a-z](?-i:Id|ID)", re.I)


@dataclass(frozen=True)
class Subjects:
    column: str
    codes: Indices
    is_declared: bool  # by its name
    is_panel: bool


def possible_subjects(probe: Probe) -> list[Subjects]:
    """By the layout of the table alone, the likeliest first."""
    found = []
    for name, column in probe.columns.items():
        if isinstance(column, Times) or (not is_text(column) and (column[:200] % 1 > 0).any()):
            continue
        codes = probe.codes(name)
        sizes = np.bincount(codes[codes >= 0], minlength=1)
        n_pairs, is_declared = sizes.sum() - len(sizes), bool(_NAMED.fullmatch(name))
        if len(sizes) < LEAST_SUBJECTS or n_pairs < LEAST_PAIRS or 3 * sizes.max() > sizes.sum():
            continue
        is_panel = 2 * n_pairs >= probe.n_rows and _is_panel(probe, name)
        is_dated = CALENDAR_NAME.fullmatch(name) or any(name == clock.name for clock in probe.calendars)
        is_fine = len(sizes) >= MANY_SUBJECTS and (sizes.mean() <= FEW_ROWS or _has_traits(probe, name))
        if (is_declared or is_panel or is_fine) and not is_dated:
            found.append(Subjects(name, codes, is_declared, is_panel))
    return sorted(found, key=lambda each: not each.is_declared)


def _has_traits(probe: Probe, name: str) -> bool:
    """Whether each has a measurement of its own, which is the same in all its rows."""
    codes, first = probe.codes(name), np.unique(probe.codes(name), return_index=True)[1]
    own = first[codes - codes.min()]
    numbers = (
        column for other, column in probe.columns.items() if other != name and column.dtype.kind == "f"
    )
    return any((x[own] == x).all() and 2 * len(np.unique(x[first])) > len(first) for x in numbers)


def _is_panel(probe: Probe, name: str) -> bool:
    """Whether another column, with much the same values for every subject, tells each one's rows apart."""
    codes, few = probe.codes(name), probe.n_rows // 3
    rows = (codes == np.bincount(codes[codes >= 0]).argmax()).nonzero()[0]
    longest = len(rows)
    for other, column in probe.columns.items():
        values = column.codes[rows] if is_text(column) else column[rows]
        if other != name and len(np.unique(values)) == longest:
            occasions = probe.codes(other) + 1
            if occasions.max() <= min(few, 1.5 * longest + 2):
                return len(np.unique(codes * (occasions.max() + 1) + occasions)) >= 0.99 * probe.n_rows
    return False


def alike_subjects(
    probe: Probe, possible: list[Subjects], residuals: Matrix
) -> tuple[Subjects, float] | None:
    """The likeliest of those whose residuals go together, and the correlation between two rows of one."""
    found = []
    for each in possible:
        alike = _intraclass(residuals, each.codes)
        least = IF_DECLARED if each.is_declared else IF_PANEL if each.is_panel else OTHERWISE
        if alike.z < LEAST_Z or alike.correlation < least:
            continue
        effects = [residuals] if each.is_panel else [residuals, probe.target]
        if (
            each.is_declared
            or probe.is_factor(each.column)
            or not any(_is_measurement(each, e) for e in effects)
        ):
            found.append((each, alike.correlation))
    return max(found, key=lambda pair: (pair[0].is_declared, pair[0].is_panel, pair[1]), default=None)


def _intraclass(residuals: Matrix, codes: Indices) -> Likeness:
    """Over every pair of rows of one subject, with a subject's weight in proportion to its rows."""
    values, codes = residuals[codes >= 0], codes[codes >= 0]
    sizes, squares = np.bincount(codes), column_squares(values.T)
    own, fourths = np.bincount(codes, squares), np.bincount(codes, squares**2)
    products = column_squares(group_means(values, codes)[:-1].T) * sizes**2 - own
    weights = ratio(1.0, sizes - 1.0)
    total, variance = weights @ products, 2 * weights**2 @ (own**2 - fourths)
    return Likeness(float(ratio(total, own @ (sizes > 1))), float(ratio(total, np.sqrt(max(variance, 0.0)))))


def _is_measurement(subjects: Subjects, residuals: Matrix) -> bool:
    """Close values of a measurement, such as an age, have close effects. Those of a label do not."""
    means = group_means(residuals, subjects.codes)[:-1]
    return likeness(means - means.mean(axis=0), np.arange(len(means))).correlation > 0.5
