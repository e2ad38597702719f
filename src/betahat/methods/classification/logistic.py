"""Logistic regression by maximum likelihood, with inference (ESL 4.4)."""

from collections.abc import Callable
from math import inf, isinf
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy import special

from betahat.core.arrays import Matrix, Vector, column_squares, ratio
from betahat.core.errors import InputError, check_choice
from betahat.core.path import Grid, Path
from betahat.core.threads import use_threads
from betahat.core.wording import number, p_value
from betahat.data.dataset import Dataset
from betahat.data.new_rows import row_labels
from betahat.inference import sandwich
from betahat.inference.estimates import Estimates
from betahat.inference.significance import Test, critical_value
from betahat.methods.base import estimator
from betahat.methods.classification import likelihood as logistic_fit
from betahat.methods.classification.base import LinearClassifier
from betahat.methods.classification.likelihood import LogisticFit
from betahat.methods.inferential import Inferential
from betahat.sample.folds import Subset
from betahat.sample.routes import Part, Sample
from betahat.sample.rows import Block, Rows
from betahat.solvers.glm.likelihood import Fitted
from betahat.solvers.glm.newton import Solution
from betahat.solvers.glm.separation import FLAT
from betahat.tuning.criteria import information


@estimator
class Logistic(LinearClassifier, Inferential):
    """Binomial or multinomial logistic regression, unpenalised and converged to rounding.

    Tables and tests are against the first class: first in a categorical's own order, or as the formula says,
    as in `relevel(y, "control") ~ x`. `coef_` and the predictions always follow the sorted `classes_`.
    Where classes are separated the likelihood has no maximum: the fit warns, lists the columns in
    `separated_`, and stops where the separated rows' probabilities are all but 0 or 1.
    There may be at most 5,000 coefficients.

    Parameters
    ----------
    fit_intercept : bool
    covariance : "classical", "hc0", "hc1", "hc2", "hc3" or "cluster", optional
        By default "cluster" if `fit` is given `groups`, "hc1" for sampling weights, and otherwise
        "classical". "hc2" and "hc3" need two classes.
    weight_type : "frequency" or "sampling", optional
        Whether a weight is a count of rows, or the inverse of the chance that the row was sampled. By default
        whole numbers are counts, except that a robust covariance takes each row as one unit.
    firth : bool
        Penalise by Jeffreys' prior, which reduces bias and keeps every estimate finite. For two classes.

    Examples
    --------
    >>> from betahat.data.examples import load_example
    >>> model = Logistic("I(progression > 200) ~ bmi + bp").fit(load_example("diabetes"))
    >>> model.odds_ratios().round(2).loc["bmi"].tolist()
    [1.31, 1.23, 1.41]
    >>> model.likelihood_ratio_test().df
    2
    """

    fit_intercept: bool = True
    weight_type: str | None = None
    firth: bool = False

    _title: ClassVar[str] = "Logistic regression"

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
        logistic_fit.check_size(rows)

    def _kind(self, rows: Rows) -> str:
        is_sampled = rows.is_weighted and (
            self.weight_type == "sampling" if self.weight_type else not rows.weights_are_counts
        )
        return sandwich.chosen_kind(self.covariance, rows, is_sampled)

    def _setting(self, rows: Rows) -> tuple[bool, bool]:
        return bool(self.fit_intercept and rows.layout.intercept), bool(self.firth)

    def _streamed(self, sample: Sample) -> dict[Subset | None, Solution]:
        return sample.shared(("logistic", self._setting(sample.rows)), dict)

    def _prepare(self, sample: Sample, subsets: list[Subset | None], grid: Grid) -> None:
        self._check(sample.rows)
        setting, known = self._setting(sample.rows), self._streamed(sample)
        sample.whole.problem(setting[0], True)
        if not sample.rows.in_memory and (wanted := [subset for subset in subsets if subset not in known]):
            parts = [Part(sample, subset) if subset else sample.whole for subset in wanted]
            known.update(zip(wanted, logistic_fit.fit_together(parts, *setting), strict=True))

    def _solution(self, part: Part) -> Solution:
        self._check(part.rows)
        setting = self._setting(part.rows)
        return self._streamed(part.sample).get(part.subset) or part.kept(
            ("logistic", setting), lambda: logistic_fit.fit_part(part, *setting)
        )

    def _path(self, part: Part, grid: Grid) -> Path:
        return logistic_fit.path_of(self._solution(part), part.rows.n_columns)

    def _df(self, part: Part, path: Path) -> Vector:
        return np.array([(part.rows.n_classes - 1.0) * self._solution(part).likelihood.frame.rank])

    def _details(
        self, dataset: Dataset, part: Part, chosen: Path, note: Callable[[str], None]
    ) -> LogisticFit:
        intercept, firth = self._setting(part.rows)
        problem, kind, order = (
            part.problem(intercept, True),
            self._kind(part.rows),
            dataset.schema.class_order,
        )
        weights = self.weight_type or ("frequency" if kind == "classical" else "sampling")
        return logistic_fit.describe(
            self._solution(part), problem, part.rows, order, kind, weights, firth, note
        )

    @property
    def _result(self) -> LogisticFit:
        return self._fitted.details  # type: ignore[no-any-return]

    def _estimates(self, response: Any = None) -> Estimates:
        if response is not None:
            raise InputError(
                "Logistic has one response. With several classes, name a coefficient as class:term."
            )
        result = self._result
        root = result.root if result.information_root is None else result.information_root
        classical = Estimates(self._log_odds, self._basis(), root, result.df, result.finite, self._confounded)
        return classical if result.information_root is None else classical.robust(result.root)

    def _index(self) -> Any:
        return self._parameter_index(self._compared_classes, self._has_intercept)

    @property
    def _is_sampled(self) -> bool:
        return self._result.weight_type == "sampling" and self._fitted.schema.weights is not None

    @property
    def _finite(self) -> Vector:
        """For each row of the coefficient table."""
        return self._result.finite[:, 1 - self._has_intercept :].ravel()

    @property
    def deviance_(self) -> float:
        """Minus twice the log-likelihood; under separation, its limit."""
        return self._result.deviance

    @property
    def null_deviance_(self) -> float:
        """The deviance with no columns."""
        return self._result.null_deviance

    @property
    def log_likelihood_(self) -> float:
        """Without Firth's penalty."""
        return -self.deviance_ / 2

    @property
    def aic_(self) -> float:
        return self._information("aic")

    @property
    def bic_(self) -> float:
        """With the total of frequency weights as the number of rows."""
        return self._information("bic")

    def _information(self, rule: str) -> float:
        return float(information(rule, np.array(self.log_likelihood_), np.array(self.rank_), self._result.n))

    @property
    def rank_(self) -> int:
        """The number of coefficients that were estimated, across the classes and with their intercepts."""
        return self._result.rank * len(self._result.finite)

    @property
    def df_resid_(self) -> float:
        """Each row, or unit of frequency weight, has one degree of freedom for each class but the first."""
        return float(self._result.n * len(self._result.finite) - self.rank_)

    @property
    def separated_(self) -> list[str]:
        """The columns with a coefficient that separation leaves without a finite estimate."""
        names = self.columns_
        return [names[j] for j in np.flatnonzero(~self._result.finite[:, 1:].all(axis=0))]

    @property
    def covariance_(self) -> Any:
        """The covariance matrix of the coefficients, of the kind that `covariance` names."""
        return super().covariance_.where(np.outer(self._finite, self._finite))

    def coef_table(self, level: float = 0.95) -> Any:
        """Log odds against the reference, with Wald tests and intervals; by class, if there are many."""
        if self._result.basis is None:
            empty = dict.fromkeys(["std_error", "statistic", "p_value", "conf_low", "conf_high"], np.nan)
            values = self._log_odds[:, 1 - self._has_intercept :].ravel()
            table = pd.DataFrame({"estimate": values, **empty}, index=self._index())
            return table.rename_axis(columns=self._odds_of())
        table = self._table(level)
        table.columns.name = f"{self._odds_of()}, {table.columns.name}"
        return table if self._finite.all() else table.assign(std_error=table["std_error"].where(self._finite))

    def odds_ratios(self, level: float = 0.95) -> Any:
        """`odds_ratio`, `conf_low` and `conf_high`: the factor on the odds for each unit of a column."""
        table = self.coef_table(level)[["estimate", "conf_low", "conf_high"]]
        with np.errstate(over="ignore"):
            return (
                np.exp(table).rename(columns={"estimate": "odds_ratio"}).rename_axis(columns=self._odds_of())
            )

    def likelihood_ratio_test(self) -> Test:
        """The overall test that every coefficient but the intercepts is zero. Firth's is penalised.

        With a robust covariance the ratio is not chi-square, so the test is Wald's, and its name says so.
        """
        if self._is_robust:
            return self._test_of_terms("All terms (Wald)", range(len(self._fitted.schema.encoder.terms)))
        df = self.rank_ - self._has_intercept * len(self._result.finite)
        return Test.of_squares("All terms", self._result.likelihood_ratio, df)

    def predict_interval(self, X: Any, *, level: float = 0.95) -> Any:
        """`fit`, `lower` and `upper` for the probability of the class that is not the reference, or of each.

        The intervals are Wald's for the log odds of a class against all the others. Limits are NaN where
        aliasing or separation leaves those undetermined.
        """
        estimates, line, result = self._estimates(), self._line, self._result
        escapes = Estimates(estimates.values, estimates.basis, result.escapes, inf, result.finite)
        critical, order = critical_value(level, result.df), self._fitted.schema.class_order
        n_classes = len(order)

        def limits(rows: Any) -> Matrix:
            logs, spread = line.predict(rows)[:, 0, order], estimates.spread_at(rows)
            drift = escapes.spread_at(rows) if result.escapes.size else None
            found = []
            for k in [1] if n_classes == 2 else np.argsort(order):
                others = np.where(np.arange(n_classes) == k, -inf, logs)
                rest = special.logsumexp(others, axis=1)
                slopes = ((np.arange(n_classes) == k) - np.exp(others - rest[:, None]))[:, 1:]
                margin = critical * _lengths(slopes, spread)
                if drift is not None:
                    sizes = np.linalg.norm(estimates.basis.coordinates(rows), axis=1)
                    margin[_lengths(slopes, drift) > FLAT * sizes] = np.nan
                elif not result.finite.all():
                    margin[:] = np.nan
                found += [special.expit(logs[:, k] - rest + side * margin) for side in (-1, 1)]
                found.insert(-2, np.exp(logs[:, k]))
            return np.column_stack(found)

        names = ["fit", "lower", "upper"]
        columns = (
            names
            if n_classes == 2
            else pd.MultiIndex.from_product([self.classes_, names], names=["class", None])
        )
        return pd.DataFrame(self._map_rows(X, limits), index=row_labels(X), columns=columns)

    def diagnostics(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """For each training row: its fit, its residuals of several kinds, its leverage and Cook's distance.

        Pass the data that were given to `fit`. As in R, a weighted row is taken with all its repeats.
        With more than two classes, `fitted` is the own class's probability, and residuals have no sign.
        """
        with use_threads(self.n_jobs):
            return self._diagnose(self._training_block(X, y, sample_weight))

    def _diagnose(self, block: Block) -> Any:
        """Pregibon's (1981) measures, in the form of Lesaffre and Albert (1989) for several classes."""
        result, weights, n_functions = self._result, block.row_weights, len(self._result.finite)
        order = self._fitted.schema.class_order
        classes, scores = np.argsort(order)[block.classes], self._line.predict(block.X)[:, 0, order].T
        fitted = Fitted.of(np.ascontiguousarray(scores[1:] - scores[0]), classes)
        root = result.root if result.information_root is None else result.information_root
        spread = Estimates(self._log_odds, self._basis(), root, inf, result.finite).spread_at(block.X)
        covariance = weights[:, None, None] * spread @ spread.transpose(0, 2, 1)
        shares, residuals = fitted.probabilities[1:].T[:, :, None], fitted.residuals.T[:, :, None]
        hat = shares * (np.eye(n_functions) - shares.transpose(0, 2, 1)) @ covariance
        left = np.eye(n_functions) - hat
        free = np.linalg.det(left) > 1e-10
        deleted = np.linalg.solve(np.where(free[:, None, None], left, np.eye(n_functions)), residuals)
        cooks = weights * (deleted * (covariance @ deleted)).sum(axis=(1, 2)) / max(self.rank_, 1)
        sign = 2.0 * classes - 1 if n_functions == 1 else 1.0
        with np.errstate(over="ignore"):
            pearson = sign * np.sqrt(weights * np.expm1(fitted.losses))
        table = {
            "fitted": fitted.probabilities[1] if n_functions == 1 else np.exp(-fitted.losses),
            "residual": sign * -np.expm1(-fitted.losses),
            "pearson": pearson,
            "deviance": sign * np.sqrt(2 * weights * fitted.losses),
            "leverage": np.trace(hat, axis1=1, axis2=2),
            "cooks_distance": np.where(free, cooks, np.nan),
        }
        if n_functions == 1:
            odds = ratio(table["leverage"], free * left[:, 0, 0], np.nan)
            table["standardized"] = table["deviance"] * np.sqrt(1 + odds)
            table["studentized"] = sign * np.hypot(table["deviance"], np.sqrt(odds) * pearson)
        return pd.DataFrame(table, index=block.labels)

    def _summary_table(self) -> Any:
        return self.coef_table()

    def _facts(self) -> list[str]:
        names, result, facts = self._fitted.schema.class_names, self._result, super()._facts()[:1]
        facts += [f"Modelling the log odds of each class against {names[0]!r}"] * (len(names) > 2)
        if not self._is_sampled:
            facts.append(
                f"Deviance: {number(self.deviance_, 6)} on {number(self.df_resid_, 10)} degrees of freedom, "
                f"null deviance: {number(self.null_deviance_, 6)}"
            )
        if not self._is_robust or result.basis is not None:
            facts += self._overall()
        if not self._is_sampled:
            facts.append(
                f"Log-likelihood: {number(self.log_likelihood_, 6)}, AIC: {number(self.aic_, 6)}, "
                f"BIC: {number(self.bic_, 6)}"
            )
        if result.information_root is not None:
            facts += self._without_variance(self._estimates(), result.finite)
        return facts + self._assumptions(result.weight_type, "Firth's penalty" * bool(self.firth))

    def _overall(self) -> list[str]:
        test = self.likelihood_ratio_test()
        name, freedom = "Penalised likelihood ratio" if self.firth else "Likelihood ratio", f"{test.df}"
        if self._is_robust:
            name = "Wald chi-square" if isinf(test.df_resid) else "Wald F"
            freedom += "" if isinf(test.df_resid) else f" and {number(test.df_resid)}"
        line = f"{name}: {number(test.statistic)} on {freedom} degrees of freedom"
        return [] if np.isnan(test.p_value) else [f"{line}, p-value: {p_value(test.p_value)}"]


def _lengths(slopes: Matrix, spread: Matrix) -> Vector:
    """For each row, the length of a combination of its functions' spreads."""
    return np.sqrt(column_squares(np.einsum("ik,ikj->ji", slopes, spread)))
