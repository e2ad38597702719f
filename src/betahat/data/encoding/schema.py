"""What a model takes from a table: which rows, and which response, predictors, weights and groups."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from betahat.core.arrays import Mask, Matrix, Vector
from betahat.core.errors import InputError, bad_value
from betahat.data.encoding.absorbed import Absorbed, new_levels
from betahat.data.encoding.encoder import Encoder
from betahat.data.encoding.filling import Novelties
from betahat.data.encoding.proportions import trials
from betahat.data.encoding.variables import Variable, not_numbers
from betahat.data.formula.expressions import parse_expression
from betahat.data.formula.terms import Factor
from betahat.data.readings import Expectation, Levels, Reading
from betahat.data.table import Table, folded, is_text, level_name, shown
from betahat.sample.rows import Block


@dataclass(frozen=True)
class Dropped:
    """How many rows were dropped as incomplete, and how many values each column lacks there."""

    n_rows: int = 0
    by_column: Counter[str] = field(default_factory=Counter)
    n_unusable: int = 0  # of those rows, the ones that no filling could save

    def __add__(self, other: "Dropped") -> "Dropped":
        return Dropped(
            self.n_rows + other.n_rows, self.by_column + other.by_column, self.n_unusable + other.n_unusable
        )


@dataclass(frozen=True)
class Selection:
    """The columns to read, and the rule for which rows to keep."""

    names: tuple[str, ...]
    weights: str | None
    missing: str  # what becomes of a row with a gap: "fill", "drop" or "refuse"
    essential: tuple[str, ...]  # the columns that are never filled: the response, weights and groups
    optional: tuple[str, ...] = ()  # the columns that any row may lack
    outcomes: tuple[Factor, ...] = ()  # counts of successes and failures: a row with neither has no weight

    def _required(self, table: Table) -> list[str]:
        gaps = (name for name in table.gaps if name not in self.optional)
        return [name for name in gaps if self.missing != "fill" or name in self.essential]

    def dropped(self, table: Table) -> Dropped:
        required = self._required(table)
        n_unusable = table.n_incomplete(self.essential)
        return Dropped(table.n_incomplete(required), table.n_gaps(required), n_unusable)

    def row_weights(self, table: Table, kept: Mask | None) -> Vector | None:
        """Zero for a row that is not kept. None if they are all 1."""
        if self.weights is None:
            return None if kept is None else kept.astype(np.float64)
        return np.where(True if kept is None else kept, table.columns[self.weights], 0).astype(np.float64)

    def kept(self, table: Table) -> Mask | None:
        """The usable rows of positive weight, or None if that is all of them."""
        if (required := self._required(table)) and self.missing == "refuse":
            raise bad_value(shown(required[0]), np.nan, table.labels[table.gaps[required[0]].argmax()])
        lost = table.gaps_in(required)
        kept = None if lost is None else ~lost
        if self.weights is not None:
            weights = table.columns[self.weights]
            if is_text(weights):
                raise not_numbers(self.weights, weights, table)
            weights = weights if kept is None else np.where(kept, weights, 0)
            positive = positive_weights(weights, table.labels, self.weights)
            kept = kept if positive is None else positive
        if self.outcomes:
            counts = np.hstack([Variable(*factor).numbers(table) for factor in self.outcomes])
            if not (has_trials := np.asarray(counts.any(axis=1))).all():
                kept = has_trials if kept is None else kept & has_trials
        return kept

    def clean(self, table: Table, only: set[str] | None = None) -> Table:
        kept = self.kept(table)
        return table if kept is None else table.take(kept, only)


def positive_weights(weights: Vector, labels: pd.Index | range, name: str) -> Mask | None:
    """The rows whose weight is not zero, or None if that is all of them."""
    if len(weights) and weights.min() > 0 and weights.max() < np.inf:
        return None
    check_finite(weights[:, None], labels, [name])
    if (weights < 0).any():
        row = int((weights < 0).argmax())
        raise InputError(f"{shown(name)} has the negative weight {weights[row]:g} in row {labels[row]}.")
    return np.asarray(weights > 0)


def check_finite(values: Matrix, labels: pd.Index | range, names: Sequence[str]) -> None:
    if not np.isfinite(values).all():
        row, column = np.argwhere(~np.isfinite(values))[0]
        raise bad_value(shown(names[column]), values[row, column], labels[row])


@dataclass(frozen=True)
class Schema:
    encoder: Encoder
    responses: tuple[Variable, ...]  # one with levels, for classes
    weights: str | None = None
    reading: Reading = field(default_factory=Reading)  # of the files that it was fitted to
    absorbed: tuple[Absorbed, ...] = ()
    offsets: tuple[Variable, ...] = ()
    is_binomial: bool = False  # whether two classes, or two counts, are read as a share of successes

    @property
    def inputs(self) -> list[str]:
        """The columns that a prediction needs."""
        if not self.absorbed and not self.offsets:
            return self.encoder.inputs
        absorbed = (name for each in self.absorbed for name in each.inputs)
        return list(dict.fromkeys([*self.encoder.inputs, *absorbed, *self.offset_inputs]))

    @property
    def offset_inputs(self) -> list[str]:
        return list(dict.fromkeys(name for offset in self.offsets for name in offset.factor.inputs))

    @property
    def has_trials(self) -> bool:
        return self.is_binomial and len(self.responses) == 2

    @property
    def has_several_responses(self) -> bool:
        return len(self.responses) > 1 and not self.is_binomial

    @property
    def is_weighted(self) -> bool:
        return self.weights is not None or self.has_trials

    def novelties(self, table: Table) -> tuple[Novelties, Mask | None]:
        """The gaps and new levels in some rows, and which rows have the latter."""
        found, rows = self.encoder.novelties(table)
        if not self.absorbed and not self.offsets:
            return found, rows
        more, theirs = new_levels(self.absorbed, [each.codes(table) for each in self.absorbed], table)
        rows = theirs if rows is None else rows if theirs is None else rows | theirs
        gaps = Novelties(table.n_incomplete(self.inputs), table.n_gaps(self.inputs))
        n_new = 0 if rows is None else int(rows.sum())
        return replace(
            gaps, n_new=n_new, new=found.new + more.new, examples=found.examples | more.examples
        ), rows

    @property
    def expectation(self) -> Expectation:
        """A column that was text is read as text again, whatever its new values look like."""
        columns, spellings = dict(self.reading.columns), dict[str, tuple[str, ...]]()
        absorbed = (variable for each in self.absorbed for variable in each.variables)
        for variable in [*self.encoder.variables, *self.responses, *absorbed, *self.offsets]:
            known = list[object](variable.known)
            if not variable.is_column:
                known += parse_expression(variable.text).constants
            words = tuple(word for word in known if isinstance(word, str))
            for name in variable.factor.inputs if words else ():
                has_text = any(isinstance(level, str) for level in variable.levels or words)
                is_number = name in self.encoder.ranges or not has_text
                if isinstance(columns.get(name), Levels) or (name not in columns and not is_number):
                    spellings[name] = spellings.get(name, ()) + words
        for name, words in spellings.items():
            are_alike = len(set(map(folded, words))) < len(set(words))
            columns.setdefault(name, Levels(not_missing=words, keep_case=are_alike))
        responses = tuple(name.removeprefix("\0") for name in self.response_inputs)
        reading = replace(self.reading, columns=columns)
        return Expectation(reading, tuple(self.inputs), responses, spellings)

    @property
    def for_scoring(self) -> "Schema":
        """It reads no weights unasked, and gives a class that it never saw a code that no prediction has."""
        responses = (replace(r, shares=np.zeros(len(r.known))) if self.classes else r for r in self.responses)
        return replace(self, responses=tuple(responses), weights=None)

    @property
    def classes(self) -> tuple[Any, ...]:
        return (self.responses[0].levels or ()) if self.responses and not self.is_binomial else ()

    @property
    def class_order(self) -> list[int]:
        """The places of the classes, the reference first."""
        return sorted(range(len(self.classes)), key=lambda place: place != self.responses[0].reference)

    @property
    def class_names(self) -> list[str]:
        """In that order."""
        return [level_name(self.classes[place]) for place in self.class_order]

    @property
    def outcome_names(self) -> list[str]:
        """Of a binomial response that is two classes: the failure's, and the success's."""
        levels, reference = self.responses[0].known, self.responses[0].reference
        return [level_name(levels[reference]), level_name(levels[1 - reference])]

    @property
    def sorted_class_names(self) -> list[str]:
        """In the order of `classes`, which is that of the columns of probabilities."""
        return list(map(level_name, self.classes))

    @property
    def response_names(self) -> list[str]:
        return [response.text.removeprefix("\0") for response in self.responses]

    @property
    def response_inputs(self) -> list[str]:
        return [name for response in self.responses for name in response.factor.inputs]

    def response_values(self, table: Table) -> Matrix:
        if not self.responses:
            return np.zeros((len(table), 1))
        if self.classes:
            return self.responses[0].codes(table)[:, None].astype(np.float64)
        if (first := self.responses[0]).levels:
            return np.asarray(first.codes(table) != first.reference, dtype=np.float64)[:, None]
        for response in self.responses:
            if response.is_column and is_text(column := table.columns[response.text]):
                raise not_numbers(response.text, column, table, is_response=True)
        y = np.concatenate([response.numbers(table) for response in self.responses], axis=1, dtype=np.float64)
        check_finite(y, table.labels, [response.text for response in self.responses])
        return y

    def offset_values(self, table: Table) -> Vector | None:
        """Their sum, in rows that have no gap in them."""
        if not self.offsets:
            return None
        values = np.hstack([offset.numbers(table) for offset in self.offsets], dtype=np.float64)
        check_finite(values, table.labels, [offset.text for offset in self.offsets])
        return np.asarray(values.sum(axis=1))

    def block(self, table: Table, X: object, groups: Variable | None) -> Block:
        """The block of some kept rows, given their predictors."""
        weights = None if self.weights is None else table.columns[self.weights].astype(np.float64)
        y = self.response_values(table)
        if self.has_trials:
            totals = trials(y, [response.text for response in self.responses], table.labels)
            y, weights = y[:, :1] / totals[:, None], totals if weights is None else totals * weights
        codes = groups.codes(table) if groups else None
        return Block(X, y, weights, codes, table.labels, offsets=self.offset_values(table))
