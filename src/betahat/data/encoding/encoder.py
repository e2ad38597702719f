"""The fixed rule that turns any rows of a table into the columns of a model."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import product
from math import prod

import numpy as np

from betahat.core.arrays import Indices, Mask, Matrix
from betahat.core.coded import Coded
from betahat.core.errors import counted
from betahat.core.lazy import lazy
from betahat.data.encoding.filling import Novelties, by_count
from betahat.data.encoding.variables import Special, Variable, not_numbers
from betahat.data.table import Table, is_text
from betahat.sample.rows import BLOCK_VALUES

LEAST_CODED_WIDTH = 4  # of a factor: a few indicators are cheaper as columns
LEAST_SAVING = 24  # values a row, and two in three of them, for codes to be worth their keep


@dataclass(frozen=True)
class Term:
    """A product of variables. A factor has a column for every level where no earlier term is its margin."""

    variables: tuple[Variable, ...]
    every_level: tuple[bool, ...]

    @property
    def name(self) -> str:
        return ":".join(variable.name for variable in self.variables)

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

    @lazy
    def _indicators(self) -> list[bool]:
        """Which variables have at most one column that is not zero in a row."""
        pairs = zip(self.variables, self.every_level, strict=True)
        return [v.levels is not None and (every or v.contrasts is None) for v, every in pairs]

    @lazy
    def n_slots(self) -> int:
        """How many of a row's columns can be other than zero, if that is far from all. Otherwise 0."""
        widths = map(Variable.width, self.variables, self.every_level)
        count = prod(width for width, is_coded in zip(widths, self._indicators, strict=True) if not is_coded)
        return count if self.width >= LEAST_CODED_WIDTH * count else 0

    def slots(self, table: Table, first: int, nowhere: int) -> tuple[Indices, Matrix | None, Mask | None]:
        """As in `Coded`, with its columns numbered from `first`; and the rows with a new level."""
        codes, values, stride, new = None, None, 1, None
        for variable, every, is_coded in zip(self.variables, self.every_level, self._indicators, strict=True):
            if is_coded:
                steps = np.full(
                    len(variable.levels or ()) + 1, nowhere, dtype=np.uint32
                )  # the last is for NEW
                shown = np.delete(np.arange(len(steps) - 1), [] if every else variable.reference)
                steps[shown] = stride * np.arange(len(shown)) + (first if codes is None else 0)
                own, is_new = variable.looked_up(table, steps)
                new = is_new if new is None else new if is_new is None else new | is_new
                codes = own[None] if codes is None else codes + own
            else:
                columns = variable.expand(table, every).T.astype(np.float64, copy=False)[:, None]
                steps = stride * np.arange(len(columns), dtype=np.uint32)[:, None, None]
                before = np.full((1, len(table)), first, dtype=np.uint32) if codes is None else codes
                values = columns * (np.ones(before.shape) if values is None else values)
                codes, values = (steps + before).reshape(-1, len(table)), values.reshape(-1, len(table))
            stride *= variable.width(every)
        assert codes is not None
        return np.minimum(codes, nowhere) if len(self.variables) > 1 else codes, values, new


@dataclass(frozen=True)
class Encoder:
    """A term that is only a name is a plain numeric column."""

    terms: tuple[str | Term, ...]
    intercept: bool = True
    by_name: bool = True  # False if it was made for an array, whose columns go by position
    ranges: dict[str, tuple[float, float]] = field(default_factory=dict)  # of the inputs to expressions
    left_out: tuple[str, ...] = ()  # terms that make no column, since a factor in them has one level
    times: tuple[str, ...] = ()  # the columns that held times, which count as days since 1970
    means: dict[str, float] | None = None  # what fills each column of numbers; None if gaps are not filled
    filled: dict[str, int] = field(default_factory=dict)  # how many values each column lacked in training
    min_level_rows: int = 1

    @property
    def fills(self) -> bool:
        return self.means is not None

    @property
    def pooled(self) -> dict[str, list[object]]:
        """The rare levels of each factor. None stands for its gaps."""
        return {
            v.text: [None if level is Special.GAP else level for level in v.pooled]
            for v in self.variables
            if v.pooled
        }

    @property
    def notes(self) -> list[str]:
        rare = f", or none with {self.min_level_rows:,} rows" * (self.min_level_rows > 1)
        notes = [
            f"The term {name!r} is left out, because a factor in it has only one level{rare}."
            for name in self.left_out
        ]
        if self.filled:
            notes.append(
                f"Filled {counted(sum(self.filled.values()), 'missing value')}: {by_count(self.filled, 8)}. "
                "A number gets its column's mean and an indicator column, and a factor's gaps are a level."
            )
        if sizes := {name: len(levels) for name, levels in self.pooled.items()}:
            notes.append(
                f"Pooled {counted(sum(sizes.values()), 'level')} with fewer than {self.min_level_rows:,} "
                f"rows, as '{Special.POOLED}': {by_count(sizes, 8)}."
            )
        return notes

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
        by_name = {v.name: v for term in self.terms if isinstance(term, Term) for v in term.variables}
        return list(by_name.values())

    @lazy
    def _inputs_by_term(self) -> list[list[str]]:
        return [
            [t] if isinstance(t, str) else [n for v in t.variables for n in v.factor.inputs]
            for t in self.terms
        ]

    @lazy
    def inputs(self) -> list[str]:
        """The columns of the table that it reads."""
        return list(dict.fromkeys(name for of_term in self._inputs_by_term for name in of_term))

    def inputs_of(self, column: int) -> list[str]:
        """Those that an encoded column is made from."""
        return self._inputs_by_term[int(self.term_of_column[column])]

    def columns_of(self, inputs: Iterable[str]) -> Mask:
        """The encoded columns that any of these inputs plays a part in."""
        wanted = set(inputs)
        return np.array([not wanted.isdisjoint(names) for names in self._inputs_by_term], dtype=bool).repeat(
            self.widths
        )

    @lazy
    def numeric_inputs(self) -> list[str]:
        """Those that are taken as they are, and so must be numbers."""
        plain = [term for term in self.terms if isinstance(term, str)]
        others = [v.text for v in self.variables if v.is_column and v.levels is None and not v.flags_gaps]
        return list(dict.fromkeys(plain + others))

    @lazy
    def takes_numbers(self) -> bool:
        """Whether every input is such a column."""
        return self.is_plain or len(self.numeric_inputs) == len(self.inputs)

    def novelties(self, table: Table) -> tuple[Novelties, Mask | None]:
        """The gaps and new levels in some rows, and which rows have the latter."""
        found = {v.text: new for v in self.variables if v.levels is not None and (new := v.new_levels(table))}
        rows = np.logical_or.reduce([mask for mask, _ in found.values()]) if found else None
        return Novelties(
            table.n_incomplete(self.inputs),
            table.n_gaps(self.inputs),
            0 if rows is None else int(rows.sum()),
            Counter({name: int(mask.sum()) for name, (mask, _) in found.items()}),
            {name: example for name, (_, example) in found.items()},
        ), rows

    def members(self) -> list[frozenset[str]]:
        """The variables of each term. One term is marginal to another that has all of its variables."""
        return [frozenset([t] if isinstance(t, str) else (v.name for v in t.variables)) for t in self.terms]

    @lazy
    def margins(self) -> Indices:
        """Rows of a term and an earlier one without which its columns would depend on the coding, in order.

        Those are its margins. Where contrasts rely on a margin that is no term, such as the constant in
        `0 + f + g`, the first term that spans it stands in.
        """
        members = [] if self.is_plain else self.members()
        holders: dict[str, set[int]] = defaultdict(set)
        for place, names in enumerate(members):
            for name in names:
                holders[name].add(place)

        def holding(names: frozenset[str]) -> set[int]:
            return set.intersection(*(holders[name] for name in names))

        products = [(place, term) for place, term in enumerate(self.terms) if isinstance(term, Term)]
        constant = set() if self.intercept else {place for place, term in products if all(term.every_level)}
        pairs = {(term, margin) for margin, names in enumerate(members) for term in holding(names)}
        for place, term in products:
            for variable, every in zip(term.variables, term.every_level, strict=True):
                if variable.levels is not None and not every:
                    rest = members[place] - {variable.name}
                    pairs.add((place, min(holding(rest) if rest else constant, default=place)))
        return np.array(sorted(pair for pair in pairs if pair[1] < pair[0]), dtype=np.intp).reshape(-1, 2)

    @lazy
    def row_width(self) -> int:
        """How many values a row is held in by `compact`."""
        width = sum(
            getattr(term, "n_slots", 0) or each for term, each in zip(self.terms, self.widths, strict=True)
        )
        return width if self.n_columns - width >= max(LEAST_SAVING, 2 * width) else self.n_columns

    def block_length(self, compact: bool) -> int:
        """As many rows as are best encoded at once."""
        return max(256, BLOCK_VALUES // ((self.row_width if compact else self.n_columns) + 1))

    def encode(self, table: Table) -> Matrix:
        """The model's columns for some rows, which are complete unless it fills."""
        return self._columns(
            table if self.means is None else table.filled(self.means), range(len(self.terms))
        ).T

    def _columns(self, table: Table, terms: Sequence[int]) -> Matrix:
        """Of some terms, one a row."""
        transposed, first = np.empty((sum(self.widths[j] for j in terms), len(table))), 0
        for j in terms:
            if isinstance(term := self.terms[j], Term):
                transposed[first : first + self.widths[j]] = term.expand(table).T
            elif is_text(column := table.columns[term]):
                raise not_numbers(term, column, table)
            else:
                transposed[first] = column
            first += self.widths[j]
        return transposed

    def coded(self, table: Table) -> tuple[Coded, Mask | None]:
        """The same with factors as codes; and the rows that this is wrong for, since a level is new."""
        table, firsts = (
            table if self.means is None else table.filled(self.means),
            np.cumsum([0, *self.widths]),
        )
        slotted = {j: term for j, term in enumerate(self.terms) if isinstance(term, Term) and term.n_slots}
        codes, values, new = zip(
            *(term.slots(table, int(firsts[j]), self.n_columns) for j, term in slotted.items()), strict=True
        )
        plain = [j for j in range(len(self.terms)) if j not in slotted]
        entries = None
        if any(each is not None for each in values):
            entries = np.concatenate(
                [np.ones(c.shape) if v is None else v for c, v in zip(codes, values, strict=True)]
            )
        places = np.isin(self.term_of_column, plain).nonzero()[0]
        masks = [mask for mask in new if mask is not None]
        coded = Coded(self.n_columns, places, self._columns(table, plain), np.concatenate(codes), entries)
        return coded, np.logical_or.reduce(masks) if masks else None

    def compact(self, table: Table) -> Matrix | Coded:
        """Training rows, in whichever form is the quicker to compute with."""
        if self.row_width == self.n_columns or len(table) * self.n_columns < BLOCK_VALUES // 16:
            return self.encode(table)
        return self.coded(table)[0]


@lru_cache(maxsize=8)
def positional(n_columns: int) -> Encoder:
    """The encoder of an array."""
    return Encoder(tuple(f"x{j}" for j in range(n_columns)), by_name=False)
