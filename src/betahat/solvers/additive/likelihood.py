"""The penalised likelihood of some components, in the form that Newton's method takes.

Its coefficients are those of the components' columns, after the intercept's change from the null model's.
With more than two classes they are for orthonormal contrasts, so that the penalty treats them all alike.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

import numpy as np
from scipy import linalg, sparse

from betahat.core.arrays import EPSILON, Matrix, Vector, ratio
from betahat.core.coded import Coded
from betahat.core.lazy import lazy
from betahat.families.distribution import Distribution
from betahat.families.family import Family, NullModel
from betahat.sample.passes import Iteration, OnCodes, Question
from betahat.sample.rows import Block
from betahat.solvers.additive.components import Component
from betahat.solvers.additive.margins import Input, Margins, entries_of, n_cells, values_of
from betahat.solvers.glm.likelihood import Likelihood, OrthonormalFrame, scores_of


def class_contrasts(family: Family) -> Matrix:
    """From the coefficients' rows to the reported functions: one, or one for each of many classes."""
    return (
        np.ones((1, 1)) if family.n_functions == 1 else np.asarray(linalg.helmert(family.n_functions + 1).T)
    )


@dataclass(frozen=True)
class Expansion:
    """From encoded rows to the cells of some terms. The rows' weights are multiplied by `scale`."""

    inputs: Sequence[Input]
    terms: Sequence[Margins]
    scale: float

    @lazy
    def starts(self) -> list[int]:
        return list(accumulate(map(n_cells, self.terms), initial=0))

    def __call__(self, question: Question, block: Block) -> list[object]:
        block = replace(block, weights=block.row_weights * self.scale)
        if not self.terms:
            return question(block.without_columns())
        values = values_of(self.inputs, block.X)
        codes, shares = zip(
            *(entries_of(margins, values, compiled=True) for margins in self.terms), strict=True
        )
        placed = np.concatenate(list(map(np.add, codes, self.starts))).view(np.uint32)
        X = Coded(
            self.starts[-1], np.zeros(0, np.intp), np.zeros((0, len(block))), placed, np.concatenate(shares)
        )
        return question(replace(block, X=X))

    def transform(self, components: Sequence[Component]) -> sparse.csr_array:
        """From [1, cells] to the columns."""
        by_term = (
            sparse.hstack([sparse.csr_array(each.tables) for each in components if each.margins == margins])
            for margins in self.terms
        )
        return sparse.csr_array(sparse.block_diag([np.ones((1, 1)), *by_term]))


class _Frame(OrthonormalFrame):
    """Its transform is sparse, and the penalty keeps it well conditioned."""

    inflation = 1.0

    def coordinates(self, columns: Matrix | Coded) -> Matrix:
        return np.pad(np.asarray(columns), [(0, 0), (1, 0)], constant_values=1.0)

    def noise(self, coef: Matrix, unit: float) -> float:
        return float(EPSILON * (1 + np.abs(coef).sum() / unit))


@dataclass(frozen=True)
class PenalisedLikelihood(Likelihood):
    ridges: Vector  # for each column, and zero for the intercept
    expansion: Expansion | None  # None where the rows are the columns themselves

    @classmethod
    def of(
        cls, null: NullModel, components: Sequence[Component], ridges: Vector, expansion: Expansion | None
    ) -> "PenalisedLikelihood":
        """With an expansion, the components of each of its terms must be together, in its order."""
        transform = (
            expansion.transform(components) if expansion else sparse.eye_array(len(ridges), format="csr")
        )
        width = transform.shape[0] - 1
        return cls(
            _Frame(np.arange(width), np.zeros(width), transform, np.ones(width + 1)), null, ridges, expansion
        )

    @lazy
    def _against_reference(self) -> Matrix:
        contrasts = class_contrasts(self.family)
        return contrasts if len(contrasts) == 1 else np.asarray(contrasts[1:] - contrasts[0])

    def _of_cells(self, coef: Matrix) -> Matrix:
        of_cells = np.ascontiguousarray((self.frame.transform @ (self._against_reference @ coef).T).T)
        of_cells[:, 0] += self.null.scores
        return of_cells

    def scores(self, coef: Matrix, block: Block) -> Matrix:
        return scores_of(block.X, self._of_cells(coef), block)

    def change(self, step: Vector) -> Matrix:
        return step.reshape(self.family.n_functions, -1)

    def length(self, step: Vector, gradient: Vector) -> float:
        """Under the curvature, since the columns are not orthonormal."""
        return float(np.sqrt(abs(step @ gradient) / (self.null.weight * self.null.scale)))

    def asked(self, question: Question) -> Question:
        return OnCodes(self.expansion, question) if self.expansion else question

    def in_coordinates(self, hessian: Matrix, products: Matrix) -> Matrix:
        if not np.ndim(products) or not self.expansion:
            return hessian + products
        transform = sparse.block_diag([self.frame.transform.T] * self.family.n_functions, format="csr")
        return np.asarray(transform @ (transform @ products).T)

    def derivatives(self, coef: Matrix, curved: bool) -> Iteration[tuple[float, Vector, Matrix, float]]:
        loss, gradient, hessian, worst = yield from super().derivatives(self._of_cells(coef), curved)
        turn, (count, width) = self._against_reference, coef.shape
        gradient = turn.T @ gradient.reshape(count, width) - self.ridges * coef
        if curved and count > 1:
            blocks = hessian.reshape(count, width, count, width)
            hessian = np.einsum("ja,jukv,kb->aubv", turn, blocks, turn, optimize=True).reshape(hessian.shape)
        if curved:
            hessian[np.diag_indices(len(hessian))] += np.tile(self.ridges, count)
        return loss + float((self.ridges * coef**2).sum()) / 2, gradient.ravel(), hessian, worst

    def noise(self, coef: Matrix) -> Iteration[list[Vector]]:
        """Pearson's statistic; and for rows of columns, each column's squared scores and information."""
        return (yield self.asked(OnCodes(self._noise_sums, self._of_cells(coef))))

    def _noise_sums(self, coef: Matrix, block: Block) -> list[object]:
        family, columns = self.family, self.frame.columns(block.X)
        assert isinstance(family, Distribution)
        (scores,), weights = scores_of(columns, coef, block), block.row_weights
        squares, information = family.residuals(scores, block.y[:, 0]) ** 2, family.expected_curvature(scores)
        by_column = (
            np.zeros((2, 0))
            if isinstance(columns, Coded)
            else np.array([squares, information]) * weights @ columns**2
        )
        return [weights @ ratio(squares, information), *by_column]
