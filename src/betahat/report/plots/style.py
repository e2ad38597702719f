"""The one style of every plot. It is set on the axes, so Matplotlib's global settings stay as they are.

The colours are Okabe and Ito's, which the colour-blind can tell apart. Shapes and dashes repeat what they
say, for grey print.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from betahat.core.arrays import Vector
from betahat.core.errors import InputError
from betahat.report.plots.lettering import label, literal

if TYPE_CHECKING:
    import matplotlib.axes
    from matplotlib.artist import Artist
    from matplotlib.axis import Axis
    from matplotlib.container import Container

Axes: TypeAlias = "matplotlib.axes.Axes"
Drawn: TypeAlias = "Artist | Container"  # whatever a legend can name

BLUE, VERMILION, GREEN, PURPLE, ORANGE, SKY = "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9"
INK, GREY, PALE, FAINT = "#22272E", "#6E7781", "#C4CAD1", "#ECEEF1"
COLOURS = (BLUE, VERMILION, GREEN, PURPLE, ORANGE, SKY, INK)
MARKERS = ("o", "s", "^", "D", "v", "P", "X", "<", ">", "*")
DASHES = ("-", "--", "-.", ":")

SIZE = (6.0, 4.2)
FONT_SIZE, SMALL_FONT_SIZE = 9.5, 8.5
MOST_VECTOR_POINTS = 1000


def colour(place: int) -> str:
    return COLOURS[place % len(COLOURS)]


def marker(place: int) -> str:
    return MARKERS[place % len(MARKERS)]


def height_for(n_rows: int) -> float:
    """Inches for a plot with a named row for each item."""
    return max(2.2, 1.0 + 0.23 * n_rows)


def styled(ax: Axes | None, x: str, y: str, size: tuple[float, float] = SIZE) -> Axes:
    """The given axes, or new ones, in the style and with their labels."""
    from matplotlib import axes, ticker

    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=size, layout="constrained")[1]
    if not isinstance(ax, axes.Axes):
        raise InputError(f"ax must be one Matplotlib axes, or None for new ones, not a {type(ax).__name__}.")
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(GREY)
    ax.tick_params(color=GREY, labelsize=SMALL_FONT_SIZE, length=3)
    for axis in (ax.xaxis, ax.yaxis):
        if axis.get_scale() == "linear":
            axis.set_major_locator(ticker.MaxNLocator(6, steps=[1, 2, 5, 10], min_n_ticks=3))
            axis.set_major_formatter(ticker.FuncFormatter(partial(_linear_tick_label, axis)))
    ax.grid(color=FAINT, linewidth=0.8)
    ax.set_axisbelow(True)
    literal(ax.set_xlabel(x, fontsize=FONT_SIZE), ax.set_ylabel(y, fontsize=FONT_SIZE))
    return ax


def inches(ax: Axes) -> Vector:
    """The width and height."""
    return np.multiply(ax.get_position().size, ax.figure.bbox.size) / ax.figure.dpi


def legend(ax: Axes, entries: Mapping[str, Drawn] | Iterable[tuple[str, Drawn]]) -> None:
    """Above the axes, where it hides no data, in as many columns as fit."""
    pairs = list(entries.items() if isinstance(entries, Mapping) else entries)
    if not pairs:
        return
    names, handles = zip(*pairs, strict=True)
    room = 1.05 * inches(ax)[0] * 72 / SMALL_FONT_SIZE
    widths = np.array([0.56 * len(name) + 3 for name in names])
    counts = (-(-len(names) // lines) for lines in range(1, len(names)))
    fitting = (n for n in counts if sum(column.max() for column in np.array_split(widths, n)) <= room)
    # The names go in afterwards, since some versions of Matplotlib skip one that starts with an underscore.
    box = ax.legend(
        handles, ["-"] * len(names), ncols=next(fitting, 1), loc="lower right", frameon=False,
        bbox_to_anchor=(1, 1.02), borderaxespad=0, borderpad=0.1,
        fontsize=SMALL_FONT_SIZE, labelcolor=ax.xaxis.label.get_color(),
        handlelength=1.6, handletextpad=0.4, columnspacing=1.0, labelspacing=0.3,
    )  # fmt: skip
    for text, name in zip(box.get_texts(), names, strict=True):
        text.set_text(name)
        literal(text)


def note(
    ax: Axes, text: str, at: tuple[float, float], offset: tuple[float, float] = (0, 0), **options: Any
) -> None:
    """Small text, so many points away from a place in the data."""
    options = {"color": ax.xaxis.label.get_color(), "textcoords": "offset points", "va": "center", **options}
    literal(ax.annotate(text, at, offset, fontsize=SMALL_FONT_SIZE, **options))


def named_rows(ax: Axes, names: Sequence[object]) -> Vector:
    """A row for each name, the first at the top. Returns their places."""
    places = np.arange(len(names))
    ax.set_yticks(places, [label(name) for name in names], parse_math=False, usetex=False)
    literal(*ax.get_yticklabels())
    ax.set_ylim(max(len(names), 1) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    ax.locator_params(axis="x", nbins=5)
    return places


def points(ax: Axes, x: Vector, y: Vector, place: int = 0, crowd: int = 0) -> None:
    """A cloud of rows, smaller and fainter the more of them share the axes."""
    crowd = max(crowd, len(x))
    size, opacity = (4, 0.75) if crowd <= 200 else (3, 0.55) if crowd <= 3000 else (1.8, 0.35)
    (cloud,) = ax.plot(x, y, marker(place), markersize=size, markeredgewidth=0, color=colour(place))
    cloud.set(alpha=opacity, rasterized=crowd > MOST_VECTOR_POINTS)


def whole_numbers(axis: Axis) -> None:
    from matplotlib.ticker import MaxNLocator

    axis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))


def tick_label(value: float) -> str:
    """Short, and whole in itself: a shared power of ten would run into the legend or the axis's label."""
    if value == 0 or 1e-3 <= abs(value) < 1e5:
        written = f"{value:,.10g}"
    else:
        written = re.sub(r"\.?0*e\+?(-?)0*", r"e\1", f"{value:.9e}")
    return written.replace("-", "\N{MINUS SIGN}")


def _linear_tick_label(axis: Axis, value: float, _: int) -> str:
    """Adding up steps can leave rounding error where a tick should be zero."""
    return tick_label(value if abs(value) > 1e-9 * np.abs(axis.get_view_interval()).max() else 0.0)


def logarithmic(ax: Axes, which: str, values: Vector) -> Vector:
    """A log scale with a few plain ticks for these positive values. Returns the ticks."""
    from matplotlib.ticker import NullLocator

    low, high = np.log10([values.min(), values.max()])
    powers = np.arange(np.floor(low), np.ceil(high) + 1)
    ticks = np.outer(10.0**powers, [1, 3] if high - low < 2.5 else [1]).ravel()
    ticks = ticks[(ticks >= values.min() * 0.999) & (ticks <= values.max() * 1.001)]
    ticks = ticks[:: max(1, -(-len(ticks) // 5))]
    ax.set(**{f"{which}scale": "log"})
    axis = getattr(ax, f"{which}axis")
    axis.set_ticks(ticks)
    axis.set_major_formatter(lambda value, _: tick_label(value))
    axis.set_minor_locator(NullLocator())
    return np.asarray(ticks)


def fit_scale(ax: Axes, which: str, values: Vector) -> bool:
    """Use a log scale, and say so, if the largest errors would flatten all the others."""
    values = values[np.isfinite(values)]
    if is_wide := bool(len(values) and values.min() > 0 and values.max() > 20 * values.min()):
        logarithmic(ax, which, values)
        title = getattr(ax, f"{which}axis").label
        title.set_text(title.get_text() + ("\n" if which == "y" else " ") + "(log scale)")
    return is_wide
