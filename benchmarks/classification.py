"""Logistic regression, its penalised paths, discriminant analysis, and a whole comparison."""

from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import discriminant_analysis as da
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import betahat as bh
from benchmarks import peers
from benchmarks.harness import benchmark, distance, race
from benchmarks.workloads import classes, grid

SPAM = Path(__file__).parents[2] / "shared" / "reference" / "esl" / "spam.csv"


@benchmark
def logistic():
    X, y = classes(500_000, 50)
    yield race(
        "Logistic with standard errors, 500,000 x 50",
        lambda: bh.Logistic().fit(X, y).coef_table()["estimate"][1:],
        {
            "scikit-learn, no errors": lambda: (
                LogisticRegression(C=np.inf, solver="newton-cholesky").fit(X, y).coef_[0]
            )
        },
        3,
        lambda ours, theirs: [("coef", distance(ours, *theirs.values()), 1e-3)],
    )


def _path(work, X, y, target):
    binary = y.max() == 1
    indicators = y[:, None] if binary else np.eye(y.max() + 1)[y]
    alphas = grid(X, indicators)
    rivals = {"glmstar": peers.glmstar("LogNet" if binary else "MultiClassNet", X, y, alphas)}
    if binary:
        rivals["adelie"] = peers.adelie(
            "ad.grpnet(X, ad.glm.binomial(y), lmda_path=grid, **options)", X, y, alphas
        )

    def checks(path, _):
        residuals = indicators[:, None] - np.exp(path.predict(X))[..., int(binary) :]
        coef = path.coef.reshape(len(alphas), -1, X.shape[1])
        return [
            (
                "optimality",
                max(peers.violation(X, residuals[..., k], coef[:, k], alphas) for k in range(coef.shape[1])),
                1e-7,
            )
        ]

    return race(work, lambda: bh.PenalizedLogistic(alpha=alphas).path(X, y), rivals, target, checks)


@benchmark
def penalized_paths():
    yield _path("Logistic lasso path, 20,000 x 200", *classes(20_000, 200), 3)
    yield _path("Logistic lasso path, 500 x 20,000", *classes(500, 20_000), 2)
    yield _path("Multinomial lasso path, 5,000 x 100, 5 classes", *classes(5000, 100, 5), 2)


@benchmark
def discriminants():
    X, y = classes(500_000, 100, 10)
    some = X[:100_000]

    def agree(ours, theirs):
        return [
            (
                "probabilities",
                distance(ours.predict_proba(X[:1000]), next(iter(theirs.values())).predict_proba(X[:1000])),
                1e-2,
            )
        ]

    lda = {
        f"scikit-learn {s}": lambda s=s: da.LinearDiscriminantAnalysis(solver=s).fit(X, y)
        for s in ("lsqr", "eigen")
    }
    yield race("LDA fit, 500,000 x 100, 10 classes", lambda: bh.LDA().fit(X, y), lda, 4, agree)
    qda = da.QuadraticDiscriminantAnalysis(solver="eigen")
    yield race(
        "QDA fit, the same",
        lambda: bh.QDA().fit(X, y),
        {"scikit-learn eigen": lambda: qda.fit(X, y)},
        4,
        agree,
    )
    model = bh.QDA().fit(X, y)
    yield race(
        "QDA prediction, 100,000 rows",
        lambda: model.predict(some),
        {"scikit-learn": lambda: qda.predict(some)},
        3,
        lambda ours, theirs: [("share differing", np.mean(ours != theirs["scikit-learn"]), 1e-3)],
    )


@benchmark
def spam():
    """The same nested work, though scikit-learn gets only ten values of each tuning parameter."""
    if not SPAM.exists():
        return
    frame = pd.read_csv(SPAM).drop(columns="test")
    X, y, folds = (
        frame.drop(columns="spam").to_numpy(),
        frame["spam"],
        StratifiedKFold(10, shuffle=True, random_state=0),
    )
    tuned = {"cv": 9, "scoring": "neg_log_loss"}
    rivals = {
        "lda": da.LinearDiscriminantAnalysis(solver="lsqr"),
        "qda": da.QuadraticDiscriminantAnalysis(reg_param=1e-8, tol=0),
        "rda": GridSearchCV(
            da.QuadraticDiscriminantAnalysis(), {"reg_param": np.linspace(0.1, 1, 10)}, **tuned
        ),
        "logistic": LogisticRegression(C=np.inf, solver="newton-cholesky"),
        "penalized_logistic": LogisticRegressionCV(
            Cs=np.geomspace(1e-3, 10, 10), l1_ratios=[1], solver="liblinear", **tuned
        ),
        "knn": GridSearchCV(KNeighborsClassifier(), {"n_neighbors": range(5, 51, 5)}, **tuned),
    }

    def scikit_learn():
        pipelines = {name: make_pipeline(StandardScaler(), model) for name, model in rivals.items()}
        return {
            name: -cross_val_score(p, X, y, cv=folds, scoring="neg_log_loss").mean()
            for name, p in pipelines.items()
        }

    yield race(
        "Nested `compare` of six classifiers, spam (4,601 x 57)",
        lambda: bh.compare(X, y, methods=list(rivals), cv=folds).table["error"],
        {"scikit-learn": scikit_learn},
        10,
        lambda ours, theirs: [("LDA's log-loss", distance(ours["lda"], theirs["scikit-learn"]["lda"]), 1e-3)],
    )
