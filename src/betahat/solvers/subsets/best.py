"""Best-subset selection (ESL 3.3.1) within a budget: the one place that chooses among the searches.

A handful of terms are enumerated. Otherwise stepwise search sets the first records and branch and bound
proves or beats them. Enumeration takes over where that would cost more, and where columns far outnumber
the rank, since then nearly every node of the dropping tree fits perfectly and bounds nothing.
"""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from betahat.core.arrays import Indices, Mask
from betahat.sample.problem import Root
from betahat.solvers.subsets import greedy
from betahat.solvers.subsets.branching import branch_and_bound, without_redundancy
from betahat.solvers.subsets.design import Records, Subsets, TermColumns, padded
from betahat.solvers.subsets.enumeration import cost_by_size, enumerate_subsets
from betahat.solvers.subsets.margins import NO_MARGINS, Margins
from betahat.solvers.subsets.model import Model, refit, spanning_terms

# Roughly floating-point operations: about ten seconds of one core.
DEFAULT_BUDGET = 5e10
# Enumeration this cheap ends before branch and bound is set up.
TRIVIAL = 3e6
# The share of the budget that is kept for enumerating small sizes, should branch and bound fail.
RESERVE = 0.1
# With more columns than this for each dimension that they span, bounds prune next to nothing.
MOST_COLUMNS_PER_RANK = 1.5
# Columns that span this share of their dimensions are not worth copying into fewer.
NEARLY_ALL = 0.99


def best_subsets(
    root: Root,
    terms: Indices,
    forced: Mask,
    sizes: Indices,
    budget: float = DEFAULT_BUDGET,
    margins: Margins = NO_MARGINS,
) -> Subsets:
    """The subset with the least residual sum of squares at each size, of those that hold their `margins`.

    `terms` gives the term of each column, and `sizes` count terms, the `forced` ones included. Ties favour
    the earliest terms. When the budget runs out, the best subsets found are returned uncertified. They are
    never worse than stepwise search, which runs whatever the budget, as does the final solve.
    """
    whole = design = TermColumns.of(root, terms, len(forced), margins)
    if n_forced := np.count_nonzero(forced):
        model = Model(whole)
        model.add_all(forced)
        design, sizes = model.residual_design(), sizes - n_forced

    largest = int(sizes[-1])
    costs = cost_by_size(design, largest, min(TRIVIAL, budget))
    if len(costs) > largest:
        records, certified, work = enumerate_subsets(design, largest, costs[-1]), True, costs[-1]
    else:
        search = _BranchAndBound(design, sizes, budget)
        certified = search.run()
        records, work = search.records, search.work

    chosen = records.chosen.take(sizes, axis=0)
    if n_forced:
        free, chosen = chosen, np.tile(forced, (len(sizes), 1))
        chosen[:, ~forced] = free
    fits = refit(whole, chosen)
    return Subsets(fits.coef, chosen, fits.rss, work + fits.work, certified)


class _BranchAndBound:
    """The records of a problem without forced terms, and the work spent on them."""

    def __init__(self, design: TermColumns, sizes: Indices, budget: float) -> None:
        spanning, basis = spanning_terms(design, np.zeros(design.n_terms, dtype=bool))
        saturated = np.count_nonzero(spanning)
        # In the coordinates of the span, costs depend on the rank and not on how the rows were written.
        if basis.shape[1] < NEARLY_ALL * len(basis):
            design = replace(design, columns=design.columns @ basis, response=design.response @ basis)
        self.design = design
        self.budget, self.work = budget, 0.0
        self.records = records = Records.empty(sizes, design.n_terms, design.floor)
        for size in sizes[sizes >= saturated]:
            records.chosen[size], records.length[size] = padded(spanning, size), 0.0
        records.length[0] = np.linalg.norm(self.design.response)
        records.wanted[saturated:] = records.wanted[0] = False

    def run(self) -> bool:
        """Search, and say whether every size was proved."""
        records, nothing = self.records, np.zeros(self.design.n_terms, dtype=bool)
        self._seed(nothing, "forward")
        records.wanted[:2] = False  # the first step forward tries every term that can stand alone
        if not records.wanted.any():
            return True
        distinct = without_redundancy(self.design)
        bounded = len(distinct.columns) <= MOST_COLUMNS_PER_RANK * len(distinct.response)
        if bounded:
            self._seed(nothing, "backward")
            self._prove_by_bounds(distinct)
        else:
            records.wanted[records.length <= records.floor] = False  # nothing beats a perfect fit
        if records.wanted.any():
            self._prove_by_enumeration()
        if not bounded:
            self._seed(nothing, "backward")
        self._seed(nothing, "both")
        self._extend_records()
        return not records.wanted.any()

    def _enumeration_costs(self) -> tuple[list[float], bool]:
        """The costs of the sizes that enumeration can still afford, and whether it can afford all."""
        largest = int(self.records.wanted.nonzero()[0][-1])
        costs = cost_by_size(self.design, largest, self.budget - self.work)
        return costs, len(costs) > largest

    def _prove_by_bounds(self, design: TermColumns) -> None:
        costs, affordable = self._enumeration_costs()
        left = self.budget - self.work
        allowance = min(costs[-1], left - costs[-1]) if affordable else (1 - RESERVE) * left
        proved, work = branch_and_bound(design, self.records, allowance)
        self.work += work
        if proved:
            self.records.wanted[:] = False

    def _prove_by_enumeration(self) -> None:
        costs, _ = self._enumeration_costs()
        if len(costs) > 2:
            self.records.merge(enumerate_subsets(self.design, len(costs) - 1, costs[-1]))
            self.records.wanted[: len(costs)] = False
            self.work += costs[-1]

    def _extend_records(self) -> None:
        """Step forward from the largest proved subset, and from any that fits better than a larger one."""
        records = self.records
        found = np.isfinite(records.length).nonzero()[0]
        for smaller, size in pairwise(found[found > 1]):
            if records.wanted[size] and (
                not records.wanted[smaller] or records.length[size] > records.length[smaller]
            ):
                self._seed(records.chosen[smaller].copy(), "forward")

    def _seed(self, start: Mask, direction: str) -> None:
        """Offer the subsets of a stepwise search that keeps the terms in `start`."""
        sizes = self.records.wanted.nonzero()[0]
        sizes = sizes[sizes > np.count_nonzero(start)]
        if len(sizes):
            fits = greedy.search(self.design, start, sizes, direction)
            self.records.offer(sizes, fits.chosen, np.sqrt(fits.rss))
            self.work += fits.work
