"""The fixed rule that turns any rows of a table into the columns of a model."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import product
from math import prod

import numpy as np

from betahat.core.arrays import Indices, Matrix
from betahat.core.lazy import lazy
from betahat.data.table import Table, is_text
from betahat.data.variables import Variable, not_numbers


@dataclass(frozen=True)
class Term:
    """A product of variables. A factor has a column for every level where no earlier term is its margin."""

    variables: tuple[Variable, ...]
    every_level: tuple[bool, ...]

    @property
    def name(self) -> str:
        return ":".join(variable.text for variable in self.variables)

    @property
    def width(self) -> int:
        return prod(map(Variable.width, self.variables, self.every_level))

    def names(self) -> list[str]:
        """The first variable changes fastest, as in R."""
        labels = list(map(Variable.labels, self.variables, self.every_level))
        return [":".join(reversed(chosen)) for chosen in product(*reversed(labels))]

    def expand(self, table: Table) -> Matrix:
        columns = self.variables[0].expand(table, self.every_level[0]).T
        for variable, every in zip(self.variables[1:], self.every_level[1:], strict=True):
            pairs = np.multiply(variable.expand(table, every).T[:, None], columns, dtype=np.float64)
            columns = pairs.reshape(len(pairs) * len(columns), len(table))
        return columns.T


@dataclass(frozen=True)
class Encoder:
    """A term that is only a name is a plain numeric column."""

    terms: tuple[str | Term, ...]
    intercept: bool = True
    by_name: bool = True  # False if it was made for an array, whose columns go by position
    ranges: dict[str, tuple[float, float]] = field(default_factory=dict)  # of the inputs to expressions
    left_out: tuple[str, ...] = ()  # terms that make no column, since a factor in them has one level
    times: tuple[str, ...] = ()  # the columns that held times, which count as days since 1970

    @property
    def notes(self) -> list[str]:
        return [
            f"The term {name!r} is left out, because a factor in it has only one level."
            for name in self.left_out
        ]

    @lazy
    def is_plain(self) -> bool:
        return all(type(term) is str for term in self.terms)

    @lazy
    def names(self) -> list[str]:
        return [name for term in self.terms for name in ([term] if isinstance(term, str) else term.names())]

    @lazy
    def term_names(self) -> list[str]:
        return [term if isinstance(term, str) else term.name for term in self.terms]

    @lazy
    def widths(self) -> list[int]:
        return [1 if isinstance(term, str) else term.width for term in self.terms]

    @lazy
    def n_columns(self) -> int:
        return sum(self.widths)

    @lazy
    def term_of_column(self) -> Indices:
        return np.arange(len(self.terms)).repeat(self.widths)

    @lazy
    def variables(self) -> list[Variable]:
        """Those that are not plain columns."""
        return list(
            {v.text: v for term in self.terms if isinstance(term, Term) for v in term.variables}.values()
        )

    @lazy
    def inputs(self) -> list[str]:
        """The columns of the table that it reads."""
        names = (
            [t] if isinstance(t, str) else [n for v in t.variables for n in v.factor.inputs]
            for t in self.terms
        )
        return list(dict.fromkeys(name for of_term in names for name in of_term))

    def members(self) -> list[frozenset[str]]:
        """The variables of each term. One term is marginal to another that has all of its variables."""
        return [frozenset([t] if isinstance(t, str) else (v.text for v in t.variables)) for t in self.terms]

    def encode(self, table: Table) -> Matrix:
        """The model's columns for some complete rows."""
        transposed, first = np.empty((self.n_columns, len(table))), 0
        for term, width in zip(self.terms, self.widths, strict=True):
            if isinstance(term, Term):
                transposed[first : first + width] = term.expand(table).T
            elif is_text(column := table.columns[term]):
                raise not_numbers(term, column, table)
            else:
                transposed[first] = column
            first += width
        return transposed.T


@lru_cache(maxsize=8)
def positional(n_columns: int) -> Encoder:
    """The encoder of an array."""
    return Encoder(tuple(positional_names(n_columns)), by_name=False)


def positional_names(n_columns: int) -> Sequence[str]:
    return [f"x{j}" for j in range(n_columns)]
