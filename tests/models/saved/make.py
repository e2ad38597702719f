"""Writes a model of each class, and what it predicts. Run it only to add a class or a format version.

From the project's root: python -m tests.models.saved.make
"""

import json
from pathlib import Path

import betahat as bh
from tests.support import PREDICTORS, table_for

SMALL = {"alpha": [1.0, 0.1], "gamma": 0.5, "n_neighbors": [5, 9], "cv": 3}

if __name__ == "__main__":
    folder, rows = Path(__file__).parent, table_for(bh.OLS, 3).drop(columns="y")
    expected = {"rows": rows.to_dict("list")}
    for cls in [*PREDICTORS, bh.PCA]:
        model = cls("y ~ poly(a, 2) + log(abs(b)) + C(colour, ref='red')")
        model.set_params(**{name: value for name, value in SMALL.items() if name in model.get_params()})
        model.fit(table_for(cls, 45)).save(folder / f"{cls.__name__}.json")
        method = next(name for name in ("predict_proba", "predict", "transform") if hasattr(model, name))
        expected[cls.__name__] = getattr(model, method)(rows).tolist()
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")
