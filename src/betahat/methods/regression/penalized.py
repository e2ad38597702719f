"""Least squares with a penalty that is not quadratic (ESL 3.4.2, 3.4.3 and 3.8.4)."""

from dataclasses import replace

import numpy as np

from betahat.core.arrays import Vector
from betahat.core.errors import InputError
from betahat.core.path import Grid, LinearPath, Path, grid_at, runs
from betahat.data.table import Given
from betahat.methods.axes import L1_RATIO, N_PENALTIES, PENALTY, Axis, Values, penalties, weaker_penalties
from betahat.methods.base import parameters
from betahat.methods.regression.base import LinearFit, TunedLinearMethod
from betahat.methods.regression.penalties import (
    LEAST_L1_RATIO,
    TERMS,
    as_reported,
    column_penalty,
    group_penalty,
    in_response_units,
)
from betahat.sample.routes import Part
from betahat.solvers.penalized.freedom import degrees_of_freedom
from betahat.solvers.penalized.path import largest_strength, penalized_path, refitted
from betahat.solvers.penalized.penalty import Penalty
from betahat.tuning.metrics import SQUARED_ERROR
from betahat.tuning.scoring import training_score

RELAX = Axis("relax", 0.0, 1.0, automatic=(0.0, 0.5, 1.0))
POWER = Axis("q", 0.0, np.inf, automatic=(0.5, 1.0, 1.5, 2.0))
FIRST_STAGE, STAGED_FROM = 25, 5000  # penalties; rows and columns


class LassoFit(LinearFit):
    method: "LassoMethod"

    @property
    def relax(self) -> float:
        """The chosen `relax`."""
        return float(self.chosen.parameters.get("relax", [0.0])[0])

    @property
    def constraint(self) -> tuple[float, float] | None:
        is_plain = self.method.penalty_factor is None and self.method.bounds is None and not self.relax
        return (1.0, float(self.chosen.parameters.get("l1_ratio", [1.0])[0])) if is_plain else None


class BridgeFit(LinearFit):
    @property
    def constraint(self) -> tuple[float, float]:
        return self.value("q"), 1.0

    def facts(self) -> list[str]:
        caveat = "With q below 1 the problem is not convex, so this optimum is local."
        return super().facts() + [caveat] * (self.value("q") < 1)


@parameters
class _PenalizedMethod(TunedLinearMethod):
    alpha: Values = None

    screens = True

    def axes(self) -> tuple[Axis, ...]:
        return (PENALTY,)

    def _penalty(self, part: Part, grid: Grid) -> Penalty:
        """Along one run of the grid."""
        raise NotImplementedError

    def automatic_grid(self, part: Part, setting: dict[str, float]) -> Vector:
        problem = self.problem(part)
        point = {name: np.array([value]) for name, value in {"alpha": 1.0, **setting}.items()}
        penalty = self._penalty(part, point)
        largest = largest_strength(problem, penalty) / max(setting.get("l1_ratio", 1.0), LEAST_L1_RATIO)
        return penalties(largest, problem.has_least_squares)

    def tuning_grid(self, part: Part) -> Grid:
        return self._stage(part, FIRST_STAGE)

    def _stage(self, part: Part, length: int) -> Grid:
        """On a large sparse matrix, tuning takes the start of the automatic grid, and goes on if that pays.

        Nearly all the cost there is at the weak end, where fits of many thousands of columns interpolate.
        """
        grid, rows = self.grid(part), part.rows
        is_large = rows.is_sparse and min(rows.n_rows, rows.n_columns) > STAGED_FROM
        if not (self.is_automatic() and is_large and rows.n_rows < 4 * rows.n_columns):
            return grid
        return grid_at(grid, np.concatenate([np.arange(run.start, run.stop)[:length] for run in runs(grid)]))

    def extension(self, part: Part, grid: Grid, best: int) -> Grid | None:
        length = runs(grid)[0].stop
        if not self.is_automatic() or length >= N_PENALTIES:
            return super().extension(part, grid, best)
        return self._stage(part, 2 * length) if best % length >= 0.8 * length else None

    def longer_grid(self, grid: Grid) -> Grid | None:
        return weaker_penalties(grid)

    def path(self, part: Part, grid: Grid) -> Path:
        problem, parts, shortfall, solved = self.problem(part), [], "", {}
        for run in runs(grid):
            penalty = self._penalty(part, grid_at(grid, run))
            relax = grid["relax"][run.start] if "relax" in grid else 0
            if (key := (penalty.strength.tobytes(), penalty.ridge.tobytes(), penalty.q)) not in solved:
                solution = penalized_path(problem, penalty)
                relaxed = refitted(problem, penalty, solution.coef) if "relax" in grid else None
                solved[key], shortfall = (solution.coef, relaxed), shortfall or solution.shortfall
            coef, relaxed = solved[key]
            parts.append(coef if relaxed is None else (1 - relax) * coef + relax * relaxed)
        coef = parts[0] if len(parts) == 1 else np.concatenate(parts)
        return problem.path(as_reported(grid), coef, shortfall)

    def degrees_of_freedom(self, part: Part, path: Path) -> Vector:
        assert isinstance(path, LinearPath)
        problem = self.problem(part)
        stretches = [(grid_at(path.parameters, run), path.coef[run]) for run in runs(path.parameters)]
        return np.concatenate([degrees_of_freedom(problem, self._penalty(part, g), c) for g, c in stretches])


@parameters
class LassoMethod(_PenalizedMethod):
    penalty_factor: Given = None
    bounds: Given = None
    relax: Values = 0.0

    title = "Lasso"
    record = LassoFit

    def axes(self) -> tuple[Axis, ...]:
        return (PENALTY,) if np.isscalar(self.relax) and self.relax == 0 else (PENALTY, RELAX)

    def degrees_of_freedom(self, part: Part, path: Path) -> Vector:
        """The relaxed fit is a blend with least squares, and so are its degrees of freedom."""
        assert isinstance(path, LinearPath)
        df, relax = super().degrees_of_freedom(part, path), path.parameters.get("relax")
        if relax is None or "l1_ratio" not in path.parameters:
            return df
        counts = np.minimum(np.count_nonzero(path.coef, axis=1), self.problem(part).n_rows - 1)
        return np.asarray((1 - relax) * df + relax * counts)

    def _penalty(self, part: Part, grid: Grid) -> Penalty:
        scaling = self.problem(part).scaling
        return column_penalty(grid, self.penalty_factor, self.bounds, part.rows.layout, scaling)


@parameters
class ElasticNetMethod(LassoMethod):
    l1_ratio: Values = 0.5

    title = "Elastic net"

    def axes(self) -> tuple[Axis, ...]:
        return (PENALTY, L1_RATIO, *super().axes()[1:])

    def _stage(self, part: Part, length: int) -> Grid:
        grid = super()._stage(part, length)
        return in_response_units(grid, self.problem(part)) if self.is_automatic() else grid


@parameters
class GroupLassoMethod(_PenalizedMethod):
    groups: Given = None
    penalty_factor: Given = None

    title = "Group lasso"

    def _penalty(self, part: Part, grid: Grid) -> Penalty:
        layout = part.rows.layout
        penalty = column_penalty(grid, self.penalty_factor, None, layout, self.problem(part).scaling)
        return group_penalty(penalty, TERMS if self.groups is None else self.groups, layout)


@parameters
class BridgeMethod(_PenalizedMethod):
    q: Values = 1.5

    title = "Bridge regression"
    record = BridgeFit

    def axes(self) -> tuple[Axis, ...]:
        return (PENALTY, POWER)

    def _penalty(self, part: Part, grid: Grid) -> Penalty:
        if (q := float(grid["q"][0])) == 0:
            raise InputError("q must be positive. The limit at q = 0 is BestSubset.")
        penalty = Penalty.elastic(grid["alpha"], float(q != 2), part.rows.n_columns)
        return penalty if q == 2 else replace(penalty, q=q)

    def automatic_grid(self, part: Part, setting: dict[str, float]) -> Vector:
        problem, q = self.problem(part), setting["q"]
        varying = problem.diagonal > 0
        if q == 1 or q == 0 or not problem.correlation.any():
            return super().automatic_grid(part, setting)
        sizes, curvature = np.abs(problem.correlation[varying]), problem.diagonal[varying]
        # For q < 1, where the first coefficient jumps from zero. Otherwise where all are tiny.
        share = 2 * (1 - q) / (2 - q) if q < 1 else 1e-2 / len(sizes)
        largest = (sizes * (share * sizes / curvature) ** (1 - q)).max() * (q / (2 - q) if q < 1 else 1.0)
        depth = 1e-4 ** (2 - q) if q < 1 else 1e-4 * share ** (q - 1)
        depth *= 1 if problem.has_least_squares else 100
        alphas = largest * (1 + 1e-9) * np.geomspace(1, depth, N_PENALTIES)
        return np.append(alphas[:-1], 0.0) if problem.has_least_squares else np.asarray(alphas)

    def extension(self, part: Part, grid: Grid, best: int) -> Grid | None:
        """Above q = 1, a fit to wide data that leaves no residual is the limit of all weaker penalties."""
        longer, rows = super().extension(part, grid, best), part.rows
        if longer and grid["q"][best] > 1 and rows.in_memory and rows.n_rows <= rows.n_columns:
            fit = self.path(part, grid_at(grid, slice(best, best + 1)))
            if training_score(fit, part, SQUARED_ERROR).means.max() < 1e-5 * self.problem(part).variance:
                return None
        return longer
