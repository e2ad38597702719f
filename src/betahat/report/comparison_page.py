"""A comparison as a page: the verdict first, then the evidence for it, then what was dropped or assumed."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from os import PathLike
from typing import cast

import numpy as np
import pandas as pd

from betahat.core.errors import InputError, check_choice, counted
from betahat.core.output import check_destination, written_atomically
from betahat.core.wording import in_words, shortened
from betahat.methods.additive.fit import AdditiveFit
from betahat.methods.classification.base import LogOddsFit
from betahat.methods.fit import RULE_NAMES
from betahat.methods.inferential import InferenceFit
from betahat.report import comparison_diagnostics as checks
from betahat.report import html, shapes, term_plots
from betahat.report import model_plots as plotting
from betahat.report import verdict as words
from betahat.report.blocks import Bullets, Element, Gallery, Paragraph, Picture, capitalised, largest
from betahat.report.comparison_sections import MOST_CLASSES, sections
from betahat.report.comparison_sections import coefficients as coefficient_table
from betahat.report.plots import classes, errors, estimates, terms
from betahat.report.plots.pictures import HALF, THIRD, picture, size_for
from betahat.report.plots.style import Axes
from betahat.studies.diagnostics import decomposition
from betahat.studies.findings import Findings
from betahat.tuning.ties import LEVEL

MOST_PLOTTED_TERMS, MOST_CURVES, MOST_NOTES = 15, 6, 40
PANEL = (3.35, 3.0)  # inches


def plot(findings: Findings, kind: str = "ranking", ax: Axes | None = None) -> Axes:
    """Draw a comparison."""
    others: tuple[str, ...] = ("roc", "calibration") if findings.evidence.classes else ("predictions",)
    others += ("terms",) * bool(_additive(findings))
    if kind == "terms" and kind not in others:
        raise InputError("The plot 'terms' needs an additive model, and this comparison has none.")
    check_choice(
        f"The kind of plot, for a {findings.task},", kind, ("ranking", "importance", "bias_variance", *others)
    )
    if kind == "ranking":
        return errors.ranking(findings.table, findings.evidence.metric.description, ax)
    if kind == "importance":
        table = findings.importance.dropna(subset="importance").iloc[:MOST_PLOTTED_TERMS]
        quantity = f"Rise in {findings.evidence.metric.description} without it"
        return estimates.coefficients({"": table.rename(columns={"importance": "estimate"})}, quantity, ax)
    if kind == "terms":
        fit = next(iter(_additive(findings).values()))
        return cast("Axes", term_plots.several(fit, (), ax))
    if kind == "predictions":
        return checks.predictions(findings, ax)
    if kind == "bias_variance":
        return checks.bars(findings, decomposition(findings), ax)
    return checks.probabilities(classes.roc if kind == "roc" else classes.calibration, findings, ax)


def to_html(findings: Findings, path: str | PathLike[str] | None = None) -> str:
    """The page's text, which is also written to `path` if there is one."""
    if path is not None:
        check_destination(path)
    # Each of these puts prose and pictures around the blocks that its section shares with the terminal.
    additions = {
        "Ranking": _ranking,
        "Importance": _importance,
        "Curves": _curves,
        "Coefficients": _coefficients,
        "Tuning": _tuning,
        "Bias and variance": checks.bias_and_variance,
        "Diagnostics": checks.of_residuals if findings.task == "regression" else checks.of_classes,
        "Dropped and assumed": _assumptions,
    }
    contents = sections(findings, terse=False)
    contents |= {name: list(add(findings, contents[name])) for name, add in additions.items()}
    title = f"Predicting {shortened(findings.response, 60)}"
    page = html.page(title, words.heading(findings), words.conclusion(findings), _facts(findings), contents)
    if path is not None:
        with written_atomically(path) as stream:
            stream.write(page)
    return page


def _facts(findings: Findings) -> list[tuple[str, str, str]]:
    def method(title: str, name: str) -> tuple[str, str, str]:
        df = findings.table["df"][name]
        return title, shortened(name), f"{words.freedom(df)} degrees of freedom" if np.isfinite(df) else ""

    figures = [
        (capitalised(title), value, f"{low} to {high}" * bool(low))
        for title, (value, low, high, _) in list(words.figures(findings).items())[:2]
    ]
    return [
        method("Lowest error", findings.best),
        *figures,
        method("Simplest within 1% of that", findings.simplest),
    ]


def _ranking(findings: Findings, shared: list[Element]) -> Iterator[Element]:
    table, metric = findings.table, findings.evidence.metric.description
    yield Paragraph(
        "Lower is better. Each error is measured on rows that played no part in fitting or tuning. A "
        f"method is tied with the best if the gap between them could be chance, at the {LEVEL:.0%} level: "
        "among tied methods, the order means little."
    )
    drawn = partial(errors.ranking, table, metric)
    rivals = table[table["error"] <= table["error"].iloc[0] + 3 * table["std_error"].iloc[0]].index
    pictures = [picture("Error.", "Bars reach one standard error either way.", drawn, size_for(len(table)))]
    if len(rivals := table.index[table.index.isin(rivals) | table["tied"]]) > 1:
        gaps = findings.fold_errors[rivals[1:]].sub(findings.fold_errors[findings.best], axis=0)
        drawn = partial(errors.fold_gaps, gaps, table["tied"])
        pictures.append(
            picture("The closest rivals.", "One mark for each fold.", drawn, size_for(len(table)))
        )
    yield Gallery(pictures)
    yield from shared


def _importance(findings: Findings, shared: list[Element]) -> Iterator[Element]:
    if table := len(findings.importance.dropna(subset="importance")):
        yield Paragraph(
            "A column is important if held-out rows are predicted worse by a model that never had it. That "
            "describes the prediction, given the other columns, and does not show a cause."
        )
        size = size_for(min(table, MOST_PLOTTED_TERMS))
        yield Gallery(
            [picture("Importance.", "Bars are 95% intervals.", partial(plot, findings, "importance"), size)]
        )
    yield from shared


def _additive(findings: Findings) -> dict[str, AdditiveFit]:
    return {name: fit for name, fit in findings.fits.items() if isinstance(fit, AdditiveFit)}


def _curves(findings: Findings, shared: list[Element]) -> Iterator[Element]:
    yield from shared
    for name, fit in list(_additive(findings).items())[:1]:
        if not (names := term_plots.leading(fit)):
            yield Paragraph(f"No term of {shortened(name)} has an effect that these data can show.")
            return
        # The verdict may name a bend or a pair that is not among the largest terms.
        named = list(map(fit.chosen.name_of, shapes.named(fit)))
        kept = list(dict.fromkeys([*named, *names]))[: MOST_CURVES + 3 * (len(named) > 3)]
        shown = {each: term for each, term in fit.ranked_terms.items() if each in kept}
        panels = {each: term_plots.panel(fit, term) for each, term in shown.items()}
        which = f"{len(shown)} of the {len(names):,} terms" if len(shown) < len(names) else "The terms"
        how = "multiply the prediction" if fit.link == "log" else f"add to {shortened(fit.scale, 80)}"
        pairs = " A pair shows the whole effect of one column at several values of the other." * any(
            term.margins[1:] for term in shown.values()
        )
        yield Paragraph(
            f"{which} of {shortened(name)}, the largest first and on one scale. They {how}. Bands and bars "
            f"are approximate 95% intervals, and the grey strip shows where the rows lie.{pairs} They "
            "describe the prediction, and do not show a cause."
        )
        drawn = partial(terms.draw, scale=terms.limits(list(panels.values())))
        pictures = [picture(shortened(each), "", partial(drawn, own), PANEL) for each, own in panels.items()]
        yield Gallery(pictures, columns=3)


def _best_coefficients(findings: Findings) -> pd.DataFrame:
    """Those on the scale of the best linear method, which may have a link."""
    plain, linked = findings.coefficients, findings.link_coefficients
    best = next((name for name in findings.fits if name in plain or name in linked), "")
    if best not in linked:
        return plain
    return linked[[name for name in linked if findings.fits[name].link == findings.fits[best].link]]


def _coefficients(findings: Findings, shared: list[Element]) -> Iterator[Element]:
    if (coefficients := _best_coefficients(findings)).empty:
        yield from [*_coefficients_by_class(findings), *shared]
        return
    names = findings.baseline.schema.class_names
    unit = f"the log odds of {shortened(names[1])}" if names else shortened(findings.response)
    if (best := coefficients.columns[0]) in findings.link_coefficients:
        unit = f"the {findings.fits[best].link} of the mean of {unit}"
    yield Paragraph(
        f"A standardised coefficient is the change in {unit} for one standard deviation more of a column, "
        "with the others held fixed. It describes the prediction, and does not show a cause."
    )
    yield Gallery(list(_coefficient_pictures(findings, coefficients)))
    yield from shared


def _coefficient_pictures(findings: Findings, coefficients: pd.DataFrame) -> Iterator[Picture]:
    """Of the best linear method, and the simplest to trust if that is on the same scale."""
    models, scales = findings.fits, findings.evidence.deviations
    rows = largest(findings.sizes_of(coefficients)[1:], MOST_PLOTTED_TERMS)
    featured = [name for name in coefficients if name in (coefficients.columns[0], findings.simplest)]
    tables = {name: coefficients[name].iloc[1:].to_frame("estimate") for name in featured}
    caption = f"The {len(rows)} largest of {len(scales):,}." if len(rows) < len(scales) else "Largest first."
    for name, fit in [(name, fit) for name in coefficients if isinstance(fit := models[name], InferenceFit)][
        :1
    ]:
        table = fit.coef_table()[["estimate", "conf_low", "conf_high"]].iloc[-len(scales) :]
        if np.isfinite(table.iloc[rows]).all(axis=None):
            tables[name] = table
            caption += f" Bars are 95% intervals for {shortened(name)}."
    tables = {name: table.mul(scales, axis=0).iloc[rows] for name, table in tables.items()}
    size = (HALF[0], max(HALF[1], 0.9 + 0.25 * len(rows)))
    title = f"Estimates of {shortened(next(iter(tables)))}." if len(tables) == 1 else "Estimates."
    yield picture(title, caption, partial(estimates.coefficients, tables, "Standardised coefficient"), size)
    with_paths = [name for name in coefficients if "path" in plotting.kinds(models[name])]
    if with_paths:
        name = next((name for name in with_paths if "alpha" in models[name].path.parameters), with_paths[0])
        drawn = partial(plotting.plot, models[name], "path", scales=scales)
        yield picture(f"The path of {shortened(name)}.", "From simplest to most flexible.", drawn, size)


def _coefficients_by_class(findings: Findings) -> Iterator[Element]:
    """With several classes each model has a table of its own, so only the best linear one is shown."""
    for name, fit in findings.fits.items():
        if name != "baseline" and isinstance(fit, LogOddsFit) and fit.columns == findings.baseline.columns:
            values, names = (
                np.column_stack([fit.intercept, fit.coef]).T,
                fit.schema.sorted_class_names[-len(fit.coef) :],
            )
            table = pd.DataFrame(values, findings.coefficients.index, names).iloc[:, :MOST_CLASSES]
            sizes = np.append(np.inf, np.abs(fit.coef).mean(axis=0) * findings.evidence.deviations)
            yield Paragraph(
                f"These are of {shortened(name)}, the best of the linear methods. It gives each class a "
                "score, and predicts the class with the highest."
            )
            cut = f" The first {MOST_CLASSES} classes of {len(names):,}." * (len(names) > MOST_CLASSES)
            yield coefficient_table(table, sizes, f".{cut}")
            return


def _tuning(findings: Findings, shared: list[Element]) -> Iterator[Element]:
    yield from shared
    tuned = {name: model for name, model in findings.fits.items() if model.curve is not None}
    if not tuned:
        return
    rules = {RULE_NAMES[model.rule] for model in tuned.values() if model.rule}
    yield Paragraph(
        f"Each method was tuned by {' or by '.join(sorted(rules))}. Models grow more flexible from left to "
        "right. The band is one standard error (SE), and the square is the simplest model within that of "
        "the minimum. A minimum flatters its method, which is why the ranking does not use it."
    )
    names = sorted(tuned, key=lambda name: name not in (findings.best, findings.simplest))
    pictures = [
        picture(shortened(name), "", partial(plotting.plot, tuned[name], "cv"), THIRD)
        for name in names[:MOST_CURVES]
    ]
    yield Gallery(pictures, columns=3)
    if len(tuned) > MOST_CURVES:
        yield Paragraph(f"Not shown: {in_words(names[MOST_CURVES:])}.", "aside")


def _assumptions(findings: Findings, shared: list[Element]) -> Iterator[Element]:
    yield from shared
    if notes := list(dict.fromkeys(findings.notes)):
        more = [f"And {counted(len(notes) - MOST_NOTES, 'more note')}."] * (len(notes) > MOST_NOTES)
        yield Bullets("Notes", [*(shortened(note, 1000) for note in notes[:MOST_NOTES]), *more])
    if not findings.left_out and not notes:
        yield Paragraph("No row, column or method was left out, and no fit gave a warning.")
    yield Bullets(
        "What the ranking assumes",
        [
            "New rows will come from the same population as these.",
            "Rows in different folds are independent, apart from what the checks report. They cannot find "
            "subjects or times that no column shows.",
            "Every column will be known at the time of prediction. The checks find a leak only if it all but "
            "gives the response.",
        ],
    )
