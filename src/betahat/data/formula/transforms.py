"""The functions that a formula may call. Contrasts and cyclic splines are formulaic's."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from betahat.core.arrays import Vector
from betahat.data.formula import bases
from betahat.data.table import Column


@dataclass(frozen=True)
class Categories:
    """Values to be treated as a factor, and how."""

    values: Column
    contrast: object = None  # a Treatment, or one of formulaic's codings
    levels: list[object] | None = None


@dataclass(frozen=True)
class Treatment:
    reference: object = None


def _factor(
    values: Column | Categories,
    contrasts: object = None,
    levels: object = None,
    *,
    ref: object = None,
    reference: object = None,
) -> Categories:
    values = values.values if isinstance(values, Categories) else values
    reference = ref if reference is None else reference
    if levels is not None and not isinstance(levels, list):
        raise ValueError("levels must be a list")
    if reference is not None and contrasts is not None:
        raise ValueError("give either a coding or a reference level")
    return Categories(values, contrasts if reference is None else Treatment(reference), levels)


def as_list(*values: object) -> list[object]:
    if not all(np.isscalar(value) for value in values):
        raise ValueError("a list holds only numbers or quoted text")
    return list(values)


def _library(name: str) -> Any:
    from formulaic.transforms import TRANSFORMS

    return TRANSFORMS[name]


def _cardinal_spline(name: str) -> Callable[..., object]:
    """mgcv's cubic splines, constrained to a mean of zero so that they leave room for the intercept."""

    def basis(
        x: Vector, df: object, lower_bound: object = None, upper_bound: object = None, *, _state: bases.Learnt
    ) -> bases.Columns:
        bounds = {"lower_bound": lower_bound, "upper_bound": upper_bound}
        columns = _library(name)(x, df=bases.count(df, "df"), constraints="center", **bounds, _state=_state)
        return bases.numbered(columns.values())

    return basis


def _with_r_names(spline: Callable[..., bases.Columns]) -> Callable[..., bases.Columns]:
    def basis(*values: object, **options: object) -> bases.Columns:
        if (ends := options.pop("Boundary.knots", None)) is None:
            return spline(*values, **options)
        if not isinstance(ends, list) or len(ends) != 2:
            raise ValueError("Boundary.knots must be two numbers, as in c(0, 100)")
        return spline(*values, lower_bound=min(ends), upper_bound=max(ends), **options)

    return basis


def _where(test: Vector, yes: Vector, no: Vector) -> Vector:
    if any(np.ndim(value) == 0 and not np.isscalar(value) for value in (test, yes, no)):
        raise ValueError("each choice must be a column, a number or quoted text")
    return np.where(test, yes, no)


def _contrast(name: str) -> Callable[..., object]:
    return lambda *arguments, **options: getattr(_library("contr"), name)(*arguments, **options)


def _treatment(base: object = None, reference: object = None) -> Treatment:
    return Treatment(reference if base is None else base)


CONTRASTS: dict[str, Callable[..., object]] = {
    "contr.treatment": _treatment,
    "Treatment": _treatment,
    "contr.SAS": _contrast("SAS"),
    **{
        key: _contrast(name)
        for name in ("sum", "helmert", "poly", "diff")
        for key in (f"contr.{name}", name.title())
    },
}
STATEFUL: dict[str, Callable[..., object]] = {
    "poly": bases.polynomial,
    "bs": _with_r_names(bases.b_spline),
    "ns": _with_r_names(bases.natural_spline),
    "cr": _cardinal_spline("cr"),
    "cc": _cardinal_spline("cc"),
    "scale": bases.scale,
    "standardize": lambda x, *, _state: bases.scale(x, ddof=0, _state=_state),
    "center": lambda x, *, _state: bases.scale(x, scale=False, _state=_state),
}
_UFUNCS = (
    "abs absolute arccos arccosh arcsin arcsinh arctan arctan2 arctanh cbrt ceil cos cosh exp exp2 expm1 "
    "floor hypot log log10 log1p log2 maximum minimum power reciprocal sign sin sinh sqrt square tan tanh"
)
_ROW_BY_ROW: dict[str, Callable[..., object]] = {
    **{name: getattr(np, name) for name in _UFUNCS.split()},
    "clip": lambda x, low, high: np.clip(x, low, high),
    "round": lambda x, digits=0: np.round(x, int(digits)),
    "where": _where,
}
FUNCTIONS: dict[str, Callable[..., object]] = {
    "I": lambda values: values,
    "offset": lambda values: values,
    "c": as_list,
    "ifelse": _where,
    "C": _factor,
    "as.factor": _factor,
    "factor": _factor,
    "relevel": lambda values, ref: _factor(values, ref=ref),
    **STATEFUL,
    **_ROW_BY_ROW,
    **{f"np.{name}": function for name, function in _ROW_BY_ROW.items()},
    **CONTRASTS,
}
FACTOR_MAKERS = ("C", "factor", "as.factor", "relevel")
