"""What a fit by maximum likelihood tells: tests, ratios, intervals and the analysis of deviance (ESL 4.4)."""

from abc import abstractmethod
from dataclasses import replace
from math import inf, isinf

import numpy as np
import pandas as pd

from betahat.core.arrays import Mask, Matrix, Predictors, Vector, column_squares, ratio
from betahat.core.errors import InputError, unknown
from betahat.core.threads import parallel_map, use_threads
from betahat.core.wording import number, p_value
from betahat.data.encoding.encoder import positional
from betahat.data.table import Given
from betahat.families.family import Fitted, HessianTerms
from betahat.inference.estimates import Estimates
from betahat.inference.significance import Test, critical_value
from betahat.methods.glm.likelihood import (
    LikelihoodMethod,
    LikelihoodStatistics,
    functions_of,
    readings,
    widened,
)
from betahat.methods.inferential import InferenceFit, criteria_line, table_of_tests
from betahat.sample.routes import Sample
from betahat.sample.rows import Block, MemoryRows
from betahat.solvers.glm.fitting import Model
from betahat.solvers.glm.newton import Solution
from betahat.solvers.glm.profile import profile_limits
from betahat.solvers.glm.separation import FLAT
from betahat.tuning.criteria import information


class LikelihoodFit(InferenceFit):
    method: LikelihoodMethod
    statistics: LikelihoodStatistics

    statistics_kind = "likelihood"

    @property
    def model(self) -> Model:
        """For refits, in which a parameter of the family stays as it was estimated."""
        return self.method.model(len(self.schema.classes))

    @property
    @abstractmethod
    def log_likelihood(self) -> float: ...

    @property
    @abstractmethod
    def table_subject(self) -> str:
        """What the coefficients are changes in."""

    def _classical(self, response: Given = None) -> Estimates:
        result = self.statistics
        root = result.root if result.information_root is None else result.information_root
        return self._with_root(self._values(response), root, result.finite)

    def _estimates(self, response: Given = None) -> Estimates:
        result, classical = self.statistics, self._classical(response)
        return classical if result.information_root is None else classical.robust(result.root)

    @property
    def deviance(self) -> float:
        """Twice the log-likelihood of a perfect fit less the model's; under separation, its limit."""
        return self.statistics.deviance

    @property
    def null_deviance(self) -> float:
        """The deviance with no columns, but with any offset."""
        return self.statistics.null_deviance

    @property
    def aic(self) -> float:
        """Akaike's criterion, as R has it."""
        return self._information("aic")

    @property
    def bic(self) -> float:
        """With the total of frequency weights as the number of rows."""
        return self._information("bic")

    @property
    def n_parameters(self) -> int:
        return self.rank

    def _information(self, rule: str) -> float:
        count = np.array(self.n_parameters)
        return float(information(rule, np.array(self.log_likelihood), count, self.statistics.n))

    @property
    def rank(self) -> int:
        """The number of coefficients that were estimated, across any classes and with the intercepts."""
        return self.statistics.rank * len(self.statistics.finite)

    @property
    def df_resid(self) -> float:
        """Each row, or unit of frequency weight, has one degree of freedom for each linear function."""
        return float(self.statistics.n * len(self.statistics.finite) - self.rank)

    @property
    def separated(self) -> list[str]:
        """The columns with a coefficient that separation leaves without a finite estimate."""
        names = self.columns
        return [names[j] for j in np.flatnonzero(~self.statistics.finite[:, 1:].all(axis=0))]

    @property
    def covariance(self) -> "pd.DataFrame":
        """The covariance matrix of the coefficients, of the kind that `covariance` names."""
        finite = self._shown(self.statistics.finite)
        return super().covariance.where(np.outer(finite, finite))

    def coef_table(self, level: float = 0.95) -> "pd.DataFrame":
        """Coefficients on the scale of the link, with Wald tests and intervals; by class, if many."""
        table, finite = self._table(level, subject=self.table_subject), self._shown(self.statistics.finite)
        return table if finite.all() else table.assign(std_error=table["std_error"].where(finite))

    def _ratios(self, name: str, level: float, data: Given) -> "pd.DataFrame":
        table = (
            self.coef_table(level) if data is None else self.profile_intervals(*_as_fitted(data), level=level)
        )
        with np.errstate(over="ignore"):
            ratios = np.exp(table[["estimate", "conf_low", "conf_high"]])
        return ratios.rename(columns={"estimate": name}).rename_axis(columns=self.table_subject)

    def odds_ratios(self, level: float = 0.95, *, data: Given = None) -> "pd.DataFrame":
        """`odds_ratio`, `conf_low` and `conf_high`: the factor on the odds for each unit of a column.

        The intervals are Wald's; or, given the training `data` as `anova` takes them, profile likelihood's.
        """
        return self._ratios("odds_ratio", level, data)

    def _of_deviance(self, name: str, gain: float, df: int) -> Test:
        """Chi-square where the dispersion is known, and otherwise F."""
        result = self.statistics
        return Test.of_squares(name, float(ratio(max(gain, 0.0), result.dispersion, np.nan)), df, result.df)

    @property
    def overall_test_is_wald(self) -> bool:
        return self.is_robust

    def likelihood_ratio_test(self) -> Test:
        """The overall test that every coefficient but the intercepts is zero. Firth's is penalised.

        With a robust covariance the ratio is not chi-square, so the test is Wald's, and its name says so.
        With an estimated dispersion it is an F test.
        """
        if self.overall_test_is_wald:
            return self.test_of_terms("All terms (Wald)", range(len(self.schema.encoder.terms)))
        df = self.rank - self.has_intercept * len(self.statistics.finite)
        return self._of_deviance("All terms", self.statistics.likelihood_ratio, df)

    def margins(self, rows: Predictors, slopes: list[Matrix], level: float) -> list[Vector]:
        """Half the width of the interval for each combination (rows x functions) of the rows' scores.

        NaN where aliasing or separation leaves that undetermined.
        """
        estimates, result = self._estimates(), self.statistics
        spread = estimates.spread_at(rows)
        margins = [critical_value(level, result.df) * _lengths(each, spread) for each in slopes]
        if result.escapes.size:
            drift = replace(estimates, root=result.escapes).spread_at(rows)
            sizes = np.linalg.norm(estimates.basis.coordinates(rows), axis=1)
            return [
                np.where(_lengths(s, drift) > FLAT * sizes, np.nan, m)
                for s, m in zip(slopes, margins, strict=True)
            ]
        return margins if result.finite.all() else [np.nan * margin for margin in margins]

    def diagnostics(self, X: Given, y: Given = None, sample_weight: Given = None) -> "pd.DataFrame":
        """For each training row: its fit, its residuals of several kinds, its leverage and Cook's distance.

        Pass the data that were given to `fit`. As in R, a weighted row is taken with all its repeats.
        With more than two classes, `fitted` is the own class's probability, and residuals have no sign.
        """
        with use_threads(self.method.n_jobs):
            return self.diagnose(self.training_block(X, y, sample_weight))

    def influence(
        self, block: Block, fitted: Fitted, terms: HessianTerms, pearson: Vector
    ) -> dict[str, Vector]:
        """Pregibon's (1981) measures, in the form of Lesaffre and Albert (1989) for several functions.

        `terms` are each row's information, and `pearson` its residual for a weight of one.
        """
        weights, size, dispersion = (
            block.row_weights,
            len(fitted.residuals),
            self.statistics.dispersion or np.nan,
        )
        spread = self._classical().spread_at(block.X)
        covariance = weights[:, None, None] / dispersion * spread @ spread.transpose(0, 2, 1)
        hat = sum(curvature[:, None, None] * np.outer(c, c) for c, curvature in terms) @ covariance
        left, residuals = np.eye(size) - hat, fitted.residuals.T[:, :, None]
        with np.errstate(invalid="ignore"):
            free = np.linalg.det(left) > 1e-10
        deleted = np.linalg.solve(np.where(free[:, None, None], left, np.eye(size)), residuals)
        cooks = (
            weights * (deleted * (covariance @ deleted)).sum(axis=(1, 2)) / (max(self.rank, 1) * dispersion)
        )
        table = {
            "pearson": np.sqrt(weights) * pearson,
            "deviance": np.copysign(np.sqrt(2 * weights * np.maximum(fitted.losses, 0.0)), pearson),
            "leverage": np.trace(hat, axis1=1, axis2=2),
            "cooks_distance": np.where(free, cooks, np.nan),
        }
        if size == 1:
            odds, deviance = ratio(table["leverage"], free * left[:, 0, 0], np.nan), table["deviance"]
            table["standardized"] = deviance * np.sqrt((1 + odds) / dispersion)
            change = np.hypot(deviance, np.sqrt(odds) * table["pearson"])
            scale = np.full(
                len(change), dispersion
            )  # as in R, an estimated one leaves out the row's deviance
            if np.isfinite(self.dispersion_df):
                left_over = np.maximum(self.deviance - deviance**2 * (1 + odds), 0.0)
                scale = ratio(left_over, self.dispersion_df - 1, np.nan)
            table["studentized"] = np.copysign(ratio(change, np.sqrt(scale), np.nan), pearson)
        return table

    @property
    def dispersion_df(self) -> float:
        """Infinite where the dispersion is taken as known."""
        return inf

    @property
    def weighting(self) -> Vector:
        return np.array([self.statistics.totals.sum()])

    def check_likelihood(self) -> None:
        if self.model.firth or self.assumes_no_model:
            raise InputError(
                "Likelihood ratios between fits need firth=False and the classical covariance. "
                "Use the larger model's test method, or anova(model), for Wald tests."
            )

    def nested_test(self, smaller: InferenceFit, df: int) -> Test:
        assert isinstance(smaller, LikelihoodFit)
        self.check_likelihood()
        smaller.check_likelihood()
        return self._of_deviance("Nested models (likelihood ratio)", self.gain_over(smaller), df)

    def gain_over(self, smaller: "LikelihoodFit") -> float:
        return smaller.deviance - self.deviance

    def _refitted(self, block: Block, columns: Mask) -> tuple[Solution, MemoryRows]:
        X = block.X[:, columns]
        rows = MemoryRows(positional(X.shape[1]), replace(block, X=X), len(self.schema.classes))
        (found,) = self.method.fit_parts([Sample(rows).whole], self.has_intercept, self.model)
        slack = 1e-9 * found.likelihood.null.weight * found.likelihood.null.scale
        if columns.all() and not np.isclose(2 * found.loss, self.deviance, rtol=1e-7, atol=slack):
            raise InputError("These data give another deviance. Pass those that the model was fitted to.")
        return found, rows

    def anova(self, kind: str, data: Given) -> "pd.DataFrame":
        """Given the training data, likelihood ratios from refits."""
        if data is None:
            return self.wald_table(kind)
        self.check_likelihood()
        block, encoder = self.training_block(*_as_fitted(data)), self.schema.encoder
        members, known = encoder.members(), dict[frozenset[int], tuple[float, int]]()

        def refitted(terms: frozenset[int]) -> tuple[float, int]:
            if terms not in known:
                with use_threads(self.method.n_jobs):
                    found, _ = self._refitted(block, np.isin(encoder.term_of_column, list(terms)))
                known[terms] = 2 * found.loss, len(self.statistics.finite) * found.likelihood.frame.rank
            return known[terms]

        refitted(frozenset(range(len(members))))
        tests, deviances = [], []
        for term, name in enumerate(encoder.term_names):
            beside = (i for i, other in enumerate(members) if not other >= members[term])
            given = frozenset(range(term) if kind == "sequential" else beside)
            (before, fewer), (after, more) = refitted(given), refitted(given | {term})
            tests.append(self._of_deviance(name, before - after, more - fewer))
            deviances.append(after)
        title = "Likelihood-ratio tests" if isinf(self.statistics.df) else "F tests of the deviance"
        table = self.wald_table(kind) if self.is_robust else table_of_tests(tests, title)
        return table.assign(deviance=deviances)

    def profile_intervals(
        self,
        X: Given,
        y: Given = None,
        sample_weight: Given = None,
        *,
        level: float = 0.95,
        terms: Given = None,
    ) -> "pd.DataFrame":
        """`estimate`, `conf_low` and `conf_high`: the coefficients that a likelihood-ratio test would accept.

        They hold better than Wald's in small samples. Under separation one limit is infinite, and the other
        still stands. Pass the data that were given to `fit`; `terms` picks rows of `coef_table()` by name.
        """
        if self.is_robust:
            raise InputError(
                "Profile intervals rest on the likelihood, and this fit has a robust covariance. Use the "
                "intervals of coef_table(), or fit with covariance='classical'."
            )
        result, names, table = self.statistics, self._names(), self.coef_table(level)
        chosen = names if terms is None else list(terms) if pd.api.types.is_list_like(terms) else [terms]
        for name in set(chosen) - set(names):
            raise unknown("coefficient", name, names)
        places = [names.index(name) for name in chosen]
        rise = critical_value(level, result.df) ** 2 * result.dispersion / 2
        has_limits = (table["std_error"].notna() | ~self._shown(result.finite)).to_numpy() & (rise > 0)
        with use_threads(self.method.n_jobs):
            self.basis()
            block = self.training_block(X, y, sample_weight)
            solution, rows = self._refitted(block, np.ones(len(self.columns), dtype=bool))
            frame = solution.likelihood.frame
            own = np.kron(
                self.method.contrasts(self.schema), widened(frame, readings(frame).T, len(self.columns)).T
            )
            first = self._shown(np.arange(result.finite.size).reshape(result.finite.shape))
            # Under separation the refit may have stopped elsewhere.
            centres = self.method.contrasts(self.schema) @ functions_of(solution, len(self.columns))

            def limits(place: int) -> Vector:
                if not has_limits[place]:
                    return np.full(2, np.nan)
                found = profile_limits(solution, rows, own[first[place]], rise, self.model.firth)
                return np.asarray(centres.flat[first[place]] + np.array(found))

            low, high = np.array(parallel_map(limits, places, 50.0 * block.X.size)).reshape(-1, 2).T
        table = table.iloc[places, :1].assign(conf_low=low, conf_high=high)
        return table.rename_axis(columns=f"{self.table_subject}, profile likelihood")

    def summary_table(self) -> "pd.DataFrame":
        return self.coef_table()

    def likelihood_facts(self) -> list[str]:
        result, facts = self.statistics, []
        is_sampled = result.weight_type == "sampling" and self.schema.weights is not None
        if not is_sampled:
            facts.append(
                f"Deviance: {number(self.deviance, 6)} on {number(self.df_resid, 10)} degrees of freedom, "
                f"null deviance: {number(self.null_deviance, 6)}"
            )
        if not self.overall_test_is_wald or result.basis is not None:
            facts += self._overall()
        if not is_sampled and np.isfinite(self.log_likelihood):
            facts.append(criteria_line(self.log_likelihood, self.aic, self.bic))
        if result.information_root is not None:
            facts += self._without_variance(self._estimates(), result.finite)
        return facts + self._assumptions(result.weight_type, "Firth's penalty" * self.model.firth)

    def _overall(self) -> list[str]:
        test = self.likelihood_ratio_test()
        name = "Penalised likelihood ratio" if self.model.firth else "Likelihood ratio"
        if self.overall_test_is_wald:
            name = "Wald chi-square" if isinf(test.df_resid) else "Wald F"
        elif not isinf(test.df_resid):
            name = "F"
        freedom = f"{test.df}" + ("" if isinf(test.df_resid) else f" and {number(test.df_resid)}")
        line = f"{name}: {number(test.statistic)} on {freedom} degrees of freedom"
        return [] if np.isnan(test.p_value) else [f"{line}, p-value: {p_value(test.p_value)}"]


def _as_fitted(data: Given) -> tuple[Given, Given, Given]:
    """A table, or the arguments of `fit` as a tuple."""
    X, y, weights = (*(data if isinstance(data, tuple) else [data]), None, None)[:3]
    return X, y, weights


def _lengths(slopes: Matrix, spread: Matrix) -> Vector:
    """For each row, the length of a combination of its functions' spreads."""
    return np.sqrt(column_squares(np.einsum("ik,ikj->ji", slopes, spread)))
