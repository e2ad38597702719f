"""What a comparison found, in numbers."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from betahat.core.arrays import Vector
from betahat.core.lazy import lazy
from betahat.methods.fit import Fit
from betahat.methods.glm.base import FamilyFit
from betahat.sample.folds import Round
from betahat.sample.routes import Sample
from betahat.studies.held_out import HeldOutClasses
from betahat.studies.importance import IMPORTANCE_COLUMNS, Importance
from betahat.tuning.metrics import Metric
from betahat.tuning.search import Tuning

# A simpler model is recommended only if its estimated error is within this share of the least.
MARGIN, BASELINE_MARGIN = 0.01, 0.02


@dataclass(frozen=True)
class Evidence:
    """What the report draws on besides the ranking. The samples refer to the user's data and are no copy."""

    samples: dict[str, Sample]  # by method
    rounds: list[Round]
    tunings: dict[str, Tuning]
    metric: Metric
    deviations: Vector  # of the columns, by which coefficients are put on one scale
    classes: HeldOutClasses | None  # for the best method
    n_folds: int
    repeats: int
    n_test_rows: int
    time: str | None  # what the folds go forward in, if they do
    yardsticks: list[str]
    undermining: list[str]  # the kinds of check that were measured to matter to the ranking
    unchecked: list[str]
    n_jobs: int | None

    def __getstate__(self) -> dict[str, object]:
        """A pickle holds no rows."""
        return vars(self) | {"samples": {}, "rounds": [], "tunings": {}}


@dataclass(frozen=True, repr=False, eq=False)
class Findings:
    table: "pd.DataFrame"
    fits: dict[str, Fit]  # in the order of the table
    fold_errors: "pd.DataFrame"
    left_out: dict[str, str]
    notes: list[str]
    performance: "pd.DataFrame"
    checks: "pd.DataFrame"
    refits: Importance | None  # None without a method of our own that has predictors
    evidence: Evidence

    @property
    def importance(self) -> "pd.DataFrame":
        """By input column, the most important first: how much the held-out error rises in a refit without it.

        `importance` is in the units of `error`, with a 95% interval from `conf_low` to `conf_high`.
        `stand_ins` names the correlated columns that hide its worth.
        """
        return self.refits.table if self.refits else pd.DataFrame(columns=IMPORTANCE_COLUMNS)

    @property
    def best(self) -> str:
        """The method with the least error."""
        return str(self.table.index[0])

    @lazy
    def simplest(self) -> str:
        """Of the methods tied with the best and within 1% of its error, the one with the least `df`."""
        errors, tied = self.table["error"], self.table["tied"]
        excess = errors - errors.iloc[0]
        if tied["baseline"] and excess["baseline"] <= BASELINE_MARGIN * errors.iloc[0]:
            return "baseline"
        close = (tied & (excess <= MARGIN * errors.iloc[0] + 1e-24 * errors["baseline"])) | (
            errors.index == self.best
        )
        return str(self.table["df"][close].fillna(np.inf).round(6).idxmin())

    @property
    def baseline(self) -> Fit:
        """The record of the model with no predictors, which has the rows and columns of the comparison."""
        return self.fits["baseline"]

    @property
    def task(self) -> str:
        """ "regression" or "classification"."""
        return "classification" if self.baseline.schema.classes else "regression"

    @property
    def metric(self) -> str:
        """What `error` measures."""
        return self.evidence.metric.name

    @property
    def response(self) -> str:
        return str(self.baseline.schema.response_names[0])

    @property
    def n_rows(self) -> int:
        return self.baseline.n_rows

    @property
    def n_dropped(self) -> int:
        """How many rows were dropped for missing values."""
        return self.baseline.n_dropped

    @property
    def filled(self) -> dict[str, int]:
        """How many missing values were filled, by column."""
        return self.baseline.filled

    @property
    def pooled(self) -> dict[str, list[object]]:
        """The rare levels that were pooled, by factor."""
        return self.baseline.pooled

    @lazy
    def coefficients(self) -> "pd.DataFrame":
        """The linear models side by side, by term. For two classes, the log odds against the reference."""
        names = self.baseline.columns
        alike = {name: fit.coefficients for name, fit in self.fits.items() if fit.columns == names}
        linear = {name: values for name, values in alike.items() if values is not None and name != "baseline"}
        return pd.DataFrame(linear, index=pd.Index(["Intercept", *names], name="term"))

    @lazy
    def link_coefficients(self) -> "pd.DataFrame":
        """The same for the generalised linear models, whose coefficients are on the scale of their link."""
        linked = {
            name: np.append(fit.intercept, fit.coef)
            for name, fit in self.fits.items()
            if isinstance(fit, FamilyFit) and fit.link != "identity" and fit.columns == self.baseline.columns
        }
        return pd.DataFrame(linked, index=self.coefficients.index)

    @property
    def coefficient_sizes(self) -> Vector:
        """Each term's standardised size in the two best linear models: a poor one's estimates can be wild."""
        return self.sizes_of(self.coefficients)

    def sizes_of(self, coefficients: "pd.DataFrame") -> Vector:
        """The same for `link_coefficients`, or any such table."""
        sizes = coefficients.iloc[:, :2].abs().max(axis=1).to_numpy()
        return np.append(np.inf, sizes[1:] * self.evidence.deviations)

    @property
    def confusion(self) -> "pd.DataFrame | None":
        """For classes, the best method's held-out predictions (columns) of each true class (rows)."""
        if self.evidence.classes is None:
            return None
        names = self.baseline.schema.sorted_class_names
        return pd.DataFrame(
            self.evidence.classes.confusion, pd.Index(names, name="true"), pd.Index(names, name="predicted")
        )
