"""Coefficients with their intervals, and the geometry of shrinking them (ESL 3.4)."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from betahat.core.arrays import Matrix, Vector
from betahat.report.plots import style
from betahat.report.plots.lettering import label
from betahat.report.plots.paths import MOST_DOTS
from betahat.report.plots.style import BLUE, GREY, SKY, VERMILION, Axes, Drawn


def coefficients(
    tables: Mapping[str, pd.DataFrame], quantity: str = "Coefficient", ax: Axes | None = None
) -> Axes:
    """Named tables of the same terms: each `estimate`, and `conf_low` to `conf_high` where there are any."""
    terms = next(iter(tables.values())).index
    ax = style.styled(ax, quantity, "", (style.SIZE[0], style.height_for(len(terms))))
    rows, entries = style.named_rows(ax, terms), []
    ax.axvline(0, color=GREY, linewidth=0.8)
    for place, (name, table) in enumerate(tables.items()):
        y, tint = rows + 0.7 * (place - (len(tables) - 1) / 2) / len(tables), style.colour(place)
        estimate = table["estimate"].to_numpy()
        (dots,) = ax.plot(estimate, y, style.marker(place), color=tint, markersize=6 - min(len(tables), 2))
        if "conf_low" in table:
            ax.hlines(y, table["conf_low"], table["conf_high"], color=tint, linewidth=1.2)
        entries.append((label(name), dots))
    style.legend(ax, entries if len(entries) > 1 else [])
    return ax


def _by_component(ax: Axes | None, quantity: str) -> Axes:
    from matplotlib.ticker import PercentFormatter

    ax = style.styled(ax, "Principal component", quantity)
    style.whole_numbers(ax.xaxis)
    ax.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    ax.set_ylim(0, 1.04)
    return ax


def _bars(ax: Axes, heights: Vector) -> Drawn:
    places = np.arange(1, len(heights) + 1)
    if len(heights) <= MOST_DOTS:
        return ax.bar(places, heights, color=SKY, linewidth=0)
    return ax.stairs(heights, np.append(places, len(places) + 1) - 0.5, color=SKY, fill=True)


def _line(ax: Axes, heights: Vector) -> Drawn:
    shape = "o-" if len(heights) <= MOST_DOTS else "-"
    return ax.plot(np.arange(1, len(heights) + 1), heights, shape, color=VERMILION, markersize=4)[0]


def variance(shares: Vector, ax: Axes | None = None) -> Axes:
    """Each principal component's share of the variance, and their running total (ESL 3.49)."""
    ax = _by_component(ax, "Share of the variance")
    style.legend(ax, {"Each component": _bars(ax, shares), "Cumulative": _line(ax, shares.cumsum())})
    return ax


def shrinkage(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """How much of each principal component's fit ridge keeps, beside its variance (ESL figure 3.17)."""
    ax = _by_component(ax, "Share")
    variances, kept = table["variance"].to_numpy(), table["shrinkage"].to_numpy()
    bars = _bars(ax, variances / variances.sum())
    style.legend(ax, {"Of the columns' variance": bars, "Of its fit that ridge keeps": _line(ax, kept)})
    return ax


def contours(
    gram: Matrix,
    least_squares: Vector,
    solution: Vector,
    names: Sequence[str],
    q: float = 1.0,
    l1_ratio: float = 1.0,
    quantity: str = "Coefficient",
    ax: Axes | None = None,
) -> Axes:
    """Ellipses of equal RSS for two coefficients, and the constraint that one touches (ESL figure 3.11).

    The constraint is on `l1_ratio |b|^q + (1 - l1_ratio) b^2 / 2`. A ratio below 1 needs q = 1.
    """
    x, y = (f"{quantity} of {label(name)}" for name in names)
    ax = style.styled(ax, x, y, (5.4, 5.0))
    angles = np.linspace(0, 2 * np.pi, 721)
    circle = np.array([np.cos(angles), np.sin(angles)]).round(15)
    budget = l1_ratio * (np.abs(solution) ** q).sum() + (1 - l1_ratio) * solution @ solution / 2
    slope = l1_ratio * (np.abs(circle) ** q).sum(axis=0)
    radius = (2 * budget / (slope + np.sqrt(slope**2 + 2 * (1 - l1_ratio) * budget))) if budget else 0 * slope
    (ball,) = ax.fill(*circle * radius ** (1 / q), facecolor=SKY, edgecolor=BLUE, alpha=0.55)
    root = np.linalg.cholesky(gram).T
    reach, unit = np.linalg.norm(root @ (solution - least_squares)), np.linalg.solve(root, circle)
    for share in (1 / 3, 2 / 3, 1.0):
        ring = least_squares[:, None] + share * reach * unit
        (ellipse,) = ax.plot(*ring, color=VERMILION, linewidth=1.5 if share == 1 else 0.8)
    for line in (ax.axhline, ax.axvline):
        line(0, color=GREY, linewidth=0.8)
    entries = {
        f"L{q:g} constraint" if l1_ratio == 1 else "Elastic-net constraint": ball,
        "Equal RSS": ellipse,
        "Least squares": ax.plot(*least_squares, "x", color=VERMILION, markeredgewidth=1.8)[0],
        "This fit": ax.plot(*solution, "o", color=ax.xaxis.label.get_color())[0],
    }
    ax.set_aspect("equal", adjustable="datalim")
    style.legend(ax, entries)
    return ax
