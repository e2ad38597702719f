"""The expected error of least squares is about sigma^2 (1 + p / N) (ESL 2.28)."""

import pandas as pd

import betahat as bh

N, SIGMA = 500, 2.0


def decomposition(p):
    model = bh.OLS(fit_intercept=False)
    found = bh.bias_variance(
        model, lambda rng: rng.normal(size=(N, p)), lambda X: X[:, 0], SIGMA, n_simulations=30
    )
    return found.table.iloc[0][["noise", "bias2", "variance", "error"]]


table = pd.DataFrame({p: decomposition(p) for p in (5, 10, 20, 40)}).T.rename_axis("p")
table["book"] = SIGMA**2 * (1 + table.index / N)
print(table.round(3))
