"""The forms in which a scan is passed on: a part of it, on a cluster, or loaded."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, TypeAlias, TypeGuard

import pandas as pd

from betahat.data.readings import Expectation, Reading

if TYPE_CHECKING:
    from betahat.data.sources.files import Scan

Scanned: TypeAlias = "Scan | ScanView"


@dataclass(frozen=True)
class ScanView:
    """Some columns of a scan, and perhaps only its training or its test rows."""

    scan: "Scan"
    columns: list[str]
    markers: tuple[str, ...] = ()  # the columns that `choose` needs
    choose: Callable[[pd.DataFrame], pd.DataFrame] | None = None  # some rows of each chunk

    def _wanted(self, columns: Sequence[str]) -> list[str]:
        return [*columns, *self.markers]

    def _rows(self, frame: pd.DataFrame) -> pd.DataFrame:
        return self.choose(frame) if self.choose else frame

    def head(self, columns: Sequence[str]) -> pd.DataFrame:
        return self._rows(self.scan.head(self._wanted(columns)))

    def settle(self, columns: Sequence[str]) -> None:
        self.scan.settle(self._wanted(columns))

    def stream(self, columns: Sequence[str]) -> Iterator[pd.DataFrame]:
        return map(self._rows, self.scan.stream(self._wanted(columns)))

    def reading(self, columns: Sequence[str]) -> Reading:
        return self.scan.reading(columns)

    def expecting(self, expected: Expectation) -> "ScanView":
        """The rows of a table that is split by a marker are read as they were for training."""
        return self if self.markers else type(self)(scan := self.scan.expecting(expected), scan.columns)

    def split(self) -> list["ScanView"]:
        return [replace(self, scan=piece) for piece in self.scan.split()]


class ClusterScan(ScanView):
    """A scan whose pieces Dask's workers read. They must see its files at the same paths."""


@dataclass(frozen=True)
class LoadedScan:
    """The rows of a scan in memory, and how they were read."""

    frame: pd.DataFrame
    reading: Reading

    @property
    def columns(self) -> list[str]:
        return list(self.frame.columns)


def is_scan(data: object) -> TypeGuard[Scanned]:
    return all(hasattr(type(data), name) for name in ("head", "stream", "split"))
