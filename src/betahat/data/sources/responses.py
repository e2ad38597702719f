"""What the arguments beside a table mean: names of its columns, values, or the formula's response again."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from betahat.core.errors import InputError, listing
from betahat.data.sources.arrays import response_columns
from betahat.data.sources.base import Source
from betahat.data.sources.frames import FrameSource
from betahat.data.table import GROUPS, RESPONSE, Given, shown, to_column


def named_responses(y: object, source: Source) -> list[str]:
    """Empty if y is values."""
    if isinstance(y, str):
        return [y]
    if not isinstance(y, list) or len(y) > len(source.columns):
        return []
    return y if all(isinstance(name, str) and name in source.columns for name in y) else []


def response_keys(y: Given, source: Source, several: bool) -> list[str]:
    """The columns that y names, or those that its values are attached as."""
    if named := named_responses(y, source):
        return named
    for key, values in (beside := response_columns(y, several)).items():
        source.attach(key, values)
    return list(beside)


def column_for(source: Source, key: str, values: Given) -> str | None:
    """The same for the weights or the groups."""
    if values is None or isinstance(values, str):
        return values
    if isinstance(values, list | tuple) and named_responses(list(values), source):
        raise InputError(f"{shown(key)} takes one column, as its name or its values; not {list(values)!r}.")
    source.attach(key, values)
    return key


def group_columns(source: Source, groups: Given) -> list[str]:
    """The same for groups, which may also be a list of names."""
    if isinstance(groups, list | tuple) and groups and all(isinstance(name, str) for name in groups):
        are_values = isinstance(source, FrameSource) and len(groups) == len(source.frame)
        if named_responses(list(groups), source) or (len(groups) <= 3 and not are_values):
            return list(dict.fromkeys(groups))
    return list(filter(None, [column_for(source, GROUPS, groups)]))


def check_same_response(source: Source, inputs: Sequence[str], y: Given) -> None:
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
