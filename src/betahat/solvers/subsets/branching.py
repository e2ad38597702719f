"""Split a best-subset problem into trees whose inverse Gram matrix exists and holds enough digits.

The dropping tree needs columns that are clearly independent. Where they are aliased, or very nearly so,
branch on a term of the dependency, in or out, with a fresh orthogonal factorisation of each branch: either
way that term is no longer free, and only the free block of the inverse matters. This is the branching of
Beale, Kendall and Mann (1967).
"""

from dataclasses import replace

import numpy as np

from betahat.core.arrays import Mask, column_squares
from betahat.solvers.subsets.design import TIE, Records, TermColumns
from betahat.solvers.subsets.lanes import Tree, search_tree
from betahat.solvers.subsets.model import Model

# Up to these condition numbers of the inverse, its rounding errors and those of its factor stay within the
# tolerance for ties.
FORMED_CONDITION, FACTORED_CONDITION = 1e6, 1e13
SAME_SHADOW = 1e-9
# What the interpreter spends on a branch, and on each of its terms, in operations.
BRANCH_OVERHEAD, TERM_OVERHEAD = 1.5e6, 3e4


def branch_and_bound(design: TermColumns, records: Records, budget: float) -> tuple[bool, float]:
    """Improve the records. Returns whether they were proved optimal within the budget, and the work."""
    margins = design.margins
    needed = margins.completed(np.bincount(design.terms, minlength=design.n_terms) > 0)
    branches, work = [(np.zeros_like(needed), needed)], 0.0
    while branches and work < budget:
        fixed, free = branches.pop()
        n_fixed, n_terms = np.count_nonzero(fixed), np.count_nonzero(fixed | free)
        reachable = slice(n_fixed, n_terms + 1)
        worst = records.length[reachable][records.wanted[reachable]].max(initial=-np.inf)
        if worst < 0:
            continue
        model = Model(design)
        model.add_all(fixed)
        fixed_rank, model.aliased = model.rank, []
        model.add_all(free)
        work += model.work + BRANCH_OVERHEAD + TERM_OVERHEAD * n_terms
        if model.rss**0.5 > worst * (1 + TIE) + records.floor:
            continue
        outcome = _tree_or_culprit(model, fixed, fixed_rank)
        if isinstance(outcome, Tree):
            exhausted, spent = search_tree(outcome, records, budget - work)
            work += spent
            if not exhausted:
                return False, work
        else:
            culprit = np.arange(design.n_terms) == outcome
            inside, left = margins.completed(fixed | culprit), margins.pruned(fixed | free & ~culprit)
            branches += [(inside, free & ~inside), (fixed, free & left)]
    return not branches, work


def _tree_or_culprit(model: Model, fixed: Mask, fixed_rank: int) -> Tree | int:
    """The tree of a model whose fixed terms entered first, or else the free term to branch on."""
    if model.aliased:
        return int(model.design.terms[model.aliased[-1]])
    span = slice(fixed_rank, model.rank)
    owners = model.design.terms[model.members[span]]
    free, starts, widths = np.unique(owners, return_index=True, return_counts=True)
    if model.size > np.count_nonzero(fixed) + len(free):  # a margin without columns has no place in a tree
        return int(np.setdiff1d((model.chosen & ~fixed).nonzero()[0], free)[0])

    # A term is only its span, so its duals may be made orthonormal, which evens out the eigenvalues.
    duals = model.duals[span, span] / np.sqrt(column_squares(model.duals[span, span].T))[:, None]
    for start, width in zip(starts[widths > 1], widths[widths > 1], strict=True):
        duals[start : start + width] = np.linalg.qr(duals[start : start + width].T)[0].T
    inverse = duals @ duals.T
    eigenvalues = np.linalg.eigvalsh(inverse) if len(free) else np.ones(1)
    ceiling = eigenvalues[-1]
    if ceiling > FACTORED_CONDITION * eigenvalues[0]:
        return int(owners[np.abs(np.linalg.eigh(inverse)[1][:, 0]).argmax()])
    duals /= np.sqrt(ceiling)
    factored = bool(ceiling > FORMED_CONDITION * eigenvalues[0])
    inverse, coef = duals if factored else inverse / ceiling, duals @ model.vectors[-1, span]
    return Tree(
        fixed.nonzero()[0], free, widths, inverse, factored, coef, model.rss, model.design.margins.pairs
    )


def without_redundancy(design: TermColumns) -> TermColumns:
    """The design without constant columns and copies of one-column terms. Terms keep their numbers.

    Each of those would double the branches, yet a subset does as well with any other term in its place.
    Margins and the terms that need them are not so alike, and are never taken for copies.
    """
    lengths = np.sqrt(column_squares(design.columns.T))
    kept = lengths > design.noise
    widths = np.bincount(design.terms[kept], minlength=design.n_terms)
    plain = np.bincount(design.margins.pairs.ravel(), minlength=design.n_terms) == 0
    single = (kept & (plain & (widths == 1))[design.terms]).nonzero()[0]

    # Copies have the same shadow on any direction, so only columns in a run of equal shadows are compared.
    direction = np.cos(np.arange(len(design.response)))
    shadows = np.abs(design.columns @ direction)[single] / lengths[single]
    order = shadows.argsort()
    runs = (np.diff(shadows[order], prepend=0.0) > SAME_SHADOW).cumsum()
    for run in (np.bincount(runs) > 1).nonzero()[0]:
        suspects = np.sort(single[order[runs == run]])
        while len(suspects) > 1:
            units = design.columns[suspects] / lengths[suspects, None]
            errors = design.noise[suspects] / lengths[suspects]
            copies = (
                np.linalg.norm(units - np.outer(units @ units[0], units[0]), axis=1) <= errors + errors[0]
            )
            kept[suspects[1:][copies[1:]]] = False
            suspects = suspects[1:][~copies[1:]]
    if kept.all():
        return design
    return replace(design, columns=design.columns[kept], noise=design.noise[kept], terms=design.terms[kept])
