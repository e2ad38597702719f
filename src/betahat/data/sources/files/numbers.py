"""Numbers as people write them: grouped, with either decimal mark, a currency, a multiplier or a unit."""

import contextlib
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from betahat.core.errors import option
from betahat.data.readings import Numbers
from betahat.data.sources.files.cells import MISSING_NUMBER, Arrow, Converted, RawColumn, matching, without
from betahat.data.table import LONG_INTEGER

MARKS = ".,"
VOTING_CELLS = 2000
MULTIPLIERS = {"thousand": 1e3, "million": 1e6, "billion": 1e9, "Mio": 1e6, "mn": 1e6, "bn": 1e9}
MULTIPLIERS |= {"k": 1e3, "K": 1e3, "M": 1e6, "B": 1e9}
MULTIPLIER = "|".join(MULTIPLIERS)
CURRENCY = r"(?:US|[ACR])?[$¢-¥\x{20a0}-\x{20c0}]|USD|EUR|GBP|CHF"
MEASURE = r"%|‰|°[CF]?|[kcm]?m|[km]?g|m?[ls]|lbs?|oz|in|ft|min|h"
UNIT = rf" ?(?:(?:{MULTIPLIER})? ?(?:{CURRENCY})|{MULTIPLIER}|{MEASURE})| \pL[\pL/23]*"
KNOWN_UNIT = rf"^(?:{CURRENCY}|{MEASURE}|)$"
# The sign may stand before the currency, after it, or at the end; accountants use brackets.
PARTS = (
    rf"^(?P<open>[-+(]?) *(?P<prefix>{CURRENCY})? *(?P<sign>[-+(]?)"
    r"(?P<digits>[.,]?\d(?:[\d.,' ]*[\d.,])?(?:[eE][-+]?\d+)?|(?i:inf|infinity))"
    rf"(?P<suffix>{UNIT})? ?(?P<close>[-)]?)$"
)
SCALED = rf"^(?P<before>{CURRENCY})? ?(?P<multiplier>{MULTIPLIER}) ?(?P<after>{CURRENCY})?$"
ZERO = rf"^({CURRENCY}) *-$|^- *({CURRENCY})$"  # as a spreadsheet's accounting format shows it
LABELLED = r"^\d+[.,] \pL"  # "1. Male" is a label, and not one male
TWO_WAYS = r"^[1-9]\d{0,2}[.,]\d{3}$"
ONLY_WITH_POINT = re.compile(r"-?\d+\.(\d\d?|\d{4,})", re.ASCII)
MISSING_CODE = re.compile(r"-?\d+([.,]\d*)?")  # such as -999, however the cells spell it
SIGNS = pa.array(["", "+", "-", "()"])


def _grammar(decimal: str) -> str:
    """Unsigned numbers with this decimal mark, in groups of three or in the Indian manner."""
    group = f"[{MARKS.replace(decimal, '')}' ]"
    indian = r"|[1-9]\d?(?:,\d\d)+,\d{3}" if decimal == "." else ""
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:{group}\d{{3}})+{indian})"
    return rf"^(?:(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][-+]?\d+)?|(?i:inf|infinity))$"


def decimal_mark(cells: Sequence[str]) -> str | None:
    """The decimal mark under which more of the cells are numbers, if there is one."""
    marked = [cell for cell in cells if "." in cell or "," in cell][:VOTING_CELLS]
    if 2 * sum(map(bool, map(ONLY_WITH_POINT.fullmatch, marked))) > len(marked):
        return "."  # the rest cannot outvote these, so they need not be taken apart
    return Written.parse(pa.array(marked, pa.string())).decimal_mark()


def plain_numbers(text: Arrow, decimal: str | None) -> Arrow | None:
    """The numbers, if every cell is a bare one. This is the route that nearly all large files take."""
    if decimal != ".":
        if pc.any(pc.match_substring(text, ".")).as_py():
            return None
        text = pc.replace_substring(text, ",", ".") if decimal else text
    with contextlib.suppress(pa.ArrowInvalid):
        text.slice(0, 64).cast(pa.float64())  # a cast that fails still visits every cell
        return text.cast(pa.float64())
    return None


def split_multipliers(units: Arrow) -> tuple[Arrow, Arrow]:
    """Each unit without its multiplier, and that as a number."""
    parts = pc.extract_regex(pc.replace_substring_regex(units, rf"^({CURRENCY})m$", r"\1M"), SCALED)
    before, multiplier, after = (pc.struct_field(parts, name) for name in ("before", "multiplier", "after"))
    sizes = pa.array(list(MULTIPLIERS.values())).take(pc.index_in(multiplier, pa.array(list(MULTIPLIERS))))
    return pc.coalesce(pc.binary_join_element_wise(before, after, ""), units), sizes.fill_null(1.0)


def singular(units: Arrow) -> Arrow:
    return pc.replace_substring_regex(units, r"^(\pL{3,})s$", r"\1")


def _changes_scale(unit: str) -> bool:
    """Whether a bare number beside this unit could be on another scale. "m" may be millions."""
    return bool(unit) and bool(matching(pa.array([unit]), rf"^(?:%|‰|(?:{CURRENCY})?m)$|{SCALED}"))


@dataclass(frozen=True)
class Written:
    """Cells taken apart; null where a cell does not have the shape of a number."""

    digits: Arrow
    units: Arrow
    is_negative: Arrow

    @classmethod
    def parse(cls, text: Arrow) -> "Written":
        if not pc.all(pc.string_is_ascii(text)).as_py():
            text = pc.replace_substring_regex(pc.utf8_normalize(text, "NFKC"), "[\u2212\u2013]", "-")
            text = pc.replace_substring(text, "\u2019", "'")
            text = pc.replace_substring(text, "Ł", "£")  # the same byte, in cp1250 and in cp1252
        if pc.any(pc.match_substring(text, "-")).as_py():
            text = pc.replace_substring_regex(text, ZERO, r"\1\20")
        parts = pc.extract_regex(pc.if_else(pc.match_substring_regex(text, LABELLED), "", text), PARTS)

        def joined(*names: str) -> Arrow:
            return pc.binary_join_element_wise(*(pc.struct_field(parts, name) for name in names), "")

        signs = pc.index_in(joined("open", "sign", "close"), SIGNS)
        digits = pc.if_else(pc.is_valid(signs), pc.struct_field(parts, "digits"), None)
        return cls(digits, pc.replace_substring(joined("prefix", "suffix"), " ", ""), pc.greater(signs, 1))

    def is_number(self, marks: str = MARKS) -> Arrow:
        return pc.match_substring_regex(self.digits, "|".join(map(_grammar, marks))).fill_null(False)

    def decimal_mark(self) -> str | None:
        points, commas = (matching(self.digits, _grammar(mark)) for mark in MARKS)
        return None if points == commas else "." if points > commas else ","

    def values(self, decimal: str) -> Arrow:
        digits = pc.if_else(self.is_number(decimal), self.digits, None)
        for group in MARKS.replace(decimal, "") + "' ":
            digits = pc.replace_substring(digits, group, "")
        sizes = pc.replace_substring(digits, ",", ".").cast(pa.float64())
        sizes = pc.if_else(pc.equal(self.units, "%"), pc.divide(sizes, 100.0), sizes)
        return pc.if_else(self.is_negative, pc.negate(sizes), sizes)


def convert_numbers(cells: RawColumn, reading: Numbers) -> Converted:
    """float64; or whole numbers where a float would merge them, as it would long identifiers."""
    stored = cells.values.type
    if (pa.types.is_floating(stored) or pa.types.is_integer(stored)) and not _changes_scale(reading.unit):
        values = cells.values.cast(pa.float64(), safe=False).to_numpy()
    else:  # decimals go through text too, since their direct cast is not correctly rounded
        values = _parsed(cells, reading, reading.decimal if cells.is_text else ".").to_numpy()
    if codes := [float(code.replace(",", ".")) for code in reading.missing if MISSING_CODE.fullmatch(code)]:
        values = np.where(np.isin(values, codes), np.nan, values)
    if not pa.types.is_floating(stored) and np.fmax.reduce(np.abs(values), initial=0) >= LONG_INTEGER:
        text = pc.if_else(np.isnan(values), None, without(cells.values, ()))
        for exact, dtype in (pa.int64(), pd.Int64Dtype()), (pa.uint64(), pd.UInt64Dtype()):
            with contextlib.suppress(pa.ArrowInvalid):
                return dtype.__from_arrow__(text.cast(exact))
    return values


def _parsed(cells: RawColumn, reading: Numbers, decimal: str | None) -> Arrow:
    may_be_bare = not _changes_scale(reading.unit)
    if may_be_bare and (numbers := plain_numbers(cells.values.cast(pa.string()), decimal)) is not None:
        return numbers
    text = without(cells.values, MISSING_NUMBER.union(reading.missing))
    if may_be_bare and (numbers := plain_numbers(text, decimal)) is not None:
        return numbers
    written = Written.parse(text)
    readings = [written.values(mark) for mark in decimal or MARKS]
    numbers = pc.coalesce(*readings)
    reason = (
        f"but otherwise holds numbers. Correct or delete it, declare it missing with "
        f"{option('missing')}, or read the column as categories with {option('text')}. "
        f"({option('decimal')} sets the decimal mark.)"
    )
    cells.refuse_unparsed(text, numbers, reason)
    cells.refuse(
        pc.not_equal(readings[0], readings[-1]),
        "where the mark could be a decimal mark or separate thousands. "
        f"Give the decimal mark with {option('decimal', '.')} or {option('decimal', ',')}.",
    )
    units = written.units
    if reading.multiplied:
        units, sizes = split_multipliers(units)
        numbers = pc.multiply(numbers, sizes)
    _check_units(cells, singular(units), reading.unit, pc.or_(pc.equal(numbers, 0), may_be_bare))
    return numbers


def _check_units(cells: RawColumn, units: Arrow, unit: str, may_be_bare: Arrow) -> None:
    """Some numbers without a unit may carry one currency sign."""
    currencies = units.filter(pc.match_substring_regex(units, f"^(?:{CURRENCY})$"))
    allowed = unit or (currencies[0].as_py() if len(currencies) else "")
    is_foreign = pc.and_(pc.not_equal(units, allowed), pc.invert(pc.and_(pc.equal(units, ""), may_be_bare)))
    if pc.any(is_foreign).as_py():
        found, usual = (
            f"the unit {name!r}" if name else "no unit"
            for name in (units.filter(is_foreign)[0].as_py(), allowed)
        )
        cells.refuse(
            is_foreign,
            f"which has {found}, where the column's numbers have {usual}. Convert them to one unit, or "
            f"read the column as categories with {option('text')}.",
        )
