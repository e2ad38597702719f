"""Newton's sums for a family with the log link, in one reading of each row. See `Family.add_sums`."""

import numpy as np

from betahat.core.arrays import Matrix, Vector
from betahat.core.compile import kernel
from betahat.families.links import LEAST_EXPONENT, MOST_EXPONENT

CLOSE = 1e-6  # a loss below this share of its terms has lost digits, and is taken from the ratio of mean to y
CHUNK = 64  # rows, which stay in the nearest cache while each step goes through them all
_LOGS = np.log(np.maximum(np.arange(256.0), 1e-300))  # of small counts


@kernel
def _box_cox(log: float, power: float) -> float:
    return float(np.expm1(power * log) / power) if power else log


@kernel(reorder=True)
def add_tweedie_sums(
    power: float,
    columns: Matrix,
    y: Vector,
    weights: Vector,
    offsets: Vector,
    coef: Vector,
    sums: Vector,
    scaled: Matrix,
) -> float:
    slopes, gradient, rest, is_delicate = coef[1:], sums[2:], 2 - power, 0 < min(power - 1, 2 - power) < 0.01
    scores, residuals, roots, total, pull = np.empty(CHUNK), np.empty(CHUNK), np.empty(CHUNK), 0.0, 0.0
    for start in range(0, len(columns), CHUNK):
        rows, targets, shares = columns[start : start + CHUNK], y[start:], weights[start:]
        for i in range(len(rows)):
            score = coef[0] + offsets[start + i] if len(offsets) else coef[0]
            for j in range(len(slopes)):
                score += rows[i, j] * slopes[j]
            scores[i] = score
        for i in range(len(rows)):
            score, value = scores[i], targets[i]
            whole = int(min(value, len(_LOGS) - 1))
            log = _LOGS[whole] if whole == value else np.log(value)
            own = 1.0 if power == 2 else np.exp(min(max(rest * score, LEAST_EXPONENT), MOST_EXPONENT))
            if power == 1:
                size, other, loss = value, value, own - value * (1 + score - log)
            else:
                other = value * np.exp(min(max((rest - 1) * score, LEAST_EXPONENT), MOST_EXPONENT))
                size = 1.0 if power == 2 else np.exp(rest * log) * (value > 0)
                loss = (score - log if power == 2 else (own - size) / rest) - (other - size) / (rest - 1)
            if loss < CLOSE * size or (is_delicate and value):
                loss = size * (_box_cox(score - log, rest) - _box_cox(score - log, rest - 1))
            total += np.inf if score > MOST_EXPONENT else shares[i] * loss
            residuals[i], roots[i] = shares[i] * (other - own), shares[i] * (rest * own + (power - 1) * other)
        for i in range(len(rows)):
            pull += residuals[i]
            for j in range(len(slopes)):
                gradient[j] += residuals[i] * rows[i, j]
            if len(scaled):
                root, target = np.sqrt(roots[i]), scaled[start + i, 1:]
                scaled[start + i, 0] = root
                for j in range(len(slopes)):
                    target[j] = root * rows[i, j]
    sums[0] += total
    sums[1] += pull
    return np.inf
