"""One point by proximal Newton steps with a line search, from any start (Lee, Sun and Saunders, 2014).

Few variables get the exact minimum of the penalised quadratic, from their Hessian. Many, or sparse ones,
get coordinate descent on reweighted columns, a function at a time (Friedman, Hastie and Tibshirani, 2010),
and then a step by conjugate gradients on the non-zero variables, which moves the functions together.
Groups that span the functions get their descent on all of those at once.
"""

from functools import partial

import numpy as np
from scipy import sparse

from betahat.core.arrays import EPSILON, Indices, Mask, Matrix, Vector
from betahat.core.threads import checkpoint
from betahat.families.family import Fitted
from betahat.sample.columns import Columns
from betahat.solvers.glm_path.quadratic import (
    FINE_TOLERANCE,
    QuadraticModel,
    aimed_tolerance,
    allowance,
    candidates,
    unmet,
)
from betahat.solvers.glm_path.working_loss import WorkingLoss
from betahat.solvers.penalized.curvature import PenaltyHessian
from betahat.solvers.penalized.descent import Descent
from betahat.solvers.penalized.penalty import Penalty

MOST_STEPS = 200
PATIENCE = 6  # steps that lower neither the objective nor the error
LARGEST_HESSIAN = 1500  # variables


def has_hessian(loss: WorkingLoss, coef: Vector) -> bool:
    """Whether the Hessian of the variables likely to move costs less than iterating on their columns."""
    size = min(len(coef), 2 * int(np.count_nonzero(coef)) + len(coef) // 3)
    return not loss.columns.is_sparse and size <= LARGEST_HESSIAN


def solve(loss: WorkingLoss, penalty: Penalty, start: Vector) -> tuple[Vector, bool]:
    """The solution at a penalty's one point, and whether it converged."""
    iterate, moved, errors, objectives = _Iterate(loss, penalty, start), 0.0, [], []
    if not np.isfinite(iterate.objective):  # as with huge offsets, and no intercept to take them up
        return start, False
    for _ in range(MOST_STEPS):
        checkpoint()
        before, scores = iterate.coef, iterate.scores
        error = (np.abs(iterate.slope) / allowance(loss, penalty, before[None], iterate.state)).max()
        errors.append(error)
        objectives.append(iterate.objective)
        if error <= 1 or _is_stalled(errors, objectives):
            acceptable = allowance(loss, penalty, before[None], iterate.state, aim=False)
            met = (np.abs(iterate.slope) <= acceptable).all()
            # Where the maximum is at infinity the gradient vanishes, but the steps do not.
            return before, bool(met and (penalty.strength[0] or penalty.ridge[0] or moved < 0.1))
        if has_hessian(loss, before):
            iterate.exact_step()
        else:
            relative = error * aimed_tolerance(loss)
            accuracy = float(np.clip(relative, 1e-4, 0.1))
            tolerance = max(min(relative, 1.0) * accuracy, FINE_TOLERANCE)
            if penalty.groups is not None and loss.n_functions > 1:
                iterate.joint_step(tolerance)
            elif penalty.strength[0] or penalty.is_bounded:
                for function in range(loss.n_functions):
                    iterate.coordinate_step(function, tolerance)
            if loss.n_functions > 1 or penalty.groups is not None or iterate.coef is before:
                iterate.conjugate_step(accuracy)
        moved = np.ptp(iterate.scores - scores)
    return iterate.coef, False


def _is_stalled(errors: list[float], objectives: list[float]) -> bool:
    if len(errors) <= PATIENCE or objectives[-PATIENCE] - objectives[-1] > 1e-12 * objectives[-1]:
        return False
    return min(errors[-PATIENCE:]) > 0.9 * min(errors[:-PATIENCE])


class _Iterate:
    def __init__(self, loss: WorkingLoss, penalty: Penalty, start: Vector) -> None:
        self.loss, self.penalty = loss, penalty
        self.bounds, self.ridges = penalty.strength * penalty.factor, penalty.ridge * penalty.column_factor
        scores = loss.scores(start[None])[0]
        fitted = loss.family.evaluate(scores, loss.targets)
        self._move(start, scores, fitted, self._objective(start, fitted))

    def _objective(self, coef: Vector, fitted: Fitted) -> float:
        loss = self.loss.shares @ fitted.losses
        return float(loss + self.bounds @ self.penalty.lengths(coef) + self.ridges @ coef**2 / 2)

    def _move(self, coef: Vector, scores: Matrix, fitted: Fitted, objective: float) -> None:
        loss = self.loss
        self.coef, self.scores, self.state, self.objective = coef, scores, fitted.state, objective
        self.residuals = fitted.residuals * loss.shares
        self.curvature = loss.family.curvature(self.state, loss.targets)
        self.weights = np.maximum(self.curvature, loss.least_curvature) * loss.shares
        self.descent = loss.products(self.residuals) - self.ridges * coef
        self.slope = unmet(self.penalty, coef[None], self.descent[None])[0]

    def _advance(self, target: Vector, keep_signs: bool = False) -> None:
        """Halve the step until it gains a share of what its slope promises, as far as rounding can tell."""
        coef, loss, penalty = self.coef, self.loss, self.penalty
        rounding = 16 * EPSILON * (self.objective + loss.score_sizes(coef) * loss.null.scale)
        for halvings in range(50):
            trial = coef + (target - coef) / 2**halvings if halvings else target
            trial = np.clip(trial, penalty.lower, penalty.upper)
            if keep_signs:
                trial[penalty.spread((penalty.sums(trial * coef) < 0) & (self.bounds > 0))] = 0.0
            cost = self.bounds @ (penalty.lengths(trial) - penalty.lengths(coef))
            promise = self.descent @ (trial - coef) - cost
            scores = loss.scores(trial[None])[0]
            fitted = loss.family.evaluate(scores, loss.targets)
            objective = self._objective(trial, fitted)
            if objective <= self.objective - 0.01 * max(promise, 0.0) + rounding:
                self._move(trial, scores, fitted, objective)
                return

    def exact_step(self) -> None:
        coef, descent = self.coef[None], self.descent[None]
        model = QuadraticModel(self.loss, self.penalty, self.state, candidates(self.penalty, coef, descent))
        self._advance(model.minimum(self.penalty.strength, coef, descent, self.coef)[0])

    def _may_move(self) -> Mask:
        return self.penalty.whole_groups((self.coef != 0) | (self.slope != 0))

    def coordinate_step(self, function: int, tolerance: float) -> None:
        """Weighted least squares for one function. Centring the columns solves for its intercept."""
        loss, target, weights = self.loss, self.coef.copy(), self.weights[function]
        own = loss.function == function
        chosen = (own & (loss.place > 0) & self._may_move()).nonzero()[0]
        plain = loss.columns_of(chosen)
        values, offsets = plain.values, plain.offsets
        roots, total, intercept = np.sqrt(weights), weights.sum(), loss.problem.intercept
        means = values @ weights / total * intercept
        if not isinstance(values, np.ndarray):
            values.data *= roots[values.indices]
            columns = Columns(values, means * np.sqrt(total), roots / np.sqrt(total))
        else:
            columns = Columns.plain((values - means[:, None]) * roots)
        shift = self.residuals[function].sum() / total * intercept
        beta = self.coef[chosen]
        response = columns.combine(beta[None])[0] + self.residuals[function] / roots - shift * roots
        solver = Descent(columns, self.penalty.on_columns(chosen))
        target[chosen] = solver.solve(response, 0, beta, tolerance)[0]
        target[own & (loss.place == 0)] += shift - (means - offsets) @ (target[chosen] - beta)
        self._advance(target)

    def joint_step(self, tolerance: float) -> None:
        """Weighted least squares for groups that span the functions, each of which has its own rows.

        Sparse columns are taken without their centres, which the intercepts then make up for.
        """
        loss, target, roots = self.loss, self.coef.copy(), np.sqrt(self.weights).ravel()
        chosen = (self._may_move() | (loss.place == 0)).nonzero()[0]
        values, beta = _stacked(loss, chosen), self.coef[chosen]
        values.data *= roots[values.indices]
        solver = Descent(Columns.plain(values), self.penalty.on_columns(chosen))
        target[chosen] = solver.solve(beta @ values + self.residuals.ravel() / roots, 0, beta, tolerance)[0]
        centres = np.bincount(loss.function, (target - self.coef) * loss.columns.offsets[loss.place])
        target[loss.place == 0] += centres[loss.function[loss.place == 0]]
        self._advance(target)

    def conjugate_step(self, accuracy: float) -> None:
        """Newton's step for the variables whose groups are not zero, and that are not at a bound."""
        from scipy.sparse.linalg import LinearOperator, cg

        coef, penalty, target = self.coef, self.penalty, self.coef.copy()
        free = penalty.whole_groups(coef != 0) | penalty.spread(self.bounds == 0)
        chosen = self.loss.in_order(free & (coef > penalty.lower) & (coef < penalty.upper))
        if not len(chosen):
            return
        jacobian = _Jacobian(self.loss, chosen)
        diagonal = jacobian.squares(self.weights) + self.loss.least_curvature * self.loss.lengths[chosen] ** 2
        diagonal += self.loss.null.scale * (diagonal == 0)
        stiffness = PenaltyHessian.of(penalty, 0, chosen, coef[chosen]).plus(1e-8 * diagonal)
        coupling, shares = self.loss.family.coupling(self.state), self.loss.shares
        own, shared = (self.curvature + coupling**2) * shares, coupling * shares

        def curve(direction: Vector) -> Vector:
            checkpoint()
            change = jacobian.scores(direction)
            change = own * change - shared * (coupling * change).sum(axis=0)
            return np.asarray(jacobian.products(change) + stiffness.times(direction[:, None])[:, 0])

        hessian = LinearOperator((len(chosen), len(chosen)), curve, dtype=np.float64)
        inverse = LinearOperator(hessian.shape, partial(stiffness.solve, diagonal), dtype=np.float64)
        target[chosen] += cg(hessian, self.slope[chosen], rtol=accuracy, maxiter=500, M=inverse)[0]
        self._advance(target, keep_signs=True)


def _stacked(loss: WorkingLoss, chosen: Indices) -> sparse.csr_array:
    """The stored values of each variable's column, placed at its own function's among all the scores."""
    own = sparse.csr_array(loss.columns_of(chosen).values)
    rows = own.indices + (loss.function[chosen] * loss.n_rows).repeat(np.diff(own.indptr))
    return sparse.csr_array((own.data, rows, own.indptr), (len(chosen), loss.targets.size))


class _Jacobian:
    """The map from some variables to the scores. Each variable gets a copy of a sparse column."""

    def __init__(self, loss: WorkingLoss, chosen: Indices) -> None:
        self.function, self.shape = loss.function[chosen], loss.targets.shape
        self.offsets = loss.columns.offsets[loss.place[chosen]]
        self.values, self.cells = loss.columns.values, loss.cells[chosen]
        if loss.columns.is_sparse:
            self.values = _stacked(loss, chosen)

    def scores(self, coef: Vector) -> Matrix:
        if not isinstance(self.values, np.ndarray):
            centres = np.bincount(self.function, coef * self.offsets, self.shape[0])
            return np.asarray((self.values.T @ coef).reshape(self.shape) - centres[:, None])
        table = np.zeros((self.shape[0], len(self.values)))
        table.flat[self.cells] = coef
        return np.asarray(table @ self.values)

    def products(self, residuals: Matrix) -> Vector:
        if not isinstance(self.values, np.ndarray):
            sums = residuals.sum(axis=1)[self.function]
            return np.asarray(self.values @ residuals.ravel() - self.offsets * sums)
        return np.asarray((residuals @ self.values.T).take(self.cells))

    def squares(self, weights: Matrix) -> Vector:
        if not isinstance(self.values, np.ndarray):
            centres = self.offsets * weights.sum(axis=1)[self.function] + 2 * self.products(weights)
            return np.asarray(
                np.maximum(self.values.power(2) @ weights.ravel() - self.offsets * centres, 0.0)
            )
        return np.asarray((weights @ (self.values**2).T).take(self.cells))
