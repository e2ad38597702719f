"""The methods by the names that `compare` and the command line use."""

from dataclasses import dataclass
from importlib import import_module
from typing import Any

from betahat.core.errors import InputError, unknown


@dataclass(frozen=True)
class Entry:
    """The public names of its classes, which are imported only when needed."""

    regressor: str | None = None
    classifier: str | None = None
    by_default: bool = True


CATALOGUE = {
    "ols": Entry("OLS"),
    "ridge": Entry("Ridge"),
    "lasso": Entry("Lasso"),
    "elastic_net": Entry("ElasticNet"),
    "group_lasso": Entry("GroupLasso", by_default=False),
    "bridge": Entry("Bridge", by_default=False),
    "least_angle": Entry("LeastAngle", by_default=False),
    "best_subset": Entry("BestSubset"),
    "stepwise": Entry("Stepwise"),
    "pcr": Entry("PCR"),
    "pls": Entry("PLS"),
    "indicator": Entry(classifier="IndicatorRegression"),
    "lda": Entry(classifier="LDA"),
    "qda": Entry(classifier="QDA"),
    "rda": Entry(classifier="RDA"),
    "logistic": Entry(classifier="Logistic"),
    "penalized_logistic": Entry(classifier="PenalizedLogistic"),
    "knn": Entry("KNNRegressor", "KNNClassifier"),
}


def canonical(name: str) -> str:
    spelt = name.strip().lower().replace("-", "_")
    if spelt not in CATALOGUE:
        raise unknown("method", name, CATALOGUE)
    return spelt


def task_of(name: str) -> bool | None:
    """Whether a method classifies. None if it does either."""
    entry = CATALOGUE[canonical(name)]
    return None if entry.regressor and entry.classifier else entry.regressor is None


def default_names(classify: bool) -> list[str]:
    return [
        name for name, entry in CATALOGUE.items() if entry.by_default and task_of(name) in (None, classify)
    ]


def class_of(name: str, classify: bool) -> Any:
    entry = CATALOGUE[canonical(name)]
    if (public := entry.classifier if classify else entry.regressor) is None:
        kinds = ("a number", "classes")
        raise InputError(
            f"{name} predicts {kinds[not classify]}, and the response is taken to be {kinds[classify]}. "
            "Choose another method, or set the task."
        )
    return getattr(import_module("betahat"), public)
