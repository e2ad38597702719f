"""What every file format provides, and the options that settle ambiguities."""

import codecs
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import pandas as pd
import pyarrow as pa

from betahat.core.errors import InputError, check_choice, option, unknown
from betahat.data.readings import Expectation
from betahat.data.table import Given

SEPARATOR_NAMES = {r"\t": "\t", "tab": "\t", "space": " "}


@dataclass(frozen=True)
class ScanOptions:
    """The keywords of `scan`, and what a model expects of the file."""

    separator: str | None
    decimal: str | None
    encoding: str | None
    skip: int | None
    header: bool | None
    sheet: str | int | None
    date_format: str | None
    text: frozenset[str]
    missing: frozenset[str]
    not_missing: frozenset[str]
    keep_case: bool
    expected: Expectation | None = None

    @classmethod
    def of(cls, **given: Given) -> "ScanOptions":
        """From what the user gave."""
        given |= {n: frozenset(map(str, one_or_many(given[n]))) for n in ("text", "missing", "not_missing")}
        given["separator"] = SEPARATOR_NAMES.get(given["separator"], given["separator"])
        return cls(**given)

    def __post_init__(self) -> None:
        separator, skip = self.separator, self.skip
        if separator is not None and not re.fullmatch(r'[^"\r\n\0\x80-\U0010ffff]', str(separator)):
            raise InputError(f"separator must be one ASCII character, 'tab' or 'space', not {separator!r}.")
        if self.decimal is not None:
            check_choice("decimal", self.decimal, (".", ","))
        if skip is not None and (not isinstance(skip, int) or skip < 0):
            raise InputError(f"skip must be a number of lines, not {skip!r}.")
        if not isinstance(self.header, bool | None):
            raise InputError(f"header must be True, False or None, not {self.header!r}. See also skip.")
        try:
            "".encode(codecs.lookup(self.encoding or "utf-8").name)
        except LookupError:
            raise unknown("encoding", self.encoding, ["utf-8", "utf-16", "cp1252", "latin-1"]) from None
        try:
            if self.date_format is not None:
                pd.to_datetime(["2000"], format=self.date_format, errors="coerce")
        except Exception as error:
            raise InputError(
                f"date_format must be a format such as '%d/%m/%Y', not {self.date_format!r}."
            ) from error


def one_or_many(given: Given) -> list[Given]:
    """A single value stands for a list of one."""
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


@dataclass(frozen=True)
class File:
    path: str
    label: str  # for messages
    partitions: dict[str, str | None] = field(default_factory=dict)  # from folders such as year=2024


class FileReader(ABC):
    """Consecutive rows of one file, not yet interpreted. Picklable; nothing stays open between calls."""

    names: list[str]
    row_labels: Sequence[str] = ()  # columns that are read only when asked for by name
    shown_decimal: str | None = None  # the decimal mark that its numbers show, where they are text
    usual_decimal: str | None = "."  # the one that goes with its format
    encoding: str | None = None  # where it is not Unicode
    has_header = True
    rows_before = 0  # rows of the same file that precede these

    def __init__(self, file: File) -> None:
        self.file, self.path, self.label = file, file.path, file.label
        self.notices: list[str] = []

    @abstractmethod
    def tables(self, columns: Sequence[str], rows: int) -> Iterator[pa.Table]:
        """The columns, in tables of any length. `rows` is a length that suits the caller."""

    @abstractmethod
    def footprint(self, limit: int) -> float:
        """Roughly the bytes that loading everything takes. Counting may stop once past `limit`."""

    def split(self) -> list["FileReader"]:
        return [self]

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Turn what the libraries raise into an error that names the file."""
        try:
            yield
        except (FileNotFoundError, PermissionError) as error:
            raise InputError(
                f"{self.label} cannot be opened. Check that it exists and is readable."
            ) from error
        except UnicodeError as error:
            raise self.undecodable() from error
        except (OSError, pa.ArrowException) as error:
            raise self.damaged(error) from error

    def damaged(self, cause: object) -> InputError:
        detail = str(cause).partition("\n")[0].rstrip(". ")
        return InputError(f"{self.label} is damaged or cut short ({detail}). Save or copy it again.")

    def undecodable(self) -> InputError:
        return InputError(
            f"{self.label} has bytes that are not text in the encoding that it is read in. "
            f"Name the right one, as in {option('encoding', 'cp1252')}."
        )


def without_rows(label: str) -> InputError:
    return InputError(f"{label} has no rows of data. It needs a row of column names and rows below it.")
