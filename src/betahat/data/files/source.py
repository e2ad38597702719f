"""What every file format provides, and the options that settle ambiguities."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import pyarrow as pa

from betahat.core.errors import InputError


@dataclass(frozen=True)
class Options:
    """The keywords of `scan`."""

    separator: str | None
    decimal: str | None
    encoding: str | None
    skip: int | None
    sheet: str | int | None
    date_format: str | None
    text: frozenset[str]
    missing: frozenset[str]
    keep_case: bool


class Source(ABC):
    """Consecutive rows of one file, not yet interpreted. Picklable; nothing stays open between calls."""

    names: list[str]
    decimal: str | None = "."  # the decimal mark of numbers held as text; None if the file does not show it
    rows_before = 0  # rows of the same file that precede these

    def __init__(self, path: str, label: str) -> None:
        self.path, self.label = path, label
        self.notices: list[str] = []

    @abstractmethod
    def tables(self, columns: Sequence[str], rows: int) -> Iterator[pa.Table]:
        """The columns, in tables of any length. `rows` is a length that suits the caller."""

    @abstractmethod
    def footprint(self, limit: int) -> float:
        """Roughly the bytes that loading everything takes. Counting may stop once past `limit`."""

    def split(self) -> list["Source"]:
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
            f"{self.label} has bytes that are not text in the encoding of its first rows. "
            "Name the encoding with --encoding, such as --encoding cp1252."
        )


def without_rows(label: str) -> InputError:
    return InputError(f"{label} has no rows of data. It needs a row of column names and rows below it.")
