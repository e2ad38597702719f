"""One fitted model on one page, for a terminal or a notebook."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import pandas as pd

from betahat.methods.fit import Fit
from betahat.report import html, text
from betahat.report.blocks import Bullets, Element, Paragraph, Tabular, cells

MOST_ROWS = 200


@dataclass(frozen=True, repr=False)
class FitSummary:
    """A title, a table of coefficients, facts about the fit, and notes on what was dropped or assumed."""

    title: str
    table: "pd.DataFrame | None"
    facts: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def _blocks(self) -> Iterator[Element]:
        yield Paragraph(self.title, "strong")
        hidden = 0
        if self.table is not None and len(self.table):
            yield Tabular(cells(self.table.iloc[:MOST_ROWS]))
            hidden = len(self.table) - MOST_ROWS
        yield Paragraph(self.facts)
        more = [f"{hidden:,} more coefficients are not shown. coef_table() has them all."] * (hidden > 0)
        yield Bullets("", [*more, *self.notes])

    def __repr__(self) -> str:
        return text.draw(self._blocks())

    def _repr_html_(self) -> str:
        return html.draw(self._blocks())


def summary(fit: Fit) -> FitSummary:
    return FitSummary(fit.heading, fit.summary_table(), fit.facts(), fit.remarks)
