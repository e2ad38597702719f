"""The public functions that test fitted models, or say what can be said after selection."""

from numbers import Integral

import pandas as pd

from betahat.core.errors import InputError, check_choice
from betahat.core.threads import use_threads
from betahat.data.table import Given
from betahat.estimators.base import Estimator, candidate_of
from betahat.estimators.tasks import Inferential
from betahat.inference.significance import Test
from betahat.methods.candidate import Candidate
from betahat.methods.inferential import InferenceFit
from betahat.report.progress import progress_bar
from betahat.studies import selection
from betahat.studies.anova import nested_test
from betahat.tuning.splits import Seed


def anova(
    model: Given, other: Given = None, *, kind: str = "sequential", data: Given = None
) -> "Test | pd.DataFrame":
    """Test one fit against another that contains it, or each term of one fit.

    Parameters
    ----------
    model, other : fitted OLS, Logistic or GLM
        Two fits to the same rows, in either order, give a `Test`: F for least squares or an estimated
        dispersion, otherwise the likelihood ratio, and Wald's if the larger has a robust covariance.
    kind : "sequential" or "marginal"
        One fit gives a table. Each term is tested after those before it, or after all that do not contain it.
    data : table, or the arguments of `fit` as a tuple, optional
        The training data, with which a table for `Logistic` or `GLM` is the analysis of deviance.

    Examples
    --------
    >>> from betahat import OLS, load_example
    >>> diabetes = load_example("diabetes")
    >>> small, big = (OLS(f"progression ~ {terms}").fit(diabetes) for terms in ("bmi", "bmi + bp + age"))
    >>> anova(small, big).df
    2
    >>> anova(big).index.tolist()
    ['bmi', 'bp', 'age', 'Residuals']
    """
    check_choice("kind", kind, ("sequential", "marginal"))
    fit = _inference(model)
    return fit.anova(kind, data) if other is None else nested_test(fit, _inference(other))


def _inference(model: object) -> InferenceFit:
    if not isinstance(model, Inferential) or not isinstance(fit := model.record_, InferenceFit):
        raise InputError(
            f"anova takes OLS, Logistic or GLM, not {type(model).__name__}. Ordinary p-values do not hold "
            "after selection or shrinkage. Use compare, or split_tests."
        )
    if fit.schema.has_several_responses:
        raise InputError("anova takes one response. Fit each alone.")
    return fit


def selection_frequency(
    model: Given,
    X: Given,
    y: Given = None,
    *,
    sample_weight: Given = None,
    groups: Given = None,
    n_resamples: int = 100,
    random_state: Seed = 0,
) -> "pd.Series":
    """How often each term is chosen, when the model is tuned and fitted afresh on random halves of the rows.

    This is stability selection (Meinshausen and Buehlmann, 2010). Groups are kept whole. The result is a
    Series by term, the most often chosen first.

    Examples
    --------
    >>> import betahat as bh
    >>> often = bh.selection_frequency(bh.Stepwise(n_features=2), bh.load_example("diabetes"), "progression")
    >>> sorted(often.index[:2])
    ['bmi', 's5']
    """
    if not isinstance(n_resamples, Integral) or n_resamples < 1:
        raise InputError(f"n_resamples must be a positive whole number, not {n_resamples!r}.")
    candidate = _selector(model)
    with use_threads(candidate.method.n_jobs), progress_bar():
        dataset = selection.splittable(candidate, X, y, sample_weight, groups)
        return selection.frequency(candidate, dataset, int(n_resamples), random_state)


def split_tests(
    model: Given,
    X: Given,
    y: Given = None,
    *,
    sample_weight: Given = None,
    groups: Given = None,
    share: float = 0.5,
    level: float = 0.95,
    random_state: Seed = 0,
) -> "pd.DataFrame":
    """Choose columns on a random `share` of the rows, and test them on the rest (Cox, 1975).

    The result is the `coef_table()` of `OLS` or `Logistic` on the rows that played no part in the choice,
    with errors clustered where there are groups. It is about the model with just those columns. Fix the
    seed beforehand: trying several is selection all over again.

    Examples
    --------
    >>> import betahat as bh
    >>> list(bh.split_tests(bh.Stepwise(n_features=2), bh.load_example("diabetes"), "progression").index)
    ['Intercept', 'bmi', 's5']
    """
    if not 0 < share < 1:
        raise InputError(f"share must be between 0 and 1, not {share!r}.")
    candidate = _selector(model)
    with use_threads(candidate.method.n_jobs):
        dataset = selection.splittable(candidate, X, y, sample_weight, groups)
        return selection.fit_after_split(candidate, dataset, share, random_state).coef_table(level)


def _selector(model: object) -> Candidate:
    if not isinstance(model, Estimator) or not hasattr(type(model), "coef_"):
        raise InputError(
            f"This needs a betahat model that selects terms, such as Lasso or Stepwise, not {model!r}."
        )
    return candidate_of(model)
