"""One point by proximal Newton steps with a line search, from any start (Lee, Sun and Saunders, 2014).

Few variables get the exact minimum of the penalised quadratic, from their Hessian. Many, or sparse ones,
get coordinate descent on reweighted columns, a class at a time (Friedman, Hastie and Tibshirani, 2010), and
then a step by conjugate gradients on the non-zero variables, which moves the classes together.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg

from betahat.core.arrays import EPSILON, Matrix, Vector, ratio
from betahat.core.columns import Columns
from betahat.core.threads import checkpoint
from betahat.solvers import active_set
from betahat.solvers.descent import Descent
from betahat.solvers.logit_path.likelihood import Likelihood
from betahat.solvers.logit_path.optimality import TOLERANCE, allowance, unmet
from betahat.solvers.penalty import Penalty

MOST_STEPS = 200
LARGEST_HESSIAN = 1500  # variables
LEAST_VARIANCE = 1e-14  # of a row's class, so that a saturated fit keeps some curvature


def has_hessian(likelihood: Likelihood, coef: Vector) -> bool:
    """Whether the Hessian of the variables likely to move costs less than iterating on their columns."""
    size = min(len(coef), 2 * int(np.count_nonzero(coef)) + len(coef) // 3)
    return not likelihood.columns.is_sparse and size <= LARGEST_HESSIAN


def solve(likelihood: Likelihood, penalty: Penalty, start: Vector) -> tuple[Vector, bool]:
    """The solution at a penalty's one point, and whether it converged."""
    search, moved = _Search(likelihood, penalty, start), 0.0
    for _ in range(MOST_STEPS):
        checkpoint()
        before, scores = search.coef, search.scores
        error = (np.abs(search.slope) / allowance(penalty, likelihood.lengths, before[None])).max()
        if error <= 1:
            # Where classes are separated the gradient vanishes, but the steps do not.
            return before, bool(penalty.strength[0] or penalty.ridge[0] or moved < 0.1)
        if has_hessian(likelihood, before):
            search.exact_step()
        else:
            relative = error * TOLERANCE
            accuracy = float(np.clip(relative, 1e-4, 0.1))
            if penalty.strength[0] or penalty.is_bounded:
                for function in range(likelihood.n_functions):
                    search.coordinate_step(function, min(relative, 1.0) * accuracy)
            if likelihood.n_functions > 1 or search.coef is before:
                search.conjugate_step(accuracy)
        if search.coef is before:
            break
        moved = np.ptp(search.scores - scores)
    return search.coef, False


class _Search:
    def __init__(self, likelihood: Likelihood, penalty: Penalty, start: Vector) -> None:
        self.likelihood, self.penalty = likelihood, penalty
        self.bounds, self.ridges = penalty.strength * penalty.factor, penalty.ridge * penalty.factor
        scores = likelihood.scores(start[None])[0]
        self._move(start, scores, self._objective(start, scores))

    def _objective(self, coef: Vector, scores: Matrix) -> float:
        return float(self.likelihood.loss(scores) + self.bounds @ np.abs(coef) + self.ridges @ coef**2 / 2)

    def _move(self, coef: Vector, scores: Matrix, objective: float) -> None:
        likelihood = self.likelihood
        self.coef, self.scores, self.objective = coef, scores, objective
        self.fitted = likelihood.probabilities(scores.copy())
        self.residuals = (likelihood.indicators - self.fitted) * likelihood.shares
        self.weights = np.maximum(self.fitted * (1 - self.fitted), LEAST_VARIANCE) * likelihood.shares
        self.descent = likelihood.products(self.residuals) - self.ridges * coef
        self.slope = unmet(self.penalty, coef[None], self.descent[None])[0]

    def _advance(self, target: Vector, keep_signs: bool = False) -> None:
        """Halve the step until it gains a share of what its slope promises, as far as rounding can tell."""
        coef = self.coef
        rounding = 16 * EPSILON * (self.objective + np.abs(coef) @ self.likelihood.lengths)
        for halvings in range(50):
            trial = coef + (target - coef) / 2**halvings if halvings else target
            trial = np.clip(trial, self.penalty.lower, self.penalty.upper)
            if keep_signs:
                trial[(trial * coef < 0) & (self.bounds > 0)] = 0.0
            promise = self.descent @ (trial - coef) - self.bounds @ (np.abs(trial) - np.abs(coef))
            scores = self.likelihood.scores(trial[None])[0]
            if (objective := self._objective(trial, scores)) <= (
                self.objective - 0.01 * max(promise, 0.0) + rounding
            ):
                self._move(trial, scores, objective)
                return

    def exact_step(self) -> None:
        likelihood, target = self.likelihood, self.coef.copy()
        chosen = ((self.coef != 0) | (np.abs(self.descent) >= 0.8 * self.bounds)).nonzero()[0]
        chosen = chosen[likelihood.function[chosen].argsort(kind="stable")]
        hessian, beta = likelihood.hessian(self.coef, chosen), self.coef[chosen]
        diagonal = hessian.reshape(-1)[:: len(chosen) + 1]
        diagonal += 1e-11 * diagonal + LEAST_VARIANCE * likelihood.lengths[chosen] ** 2 + self.ridges[chosen]
        lasso = replace(self.penalty.on(chosen), ridge=np.zeros(1))
        correlation = self.descent[chosen] + hessian @ beta
        target[chosen] = active_set.solve(hessian, correlation[None], lasso, beta)[0][0]
        self._advance(target)

    def coordinate_step(self, function: int, tolerance: float) -> None:
        """Weighted least squares for one function. Centring the columns solves for its intercept."""
        likelihood, target, weights = self.likelihood, self.coef.copy(), self.weights[function]
        own = likelihood.function == function
        chosen = (own & (likelihood.place > 0) & ((self.coef != 0) | (self.slope != 0))).nonzero()[0]
        plain = likelihood.columns_of(chosen)
        values, offsets = plain.values, plain.offsets
        roots, total, intercept = np.sqrt(weights), weights.sum(), likelihood.problem.intercept
        means = values @ weights / total * intercept
        if sparse.issparse(values):
            values.data *= roots[values.indices]
            columns = Columns(values, means * np.sqrt(total), roots / np.sqrt(total))
        else:
            columns = Columns.plain((values - means[:, None]) * roots)
        shift = self.residuals[function].sum() / total * intercept
        beta = self.coef[chosen]
        response = columns.combine(beta[None])[0] + self.residuals[function] / roots - shift * roots
        tolerance = max(tolerance, TOLERANCE / 100)
        target[chosen] = Descent(columns, self.penalty.on(chosen)).solve(response, 0, beta, tolerance)[0]
        target[own & (likelihood.place == 0)] += shift - (means - offsets) @ (target[chosen] - beta)
        self._advance(target)

    def conjugate_step(self, accuracy: float) -> None:
        likelihood, coef, penalty = self.likelihood, self.coef, self.penalty
        free = ((coef != 0) | (self.bounds == 0)) & (coef > penalty.lower) & (coef < penalty.upper)
        diagonal = self.weights.sum(axis=1)[likelihood.function] * likelihood.lengths**2
        inverse, damped = ratio(1.0 * free, diagonal + self.ridges), self.ridges + 1e-8 * diagonal

        def curve(direction: Vector) -> Vector:
            checkpoint()
            change = likelihood.scores(direction[None])[0]
            if likelihood.n_functions > 1:
                change = (change - (self.fitted * change).sum(axis=0)) * self.fitted * likelihood.shares
            else:
                change *= self.weights
            return np.asarray(free * (likelihood.products(change) + damped * direction))

        hessian = LinearOperator((len(coef), len(coef)), curve, dtype=np.float64)
        step, _ = cg(hessian, self.slope * free, rtol=accuracy, maxiter=500, M=sparse.diags_array(inverse))
        self._advance(coef + step, keep_signs=True)
