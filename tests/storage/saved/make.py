"""Writes models in the current format, and what they say. Run it only to add a format version.

From the project's root: python -m tests.storage.saved.make FOLDER. The folders beside this file were made
by the releases that wrote their versions, and never change.
"""

import json
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

import betahat as bh
from tests.support import PREDICTORS, outputs, table_for

SMALL = {"alpha": [1.0, 0.1], "gamma": 0.5, "n_neighbors": [5, 9], "cv": 3}
NUMBERS = ["a", "b", "é"]


def table(cls, n=45):
    frame = table_for(cls, n)
    day = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(n) ** 2, "D")
    return frame.assign(
        day=day, flag=frame["b"] > 0, k=np.arange(n) % 3, two=np.where(np.arange(n) % 3, "u", "v")
    )


def rows_for(name):
    rows = table(bh.OLS)[:3]
    X = rows[NUMBERS].to_numpy()
    return sparse.csr_array(X) if "sparse" in name else X if "array" in name else rows


def unusual_models():
    frame, classes = table(bh.OLS), table(bh.LDA)
    X, y, weights = frame[NUMBERS].to_numpy(), frame["y"], 1.0 + np.arange(45) % 2
    gaps = frame.assign(a=frame["a"].mask(frame.index == 9))
    return {
        "responses": bh.OLS("y + b ~ cr(a, 3) + day + flag:C(k, contr.sum)", covariance="hc3").fit(gaps),
        "aliased": bh.OLS("y ~ 0 + colour + a + I(2 * a)", covariance="cluster").fit(
            frame, None, weights, "k"
        ),
        "saturated": bh.OLS("y ~ a + b").fit(frame[:3]),
        "binary": bh.Logistic("two ~ ns(a, 2) + colour", covariance="hc0").fit(frame, None, weights),
        "separated": bh.Logistic("flag ~ b").fit(frame),
        "binary_lda": bh.LDA("two ~ a + b").fit(frame),
        "array": bh.Lasso(alpha=np.array([1, 0.1]), cv=bh.Folds(3, 2), bounds=(None, np.inf)).fit(X, y),
        "array_ridge": bh.Ridge(df=[1, 2], tune="gcv", penalty_matrix=np.eye(3)).fit(X, y),
        "sparse": bh.KNNClassifier(n_neighbors=[3, 7], cv=3).fit(sparse.csr_array(X), classes["y"]),
        "mean": bh.compare(frame[["a", "y"]], "y", methods=["ols"]).models["baseline"],
        "prior": bh.compare(classes[["a", "y"]], "y", methods=["lda"]).models["baseline"],
    }


def numbers_of(model, name):
    """All that a caller can compute from it."""
    rows = rows_for(name)
    found = {"outputs": model.transform(rows) if isinstance(model, bh.PCA) else outputs(model, rows)}
    attributes = (
        "df_ cv_ coef_ means_ scalings_ shrinkage_ rss_ components_ covariance_ aic_ n_rows_ n_dropped_"
    )
    for attribute in attributes.split() if name != "saturated" else ():
        if getattr(model, attribute, None) is not None:
            found[attribute] = getattr(model, attribute)
    if not isinstance(model, bh.PCA):
        found["path"] = model.path_.predict(np.ones((1, len(model.columns_))))
    return {key: np.asarray(value, dtype=float).tolist() for key, value in found.items()}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    folder, models = Path(sys.argv[1]), unusual_models()
    for cls in [*PREDICTORS, bh.PCA]:
        model = cls("y ~ poly(a, 2) + log(abs(b)) + C(colour, ref='red')")
        model.set_params(**{name: value for name, value in SMALL.items() if name in model.get_params()})
        models[cls.__name__] = model.fit(table_for(cls, 45))
    folder.mkdir(exist_ok=True)
    for name, model in models.items():
        if not (folder / f"{name}.json").exists():
            model.save(folder / f"{name}.json")
    answers = {name: numbers_of(bh.load(folder / f"{name}.json"), name) for name in models}
    (folder / "answers.json").write_text(json.dumps(answers) + "\n")
