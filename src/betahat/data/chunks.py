"""A table that is read a chunk at a time, which is all that learning an encoding asks of it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

from betahat.data.readings import Reading
from betahat.data.table import Table
from betahat.sample.rows import Result


def evenly_spaced(items: Sequence[Result], most: int) -> list[Result]:
    count = min(most, len(items))
    return [items[i * (len(items) - 1) // max(count - 1, 1)] for i in range(count)]


class ChunkedTable(ABC):
    columns: list[str]
    by_name = True
    is_in_memory = False
    needs_census = False  # whether its chunks must be counted before any pass
    is_from_files = False  # then the reader has decided what its text means
    is_hopeful = False  # whether its first rows are trusted to show what the rest hold

    def reading(self, names: Sequence[str]) -> Reading:
        """How these columns were read, if they came from files."""
        return Reading()

    @abstractmethod
    def head(self, names: Sequence[str]) -> Table:
        """The first rows, enough to tell what kind each column is."""

    def first(self, names: Sequence[str], function: Callable[[Table], Result]) -> Result:
        """A result for the first rows."""
        return function(self.head(names))

    @abstractmethod
    def each(self, names: Sequence[str], function: Callable[[Table], Result]) -> list[Result]:
        """A result for each chunk, in order."""

    @abstractmethod
    def spaced(self, names: Sequence[str], function: Callable[[Table], Result], most: int) -> list[Result]:
        """A result for a few evenly spaced chunks, without a pass over the rest."""

    def in_order(self, names: Sequence[str], function: Callable[[Table], Result]) -> list[Result]:
        """The same, for results that the user will pair with the rows by position."""
        return self.each(names, function)
