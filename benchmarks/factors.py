"""Tables that are mostly factors."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import betahat as bh
from benchmarks.harness import Result, benchmark, distance, peak_bytes, race, timed


def factors(n_rows=700_000, levels=(10, 20, 30, 50, 100, 200)):
    """Categoricals beside five numbers, and the mean of the response."""
    rng = np.random.default_rng(0)
    codes = {f"f{k}": rng.integers(0, k, n_rows) for k in levels}
    X = pd.DataFrame(
        {
            name: pd.Categorical.from_codes(c, [f"l{j:03}" for j in range(c.max() + 1)])
            for name, c in codes.items()
        }
    )
    X[[f"x{j}" for j in range(5)]] = rng.standard_normal((n_rows, 5))
    return X, sum(rng.normal(0, 0.2, c.max() + 1)[c] for c in codes.values()) + 0.2 * X["x0"].to_numpy(), rng


def glum(X, y, family):
    from glum import GeneralizedLinearRegressor

    words = X.select_dtypes(exclude=["number", "category"]).columns if hasattr(X, "columns") else []
    X = X.astype(dict.fromkeys(words, "category")) if len(words) else X
    return GeneralizedLinearRegressor(family=family, alpha=0, drop_first=True).fit(X, y)


def against_glum(work, ours, theirs, target, limit):
    def check(table, peers):
        return [("coef", distance(table["estimate"][1:], peers["glum, no errors"].coef_), limit)]

    return race(work, lambda: ours().coef_table(), {"glum, no errors": theirs}, target, check)


@benchmark
def fits():
    X, signal, rng = factors()
    y, two = signal + rng.standard_normal(len(X)), 1.0 * (signal - 1 > rng.logistic(size=len(X)))
    text = X.astype(dict.fromkeys(X.columns[:6], str))
    for kind, table in {"six factors": X, "the same as text": text}.items():
        for name, model, response, family, target, limit in [
            ("OLS", bh.OLS(), y, "normal", 2, 1e-9),
            ("Logistic", bh.Logistic(), two, "binomial", 3, 1e-3),
        ]:
            yield against_glum(
                f"{name} with standard errors, 700,000 rows, {kind}",
                lambda a=(model, table, response): a[0].fit(*a[1:]),
                lambda a=(table, response, family): glum(*a),
                target,
                limit,
            )
    yield against_glum(
        "OLS with HC1 errors, six factors",
        lambda: bh.OLS(covariance="hc1").fit(X, y),
        lambda: glum(X, y, "normal"),
        2,
        1e-9,
    )
    ours, theirs = bh.OLS().fit(X, y), glum(X, y, "normal")
    yield race("Prediction, six factors", lambda: ours.predict(X), {"glum": lambda: theirs.predict(X)}, 2)
    with tempfile.TemporaryDirectory() as folder:
        for suffix, read in {"parquet": pd.read_parquet, "csv": pd.read_csv}.items():
            getattr(text.assign(y=y), f"to_{suffix}")(path := Path(folder, f"rows.{suffix}"), index=False)
            yield against_glum(
                f"OLS on a scan of the same as {suffix}",
                lambda path=path: bh.OLS().fit(bh.scan(path), "y"),
                lambda path=path, read=read: glum(
                    (table := read(path)).drop(columns="y"), table["y"], "normal"
                ),
                2,
                1e-9,
            )


@benchmark
def comparisons():
    """There is no peer. The target is 10 s and 1 GB."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.standard_normal((20_000, 5))).add_prefix("x")
    effects, noise, zipf = rng.standard_normal(3000), rng.standard_normal(len(X)), 1 / np.arange(1, 3001)
    even, uneven = rng.integers(0, 3000, len(X)), rng.choice(3000, len(X), p=zipf / zipf.sum())
    tables = {
        "a factor of 3,000 levels": X.assign(g=[f"l{k}" for k in even], y=X.x0 + effects[even] + noise),
        "the same, of sizes by Zipf's law": X.assign(
            g=[f"l{k}" for k in uneven], y=X.x0 + effects[uneven] + noise
        ),
        "the first, for two classes": X.assign(g=[f"l{k}" for k in even], y=X.x0 + effects[even] > noise),
        "300 classes": X.assign(y=pd.qcut(X.x0 + noise, 300).astype(str)),
    }
    for name, table in tables.items():
        seconds = timed(call := lambda table=table: bh.compare(table, "y")).seconds
        yield Result(f"Default `compare`, 20,000 rows, {name}", seconds, {}, np.nan, peak_bytes(call))
