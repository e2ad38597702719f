"""Whether one encoding can express everything that another can, whatever their terms are called."""

import numpy as np
import pandas as pd

from betahat.core.errors import InputError
from betahat.data.encoder import Encoder
from betahat.data.table import Table


def spans(larger: Encoder, smaller: Encoder) -> bool:
    """Decided on made-up rows, since a fitted model holds none of its own."""
    n_rows = min(20_000, 200 + 20 * larger.n_columns)
    rng, ranges = np.random.default_rng(0), smaller.ranges | larger.ranges
    columns = {
        name: rng.uniform(*ranges.get(name, (0, 1)), n_rows) for name in [*larger.inputs, *smaller.inputs]
    }
    for variable in [*smaller.variables, *larger.variables]:
        inputs = variable.factor.inputs
        if (
            variable.levels
            and len(inputs) == 1
            and (variable.is_column or variable.text.split("(")[1].startswith(inputs[0]))
        ):
            values = rng.choice(np.array(variable.levels), n_rows)
            columns[inputs[0]] = values if values.dtype.kind in "fiub" else pd.Categorical(values)
    table = Table(columns, pd.RangeIndex(n_rows))
    try:
        big, small = (
            np.column_stack([e.encode(table), np.full(n_rows, float(e.intercept))]) for e in (larger, smaller)
        )
    except InputError:
        return False
    defined = np.isfinite(big).all(axis=1) & np.isfinite(small).all(axis=1)
    big, small = (
        values[defined] - larger.intercept * values[defined].mean(axis=0) for values in (big, small)
    )
    big /= np.linalg.norm(big, axis=0) + ~big.any(axis=0)
    left = small - big @ np.linalg.lstsq(big, small, rcond=1e-12)[0]
    return bool((np.linalg.norm(left, axis=0) <= 1e-6 * np.linalg.norm(small, axis=0)).all())
