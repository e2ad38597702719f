"""Peers at their default tolerances. R and adelie run in processes of their own, and time themselves.

Set RSCRIPT or ADELIE_PYTHON to say where those are. A peer that is missing is marked so in the table.
"""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.harness import Timed

_ADELIE = """
import sys, time, numpy as np, adelie as ad
data = np.load(sys.argv[1])
X, y, grid = np.asfortranarray(data["X"]), data["y"], data["grid"]
options = dict(progress_bar=False, early_exit=False)
times = []
while len(times) < 3 and sum(times) < 8:
    began = time.perf_counter()
    {call}
    times.append(time.perf_counter() - began)
print(min(times))
"""
_R = """
suppressMessages(library({library}))
values <- readBin(commandArgs(TRUE)[1], "double", {n} * ({p} + 1))
X <- matrix(values[seq_len({n} * {p})], {n}); y <- tail(values, {n})
cat(system.time(answer <- {call})[["elapsed"]], format(answer, digits = 17))
"""
_R_TABLE = """
if (!suppressWarnings(suppressMessages(require({library})))) quit()
d <- read.csv(commandArgs(TRUE)[1], colClasses = c({classes}))
times <- c()
while (length(times) < 8 && sum(times) < 8) times <- c(times, system.time(answer <- {call})[["elapsed"]])
cat(min(times), format(unlist(answer), digits = 17))
"""


def adelie(call, X, y, grid):
    python = os.environ.get("ADELIE_PYTHON", str(Path(__file__).parents[1] / ".venv-adelie/bin/python"))
    if not shutil.which(python):
        return None
    with tempfile.TemporaryDirectory() as folder:
        np.savez(Path(folder, "data"), X=X, y=y, grid=grid)
        output = subprocess.check_output(
            [python, "-c", _ADELIE.format(call=call), f"{folder}/data.npz"], text=True
        )
    return Timed(float(output.split()[-1]))


def r(library, call, X, y):
    """`call` gives a numeric vector."""
    if not (rscript := shutil.which(os.environ.get("RSCRIPT", "Rscript"))):
        return None
    with tempfile.TemporaryDirectory() as folder:
        np.vstack([X.T, y]).tofile(Path(folder, "data"))
        Path(folder, "run.R").write_text(_R.format(library=library, call=call, n=X.shape[0], p=X.shape[1]))
        seconds, *answer = map(
            float, subprocess.check_output([rscript, f"{folder}/run.R", f"{folder}/data"]).split()
        )
    return Timed(seconds, np.array(answer))


def r_on_table(library, call, table):
    """`call` gives numbers from the data frame `d`. Reading that is not timed."""
    if not (rscript := shutil.which(os.environ.get("RSCRIPT", "Rscript"))):
        return None
    classes = ", ".join(repr({"f": "numeric", "i": "integer"}.get(t.kind, "character")) for t in table.dtypes)
    with tempfile.TemporaryDirectory() as folder:
        table.to_csv(Path(folder, "data"), index=False)
        Path(folder, "run.R").write_text(_R_TABLE.format(library=library, call=call, classes=classes))
        output = subprocess.check_output([rscript, f"{folder}/run.R", f"{folder}/data"]).split()
    return Timed(float(output[0]), np.array(output[1:], dtype=float)) if output else None


def glmstar(family, X, y, grid, l1_ratio=1.0, threshold=1e-7):
    """glmnet's own C++ core, as a call that returns its coefficients."""
    import glmnet
    from glmnet.paths.fastnet import FastNetControl

    X = np.asfortranarray(X) if isinstance(X, np.ndarray) else X
    control = FastNetControl(thresh=threshold, maxit=10**8)
    return lambda: (
        getattr(glmnet, family)(lambda_values=grid, alpha=l1_ratio, control=control).fit(X, y).coefs_
    )


def violation(X, residuals, coef, grid, l1_ratio=1.0):
    """The worst miss of the optimality conditions, relative to the penalty, for standardised columns."""
    force = np.asarray(residuals.T @ X) / X.shape[0] - grid[:, None] * (1 - l1_ratio) * coef
    bound = grid[:, None] * l1_ratio
    return float(
        (np.where(coef != 0, np.abs(force - bound * np.sign(coef)), np.abs(force) - bound) / bound).max()
    )
