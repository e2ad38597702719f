"""Numbers, tables and paragraphs for a terminal. No control character in a name passes."""

import textwrap
import unicodedata
from collections.abc import Sequence
from typing import Any

from betahat.core.wording import number, p_value, printable, shortened

WIDTH = 100


def cells(frame: Any) -> list[list[str]]:
    """A table as text: the header, then the rows, each with its label first."""
    labels = [
        " ".join(map(shortened, key)) if isinstance(key, tuple) else shortened(key) for key in frame.index
    ]
    columns = [
        list(map(p_value if name == "p_value" else number, column.tolist())) for name, column in frame.items()
    ]
    return [["", *map(shortened, frame.columns)], *map(list, zip(labels, *columns, strict=True))]


def _width(text: str) -> int:
    return sum(0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF") for c in text)


def table(rows: Sequence[Sequence[str]], left: Sequence[int] = (0,)) -> str:
    """Aligned columns: numbers to the right, and those in `left` to the left."""
    widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]

    def padded(place: int, text: str) -> str:
        gap = " " * (widths[place] - _width(text))
        return text + gap if place in left else gap + text

    return "\n".join("  ".join(padded(*cell) for cell in enumerate(row)).rstrip() for row in rows)


def paragraph(text: str, bullet: bool = False) -> str:
    first, rest = ("- ", "  ") if bullet else ("", "")
    return textwrap.fill(
        printable(text), WIDTH, initial_indent=first, subsequent_indent=rest, break_on_hyphens=False
    )
