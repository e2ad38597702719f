"""Real data sets to try things on: those that scikit-learn bundles, in their raw units."""

import pandas as pd

from betahat.core.errors import unknown

RESPONSES = {"diabetes": "progression", "wine": "cultivar", "breast_cancer": "diagnosis", "digits": "digit"}


def load_example(name: str) -> pd.DataFrame:
    """A DataFrame whose last column is the response: "diabetes", "wine", "breast_cancer" or "digits"."""
    from sklearn import datasets

    if name not in RESPONSES:
        raise unknown("example", name, RESPONSES)
    bunch = getattr(datasets, f"load_{name}")(
        as_frame=True, **({"scaled": False} if name == "diabetes" else {})
    )
    response = bunch.target if name in ("diabetes", "digits") else bunch.target_names[bunch.target]
    return bunch.data.assign(**{RESPONSES[name]: response})
