"""A least-squares fit that terms enter and leave, and the fresh solve that confirms a subset.

The arithmetic is in `reflections`. Here columns become terms, some of whose columns may be aliased.
"""

from dataclasses import replace

import numpy as np

from betahat.core.arrays import Indices, Mask, Matrix, Vector, column_squares
from betahat.core.threads import checkpoint
from betahat.solvers.subsets import reflections
from betahat.solvers.subsets.design import Subsets, TermColumns

# Updated coefficients need refining once rounding has been magnified this much, and then a fresh solve.
REFINE_FROM, DISTRUST_FROM = 1e3, 1e7
# An aliased column takes over from a departing term if it has more than this length along that term alone.
TAKEOVER = 1e-9
# Operations between two returns to Python.
SLICE = 2e8


class Model:
    """The fit of the chosen terms, empty at first."""

    def __init__(self, design: TermColumns) -> None:
        n_columns, dimension = design.columns.shape
        self.design, self.starts = design, design.starts()
        self.state = reflections.empty_fit(*design.stacked())
        self.vectors, self.noise, self.left, self.gain, self.duals, self.members, self.coef = self.state
        self.bounds: list[int] = self.starts.tolist()
        self.grouped = self.bounds != list(range(n_columns + 1))
        self.chosen = np.zeros(design.n_terms, dtype=bool)
        self.aliased: list[int] = []  # columns of chosen terms that are no members
        self.size = self.rank = 0
        self.magnification, self.work = 1.0, 0.0
        reflections.measure_all(self.vectors, self.noise, self.left, self.gain, 0)
        self._step_work = 8.0 * n_columns * dimension

    @property
    def rss(self) -> float:
        return float(self.left[-1])

    def solution(self) -> Vector | None:
        """The coefficients that a fresh solve would give, or None if only a fresh solve can tell."""
        if self.magnification < REFINE_FROM and not self.aliased:
            return self.coef
        members, duals = self.members[: self.rank], self.duals[: self.rank, : self.rank]
        span = self.vectors[:, : self.rank]
        leans_on = np.abs(span[self.aliased] @ duals.T) > TAKEOVER
        if self.magnification > DISTRUST_FROM or (leans_on & np.less.outer(self.aliased, members)).any():
            return None  # of dependent columns, it is the latest that must get the zero
        self.coef[members] += duals @ (span[-1] - self.coef[members] @ span[members])
        return self.coef

    def add(self, term: int) -> None:
        self.chosen[term] = True
        self.size += 1
        for column in range(self.bounds[term], self.bounds[term + 1]):
            self._enter(column)

    def add_if_new(self, term: int) -> bool:
        """Add a term unless all its columns are aliased."""
        rank = self.rank
        self.add(term)
        if self.rank == rank:
            self._forget(term)
        return self.rank > rank

    def add_all(self, terms: Mask) -> None:
        for term in terms.nonzero()[0].tolist():
            self.add(term)

    def add_independent(self) -> None:
        """Add, in their own order, all the terms that span something new; and then their margins."""
        for term in (~self.chosen).nonzero()[0].tolist():
            self.add_if_new(term)
        self.add_all(self.design.margins.completed(self.chosen) & ~self.chosen)

    def drop(self, term: int) -> None:
        for column in range(self.bounds[term], self.bounds[term + 1]):
            if column not in self.aliased:
                checkpoint()
                reflections.leave(self.vectors, self.duals, self.members, self.coef, self.rank, column)
                self.rank -= 1
                self.work += self._step_work
        self._forget(term)
        reflections.measure_all(self.vectors, self.noise, self.left, self.gain, self.rank)
        waiting, self.aliased = self.aliased, []
        for column in waiting:
            self._enter(column)

    def best_addition(self) -> int:
        """The earliest of the terms that may enter and lower the RSS most, or -1 if none is of any use.

        A margin that spans nothing new is still of use if it lets in a term that does.
        """
        gains = self.gain[:-1]
        if self.grouped:
            gains = reflections.project_on_blocks(self.vectors, self.noise, self.starts, self.rank)
        if margins := self.design.margins:
            gains = np.where(margins.completed(gains > -np.inf) & ~self.chosen, gains.clip(0.0), -np.inf)
            gains[margins.needing(~self.chosen)] = -np.inf
        return reflections.earliest_largest(gains, self.design.floor)

    def cheapest_drop(self, forced: Mask) -> tuple[int, float]:
        """The latest of the terms that may leave and raise the RSS least, and the RSS without it."""
        losses = self._losses()
        losses[forced | ~self.chosen] = np.inf
        if margins := self.design.margins:
            losses[margins.of(self.chosen)] = np.inf
        term = len(losses) - 1 - reflections.earliest_largest(-losses[::-1], self.design.floor)
        return term, self.rss + float(losses[term]) ** 2

    def residual_design(self) -> TermColumns:
        """The other terms and the response, after regression on the chosen ones."""
        rank = self.rank
        weights = self.vectors[:-1, :rank] @ self.duals[:rank, :rank].T
        noise = self.design.noise + np.abs(weights) @ self.noise[self.members[:rank]]
        tails = self.vectors[:, rank:]
        return replace(self.design, columns=tails[:-1], response=tails[-1], noise=noise).only(~self.chosen)

    def _enter(self, column: int) -> None:
        checkpoint()
        magnification = reflections.enter(self.state, self.rank, column)
        if not magnification:
            self.aliased.append(column)
            return
        self.rank += 1
        self.work += self._step_work
        self.magnification = max(self.magnification, magnification)

    def _forget(self, term: int) -> None:
        self.chosen[term] = False
        self.size -= 1
        self.aliased = [column for column in self.aliased if self.design.terms[column] != term]

    def _losses(self) -> Vector:
        """The length of fit that goes with each chosen term: the response's projection on its duals."""
        members, duals = self.members[: self.rank], self.duals[: self.rank, : self.rank]
        if self.grouped:
            duals, members = duals[members.argsort()], np.sort(members)
            vectors = np.concatenate([duals, self.vectors[-1:, : self.rank]])
            starts = members.searchsorted(self.starts)
            losses = reflections.project_on_blocks(vectors, np.zeros(self.rank), starts, 0).clip(0.0)
        else:
            losses = np.zeros(self.design.n_terms)
            losses[members] = np.abs(duals @ self.vectors[-1, : self.rank]) / np.sqrt(column_squares(duals.T))
        if self.aliased and self.rank:
            self._allow_for_takeovers(duals, self.design.terms[members], losses)
        return losses

    def _allow_for_takeovers(self, duals: Matrix, owners: Indices, losses: Vector) -> None:
        """Lower the loss of each term by what the aliased columns of other terms would recover."""
        aliased, aliased_owners = self.vectors[self.aliased, : self.rank], self.design.terms[self.aliased]
        reach = np.abs(duals @ aliased.T).max(axis=1) / np.linalg.norm(duals, axis=1)
        for term in np.unique(owners[reach > TAKEOVER]):
            own = np.linalg.qr(duals[owners == term].T)[0]
            _, lengths, directions = np.linalg.svd(aliased[aliased_owners != term] @ own)
            lost = directions[np.count_nonzero(lengths > TAKEOVER) :]
            losses[term] = np.linalg.norm(lost @ (self.vectors[-1, : self.rank] @ own))


def spanning_terms(design: TermColumns, forced: Mask) -> tuple[Mask, Matrix]:
    """The forced terms, those that span something new in their own order and their margins, with a basis.

    Terms are tried in batches, and one matrix product rules out all that the span already holds.
    """
    chosen, untried = forced.copy(), ~forced
    while True:
        batch = untried & (untried.cumsum() <= len(design.response) + 1)
        tried = chosen | batch
        model = Model(design.only(tried))
        model.add_all(chosen[tried])
        model.add_independent()
        chosen[tried] = model.chosen
        basis = np.linalg.qr(model.design.columns[model.members[: model.rank]].T, mode="complete")[0]
        outside = column_squares(basis[:, model.rank :].T @ design.columns.T) > design.noise**2
        untried &= ~batch & (np.bincount(design.terms[outside], minlength=design.n_terms) > 0)
        if not untried.any():
            return design.margins.completed(chosen), basis[:, : model.rank]


def refit(design: TermColumns, chosen: Mask) -> Subsets:
    """Solve each subset afresh by a QR factorisation. Of dependent columns, the later get coefficient 0."""
    n_columns, dimension = design.columns.shape
    subsets = np.ones((len(chosen), n_columns + 1), dtype=bool)
    subsets[:, :-1] = chosen.take(design.terms, axis=1)
    entries, (source, noise) = int(np.count_nonzero(subsets)), design.stacked()
    longest, fits = min(n_columns + 1, entries), np.zeros(subsets.shape)
    room = reflections.empty_fit(np.empty((longest, dimension)), np.empty(longest))
    width = entries / max(len(chosen), 1)
    each = 4.0 * dimension * width * min(width, dimension) + n_columns
    batch = 1 + int(SLICE / (1 + 4 * each))
    for start in range(0, len(chosen), batch):
        checkpoint()
        rows = slice(start, start + batch)
        reflections.solve_subsets(source, noise, subsets[rows], room, fits[rows])
    return Subsets(fits[:, :-1].copy(), chosen, fits[:, -1], each * len(chosen))
