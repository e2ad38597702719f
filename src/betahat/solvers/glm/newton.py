"""Newton's method for logistic regression (ESL 4.26), which also ends where there is no maximum.

Steps are measured by the root mean square change that they make in the log odds. Near a maximum they
shrink quadratically. Where classes are separated they do not shrink at all, while the gain and the
curvature along them vanish: that is a stall, and `separation` finds its cause.
"""

from dataclasses import dataclass
from enum import Enum, auto
from functools import partial

import numpy as np
from scipy.linalg import lapack

from betahat.core.arrays import Matrix, Vector
from betahat.sample.passes import Iteration
from betahat.solvers.glm.likelihood import Likelihood

MOST_PASSES = 200
TOLERANCE = 1e-10  # of the last step, which is still taken, and leaves an error of about its square
STALLED_GAIN, STALLED_CURVATURE = 1e-11, 1e-10
STALE = 0.03  # how far from where it was formed a Hessian may be used again
SEPARATING_LOSS = 0.1  # if no row's loss is larger, the line separates every class with room to spare
CERTAIN = 25.0  # log odds that stand for infinity


class Outcome(Enum):
    CONVERGED = auto()
    STALLED = auto()
    SEPARATED = auto()  # completely
    EXHAUSTED = auto()


@dataclass(frozen=True)
class Solution:
    likelihood: Likelihood
    line: Matrix
    loss: float  # the negative log-likelihood
    hessian: Matrix  # of the loss, in the frame's coordinates; of no use after complete separation
    outcome: Outcome
    penalty: float = 0.0  # Firth's


def cholesky(hessian: Matrix, ridge: float = 0.0) -> Matrix:
    """The upper factor, after adding `ridge` of the largest entry, or as much more as rounding requires."""
    largest = hessian.diagonal().max(initial=1e-200)
    while True:
        damped = hessian.copy().T
        np.einsum("ii->i", damped)[:] += ridge * largest
        upper, failed = lapack.dpotrf(damped, overwrite_a=True)
        if not failed or ridge > 1:
            return np.asarray(upper)
        ridge = max(100 * ridge, 1e-15)


def solve(upper: Matrix, vector: Vector) -> Vector:
    return np.asarray(lapack.dpotrs(upper, vector)[0]) if len(vector) else vector


def newton(
    likelihood: Likelihood,
    line: Matrix,
    guess: tuple[Matrix, Matrix] | None = None,
    tolerance: float = TOLERANCE,
) -> Iteration[Solution]:
    """Descend from a line.

    From the null line, a `guess` at the solution and its Hessian may be tried first. Hessians are then
    formed only where the last no longer serves, and at the end.
    """
    weight, frame, curved = likelihood.weight, likelihood.frame, guess is None
    best, best_loss, change, upper = line, np.inf, 0 * line, None
    if guess:
        best_loss, change, upper = likelihood.null_loss(), guess[0] - line, cholesky(guess[1], 1e-14)
    last_size, moved = np.inf, 0.0
    for _ in range(MOST_PASSES):
        line = best + change
        loss, gradient, hessian, worst = yield partial(likelihood.derivatives, line, curved)
        noise = frame.noise(line)
        if not loss <= best_loss + 16 * noise * min(weight, best_loss) + 1e-14 * best_loss:
            change, curved = change / 2, True
            continue
        if max(worst) < SEPARATING_LOSS:
            line = line * max(1.0, CERTAIN / -np.log(np.expm1(max(*worst, 1e-300))))
            return Solution(likelihood, line, 0.0, np.zeros((0, 0)), Outcome.SEPARATED)
        if curved:
            upper, moved = cholesky(hessian, 1e-14), 0.0
        assert upper is not None
        step = solve(upper, gradient)
        best, best_loss, change = line, loss, likelihood.change(step)
        size, gain = float(np.sqrt(step @ step)), gradient @ step / weight
        is_rounding = last_size / 2 < size < max(1e-7, 1e3 * noise)
        if curved and (size <= tolerance or is_rounding):
            return Solution(likelihood, line + change, loss, hessian, Outcome.CONVERGED)
        if curved and gain < min(STALLED_GAIN, STALLED_CURVATURE * size**2):
            return Solution(likelihood, line, loss, hessian, Outcome.STALLED)
        moved += size
        curved = guess is None or moved > STALE or size > last_size / 5 or size * moved < tolerance
        last_size = size
    loss, _, hessian, _ = yield partial(likelihood.derivatives, best, True)
    return Solution(likelihood, best, loss, hessian, Outcome.EXHAUSTED)
