"""One nearest neighbour at the origin, as the dimension grows (ESL figures 2.7 to 2.9)."""

import numpy as np
import pandas as pd

import betahat as bh


def at_origin(model, p, truth, noise_sd):
    def design(rng):
        return rng.uniform(-1, 1, size=(500, p))

    return bh.bias_variance(model, design, truth, noise_sd, at=np.zeros((1, p)), n_simulations=60).table.iloc[
        0
    ]


nearest, rows = bh.KNNRegressor(n_neighbors=1, standardize=False), {}
for p in (1, 4, 10):
    bump = at_origin(nearest, p, lambda X: np.exp(-8 * (X**2).sum(axis=1)), 0.0)
    cubic = at_origin(nearest, p, lambda X: (X[:, 0] + 1) ** 3 / 2, 0.0)
    local, line = (at_origin(model, p, lambda X: X[:, 0], 1.0) for model in (nearest, bh.OLS()))
    rows[p] = {
        "bump_bias2": bump.bias2,
        "bump_variance": bump.variance,
        "cubic_bias2": cubic.bias2,
        "cubic_variance": cubic.variance,
        "error_over_ols": local.error / line.error,
    }
table = pd.DataFrame.from_dict(rows, orient="index").rename_axis("p")
print(table.round(3).to_string())
