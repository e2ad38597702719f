"""Regression on class indicators masks the middle of three classes in a line; LDA does not (ESL 4.2)."""

import numpy as np
import pandas as pd

import betahat as bh

rng = np.random.default_rng(0)
y = np.arange(900) % 3
X, X_test = 4.0 * y[:, None] + rng.normal(size=(2, 900, 2))

rows = {}
for name, model in {"indicator": bh.IndicatorRegression(), "lda": bh.LDA()}.items():
    predicted = model.fit(X, y).predict(X_test)
    rows[name] = {"error_rate": np.mean(predicted != y), "middle_found": np.mean(predicted[y == 1] == 1)}
table = pd.DataFrame.from_dict(rows, orient="index")
print(table.round(3))
