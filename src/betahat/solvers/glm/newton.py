"""Newton's method for any family (ESL 4.26), in passes over the rows. It also ends where there is no maximum.

Steps are measured by the root mean square change that they make in the scores. Near a maximum they shrink
quadratically. Where the maximum is at infinity they do not shrink at all, while the gain and the curvature
along them vanish: that is a stall.
"""

from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from betahat.core.arrays import Matrix, Vector
from betahat.core.qr import damped_cholesky, solve_cholesky
from betahat.sample.passes import Iteration
from betahat.solvers.glm.firth import JeffreysPrior
from betahat.solvers.glm.likelihood import Likelihood
from betahat.solvers.glm.secants import Secants

MOST_STEPS = 500
TOLERANCE = 1e-10  # of the last step, which is still taken, and leaves an error of about its square
STALLED_GAIN, STALLED_CURVATURE = 1e-11, 1e-10
STALE = 0.03  # how far from where it was formed a Hessian may be used again


class Outcome(Enum):
    CONVERGED = auto()
    STALLED = auto()
    PERFECT = auto()  # every row is fitted exactly, in the limit of infinite coefficients
    EXHAUSTED = auto()


@dataclass(frozen=True)
class Solution:
    likelihood: Likelihood
    coef: Matrix
    loss: float  # half the deviance
    hessian: Matrix  # of the loss, in the frame's coordinates; of no use after a perfect fit
    outcome: Outcome
    penalty: float = 0.0  # Firth's


def newton(
    likelihood: Likelihood,
    start: Matrix,
    guess: Solution | None = None,
    tolerance: float = TOLERANCE,
    prior: JeffreysPrior | None = None,
    within: Matrix | None = None,
    may_stall: bool = True,
) -> Iteration[Solution]:
    """Descend from a start, shortening any step that raises the loss plus the prior's penalty.

    From the null model, the solution for some of the rows may be tried first, as a `guess`. Hessians are
    then formed only where the last no longer serves, and at the end. Given orthonormal columns
    `within`, steps keep to their span, and the solution's Hessian is by those.
    """
    null, curved = likelihood.null, guess is None
    is_sampled = guess is not None and guess.outcome is Outcome.CONVERGED  # while its Hessian is in use

    def change_of(step: Vector) -> Matrix:
        return likelihood.change(step if within is None else within @ step)

    may_end_at_limit = may_stall and not prior and within is None and not null.has_offsets
    is_slow = bool(prior) or not likelihood.family.is_quadratically_solved
    best, least, change, upper = start, np.inf, 0 * start, np.zeros((0, 0))
    if guess:
        hessian = guess.hessian * (null.weight / guess.likelihood.null.weight)
        change, upper = guess.coef - start, damped_cholesky(hessian, 1e-14)
        least = null.loss if change.any() else np.inf
    step, last_size, moved, reached, secants = np.zeros(0), np.inf, 0.0, None, Secants()
    model, radius = None, np.inf  # the Hessian and gradient at the best point, and how far they are trusted
    for _ in range(prior.most_steps if prior else MOST_STEPS):
        coef = best + change
        loss, gradient, hessian, worst = yield from likelihood.derivatives(coef, curved)
        noise, penalty = likelihood.frame.noise(coef, null.unit), prior.penalty(hessian) if prior else 0.0
        rounded = min(null.weight, least) if likelihood.family.has_exact_losses else null.weight * null.scale
        slack = (64 if prior else 16) * noise * (rounded + abs(penalty)) + 1e-14 * abs(least)
        if not (np.isfinite(loss) and loss + penalty <= least + slack):
            change, step, curved = change / 2, step / 2, True
            if model is not None:
                radius = float(np.linalg.norm(step))
                change = change_of(step := _damped_step(*model, radius))
            continue
        if prior:
            more_gradient, more_hessian = yield prior.augmentation(coef)
            gradient, hessian = gradient + more_gradient, hessian + more_hessian
        elif may_end_at_limit and (limit := likelihood.family.limit(coef, worst)) is not None:
            return Solution(likelihood, limit, 0.0, np.zeros((0, 0)), Outcome.PERFECT)
        if within is not None:
            gradient, hessian = gradient @ within, within.T @ hessian @ within
        if curved:
            upper, moved, secants = damped_cholesky(hessian, 1e-14), 0.0, Secants()
            reached = Solution(likelihood, coef, loss, hessian, Outcome.EXHAUSTED, penalty)
        model = (hessian, gradient) if curved and not prior else None
        step = (prior or secants).step(upper, gradient, step)
        best, least, change = coef, loss + penalty, change_of(step)
        size, gain = likelihood.length(step, gradient), gradient @ step / (null.weight * null.scale)
        # Some steps shrink slowly anyway, and then their failing to halve is no sign of rounding.
        is_rounding = last_size / (1 if is_slow else 2) < size < max(1e-7, 1e3 * noise)
        is_rounding = size <= 16 * noise if prior else is_rounding
        if curved and (size <= tolerance or is_rounding):
            return Solution(likelihood, coef + change, loss, hessian, Outcome.CONVERGED, penalty)
        if curved and may_stall and not prior and gain < min(STALLED_GAIN, STALLED_CURVATURE * size**2):
            return Solution(likelihood, coef, loss, hessian, Outcome.STALLED)
        moved += size
        if is_sampled := is_sampled and not curved:  # the next step is then foreseen by the last two
            curved = size > last_size / 10 or size**2 < tolerance * min(last_size, 1.0)
        else:
            curved = guess is None or moved > STALE or size > last_size / 5 or size * moved < tolerance
        last_size, radius = size, 2 * radius
        if model is not None and size * null.unit > radius:
            change = change_of(step := _damped_step(*model, radius))
    return reached or Solution(likelihood, coef, loss, hessian, Outcome.EXHAUSTED)


def _damped_step(hessian: Matrix, gradient: Vector, radius: float) -> Vector:
    """Levenberg's step, no longer than the radius.

    Rows far on the wrong side pull without curving the loss. Newton's step then points almost wholly along
    them, and halving it would leave the other directions standing.
    """
    damping = np.linalg.norm(gradient) / radius
    return solve_cholesky(damped_cholesky(hessian + damping * np.eye(len(gradient))), gradient)
