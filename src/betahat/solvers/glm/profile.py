"""Profile-likelihood limits: where holding one coefficient costs the fit a given rise in its loss.

The root of that rise is nearly linear in the coefficient, so a few constrained fits find each limit.
"""

from functools import cache

import numpy as np

from betahat.core.arrays import Vector
from betahat.core.qr import damped_cholesky, solve_cholesky
from betahat.sample.passes import run
from betahat.sample.rows import Rows
from betahat.solvers.glm.firth import JeffreysPrior
from betahat.solvers.glm.newton import Outcome, Solution, newton

FARTHEST = 1e4  # change in the scores, beyond which a limit that has not been met is taken to be infinite


def profile_limits(solution: Solution, rows: Rows, reading: Vector, rise: float, firth: bool) -> list[float]:
    """How far the combination `reading` of the frame's coordinates can go down, and up, for a rise in loss.

    NaN where a constrained fit does not converge.
    """
    from scipy.optimize import brentq

    likelihood, length = solution.likelihood, np.linalg.norm(reading)
    within = np.linalg.qr(reading[:, None], mode="complete")[0][:, 1:]
    along, first = reading / length**2, length * likelihood.null.unit
    if solution.outcome is Outcome.CONVERGED:  # the others then follow it as the Hessian says
        along = solve_cholesky(damped_cholesky(solution.hessian), reading)
        along, first = along / (along @ reading), np.sqrt(2 * rise * (along @ reading))
    fits, failed = {0.0: solution.coef}, set[float]()

    @cache
    def excess(distance: float) -> float:
        if not distance:
            return -float(np.sqrt(rise))
        nearest, prior = min(fits, key=lambda known: abs(known - distance)), JeffreysPrior(likelihood)
        start = fits[nearest] + likelihood.change((distance - nearest) * along)
        tolerance = prior.tolerance if firth else 1e-7
        found = run(newton(likelihood, start, None, tolerance, prior if firth else None, within), rows)
        if not np.isfinite(found.loss):  # beyond the means that the family allows
            return float(np.sqrt(rise))
        failed.update([distance] * (found.outcome is Outcome.EXHAUSTED))
        fits[distance] = found.coef
        gap = found.loss + found.penalty - solution.loss - solution.penalty
        return float(np.sqrt(max(gap, 0.0)) - np.sqrt(rise))

    def limit(side: float) -> float:
        near, far = 0.0, side * first
        while excess(far) < 0:
            if abs(far) > FARTHEST * length * likelihood.null.unit:
                return side * np.inf
            near, far = far, far * min(1.1 / max(1 + excess(far) / np.sqrt(rise), 1e-9), 2.0)
        found = float(brentq(excess, near, far, xtol=1e-9 * first))
        return np.nan if found in failed else found

    return [limit(-1.0), limit(1.0)]
