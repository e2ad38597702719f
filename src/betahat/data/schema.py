"""What a model takes from a table: which rows, and which response, predictors, weights and groups."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from betahat.core.arrays import Mask, Matrix, Vector
from betahat.core.errors import InputError, bad_value
from betahat.core.rows import Block
from betahat.data.encoder import Encoder
from betahat.data.table import Table, is_text, shown
from betahat.data.variables import Variable, not_numbers


@dataclass(frozen=True)
class Selection:
    """The columns to read, and the rule for which rows to keep."""

    names: tuple[str, ...]
    weights: str | None
    drops_incomplete: bool

    def kept(self, table: Table) -> Mask | None:
        """The complete rows of positive weight, or None if that is all of them."""
        if table.gaps and not self.drops_incomplete:
            name, missing = next(iter(table.gaps.items()))
            raise bad_value(shown(name), np.nan, table.labels[missing.argmax()])
        kept = table.complete
        if self.weights is not None:
            weights = table.columns[self.weights]
            if is_text(weights):
                raise not_numbers(self.weights, weights, table)
            positive = positive_weights(
                weights if kept is None else np.where(kept, weights, 0), table.labels, self.weights
            )
            kept = kept if positive is None else positive
        return kept

    def clean(self, table: Table, only: set[str] | None = None) -> Table:
        kept = self.kept(table)
        return table if kept is None else table.take(kept, only)


def positive_weights(weights: Vector, labels: Any, name: str) -> Mask | None:
    """The rows whose weight is not zero, or None if that is all of them."""
    if len(weights) and weights.min() > 0 and weights.max() < np.inf:
        return None
    check_finite(weights[:, None], labels, [name])
    if (weights < 0).any():
        row = int((weights < 0).argmax())
        raise InputError(f"{shown(name)} has the negative weight {weights[row]:g} in row {labels[row]}.")
    return np.asarray(weights > 0)


def check_finite(values: Matrix, labels: Any, names: Any) -> None:
    if not np.isfinite(values).all():
        row, column = np.argwhere(~np.isfinite(values))[0]
        raise bad_value(shown(names[column]), values[row, column], labels[row])


@dataclass(frozen=True)
class Schema:
    encoder: Encoder
    responses: tuple[Variable, ...]  # one with levels, for classes
    weights: str | None = None

    @property
    def classes(self) -> tuple[Any, ...]:
        return (self.responses[0].levels or ()) if self.responses else ()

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
        for response in self.responses:
            if response.is_column and is_text(column := table.columns[response.text]):
                raise not_numbers(response.text, column, table, is_response=True)
        y = np.concatenate([response.numbers(table) for response in self.responses], axis=1, dtype=np.float64)
        check_finite(y, table.labels, [response.text for response in self.responses])
        return y

    def block(self, table: Table, X: Any, groups: Variable | None) -> Block:
        """The block of some kept rows, given their predictors."""
        weights = None if self.weights is None else table.columns[self.weights].astype(np.float64)
        return Block(
            X, self.response_values(table), weights, groups.codes(table) if groups else None, table.labels
        )
