"""betahat predict."""

import re
import sys
import warnings
from contextlib import nullcontext
from types import SimpleNamespace

import pandas as pd

from betahat.cli import inputs
from betahat.core.errors import InputError, NewRowsWarning, warn
from betahat.core.output import written_atomically
from betahat.core.wording import printable
from betahat.data.encoding.filling import Novelties
from betahat.data.new_rows import conformed
from betahat.data.table import Given, level_name, to_table
from betahat.methods.fit import Fit
from betahat.storage import load

_FORMULA_START = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r\n]")
_SIGNED_NUMBER = re.compile(r"[+-](\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


def run(arguments: SimpleNamespace) -> None:
    inputs.check_outputs([arguments.output], [arguments.model, *(arguments.file or ())])
    model = load(arguments.model)
    _check_requests(model, arguments)
    schema = model.schema
    encoder, scan = schema.encoder, inputs.open_scan(arguments.file, arguments, schema.expectation)
    named = [*scan.columns, *scan.row_labels]
    asked = inputs.split_list(arguments.keep, named)
    keep = list(dict.fromkeys(str(inputs.column_named(name, named)) for name in asked))
    if encoder.by_name or set(encoder.inputs) <= set(scan.columns):
        needed = schema.inputs
    elif len(needed := [name for name in scan.columns if name not in keep]) != len(encoder.inputs):
        raise InputError(
            f"The model was fitted to an array of {len(encoder.inputs):,} columns, and the file has "
            f"{len(needed):,}. Give the same columns in the same order, and name any others in --keep."
        )
    if schema.is_binomial:
        inputs.logger.info(f"The predictions are of {getattr(model, 'subject', 'the share of successes')}.")
    elif not schema.responses[0].is_column:
        inputs.logger.info(f"The predictions are of {schema.response_names[0]}, as the formula has it.")
    if arguments.interval and len(schema.classes) == 2:
        inputs.logger.info(f"lower and upper are for the probability of {schema.class_names[1]!r}.")
    novelties = Novelties()
    with written_atomically(arguments.output) if arguments.output else nullcontext(sys.stdout) as stream:
        for number, (chunk, copied) in enumerate(scan.copying(needed, keep)):
            X = chunk.set_axis(schema.inputs, axis=1)
            found, is_new = schema.novelties(conformed(encoder, to_table(X, schema.inputs), encoder.inputs))
            novelties += found
            with warnings.catch_warnings(action="ignore", category=NewRowsWarning):
                result = _predictions(model, X if encoder.fills or is_new is None else X[~is_new], arguments)
            result = _as_text(pd.concat([copied, result.reindex(X.index)], axis=1), stream.isatty())
            result.to_csv(stream, index=False, header=number == 0, lineterminator="\n")
    for notice in novelties.notices(encoder.fills):
        warn(notice)


def _check_requests(model: Fit, arguments: SimpleNamespace) -> None:
    name = model.method.name
    if not hasattr(model, "predict"):
        raise InputError(f"{name} makes no predictions.")
    if arguments.interval and not hasattr(model, "predict_interval"):
        raise InputError(f"{name} has no valid intervals. Only ols, glm and logistic do.")
    if arguments.interval and model.schema.absorbed:
        raise InputError(
            "A model with absorbed factors has no intervals. Fit it with C(name) in their place."
        )
    if arguments.probabilities and not model.schema.classes:
        raise InputError(f"{name} predicts a number, so it has no class probabilities.")
    if arguments.interval and model.schema.classes and arguments.interval != "confidence":
        raise InputError("For a probability, the only interval is --interval confidence.")


def _predictions(model: Given, X: "pd.DataFrame", arguments: SimpleNamespace) -> "pd.DataFrame":
    values, schema = model.predict(X), model.schema
    if schema.classes:
        names = {level: level_name(level) for level in schema.classes}
        values = pd.Series(values, dtype=object).map(names).to_numpy()
    columns = {"prediction": values if values.ndim == 1 else values[:, 0]}
    if values.ndim > 1:
        columns |= {f"prediction_{name}": values[:, k] for k, name in enumerate(schema.response_names)}
    if arguments.probabilities or (arguments.interval and schema.classes):
        shares = model.predict_proba(X)
        columns |= {f"probability_{name}": shares[:, k] for k, name in enumerate(names.values())}
    if arguments.interval:
        kind = {} if schema.classes else {"kind": arguments.interval}
        limits = model.predict_interval(X, level=arguments.level, **kind).drop(columns="fit")
        columns |= {
            "_".join(map(level_name, key[::-1])) if isinstance(key, tuple) else key: v.to_numpy()
            for key, v in limits.items()
        }
    return pd.DataFrame(columns, index=X.index)


def _as_text(table: "pd.DataFrame", on_terminal: bool) -> "pd.DataFrame":
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""

    def inert(text: object) -> object:
        if not isinstance(text, str):
            return text
        text = f"'{text}" if _FORMULA_START.match(text) and not _SIGNED_NUMBER.fullmatch(text) else text
        return printable(text) if on_terminal else re.sub("\r(?!\n)", "\n", text)

    columns = [
        column.astype(object).map(inert) if column.dtype.kind == "O" else column
        for _, column in table.items()
    ]
    return pd.concat(columns, axis=1).set_axis([inert(name) for name in table.columns], axis=1)
