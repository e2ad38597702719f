"""Names for the kinds of array in signatures, and the few helpers that every layer needs."""

from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Vector: TypeAlias = NDArray[Any]
Matrix: TypeAlias = NDArray[Any]
Indices: TypeAlias = NDArray[Any]
Mask: TypeAlias = NDArray[Any]
Predictors: TypeAlias = "NDArray[Any] | csr_array"  # encoded rows, dense or sparse
Selector: TypeAlias = Indices | slice

EPSILON = 2.0**-52
ALL = slice(None)


def dense(matrix: Predictors) -> Matrix:
    """A dense or sparse matrix as an ndarray, without a copy where it is one."""
    return matrix if isinstance(matrix, np.ndarray) else np.asarray(matrix.toarray())


def slices(length: int, longest: int, start: int = 0) -> list[slice]:
    """Cut a range into the fewest near-equal slices of at most `longest`."""
    if length <= max(1, longest):
        return [slice(start, start + length)]
    count = -(-length // max(1, longest))
    return [slice(start + length * i // count, start + length * (i + 1) // count) for i in range(count)]


def column_squares(matrix: Matrix) -> Vector:
    """The sum of squares of each column."""
    return np.asarray(np.einsum("ij,ij->j", matrix, matrix))


def ratio(numerator: Vector | float, denominator: Vector | float, otherwise: float = 0.0) -> Vector:
    """The quotient where the denominator is positive, and `otherwise` elsewhere."""
    result = np.full(np.broadcast(numerator, denominator).shape, otherwise)
    np.divide(numerator, denominator, out=result, where=denominator > 0)
    return result
