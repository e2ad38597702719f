"""The variance that QDA gives a class in the directions where it has next to none.

A Gaussian with variance v in m directions, in units of the pooled variance, is v^(-m/2) times as dense
on its flat as the pooled one. If a share s of the other classes' rows lie on that flat too, being there
is worth odds of only 1 / s, so v = s^(2/m). A class alone on a line thus keeps a tiny variance, as it
would with a little noise, and one that merely lacks a rare level takes nearly the pooled variance. So does
a class with too few rows to span the columns, whose flatness is no evidence at all.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.linalg import null_space

from betahat.core.arrays import Indices, Mask, Matrix, Predictors, Vector, column_squares, ratio, slices
from betahat.solvers.discriminant.linear import projected
from betahat.solvers.discriminant.pooled import Pooled
from betahat.solvers.discriminant.scatter import ClassScatter
from betahat.solvers.discriminant.shapes import Shape, Shapes

# Shares of the pooled variance. Up to FLAT a direction is filled, from REGULAR it is left as it is, and
# between them the one passes into the other.
FLAT, REGULAR = 1e-9, 1e-6
THICKNESS = 1e-8  # the squared distance within which a row lies on a flat
PIECE_ROWS = 4096


def flatness(variances: Vector) -> Vector:
    """One for a flat direction, and zero for a regular one."""
    return np.asarray(np.log(REGULAR / variances.clip(FLAT, REGULAR)) / np.log(REGULAR / FLAT))


@dataclass(frozen=True)
class Flats:
    """The classes as they are estimated, in coordinates `(x - centre) @ basis` that are sphered."""

    centre: Vector
    basis: Matrix
    shapes: list[Shape]
    has_enough_rows: Mask  # to vary in every direction

    @classmethod
    def of(cls, classes: ClassScatter, pooled: Pooled) -> Self:
        rows = ratio(classes.weights, classes.weights - classes.divisors)
        enough = rows.round() > np.count_nonzero(~pooled.separates)
        shapes = [
            _on_every_axis(shape, pooled.separates) if wanted and shape.n_flat else shape
            for shape, wanted in zip(Shapes(classes, pooled).at(1.0), enough, strict=True)
        ]
        return cls(classes.centre, pooled.basis * pooled.sphering(), shapes, enough)

    @property
    def in_doubt(self) -> list[int]:
        """The classes whose variance depends on where the rows of the others lie."""
        return [
            k for k, s in enumerate(self.shapes) if self.has_enough_rows[k] and flatness(s.variances).any()
        ]

    def weight_on(self, X: Predictors, classes: Indices, weights: Vector) -> Vector:
        """For each class in doubt, the weight of those of these rows that are on its flat and not its own."""
        totals = np.zeros(len(self.shapes))
        across = {k: _across(self.shapes[k]) for k in self.in_doubt}
        for rows in slices(len(classes) if across else 0, PIECE_ROWS):
            sphered = projected(X[rows], self.centre, self.basis)
            for k, axes in across.items():
                squares = column_squares((sphered @ axes - self.shapes[k].mean @ axes).T)
                totals[k] += (weights[rows] * (classes[rows] != k)) @ np.exp(-squares / THICKNESS)
        return totals

    def filled(self, shares: Vector) -> list[Shape]:
        """The classes as QDA takes them, given the share of the others' weight that is on each one's flat."""
        shapes = []
        for shape, enough, share in zip(self.shapes, self.has_enough_rows, shares, strict=True):
            degrees = flatness(shape.variances)
            fill = max(min(share, 1.0) ** (2 / degrees.sum()), FLAT) if enough and degrees.any() else 1.0
            shapes.append(replace(shape, variances=shape.variances.clip(FLAT) * (fill / FLAT) ** degrees))
        return shapes


def _on_every_axis(shape: Shape, separates: Mask) -> Shape:
    """With its flat directions as axes too. Those that all the classes share keep the pooled variance."""
    axes = np.hstack([shape.axes, np.eye(len(separates))[:, separates]])
    flat = null_space(axes.T)
    variances = np.concatenate([shape.variances, np.ones(separates.sum()), np.zeros(flat.shape[1])])
    return replace(shape, axes=np.hstack([axes, flat]), variances=variances)


def _across(shape: Shape) -> Matrix:
    """The flat axes, each counting as far as it is flat."""
    degrees = flatness(shape.variances)
    return np.asarray((shape.axes * degrees)[:, degrees > 0])
