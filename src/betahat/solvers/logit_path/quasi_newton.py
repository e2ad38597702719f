"""Several neighbouring points at once, by proximal Newton steps that share one stale Hessian.

Gradients for all the points are two matrix products. Before each step, a point moves to the minimum over
its last few steps, whose changes of gradient show the true curvature. On a quadratic with settled signs
that is the method of conjugate gradients, preconditioned by the stale Hessian (Nazareth, 1979). Nothing
here guarantees descent: a point that does not converge is given up, and left to `newton`.
"""

from dataclasses import replace

import numpy as np

from betahat.core.arrays import Indices, Mask, Matrix, Vector
from betahat.core.threads import checkpoint
from betahat.solvers import active_set
from betahat.solvers.compile import kernel
from betahat.solvers.logit_path.likelihood import Likelihood
from betahat.solvers.logit_path.optimality import allowance, unmet
from betahat.solvers.penalty import Penalty

MOST_STEPS = 30
MEMORY = 4
NEAR = 0.85  # share of its bound at which a variable gets its row of the Hessian
DAMPING = 2e-6  # share of the diagonal that keeps a float32 Hessian positive definite


def solve(likelihood: Likelihood, penalty: Penalty, starts: Matrix) -> tuple[Matrix, int]:
    """Where each point ended, and how many of the first ones are solved."""
    coef, live, n_solved = starts.copy(), np.arange(len(starts)), len(starts)
    allowed, ridges = allowance(penalty, likelihood.lengths, coef), np.outer(penalty.ridge, penalty.factor)
    history = np.zeros((len(coef), MEMORY + 1, 2, coef.shape[1]))
    errors = np.full((MOST_STEPS, len(coef)), np.inf)
    model, age, remaining = None, 0, penalty
    for step in range(MOST_STEPS):
        checkpoint()
        beta = coef[live]
        descent = np.ascontiguousarray(likelihood.descent(beta)) - ridges[live] * beta
        slope = unmet(remaining, beta, descent)
        errors[step, live] = error = (np.abs(slope) / allowed[live]).max(axis=1)
        lost = ~(error < 10 * errors[0, live] + 1)
        if lost.any():
            n_solved = int(live[lost.argmax()])
            coef[n_solved:] = starts[n_solved:]
        going = (error > 1) & (live < n_solved)
        if not going.all():
            if not going.any():
                return coef, n_solved
            live, beta, descent, slope, error = (each[going] for each in (live, beta, descent, slope, error))
            remaining = penalty.at(live)
        slow = age >= 4 and np.median(error / errors[step - 3, live]) > 0.3**3
        if model is None or slow or slope[:, model.others].any():
            near = (beta != 0) | (np.abs(descent) >= NEAR * np.outer(remaining.strength, penalty.factor))
            model, age = _Model(likelihood, remaining, beta, near.any(axis=0)), 0
        _minimise_over_steps(history, step, live, beta, descent, slope)
        coef[live] = model.step(remaining.strength, coef[live[0]], beta, descent)
        age += 1
    return coef, int(live[0])


class _Model:
    """The curvature at the middle point, ridge term included, for the variables that may be non-zero."""

    def __init__(self, likelihood: Likelihood, penalty: Penalty, coef: Matrix, near: Mask) -> None:
        chosen, middle = near.nonzero()[0], len(coef) // 2
        self.chosen = chosen[likelihood.function[chosen].argsort(kind="stable")]
        self.others, self.penalty = (~near).nonzero()[0], penalty.on(self.chosen)
        self.hessian = likelihood.hessian(coef[middle], self.chosen, rough=True)
        diagonal = self.hessian.reshape(-1)[:: len(chosen) + 1]
        diagonal += DAMPING * diagonal + penalty.ridge[middle] * self.penalty.factor
        diagonal += 1e-14 * likelihood.lengths[self.chosen] ** 2

    def step(self, strengths: Vector, start: Vector, coef: Matrix, descent: Matrix) -> Matrix:
        """The minimum of the penalised quadratic about each point."""
        penalty = replace(self.penalty, strength=strengths, ridge=np.zeros(len(strengths)))
        correlations = descent[:, self.chosen] + coef[:, self.chosen] @ self.hessian
        result = np.zeros(coef.shape)
        result[:, self.chosen] = active_set.solve(self.hessian, correlations, penalty, start[self.chosen])[0]
        return result


@kernel(reorder=True)
def _minimise_over_steps(
    history: Matrix, step: int, points: Indices, coef: Matrix, descent: Matrix, slope: Matrix
) -> None:
    """Record each point's latest step, conjugate to those before, and move to the minimum along them all.

    A slot of the history holds a step and the change of gradient along it; the last holds the iterate.
    """
    size, newest = coef.shape[1], (step - 1) % MEMORY
    for row in range(len(points)):
        past = history[points[row]]
        for j in range(size):
            if step:
                past[newest, 0, j] = coef[row, j] - past[MEMORY, 0, j]
                past[newest, 1, j] = past[MEMORY, 1, j] - descent[row, j]
            past[MEMORY, 0, j], past[MEMORY, 1, j] = coef[row, j], descent[row, j]
        for back in range(min(step, MEMORY) - 1, -1, -1):
            slot = (step - 1 - back) % MEMORY
            curvature, overlap, gain = 0.0, 0.0, 0.0
            for j in range(size):
                curvature += past[slot, 0, j] * past[slot, 1, j]
                overlap += past[slot, 0, j] * past[newest, 1, j]
                gain += past[slot, 0, j] * slope[row, j]
            if not curvature > 0:
                continue
            length, share = gain / curvature, overlap / curvature if back else 0.0
            for j in range(size):
                coef[row, j] += length * past[slot, 0, j]
                descent[row, j] -= length * past[slot, 1, j]
                slope[row, j] -= length * past[slot, 1, j]
                past[newest, 0, j] -= share * past[slot, 0, j]
                past[newest, 1, j] -= share * past[slot, 1, j]
