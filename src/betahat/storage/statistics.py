"""The sections `inference` and `statistics`: what a method keeps besides its predictor."""

from betahat.inference.estimates import Basis
from betahat.inference.least_squares import SumsOfSquares
from betahat.methods.classification.discriminants import ClassStatistics
from betahat.methods.classification.likelihood import LogisticFit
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
_LEAST_SQUARES = record(
    LeastSquaresStatistics,
    sums_of_squares=(
        "squares",
        record(SumsOfSquares, total=ARRAY, residual=ARRAY, n=NUMBER, rank=COUNT, log_precision=NUMBER),
    ),
    aliased=ARRAY,
    basis=_BASIS,
    covariance_roots=("roots", optional(sequence(ARRAY, list))),
    test_df=("df", NUMBER),
    is_perfect=ARRAY,
    column_moments=("moments", ARRAY),
    is_generalized=FLAG,
    covariance=TEXT,
)
_LIKELIHOOD = record(
    LogisticFit,
    deviance=NUMBER,
    null_deviance=NUMBER,
    likelihood_ratio=NUMBER,
    class_weights=ARRAY,
    rank=COUNT,
    aliased=ARRAY,
    basis=_BASIS,
    covariance_root=("root", ARRAY),
    classical_root=("information_root", optional(ARRAY)),
    is_finite=("finite", ARRAY),
    separating_directions=("escapes", ARRAY),
    column_moments=("moments", ARRAY),
    covariance=TEXT,
    test_df=("df", NUMBER),
    n=NUMBER,
    weight_type=TEXT,
)
_CLASSES = record(
    ClassStatistics,
    class_means=("means", ARRAY),
    priors=ARRAY,
    canonical=optional(
        record(
            Canonical,
            centre=ARRAY,
            scalings=ARRAY,
            shift=ARRAY,
            centroids=ARRAY,
            between_variances=("between", ARRAY),
        )
    ),
)


# For each kind that a record names: the section, and its contents.
STATISTICS: dict[str, tuple[str, Codec]] = {
    "least_squares": ("inference", _LEAST_SQUARES),
    "likelihood": ("inference", _LIKELIHOOD),
    "classes": ("statistics", _CLASSES),
    "arrays": ("statistics", by_name(ARRAY)),
}
