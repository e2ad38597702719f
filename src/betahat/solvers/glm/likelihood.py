"""The negative log-likelihood of some rows, with its gradient and Hessian (ESL 4.20 to 4.25).

`coef` has a row for each function of the family: its intercept, and then its slopes. Derivatives are taken
in coordinates where the columns are orthonormal, so no step depends on units.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import product

import numpy as np

from betahat.core.arrays import EPSILON, Indices, Matrix, Predictors, Vector, column_squares, dense, slices
from betahat.core.coded import Coded
from betahat.core.lazy import lazy
from betahat.families.family import Family, Fitted, HessianTerms, NullModel
from betahat.sample.passes import Iteration, OnCodes, OnResponses, Question
from betahat.sample.problem import Problem
from betahat.sample.rows import Block

NEGLIGIBLE_CURVATURE = 1e-20
MOST_INFLATION = 1e3  # of rounding, by forming cross-products before the change of coordinates
MOST_CODED_INFLATION = 1e5  # a factor's is about its rows over those of its reference level


@dataclass(frozen=True)
class OrthonormalFrame:
    """The columns that are not aliased, and coordinates for them with mean square one."""

    kept: Indices
    centre: Vector  # where intercepts are taken: zero if that costs no digits, which spares a copy
    transform: Matrix  # from [1, x - centre] to the coordinates
    sizes: Vector  # the root mean square of each of [1, x - centre]

    @classmethod
    def of(cls, problem: Problem) -> "OrthonormalFrame":
        kept = problem.qr.kept
        mean, deviation = problem.scaling.centre[kept], problem.scaling.deviation[kept]
        centre = mean * (np.abs(mean) > 3 * deviation)
        sizes = np.append(1.0, np.hypot(deviation, mean - centre))
        return cls(kept, centre, problem.orthonormal_transform(mean - centre), sizes)

    @classmethod
    def of_intercept(cls) -> "OrthonormalFrame":
        return cls(np.zeros(0, np.intp), np.zeros(0), np.ones((1, 1)), np.ones(1))

    @property
    def rank(self) -> int:
        return int(self.transform.shape[1])

    @property
    def has_intercept(self) -> bool:
        return self.rank > len(self.kept)

    @lazy
    def inflation(self) -> float:
        return float(column_squares(self.transform * self.sizes[:, None]).max(initial=0))

    @property
    def takes_codes(self) -> bool:
        """Whether cross-products keep enough digits when they are formed before the change of coordinates."""
        return self.inflation <= MOST_CODED_INFLATION

    def columns(self, X: "Predictors | Coded") -> Matrix | Coded:
        if isinstance(X, Coded):
            return (X if X.n_columns == len(self.kept) else X.only(self.kept)).shifted(self.centre)
        X = dense(X if X.shape[1] == len(self.kept) else X[:, self.kept])
        return X - self.centre if self.centre.any() else np.asarray(X, dtype=np.float64)

    def coordinates(self, columns: Matrix | Coded) -> Matrix:
        return affine(columns, self.transform.T).T

    def noise(self, coef: Matrix, unit: float) -> float:
        """The typical rounding error of a row's score, in some unit."""
        return float(EPSILON * (1 + (np.abs(coef) @ self.sizes).max(initial=0.0) / unit))

    def sums(self, columns: Matrix | Coded, values: Matrix) -> Vector:
        """The products of each row of values with the coordinates, end to end."""
        products = np.column_stack(
            [values.sum(axis=1), columns.sums(values) if isinstance(columns, Coded) else values @ columns]
        )
        return np.asarray(products @ self.transform).ravel()

    def information(
        self, columns: Matrix | Coded, terms: HessianTerms, weights: Vector, n_functions: int
    ) -> Matrix:
        """The Hessian by the coordinates, from each row's by its scores."""
        coordinates = np.ascontiguousarray(self.coordinates(columns))
        blocks = np.zeros((n_functions, self.rank, n_functions, self.rank))
        for contrast, curvature in terms:
            curvature = curvature * weights
            felt = (curvature > NEGLIGIBLE_CURVATURE * curvature.max()).nonzero()[0]
            rows = felt if 2 * len(felt) < len(curvature) else slice(None)
            scaled = coordinates[rows] * np.sqrt(curvature[rows])[:, None]
            products = scaled.T @ scaled
            for j, k in product(contrast.nonzero()[0].tolist(), repeat=2):
                blocks[j, :, k] += contrast[j] * contrast[k] * products
        return blocks.reshape((n_functions * self.rank,) * 2)


def affine(columns: Matrix | Coded, coef: Matrix) -> Matrix:
    """Functions x rows."""
    values: Matrix = columns.combine(coef[:, 1:]) if isinstance(columns, Coded) else coef[:, 1:] @ columns.T
    values += coef[:, :1]
    return values


def scores_of(columns: Matrix | Coded, coef: Matrix, block: Block) -> Matrix:
    """The same with the block's offsets."""
    scores = affine(columns, coef)
    return scores if block.offsets is None else np.add(scores, block.offsets, out=scores)


def dense_products(columns: Matrix, weights: Vector) -> Matrix:
    """The weighted products of [1, x]."""
    width, roots = columns.shape[1] + 1, np.sqrt(weights)
    products, by_column = np.zeros((width, width)), columns.strides[0] < columns.strides[1]
    for rows in slices(len(columns), max(1024, 2**16 // width)):
        scaled = np.empty((rows.stop - rows.start, width), order="F" if by_column else "C")
        scaled[:, 0] = roots[rows]
        np.multiply(columns[rows], roots[rows, None], out=scaled[:, 1:])
        products += scaled.T @ scaled
    return products


def coded_products(columns: Coded, terms: HessianTerms, n_functions: int) -> Matrix:
    """The sum over terms (c, w) of the Kronecker product of c c' with the weighted products of [1, x]."""
    width = columns.n_columns + 1
    blocks = np.zeros((n_functions, width, n_functions, width))
    for contrast, weights in terms:
        products = columns.bordered_products(weights)
        for j, k in product(contrast.nonzero()[0].tolist(), repeat=2):
            blocks[j, :, k] += contrast[j] * contrast[k] * products
    return blocks.reshape((n_functions * width,) * 2)


def in_coordinates(products: Matrix, transform: Matrix) -> Matrix:
    """Products by the columns of each function, as products by their coordinates."""
    width, rank = transform.shape
    half = (products.reshape(-1, width) @ transform).reshape(len(products) // width, width, -1)
    return np.asarray(transform.T @ half).reshape((len(half) * rank,) * 2)


def recentred(coef: Matrix, shift: Vector) -> Matrix:
    """The same functions, along the last axis, with their intercepts taken `shift` further on."""
    moved = coef.copy()
    moved[..., 0] += coef[..., 1:] @ shift
    return moved


@dataclass(frozen=True)
class Likelihood:
    """The model for one training set."""

    frame: OrthonormalFrame
    null: NullModel

    @property
    def family(self) -> Family:
        return self.null.family

    def change(self, step: Vector) -> Matrix:
        """A step in the coordinates, as a change in the coefficients."""
        return np.asarray(step.reshape(self.family.n_functions, self.frame.rank) @ self.frame.transform.T)

    def length(self, step: Vector, gradient: Vector) -> float:
        """The root mean square change that a step makes in the scores, in their unit."""
        return float(np.sqrt(step @ step)) / self.null.unit

    def asked(self, question: Question) -> Question:
        """A question about the frame's columns, as it must be put to the rows."""
        return question

    def evaluate(self, coef: Matrix, block: Block) -> tuple[Matrix | Coded, Fitted]:
        """The frame's columns, and the fit of each row."""
        columns = self.frame.columns(block.X)
        return columns, self.family.evaluate(
            scores_of(columns, coef, block), self.family.targets(block.y[:, 0])
        )

    def derivatives(self, coef: Matrix, curved: bool) -> Iteration[tuple[float, Vector, Matrix, float]]:
        """The loss, its descent gradient and, if `curved`, its Hessian; and the worst row's loss."""
        loss, gradient, hessian, products, worst = yield self.asked(
            self.question(curved)(self._sums, coef, curved)
        )
        return loss, gradient, self.in_coordinates(hessian, products), max(worst)

    def question(self, curved: bool) -> type[partial[list[object]]]:
        """The kind that gets the rows in the form that is quickest, of those that keep enough digits."""
        if not len(self.frame.kept):
            return OnResponses
        return partial if curved and not self.frame.takes_codes else OnCodes

    def hessians(self, columns: Matrix | Coded, terms: HessianTerms, weights: Vector) -> list[object]:
        """The Hessian comes by the coordinates, or where that loses no digits, by the columns."""
        count = self.family.n_functions
        if isinstance(columns, Coded):
            return [0.0, coded_products(columns, ((c, curvature * weights) for c, curvature in terms), count)]
        if count == 1 and self.frame.inflation < MOST_INFLATION:
            return [0.0, sum(dense_products(columns, curvature * weights) for _, curvature in terms)]
        return [self.frame.information(columns, terms, weights, count), 0.0]

    def in_coordinates(self, hessian: Matrix, products: Matrix) -> Matrix:
        """From the sums of those two parts."""
        return hessian + in_coordinates(products, self.frame.transform) if np.ndim(products) else hessian

    @np.errstate(over="ignore", invalid="ignore")  # a step that overflows is halved
    def _sums(self, coef: Matrix, curved: bool, block: Block) -> list[object]:
        is_plain = not isinstance(block.X, Coded)
        if self.family.add_sums and is_plain and (self.frame.inflation < MOST_INFLATION or not curved):
            return self._fused(self.family.add_sums, coef[0], curved, block)
        (columns, fitted), weights = self.evaluate(coef, block), block.row_weights
        hessians = self.hessians(columns, fitted.hessian(), weights) if curved else [0.0, 0.0]
        gradient = self.frame.sums(columns, fitted.residuals * weights)
        return [weights @ fitted.losses, gradient, *hessians, [fitted.losses.max()]]

    def _fused(
        self, add_sums: Callable[..., float], coef: Vector, curved: bool, block: Block
    ) -> list[object]:
        width, transform, worst = len(coef), self.frame.transform, 0.0
        (targets,), weights = self.family.targets(block.y[:, 0]), np.ascontiguousarray(block.row_weights)
        sums, products = np.zeros(1 + width), np.zeros((width, width) if curved else 0)
        offsets = np.zeros(0) if block.offsets is None else np.ascontiguousarray(block.offsets)
        for rows in slices(len(block), max(1024, 2**16 // width) if curved else len(block)):
            columns = np.ascontiguousarray(self.frame.columns(block.X[rows]))
            scaled = np.empty((len(columns) * curved, width))
            worst = max(
                worst, add_sums(columns, targets[rows], weights[rows], offsets[rows], coef, sums, scaled)
            )
            if curved:
                products += scaled.T @ scaled
        return [sums[0], sums[1:] @ transform, 0.0, products if curved else 0.0, [worst]]
