"""The estimators as scikit-learn's users run them: in its tools, in threads, in processes."""

import multiprocessing
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import betahat as bh
from tests.support import PREDICTORS, outputs, regression, response_for, with_folds

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.mark.parametrize("cls", [*PREDICTORS, bh.PCA])
def test_check_estimator(cls):
    results = check_estimator(cls(), on_fail=None)
    assert not [
        (result["check_name"], result["exception"]) for result in results if result["status"] == "failed"
    ]


def fit_all():
    X, y = regression(60, 4)
    return [outputs(with_folds(cls, 3).fit(X, response_for(cls, y)), X) for cls in PREDICTORS]


def assert_all_equal(found, expected):
    for a, b in zip(found, expected, strict=True):
        np.testing.assert_array_equal(a, b)


def test_from_several_threads_at_once():
    with ThreadPoolExecutor(3) as pool:
        for found in pool.map(lambda _: fit_all(), range(3)):
            assert_all_equal(found, fit_all())


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_after_a_fork():
    large = regression(20_000, 40)

    def work():
        return [*fit_all(), bh.Lasso(n_jobs=2).fit(*large).coef_]

    expected, context = work(), multiprocessing.get_context("fork")
    queue = context.Queue()
    context.Process(target=lambda: queue.put(work()), daemon=True).start()
    assert_all_equal(queue.get(timeout=120), expected)


@pytest.mark.parametrize("cls", PREDICTORS)
def test_in_pipelines_and_searches_with_processes(cls):
    X, y = regression(60, 4)
    y, pipeline = response_for(cls, y), make_pipeline(StandardScaler(), with_folds(cls, 3))
    search = GridSearchCV(
        pipeline, {"standardscaler__with_std": [True, False]}, cv=2, n_jobs=2, error_score="raise"
    ).fit(X, y)
    scores = cross_validate(pipeline, X, y, cv=2)["test_score"]
    np.testing.assert_allclose(search.cv_results_["mean_test_score"], scores.mean(), atol=1e-6)


def test_with_nowhere_to_write_the_compiled_code(tmp_path):
    package = shutil.copytree(
        Path(bh.__file__).parent, tmp_path / "betahat", ignore=shutil.ignore_patterns("__pycache__")
    )
    for folder in [package, *(path for path in package.rglob("*") if path.is_dir())]:
        (folder / "__pycache__").touch()  # a file in its place stops even a superuser
    blocked = str(package / "__pycache__")
    environment = os.environ | {
        "PYTHONPATH": str(tmp_path),
        "HOME": blocked,
        "XDG_CACHE_HOME": blocked,
        "NUMBA_CACHE_DIR": "",
    }
    script = "import betahat as bh; print(bh.__file__, bh.PLS(n_components=1).fit([[0], [1]], [1, 3]).coef_)"
    output = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert output.strip() == f"{package / '__init__.py'} [2.]"
