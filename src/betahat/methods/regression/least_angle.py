"""Least angle regression (ESL 3.4.4) and incremental forward stagewise (ESL 3.8.1)."""

from typing import Any, ClassVar

import numpy as np

from betahat.core.arrays import Vector
from betahat.core.errors import check_choice
from betahat.core.path import Grid, LinearPath, Path
from betahat.methods.axes import PENALTY, Axis
from betahat.methods.base import chosen_value, estimator
from betahat.methods.regression.base import TunedRegressor
from betahat.sample.routes import Part
from betahat.solvers.penalized.least_angle import Knots, knots


@estimator
class LeastAngle(TunedRegressor):
    """The exact piecewise-linear path of LAR, the lasso or forward stagewise.

    Parameters
    ----------
    alpha : float, sequence or None
        The largest covariance of a standardised column with the residual: for the lasso, its penalty. The
        automatic grid is the knots of the path.
    method : "lar", "lasso" or "stagewise"

    Examples
    --------
    >>> from betahat.data.examples import load_example
    >>> path = LeastAngle("progression ~ .").path(load_example("diabetes"))
    >>> (path.coef != 0).sum(axis=1).tolist()
    [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10]
    """

    alpha: Any = None
    method: str = "lar"

    _title: ClassVar[str] = "Least angle regression"
    alpha_ = chosen_value("alpha")

    def _axes(self) -> tuple[Axis, ...]:
        return (PENALTY,)

    def _knots(self, part: Part, least: float) -> Knots:
        check_choice("method", self.method, ("lar", "lasso", "stagewise"))
        problem = self._problem(part)
        return part.kept(("knots", id(self), least), lambda: knots(problem, self.method, least))

    def _automatic(self, part: Part, setting: dict[str, float]) -> Vector:
        return self._knots(part, 0.0).alphas

    def _path(self, part: Part, grid: Grid) -> Path:
        found = self._knots(part, float(grid["alpha"][-1]))
        shortfall = "" if found.complete else f"The path ended early, at alpha = {found.alphas[-1]:.3g}."
        return self._problem(part).path(grid, found.at(grid["alpha"]), shortfall)

    def _df(self, part: Part, path: Path) -> Vector:
        assert isinstance(path, LinearPath)
        problem = self._problem(part)
        counts = np.count_nonzero(path.coef, axis=1)
        return np.asarray(np.minimum(counts, float(problem.n_rows - problem.intercept)))
