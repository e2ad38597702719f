"""What a column means for a model: numbers, times or categories."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from betahat.core.errors import InputError
from betahat.data.files.cells import MISSING, MISSING_NUMBER, Cells, count, matching
from betahat.data.files.dates import ISO, Dates, date_formats
from betahat.data.files.levels import Levels
from betahat.data.files.numbers import MARKS, Numbers, Written, plain_numbers
from betahat.data.files.source import Options

FEWEST_CODES = 3  # among this many two-letter codes, NA is Namibia or North America
MANY_NUMBERS = 20  # this many distinct numbers are measurements, however many words stand among them


@dataclass(frozen=True)
class Booleans:
    def convert(self, cells: Cells) -> Any:
        return cells.values.cast(pa.bool_()).to_pandas(types_mapper={pa.bool_(): pd.BooleanDtype()}.get).array


Kind = Numbers | Dates | Levels | Booleans


@dataclass(frozen=True)
class Guess:
    kind: Kind
    is_settled: bool = True  # otherwise later rows may tell more


@dataclass(frozen=True)
class Interpreter:
    """Decides the kind of a column from some of its cells."""

    options: Options
    decimal: str | None  # as given, or as the file as a whole suggests
    notify: Callable[[str], None]

    def guess(self, cells: Cells) -> Guess:
        stored, missing = cells.values.type, self.options.missing
        value_type = stored.value_type if pa.types.is_dictionary(stored) else stored
        if pa.types.is_nested(value_type) or isinstance(value_type, pa.BaseExtensionType):
            raise InputError(
                f"Column {cells.name!r} holds {stored}, which a model cannot use. Leave it out with --drop."
            )
        if cells.name in self.options.text:
            return Guess(self._levels(cells))
        if cells.is_text:
            return self._guess_text(cells)
        if pa.types.is_dictionary(stored) and stored.ordered:
            levels = (level for chunk in cells.values.chunks for level in chunk.dictionary.cast(pa.string()))
            order = tuple(dict.fromkeys(level.as_py().strip() for level in levels))
            return Guess(Levels(missing, True, self.notify, order))
        if pa.types.is_boolean(stored):
            return Guess(Booleans())
        if pa.types.is_timestamp(stored) or pa.types.is_date(stored):
            return Guess(Dates((ISO,), missing))
        if pa.types.is_integer(stored) or pa.types.is_floating(stored) or pa.types.is_decimal(stored):
            return Guess(Numbers(self.decimal, missing))
        return Guess(self._levels(cells))

    def _guess_text(self, cells: Cells) -> Guess:
        decimal, missing = self.decimal, self.options.missing
        is_bare = plain_numbers(cells.values, decimal) is not None and count(cells.values) > 0
        if is_bare and not self.options.date_format:
            return Guess(Numbers(decimal, missing))
        text = cells.without(MISSING_NUMBER | missing).drop_null()
        if len(text) == 0:
            return Guess(Numbers(decimal, missing), is_settled=False)
        if formats := date_formats(text, self.options.date_format):
            return Guess(Dates(formats, missing), is_settled=len(formats) == 1)
        if plain_numbers(text, decimal) is not None:
            return Guess(Numbers(decimal, missing))
        return self._guess_written(cells, text) or Guess(self._levels(cells))

    def _guess_written(self, cells: Cells, text: Any) -> Guess | None:
        if 2 * matching(text, r"\pN") < min(len(text), 2 * MANY_NUMBERS):
            return None
        written = Written.parse(text)
        readings = {mark: written.values(mark) for mark in MARKS}
        is_number = pc.is_valid(pc.coalesce(*readings.values()))
        counts = pc.value_counts(written.units.filter(is_number)).to_pylist()
        units = Counter({entry["values"]: entry["counts"] for entry in counts})
        n_distinct = len(pc.unique(text.filter(is_number)))
        is_varied = n_distinct >= max(MANY_NUMBERS, len(pc.unique(text)) / 2)
        is_worded = sum(map(str.isalpha, units)) > 1  # "1 year", "2 years"
        if not is_varied and (2 * units.total() < len(text) or is_worded):
            return None

        usual = units.most_common(1)[0][0]
        if usual == "%":
            self.notify(f"Column {cells.name!r} holds percentages, which are read as fractions: 5% is 0.05.")
        elif usual.isalpha():
            self.notify(
                f"Column {cells.name!r} is read as numbers with the unit {usual!r}. "
                "For categories, use --text."
            )
        decimal = self.options.decimal or self._decimal(written, readings)
        return Guess(Numbers(decimal, self.options.missing, usual), is_settled=decimal is not None)

    def _decimal(self, written: Written, readings: dict[str, Any]) -> str | None:
        """The file's decimal mark, unless this column plainly has the other."""
        if self.decimal:
            is_marked = pc.match_substring_regex(written.digits, "[.,]")
            if count(readings[self.decimal].filter(is_marked)) or not pc.any(is_marked).as_py():
                return self.decimal
        points, commas = (count(readings[mark]) for mark in MARKS)
        return self.decimal if points == commas else "." if points > commas else ","

    def _levels(self, cells: Cells) -> Levels:
        missing = MISSING | self.options.missing
        others = pc.unique(cells.without(missing)).drop_null()
        if matching(others, "^[A-Z]{2}$") == len(others) >= FEWEST_CODES:
            missing = (MISSING - {"NA"}) | self.options.missing
        return Levels(missing, self.options.keep_case, self.notify).learn(cells)
