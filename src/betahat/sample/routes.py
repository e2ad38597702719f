"""A sample, and the parts of it that models are trained and scored on.

This is where the route is chosen. Moments serve where they are small beside the rows. Where they would
lose digits that matter, merged QR factors take their place. Otherwise solvers work on the rows.
"""

import threading
from collections.abc import Callable, Hashable
from functools import partial
from typing import TypeVar

import numpy as np

from betahat.core.arrays import Indices, Mask, Matrix, Vector, dense, slices
from betahat.core.coded import Coded
from betahat.core.errors import InputError
from betahat.core.lazy import lazy
from betahat.core.moments import Moments, Summary
from betahat.core.qr import clearly_independent
from betahat.sample.design import Design, design_of
from betahat.sample.folds import Cells, ClassCells, Subset
from betahat.sample.gather import gather
from betahat.sample.problem import FEW_COLUMNS, Problem, SummaryProblem
from betahat.sample.row_problem import RowProblem
from betahat.sample.rows import BLOCK_VALUES, Block, Rows

Value = TypeVar("Value")

# Cross-products magnify rounding by the variance inflation, so this leaves ten digits.
MOST_INFLATION = 1e6
MOMENT_BYTES = 2**29
MOST_STREAMED_MOMENT_BYTES = 2**31


class Sample:
    """Rows, and what has been learnt from them, shared by every method and fold.

    `cells` partition the rows. Given them, the moments of the whole come from theirs, in the same pass.
    """

    def __init__(self, rows: Rows, cells: Cells | None = None) -> None:
        self.rows, self.cells = rows, cells
        self._known: dict[Hashable, object] = {}
        self._locks: dict[Hashable, threading.Lock] = {}
        self._whole_cache: dict[Hashable, object] = {}

    @property
    def whole(self) -> "Part":
        """Made anew around one cache, since a reference cycle would keep large arrays alive."""
        return Part(self, None, self._whole_cache)

    def __reduce__(self) -> tuple[object, ...]:
        return Sample, (self.rows, self.cells)

    def shared(self, key: Hashable, compute: Callable[[], Value]) -> Value:
        """Compute something once, however many threads ask."""
        if key not in self._known:
            with self._locks.setdefault(key, threading.Lock()):
                if key not in self._known:
                    self._known[key] = compute()
        return self._known[key]  # type: ignore[return-value]

    def has_moments(self, by_class: bool = False) -> bool:
        rows = self.rows
        count = (self.cells.n_cells if self.cells else 1) * (rows.n_classes if by_class else 1)
        size = 8 * count * rows.n_columns**2
        if rows.in_memory:
            return rows.n_columns < rows.n_rows and size <= MOMENT_BYTES
        if size > MOST_STREAMED_MOMENT_BYTES:
            raise InputError(
                f"The moments of {rows.n_columns:,} columns would take {size / 2**30:,.0f} GB, and the limit "
                "for streamed data is 2 GB. Use fewer columns or folds, or load the data into memory."
            )
        return True

    def suits_screening(self) -> bool:
        """Whether a sparse solution is found sooner on the rows than by forming every cross-product."""
        rows = self.rows
        most = FEW_COLUMNS if rows.is_sparse else 3 * FEW_COLUMNS
        return rows.in_memory and rows.n_columns > max(500, min(most, rows.n_rows / 4))

    def summaries(self, cells: Cells | None, precise: bool, by_class: bool) -> dict[int, Summary]:
        def compute() -> dict[int, Summary]:
            return gather(self.rows, ClassCells(cells, self.rows.n_classes) if by_class else cells, precise)

        return self.shared(("summaries", cells, precise, by_class), compute)

    @property
    def is_summarised(self) -> bool:
        """Whether its moments have been gathered."""
        return ("summaries", self.cells, False, False) in self._known

    def exact_aliases(self, intercept: bool) -> Mask | None:
        """The suspect columns, if the rest are well conditioned and the rows show each to be an alias."""

        def compute() -> Mask | None:
            problem = SummaryProblem(self.whole.summary(), self.rows.n_columns, intercept, True)
            assert problem.gram is not None
            suspects = ~clearly_independent(problem.gram)
            if not (suspects & (problem.diagonal > 0)).any() or problem.factorise(suspects) > MOST_INFLATION:
                return None
            null, scaling = problem.qr.null_space(), problem.scaling
            combinations, centre = null * scaling.multiplier[:, None], scaling.centre
            squares = sum(self.rows.collect(partial(_squares_along, combinations, centre), coded=True))
            vanish = np.sqrt(squares / problem.weight) <= scaling.noise @ np.abs(null)
            return suspects if vanish.all() else None

        return self.shared(("aliases", intercept), compute)

    def prefetch(self, cells: Cells) -> None:
        """Gather for more cells, on all threads, each kind of summary that the whole has needed."""
        for precise in (False, True):
            for by_class in (False, True):
                if ("summaries", self.cells, precise, by_class) in self._known:
                    self.summaries(cells, precise, by_class)

    def deviations(self) -> Vector:
        """The standard deviation of each column, with no further pass over streamed rows."""
        if self.rows.n_classes and ("summaries", self.cells, False, True) in self._known:
            summary = Moments.merge([s for s in self.whole.class_summaries() if isinstance(s, Moments)])
            return np.sqrt(summary.squares()[:-1] / summary.weight)
        return self.whole.problem(True, True, screens=not self.is_summarised).scaling.deviation

    @property
    def design(self) -> Design:
        return self.shared("design", lambda: design_of(self.rows.whole.X))


class Part:
    """Some cells of a sample, or all of it."""

    def __init__(
        self, sample: Sample, subset: Subset | None, cache: dict[Hashable, object] | None = None
    ) -> None:
        self.sample, self.subset, self.rows = sample, subset, sample.rows
        self._cache = {} if cache is None else cache

    def kept(self, key: Hashable, compute: Callable[[], Value]) -> Value:
        """Compute something once for this part, so that the methods fitted to it share the work."""
        if key not in self._cache:
            self._cache[key] = compute()
        return self._cache[key]  # type: ignore[return-value]

    @lazy
    def indices(self) -> Indices:
        if self.subset is None:
            return np.arange(len(self.rows.whole))
        return self.subset.among(self.rows.whole.members(self.subset.cells))

    @lazy
    def weights(self) -> Vector:
        """A weight for every row of the sample: zero for those outside this part."""
        weights = self.rows.whole.row_weights
        return weights if self.subset is None else weights * np.bincount(self.indices, minlength=len(weights))

    @property
    def size(self) -> float:
        """How many observations it has: its total weight if weights are counts, or else its rows."""
        if self.rows.in_memory:
            return float(self.weights.sum() if self.rows.weights_are_counts else len(self.indices))
        summary = self.summary()
        return summary.weight if self.rows.weights_are_counts else summary.n_rows

    def block(self) -> Block:
        """Its rows, copied unless it is the whole."""
        return self.rows.whole if self.subset is None else self.rows.whole.take(self.indices)

    def _of_cells(self, precise: bool, by_class: bool) -> tuple[dict[int, Summary], tuple[int, ...]]:
        cells = self.subset.cells if self.subset else self.sample.cells
        chosen = self.subset.chosen if self.subset else tuple(range(cells.n_cells if cells else 1))
        return self.sample.summaries(cells, precise, by_class), chosen

    def summary(self, precise: bool = False) -> Summary:
        summaries, chosen = self._of_cells(precise, by_class=False)
        parts = [summaries[cell] for cell in chosen if cell in summaries]
        return type(parts[0]).merge(parts)

    def class_summaries(self) -> list[Summary | None]:
        """The moments of each class, or None where it has no row here."""
        (summaries, chosen), n_classes = self._of_cells(False, by_class=True), self.rows.n_classes
        keys = ([cell * n_classes + k for cell in chosen] for k in range(n_classes))
        classes = ([summaries[key] for key in of_class if key in summaries] for of_class in keys)
        return [type(parts[0]).merge(parts) if parts else None for parts in classes]

    def class_weights(self) -> Vector:
        """The total weight of each class."""
        if self.rows.in_memory:
            return np.bincount(self.rows.whole.classes, self.weights, self.rows.n_classes)
        return np.array([summary.weight if summary else 0.0 for summary in self.class_summaries()])

    def problem(self, intercept: bool, standardize: bool, screens: bool = False) -> Problem:
        """The least-squares problem. `screens` says that the solver will need only some of the columns."""
        if self.sample.has_moments() and not (screens and self.sample.suits_screening()):
            return self.kept(
                ("moments", intercept, standardize), lambda: self._from_moments(intercept, standardize)
            )
        self.sample.design.screens |= screens
        return self.row_problem(intercept, standardize)

    def row_problem(self, intercept: bool, standardize: bool) -> RowProblem:
        def compute() -> RowProblem:
            with np.errstate(invalid="ignore", over="ignore"):
                problem = RowProblem(
                    self.sample.design, self.rows.whole.net, self.weights, intercept, standardize
                )
                centres = np.abs(np.append(problem.scaling.centre, problem.y_centre))
                sizes = centres + np.append(problem.scaling.deviation, np.sqrt(problem.variances))
            if self.subset is None:
                self.rows.check_sizes(sizes, np.ones(len(sizes), dtype=bool))
            return problem

        return self.kept(("rows", intercept, standardize), compute)

    def precise_problem(self, intercept: bool, standardize: bool) -> SummaryProblem:
        return SummaryProblem(self.summary(precise=True), self.rows.n_columns, intercept, standardize)

    def _from_moments(self, intercept: bool, standardize: bool) -> SummaryProblem:
        problem = SummaryProblem(self.summary(), self.rows.n_columns, intercept, standardize)
        if problem.factorise() <= MOST_INFLATION:
            return problem
        aliased = self.sample.exact_aliases(intercept)
        if aliased is not None and problem.factorise(aliased) <= MOST_INFLATION:
            return problem
        return self.precise_problem(intercept, standardize)


def _squares_along(combinations: Matrix, centre: Vector, block: Block) -> Vector:
    """The weighted sum of squares of each combination of the centred columns."""
    if not isinstance(X := block.X, Coded):
        return np.asarray(block.row_weights @ ((dense(X) - centre) @ combinations) ** 2)
    near = np.bincount(X.places, centre[X.places], len(centre))  # an indicator's mean costs no digits
    X, rest = X.shifted(near), ((centre - near) @ combinations)[:, None]
    pieces = slices(len(block), BLOCK_VALUES // combinations.shape[1])
    return np.asarray(
        sum((X[rows].combine(combinations.T) - rest) ** 2 @ block.row_weights[rows] for rows in pieces)
    )


def weights_within(subset: Subset | None, block: Block) -> Vector:
    """The weights of a block's rows, with zero for those outside a subset."""
    if subset is None:
        return block.row_weights
    return block.row_weights * np.bincount(subset.among(block.members(subset.cells)), minlength=len(block))
