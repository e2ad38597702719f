"""Several neighbouring points at once, by proximal Newton steps that share one stale Hessian.

Gradients for all the points are two matrix products. Before each step, a point moves to the minimum over
its last few steps, whose changes of gradient show the true curvature. On a quadratic with settled signs
that is the method of conjugate gradients, preconditioned by the stale Hessian (Nazareth, 1979). Nothing
here guarantees descent: a point that does not converge is given up, and left to `proximal_newton`.
"""

from dataclasses import dataclass

import numpy as np

from betahat.core.arrays import Indices, Matrix, ratio
from betahat.core.compile import kernel
from betahat.core.threads import checkpoint
from betahat.families.family import Iterates
from betahat.solvers.glm_path.quadratic import QuadraticModel, allowance, candidates, unmet
from betahat.solvers.glm_path.working_loss import WorkingLoss
from betahat.solvers.penalized.penalty import Penalty

MOST_STEPS = 30
MEMORY = 4  # steps
LEAST_NEW = 0.1  # share of a step's curvature that the steps before it must leave
LONGEST_MOVE = 10.0  # along a past step, in multiples of it
YOUNG = 4  # steps for which a Hessian is kept, however slow they are
SLOW = 0.03  # share of an error that three steps leave
ROUNDING = 2.0**-22  # of a gradient in float32, for a step, columns and a curvature of unit size
ENDGAME = 3e4  # error, in allowances, from which steps are short enough for float32 to add nothing


@dataclass(frozen=True)
class Batch:
    coef: Matrix  # of the first points, which are solved; there may be none
    n_steps: int


class Gradients:
    """Gradients at several moving points, to full precision but mostly in float32.

    A step's change to the scores, and the change to the gradient that follows, are each a product with the
    columns. In float32 they are wrong by a share of the step, not of the solution: `drift` bounds that. So
    one pass in float64, near the end, serves all the steps after it: iterative refinement (Moler, 1967).
    """

    def __init__(self, loss: WorkingLoss, n_points: int) -> None:
        self.loss = loss
        scores, self.states = np.empty((2, n_points, *loss.targets.shape))
        self.iterates = Iterates(scores, self.states, loss.targets, loss.shares)
        self.coef, self.descent = np.zeros((2, n_points, len(loss.variables)))
        self.drift = np.zeros(n_points)
        self.curvature: float | None = None  # the largest of any row, about the last fresh start

    def move(self, points: Indices, coef: Matrix, afresh: bool, rough: bool) -> Matrix:
        """The negative gradient of some points at new coefficients."""
        loss, values = self.loss, self.loss.values(rough)
        step = coef if afresh else coef - self.coef[points]
        table = loss.by_function(step).astype(values.dtype, copy=False)

        def of_block(rows: slice) -> Matrix:
            change = (table @ values[:, rows]).astype(np.float64, copy=False)
            if afresh and loss.offsets is not None:
                change += loss.offsets[rows]
            loss.family.advance(self.iterates, points, rows, change, afresh)
            return np.asarray(change.astype(values.dtype, copy=False) @ values[:, rows].T, dtype=np.float64)

        total = loss.add_up(of_block, loss.n_rows, len(values) + len(table), 2 * table.size)
        descent = total.reshape(len(coef), -1).take(loss.cells, axis=1)
        if not afresh:
            descent += self.descent[points]
        self.coef[points], self.descent[points] = coef, descent
        if afresh:
            self.drift[points], self.curvature = 0.0, None
        if rough:
            if self.curvature is None:  # the scores are nearly linear between the first point and the last
                self.curvature = loss.family.largest_curvature(self.states[points[[0, -1]]], loss.targets)
            lengths = np.sqrt(step**2 @ loss.lengths**2)
            self.drift[points] += ROUNDING * self.curvature * lengths
        return np.asarray(descent)


@np.errstate(over="ignore", invalid="ignore")  # a point that overflows is given up
def solve(loss: WorkingLoss, penalty: Penalty, starts: Matrix) -> Batch:
    """Solve as many of the first points as will converge, for dense columns and no groups."""
    coef, live, n_solved = starts.copy(), np.arange(len(starts)), len(starts)
    ridges = np.outer(penalty.ridge, penalty.factor)
    farthest = 3 * np.abs(starts) @ loss.lengths + 10 * loss.n_functions
    gradients, history = Gradients(loss, len(coef)), np.zeros((len(coef), MEMORY + 1, 2, coef.shape[1]))
    errors = np.empty((MOST_STEPS, len(coef)))  # in units of what is allowed
    precise = loss.is_small
    beta, remaining, model, age, exact = starts, penalty, None, 0, precise
    for step in range(MOST_STEPS):
        checkpoint()
        descent = gradients.move(live, beta, afresh=exact or not step, rough=not exact)
        if not step:
            allowed = allowance(loss, penalty, starts, gradients.states[0])
            most_drift = ratio(allowed, 2 * loss.lengths, np.inf).min(axis=1)
        descent -= ridges[live] * beta
        slope = unmet(remaining, beta, descent)
        errors[step, live] = error = (np.abs(slope) / allowed[live]).max(axis=1)
        going = error > 1
        if not precise:
            drift = gradients.drift[live] / most_drift[live]
            going |= drift > 1
            exact = drift.max() > 1 and bool(error.max() < ENDGAME or (error < drift).any())
        # The gradient may be bounded, so a point that runs away shows it better in its coefficients.
        sound = (error < 10 * errors[0, live] + ENDGAME) & (np.abs(beta) @ loss.lengths < farthest[live])
        if not (going & sound).all():
            n_solved = n_solved if sound.all() else int(live[sound.argmin()])
            going &= live < n_solved
            if not going.any():
                return Batch(coef[:n_solved], step)
            live, beta, descent, slope, error = (each[going] for each in (live, beta, descent, slope, error))
            remaining = penalty.at(live)
        slow = age >= YOUNG and (error > SLOW * errors[step - 3, live]).any()
        if model is None or slow or slope.take(model.others, axis=1).any():
            middle, wanted = live[len(live) // 2], candidates(remaining, beta, descent)
            at_middle = penalty.at(slice(middle, middle + 1))
            model = QuadraticModel(loss, at_middle, gradients.states[middle], wanted, rough=not precise)
            age = 0
        if step:  # a step that made matters worse says that the remembered curvature is out of date
            history[live[error > errors[step - 1, live]], :MEMORY] = 0.0
        centre = beta.copy()
        _minimise_over_steps(history, step, live, centre, descent, slope)
        coef[live] = beta = model.minimum(remaining.strength, centre, descent, beta[0])
        age += 1
    return Batch(coef[: live[0]], MOST_STEPS)


@kernel(reorder=True)
def _minimise_over_steps(
    history: Matrix, step: int, points: Indices, coef: Matrix, descent: Matrix, slope: Matrix
) -> None:
    """Record each point's latest step, conjugate to those before, and move to the minimum along them all.

    A slot of the history holds a step and the change of gradient along it; the last holds the iterate. A
    step that is all but a combination of the others has no reliable curvature, and is forgotten.
    """
    size, newest = coef.shape[1], (step - 1) % MEMORY
    for row in range(len(points)):
        past, whole = history[points[row]], 0.0
        for j in range(size):
            if step:
                past[newest, 0, j] = coef[row, j] - past[MEMORY, 0, j]
                past[newest, 1, j] = past[MEMORY, 1, j] - descent[row, j]
            past[MEMORY, 0, j], past[MEMORY, 1, j] = coef[row, j], descent[row, j]
            whole += past[newest, 0, j] * past[newest, 1, j]
        for back in range(min(step, MEMORY) - 1, -1, -1):
            slot = (step - 1 - back) % MEMORY
            curvature, overlap, gain = 0.0, 0.0, 0.0
            for j in range(size):
                curvature += past[slot, 0, j] * past[slot, 1, j]
                overlap += past[slot, 0, j] * past[newest, 1, j]
                gain += past[slot, 0, j] * slope[row, j]
            if not curvature > max(abs(gain) / LONGEST_MOVE, 0.0 if back else LEAST_NEW * abs(whole)):
                for j in range(size):
                    past[slot, 1, j] = 0.0
                continue
            length, share = gain / curvature, overlap / curvature if back else 0.0
            for j in range(size):
                coef[row, j] += length * past[slot, 0, j]
                descent[row, j] -= length * past[slot, 1, j]
                slope[row, j] -= length * past[slot, 1, j]
                past[newest, 0, j] -= share * past[slot, 0, j]
                past[newest, 1, j] -= share * past[slot, 1, j]
