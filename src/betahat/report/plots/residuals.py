"""Predictions against the response, and the four residual diagnostics.

Each of those takes a table of rows, like that of `OLS.diagnostics`. It has `fitted`, `residual` and
`standardized`; the plot of leverage needs `leverage` and `cooks_distance`.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from betahat.core.arrays import Vector
from betahat.core.errors import InputError
from betahat.data.table import Given
from betahat.report.blocks import largest
from betahat.report.plots import style
from betahat.report.plots.lettering import label
from betahat.report.plots.style import GREY, VERMILION, Axes

MOST_BINS, LEAST_IN_BIN, N_NAMED = 10, 15, 3


def _with_trend(ax: Axes, x: Vector, y: Vector) -> None:
    """The rows, and their means in bins of about equal count."""
    x, y = x[np.isfinite(y)], y[np.isfinite(y)]
    style.points(ax, x, y)
    if (count := min(MOST_BINS, len(x) // LEAST_IN_BIN)) > 1:
        edges = np.quantile(x, np.arange(1, count) / count)
        bins = np.unique(edges.searchsorted(x), return_inverse=True)[1]
        means = [np.bincount(bins, values) / np.bincount(bins) for values in (x, y)]
        style.legend(ax, {"Local mean": ax.plot(*means, color=VERMILION, linewidth=1.8)[0]})


def residuals(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Residuals against fitted values. A bend shows something that the model has missed."""
    column, name = ("deviance", "Deviance residual") if "deviance" in table else ("residual", "Residual")
    ax = style.styled(ax, "Fitted value", name)
    ax.axhline(0, color=GREY, linewidth=0.8)
    _with_trend(ax, table["fitted"].to_numpy(), table[column].to_numpy())
    return ax


def predicted_and_actual(actual: Vector, predicted: Vector, response: str, ax: Axes | None = None) -> Axes:
    """The actual values are upright, so that the local means of a calibrated model lie on the diagonal."""
    ax = style.styled(ax, "Predicted", f"Actual {label(response, 30)}")
    middle = float(np.median(predicted))
    ax.axline((middle, middle), slope=1, color=GREY, linestyle=":", linewidth=1)
    _with_trend(ax, predicted, actual)
    return ax


def quantiles(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """The normal quantile plot. Ends that leave the line show heavy or light tails."""
    ax = style.styled(ax, "Normal quantile", "Standardised residual")
    ordered = np.sort(table["standardized"].dropna().to_numpy())
    style.points(ax, ndtri((np.arange(len(ordered)) + 0.5) / len(ordered)), ordered)
    style.legend(ax, {"Normal errors": ax.axline((0, 0), slope=1, color=VERMILION, linewidth=1.2)})
    return ax


def spread(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """The scale-location plot. A slope shows a variance that changes with the mean."""
    ax = style.styled(ax, "Fitted value", "√|standardised residual|")
    _with_trend(ax, table["fitted"].to_numpy(), np.sqrt(table["standardized"].abs().to_numpy()))
    ax.set_ylim(bottom=0)
    return ax


def leverage(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Residuals against leverage, with the rows of largest Cook's distance named."""
    ax = style.styled(ax, "Leverage", "Standardised residual")
    x, y, distance = (table[name].to_numpy() for name in ("leverage", "standardized", "cooks_distance"))
    ax.axhline(0, color=GREY, linewidth=0.8)
    style.points(ax, x, y)
    ax.margins(0.08)
    ax.set_xlim(left=0)
    worst = largest(distance, min(N_NAMED, np.isfinite(distance).sum()))
    entries = []
    for place, row in enumerate(worst):
        (ring,) = ax.plot(x[row], y[row], style.marker(place), color=VERMILION, fillstyle="none")
        ring.set(markersize=8, markeredgewidth=1.3)
        entries.append((f"Row {label(table.index[row], 12)}", ring))
    style.legend(ax, entries)
    return ax


def diagnostics(table: pd.DataFrame, ax: Given = None) -> Any:
    """All four, on four axes, which are returned as an array."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(2, 2, figsize=(9.0, 7.0), layout="constrained")[1]
    axes = np.asarray(ax, dtype=object)
    if axes.size != 4:
        raise InputError(
            "The diagnostics need four axes, such as those of plt.subplots(2, 2). For one, choose the kind "
            "'residuals', 'qq', 'scale_location' or 'leverage'."
        )
    for draw, each in zip((residuals, quantiles, spread, leverage), axes.flat, strict=True):
        draw(table, each)
    return axes
