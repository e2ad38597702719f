"""Between a fitted estimator and the sections of the current format."""

from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd

from betahat.core.errors import InputError
from betahat.data.readings import Reading
from betahat.methods.base import Estimator, Fit
from betahat.methods.registry import CATALOGUE
from betahat.storage.encodings import READING, read_encoding, write_encoding
from betahat.storage.predictors import read_path, read_predictor, write_path, write_predictor
from betahat.storage.statistics import STATISTICS
from betahat.storage.values import ANY, ARRAY, COUNT, NUMBER, TEXT, by_name, optional, record, sequence
from betahat.tuning.curve import Curve
from betahat.tuning.splits import Folds

_HOMES = {
    **{
        name: "betahat"
        for entry in CATALOGUE.values()
        for name in (entry.regressor, entry.classifier)
        if name
    },
    "PCA": "betahat",
    "Mean": "betahat.methods.baseline",
    "Prior": "betahat.methods.baseline",
}
_TRAINING = record(
    dict, rows=("n_rows", COUNT), dropped_rows=("n_dropped", COUNT), metric=TEXT, notes=sequence(TEXT, list)
)
_TUNING = record(
    dict,
    rule=optional(TEXT),
    chosen=("choice", COUNT),
    one_standard_error=COUNT,
    curve=optional(record(Curve, error=ARRAY, std_error=ARRAY)),
)


def sections_of(model: Estimator) -> dict[str, Any]:
    name, fit = type(model).__name__, model._fitted
    if name not in _HOMES or type(model) is not getattr(import_module(_HOMES[name]), name):
        raise InputError(
            f"Only betahat's own classes can be saved as JSON, and {name} is not one. Use pickle."
        )
    parameters = {key: _plain_parameter(key, value) for key, value in model.get_params(deep=False).items()}
    sections = {
        "method": {"class": name, "parameters": by_name(ANY).write(parameters)},
        "training": _TRAINING.write(fit),
        "reading": READING.write(fit.schema.reading),
        "encoding": write_encoding(fit.schema),
        "predictor": write_predictor(fit.chosen) | {"df": NUMBER.write(fit.df[fit.choice])},
    }
    if name in STATISTICS:
        sections[STATISTICS[name][0]] = STATISTICS[name][1].write(fit.details)
    if fit.rule:
        sections["tuning"] = _TUNING.write(fit)
    if len(fit.path) > 1:
        sections["path"] = write_path(fit.path) | {"df": ARRAY.write(fit.df)}
    return sections


def model_of(sections: dict[str, Any]) -> Any:
    name, parameters = sections["method"]["class"], by_name(ANY).read(sections["method"]["parameters"])
    model = getattr(import_module(_HOMES[name]), name)(**parameters)
    schema = read_encoding(
        sections["encoding"], READING.read(sections["reading"]) if "reading" in sections else Reading()
    )
    path = chosen = read_predictor(sections["predictor"], schema.encoder.n_columns)
    df = np.array([NUMBER.read(sections["predictor"]["df"])])
    if "path" in sections:
        path, df = (
            read_path(sections["path"], chosen, schema.encoder.n_columns),
            ARRAY.read(sections["path"]["df"]),
        )
    model._fit = Fit(
        schema,
        path=path,
        chosen=chosen,
        df=df,
        details=STATISTICS[name][1].read(sections[STATISTICS[name][0]]) if name in STATISTICS else None,
        **_TRAINING.read(sections["training"]),
        **_TUNING.read(sections.get("tuning", {})),
    )
    _check(model)
    return model


def _check(model: Any) -> None:
    """Its parts must fit together."""
    fit = model._fitted
    with np.errstate(all="ignore"):
        shape = fit.chosen.predict(np.zeros((1, fit.schema.encoder.n_columns))).shape[2:]
        model.summary()
    lengths = {
        len(fit.path),
        len(fit.df),
        *([len(fit.curve.error), len(fit.curve.std_error)] if fit.curve else []),
    }
    n_classes = len(fit.schema.classes)
    if shape != (n_classes,) * model._classifies or model._classifies != bool(n_classes) or len(lengths) > 1:
        raise ValueError("its classes, candidates and predictor do not fit together")


def _plain_parameter(name: str, value: Any) -> Any:
    """A splitter or a generator has done its work, so only its description is kept."""
    if name in ("cv", "random_state") and not isinstance(value, int | np.integer | Folds | list | None):
        return repr(value)
    if isinstance(value, pd.Series) and not isinstance(value.index, pd.RangeIndex):
        return value.to_dict()
    if hasattr(value, "toarray") or isinstance(value, pd.Series | pd.DataFrame | pd.Index | range):
        return np.asarray(value.toarray() if hasattr(value, "toarray") else value)
    return list(value) if isinstance(value, set) else value
