"""Categories: one spelling for each level, whatever its padding, case or Unicode form."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from betahat.core.errors import InputError, option
from betahat.data.readings import Levels
from betahat.data.sources.files.cells import MISSING, Converted, RawColumn
from betahat.data.table import folded

MOST_REMEMBERED = 100_000  # a column with more levels is an identifier, and must not fill the memory
GENOTYPE = re.compile(r"(?:([a-z])/?\1)+")
CODE = re.compile(r"[A-Z]{2,5}")
WORDS = {"YES", "NO", "TRUE", "FALSE", "ON", "OFF", "LOW", "MID", "MED", "HIGH", "MALE", "PASS", "FAIL"}
REGIONS = {"emea", "apac", "latam", "eu", "europe", "asia", "asia pacific"}


def na_is_a_code(others: set[str]) -> bool:
    """Beside other codes or the names of regions, NA is Namibia or North America."""
    are_codes = len(others) > 1 and all(map(CODE.fullmatch, others)) and not others <= WORDS
    return are_codes or any(level.lower() in REGIONS for level in others)


@dataclass(frozen=True)
class Speller:
    """Converts a column of categories.

    A level is spelt as it was first learnt, so that the spelling does not depend on how the rows are
    chunked.
    """

    name: str
    reading: Levels
    notify: Callable[[str], None]
    aliases: dict[str, str]
    spellings: dict[str, str] = field(default_factory=dict)
    paddings: dict[str, str] = field(default_factory=dict)

    def learn(self, levels: Iterable[str]) -> "Speller":
        for level in levels:
            self.spellings.setdefault(folded(level), unicodedata.normalize("NFC", level.strip()))
        return self

    def convert(self, cells: RawColumn) -> Converted:
        text = cells.text
        distinct = pc.unique(text).drop_null()
        found = distinct.to_pylist()
        if (spelt := list(map(self._level, found))) != found:
            text = pa.array(spelt, pa.string()).take(pc.index_in(text, distinct))
        return text.to_pandas().array

    def _level(self, cell: str) -> str | None:
        level = cell.strip()
        if not level or level in self.reading.missing:
            return None
        if level in MISSING and level not in self.reading.not_missing:
            self.notify(
                f"{level!r} is read as a missing value among categories: first in column {self.name!r}. If "
                f"it is a level, pass {option('not_missing', level)}."
            )
            return None
        if level in self.aliases:
            return self.aliases[level]
        level = level if level.isascii() else unicodedata.normalize("NFC", level)
        if len(self.paddings) >= MOST_REMEMBERED:
            return level if self.reading.keep_case else self.spellings.get(folded(level), level)
        if (first := self.paddings.setdefault(level, cell)) != cell:
            self.notify(
                f"Column {self.name!r} has levels that differ only in padding or Unicode form: {cell!r} and "
                f"{first!r} are read as one."
            )
        return level if self.reading.keep_case else self._usual(level)

    def _usual(self, level: str) -> str:
        usual = self.spellings.setdefault(key := folded(level), level)
        if usual != level:
            if GENOTYPE.fullmatch(key):
                raise InputError(
                    f"Column {self.name!r} has the levels {usual!r} and {level!r}, which differ only in "
                    f"case, as genotypes do. Keep them apart with {option('keep_case', True)}, or spell "
                    f"them alike."
                )
            self.notify(
                f"Column {self.name!r} has levels that differ only in case or spacing: {level!r} is read as "
                f"{usual!r}. Keep them apart with {option('keep_case', True)}."
            )
        return usual


def stored_levels(values: pa.ChunkedArray) -> tuple[str, ...]:
    """Those of a dictionary column, in their own order."""
    levels = (level for chunk in values.chunks for level in chunk.dictionary.cast(pa.string()).to_pylist())
    return tuple(level for level in dict.fromkeys(levels) if level is not None)


def convert_dictionary(
    cells: RawColumn, levels: tuple[str, ...], ordered: bool, missing: tuple[str, ...]
) -> Converted:
    """Levels that the file stores as such are taken as they are."""
    text = cells.values.cast(pa.string())
    text = pc.if_else(pc.is_in(text, pa.array(missing, pa.string())), None, text)
    codes = pc.index_in(text, pa.array(levels, pa.string()))
    cells.refuse_unparsed(text, codes, "which is not among the stored levels of its first rows.")
    return pd.Categorical.from_codes(codes.fill_null(-1).to_numpy(), levels, ordered=ordered)
