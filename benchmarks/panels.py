"""Least squares and Poisson regression with absorbed factors, beside R's fixest on two threads."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import betahat as bh
from benchmarks import peers
from benchmarks.harness import benchmark, distance, race

SLOPES = "y ~ x0 + x1 + x2 + x3 + x4"


def panel(n=1_000_000, workers=100_000, firms=2000, movers=0.2, seed=0):
    """`movers` is the share of rows away from the worker's own firm. Fewer make it harder."""
    rng = np.random.default_rng(seed)
    worker, home = rng.integers(0, workers, n), rng.integers(0, firms, workers)
    firm = np.where(rng.random(n) < movers, rng.integers(0, firms, n), home[worker])
    effects = rng.standard_normal(workers)[worker] + rng.standard_normal(firms)[firm]
    table = pd.DataFrame({f"x{j}": rng.standard_normal(n) + 0.3 * effects for j in range(5)})
    table = table.assign(worker=worker, firm=firm, y=table["x0"] + effects + rng.standard_normal(n))
    return table.assign(year=rng.integers(2000, 2020, n), weight=rng.uniform(0.5, 2, n))


def with_counts(table, scale=1.0):
    """Overdispersed, with means from the panel's response. A small scale leaves many levels at zero."""
    return table.assign(y=np.random.default_rng(1).poisson(scale * np.exp(table["y"] / 2)))


def _race(work, table, absorbed="worker + firm", groups=("worker",), weights=None, path=None):
    """The peer for a file is pyfixest, since R needs another package to read it."""
    formula, are_counts = f"{SLOPES} | {absorbed}", table["y"].dtype.kind == "i"
    model = partial(bh.GLM, family="poisson") if are_counts else bh.OLS
    title, peer = ("Poisson", "fepois") if are_counts else ("OLS", "feols")

    def ours():
        data = table if path is None else bh.scan(path)
        fit = model(formula, covariance="cluster").fit(data, sample_weight=weights, groups=list(groups))
        return fit.coef_table()[["estimate", "std_error"]].to_numpy().T

    def pyfixest():
        import pyfixest

        data = table if path is None else pd.read_parquet(path)
        return pyfixest.feols(formula, data, vcov={"CRV1": "+".join(groups)}, weights=weights).se()

    def checks(answer, theirs):
        if "fixest" in theirs:
            estimates, errors = theirs["fixest"].reshape(2, -1)
            yield "estimates", distance(answer[0], estimates), 1e-4  # fixest stops early on few movers
            yield "errors", distance(answer[1], errors), 1e-3

    options = f"cluster = ~{'+'.join(groups)}" + f", weights = ~{weights}" * bool(weights)
    call = f"coeftable({peer}({formula}, d, {options}, nthreads = 2, notes = FALSE))[, 1:2]"
    others = {"pyfixest": pyfixest} if path else {"fixest": peers.r_on_table("fixest", call, table)}
    return race(f"{title}, absorbed, {work}", ours, others, 2, checks)


@benchmark
def absorbed():
    table = panel()
    yield _race("1,000,000 x 5, 100,000 workers and 2,000 firms", table)
    yield _race("2% movers", panel(movers=0.02))
    yield _race("0.1% movers", panel(movers=0.001))
    yield _race("text columns", table.assign(**{c: c + table[c].astype(str) for c in ("worker", "firm")}))
    yield _race("three factors", table, "worker + firm + year")
    yield _race("weights", table, weights="weight")
    yield _race("two-way clusters", table, groups=("worker", "firm"))
    with tempfile.TemporaryDirectory() as folder:
        table.drop(columns=["year", "weight"]).to_parquet(path := Path(folder, "panel.parquet"))
        yield _race("from a Parquet file", table, path=path)


@benchmark
def absorbed_poisson():
    table = with_counts(panel())
    yield _race("1,000,000 x 5, 100,000 workers and 2,000 firms", table)
    yield _race("2% movers", with_counts(panel(movers=0.02)))
    yield _race("three factors", table, "worker + firm + year")
    yield _race("rare events", with_counts(panel(), 0.1))
