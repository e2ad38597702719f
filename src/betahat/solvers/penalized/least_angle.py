"""Least angle regression and its lasso and forward-stagewise modifications (ESL algorithms 3.2 to 3.2b).

The active columns share the largest absolute correlation with the residual, alpha, and move so that it
falls evenly. Coefficients are linear in alpha between knots (Efron, Hastie, Johnstone and Tibshirani, 2004).
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import qr_delete

from betahat.core.arrays import Indices, Matrix, Vector
from betahat.core.errors import InputError
from betahat.core.qr import GrowingQR
from betahat.core.threads import checkpoint
from betahat.sample.problem import Problem
from betahat.solvers.penalized.path import penalized_path
from betahat.solvers.penalized.penalty import Penalty

TIE = 1e-11  # events this close, relative to alpha, share a knot
MOST_ACTIVE = 5000  # a path costs the cube of its number of columns
MOST_VALUES = 2**28  # coefficients, of every column at every knot
LARGEST_DENSE_BASIS = 2**22  # values, for sparse columns


@dataclass(frozen=True)
class Knots:
    alphas: Vector  # descending
    used: Indices  # the columns that ever enter
    coef: Matrix  # knots x those columns
    n_columns: int
    complete: bool

    @classmethod
    def of(
        cls, alphas: list[float], path: list[tuple[Indices, Vector]], n_columns: int, complete: bool
    ) -> "Knots":
        used = np.unique(np.concatenate([columns for columns, _ in path]))
        coef = np.zeros((len(path), len(used)))
        for row, (columns, values) in zip(coef, path, strict=True):
            row[used.searchsorted(columns)] = values
        return cls(np.array(alphas), used, coef, n_columns, complete)

    def at(self, alphas: Vector) -> Matrix:
        """Coefficients at any values of alpha."""
        place = np.interp(-alphas, -self.alphas, np.arange(len(self.alphas)))
        before = place.astype(np.intp)
        after, share = np.minimum(before + 1, len(self.alphas) - 1), (place - before)[:, None]
        coef = np.zeros((len(alphas), self.n_columns))
        coef[:, self.used] = self.coef[before] * (1 - share) + self.coef[after] * share
        return coef


class _ActiveColumns(GrowingQR):
    """The active columns, each times the sign of its correlation."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(len(problem.response), problem.scaling.noise)
        self.problem, self.signs = problem, np.zeros(problem.n_columns)

    def join(self, j: int, sign: float) -> bool:
        self.signs[j], self.newest = sign, self.problem.columns(np.array([j]))
        return self.add(j, sign * self.newest.to_dense()[0])

    def equiangular(self) -> tuple[Vector, Vector]:
        """Speeds that lower every correlation at unit rate, and their fit in the basis."""
        fit = self.solve(np.ones(len(self.kept)), transposed=True)
        return self.solve(fit), fit


class _SparseActiveColumns(_ActiveColumns):
    """Keeps the columns in place of Q, which would be dense, and reaches Q through R."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self.columns = problem.columns(np.zeros(0, dtype=np.intp))

    def coordinates(self, vector: Vector) -> Vector:
        return self.solve(self.columns.correlate(vector) * self.signs[self.kept], transposed=True)

    def vector(self, coordinates: Vector) -> Vector:
        return np.asarray(self.columns.combine((self.solve(coordinates) * self.signs[self.kept])[None])[0])

    def _store(self, j: int, unit: Vector) -> None:
        self.columns = self.columns.joined(self.newest)

    def drop(self, position: int) -> None:
        upper, corner = self.upper, self.upper[position:, position:]
        if len(corner) > 1:
            upper[position:, position:-1] = qr_delete(np.eye(len(corner)), corner, 0, which="col")[1]
        upper[:position, position:-1] = upper[:position, position + 1 :]
        del self.kept[position]
        self.columns = self.problem.columns(np.array(self.kept, dtype=np.intp))


def _check_size(problem: Problem, least: float) -> None:
    """Refuse too long a path before starting on it. The lasso, which is far sooner, shows how long it is."""
    size = min(problem.n_rows, int(np.count_nonzero(problem.diagonal)))
    most = MOST_ACTIVE if least else min(MOST_ACTIVE, MOST_VALUES // problem.n_columns)
    if size > most and least > 0:
        size, alpha = 0, np.abs(problem.correlation).max()
        while size <= most and alpha > least:
            alpha = max(alpha / 1.5, least)
            lasso = penalized_path(problem, Penalty.elastic(np.array([alpha]), 1.0, problem.n_columns))
            size = int(np.count_nonzero(lasso.coef))
    if size > most:
        raise InputError(
            f"With {problem.n_rows:,} rows and {problem.n_columns:,} columns, the path down to alpha = "
            f"{least:.3g} would take in {size:,} columns or more, one at a time, and the limit is "
            f"{most:,}. Give a larger alpha, or use Lasso, which has no such limit."
        )


def knots(problem: Problem, method: str, least: float = 0.0) -> Knots:
    """The path from the empty model down to alpha = `least`."""
    correlation, beta = problem.correlation.copy(), np.zeros(problem.n_columns)
    alpha = first = float(np.abs(correlation).max(initial=0.0))
    alphas, path = [alpha], [(beta.nonzero()[0], beta[:0])]
    if alpha <= least or alpha <= 1e-14 * np.sqrt(problem.variance * problem.diagonal.max()):
        return Knots.of(alphas, path, len(beta), True)
    _check_size(problem, least)
    active, barred = _ActiveColumns(problem), problem.diagonal == 0
    is_sparse = problem.columns(np.zeros(0, dtype=np.intp)).is_sparse
    if is_sparse and active.most * len(problem.response) > LARGEST_DENSE_BASIS:
        active = _SparseActiveColumns(problem)
    joining = int((np.abs(correlation) >= alpha * (1 - TIE)).argmax())
    for _ in range(100 + 50 * active.most):
        checkpoint()
        if joining >= 0 and not active.join(joining, np.sign(correlation[joining])):
            barred[joining] = True
        speeds, fit = active.equiangular()
        if method == "stagewise" and (speeds < 0).any():
            from scipy.optimize import nnls

            for position in (nnls(active.upper, fit)[0] <= 0).nonzero()[0][::-1]:
                active.drop(position)
            speeds, fit = active.equiangular()
            barred = problem.diagonal == 0
        direction = speeds * active.signs[active.kept]
        decline = problem.correlate(active.vector(fit)[None])[0]

        with np.errstate(divide="ignore", invalid="ignore"):
            rising = np.where(decline < 1 - 1e-10, (alpha - correlation) / (1 - decline), np.inf)
            falling = np.where(decline > 1e-10 - 1, (alpha + correlation) / (1 + decline), np.inf)
            crossing = np.where((speeds < 0) & (method == "lasso"), -beta[active.kept] / direction, np.inf)
        catching = np.maximum(np.minimum(rising, falling), 0.0)
        catching[barred] = catching[active.kept] = np.inf
        step = max(min(catching.min(), crossing.min()), 0.0)
        finished = alpha - step <= max(least, 1e-9 * alpha, 1e-14 * first)
        step = alpha - least if finished else step

        beta[active.kept] += step * direction
        correlation -= step * decline
        joining = int((catching <= step + TIE * alpha).argmax())
        if not finished and crossing.min() <= step:
            position, joining, barred = int(crossing.argmin()), -1, problem.diagonal == 0
            beta[active.kept[position]] = 0.0
            active.drop(position)
        if step <= TIE * alpha and len(path) > 1:
            del alphas[-1], path[-1]
        alpha = least if finished else alpha - step
        if alpha < first * (1 - TIE):
            alphas.append(alpha)
            path.append((nonzero := beta.nonzero()[0], beta[nonzero]))
        if finished:
            break
    return Knots.of(alphas, path, len(beta), alpha == least)
