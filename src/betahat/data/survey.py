"""Learning the encoding before the pass over the rows: levels, contrasts, and the state of transforms.

Plain numeric columns need nothing learnt, and then nothing is read.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from betahat.core.arrays import Indices
from betahat.core.errors import InputError, listing, unknown, warn
from betahat.data.encoder import Encoder, Term
from betahat.data.expressions import State, parse_expression
from betahat.data.formula import Factor, Formula
from betahat.data.limits import (
    MOST_CLASSES,
    MOST_CONTRAST_LEVELS,
    MOST_EXPANDED_COLUMNS,
    MOST_LEVELS,
    MOST_POLYNOMIAL_LEVELS,
)
from betahat.data.schema import Schema, Selection
from betahat.data.table import Dropped, Table, Times, is_text, is_truth, level_name, shown
from betahat.data.transforms import Categories, Treatment
from betahat.data.variables import Variable, categorical, evaluate, folded, sorted_classes

if TYPE_CHECKING:
    from betahat.data.sources import Source


@dataclass(frozen=True)
class Census:
    """Of one chunk: its kept and incomplete rows, and how often each value of each factor occurs."""

    n_rows: int
    dropped: Dropped
    counts: dict[Factor, Any]


@dataclass(frozen=True)
class Survey:
    schema: Schema
    groups: Variable | None
    censuses: list[Census]  # one a chunk, or none if nothing had to be read

    def class_counts(self) -> Indices:
        """Chunks x classes."""
        if not (classes := list(self.schema.classes)):
            return np.zeros((len(self.censuses), 0), dtype=np.intp)
        response = self.schema.responses[0].factor
        return np.array([census.counts[response].reindex(classes, fill_value=0) for census in self.censuses])


def survey(
    source: "Source", selection: Selection, formula: Formula, groups: str | None, classify: bool
) -> Survey:
    for name in sorted(set(formula.removed) - set(source.columns)):
        raise unknown("column", name, source.columns)
    head = source.head(selection.names)
    predictors = list(dict.fromkeys(factor for term in formula.terms for factor in term))
    special = [
        f for f in [*predictors, *formula.responses] if not f.is_column or is_text(head.columns[f.text])
    ]
    states = _learn_states(source, selection, special)
    first_rows = head.take(slice(0, 2))
    examples = {factor: evaluate(factor, first_rows, states[factor]) for factor in special}
    for factor in _coded_as_factors(formula):
        if is_truth(values := examples.get(factor, first_rows.columns.get(factor.text))):
            examples[factor], states[factor] = Categories(values), states.get(factor, {})
    for response in formula.responses:
        if isinstance(examples.get(response), dict):
            raise InputError(f"{response.text} makes a set of columns, so it cannot be a response.")

    limits = {f: MOST_LEVELS for f in predictors if isinstance(examples.get(f), Categories)}
    limits |= {formula.responses[0]: MOST_CLASSES} if classify else {}
    counted = ({Factor(groups): np.iinfo(np.intp).max} if groups else {}) | limits
    censuses = take_census(source, selection, counted, states) if counted or source.needs_census else []
    if censuses and not sum(census.n_rows for census in censuses):
        raise no_rows(sum(census.dropped.n_rows for census in censuses), head)
    levels = {
        factor: _levels(factor, [census.counts[factor] for census in censuses], counted[factor])
        for factor in counted
    }

    variables = {}
    for factor in predictors:
        example = examples.get(factor)
        if isinstance(example, Categories):
            variables[factor] = _coded(Variable(*factor, states[factor], levels=levels[factor]), example)
        elif example is not None:
            suffixes = tuple(f"[{key}]" for key in example) if isinstance(example, dict) else ("",)
            variables[factor] = Variable(*factor, states[factor], suffixes)
    responses = [
        Variable(*f, states.get(f, {}), levels=sorted_classes(levels[f]) if classify else None)
        for f in formula.responses
    ]
    terms = _terms(formula, variables)
    encoder = Encoder(
        tuple(term for term in terms if isinstance(term, str) or term.width),
        formula.intercept,
        source.by_name,
        source.first(selection.names, lambda t: _ranges(t, special)) if special else {},
        tuple(term.name for term in terms if isinstance(term, Term) and not term.width),
        tuple(name for name, column in head.columns.items() if isinstance(column, Times)),
    )
    _check_size(encoder)
    for response in formula.responses:
        if response.text in encoder.times and not classify:
            warn(f"{shown(response.text)} holds times, so it is fitted and predicted as days since 1970.")
    for note in encoder.notes:
        warn(note)
    schema = Schema(encoder, tuple(responses), selection.weights)
    return Survey(schema, Variable(groups, levels=levels[Factor(groups)]) if groups else None, censuses)


def _coded_as_factors(formula: Formula) -> set[Factor]:
    """Where a truth value, were it read as a number, would lose the column for false that R gives it."""
    return {factor for term in formula.terms if len(term) > 1 or formula.omits_intercept for factor in term}


def no_rows(n_incomplete: int, head: Table) -> InputError:
    if not n_incomplete:
        return InputError("There are no rows to fit, or every weight is zero.")
    worst = listing(map(repr, sorted(head.gaps, key=lambda name: -head.gaps[name].sum())), 4)
    return InputError(f"No row is complete. Drop or fill the columns with most missing values: {worst}.")


def take_census(
    source: "Source", selection: Selection, limits: dict[Factor, int], states: dict[Factor, State]
) -> list[Census]:
    inputs = {name for factor in limits for name in factor.inputs}

    def count(table: Table) -> Census:
        kept, counts = selection.clean(table, inputs), {}
        for factor, limit in limits.items():
            values = categorical(evaluate(factor, kept, states.get(factor, {})))
            frequencies = np.bincount(values.codes[values.codes >= 0], minlength=len(values.categories))
            _check_levels(factor, int(np.count_nonzero(frequencies)), limit)
            counts[factor] = pd.Series(frequencies, values.categories)
        return Census(len(kept), table.dropped, counts)

    return source.each(selection.names, count)


def _learn_states(source: "Source", selection: Selection, factors: list[Factor]) -> dict[Factor, State]:
    """Knots are quantiles, so the columns that stateful transforms read are brought together whole."""
    states: dict[Factor, State] = {factor: {} for factor in factors}
    stateful = [
        factor for factor in factors if not factor.is_column and parse_expression(factor.text).is_stateful
    ]
    if stateful:
        inputs = {name for factor in stateful for name in factor.inputs}

        def kept_inputs(table: Table) -> dict[str, Any]:
            kept = selection.clean(table, inputs)
            return {name: np.array(kept.columns[name]) for name in inputs}

        if not inputs:
            raise InputError(f"{stateful[0].text} names no column.")
        chunks = source.each(selection.names, kept_inputs)
        columns = {name: np.concatenate([chunk[name] for chunk in chunks]) for name in inputs}
        columns |= {name: categorical(values) for name, values in columns.items() if values.dtype == object}
        if not len(next(iter(columns.values()))):
            raise no_rows(1, source.head(selection.names))
        for factor in stateful:
            parse_expression(factor.text).evaluate(columns, states[factor])
    return states


def _check_levels(factor: Factor, count: int, limit: int) -> None:
    if count > limit:
        owner = "a response of classes" if limit == MOST_CLASSES else "a factor"
        raise InputError(
            f"{shown(factor.text)} has more than {limit:,} different values, the limit for {owner}. "
            "Drop it, or group its values."
        )


def _levels(factor: Factor, counts: list[Any], limit: int) -> tuple[Any, ...]:
    """Those that occur: in the column's own order if every chunk agrees on it, and otherwise sorted."""
    total = counts[0]
    if len(counts) > 1:
        agreed = all(count.index.equals(total.index) for count in counts)
        total = pd.concat([count for count in counts if len(count)]).groupby(level=0, sort=not agreed).sum()
    _check_levels(factor, int(np.count_nonzero(total)), limit)
    return tuple(total.index[total.to_numpy() > 0].tolist())


def _coded(variable: Variable, choice: Categories) -> Variable:
    levels = list(variable.levels or ())
    if not levels:
        raise InputError(f"{variable.text} is undefined in every row.")
    spellings = Counter(map(folded, levels))
    if alike := [repr(level) for level in levels if spellings[folded(level)] > 1]:
        warn(
            f"{shown(variable.text)} has levels that differ only in case or padding: {listing(alike)}. "
            "They are kept apart."
        )
    names = [level_name(level) for level in levels]
    if choice.levels is not None:
        order = {_as_written(level, names): place for place, level in enumerate(choice.levels)}
        if unlisted := [name for name in names if name not in order]:
            raise InputError(f"{variable.text} leaves out levels that occur: {listing(unlisted)}.")
        levels.sort(key=lambda level: order[level_name(level)])
        names.sort(key=order.__getitem__)
    variable = replace(variable, levels=tuple(levels))
    coding = Treatment() if choice.contrast is None else choice.contrast
    if not isinstance(coding, Treatment):
        return _with_contrasts(variable, coding, names)
    reference = names[0] if coding.reference is None else _as_written(coding.reference, names)
    if reference not in names:
        raise InputError(f"{variable.text} names a reference level that is not among {listing(names)}.")
    place = names.index(reference)
    suffixes = tuple(f"[T.{name}]" for name in names[:place] + names[place + 1 :])
    return replace(variable, reference=place, suffixes=suffixes)


def _as_written(level: Any, names: list[str]) -> str:
    """The name of a level that a formula gives. A column of truth values has the levels 0 and 1."""
    return level_name(int(level) if isinstance(level, bool) and str(level) not in names else level)


def _with_contrasts(variable: Variable, coding: Any, names: list[str]) -> Variable:
    if not hasattr(coding, "get_coding_matrix"):
        raise InputError(
            f"In {variable.text}, the second argument must be a coding such as contr.sum, or ref='level'."
        )
    most = MOST_POLYNOMIAL_LEVELS if hasattr(coding, "scores") else MOST_CONTRAST_LEVELS
    if len(names) > most:
        raise InputError(
            f"{variable.text} has {len(names):,} levels, and the limit for that coding is {most:,}. "
            "Use the default coding."
        )
    if len(names) == 1:
        return replace(variable, suffixes=())
    try:
        with np.errstate(all="raise"):
            form, matrix = coding.get_factor_format(names), coding.get_coding_matrix(names)
    except (TypeError, ValueError, ArithmeticError) as error:
        raise InputError(f"Cannot code {variable.text}: {str(error).rstrip('.')}.") from error
    suffixes = tuple(form.format(name="", field=field) for field in matrix.columns)
    return replace(variable, contrasts=matrix.to_numpy(np.float64), suffixes=suffixes)


def _terms(formula: Formula, variables: dict[Factor, Variable]) -> tuple[str | Term, ...]:
    """R's rule: a factor is coded by contrasts where the term without it is within an earlier term."""
    terms: list[str | Term] = []
    has_constant = formula.intercept
    earlier: dict[Factor, set[int]] = defaultdict(set)  # the terms so far that have each variable

    def is_spanned(margin: set[Factor]) -> bool:
        return bool(set.intersection(*(earlier[factor] for factor in margin))) if margin else has_constant

    for place, factors in enumerate(formula.terms):
        if len(factors) == 1 and factors[0] not in variables:
            terms.append(factors[0].text)
        else:
            members = tuple(variables.get(factor) or Variable(factor.text) for factor in factors)
            every_level = tuple(
                member.levels is not None and not is_spanned(set(factors) - {member.factor})
                for member in members
            )
            has_constant |= all(every_level)
            terms.append(Term(members, every_level))
        if variables:
            for factor in factors:
                earlier[factor].add(place)
    return tuple(terms)


def _ranges(head: Table, factors: Iterable[Factor]) -> dict[str, tuple[float, float]]:
    columns = {name: head.columns[name] for factor in factors for name in factor.inputs}
    finite = {name: column[np.isfinite(column)] for name, column in columns.items() if not is_text(column)}
    return {name: (float(x.min()), float(x.max())) for name, x in finite.items() if len(x)}


def _check_size(encoder: Encoder) -> None:
    widths = {term.name: term.width for term in encoder.terms if isinstance(term, Term)}
    if sum(widths.values()) > MOST_EXPANDED_COLUMNS:
        widest = max(widths, key=widths.__getitem__)
        raise InputError(
            f"The terms expand to {sum(widths.values()):,} columns, and the limit is "
            f"{MOST_EXPANDED_COLUMNS:,}. The widest is {widest!r}, with {widths[widest]:,}: drop it, or "
            "group its levels."
        )
