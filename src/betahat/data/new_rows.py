"""Encoding rows that a model has not seen, by the schema that it was fitted with."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from scipy import sparse

from betahat.core.arrays import Matrix, slices
from betahat.core.errors import InputError, bad_value, listing
from betahat.core.rows import BLOCK_VALUES, Block
from betahat.core.threads import parallel_map
from betahat.data.arrays import response_columns, to_matrix
from betahat.data.encoder import Encoder
from betahat.data.schema import Schema, Selection, check_finite
from betahat.data.sources import FrameSource, Source, source_of
from betahat.data.table import WEIGHTS, Table, Times, is_text

Result = TypeVar("Result")


def map_rows(encoder: Encoder, X: Any, function: Callable[[Any], Matrix], owner: str) -> Matrix:
    """Apply a function to the encoded rows. A table's incomplete rows give NaN; an array's are refused."""
    source = source_of(X)
    if source is None and encoder.is_plain:
        X = _matrix_for(encoder, X, owner)
        length = max(256, BLOCK_VALUES * X.shape[0] // max(X.size, 1))

        def apply(rows: slice) -> Matrix:
            _refuse_bad_values(piece := X[rows], range(rows.start, rows.stop), encoder)
            return function(piece)

        return _joined(parallel_map(apply, slices(X.shape[0], length)))
    named = source is not None and source.by_name and encoder.by_name
    source, encoder = _matched(encoder, X, source, owner)

    def apply_to_table(table: Table) -> Matrix:
        if named:
            _check_times(encoder, table)
        complete = table.complete
        kept = table if complete is None else table.take(complete)

        def apply(rows: slice) -> Matrix:
            piece = kept.take(rows)
            _refuse_bad_values(encoded := encoder.encode(piece), piece.labels, encoder)
            return function(encoded)

        length = max(256, BLOCK_VALUES // (encoder.n_columns + 1))
        nothing = [function(np.zeros((1, encoder.n_columns)))[:0]] if not len(kept) else []
        values = _joined(nothing or parallel_map(apply, slices(len(kept), length)))
        if complete is None:
            return values
        result = np.full((len(table), *values.shape[1:]), np.nan)
        result[complete] = values
        return result

    return _joined(source.each(encoder.inputs or source.columns[:1], apply_to_table))


def labelled_block(
    schema: Schema, X: Any, y: Any, weights: Any, owner: str, needs_response: bool = True
) -> Block:
    """Complete rows with their responses, all in memory."""
    blocks = labelled_blocks(schema, X, y, weights, owner, lambda block, _: block, needs_response)
    if len(blocks) == 1:
        return blocks[0]
    joined = [
        _joined([getattr(block, name) for block in blocks]) for name in ("X", "y", "row_weights", "labels")
    ]
    return Block(joined[0], joined[1], None if blocks[0].weights is None else joined[2], labels=joined[3])


def labelled_blocks(
    schema: Schema,
    X: Any,
    y: Any,
    weights: Any,
    owner: str,
    function: Callable[[Block, int], Result],
    needs_response: bool = True,
) -> list[Result]:
    """A function of each chunk's complete rows, with their responses, and of how many were incomplete."""
    source = source_of(X)
    named = source is not None and source.by_name and schema.encoder.by_name
    if source is None and schema.encoder.is_plain:
        X = _matrix_for(schema.encoder, X, owner)
        _refuse_bad_values(X, range(X.shape[0]), schema.encoder)
        source, encoder = FrameSource(pd.DataFrame(index=range(X.shape[0]))), Encoder(())
        matrix = X
    else:
        (source, encoder), matrix = _matched(schema.encoder, X, source, owner), None
    responses = schema.responses
    if not needs_response and not set(schema.response_inputs) <= set(source.columns):
        y, responses = None, ()
    if y is not None and not isinstance(y, str):
        beside = response_columns(y, several=True)
        if len(beside) != len(responses):
            raise InputError(f"y has {len(beside)} columns, and the model was fitted to {len(responses)}.")
        for key, values in beside.items():
            source.attach(key, values)
        responses = tuple(
            replace(r, text=key, is_column=True) for r, key in zip(responses, beside, strict=True)
        )
    elif responses and responses[0].text.startswith("\0"):
        if y is None and responses[0].text[1:] not in source.columns:
            raise InputError("The model was fitted to a response passed as values. Pass y here too.")
        responses = (replace(responses[0], text=y or responses[0].text[1:]),)
    if weights is not None and not isinstance(weights, str):
        source.attach(WEIGHTS, weights)
        weights = WEIGHTS
    schema = Schema(
        encoder, responses, weights or (schema.weights if schema.weights in source.columns else None)
    )
    names = dict.fromkeys([*encoder.inputs, *schema.response_inputs, *filter(None, [schema.weights])])
    selection = Selection(tuple(names), schema.weights, drops_incomplete=True)

    def apply(table: Table) -> Result:
        if named:
            _check_times(encoder, table)
        kept = selection.clean(table)
        if matrix is not None:
            return function(schema.block(kept, matrix[kept.labels.to_numpy()], None), table.n_incomplete)
        _refuse_bad_values(encoded := encoder.encode(kept), kept.labels, encoder)
        return function(schema.block(kept, encoded, None), table.n_incomplete)

    return source.each(selection.names, apply)


def row_labels(X: Any) -> Any:
    """The index for a table of results, one row for each of X."""
    return X.index if isinstance(X, pd.DataFrame) else None


def _joined(parts: list[Matrix]) -> Matrix:
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def _check_times(encoder: Encoder, table: Table) -> None:
    """A number in place of a time could count anything: a spreadsheet's days, say, or seconds."""
    for name in encoder.inputs:
        column, was_time = table.columns[name], name in encoder.times
        if isinstance(column, Times) != was_time and not is_text(column) and not np.isnan(column).all():
            then, now = ("times", "numbers") if was_time else ("numbers", "times")
            raise InputError(f"Column {name!r} held {then} in training, and here it holds {now}. Convert it.")


def _check_width(encoder: Encoder, width: int, owner: str) -> None:
    if width != len(encoder.inputs):
        raise InputError(
            f"X has {width} features, but {owner} is expecting {len(encoder.inputs)} features as input."
        )


def _matrix_for(encoder: Encoder, X: Any, owner: str) -> Any:
    X = to_matrix(X)
    _check_width(encoder, X.shape[1], owner)
    return X


def _as_frame(encoder: Encoder, X: Any, owner: str) -> Any:
    X = to_matrix(X) if encoder.is_plain else np.atleast_2d(np.asarray(X, dtype=object))
    if not encoder.is_plain and X.shape[1] != len(encoder.inputs):
        raise InputError(f"This model takes a table with the columns {listing(encoder.inputs)}.")
    _check_width(encoder, X.shape[1], owner)
    return pd.DataFrame(X, columns=encoder.inputs)


def _matched(encoder: Encoder, X: Any, source: Source | None, owner: str) -> tuple[Source, Encoder]:
    """Columns go by name where both sides have names, and otherwise by position."""
    source = source or FrameSource(_as_frame(encoder, X, owner))
    if encoder.by_name and source.by_name:
        return source, encoder
    if not encoder.is_plain:
        raise InputError(f"This model takes a table with the columns {listing(encoder.inputs)}.")
    _check_width(encoder, len(source.columns), owner)
    return source, Encoder(tuple(source.columns))


def _refuse_bad_values(X: Any, labels: Any, encoder: Encoder) -> None:
    if not sparse.issparse(X):
        check_finite(X, labels, encoder.names)
    elif not np.isfinite(X.data).all():
        entries = X.tocoo()
        at = np.isfinite(entries.data).argmin()
        raise bad_value(
            f"Column {encoder.names[entries.col[at]]!r}", entries.data[at], labels[entries.row[at]]
        )
