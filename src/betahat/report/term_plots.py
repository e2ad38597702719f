"""The plots of an additive model: which of its terms, levels, slices and classes there is room for."""

from __future__ import annotations

from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from betahat.core.arrays import Indices, Mask, Vector
from betahat.core.errors import InputError, check_choice
from betahat.data.table import Given, level_name
from betahat.methods.additive.fit import AdditiveFit, Slices
from betahat.report.blocks import largest
from betahat.report.plots import terms as drawing
from betahat.report.plots.lettering import label
from betahat.report.plots.style import Axes
from betahat.report.plots.terms import Effect, Panel
from betahat.report.row_plots import Data
from betahat.solvers.additive.margins import Margin
from betahat.solvers.additive.model import Term

MOST_PANELS, MOST_LEVELS, MOST_PANEL_LEVELS, MOST_CLASSES, MOST_SLICES = 9, 25, 10, 5, 4
SLICES = (0.1, 0.5, 0.9)  # the quantiles of a number at which a pair is cut
TAIL = 0.002  # share of the rows that may lie off each end of a curve
SLICE_TAIL = 0.02  # the same for a slice, of the rows near it
LEAST_GAP = 0.25  # share of all the rows in a stretch where a slice has none, at which its line is broken
NO_EFFECT = "The data show no effect"


def one(
    fit: AdditiveFit,
    data: Data,
    ax: Axes | None,
    *,
    term: Given = None,
    by: Given = None,
    of_class: Given = None,
    most: int = MOST_LEVELS,
) -> Axes:
    _check_most(most)
    if term is None and not (term := next(iter(leading(fit)), None)):
        return drawing.draw(_nothing(fit), ax)
    return drawing.draw(panel(fit, fit.term(str(term)), most, of_class, by), ax)


def several(
    fit: AdditiveFit,
    data: Data,
    ax: Given,
    *,
    terms: Given = None,
    of_class: Given = None,
    most: int = MOST_PANELS,
) -> Any:
    """Given axes, it draws as many as they hold, and returns them. Otherwise it returns an array of axes."""
    _check_most(most)
    axes = None if ax is None else list(np.asarray(ax, dtype=object).flat)
    if terms is None:
        names = leading(fit)[: most if axes is None else min(most, len(axes))]
    else:
        names = list(map(str, terms)) if np.iterable(terms) and not isinstance(terms, str) else [str(terms)]
        if not names:
            raise InputError("terms is empty. Name some, or leave it out for the most important.")
    if axes is not None and len(axes) < (needed := max(len(names), 1)):
        raise InputError(f"Each term needs its own axes: give {needed:,}, not {len(axes):,}.")
    panels = [panel(fit, fit.term(name), of_class=of_class) for name in names]
    axes = list(drawing.grid(panels or [_nothing(fit)], axes))
    return np.array(axes, dtype=object) if ax is None else ax


def _check_most(most: object) -> None:
    if not isinstance(most, int | np.integer) or most < 1:
        raise InputError(f"most must be a whole number of at least 1, not {most!r}.")


def leading(fit: AdditiveFit) -> list[str]:
    """The terms that have an effect, the most important first."""
    return [name for name, term in fit.ranked_terms.items() if term.kind != "flat"]


def _nothing(fit: AdditiveFit) -> Panel:
    return Panel("Any term", _quantity(fit), [], np.zeros(0), remark=NO_EFFECT)


def _quantity(fit: AdditiveFit, functions: Indices | None = None) -> str:
    if names := fit.schema.sorted_class_names:
        if len(names) == 2:
            return f"Effect on the log odds\nof {label(names[1])}"
        whose = label(names[functions[0]]) if functions is not None and len(functions) == 1 else "each class"
        return f"Effect on the score\nof {whose}"
    name = "the share" if fit.schema.is_binomial else label(fit.schema.response_names[0])
    return f"Effect on {name}" if fit.link in ("identity", "log") else f"Effect on the {fit.link}\nof {name}"


def _functions(fit: AdditiveFit, term: Term, of_class: Given) -> Indices:
    """With many classes: the one asked for, or those that the term moves most. A pair has room for one."""
    names = fit.schema.sorted_class_names
    if of_class is not None:
        if len(names) <= 2:
            raise InputError(f"of_class is for three classes or more. These terms add up to {fit.scale}.")
        check_choice("of_class", level_name(of_class), names)
        return np.array([names.index(level_name(of_class))])
    return np.sort(largest(term.table[0] ** 2 @ term.mass, 1 if term.margins[1:] else MOST_CLASSES))


def panel(
    fit: AdditiveFit,
    term: Term,
    most: int = MOST_PANEL_LEVELS,
    of_class: Given = None,
    by: Given = None,
) -> Panel:
    """`most` limits the levels. A pair is drawn only where training rows lie."""
    functions, classes, notes = _functions(fit, term, of_class), fit.schema.sorted_class_names, []
    if term.margins[1:]:
        slices = fit.slices(term, None if by is None else str(by))
        along, effects = slices.along, _sliced(fit, slices, functions[0])
        if fit.is_discrete(slices.by) and len(effects) < np.count_nonzero(slices.by.mass):
            notes.append(f"{len(effects)} commonest of {label(fit.chosen.inputs[slices.by.input].name)}")
    elif by is not None:
        raise InputError(f"by is for a pair, and {fit.chosen.name_of(term)!r} is a term of one input.")
    else:
        (along,), is_one = term.margins, len(functions) == 1
        effects = [
            Effect(term.table[0, k], term.std_errors[k], *(() if is_one else (label(classes[k], 14), k)))
            for k in functions.tolist()
        ]
        if not is_one and len(functions) < len(classes):
            notes.append(f"{len(functions)} classes of {len(classes):,}")
    source, is_discrete = fit.chosen.inputs[along.input], fit.is_discrete(along)
    if is_discrete:
        shown = _commonest(fit, along, most, np.abs(np.nan_to_num([e.values for e in effects])).max(axis=0))
        count = np.count_nonzero(_own_mass(fit, along))
        if len(shown) < np.count_nonzero(along.mass):
            notes.insert(0, f"{len(shown)} commonest levels of {count:,}")
        if len(shown) > 7 and len(effects) == 1:  # fewer, as weekdays are, keep their own order
            shown = shown[np.argsort(effects[0].values[shown], kind="stable")]
    else:
        shown = np.arange(len(along.mass)) if source.period else _bulk(along.mass, TAIL)
    names = fit.cell_names(along) if is_discrete else []
    return Panel(
        "\n".join([label(source.name, 30), *(f"({note})" for note in notes)]),
        _quantity(fit, functions),
        [replace(each, values=each.values[shown], std_errors=each.std_errors[shown]) for each in effects],
        _spread(fit, along)[shown],
        None if is_discrete or along.knots is None else along.knots[shown],
        [names[place] for place in shown] if is_discrete else (),
        source.period if source.period or source.is_time else None,
        fit.link == "log",
        NO_EFFECT * (term.kind == "flat"),
        term.kind in ("line", "flat"),
    )


def _commonest(fit: AdditiveFit, margin: Margin, most: int, sizes: Vector) -> Indices:
    """Of levels that are equally common, those with the larger sizes. Pooled levels are the first to go."""
    mass = margin.mass.round(12)
    if margin.cells is not None and np.count_nonzero(mass) > most:
        mass = mass * (np.bincount(margin.cells, minlength=len(mass)) == 1)
    return np.sort(np.lexsort([-sizes, -mass])[: min(most, int(np.count_nonzero(mass)))])


def _own_mass(fit: AdditiveFit, margin: Margin) -> Vector:
    """That of the input's own term, where no levels are pooled."""
    mains = (term.margins[0] for term in fit.chosen.terms if not term.margins[1:])
    return next((own for own in mains if own.input == margin.input), margin).mass


def _spread(fit: AdditiveFit, along: Margin) -> Vector:
    """Its mass. A knot that only a pair has is NaN, since there zero does not mean that rows are lacking."""
    for own, *others in (term.margins for term in fit.chosen.terms):
        if not others and own.input == along.input and own.knots is not None and along.knots is not None:
            return np.where(np.isin(along.knots, own.knots), along.mass, np.nan)
    return along.mass


def _bulk(mass: Vector, tail: float) -> Indices:
    """The knots between the tails, and at least two. The outermost can lie well beyond any row."""
    shares = mass.cumsum() / mass.sum()
    first = min(int(shares.searchsorted(tail)), len(mass) - 2)
    return np.arange(first, max(int(shares.searchsorted(1 - tail)), first + 1) + 1)


def _sliced(fit: AdditiveFit, slices: Slices, function: int) -> list[Effect]:
    by, effects = slices.by, list[Effect]()
    if fit.is_discrete(by):
        cells = _commonest(fit, by, MOST_SLICES, np.zeros(len(by.mass)))
    else:
        cells = np.unique(np.searchsorted(by.mass.cumsum(), SLICES))
        cells = cells if len(cells) > 1 else _bulk(by.mass, TAIL)[[0, -1]]
    names = fit.cell_names(by)
    for place, cell in enumerate(cells.tolist()):
        values = np.where(_is_held(fit, slices, cell), slices.effects[function, :, cell], np.nan)
        name = f"{label(fit.chosen.inputs[by.input].name, 20)} = " * (not place) + label(names[cell], 14)
        effects.append(Effect(values, slices.std_errors[function, :, cell], name, place))
    return effects


def _is_held(fit: AdditiveFit, slices: Slices, cell: int) -> Mask:
    """Where a slice has rows. Its line crosses a short stretch without any, which may well be chance."""
    own = slices.mass[:, cell]
    if fit.is_discrete(slices.along) or not own.any():
        return own > 0
    is_held, shares = own > 0, own.cumsum() / own.sum()
    if not fit.chosen.inputs[slices.along.input].period:
        is_held &= (shares >= SLICE_TAIL) & (shares - own / own.sum() <= 1 - SLICE_TAIL)
    everywhere = slices.mass.sum(axis=1)
    for left, right in pairwise(is_held.nonzero()[0].tolist()):
        is_held[left + 1 : right] = everywhere[left + 1 : right].sum() < LEAST_GAP
    return is_held
