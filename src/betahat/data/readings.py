"""What was decided about each column of a file. A model keeps this, and reads its new files the same way."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Numbers:
    """A column of numbers. While `decimal` is None, only values that need no such choice are accepted."""

    missing: tuple[str, ...] = ()  # markers besides the usual ones
    decimal: str | None = None
    thousands: bool = False  # whether the other mark is known to separate thousands
    unit: str = ""
    multiplied: bool = False  # whether K and M multiply their numbers, and so are no part of the unit


@dataclass(frozen=True)
class Dates:
    """A column of times. With several formats, only values on which they agree are accepted."""

    missing: tuple[str, ...] = ()
    formats: tuple[str, ...] = ()
    first_year: int | None = None  # of the hundred that two digits stand for


@dataclass(frozen=True)
class Levels:
    """A column of categories."""

    missing: tuple[str, ...] = ()
    not_missing: tuple[str, ...] = ()  # usual markers that are levels here
    keep_case: bool = False


ColumnReading = Numbers | Dates | Levels


@dataclass(frozen=True)
class Reading:
    """How a table was read. Columns whose stored type says all there is to say have no entry."""

    columns: dict[str, ColumnReading] = field(default_factory=dict)
    encoding: str | None = None  # where it was not Unicode
    unnamed_columns: int = 0  # how many columns the file had, if it had no header


@dataclass(frozen=True)
class Expectation:
    """What a model looks for in a new file."""

    reading: Reading
    inputs: tuple[str, ...]
    responses: tuple[str, ...]
    spellings: dict[str, tuple[str, ...]]  # the text that it knows in each column of categories

    @property
    def words(self) -> frozenset[str]:
        """A row that is labelled with one of these is data, however like a total or a note it looks."""
        return frozenset(word for words in self.spellings.values() for word in words)


def are_strays(word_counts: list[int], n_numbers: int, n_different: int) -> bool:
    """Whether the words in a column of numbers are slips, and not a sign that its values are codes.

    Among a few different numbers, a word that recurs is one more answer, such as "3+".
    """
    n_words = sum(word_counts)
    is_rare = (19 if len(word_counts) < 3 else 99) * n_words <= n_numbers and (
        n_different > 20 or max(word_counts, default=0) == 1
    )
    return is_rare or n_words == 1 < n_numbers
