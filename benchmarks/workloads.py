"""Simulated problems: standardised columns with equal correlations, and a few true coefficients."""

import numpy as np
from scipy import sparse


def _columns(rng, n, p, correlation):
    X = rng.standard_normal((n, p))
    X *= np.sqrt(1 - correlation)
    X += np.sqrt(correlation) * rng.standard_normal((n, 1))
    X -= X.mean(axis=0)
    X /= X.std(axis=0)
    return X


def _signal(rng, X, true):
    chosen = rng.choice(X.shape[1], min(true, X.shape[1]), replace=False)
    signs = rng.choice([-1, 1], len(chosen))
    signal = X[:, chosen] @ (signs * rng.uniform(0.3, 1, len(chosen)))
    return signal / signal.std()


def _noisy(rng, signal, snr):
    y = signal + rng.standard_normal(len(signal)) / np.sqrt(snr)
    return (y - y.mean()) / y.std()


def numeric(n, p, correlation=0.5, true=20, snr=3.0, seed=0):
    rng = np.random.default_rng(seed)
    X = _columns(rng, n, p, correlation)
    return X, _noisy(rng, _signal(rng, X, true), snr)


def classes(n, p, n_classes=2, correlation=0.5, true=20, seed=0):
    rng = np.random.default_rng(seed)
    X = _columns(rng, n, p, correlation)
    if n_classes == 2:
        probability = 1 / (1 + np.exp(-2 * _signal(rng, X, true)))
        return X, (rng.random(n) < probability).astype(float)
    scores = np.column_stack([2 * _signal(rng, X, true) for _ in range(n_classes)])
    return X, (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)


def sparse_numeric(n, p, density, true, snr=3.0, seed=0):
    rng = np.random.default_rng(seed)
    X = sparse.random_array((n, p), density=density, format="csc", rng=rng, data_sampler=rng.standard_normal)
    variance = X.power(2).mean(axis=0) - X.mean(axis=0) ** 2
    X = sparse.csc_matrix(X @ sparse.diags_array(1 / np.sqrt(variance + (variance == 0))))
    return X, _noisy(rng, _signal(rng, X, true), snr)


def grid(X, y, depth=None):
    """The 100 penalties that every solver gets."""
    n, p = X.shape
    largest = np.abs(X.T @ (y - y.mean(axis=0))).max() / n
    return largest * np.geomspace(1, depth or (1e-2 if p >= n else 1e-4), 100)
