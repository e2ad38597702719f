"""Least angle regression (ESL 3.4.4) and incremental forward stagewise (ESL 3.8.1)."""

import numpy as np

from betahat.core.arrays import Vector
from betahat.core.errors import check_choice
from betahat.core.path import Grid, LinearPath, Path
from betahat.methods.axes import PENALTY, Axis, Values
from betahat.methods.base import parameters
from betahat.methods.regression.base import TunedLinearMethod
from betahat.sample.routes import Part
from betahat.solvers.penalized.least_angle import Knots, knots


@parameters
class LeastAngleMethod(TunedLinearMethod):
    alpha: Values = None
    method: str = "lar"

    title = "Least angle regression"

    def axes(self) -> tuple[Axis, ...]:
        return (PENALTY,)

    def _knots(self, part: Part, least: float) -> Knots:
        check_choice("method", self.method, ("lar", "lasso", "stagewise"))
        problem = self.problem(part)
        return part.kept(("knots", self, least), lambda: knots(problem, self.method, least))

    def automatic_grid(self, part: Part, setting: dict[str, float]) -> Vector:
        return self._knots(part, 0.0).alphas

    def path(self, part: Part, grid: Grid) -> Path:
        found = self._knots(part, float(grid["alpha"][-1]))
        shortfall = "" if found.complete else f"The path ended early, at alpha = {found.alphas[-1]:.3g}."
        return self.problem(part).path(grid, found.at(grid["alpha"]), shortfall)

    def degrees_of_freedom(self, part: Part, path: Path) -> Vector:
        assert isinstance(path, LinearPath)
        problem = self.problem(part)
        counts = np.count_nonzero(path.coef, axis=1)
        return np.asarray(np.minimum(counts, float(problem.n_rows - problem.intercept)))
