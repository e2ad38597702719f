"""Classes: where they lie, where a model divides them, and how good its probabilities are (ESL 4).

A tally belongs to one class. It has a column for each bin of that class's probability, in rising order,
and three rows: the weight of the class's own rows, the weight of all rows, and their total probability.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from betahat.core.arrays import Indices, Matrix, Vector
from betahat.core.errors import InputError
from betahat.report.plots import style
from betahat.report.plots.lettering import label
from betahat.report.plots.style import BLUE, GREY, PALE, Axes, Drawn

MOST_IN_LEGEND, MOST_CURVES, N_GROUPS = 12, 4, 10
SQUARE = (5.0, 4.8)


def _clouds(ax: Axes, places: Matrix, classes: Indices, names: Sequence[str]) -> None:
    """The rows of each class. Too many for a legend are named at their centres."""
    entries = []
    for k in np.unique(classes):
        own = places[classes == k]
        style.points(ax, own[:, 0], own[:, 1], k, len(places))
        entries.append((label(names[k]), ax.plot([], [], style.marker(k), color=style.colour(k))[0]))
        if len(names) > MOST_IN_LEGEND:
            style.note(ax, label(names[k], 10), own.mean(axis=0), ha="center", fontweight="bold")
    style.legend(ax, entries if len(names) <= MOST_IN_LEGEND else [])


def coordinates(
    scores: Matrix, classes: Indices, names: Sequence[str], titles: Sequence[str], ax: Axes | None = None
) -> Axes:
    """Rows in two discriminant coordinates, with centroids (ESL figure 4.8); in one, a histogram a class."""
    ax = style.styled(ax, titles[0], titles[1] if len(titles) > 1 else "Rows")
    if scores.shape[1] == 1:
        edges, entries = np.histogram_bin_edges(scores, 30), []
        for k in np.unique(classes):
            counts = np.histogram(scores[classes == k], edges)[0]
            tint, dash = style.colour(k), style.DASHES[k % len(style.DASHES)]
            ax.stairs(counts, edges, fill=True, alpha=0.2, color=tint)
            entries.append((label(names[k]), ax.stairs(counts, edges, linewidth=1.5, color=tint, ls=dash)))
        style.legend(ax, entries[:MOST_IN_LEGEND])
        return ax
    _clouds(ax, scores, classes, names)
    for k in np.unique(classes) if len(names) <= MOST_IN_LEGEND else ():
        centroid = scores[classes == k].mean(axis=0)
        ax.plot(*centroid, style.marker(k), markersize=9, color=style.colour(k), markeredgecolor="black")
    return ax


def boundary(
    grid: tuple[Vector, Vector],
    scores: Matrix,
    places: Matrix,
    classes: Indices,
    names: Sequence[str],
    columns: Sequence[str],
    caveat: str = "",
    ax: Axes | None = None,
) -> Axes:
    """The region in which each class scores highest (y x x x classes), under the rows (ESL figure 4.1)."""
    x, y = (label(column, 36) for column in columns)
    ax = style.styled(ax, f"{x}\n({caveat})" if caveat else x, y)
    ax.grid(False)
    for k in np.unique(scores.argmax(axis=-1)):
        lead = scores[..., k] - np.delete(scores, k, axis=-1).max(axis=-1)
        if lead.max() > 0:
            ax.contourf(*grid, lead, [0, 2 * lead.max()], colors=[style.colour(k)], alpha=0.14)
        if lead.min() < 0 < lead.max():
            ax.contour(*grid, lead, [0], colors=[GREY], linewidths=1)
    _clouds(ax, places, classes, names)
    return ax


def _unit_square(ax: Axes | None, x: str, y: str) -> tuple[Axes, Drawn]:
    ax = style.styled(ax, x, y, SQUARE)
    ax.set(xlim=(-0.03, 1.03), ylim=(-0.03, 1.03))
    return ax, ax.plot([0, 1], [0, 1], color=GREY, linestyle=":", linewidth=1)[0]


def roc(tallies: Sequence[Matrix], names: Sequence[str], ax: Axes | None = None) -> Axes:
    """ROC curves: of the second of two classes, or of each against the rest with the hardest named."""
    curves = []
    for k in range(len(names) == 2, len(names)):
        own, every = np.pad(tallies[k][:2, tallies[k][1] > 0][:, ::-1].cumsum(axis=1), ((0, 0), (1, 0)))
        if 0 < own[-1] < every[-1]:
            false, true = (every - own) / (every[-1] - own[-1]), own / own[-1]
            curves.append((np.trapezoid(true, false), k, false, true))
    if not curves:
        raise InputError("An ROC curve needs rows of at least two classes.")
    ax, diagonal = _unit_square(ax, "False positive rate", "True positive rate")
    entries = []
    for place, (area, k, false, true) in enumerate(sorted(curves, key=lambda curve: curve[:2])):
        if place < MOST_CURVES:
            (line,) = ax.plot(false, true, color=style.colour(place), linestyle=style.DASHES[place], zorder=3)
            entries.append((f"{label(names[k], 16)} (area {area:.3f})", line))
        else:
            (line,) = ax.plot(false, true, color=PALE, linewidth=0.8)
    if len(curves) > MOST_CURVES:
        entries.append((f"{len(curves) - MOST_CURVES:,} more", line))
    style.legend(ax, [*entries, ("Chance", diagonal)])
    return ax


def calibration(tallies: Sequence[Matrix], names: Sequence[str], ax: Axes | None = None) -> Axes:
    """How often a class occurs against its predicted probability, with 95% Wilson intervals.

    More than two classes are pooled. Groups are halfway between equal in width and equal in weight, so
    that neither a rare class nor a confident model leaves only one or two.
    """
    subject = label(names[1], 16) if len(names) == 2 else "a class"
    ax, diagonal = _unit_square(ax, f"Predicted probability of {subject}", "Observed share")
    tally = np.hstack(list(tallies[len(names) == 2 :]))
    tally = tally[:, tally[1] > 0]
    tally = tally[:, np.argsort(tally[2] / tally[1])]
    position = (tally[2] / tally[1] + (tally[1].cumsum() - tally[1] / 2) / tally[1].sum()) / 2
    groups = np.unique((N_GROUPS * position).astype(np.intp), return_inverse=True)[1]
    own, weight, probability = (np.bincount(groups, values) for values in tally)
    x, share, z = probability / weight, np.minimum(own / weight, 1.0), 1.96
    centre = (own + z**2 / 2) / (weight + z**2)
    margin = z * np.sqrt(own * (1 - share) + z**2 / 4) / (weight + z**2)
    ax.vlines(x, centre - margin, centre + margin, color=BLUE, linewidth=1, alpha=0.6)
    (line,) = ax.plot(x, share, "o", color=BLUE, markersize=5)
    style.legend(ax, {"Observed, 95% interval": line, "Calibrated": diagonal})
    return ax
