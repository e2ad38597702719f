"""The section `absorbed`: the levels of absorbed factors, and their effects."""

from dataclasses import replace

from betahat.data.encoding.absorbed import Absorbed
from betahat.data.encoding.schema import Schema
from betahat.inference.absorbed import Absorption
from betahat.methods.absorbed.fit import AbsorbedFit
from betahat.methods.glm.glm_fit import FamilyStatistics
from betahat.methods.regression.ols_fit import LeastSquaresStatistics
from betahat.storage.encodings import ABSORBED
from betahat.storage.values import ARRAY, COUNT, NUMBER, Json, optional, record

# Ends the predictor's kind. A reader that knows nothing of this section knows no such kind, and so refuses.
WITH_ABSORBED = "_with_absorbed"

_EFFECTS = record(
    Absorption,
    effects=ARRAY,
    average_effects=("averages", ARRAY),
    keys=ARRAY,
    alias_effects=ARRAY,
    rank=COUNT,
    singleton_rows=("n_singletons", COUNT),
    within_total=NUMBER,
    zero_rows=("n_zero_rows", COUNT),
    drifts=optional(ARRAY),
)


def write_absorbed(fit: AbsorbedFit) -> Json:
    return {"factors": ABSORBED.write(fit.schema.absorbed), **_EFFECTS.write(fit.absorption)}


def read_absorbed(section: Json, schema: Schema, statistics: object) -> tuple[Schema, object]:
    factors, found = ABSORBED.read(section["factors"]), _EFFECTS.read(section)
    are_whole = factors and all(map(_is_whole, factors))
    if not isinstance(statistics, LeastSquaresStatistics | FamilyStatistics) or not are_whole:
        raise ValueError("its absorbed factors do not fit together")
    n_levels = sum(factor.n_levels for factor in factors)
    n_aliases = 0 if statistics.basis is None else statistics.basis.aliases.shape[1]
    by_level = [array for array in (found.effects, found.keys, found.drifts) if array is not None]
    shapes = [array.shape for array in (found.alias_effects, found.averages, *by_level)]
    if shapes != [(n_levels, n_aliases), (len(factors),), *[(n_levels,)] * len(by_level)]:
        raise ValueError("its absorbed levels and effects differ in number")
    return replace(schema, absorbed=factors), replace(statistics, absorption=found)


def _is_whole(factor: Absorbed) -> bool:
    has_parts = len(factor.variables) == (1 if factor.combinations is None else len(factor.combinations))
    return has_parts and all(v.levels for v in factor.variables) and factor.index.is_unique
