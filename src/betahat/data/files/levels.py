"""Categories: one spelling for each level, whatever its padding, case or Unicode form."""

import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from betahat.core.errors import InputError
from betahat.data.files.cells import Cells

MOST_REMEMBERED = 100_000  # a column with more levels is an identifier, and must not fill the memory
VOTING_ROWS = 1000
GENOTYPE = re.compile(r"(?:([a-z])/?\1)+")


@dataclass(frozen=True)
class Levels:
    """A column of categories.

    A level is spelt as most of the first rows spell it, or else as it first appears, so that the
    spelling does not depend on how the rows are chunked.
    """

    missing: frozenset[str]
    keep_case: bool
    notify: Callable[[str], None]
    order: tuple[str, ...] = ()
    spellings: dict[str, str] = field(default_factory=dict)

    def learn(self, cells: Cells) -> "Levels":
        counts = pc.value_counts(cells.without(self.missing)[:VOTING_ROWS].drop_null()).to_pylist()
        for entry in sorted(counts, key=lambda entry: (-entry["counts"], entry["values"])):
            self._spelling(entry["values"], cells.name)
        return self

    def convert(self, cells: Cells) -> Any:
        text = cells.without(self.missing)
        if self.order:
            codes = pc.index_in(text, pa.array(self.order))
            if codes.null_count > text.null_count:
                raise cells.error(
                    pc.and_(pc.is_valid(text), pc.is_null(codes)),
                    "which is not among the ordered levels of its first rows. Read it unordered with --text.",
                )
            return pd.Categorical.from_codes(codes.fill_null(-1).to_numpy(), self.order, ordered=True)
        if len(self.spellings) < MOST_REMEMBERED:
            distinct = pc.unique(text).drop_null()
            found = distinct.to_pylist()
            spelt = [self._spelling(level, cells.name) for level in found]
            if spelt != found:
                text = pa.array(spelt, pa.string()).take(pc.index_in(text, distinct))
        return text.to_pandas().array

    def _spelling(self, level: str, column: str) -> str:
        level = unicodedata.normalize("NFC", level)
        if level == "NA":
            self.notify(
                f"Column {column!r} holds two-letter codes, so 'NA' is read as one of them. "
                "If it marks missing values, pass --missing NA."
            )
        if self.keep_case:
            return level
        key = " ".join(unicodedata.normalize("NFKC", level).casefold().split())
        usual = self.spellings.setdefault(key, level)
        if usual != level:
            if GENOTYPE.fullmatch(key):
                raise InputError(
                    f"Column {column!r} has the levels {usual!r} and {level!r}, which differ only in case, "
                    "as genotypes do. Keep them apart with --keep-case, or spell them alike."
                )
            self.notify(
                f"Column {column!r} has levels that differ only in case or spacing: {level!r} is read as "
                f"{usual!r}. Keep them apart with --keep-case."
            )
        return usual
