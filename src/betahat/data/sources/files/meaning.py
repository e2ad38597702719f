"""What a column means for a model: numbers, times or categories. Each column is decided here, once."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from betahat.core.errors import InputError, option
from betahat.data.readings import ColumnReading, Dates, Levels, Numbers, are_strays
from betahat.data.sources.files import dates, numbers
from betahat.data.sources.files.cells import (
    MISSING,
    MISSING_NUMBER,
    Arrow,
    Converted,
    RawColumn,
    TextCounts,
    matching,
)
from betahat.data.sources.files.levels import Speller, convert_dictionary, na_is_a_code, stored_levels
from betahat.data.sources.files.numbers import Written
from betahat.data.sources.files.reader import ScanOptions

MANY_NUMBERS = 20  # this many different numbers are measurements
ANSWER = r"^\d+ ?(\+|[-.:)=] *\pL)"  # such as "3+" and "1 - Poor"
BAND = r"^(\d+-|\(\d+\))$"  # throughout a column, "50-" is an age band and "(1)" a code: neither is negative


@dataclass(frozen=True)
class ColumnEvidence:
    """What some rows of a column show: its stored type, and its texts or stored levels."""

    name: str
    stored: pa.DataType
    tally: TextCounts
    levels: tuple[str, ...] = ()

    @classmethod
    def of(cls, cells: RawColumn) -> "ColumnEvidence":
        is_dictionary = pa.types.is_dictionary(cells.values.type)
        with cells.converting():
            tally = TextCounts.of(cells.values if cells.is_text else pa.array([], pa.string()))
            levels = stored_levels(cells.values) if is_dictionary else ()
            return cls(cells.name, cells.values.type, tally, levels)

    def __add__(self, other: "ColumnEvidence") -> "ColumnEvidence":
        stored = other.stored if self.stored == pa.null() else self.stored
        levels = tuple(dict.fromkeys(self.levels + other.levels))
        return ColumnEvidence(self.name, stored, self.tally + other.tally, levels)


@dataclass(frozen=True)
class Meaning:
    reading: ColumnReading | None
    convert: Callable[[RawColumn], Converted]
    notice: str = ""
    is_settled: bool = True  # otherwise the rest of the column may tell more


def _read_as(reading: Numbers | Dates, notice: str = "", is_settled: bool = True) -> Meaning:
    if isinstance(reading, Dates):
        return Meaning(reading, partial(dates.convert_dates, reading=reading), notice, is_settled)
    return Meaning(reading, partial(numbers.convert_numbers, reading=reading), notice, is_settled)


def _are_long_codes(tally: TextCounts) -> bool:
    first = tally.texts[0].as_py()
    is_long = len(first) > 19 and first.isdigit()
    return is_long and matching(tally.texts, rf"^\d{{{min(len(first), 999)}}}$") == len(tally.texts)


def _truths(cells: RawColumn) -> Converted:
    return pd.BooleanDtype().__from_arrow__(cells.values.cast(pa.bool_()))


def _durations(cells: RawColumn) -> Converted:
    return cells.values.cast(pa.duration("us"), safe=False).to_numpy()


@dataclass(frozen=True)
class Interpreter:
    """Decides what each column is. What a model remembers of one fixes its kind, unit and markers."""

    options: ScanOptions
    shown_decimal: str | None  # the mark that the file's own numbers show
    file_decimal: str | None  # that, or else the one that goes with its format
    notify: Callable[[str], None]

    def glance(self, cells: RawColumn) -> Meaning:
        """From one run of rows. Bare numbers with a point, as most columns are, need not be counted."""
        has_point = cells.is_text and "." in (cells.values[0].as_py() or "")
        options, plain = self.options, Numbers(decimal=".")
        is_told = options.missing or options.date_format or options.decimal or cells.name in options.text
        is_open = not is_told and self._known(cells.name) in (None, plain)
        if has_point and is_open and self._are_plain(cells.values):
            return _read_as(plain)
        return self.decide(ColumnEvidence.of(cells))

    def _known(self, name: str) -> ColumnReading | None:
        return self.options.expected.reading.columns.get(name) if self.options.expected else None

    def decide(self, evidence: ColumnEvidence) -> Meaning:
        name, stored, known = evidence.name, evidence.stored, self._known(evidence.name)
        missing = tuple(sorted(self.options.missing.union(known.missing if known else ())))
        if pa.types.is_nested(stored.value_type if pa.types.is_dictionary(stored) else stored):
            raise InputError(f"Column {name!r} holds {stored}, which a model cannot use. Leave it out.")
        if isinstance(known, Levels) or (name in self.options.text and known is None):
            return self._levels(evidence, missing, known)
        if stored in (pa.string(), pa.large_string(), pa.null()):
            return self._text(evidence, missing, known)
        if pa.types.is_boolean(stored):
            return Meaning(None, _truths)
        if pa.types.is_duration(stored):
            return Meaning(None, _durations)
        if pa.types.is_timestamp(stored) or pa.types.is_date(stored):
            return _read_as(Dates(missing, (dates.ISO,)))
        is_number = pa.types.is_integer(stored) or pa.types.is_floating(stored) or pa.types.is_decimal(stored)
        if is_number or isinstance(known, Numbers):
            return _read_as(replace(known if isinstance(known, Numbers) else Numbers(), missing=missing))
        if pa.types.is_dictionary(stored):
            levels = tuple(level for level in evidence.levels if level not in missing)
            reading = Levels(missing, tuple(sorted(MISSING.intersection(levels))), keep_case=True)
            convert = partial(convert_dictionary, levels=levels, ordered=stored.ordered, missing=missing)
            return Meaning(reading, convert)
        return self._levels(evidence, missing)

    def _text(
        self, evidence: ColumnEvidence, missing: tuple[str, ...], known: Numbers | Dates | None
    ) -> Meaning:
        name, tally = evidence.name, evidence.tally.without(MISSING_NUMBER.union(missing))
        if not tally.total:
            markers = MISSING.union(missing) - self.options.not_missing
            if known is None and evidence.tally.without(markers).total:
                return replace(self._levels(evidence, missing), is_settled=False)
            return _read_as(replace(known or Numbers(), missing=missing), is_settled=False)
        if isinstance(known, Numbers):
            return _read_as(replace(known, missing=missing, decimal=self._marks(tally, known).decimal))
        if found := self._dates(name, tally, missing, known):
            return found
        if self._are_plain(tally.texts) and not self.options.decimal and not _are_long_codes(tally):
            return _read_as(Numbers(missing, self.file_decimal))
        if 2 * tally.matching(dates.DATE_SHAPE).total > tally.total and not dates.are_seasons(tally.texts):
            odd = tally.where(pc.invert(pc.match_substring_regex(tally.texts, dates.DATE_SHAPE)))
            example = f", such as {odd.commonest[:40]!r}" if odd.total else ""
            return replace(
                self._levels(evidence, missing),
                notice=f"Column {name!r} is read as categories, since some of its cells are not dates in "
                f"one format{example}. For dates, correct them, or pass {option('missing')} or "
                f"{option('date_format')}.",
            )
        return self._numbers(evidence, tally, missing)

    def _dates(
        self, name: str, tally: TextCounts, missing: tuple[str, ...], known: Dates | None
    ) -> Meaning | None:
        text, given = tally.texts, self.options.date_format
        remembered = known.formats if known else ()
        if given and dates.reads_most(text, given):
            formats: tuple[str, ...] = (given,)
        elif remembered and dates.n_read(text, remembered[0]) == len(text):
            formats = remembered
        elif matching(text[:1], dates.DATE_SHAPE) and not dates.are_seasons(text):
            formats = dates.formats_throughout(text) or remembered
        else:
            formats = remembered
        if not formats:
            return None
        if known and known.first_year is not None:
            return _read_as(Dates(missing, formats, known.first_year), is_settled=len(formats) == 1)
        first_year, notice = dates.first_year(text, formats[0]), ""
        if first_year is not None:
            years = pc.min_max(pc.year(dates.parse_dates(text, formats[0], first_year))).as_py()
            notice = (
                f"Column {name!r} has years of two digits, which are read in the format {formats[0]} as "
                f"{years['min']} to {years['max']}. If that is wrong, write the years in full."
            )
        return _read_as(Dates(missing, formats, first_year), notice, len(formats) == 1 and first_year is None)

    def _are_plain(self, text: Arrow) -> bool:
        return numbers.plain_numbers(text, self.file_decimal) is not None

    def _marks(self, tally: TextCounts, known: Numbers | None = None) -> Numbers:
        """The column's own cells decide. Where they can be read two ways, the model or else the file does."""
        if self.options.decimal:
            return Numbers(decimal=self.options.decimal, thousands=True)
        if (known is None or known.decimal in (None, self.file_decimal)) and self._are_plain(tally.texts):
            return Numbers(decimal=self.file_decimal)
        written = Written.parse(tally.texts)
        decimal = written.decimal_mark()
        two_ways = tally.where(pc.match_substring_regex(written.digits, numbers.TWO_WAYS))
        if two_ways.total > tally.matching("[.,]").total / 2 and self.shown_decimal not in (decimal, None):
            decimal = None  # one slip must not turn the rest into thousands
        if decimal is None:
            if known and known.decimal and (known.thousands or two_ways.matching(f"[{known.decimal}]").total):
                decimal = known.decimal if self.shown_decimal in (None, known.decimal) else None
            else:
                decimal = self.file_decimal
        other = numbers.MARKS.replace(decimal or "", "")
        return Numbers(decimal=decimal, thousands=bool(decimal and matching(written.digits, f"[{other}]")))

    def _numbers(self, evidence: ColumnEvidence, tally: TextCounts, missing: tuple[str, ...]) -> Meaning:
        name, are_bands = evidence.name, tally.matching(BAND).total == tally.total
        are_words = 2 * tally.matching(r"\pN|^[-+]?(?i:inf)").total < tally.total
        if _are_long_codes(tally) or are_bands or are_words:
            return self._levels(evidence, missing)
        reading = replace(self._marks(tally), missing=missing)
        if numbers.plain_numbers(tally.texts, reading.decimal) is not None:
            return _read_as(reading)

        written = Written.parse(tally.texts)
        is_number = written.is_number()
        spelt = TextCounts(written.units, tally.counts).where(is_number)
        bases, sizes = numbers.split_multipliers(written.units)
        scaled = TextCounts(sizes, tally.counts).where(pc.and_(is_number, pc.greater(sizes, 1)))
        n_scales = len(pc.unique(sizes.filter(is_number)))
        multiplied = n_scales > 1 and scaled.total > 1
        units = numbers.singular(bases if multiplied else written.units)
        by_unit = TextCounts(units, tally.counts).where(is_number).merged()
        if not by_unit.total:
            return self._levels(evidence, missing)
        unit = by_unit.commonest
        if unit == "" and (named := by_unit.matching(".")).total > max(1, by_unit.total / 20):
            unit = named.commonest
        is_measured = pc.or_(pc.equal(units, unit), pc.match_substring_regex(bases, numbers.KNOWN_UNIT))
        is_number = pc.and_kleene(is_number, is_measured)
        figures, words = tally.where(is_number), tally.where(pc.invert(is_number))
        is_varied = len(figures.texts) > MANY_NUMBERS
        n_worded = len(pc.unique(spelt.matching(r"^\pL+$").texts)) if not multiplied else 0
        if not is_varied and (n_worded > 1 or words.matching(ANSWER).total):
            return self._levels(evidence, missing)
        if words.total and not are_strays(words.counts.tolist(), figures.total, len(figures.texts)):
            notice = (
                f"Column {name!r} mixes numbers with text such as {words.commonest[:40]!r}, so it is read as "
                f"categories. If that text marks missing values, name it with {option('missing')}."
            )
            has_many = figures.total >= words.total / 4
            return replace(self._levels(evidence, missing), notice=notice * has_many)
        reading = replace(reading, unit=unit, multiplied=multiplied)
        return _read_as(reading, _unit_notice(name, reading), reading.decimal is not None and not words.total)

    def _levels(
        self, evidence: ColumnEvidence, missing: tuple[str, ...], known: Levels | None = None
    ) -> Meaning:
        expected = self.options.expected
        spellings = expected.spellings.get(evidence.name, ()) if expected and known else ()
        tally = evidence.tally.without(MISSING.union(missing))
        not_missing = set(MISSING & self.options.not_missing.union(known.not_missing if known else ()))
        levels, notice = tally.texts.to_pylist(), ""
        is_open = known is None and "NA" not in not_missing.union(missing)
        if is_open and na_is_a_code(set(levels)):
            not_missing.add("NA")
            if evidence.tally.matching(r"^\s*NA\s*$").total:
                notice = (
                    f"Column {evidence.name!r} holds codes, so 'NA' is read as one of them. If it marks "
                    f"missing values, pass {option('missing', 'NA')}."
                )
        keep_case = self.options.keep_case or bool(known and known.keep_case)
        reading = Levels(missing, tuple(sorted(not_missing)), keep_case)
        by_count = [level for _, level in sorted(zip((-tally.counts).tolist(), levels, strict=True))]
        # A new file that has only the digits among such levels is often saved with them as floats.
        aliases = {f"{word}.0": word for word in spellings if word.isdigit()}
        aliases = {alias: aliases[alias] for alias in aliases.keys() - spellings}
        speller = Speller(evidence.name, reading, self.notify, aliases).learn([*spellings, *by_count])
        could_be_codes = all(level.isupper() and 1 < len(level) < 6 for level in levels)
        return Meaning(reading, speller.convert, notice, not (is_open and could_be_codes))


def _unit_notice(name: str, reading: Numbers) -> str:
    if reading.multiplied:
        return (
            f"Column {name!r} has multipliers, which are applied: 1.2K is 1,200. For categories, use "
            f"{option('text')}."
        )
    if reading.unit == "%":
        return f"Column {name!r} holds percentages, which are read as fractions: 5% is 0.05."
    if any(map(str.isalpha, reading.unit)):
        return (
            f"Column {name!r} is read as numbers with the unit {reading.unit!r}. For categories, use "
            f"{option('text')}."
        )
    return ""
