"""Logistic regression by maximum likelihood, with inference (ESL 4.4)."""

import numpy as np

from betahat.core.arrays import Vector
from betahat.core.errors import InputError, check_choice
from betahat.core.path import Grid, Path
from betahat.inference import sandwich
from betahat.methods.base import Final, parameters
from betahat.methods.classification import likelihood
from betahat.methods.classification.base import ClassifierMethod
from betahat.methods.classification.likelihood import LikelihoodStatistics
from betahat.methods.classification.logistic_fit import LogisticRegressionFit
from betahat.methods.inferential import InferentialMethod
from betahat.sample.folds import Subset
from betahat.sample.routes import Part, Sample
from betahat.sample.rows import Rows
from betahat.solvers.glm.newton import Solution


@parameters
class LogisticMethod(ClassifierMethod, InferentialMethod):
    fit_intercept: bool = True
    weight_type: str | None = None
    firth: bool = False

    title = "Logistic regression"
    record = LogisticRegressionFit

    def _check(self, rows: Rows) -> None:
        if self.weight_type is not None:
            check_choice("weight_type", self.weight_type, ("frequency", "sampling"))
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
        likelihood.check_size(rows)

    def _kind(self, rows: Rows) -> str:
        is_sampled = rows.is_weighted and (
            self.weight_type == "sampling" if self.weight_type else not rows.weights_are_counts
        )
        return sandwich.chosen_kind(self.covariance, rows, is_sampled)

    def _setting(self, rows: Rows) -> tuple[bool, bool]:
        return bool(self.fit_intercept and rows.layout.intercept), bool(self.firth)

    def _streamed(self, sample: Sample) -> dict[Subset | None, Solution]:
        return sample.shared(("logistic", self._setting(sample.rows)), dict)

    def prepare(self, sample: Sample, subsets: list[Subset | None], grid: Grid) -> None:
        self._check(sample.rows)
        setting, known = self._setting(sample.rows), self._streamed(sample)
        sample.whole.problem(setting[0], True)
        if not sample.rows.in_memory and (wanted := [subset for subset in subsets if subset not in known]):
            parts = [Part(sample, subset) if subset else sample.whole for subset in wanted]
            known.update(zip(wanted, likelihood.fit_parts(parts, *setting), strict=True))

    def _solution(self, part: Part) -> Solution:
        setting = self._setting(part.rows)

        def compute() -> Solution:
            return self._streamed(part.sample).get(part.subset) or likelihood.fit_parts([part], *setting)[0]

        return part.kept(("logistic", setting), compute)

    def path(self, part: Part, grid: Grid) -> Path:
        self._check(part.rows)
        return likelihood.path_of(self._solution(part), part.rows.n_columns)

    def degrees_of_freedom(self, part: Part, path: Path) -> Vector:
        return np.array([(part.rows.n_classes - 1.0) * self._solution(part).likelihood.frame.rank])

    def statistics(self, final: Final) -> LikelihoodStatistics:
        self.mention_groups(final)
        part, kind = final.part, self._kind(final.part.rows)
        intercept, firth = self._setting(part.rows)
        weights = self.weight_type or ("frequency" if kind == "classical" else "sampling")
        solution, problem = self._solution(part), part.problem(intercept, True)
        return likelihood.describe(solution, problem, final, kind, weights, firth)
