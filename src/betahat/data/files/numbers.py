"""Numbers as people write them: grouped, with either decimal mark, a currency sign or a unit."""

import contextlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from betahat.data.files.cells import MISSING_NUMBER, Cells, count, matching, unparsed

MARKS = ".,"
VOTING_CELLS = 2000
CURRENCY = r"(?:US|[ACR])?\p{Sc}|USD|EUR|GBP|CHF"
UNIT = rf" ?(?:{CURRENCY}|%|°[CF]?|[kcm]?m|[km]?g|m?[ls]|lbs?|oz|in|ft|min|h|[kKM])| \pL[\pL/23]*"
# The sign may stand before the currency, after it, or at the end; accountants use brackets.
PARTS = (
    rf"^(?P<open>[-+(]?) ?(?P<prefix>{CURRENCY})? ?(?P<sign>[-+(]?)"
    r"(?P<digits>[.,]?\d(?:[\d.,' ]*[\d.,])?(?:[eE][-+]?\d+)?|(?i:inf|infinity))"
    rf"(?P<suffix>{UNIT})? ?(?P<close>[-)]?)$"
)
SIGNS = pa.array(["", "+", "-", "()"])


def _grammar(decimal: str) -> str:
    """Unsigned numbers with this decimal mark, in groups of three or in the Indian manner."""
    group = f"[{MARKS.replace(decimal, '')}' ]"
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:{group}\d{{3}})+|[1-9]\d?(?:,\d\d)+,\d{{3}})"
    if decimal == ",":
        whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:{group}\d{{3}})+)"
    return rf"^(?:(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][-+]?\d+)?|(?i:inf|infinity))$"


def decimal_mark(cells: Sequence[str]) -> str | None:
    """The decimal mark under which more of the cells are numbers, if there is one."""
    marked = [cell for cell in cells if "." in cell or "," in cell][:VOTING_CELLS]
    digits = Written.parse(pa.array(marked, pa.string())).digits
    points, commas = (matching(digits, _grammar(mark)) for mark in MARKS)
    return None if points == commas else "." if points > commas else ","


def plain_numbers(text: Any, decimal: str | None) -> Any | None:
    """The numbers, if every cell is a bare one. This is the route that nearly all large files take."""
    if decimal != ".":
        if pc.any(pc.match_substring(text, ".")).as_py():
            return None
        text = pc.replace_substring(text, ",", ".") if decimal else text
    with contextlib.suppress(pa.ArrowInvalid):
        text.slice(0, 64).cast(pa.float64())  # a cast that fails still visits every cell
        return text.cast(pa.float64())
    return None


@dataclass(frozen=True)
class Written:
    """Cells taken apart; null where a cell does not have the shape of a number."""

    digits: Any
    units: Any
    is_negative: Any

    @classmethod
    def parse(cls, text: Any) -> "Written":
        if not pc.all(pc.string_is_ascii(text)).as_py():
            text = pc.replace_substring_regex(pc.utf8_normalize(text, "NFKC"), "[\u2212\u2013]", "-")
            text = pc.replace_substring(text, "\u2019", "'")
        parts = pc.extract_regex(text, PARTS)

        def joined(*names: str) -> Any:
            return pc.binary_join_element_wise(*(pc.struct_field(parts, name) for name in names), "")

        signs = pc.index_in(joined("open", "sign", "close"), SIGNS)
        digits = pc.if_else(pc.is_valid(signs), pc.struct_field(parts, "digits"), None)
        return cls(digits, pc.utf8_trim_whitespace(joined("prefix", "suffix")), pc.greater(signs, 1))

    def values(self, decimal: str) -> Any:
        digits = pc.if_else(pc.match_substring_regex(self.digits, _grammar(decimal)), self.digits, None)
        for group in MARKS.replace(decimal, "") + "' ":
            digits = pc.replace_substring(digits, group, "")
        sizes = pc.replace_substring(digits, ",", ".").cast(pa.float64())
        sizes = pc.if_else(pc.equal(self.units, "%"), pc.divide(sizes, 100.0), sizes)
        return pc.if_else(self.is_negative, pc.negate(sizes), sizes)


@dataclass(frozen=True)
class Numbers:
    """A column of numbers. While `decimal` is None, only values that need no such choice are accepted."""

    decimal: str | None
    missing: frozenset[str]
    unit: str = ""

    def convert(self, cells: Cells) -> Any:
        numbers = self._parse(cells) if cells.is_text else _stored_numbers(cells)
        values = numbers.to_numpy()
        if codes := [float(code.replace(",", ".")) for code in self.missing if _is_numeral(code)]:
            return np.where(np.isin(values, codes), np.nan, values)
        return values

    def _parse(self, cells: Cells) -> Any:
        if (numbers := plain_numbers(cells.values, self.decimal)) is not None:
            return numbers
        text = cells.without(MISSING_NUMBER | self.missing)
        if (numbers := plain_numbers(text, self.decimal)) is not None:
            return numbers
        written = Written.parse(text)
        readings = [written.values(mark) for mark in self.decimal or MARKS]
        numbers = pc.coalesce(*readings)
        if count(numbers) < count(text):
            raise cells.error(
                unparsed(text, numbers),
                "but otherwise holds numbers. Correct or delete it, declare it missing with --missing, or "
                "read the column as categories with --text. (--decimal sets the decimal mark.)",
            )
        if pc.any(differs := pc.not_equal(readings[0], readings[-1])).as_py():
            raise cells.error(
                differs,
                "where the mark could be a decimal mark or separate thousands. "
                "Give the decimal mark with --decimal . or --decimal ,",
            )
        if pc.any(is_foreign := self._foreign(written.units)).as_py():
            raise cells.error(
                is_foreign,
                f"but its other numbers have {f'the unit {self.unit!r}' if self.unit else 'no unit'}. "
                "Convert them to one unit, or read the column as categories with --text.",
            )
        return numbers

    def _foreign(self, units: Any) -> Any:
        """Where the unit is not the column's. Some bare numbers may carry one currency sign."""
        currencies = units.filter(pc.match_substring_regex(units, f"^(?:{CURRENCY})$"))
        allowed = self.unit or (currencies[0].as_py() if len(currencies) else "")
        return pc.and_(pc.not_equal(units, ""), pc.not_equal(units, allowed))


def _is_numeral(text: str) -> bool:
    return bool(re.fullmatch(r"-?\d+([.,]\d*)?", text))


def _stored_numbers(cells: Cells) -> Any:
    values = cells.values
    if pa.types.is_decimal(values.type):
        values = values.cast(pa.string())  # the direct cast is not correctly rounded
    return values.cast(pa.float64(), safe=False)
