"""Results as JSON for other programs."""

import json
import math
from typing import Any

import numpy as np

from betahat.data.table import level_name

_STATISTICS = (
    "df sigma r_squared adjusted_r_squared df_resid rank aliased log_likelihood aic bic deviance "
    "null_deviance separated selected certified classes"
)


def print_json(document: dict[str, Any]) -> None:
    print(json.dumps(_plain(document), indent=2, allow_nan=False))


def model_document(model: Any) -> dict[str, Any]:
    fit = model._fitted
    document = {
        "response": ", ".join(fit.schema.response_names),
        "n_rows": fit.n_rows,
        "n_dropped": fit.n_dropped,
        "filled": model.filled_,
        "pooled": model.pooled_,
        "tuning": {name: values[0] for name, values in fit.chosen.parameters.items()},
        "coefficients": {},
    }
    if hasattr(model, "coef_table"):
        table = model.coef_table()
        document["coefficients"] = {"Intercept": 0.0} | _by_term(table["estimate"])
        document |= {name: _by_term(table[name]) for name in table.columns.drop("estimate")}
    document |= {
        name: getattr(model, f"{name}_") for name in _STATISTICS.split() if hasattr(model, f"{name}_")
    }
    if fit.curve is not None:
        document["cv"] = model.cv_.to_dict("list")
    return document | {"notes": [*fit.schema.encoder.notes, *fit.notes]}


def comparison_document(result: Any) -> dict[str, Any]:
    names = (
        "task",
        "response",
        "metric",
        "n_rows",
        "n_dropped",
        "filled",
        "pooled",
        "best",
        "simplest",
        "verdict",
        "left_out",
        "notes",
    )
    document = {name: getattr(result, name) for name in names}
    document |= {"table": result.table.to_dict("index"), "coefficients": result.coefficients.to_dict()}
    return document | ({} if result.confusion is None else {"confusion": result.confusion.to_dict("index")})


def _by_term(column: Any) -> dict[str, Any]:
    """With several classes or responses, each term has a value for each."""
    if column.index.nlevels == 1:
        return dict(column.items())
    terms: dict[str, Any] = {}
    for (owner, term), value in column.items():
        terms.setdefault(term, {})[level_name(owner)] = value
    return terms


def _plain(value: Any) -> Any:
    """JSON has no NaN or infinity, so those are null."""
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [_plain(item) for item in value]
    value = value.item() if isinstance(value, np.generic) else value
    return None if isinstance(value, float) and not math.isfinite(value) else value
