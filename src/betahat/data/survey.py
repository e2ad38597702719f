"""Learning the encoding before the pass over the rows: levels, contrasts, and the state of transforms.

Plain numeric columns need nothing learnt, and then nothing is read.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from betahat.core.arrays import Indices
from betahat.core.errors import InputError, listing, warn
from betahat.data.encoder import Encoder, Term
from betahat.data.expressions import State, parse_expression
from betahat.data.formula import Factor, Formula
from betahat.data.limits import MOST_CLASSES, MOST_EXPANDED_COLUMNS, MOST_LEVELS
from betahat.data.schema import Schema, Selection
from betahat.data.table import Table, is_text, level_name, shown
from betahat.data.transforms import Categories, Treatment
from betahat.data.variables import Variable, categorical, evaluate, folded

if TYPE_CHECKING:
    from betahat.data.sources import Source


@dataclass(frozen=True)
class Census:
    """Of one chunk: its kept and incomplete rows, and how often each value of each factor occurs."""

    n_rows: int
    n_incomplete: int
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
    head = source.head(selection.names)
    predictors = list(dict.fromkeys(factor for term in formula.terms for factor in term))
    special = [
        f for f in [*predictors, *formula.responses] if not f.is_column or is_text(head.columns[f.text])
    ]
    states = _learn_states(source, selection, special)
    first_rows = head.take(slice(0, 2))
    examples = {factor: evaluate(factor, first_rows, states[factor]) for factor in special}

    limits = {f: MOST_LEVELS for f in predictors if isinstance(examples.get(f), Categories)}
    limits |= {formula.responses[0]: MOST_CLASSES} if classify else {}
    counted = ({Factor(groups): np.iinfo(np.intp).max} if groups else {}) | limits
    censuses = take_census(source, selection, counted, states) if counted or source.needs_census else []
    if censuses and not sum(census.n_rows for census in censuses):
        raise no_rows(sum(census.n_incomplete for census in censuses), head)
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
        Variable(*f, states.get(f, {}), levels=levels[f] if classify else None) for f in formula.responses
    ]
    encoder = Encoder(
        _terms(formula, variables),
        formula.intercept,
        source.by_name,
        source.first(selection.names, lambda t: _ranges(t, special)) if special else {},
    )
    _check_size(encoder)
    schema = Schema(encoder, tuple(responses), selection.weights)
    return Survey(schema, Variable(groups, levels=levels[Factor(groups)]) if groups else None, censuses)


def no_rows(n_incomplete: int, head: Table) -> InputError:
    if not n_incomplete:
        return InputError("There are no rows to fit, or every weight is zero.")
    worst = sorted(head.gaps, key=lambda name: -head.gaps[name].sum())
    return InputError(
        f"No row is complete. Drop or fill the columns with most missing values: {listing(map(repr, worst), 4)}."
    )


def take_census(
    source: "Source", selection: Selection, limits: dict[Factor, int], states: dict[Factor, State]
) -> list[Census]:
    inputs = {name for factor in limits for name in factor.inputs}

    def count(table: Table) -> Census:
        kept, counts = selection.clean(table, inputs), {}
        for factor, limit in limits.items():
            values = categorical(evaluate(factor, kept, states.get(factor, {})))
            frequencies = np.bincount(values.codes[values.codes >= 0], minlength=len(values.categories))
            _check_levels(factor, np.count_nonzero(frequencies), limit)
            counts[factor] = pd.Series(frequencies, values.categories)
        return Census(len(kept), table.n_incomplete, counts)

    return source.each(selection.names, count)


def _learn_states(source: "Source", selection: Selection, factors: list[Factor]) -> dict[Factor, State]:
    """Knots are quantiles, so the columns that stateful transforms read are brought together whole."""
    states: dict[Factor, State] = {factor: {} for factor in factors}
    stateful = [
        factor for factor in factors if not factor.is_column and parse_expression(factor.text).is_stateful
    ]
    if stateful:
        inputs = {name for factor in stateful for name in factor.inputs}
        chunks = source.each(
            selection.names,
            lambda table: {n: np.array(selection.clean(table, inputs).columns[n]) for n in inputs},
        )
        columns = {name: np.concatenate([chunk[name] for chunk in chunks]) for name in inputs}
        if not len(next(iter(columns.values()), ())):
            raise no_rows(1, source.head(selection.names))
        for factor in stateful:
            parse_expression(factor.text).evaluate(columns, states[factor])
    return states


def _check_levels(factor: Factor, count: int, limit: int) -> None:
    if count > limit:
        raise InputError(
            f"{shown(factor.text)} has more than {limit:,} different values, the limit for "
            f"{'a response of classes' if limit == MOST_CLASSES else 'a factor'}. Drop it, or group its values."
        )


def _levels(factor: Factor, counts: list[Any], limit: int) -> tuple[Any, ...]:
    """Those that occur: in the column's own order if every chunk agrees on it, and otherwise sorted."""
    total = counts[0]
    if len(counts) > 1:
        agreed = all(count.index.equals(total.index) for count in counts)
        total = pd.concat([count for count in counts if len(count)]).groupby(level=0, sort=not agreed).sum()
    _check_levels(factor, np.count_nonzero(total), limit)
    return tuple(total.index[total.to_numpy() > 0].tolist())


def _coded(variable: Variable, choice: Categories) -> Variable:
    levels = list(variable.levels or ())
    spellings = pd.Series(levels, dtype=object).map(folded)
    if spellings.duplicated().any():
        alike = [
            repr(level) for level, twin in zip(levels, spellings.duplicated(keep=False), strict=True) if twin
        ]
        warn(
            f"{shown(variable.text)} has levels that differ only in case or padding: {listing(alike)}. They are kept apart."
        )
    if choice.levels is not None:
        order = {level_name(level): place for place, level in enumerate(choice.levels)}
        if unlisted := [level for level in levels if level_name(level) not in order]:
            raise InputError(
                f"{variable.text} leaves out levels that occur: {listing(map(level_name, unlisted))}."
            )
        levels.sort(key=lambda level: order[level_name(level)])
    names, contrast = [level_name(level) for level in levels], choice.contrast or Treatment()
    variable = replace(variable, levels=tuple(levels))
    if isinstance(contrast, Treatment):
        if contrast.reference is not None and level_name(contrast.reference) not in names:
            raise InputError(f"{variable.text} names a reference level that is not among {listing(names)}.")
        reference = 0 if contrast.reference is None else names.index(level_name(contrast.reference))
        suffixes = tuple(f"[T.{name}]" for place, name in enumerate(names) if place != reference)
        return replace(variable, reference=reference, suffixes=suffixes)
    if not hasattr(contrast, "get_coding_matrix"):
        raise InputError(
            f"In {variable.text}, the second argument must be a coding such as contr.sum, or ref='level'."
        )
    form, matrix = contrast.get_factor_format(names), contrast.get_coding_matrix(names)
    suffixes = tuple(form.format(name="", field=field) for field in matrix.columns)
    return replace(variable, contrasts=matrix.to_numpy(np.float64), suffixes=suffixes)


def _terms(formula: Formula, variables: dict[Factor, Variable]) -> tuple[str | Term, ...]:
    """R's rule: a factor is coded by contrasts where the term without it is within an earlier term."""
    terms: list[str | Term] = []
    has_constant = formula.intercept
    for place, factors in enumerate(formula.terms):
        if len(factors) == 1 and factors[0] not in variables:
            terms.append(factors[0].text)
            continue
        members = tuple(variables.get(factor) or Variable(factor.text) for factor in factors)
        every_level = []
        for factor, member in zip(factors, members, strict=True):
            margin = set(factors) - {factor}
            spanned = (
                any(margin <= set(earlier) for earlier in formula.terms[:place]) if margin else has_constant
            )
            every_level.append(member.levels is not None and not spanned)
        has_constant |= all(every_level)
        term = Term(members, tuple(every_level))
        if term.width:
            terms.append(term)
        else:
            warn(f"The term {term.name!r} is left out, because a factor in it has only one level.")
    return tuple(terms)


def _ranges(head: Table, factors: Iterable[Factor]) -> dict[str, tuple[float, float]]:
    columns = {name: head.columns[name] for factor in factors for name in factor.inputs}
    numbers = {
        name: column.astype(np.float64)
        for name, column in columns.items()
        if not is_text(column) and len(column)
    }
    return {
        name: (float(np.fmin.reduce(column)), float(np.fmax.reduce(column)))
        for name, column in numbers.items()
    }


def _check_size(encoder: Encoder) -> None:
    widths = {term.name: term.width for term in encoder.terms if isinstance(term, Term)}
    if sum(widths.values()) > MOST_EXPANDED_COLUMNS:
        widest = max(widths, key=widths.__getitem__)
        raise InputError(
            f"The terms expand to {sum(widths.values()):,} columns, and the limit is {MOST_EXPANDED_COLUMNS:,}. "
            f"The widest is {widest!r}, with {widths[widest]:,}: drop it, or group its levels."
        )
