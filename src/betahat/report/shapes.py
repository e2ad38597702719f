"""What an additive model has that straight lines lack, in words: its bends, cycles and pairs.

Each is sized by its standard deviation over the training rows, and is named only if it stands clear of its
own standard errors. Whether the model predicts better is for the verdict to say.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import permutations
from typing import NamedTuple

import numpy as np

from betahat.core.arrays import Matrix, Vector, ratio
from betahat.core.wording import in_words, number, shortened
from betahat.methods.additive.fit import AdditiveFit, Slices
from betahat.solvers.additive.margins import Input, Margin
from betahat.solvers.additive.model import Term

MOST_BENDS, MOST_PAIRS = 3, 2
LEAST_SHARE = 0.25  # of the largest bend or pair: a smaller one is not among the leading
LEAST_OF_ALL = 0.02  # of all the terms together
LEAST_MASS = 0.05  # of a level that is singled out, and of the rows on either side of a peak
LEAST_TURN = 0.2  # of a curve's range, by which it must fall on both sides of a peak
CLEAR_RATIO = 1.5  # by which an input must matter more
LEAST_OVERLAP = 0.25  # of an input's distributions in two groups of rows, for its effects to be compared
LONGEST = 30  # characters of a name


class Shape(NamedTuple):
    size: float
    term: Term


def _size(values: Matrix, mass: Vector) -> float:
    """The root mean square over the rows, and over any classes."""
    return float(np.sqrt(np.mean(values**2 @ mass) / mass.sum()))


def bend(term: Term) -> float:
    """How far a term of one number lies from its own best straight line."""
    (margin,), values = term.margins, term.table[0]
    assert margin.knots is not None
    x = (margin.knots - margin.mass @ margin.knots) / np.ptp(margin.knots)
    values = values - (values @ margin.mass)[:, None]
    return _size(values - np.outer(values @ (margin.mass * x) / (margin.mass @ x**2), x), margin.mass)


def leading(fit: AdditiveFit) -> list[Shape]:
    """The largest first. No straight line in a date follows a cycle, so all of that counts."""
    found = []
    for term in fit.chosen.terms:
        first = term.margins[0]
        if term.kind == "pair":
            found.append(Shape(term.importance, term))
        elif term.kind == "curve" or (term.kind != "flat" and fit.chosen.inputs[first.input].period):
            size = term.importance if fit.chosen.inputs[first.input].period else bend(term)
            found += [Shape(size, term)] * (size > _size(term.std_errors, first.mass))
    whole = float(np.linalg.norm([term.importance for term in fit.chosen.terms]))
    least = max(LEAST_SHARE * max((shape.size for shape in found), default=0.0), LEAST_OF_ALL * whole)
    return sorted((shape for shape in found if shape.size > least), key=lambda shape: -shape.size)


def named(fit: AdditiveFit) -> list[Term]:
    """Those that there is room to name: the bends and cycles, and then the pairs."""
    terms = [shape.term for shape in leading(fit)]
    singles, pairs = ([term for term in terms if len(term.margins) == size] for size in (1, 2))
    return [*singles[:MOST_BENDS], *pairs[:MOST_PAIRS]]


def clauses(fit: AdditiveFit) -> list[str]:
    """Such as "price bends in area" and "kitchen matters more where year is high"."""
    terms, inputs = named(fit), fit.chosen.inputs
    singles = [term for term in terms if not term.margins[1:]]
    bends = [
        _name(fit, term.margins[0]) + _turn(term, inputs[term.margins[0].input])
        for term in singles
        if not inputs[term.margins[0].input].period
    ]
    cycles = defaultdict[str, list[str]](list)
    for source in (inputs[term.margins[0].input] for term in singles):
        if source.period:
            column, _, cycle = source.name.removesuffix("]").rpartition("[")
            cycles[shortened(column, LONGEST)].append(cycle)
    s = "s" * (not fit.schema.classes)
    subject = shortened(fit.schema.response_names[0], LONGEST)
    if fit.schema.is_binomial or fit.link not in ("identity", "log"):
        subject = shortened(fit.scale, 2 * LONGEST)
    verbs = [f"bend{s} in {in_words(bends)}"] * bool(bends)
    verbs += [f"follow{s} the {in_words(own)} of {column}" for column, own in cycles.items()]
    endings = defaultdict[str, list[str]](list)  # so that two pairs which start alike share a clause
    for start, end in (_pair(fit, term) for term in terms if term.margins[1:]):
        endings[start].append(end)
    pairs = [f"{start} {in_words(ends)}" for start, ends in endings.items()]
    return [f"{subject} {', and '.join(verbs)}"] * bool(verbs) + pairs


def _name(fit: AdditiveFit, margin: Margin) -> str:
    return shortened(fit.chosen.inputs[margin.input].name, LONGEST)


def _turn(term: Term, source: Input) -> str:
    """Where a curve peaks or bottoms out, if it clearly does so among the rows."""
    (margin,), (values, *others), errors = term.margins, term.table[0], term.std_errors[0]
    assert margin.knots is not None
    first, last = np.searchsorted(margin.mass.cumsum(), [LEAST_MASS / 2, 1 - LEAST_MASS / 2])
    held = (margin.mass > 0).nonzero()[0]
    for word, heights in () if others else (("highest", values), ("lowest", -values)):
        top = held[heights[held].argmax()]
        least = np.maximum(
            LEAST_TURN * np.ptp(values[first : last + 1]), 2 * np.hypot(errors[top], errors[[first, last]])
        )
        if first < top < last and (heights[top] - heights[[first, last]] > least).all():
            knot = float(margin.knots[top])
            # Where an input is skewed, its whole span would round most of its values to zero.
            span = min(np.ptp(margin.knots[held]), 20 * (margin.knots[top + 1] - margin.knots[top - 1]))
            value = source.value_name(knot) if source.is_time else _roughly(knot, span)
            return f" ({word} near {value})"
    return ""


def _roughly(value: float, span: float) -> str:
    """To between a tenth and a hundredth of the span. A year keeps its digits together."""
    rounded = round(value, 1 - int(np.floor(np.log10(span)))) + 0.0
    return f"{rounded:.10g}" if abs(rounded) < 1e4 else number(rounded)


def _pair(fit: AdditiveFit, term: Term) -> tuple[str, str]:
    """A clause's start and end."""
    usual = fit.slices(term)
    if len(usual.effects) == 1:
        for slices in (usual, fit.slices(term, fit.chosen.inputs[usual.along.input].name)):
            if words := next(_contrasts(fit, slices), None):
                return words
    return f"the effect of {_name(fit, usual.along)} depends on", _name(fit, usual.by)


def _contrasts(fit: AdditiveFit, slices: Slices) -> Iterator[tuple[str, str]]:
    """Whatever simple thing is true of how one input's whole effect changes with the other.

    Two groups of rows are compared only over the values of the input that both have.
    """
    along, by, is_discrete = slices.along, slices.by, fit.is_discrete(slices.by)
    if is_discrete:
        cells = (by.mass >= (LEAST_MASS if len(by.mass) > 2 else 1e-9)).nonzero()[0]
        cells = cells[[fit.cell_names(by)[cell] != fit.REST for cell in cells]]
        groups = np.eye(len(by.mass))[:, cells]
    elif fit.chosen.inputs[by.input].period:
        return
    else:  # each knot's share in the lowest, middle and highest third of the rows
        bounds = np.append(0.0, by.mass.cumsum())[:, None]
        groups = 3 * np.diff(np.clip(bounds - np.arange(3) / 3, 0, 1 / 3), axis=0)
    if groups.shape[1] < 2:
        return
    effects, errors, masses = (
        (each @ groups).T for each in (slices.effects[0], slices.std_errors[0], slices.mass)
    )
    if not is_discrete:  # there `groups` average over the knots, and rows are to be counted
        masses = (slices.mass @ ratio(groups, by.mass[:, None])).T
    masses = ratio(masses, masses.sum(axis=1, keepdims=True))
    one, other = _name(fit, along), _name(fit, by)
    if is_discrete:
        names = [shortened(fit.cell_names(by)[cell], LONGEST) for cell in cells]
    else:
        names = ["early", "", "late"] if fit.chosen.inputs[by.input].is_time else ["low", "", "high"]
    reversals, rises = [], []
    for weak, strong in permutations([place for place, name in enumerate(names) if name], 2):
        if (shared := np.minimum(masses[weak], masses[strong])).sum() < LEAST_OVERLAP:
            continue
        shared /= shared.sum()
        centred = effects - (effects @ shared)[:, None]
        sizes, noise = np.sqrt(centred**2 @ shared), np.sqrt(errors**2 @ shared)
        (low, high), agreement = sizes[[weak, strong]], centred[weak] @ (shared * centred[strong])
        if agreement < -0.7 * low * high and (sizes > 2 * noise)[[weak, strong]].all():
            reversals.append((-agreement, *sorted([weak, strong])))
        # An input that hardly varies in a group matters little there, however steep its effect.
        spreads = [_size(effects[k] - effects[k] @ masses[k], masses[k]) for k in (weak, strong)]
        is_clear = high > max(CLEAR_RATIO * low, low + noise[[weak, strong]].max())
        if is_clear and spreads[1] > spreads[0] and (is_discrete or low <= sizes[1] <= high):
            rises.append((high - low, weak, strong))
    if reversals:
        _, first, second = max(reversals)
        yield f"the effect of {one} reverses", f"as {other} goes from {names[first]} to {names[second]}"
    if rises:
        _, weak, strong = max(rises)
        against = f" than {names[weak]}" * (is_discrete and len(by.mass) > 2)
        yield f"{one} matters more", f"where {other} is {names[strong]}{against}"
