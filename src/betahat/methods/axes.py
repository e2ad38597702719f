"""The one tuning rule: a scalar is fixed, a sequence is a grid, and None asks for an automatic grid."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import TypeAlias

import numpy as np

from betahat.core.arrays import Indices, Vector
from betahat.core.errors import InputError
from betahat.core.path import Grid, runs

Values: TypeAlias = float | Sequence[float] | Vector | None

N_PENALTIES = 100


@dataclass(frozen=True)
class Axis:
    """A tuning parameter, and the values at which the model is at its simplest and its most complex."""

    name: str
    simplest: float
    fullest: float
    integer: bool = False
    automatic: tuple[float, ...] = ()  # for any axis but a model's first

    def values(self, given: Values) -> Vector | None:
        """What the user gave, simplest first."""
        if given is None:
            return np.array(self.automatic) if self.automatic else None
        low, high = sorted((self.simplest, self.fullest))
        try:
            values = np.array([given] if np.isscalar(given) else list(np.atleast_1d(given)), dtype=np.float64)
        except (TypeError, ValueError):
            values = np.zeros(0)
        valid = np.isfinite(values) & (values >= low) & (values <= high)
        if self.integer:
            valid &= (values <= 2.0**53) & (values == values.round())
        if isinstance(given, str) or values.ndim != 1 or not len(values) or not valid.all():
            kind = "whole number" if self.integer else "number"
            limits = f"from {low:g} to {high:g}" if np.isfinite(high) else f"of at least {low:g}"
            limits += " and at most 2^53" * bool(self.integer and (values > 2.0**53).any())
            raise InputError(
                f"{self.name} must be a {kind} {limits}, a sequence of them, or None; not {given!r}."
            )
        values = np.unique(values.astype(np.intp) if self.integer else values)
        return values if self.simplest < self.fullest else values[::-1].copy()


PENALTY = Axis("alpha", np.inf, 0.0)
L1_RATIO = Axis("l1_ratio", 1.0, 0.0, automatic=(1.0, 0.9, 0.5, 0.1))


def crossed(given: Mapping[str, Vector | None], automatic: Callable[[dict[str, float]], Vector]) -> Grid:
    """A run along the first axis for each combination of the others."""
    (main, values), *others = given.items()
    settings = [
        dict(zip(list(given)[1:], chosen, strict=True))
        for chosen in product(*(v for _, v in others if v is not None))
    ]
    stretches = [automatic(setting) if values is None else values for setting in settings]
    lengths = [len(stretch) for stretch in stretches]
    return {main: np.concatenate(stretches)} | {
        name: np.repeat([s[name] for s in settings], lengths) for name, _ in others
    }


def penalties(largest: float, reaches_zero: bool) -> Vector:
    """From the empty model down: to the unpenalised fit where there is one, and otherwise a hundredfold."""
    largest = largest * (1 + 1e-12) if largest > 0 else 1.0
    if reaches_zero:
        return np.append(largest * np.geomspace(1, 1e-4, N_PENALTIES - 1), 0.0)
    return largest * np.geomspace(1, 1e-2, N_PENALTIES)


def weaker_penalties(grid: Grid) -> Grid | None:
    """Each run taken ten times lower, unless they all end at zero."""
    main = next(iter(grid))
    if not any(grid[main][run][-1] for run in runs(grid)):
        return None
    further = np.geomspace(1, 0.1, 1 + min(20, max(1, runs(grid)[0].stop // 5)))[1:]

    def longer(name: str, values: Vector) -> Vector:
        return np.append(values, values[-1] * (further if name == main else np.ones(len(further))))

    return {
        name: np.concatenate([longer(name, values[run]) for run in runs(grid)])
        for name, values in grid.items()
    }


def thinned_counts(first: int, last: int) -> Indices:
    """Every count up to 30, then a geometric selection that ends at the last."""
    sparse = np.geomspace(30, last, 40).round().astype(np.intp) if last > 30 else np.zeros(0, np.intp)
    return np.union1d(np.arange(first, min(last, 30) + 1), sparse)
