"""Firth's (1993) logistic regression for two classes, whose estimates are always finite.

It maximises the log-likelihood plus half the log determinant of the information. The gradient is that of
data in which each row gains half its leverage in both classes (Heinze and Schemper, 2002). Steps with
the Hessian of those data converge only linearly, so limited-memory BFGS corrects them (Nocedal, 1980).
"""

from collections import deque
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from betahat.core.arrays import Matrix, Vector, column_squares
from betahat.core.qr import invert_upper
from betahat.sample.passes import Iteration
from betahat.sample.rows import Block
from betahat.solvers.glm.likelihood import Fitted, Likelihood, affine, every_pair
from betahat.solvers.glm.newton import Outcome, Solution, cholesky, solve

MOST_STEPS, MEMORY = 1000, 20
TOLERANCE = 1e-12
LONGEST_STEP = 5.0  # the penalised likelihood need not be concave, so a step stays near what is known


def firth(likelihood: Likelihood, line: Matrix) -> Iteration[Solution]:
    """Two passes a step. The solution's Hessian is that of the augmented data, as in R's logistf."""
    secants: deque[tuple[Vector, Vector]] = deque(maxlen=MEMORY)
    step, best, slope = np.zeros(likelihood.frame.rank), None, None
    for _ in range(MOST_STEPS):
        trial = line + likelihood.change(step)
        loss, gradient, hessian, _ = yield partial(likelihood.derivatives, trial, True)
        upper, noise = cholesky(hessian), likelihood.frame.noise(trial)
        penalty = -float(np.log(upper.diagonal() / np.sqrt(likelihood.weight)).sum())
        slack = 64 * noise * (loss + abs(penalty))
        if best and not loss + penalty <= best.loss + best.penalty + slack:
            step = step / 2
            continue
        pull, added = yield partial(_augmentation, likelihood, trial, invert_upper(upper))
        gradient, hessian, line = gradient + pull, hessian + added, trial
        if slope is not None and step @ (slope - gradient) > 0:
            secants.append((step, slope - gradient))
        step, slope = _direction(cholesky(hessian), gradient, secants), gradient
        size = np.sqrt(step @ step)
        if size <= max(TOLERANCE, 16 * noise):
            return Solution(likelihood, line, loss, hessian, Outcome.CONVERGED, penalty)
        best = Solution(likelihood, line, loss, hessian, Outcome.EXHAUSTED, penalty)
        step = step * min(1.0, float(LONGEST_STEP / size))
    assert best is not None
    return best


def null_objective(likelihood: Likelihood) -> float:
    """The least loss plus penalty with every slope zero. The leverages then just add up to the rank."""
    return likelihood.null_loss(likelihood.frame.rank / 2)


def _augmentation(likelihood: Likelihood, line: Matrix, root: Matrix, block: Block) -> list[Any]:
    frame = likelihood.frame
    columns = frame.columns(block.X)
    shares = Fitted.of(affine(columns, line), block.classes).probabilities
    spread = affine(columns, (frame.transform @ root).T)
    leverage = block.row_weights * shares[0] * shares[1] * column_squares(spread)
    return [
        frame.sums(columns, leverage * (0.5 - shares[1:])),
        frame.information(columns, every_pair(shares, leverage), 2),
    ]


def _direction(upper: Matrix, gradient: Vector, secants: Sequence[tuple[Vector, Vector]]) -> Vector:
    """The two-loop recursion, around a factorised Hessian."""
    shares = []
    for step, change in reversed(secants):
        shares.append(step @ gradient / (step @ change))
        gradient = gradient - shares[-1] * change
    direction = solve(upper, gradient)
    for (step, change), share in zip(secants, reversed(shares), strict=True):
        direction = direction + (share - change @ direction / (step @ change)) * step
    return direction
