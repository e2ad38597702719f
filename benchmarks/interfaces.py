"""Every estimator's fit and predict, through each interface, beside its nearest peer in scikit-learn.

The shapes, correlation and seed differ from those of the other benchmarks. Tuning values are fixed, so
that both sides do the same work. Where scikit-learn lacks a method, its nearest relative stands in.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import discriminant_analysis as da
from sklearn import linear_model as lm
from sklearn import neighbors
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline

import betahat as bh
from benchmarks.harness import Result, benchmark, race, timed
from benchmarks.workloads import classes, numeric

SHAPES = {"tiny": (150, 7), "medium": (8000, 35), "large": (300_000, 60)}
PAIRS = [
    (bh.OLS, {}, lm.Ridge(alpha=0, solver="cholesky")),
    (bh.Ridge, {"alpha": 1.0}, lm.Ridge()),
    (bh.Lasso, {"alpha": 0.01}, lm.Lasso(alpha=0.01, precompute=True)),
    (bh.ElasticNet, {"alpha": 0.01}, lm.ElasticNet(alpha=0.01, precompute=True)),
    (bh.GroupLasso, {"alpha": 0.01}, lm.Lasso(alpha=0.01, precompute=True)),
    (bh.Bridge, {"alpha": 0.01}, lm.ElasticNet(alpha=0.01, precompute=True)),
    (bh.LeastAngle, {"alpha": 0.0}, lm.Lars()),
    (bh.BestSubset, {"n_features": 4}, lm.OrthogonalMatchingPursuit(n_nonzero_coefs=4)),
    (bh.Stepwise, {"n_features": 4}, lm.OrthogonalMatchingPursuit(n_nonzero_coefs=4)),
    (bh.PCR, {"n_components": 4}, make_pipeline(PCA(4), lm.LinearRegression())),
    (bh.PLS, {"n_components": 4}, PLSRegression(4)),
    (bh.KNNRegressor, {"n_neighbors": 10}, neighbors.KNeighborsRegressor(10)),
    (bh.IndicatorRegression, {}, lm.RidgeClassifier(alpha=0, solver="cholesky")),
    (bh.LDA, {}, da.LinearDiscriminantAnalysis(solver="lsqr")),
    (bh.QDA, {}, da.QuadraticDiscriminantAnalysis(solver="eigen")),
    (bh.RDA, {"alpha": 0.5, "gamma": 0.5}, da.QuadraticDiscriminantAnalysis(solver="eigen", shrinkage=0.5)),
    (bh.Logistic, {}, lm.LogisticRegression(C=np.inf, solver="newton-cholesky")),
    (bh.PenalizedLogistic, {"alpha": 0.01}, lm.LogisticRegression(C=0.1, l1_ratio=1, solver="liblinear")),
    (bh.KNNClassifier, {"n_neighbors": 10}, neighbors.KNeighborsClassifier(10)),
]


def _data(shape, classifies):
    X, y = (classes if classifies else numeric)(*shape, correlation=0.25, true=6, seed=7)
    return X, y, pd.DataFrame(X).add_prefix("x").assign(y=y)


def _estimators(size):
    data = {classifies: _data(SHAPES[size], classifies) for classifies in (False, True)}
    for cls, parameters, peer in PAIRS:
        X, y, frame = data[hasattr(cls, "predict_proba")]
        predictors, ours = frame.drop(columns="y"), cls(**parameters)
        new = slice(0, 2000 if "KNN" in cls.__name__ else None)
        contests = {
            "fit, arrays": (lambda: ours.fit(X, y), lambda: peer.fit(X, y)),  # noqa: B023
            "predict, arrays": (lambda: ours.predict(X[new]), lambda: peer.predict(X[new])),  # noqa: B023
            "fit, frame": (lambda: ours.fit(frame, "y"), lambda: peer.fit(predictors, y)),  # noqa: B023
            "predict, frame": (lambda: ours.predict(predictors[new]), lambda: peer.predict(predictors[new])),  # noqa: B023
            "fit, formula": (lambda: cls("y ~ .", **parameters).fit(frame), lambda: peer.fit(predictors, y)),  # noqa: B023
        }
        for work, (mine, theirs) in contests.items():
            yield race(f"{cls.__name__} {work}, {size}", mine, {"scikit-learn": theirs}, 1, budget=0.05)


@benchmark
def tiny():
    yield from _estimators("tiny")


@benchmark
def medium():
    yield from _estimators("medium")


@benchmark
def large():
    yield from _estimators("large")


def _python(*arguments):
    return lambda: subprocess.run([sys.executable, *arguments], check=True, capture_output=True)


@benchmark
def files():
    """From a CSV file to coefficients: by a scan, and by the command line in a new process."""
    for size, shape in SHAPES.items():
        with tempfile.TemporaryDirectory() as folder:
            path = str(Path(folder, "table.csv"))
            _data(shape, False)[2].round(6).to_csv(path, index=False)
            script = (
                "import pandas as pd; from sklearn.linear_model import Ridge; "
                f"frame = pd.read_csv({path!r}); Ridge(0).fit(frame.drop(columns='y'), frame['y'])"
            )
            rival = {"pandas and scikit-learn": lambda script=script: exec(script)}
            yield race(
                f"OLS fit, scan, {size}",
                lambda path=path: bh.OLS("y ~ .").fit(bh.scan(path)),
                rival,
                1,
                budget=0.5,
            )
            command = timed(_python("-m", "betahat", "fit", path, "--target", "y"))
            yield Result(
                f"OLS fit, command line, {size}",
                command.seconds,
                {"pandas and scikit-learn": timed(_python("-c", script))},
                1,
            )


@benchmark
def start_up():
    imports = timed(
        _python("-c", "import numba, pandas, scipy.linalg, sklearn.base, sklearn.datasets, typer")
    )
    demo = timed(_python("-m", "betahat", "compare", "--example", "diabetes"))
    yield Result(
        "`betahat compare --example diabetes`",
        demo.seconds,
        {"importing its libraries": imports},
        imports.seconds / (imports.seconds + 1),
    )
