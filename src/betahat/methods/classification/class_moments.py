"""What the discriminants share of a training set, and their notes on its singular covariances."""

from collections.abc import Callable, Sequence

import numpy as np

from betahat.core.arrays import Matrix, Vector, dense, ratio
from betahat.core.errors import InputError, counted, listing
from betahat.data.table import level_name
from betahat.sample.routes import Part, weights_within
from betahat.sample.rows import Block
from betahat.solvers.discriminant.flats import REGULAR, Flats
from betahat.solvers.discriminant.pooled import FLOOR, Pooled, pool
from betahat.solvers.discriminant.scatter import ClassScatter
from betahat.solvers.discriminant.shapes import Shape

MOST_FILLED_BYTES = 2**30
REMEDY = "RDA, with alpha and gamma below 1, regularises the covariances instead."


def class_scatter(part: Part) -> ClassScatter:
    """The class moments of a training set, shared by the methods that are fitted to it."""

    def compute() -> ClassScatter:
        rows = part.rows
        if part.sample.has_moments(by_class=True):
            return ClassScatter.of_moments(part.class_summaries(), rows.n_columns)
        if rows.is_sparse and 8 * rows.n_rows * rows.n_columns > MOST_FILLED_BYTES:
            raise InputError(
                f"This method would have to fill in a sparse matrix of {rows.n_rows:,} rows and "
                f"{rows.n_columns:,} columns. Use fewer columns, or PenalizedLogistic."
            )
        block = part.block()
        with np.errstate(invalid="ignore", over="ignore"):
            classes = ClassScatter.of_rows(dense(block.X), block.classes, block.row_weights, rows.n_classes)
            variances = sum(each.diagonal() for each in classes.scatters) / classes.weights.sum()
            sizes = np.abs(classes.centre) + np.abs(classes.means).max(axis=0) + np.sqrt(variances)
        if part.subset is None:
            rows.check_sizes(sizes, np.ones(len(sizes), dtype=bool))
        return classes

    return part.kept("class scatter", compute)


def pooled_space(part: Part, standardize: bool = True) -> Pooled:
    return part.kept(("pooled", standardize), lambda: pool(class_scatter(part), standardize))


def class_flats(part: Part) -> Flats:
    return part.kept("flats", lambda: Flats.of(class_scatter(part), pooled_space(part)))


def filled_shapes(part: Part) -> list[Shape]:
    """The classes as QDA takes them."""
    on_flats = part.sample.shared(("on flats", part.subset), lambda: weights_on_flats([part])[0])
    weights = class_scatter(part).weights
    return class_flats(part).filled(ratio(on_flats, weights.sum() - weights))


def weights_on_flats(parts: list[Part]) -> Matrix:
    """For each training set, in one pass; or in none, if no class is in doubt."""
    asked = [(class_flats(part), part.subset) for part in parts]
    if not any(flats.in_doubt for flats, _ in asked):
        return np.zeros((len(parts), parts[0].rows.n_classes))

    def of_block(block: Block) -> Matrix:
        return np.array([f.weight_on(block.X, block.classes, weights_within(s, block)) for f, s in asked])

    return np.asarray(parts[0].rows.total(of_block))


def note_aliases(part: Part, note: Callable[[str], None]) -> None:
    pooled = pooled_space(part)
    varies = pooled.multiplier > 0
    if pooled.rank < varies.sum():
        columns = _columns(part, varies * (1 - (pooled.axes**2).sum(axis=1)))
        note(
            f"In these rows the {columns} are aliased: the rank is {pooled.rank:,}, not {varies.sum():,}. "
            "The directions in which no row varies are left out. Drop the redundant columns, or use RDA."
        )


def _columns(part: Part, loadings: Vector) -> str:
    """The columns that take part in some directions, given the sums of squares of their loadings."""
    names = [repr(part.rows.layout.names[j]) for j in (loadings > 1e-8 * loadings.max()).nonzero()[0]]
    return f"column{'s' * (len(names) > 1)} {listing(names)}"


def note_singular_pool(part: Part, note: Callable[[str], None]) -> None:
    note_aliases(part, note)
    pooled = pooled_space(part)
    if pooled.separates.any():
        columns = _columns(part, (pooled.axes[:, pooled.separates] ** 2).sum(axis=1))
        note(
            f"The pooled covariance is singular: in {counted(int(pooled.separates.sum()), 'direction')}, "
            f"made of the {columns}, the classes differ but every class is constant. The variance there is "
            f"taken as {FLOOR:g} of the total, so the classes are told apart with near certainty. {REMEDY}"
        )


def note_singular_classes(classes: Sequence[object], part: Part, note: Callable[[str], None]) -> None:
    pooled, flats = pooled_space(part), class_flats(part)
    sphered, causes = pooled.axes * pooled.sphering() * ~pooled.separates, []
    for level, count, shape in zip(classes, class_scatter(part).counts, flats.shapes, strict=True):
        axes = shape.axes[:, shape.variances >= REGULAR]
        n_flat = round(np.count_nonzero(~pooled.separates) - (axes[~pooled.separates] ** 2).sum())
        if count and n_flat:
            flat = sphered - (sphered @ axes) @ axes.T
            causes.append(
                f"class {level_name(level)!r} ({counted(count, 'row')}) has next to no variance in "
                f"{counted(n_flat, 'direction')}, made of the {_columns(part, (flat**2).sum(axis=1))}"
            )
    if causes:
        more = f"; and likewise {len(causes) - 3:,} more" if len(causes) > 3 else ""
        note(
            f"Singular covariance: {'; '.join(causes[:3])}{more}. There such a class gets a tiny variance if "
            "it has rows enough and no other rows share its values, and otherwise up to the pooled variance. "
            f"{REMEDY}"
        )
