"""From each older format to the next. An upgrade takes and gives plain JSON, and knows no class."""

from collections.abc import Callable

from betahat.storage.values import Json

Sections = dict[str, Json]

_KINDS_OF_1 = {
    "LinearPath": ("linear", "identity"),
    "LogitPath": ("linear", "logit"),
    "CentredPath": ("centred_linear", "logit"),
    "IndicatorPath": ("centred_linear", "identity"),
    "QuadraticPath": ("quadratic", "logit"),
    "NeighbourPath": ("neighbours", "identity"),
}
_LINEAR_OF_1 = {"parameters": "tuning_values", "coef": "coefficients", "intercept": "intercepts"}
_RENAMED_IN_2: dict[str, dict[str, str]] = {
    **dict.fromkeys(_KINDS_OF_1, _LINEAR_OF_1),
    "QuadraticPath": {"parameters": "tuning_values", "families": "covariances", "family_of": "covariance_of"},
    "NeighbourPath": {
        "parameters": "tuning_values",
        "points": "rows",
        "multiplier": "column_scales",
        "relative_slack": "tie_tolerance",
        "smoothing": "prior_votes",
    },
    "Family": {"sphering": "scales", "shapes": "classes"},
    "Encoder": {"times": "time_columns"},
    "Variable": {"state": "learnt", "suffixes": "column_suffixes"},
    "Basis": {"aliases": "null_space"},
    "LeastSquaresFit": {
        "squares": "sums_of_squares",
        "roots": "covariance_roots",
        "df": "test_df",
        "moments": "column_moments",
    },
    "LogisticFit": {
        "root": "covariance_root",
        "information_root": "classical_root",
        "finite": "is_finite",
        "escapes": "separating_directions",
        "moments": "column_moments",
    },
    "DiscriminantDetails": {"means": "class_means"},
    "Canonical": {"between": "between_variances"},
}


def _array_of_1(array: dict[str, Json]) -> dict[str, Json]:
    kind = {"f": "number", "i": "integer", "u": "integer", "b": "boolean"}[array["dtype"][0]]
    return {"type": kind, "shape": array["shape"], "order": array["order"], "values": array["array"]}


def _tagged_of_1(value: Json) -> Json:
    """A value of any type, as a parameter is."""
    match value:
        case {"array": _}:
            return _array_of_1(value)
        case {"record": "Folds", "fields": fields}:
            return {"folds": [fields["n_folds"], fields["repeats"]]}
        case dict():
            return {tag: _tagged_of_1(item) for tag, item in value.items()}
        case list():
            return [_tagged_of_1(item) for item in value]
    return value


def _plain_of_1(value: Json) -> Json:
    """A value whose type the format knows, and so needs no tag."""
    match value:
        case {"array": _}:
            return _array_of_1(value)
        case {"float": text}:
            return text
        case {"dict": pairs}:
            return {key: _plain_of_1(item) for key, item in pairs}
        case {"record": name, "fields": fields}:
            plain = {key: _plain_of_1(item) for key, item in fields.items()}
            if name == "Variable":
                plain["state"] = {key: _tagged_of_1(item) for key, item in fields["state"]["dict"]}
                plain["levels"] = fields["levels"] and fields["levels"]["tuple"]
            if name in _KINDS_OF_1:
                plain["kind"], plain["link"] = _KINDS_OF_1[name]
            return {_RENAMED_IN_2.get(name, {}).get(key, key): item for key, item in plain.items()}
        case {"tuple": items} | (list() as items):
            return [_plain_of_1(item) for item in items]
    return value


def _from_1(old: Sections) -> Sections:
    """Version 1 wrote the fields of the classes of its day. Its models drop incomplete rows."""
    name, fit = old["class"], _plain_of_1(old["fit"])
    schema, details = fit["schema"], fit["details"]
    encoder, variables = schema["encoder"], []
    for term in encoder["terms"]:
        if isinstance(term, dict):
            variables += term["variables"]
            term["variables"] = list(range(len(variables) - len(term["variables"]), len(variables)))
    parameters = _tagged_of_1(old["parameters"]) | {"missing": "drop"}
    new = {
        "method": {"class": name, "parameters": parameters},
        "training": {
            "rows": fit["n_rows"],
            "dropped_rows": fit["n_dropped"],
            "metric": fit["metric"],
            "notes": fit["notes"],
        },
        "encoding": encoder
        | {"variables": variables, "responses": schema["responses"], "weights": schema["weights"]},
        "predictor": fit["chosen"] | {"df": fit["df"]["values"][fit["choice"]]},
        "tuning": {
            "rule": fit["rule"],
            "chosen": fit["choice"],
            "one_standard_error": fit["one_standard_error"],
            "curve": fit["curve"],
        },
        "path": fit["path"] | {"df": fit["df"]},
    }
    if name == "Ridge":
        width, values, by_column = details["shape"][1], details["values"], details["order"] == "F"
        rows = [values[row::2] if by_column else values[row * width : (row + 1) * width] for row in (0, 1)]
        details = {
            key: {"type": "number", "shape": [width], "values": row}
            for key, row in zip(["variances", "shrinkage"], rows, strict=True)
        }
    if name in ("OLS", "Logistic"):
        details["covariance"] = parameters["covariance"]
    if name == "Logistic":  # its weights were counts, and its tests normal
        parameters["weight_type"] = details["weight_type"] = "frequency"
        details |= {"test_df": "inf", "n": sum(details["class_weights"]["values"])}
    if name == "KNNClassifier":  # its probabilities were the plain shares of the vote
        parameters["prior_votes"] = new["predictor"]["prior_votes"] = 0.0
    if name in ("KNNRegressor", "KNNClassifier"):
        details = dict(zip(["place_of_row", "row_weights"], details, strict=True))
    return new | {"inference" if name in ("OLS", "Logistic") else "statistics": details}


# By the version that each takes.
UPGRADES: dict[int, Callable[[Sections], Sections]] = {1: _from_1}
