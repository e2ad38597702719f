"""Coefficients and errors along a tuning path, always with the simplest model on the left."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd

from betahat.core.arrays import Matrix, Vector
from betahat.core.wording import number
from betahat.report.blocks import capitalised
from betahat.report.plots import style
from betahat.report.plots.lettering import label
from betahat.report.plots.style import BLUE, GREEN, GREY, PALE, VERMILION, Axes

MOST_NAMED, MOST_LINES, MOST_DOTS = 10, 300, 40
TITLES = {
    "alpha": "Penalty (alpha)",
    "df": "Effective degrees of freedom",
    "l1": "L1 norm, as a fraction of the largest",
    "n_components": "Number of components",
    "n_features": "Number of terms",
    "n_neighbors": "Number of neighbours",
}


def complexity_axis(ax: Axes, name: str, values: Vector) -> Vector:
    """Lay out the x axis for a tuning parameter, and return where each value falls on it.

    A parameter that falls as the model grows is a penalty or a count of neighbours, and runs backwards. On
    its log scale, zero has a place of its own beyond the rest.
    """
    falls, positive = len(values) > 1 and values[0] > values[-1], values[(values > 0) & np.isfinite(values)]
    ax.set_xlabel(TITLES.get(name, label(name)) if falls or name != "alpha" else name)
    if falls:
        ax.xaxis.set_inverted(True)
    if falls and len(positive) > 1 and positive.max() > 30 * positive.min():
        ticks = style.logarithmic(ax, "x", positive)
        if (values == 0).any():
            span = positive.max() / positive.min()
            zero = positive.min() / span**0.08
            ax.set_xticks([zero, *ticks[ticks > zero * span**0.22]])
            ax.xaxis.set_major_formatter(lambda value, _: style.tick_label(value * (value > zero)))
            return np.where(values == 0, zero, values)
    elif values.dtype.kind in "iu":
        style.whole_numbers(ax.xaxis)
    return values


def path(
    name: str,
    values: Vector,
    coef: Matrix,
    columns: Sequence[str],
    chosen: int | None = None,
    quantity: str = "Coefficient",
    ax: Axes | None = None,
) -> Axes:
    """Each column's coefficient (points x columns) against a tuning parameter (ESL figures 3.8 and 3.10).

    The columns that are largest at the chosen point, and then anywhere, are coloured and named.
    """
    ax = style.styled(ax, "", quantity)
    x, largest = complexity_axis(ax, name, values), np.abs(coef).max(axis=0)
    order = np.lexsort((-largest, -np.abs(coef[-1 if chosen is None else chosen])))
    order = order[largest[order] > 0]
    named, rest = order[:MOST_NAMED], order[MOST_NAMED:MOST_LINES]
    ax.axhline(0, color=GREY, linewidth=0.8)
    entries = {}
    if len(rest):
        broken = np.vstack([coef[:, rest], np.full(len(rest), np.nan)]).T.ravel()
        (line,) = ax.plot(np.tile(np.append(x, np.nan), len(rest)), broken, color=PALE, linewidth=0.7)
        of = f" of {len(order) - MOST_NAMED:,}" * (len(order) > MOST_LINES)
        entries[f"{len(rest):,}{of} more"] = line
    for place, column in enumerate(named):
        dash = style.DASHES[place // len(style.COLOURS)]
        ax.plot(x, coef[:, column], color=style.colour(place), linestyle=dash, linewidth=1.4)
    if chosen is not None:
        entries["Chosen"] = ax.axvline(x[chosen], color=GREY, linestyle=":", linewidth=1.3)
    ax.margins(x=0.02)
    _name_ends(ax, x[-1], coef[-1, named], [columns[column] for column in named])
    style.legend(ax, entries)
    return ax


def _name_ends(ax: Axes, x: float, ends: Vector, names: Sequence[str]) -> None:
    """Names in the right margin, moved apart where they would collide, each tied to its line."""
    low, high = ax.get_ylim()
    order = np.argsort(ends, kind="stable")
    steps = np.arange(len(ends)) * min(0.1, 0.2 / style.inches(ax)[1])
    slack = (ends[order] - low) / (high - low) - steps
    balanced = (np.maximum.accumulate(slack) + np.minimum.accumulate(slack[::-1])[::-1]) / 2
    heights = np.clip(balanced, 0.02, 0.98 - steps.max(initial=0)) + steps
    for place, height in zip(order, heights, strict=True):
        tie = {"arrowstyle": "-", "color": style.colour(place), "linewidth": 0.7, "relpos": (0, 0.5)}
        options = {"textcoords": "axes fraction", "arrowprops": {**tie, "shrinkB": 0, "patchA": None}}
        style.note(ax, label(names[place], 16), (x, ends[place]), (1.06, height), **options)


def tuning_curve(
    table: pd.DataFrame,
    minimum: int,
    simplest: int | None,
    quantity: str,
    setting: str = "",
    ax: Axes | None = None,
) -> Axes:
    """`error` and `std_error` against the table's first column, with both choices marked (ESL figure 3.7).

    `minimum` and `simplest`, the choice of the one-standard-error rule, are rows. `setting` gives the
    values of any other parameters.
    """
    ax = style.styled(ax, "", capitalised(quantity))
    name, error, margin = table.columns[0], table["error"].to_numpy(), table["std_error"].to_numpy()
    values, error = table[name].to_numpy(), np.where(np.isfinite(error), error, np.nan)
    x = complexity_axis(ax, name, values)
    if setting:
        ax.set_xlabel(f"{ax.get_xlabel()}, at {setting}")
    floor = np.nanmin(error) / 2 if style.fit_scale(ax, "y", error) else -np.inf
    ax.fill_between(x, np.maximum(error - margin, floor), error + margin, color=BLUE, alpha=0.16, linewidth=0)
    ax.plot(x, error, color=BLUE, linewidth=1.5, marker="o" if len(x) <= MOST_DOTS else "", markersize=3)
    entries = {}
    for words, point, tint, shape, size in (
        ("Minimum", minimum, VERMILION, "o", 6),
        ("Within 1 SE", simplest, GREEN, "s", 9),
    ):
        if point is not None:
            ax.axvline(x[point], color=tint, linestyle=":", linewidth=1.1)
            (dot,) = ax.plot(x[point], error[point], shape, color=tint, markersize=size, markeredgewidth=1.4)
            dot.set_fillstyle("full" if shape == "o" else "none")
            entries[f"{words}: {number(values[point].item(), 3)}"] = dot
    style.legend(ax, entries)
    return ax


def rss(sizes: Vector, squares: Vector, chosen: int, ax: Axes | None = None) -> Axes:
    """The residual sum of squares of the subset of each size (ESL figure 3.5)."""
    ax = style.styled(ax, "", "Residual sum of squares")
    ax.plot(complexity_axis(ax, "n_features", sizes), squares, "o-", color=BLUE, markersize=4)
    (dot,) = ax.plot(sizes[chosen], squares[chosen], "o", color=VERMILION, markersize=8)
    style.legend(ax, {f"Chosen: {sizes[chosen]}": dot})
    return ax
