"""Fitted models as versioned JSON. The format is described in docs/saving.md.

Loading builds only plain values, arrays and the records listed here. It calls nothing that a file names,
and a stored formula is only ever read by betahat's own interpreter, which knows a fixed list of functions.
"""

import dataclasses
import datetime
import hashlib
import json
import math
from importlib import import_module
from os import PathLike, fspath
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import betahat
from betahat.core.errors import InputError
from betahat.core.output import written_atomically
from betahat.data.expressions import parse_expression
from betahat.models.base import Estimator, Fit
from betahat.models.catalogue import CATALOGUE

FORMAT, VERSION = "betahat-model", 1

_MODELS = {
    **{
        name: "betahat"
        for entry in CATALOGUE.values()
        for name in (entry.regressor, entry.classifier)
        if name
    },
    "PCA": "betahat",
    "Mean": "betahat.models.baseline",
    "Prior": "betahat.models.baseline",
}
_RECORDS = {
    "core.path": ["LinearPath", "LogitPath"],
    "data.encoder": ["Encoder", "Term"],
    "data.schema": ["Schema"],
    "data.variables": ["Variable"],
    "inference.estimates": ["Basis"],
    "inference.least_squares": ["SumsOfSquares"],
    "models.base": ["Fit"],
    "models.logistic_fit": ["LogisticFit"],
    "models.ols": ["LeastSquaresFit"],
    "solvers.neighbours_path": ["NeighbourPath"],
    "models.discriminants": ["DiscriminantDetails"],
    "solvers.discriminant.indicator": ["IndicatorPath"],
    "solvers.discriminant.linear": ["Canonical", "CentredPath"],
    "solvers.discriminant.quadratic": ["Family", "QuadraticPath", "Shape"],
    "tuning.curve": ["Curve"],
    "tuning.splits": ["Folds"],
}
_HOME_OF = {name: f"betahat.{home}" for home, names in _RECORDS.items() for name in names}
_DTYPES = (
    "bool",
    "int8",
    "int16",
    "int32",
    "int64",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
    "float32",
    "float64",
)
_NOT_FINITE = ("nan", "inf", "-inf")


def save(model: Estimator, path: str | PathLike[str]) -> None:
    name = type(model).__name__
    if name not in _MODELS or type(model) is not getattr(import_module(_MODELS[name]), name):
        raise InputError(
            f"Only betahat's own classes can be saved as JSON, and {name} is not one. Use pickle."
        )
    parameters = {key: _encoded_parameter(key, value) for key, value in model.get_params(deep=False).items()}
    content = {"class": name, "parameters": parameters, "fit": _encoded(model._fitted)}
    _model_of(content)
    header = {
        "format": FORMAT,
        "version": VERSION,
        "written_by": betahat.__version__,
        "sha256": _digest(content),
    }
    with written_atomically(path) as stream:
        stream.write(json.dumps(header | content, allow_nan=False, separators=(",", ":")) + "\n")


def load(path: str | PathLike[str]) -> Any:
    """Open a model written by `save`. It predicts exactly as it did, and loading it runs no code.

    Examples
    --------
    >>> import betahat as bh, pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     bh.OLS("progression ~ bmi").fit(bh.load_example("diabetes")).save(pathlib.Path(folder, "m.json"))
    ...     bh.load(pathlib.Path(folder, "m.json")).columns_
    ['bmi']
    """
    label = repr(fspath(path))
    try:
        document = json.loads(Path(path).expanduser().read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read {label}: {error.strerror}.") from error
    except (ValueError, RecursionError):
        raise InputError(f"{label} is not a saved model, or is cut short: it is not valid JSON.") from None
    if (
        not isinstance(document, dict)
        or document.get("format") != FORMAT
        or type(document.get("version")) is not int
    ):
        raise InputError(f"{label} is not a model saved by betahat.")
    if document["version"] > VERSION:
        raise InputError(
            f"{label} was saved by a newer betahat, in format version {document['version']}. "
            f"This one reads up to version {VERSION}: upgrade betahat."
        )
    try:
        content = {key: document[key] for key in ("class", "parameters", "fit")}
        if document["version"] != VERSION or document["sha256"] != _digest(content):
            raise ValueError("it was changed after it was saved")
        return _model_of(content)
    except (
        ValueError,
        TypeError,
        LookupError,
        AttributeError,
        ArithmeticError,
        AssertionError,
        RecursionError,
    ) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise InputError(f"{label} is damaged: {cause}. Fit the model and save it again.") from error


def _digest(content: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def _model_of(content: dict[str, Any]) -> Any:
    cls = getattr(import_module(_MODELS[content["class"]]), content["class"])
    model, fit = (
        cls(**{key: _decoded(value) for key, value in content["parameters"].items()}),
        _decoded(content["fit"]),
    )
    if not isinstance(fit, Fit):
        raise ValueError("it holds no fit")
    for variable in [*fit.schema.encoder.variables, *fit.schema.responses]:
        if not variable.is_column:
            parse_expression(variable.text)
    with np.errstate(all="ignore"):
        fit.chosen.predict(np.zeros((1, fit.schema.encoder.n_columns)))  # its parts must fit together
    model._fit = fit
    return model


def _encoded_parameter(name: str, value: Any) -> Any:
    """A splitter or a generator has done its work, so only its description is kept."""
    if name in ("cv", "random_state") and not isinstance(
        value, int | np.integer | betahat.Folds | list | None
    ):
        return repr(value)
    if isinstance(value, pd.Series) and not isinstance(value.index, pd.RangeIndex):
        return _encoded(value.to_dict())
    if hasattr(value, "toarray") or isinstance(value, pd.Series | pd.DataFrame | pd.Index | range):
        return _encoded(np.asarray(value.toarray() if hasattr(value, "toarray") else value))
    return _encoded(list(value) if isinstance(value, set) else value)


def _encoded(value: Any) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    match value:
        case float() if not math.isfinite(value):
            return {"float": str(value)}
        case None | bool() | int() | float() | str():
            return value
        case list():
            return [_encoded(item) for item in value]
        case tuple():
            return {"tuple": _encoded(list(value))}
        case dict():
            return {"dict": [[_encoded(key), _encoded(item)] for key, item in value.items()]}
        case np.ndarray() if value.dtype.name in _DTYPES:
            order = "F" if value.flags.f_contiguous and not value.flags.c_contiguous else "C"
            flat = value.ravel("F" if order == "F" else "C")
            values = flat.tolist()
            for place in (~np.isfinite(flat)).nonzero()[0]:
                values[place] = str(values[place])
            return {"array": values, "dtype": value.dtype.name, "shape": list(value.shape), "order": order}
        case np.ndarray():
            return _encoded(value.tolist())
        case pd.Interval() | pd.Period() | datetime.date() | datetime.time() | datetime.timedelta():
            return str(value)  # a factor's level, which is matched by its spelling
    if _HOME_OF.get(type(value).__name__) != type(value).__module__:
        raise InputError(
            f"The model holds a {type(value).__name__}, which cannot be saved as JSON. Use pickle."
        )
    fields = {field.name: _encoded(getattr(value, field.name)) for field in dataclasses.fields(value)}
    return {"record": type(value).__name__, "fields": fields}


def _decoded(value: Any) -> Any:
    match value:
        case list():
            return [_decoded(item) for item in value]
        case {"float": text} if text in _NOT_FINITE:
            return float(text)
        case {"tuple": list() as items}:
            return tuple(_decoded(items))
        case {"dict": list() as pairs}:
            return {_decoded(key): _decoded(item) for key, item in pairs}
        case {"array": list() as values, "dtype": dtype, "shape": shape, "order": order} if dtype in _DTYPES:
            return np.array(values, dtype=dtype).reshape(shape, order=order)
        case {"record": str() as name, "fields": dict() as fields} if name in _HOME_OF:
            return getattr(import_module(_HOME_OF[name]), name)(
                **{key: _decoded(item) for key, item in fields.items()}
            )
        case dict():
            raise ValueError(f"it has an entry of an unknown kind, with {sorted(value)[:4]}")
    return value
