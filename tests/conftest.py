import json

import pandas as pd
import pytest

from tests.support import ESL


@pytest.fixture(scope="session")
def esl():
    """The folder of the book's data, which is kept outside the project."""
    if not ESL.is_dir():
        pytest.skip("the book's data are not beside the project")
    return ESL


@pytest.fixture(scope="session")
def book(esl):
    return json.loads((esl / "published.json").read_text())


@pytest.fixture(scope="session")
def prostate_split(esl):
    """Training and test rows, with the predictors standardised over all 97 as in the book."""
    frame = pd.read_csv(esl / "prostate.csv")
    X = frame.drop(columns=["lpsa", "train"])
    X, train = (X - X.mean()) / X.std(), frame["train"] == 1
    return X[train], frame["lpsa"][train], X[~train], frame["lpsa"][~train]
