"""A comparison in plain words, and as text for a terminal."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain

import numpy as np

from betahat.core.errors import counted
from betahat.core.wording import in_words, number
from betahat.report import text
from betahat.report.blocks import Paragraph
from betahat.report.comparison_sections import freedom, sections
from betahat.studies.findings import Findings


def _verdict(findings: Findings) -> str:
    table, response, metric = findings.table, findings.response, findings.evidence.metric.description
    best, simplest, errors = findings.best, findings.simplest, table["error"]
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
    fit, df = findings.fits[simplest], freedom(table.loc[simplest, "df"])
    size = f"{df} degree{'s' * (df != '1')} of freedom"
    advice, encoder = "", fit.schema.encoder
    if fit.used_columns is not None:
        advice = ": prefer it if the model must be explained"
        terms = [encoder.term_names[term] for term in np.unique(encoder.term_of_column[fit.used_columns])]
        size += f" ({in_words(terms)})" if 0 < len(terms) < len(encoder.terms) and len(terms) <= 10 else ""
    if simplest == best:
        return " ".join([*sentences, f"No simpler one comes within 1% of its error. It has {size}."])
    return " ".join([*sentences, f"The simplest within 1% of its error is {simplest}, with {size}{advice}."])


def _repairs(filled: Mapping[str, int], pooled: Mapping[str, Sequence[object]]) -> Iterator[str]:
    """What was done to the table so that every row could be used."""
    if filled:
        columns = in_words(sorted(filled, key=lambda name: -filled[name]), 4)
        total = sum(filled.values())
        yield f"{counted(total, 'missing value')} {'was' if total == 1 else 'were'} filled, in {columns}."
    if pooled:
        yield f"Rare levels of {in_words(list(pooled), 4)} were pooled."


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
    """The best predictor and the simplest model that is about as good, in plain words."""
    return " ".join([_verdict(findings), *_repairs(findings.filled, findings.pooled)])


def as_text(findings: Findings) -> str:
    opening = [Paragraph(heading(findings)), Paragraph(conclusion(findings))]
    return text.draw(chain(opening, *sections(findings, terse=True).values()))
