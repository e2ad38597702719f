"""The plots of a model that need rows, which the user passes as `fit` takes them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from betahat.core.arrays import Matrix, Vector, dense, ratio, slices
from betahat.core.errors import InputError, unknown
from betahat.data.encoding.encoder import Encoder
from betahat.data.new_rows import labelled_block
from betahat.data.sources.source import source_of
from betahat.data.table import level_name
from betahat.report import plots
from betahat.sample.routes import Sample
from betahat.sample.rows import BLOCK_VALUES, Block, MemoryRows

Data: TypeAlias = tuple[Any, ...]  # X, y and weights, or nothing

GRID_SIDE = 200


def _block(model: Any, data: Data, needs_response: bool = True, encoder: Encoder | None = None) -> Block:
    """Any complete rows, whether or not the model has seen them."""
    (X, y, weights), schema = data, model.schema
    schema = schema if encoder is None else replace(schema, encoder=encoder)
    block = labelled_block(schema, X, y, weights, model.method.name, needs_response)
    if not len(block):
        raise InputError("There is no complete row to plot.")
    return block


def _class_names(model: Any) -> list[str]:
    return [level_name(level) for level in model.schema.classes]


def deviations(model: Any, data: Data) -> Vector:
    """Of each encoded column."""
    block = _block(model, data, needs_response=False)
    return Sample(MemoryRows(model.schema.encoder, block)).deviations()


def places(chosen: Any, names: Sequence[str]) -> list[int]:
    """Where some columns are, given their names or positions."""
    found = []
    for column in chosen if np.iterable(chosen) and not isinstance(chosen, str) else [chosen]:
        if column not in names and not (isinstance(column, int | np.integer) and 0 <= column < len(names)):
            raise unknown("column", column, names)
        found.append(names.index(column) if column in names else int(column))
    return found


def _pair(chosen: Any, names: Sequence[str], merits: Vector) -> list[int]:
    """The two columns that were asked for, or else the two of most merit."""
    if len(names) < 2:
        raise InputError(f"This plot needs two numeric columns, and the model has {len(names)}.")
    pair = (
        sorted(np.argsort(-merits, kind="stable")[:2].tolist()) if chosen is None else places(chosen, names)
    )
    if len(pair) != 2 or pair[0] == pair[1]:
        raise InputError(f"columns must be two different columns, not {chosen!r}.")
    return pair


def residuals_of(model: Any, block: Block, response: int = 0) -> Any:
    fitted = model.chosen.predict(block.X)[:, response]
    return pd.DataFrame({"fitted": fitted, "residual": block.y[:, response] - fitted}, index=block.labels)


def standardized(table: Any) -> Any:
    """Residuals over their root mean square, for a model that has no leverages to do better with."""
    residual = table["residual"].to_numpy()
    return table.assign(standardized=ratio(residual, np.sqrt(np.mean(residual**2))))


def diagnosis(draw: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    def plot(model: Any, data: Data, ax: Any, *, response: Any = None) -> Any:
        if hasattr(model, "diagnostics") and model.statistics.basis is not None:
            return draw(
                model.diagnostics(*data, **({} if bool(model.schema.classes) else {"response": response})), ax
            )
        place = model.response_place(response) if hasattr(model, "response_place") else 0
        return draw(standardized(residuals_of(model, _block(model, data), place)), ax)

    return plot


def contours(model: Any, data: Data, ax: Any, *, columns: Any = None) -> Any:
    """The other coefficients stay as fitted. The penalty is a sum over columns, so the two still touch."""
    block, encoder, shape = model.training_block(*data), model.schema.encoder, model.constraint
    assert shape is not None
    scaling = model.method.problem(Sample(MemoryRows(encoder, block)).whole).scaling
    pair = _pair(columns, model.columns, np.abs(model.coef) * scaling.deviation)
    X = (dense(block.X[:, pair]) - scaling.centre[pair]) * scaling.multiplier[pair]
    weighted, names = X.T * block.row_weights, [model.columns[j] for j in pair]
    gram = weighted @ X
    if np.linalg.det(gram) <= 1e-12 * gram.diagonal().prod():
        raise InputError(f"{names[0]!r} and {names[1]!r} are constant or collinear. Choose other columns.")
    solution = model.coef[pair] / scaling.multiplier[pair]
    centre = solution + np.linalg.solve(gram, weighted @ residuals_of(model, block)["residual"].to_numpy())
    quantity = "Standardised coefficient" if model.method.standardize else "Coefficient"
    return plots.contours(gram, centre, solution, names, shape[0], shape[1], quantity, ax)


def coordinates(model: Any, data: Data, ax: Any, *, components: Any = None) -> Any:
    block, count = _block(model, data), model.n_components
    chosen = np.arange(1, min(count, 2) + 1) if components is None else np.atleast_1d(components)
    if len(chosen) not in (1, 2) or not all(each in range(1, count + 1) for each in chosen.tolist()):
        raise InputError(f"components must be one or two numbers from 1 to {count}, not {components!r}.")
    chosen, shares = chosen.astype(np.intp) - 1, model.explained_variance_ratio
    titles = [f"Coordinate {j + 1} ({shares[j]:.0%} of between-class variance)" for j in chosen]
    scores = model.space.coordinates(block.X, count)[:, chosen]
    return plots.coordinates(scores, block.classes, _class_names(model), titles, ax)


def _separation(X: Matrix, block: Block) -> Vector:
    """The share of each column's variance that lies between the classes."""
    groups = pd.DataFrame(X - X.mean(axis=0)).groupby(block.classes)
    return ratio(groups.size().to_numpy() @ groups.mean().to_numpy() ** 2 / len(X), X.var(axis=0))


def boundary(model: Any, data: Data, ax: Any, *, columns: Any = None) -> Any:
    """In the plane of two inputs, so that a formula's squares and products bend it."""
    encoder, chosen = model.schema.encoder, model.chosen
    factors = list(dict.fromkeys(name for v in encoder.variables if v.levels for name in v.factor.inputs))
    names = [name for name in encoder.inputs if name not in factors]
    block = _block(model, data, encoder=Encoder(tuple(names), by_name=encoder.by_name, means=encoder.means))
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

    def score(encoded: Any) -> Matrix:
        logs = chosen.predict(encoded)[:, 0]
        logs[np.arange(len(logs)), chosen.likeliest(encoded)] += 1e-9  # so that ties go as in `predict`
        return np.asarray(logs)

    def scores_at(span: slice) -> Matrix:
        rows = np.tile(centre, (span.stop - span.start, 1))
        rows[:, pair] = plane[span]
        table = rows if encoder.is_plain else pd.DataFrame(rows, columns=names).assign(**commonest)
        return np.asarray(model.map_rows(table, score))

    scores = np.concatenate([scores_at(span) for span in slices(len(plane), BLOCK_VALUES // len(names))])
    caveat = "the regions hold the other columns at typical values" * (len(encoder.inputs) > 2)
    return plots.boundary(
        (x, y), scores.reshape(GRID_SIDE, GRID_SIDE, -1), X[:, pair], block.classes,
        _class_names(model), [names[j] for j in pair], caveat, ax,
    )  # fmt: skip


def of_probabilities(draw: Callable[[Sequence[Matrix], Sequence[str], Any], Any]) -> Callable[..., Any]:
    def plot(model: Any, data: Data, ax: Any) -> Any:
        block, tallies = _block(model, data), []
        for k, logs in enumerate(model.chosen.predict(block.X)[:, 0].T):
            bins, values = np.unique(logs, return_inverse=True)[1], (block.classes == k, 1.0, np.exp(logs))
            tallies.append(np.array([np.bincount(bins, block.row_weights * value) for value in values]))
        return draw(tallies, _class_names(model), ax)

    return plot
