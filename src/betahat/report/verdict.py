"""A comparison in plain words, and as text for a terminal."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from betahat.core.errors import counted
from betahat.core.wording import in_words, number, printable
from betahat.report import text
from betahat.studies.findings import Findings

MOST_COEFFICIENTS = 25


def verdict(
    table: Any, simplest: str, response: str, metric: str, terms: Sequence[str] | None, is_linear: bool
) -> str:
    """`table` is ranked. `terms` are those of the simplest model, if it leaves some out."""
    best, errors = table.index[0], table["error"]
    gain = min(1 - errors[best] / errors["baseline"], 0.999) if errors["baseline"] > 0 else 0.0
    if table.loc["baseline", "tied"]:
        rival = next((name for name in table.index if name != "baseline"), None)
        closest = f" The best method, {rival}, has {number(errors[rival])}." if rival else ""
        cause = (
            "That looks far better, but the folds are too few, or disagree too much, to rule out chance. "
            "Try more folds or repeats, and look for outliers."
            if gain > 0.25
            else "Either these columns say little about the response, or there are too few rows to show it."
        )
        return (
            f"Nothing beats the baseline beyond doubt: no method predicts {response} clearly better than "
            f"using no predictors, whose {metric} is {number(errors['baseline'])}.{closest} {cause}"
        )
    if best == "baseline":
        return (
            f"The columns do carry information about {response}, but no method turns it into a lower "
            f"{metric} than the {number(errors[best])} of using no predictors. Try another metric, and look "
            "for outliers."
        )
    sentences = [
        f"The best predictor of {response} is {best}: its {metric} on held-out rows is "
        f"{number(errors[best])}, "
        f"{gain:.{1 if gain > 0.99 or gain < 0.1 else 0}%} below the {number(errors['baseline'])} of using "
        "no predictors."
    ]
    tied = [name for name in table.index[1:] if table.loc[name, "tied"]]
    if not tied:
        return " ".join(
            [*sentences, "Every other method is clearly worse, so it is also the simplest to trust."]
        )
    sentences.append(f"These data cannot tell it from {in_words(tied)}.")
    df = number(round(table.loc[simplest, "df"], 1), 3)
    size = f"{df} degree{'s' * (df != '1')} of freedom"
    size += f" ({in_words(terms)})" if terms and len(terms) <= 10 else ""
    advice = ": prefer it if the model must be explained" if is_linear else ""
    if simplest == best:
        return " ".join([*sentences, f"No simpler one comes within 1% of its error. It has {size}."])
    return " ".join([*sentences, f"The simplest within 1% of its error is {simplest}, with {size}{advice}."])


def repairs(filled: Mapping[str, int], pooled: Mapping[str, Sequence[Any]]) -> Iterator[str]:
    """What was done to the table so that every row could be used."""
    if filled:
        columns = in_words(sorted(filled, key=lambda name: -filled[name]), 4)
        total = sum(filled.values())
        yield f"{counted(total, 'missing value')} {'was' if total == 1 else 'were'} filled, in {columns}."
    if pooled:
        yield f"Rare levels of {in_words(list(pooled), 4)} were pooled."


def ranking(table: Any) -> list[list[str]]:
    shown = table.assign(
        df=[number(round(df, 1), 3) if df < 100 else number(np.round(df)) for df in table["df"]]
    )
    return text.cells(shown)


def leading_coefficients(coefficients: Any, sizes: Any, most: int = MOST_COEFFICIENTS) -> tuple[Any, str]:
    """The rows that matter most, in their own order, and a line that says so if others were cut."""
    if len(coefficients) <= most + 1:
        return coefficients, ""
    rows = np.sort(np.argsort(-np.asarray(sizes), kind="stable")[: most + 1])
    return coefficients.iloc[
        rows
    ], f"the {most} of {len(coefficients) - 1:,} with the largest standardised size"


def heading(findings: Findings) -> str:
    """What was compared, and how."""
    evidence, classes, fit = findings.evidence, findings.baseline.schema.class_names, findings.baseline
    kind = (
        f" ({len(classes)} classes)"
        if len(classes) > 2
        else f" ({classes[1]} against {classes[0]})"
        if classes
        else ""
    )
    dropped = f" ({fit.n_dropped:,} more dropped for missing values)" if fit.n_dropped else ""
    repeats = f", repeated {evidence.repeats} times" if evidence.repeats > 1 else ""
    tested = f" Tested on {counted(evidence.n_test_rows, 'more row')}." if evidence.n_test_rows else ""
    return (
        f"{findings.task.capitalize()} of {findings.response}{kind} on "
        f"{counted(fit.schema.encoder.n_columns, 'column')} and "
        f"{counted(fit.n_rows, 'row')}{dropped}. Ranked by {evidence.metric.description} in nested "
        f"{evidence.n_folds}-fold cross-validation{repeats}.{tested}"
    )


def conclusion(findings: Findings) -> str:
    """The best predictor and the simplest model tied with it, in plain"""
    model, terms = findings.fits[findings.simplest], None
    encoder = model.schema.encoder
    if model.used_columns is not None:
        used = np.unique(encoder.term_of_column[model.used_columns])
        terms = [encoder.term_names[term] for term in used] if len(used) < len(encoder.terms) else None
    found = verdict(
        findings.table,
        findings.simplest,
        findings.response,
        findings.evidence.metric.description,
        terms,
        model.used_columns is not None,
    )
    return " ".join([found, *repairs(findings.filled, findings.pooled)])


def as_text(findings: Findings) -> str:
    table, coefficients, sizes = findings.table, findings.coefficients, findings.coefficient_sizes
    confusion, left_out = findings.confusion, findings.left_out
    rows = ranking(table)
    parts = [
        text.paragraph(heading(findings)),
        text.paragraph(conclusion(findings)),
        text.table(rows, left=(0, rows[0].index("tuning"))),
    ]
    if coefficients.shape[1]:
        shown, cut = leading_coefficients(coefficients, sizes)
        rows = [[cell if cell != "0" else "." for cell in row] for row in text.cells(shown)]
        parts.append(
            f"Coefficients, in the units of the data{f' ({cut})' if cut else ''}:\n{text.table(rows)}"
        )
    if confusion is not None and len(confusion) <= MOST_COEFFICIENTS:
        title = f"Held-out predictions of {table.index[0]} (rows are the true classes):"
        parts.append(f"{printable(title)}\n{text.table(text.cells(confusion))}")
    if left_out:
        reasons = [text.paragraph(f"{name}: {reason}", bullet=True) for name, reason in left_out.items()]
        parts.append("\n".join([f"Left out {counted(len(left_out), 'method')}:", *reasons]))
    return "\n\n".join(parts)
