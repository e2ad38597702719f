"""Cells of text: which of them are missing, and how a message names one."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from betahat.core.errors import InputError

Result = TypeVar("Result")

MISSING = frozenset(
    {"", "NA", "N/A", "n/a", "N/a", "<NA>", "NaN", "nan", "NaT", "NULL", "null", "(null)", r"\N", "?"}
    | {"#N/A", "#NV", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!"}
)
# Among words, each of these can be a level.
MISSING_NUMBER = MISSING | {"None", "none", "na", "Na", "n.a.", "NAN", "Null", "missing", "Missing"}
MISSING_NUMBER |= {".", "..", "-", "--", "\N{EN DASH}", "\N{EM DASH}"}


@dataclass(frozen=True)
class Cells:
    """Consecutive values of one column, as the file holds them."""

    name: str
    values: Any  # an Arrow chunked array
    place: Callable[[int], str]  # from a position here to words such as "row 7"

    @property
    def is_text(self) -> bool:
        return bool(self.values.type in (pa.string(), pa.large_string(), pa.null()))

    def without(self, markers: Collection[str]) -> Any:
        """The values as text, stripped, and null where they are among the markers."""
        text = pc.utf8_trim_whitespace(self.values.cast(pa.string()))
        return pc.if_else(pc.is_in(text, pa.array(list(markers), pa.string())), None, text)

    def apply(self, function: Callable[["Cells"], Result]) -> Result:
        """The function's result, or an error that names the column if Arrow cannot convert its type."""
        try:
            return function(self)
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
            raise InputError(
                f"Column {self.name!r} is stored as {self.values.type} from {self.place(0)}, which cannot be "
                "used or does not match the rows before. Save it as numbers or text, or --drop it."
            ) from error

    def error(self, is_bad: Any, reason: str) -> InputError:
        """The error that names the first bad value and its row."""
        position = pc.index(is_bad, True).as_py()
        value = str(self.values[position].as_py()).strip()[:60]
        return InputError(f"Column {self.name!r} has {value!r} in {self.place(position)}, {reason}")


def joined(columns: Sequence[Any]) -> Any:
    """One column from its parts. Files may store it in different types."""
    types = {column.type for column in columns}
    if len(types) > 1:
        is_numeric = all(pa.types.is_integer(stored) or pa.types.is_floating(stored) for stored in types)
        columns = [column.cast(pa.float64() if is_numeric else pa.string(), safe=False) for column in columns]
    return pa.chunked_array([chunk for column in columns for chunk in column.chunks], columns[0].type)


def count(values: Any) -> int:
    """How many values are not null."""
    return int(len(values) - values.null_count)


def matching(text: Any, pattern: str) -> int:
    return int(pc.sum(pc.match_substring_regex(text, pattern)).as_py() or 0)


def unparsed(text: Any, parsed: Any) -> Any:
    return pc.and_(pc.is_valid(text), pc.is_null(parsed))
