"""Arrays and sparse matrices as input. They are checked, and used where they lie."""

import sys
import warnings
from collections.abc import Hashable

import numpy as np
import pandas as pd
from scipy import sparse

from betahat.core.arrays import Indices, Mask, Matrix, Predictors
from betahat.core.errors import InputError, bad_value
from betahat.data.encoding.codings import as_classes
from betahat.data.encoding.encoder import positional
from betahat.data.encoding.proportions import check_form, trials
from betahat.data.encoding.schema import Schema, check_finite, positive_weights
from betahat.data.encoding.variables import Variable, not_numbers
from betahat.data.table import (
    GROUPS,
    RESPONSE,
    WEIGHTS,
    Column,
    Given,
    Table,
    check_length,
    gaps_of,
    is_dask,
    is_frame,
    is_text,
    is_truth,
    shown,
    to_column,
    unmasked,
)
from betahat.sample.rows import Block, MemoryRows

_USED_AS_GIVEN = (np.float64, np.float32, np.int64, np.int32)


def to_matrix(X: Given) -> Predictors:
    """A two-dimensional array of real numbers, or a CSR matrix. Values are checked as they are read."""
    if type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype in _USED_AS_GIVEN:
        return X
    from sklearn.utils import check_array

    X = np.asarray(X) if isinstance(X, np.matrix) else unmasked(X)
    X = check_array(X, accept_sparse="csr", dtype=[np.float64, np.float32], ensure_all_finite=False)
    return sparse.csr_array(X) if sparse.issparse(X) else X


def response_columns(y: Given, several: bool) -> dict[str, Given]:
    """Each column of a response that was passed as values, under a name of its own."""
    if is_frame(y):
        columns = {f"\0{name}": y[name] for name in y.columns}
    elif hasattr(y, "to_frame") or is_dask(y) or is_text(y):
        name = getattr(y, "name", None) if hasattr(y, "to_frame") else None
        return {f"\0{name}" if isinstance(name, str) and name else RESPONSE: y}
    elif sparse.issparse(y):
        raise InputError("y cannot be a sparse matrix. Pass it as an array.")
    elif (y := np.asarray(unmasked(y))).ndim == 1:
        return {RESPONSE: y}
    elif y.ndim != 2 or not y.shape[1]:
        raise InputError(f"y must have one value for each row, and has shape {y.shape}.")
    else:
        columns = {f"{RESPONSE}{j if y.shape[1] > 1 else ''}": values for j, values in enumerate(y.T)}
    if not several and len(columns) > 1:
        raise InputError(
            f"y has {len(columns)} columns, and this method takes one response. Only OLS takes several."
        )
    if not several:
        # scikit-learn's checks ask for its own category, but a command must not wait for that import.
        category = getattr(sys.modules.get("sklearn.exceptions"), "DataConversionWarning", UserWarning)
        warnings.warn("A column-vector y was passed when a 1d array was expected.", category, stacklevel=2)
    return columns


def array_rows(
    X: Given,
    responses: dict[str, Given],
    weights: Given,
    groups: Given,
    classify: bool,
    is_binomial: bool = False,
) -> tuple[MemoryRows, Schema, Mask | None]:
    """The rows, their schema, and which of the given rows have weight."""
    X = to_matrix(X)
    n_rows = X.shape[0]
    given = {**responses, WEIGHTS: weights, GROUPS: groups}
    columns = {key: _checked(values, key, n_rows) for key, values in given.items() if values is not None}
    kept, labels, keys, is_given = None, None, list(responses), weights is not None
    if is_binomial:
        check_form(keys, None, is_given)
    if is_binomial and keys[1:]:
        weights = columns[WEIGHTS] = trials(_numbers(keys, columns), keys, range(n_rows))
    if weights is not None:
        weights = _numbers([WEIGHTS], columns)[:, 0]
        if (kept := positive_weights(weights, range(n_rows), WEIGHTS)) is not None:
            if not kept.any():
                raise InputError("Every weight is zero. At least one row needs a positive weight.")
            labels, weights = kept.nonzero()[0], weights[kept]
            X, columns = X[labels], {key: column[kept] for key, column in columns.items()}
    variables = tuple(map(Variable, responses))
    if classify or (is_binomial and len(keys) == 1 and is_text(columns[keys[0]])):
        (key,) = responses
        found, codes = _occurring(columns[key])
        variables = (as_classes(variables[0], None, found),)
        places = {level: float(place) for place, level in enumerate(variables[0].known)}
        y = np.array([places[level] for level in found])[codes, None]
        if is_binomial:
            check_form(keys, found, is_given)
            y = 1.0 * (y != variables[0].reference)
    else:
        y = _numbers(keys, columns) if responses else np.zeros((X.shape[0], 1))
        y = y[:, :1] / weights[:, None] if is_binomial and keys[1:] else y
    names, of_row = ([], None) if groups is None else _occurring(columns[GROUPS])
    block = Block(X, y, weights, of_row, labels)
    schema = Schema(positional(X.shape[1]), variables, WEIGHTS if is_given else None, is_binomial=is_binomial)
    return MemoryRows(schema.encoder, block, len(schema.classes), len(names)), schema, kept


def _checked(values: Given, key: str, n_rows: int) -> Column:
    values = values if hasattr(values, "dtype") else np.asarray(values)
    check_length(key, (len(values),) if np.ndim(values) == 1 else np.shape(values), n_rows)
    column = to_column(values, key)
    if (gaps := gaps_of(column)) is not None:
        raise bad_value(shown(key), np.nan, int(gaps.argmax()))
    if not is_text(column):
        check_finite(column[:, None], range(n_rows), [key])
    return column


def _numbers(keys: list[str], columns: dict[str, Column]) -> Matrix:
    for key in keys:
        if is_text(columns[key]):
            raise not_numbers(key, columns[key], Table({}, pd.RangeIndex(len(columns[key]))), key != WEIGHTS)
    if len(keys) == 1:
        return np.asarray(columns[keys[0]], dtype=np.float64)[:, None]
    return np.column_stack([columns[key] for key in keys]).astype(np.float64)


def _occurring(column: Column) -> tuple[list[Hashable], Indices]:
    """The different values in order, and each row's place among them."""
    if is_text(column):
        column = column.remove_unused_categories()
        return column.categories.tolist(), column.codes.astype(np.intp)
    codes, levels = pd.factorize(np.asarray(column), sort=True)
    return (levels.astype(bool) if is_truth(column) else levels).tolist(), codes
