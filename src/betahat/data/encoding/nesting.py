"""Whether one encoding can express everything that another can, whatever their terms are called."""

import re

import numpy as np
import pandas as pd

from betahat.core.errors import InputError
from betahat.data.encoding.encoder import Encoder
from betahat.data.encoding.variables import Special, Variable
from betahat.data.formula.expressions import parse_expression
from betahat.data.formula.transforms import FACTOR_MAKERS
from betahat.data.table import Column, Table

_MAKERS = "|".join(map(re.escape, FACTOR_MAKERS))


def spans(larger: Encoder, smaller: Encoder) -> bool:
    """Decided on made-up rows, since a fitted model holds none of its own."""
    n_rows, rng = min(20_000, 200 + 20 * larger.n_columns), np.random.default_rng(0)
    ranges, variables = smaller.ranges | larger.ranges, [*larger.variables, *smaller.variables]
    columns = {
        name: _made_up(name, [v for v in variables if name in v.factor.inputs], ranges, n_rows, rng)
        for name in dict.fromkeys([*larger.inputs, *smaller.inputs])
    }
    table = Table(columns, pd.RangeIndex(n_rows))
    try:
        big, small = (
            np.column_stack([e.encode(table), np.full(n_rows, float(e.intercept))]) for e in (larger, smaller)
        )
    except InputError:
        return False
    defined = np.isfinite(big).all(axis=1) & np.isfinite(small).all(axis=1)
    if not defined.any():
        return False
    big, small = (
        values[defined] - larger.intercept * values[defined].mean(axis=0) for values in (big, small)
    )
    big /= np.linalg.norm(big, axis=0) + ~big.any(axis=0)
    left = small - big @ np.linalg.lstsq(big, small, rcond=1e-12)[0]
    return bool((np.linalg.norm(left, axis=0) <= 1e-6 * np.linalg.norm(small, axis=0)).all())


def _made_up(
    name: str,
    readers: list[Variable],
    ranges: dict[str, tuple[float, float]],
    n_rows: int,
    rng: np.random.Generator,
) -> Column:
    """The column's levels where they are known. Otherwise any values, and those that expressions mention."""
    for variable in readers:
        is_made = re.match(rf"(({_MAKERS})\()+`?{re.escape(name)}`?[,)]", variable.text)
        known = [level for level in variable.known if not isinstance(level, Special)]
        if known and (variable.is_column or is_made):
            levels = pd.Categorical(known)[rng.integers(len(known), size=n_rows)]
            return np.asarray(levels) if levels.categories.dtype.kind in "fiub" else levels
    mentioned = [c for v in readers if not v.is_column for c in parse_expression(v.text).constants]
    if name not in ranges and (words := [c for c in mentioned if isinstance(c, str)]):
        return pd.Categorical(rng.choice([*words, "any other"], n_rows))
    low, high = ranges.get(name, (0.0, 1.0))
    values = rng.uniform(low, high, n_rows)
    if numbers := [c for c in mentioned if isinstance(c, float) and low <= c <= high]:
        values[: n_rows // 4] = rng.choice(numbers, n_rows // 4)
    return rng.permutation(values)
