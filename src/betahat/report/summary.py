"""One fitted model on one page, for a terminal or a notebook."""

from dataclasses import dataclass, field
from html import escape
from typing import Any

from betahat.core.wording import printable
from betahat.methods.fit import Fit
from betahat.report import text

MOST_ROWS = 200


def _as_html(item: str) -> str:
    return escape(printable(item))


@dataclass(frozen=True, repr=False)
class FitSummary:
    """A title, a table of coefficients, facts about the fit, and notes on what was dropped or assumed."""

    title: str
    table: Any  # a DataFrame, or None
    facts: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def _shown(self) -> tuple[list[list[str]], list[str]]:
        if self.table is None or not len(self.table):
            return [], self.notes
        hidden = len(self.table) - MOST_ROWS
        more = (
            [f"{hidden:,} more coefficients are not shown. coef_table() has them all."] if hidden > 0 else []
        )
        return text.cells(self.table.iloc[:MOST_ROWS]), [*more, *self.notes]

    def __repr__(self) -> str:
        rows, notes = self._shown()
        facts = "\n".join(map(text.paragraph, self.facts))
        bullets = "\n".join(text.paragraph(note, bullet=True) for note in notes)
        return "\n\n".join(
            filter(None, [text.paragraph(self.title), text.table(rows) if rows else "", facts, bullets])
        )

    def _repr_html_(self) -> str:
        rows, notes = self._shown()

        def tagged(tag: str, items: list[str]) -> str:
            return "".join(f"<{tag}>{_as_html(item)}</{tag}>" for item in items)

        head = tagged("th", rows[0]) if rows else ""
        body = "".join(f"<tr>{tagged('th', row[:1])}{tagged('td', row[1:])}</tr>" for row in rows[1:])
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><p>{tagged("strong", [self.title])}</p>'
            f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"
            f"<p>{'<br/>'.join(map(_as_html, self.facts))}</p><ul>{tagged('li', notes)}</ul></div>"
        )


def summary(fit: Fit) -> FitSummary:
    return FitSummary(fit.heading, fit.summary_table(), fit.facts(), fit.remarks)
