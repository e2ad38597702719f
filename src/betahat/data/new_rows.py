"""Encoding rows that a model has not seen, by the schema that it was fitted with."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse

from betahat.core.arrays import Matrix, Predictors, Vector, dense, slices
from betahat.core.errors import InputError, NewRowsWarning, bad_value, listing, warn
from betahat.core.threads import parallel_map
from betahat.data.encoding.encoder import Encoder
from betahat.data.encoding.filling import Novelties
from betahat.data.encoding.schema import Schema, Selection, check_finite
from betahat.data.encoding.variables import Variable
from betahat.data.pairing import by_name, check_rows
from betahat.data.sources.arrays import to_matrix
from betahat.data.sources.base import Source
from betahat.data.sources.frames import FrameSource
from betahat.data.sources.responses import check_same_response, column_for, response_keys
from betahat.data.sources.scans import is_scan
from betahat.data.sources.source import source_of
from betahat.data.table import WEIGHTS, Given, Table, Times, Truths, folded, is_text, shown
from betahat.sample.rows import BLOCK_VALUES, Block, Result

# Of some encoded rows; and then of their offsets, if the model has any.
OfRows: TypeAlias = Callable[..., Matrix]


def map_rows(schema: Schema, X: Given, function: OfRows, owner: str, coded: bool = False) -> Matrix:
    """Apply a function to the encoded rows. `coded` says that it takes `Coded` ones too.

    Unless the model fills them, a table's incomplete rows give NaN, and an array's are refused.
    """
    encoder, X = schema.encoder, _matrix_or_source(schema, X, owner)
    if not isinstance(X, Source):
        length = max(256, BLOCK_VALUES * X.shape[0] // max(X.size, 1))

        def apply(rows: slice) -> Matrix:
            _refuse_bad_values(piece := X[rows], range(rows.start, rows.stop), encoder)
            return function(piece)

        return _joined(parallel_map(apply, slices(X.shape[0], length)))
    names = _matched(encoder, X, owner)
    read = list(dict.fromkeys(names + schema.offset_inputs))

    def apply_to_table(given: Table) -> tuple[Matrix, Novelties]:
        table = conformed(encoder, given, names)
        gaps = table.gaps_in(schema.offset_inputs + ([] if encoder.fills else encoder.inputs))
        novelties = encoder.novelties(table)[0] if encoder.fills else Novelties()
        kept = table if gaps is None else table.take(~gaps)

        def offsets(rows: Table) -> list[Vector | None]:
            return [schema.offset_values(rows)] if schema.offsets else []

        def of_columns(rows: Table) -> Matrix:
            def apply(span: slice) -> Matrix:
                piece = rows.take(span)
                _refuse_bad_values(encoded := encoder.encode(piece), piece.labels, encoder)
                return function(encoded, *offsets(piece))

            return _joined(parallel_map(apply, slices(len(rows), encoder.block_length(compact=False))))

        def of_codes(span: slice) -> Matrix:
            rows, new = encoder.coded(piece := kept.take(span))
            if not rows.is_finite():
                return of_columns(piece)  # which names the value
            values = function(rows, *offsets(piece))
            if new is not None and new.any():
                values[new] = of_columns(piece.take(new))
            return values

        if not len(kept):
            values = function(np.zeros((1, encoder.n_columns)))[:0]
        elif coded and encoder.row_width < encoder.n_columns:
            values = _joined(parallel_map(of_codes, slices(len(kept), encoder.block_length(compact=True))))
        else:
            values = of_columns(kept)
        if gaps is None:
            return values, novelties
        result = np.full((len(table), *values.shape[1:]), np.nan)
        result[~gaps] = values
        return result, novelties

    values, novelties = zip(*X.in_order(read or X.columns[:1], apply_to_table), strict=True)
    for notice in sum(novelties, Novelties()).notices(fills=True):
        warn(notice, NewRowsWarning)
    return _joined(list(values))


def labelled_block(
    schema: Schema, X: Given, y: Given, weights: Given, owner: str, needs_response: bool = True
) -> Block:
    """Complete rows with their responses, all in memory."""
    blocks = labelled_blocks(schema, X, y, weights, owner, lambda block, *_: block, needs_response)
    X, y, labels = (_joined([getattr(block, name) for block in blocks]) for name in ("X", "y", "labels"))
    weights = None if blocks[0].weights is None else _joined([block.row_weights for block in blocks])
    offsets = (
        _joined([block.offsets for block in blocks if block.offsets is not None]) if schema.offsets else None
    )
    return Block(X, y, weights, labels=labels, offsets=offsets)


def labelled_blocks(
    schema: Schema,
    X: Given,
    y: Given,
    weights: Given,
    owner: str,
    function: Callable[[Block, int, Novelties], Result],
    needs_response: bool = True,
    complete: Sequence[str] = (),
) -> list[Result]:
    """A function of each chunk's usable rows, with their responses, and of what was dropped or filled.

    Unless gaps are filled, a row also needs the columns in `complete`.
    """
    check_rows(X=X, y=y, sample_weight=weights)
    encoder, X, matrix = schema.encoder, _matrix_or_source(schema, X, owner), None
    if isinstance(X, Source):
        source, inputs = X, _matched(encoder, X, owner)
    else:
        _refuse_bad_values(matrix := X, range(X.shape[0]), encoder)
        source, inputs, encoder = FrameSource(pd.DataFrame(index=range(X.shape[0]))), [], Encoder(())
    has_response = needs_response or set(schema.response_inputs) <= set(source.columns)
    responses = _responses(schema, source, y) if has_response else ()
    own_weights = schema.weights if schema.weights in source.columns else None
    weights = column_for(source, WEIGHTS, weights) or own_weights
    schema = replace(schema, encoder=encoder, responses=responses, weights=weights, absorbed=())
    essential = (*schema.response_inputs, *schema.offset_inputs, *filter(None, [schema.weights]))
    missing = "fill" if encoder.fills else "drop"
    names = tuple(dict.fromkeys([*inputs, *essential, *complete]))
    outcomes = tuple(response.factor for response in responses if schema.has_trials)
    selection = Selection(names, schema.weights, missing, essential, (), outcomes)

    def apply(given: Table) -> Result:
        table = conformed(encoder, given, inputs)
        kept, n_dropped = selection.clean(table), selection.dropped(table).n_rows
        if matrix is not None:
            return function(schema.block(kept, matrix[kept.labels.to_numpy()], None), n_dropped, Novelties())
        _refuse_bad_values(encoded := encoder.encode(kept), kept.labels, encoder)
        return function(schema.block(kept, encoded, None), n_dropped, encoder.novelties(kept)[0])

    return source.each(selection.names, apply)


def _responses(schema: Schema, source: Source, y: Given) -> tuple[Variable, ...]:
    """The model's responses, as these rows hold them. As in `fit`, a formula's expression comes before y."""
    responses, names = schema.responses, schema.response_names
    if not all(r.is_column for r in responses) and set(schema.response_inputs) <= set(source.columns):
        check_same_response(source, schema.response_inputs, y)
        return responses
    if y is None and not set(names) <= set(source.columns):
        raise InputError(
            f"The rows lack the response, {listing(names)}, and no y is given. They can only be predicted."
        )
    keys = names if y is None else response_keys(y, source, several=True)
    if len(keys) != len(responses):
        raise InputError(f"y has {len(keys)} columns, and the model was fitted to {len(responses)}.")
    labels = [key.removeprefix("\0") for key in keys]
    if len(keys) > 1 and set(labels) & set(names):
        keys = list(np.asarray(by_name(dict(zip(labels, keys, strict=True)), names, "y")))
    return tuple(replace(r, text=key, is_column=True) for r, key in zip(responses, keys, strict=True))


def row_labels(X: object) -> pd.Index | None:
    """The index for a table of results, one row for each of X."""
    return X.index if isinstance(X, pd.DataFrame) else None


def _joined(parts: list[Matrix]) -> Matrix:
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def _matrix_or_source(schema: Schema, X: Given, owner: str) -> "Predictors | Source":
    """A matrix where X is encoded already. Files are read as the model's own were."""
    if is_scan(X):
        X = X.expecting(schema.expectation)
    source = source_of(X, is_hopeful=True)
    if schema.offsets and not (source and source.by_name):
        raise InputError(f"This model takes a table with the columns {listing(schema.inputs)}.")
    if source:
        return source
    encoder = schema.encoder
    matrix = to_matrix(X) if encoder.takes_numbers else np.atleast_2d(np.asarray(X, dtype=object))
    width = matrix.shape[1]
    _check_positional(encoder, encoder.takes_numbers or width == len(encoder.inputs), width, owner)
    if encoder.is_plain and not (encoder.fills and not sparse.issparse(matrix) and np.isnan(matrix.min())):
        return matrix
    return FrameSource(pd.DataFrame(dense(matrix), columns=encoder.inputs))


def conformed(encoder: Encoder, table: Table, names: Sequence[str]) -> Table:
    """The table with the encoder's names for these columns, and with the kinds that it expects.

    A number in place of a time could count anything: a spreadsheet's days, say, or seconds.
    """
    renamed = {own: table.columns[name] for own, name in zip(encoder.inputs, names, strict=True)}
    columns = {**table.columns, **renamed}
    for name in encoder.numeric_inputs:
        if is_text(column := columns[name]):
            words = [folded(level) for level in column.categories]
            if set(words) <= {"true", "false"}:
                truths = np.array([*(word == "true" for word in words), np.nan])
                columns[name] = truths[column.codes].view(Truths)
    for name in encoder.inputs if encoder.by_name and names == encoder.inputs else ():
        column, was_time = columns[name], name in encoder.times
        if isinstance(column, Times) != was_time and not is_text(column) and not np.isnan(column).all():
            then, now = ("times", "numbers") if was_time else ("numbers", "times")
            raise InputError(f"Column {name!r} held {then} in training, and here it holds {now}. Convert it.")
    return Table(columns, table.labels)


def _check_positional(encoder: Encoder, is_allowed: bool, width: int, owner: str) -> None:
    """Whether so many columns can be taken for the inputs, in order."""
    if not is_allowed:
        raise InputError(f"This model takes a table with the columns {listing(encoder.inputs)}.")
    if width != len(encoder.inputs):
        raise InputError(
            f"X has {width} features, but {owner} is expecting {len(encoder.inputs)} features as input."
        )


def _matched(encoder: Encoder, source: Source, owner: str) -> list[str]:
    """The source's column for each input: by name where both sides have names, and otherwise by position."""
    if encoder.by_name and source.by_name:
        return encoder.inputs
    _check_positional(encoder, encoder.takes_numbers, len(source.columns), owner)
    return list(source.columns)


def _refuse_bad_values(X: Predictors, labels: pd.Index | range, encoder: Encoder) -> None:
    if isinstance(X, np.ndarray):
        check_finite(X, labels, encoder.names)
    elif not np.isfinite(X.data).all():
        entries = X.tocoo()
        at = np.isfinite(entries.data).argmin()
        raise bad_value(shown(encoder.names[entries.col[at]]), entries.data[at], labels[entries.row[at]])
