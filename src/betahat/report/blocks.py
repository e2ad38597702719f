"""What summaries and reports are made of. `text` and `html` draw them, and show every string as text."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from betahat.core.arrays import Indices, Matrix, Vector
from betahat.core.wording import number, p_value, shortened


@dataclass(frozen=True)
class Paragraph:
    lines: str | Sequence[str]
    emphasis: Literal["", "strong", "aside"] = ""

    @property
    def each_line(self) -> Sequence[str]:
        return [self.lines] if isinstance(self.lines, str) else self.lines


@dataclass(frozen=True)
class Bullets:
    title: str
    lines: Sequence[str]


@dataclass(frozen=True)
class Tabular:
    """Rows of text: the header first, and each with its label first."""

    rows: Sequence[Sequence[str]]
    title: str = ""
    caption: str = ""
    marked: Sequence[int] = ()  # rows of the body
    words: Sequence[int] = ()  # the columns that are not numbers
    shades: Matrix | None = None  # from 0 to 1, for each number


@dataclass(frozen=True)
class Picture:
    title: str
    caption: str
    svg: str


@dataclass(frozen=True)
class Gallery:
    pictures: Sequence[Picture]
    columns: int = 2


Element = Paragraph | Bullets | Tabular | Gallery
Sections = dict[str, list[Element]]  # by title


def capitalised(words: str) -> str:
    return words[:1].upper() + words[1:]


def largest(sizes: Vector, most: int) -> Indices:
    """The places of those that there is room to show, the largest first."""
    return np.argsort(-sizes, kind="stable")[:most]


def cells(frame: pd.DataFrame) -> list[list[str]]:
    """The rows of a `Tabular`."""
    labels = [
        " ".join(map(shortened, key)) if isinstance(key, tuple) else shortened(key) for key in frame.index
    ]
    columns = [
        list(map(p_value if name == "p_value" else number, column.tolist())) for name, column in frame.items()
    ]
    return [["", *map(shortened, frame.columns)], *map(list, zip(labels, *columns, strict=True))]
