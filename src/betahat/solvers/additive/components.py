"""The basis of an additive model, as sets of columns that share a penalty. None of it reads the response.

A component is some tables over a term's margins, scaled so that ridge's prior gives each its share, and so
that their variances add up to one. A number has a line, and a curve whose prior is a random walk from knot to
knot. A pair has the products of its margins' principal components under such priors.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from betahat.core.arrays import Matrix, Vector, column_squares, ratio
from betahat.core.lazy import lazy
from betahat.solvers.additive.margins import Input, Margin, Margins, interpolator

KNOTS = (6, 64)  # of a curve: the root of twice the rows, within these limits
CURVE_COLUMNS, LEAST_MODES = 480, 4  # over all curves and classes; and for each, however many they are
TAIL = 0.002  # share of the rows beyond each end knot of a curve
FAR_TAIL, EVEN = 0.0001, 0.3  # where more rows follow: that share, and the weight of even spacing
FENCE_TAIL, FENCE = 0.01, 0.25  # a line is flat beyond these quantiles, widened by a share of their distance
PAIR_KNOTS, PAIR_LEVELS, PAIR_COLUMNS = 14, 14, 80
PAIR_DECAY = 0.75  # power of the margins' variances, so that a pair's prior is rougher than a curve's


@dataclass(frozen=True, eq=False)
class Component:
    kind: str  # "line", "curve", "factor" or "pair"
    margins: Margins
    tables: "Matrix | sparse.csr_array"  # cells x columns
    is_named: bool = False  # by the formula, and so never dropped
    least_excess: float = 0.0  # of the noise in its rows: a pair may come to fit what is only a few wild ones

    @property
    def width(self) -> int:
        return int(self.tables.shape[1])


class Modes(NamedTuple):
    """Uncorrelated functions on a margin, with variance one, and their variances under the prior."""

    margin: Margin
    tables: Matrix
    variances: Vector


class Basis:
    """For a sample of the inputs' values, with its weights. Unless it `is_final`, many more rows follow."""

    def __init__(self, inputs: Sequence[Input], values: Matrix, weights: Vector, is_final: bool) -> None:
        self.inputs, self.values, self.shares = inputs, values, weights / weights.sum()
        self.is_final = is_final
        self.n_knots = int(np.clip(np.sqrt(2 * weights.sum()), *KNOTS))
        self._columns: dict[Component, Matrix] = {}
        self._interpolators: dict[Margins, sparse.csr_array] = {}
        self._coarse: dict[int, Modes | None] = {}

    def interpolator(self, margins: Margins) -> sparse.csr_array:
        if margins not in self._interpolators:
            self._interpolators[margins] = interpolator(margins, self.values)
        return self._interpolators[margins]

    def columns(self, component: Component) -> Matrix:
        if component not in self._columns:
            columns = self.interpolator(component.margins) @ component.tables
            self._columns[component] = columns if isinstance(columns, np.ndarray) else columns.toarray()
        return self._columns[component]

    @lazy
    def _distributions(self) -> dict[int, tuple[Vector, Vector]]:
        """Each number's different values, and the share of the rows up to each."""
        found = {}
        for place, each in enumerate(self.inputs):
            if not each.levels:
                distinct, places = np.unique(self.values[place], return_inverse=True)
                found[place] = distinct, np.bincount(places, self.shares).cumsum()
        return found

    def _quantiles(self, place: int, shares: Vector) -> Vector:
        distinct, cumulative = self._distributions[place]
        return np.asarray(distinct[np.minimum(cumulative.searchsorted(shares - 1e-9), len(distinct) - 1)])

    def _knots(self, place: int, count: int, reaches_far: bool = False) -> Vector:
        """Quantiles. Where many coincide, as at zero, quantiles of the different values join them."""
        distinct, period = self._distributions[place][0], self.inputs[place].period
        if period:
            return np.linspace(0, period, min(count, 24, len(distinct)) + 1)
        if len(distinct) <= count:
            return distinct
        tail, even = (FAR_TAIL, EVEN) if reaches_far else (TAIL, 0.0)
        low, high = self._quantiles(place, np.array([tail, 1 - tail]))
        cumulative = self._distributions[place][1]
        blend = (1 - even) * cumulative + even * ratio(distinct.clip(low, high) - low, high - low)
        steps = np.linspace((1 - even) * tail, 1 - (1 - even) * tail, count)
        knots = np.unique(distinct[np.minimum(blend.searchsorted(steps - 1e-9), len(distinct) - 1)])
        if len(knots) < 0.7 * count:
            spaced = np.linspace(TAIL, 1 - TAIL, count - len(knots) + 1) * len(distinct)
            knots = np.union1d(knots, distinct[spaced.astype(np.intp)])
        return knots

    def _varies(self, place: int) -> bool:
        distinct = self._distributions[place][0]
        return bool(distinct[-1] - distinct[0] > 1e-15 * np.abs(distinct[[0, -1]]).max())

    def _margin(self, margin: Margin) -> tuple[Margin, Matrix]:
        """With its mass; and the covariance of its cells' indicators, or for a large factor its diagonal."""
        (codes, shares), size = margin.entries(self.values), len(margin.mass)
        weighted = shares * self.shares
        mass = np.bincount(codes.ravel(), weighted.ravel(), size)
        if margin.knots is None and margin.cells is None:
            return replace(margin, mass=mass), mass * (1 - mass)
        beside = (
            np.bincount(codes[0], weighted[0] * shares[1], size - 1) if len(codes) > 1 else np.zeros(size - 1)
        )
        squares = np.diag(np.bincount(codes.ravel(), (weighted * shares).ravel(), size))
        return replace(margin, mass=mass), squares + np.diag(beside, 1) + np.diag(beside, -1) - np.outer(
            mass, mass
        )

    def _walk(self, place: int, knots: Vector, at: Vector) -> Matrix:
        """What each step of a random walk over some knots adds at others. Around a period it closes."""
        position = np.interp(at, knots, np.arange(float(len(knots))))
        steps = np.clip(position[:, None] - np.arange(len(knots) - 1), 0, 1)
        return np.asarray(steps - steps.mean(axis=1, keepdims=True) * bool(self.inputs[place].period))

    def main_effects(self, n_functions: int) -> list[Component]:
        curved = [place for place, (distinct, _) in self._distributions.items() if len(distinct) > 2]
        n_modes = max(LEAST_MODES, CURVE_COLUMNS // max(len(curved) * n_functions, 1))
        return [
            component
            for place, each in enumerate(self.inputs)
            for component in (self._of_factor(place) if each.levels else self._of_number(place, n_modes))
        ]

    def _of_factor(self, place: int) -> list[Component]:
        margin, variances = self._margin(Margin(place, np.zeros(size := len(self.inputs[place].levels))))
        if np.count_nonzero(margin.mass) < 2:
            return []
        if size == 2:
            return [
                Component(
                    "line", (margin,), (np.arange(2.0) - margin.mass[1])[:, None] / np.sqrt(variances[0])
                )
            ]
        return [
            Component("factor", (margin,), sparse.eye_array(size, format="csr") / np.sqrt(variances.sum()))
        ]

    def _of_number(self, place: int, n_modes: int) -> list[Component]:
        if not self._varies(place):
            return []
        count = self.n_knots if self.is_final else min(self.n_knots, n_modes + 8)  # each costs in every pass
        each, distinct, knots = (
            self.inputs[place],
            self._distributions[place][0],
            self._knots(place, count, not self.is_final),
        )
        low, high = self._quantiles(place, np.array([FENCE_TAIL, 1 - FENCE_TAIL]))
        ends = np.array([low, high]) + FENCE * (high - low) * np.array([-1, 1])
        ends = ends if high > low and len(distinct) > 2 else distinct[[0, -1]]
        at = knots if each.period else np.union1d(knots, ends)
        (margin, covariance), found = self._margin(Margin(place, np.zeros(len(at)), at)), []
        if not each.period:
            line = _modes(margin, covariance, (np.clip(at, *ends) - ends[0])[:, None] / (ends[1] - ends[0]))
            found.append(Component("line", (margin,), line.tables))
        if len(knots) > 2 and not each.is_straight:
            curve = _modes(margin, covariance, self._walk(place, knots, at), n_modes)
            found.append(
                Component("curve", (margin,), curve.tables * np.sqrt(curve.variances / curve.variances.sum()))
            )
        return [component for component in found if component.width]

    def coarse(self, place: int) -> Modes | None:
        """An input as the margin of a pair. None if it does not vary."""
        if place not in self._coarse:
            self._coarse[place] = None
            if (modes := self._coarse_modes(place)) and len(shares := modes.variances**PAIR_DECAY):
                self._coarse[place] = modes._replace(variances=shares / shares.sum())
        return self._coarse[place]

    def _coarse_modes(self, place: int) -> Modes | None:
        if n_levels := len(self.inputs[place].levels):
            mass = self._margin(Margin(place, np.zeros(n_levels)))[0].mass
            ranks = np.argsort(np.argsort(-mass.round(12), kind="stable"))
            kept = ranks < (PAIR_LEVELS - 1 if n_levels > PAIR_LEVELS else n_levels)
            cells = np.where(kept, kept.cumsum() - 1, kept.sum()).astype(np.int32)
            margin, covariance = self._margin(Margin(place, np.zeros(size := cells.max() + 1), cells=cells))
            return _modes(margin, covariance, np.eye(size))
        if not self._varies(place) or len(knots := self._knots(place, PAIR_KNOTS)) < 2:
            return None
        return _modes(
            *self._margin(Margin(place, np.zeros(len(knots)), knots)), self._walk(place, knots, knots)
        )

    def pair(self, first: int, second: int, noise: Matrix | None = None) -> Component | None:
        """`noise` is each row's squared score and information. Without it, the formula named the pair."""
        one, other = self.coarse(first), self.coarse(second)
        if one is None or other is None:
            return None
        variances = np.outer(one.variances, other.variances).ravel()
        cut = np.sort(variances)[::-1][PAIR_COLUMNS:].max(initial=0.0)  # so that no tie is broken
        kept = (variances > min(cut * (1 + 1e-6), variances.max() * (1 - 1e-6))).nonzero()[0]
        tables, margins = (
            np.kron(one.tables, other.tables)[:, kept] * np.sqrt(variances[kept]),
            (one.margin, other.margin),
        )
        columns = self.interpolator(margins) @ tables
        columns -= (means := self.shares @ columns)
        if not (deviation := np.sqrt((self.shares @ columns**2).sum())) > 1e-6:
            return None
        excess = 0.0
        if noise is not None:
            squares, information = noise @ (self.shares * column_squares(columns.T))
            excess = float(ratio(squares / information, self.shares @ ratio(*noise)))
        component = Component("pair", margins, (tables - means) / deviation, noise is None, excess)
        self._columns[component] = columns / deviation
        return component


def _modes(margin: Margin, covariance: Matrix, prior: Matrix, most: int | None = None) -> Modes:
    """The principal components, over the rows, of the tables `prior` @ z for standard normal z."""
    variances, vectors = np.linalg.eigh(prior.T @ covariance @ prior)
    kept = (variances > max(1e-9 * variances[-1], 1e-14)).nonzero()[0][::-1][:most]
    tables = prior @ (vectors[:, kept] / np.sqrt(variances[kept]))
    return Modes(margin, tables - margin.mass @ tables, variances[kept])
