"""`model.plot(kind)`: which plots suit which models, and those that are drawn from the fit alone."""

from collections.abc import Callable
from dataclasses import dataclass
from inspect import Parameter, signature
from typing import Any

import numpy as np
import pandas as pd

from betahat.core.errors import InputError, check_choice, listing
from betahat.core.path import runs
from betahat.core.wording import number
from betahat.data.table import level_name
from betahat.methods.fit import RULE_NAMES
from betahat.methods.inferential import InferenceFit
from betahat.report import plots
from betahat.report import row_plots as on_rows
from betahat.report.plots.lettering import label
from betahat.report.row_plots import Data
from betahat.tuning.metrics import metric_named
from betahat.tuning.search import CROSS_VALIDATED

MOST_TERMS = 30
CRITERIA = {"loo": "leave-one-out error", "gcv": "generalised cross-validation error"}


def _run(model: Any) -> slice:
    """The stretch of the path that holds the chosen model. A derived parameter does not break it."""
    grid = dict(list(model.path.parameters.items())[: model.method.n_axes])
    return next(run for run in runs(grid) if model.choice < run.stop)


def _path(
    model: Any, data: Data, ax: Any, *, against: str = "penalty", of_class: Any = None, scales: Any = None
) -> Any:
    check_choice("against", against, ("penalty", "df", "l1"))
    fit = model
    run, name = _run(model), next(iter(fit.path.parameters))
    scales = on_rows.deviations(model, data) if data else scales
    coef = fit.path.coef[run] * (1.0 if scales is None else scales)
    coef = -coef if fit.schema.class_order == [1, 0] else coef
    norms = np.abs(coef).reshape(len(coef), -1).sum(axis=1)
    quantity = "Coefficient, in the units of the data" if scales is None else "Standardised coefficient"
    if coef.ndim == 3:
        names = [level_name(level) for level in fit.schema.classes]
        wanted = names[-1] if of_class is None else level_name(of_class)
        check_choice("of_class", wanted, names)
        coef, quantity = coef[:, names.index(wanted)], f"{quantity}\nfor {label(wanted)}"
    values = {"penalty": fit.path.grid[run], "df": fit.path_df[run], "l1": norms / (norms.max() or 1.0)}[
        against
    ]
    if np.isnan(values).any():
        raise InputError("The degrees of freedom of this fit are not known. Use against='penalty'.")
    name = name if against == "penalty" else against
    return plots.path(name, values, coef, model.columns, fit.choice - run.start, quantity, ax)


def _cv(model: Any, data: Data, ax: Any) -> Any:
    fit = model
    run, simplest = _run(model), fit.one_standard_error
    if fit.rule in CROSS_VALIDATED:
        quantity = f"CV {metric_named(fit.metric, len(fit.schema.classes)).description}"
    else:
        quantity = CRITERIA.get(fit.rule, RULE_NAMES[fit.rule])
    others = list(fit.chosen.parameters.items())[1 : model.method.n_axes]
    setting = ", ".join(f"{name} = {number(values[0].item(), 2)}" for name, values in others)
    within = simplest - run.start if np.isfinite(fit.curve.std_error[simplest]) else None
    return plots.tuning_curve(
        model.cv.iloc[run], fit.curve.minimum() - run.start, within, quantity, setting, ax
    )


def _coefficients(
    model: Any, data: Data, ax: Any, *, level: float = 0.95, most: int = MOST_TERMS, terms: Any = None
) -> Any:
    table = model.coef_table(level) if isinstance(model, InferenceFit) else model.coef_table()
    table = table[table.index.get_level_values("term") != "Intercept"]
    of_row = table.index.get_level_values("term")
    quantity = "Standardised coefficient" if data else "Coefficient"
    if data:
        scales = pd.Series(on_rows.deviations(model, data), model.columns)
        table = table.filter(["estimate", "conf_low", "conf_high"]).mul(scales[of_row].to_numpy(), axis=0)
    if terms is not None:
        table = table[of_row.isin([model.columns[j] for j in on_rows.places(terms, model.columns)])]
    if "conf_low" in table and table["conf_low"].notna().any():
        quantity += f", with its {100 * level:g}% interval"
    if not isinstance(most, int | np.integer) or most < 1:
        raise InputError(f"most must be a whole number of at least 1, not {most!r}.")
    if len(table) > most:
        quantity += f"\n(the {most} largest of {len(table):,})"
        table = table.iloc[np.sort(np.argsort(-table["estimate"].abs().to_numpy(), kind="stable")[:most])]
    names = [": ".join(map(level_name, key)) if isinstance(key, tuple) else key for key in table.index]
    return plots.coefficients({"": table.set_axis(names)}, quantity, ax)


def _rss(model: Any, data: Data, ax: Any) -> Any:
    return plots.rss(model.path.grid, model.rss, model.choice, ax)


def _variance(model: Any, data: Data, ax: Any) -> Any:
    return plots.variance(model.explained_variance_ratio, ax)


def _shrinkage(model: Any, data: Data, ax: Any) -> Any:
    return plots.shrinkage(
        model.shrinkage["variance"].to_numpy(), model.shrinkage["shrinkage"].to_numpy(), ax
    )


def _has_coefficients(model: Any) -> bool:
    return hasattr(model, "coef_table") and bool(model.columns)


def _has_path(model: Any) -> bool:
    run = _run(model)
    return _has_coefficients(model) and run.stop - run.start > 1


def _predicts_numbers(model: Any) -> bool:
    return hasattr(model, "predict") and not bool(model.schema.classes)


def _has_leverage(model: Any) -> bool:
    is_inferential = isinstance(model, InferenceFit) and model.statistics.basis is not None
    return is_inferential and len(model.schema.classes) <= 2


def _classifies(model: Any) -> bool:
    return bool(bool(model.schema.classes))


@dataclass(frozen=True)
class Kind:
    draw: Callable[..., Any]  # of the model, the rows and the axes, with its options as keywords
    suits: Callable[[Any], bool]
    needs_rows: bool = False


# A model's natural plot is the first that suits it.
KINDS = {
    "cv": Kind(_cv, lambda model: model.curve is not None),
    "coordinates": Kind(
        on_rows.coordinates, lambda model: hasattr(model, "scalings") and model.n_components > 0, True
    ),
    "coefficients": Kind(_coefficients, _has_coefficients),
    "path": Kind(_path, _has_path),
    "rss": Kind(_rss, lambda model: hasattr(model, "selected")),
    "variance": Kind(_variance, lambda model: hasattr(model, "components")),
    "shrinkage": Kind(_shrinkage, lambda model: len(getattr(model, "shrinkage", ())) > 0),
    "contours": Kind(
        on_rows.contours, lambda model: model.constraint is not None and len(model.columns) > 1, True
    ),
    "diagnostics": Kind(
        on_rows.diagnosis(plots.diagnostics),
        lambda model: _predicts_numbers(model) and _has_leverage(model),
        True,
    ),
    "residuals": Kind(on_rows.diagnosis(plots.residuals), _predicts_numbers, True),
    "qq": Kind(on_rows.diagnosis(plots.quantiles), _predicts_numbers, True),
    "scale_location": Kind(on_rows.diagnosis(plots.spread), _predicts_numbers, True),
    "leverage": Kind(on_rows.diagnosis(plots.leverage), _has_leverage, True),
    "boundary": Kind(on_rows.boundary, _classifies, True),
    "roc": Kind(on_rows.of_probabilities(plots.roc), _classifies, True),
    "calibration": Kind(on_rows.of_probabilities(plots.calibration), _classifies, True),
}


def kinds(model: Any) -> list[str]:
    """The plots that suit a fitted model."""
    return [name for name, kind in KINDS.items() if kind.suits(model)]


def plot(model: Any, kind: str | None = None, *data: Any, ax: Any = None, **options: Any) -> Any:
    """Draw a fitted model. `data` are X, y and weights, as `fit` takes them."""
    suitable, owner = kinds(model), model.method.name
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
    return KINDS[kind].draw(model, (*data, None, None)[:3] if data else (), ax, **options)
