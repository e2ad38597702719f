"""A fitted additive model: an intercept and some tables, which are looked up and added."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from betahat.core.arrays import Matrix, Predictors, Selector, Vector
from betahat.core.path import Path, grid_at, log_probabilities
from betahat.families.links import LINKS
from betahat.solvers.additive.margins import Input, Margins, interpolator, values_of

OF_CLASSES = "softmax"  # in place of a link's name


@dataclass(frozen=True)
class Term:
    """It averages zero over the training rows. It has one function, or one for each of many classes."""

    margins: Margins
    kind: str  # "line", "curve", "factor" or "pair"; "flat" if it is zero
    table: Matrix  # points x functions x cells
    std_errors: Matrix  # functions x cells, at the first point
    df: float
    importance: float  # the root mean square of its values over the training rows
    mass: Vector  # the share of those rows in each cell


@dataclass(frozen=True)
class AdditivePath(Path):
    inputs: tuple[Input, ...] = field(repr=False)
    terms: tuple[Term, ...] = field(repr=False)
    intercept: Matrix = field(repr=False)  # points x functions
    link: str
    offsets: Vector | None = field(default=None, kw_only=True, repr=False)
    takes_codes = True

    @property
    def is_finite(self) -> bool:
        return bool(np.isfinite(self.intercept.sum() + sum(term.table.sum() for term in self.terms)))

    def take(self, points: Selector) -> Self:
        terms = tuple(replace(term, table=term.table[points]) for term in self.terms)
        return replace(
            self, parameters=grid_at(self.parameters, points), terms=terms, intercept=self.intercept[points]
        )

    def offset_by(self, offsets: Vector | None) -> Self:
        return self if offsets is None else replace(self, offsets=offsets)

    def name_of(self, term: Term, reverse: bool = False) -> str:
        return ":".join(self.inputs[margin.input].name for margin in term.margins[:: -1 if reverse else 1])

    def _values(self, term: Term, values: Matrix) -> Matrix:
        looked_up = interpolator(term.margins, values) @ term.table.reshape(self.intercept.size, -1).T
        return np.asarray(looked_up.reshape(-1, *self.intercept.shape))

    def contributions(self, X: Predictors) -> Matrix:
        """Rows x functions x parts, at the first point: the intercept, each term, and any offset."""
        values, ones = values_of(self.inputs, X), np.ones((X.shape[0], self.intercept.shape[1]))
        parts = [ones * self.intercept[0], *(self._values(term, values)[:, 0] for term in self.terms)]
        return np.stack(parts if self.offsets is None else [*parts, ones * self.offsets[:, None]], axis=-1)

    def scores(self, X: Predictors) -> Matrix:
        """Rows x points, and x classes if there are over two."""
        values, total = values_of(self.inputs, X), np.tile(self.intercept, (X.shape[0], 1, 1))
        for term in self.terms:
            if term.kind != "flat":
                total += self._values(term, values)
        if self.offsets is not None:
            total += self.offsets[:, None, None]
        return total if total.shape[2] > 1 else total[..., 0]

    def predict(self, X: Predictors) -> Matrix:
        scores = self.scores(X)
        return log_probabilities(scores) if self.link == OF_CLASSES else LINKS[self.link].mean(scores)
