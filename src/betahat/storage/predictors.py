"""The sections `predictor` and `path`: one or more candidates that turn encoded rows into predictions."""

from dataclasses import replace

import numpy as np

from betahat.core.path import LinearPath, LogitPath, Path
from betahat.families.links import LINKS, MeanPath
from betahat.solvers.additive.margins import Input, Margin, n_cells
from betahat.solvers.additive.model import OF_CLASSES, AdditivePath, Term
from betahat.solvers.discriminant.indicator import IndicatorPath
from betahat.solvers.discriminant.linear import CentredPath
from betahat.solvers.discriminant.quadratic import QuadraticPath, SpheredClasses
from betahat.solvers.discriminant.shapes import Shape
from betahat.solvers.neighbours.path import NeighbourPath
from betahat.storage.values import (
    ARRAY,
    COUNT,
    FLAG,
    NUMBER,
    TEXT,
    Codec,
    Json,
    by_name,
    optional,
    record,
    sequence,
)

Entries = dict[str, Codec | tuple[str, Codec]]  # as `record` takes them

_CANDIDATES: Entries = {"tuning_values": ("parameters", by_name(ARRAY)), "shortfall": TEXT}
_LINEAR: Entries = {**_CANDIDATES, "coefficients": ("coef", ARRAY), "intercepts": ("intercept", ARRAY)}
_CENTRED: Entries = {**_LINEAR, "centre": ARRAY, "at_centre": ARRAY}
_CLASS = record(Shape, mean=ARRAY, axes=ARRAY, variances=ARRAY, is_estimated=FLAG)
_COVARIANCES = record(
    SpheredClasses, basis=COUNT, scales=("sphering", ARRAY), classes=("shapes", sequence(_CLASS, list))
)
_ROWS = Codec(
    lambda rows: sequence(ARRAY).write(rows) if isinstance(rows, list) else ARRAY.write(rows),
    lambda rows: sequence(ARRAY, list).read(rows) if isinstance(rows, list) else ARRAY.read(rows),
)
_QUADRATIC: Entries = {
    **_CANDIDATES,
    "centre": ARRAY,
    "log_priors": ARRAY,
    "bases": sequence(ARRAY, list),
    "covariances": ("families", sequence(_COVARIANCES, list)),
    "alphas": ARRAY,
    "covariance_of": ("family_of", ARRAY),
}
_NEIGHBOURS: Entries = {
    **_CANDIDATES,
    "rows": ("points", _ROWS),
    "column_scales": ("multiplier", ARRAY),
    "tie_tolerance": ("relative_slack", NUMBER),
    "weights": ARRAY,
    "totals": ARRAY,
    "origin": NUMBER,
    "prior_votes": ("smoothing", NUMBER),
}
_OTHER_COUNTS = record(dict, **_CANDIDATES, prior_votes=("smoothing", NUMBER))
_INPUT = record(
    Input,
    name=TEXT,
    columns=ARRAY,
    levels=sequence(TEXT),
    decoder=optional(ARRAY),
    period=NUMBER,
    is_time=FLAG,
    is_straight=FLAG,
)
_MARGIN = record(Margin, input=COUNT, mass=ARRAY, knots=optional(ARRAY), cells=optional(ARRAY))
_TERM = record(
    Term,
    margins=sequence(_MARGIN),
    kind=TEXT,
    table=ARRAY,
    std_errors=ARRAY,
    df=NUMBER,
    importance=NUMBER,
    mass=ARRAY,
)
_ADDITIVE: Entries = {
    **_CANDIDATES,
    "inputs": sequence(_INPUT),
    "terms": sequence(_TERM),
    "intercepts": ("intercept", ARRAY),
    "link": TEXT,
}

# By kind and link.
_PREDICTORS: dict[tuple[str, str], tuple[type, Entries]] = {
    ("linear", "identity"): (LinearPath, _LINEAR),
    ("linear", "logit"): (LogitPath, _LINEAR),
    **{("generalised_linear", link): (MeanPath, _LINEAR | {"link": TEXT}) for link in LINKS},
    **{("additive", link): (AdditivePath, _ADDITIVE) for link in [*LINKS, OF_CLASSES]},
    ("centred_linear", "logit"): (CentredPath, _CENTRED),
    ("centred_linear", "identity"): (IndicatorPath, _CENTRED),
    ("quadratic", "logit"): (QuadraticPath, _QUADRATIC),
    ("neighbours", "identity"): (NeighbourPath, _NEIGHBOURS),
}


def write_predictor(path: Path) -> dict[str, Json]:
    for (kind, link), (cls, entries) in _PREDICTORS.items():
        if type(path) is cls:
            return {"kind": kind, "link": link, **record(cls, **entries).write(path)}
    raise TypeError(f"The format has no kind for a {type(path).__name__}.")


def read_predictor(section: Json, n_columns: int) -> Path:
    cls, entries = _PREDICTORS[section["kind"], section["link"]]
    path: Path = record(cls, **entries).read(section)
    if isinstance(path, NeighbourPath):
        _check_neighbours(path, n_columns)
    if isinstance(path, AdditivePath):
        _check_terms(path)
    with np.errstate(all="ignore"):
        n_points = path.predict(np.zeros((2, n_columns))).shape[1]
    if any(values.shape != (n_points,) for values in path.parameters.values()):
        raise ValueError("its candidates and their tuning values differ in number")
    return path


def write_path(path: Path) -> dict[str, Json]:
    """Every k shares the predictor's rows, so those are not written again."""
    return _OTHER_COUNTS.write(path) if isinstance(path, NeighbourPath) else write_predictor(path)


def read_path(section: Json, predictor: Path, n_columns: int) -> Path:
    if "kind" in section or not isinstance(predictor, NeighbourPath):
        return read_predictor(section, n_columns)
    return replace(predictor, **_OTHER_COUNTS.read(section))


def _check_neighbours(path: NeighbourPath, n_columns: int) -> None:
    """Compiled code reads these, and checks no index."""
    if not isinstance(path.sites, np.ndarray):
        path.sites.check_format(full_check=True)
    n_rows = len(path.weights)
    sizes = (path.sites.shape, path.multiplier.shape, path.weights.shape, path.totals.shape[:-1])
    stored = path.points if isinstance(path.points, np.ndarray) else path.points[0]
    if (
        sizes != ((n_rows, n_columns), (n_columns,), (n_rows,), (n_rows,))
        or not all(np.isfinite(each).all() for each in (stored, path.multiplier, path.totals))
        or not ((path.weights > 0).all() and (path.grid > 0).all())
    ):
        raise ValueError("its training rows do not fit together")


def _check_terms(path: AdditivePath) -> None:
    """A sparse product reads the tables, and checks no index."""
    for term in path.terms:
        fits = term.table.shape == (*path.intercept.shape, n_cells(term.margins))
        fits &= term.mass.shape == term.table.shape[2:] and term.std_errors.shape == term.table.shape[1:]
        for margin in term.margins:
            size, n_levels = len(margin.mass), len(path.inputs[margin.input].levels)
            if margin.knots is not None:
                fits &= margin.knots.shape == (size,) and size > 1 and bool((np.diff(margin.knots) > 0).all())
            else:
                cells = np.arange(n_levels) if margin.cells is None else margin.cells
                fits &= len(cells) == n_levels > 0 and bool(0 <= cells.min() <= cells.max() < size)
        if not fits:
            raise ValueError("its terms and their tables do not fit together")
