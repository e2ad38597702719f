"""`model.plot(kind)`: which plots suit which models, and those that are drawn from the fit alone."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from inspect import Parameter, signature

import numpy as np
import pandas as pd

from betahat.core.errors import InputError, check_choice, listing
from betahat.core.path import LinearPath, LogitPath, runs
from betahat.core.wording import number
from betahat.data.table import Given, level_name
from betahat.methods.additive.fit import AdditiveFit
from betahat.methods.classification.base import ClassificationFit, LogOddsFit
from betahat.methods.classification.discriminants import LDAFit
from betahat.methods.fit import RULE_NAMES, Fit
from betahat.methods.inferential import InferenceFit
from betahat.methods.regression.base import LinearFit, RegressionFit
from betahat.methods.regression.pca import PCAFit
from betahat.methods.regression.ridge import RidgeFit
from betahat.methods.regression.subsets import SubsetFit
from betahat.report import row_plots as on_rows
from betahat.report import term_plots
from betahat.report.blocks import largest
from betahat.report.plots import classes, estimates, paths, residuals
from betahat.report.plots.lettering import label
from betahat.report.plots.style import Axes
from betahat.report.row_plots import Data
from betahat.tuning.metrics import described
from betahat.tuning.search import CROSS_VALIDATED

MOST_TERMS = 30
CRITERIA = {"loo": "leave-one-out error", "gcv": "generalised cross-validation error"}


def _run(fit: Fit) -> slice:
    """The stretch of the path that holds the chosen model. A derived parameter does not break it."""
    grid = dict(list(fit.path.parameters.items())[: fit.method.n_axes])
    return next(run for run in runs(grid) if fit.choice < run.stop)


def _path(
    fit: Fit,
    data: Data,
    ax: Axes | None,
    *,
    against: str = "penalty",
    of_class: Given = None,
    scales: Given = None,
) -> Axes:
    assert isinstance(fit.path, LinearPath | LogitPath)
    check_choice("against", against, ("penalty", "df", "l1"))
    run, name = _run(fit), next(iter(fit.path.parameters))
    scales = on_rows.deviations(fit, data) if data else scales
    coef = fit.path.coef[run] * (1.0 if scales is None else scales)
    coef = -coef if fit.schema.class_order == [1, 0] else coef
    norms = np.abs(coef).reshape(len(coef), -1).sum(axis=1)
    quantity = "Coefficient, in the units of the data" if scales is None else "Standardised coefficient"
    if coef.ndim == 3:
        names = fit.schema.sorted_class_names
        wanted = names[-1] if of_class is None else level_name(of_class)
        check_choice("of_class", wanted, names)
        coef, quantity = coef[:, names.index(wanted)], f"{quantity}\nfor {label(wanted)}"
    shares = norms / (norms.max() or 1.0)
    values = {"penalty": fit.path.grid[run], "df": fit.path_df[run], "l1": shares}[against]
    if np.isnan(values).any():
        raise InputError("The degrees of freedom of this fit are not known. Use against='penalty'.")
    name = name if against == "penalty" else against
    return paths.path(name, values, coef, fit.columns, fit.choice - run.start, quantity, ax)


def _cv(fit: Fit, data: Data, ax: Axes | None) -> Axes:
    assert fit.curve is not None
    assert fit.rule is not None
    assert fit.cv is not None
    run, simplest = _run(fit), fit.one_standard_error
    if fit.rule in CROSS_VALIDATED:
        quantity = f"CV {described(fit.metric)}"
    else:
        quantity = CRITERIA.get(fit.rule, RULE_NAMES[fit.rule])
    others = list(fit.chosen.parameters.items())[1 : fit.method.n_axes]
    setting = ", ".join(f"{name} = {number(values[0].item(), 2)}" for name, values in others)
    within = simplest - run.start if np.isfinite(fit.curve.std_error[simplest]) else None
    return paths.tuning_curve(
        fit.cv.iloc[run], fit.curve.minimum() - run.start, within, quantity, setting, ax
    )


def _coefficients(
    fit: LinearFit | LogOddsFit,
    data: Data,
    ax: Axes | None,
    *,
    level: float = 0.95,
    most: int = MOST_TERMS,
    terms: Given = None,
) -> Axes:
    table = fit.coef_table(level) if isinstance(fit, InferenceFit) else fit.coef_table()
    table = table[table.index.get_level_values("term") != "Intercept"]
    of_row = table.index.get_level_values("term")
    quantity = "Standardised coefficient" if data else "Coefficient"
    if data:
        scales = pd.Series(on_rows.deviations(fit, data), fit.columns)
        table = table.filter(["estimate", "conf_low", "conf_high"]).mul(scales[of_row].to_numpy(), axis=0)
    if terms is not None:
        table = table[of_row.isin([fit.columns[j] for j in on_rows.places(terms, fit.columns)])]
    if "conf_low" in table and table["conf_low"].notna().any():
        quantity += f", with its {100 * level:g}% interval"
    if not isinstance(most, int | np.integer) or most < 1:
        raise InputError(f"most must be a whole number of at least 1, not {most!r}.")
    if len(table) > most:
        quantity += f"\n(the {most} largest of {len(table):,})"
        table = table.iloc[np.sort(largest(table["estimate"].abs().to_numpy(), most))]
    names = [": ".join(map(level_name, key)) if isinstance(key, tuple) else key for key in table.index]
    return estimates.coefficients({"": table.set_axis(names)}, quantity, ax)


def _rss(fit: SubsetFit, data: Data, ax: Axes | None) -> Axes:
    return paths.rss(fit.path.grid, fit.rss, fit.choice, ax)


def _variance(fit: PCAFit, data: Data, ax: Axes | None) -> Axes:
    return estimates.variance(fit.explained_variance_ratio, ax)


def _shrinkage(fit: RidgeFit, data: Data, ax: Axes | None) -> Axes:
    return estimates.shrinkage(fit.shrinkage, ax)


def _has_coefficients(fit: Fit) -> bool:
    return isinstance(fit, LinearFit | LogOddsFit) and bool(fit.columns)


def _has_path(fit: Fit) -> bool:
    run = _run(fit)
    return _has_coefficients(fit) and run.stop - run.start > 1


def _has_leverage(fit: Fit) -> bool:
    is_inferential = isinstance(fit, InferenceFit) and fit.statistics.basis is not None
    return is_inferential and len(fit.schema.classes) <= 2


@dataclass(frozen=True)
class Kind:
    draw: Callable[..., Axes]  # of the fit, the rows and the axes, with its options as keywords
    record: type[Fit] = Fit
    suits: Callable[[Fit], bool] = lambda fit: True  # given that it is such a record
    needs_rows: bool = False


# A model's natural plot is the first that suits it.
KINDS = {
    "terms": Kind(term_plots.several, AdditiveFit),
    "term": Kind(term_plots.one, AdditiveFit),
    "cv": Kind(_cv, suits=lambda fit: fit.curve is not None),
    "coordinates": Kind(on_rows.coordinates, LDAFit, lambda fit: fit.value("n_components") > 0, True),
    "coefficients": Kind(_coefficients, suits=_has_coefficients),
    "path": Kind(_path, suits=_has_path),
    "rss": Kind(_rss, SubsetFit),
    "variance": Kind(_variance, PCAFit),
    "shrinkage": Kind(_shrinkage, suits=lambda fit: isinstance(fit, RidgeFit) and len(fit.shrinkage) > 0),
    "contours": Kind(on_rows.contours, LinearFit, lambda fit: bool(fit.constraint and fit.columns[1:]), True),
    "diagnostics": Kind(on_rows.diagnosis(residuals.diagnostics), RegressionFit, _has_leverage, True),
    "residuals": Kind(on_rows.diagnosis(residuals.residuals), RegressionFit, needs_rows=True),
    "qq": Kind(on_rows.diagnosis(residuals.quantiles), RegressionFit, needs_rows=True),
    "scale_location": Kind(on_rows.diagnosis(residuals.spread), RegressionFit, needs_rows=True),
    "leverage": Kind(on_rows.diagnosis(residuals.leverage), suits=_has_leverage, needs_rows=True),
    "boundary": Kind(on_rows.boundary, ClassificationFit, lambda fit: not fit.schema.offsets, True),
    "roc": Kind(on_rows.of_probabilities(classes.roc), ClassificationFit, needs_rows=True),
    "calibration": Kind(on_rows.of_probabilities(classes.calibration), ClassificationFit, needs_rows=True),
}


def kinds(fit: Fit) -> list[str]:
    """The plots that suit a fitted model."""
    if fit.schema.absorbed:  # the others need leverage
        return ["coefficients"] * _has_coefficients(fit)
    return [name for name, kind in KINDS.items() if isinstance(fit, kind.record) and kind.suits(fit)]


def plot(fit: Fit, kind: str | None = None, *data: Given, ax: Axes | None = None, **options: Given) -> Axes:
    """Draw a fitted model. `data` are X, y and weights, as `fit` takes them."""
    suitable, owner = kinds(fit), fit.method.name
    if fit.schema.absorbed and not (suitable and kind in (None, *suitable)):
        raise InputError(
            "With absorbed factors the only plot is 'coefficients', of the columns before the bar. For the "
            "others, write the factors there too, as C(name)."
        )
    if kind is None:
        kind = next((name for name in suitable if data or not KINDS[name].needs_rows), suitable[0])
    if not isinstance(kind, str) or kind not in suitable:
        given = repr(kind) if isinstance(kind, str) else f"a {type(kind).__name__}"
        raise InputError(
            f"The kind of plot for this {owner} must be one of {listing(map(repr, suitable), len(KINDS))}, "
            f"not {given}. Rows, for the kinds that need them, come after it."
        )
    if (weights := options.pop("sample_weight", None)) is not None and data:
        data = (*(*data, None)[:2], weights)
    if len(data) > 3 or (KINDS[kind].needs_rows and not data):
        raise InputError(
            f"A model holds no rows, so pass them as fit takes them: plot({kind!r}, table) or "
            f"plot({kind!r}, X, y). Options go by keyword."
        )
    parameters = signature(KINDS[kind].draw).parameters.values()
    known = [parameter.name for parameter in parameters if parameter.kind is Parameter.KEYWORD_ONLY]
    if extra := [option for option in options if option not in known]:
        raise InputError(f"The plot {kind!r} has no option {extra[0]!r}. It takes {listing([*known, 'ax'])}.")
    return KINDS[kind].draw(fit, (*data, None, None)[:3] if data else (), ax, **options)
