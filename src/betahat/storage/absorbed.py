"""The section `absorbed`: the levels of absorbed factors, and their effects."""

from dataclasses import replace

from betahat.data.encoding.absorbed import Absorbed
from betahat.data.encoding.schema import Schema
from betahat.inference.absorbed import Absorption
from betahat.methods.regression.absorbed_fit import AbsorbedFit
from betahat.methods.regression.ols_fit import LeastSquaresStatistics
from betahat.storage.encodings import ABSORBED
from betahat.storage.values import ARRAY, COUNT, NUMBER, Json, record

# The predictor's kind. A reader that knows nothing of this section does not know it either, and so refuses.
ABSORBED_KIND = "linear_with_absorbed"

_EFFECTS = record(
    Absorption,
    effects=ARRAY,
    average_effects=("averages", ARRAY),
    keys=ARRAY,
    alias_effects=ARRAY,
    rank=COUNT,
    singleton_rows=("n_singletons", COUNT),
    within_total=NUMBER,
)


def write_absorbed(fit: AbsorbedFit) -> Json:
    return {"factors": ABSORBED.write(fit.schema.absorbed), **_EFFECTS.write(fit.absorption)}


def read_absorbed(section: Json, schema: Schema, statistics: object) -> tuple[Schema, LeastSquaresStatistics]:
    factors, found = ABSORBED.read(section["factors"]), _EFFECTS.read(section)
    if not isinstance(statistics, LeastSquaresStatistics) or not factors or not all(map(_is_whole, factors)):
        raise ValueError("its absorbed factors do not fit together")
    n_levels = sum(factor.n_levels for factor in factors)
    n_aliases = 0 if statistics.basis is None else statistics.basis.aliases.shape[1]
    shapes = [array.shape for array in (found.effects, found.keys, found.alias_effects, found.averages)]
    if shapes != [(n_levels,), (n_levels,), (n_levels, n_aliases), (len(factors),)]:
        raise ValueError("its absorbed levels and effects differ in number")
    return replace(schema, absorbed=factors), replace(statistics, absorption=found)


def _is_whole(factor: Absorbed) -> bool:
    has_parts = len(factor.variables) == (1 if factor.combinations is None else len(factor.combinations))
    return has_parts and all(v.levels for v in factor.variables) and factor.index.is_unique
