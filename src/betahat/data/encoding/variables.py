"""A column or expression with what was learnt about it: its levels and their coding, or its basis."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from enum import Enum
from typing import Any

import numpy as np
import pandas as pd

from betahat.core.arrays import Indices, Mask, Matrix, Vector
from betahat.core.errors import InputError, listing
from betahat.core.lazy import lazy
from betahat.data.formula.bases import Columns
from betahat.data.formula.expressions import State, parse_expression
from betahat.data.formula.terms import Factor
from betahat.data.formula.transforms import Categories
from betahat.data.table import Column, Table, exact_index, folded, is_text, is_truth, level_name, shown

Values = Vector | Columns | Categories  # of a column or an expression

NEW = -1  # the code of a row that has none of a factor's levels, and so gets their average


class Special(Enum):
    """The levels that are no value of the data."""

    GAP = "(missing)"
    POOLED = "(other)"

    def __str__(self) -> str:
        return self.value


def evaluate(factor: Factor, table: Table, state: State) -> Values:
    text, columns = factor.text, table.columns
    values = columns[text] if factor.is_column else parse_expression(text).evaluate(columns, state)
    if is_text(values) or (isinstance(values, np.ndarray) and values.dtype.kind in "OU"):
        values = Categories(values)
    column = values.values if isinstance(values, Categories) else values
    if isinstance(values, dict):
        column = next(iter(values.values()), None)
    fits = getattr(column, "shape", ()) == (len(table),)
    if not (fits and isinstance(values, np.ndarray | dict | Categories)):
        raise InputError(f"{text} does not give one value for each row.")
    return values


def categorical(values: object) -> pd.Categorical:
    values = values.values if isinstance(values, Categories) else values
    if is_text(values):
        return values
    codes, levels = pd.factorize(np.asarray(values), sort=True)
    levels = levels.astype(bool) if is_truth(values) else levels
    return pd.Categorical.from_codes(codes, levels, validate=False)


def factor_values(factor: Factor, table: Table, state: State) -> tuple[pd.Index, Indices]:
    """The different values, and each row's place among them: -1 where an input is missing."""
    values, gaps = categorical(evaluate(factor, table, state)), table.gaps_in(factor.inputs)
    undefined = values.codes < 0 if gaps is None else (values.codes < 0) & ~gaps
    if undefined.any():
        raise InputError(f"{factor.text} is undefined in row {table.labels[undefined.argmax()]}.")
    return values.categories, values.codes if gaps is None else np.where(gaps, -1, values.codes)


@dataclass(frozen=True)
class Variable:
    text: str
    is_column: bool = True
    state: State = field(default_factory=dict)
    suffixes: tuple[str, ...] = ("",)  # one for each column that it makes, a factor's under its contrasts
    levels: tuple[Any, ...] | None = None
    reference: int = 0
    contrasts: Matrix | None = None  # levels x columns; None for indicators of all but the reference
    pooled: tuple[Hashable, ...] = ()  # the rare levels, which are the last of `levels` together
    shares: Vector | None = None  # of the weight, by level. None if a new level is refused
    pools_new: bool = False  # whether a new level joins the pooled ones, and does not get the average
    keep_case: bool = False  # whether a level in another case is a new one
    flags_gaps: bool = False  # whether it is the indicator of its column's missing values

    @property
    def name(self) -> str:
        return f"{self.text}[missing]" if self.flags_gaps else self.text

    @property
    def factor(self) -> Factor:
        return Factor(self.text, self.is_column)

    @property
    def known(self) -> list[Hashable]:
        """The levels, and then those that were pooled."""
        return [*(self.levels or ()), *self.pooled]

    def width(self, every_level: bool) -> int:
        return len(self.levels if every_level and self.levels is not None else self.suffixes)

    def labels(self, every_level: bool) -> list[str]:
        if every_level and self.levels is not None:
            return [f"{self.text}[{level_name(level)}]" for level in self.levels]
        return [self.name + suffix for suffix in self.suffixes]

    def numbers(self, table: Table) -> Matrix:
        """The columns of a variable that is no factor."""
        if self.flags_gaps:
            return table.gaps.get(self.text, np.zeros(len(table), dtype=bool))[:, None]
        values = evaluate(self.factor, table, self.state)
        if isinstance(values, Categories):
            raise not_numbers(self.text, values.values, table)
        if isinstance(values, dict):
            return np.column_stack(list(values.values()))
        return np.asarray(values)[:, None]

    def codes(self, table: Table) -> Indices:
        """The position of each row's level."""
        codes, places = self._codes_and_places(table)
        return np.asarray(places.take(codes))

    def looked_up(self, table: Table, entries: Vector) -> tuple[Vector, Mask | None]:
        """For each row, the entry of its level, or the last entry if that is new; and which rows that is."""
        codes, places = self._codes_and_places(table)
        may_be_new = (places[:-1] == NEW).any() or (places[-1] == NEW and codes.min(initial=0) < 0)
        return entries[places].take(codes), (places == NEW).take(codes) if may_be_new else None

    def _codes_and_places(self, table: Table) -> tuple[Indices, Indices]:
        """Each row's place among the column's own values, and the position of the level for each of those."""
        values, codes, places = self._places(table)
        if self.shares is None and (places[:-1] == NEW).any() and (new := places.take(codes) == NEW).any():
            owner = shown(self.factor.inputs[0] if len(self.factor.inputs) == 1 else self.text)
            level = level_name(values[[codes[new.argmax()]]].tolist()[0])
            raise InputError(
                f"{owner} has the level {level!r}, which the training data did not (it had "
                f"{listing(map(level_name, self.levels or ()))}). Drop those rows, or refit with them."
            )
        n_levels = len(self.levels or ())
        places[(places >= n_levels) | ((places == NEW) & self.pools_new)] = n_levels - 1
        return codes, places

    def new_levels(self, table: Table) -> tuple[Mask, str] | None:
        """The rows with a level that the training data did not have, and the first such level."""
        values, codes, places = self._places(table)
        if not (places[:-1] == NEW).any() or not (new := (places.take(codes) == NEW) & (codes >= 0)).any():
            return None
        return new, level_name(values[[codes[new.argmax()]]].tolist()[0])

    def _places(self, table: Table) -> tuple[pd.Index, Indices, Indices]:
        """Also where each value, and then a gap, is among the levels and those that were pooled."""
        values, codes = factor_values(self.factor, table, self.state)
        return values, codes, np.append(self.places(values, codes), self._gap_place)

    def places(self, values: pd.Index, codes: Indices | None = None) -> Indices:
        """Where each of some values is. Given codes, only those that occur are looked for by spelling."""
        index = self._index
        if index.dtype != values.dtype and {index.dtype.kind, values.dtype.kind} <= set("fiu"):
            index, values = index.astype(object), values.astype(object)  # a float would merge long ones
        places = index.get_indexer(values)
        if (unmatched := places < 0).any():
            unmatched &= codes is None or np.bincount(codes[codes >= 0], minlength=len(places)) > 0
            places[unmatched] = [self._respelt(level) for level in values[unmatched].tolist()]
        return np.asarray(places)

    def _respelt(self, level: object) -> int:
        """Where a level is, allowing for another case, padding, or a number read as text."""
        exactly, loosely = self._spellings
        return exactly.get(level_name(level), NEW if self.keep_case else loosely.get(folded(level), NEW))

    @lazy
    def _index(self) -> pd.Index:
        return exact_index(self.known)

    @lazy
    def _gap_place(self) -> int:
        return next((place for place, level in enumerate(self.known) if level is Special.GAP), NEW)

    @lazy
    def _spellings(self) -> list[dict[str, int]]:
        """A spelling that two levels share names neither."""
        found: list[dict[str, int]] = [{}, {}]
        for place, level in enumerate(self.known):
            for places, key in zip(found, (level_name(level), folded(level)), strict=True):
                places[key] = NEW if key in places or isinstance(level, Special) else place
        return found

    def expand(self, table: Table, every_level: bool) -> Matrix:
        if self.levels is None:
            return self.numbers(table)
        codes = self.codes(table)
        new = codes == NEW if self.shares is not None and codes.min(initial=0) == NEW else None
        if self.contrasts is not None and not every_level:
            columns = self.contrasts[codes]
            if new is not None:
                columns[new] = self.shares @ self.contrasts
            return np.asarray(columns)
        shown_levels = np.arange(len(self.levels), dtype=np.int16)
        shown_levels = shown_levels if every_level else np.delete(shown_levels, self.reference)
        columns = (shown_levels[:, None] == codes.astype(np.int16)).T
        if new is None or self.shares is None:
            return np.asarray(columns)
        return np.where(new[:, None], self.shares[shown_levels], columns)


def not_numbers(name: str, values: Column, table: Table, is_response: bool = False) -> InputError:
    values = np.asarray(values, dtype=object)
    row = int(pd.isna(pd.to_numeric(values, errors="coerce")).argmax())
    return InputError(
        f"{shown(name)} should hold numbers, but row {table.labels[row]} has the text {values[row]!r}."
        + " For classes, use a classifier such as Logistic." * is_response
    )
