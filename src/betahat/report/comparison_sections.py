"""The sections of a comparison, with the blocks that the terminal and the page both show."""

from collections.abc import Iterator
from itertools import chain

import numpy as np
import pandas as pd

from betahat.core.arrays import Vector, ratio
from betahat.core.errors import counted
from betahat.core.wording import in_words, number, shortened
from betahat.report import text
from betahat.report.blocks import Bullets, Paragraph, Sections, Tabular, capitalised, cells, largest
from betahat.report.verdict import conclusion, excess, freedom, heading
from betahat.studies.findings import Findings

MOST_TERMS, MOST_TERSE_CLASSES, MOST_CLASSES, MOST_CONFUSIONS = 25, 25, 15, 15
MOST_INPUTS, MOST_TERSE_INPUTS = 15, 10
HEADERS = {
    "": "Method",
    "std_error": "Standard error",
    "tied": "Tied",
    "error_rate": "Error rate",
    "auc": "AUC",
    "test_error": "On test rows",
    "test_error_rate": "Test error rate",
    "gap": "Gap to the best (interval)",
    "tuning": "Tuned to",
}
UNITS = "in the units of the data"


def sections(findings: Findings, terse: bool) -> Sections:
    """In order. The terminal's wording is `terse`. The page puts its prose and pictures around these."""
    reasons = findings.left_out
    left_out = [
        f"{', '.join(name for name in reasons if reasons[name] == why)}: {why}"
        for why in dict.fromkeys(reasons.values())
    ]
    title = f"Left out {counted(len(reasons), 'method')}:" if terse else "Methods left out"
    return {
        "More checks": [*_checks(findings, terse)],
        "Ranking": [_ranking(findings, terse)],
        "Importance": [*_importance(findings, terse)],
        "Curves": [],
        "Coefficients": [*_coefficients(findings, terse)],
        "Tuning": [],
        "Bias and variance": [],
        "Diagnostics": [*_confusion(findings, terse)],
        "Dropped and assumed": [Bullets(title, left_out)] if left_out else [],
    }


def as_text(findings: Findings) -> str:
    opening = [Paragraph(heading(findings)), Paragraph(conclusion(findings))]
    return text.draw(chain(opening, *sections(findings, terse=True).values()))


def _checks(findings: Findings, terse: bool) -> Iterator[Bullets]:
    """Those that the verdict had no room for."""
    told = " ".join(conclusion(findings))
    lines = [
        f"{capitalised(kind)}: {message}"
        for kind, _, message in findings.checks.to_numpy()
        if message not in told
    ]
    if lines:
        yield Bullets("More checks:" * terse, lines)


def _excesses(figures: "pd.DataFrame", error: float) -> list[str]:
    """Each row's amount and interval, as shares of an error."""
    pairs = (excess(row, error) for row in figures.to_numpy())
    return [value + f" ({interval})" * bool(interval) for value, interval in pairs]


def _importance(findings: Findings, terse: bool) -> Iterator[Tabular]:
    if (refits := findings.refits) is None:
        return
    table = refits.table.dropna(subset="importance").iloc[: MOST_TERSE_INPUTS if terse else MOST_INPUTS]
    shown = table[["importance"]].assign(share=_excesses(table.iloc[:, :3], refits.error))
    if any(table["stand_ins"]):
        shown["stand_ins"] = table["stand_ins"].map(shortened)
    header, *rows = cells(shown)
    cut = f" (the first {len(table)} of {len(refits.table):,})" * (len(table) < len(refits.table))
    meaning = (
        f"he rise in the {findings.evidence.metric.description} of {shortened(refits.model)}, from "
        f"{number(refits.error)}, when it is refitted without each column{cut}"
    )
    if terse:
        yield Tabular([header, *rows], f"T{meaning}:", words=[3])
    else:
        caption = f"T{meaning}. A column with stand-ins matters more than its own figure shows."
        yield Tabular(
            [["Column", "Rise", "As a share, with its 95% interval", "Stand-ins"][: len(header)], *rows],
            caption=caption if len(header) > 3 else f"T{meaning}.",
            words=[3],
        )


def _ranking(findings: Findings, terse: bool) -> Tabular:
    table = findings.table
    shown = table.assign(
        df=[freedom(df) if df < 100 else number(np.round(df)) for df in table["df"]],
        gap=["", *_excesses(table[["gap", "gap_low", "gap_high"]].iloc[1:], table["error"].iloc[0])],
    )
    rows = cells(
        shown[["error", "gap", "tied", *shown.columns.drop(["error", "gap", "tied", "gap_low", "gap_high"])]]
    )
    if terse:
        return Tabular(rows, words=[rows[0].index("tuning")])
    names = HEADERS | {"error": capitalised(findings.evidence.metric.description)}
    return Tabular(
        [[names.get(name, name) for name in rows[0]], *rows[1:]],
        caption="Ties are judged on the gaps fold by fold: a small, steady gap is a loss, and a large, "
        "erratic one may not be. df is the effective degrees of freedom: how flexible the tuned model is. "
        "The baseline uses no predictors.",
        marked=table["tied"].to_numpy().nonzero()[0].tolist(),
        words=[rows[0].index("tied"), rows[0].index("tuning")],
    )


def _coefficients(findings: Findings, terse: bool) -> Iterator[Tabular]:
    """A table for each scale, the best model's first. The terminal has room for that one alone."""
    plain, linked = findings.coefficients, findings.link_coefficients
    links = in_words(list(dict.fromkeys(findings.fits[name].link for name in linked)))
    tables = [(plain, UNITS), (linked, f"on the scale of the {links} link")]
    ranked = sorted(
        (each for each in tables if not each[0].empty),
        key=lambda each: list(findings.fits).index(each[0].columns[0]),
    )
    for table, scale in ranked[: 1 if terse else 2]:
        yield coefficients(table, findings.sizes_of(table), ", from the fits to all the rows.", terse, scale)


def coefficients(
    table: pd.DataFrame, sizes: Vector, source: str, terse: bool = False, scale: str = UNITS
) -> Tabular:
    """The rows that matter most, in their own order. `source` ends the caption's first sentence."""
    shown = table.iloc[np.sort(largest(sizes, MOST_TERMS + 1))]
    cut = f"the {MOST_TERMS} of {len(table) - 1:,} with the largest standardised size"
    cut = cut if len(shown) < len(table) else ""
    if terse:
        rows = _with_dots(shown, ".")
        return Tabular(rows, f"Coefficients, {scale}{cut and f' ({cut})'}:")
    header, *rows = _with_dots(shown, "·")
    dots = " A dot is exactly zero." * bool((shown == 0).any(axis=None))
    caption = f"{capitalised(scale)}{source}{dots}{cut and f' These are {cut}.'}"
    return Tabular([["Term", *header[1:]], *rows], caption=caption)


def _with_dots(table: pd.DataFrame, dot: str) -> list[list[str]]:
    header, *rows = cells(table)
    return [header, *([name, *(dot if cell == "0" else cell for cell in values)] for name, *values in rows)]


def _confusion(findings: Findings, terse: bool) -> Iterator[Tabular]:
    if (confusion := findings.confusion) is None or (terse and len(confusion) > MOST_TERSE_CLASSES):
        return
    counts, names = confusion.to_numpy(), confusion.index
    if terse:
        yield Tabular(
            cells(confusion), f"Held-out predictions of {findings.best} (rows are the true classes):"
        )
    elif len(confusion) <= MOST_CLASSES:
        header, *rows = cells(confusion)
        yield Tabular(
            [["True class", *header[1:]], *rows],
            caption="Each column is a predicted class, so the diagonal is correct. Shading is the share of "
            "the row.",
            shades=0.7 * ratio(counts, counts.sum(axis=1, keepdims=True)),
        )
    else:
        mistakes = np.where(np.eye(len(counts), dtype=bool), 0, counts).ravel()
        worst = largest(mistakes, min(MOST_CONFUSIONS, int(np.count_nonzero(mistakes))))
        rows = [
            [shortened(names[true]), shortened(names[said]), number(counts[true, said])]
            for true, said in zip(*np.unravel_index(worst, counts.shape), strict=True)
        ]
        caption = f"The commonest mistakes among the {len(counts):,} classes."
        yield Tabular([["True class", "Predicted as", "Rows"], *rows], caption=caption, words=[1])
