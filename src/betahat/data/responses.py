"""What the argument `y` means beside a table: the names of columns, or the formula's response again."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from betahat.core.errors import InputError, listing
from betahat.data.sources.source import FrameSource, Source
from betahat.data.table import RESPONSE, to_column


def named_responses(y: object, source: Source) -> list[str]:
    """Empty if y is values."""
    if isinstance(y, str):
        return [y]
    if not isinstance(y, list) or len(y) > len(source.columns):
        return []
    return y if all(isinstance(name, str) and name in source.columns for name in y) else []


def check_same_response(source: Source, inputs: Sequence[str], y: Any) -> None:
    """scikit-learn's tools pass y beside a formula, perhaps recoded. It must not be another response."""
    if named := named_responses(y, source):
        same = set(named) <= set(inputs)
    elif isinstance(source, FrameSource) and len(inputs) == 1 and np.ndim(y) == 1:
        pairs = pd.DataFrame({"own": source.head(inputs).columns[inputs[0]]})
        same = len(y) == len(pairs)
        if same:
            pairs = pairs.assign(given=to_column(y, RESPONSE)).dropna().drop_duplicates().sort_values("own")
            ordered = pairs["given"].is_monotonic_increasing or pairs["given"].is_monotonic_decreasing
            same = pairs["own"].is_unique and (ordered or len(pairs) <= 20 < len(y) / 2)
    else:
        return
    if not same:
        raise InputError(
            f"The formula's response is {listing(inputs)}, but y is something else. Give only one."
        )
