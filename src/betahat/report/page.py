"""A report as one HTML page, with no script and nothing to fetch. All its text is escaped."""

from base64 import b64encode
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.resources import files
from io import StringIO
from typing import Any

from betahat.core.wording import printable
from betahat.report.plots.style import detached_axes, fill_figure, height_for

# Inches. Each is about the width of a phone, so that the lettering stays legible there.
HALF, THIRD = (4.3, 3.3), (3.35, 2.6)
RASTER_DPI = 200  # for clouds of too many points to draw one by one


@dataclass(frozen=True)
class Text:
    words: str
    is_aside: bool = False


@dataclass(frozen=True)
class Items:
    title: str
    lines: Sequence[str]


@dataclass(frozen=True)
class Table:
    """Rows of text: the header first, and each with its label first."""

    rows: Sequence[Sequence[str]]
    caption: str = ""
    marked: Sequence[int] = ()  # rows of the body
    words: Sequence[int] = ()  # the columns that are not numbers
    shades: Any = None  # from 0 to 1, for each number


@dataclass(frozen=True)
class Picture:
    title: str
    caption: str
    svg: str  # in base 64: as an image, nothing in it can reach the page


@dataclass(frozen=True)
class Gallery:
    pictures: Sequence[Picture]
    columns: int = 2


Part = Text | Items | Table | Gallery


@dataclass(frozen=True)
class Section:
    title: str
    parts: Sequence[Part]


def picture(title: str, caption: str, draw: Callable[..., Any], size: tuple[float, float] = HALF) -> Picture:
    """`draw` takes the axes as `ax`."""
    from matplotlib.backends.backend_svg import FigureCanvasSVG, RendererSVG

    ax, stream = detached_axes(size), StringIO()
    draw(ax=ax)
    ax.figure.set_dpi(72)  # an SVG is measured in points
    width, height = ax.figure.bbox.size
    fill_figure(ax, RendererSVG(width, height, StringIO()))  # type: ignore[no-untyped-call]
    ax.figure.set_dpi(RASTER_DPI)
    FigureCanvasSVG(ax.figure).print_svg(stream, metadata={"Date": None})  # type: ignore[no-untyped-call]
    return Picture(title, caption, b64encode(stream.getvalue().encode()).decode())


def size_for(n_rows: int) -> tuple[float, float]:
    """Of a picture with a named row for each item."""
    return HALF[0], height_for(n_rows)


def _visible(value: object) -> str:
    """A control character could reorder or hide the text around it."""
    return str(value) if str(value).isprintable() else printable(value)


def render(
    title: str, heading: str, verdict: str, facts: Sequence[Sequence[str]], sections: Sequence[Section]
) -> str:
    """`facts` are the headline figures: each a name, a value and a remark."""
    from jinja2 import Environment, StrictUndefined

    environment = Environment(
        autoescape=True, finalize=_visible, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["kind"] = lambda part: type(part).__name__
    template = environment.from_string(files(__package__).joinpath("page.html.jinja").read_text("utf-8"))
    return template.render(title=title, heading=heading, verdict=verdict, facts=facts, sections=sections)
