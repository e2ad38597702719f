"""Best-subset selection (ESL 3.3.1) within a budget: the one place that chooses among the searches.

A handful of terms are enumerated. Otherwise stepwise search sets the first records and branch and bound
proves or beats them. Enumeration takes over where that would cost more, and where columns far outnumber
the rank, since then nearly every node of the dropping tree fits perfectly and bounds nothing.
"""

from dataclasses import replace

import numpy as np

from betahat.core.arrays import Indices, Mask
from betahat.core.problem import Root
from betahat.solvers.subsets import greedy
from betahat.solvers.subsets.branching import branch_and_bound
from betahat.solvers.subsets.design import Design, Subsets, padded
from betahat.solvers.subsets.enumeration import cost_by_size, enumerate_subsets
from betahat.solvers.subsets.model import Model, refit
from betahat.solvers.subsets.records import Records

# Roughly floating-point operations: about ten seconds of one core.
DEFAULT_BUDGET = 5e10
# Enumeration this cheap ends before branch and bound is set up.
TRIVIAL = 3e6
# The share of the budget that is kept for enumerating small sizes, should branch and bound fail.
RESERVE = 0.1


def best_subsets(
    root: Root, terms: Indices, forced: Mask, sizes: Indices, budget: float = DEFAULT_BUDGET
) -> Subsets:
    """The subset with the least residual sum of squares at each size.

    `terms` gives the term of each column, and `sizes` count terms, the `forced` ones included. Ties favour
    the earliest terms. When the budget runs out, the best subsets found are returned uncertified. They are
    never worse than stepwise search, which runs whatever the budget, as does the final solve.
    """
    whole = design = Design.of(root, terms, len(forced))
    if n_forced := np.count_nonzero(forced):
        model = Model(whole)
        model.add_all(forced)
        design, sizes = model.residual_design(), sizes - n_forced

    largest = int(sizes[-1])
    costs = cost_by_size(design, largest, min(TRIVIAL, budget))
    if len(costs) > largest:
        records, certified, work = enumerate_subsets(design, largest, costs[-1]), True, costs[-1]
    else:
        search = _Search(design, sizes, budget)
        certified = search.run()
        records, work = search.records, search.work

    chosen = records.chosen.take(sizes, axis=0)
    if n_forced:
        free, chosen = chosen, np.tile(forced, (len(sizes), 1))
        chosen[:, ~forced] = free
    fits = refit(whole, chosen)
    return Subsets(fits.coef, chosen, certified, work + fits.work)


class _Search:
    """The records of a problem without forced terms, and the work spent on them."""

    def __init__(self, design: Design, sizes: Indices, budget: float) -> None:
        model = Model(design)
        model.add_independent()
        # In the coordinates of the span, costs depend on the rank and not on how the rows were written.
        span = model.vectors[:, : model.rank]
        self.design = replace(design, columns=span[:-1], response=span[-1])
        self.sizes, self.budget, self.work = sizes, budget, 0.0
        self.records = records = Records.empty(sizes, design.n_terms, design.floor)
        for size in sizes[sizes >= model.size]:
            records.chosen[size], records.length[size] = padded(model.chosen, size), 0.0
        records.length[0] = np.linalg.norm(span[-1])
        records.wanted[model.size :] = records.wanted[0] = False

    def run(self) -> bool:
        """Search, and say whether every size was proved."""
        design, records = self.design, self.records
        nothing = np.zeros(design.n_terms, dtype=bool)
        self._seed(nothing, "forward")
        records.wanted[:2] = False  # the first step forward tries every term
        rank = len(design.response)
        surplus = np.count_nonzero(design.columns.any(axis=1)) - rank
        if surplus > rank // 2:
            records.wanted[records.length <= records.floor] = False  # nothing beats a perfect fit
        elif records.wanted.any() and self._prove_by_bounds():
            return True
        if not records.wanted.any():
            return True

        largest = int(records.wanted.nonzero()[0][-1])
        costs = cost_by_size(design, largest, self.budget - self.work)
        proved = len(costs) - 1
        if proved > 1:
            records.merge(enumerate_subsets(design, proved, costs[-1]))
            records.wanted[: proved + 1] = False
            self.work += costs[-1]
        if not records.wanted.any():
            return True
        self._seed(nothing, "backward")
        self._seed(nothing, "both")
        for smaller, size in zip(
            [proved, *self.sizes[self.sizes > proved]], self.sizes[self.sizes > proved], strict=False
        ):
            if smaller > 1 and (smaller == proved or records.length[size] > records.length[smaller]):
                self._seed(records.chosen[smaller].copy(), "forward")
        return False

    def _prove_by_bounds(self) -> bool:
        self._seed(np.zeros(self.design.n_terms, dtype=bool), "backward")
        largest, left = int(self.records.wanted.nonzero()[0][-1]), self.budget - self.work
        costs = cost_by_size(self.design, largest, left)
        allowance = min(costs[-1], left - costs[-1]) if len(costs) > largest else (1 - RESERVE) * left
        proved, work = branch_and_bound(self.design, self.records, allowance)
        self.work += work
        return proved

    def _seed(self, start: Mask, direction: str) -> None:
        """Offer the subsets of a stepwise search that keeps the terms in `start`."""
        sizes = self.records.wanted.nonzero()[0]
        sizes = sizes[sizes > np.count_nonzero(start)]
        if len(sizes):
            fits = greedy.search(self.design, start, sizes, direction)
            self.records.offer(sizes, fits.chosen, np.sqrt(fits.rss))
            self.work += fits.work
