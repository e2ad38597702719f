"""Least squares with a penalty that is not quadratic (ESL 3.4.2, 3.4.3 and 3.8.4)."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from betahat.core.arrays import Indices, Vector
from betahat.core.errors import InputError
from betahat.core.path import Grid, LinearPath, Path, grid_at, runs
from betahat.data.pairing import is_labelled
from betahat.methods.axes import L1_RATIO, N_PENALTIES, PENALTY, Axis, penalties, weaker_penalties
from betahat.methods.base import chosen_value, estimator
from betahat.methods.regression.base import TunedRegressor, per_column
from betahat.sample.problem import Scaling
from betahat.sample.routes import Part
from betahat.sample.rows import Layout
from betahat.solvers.penalized.freedom import degrees_of_freedom
from betahat.solvers.penalized.path import largest_strength, penalized_path, refitted
from betahat.solvers.penalized.penalty import Penalty
from betahat.tuning.metrics import SQUARED_ERROR
from betahat.tuning.scoring import Request, score_now
from betahat.tuning.search import Method

RELAX = Axis("relax", 0.0, 1.0, automatic=(0.0, 0.5, 1.0))
POWER = Axis("q", 0.0, np.inf, automatic=(0.5, 1.0, 1.5, 2.0))
FIRST_STAGE, STAGED_FROM = 25, 5000  # penalties; rows and columns
L2_RATIO = "l2_ratio"  # in a grid, 1 - l1_ratio to every digit
LEAST_L1_RATIO = 1e-3  # ridge never empties the model, so its automatic grid starts where this ratio's would


def column_penalty(grid: Grid, factor: Any, bounds: Any, layout: Layout, scaling: Scaling) -> Penalty:
    """The elastic-net penalty along one run of a grid."""
    penalty = Penalty.elastic(grid["alpha"], grid.get("l1_ratio", 1.0), layout.n_columns)
    if L2_RATIO in grid:
        penalty = replace(penalty, ridge=grid["alpha"] * grid[L2_RATIO])
    if factor is None and bounds is None:
        return penalty
    factors = per_column("penalty_factor", factor, layout, 1.0)
    if bounds is not None and (not isinstance(bounds, tuple | list) or len(bounds) != 2):
        raise InputError(f"bounds must be a pair (lower, upper), such as (0, None), not {bounds!r}.")
    lower, upper = (
        per_column("bounds", b, layout, end)
        for b, end in zip(bounds or (None, None), (-np.inf, np.inf), strict=True)
    )
    if (factors < 0).any() or (lower > 0).any() or (upper < 0).any():
        raise InputError("penalty_factor cannot be negative, and bounds must allow a coefficient of zero.")
    excluded, units = np.isinf(factors), scaling.multiplier + (scaling.multiplier == 0)
    lower[excluded], upper[excluded], factors[excluded] = 0.0, 0.0, 1.0
    return replace(penalty, factor=factors, lower=lower / units, upper=upper / units)


@estimator
class _Penalized(TunedRegressor):
    alpha: Any = None

    _screens: ClassVar[bool] = True
    alpha_ = chosen_value("alpha")

    def _axes(self) -> tuple[Axis, ...]:
        return (PENALTY,)

    def _penalty(self, part: Part, grid: Grid) -> Penalty:
        """Along one run of the grid."""
        raise NotImplementedError

    def _automatic(self, part: Part, setting: dict[str, float]) -> Vector:
        problem = self._problem(part)
        penalty = self._penalty(
            part, {name: np.array([value]) for name, value in {"alpha": 1.0, **setting}.items()}
        )
        largest = largest_strength(problem, penalty) / max(setting.get("l1_ratio", 1.0), LEAST_L1_RATIO)
        return penalties(largest, problem.has_least_squares)

    def _method(self) -> Method:
        return replace(super()._method(), grid=lambda part: self._stage(part, FIRST_STAGE))

    def _stage(self, part: Part, length: int) -> Grid:
        """On a large sparse matrix, tuning takes the start of the automatic grid, and goes on if that pays.

        Nearly all the cost there is at the weak end, where fits of many thousands of columns interpolate.
        """
        grid, rows = self._grid(part), part.rows
        is_large = rows.is_sparse and min(rows.n_rows, rows.n_columns) > STAGED_FROM
        if not (self._is_automatic() and is_large and rows.n_rows < 4 * rows.n_columns):
            return grid
        return grid_at(grid, np.concatenate([np.arange(run.start, run.stop)[:length] for run in runs(grid)]))

    def _extension(self, part: Part, grid: Grid, best: int) -> Grid | None:
        length = runs(grid)[0].stop
        if not self._is_automatic() or length >= N_PENALTIES:
            return super()._extension(part, grid, best)
        return self._stage(part, 2 * length) if best % length >= 0.8 * length else None

    def _extend(self, grid: Grid) -> Grid | None:
        return weaker_penalties(grid)

    def _path(self, part: Part, grid: Grid) -> Path:
        problem, parts, shortfall, solved = self._problem(part), [], "", {}
        for run in runs(grid):
            penalty, relax = (
                self._penalty(part, grid_at(grid, run)),
                grid["relax"][run.start] if "relax" in grid else 0,
            )
            if (key := (penalty.strength.tobytes(), penalty.ridge.tobytes(), penalty.q)) not in solved:
                solution = penalized_path(problem, penalty)
                relaxed = refitted(problem, penalty, solution.coef) if "relax" in grid else None
                solved[key], shortfall = (solution.coef, relaxed), shortfall or solution.shortfall
            coef, relaxed = solved[key]
            parts.append(coef if relaxed is None else (1 - relax) * coef + relax * relaxed)
        grid = {name: values for name, values in grid.items() if name != L2_RATIO}
        return problem.path(grid, parts[0] if len(parts) == 1 else np.concatenate(parts), shortfall)

    def _df(self, part: Part, path: Path) -> Vector:
        assert isinstance(path, LinearPath)
        problem = self._problem(part)
        stretches = [(grid_at(path.parameters, run), path.coef[run]) for run in runs(path.parameters)]
        return np.concatenate([degrees_of_freedom(problem, self._penalty(part, g), c) for g, c in stretches])


@estimator
class Lasso(_Penalized):
    """Minimises `|y - Xb|^2 / (2n) + alpha |b|_1`, exactly.

    Parameters
    ----------
    alpha : float, sequence or None
    penalty_factor : array or dict, optional
        Multiplies each column's penalty, as given. Zero forces a column in, and infinity keeps it out.
        `1 / abs(first_estimates)` gives the adaptive lasso.
    bounds : (lower, upper), optional
        Each a number, an array, a dict or None, in the units of the data. They must allow zero.
    relax : float, sequence or None
        How far to move towards least squares on the chosen columns, from 0 to 1 (the relaxed lasso).

    Examples
    --------
    >>> from betahat.data.examples import load_example
    >>> model = Lasso("progression ~ .", alpha=20).fit(load_example("diabetes"))
    >>> [name for name, coef in zip(model.columns_, model.coef_) if coef]
    ['bmi', 'bp', 's5']
    """

    penalty_factor: Any = None
    bounds: Any = None
    relax: Any = 0.0

    _title: ClassVar[str] = "Lasso"

    @property
    def relax_(self) -> float:
        """The chosen `relax`."""
        return float(self._fitted.chosen.parameters.get("relax", [0.0])[0])

    def _axes(self) -> tuple[Axis, ...]:
        return (PENALTY,) if np.isscalar(self.relax) and self.relax == 0 else (PENALTY, RELAX)

    def _df(self, part: Part, path: Path) -> Vector:
        """The relaxed fit is a blend with least squares, and so are its degrees of freedom."""
        assert isinstance(path, LinearPath)
        df, relax = super()._df(part, path), path.parameters.get("relax")
        if relax is None or "l1_ratio" not in path.parameters:
            return df
        counts = np.minimum(np.count_nonzero(path.coef, axis=1), self._problem(part).n_rows - 1)
        return np.asarray((1 - relax) * df + relax * counts)

    def _penalty(self, part: Part, grid: Grid) -> Penalty:
        return column_penalty(
            grid, self.penalty_factor, self.bounds, part.rows.layout, self._problem(part).scaling
        )


@estimator
class ElasticNet(Lasso):
    """Minimises `|y - Xb|^2 / (2n) + alpha (l1_ratio |b|_1 + (1 - l1_ratio) |b|^2 / 2)`, exactly.

    Parameters
    ----------
    alpha, l1_ratio : float, sequence or None
        When `fit` has no `alpha`, `l1_ratio` is the mix for a response of variance 1, so that its unit does
        not matter. `alpha_` and `l1_ratio_` are then the same penalty in the units of the data.
    penalty_factor, bounds, relax
        As for `Lasso`.

    Examples
    --------
    >>> from betahat.data.examples import load_example
    >>> model = ElasticNet("progression ~ .", l1_ratio=[0.5, 0.9]).fit(load_example("diabetes"))
    >>> list(model.cv_.columns)
    ['alpha', 'l1_ratio', 'df', 'error', 'std_error']
    """

    l1_ratio: Any = 0.5

    _title: ClassVar[str] = "Elastic net"
    l1_ratio_ = chosen_value("l1_ratio")

    def _axes(self) -> tuple[Axis, ...]:
        return (PENALTY, L1_RATIO, *super()._axes()[1:])

    def _stage(self, part: Part, length: int) -> Grid:
        """The lasso's penalty has the response's unit, and ridge's has none."""
        grid = super()._stage(part, length)
        if not self._is_automatic():
            return grid
        l1, l2 = grid["l1_ratio"], (1 - grid["l1_ratio"]) / (np.sqrt(self._problem(part).variance) or 1.0)
        return {
            **grid,
            "alpha": grid["alpha"] * (l1 + l2),
            "l1_ratio": l1 / (l1 + l2),
            L2_RATIO: l2 / (l1 + l2),
        }


@estimator
class GroupLasso(_Penalized):
    """Minimises `|y - Xb|^2 / (2n) + alpha sum_g sqrt(size of g) |b_g|` (ESL 3.80).

    Parameters
    ----------
    alpha : float, sequence or None
    groups : array or dict, optional
        A label for each encoded column, or a dict from column or term to label. By default each term is a
        group: a factor, a spline or an interaction enters whole.
    penalty_factor : array or dict, optional
        For each column, multiplies its group's penalty. Zero forces a group in.

    Examples
    --------
    >>> from betahat.data.examples import load_example
    >>> model = GroupLasso("progression ~ poly(age, 3) + poly(bmi, 3)", alpha=15)
    >>> model = model.fit(load_example("diabetes"))
    >>> (model.coef_ != 0).tolist()
    [False, False, False, True, True, True]
    """

    groups: Any = None
    penalty_factor: Any = None

    _title: ClassVar[str] = "Group lasso"

    def _group_of_column(self, layout: Layout) -> Indices:
        if self.groups is None:
            return layout.term_of_column
        given = self.groups
        if isinstance(given, Mapping) or (isinstance(given, pd.Series) and is_labelled(given.index)):
            named = pd.Series(dict(given), dtype=object)
            numbers = dict(zip(named.index, pd.factorize(named)[0] + 1.0, strict=True))
            labels = per_column("groups", numbers, layout, 0.0)
            return np.asarray(pd.factorize(np.where(labels > 0, -labels, layout.term_of_column))[0])
        labels = np.asarray(self.groups, dtype=object)
        if labels.shape != (layout.n_columns,) or pd.isna(labels).any():
            raise InputError(f"groups needs one label for each of the {layout.n_columns:,} columns.")
        return np.asarray(pd.factorize(labels)[0])

    def _penalty(self, part: Part, grid: Grid) -> Penalty:
        layout = part.rows.layout
        groups, factors = (
            self._group_of_column(layout),
            per_column("penalty_factor", self.penalty_factor, layout, 1.0),
        )
        sizes = np.bincount(groups)
        of_group = np.zeros(len(sizes))
        of_group[groups] = factors
        if not (np.isfinite(factors) & (factors >= 0) & (factors == of_group[groups])).all():
            raise InputError("penalty_factor must be finite, not negative, and the same within each group.")
        penalty = Penalty.elastic(grid["alpha"], 1.0, layout.n_columns)
        if sizes.max() == 1:
            return replace(penalty, factor=factors)
        return replace(penalty, factor=of_group * np.sqrt(sizes), groups=groups)


@estimator
class Bridge(_Penalized):
    """Minimises `|y - Xb|^2 / (2n) + alpha sum |b_j|^q / q` (ESL 3.53).

    At q = 1 this is `Lasso(alpha)`, and at q = 2 it is `Ridge(n * alpha)`. Below q = 1 the problem is not
    convex, and the optimum is local: no change to any one coefficient improves it.

    Parameters
    ----------
    alpha, q : float, sequence or None

    Examples
    --------
    >>> from betahat.data.examples import load_example
    >>> model = Bridge("progression ~ .", q=0.5, alpha=20).fit(load_example("diabetes"))
    >>> bool((model.coef_ == 0).any())
    True
    """

    q: Any = 1.5

    _title: ClassVar[str] = "Bridge regression"
    q_ = chosen_value("q")

    def _axes(self) -> tuple[Axis, ...]:
        return (PENALTY, POWER)

    def _penalty(self, part: Part, grid: Grid) -> Penalty:
        if (q := float(grid["q"][0])) == 0:
            raise InputError("q must be positive. The limit at q = 0 is BestSubset.")
        return replace(
            Penalty.elastic(grid["alpha"], float(q != 2), part.rows.n_columns), q=1.0 if q == 2 else q
        )

    def _automatic(self, part: Part, setting: dict[str, float]) -> Vector:
        problem, q = self._problem(part), setting["q"]
        varying = problem.diagonal > 0
        if q == 1 or q == 0 or not problem.correlation.any():
            return super()._automatic(part, setting)
        pull, curvature = np.abs(problem.correlation[varying]), problem.diagonal[varying]
        # For q < 1, where the first coefficient jumps from zero. Otherwise where all are tiny.
        share = 2 * (1 - q) / (2 - q) if q < 1 else 1e-2 / len(pull)
        largest = (pull * (share * pull / curvature) ** (1 - q)).max() * (q / (2 - q) if q < 1 else 1.0)
        depth = 1e-4 ** (2 - q) if q < 1 else 1e-4 * share ** (q - 1)
        alphas = (
            largest * (1 + 1e-9) * np.geomspace(1, depth if problem.has_least_squares else 100 * depth, 100)
        )
        return np.append(alphas[:-1], 0.0) if problem.has_least_squares else np.asarray(alphas)

    def _extension(self, part: Part, grid: Grid, best: int) -> Grid | None:
        """Above q = 1, a fit to wide data that leaves no residual is the limit of all weaker penalties."""
        longer, rows = super()._extension(part, grid, best), part.rows
        if longer and grid["q"][best] > 1 and rows.in_memory and rows.n_rows <= rows.n_columns:
            fit = self._path(part, grid_at(grid, slice(best, best + 1)))
            score = score_now(Request(fit, None, [SQUARED_ERROR]), part)
            if score and score.means.max() < 1e-5 * self._problem(part).variance:
                return None
        return longer

    def _facts(self) -> list[str]:
        return super()._facts() + ["With q below 1 the problem is not convex, so this optimum is local."] * (
            self.q_ < 1
        )
