"""Which pairs the residuals call for.

A robust score test screens every pair, by two matrix products. Each of the strongest is then admitted if it
raises the marginal likelihood enough, given the model and the pairs admitted before it.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
from scipy.linalg import solve_triangular

from betahat.core.arrays import Indices, Matrix, Vector, column_squares, ratio
from betahat.core.qr import damped_cholesky, invert_upper
from betahat.solvers.additive.components import Basis
from betahat.solvers.additive.penalties import State

MOST_INPUTS = 40  # the most important, among which pairs are sought
MODES = 6  # of each margin
PENALTIES = np.geomspace(1e-8, 1, 49)  # as shares of the intercept's information
LEAST_Z = 0.5  # generous, since the marginal likelihood then judges each pair beside the rest


class PairSearch:
    def __init__(self, basis: Basis, ranked_inputs: Sequence[int]) -> None:
        found = {
            place: modes for place in sorted(ranked_inputs[:MOST_INPUTS]) if (modes := basis.coarse(place))
        }
        self.places = list(found)
        tables = [(modes.tables * np.sqrt(modes.variances))[:, :MODES] for modes in found.values()]
        pieces = [
            basis.interpolator((modes.margin,)) @ each
            for modes, each in zip(found.values(), tables, strict=True)
        ]
        self.columns = np.hstack([np.zeros((basis.values.shape[1], 0)), *pieces])
        self.starts = np.cumsum([0, *(each.shape[1] for each in tables)])[:-1]

    @property
    def n_pairs(self) -> int:
        return len(self.places) * (len(self.places) - 1) // 2

    def strongest(
        self, residuals: Matrix, weights: Vector, tried: Collection[tuple[int, int]], most: int
    ) -> list[tuple[int, int]]:
        """The squared scores of a pair's columns, added up and standardised as if they were independent."""
        if not self.n_pairs:
            return []
        residuals = ratio(residuals, np.abs(residuals).max())
        squared, excess, variance = self.columns**2, np.zeros(()), np.zeros(())
        for own in residuals:
            scores = (self.columns * (weights * own)[:, None]).T @ self.columns
            scaled = squared * (np.sqrt(weights) * np.abs(own))[:, None]
            expected = scaled.T @ scaled
            excess, variance = excess + scores**2 - expected, variance + 2 * expected**2
        excess, variance = (
            np.add.reduceat(np.add.reduceat(m, self.starts), self.starts, axis=1) for m in (excess, variance)
        )
        z = np.triu(ratio(excess, np.sqrt(variance)), 1).round(6)  # so that copies of a column tie
        firsts, seconds = np.nonzero(z > LEAST_Z)
        ranked = (
            (self.places[firsts[k]], self.places[seconds[k]])
            for k in np.argsort(-z[firsts, seconds], kind="stable")
        )
        return [pair for pair in ranked if pair not in tried][:most]


def admitted(
    state: State,
    n_old: int,
    hessian: Matrix,
    gradient: Vector,
    dispersions: Vector,
    prices: tuple[float, float],
    least: float,
) -> State:
    """The components after the first `n_old` are candidates. Those that pay stay, with their best penalty.

    The `prices` are log Bayes factors: for the first to be admitted, and for each after it.
    """
    owners = np.tile(state.owners, len(state.coef))
    is_new = (owners >= n_old) & (owners < len(state.components))
    old, new, owners = (~is_new).nonzero()[0], is_new.nonzero()[0], owners[is_new]
    upper = damped_cholesky(hessian[old].take(old, axis=1))
    # The rows of `explained` hold all that the model accounts for in the candidates' information.
    explained = np.empty((len(hessian), len(new)))
    explained[: (count := len(old))] = solve_triangular(
        upper, hessian[old].take(new, axis=1), trans=1, check_finite=False
    )
    scores = (
        gradient[new]
        - solve_triangular(upper, gradient[old], trans=1, check_finite=False) @ explained[:count]
    )
    kept, penalties = np.arange(len(state.components)) < n_old, state.penalties.copy()

    def evidence(k: int) -> tuple[float, float, Indices, Matrix]:
        """The greatest log Bayes factor, the penalty that gives it, its columns and their information."""
        own = (owners == k).nonzero()[0]
        known = explained[:count].take(own, axis=1)
        information = hessian[new[own, None], new[own]] - known.T @ known
        values, vectors = np.linalg.eigh(information)
        floor = least * column_squares(state.components[k].tables.T).max()
        values, ridges = np.maximum(values, 0.0), np.maximum(hessian[0, 0] * PENALTIES[:, None], floor)
        gains = (
            (scores[own] @ vectors) ** 2 / (dispersions[k] * (values + ridges)) - np.log1p(values / ridges)
        ).sum(axis=1) / 2
        return gains.max(), ridges[gains.argmax(), 0], own, information

    for first, k in sorted((-round(evidence(k)[0], 6), k) for k in range(n_old, len(kept))):
        if -first <= (price := prices[int(count > len(old))]):
            break
        gain, penalties[k], own, information = evidence(k)
        if gain > price:
            whitener = invert_upper(damped_cholesky(information + penalties[k] * np.eye(len(own)))).T
            rows = whitener @ (
                hessian[new[own]].take(new, axis=1) - explained[:count, own].T @ explained[:count]
            )
            scores -= (whitener @ scores[own]) @ rows
            explained[count : count + len(own)], kept[k] = rows, True
            count += len(own)
    return replace(state, penalties=penalties).only(kept)
