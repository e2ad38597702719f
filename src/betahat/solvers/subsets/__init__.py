"""Subset selection (ESL 3.3): the best subset of each size, and stepwise searches."""

from betahat.solvers.subsets.best import DEFAULT_BUDGET, best_subsets
from betahat.solvers.subsets.design import Subsets
from betahat.solvers.subsets.greedy import stepwise
from betahat.solvers.subsets.margins import Margins

__all__ = ["DEFAULT_BUDGET", "Margins", "Subsets", "best_subsets", "stepwise"]
