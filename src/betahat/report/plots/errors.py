"""Prediction error: of methods side by side, and split into bias and variance (ESL 2.25 and 7.9)."""

from __future__ import annotations

import numpy as np
import pandas as pd

from betahat.core.wording import number
from betahat.report.blocks import capitalised
from betahat.report.plots import style
from betahat.report.plots.paths import MOST_DOTS, complexity_axis
from betahat.report.plots.style import BLUE, GREEN, GREY, PALE, SKY, VERMILION, Axes

# Each part's name, colour as a line, colour as a bar, and dash. Variance is first, so that its bars align.
PARTS = {
    "variance": ("Variance", VERMILION, VERMILION, "--"),
    "bias2": ("Squared bias", BLUE, SKY, "-."),
    "bias2_plus_noise": ("Squared bias + noise", BLUE, SKY, "-."),
    "noise": ("Noise", GREY, PALE, ":"),
}


def ranking(table: pd.DataFrame, metric: str, ax: Axes | None = None) -> Axes:
    """Each method's `error` and one `std_error` either side, by whether it is `tied` with the best."""
    ax = style.styled(ax, capitalised(metric), "", (style.SIZE[0], style.height_for(len(table))))
    rows, tied = style.named_rows(ax, table.index), table["tied"].to_numpy()
    error, margin = table["error"].to_numpy(), table["std_error"].fillna(0).to_numpy()
    tested = table["test_error"].to_numpy() if "test_error" in table else np.zeros(0)
    is_log = style.fit_scale(ax, "x", np.append(error, tested))
    left = np.maximum(error - margin, error / 3 if is_log else 0)
    ax.axvline(error[0], color=BLUE, linestyle=":", linewidth=1)
    entries = {}
    for words, which, tint, face in (
        ("Tied with the best", tied, BLUE, BLUE),
        ("Worse", ~tied, GREY, "white"),
    ):
        if which.any():
            ax.hlines(rows[which], left[which], (error + margin)[which], color=tint, linewidth=1.6)
            (entries[words],) = ax.plot(error[which], rows[which], "o", color=tint, markerfacecolor=face)
    if len(tested):
        (entries["Test rows"],) = ax.plot(tested, rows, "x", color=VERMILION, markeredgewidth=1.5)
    style.legend(ax, entries)
    return ax


def fold_gaps(gaps: pd.DataFrame, tied: pd.Series, ax: Axes | None = None) -> Axes:
    """How far each method's error (columns) is above the best one's in each fold (rows)."""
    size = (style.SIZE[0], style.height_for(gaps.shape[1]))
    ax = style.styled(ax, "Error above the best method's", "", size)
    ax.axvline(0, color=BLUE, linestyle=":", linewidth=1)
    for row, name in zip(style.named_rows(ax, gaps.columns), gaps, strict=True):
        values, tint = gaps[name].dropna().to_numpy(), BLUE if tied[name] else GREY
        (folds,) = ax.plot(values, np.full(len(values), row), "|", color=tint, alpha=0.5, markersize=8)
        (mean,) = ax.plot(values.mean(), row, "D", color=VERMILION, markersize=4.5)
    style.legend(ax, {"One fold": folds, "Mean": mean})
    return ax


def bias_variance(table: pd.DataFrame, ax: Axes | None = None, quantity: str = "Mean squared error") -> Axes:
    """The error and its parts against complexity (ESL figure 2.11), or as one bar for a single model.

    The table has the tuning parameters, `df`, `variance`, `error`, and either `bias2_plus_noise` or `bias2`
    and `noise`. Parameters after the first are held at the values that give the least error.
    """
    parameters = list(table.columns[: list(table.columns).index("df")]) or ["df"]
    others, best = parameters[1:], table.iloc[int(np.nanargmin(table["error"]))]
    table = table[(table[others] == best[others]).all(axis=1)] if others else table
    if len(table) == 1:
        return bias_variance_bars(table.set_axis([f"df = {number(best['df'], 3)}"]), ax, quantity)
    ax = style.styled(ax, "", quantity)
    by_df = parameters[0] != "n_neighbors" and (np.diff(table["df"]) > 0).all()
    name = "df" if by_df else parameters[0]
    x, error = complexity_axis(ax, name, table[name].to_numpy()), table["error"].to_numpy()
    if others:
        ax.set_xlabel(f"{ax.get_xlabel()}, at {', '.join(f'{p} = {number(best[p], 3)}' for p in others)}")
    shape, ink = "o-" if len(x) <= MOST_DOTS else "-", ax.xaxis.label.get_color()
    entries = {"Error": ax.plot(x, error, shape, color=ink, linewidth=2, markersize=3)[0]}
    for part, (words, tint, _, dash) in PARTS.items():
        if part in table:
            (entries[words],) = ax.plot(x, table[part].to_numpy(), color=tint, linestyle=dash, linewidth=1.6)
    least = int(np.nanargmin(error))
    (entries["Least error"],) = ax.plot(x[least], error[least], "D", color=GREEN)
    # Near interpolation the variance is unbounded, and would flatten everything else.
    ax.set_ylim(0, 1.06 * min(np.nanmax(error), 4 * max(error[0], np.nanmedian(error))) or 1.0)
    style.legend(ax, entries)
    return ax


def bias_variance_bars(
    table: pd.DataFrame, ax: Axes | None = None, quantity: str = "Mean squared error"
) -> Axes:
    """The parts of the error, stacked, for each named row of a table."""
    ax = style.styled(ax, quantity, "", (style.SIZE[0], style.height_for(len(table))))
    rows, left, entries = style.named_rows(ax, table.index), np.zeros(len(table)), {}
    for part, (words, _, tint, _) in PARTS.items():
        if part in table:
            entries[words] = ax.barh(rows, table[part].to_numpy(), 0.62, left, color=tint, linewidth=0)
            left = left + table[part].to_numpy()
    if "error" in table and (unsplit := np.isnan(left)).any():
        error = table["error"].to_numpy()
        entries["Not split"] = ax.barh(rows[unsplit], error[unsplit], 0.62, color=PALE, linewidth=0)
    ax.set_xlim(left=0)
    ax.grid(False, axis="y")
    style.legend(ax, entries)
    return ax
