"""Learning the encoding before the pass over the rows: levels, means, and the state of transforms.

The census is the one pass that counts: the kept rows, the levels of each factor, and the gaps and means of
numbers. A stream of plain numeric columns needs nothing learnt beforehand, and then nothing is read.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from math import ceil
from operator import add

import numpy as np
import pandas as pd

from betahat.core.arrays import Indices, Matrix, Vector, slices
from betahat.core.errors import InputError, listing, unknown, warn
from betahat.core.threads import parallel_map
from betahat.data.chunks import ChunkedTable
from betahat.data.encoding.codings import as_classes, check_levels, coded
from betahat.data.encoding.encoder import Encoder, Term
from betahat.data.encoding.filling import Means
from betahat.data.encoding.proportions import check_form
from betahat.data.encoding.schema import Dropped, Schema, Selection
from betahat.data.encoding.variables import Special, Values, Variable, categorical, evaluate, factor_values
from betahat.data.formula.expressions import State, parse_expression
from betahat.data.formula.terms import Factor, Formula
from betahat.data.formula.transforms import Categories
from betahat.data.limits import MOST_CLASSES, MOST_EXPANDED_COLUMNS, MOST_LEVELS, MOST_POOLED_LEVELS
from betahat.data.readings import Levels
from betahat.data.table import Table, Times, exact_index, folded, is_text, is_truth, shown
from betahat.sample.problem import FEW_COLUMNS
from betahat.sample.rows import Block


@dataclass(frozen=True)
class Census:
    """Of one chunk."""

    n_rows: int
    dropped: Dropped
    levels: dict[Factor, pd.Index]  # each factor's values
    counts: dict[Factor, Matrix]  # rows and weight (rows) of each value and then of the gaps (columns)
    gaps: Counter[str]  # in the kept rows
    means: Means


@dataclass(frozen=True)
class Survey:
    selection: Selection
    schema: Schema
    groups: Variable | None
    censuses: list[Census]  # one a chunk, or none if nothing had to be read
    times: Callable[[Table], Vector] | None = None

    def block(self, table: Table, X: object) -> Block:
        """Of some kept rows, given their predictors."""
        block = self.schema.block(table, X, self.groups)
        return replace(block, times=self.times(table)) if self.times else block

    @property
    def n_groups(self) -> int:
        return len(self.groups.known) if self.groups else 0

    def class_counts(self) -> Indices:
        """Chunks x classes."""
        counts = np.zeros((len(self.censuses), len(self.schema.classes)), dtype=np.intp)
        for row, census in zip(counts, self.censuses if self.schema.classes else (), strict=False):
            response = self.schema.responses[0]
            found = census.counts[response.factor][0, :-1].astype(np.intp)
            np.add.at(row, response.places(census.levels[response.factor][found > 0]), found[found > 0])
        return counts

    def blocks(self, kept: Table) -> Iterator[Block]:
        """Encode a chunk of kept rows, a block at a time."""
        encoder = self.schema.encoder
        for piece in map(kept.take, slices(len(kept), encoder.block_length(compact=True)) * bool(len(kept))):
            yield self.block(piece, encoder.compact(piece))


def usual_min_level_rows(n_rows: int, n_levels: int = 0) -> int:
    """Five; fewer where a level of so many rows is over 2% of them; more where the fit would be slow.

    `n_levels` counts those of a stream, whose moments must be small enough to hold.
    """
    spared = 0 if n_levels > FEW_COLUMNS else 20_000
    return max(min(5, ceil(n_rows / 50)), (n_rows - spared) // 1000, 1)


def survey(
    source: ChunkedTable,
    selection: Selection,
    formula: Formula,
    groups: str | None,
    classify: bool,
    min_level_rows: int | None,
    is_binomial: bool = False,
) -> Survey:
    """With `min_level_rows` None, it suits the number of rows."""
    for name in sorted(set(formula.removed) - set(source.columns)):
        raise unknown("column", name, source.columns)
    head, fills = source.head(selection.names), selection.missing == "fill"
    predictors = formula.predictors
    used = [*predictors, *formula.responses, *formula.offsets]
    special = [f for f in used if not f.is_column or is_text(head.columns[f.text])]
    states = _learn_states(source, selection, special)
    examples = _examples(formula, head, states)
    if is_binomial and len(formula.responses) == 1:
        classify = isinstance(examples.get(formula.responses[0]), Categories)
    factors = [factor for factor in predictors if isinstance(examples.get(factor), Categories)]
    numbers = [name for f in predictors if f not in factors for name in f.inputs] if fills else []
    averaged = [name for name in dict.fromkeys(numbers) if not is_text(head.columns[name])]

    limits = dict.fromkeys(factors, MOST_LEVELS if min_level_rows in (0, 1) else MOST_POOLED_LEVELS)
    limits |= {formula.responses[0]: MOST_CLASSES} if classify else {}
    limits = ({Factor(groups): np.iinfo(np.intp).max} if groups else {}) | limits
    needs_means = fills and not (source.is_hopeful and head.gaps_in(numbers) is None)
    must_count = limits or source.needs_census or needs_means
    censuses = take_census(source, selection, limits, states, averaged) if must_count else []
    n_rows = sum(census.n_rows for census in censuses)
    if censuses and not n_rows:
        raise no_rows(sum(census.dropped.n_rows for census in censuses), head)
    if min_level_rows is None:
        streamed = (merged_counts(censuses, f)["rows"] >= 5 for f in factors if not source.is_in_memory)
        min_level_rows = usual_min_level_rows(n_rows, sum(each.sum() for each in streamed)) if factors else 1
    readings = source.reading(selection.names).columns
    counts = {f: _counts(censuses, f, limit, readings.get(f.text)) for f, limit in limits.items()}

    variables = {}
    for factor in predictors:
        example = examples.get(factor)
        if isinstance(example, Categories):
            keep_case = any(isinstance(r := readings.get(n), Levels) and r.keep_case for n in factor.inputs)
            variable = Variable(*factor, states[factor], keep_case=keep_case)
            variables[factor] = coded(variable, example, counts[factor], min_level_rows, fills)
        elif example is not None:
            suffixes = tuple(f"[{key}]" for key in example) if isinstance(example, dict) else ("",)
            variables[factor] = Variable(*factor, states[factor], suffixes)
    responses = [Variable(*f, states.get(f, {})) for f in formula.responses]
    if classify:
        responses = [as_classes(r, examples.get(r.factor), list(counts[r.factor])) for r in responses]
    if is_binomial:
        check_form([r.text for r in responses], responses[0].levels, selection.weights is not None)
    gaps = sum((census.gaps for census in censuses), Counter[str]())
    sums = [census.means for census in censuses]
    means = reduce(add, sums).by_name(averaged) if sums else dict.fromkeys(averaged, 0.0)
    flagged = [name for name in dict.fromkeys(numbers) if gaps[name]] if gaps else []
    terms = (*_terms(formula, variables), *(Term((Variable(n, flags_gaps=True),), (False,)) for n in flagged))
    encoder = Encoder(
        tuple(term for term in terms if isinstance(term, str) or term.width),
        formula.intercept,
        source.by_name,
        source.first(selection.names, lambda t: _ranges(t, special)) if special else {},
        tuple(term.name for term in terms if isinstance(term, Term) and not term.width),
        tuple(name for name, column in head.columns.items() if isinstance(column, Times)),
        means if fills else None,
        dict(gaps),
        min_level_rows,
    )
    _check_size(encoder)
    for response in formula.responses:
        if response.text in encoder.times and not classify:
            warn(f"{shown(response.text)} holds times, so it is fitted and predicted as days since 1970.")
    for note in encoder.notes:
        warn(note)
    offsets, reading = (
        tuple(Variable(*f, states[f]) for f in formula.offsets),
        source.reading(selection.names),
    )
    schema = Schema(encoder, tuple(responses), selection.weights, reading, (), offsets, is_binomial)
    grouping = Variable(groups, levels=tuple(counts[Factor(groups)])) if groups else None
    return Survey(selection, schema, grouping, censuses)


def _examples(formula: Formula, head: Table, states: dict[Factor, State]) -> dict[Factor, Values]:
    """The values in two rows of whatever is no plain column of numbers. They show what kind it is."""
    first_rows = head.take(slice(0, 2))
    examples = {factor: evaluate(factor, first_rows, state) for factor, state in states.items()}
    for factor in _coded_as_factors(formula):
        if is_truth(values := examples.get(factor, first_rows.columns.get(factor.text))):
            examples[factor], states[factor] = Categories(values), states.get(factor, {})
    for response in formula.responses:
        if isinstance(examples.get(response), dict):
            raise InputError(f"{response.text} makes a set of columns, so it cannot be a response.")
    for offset in formula.offsets:
        if isinstance(examples[offset], dict | Categories):
            raise InputError(f"{offset.text} must give one number for each row.")
    return examples


def take_census(
    source: ChunkedTable,
    selection: Selection,
    limits: dict[Factor, int],
    states: dict[Factor, State],
    averaged: Sequence[str] = (),
) -> list[Census]:
    inputs = {name for factor in limits for name in factor.inputs}

    def count(table: Table) -> Census:
        kept = selection.kept(table)
        rows = table if kept is None else table.take(kept, inputs)
        weights = selection.row_weights(table, kept)
        of_kept = None if selection.weights is None or weights is None else weights[weights > 0]

        def tally(factor: Factor) -> tuple[pd.Index, Matrix]:
            values, codes = factor_values(factor, rows, states.get(factor, {}))
            codes, size = np.add(codes, 1, dtype=np.intp), len(values) + 1
            found = np.roll(np.bincount(codes, minlength=size), -1)
            check_levels(factor, int(np.count_nonzero(found[:-1])), limits[factor])
            weighed = found if of_kept is None else np.roll(np.bincount(codes, of_kept, size), -1)
            return values, np.array([found, weighed])

        tallies = dict(zip(limits, parallel_map(tally, list(limits), len(rows)), strict=True))
        levels, counts = ({factor: each[side] for factor, each in tallies.items()} for side in (0, 1))
        gaps = {name: int((gaps if kept is None else gaps & kept).sum()) for name, gaps in table.gaps.items()}
        means = Means.of(table, averaged, weights)
        return Census(len(rows), selection.dropped(table), levels, counts, +Counter(gaps), means)

    return source.each(selection.names, count)


def merged_counts(censuses: Sequence[Census], factor: Factor) -> pd.DataFrame:
    """The `rows` and `weight` of the levels that occur.

    They are in the column's own order if every chunk agrees on it, and otherwise sorted.
    """
    first, *others = indexes = [census.levels[factor] for census in censuses]
    counts = [census.counts[factor][:, :-1] for census in censuses]
    if all(index.equals(first) for index in others):
        total = pd.DataFrame(np.sum(counts, axis=0).T, first, ["rows", "weight"])
    else:
        every = exact_index([level for index in indexes for level in index.tolist()])
        total = pd.DataFrame(np.hstack(counts).T, every, ["rows", "weight"]).groupby(level=0).sum()
    return total if total["rows"].all() else total[total["rows"].to_numpy() > 0]


def _counts(censuses: list[Census], factor: Factor, limit: int, reading: object) -> dict[Hashable, Vector]:
    """The rows and weight of each level. Pieces of a scan that were read apart may spell one differently."""
    total = merged_counts(censuses, factor)
    check_levels(factor, len(total), limit)
    counts = dict(zip(total.index.tolist(), total.to_numpy(), strict=True))
    if len(censuses) > 1 and isinstance(reading, Levels) and not reading.keep_case:
        usual: dict[str, str] = {}
        for level in (level for census in censuses for level in census.levels[factor] if level in counts):
            if (first := usual.setdefault(folded(level), level)) != level:
                counts[first] = counts[first] + counts.pop(level)
    gaps = np.sum([census.counts[factor][:, -1] for census in censuses], axis=0)
    return counts | ({Special.GAP: gaps} if gaps[0] else {})


def _coded_as_factors(formula: Formula) -> set[Factor]:
    """Where a truth value, were it read as a number, would lose the column for false that R gives it."""
    return {factor for term in formula.terms if len(term) > 1 or formula.omits_intercept for factor in term}


def no_rows(n_incomplete: int, head: Table) -> InputError:
    if not n_incomplete:
        return InputError("There are no rows to fit, or every weight is zero.")
    worst = listing(map(repr, sorted(head.gaps, key=lambda name: -head.gaps[name].sum())), 4)
    return InputError(f"No row is complete. Drop or fill the columns with most missing values: {worst}.")


def _learn_states(source: ChunkedTable, selection: Selection, factors: list[Factor]) -> dict[Factor, State]:
    """Knots are quantiles, so the columns that stateful transforms read are brought together whole."""
    states: dict[Factor, State] = {factor: {} for factor in factors}
    if stateful := [factor for factor in factors if factor.is_stateful]:
        inputs = {name for factor in stateful for name in factor.inputs}

        def kept_inputs(table: Table) -> Table:
            kept = selection.clean(table, inputs)
            return Table({name: kept.columns[name].copy() for name in inputs}, kept.labels)

        if not inputs:
            raise InputError(f"{stateful[0].text} names no column.")
        chunks = source.each(selection.names, kept_inputs)
        for factor in stateful:
            parts = [c if (gaps := c.gaps_in(factor.inputs)) is None else c.take(~gaps) for c in chunks]
            if not any(map(len, parts)):
                raise no_rows(1, source.head(selection.names))
            columns = {
                n: np.concatenate([np.array(part.columns[n]) for part in parts]) for n in factor.inputs
            }
            columns |= {n: categorical(values) for n, values in columns.items() if values.dtype == object}
            parse_expression(factor.text).evaluate(columns, states[factor])
    return states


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
    names = {name for factor in factors for name in factor.inputs if not is_text(head.columns[name])}
    columns = {name: head.present(name) for name in sorted(names)}
    finite = {name: column[np.isfinite(column)] for name, column in columns.items()}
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
