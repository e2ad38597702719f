"""Between a fitted record and the sections of the current format."""

import numpy as np
import pandas as pd

from betahat.core.errors import InputError
from betahat.data.table import Given
from betahat.methods.absorbed.fit import AbsorbedFit
from betahat.methods.candidate import Candidate
from betahat.methods.fit import Fit
from betahat.methods.registry import REGISTRY, entry_of
from betahat.storage.absorbed import WITH_ABSORBED, read_absorbed, write_absorbed
from betahat.storage.encodings import READING, read_encoding, write_encoding
from betahat.storage.predictors import read_path, read_predictor, write_path, write_predictor
from betahat.storage.statistics import STATISTICS
from betahat.storage.upgrades import Sections
from betahat.storage.values import ANY, ARRAY, COUNT, NUMBER, TEXT, by_name, optional, record, sequence
from betahat.tuning.curve import Curve
from betahat.tuning.splits import Folds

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


def unsavable(name: str) -> InputError:
    return InputError(f"Only betahat's own classes can be saved as JSON, and {name} is not one. Use pickle.")


def sections_of(fit: Fit) -> Sections:
    candidate = Candidate.behind(fit)
    if (entry := entry_of(candidate.method)) is None:
        raise unsavable(fit.method.name)
    parameters = {key: _plain_parameter(key, value) for key, value in sorted(candidate.parameters.items())}
    sections = {
        "method": {"class": entry.public_name, "parameters": by_name(ANY).write(parameters)},
        "training": _TRAINING.write(fit),
        "reading": READING.write(fit.schema.reading),
        "encoding": write_encoding(fit.schema),
        "predictor": write_predictor(fit.chosen) | {"df": NUMBER.write(fit.df)},
    }
    if fit.statistics is not None:
        section, codec = STATISTICS[fit.statistics_kind]
        sections[section] = codec.write(fit.statistics)
    if isinstance(fit, AbsorbedFit):
        sections["absorbed"] = write_absorbed(fit)
        sections["predictor"]["kind"] += WITH_ABSORBED
    if fit.rule:
        sections["tuning"] = _TUNING.write(fit)
    if len(fit.path) > 1:
        sections["path"] = write_path(fit.path) | {"df": ARRAY.write(fit.path_df)}
    return sections


def fit_of(sections: Sections) -> Fit:
    method = {entry.public_name: entry for entry in REGISTRY}[sections["method"]["class"]].method
    candidate = Candidate.of(method, **by_name(ANY).read(sections["method"]["parameters"]))
    reading = READING.read(sections.get("reading", {}))
    schema = read_encoding(sections["encoding"], reading)
    section, codec = STATISTICS[method.record.statistics_kind]
    statistics, predictor = optional(codec).read(sections.get(section)), sections["predictor"]
    if (kind := TEXT.read(predictor["kind"])).endswith(WITH_ABSORBED):
        schema, statistics = read_absorbed(sections["absorbed"], schema, statistics)
        predictor = predictor | {"kind": kind.removesuffix(WITH_ABSORBED)}
    path = chosen = read_predictor(predictor, schema.encoder.n_columns)
    df = np.array([NUMBER.read(sections["predictor"]["df"])])
    if "path" in sections:
        path = read_path(sections["path"], chosen, schema.encoder.n_columns)
        df = ARRAY.read(sections["path"]["df"])
    fit = candidate.method.record_for(schema)(
        candidate.method,
        candidate.encoding,
        schema,
        path=path,
        chosen=chosen,
        path_df=df,
        statistics=statistics,
        **_TRAINING.read(sections["training"]),
        **_TUNING.read(sections.get("tuning", {})),
    )
    _check(fit, method.classifies)
    return fit


def _check(fit: Fit, classifies: bool) -> None:
    """That the parts fit together."""
    with np.errstate(all="ignore"):
        shape = fit.chosen.predict(np.zeros((1, fit.schema.encoder.n_columns))).shape[2:]
        fit.summary_table(), fit.facts(), fit.heading, fit.df
    curves = [fit.curve.error, fit.curve.std_error] if fit.curve else []
    n_classes, lengths = len(fit.schema.classes), {len(fit.path), *map(len, [fit.path_df, *curves])}
    if shape != (n_classes,) * classifies or classifies != bool(n_classes) or len(lengths) > 1:
        raise ValueError("its classes, candidates and predictor do not fit together")


def _plain_parameter(name: str, value: Given) -> object:
    """A splitter or a generator has done its work, so only its description is kept."""
    if name in ("cv", "random_state") and not isinstance(value, int | np.integer | Folds | list | None):
        return repr(value)
    if isinstance(value, pd.Series) and not isinstance(value.index, pd.RangeIndex):
        return value.to_dict()
    if hasattr(value, "toarray") or isinstance(value, pd.Series | pd.DataFrame | pd.Index | range):
        return np.asarray(value.toarray() if hasattr(value, "toarray") else value)
    return list(value) if isinstance(value, set) else value
