"""The parts of the page that check the models: bias and variance, residuals, and held-out classes."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pandas as pd

from betahat.core.arrays import ratio
from betahat.core.errors import InputError
from betahat.core.wording import in_words, number, shortened
from betahat.report.blocks import Element, Gallery, Paragraph, capitalised
from betahat.report.plots import classes, errors, residuals
from betahat.report.plots.pictures import picture, size_for
from betahat.report.plots.style import Axes
from betahat.studies.diagnostics import decomposition, held_out_predictions, thinned_residuals
from betahat.studies.findings import Findings
from betahat.tuning.metrics import BRIER, SQUARED_ERROR

MOST_REFITTED_VALUES = 2e6  # for classes, whose refits are scored on the rows and not on moments
LEAST_GAP = 0.005  # of the best error: a smaller one is not worth explaining
PERFECT = 1e-13  # of the baseline's error
SQUARE = (4.3, 4.0)  # inches
CAUSES = {
    "variance": ("variance, by following the noise in these rows", "variance"),
    "bias2_plus_noise": ("bias, by missing part of the pattern", "squared bias plus noise"),
}


def _skipped(reason: object) -> Paragraph:
    return Paragraph(f"Skipped. {reason}", "aside")


def _decomposed(findings: Findings) -> str:
    """The loss that splits into bias and variance, whatever the ranking used."""
    return (SQUARED_ERROR if findings.task == "regression" else BRIER).description


def bars(findings: Findings, parts: pd.DataFrame, ax: Axes | None) -> Axes:
    return errors.bias_variance_bars(parts, ax, capitalised(_decomposed(findings)))


def explanation(parts: pd.DataFrame, losers: pd.Index, loss: str) -> str:
    """Why the methods that clearly lose do so. `parts` is in the order of the ranking."""
    unsplit = [shortened(name) for name in parts.index[parts["variance"].isna()]]
    caveat = [
        f"The error of {in_words(unsplit)} cannot be split, since that needs fits to 60% of the rows, "
        "which are too few for so many degrees of freedom."
    ] * bool(unsplit)
    if (parts := parts.dropna()).empty:
        return caveat[0]
    leader, first = parts.iloc[0], shortened(parts.index[0])
    share = float(ratio(leader["variance"], leader["error"]))
    amount = f"{share:.0%}" if share >= 0.01 else "under 1%"
    sentences = [f"Variance is {amount} of the {loss} of {first}, and the rest is bias and noise."]
    gaps = (parts - leader)[parts.index.isin(losers)]
    gaps = gaps[gaps["error"] > LEAST_GAP * leader["error"] + PERFECT * parts["error"].max()]
    for part, (cause, quantity) in CAUSES.items():
        if (found := gaps[gaps[list(CAUSES)].idxmax(axis=1) == part]).empty:
            continue
        name = "ols" if "ols" in found.index else found["error"].idxmax()
        subject = "Least squares (ols)" if name == "ols" else f"The method {shortened(name)}"
        sentences.append(
            f"{subject} loses here through {cause}: its {quantity} is {number(parts.loc[name, part], 3)}, "
            f"against {number(leader[part], 3)} for {first}."
        )
    return " ".join([*sentences, *caveat])


def bias_and_variance(findings: Findings, shared: list[Element]) -> Iterator[Element]:
    yield from shared
    if findings.evidence.time or "time" in set(findings.checks["kind"]):
        yield _skipped("It needs independent rows, and these are in order of time.")
        return
    size = findings.n_rows * len(findings.evidence.deviations)
    if findings.task == "classification" and size > MOST_REFITTED_VALUES:
        yield _skipped(
            "It needs many more fits to these rows. The comparison's plot('bias_variance') makes them."
        )
        return
    try:
        parts = decomposition(findings)
    except (InputError, OSError) as error:
        yield _skipped(error)
        return
    table = findings.table.drop("baseline")
    is_fair = not findings.evidence.undermining and parts.index[0] == findings.best
    yield Paragraph(
        explanation(
            parts, table.index[~table["tied"] & (table["gap_low"] > 0) & is_fair], _decomposed(findings)
        )
    )
    views = {"The whole error.": parts, "The variance alone.": parts[["variance"]].dropna()}
    yield Gallery(
        [
            picture(title, "", partial(bars, findings, view), size_for(len(parts)))
            for title, view in views.items()
            if len(view) > 1 or view is parts
        ]
    )
    yield Paragraph(
        "Variance is how much the predictions move when a method is refitted to other rows, and is "
        "estimated from how fits to overlapping parts of the data differ. The rest is squared bias plus "
        "noise, which cannot be told apart without the true function; the noise is the same for every "
        "method. Each method is held at its tuned setting, so the totals differ from the ranking's.",
        "aside",
    )


def predictions(findings: Findings, ax: Axes | None) -> Axes:
    actual, predicted = held_out_predictions(findings).T
    return residuals.predicted_and_actual(actual, predicted, findings.response, ax)


def of_residuals(findings: Findings, shared: list[Element]) -> Iterator[Element]:
    yield from shared
    name = next(
        (name for name in findings.fits if name not in ("baseline", *findings.evidence.yardsticks)),
        "baseline",
    )
    if findings.table["error"][name] <= PERFECT * findings.table["error"]["baseline"]:
        yield Paragraph(f"The fit of {shortened(name)} is perfect: its residuals are only rounding error.")
        return
    try:
        caption = f"Held-out predictions of {shortened(findings.best)}."
        predicted = picture("Predicted against actual.", caption, partial(predictions, findings), SQUARE)
        own, diagnostics = thinned_residuals(findings, name)
    except (InputError, OSError) as error:
        yield _skipped(error)
        return
    yield Gallery([predicted])
    rows = "the rows" if len(own) == findings.n_rows else f"{len(own):,} rows, evenly spaced among those"
    yield Paragraph(f"The residuals of {shortened(name)}, on {rows} that it was fitted to.")
    panels = [
        ("Shape.", "A bend suggests a missing term.", residuals.residuals, own),
        ("Tails.", "Ends that leave the line are not normal.", residuals.quantiles, own),
        ("Spread.", "A slope means that the variance changes.", residuals.spread, own),
    ]
    for exact, table in diagnostics.items():
        caption = f"Which of these move {shortened(exact)} most (Cook's distance)."
        panels.append(("Influence.", caption, residuals.leverage, table))
    yield Gallery([picture(title, caption, partial(draw, table)) for title, caption, draw, table in panels])


def probabilities(draw: Callable[..., Axes], findings: Findings, ax: Axes | None) -> Axes:
    """The ROC or calibration plot of the best method, on held-out rows."""
    assert findings.evidence.classes is not None
    return draw(list(findings.evidence.classes.histograms), findings.baseline.schema.sorted_class_names, ax)


def of_classes(findings: Findings, shared: list[Element]) -> Iterator[Element]:
    assert findings.evidence.classes is not None
    confusion = findings.evidence.classes.confusion
    right = np.trace(confusion) / confusion.sum()
    once = " in the first repeat of the folds" * (findings.evidence.repeats > 1)
    yield Paragraph(
        f"Predicting each row without having seen it{once}, {shortened(findings.best)} chose the right "
        f"class for {right:.1%} of them."
    )
    yield from shared
    each = "Each class against the rest, the hardest first. " * (len(confusion) > 2)
    panels = [
        (("ROC.", f"{each}Nearer the top left is better."), classes.roc),
        (("Calibration.", "On the diagonal, probabilities mean what they say."), classes.calibration),
    ]
    try:
        yield Gallery(
            [picture(*words, partial(probabilities, draw, findings), SQUARE) for words, draw in panels]
        )
    except InputError as error:
        yield _skipped(error)
