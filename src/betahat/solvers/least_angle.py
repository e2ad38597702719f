"""Least angle regression and its lasso and forward-stagewise modifications (ESL algorithms 3.2 to 3.2b).

The active columns share the largest absolute correlation with the residual, alpha, and move so that it
falls evenly. Coefficients are linear in alpha between knots (Efron, Hastie, Johnstone and Tibshirani, 2004).
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import qr_delete, solve_triangular
from scipy.optimize import nnls

from betahat.core.arrays import Indices, Matrix, Vector
from betahat.core.problem import Problem
from betahat.core.threads import checkpoint

TIE = 1e-11  # events this close, relative to alpha, share a knot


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


class _ActiveColumns:
    """A QR factorisation of the active columns, each times the sign of its correlation."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.noise = problem, problem.scaling.noise
        length = len(problem.response)
        most = min(length, problem.n_columns)
        self.basis, self.upper = np.zeros((most, length)), np.zeros((most, most))
        self.indices: list[int] = []
        self.signs: list[float] = []

    def add(self, j: int, sign: float) -> bool:
        """Refuses a column in the span of the others."""
        size = len(self.indices)
        left, coordinates = sign * self.problem.columns(np.array([j])).to_dense()[0], np.zeros(size)
        for _ in range(2):
            step = self.basis[:size] @ left
            left, coordinates = left - step @ self.basis[:size], coordinates + step
        length = np.linalg.norm(left)
        if size == len(self.basis) or length <= 100 * self.noise[j]:
            return False
        self.basis[size], self.upper[:size, size], self.upper[size, size] = left / length, coordinates, length
        self.indices.append(j)
        self.signs.append(sign)
        return True

    def drop(self, position: int) -> None:
        size = len(self.indices)
        basis, upper = qr_delete(self.basis[:size].T, self.upper[:size, :size], position, which="col")
        self.basis[: size - 1], self.upper[: size - 1, : size - 1] = basis.T[: size - 1], upper[: size - 1]
        del self.indices[position], self.signs[position]

    def equiangular(self) -> tuple[Vector, Vector, Matrix]:
        """Speeds that lower every correlation at unit rate; their fit in the basis; and the triangle."""
        upper = self.upper[: len(self.indices), : len(self.indices)]
        fit = solve_triangular(upper, np.ones(len(upper)), trans=1, check_finite=False)
        return solve_triangular(upper, fit, check_finite=False), fit, upper


def knots(problem: Problem, method: str, least: float = 0.0) -> Knots:
    """The path from the empty model down to alpha = `least`."""
    correlation, beta = problem.correlation.copy(), np.zeros(problem.n_columns)
    alpha = first = float(np.abs(correlation).max(initial=0.0))
    alphas, path = [alpha], [(beta.nonzero()[0], beta[:0])]
    if alpha <= least or alpha <= 1e-14 * np.sqrt(problem.variance * problem.diagonal.max()):
        return Knots.of(alphas, path, len(beta), True)
    active, barred = _ActiveColumns(problem), problem.diagonal == 0
    joining = int((np.abs(correlation) >= alpha * (1 - TIE)).argmax())
    for _ in range(100 + 50 * len(active.basis)):
        checkpoint()
        if joining >= 0 and not active.add(joining, np.sign(correlation[joining])):
            barred[joining] = True
        speeds, fit, upper = active.equiangular()
        if method == "stagewise" and (speeds < 0).any():
            for position in (nnls(upper, fit)[0] <= 0).nonzero()[0][::-1]:
                active.drop(position)
            speeds, fit, upper = active.equiangular()
            barred = problem.diagonal == 0
        direction = speeds * active.signs
        decline = problem.correlate((fit @ active.basis[: len(fit)])[None])[0]

        with np.errstate(divide="ignore", invalid="ignore"):
            rising = np.where(decline < 1 - 1e-10, (alpha - correlation) / (1 - decline), np.inf)
            falling = np.where(decline > 1e-10 - 1, (alpha + correlation) / (1 + decline), np.inf)
            crossing = np.where((speeds < 0) & (method == "lasso"), -beta[active.indices] / direction, np.inf)
        catching = np.maximum(np.minimum(rising, falling), 0.0)
        catching[barred] = catching[active.indices] = np.inf
        step = max(min(catching.min(), crossing.min()), 0.0)
        finished = alpha - step <= max(least, 1e-9 * alpha, 1e-14 * first)
        step = alpha - least if finished else step

        beta[active.indices] += step * direction
        correlation -= step * decline
        joining = int((catching <= step + TIE * alpha).argmax())
        if not finished and crossing.min() <= step:
            position, joining, barred = int(crossing.argmin()), -1, problem.diagonal == 0
            beta[active.indices[position]] = 0.0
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
