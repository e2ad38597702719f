"""Files that are read again, a chunk at a time, for each pass."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice

from betahat.core.errors import Unforeseen
from betahat.core.threads import checkpoint, listener, streamed_map, workers
from betahat.data.chunks import evenly_spaced
from betahat.data.encoding.filling import Means
from betahat.data.encoding.schema import Dropped
from betahat.data.encoding.survey import Survey, no_rows
from betahat.data.readings import Reading
from betahat.data.sources.base import Source, SurveyedRows
from betahat.data.sources.scans import Scanned
from betahat.data.table import Table, to_table
from betahat.sample.folds import RUN
from betahat.sample.rows import Block, Result, Rows, numbered


class ScanSource(Source):
    is_from_files = True

    def __init__(self, scan: Scanned, is_hopeful: bool) -> None:
        self.scan, self.columns, self.is_hopeful = scan, list(scan.columns), is_hopeful
        self._heads: dict[tuple[str, ...], Table] = {}

    def reading(self, names: Sequence[str]) -> Reading:
        return self.scan.reading(names)

    def head(self, names: Sequence[str]) -> Table:
        if (key := tuple(names)) not in self._heads:
            if not self.is_hopeful:
                self.scan.settle(names)
            self._heads[key] = to_table(self.scan.head(names), names)
        return self._heads[key]

    def tables(self, names: Sequence[str]) -> Iterator[Table]:
        report, done = listener.get(), 0
        for frame in self.scan.stream(names):
            checkpoint()
            yield to_table(frame, names)
            done += len(frame)
            if report:
                report("Reading rows", done, 0)

    def each(self, names: Sequence[str], function: Callable[[Table], Result]) -> list[Result]:
        return [function(table) for table in self.tables(names)]

    def spaced(self, names: Sequence[str], function: Callable[[Table], Result], most: int) -> list[Result]:
        pieces: Sequence[Scanned] = self.scan.split()
        return [
            function(to_table(frame, names))
            for piece in evenly_spaced(pieces, most)
            for frame in islice(piece.stream(names), 1)
        ]

    def rows(self, survey: Survey) -> Rows:
        return StreamedRows(self, survey)


class StreamedRows(SurveyedRows):
    """Each pass reads the files again, and holds a few chunks at a time."""

    def __init__(self, source: ScanSource, survey: Survey) -> None:
        super().__init__(survey)
        self.source = source
        self._count = sum(census.n_rows for census in survey.censuses) if survey.censuses else None
        self._at_least = len(survey.selection.clean(source.head(survey.selection.names), set()))

    def _tables(self) -> Iterator[Table]:
        count, dropped, selection, sums = 0, Dropped(), self.survey.selection, []
        # Where the survey took no census, it hoped for no gaps, and left the means to this pass.
        averaged = [] if self.survey.censuses else list(self.survey.schema.encoder.means or ())
        for table in self.source.tables(selection.names):
            kept = selection.clean(table)
            if kept.gaps and not self.survey.censuses:
                raise Unforeseen("The rows have gaps, and their first did not.")
            if averaged and self.source.means is None:
                sums.append(Means.of(kept, averaged, selection.row_weights(kept, None)))
            count, dropped = count + len(kept), dropped + selection.dropped(table)
            self._at_least = max(self._at_least, count)
            yield kept
        if not count:
            raise no_rows(dropped.n_rows, self.source.head(selection.names))
        self._count, self.source.dropped = count, dropped
        if sums:
            self.source.means = sum(sums[1:], sums[0]).by_name(averaged)

    @property
    def n_rows(self) -> int:
        return self.count_up_to(sys.maxsize)

    def count_up_to(self, limit: int) -> int:
        if self._count is None and self._at_least < limit:
            any(self._at_least >= max(limit, RUN) for _ in self._tables())
        return min(limit, self._at_least if self._count is None else self._count)

    def reduce(
        self, function: Callable[[Iterable[Block]], Result], merge: Callable[[list[Result]], Result]
    ) -> Result:
        blocks = (block for table in self._tables() for block in self.survey.blocks(table))
        placed = numbered(blocks, 0, 0 * self.class_counts)
        results: list[Result] = []
        for result in streamed_map(lambda block: function([block]), placed, workers()):
            results = [merge(results), result] if len(results) == 8 else [*results, result]
        return merge(results)
