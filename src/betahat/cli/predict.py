"""betahat predict."""

import re
import sys
from contextlib import nullcontext
from typing import Any

import pandas as pd

from betahat.cli import inputs
from betahat.core.errors import InputError, counted, warn
from betahat.core.output import written_atomically
from betahat.data.table import level_name
from betahat.models.saving import load
from betahat.report.text import printable

_FORMULA_START = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r\n]")
_SIGNED_NUMBER = re.compile(r"[+-](\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
_TRUTH = {"true": 1.0, "false": 0.0}


def run(arguments: Any) -> None:
    inputs.check_outputs([arguments.output], [arguments.model, *(arguments.file or ())])
    model = load(arguments.model)
    _check_requests(model, arguments)
    encoder = model._fitted.schema.encoder
    factors = {
        name
        for v in encoder.variables
        if v.levels and isinstance(v.levels[0], str)
        for name in v.factor.inputs[:1]
        if v.is_column or name not in encoder.ranges
    }
    copied = set(inputs.split_list(arguments.keep)) - set(encoder.inputs)
    scan = inputs.open_scan(arguments.file, arguments, factors | copied)
    keep = [
        inputs.column_named(name, scan.columns) for name in inputs.split_list(arguments.keep, scan.columns)
    ]
    if not encoder.by_name and not set(encoder.inputs) <= set(scan.columns):
        names, needed = None, [name for name in scan.columns if name not in keep]
    else:
        names, needed = (
            encoder.inputs,
            [str(inputs.column_named(name, scan.columns)) for name in encoder.inputs],
        )
    columns = list(dict.fromkeys([*needed, *keep])) or scan.columns[:1]
    n_missing, schema = 0, model._fitted.schema
    if not schema.responses[0].is_column:
        inputs.logger.info(f"The predictions are of {schema.response_names[0]}, as the formula has it.")
    if arguments.interval and len(schema.classes) == 2:
        inputs.logger.info(f"lower and upper are for the probability of {level_name(schema.classes[1])!r}.")
    with written_atomically(arguments.output) if arguments.output else nullcontext(sys.stdout) as stream:
        for number, chunk in enumerate(scan.chunks(columns) if scan.is_large else [scan.read(columns)]):
            X = (chunk[needed] if needed else chunk).set_axis(names or needed or columns, axis=1)
            result = _predictions(model, _with_truth_values(X, factors), arguments)
            n_missing += int(result["prediction"].isna().sum())
            result = _as_text(pd.concat([chunk[keep].apply(_as_written), result], axis=1), stream.isatty())
            result.to_csv(stream, index=False, header=number == 0, lineterminator="\n")
    if n_missing:
        warn(f"The prediction is empty for {counted(n_missing, 'row')} with missing values.")


def _check_requests(model: Any, arguments: Any) -> None:
    name = type(model).__name__
    if not hasattr(model, "predict"):
        raise InputError(f"{name} makes no predictions.")
    if arguments.interval and not hasattr(model, "predict_interval"):
        raise InputError(f"{name} has no valid intervals. Only ols and logistic do.")
    if arguments.probabilities and not model._classifies:
        raise InputError(f"{name} predicts a number, so it has no class probabilities.")
    if arguments.interval and model._classifies and arguments.interval != "confidence":
        raise InputError("For a probability, the only interval is --interval confidence.")


def _with_truth_values(X: Any, factors: set[str]) -> Any:
    """A model fitted to a boolean column takes TRUE and FALSE from a file as 1 and 0."""
    for name in X.columns.difference(list(factors)):
        if (
            X[name].dtype.kind == "O"
            and (words := X[name].astype("string").str.lower()).dropna().isin(_TRUTH).all()
        ):
            X = X.assign(**{name: words.map(_TRUTH).astype(float)})
    return X


def _predictions(model: Any, X: Any, arguments: Any) -> Any:
    values, schema = model.predict(X), model._fitted.schema
    if values.ndim > 1:
        columns = {"prediction": values[:, 0]} | {
            f"prediction_{name}": v for name, v in zip(schema.response_names, values.T, strict=True)
        }
    elif schema.classes:
        columns = {
            "prediction": pd.Series(values, dtype=object)
            .map({level: level_name(level) for level in schema.classes})
            .to_numpy()
        }
    else:
        columns = {"prediction": values}
    if arguments.probabilities or (arguments.interval and schema.classes):
        columns |= {
            f"probability_{level_name(level)}": p
            for level, p in zip(schema.classes, model.predict_proba(X).T, strict=True)
        }
    if arguments.interval:
        kind = {} if schema.classes else {"kind": arguments.interval}
        limits = model.predict_interval(X, level=arguments.level, **kind).drop(columns="fit")
        columns |= {
            "_".join(map(level_name, key[::-1])) if isinstance(key, tuple) else key: v.to_numpy()
            for key, v in limits.items()
        }
    return pd.DataFrame(columns, index=X.index)


def _as_written(column: Any) -> Any:
    """A copied number without the ".0" that its file did not have."""
    return column.map(level_name, na_action="ignore") if column.dtype.kind == "f" else column


def _as_text(table: Any, on_terminal: bool) -> Any:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""

    def inert(text: Any) -> Any:
        if not isinstance(text, str):
            return text
        text = f"'{text}" if _FORMULA_START.match(text) and not _SIGNED_NUMBER.fullmatch(text) else text
        return printable(text) if on_terminal else text.replace("\r\n", "\n").replace("\r", "\n")

    columns = [
        column.astype(object).map(inert) if column.dtype.kind == "O" else column
        for _, column in table.items()
    ]
    return pd.concat(columns, axis=1).set_axis([inert(name) for name in table.columns], axis=1)
