"""Factors that are kept as codes and make no columns: those after the bar of a formula, and clusters."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from betahat.core.arrays import Indices, Mask
from betahat.core.errors import InputError
from betahat.data.encoding.filling import Novelties
from betahat.data.encoding.variables import NEW, Variable, evaluate, factor_values
from betahat.data.formula.terms import Factor
from betahat.data.formula.transforms import Categories
from betahat.data.readings import Levels, Reading
from betahat.data.table import Table, exact_index, is_text, level_name


@dataclass(frozen=True)
class Absorbed:
    """A factor, or a cross of several, whose levels are then the combinations that occurred."""

    variables: tuple[Variable, ...]
    combinations: Indices | None = None  # of a cross: variables x levels

    @property
    def name(self) -> str:
        return ":".join(variable.text for variable in self.variables)

    @property
    def inputs(self) -> list[str]:
        return [name for variable in self.variables for name in variable.factor.inputs]

    @property
    def n_levels(self) -> int:
        return (
            len(self.variables[0].levels or ()) if self.combinations is None else self.combinations.shape[1]
        )

    @property
    def index(self) -> pd.Index:
        levels, names = [exact_index(v.known) for v in self.variables], [v.text for v in self.variables]
        if self.combinations is None:
            return levels[0].rename(names[0])
        return pd.MultiIndex(levels, self.combinations, names=names)

    def codes(self, table: Table) -> Indices:
        """The position of each row's level: NEW if it has a gap, or is none of those learnt."""
        found = []
        for variable in self.variables:
            values, codes = factor_values(variable.factor, table, {})
            found.append(np.append(variable.places(values, codes), NEW)[codes])
        if self.combinations is None:
            return np.asarray(found[0])
        known = pd.MultiIndex.from_arrays(self.combinations)
        return np.asarray(known.get_indexer(pd.MultiIndex.from_arrays(found)))

    def labels(self, levels: Indices) -> list[str]:
        places = [levels] if self.combinations is None else list(self.combinations[:, levels])
        parts = ([v.known[place] for place in own] for v, own in zip(self.variables, places, strict=True))
        return [":".join(map(level_name, level)) for level in zip(*parts, strict=True)]

    def level_in(self, table: Table, row: int) -> str:
        found = (factor_values(v.factor, table.take(slice(row, row + 1)), {}) for v in self.variables)
        return ":".join(level_name(values[codes].tolist()[0]) for values, codes in found)


def new_levels(
    factors: Sequence[Absorbed], codes: Sequence[Indices], table: Table
) -> tuple[Novelties, Mask | None]:
    """The levels in some rows that training did not have, and which rows have them."""
    counts, examples, rows = Counter[str](), {}, np.zeros(len(table), dtype=bool)
    for factor, own in zip(factors, codes, strict=True):
        gaps = table.gaps_in(factor.inputs)
        if (new := own == NEW if gaps is None else (own == NEW) & ~gaps).any():
            counts[factor.name], examples[factor.name] = int(new.sum()), factor.level_in(table, new.argmax())
            rows |= new
    return Novelties(n_new=int(rows.sum()), new=counts, examples=examples), rows if counts else None


class Coder:
    """Learns levels from complete rows in memory, once for each column however often it is used."""

    def __init__(self, table: Table, reading: Reading) -> None:
        self.table, self.reading = table, reading
        self._known: dict[Factor, tuple[pd.Index, Indices]] = {}

    def coded(self, factor: Factor) -> tuple[pd.Index, Indices]:
        """The levels that occur, in order, and each row's place among them."""
        if factor not in self._known:
            self._known[factor] = self._coded(factor)
        return self._known[factor]

    def _coded(self, factor: Factor) -> tuple[pd.Index, Indices]:
        if factor.is_stateful or isinstance(values := evaluate(factor, self.table, {}), dict):
            raise InputError(f"{factor.text} cannot be absorbed. After the bar, write columns of labels.")
        column = values.values if isinstance(values, Categories) else values
        if not is_text(column) and type(column) is np.ndarray and column.dtype.kind in "iuf":
            low, high = column.min(), column.max()
            is_dense = -(2.0**53) < low <= high < min(2.0**53, float(low) + 4 * len(column))
            if is_dense and (column.dtype.kind != "f" or (column == column.round()).all()):
                offsets = column.astype(np.intp, copy=False)
                used, codes = renumbered(offsets - int(low) if low else offsets, int(high) - int(low) + 1)
                return pd.Index(used + int(low)), codes
        levels, codes = factor_values(factor, self.table, {})
        used, codes = renumbered(codes, len(levels))
        return levels[used], codes

    def absorbed(self, terms: Sequence[Sequence[Factor]]) -> tuple[tuple[Absorbed, ...], Indices]:
        """The factors, and their codes (factors x rows) with all the levels numbered in one run."""
        factors, start, shape = [], 0, (len(terms), len(self.table))
        codes = np.empty(shape, np.int32 if shape[0] * shape[1] < 2**31 else np.int64)
        for numbered, (factor, own) in zip(codes, map(self._absorbed, terms), strict=True):
            np.add(own, start, out=numbered, dtype=codes.dtype, casting="unsafe")
            factors.append(factor)
            start += factor.n_levels
        return tuple(factors), codes

    def _absorbed(self, term: Sequence[Factor]) -> tuple[Absorbed, Indices]:
        variables, found = [], [self.coded(factor) for factor in term]
        for factor, (levels, _) in zip(term, found, strict=True):
            readings = map(self.reading.columns.get, factor.inputs)
            keep_case = any(isinstance(read, Levels) and read.keep_case for read in readings)
            variables.append(Variable(*factor, levels=tuple(levels.tolist()), keep_case=keep_case))
        if len(term) == 1:
            return Absorbed(tuple(variables)), found[0][1]
        combinations, codes = self.crossed(term)
        return Absorbed(tuple(variables), combinations), codes

    def crossed(self, factors: Sequence[Factor]) -> tuple[Indices, Indices]:
        """The combinations of levels that occur (factors x combinations), and each row's."""
        levels, codes = self.coded(factors[0])
        combinations = np.arange(len(levels))[None]
        for levels, own in map(self.coded, factors[1:]):
            pairs, size = codes.astype(np.int64) * len(levels) + own, combinations.shape[1] * len(levels)
            is_dense = size <= 4 * len(pairs)
            used, codes = renumbered(pairs, size) if is_dense else np.unique(pairs, return_inverse=True)
            combinations = np.vstack([combinations[:, used // len(levels)], used % len(levels)])
        return combinations, codes


def renumbered(codes: Indices, size: int) -> tuple[Indices, Indices]:
    """The codes that occur, and each one's place among them."""
    occurs = np.zeros(size, dtype=bool)
    occurs[codes] = True
    return occurs.nonzero()[0], codes if occurs.all() else (occurs.cumsum() - 1).take(codes)
