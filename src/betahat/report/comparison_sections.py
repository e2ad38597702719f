"""The sections of a comparison, with the blocks that the terminal and the page both show."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from betahat.core.arrays import Vector, ratio
from betahat.core.errors import counted
from betahat.core.wording import number, shortened
from betahat.report.blocks import Bullets, Sections, Tabular, capitalised, cells, largest
from betahat.studies.findings import Findings

MOST_TERMS, MOST_TERSE_CLASSES, MOST_CLASSES, MOST_CONFUSIONS = 25, 25, 15, 15
HEADERS = {
    "": "Method",
    "std_error": "Standard error",
    "tied": "Tied",
    "error_rate": "Error rate",
    "auc": "AUC",
    "test_error": "On test rows",
    "test_error_rate": "Test error rate",
    "tuning": "Tuned to",
}


def sections(findings: Findings, terse: bool) -> Sections:
    """In order. The terminal's wording is `terse`. The page puts its prose and pictures around these."""
    linear, sizes = findings.coefficients, findings.coefficient_sizes
    source = ", from the fits to all the rows."
    left_out = [f"{name}: {why}" for name, why in findings.left_out.items()]
    title = f"Left out {counted(len(left_out), 'method')}:" if terse else "Methods left out"
    return {
        "Ranking": [_ranking(findings, terse)],
        "Coefficients": [] if linear.empty else [coefficients(linear, sizes, source, terse)],
        "Tuning": [],
        "Bias and variance": [],
        "Diagnostics": [*_confusion(findings, terse)],
        "Dropped and assumed": [Bullets(title, left_out)] if left_out else [],
    }


def freedom(df: float) -> str:
    return number(round(df, 1), 3)


def _ranking(findings: Findings, terse: bool) -> Tabular:
    table = findings.table
    rows = cells(table.assign(df=[freedom(df) if df < 100 else number(np.round(df)) for df in table["df"]]))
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


def coefficients(table: pd.DataFrame, sizes: Vector, source: str, terse: bool = False) -> Tabular:
    """The rows that matter most, in their own order. `source` ends the caption's first sentence."""
    shown = table.iloc[np.sort(largest(sizes, MOST_TERMS + 1))]
    cut = f"the {MOST_TERMS} of {len(table) - 1:,} with the largest standardised size"
    cut = cut if len(shown) < len(table) else ""
    if terse:
        rows = _with_dots(shown, ".")
        return Tabular(rows, f"Coefficients, in the units of the data{cut and f' ({cut})'}:")
    header, *rows = _with_dots(shown, "·")
    dots = " A dot is exactly zero." * bool((shown == 0).any(axis=None))
    caption = f"In the units of the data{source}{dots}{cut and f' These are {cut}.'}"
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
