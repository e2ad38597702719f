"""What a fit keeps of its absorbed factors."""

from dataclasses import dataclass
from math import nan

from betahat.core.arrays import Indices, Matrix, Vector


@dataclass(frozen=True)
class Absorption:
    """Arrays by level run through the levels of each factor in turn."""

    effects: Vector
    averages: Vector  # of each factor's effects, over the training rows
    keys: Indices  # see `Identification`
    alias_effects: Matrix  # levels x aliased columns: the effects that each vanishing combination equals
    rank: int  # how many effects the fitted rows determine
    n_singletons: int
    within_total: float = nan  # least squares: the sum of squares about the fit on the factors alone
    n_zero_rows: int = 0  # left out, since their levels have only zeros
    drifts: Vector | None = None  # then the fit is the limit of the effects plus ever more times these
