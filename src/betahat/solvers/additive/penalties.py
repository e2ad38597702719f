"""The penalties that maximise the marginal likelihood, by MacKay's (1992) fixed point.

About a fit, the log-likelihood is taken to be quadratic. A component's penalty then becomes its degrees of
freedom times the noise variance, over its squared coefficients. Each is drawn towards the typical penalty of
its kind, so that a few rows cannot set many penalties wildly. A component for which the data are no likelier
than without it is dropped, which is what makes a line straight, or a term flat.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from betahat.core.arrays import Indices, Mask, Matrix, Vector, column_squares
from betahat.core.lazy import lazy
from betahat.core.qr import damped_cholesky, invert_upper, solve_cholesky
from betahat.core.threads import checkpoint
from betahat.solvers.additive.components import Component

POOLING = 1.0  # the degrees of freedom for which its kind's typical penalty counts
LEAST_FREEDOM = 0.02  # with less, a component is dropped at once
PENALTY_RANGE = (1e-11, 1e6)  # as shares of the intercept's information


@dataclass(frozen=True)
class State:
    components: list[Component]
    penalties: Vector
    coef: Matrix  # functions x (1 + columns)

    @lazy
    def owners(self) -> Indices:
        """The component of each column. The intercept's is one past the last."""
        widths = [each.width for each in self.components]
        return np.append(len(widths), np.arange(len(widths)).repeat(widths)).astype(np.intp)

    @property
    def ridges(self) -> Vector:
        return np.asarray(np.append(self.penalties, 0.0)[self.owners])

    def by_component(self, values: Matrix) -> Vector:
        """The sums of a value for each coefficient."""
        by_column = values.reshape(-1, len(self.owners)).sum(axis=0)
        return np.bincount(self.owners, by_column, len(self.components) + 1)[:-1]

    def columns_of(self, chosen: Mask) -> Mask:
        """With the intercept."""
        return np.asarray(np.append(chosen, True)[self.owners])

    def only(self, chosen: Mask) -> Self:
        components = [each for each, is_kept in zip(self.components, chosen, strict=True) if is_kept]
        return type(self)(components, self.penalties[chosen], self.coef[:, self.columns_of(chosen)])

    def joined(self, components: list[Component], penalties: Vector) -> Self:
        coef = np.pad(self.coef, [(0, 0), (0, sum(each.width for each in components))])
        return type(self)([*self.components, *components], np.append(self.penalties, penalties), coef)


@dataclass(frozen=True)
class Quadratic:
    """The loss is coef' information coef / 2 - linear' coef, which gives the residual sum of squares."""

    state: State
    information: Matrix
    linear: Vector
    n: float  # observations
    freedom: float = 0.0  # of all the components, at the last step
    constant: float | None = None  # of Pearson's statistic. None where the dispersion is known to be one
    excess: Mapping[Component, float] = field(default_factory=dict)  # of the noise in each one's own rows

    @classmethod
    def about(cls, state: State, hessian: Matrix, n: float) -> Self:
        """From the penalised minimum, and the penalised Hessian there."""
        ridges = np.tile(state.ridges, len(state.coef))
        return cls(state, hessian - np.diag(ridges), hessian @ state.coef.ravel(), n)

    def hessian(self) -> Matrix:
        hessian = self.information.copy()
        hessian.ravel()[:: len(hessian) + 1] += np.tile(self.state.ridges, len(self.state.coef))
        return hessian

    def factor(self) -> Matrix:
        return damped_cholesky(self.hessian())

    def at(self, coef: Vector) -> Self:
        return replace(self, state=replace(self.state, coef=coef.reshape(self.state.coef.shape)))

    def only(self, chosen: Mask) -> Self:
        if chosen.all():
            return self
        kept = np.tile(self.state.columns_of(chosen), len(self.state.coef)).nonzero()[0]
        information = self.information[kept].take(kept, axis=1)
        return replace(self, state=self.state.only(chosen), information=information, linear=self.linear[kept])

    def _squares(self) -> float:
        coef = self.state.coef.ravel()
        return float(coef @ (self.information @ coef - 2 * self.linear))

    def with_pearson(self, statistic: float) -> Self:
        return replace(self, constant=statistic - self._squares())

    def dispersion(self, freedom: float) -> float:
        if self.constant is None:
            return 1.0
        pearson = max(self.constant + self._squares(), 1e-14 * abs(self.constant), 1e-300)
        return pearson / max(self.n - freedom - 1, 1.0)


def freedom_of(state: State, root: Matrix) -> Vector:
    """Of each component, given a root of the inverse of the penalised Hessian."""
    return np.maximum(
        state.by_component(1 - np.tile(state.ridges, len(state.coef)) * column_squares(root.T)), 0.0
    )


def improved(model: Quadratic, n_steps: int, prices: Mapping[str, float] | None) -> Quadratic:
    """After some steps, at its minimum. Given the log Bayes factor that each kind needs, the last drops."""
    for step in range(n_steps):
        checkpoint()
        root = invert_upper(model.factor())
        model = model.at(root @ (root.T @ model.linear))
        state, freedom = model.state, freedom_of(model.state, root)
        dispersion = model.dispersion(freedom.sum())
        excess = np.array([model.excess.get(each, 1.0) for each in state.components])
        is_named = np.array([each.is_named for each in state.components], dtype=bool)
        kept = freedom > LEAST_FREEDOM
        if prices is not None and step == n_steps - 1:
            kept &= _worth_keeping(state, root, dispersion * excess, prices)
        squares, penalties = state.by_component(state.coef**2) / dispersion, state.penalties.copy()
        kinds = np.array([each.kind for each in state.components])
        for kind in set(kinds.tolist()):
            own = kinds == kind
            typical = np.exp(np.log(state.penalties[own]).mean())
            penalties[own] = (freedom[own] * excess[own] + POOLING) / (squares[own] + POOLING / typical)
        penalties = penalties.clip(*np.multiply(PENALTY_RANGE, model.information[0, 0]))
        model = replace(model, state=replace(state, penalties=penalties), freedom=freedom.sum()).only(
            kept | is_named
        )
    return model.at(solve_cholesky(model.factor(), model.linear))


def _worth_keeping(state: State, root: Matrix, dispersions: Vector, prices: Mapping[str, float]) -> Mask:
    """The weakest goes first, since of two that stand in for each other either may go, but not both."""
    coef, covariance, owners = (
        state.coef.ravel().copy(),
        root @ root.T,
        np.tile(state.owners, len(state.coef)),
    )
    judged = [k for k, each in enumerate(state.components) if each.kind in prices and not each.is_named]
    places, kept = {k: (owners == k).nonzero()[0] for k in judged}, np.ones(len(state.components), dtype=bool)
    removed = np.empty((len(coef), len(coef)))  # its first rows: their products have left the covariance
    count = 0

    def surplus(k: int) -> tuple[float, Matrix]:
        """Savage and Dickey's ratio, less its price; and the inverse root of the component's covariance."""
        own, gone = places[k], removed[:count, places[k]]
        whitener = invert_upper(damped_cholesky(covariance[own[:, None], own] - gone.T @ gone))
        whitened = coef[own] @ whitener
        occam = np.log(whitener.diagonal()).sum() - len(own) * np.log(state.penalties[k]) / 2
        return whitened @ whitened / (2 * dispersions[k]) - occam - prices[state.components[k].kind], whitener

    for first, k in sorted((surplus(k)[0], k) for k in judged):
        now, whitener = surplus(k) if first < 0 else (first, covariance)
        if now < 0:
            own, kept[k] = places[k], False
            removed[count : count + len(own)] = rows = whitener.T @ (
                covariance[own] - removed[:count, own].T @ removed[:count]
            )
            coef -= coef[own] @ whitener @ rows
            count += len(own)
    return kept
