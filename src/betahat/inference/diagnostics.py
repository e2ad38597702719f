"""Which rows, and which columns, a least-squares fit leans on."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from betahat.core.arrays import Indices, Matrix, Vector, column_squares, ratio
from betahat.inference.estimates import Basis, upper_factor


def influence(
    residual: Vector, weights: Vector, leverage: Vector, rank: int, rss: float, df_resid: float
) -> dict[str, Vector]:
    """What deleting each row would change, from the one fit. Undefined for a row of leverage one."""
    left = np.where(leverage < 1 - 1e-10, 1 - leverage, np.nan)
    scaled = residual * np.sqrt(weights / left)
    standardized = ratio(scaled, np.sqrt(ratio(rss, df_resid)), np.nan)
    studentized = ratio(scaled, np.sqrt(ratio(np.maximum(rss - scaled**2, 0.0), df_resid - 1)), np.nan)
    return {
        "leverage": np.minimum(leverage, 1.0),
        "standardized": standardized,
        "studentized": studentized,
        "cooks_distance": standardized**2 * leverage / (max(rank, 1) * left),
        "dffits": studentized * np.sqrt(leverage / left),
        "loo_residual": residual / left,
    }


def _correlation_roots(basis: Basis) -> tuple[Indices, Matrix, Matrix]:
    """The kept columns, and roots of their correlation matrix and of its inverse."""
    kept = np.setdiff1d(np.arange(len(basis.centre)), basis.aliased)
    inverse_root = basis.transform[1 + kept, basis.transform.shape[1] - len(kept) :]
    root = np.linalg.inv(inverse_root)
    lengths = np.sqrt(column_squares(root))
    return kept, root / lengths, inverse_root * lengths[:, None]


def variance_inflation(basis: Basis, term_of_column: Indices, term_names: Sequence[str]) -> pd.DataFrame:
    """The generalised VIF of each term (Fox and Monette, 1992): the usual one, for a single column."""
    kept, root, inverse_root = _correlation_roots(basis)
    counts = np.bincount(term_of_column[kept], minlength=len(term_names))
    inflation = np.full(len(term_names), np.inf)
    for term in counts.nonzero()[0]:
        inside = term_of_column[kept] == term
        blocks = (root[:, inside], inverse_root[inside].T)
        inflation[term] = np.exp(2 * sum(np.log(np.abs(upper_factor(b).diagonal())).sum() for b in blocks))
    scaled = inflation ** (1 / (2 * np.maximum(counts, 1)))
    return pd.DataFrame(
        {"vif": inflation, "df": counts, "scaled": scaled}, index=pd.Index(term_names, name="term")
    )


def condition_number(basis: Basis) -> float:
    """Of the kept columns, centred and scaled, so that it does not depend on units."""
    kept, root, _ = _correlation_roots(basis)
    return float(np.linalg.cond(root)) if len(kept) else 1.0
