"""Where a table is kept, and how its encoded rows are read from there."""

from abc import abstractmethod
from collections.abc import Iterator

from betahat.core.arrays import Mask
from betahat.core.errors import InputError
from betahat.data.chunks import ChunkedTable
from betahat.data.encoding.schema import Dropped, Selection
from betahat.data.encoding.survey import Survey
from betahat.data.table import Given, Table, shown
from betahat.sample.rows import Block, Rows


class Source(ChunkedTable):
    dropped = Dropped()  # known once the rows have been read
    means: dict[str, float] | None = None  # likewise, where the survey could do without them
    kept: Mask | None = None

    def attach(self, key: str, values: Given) -> None:
        """Add a column that was passed beside the table."""
        raise InputError(f"With data in files, {shown(key)} must be the name of a column.")

    @abstractmethod
    def rows(self, selection: Selection, survey: Survey) -> Rows: ...


class SurveyedRows(Rows):
    """Rows that are not in memory, and so are known only by their survey."""

    def __init__(self, selection: Selection, survey: Survey) -> None:
        super().__init__(survey.schema.encoder, survey.class_counts().sum(axis=0), survey.n_groups)
        self.selection, self.survey, self.is_weighted = selection, survey, selection.weights is not None


def blocks_of(table: Table, survey: Survey) -> Iterator[Block]:
    """Encode a chunk of kept rows, a block at a time."""
    encoder = survey.schema.encoder
    for piece in map(table.take, encoder.block_slices(len(table))):
        yield survey.schema.block(piece, encoder.encode(piece), survey.groups)
