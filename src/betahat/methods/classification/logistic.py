"""Logistic regression by maximum likelihood, with inference (ESL 4.4)."""

from dataclasses import replace

import numpy as np

from betahat.core.arrays import Mask, Matrix, Vector
from betahat.core.errors import InputError, listing
from betahat.core.path import ABSENT, LogitPath, Path
from betahat.data.encoding.schema import Schema
from betahat.families.binomial import family_of_classes
from betahat.inference import sandwich
from betahat.methods.base import Final, parameters
from betahat.methods.classification.base import ClassifierMethod
from betahat.methods.classification.logistic_fit import LogisticRegressionFit
from betahat.methods.glm.likelihood import Assumptions, LikelihoodMethod, LikelihoodStatistics, functions_of
from betahat.sample.passes import run
from betahat.sample.routes import Part
from betahat.sample.rows import Rows
from betahat.solvers.glm import separation
from betahat.solvers.glm.firth import JeffreysPrior
from betahat.solvers.glm.fitting import Model
from betahat.solvers.glm.newton import Solution, newton


@parameters
class LogisticMethod(ClassifierMethod, LikelihoodMethod):
    firth: bool = False

    title = "Logistic regression"
    record = LogisticRegressionFit
    weight_types = ("frequency", "sampling")
    penalised_name = "PenalizedLogistic"

    def check_rows(self, rows: Rows) -> None:
        if not isinstance(self.firth, bool | np.bool_):
            raise InputError(f"firth must be True or False, not {self.firth!r}.")
        if self.firth and rows.n_classes > 2:
            raise InputError(
                f"firth=True is for two classes, and there are {rows.n_classes}. Use PenalizedLogistic."
            )
        if self.firth and self._kind(rows) != "classical":
            raise InputError(
                "Robust covariances, which groups and sampling weights call for, are those of maximum "
                "likelihood. With firth=True, set covariance='classical'."
            )
        if self.covariance in ("hc2", "hc3") and rows.n_classes > 2:
            raise InputError(
                f"covariance={self.covariance!r} is for two classes. Use 'hc0', 'hc1' or 'cluster'."
            )
        super().check_rows(rows)

    def _kind(self, rows: Rows) -> str:
        is_sampled = rows.is_weighted and (
            self.weight_type == "sampling" if self.weight_type else not rows.weights_are_counts
        )
        return sandwich.chosen_kind(self.covariance, rows, is_sampled)

    def model(self, n_classes: int) -> Model:
        return Model(family_of_classes(n_classes), bool(self.firth))

    def contrasts(self, schema: Schema) -> Matrix:
        """The fit is against the first class, and the report against the reference."""
        picks = np.eye(len(schema.classes))[schema.class_order, 1:]
        return np.asarray(picks[1:] - picks[0])

    def path_of(self, solution: Solution, n_columns: int) -> Path:
        class_weights = solution.likelihood.null.totals
        coef = np.zeros((len(class_weights), 1 + n_columns))
        coef[class_weights == 0, 0] = ABSENT
        coef[class_weights.nonzero()[0][1:]] = functions_of(solution, n_columns)
        return LogitPath.of({}, coef[None, :, 1:], coef[None, :, 0])

    def degrees_of_freedom(self, part: Part, path: Path) -> Vector:
        return np.array([(part.rows.n_classes - 1.0) * self._solution(part).likelihood.frame.rank])

    def statistics(self, final: Final) -> LikelihoodStatistics:
        self.mention_groups(final)
        kind, maximum = self._kind(final.part.rows), self.maximum(final.part)
        weights = self.weight_type or ("frequency" if kind == "classical" else "sampling")
        found, solution = self.describe(final, maximum, Assumptions(kind, weights)), maximum.solution
        if not self.firth:
            return found
        gain = _penalised_null_loss(solution, final.part.rows) - solution.loss - solution.penalty
        return replace(found, likelihood_ratio=2 * max(float(gain), 0.0))

    def separation_note(self, final: Final, finite: Mask, complete: bool) -> str:
        rows = final.part.rows
        names = np.array(rows.layout.names, dtype=object)
        remedy = ("Use firth=True, or" if rows.n_classes == 2 else "Use a penalty:") + " PenalizedLogistic."
        columns = listing(names[~finite[:, 1:].all(axis=0)])
        if not complete:
            return (
                f"Quasi-complete separation: {columns} can rule out a class for some rows, so the likelihood "
                f"has no maximum. Their estimates are arbitrary and have no Wald test. {remedy}"
            )
        alone = listing(names[separation.lone_separators(rows)])
        cause = f"{alone} alone can part a class from the rest, and " if alone else ""
        return (
            f"Complete separation: {cause}a combination of {columns} classifies every row, so the likelihood "
            f"has no maximum. The estimates are arbitrary and have no Wald test. {remedy}"
        )


def _penalised_null_loss(solution: Solution, rows: Rows) -> float:
    """With every slope held at zero, and Firth's penalty still that of all the columns."""
    likelihood, frame, null = solution.likelihood, solution.likelihood.frame, solution.likelihood.null
    if not null.has_offsets:  # the leverages add up to the rank, and the penalty gives each class half
        return null.family.null_model(
            null.totals + frame.rank / 2 * (null.totals > 0), frame.has_intercept
        ).loss
    start, prior = np.zeros(solution.coef.shape), JeffreysPrior(likelihood)
    start[:, 0], within = null.scores, np.eye(frame.rank)[:, : int(frame.has_intercept)]
    found = run(newton(likelihood, start, None, prior.tolerance, prior, within), rows)
    return found.loss + found.penalty
