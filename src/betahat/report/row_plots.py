"""The plots of a model that need rows, which the user passes as `fit` takes them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np
import pandas as pd

from betahat.core.arrays import Matrix, Predictors, Vector, dense, ratio, slices
from betahat.core.errors import InputError, unknown
from betahat.core.threads import use_threads
from betahat.data.encoding.encoder import Encoder
from betahat.data.new_rows import labelled_block
from betahat.data.sources.source import source_of
from betahat.data.table import Given
from betahat.methods.classification.discriminants import LDAFit
from betahat.methods.fit import Fit
from betahat.methods.inferential import InferenceFit
from betahat.methods.regression.base import LinearFit
from betahat.methods.regression.ols_fit import LeastSquaresFit
from betahat.report.blocks import largest
from betahat.report.plots import classes, estimates
from betahat.report.plots.style import Axes
from betahat.sample.routes import Sample
from betahat.sample.rows import BLOCK_VALUES, Block, MemoryRows
from betahat.studies.diagnostics import residuals, standardized

Data: TypeAlias = tuple[Given, ...]  # X, y and weights, or nothing

GRID_SIDE = 200


def _block(fit: Fit, data: Data, needs_response: bool = True, encoder: Encoder | None = None) -> Block:
    """Any complete rows, whether or not the model has seen them."""
    (X, y, weights), schema = data, fit.schema
    schema = schema if encoder is None else replace(schema, encoder=encoder)
    block = labelled_block(schema, X, y, weights, fit.method.name, needs_response)
    if not len(block):
        raise InputError("There is no complete row to plot.")
    return block


def encoded(fit: Fit, data: Data) -> Predictors:
    return _block(fit, data, needs_response=False).X


def deviations(fit: Fit, data: Data) -> Vector:
    """Of each encoded column."""
    block = _block(fit, data, needs_response=False)
    return Sample(MemoryRows(fit.schema.encoder, block)).deviations()


def places(chosen: Given, names: Sequence[str]) -> list[int]:
    """Where some columns are, given their names or positions."""
    found = []
    for column in chosen if np.iterable(chosen) and not isinstance(chosen, str) else [chosen]:
        if column not in names and not (isinstance(column, int | np.integer) and 0 <= column < len(names)):
            raise unknown("column", column, names)
        found.append(names.index(column) if column in names else int(column))
    return found


def _pair(chosen: Given, names: Sequence[str], merits: Vector) -> list[int]:
    """The two columns that were asked for, or else the two of most merit."""
    if len(names) < 2:
        raise InputError(f"This plot needs two numeric columns, and the model has {len(names)}.")
    pair = sorted(largest(merits, 2).tolist()) if chosen is None else places(chosen, names)
    if len(pair) != 2 or pair[0] == pair[1]:
        raise InputError(f"columns must be two different columns, not {chosen!r}.")
    return pair


def diagnosis(draw: Callable[[pd.DataFrame, Axes | None], Axes]) -> Callable[..., Axes]:
    def plot(fit: Fit, data: Data, ax: Axes | None, *, response: Given = None) -> Axes:
        place = fit.response_place(response) if isinstance(fit, LeastSquaresFit) else 0
        if isinstance(fit, InferenceFit) and fit.statistics.basis is not None:
            with use_threads(fit.method.n_jobs):
                table = fit.diagnose(fit.training_block(*data), place)
        else:
            table = standardized(residuals(fit, _block(fit, data), place))
        return draw(table, ax)

    return plot


def contours(fit: LinearFit, data: Data, ax: Axes | None, *, columns: Given = None) -> Axes:
    """The other coefficients stay as fitted. The penalty is a sum over columns, so the two still touch."""
    block, encoder, shape = fit.training_block(*data), fit.schema.encoder, fit.constraint
    assert shape is not None
    scaling = fit.method.problem(Sample(MemoryRows(encoder, block)).whole).scaling
    pair = _pair(columns, fit.columns, np.abs(fit.coef) * scaling.deviation)
    X = (dense(block.X[:, pair]) - scaling.centre[pair]) * scaling.multiplier[pair]
    weighted, names = X.T * block.row_weights, [fit.columns[j] for j in pair]
    gram = weighted @ X
    if np.linalg.det(gram) <= 1e-12 * gram.diagonal().prod():
        raise InputError(f"{names[0]!r} and {names[1]!r} are constant or collinear. Choose other columns.")
    solution = fit.coef[pair] / scaling.multiplier[pair]
    centre = solution + np.linalg.solve(gram, weighted @ residuals(fit, block)["residual"].to_numpy())
    quantity = "Standardised coefficient" if getattr(fit.method, "standardize", True) else "Coefficient"
    return estimates.contours(gram, centre, solution, names, shape[0], shape[1], quantity, ax)


def coordinates(fit: LDAFit, data: Data, ax: Axes | None, *, components: Given = None) -> Axes:
    block, count = _block(fit, data), fit.n_components
    chosen = np.arange(1, min(count, 2) + 1) if components is None else np.atleast_1d(components)
    if len(chosen) not in (1, 2) or not all(each in range(1, count + 1) for each in chosen.tolist()):
        raise InputError(f"components must be one or two numbers from 1 to {count}, not {components!r}.")
    chosen, shares = chosen.astype(np.intp) - 1, fit.explained_variance_ratio
    titles = [f"Coordinate {j + 1} ({shares[j]:.0%} of between-class variance)" for j in chosen]
    scores = fit.space.coordinates(block.X, count)[:, chosen]
    return classes.coordinates(scores, block.classes, fit.schema.sorted_class_names, titles, ax)


def _separation(X: Matrix, block: Block) -> Vector:
    """The share of each column's variance that lies between the classes."""
    groups = pd.DataFrame(X - X.mean(axis=0)).groupby(block.classes)
    return ratio(groups.size().to_numpy() @ groups.mean().to_numpy() ** 2 / len(X), X.var(axis=0))


def boundary(fit: Fit, data: Data, ax: Axes | None, *, columns: Given = None) -> Axes:
    """In the plane of two inputs, so that a formula's squares and products bend it."""
    encoder, chosen = fit.schema.encoder, fit.chosen
    factors = list(dict.fromkeys(name for v in encoder.variables if v.levels for name in v.factor.inputs))
    names = [name for name in encoder.inputs if name not in factors]
    block = _block(fit, data, encoder=Encoder(tuple(names), by_name=encoder.by_name, means=encoder.means))
    X = dense(block.X).astype(np.float64)
    pair, centre = _pair(columns, names, _separation(X, block)), np.average(X, axis=0, weights=block.weights)
    source = source_of(data[0])
    first = source.head(factors).columns if source and factors else {}
    commonest = {name: pd.Series(column).mode()[0] for name, column in first.items()}
    low, high = X[:, pair].min(axis=0), X[:, pair].max(axis=0)
    # An expression such as a logarithm or a spline may be undefined beyond the rows.
    margin = np.where(high > low, 0.04 * (high - low) * encoder.is_plain, 0.5)
    x, y = np.linspace(low - margin, high + margin, GRID_SIDE).T
    plane = np.stack(np.meshgrid(x, y), axis=-1).reshape(-1, 2)

    def score(encoded: Predictors) -> Matrix:
        logs = chosen.predict(encoded)[:, 0]
        logs[np.arange(len(logs)), chosen.likeliest(encoded)] += 1e-9  # so that ties go as in `predict`
        return np.asarray(logs)

    def scores_at(span: slice) -> Matrix:
        rows = np.tile(centre, (span.stop - span.start, 1))
        rows[:, pair] = plane[span]
        table = rows if encoder.is_plain else pd.DataFrame(rows, columns=names).assign(**commonest)
        return np.asarray(fit.map_rows(table, score))

    scores = np.concatenate([scores_at(span) for span in slices(len(plane), BLOCK_VALUES // len(names))])
    caveat = "the regions hold the other columns at typical values" * (len(encoder.inputs) > 2)
    return classes.boundary(
        (x, y), scores.reshape(GRID_SIDE, GRID_SIDE, -1), X[:, pair], block.classes,
        fit.schema.sorted_class_names, [names[j] for j in pair], caveat, ax,
    )  # fmt: skip


def of_probabilities(
    draw: Callable[[Sequence[Matrix], Sequence[str], Axes | None], Axes],
) -> Callable[..., Axes]:
    def plot(fit: Fit, data: Data, ax: Axes | None) -> Axes:
        block, tallies = _block(fit, data), []
        for k, logs in enumerate(fit.predicted(block)[:, 0].T):
            bins, values = np.unique(logs, return_inverse=True)[1], (block.classes == k, 1.0, np.exp(logs))
            tallies.append(np.array([np.bincount(bins, block.row_weights * value) for value in values]))
        return draw(tallies, fit.schema.sorted_class_names, ax)

    return plot
