"""The lasso and elastic net on a Gram matrix, exactly, by a primal active-set method.

Once the signs are known the solution is a linear system (Osborne, Presnell and Turlach, 2000). Each
step solves it from a Cholesky factor, and goes as far as the first coefficient that would cross zero or
a bound. That column leaves the factor; when none does, the worst violators of optimality join it.
Steps always answer the true gradient, so rounding in the factor slows the method but cannot bias it.
"""

import numpy as np

from betahat.core.arrays import EPSILON, Indices, Matrix, Vector
from betahat.core.compile import kernel
from betahat.solvers.penalized.penalty import Penalty

TOLERANCE = 1e-11  # of the penalty
# The least share of a column's variance that the factor records as its own. A dependent column then
# gives a very long step along the null direction, which ends by swapping it for another.
LEAST_PIVOT = 1e-14
LARGE_FACTOR = 900


def solve(gram: Matrix, correlations: Matrix, penalty: Penalty, start: Vector) -> tuple[Matrix, bool]:
    """Minimise b'(gram)b / 2 - correlation'b + penalty at each point, and say whether all converged.

    `correlations` has one row, or one for each point. `gram` may be larger than they are long.
    """
    size = len(start)
    coef, cholesky = np.empty((len(penalty), size)), np.empty((size, size))
    converged = _follow(
        np.ascontiguousarray(gram),
        np.ascontiguousarray(correlations),
        np.ascontiguousarray(penalty.strength),
        np.ascontiguousarray(penalty.ridge),
        np.ascontiguousarray(penalty.factor),
        np.ascontiguousarray(penalty.lower),
        np.ascontiguousarray(penalty.upper),
        start.copy(),
        coef,
        cholesky,
        _factorised(gram, penalty, start, cholesky),
        np.zeros((5, size)),
        np.zeros(size, dtype=np.intp),
    )
    return coef, converged


def _factorised(gram: Matrix, penalty: Penalty, start: Vector, cholesky: Matrix) -> bool:
    """Leave a large first factor to LAPACK, which is several times faster but needs independent columns."""
    if np.count_nonzero(start) < LARGE_FACTOR:
        return False
    free = ((start != 0) & (penalty.lower < start) & (start < penalty.upper)).nonzero()[0]
    block = gram[np.ix_(free, free)]
    block.flat[:: len(free) + 1] += penalty.ridge[0] * penalty.factor[free]
    try:
        lower = np.linalg.cholesky(block.T)
    except np.linalg.LinAlgError:
        return False
    cholesky[: len(free), : len(free)] = lower.T
    return bool((lower.diagonal() ** 2 > 1e-9 * block.diagonal()).all())


@kernel(reorder=True)
def _subtract_rows(
    target: Vector, matrix: Matrix, rows: Indices, multiples: Vector, count: int, first: int
) -> None:
    """Take multiples of some rows, from column `first` on, off the target: four rows to each store."""
    k = 0
    while k + 4 <= count:
        a, b = matrix[rows[k], first:], matrix[rows[k + 1], first:]
        c, d = matrix[rows[k + 2], first:], matrix[rows[k + 3], first:]
        ma, mb, mc, md = multiples[k], multiples[k + 1], multiples[k + 2], multiples[k + 3]
        for i in range(len(target)):
            target[i] -= ma * a[i] + mb * b[i] + mc * c[i] + md * d[i]
        k += 4
    while k < count:
        a, ma = matrix[rows[k], first:], multiples[k]
        for i in range(len(target)):
            target[i] -= ma * a[i]
        k += 1


@kernel(reorder=True)
def _forward(upper: Matrix, size: int, vector: Vector, counting: Indices) -> None:
    """Solve upper' x = vector in place."""
    for first in range(0, size, 4):
        last = min(first + 4, size)
        for k in range(first, last):
            vector[k] /= upper[k, k]
            for i in range(k + 1, last):
                vector[i] -= vector[k] * upper[k, i]
        _subtract_rows(vector[last:size], upper, counting[first:], vector[first:], last - first, last)


@kernel(reorder=True)
def _backward(upper: Matrix, size: int, vector: Vector) -> None:
    """Solve upper x = vector in place."""
    for k in range(size - 1, -1, -1):
        row, known = upper[k, k + 1 : size], vector[k + 1 : size]
        total = 0.0
        for i in range(len(row)):
            total += row[i] * known[i]
        vector[k] = (vector[k] - total) / upper[k, k]


@kernel(reorder=True)
def _remove(upper: Matrix, size: int, position: int) -> None:
    """Delete a column of the factor, and restore the triangle by Givens rotations."""
    for k in range(size):
        first = max(position, k - 1)
        target, source = upper[k, first : size - 1], upper[k, first + 1 : size]
        for i in range(len(target)):
            target[i] = source[i]
    for k in range(position, size - 1):
        above, below = upper[k, k : size - 1], upper[k + 1, k : size - 1]
        length = np.sqrt(above[0] ** 2 + below[0] ** 2)
        cosine, sine = above[0] / length, below[0] / length
        for i in range(len(above)):
            above[i], below[i] = cosine * above[i] + sine * below[i], cosine * below[i] - sine * above[i]


@kernel(reorder=True)
def _follow(
    gram: Matrix,
    correlations: Matrix,
    strengths: Vector,
    ridges: Vector,
    factor: Vector,
    lower: Vector,
    upper: Vector,
    beta: Vector,
    result: Matrix,
    cholesky: Matrix,
    is_factorised: bool,
    scratch: Matrix,
    free: Indices,
) -> bool:
    n_columns = len(beta)
    gradient, sign, unmet, step, excess = scratch[0], scratch[1], scratch[2], scratch[3], scratch[4]
    counting, support, lengths = free.copy(), free.copy(), beta.copy()
    zero = int(np.intp(0))  # not a literal, for which Numba would compile each helper again
    size, converged = zero, True
    for j in range(n_columns):
        counting[j], lengths[j] = j, np.sqrt(gram[j, j])
        if beta[j] != 0 and lower[j] < beta[j] < upper[j]:
            free[size], sign[j] = j, np.sign(beta[j])
            size += 1

    for point in range(len(strengths)):
        strength, ridge = strengths[point], ridges[point]
        correlation = correlations[point % len(correlations)]
        if ridge != ridges[point - 1] if point else not is_factorised:
            for k in range(size):
                j, row = free[k], cholesky[k, k:size]
                for i in range(len(row)):
                    row[i] = gram[j, free[k + i]]
                for i in range(k):
                    step[i] = cholesky[i, k]
                _subtract_rows(row, cholesky, counting, step, k, k)
                pivot = np.sqrt(max(row[0] + ridge * factor[j], LEAST_PIVOT * gram[j, j]))
                for i in range(len(row)):
                    row[i] /= pivot
                row[0] = pivot

        # The gradient of the last point still holds if only the penalty has changed.
        moved, settled, rounding = point == 0 or len(correlations) > 1, False, 0.0
        for _ in range(100 + 20 * n_columns):
            count, rounding = zero, 0.0
            for j in range(n_columns):
                if beta[j] != 0:
                    support[count], step[count] = j, beta[j]
                    count += 1
                    rounding += abs(beta[j]) * lengths[j]
            if moved:
                for j in range(n_columns):
                    gradient[j] = correlation[j]
                _subtract_rows(gradient, gram, support, step, count, zero)
            moved = True

            # How far each column is from optimal, beyond what rounding explains.
            balanced, n_violators = True, 0
            for j in range(n_columns):
                force, bound = gradient[j] - ridge * factor[j] * beta[j], strength * factor[j]
                allowed = TOLERANCE * bound + 4 * EPSILON * (abs(correlation[j]) + lengths[j] * rounding)
                excess[j] = 0.0
                if sign[j] != 0:
                    balanced &= abs(force - bound * sign[j]) <= allowed
                    continue
                if beta[j] != 0:
                    over = bound - force * np.sign(beta[j])
                else:
                    over = abs(force) - bound if (upper[j] > 0 if force > 0 else lower[j] < 0) else 0.0
                if over > allowed and lengths[j] > 0:
                    excess[j] = over / lengths[j]
                    n_violators += 1
            if balanced and not n_violators:
                settled = True
                break

            for added in range(min(n_violators, 1 + size // 8) if balanced else 0):
                j = zero
                for i in range(n_columns):
                    if excess[i] > excess[j] * (1 + 1e-9):
                        j = i
                excess[j] = 0.0
                for k in range(size):
                    step[k] = gram[j, free[k]]
                _forward(cholesky, size, step, counting)
                own = gram[j, j] + ridge * factor[j]
                for k in range(size):
                    cholesky[k, size] = step[k]
                    own -= step[k] ** 2
                dependent = own < 1e-9 * gram[j, j]
                if dependent and added:
                    continue
                cholesky[size, size] = np.sqrt(max(own, LEAST_PIVOT * gram[j, j]))
                free[size], sign[j] = j, np.sign(beta[j] if beta[j] != 0 else gradient[j])
                size += 1
                if dependent:
                    break

            for k in range(size):
                j = free[k]
                unmet[k] = gradient[j] - factor[j] * (ridge * beta[j] + strength * sign[j])
            while size:
                for k in range(size):
                    step[k] = unmet[k]
                _forward(cholesky, size, step, counting)
                _backward(cholesky, size, step)
                reach = 1.0
                for k in range(size):
                    j = free[k]
                    wall = 0.0 if step[k] * sign[j] < 0 else upper[j] if step[k] > 0 else lower[j]
                    excess[k] = max((wall - beta[j]) / step[k], 0.0) if step[k] != 0 else np.inf
                    reach = min(reach, excess[k])
                for k in range(size - 1, -1, -1):
                    j = free[k]
                    beta[j] += reach * step[k]
                    unmet[k] *= 1 - reach
                    if excess[k] <= reach:
                        beta[j] = 0.0 if step[k] * sign[j] < 0 else upper[j] if step[k] > 0 else lower[j]
                        sign[j] = 0.0
                        _remove(cholesky, size, k)
                        size -= 1
                        for i in range(k, size):
                            free[i], unmet[i] = free[i + 1], unmet[i + 1]
                if reach == 1:
                    break
        converged &= settled
        for j in range(n_columns):
            result[point, j] = beta[j]
    return converged
