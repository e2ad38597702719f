"""Additive models without pairs, beside mgcv's `bam` with discretised columns, on two threads."""

from functools import partial

import numpy as np
import pandas as pd

import betahat as bh
from benchmarks import peers
from benchmarks.harness import benchmark, race

CHECKED = 20_000  # rows, on which the errors are compared


def _race(work, X, y, truth, classifies, target):
    def ours():
        model = (bh.AdditiveClassifier if classifies else bh.AdditiveRegressor)(interactions=0).fit(X, y)
        return (model.decision_function if classifies else model.predict)(X[:CHECKED])

    def checks(answer, theirs):
        for other in theirs.values():
            own, rival = (np.mean((each - truth[:CHECKED]) ** 2) for each in (answer, other))
            yield "error beyond bam's", own - rival, 1e-3 * (4 if classifies else 1)  # of the noise

    table = pd.DataFrame(X).add_prefix("x")
    terms = " + ".join(f"s({name}, bs = 'cr', k = 20)" for name in table)
    family = "binomial" if classifies else "gaussian"
    call = f"bam(y ~ {terms}, {family}, d, discrete = TRUE, nthreads = 2)$linear.predictors[1:{CHECKED}]"
    return race(work, ours, {"bam": peers.r_on_table("mgcv", call, table.assign(y=y))}, target, checks)


@benchmark
def sines():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((500_000, 20))
    truth, run = np.sin(X[:, :10]).sum(axis=1), partial(_race, X=X)
    y = truth + rng.standard_normal(len(X))
    yield run("Additive model, 500,000 x 20", y=y, truth=truth, classifies=False, target=8)
    y = 1.0 * (rng.logistic(size=len(X)) < truth / 2)
    yield run("Additive logistic model, 500,000 x 20", y=y, truth=truth / 2, classifies=True, target=10)
