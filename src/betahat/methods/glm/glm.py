"""Generalised linear models by maximum likelihood, with inference (McCullagh and Nelder, 1989)."""

from dataclasses import replace
from functools import partial
from math import inf
from numbers import Real

import numpy as np

from betahat.core.arrays import EPSILON, Mask, Matrix, Vector
from betahat.core.coded import Coded
from betahat.core.errors import InputError, listing, option
from betahat.core.path import Grid, Path
from betahat.core.wording import number
from betahat.data.dataset import Dataset
from betahat.data.encoding.encoder import Term
from betahat.data.encoding.schema import Schema
from betahat.data.table import level_name
from betahat.families.distribution import Distribution
from betahat.families.links import LINKS, MeanPath
from betahat.families.named import Support
from betahat.families.negative_binomial import NegativeBinomial
from betahat.inference import sandwich
from betahat.inference.dispersion import Spread, spread_sums
from betahat.methods.base import Final, parameters
from betahat.methods.fit import Fit
from betahat.methods.glm.absorbed import BLENDED, POISSON, AbsorbedCounts
from betahat.methods.glm.absorbed_fit import AbsorbedPoissonFit
from betahat.methods.glm.base import FamilyMethod
from betahat.methods.glm.glm_fit import FamilyStatistics, GLMFit
from betahat.methods.glm.likelihood import Assumptions, LikelihoodMethod, Maximum, functions_of
from betahat.sample.folds import Subset
from betahat.sample.passes import Iteration, OnCodes, ask, run
from betahat.sample.routes import Part, Sample
from betahat.sample.rows import Block, Rows
from betahat.solvers.glm.fitting import Model
from betahat.solvers.glm.likelihood import Likelihood, scores_of
from betahat.solvers.glm.newton import Solution
from betahat.solvers.glm.shape import shape_derivatives

ESTIMATE = "estimate"
EDGE = 1e-6  # share of a typical score
MANY_COLUMNS, FEW_ROWS = 15, 10  # the latter for each column
WHERE_IT_VARIES = "hc3"  # the covariance for counts whose dispersion is no one number


@parameters
class GLMMethod(FamilyMethod, LikelihoodMethod):
    dispersion: float | str | None = None

    title = "Generalised linear model"
    record = GLMFit
    weight_types = ("precision", "frequency", "sampling")
    penalised_name = "PenalizedGLM"
    absorbs = True

    def check(self) -> None:
        super().check()
        given = self.dispersion
        is_number = isinstance(given, Real) and not isinstance(given, bool) and 0 < float(given) < inf
        if not (is_number or given is None or (isinstance(given, str) and given == ESTIMATE)):
            raise InputError(f"dispersion must be 'estimate', a positive number or None, not {given!r}.")

    def to_fit(self, dataset: Dataset) -> Dataset:
        if not dataset.schema.absorbed:
            return dataset
        if (family := self.distribution) != POISSON:
            raise InputError(
                f"GLM absorbs factors only for the Poisson family with the log link, and this is the "
                f"{family.title} family with the {family.link_name} link. Most others give biased slopes "
                "where levels have few rows. Poisson's suits any response that is not negative, and OLS "
                "absorbs too; or write each factor before the bar, as C(name)."
            )
        return replace(dataset, rows=AbsorbedCounts(dataset, self.weights_read_as(dataset.rows, False)))

    def record_for(self, schema: Schema) -> type[Fit]:
        return AbsorbedPoissonFit if schema.absorbed else self.record

    def prepare(self, sample: Sample, subsets: list[Subset | None], grid: Grid) -> None:
        if not isinstance(sample.rows, AbsorbedCounts):
            super().prepare(sample, subsets, grid)

    def path(self, part: Part, grid: Grid) -> Path:
        return part.rows.path if isinstance(part.rows, AbsorbedCounts) else super().path(part, grid)

    def model(self, n_classes: int) -> Model:
        return Model(self.distribution, estimates_shape=self.estimates_shape)

    def path_of(self, solution: Solution, n_columns: int) -> Path:
        line = functions_of(solution, n_columns)
        return MeanPath({}, line[:, 1:], line[:, 0], link=self.distribution.link_name)

    def degrees_of_freedom(self, part: Part, path: Path) -> Vector:
        if isinstance(part.rows, AbsorbedCounts):
            return np.array([part.rows.rank - 1.0])
        return np.array([float(len(self._solution(part).likelihood.frame.kept))])

    def weights_read_as(self, rows: Rows, has_trials: bool) -> str:
        """For counts and classes, as `Logistic` reads them. Otherwise they are R's prior weights."""
        if has_trials and self.weight_type not in (None, "precision"):
            raise InputError(
                "Successes and failures give each row its trials, so weight_type does not apply."
            )
        if self.weight_type:
            return self.weight_type
        is_quasi = self.distribution.has_dispersion or self.dispersion == ESTIMATE
        if has_trials or is_quasi or not Support.of(rows).is_whole:
            return "precision"
        is_robust = rows.n_groups or self.covariance not in (None, "classical")
        is_counted = self.covariance == "classical" or (rows.weights_are_counts and not is_robust)
        return "frequency" if is_counted else "sampling"

    def statistics(self, final: Final) -> FamilyStatistics:
        self.mention_groups(final)
        if isinstance(final.part.rows, AbsorbedCounts):
            return self._absorbed_statistics(final, final.part.rows)
        rows, (solution, escapes) = final.part.rows, self.maximum(final.part)
        likelihood, family = solution.likelihood, solution.likelihood.family
        assert isinstance(family, Distribution)
        weights = self.weights_read_as(rows, final.schema.has_trials)
        sums, information, least = run(_measured(solution, weights == "precision"), rows)
        if (
            family.mean_range[0] == 0
            and LINKS[family.link_name].power
            and least < EDGE * likelihood.null.unit
        ):
            final.note(
                f"The fit stopped short at the edge of the means that the {family.link_name} link allows, "
                "where its tests do not hold. Use the log link."
            )
        spread = Spread(sums, likelihood.frame.rank - escapes.shape[1])
        n = Assumptions("", weights).n(solution, rows.n_rows)
        noise = 4 * likelihood.frame.noise(solution.coef, likelihood.null.unit)
        is_perfect = spread.pearson <= noise**2 * likelihood.null.weight * likelihood.null.scale
        assumed, is_overdispersed = self.assumptions(
            final, family, spread, weights, n - likelihood.frame.rank
        )
        assumed = _without_noise(assumed, final) if is_perfect else assumed
        shared = self.describe(final, Maximum(replace(solution, hessian=information), escapes), assumed)
        shape, shape_error = getattr(family, "shape", None), np.nan
        if self.estimates_shape and shape == inf:
            final.note(
                "The counts vary no more than Poisson's, so the shape is infinite and the fit is Poisson's."
            )
        elif self.estimates_shape and shape:
            shape_error = abs(run(shape_derivatives(likelihood, solution.coef, shape), rows)[1]) ** -0.5
        return FamilyStatistics(
            **vars(shared),
            pearson=spread.pearson,
            dispersion_df=assumed.df,
            is_overdispersed=is_overdispersed,
            log_likelihood=self.log_likelihood(rows, family, shared.deviance, weights, n),
            shape=shape,
            shape_error=shape_error,
        )

    def _absorbed_statistics(self, final: Final, rows: AbsorbedCounts) -> FamilyStatistics:
        spread, weights = rows.spread(), rows.weight_type
        assumed, is_overdispersed = self.assumptions(final, POISSON, spread, weights, rows.n - rows.rank)
        assumed = _without_noise(assumed, final) if spread.pearson <= rows.rounding else assumed
        shared, absorption = rows.describe(final, assumed)
        return FamilyStatistics(
            **vars(shared),
            pearson=spread.pearson,
            dispersion_df=assumed.df,
            is_overdispersed=is_overdispersed,
            log_likelihood=self.log_likelihood(rows, POISSON, shared.deviance, weights, rows.n),
            absorption=absorption,
        )

    def assumptions(
        self, final: Final, family: Distribution, spread: Spread, weights: str, df: float
    ) -> tuple[Assumptions, bool]:
        """Also whether it was the data, and not the user, that gave up the family's own variance."""
        rows, given = final.part.rows, self.dispersion
        kind = sandwich.chosen_kind(self.covariance, rows, rows.is_weighted and weights == "sampling")
        if given is not None and not isinstance(given, str):
            return Assumptions(kind, weights, float(given)), False
        if given or family.has_dispersion:
            return Assumptions(kind, weights, spread.pearson / df if df > 0 else np.nan, max(df, 0)), False
        df, are_counts = spread.n_informative - spread.rank, _are_counts(rows, weights)
        is_free = isinstance(family, NegativeBinomial) and self.estimates_shape
        if kind != "classical" or is_free or df <= 0 or (are_counts and not spread.is_overdispersed):
            return Assumptions(kind, weights), False
        dispersion = max(spread.pearson / df, 1.0 * are_counts)
        # Many effects fit the largest means so closely that Koenker's test misses a trend.
        is_crowded = (
            n_columns := final.schema.encoder.n_columns
        ) >= MANY_COLUMNS and df < FEW_ROWS * n_columns
        if self.covariance is None and final.schema.absorbed:
            kind = BLENDED
        elif self.covariance is None and (spread.outgrows or is_crowded or not are_counts):
            kind = WHERE_IT_VARIES
        final.note(_overdispersion_note(family, dispersion, are_counts, kind, bool(final.schema.absorbed)))
        return Assumptions(kind, weights, dispersion, df), True

    def log_likelihood(
        self, rows: Rows, family: Distribution, deviance: float, weights: str, n: float
    ) -> float:
        """NaN for a quasi-likelihood. As in R, a free dispersion is taken to be the mean deviance."""
        if not family.has_dispersion and (
            self.dispersion not in (None, 1) or not _are_counts(rows, "precision")
        ):
            return np.nan
        count = rows.weight_total(np.asarray) if family.name == "gamma" else n
        if not (dispersion := deviance / count if family.has_dispersion else 1.0) > EPSILON**3:
            return inf
        repeats = weights == "frequency" if family.has_dispersion else Support.of(rows).is_whole
        saturated = sum(rows.of_responses(partial(_saturated, family, dispersion, repeats)))
        return float(saturated - deviance / (2 * dispersion))

    def separation_note(self, final: Final, finite: Mask, complete: bool) -> str:
        columns = listing(
            np.array(["the intercept", *final.part.rows.layout.names], dtype=object)[~finite[0]]
        )
        ends = ("no success", "no failure") if self.is_binomial else ("only zeros",)
        levels = [f"{level} has {ends[end]}" for level, end in _levels_at_an_end(final, len(ends))]
        rule = "fit some rows exactly" if self.is_binomial else "send the mean of some zeros to zero"
        return (
            f"Separation: {listing(levels) or f'the columns can {rule}'}, so the likelihood has no maximum. "
            f"The estimates for {columns} are arbitrary and have no Wald test; profile_intervals gives any "
            "finite limit. Merge such levels, or use PenalizedGLM."
        )


def _without_noise(assumed: Assumptions, final: Final) -> Assumptions:
    """For a perfect fit."""
    if not 0 < assumed.df < inf:
        return assumed
    final.note("The fit is perfect, so there are no tests: the residuals are only rounding error.")
    return assumed._replace(dispersion=0.0, covariance="classical")


def _are_counts(rows: Rows, weights: str) -> bool:
    support = Support.of(rows)
    return support.is_whole or (weights == "precision" and support.has_whole_totals)


def _overdispersion_note(
    family: Distribution, dispersion: float, are_counts: bool, kind: str, absorbs: bool
) -> str:
    cause = f"The response is no count, so the {family.title} variance is only a working guess."
    if are_counts:
        cause = (
            f"Overdispersion: the response varies {number(dispersion, 3)} times as much as the "
            f"{family.title} family allows"
        )
        cause += ", and it may be more where the mean is larger." if kind == WHERE_IT_VARIES else "."
    remedy = (
        "The tests use that dispersion (quasi-likelihood)."
        if kind == "classical"
        else "The tests use robust standard errors."
    )
    if not absorbs and are_counts and family.name == "poisson":
        remedy += f" {option('family', NegativeBinomial.name)} would model it."
    return f"{cause} {remedy}"


def _measured(solution: Solution, are_sizes: bool) -> Iteration[tuple[Matrix, Matrix, float]]:
    """The sums for a `Spread`; the information, which for some links is the Hessian; and the least score."""
    likelihood, family = solution.likelihood, solution.likelihood.family
    assert isinstance(family, Distribution)
    differs = family.is_quadratically_solved and family.link_name != family.canonical_link
    sums, least, *hessians = yield likelihood.question(differs)(
        _sums, likelihood, solution.coef, are_sizes, differs
    )
    return sums, likelihood.in_coordinates(*hessians) if differs else solution.hessian, min(least)


def _sums(likelihood: Likelihood, coef: Matrix, are_sizes: bool, curved: bool, block: Block) -> list[object]:
    family, columns, weights = likelihood.family, likelihood.frame.columns(block.X), block.row_weights
    assert isinstance(family, Distribution)
    (scores,) = scores_of(columns, coef, block)
    sums = spread_sums(family, scores, block.y[:, 0], weights, are_sizes)
    terms = [(np.ones(1), family.expected_curvature(scores))] if curved else []
    return [sums, [scores.min()], *(likelihood.hessians(columns, terms, weights) if curved else [])]


def _saturated(family: Distribution, dispersion: float, repeats: bool, block: Block) -> float:
    y, weights = block.y[:, 0], block.row_weights
    if not repeats:
        return float(family.saturated(y, weights, dispersion).sum())
    if not family.has_dispersion and y.max() < len(y):  # few different counts, each worked out once
        y, weights = np.arange(y.max() + 1), np.bincount(y.astype(np.intp), weights)
    return float(weights @ family.saturated(y, np.ones(len(y)), dispersion))


def _levels_at_an_end(final: Final, n_ends: int) -> list[tuple[str, int]]:
    """The levels of each factor, its reference included, in which every response is 0; or, at end 1, is 1."""
    encoder, found = final.schema.encoder, []
    by_column, totals = run(ask(OnCodes(_away_from_ends, n_ends)), final.part.rows)
    for place, term in enumerate(encoder.terms):
        if not isinstance(term, Term) or term.variables[1:] or not (factor := term.variables[0]).levels:
            continue
        sums = by_column[:, encoder.term_of_column == place]
        if not term.every_level[0]:
            plain = np.delete(np.eye(len(factor.levels)), factor.reference, axis=1)
            coding = np.column_stack(
                [np.ones(len(plain)), plain if factor.contrasts is None else factor.contrasts]
            )
            sums = np.linalg.solve(coding.T, np.column_stack([totals, sums]).T).T
        found += [
            (f"level {level_name(factor.levels[level])!r} of {factor.text}", end)
            for end, level in np.argwhere(sums < 0.5).tolist()
        ]
    return found


def _away_from_ends(n_ends: int, block: Block) -> list[object]:
    away = 1.0 * (block.y[:, 0] != np.arange(n_ends)[:, None])
    return [block.X.sums(away) if isinstance(block.X, Coded) else away @ block.X, away.sum(axis=1)]
