"""Where a table is kept, and how its encoded rows are read from there."""

from abc import abstractmethod

from betahat.core.arrays import Mask
from betahat.core.errors import InputError
from betahat.data.chunks import ChunkedTable
from betahat.data.encoding.schema import Dropped
from betahat.data.encoding.survey import Survey
from betahat.data.table import Given, shown
from betahat.sample.rows import Rows


class Source(ChunkedTable):
    dropped = Dropped()  # known once the rows have been read
    means: dict[str, float] | None = None  # likewise, where the survey could do without them
    kept: Mask | None = None

    def attach(self, key: str, values: Given) -> None:
        """Add a column that was passed beside the table."""
        raise InputError(f"With data in files, {shown(key)} must be the name of a column.")

    @abstractmethod
    def rows(self, survey: Survey) -> Rows: ...


class SurveyedRows(Rows):
    """Rows that are not in memory, and so are known only by their survey."""

    def __init__(self, survey: Survey) -> None:
        super().__init__(survey.schema.encoder, survey.class_counts().sum(axis=0), survey.n_groups)
        self.survey, self.is_weighted = survey, survey.schema.is_weighted
        self.has_offsets = bool(survey.schema.offsets)
