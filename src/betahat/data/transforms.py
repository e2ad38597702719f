"""The functions that a formula may call. Bases and contrasts are formulaic's."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from betahat.core.errors import InputError
from betahat.data.limits import MOST_BASIS_COLUMNS


@dataclass(frozen=True)
class Categories:
    """Values to be treated as a factor, and how."""

    values: Any
    contrast: Any = None
    levels: list[Any] | None = None


@dataclass(frozen=True)
class Treatment:
    reference: Any = None


def _factor(
    values: Any, contrasts: Any = None, levels: Any = None, *, ref: Any = None, reference: Any = None
) -> Categories:
    values = values.values if isinstance(values, Categories) else values
    reference = ref if reference is None else reference
    return Categories(values, contrasts if reference is None else Treatment(reference), levels)


def _library(name: str) -> Any:
    from formulaic.transforms import TRANSFORMS

    return TRANSFORMS[name]


def _count(value: Any) -> Any:
    """A degree or a number of columns."""
    if value is not None and not (float(value).is_integer() and 0 <= value <= MOST_BASIS_COLUMNS):
        raise InputError(f"A degree or df must be a whole number up to {MOST_BASIS_COLUMNS}, not {value:g}.")
    return value if value is None else int(value)


def _basis(name: str, **defaults: Any) -> Callable[..., Any]:
    """One of formulaic's bases, as a dictionary of columns."""

    def basis(x: Any, size: Any = None, **options: Any) -> dict[Any, Any]:
        options = defaults | options | ({} if size is None else {"degree" if name == "poly" else "df": size})
        counts = {key: _count(options[key]) for key in ("degree", "df") if key in options}
        values = _library(name)(np.asarray(x, dtype=np.float64), **(options | counts))
        return dict(values) if isinstance(values, dict) else dict(enumerate(np.asarray(values).T, 1))

    return basis


def _natural_spline(x: Any, df: Any = 1, knots: Any = None, *, _state: dict[Any, Any]) -> dict[Any, Any]:
    """The span of R's `ns`: knots at quantiles, and no constant of its own."""
    if knots is None:
        knots = [] if _state else np.quantile(x, np.linspace(0, 1, _count(df) + 1)[1:-1]).tolist()
    return dict(enumerate(list(_basis("cr")(x, knots=knots, _state=_state).values())[1:], 1))


def _scale(x: Any, center: Any = True, scale: Any = True, ddof: float = 1, *, _state: dict[Any, Any]) -> Any:
    return _library("scale")(x, center=center, scale=scale, ddof=ddof, _state=_state)


def _contrast(name: str) -> Callable[..., Any]:
    return lambda *arguments, **options: getattr(_library("contr"), name)(*arguments, **options)


def _treatment(base: Any = None, reference: Any = None) -> Treatment:
    return Treatment(reference if base is None else base)


CONTRASTS: dict[str, Callable[..., Any]] = {
    "contr.treatment": _treatment,
    "Treatment": _treatment,
    "contr.SAS": _contrast("SAS"),
    **{
        key: _contrast(name)
        for name in ("sum", "helmert", "poly", "diff")
        for key in (f"contr.{name}", name.title())
    },
}
STATEFUL: dict[str, Callable[..., Any]] = {
    "poly": _basis("poly"),
    "bs": _basis("bs", extrapolation="extend"),
    "cr": _basis("cr"),
    "cs": _basis("cr"),
    "cc": _basis("cc"),
    "ns": _natural_spline,
    "scale": _scale,
    "standardize": lambda x, *, _state: _scale(x, ddof=0, _state=_state),
    "center": lambda x, *, _state: _scale(x, scale=False, _state=_state),
}
_UFUNCS = (
    "abs absolute arccos arccosh arcsin arcsinh arctan arctan2 arctanh cbrt ceil cos cosh exp exp2 expm1 floor "
    "hypot log log10 log1p log2 maximum minimum power reciprocal sign sin sinh sqrt square tan tanh"
)
_ROW_BY_ROW: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in _UFUNCS.split()},
    "clip": lambda x, low, high: np.clip(x, low, high),
    "round": lambda x, digits=0: np.round(x, int(digits)),
    "where": lambda test, yes, no: np.where(test, yes, no),
}
FUNCTIONS: dict[str, Callable[..., Any]] = {
    "I": lambda values: values,
    "C": _factor,
    "factor": _factor,
    "relevel": lambda values, ref: _factor(values, ref=ref),
    **STATEFUL,
    **_ROW_BY_ROW,
    **{f"np.{name}": function for name, function in _ROW_BY_ROW.items()},
    **CONTRASTS,
}
