"""Encoding rows that a model has not seen, by the schema that it was fitted with."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from scipy import sparse

from betahat.core.arrays import Matrix, dense, slices
from betahat.core.errors import InputError, NewRowsWarning, bad_value, listing, warn
from betahat.core.threads import parallel_map
from betahat.data.encoding.encoder import Encoder
from betahat.data.encoding.filling import Novelties
from betahat.data.encoding.schema import Schema, Selection, check_finite
from betahat.data.encoding.variables import Variable
from betahat.data.pairing import by_name, check_rows
from betahat.data.responses import check_same_response, named_responses
from betahat.data.sources.arrays import response_columns, to_matrix
from betahat.data.sources.holdout import ClusterScan, is_scan
from betahat.data.sources.source import FrameSource, Source, source_of
from betahat.data.table import WEIGHTS, Table, Times, Truths, folded, is_text
from betahat.sample.rows import BLOCK_VALUES, Block

Result = TypeVar("Result")


def map_rows(schema: Schema, X: Any, function: Callable[[Any], Matrix], owner: str) -> Matrix:
    """Apply a function to the encoded rows.

    Unless the model fills them, a table's incomplete rows give NaN, and an array's are refused.
    """
    encoder, source = schema.encoder, _source_for(schema, X)
    if (
        source is None
        and encoder.is_plain
        and not _needs_filling(encoder, X := _matrix_for(encoder, X, owner))
    ):
        length = max(256, BLOCK_VALUES * X.shape[0] // max(X.size, 1))

        def apply(rows: slice) -> Matrix:
            _refuse_bad_values(piece := X[rows], range(rows.start, rows.stop), encoder)
            return function(piece)

        return _joined(parallel_map(apply, slices(X.shape[0], length)))
    source, names = _matched(encoder, X, source, owner)

    def apply_to_table(given: Table) -> tuple[Matrix, Novelties]:
        table = conformed(encoder, given, names)
        gaps = None if encoder.fills else table.gaps_in(encoder.inputs)
        novelties = encoder.novelties(table)[0] if encoder.fills else Novelties()
        kept = table if gaps is None else table.take(~gaps)

        def apply(rows: slice) -> Matrix:
            piece = kept.take(rows)
            _refuse_bad_values(encoded := encoder.encode(piece), piece.labels, encoder)
            return function(encoded)

        length = max(256, BLOCK_VALUES // (encoder.n_columns + 1))
        nothing = [function(np.zeros((1, encoder.n_columns)))[:0]] if not len(kept) else []
        values = _joined(nothing or parallel_map(apply, slices(len(kept), length)))
        if gaps is None:
            return values, novelties
        result = np.full((len(table), *values.shape[1:]), np.nan)
        result[~gaps] = values
        return result, novelties

    values, novelties = zip(*source.in_order(names or source.columns[:1], apply_to_table), strict=True)
    for notice in sum(novelties, Novelties()).notices(fills=True):
        warn(notice, NewRowsWarning)
    return _joined(list(values))


def labelled_block(
    schema: Schema, X: Any, y: Any, weights: Any, owner: str, needs_response: bool = True
) -> Block:
    """Complete rows with their responses, all in memory."""
    blocks: list[Block] = labelled_blocks(
        schema, X, y, weights, owner, lambda block, *_: block, needs_response
    )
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
    function: Callable[[Block, int, Novelties], Result],
    needs_response: bool = True,
) -> list[Result]:
    """A function of each chunk's usable rows, with their responses, and of what was dropped or filled."""
    check_rows(X=X, y=y, sample_weight=weights)
    encoder, source, matrix, inputs = schema.encoder, _source_for(schema, X), None, list[str]()
    if (
        source is None
        and encoder.is_plain
        and not _needs_filling(encoder, X := _matrix_for(encoder, X, owner))
    ):
        _refuse_bad_values(X, range(X.shape[0]), encoder)
        source, encoder, matrix = FrameSource(pd.DataFrame(index=range(X.shape[0]))), Encoder(()), X
    else:
        source, inputs = _matched(encoder, X, source, owner)
    has_response = needs_response or set(schema.response_inputs) <= set(source.columns)
    responses = _responses(schema, source, y) if has_response else ()
    if weights is not None and not isinstance(weights, str):
        source.attach(WEIGHTS, weights)
        weights = WEIGHTS
    schema = Schema(
        encoder, responses, weights or (schema.weights if schema.weights in source.columns else None)
    )
    essential = (*schema.response_inputs, *filter(None, [schema.weights]))
    selection = Selection(
        (*inputs, *essential), schema.weights, "fill" if encoder.fills else "drop", essential
    )

    def apply(given: Table) -> Result:
        table = conformed(encoder, given, inputs)
        kept, n_dropped = selection.clean(table), selection.dropped(table).n_rows
        if matrix is not None:
            return function(schema.block(kept, matrix[kept.labels.to_numpy()], None), n_dropped, Novelties())
        _refuse_bad_values(encoded := encoder.encode(kept), kept.labels, encoder)
        return function(schema.block(kept, encoded, None), n_dropped, encoder.novelties(kept)[0])

    return source.each(list(dict.fromkeys(selection.names)), apply)


def _responses(schema: Schema, source: Source, y: Any) -> tuple[Variable, ...]:
    """The model's responses, as these rows hold them. As in `fit`, a formula's expression comes before y."""
    responses, names = schema.responses, schema.response_names
    if not all(r.is_column for r in responses) and set(schema.response_inputs) <= set(source.columns):
        check_same_response(source, schema.response_inputs, y)
        return responses
    if y is None and not set(names) <= set(source.columns):
        raise InputError(
            f"The rows lack the response, {listing(names)}, and no y is given. They can only be predicted."
        )
    if not (keys := names if y is None else named_responses(y, source)):
        beside = response_columns(y, several=True)
        for key, values in beside.items():
            source.attach(key, values)
        keys = list(beside)
    if len(keys) != len(responses):
        raise InputError(f"y has {len(keys)} columns, and the model was fitted to {len(responses)}.")
    labels = [key.removeprefix("\0") for key in keys]
    if len(keys) > 1 and set(labels) & set(names):
        keys = list(np.asarray(by_name(dict(zip(labels, keys, strict=True)), names, "y")))
    return tuple(replace(r, text=key, is_column=True) for r, key in zip(responses, keys, strict=True))


def row_labels(X: Any) -> Any:
    """The index for a table of results, one row for each of X."""
    return X.index if isinstance(X, pd.DataFrame) else None


def _joined(parts: list[Matrix]) -> Matrix:
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def _source_for(schema: Schema, X: Any) -> Source | None:
    """Files are read as the model's own were."""
    if isinstance(X, ClusterScan):
        X = ClusterScan(X.scan.expecting(schema.expectation))
    elif is_scan(X):
        X = X.expecting(schema.expectation)
    return source_of(X, is_hopeful=True)


def _needs_filling(encoder: Encoder, X: Any) -> bool:
    return encoder.fills and not sparse.issparse(X) and bool(np.isnan(X.min()))


def conformed(encoder: Encoder, table: Table, names: Sequence[str]) -> Table:
    """The table with the encoder's names for these columns, and with the kinds that it expects.

    A number in place of a time could count anything: a spreadsheet's days, say, or seconds.
    """
    columns = dict(table.columns) | {
        own: table.columns[name] for own, name in zip(encoder.inputs, names, strict=True)
    }
    for name in encoder.numeric_inputs:
        if is_text(column := columns[name]):
            words = [folded(level) for level in column.categories]
            if set(words) <= {"true", "false"}:
                columns[name] = np.array([*(word == "true" for word in words), np.nan])[column.codes].view(
                    Truths
                )
    for name in encoder.inputs if encoder.by_name and names == encoder.inputs else ():
        column, was_time = columns[name], name in encoder.times
        if isinstance(column, Times) != was_time and not is_text(column) and not np.isnan(column).all():
            then, now = ("times", "numbers") if was_time else ("numbers", "times")
            raise InputError(f"Column {name!r} held {then} in training, and here it holds {now}. Convert it.")
    return Table(columns, table.labels)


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
    are_numbers = len(encoder.numeric_inputs) == len(encoder.inputs)
    X = to_matrix(X) if are_numbers else np.atleast_2d(np.asarray(X, dtype=object))
    if not are_numbers and X.shape[1] != len(encoder.inputs):
        raise InputError(f"This model takes a table with the columns {listing(encoder.inputs)}.")
    _check_width(encoder, X.shape[1], owner)
    return pd.DataFrame(dense(X), columns=encoder.inputs)


def _matched(encoder: Encoder, X: Any, source: Source | None, owner: str) -> tuple[Source, list[str]]:
    """The source's column for each input: by name where both sides have names, and otherwise by position."""
    if source is None:
        return FrameSource(_as_frame(encoder, X, owner)), encoder.inputs
    if encoder.by_name and source.by_name:
        return source, encoder.inputs
    if len(encoder.numeric_inputs) < len(encoder.inputs):
        raise InputError(f"This model takes a table with the columns {listing(encoder.inputs)}.")
    _check_width(encoder, len(source.columns), owner)
    return source, list(source.columns)


def _refuse_bad_values(X: Any, labels: Any, encoder: Encoder) -> None:
    if not sparse.issparse(X):
        check_finite(X, labels, encoder.names)
    elif not np.isfinite(X.data).all():
        entries = X.tocoo()
        at = np.isfinite(entries.data).argmin()
        raise bad_value(
            f"Column {encoder.names[entries.col[at]]!r}", entries.data[at], labels[entries.row[at]]
        )
