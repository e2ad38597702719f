"""Plots as SVG for a page: dark on white, in figures that pyplot does not know of."""

from collections.abc import Callable
from io import StringIO

import numpy as np

from betahat.report.blocks import Picture
from betahat.report.plots.style import INK, Axes, height_for

# Inches. Each is about the width of a phone, so that the lettering stays legible there.
HALF, THIRD = (4.3, 3.3), (3.35, 2.6)
RASTER_DPI = 200  # for clouds of too many points to draw one by one


def size_for(n_rows: int) -> tuple[float, float]:
    """Of a picture with a named row for each item."""
    return HALF[0], height_for(n_rows)


def picture(title: str, caption: str, draw: Callable[..., Axes], size: tuple[float, float] = HALF) -> Picture:
    """`draw` takes the axes as `ax`."""
    from matplotlib.backends.backend_svg import FigureCanvasSVG, RendererSVG
    from matplotlib.figure import Figure

    figure, stream = Figure(size, facecolor="white"), StringIO()
    figure.set_layout_engine("none")
    ax = figure.add_axes((0.14, 0.15, 0.83, 0.76), facecolor="white")
    ax.set_title("", y=1)  # with its place given, Matplotlib does not measure everything to find one
    ax.tick_params(labelcolor=INK)
    for axis in (ax.xaxis, ax.yaxis):
        axis.label.set_color(INK)
    draw(ax=ax)

    # Leave just the margins that the lettering needs, in a third of the time of Matplotlib's layouts.
    figure.set_dpi(72)  # an SVG is measured in points
    page, lettering = figure.bbox, list(filter(None, [ax.get_legend(), *ax.texts]))
    renderer = RendererSVG(page.width, page.height, StringIO())  # type: ignore[no-untyped-call]
    outer, pad = ax.get_tightbbox(renderer, bbox_extra_artists=lettering) or ax.bbox, 0.015 * page.width
    before, after = np.subtract(ax.bbox.min, outer.min) + pad, np.subtract(outer.max, ax.bbox.max) + pad
    after[0] = max(after[0], 3 * pad)  # a tick's label may come to hang over the end
    ax.set_position((*before / page.size, *np.maximum(1 - (before + after) / page.size, 0.2)))

    figure.set_dpi(RASTER_DPI)
    FigureCanvasSVG(figure).print_svg(stream, metadata={"Date": None})  # type: ignore[no-untyped-call]
    return Picture(title, caption, stream.getvalue())
