"""Tests between nested fits, and tables of them by term (ESL 3.13 and 4.4.2)."""

from typing import Any

import numpy as np
import pandas as pd

from betahat.core.arrays import Indices, Matrix
from betahat.core.errors import InputError, check_choice
from betahat.core.threads import use_threads
from betahat.data.encoding.encoder import positional
from betahat.data.encoding.nesting import spans
from betahat.inference.significance import Test
from betahat.methods.classification.likelihood import fit_part
from betahat.methods.classification.logistic import Logistic
from betahat.methods.regression.ols import OLS
from betahat.sample.routes import Sample
from betahat.sample.rows import Block, MemoryRows


def anova(model: Any, other: Any = None, *, kind: str = "sequential", data: Any = None) -> Any:
    """Test one fit against another that contains it, or each term of one fit.

    Parameters
    ----------
    model, other : fitted OLS or Logistic
        Two fits to the same rows, in either order, give a `Test`: F for least squares, the likelihood
        ratio for logistic regression, and Wald's if the larger has a robust covariance.
    kind : "sequential" or "marginal"
        One fit gives a table. Each term is tested after those before it, or after all that do not contain it.
    data : table, or the arguments of `fit` as a tuple, optional
        The training data, with which a table for `Logistic` has likelihood ratios in place of Wald tests.

    Examples
    --------
    >>> from betahat.data.examples import load_example
    >>> diabetes = load_example("diabetes")
    >>> small, big = (OLS(f"progression ~ {terms}").fit(diabetes) for terms in ("bmi", "bmi + bp + age"))
    >>> anova(small, big).df
    2
    >>> anova(big).index.tolist()
    ['bmi', 'bp', 'age', 'Residuals']
    """
    check_choice("kind", kind, ("sequential", "marginal"))
    for fit in [model] if other is None else [model, other]:
        if not isinstance(fit, OLS | Logistic):
            raise InputError(
                f"anova takes OLS or Logistic, not {type(fit).__name__}. Ordinary p-values do not hold after "
                "selection or shrinkage. Use compare, or split_tests."
            )
        if len(fit._fitted.schema.responses) > 1:
            raise InputError("anova takes one response. Fit each alone.")
    if other is not None:
        return _nested_test(model, other)
    if isinstance(model, Logistic) and data is not None:
        return _deviance_table(model, kind, data if isinstance(data, tuple) else (data,))
    tests, is_wald = model._term_tests(kind), isinstance(model, Logistic) or model._is_robust
    law = "chi-square" if np.isinf(model._fitted.details.df) else "F"
    table = _table(tests, f"{'Wald ' * is_wald}{law} tests")
    if is_wald:
        return table
    variance = model.sigma_**2
    table.insert(1, "sum_sq", table["statistic"] * table["df"] * variance)
    table.insert(2, "mean_sq", table["statistic"] * variance)
    residuals = {"df": model.df_resid_, "sum_sq": model.rss_, "mean_sq": variance}
    last = pd.DataFrame(residuals, index=pd.Index(["Residuals"], name="term"))
    return pd.concat([table, last]).rename_axis(columns=table.columns.name)


def _table(tests: list[Test], title: str) -> Any:
    columns = {name: [getattr(test, name) for test in tests] for name in ("df", "statistic", "p_value")}
    return pd.DataFrame(columns, index=pd.Index([test.name for test in tests], name="term")).rename_axis(
        columns=title
    )


def _check_likelihood(model: Logistic) -> None:
    if model.firth or model._is_robust:
        raise InputError(
            "Likelihood ratios between fits need firth=False and the classical covariance. "
            "Use the larger model's test method, or anova(model), for Wald tests."
        )


def _deviance_table(model: Logistic, kind: str, data: tuple[Any, ...]) -> Any:
    _check_likelihood(model)
    X, y, weights = (*data, None, None)[:3]
    block, encoder = model._training_block(X, y, weights), model._fitted.schema.encoder
    members, n_classes = encoder.members(), len(model.classes_)
    known: dict[frozenset[int], tuple[float, int]] = {}

    def refitted(terms: frozenset[int]) -> tuple[float, int]:
        if terms not in known:
            X = block.X[:, np.isin(encoder.term_of_column, list(terms))]
            rows = MemoryRows(positional(X.shape[1]), Block(X, block.y, block.weights), n_classes)
            with use_threads(model.n_jobs):
                found = fit_part(Sample(rows).whole, model._has_intercept, False)
            known[terms] = 2 * found.loss, (n_classes - 1) * found.likelihood.frame.rank
        return known[terms]

    if not np.isclose(refitted(frozenset(range(len(members))))[0], model.deviance_, rtol=1e-7):
        raise InputError("These data give another deviance. Pass those that the model was fitted to.")
    tests, deviances = [], []
    for term, name in enumerate(encoder.term_names):
        beside = (i for i, other in enumerate(members) if not other >= members[term])
        given = frozenset(range(term) if kind == "sequential" else beside)
        (before, fewer), (after, more) = refitted(given), refitted(given | {term})
        tests.append(Test.of_squares(name, max(before - after, 0.0), more - fewer))
        deviances.append(after)
    return _table(tests, "Likelihood-ratio tests").assign(deviance=deviances)


def _kept(model: Any) -> Indices:
    return np.setdiff1d(np.arange(len(model.columns_)), model._fitted.details.aliased)


def _prints(model: Any, centred: bool) -> Matrix:
    """The centre and spread of each column and then the response, and their correlation with the latter.

    The correlation tells standardised columns apart. It is NaN where it is not known.
    """
    moments = model._fitted.details.moments
    if model._has_intercept and not centred:
        return np.array([0 * moments[0], np.hypot(*moments[:2]), np.nan * moments[0]])
    return np.asarray(moments)


def _alike(column: Matrix, columns: Matrix) -> Any:
    slack = 1e-9 * column[1] + 1e-14 * abs(column[0])
    return ~(np.abs(columns - column[:, None]) > [[slack], [slack], [1e-7]]).any(axis=0)


def _nested_test(a: Any, b: Any) -> Test:
    if isinstance(a, OLS) != isinstance(b, OLS):
        raise InputError("anova compares two OLS fits or two Logistic fits, not one of each.")
    small, big = sorted([a, b], key=lambda model: model.rank_)
    big._basis()
    if small.n_rows_ != big.n_rows_:
        raise InputError(
            f"The models were fitted to different rows: {a.n_rows_:,} and {b.n_rows_:,}. If values are "
            "missing, drop the incomplete rows first, and fit both to what is left."
        )
    few, many = (_prints(model, small._has_intercept and big._has_intercept) for model in (small, big))
    place = {name: j for j, name in enumerate(big.columns_)}
    by_name = small._fitted.schema.encoder.by_name and big._fitted.schema.encoder.by_name
    shared = [(i, place[name]) for i, name in enumerate(small.columns_) if by_name and name in place]
    totals = [m.df_resid_ + m.rank_ if isinstance(m, OLS) else m._result.class_weights.sum() for m in (a, b)]
    precisions = [m._fitted.details.squares.log_precision if isinstance(m, OLS) else 0.0 for m in (a, b)]
    if not (
        all(_alike(few[:, i], many[:, [j]])[0] for i, j in [(-1, -1), *shared])
        and np.isclose(totals[0], totals[1], rtol=1e-9)
        and np.isclose(precisions[0], precisions[1], rtol=1e-9)
    ):
        raise InputError("The models have different rows, responses or weights. Fit both to the same data.")
    matched = all(_alike(few[:, i], many[:, :-1]).any() for i in _kept(small))
    if not (matched and small._has_intercept <= big._has_intercept) and not (
        by_name and spans(big._fitted.schema.encoder, small._fitted.schema.encoder)
    ):
        raise InputError(
            "The models are not nested: each has a term that the other lacks. Compare their AIC."
        )
    name, df = "Nested models", big.rank_ - small.rank_
    if not df:
        raise InputError("The models span the same columns, so there is nothing to test.")
    if big._is_robust:
        return _robust_test(f"{name} (Wald)", small, big, df)
    if small._is_robust:
        raise InputError(
            "Only the smaller model has a robust covariance. The test needs the larger's to be so."
        )
    if isinstance(big, Logistic):
        _check_likelihood(big)
        if small.firth:
            _check_likelihood(small)
        return Test.of_squares(f"{name} (likelihood ratio)", max(small.deviance_ - big.deviance_, 0.0), df)
    variance = np.nan if big._fitted.details.is_perfect[0] else big.sigma_**2
    return Test.of_squares(name, max(small.rss_ - big.rss_, 0.0) / variance, df, big.df_resid_)


def _robust_test(name: str, small: Any, big: Any, df: int) -> Test:
    inner, outer = small._fitted.schema.encoder, big._fitted.schema.encoder
    if inner.by_name and set(inner.term_names) <= set(outer.term_names):
        added = [i for i, term in enumerate(outer.term_names) if term not in inner.term_names]
        test: Test = big._test_of_terms(name, added)
        if test.df == df:
            return test
    raise InputError(
        "With a robust covariance the smaller model's terms must be among the larger's, by name. "
        "Rewrite the formulas, or use the larger model's test method."
    )
