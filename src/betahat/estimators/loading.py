"""From a fitted record to its estimator."""

from os import PathLike

import betahat.estimators.additive
import betahat.estimators.classifiers
import betahat.estimators.glm
import betahat.estimators.pca
import betahat.estimators.penalized_glm
import betahat.estimators.regressors  # noqa: F401  (each estimator enters ADAPTERS as it is defined)
from betahat import storage
from betahat.estimators.base import ADAPTERS, Estimator
from betahat.methods.candidate import Candidate
from betahat.methods.fit import Fit


def estimator_of(fit: Fit) -> Estimator:
    return ADAPTERS[type(Candidate.behind(fit).method)].of_record(fit)


def load(path: str | PathLike[str]) -> Estimator:
    """Open a model written by `save`. It predicts exactly as it did, and loading it runs no code.

    Examples
    --------
    >>> import betahat as bh, pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     bh.OLS("progression ~ bmi").fit(bh.load_example("diabetes")).save(pathlib.Path(folder, "m.json"))
    ...     bh.load(pathlib.Path(folder, "m.json")).columns_
    ['bmi']
    """
    return estimator_of(storage.load(path))
