"""What takes the place of a missing number, and how to say what was filled or pooled."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from betahat.core.arrays import Vector, ratio
from betahat.core.errors import counted, listing
from betahat.data.table import Table


@dataclass(frozen=True)
class Means:
    """The weighted sums of some columns over the rows that have them. They add across chunks."""

    sums: Vector
    weights: Vector
    examples: Vector  # a value of each column that has gaps

    @classmethod
    def of(cls, table: Table, names: Sequence[str], weights: Vector | None) -> "Means":
        """A weight is zero for a row that is not kept."""
        sums, examples = np.zeros(len(names)), np.full(len(names), np.nan)
        totals = np.full(len(names), float(len(table) if weights is None else weights.sum()))
        with np.errstate(all="ignore"):
            for j, name in enumerate(names):
                column, gaps = table.columns[name], table.gaps.get(name)
                if weights is None and gaps is None:
                    sums[j] = table.sums[name] if name in table.sums else column.sum(dtype=np.float64)
                    continue
                shares = np.asarray((1.0 if weights is None else weights) * (1.0 if gaps is None else ~gaps))
                values, shares = column[shares > 0].astype(np.float64), shares[shares > 0]
                sums[j], totals[j] = (values * shares).sum(), shares.sum()
                examples[j] = next(iter(values), np.nan)
        return cls(sums, totals, examples)

    def __add__(self, other: "Means") -> "Means":
        with np.errstate(all="ignore"):
            examples = np.fmax(self.examples, other.examples)
            return Means(self.sums + other.sums, self.weights + other.weights, examples)

    def by_name(self, names: Sequence[str]) -> dict[str, float]:
        """A constant column is filled with exactly its value. An infinite one is refused later, by row."""
        with np.errstate(all="ignore"):
            means = np.nan_to_num(ratio(self.sums, self.weights), nan=0.0, posinf=0.0, neginf=0.0)
            means = np.where(np.abs(means - self.examples) <= 1e-14 * np.abs(means), self.examples, means)
        return dict(zip(names, means.tolist(), strict=True))


@dataclass(frozen=True)
class Novelties:
    """What some new rows lack, or have that the training rows did not. They add across chunks."""

    n_incomplete: int = 0
    gaps: Counter[str] = field(default_factory=Counter)  # by column
    n_new: int = 0
    new: Counter[str] = field(default_factory=Counter)  # rows with a new level, by factor
    examples: dict[str, str] = field(default_factory=dict)

    def __add__(self, other: "Novelties") -> "Novelties":
        return Novelties(
            self.n_incomplete + other.n_incomplete,
            self.gaps + other.gaps,
            self.n_new + other.n_new,
            self.new + other.new,
            other.examples | self.examples,
        )

    def notices(self, fills: bool) -> list[str]:
        gaps = f"{counted(self.n_incomplete, 'row')} with missing values: {by_count(self.gaps)}."
        levels = (
            f"{name} ({count:,}, such as {self.examples[name]!r})" for name, count in self.new.most_common()
        )
        new = f"{counted(self.n_new, 'row')} with a level not seen in training: {listing(levels, 5)}."
        if fills:
            gaps, new = f"Filled {gaps}", f"The pooled or average effect is used for {new}"
        else:
            gaps, new = (f"The prediction is empty for {text}" for text in (gaps, new))
        return [gaps] * bool(self.n_incomplete) + [new] * bool(self.n_new)


def by_count(counts: Mapping[str, int], most: int = 5) -> str:
    """'age (177), port (2)'."""
    ranked = Counter(counts).most_common()
    return listing((f"{name.removeprefix(chr(0))} ({count:,})" for name, count in ranked), most)
