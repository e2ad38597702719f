"""The sections `inference` and `statistics`: what a method keeps besides its predictor."""

from betahat.inference.estimates import Basis
from betahat.inference.least_squares import SumsOfSquares
from betahat.methods.classification.discriminants import ClassStatistics
from betahat.methods.glm.glm_fit import FamilyStatistics
from betahat.methods.glm.likelihood import LikelihoodStatistics
from betahat.methods.regression.ols_fit import LeastSquaresStatistics
from betahat.solvers.discriminant.linear import Canonical
from betahat.storage.values import (
    ARRAY,
    COUNT,
    FLAG,
    NUMBER,
    TEXT,
    Codec,
    by_name,
    optional,
    record,
    sequence,
)

_BASIS = optional(record(Basis, centre=ARRAY, transform=ARRAY, aliased=ARRAY, null_space=("aliases", ARRAY)))
_INFERENCE: dict[str, Codec | tuple[str, Codec]] = {
    "aliased": ARRAY,
    "basis": _BASIS,
    "column_moments": ("moments", ARRAY),
    "covariance": TEXT,
    "test_df": ("df", NUMBER),
    "two_way_clusters": ("two_way", sequence(COUNT)),
}
_SQUARES = record(SumsOfSquares, total=ARRAY, residual=ARRAY, n=NUMBER, rank=COUNT, log_precision=NUMBER)
_LEAST_SQUARES = record(
    LeastSquaresStatistics,
    sums_of_squares=("squares", _SQUARES),
    covariance_roots=("roots", optional(sequence(ARRAY, list))),
    is_perfect=ARRAY,
    is_generalized=FLAG,
    **_INFERENCE,
)
_OF_LIKELIHOODS: dict[str, Codec | tuple[str, Codec]] = {
    "deviance": NUMBER,
    "null_deviance": NUMBER,
    "likelihood_ratio": NUMBER,
    "rank": COUNT,
    "covariance_root": ("root", ARRAY),
    "classical_root": ("information_root", optional(ARRAY)),
    "is_finite": ("finite", ARRAY),
    "separating_directions": ("escapes", ARRAY),
    "n": NUMBER,
    "weight_type": TEXT,
    **_INFERENCE,
}
_LIKELIHOOD = record(LikelihoodStatistics, class_weights=("totals", ARRAY), **_OF_LIKELIHOODS)
_FAMILY = record(
    FamilyStatistics,
    totals=ARRAY,
    dispersion=NUMBER,
    dispersion_df=NUMBER,
    pearson=NUMBER,
    is_overdispersed=FLAG,
    log_likelihood=NUMBER,
    shape=optional(NUMBER),
    shape_error=NUMBER,
    **_OF_LIKELIHOODS,
)
_CANONICAL = record(
    Canonical,
    centre=ARRAY,
    scalings=ARRAY,
    shift=ARRAY,
    centroids=ARRAY,
    between_variances=("between", ARRAY),
)
_CLASSES = record(ClassStatistics, class_means=("means", ARRAY), priors=ARRAY, canonical=optional(_CANONICAL))

# For each kind that a record names: the section, and its contents.
STATISTICS: dict[str, tuple[str, Codec]] = {
    "least_squares": ("inference", _LEAST_SQUARES),
    "likelihood": ("inference", _LIKELIHOOD),
    "family": ("inference", _FAMILY),
    "classes": ("statistics", _CLASSES),
    "arrays": ("statistics", by_name(ARRAY)),
}
