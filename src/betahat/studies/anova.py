"""The test between two nested fits (ESL 3.13 and 4.4.2), once they are seen to be nested."""

import numpy as np

from betahat.core.arrays import Indices, Mask, Matrix
from betahat.core.errors import InputError
from betahat.data.encoding.nesting import spans
from betahat.inference.significance import Test
from betahat.methods.inferential import InferenceFit


def _kept(model: InferenceFit) -> Indices:
    return np.setdiff1d(np.arange(len(model.columns)), model.statistics.aliased)


def _prints(model: InferenceFit, centred: bool) -> Matrix:
    """The centre and spread of each column and then the response, and their correlation with the latter.

    The correlation tells standardised columns apart. It is NaN where it is not known.
    """
    moments = model.statistics.moments
    if model.has_intercept and not centred:
        return np.array([0 * moments[0], np.hypot(*moments[:2]), np.nan * moments[0]])
    return np.asarray(moments)


def _alike(column: Matrix, columns: Matrix) -> Mask:
    slack = 1e-9 * column[1] + 1e-14 * abs(column[0])
    return np.asarray(~(np.abs(columns - column[:, None]) > [[slack], [slack], [1e-7]]).any(axis=0))


def nested_test(a: InferenceFit, b: InferenceFit) -> Test:
    if {each.name for each in a.schema.absorbed} != {each.name for each in b.schema.absorbed}:
        raise InputError(
            "anova needs two fits that absorb the same factors. To test a factor, write it before the bar, "
            "as C(name)."
        )
    a.check_comparable(b)
    if {each.text for each in a.schema.offsets} != {each.text for each in b.schema.offsets}:
        raise InputError(
            "anova needs two fits with the same offset. To test it, make it a term of both as well."
        )
    small, big = sorted([a, b], key=lambda model: model.rank)
    big.basis()
    if small.n_rows != big.n_rows:
        raise InputError(
            f"The models were fitted to different rows: {a.n_rows:,} and {b.n_rows:,}. If values are "
            "missing, drop the incomplete rows first, and fit both to what is left."
        )
    few, many = (_prints(model, small.has_intercept and big.has_intercept) for model in (small, big))
    place = {name: j for j, name in enumerate(big.columns)}
    by_name = small.schema.encoder.by_name and big.schema.encoder.by_name
    shared = [(i, place[name]) for i, name in enumerate(small.columns) if by_name and name in place]
    if not (
        all(_alike(few[:, i], many[:, [j]])[0] for i, j in [(-1, -1), *shared])
        and np.allclose(a.weighting, b.weighting, rtol=1e-9)
    ):
        raise InputError("The models have different rows, responses or weights. Fit both to the same data.")
    matched = all(_alike(few[:, i], many[:, :-1]).any() for i in _kept(small))
    if not (matched and small.has_intercept <= big.has_intercept) and not (
        by_name and spans(big.schema.encoder, small.schema.encoder)
    ):
        raise InputError(
            "The models are not nested: each has a term that the other lacks. Compare their AIC."
        )
    df = big.rank - small.rank
    if not df:
        raise InputError("The models span the same columns, so there is nothing to test.")
    if big.is_robust:
        return _robust_test("Nested models (Wald)", small, big, df)
    if small.assumes_no_model:
        raise InputError(
            "Only the smaller model has a robust covariance. The test needs the larger's to be so."
        )
    return big.nested_test(small, df)


def _robust_test(name: str, small: InferenceFit, big: InferenceFit, df: int) -> Test:
    inner, outer = small.schema.encoder, big.schema.encoder
    if inner.by_name and set(inner.term_names) <= set(outer.term_names):
        added = [i for i, term in enumerate(outer.term_names) if term not in inner.term_names]
        test = big.test_of_terms(name, added)
        if test.df == df:
            return test
    raise InputError(
        "With a robust covariance the smaller model's terms must be among the larger's, by name. "
        "Rewrite the formulas, or use the larger model's test method."
    )
