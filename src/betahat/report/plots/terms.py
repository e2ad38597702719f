"""The terms of an additive model: effects along a number or by level, above the spread of the rows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from betahat.core.arrays import Vector
from betahat.methods.additive.fit import are_years
from betahat.report.plots import style
from betahat.report.plots.lettering import label, literal
from betahat.report.plots.style import GREY, PALE, Axes, Drawn

Z = 1.96  # standard errors in half a 95% band
STRIP = 0.12  # of the height, for the spread of the rows
N_BINS, MOST_BARS, MOST_TICKS = 30, 12, 5
LEAST_QUANTILES = 6  # fewer knots than this are all the values that there are
SEASONS = {"Jan": 0, "Apr": 90, "Jul": 181, "Oct": 273}  # days into the year
MOST_SKEW = 0.1  # an axis is logarithmic if three quarters of the rows lie in this share of it, at its start
N_STEPS = 200  # of a line on such an axis, where what is straight between knots is not
PANEL = (3.3, 2.7)  # inches


@dataclass(frozen=True)
class Effect:
    """One line, or one set of points. It is NaN where it is not to be drawn."""

    values: Vector
    std_errors: Vector
    name: str = ""
    place: int = 0  # in the order of colours


@dataclass(frozen=True)
class Panel:
    title: str  # of the horizontal axis
    quantity: str
    effects: Sequence[Effect]
    mass: Vector  # the share of the rows at each knot or level; NaN at a knot that only a pair has
    knots: Vector | None = None
    levels: Sequence[str] = ()
    period: float | None = None  # in days, and zero for a date
    multiplies: bool = False  # whether the effects are logarithms of factors
    remark: str = ""
    is_straight: bool = False  # and so is to look straight, however skewed its input


def limits(panels: Sequence[Panel]) -> tuple[float, float]:
    """A scale for them all. A band may run off it, since where rows are few it would flatten the rest."""
    effects = [effect for panel in panels for effect in panel.effects]
    values = np.concatenate([[0.0], *(effect.values for effect in effects)])
    margins = np.concatenate([[0.0], *(Z * effect.std_errors for effect in effects)])
    low, high = np.nanmin(values), np.nanmax(values)
    room = max(0.25 * (high - low), float(np.median(margins)))
    low, high = max(np.nanmin(values - margins), low - room), min(np.nanmax(values + margins), high + room)
    low, high = (low, high) if high > low else (-1.0, 1.0)
    return float(low - 1.5 * STRIP * (high - low)), float(high + 0.04 * (high - low))


def draw(panel: Panel, ax: Axes | None = None, scale: tuple[float, float] | None = None) -> Axes:
    ax = style.styled(ax, panel.title, panel.quantity)
    ax.axhline(0, color=GREY, linewidth=0.8)
    drawn = _points(ax, panel) if panel.knots is None else _lines(ax, panel, panel.knots)
    ax.set_ylim(scale or limits([panel]))
    if panel.multiplies:
        _as_factors(ax)
    style.legend(ax, [(e.name, each) for e, each in zip(panel.effects, drawn, strict=True) if e.name])
    if panel.remark:
        style.note(ax, panel.remark, (0.5, 0.85), xycoords="axes fraction", ha="center")
    return ax


def _lines(ax: Axes, panel: Panel, knots: Vector) -> list[Drawn]:
    drawn: list[Drawn] = []
    is_logged = not panel.is_straight and _is_skewed(panel, knots)
    if is_logged:
        _as_logarithms(ax, knots)
    x = np.union1d(knots, _evenly(ax, knots, N_STEPS)[1:-1]) if is_logged else knots
    for effect in panel.effects:
        values, margin = (np.interp(x, knots, each) for each in (effect.values, Z * effect.std_errors))
        tint = style.colour(effect.place)
        band = ax.fill_between(x, values - margin, values + margin, color=tint, linewidth=0)
        band.set_alpha(0.12 if panel.effects[1:] else 0.2)
        dashes = style.DASHES[effect.place % len(style.DASHES)]
        drawn += ax.plot(x, values, linestyle=dashes, color=tint, linewidth=1.6)
        is_drawn = np.pad(~np.isnan(values), 1)
        if (is_alone := is_drawn[1:-1] & ~is_drawn[:-2] & ~is_drawn[2:]).any():  # which no line would show
            ax.scatter(x[is_alone], values[is_alone], s=14, color=tint)
    own, mass = knots[~np.isnan(panel.mass)], panel.mass[~np.isnan(panel.mass)]
    gaps = np.diff(held := own[mass > 0])
    if not is_logged and 1 < len(held) <= MOST_BARS and (len(held) < LEAST_QUANTILES or (gaps == 1).all()):
        _strip(ax, held, mass[mass > 0], max(0.6 * gaps.min(), np.ptp(knots) / 60))
    else:
        # Knots are quantiles, so their shares are spread over equal bins to show a density.
        bounds = np.concatenate([knots[:1], (own[1:] + own[:-1]) / 2, knots[-1:]])
        edges = _evenly(ax, knots, N_BINS)
        on_page = ax.xaxis.get_transform().transform
        shares = np.diff(np.interp(on_page(edges), on_page(bounds), np.append(0.0, mass.cumsum())))
        _strip(ax, (edges[1:] + edges[:-1]) / 2, shares, np.diff(edges))
    if is_logged:
        return drawn
    if panel.period is not None:
        _as_times(ax, knots, panel.period)
    elif (held == held.round()).all() and knots[-1] - knots[0] < MOST_BARS:
        style.whole_numbers(ax.xaxis)
    else:
        ax.locator_params(axis="x", nbins=MOST_TICKS - 1)
    if panel.period is None and are_years(knots):
        ax.xaxis.set_major_formatter(lambda value, _: f"{value:.10g}")
    return drawn


def _is_skewed(panel: Panel, knots: Vector) -> bool:
    """Whether a plain axis would crush most of the rows against its start."""
    if panel.period is not None or knots[0] < 0 or len(knots) < LEAST_QUANTILES:
        return False
    shares = np.nancumsum(panel.mass)
    upper = knots[shares.searchsorted(0.75 * shares[-1])]
    return bool(upper < MOST_SKEW * knots[-1] and knots[-1] > 100 * knots[knots > 0][0])


def _as_logarithms(ax: Axes, knots: Vector) -> None:
    """With a zero, the axis is plain up to the power of ten at or below the next knot."""
    low, high = np.log10(knots[knots > 0][[0, -1]])
    first = np.ceil(low) if knots[0] else np.floor(low)
    step = np.ceil((high - first + (not knots[0])) / (MOST_TICKS - 1))
    if knots[0]:
        ax.set_xscale("log")
    else:
        ax.set_xscale("symlog", linthresh=10**first, linscale=0.5)
    ticks = [0.0] * (not knots[0]) + list(
        10 ** np.arange(first + step * (not knots[0]) // 2, high + 1e-9, step)
    )
    names = [f"{x:,.10g}" if not x or 1e-3 <= x < 1e5 else f"1e{np.log10(x):.0f}" for x in ticks]
    ax.set_xticks(ticks, names)
    ax.set_xticks([], minor=True)
    name, *notes = ax.get_xlabel().split("\n")
    ax.xaxis.label.set_text("\n".join([f"{name} (log scale)", *notes]))


def _evenly(ax: Axes, knots: Vector, count: int) -> Vector:
    """The edges of so many steps from the first knot to the last, which are equal on the page."""
    scale = ax.xaxis.get_transform()
    first, last = scale.transform(knots[[0, -1]])
    return np.asarray(scale.inverted().transform(np.linspace(first, last, count + 1)))


def _points(ax: Axes, panel: Panel) -> list[Drawn]:
    drawn: list[Drawn] = []
    places, count = np.arange(float(len(panel.levels))), len(panel.effects)
    for k, effect in enumerate(panel.effects):
        x, tint = places + 0.6 * (k - (count - 1) / 2) / count, style.colour(effect.place)
        margin = Z * effect.std_errors
        ax.vlines(x, effect.values - margin, effect.values + margin, color=tint, linewidth=1.2)
        drawn += ax.plot(x, effect.values, style.marker(effect.place), color=tint, markersize=4.5)
    if len(places):
        _strip(ax, places, panel.mass, 0.6)
    width = style.inches(ax)[0]
    names = [label(name, 22 if width > 4 else 14) for name in panel.levels]
    ax.set_xticks(places, names, parse_math=False, usetex=False)
    literal(*ax.get_xticklabels())
    if 0.65 * style.SMALL_FONT_SIZE * max(map(len, names), default=0) * len(names) > 72 * width:
        for text in ax.get_xticklabels():
            text.set(rotation=40, ha="right", rotation_mode="anchor")
    ax.set_xlim(-0.6, max(len(places), 1) - 0.4)
    ax.grid(False, axis="x")
    return drawn


def _strip(ax: Axes, places: Vector, shares: Vector, width: float | Vector) -> None:
    """One shape, since a bar apiece would be slow and swell a page."""
    x = (places[:, None] + np.outer(width, [-0.5, -0.5, 0.5, 0.5])).ravel()
    heights = np.outer(STRIP * shares / (shares.max() or 1.0), [0, 1, 1, 0]).ravel()
    ax.fill(x, heights, color=PALE, linewidth=0, transform=ax.get_xaxis_transform(), zorder=0.9)


def _as_times(ax: Axes, days: Vector, period: float) -> None:
    if period > 1:
        ax.set_xticks(list(SEASONS.values()), list(SEASONS))
    elif period:
        ax.set_xticks(np.arange(5) / 4, [f"{hour:02}:00" for hour in range(0, 25, 6)])
    else:
        first, last = (days[[0, -1]] * 86400).astype("datetime64[s]")
        for unit in "YMDms":
            kind = f"datetime64[{unit}]"
            if len(moments := np.arange(first.astype(kind) + 1, last.astype(kind) + 1)) > 1:
                break
        moments = moments[:: max(1, -(-len(moments) // {"Y": MOST_TICKS, "M": 4}.get(unit, 3)))]
        places = moments.astype("datetime64[s]").astype(np.float64) / 86400
        ax.set_xticks(places, [str(moment).replace("T", "\n") for moment in moments])


def _as_factors(ax: Axes) -> None:
    """Ticks that say by how much a logarithm multiplies."""
    from matplotlib.ticker import MaxNLocator

    low, high = ax.get_ylim()
    if high - low < 2.2:
        factors = np.asarray(MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(np.exp(low), np.exp(high)))
        ticks = np.log(factors[factors > 0])
    else:
        step = np.log(2) if high - low < 5.5 else np.log(10) * np.ceil((high - low) / 16)
        ticks = step * np.arange(np.ceil(low / step), high / step)
    ax.set_yticks(ticks[(ticks >= low) & (ticks <= high)])
    ax.yaxis.set_major_formatter(lambda value, _: f"\N{MULTIPLICATION SIGN}{np.exp(value):.6g}")


def grid(panels: Sequence[Panel], axes: Sequence[Axes] | None = None) -> Sequence[Axes]:
    """On one scale, so that their sizes can be compared. Spare axes are hidden."""
    if axes is None:
        from matplotlib import pyplot

        n_columns = 2 if len(panels) == 4 else min(len(panels), 3)
        n_rows = -(-len(panels) // n_columns)
        size = (PANEL[0] * n_columns, PANEL[1] * n_rows) if panels[1:] else style.SIZE
        figure = pyplot.figure(figsize=size, layout="constrained")
        axes = [figure.add_subplot(n_rows, n_columns, 1 + place) for place in range(len(panels))]
    scale = limits(panels)
    for panel, ax in zip(panels, axes, strict=False):
        draw(panel, ax, scale)
    for ax in axes[len(panels) :]:
        ax.set_axis_off()
    return axes
