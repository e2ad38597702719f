"""Numbers, tables and paragraphs for a terminal. No control character in a name passes."""

import textwrap
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np

WIDTH = 100
LONGEST_NAME = 40


def printable(text: object) -> str:
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in str(text))


def shortened(text: object, most: int = LONGEST_NAME) -> str:
    text = printable(text)
    return (
        text
        if len(text) <= most
        else f"{text[: most // 2 - 1]}...{text[len(text) - (most - most // 2 - 2) :]}"
    )


def number(value: Any, digits: int = 4) -> str:
    """So many significant digits, and no exponent for ordinary sizes. Nothing for a missing value."""
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, int | np.integer):
        return f"{value:,}"
    if not isinstance(value, float | np.floating):
        return "" if value is None else printable(value)
    value = float(value)
    if np.isnan(value):
        return ""
    if value == 0 or (abs(value) < 1e9 and value.is_integer()):
        return f"{value + 0.0:,.0f}"
    return f"{value:,.0f}" if 10 ** (digits - 1) <= abs(value) < 1e9 else f"{value:#.{digits}g}".rstrip(".")


def p_value(value: float) -> str:
    return "<2e-16" if value < 2e-16 else number(float(value), 3)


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
