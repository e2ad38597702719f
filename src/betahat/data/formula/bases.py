"""Scaled columns, orthogonal polynomials and splines (ESL 5.2), column for column as R defines them.

Each fills an empty `_state` from the training rows, with plain numbers and lists, and then only reads it.
"""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from betahat.core.arrays import Matrix, Vector
from betahat.data.limits import MOST_BASIS_COLUMNS

if TYPE_CHECKING:
    from scipy.interpolate import BSpline

Columns = dict[int, Vector]
Learnt = dict[str, Any]  # what one call keeps of the training rows


def count(value: object, name: str, least: int = 1) -> int:
    """A degree or a number of columns."""
    if not isinstance(value, int | float) or not least <= value <= MOST_BASIS_COLUMNS or value % 1:
        raise ValueError(f"{name} must be a whole number from {least} to {MOST_BASIS_COLUMNS}")
    return int(value)


def numbered(columns: Iterable[Vector]) -> Columns:
    return dict(enumerate(columns, 1))


def scale(x: Vector, center: float = True, scale: float = True, ddof: float = 1, *, _state: Learnt) -> Vector:
    """Each of `center` and `scale` is a number, or whether to take it from the training rows."""
    if not _state:
        centre = float(x.mean() if center is True else center)
        spread = np.sqrt(np.sum((x - centre) ** 2) / (len(x) - ddof)) if scale is True else scale
        is_constant = scale is True and center is True and x.min() == x.max()
        _state.update(centre=float(x[0]) if is_constant else centre, spread=float(spread or 1.0))
    return np.asarray((x - _state["centre"]) / _state["spread"])


def polynomial(x: Vector, degree: int = 1, raw: bool = False, *, _state: Learnt) -> Columns:
    """Orthonormal on the training rows, by the three-term recurrence."""
    degree = count(degree, "the degree")
    if raw:
        return numbered(x**power for power in range(1, degree + 1))
    if is_learning := not _state:
        if degree >= (distinct := len(np.unique(x))):
            raise ValueError(f"the degree must be less than the number of different values, {distinct}")
        _state.update(centre=float(x.mean()), shifts=[], norms=[len(x) ** 0.5])
    x, shifts, norms = x - _state["centre"], _state["shifts"], _state["norms"]
    columns = [np.zeros(len(x)), np.full(len(x), 1 / norms[0])]
    for k in range(degree):
        if is_learning:
            shifts.append(float(x @ columns[-1] ** 2))
        column = (x - shifts[k]) * columns[-1] - norms[k] * columns[-2]
        if is_learning:
            norms.append(float(np.linalg.norm(column)))
        columns.append(column / norms[k + 1])
    return numbered(columns[2:])


def b_spline(
    x: Vector,
    df: float | None = None,
    knots: list[float] | None = None,
    degree: int = 3,
    include_intercept: bool = False,
    lower_bound: float | None = None,
    upper_bound: float | None = None,
    *,
    _state: Learnt,
) -> Columns:
    """B-splines. Beyond the boundary knots, the outermost polynomials continue."""
    degree = count(degree, "the degree", least=0)
    if not _state:
        _state["knots"] = _knots(x, df, knots, degree + bool(include_intercept), lower_bound, upper_bound)
    weights = np.eye(len(_state["knots"]) + degree - 1)[:, int(not include_intercept) :]
    return numbered(_spline(_state["knots"], weights, degree)(x).T)


def natural_spline(
    x: Vector,
    df: float | None = None,
    knots: list[float] | None = None,
    lower_bound: float | None = None,
    upper_bound: float | None = None,
    *,
    _state: Learnt,
) -> Columns:
    """The combinations of cubic B-splines that have no curvature at the boundary, and are linear beyond."""
    if not _state:
        _state["knots"] = _knots(x, df, knots, 1, lower_bound, upper_bound)
    knots = _state["knots"]
    ends, without_constant = [knots[0], knots[-1]], np.eye(len(knots) + 2)[:, 1:]
    curvatures = _spline(knots, without_constant, 3)(ends, nu=2)
    spline = _spline(knots, without_constant @ np.linalg.qr(curvatures.T, mode="complete")[0][:, 2:], 3)
    inside = np.clip(x, ends[0], ends[1])
    slopes = spline(ends, nu=1)[(x > inside).astype(np.intp)]
    return numbered((spline(inside) + (x - inside)[:, None] * slopes).T)


def _spline(knots: list[float], weights: Matrix, degree: int) -> "BSpline":
    from scipy.interpolate import BSpline

    return BSpline(np.pad(knots, degree, mode="edge"), weights, degree)


def _knots(
    x: Vector,
    df: float | None,
    given: list[float] | None,
    least_df: int,
    lower: float | None,
    upper: float | None,
) -> list[float]:
    """Boundary and inner knots. A quantile that ties with the boundary is left out, with its column."""
    lower, upper = float(x.min() if lower is None else lower), float(x.max() if upper is None else upper)
    if not -np.inf < lower < upper < np.inf:
        raise ValueError("a spline needs a finite range of more than one value")
    if given is None:
        n_inner = 0 if df is None else count(df, "df", max(least_df, 1)) - least_df
        inner = np.quantile(x[(x >= lower) & (x <= upper)], np.arange(1, n_inner + 1) / (n_inner + 1))
        return [lower, *inner[(inner > lower) & (inner < upper)].tolist(), upper]
    inner = np.sort(np.ravel(given).astype(np.float64))
    count(len(inner), "the number of knots", least=0)
    if df is not None or not ((inner > lower) & (inner < upper)).all():
        raise ValueError(f"give either df, or knots between {lower:g} and {upper:g}")
    return [lower, *inner.tolist(), upper]
