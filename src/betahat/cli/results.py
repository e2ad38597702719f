"""Results as JSON for other programs."""

import json
import math

import numpy as np
import pandas as pd

from betahat.data.table import level_name
from betahat.methods.additive.fit import AdditiveFit
from betahat.methods.fit import Fit
from betahat.report.verdict import conclusion, heading
from betahat.studies.findings import Findings

_STATISTICS = (
    "df sigma r_squared adjusted_r_squared df_resid rank aliased log_likelihood aic bic deviance "
    "null_deviance separated selected certified classes family shape dispersion"
)
_FINDINGS = "task response metric n_rows n_dropped filled pooled best simplest verdict left_out notes"


def print_json(document: dict[str, object]) -> None:
    print(json.dumps(_plain(document), indent=2, allow_nan=False))


def model_document(fit: Fit) -> dict[str, object]:
    document: dict[str, object] = {
        "response": ", ".join(fit.schema.response_names),
        "n_rows": fit.n_rows,
        "n_dropped": fit.n_dropped,
        "filled": fit.filled,
        "pooled": fit.pooled,
        "tuning": {name: values[0] for name, values in fit.chosen.parameters.items()},
        "coefficients": {},
    }
    if hasattr(fit, "coef_table"):
        table = fit.coef_table()
        document["coefficients"] = ({} if fit.schema.absorbed else {"Intercept": 0.0}) | _by_term(
            table["estimate"]
        )
        document |= {name: _by_term(table[name]) for name in table.columns.drop("estimate")}
    if isinstance(fit, AdditiveFit):
        document |= {"intercept": getattr(fit, "intercept", None), "terms": fit.terms.to_dict("index")}
    document |= {name: getattr(fit, name) for name in _STATISTICS.split() if hasattr(fit, name)}
    document |= {"link": fit.link} if "family" in document else {}
    if fit.schema.absorbed:
        document["absorbed"] = {factor.name: factor.n_levels for factor in fit.schema.absorbed}
        document |= {
            name: getattr(fit, name) for name in ("within_r_squared", "n_singletons") if hasattr(fit, name)
        }
    if fit.cv is not None:
        document["cv"] = fit.cv.to_dict("list")
    return document | {"notes": fit.remarks}


def comparison_document(result: Findings) -> dict[str, object]:
    names = _FINDINGS.split()
    document = {
        name: "\n".join(conclusion(result)) if name == "verdict" else getattr(result, name) for name in names
    }
    document |= {"table": result.table.to_dict("index"), "coefficients": result.coefficients.to_dict()}
    document |= (
        {} if result.link_coefficients.empty else {"link_coefficients": result.link_coefficients.to_dict()}
    )
    document |= {name: getattr(result, name).to_dict("index") for name in ("performance", "importance")}
    document |= {"heading": heading(result), "checks": result.checks.to_dict("records")}
    return document | ({} if result.confusion is None else {"confusion": result.confusion.to_dict("index")})


def _by_term(column: "pd.Series") -> dict[str, object]:
    """With several classes or responses, each term has a value for each."""
    if column.index.nlevels == 1:
        return dict(column.items())
    terms: dict[str, dict[str, object]] = {}
    for (owner, term), value in column.items():
        terms.setdefault(term, {})[level_name(owner)] = value
    return dict(terms)


def _plain(value: object) -> object:
    """JSON has no NaN or infinity, so those are null."""
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [_plain(item) for item in value]
    value = value.item() if isinstance(value, np.generic) else value
    return None if isinstance(value, float) and not math.isfinite(value) else value
