"""The parts of the page that check the models: bias and variance, residuals, and held-out classes."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from betahat.core.arrays import ratio
from betahat.core.errors import InputError, recorded_warnings
from betahat.core.threads import use_threads
from betahat.core.wording import in_words, number, shortened
from betahat.methods.candidate import Candidate
from betahat.report import model_plots as plotting
from betahat.report import plots, text
from betahat.report.page import Gallery, Part, Table, Text, picture, size_for
from betahat.report.plots.style import capitalised
from betahat.report.row_plots import residuals_of, standardized
from betahat.sample.routes import Sample
from betahat.sample.rows import Block
from betahat.studies.findings import Findings
from betahat.studies.resampling import resampled_table
from betahat.tuning.metrics import BRIER, SQUARED_ERROR

MOST_ROWS, MOST_CLASSES, MOST_CONFUSIONS = 3000, 15, 15
MOST_REFITTED_VALUES = 2e6  # for classes, whose refits are scored on the rows and not on moments
LEAST_GAP = 0.005  # of the best error: a smaller one is not worth explaining
PERFECT = 1e-13  # of the baseline's error
CAUSES = {
    "variance": ("variance, by following the noise in these rows", "variance"),
    "bias2_plus_noise": ("bias, by missing part of the pattern", "squared bias plus noise"),
}


def _sample(comparison: Findings, name: str) -> Sample:
    if not comparison.evidence.samples:
        raise InputError("This needs the rows, which a pickled comparison does not keep. Run compare again.")
    return comparison.evidence.samples[name]


def _skipped(reason: object) -> Text:
    return Text(f"Skipped. {reason}", is_aside=True)


def decomposition(comparison: Findings) -> Any:
    """The variance, and the squared bias plus noise, of each method at its chosen point."""
    evidence = comparison.evidence
    with use_threads(evidence.n_jobs), recorded_warnings(silently=True):
        rows = {
            name: resampled_table(
                Candidate.behind(model).method,
                _sample(comparison, name),
                evidence.rounds[:1],
                model.chosen.parameters,
            ).iloc[0]
            for name, model in comparison.fits.items()
        }
    return pd.DataFrame(rows).T[["variance", "bias2_plus_noise", "error"]].astype(float)


def _decomposed(comparison: Findings) -> str:
    """The loss that splits into bias and variance, whatever the ranking used."""
    return (SQUARED_ERROR if comparison.task == "regression" else BRIER).description


def bars(comparison: Findings, parts: Any, ax: Any) -> Any:
    return plots.bias_variance_bars(parts, ax, capitalised(_decomposed(comparison)))


def explanation(parts: Any, tied: Any, loss: str) -> str:
    """Why the methods rank as they do. `parts` is in the order of the ranking."""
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
    gaps = (parts - leader).drop("baseline", errors="ignore")
    gaps = gaps[gaps["error"] > LEAST_GAP * leader["error"] + PERFECT * parts["error"].max()]
    for part, (cause, quantity) in CAUSES.items():
        if (found := gaps[gaps[list(CAUSES)].idxmax(axis=1) == part]).empty:
            continue
        name = "ols" if "ols" in found.index else found["error"].idxmax()
        subject = "Least squares (ols)" if name == "ols" else f"The method {shortened(name)}"
        sentences.append(
            f"{subject} {'gives up ground' if tied[name] else 'loses here'} through {cause}: its {quantity} "
            f"is {number(parts.loc[name, part], 3)}, against {number(leader[part], 3)} for {first}"
            + (", though the two are tied overall." if tied[name] else ".")
        )
    return " ".join([*sentences, *caveat])


def bias_and_variance(comparison: Findings) -> Iterator[Part]:
    size = comparison.n_rows * len(comparison.evidence.deviations)
    if comparison.task == "classification" and size > MOST_REFITTED_VALUES:
        yield _skipped(
            "It needs many more fits to these rows. The comparison's plot('bias_variance') makes them."
        )
        return
    try:
        parts = decomposition(comparison)
    except (InputError, OSError) as error:
        yield _skipped(error)
        return
    yield Text(explanation(parts, comparison.table["tied"], _decomposed(comparison)))
    views = {"The whole error.": parts, "The variance alone.": parts[["variance"]].dropna()}
    yield Gallery(
        [
            picture(title, "", partial(bars, comparison, view), size_for(len(parts)))
            for title, view in views.items()
            if len(view) > 1 or view is parts
        ]
    )
    yield Text(
        "Variance is how much the predictions move when a method is refitted to other rows, and is "
        "estimated from how fits to overlapping parts of the data differ. The rest is squared bias plus "
        "noise, which cannot be told apart without the true function; the noise is the same for every "
        "method. Each method is held at its tuned setting, so the totals differ from the ranking's.",
        is_aside=True,
    )


def _thinned_rows(comparison: Findings, name: str, least_squares: Any) -> list[Any]:
    """Residuals of a model, and the diagnostics of least squares if given, for evenly spaced rows."""
    model, sample = comparison.fits[name], _sample(comparison, name)
    step = -(-comparison.n_rows // MOST_ROWS)

    def measure(block: Block) -> list[Any]:
        members = np.arange(-block.start % step, len(block), step)
        if not len(members):
            return []
        rows, labels = block.take(members), [block.label(member) for member in members.tolist()]
        tables = [residuals_of(model, rows), *([least_squares.diagnose(rows)] if least_squares else [])]
        return [table.set_axis(labels) for table in tables]

    with use_threads(comparison.evidence.n_jobs):
        return [pd.concat(tables) for tables in zip(*filter(None, sample.rows.collect(measure)), strict=True)]


def residuals(comparison: Findings) -> Iterator[Part]:
    models = comparison.fits
    name = next((name for name in models if name != "baseline"), "baseline")
    errors = comparison.table["error"]
    if errors[name] <= PERFECT * errors["baseline"]:
        yield Text(f"The fit of {shortened(name)} is perfect: its residuals are only rounding error.")
        return
    alike = (other for other in models if models[other].columns == models[name].columns)
    exact = next((other for other in alike if "leverage" in plotting.kinds(models[other])), None)
    try:
        own, *leverages = _thinned_rows(comparison, name, models[exact] if exact else None)
    except (InputError, OSError) as error:
        yield _skipped(error)
        return
    own = leverages[0] if name == exact else standardized(own)
    rows = "the rows" if len(own) == comparison.n_rows else f"{len(own):,} rows, evenly spaced among those"
    yield Text(f"The residuals of {shortened(name)}, on {rows} that it was fitted to.")
    panels = [
        ("Shape.", "A bend suggests a missing term.", plots.residuals, own),
        ("Tails.", "Ends that leave the line are not normal.", plots.quantiles, own),
        ("Spread.", "A slope means that the variance changes.", plots.spread, own),
        *(
            (
                "Influence.",
                f"Which of these move {shortened(exact)} most (Cook's distance).",
                plots.leverage,
                t,
            )
            for t in leverages
        ),
    ]
    yield Gallery([picture(title, caption, partial(draw, table)) for title, caption, draw, table in panels])


def probabilities(draw: Callable[..., Any], comparison: Findings, ax: Any) -> Any:
    """The ROC or calibration plot of the best method, on held-out rows."""
    assert comparison.evidence.classes is not None
    return draw(list(comparison.evidence.classes.histograms), list(comparison.confusion.index), ax)


def _confusion(confusion: Any) -> Table:
    counts = confusion.to_numpy()
    if len(confusion) <= MOST_CLASSES:
        header, *rows = text.cells(confusion)
        return Table(
            [["True class", *header[1:]], *rows],
            "Each column is a predicted class, so the diagonal is correct. Shading is the share of the row.",
            shades=0.7 * ratio(counts, counts.sum(axis=1, keepdims=True)),
        )
    mistakes = np.where(np.eye(len(counts), dtype=bool), 0, counts)
    worst = np.argsort(-mistakes, axis=None, kind="stable")[
        : min(MOST_CONFUSIONS, np.count_nonzero(mistakes))
    ]
    rows = [
        [shortened(confusion.index[true]), shortened(confusion.index[said]), number(counts[true, said])]
        for true, said in zip(*np.unravel_index(worst, counts.shape), strict=True)
    ]
    caption = f"The commonest mistakes among the {len(counts):,} classes."
    return Table([["True class", "Predicted as", "Rows"], *rows], caption, words=[1])


def classes(comparison: Findings) -> Iterator[Part]:
    confusion = comparison.confusion
    right = np.trace(confusion) / confusion.to_numpy().sum()
    once = " in the first repeat of the folds" * (comparison.evidence.repeats > 1)
    yield Text(
        f"Predicting each row without having seen it{once}, {shortened(comparison.best)} chose the right "
        f"class for {right:.1%} of them."
    )
    yield _confusion(confusion)
    each = "Each class against the rest, the hardest first. " * (len(confusion) > 2)
    panels = [
        ("ROC.", f"{each}Nearer the top left is better.", plots.roc),
        ("Calibration.", "On the diagonal, probabilities mean what they say.", plots.calibration),
    ]
    try:
        yield Gallery(
            [
                picture(title, caption, partial(probabilities, draw, comparison), (4.3, 4.0))
                for title, caption, draw in panels
            ]
        )
    except InputError as error:
        yield _skipped(error)
