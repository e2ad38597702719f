"""One point by proximal Newton steps with a line search, from any start (Lee, Sun and Saunders, 2014).

Few variables get the exact minimum of the penalised quadratic, from their Hessian. Many, or sparse ones,
get coordinate descent on reweighted columns, a class at a time (Friedman, Hastie and Tibshirani, 2010), and
then a step by conjugate gradients on the non-zero variables, which moves the classes together.
"""

import numpy as np
from scipy import sparse

from betahat.core.arrays import EPSILON, Indices, Matrix, Vector, ratio
from betahat.core.threads import checkpoint
from betahat.sample.columns import Columns
from betahat.solvers.glm.logit_path.likelihood import LEAST_VARIANCE, Likelihood
from betahat.solvers.glm.logit_path.optimality import FINE_TOLERANCE, TOLERANCE, allowance, unmet
from betahat.solvers.glm.logit_path.quadratic import Quadratic, candidates
from betahat.solvers.penalized.descent import Descent
from betahat.solvers.penalized.penalty import Penalty

MOST_STEPS = 200
PATIENCE = 6  # steps that lower neither the objective nor the error
LARGEST_HESSIAN = 1500  # variables


def has_hessian(likelihood: Likelihood, coef: Vector) -> bool:
    """Whether the Hessian of the variables likely to move costs less than iterating on their columns."""
    size = min(len(coef), 2 * int(np.count_nonzero(coef)) + len(coef) // 3)
    return not likelihood.columns.is_sparse and size <= LARGEST_HESSIAN


def solve(likelihood: Likelihood, penalty: Penalty, start: Vector) -> tuple[Vector, bool]:
    """The solution at a penalty's one point, and whether it converged."""
    search, moved, errors, objectives = _Search(likelihood, penalty, start), 0.0, [], []
    for _ in range(MOST_STEPS):
        checkpoint()
        before, scores = search.coef, search.scores
        error = (np.abs(search.slope) / allowance(likelihood, penalty, before[None], search.fitted)).max()
        errors.append(error)
        objectives.append(search.objective)
        if error <= 1 or _is_stalled(errors, objectives):
            met = (np.abs(search.slope) <= allowance(likelihood, penalty, before[None])).all()
            # Where classes are separated the gradient vanishes, but the steps do not.
            return before, bool(met and (penalty.strength[0] or penalty.ridge[0] or moved < 0.1))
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
        moved = np.ptp(search.scores - scores)
    return search.coef, False


def _is_stalled(errors: list[float], objectives: list[float]) -> bool:
    if len(errors) <= PATIENCE or objectives[-PATIENCE] - objectives[-1] > 1e-12 * objectives[-1]:
        return False
    return min(errors[-PATIENCE:]) > 0.9 * min(errors[:-PATIENCE])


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
        coef, descent = self.coef[None], self.descent[None]
        model = Quadratic(self.likelihood, self.penalty, self.fitted, candidates(self.penalty, coef, descent))
        self._advance(model.minimum(self.penalty.strength, coef, descent, self.coef)[0])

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
        tolerance = max(tolerance, FINE_TOLERANCE)
        target[chosen] = Descent(columns, self.penalty.on(chosen)).solve(response, 0, beta, tolerance)[0]
        target[own & (likelihood.place == 0)] += shift - (means - offsets) @ (target[chosen] - beta)
        self._advance(target)

    def conjugate_step(self, accuracy: float) -> None:
        """Newton's step for the variables that are neither zero nor at a bound."""
        from scipy.sparse.linalg import LinearOperator, cg

        coef, penalty, target = self.coef, self.penalty, self.coef.copy()
        free = ((coef != 0) | (self.bounds == 0)) & (coef > penalty.lower) & (coef < penalty.upper)
        chosen = self.likelihood.in_order(free)
        if not len(chosen):
            return
        design = _Design(self.likelihood, chosen)
        diagonal = design.squares(self.weights) + LEAST_VARIANCE * self.likelihood.lengths[chosen] ** 2
        ridges = self.ridges[chosen] + 1e-8 * diagonal

        def curve(direction: Vector) -> Vector:
            checkpoint()
            change = design.scores(direction)
            change -= (self.fitted * change).sum(axis=0)
            change *= self.fitted * self.likelihood.shares
            return np.asarray(design.products(change) + ridges * direction)

        hessian = LinearOperator((len(chosen), len(chosen)), curve, dtype=np.float64)
        inverse = sparse.diags_array(ratio(1.0, diagonal + ridges))
        target[chosen] += cg(hessian, self.slope[chosen], rtol=accuracy, maxiter=500, M=inverse)[0]
        self._advance(target, keep_signs=True)


class _Design:
    """The map from some variables to the scores. Each variable gets a copy of a sparse column."""

    def __init__(self, likelihood: Likelihood, chosen: Indices) -> None:
        self.function, self.shape = likelihood.function[chosen], likelihood.indicators.shape
        self.offsets = likelihood.columns.offsets[likelihood.place[chosen]]
        self.values, self.cells = likelihood.columns.values, likelihood.cells[chosen]
        if likelihood.columns.is_sparse:
            own = likelihood.columns_of(chosen).values
            rows = own.indices + (self.function * likelihood.n_rows).repeat(np.diff(own.indptr))
            self.values = sparse.csr_array((own.data, rows, own.indptr), (len(chosen), np.prod(self.shape)))

    def scores(self, coef: Vector) -> Matrix:
        if sparse.issparse(self.values):
            centres = np.bincount(self.function, coef * self.offsets, self.shape[0])
            return np.asarray((self.values.T @ coef).reshape(self.shape) - centres[:, None])
        table = np.zeros((self.shape[0], len(self.values)))
        table.flat[self.cells] = coef
        return np.asarray(table @ self.values)

    def products(self, residuals: Matrix) -> Vector:
        if sparse.issparse(self.values):
            sums = residuals.sum(axis=1)[self.function]
            return np.asarray(self.values @ residuals.ravel() - self.offsets * sums)
        return np.asarray((residuals @ self.values.T).take(self.cells))

    def squares(self, weights: Matrix) -> Vector:
        if sparse.issparse(self.values):
            centres = self.offsets * weights.sum(axis=1)[self.function] + 2 * self.products(weights)
            return np.asarray(
                np.maximum(self.values.power(2) @ weights.ravel() - self.offsets * centres, 0.0)
            )
        return np.asarray((weights @ (self.values**2).T).take(self.cells))
