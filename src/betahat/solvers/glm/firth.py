"""Firth's (1993) penalty, for two classes: it reduces bias, and keeps every estimate finite.

It adds half the log determinant of the information to the log-likelihood. The gradient is that of data
in which each row gains half its leverage in both classes (Heinze and Schemper, 2002). Steps with the Hessian
of those data converge only linearly, so limited-memory BFGS corrects them.
"""

from functools import partial

import numpy as np

from betahat.core.arrays import Matrix, Vector, column_squares
from betahat.core.qr import damped_cholesky, invert_upper
from betahat.sample.passes import Question
from betahat.sample.rows import Block
from betahat.solvers.glm.likelihood import Likelihood, affine
from betahat.solvers.glm.secants import Secants

LONGEST_STEP = 5.0  # the penalised likelihood need not be concave, so a step stays near what is known


class JeffreysPrior:
    """For one run of `newton`, whose Hessian is then that of the augmented data, as in R's logistf."""

    most_steps, tolerance = 1000, 1e-12

    def __init__(self, likelihood: Likelihood) -> None:
        self.likelihood = likelihood
        self.secants = Secants()

    def penalty(self, information: Matrix) -> float:
        self.upper = damped_cholesky(information)
        return -float(np.log(self.upper.diagonal() / np.sqrt(self.likelihood.null.weight)).sum())

    def augmentation(self, coef: Matrix) -> Question:
        """What the gradient and the Hessian gain, where the penalty was last taken. It costs a pass."""
        return partial(_augmentation, self.likelihood, coef, invert_upper(self.upper))

    def step(self, upper: Matrix, gradient: Vector, taken: Vector) -> Vector:
        direction = self.secants.step(upper, gradient, taken)
        return direction * (LONGEST_STEP / max(float(np.linalg.norm(direction)), LONGEST_STEP))


def _augmentation(likelihood: Likelihood, coef: Matrix, root: Matrix, block: Block) -> list[object]:
    frame, (columns, fitted) = likelihood.frame, likelihood.evaluate(coef, block)
    ((contrast, curvature),) = fitted.hessian()
    leverage = block.row_weights * curvature * column_squares(affine(columns, (frame.transform @ root).T))
    return [
        frame.sums(columns, leverage * (0.5 - fitted.state)),
        frame.information(columns, [(contrast, curvature)], leverage, 1),
    ]
