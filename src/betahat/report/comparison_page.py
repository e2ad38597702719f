"""A comparison as a page: the verdict first, then the evidence for it, then what was dropped or assumed."""

from collections.abc import Iterator
from functools import partial
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from betahat.core.errors import check_choice, counted
from betahat.core.output import check_destination, written_atomically
from betahat.core.wording import in_words, number, shortened
from betahat.methods.fit import RULE_NAMES
from betahat.methods.inferential import InferenceFit
from betahat.report import comparison_checks as checks
from betahat.report import model_plots as plotting
from betahat.report import page, plots, text
from betahat.report import verdict as words
from betahat.report.page import Gallery, Items, Part, Picture, Section, Table, Text, picture, size_for
from betahat.report.plots.style import capitalised
from betahat.studies.findings import Findings
from betahat.tuning.ties import LEVEL

MOST_PLOTTED_TERMS, MOST_CURVES, MOST_NOTES = 15, 6, 40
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


def plot(comparison: Findings, kind: str = "ranking", ax: Any = None) -> Any:
    """Draw a comparison: "ranking" or "bias_variance"; for classes, also "roc" or "calibration"."""
    others = ("roc", "calibration") if comparison.evidence.classes else ()
    check_choice(f"The kind of plot, for a {comparison.task},", kind, ("ranking", "bias_variance", *others))
    if kind == "ranking":
        return plots.ranking(comparison.table, comparison.evidence.metric.description, ax)
    if kind == "bias_variance":
        return checks.bars(comparison, checks.decomposition(comparison), ax)
    return checks.probabilities(plots.roc if kind == "roc" else plots.calibration, comparison, ax)


def to_html(comparison: Findings, path: str | PathLike[str] | None = None) -> str:
    """The page's text, which is also written to `path` if there is one."""
    if path is not None:
        check_destination(path)
    is_regression = comparison.task == "regression"
    contents = {
        "Ranking": _ranking(comparison),
        "Coefficients": _coefficients(comparison),
        "Tuning": _tuning(comparison),
        "Bias and variance": checks.bias_and_variance(comparison),
        "Diagnostics": checks.residuals(comparison) if is_regression else checks.classes(comparison),
        "Dropped and assumed": _assumptions(comparison),
    }
    sections = [Section(title, found) for title, parts in contents.items() if (found := list(parts))]
    title = f"Predicting {shortened(comparison.response, 60)}"
    html = page.render(
        title, words.heading(comparison), words.conclusion(comparison), _facts(comparison), sections
    )
    if path is not None:
        with written_atomically(path) as stream:
            stream.write(html)
    return html


def _facts(comparison: Findings) -> list[tuple[str, str, str]]:
    table, metric = comparison.table, capitalised(comparison.evidence.metric.description)
    best, simplest = comparison.best, comparison.simplest
    freedom = {
        name: f"{number(round(df, 1), 3)} degrees of freedom" if np.isfinite(df) else ""
        for name, df in table["df"].items()
    }
    error, margin = (
        number(table.loc[best, name], digits) for name, digits in (("error", 4), ("std_error", 2))
    )
    return [
        ("Lowest error", shortened(best), freedom[best]),
        (metric, error, f"standard error {margin}" if margin else ""),
        (
            "Tied with the best",
            f"{table['tied'].iloc[1:].sum()} of {len(table) - 1}",
            "of its rivals",
        ),
        ("Simplest to trust", shortened(simplest), freedom[simplest]),
    ]


def _ranking(comparison: Findings) -> Iterator[Part]:
    table, metric = comparison.table, comparison.evidence.metric.description
    yield Text(
        "Lower is better. Each error is measured on rows that played no part in fitting or tuning. A "
        f"method is tied with the best if the gap between them could be chance, at the {LEVEL:.0%} level: "
        "among tied methods, the order means little."
    )
    drawn = partial(plots.ranking, table, metric)
    rivals = table[table["error"] <= table["error"].iloc[0] + 3 * table["std_error"].iloc[0]].index
    pictures = [picture("Error.", "Bars reach one standard error either way.", drawn, size_for(len(table)))]
    if len(rivals := table.index[table.index.isin(rivals) | table["tied"]]) > 1:
        gaps = comparison.fold_errors[rivals[1:]].sub(comparison.fold_errors[comparison.best], axis=0)
        drawn = partial(plots.fold_gaps, gaps, table["tied"])
        pictures.append(
            picture("The closest rivals.", "One mark for each fold.", drawn, size_for(len(table)))
        )
    yield Gallery(pictures)
    header, *rows = words.ranking(table)
    names = [capitalised(metric) if name == "error" else HEADERS.get(name, name) for name in header]
    yield Table(
        [names, *rows],
        "Ties are judged on the gaps fold by fold: a small, steady gap is a loss, and a large, erratic one "
        "may not be. df is the effective degrees of freedom: how flexible the tuned model is. The baseline "
        "uses no predictors.",
        marked=table["tied"].to_numpy().nonzero()[0].tolist(),
        words=[header.index("tied"), header.index("tuning")],
    )


def _coefficient_table(coefficients: Any, sizes: Any, caption: str) -> Table:
    shown, cut = words.leading_coefficients(coefficients, sizes)
    header, *rows = text.cells(shown)
    rows = [[row[0], *("·" if cell == "0" else cell for cell in row[1:])] for row in rows]
    caption += " A dot is exactly zero." * bool((shown == 0).any(axis=None)) + f" These are {cut}." * bool(
        cut
    )
    return Table([["Term", *header[1:]], *rows], caption)


def _featured(comparison: Findings) -> list[str]:
    """The best linear method, and the simplest to trust if that is linear."""
    linear = comparison.coefficients.columns
    return [name for name in linear if name in (linear[0], comparison.simplest)]


def _coefficients(comparison: Findings) -> Iterator[Part]:
    coefficients, confusion = comparison.coefficients, comparison.confusion
    if not coefficients.shape[1]:
        yield from _coefficients_by_class(comparison)
        return
    unit = (
        shortened(comparison.response)
        if confusion is None
        else f"the log odds of {shortened(comparison.fits['baseline'].schema.class_names[1])}"
    )
    yield Text(
        f"A standardised coefficient is the change in {unit} for one standard deviation more of a column, "
        "with the others held fixed. It describes the prediction, and does not show a cause."
    )
    yield Gallery(list(_coefficient_pictures(comparison)))
    yield _coefficient_table(
        coefficients, comparison.coefficient_sizes, "In the units of the data, from the fits to all the rows."
    )


def _coefficient_pictures(comparison: Findings) -> Iterator[Picture]:
    coefficients, models, scales = comparison.coefficients, comparison.fits, comparison.evidence.deviations
    rows = np.argsort(-comparison.coefficient_sizes[1:], kind="stable")[:MOST_PLOTTED_TERMS]
    tables = {name: coefficients[name].iloc[1:].to_frame("estimate") for name in _featured(comparison)}
    caption = f"The {len(rows)} largest of {len(scales):,}." if len(rows) < len(scales) else "Largest first."
    for name in [name for name in coefficients if isinstance(models[name], InferenceFit)][:1]:
        table = models[name].coef_table()[["estimate", "conf_low", "conf_high"]].iloc[-len(scales) :]
        if np.isfinite(table.iloc[rows]).all(axis=None):
            tables[name] = table
            caption += f" Bars are 95% intervals for {shortened(name)}."
    tables = {name: table.mul(scales, axis=0).iloc[rows] for name, table in tables.items()}
    size = (page.HALF[0], max(page.HALF[1], 0.9 + 0.25 * len(rows)))
    title = f"Estimates of {shortened(next(iter(tables)))}." if len(tables) == 1 else "Estimates."
    yield picture(title, caption, partial(plots.coefficients, tables, "Standardised coefficient"), size)
    with_paths = [name for name in coefficients if "path" in plotting.kinds(models[name])]
    if with_paths:
        name = next((name for name in with_paths if "alpha" in models[name].path.parameters), with_paths[0])
        caption = "From simplest to most flexible."
        yield picture(
            f"The path of {shortened(name)}.",
            caption,
            partial(plotting.plot, models[name], "path", scales=scales),
            size,
        )


def _coefficients_by_class(comparison: Findings) -> Iterator[Part]:
    """With several classes each model has a table of its own, so only the best linear one is shown."""
    for name, model in comparison.fits.items():
        if (
            name != "baseline"
            and hasattr(model, "coef")
            and model.columns == list(comparison.coefficients.index[1:])
        ):
            values = np.column_stack([model.intercept, model.coef]).T
            classes = comparison.confusion.index[-values.shape[1] :]
            table = pd.DataFrame(values, comparison.coefficients.index, classes).iloc[
                :, : checks.MOST_CLASSES
            ]
            sizes = np.append(np.inf, np.abs(model.coef).mean(axis=0) * comparison.evidence.deviations)
            yield Text(
                f"These are of {shortened(name)}, the best of the linear methods. It gives each class a "
                "score, and predicts the class with the highest."
            )
            cut = f" The first {table.shape[1]} classes of {len(classes):,}." * (
                table.shape[1] < len(classes)
            )
            yield _coefficient_table(table, sizes, f"In the units of the data.{cut}")
            return


def _tuning(comparison: Findings) -> Iterator[Part]:
    tuned = {name: model for name, model in comparison.fits.items() if model.curve is not None}
    if not tuned:
        return
    rules = {RULE_NAMES[model.rule] for model in tuned.values()}
    yield Text(
        f"Each method was tuned by {' or by '.join(sorted(rules))}. Models grow more flexible from left to "
        "right. The band is one standard error (SE), and the square is the simplest model within that of "
        "the minimum. A minimum flatters its method, which is why the ranking does not use it."
    )
    names = sorted(tuned, key=lambda name: name not in (comparison.best, comparison.simplest))
    pictures = [
        picture(shortened(name), "", partial(plotting.plot, tuned[name], "cv"), page.THIRD)
        for name in names[:MOST_CURVES]
    ]
    yield Gallery(pictures, columns=3)
    if len(tuned) > MOST_CURVES:
        yield Text(f"Not shown: {in_words(names[MOST_CURVES:])}.", is_aside=True)


def _assumptions(comparison: Findings) -> Iterator[Part]:
    if comparison.left_out:
        yield Items("Methods left out", [f"{name}: {why}" for name, why in comparison.left_out.items()])
    if notes := list(dict.fromkeys(comparison.notes)):
        more = [f"And {counted(len(notes) - MOST_NOTES, 'more note')}."] * (len(notes) > MOST_NOTES)
        yield Items("Notes", [*(shortened(note, 1000) for note in notes[:MOST_NOTES]), *more])
    if not comparison.left_out and not notes:
        yield Text("No row, column or method was left out, and no fit gave a warning.")
    yield Items(
        "What the ranking assumes",
        [
            "New rows will come from the same population as these.",
            "Rows in different folds are independent. Repeated measurements need groups, and a time series "
            "needs folds that respect time.",
            "Every column will be known at the time of prediction, and none was derived from the response.",
        ],
    )
