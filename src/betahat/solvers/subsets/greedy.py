"""Stepwise selection: forward and backward (ESL 3.3.2), and both ways by floating search.

Floating search is that of Pudil, Novovicova and Kittler (1994). Every search gives the same subset for a
size whichever other sizes are asked for.
"""

from collections.abc import Callable, Iterator

import numpy as np

from betahat.core.arrays import ALL, Indices, Mask, Selector, Vector
from betahat.core.errors import check_choice
from betahat.sample.problem import Root
from betahat.solvers.subsets.design import TIE, Subsets, TermColumns, padded
from betahat.solvers.subsets.margins import NO_MARGINS, Margins
from betahat.solvers.subsets.model import Model, refit, spanning_terms


class _Snapshot:
    """What a model was at one moment."""

    def __init__(self, model: Model) -> None:
        self.chosen: Mask = model.chosen.copy()
        self.size, self.rss = model.size, model.rss
        self._coef = None if (coef := model.solution()) is None else coef.copy()

    def solution(self) -> Vector | None:
        return self._coef


def _grow(model: Model) -> bool:
    """Add the best term, unless none is left that spans anything new."""
    while (term := model.best_addition()) >= 0:
        if model.add_if_new(term):
            return True
        if term in model.design.margins.pairs[:, 1]:
            model.add(term)
            return True
    return False


def _forward(model: Model) -> Iterator[Model]:
    yield model
    while _grow(model):
        yield model


def _backward(model: Model) -> Iterator[Model]:
    forced, smallest = model.chosen.copy(), model.size
    model.add_independent()
    yield model
    while model.size > smallest:
        model.drop(model.cheapest_drop(forced)[0])
        yield model


def _floating(model: Model) -> Iterator[_Snapshot]:
    """After each addition, drop terms while that beats the best subset known at the smaller size.

    A size is reported when the search first comes to rest there.
    """
    smallest = reported = model.size
    best = {smallest: _Snapshot(model)}

    def beats_the_best(rss: float, size: int) -> bool:
        return size not in best or rss**0.5 < best[size].rss ** 0.5 * (1 - TIE) - model.design.floor

    yield best[smallest]
    while _grow(model):
        if beats_the_best(model.rss, model.size):
            best[model.size] = _Snapshot(model)
        while model.size > smallest + 1:
            term, rss = model.cheapest_drop(best[smallest].chosen)
            if not beats_the_best(rss, model.size - 1):
                break
            model.drop(term)
            best[model.size] = _Snapshot(model)
            best[model.size].rss = min(rss, model.rss)  # a record falls at every drop, so the search ends
        while reported < model.size:
            reported += 1
            yield best[reported]


# Each starts from a model of the forced terms.
SEARCHES: dict[str, Callable[[Model], Iterator[Model | _Snapshot]]] = {
    "forward": _forward,
    "backward": _backward,
    "both": _floating,
}


def search(design: TermColumns, forced: Mask, sizes: Indices, direction: str) -> Subsets:
    """The fit at each size. Sizes that the search cannot reach are filled with the earliest other terms."""
    terms: Selector = ALL
    columns: Selector = ALL
    searched = design
    if direction == "backward" and len(design.terms) > len(design.response):
        terms = spanning_terms(design, forced)[0]  # the others would be carried along for nothing
        columns, searched = terms[design.terms], design.only(terms)
    model = Model(searched)
    model.add_all(forced[terms])

    chosen = np.zeros((len(sizes), design.n_terms), dtype=bool)
    coef, rss = np.zeros((len(sizes), len(design.terms))), np.zeros(len(sizes))
    rows = {size: row for row, size in enumerate(sizes.tolist())}
    doubtful, largest, fullest = [], -1, forced.copy()
    for step in SEARCHES[direction](model):
        if step.size > largest:
            largest, fullest[terms] = step.size, step.chosen
        if (row := rows.pop(step.size, None)) is not None:
            chosen[row, terms], rss[row] = step.chosen, step.rss
            if (solution := step.solution()) is None:
                doubtful.append(row)
            else:
                coef[row, columns] = solution
        if not rows:
            break
    for size, row in rows.items():
        chosen[row] = padded(fullest, size)
        doubtful.append(row)
    if not doubtful:
        return Subsets(coef, chosen, rss, model.work)
    fresh = refit(design, chosen[doubtful])
    coef[doubtful], rss[doubtful] = fresh.coef, fresh.rss
    return Subsets(coef, chosen, rss, model.work + fresh.work)


def stepwise(
    root: Root, terms: Indices, forced: Mask, sizes: Indices, direction: str, margins: Margins = NO_MARGINS
) -> Subsets:
    """The subsets of the given sizes along a stepwise search: "forward", "backward" or "both".

    `terms` gives the term of each column, and `sizes` count terms, the `forced` ones included. Ties favour
    the earliest term. Backward search starts from the terms that are not aliased with earlier ones. A term
    enters after its `margins` and leaves before them, so those of a forced term must be forced too.
    """
    check_choice("direction", direction, SEARCHES)
    return search(TermColumns.of(root, terms, len(forced), margins), forced, sizes, direction)
