"""A column or expression with what was learnt about it: its levels and their coding, or its basis."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from betahat.core.arrays import Indices, Matrix
from betahat.core.errors import InputError, listing
from betahat.core.lazy import lazy
from betahat.data.expressions import State, parse_expression
from betahat.data.formula import Factor
from betahat.data.table import Table, is_text, is_truth, level_name, shown
from betahat.data.transforms import Categories


def evaluate(factor: Factor, table: Table, state: State) -> Any:
    """Numbers, a dictionary of columns of numbers, or `Categories`."""
    values = (
        table.columns[factor.text]
        if factor.is_column
        else parse_expression(factor.text).evaluate(table.columns, state)
    )
    if is_text(values) or (isinstance(values, np.ndarray) and values.dtype.kind in "OU"):
        values = Categories(values)
    column = values.values if isinstance(values, Categories) else values
    if isinstance(values, dict):
        column = next(iter(values.values()), None)
    if getattr(column, "shape", None) != (len(table),):
        raise InputError(f"{factor.text} does not give one value for each row.")
    return values


def sorted_classes(levels: tuple[Any, ...]) -> tuple[Any, ...]:
    """Even a categorical's, since scikit-learn's scorers take the columns of probabilities to be so."""
    return tuple(sorted(levels, key=lambda level: (isinstance(level, str), level)))


def categorical(values: Any) -> Any:
    values = values.values if isinstance(values, Categories) else values
    if is_text(values):
        return values
    codes, levels = pd.factorize(np.asarray(values), sort=True)
    return pd.Categorical.from_codes(
        codes, levels.astype(bool) if is_truth(values) else levels, validate=False
    )


@dataclass(frozen=True)
class Variable:
    text: str
    is_column: bool = True
    state: State = field(default_factory=dict)
    suffixes: tuple[str, ...] = ("",)  # one for each column that it makes, a factor's under its contrasts
    levels: tuple[Any, ...] | None = None
    reference: int = 0
    contrasts: Matrix | None = None  # levels x columns; None for indicators of all but the reference

    @property
    def factor(self) -> Factor:
        return Factor(self.text, self.is_column)

    def width(self, every_level: bool) -> int:
        return len(self.levels if every_level and self.levels is not None else self.suffixes)

    def labels(self, every_level: bool) -> list[str]:
        if every_level and self.levels is not None:
            return [f"{self.text}[{level_name(level)}]" for level in self.levels]
        return [self.text + suffix for suffix in self.suffixes]

    def numbers(self, table: Table) -> Matrix:
        """The columns of a variable that is no factor."""
        values = evaluate(self.factor, table, self.state)
        if isinstance(values, Categories):
            raise not_numbers(self.text, values.values, table)
        return (
            np.column_stack(list(values.values()))
            if isinstance(values, dict)
            else np.asarray(values)[:, None]
        )

    def codes(self, table: Table) -> Indices:
        """The position of each row's level. The rows are complete."""
        values = categorical(evaluate(self.factor, table, self.state))
        if values.codes.min(initial=0) < 0:
            raise InputError(f"{self.text} is undefined in row {table.labels[values.codes.argmin()]}.")
        positions = self._index.get_indexer(values.categories)
        if (positions < 0).any():
            present = np.bincount(values.codes, minlength=len(positions)) > 0
            for place in (present & (positions < 0)).nonzero()[0]:
                positions[place] = self.position(values.categories[[place]].tolist()[0])
        return np.asarray(positions.take(values.codes))

    def position(self, level: Any) -> int:
        """Where a level is, allowing for another case, padding, or a number read as text."""
        assert self.levels is not None
        for spelling in (level_name, folded):
            matches = [i for i, known in enumerate(self.levels) if spelling(known) == spelling(level)]
            if len(matches) == 1:
                return matches[0]
        owner = shown(self.factor.inputs[0] if len(self.factor.inputs) == 1 else self.text)
        raise InputError(
            f"{owner} has the level {level_name(level)!r}, which the training data did not (it had "
            f"{listing(map(level_name, self.levels))}). Drop those rows, or refit with them."
        )

    @lazy
    def _index(self) -> Any:
        return pd.Index(self.levels)

    def expand(self, table: Table, every_level: bool) -> Matrix:
        if self.levels is None:
            return self.numbers(table)
        codes = self.codes(table)
        if self.contrasts is not None and not every_level:
            return np.asarray(self.contrasts[codes])
        shown_levels = np.arange(len(self.levels), dtype=np.int16)
        shown_levels = shown_levels if every_level else np.delete(shown_levels, self.reference)
        return np.asarray(shown_levels[:, None] == codes.astype(np.int16)).T


def folded(level: object) -> str:
    return level_name(level).strip().casefold()


def not_numbers(name: str, values: Any, table: Table, is_response: bool = False) -> InputError:
    values = np.asarray(values, dtype=object)
    row = int(pd.isna(pd.to_numeric(values, errors="coerce")).argmax())
    return InputError(
        f"{shown(name)} should hold numbers, but row {table.labels[row]} has the text {values[row]!r}."
        + " For classes, use a classifier such as Logistic." * is_response
    )
