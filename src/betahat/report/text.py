"""Blocks as text for a terminal, which shows no pictures. No control character in a name passes."""

import textwrap
import unicodedata
from collections.abc import Iterable, Iterator, Sequence

from betahat.core.wording import printable
from betahat.report.blocks import Bullets, Element, Paragraph, Tabular

WIDTH = 100


def _width(text: str) -> int:
    return sum(0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF") for c in text)


def table(rows: Sequence[Sequence[str]], left: Sequence[int] = (0,)) -> str:
    """Aligned columns: numbers to the right, and those in `left` to the left."""
    widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]

    def padded(place: int, text: str) -> str:
        gap = " " * (widths[place] - _width(text))
        return text + gap if place in left else gap + text

    return "\n".join("  ".join(padded(*cell) for cell in enumerate(row)).rstrip() for row in rows)


def _wrapped(text: str, bullet: bool = False) -> str:
    first, rest = ("- ", "  ") if bullet else ("", "")
    return textwrap.fill(
        printable(text), WIDTH, initial_indent=first, subsequent_indent=rest, break_on_hyphens=False
    )


def _lines(block: Element) -> Iterator[str]:
    match block:
        case Paragraph():
            yield from map(_wrapped, block.each_line)
        case Bullets():
            yield printable(block.title)
            yield from (_wrapped(line, bullet=True) for line in block.lines)
        case Tabular():
            yield from (_wrapped(block.title), table(block.rows, (0, *block.words)), _wrapped(block.caption))


def draw(blocks: Iterable[Element]) -> str:
    return "\n\n".join(filter(None, ("\n".join(filter(None, _lines(block))) for block in blocks)))
