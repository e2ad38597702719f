"""Cells of text: which of them are missing, and how a message names one."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from betahat.core.arrays import Indices, Vector
from betahat.core.errors import InputError, Unforeseen

Arrow: TypeAlias = pa.Array | pa.ChunkedArray
Converted: TypeAlias = Vector | pd.api.extensions.ExtensionArray  # a column, ready for a frame

MOST_TALLIED = 200_000  # so many different values show what a column is

MISSING = frozenset(
    {"", "NA", "N/A", "n/a", "N/a", "<NA>", "NaN", "nan", "NaT", "NULL", "null", "(null)", r"\N", "?"}
    | {"#N/A", "#NV", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!"}
)
# Among words, each of these can be a level.
MISSING_NUMBER = MISSING | {"None", "none", "na", "Na", "n.a.", "NAN", "Null", "missing", "Missing"}
MISSING_NUMBER |= {".", "..", "...", ":", "-", "--", "\N{EN DASH}", "\N{EM DASH}"}


@dataclass(frozen=True)
class RawColumn:
    """Consecutive values of one column, as the file holds them."""

    name: str
    values: pa.ChunkedArray
    place: Callable[[int], str]  # from a position here to words such as "row 7"

    @property
    def is_text(self) -> bool:
        return bool(self.values.type in (pa.string(), pa.large_string(), pa.null()))

    @property
    def text(self) -> Arrow:
        """A workbook stores the identifier 12345678901 as a float, which Arrow would give an exponent."""
        text = self.values.cast(pa.string())
        if not pa.types.is_float64(self.values.type):
            return text
        is_whole = pc.and_(pc.equal(pc.floor(self.values), self.values), pc.less(pc.abs(self.values), 1e18))
        return pc.coalesce(pc.if_else(is_whole, self.values, None).cast(pa.int64()).cast(pa.string()), text)

    def as_written(self) -> Converted:
        with self.converting():
            return self.text.to_numpy()

    @contextmanager
    def converting(self) -> Iterator[None]:
        """Name the column if Arrow cannot convert its type."""
        try:
            yield
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
            raise InputError(
                f"Column {self.name!r} is stored as {self.values.type} from {self.place(0)}, which cannot be "
                "used or does not match the rows before. Save it as numbers or text, or leave it out."
            ) from error

    def refuse(self, is_bad: Arrow, reason: str) -> None:
        """If any value is bad, name the first and its row."""
        if (position := pc.index(is_bad, True).as_py()) >= 0:
            value = str(self.values[position].as_py()).strip()[:60]
            raise Unforeseen(f"Column {self.name!r} has {value!r} in {self.place(position)}, {reason}")

    def refuse_unparsed(self, text: Arrow, parsed: Arrow, reason: str) -> None:
        if parsed.null_count > text.null_count:
            self.refuse(pc.and_(pc.is_valid(text), pc.is_null(parsed)), reason)


@dataclass(frozen=True)
class TextCounts:
    """The different texts of a column in order of appearance, and how often each occurs."""

    texts: Arrow
    counts: Indices

    @classmethod
    def of(cls, values: Arrow) -> "TextCounts":
        found = pc.value_counts(values.cast(pa.string()).drop_null())[:MOST_TALLIED]
        return cls(found.field("values"), found.field("counts").to_numpy())

    def __add__(self, other: "TextCounts") -> "TextCounts":
        texts = pa.concat_arrays([self.texts, other.texts])
        return TextCounts(texts, np.append(self.counts, other.counts)).merged()

    def merged(self) -> "TextCounts":
        """With each text once."""
        codes = self.texts.dictionary_encode()
        counts = np.bincount(codes.indices.to_numpy(), self.counts).astype(np.intp)
        return TextCounts(codes.dictionary[:MOST_TALLIED], counts[:MOST_TALLIED])

    def without(self, markers: Collection[str]) -> "TextCounts":
        texts = without(self.texts, markers)
        return TextCounts(texts, self.counts).where(pc.is_valid(texts))

    def where(self, chosen: Arrow) -> "TextCounts":
        chosen = chosen.fill_null(False)
        return TextCounts(self.texts.filter(chosen), self.counts[chosen.to_numpy(zero_copy_only=False)])

    def matching(self, pattern: str) -> "TextCounts":
        return self.where(pc.match_substring_regex(self.texts, pattern))

    @property
    def total(self) -> int:
        return int(self.counts.sum())

    @property
    def commonest(self) -> str:
        return str(self.texts[int(self.counts.argmax())].as_py())


def without(values: Arrow, markers: Collection[str]) -> Arrow:
    """The values as text, stripped, and null where they are among the markers."""
    text = pc.utf8_trim_whitespace(pc.ascii_rtrim(values.cast(pa.string()), "\x1a"))  # DOS ends a file so
    return pc.if_else(pc.is_in(text, pa.array(list(markers), pa.string())), None, text)


def joined(columns: Sequence[Arrow]) -> Arrow:
    """One column from its parts. Files may store it in different types."""
    types = {column.type for column in columns} - {pa.null()} or {pa.null()}
    if len(types) == 1:
        (common,) = types
    elif all(map(pa.types.is_integer, types)):
        common = pa.int64()
    elif all(pa.types.is_integer(stored) or pa.types.is_floating(stored) for stored in types):
        common = pa.float64()
    else:
        common = pa.string()
    columns = [column if column.type == common else column.cast(common, safe=False) for column in columns]
    return pa.chunked_array([chunk for column in columns for chunk in column.chunks], common)


def matching(text: Arrow, pattern: str) -> int:
    return int(pc.sum(pc.match_substring_regex(text, pattern)).as_py() or 0)
