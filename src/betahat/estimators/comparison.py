"""`compare`, and its result."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from os import PathLike
from typing import TYPE_CHECKING

from betahat.core.errors import InputError
from betahat.core.lazy import lazy
from betahat.data.table import Given
from betahat.estimators.base import Estimator, candidate_of
from betahat.estimators.loading import estimator_of
from betahat.estimators.yardsticks import fitted_estimator, yardstick
from betahat.methods.candidate import Candidate
from betahat.report import verdict as words
from betahat.report.comparison_sections import as_text
from betahat.report.progress import progress_bar
from betahat.studies import lineup
from betahat.studies.compare import Study
from betahat.studies.findings import Findings
from betahat.tuning.metrics import AUC, ERROR_RATE
from betahat.tuning.splits import Seed, Splitting

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Comparison(Findings):
    """Methods ranked by nested cross-validation on the same folds. Print it for the verdict and tables.

    Attributes
    ----------
    table : DataFrame
        One row a method, the best first and `baseline` among them: `error`, `std_error`, `df`, `tied` and
        `tuning`; for classes `error_rate`, and `auc` for two; given test rows, `test_error`. `gap` is the
        error above the best's, with an interval from `gap_low` to `gap_high`.
    performance : DataFrame
        How good the best method is: `rmse` and `r_squared`, or `accuracy` and `auc`. Each has its `estimate`,
        a 95% interval from `conf_low` to `conf_high`, and the `baseline`'s figure.
    checks : DataFrame
        What to look into before trusting the result, the gravest first: the `kind`, the `column` or None, and
        a `message` with the measured consequence and the option that settles it.
    models : dict
        Each method, tuned and fitted on all the rows.
    fold_errors : DataFrame
        The error of each method (columns) on each held-out fold.
    left_out : dict
        The reason for each method that was not run.
    notes : list of str
        What was filled, pooled, dropped or assumed. Each was also given as a warning.
    """

    @lazy
    def models(self) -> dict[str, Estimator]:
        return {
            name: fitted_estimator(fit) if getattr(fit.method, "reads_table", False) else estimator_of(fit)
            for name, fit in self.fits.items()
        }

    @property
    def heading(self) -> str:
        """What was compared, and how."""
        return words.heading(self)

    @property
    def verdict(self) -> str:
        """What to use, how good it is, why, the simpler choice, and what to check first: a line for each."""
        return "\n".join(words.conclusion(self))

    def __repr__(self) -> str:
        return as_text(self)

    def plot(self, kind: str = "ranking", *, ax: "Axes | None" = None) -> "Axes":
        """Draw the comparison, and return the Matplotlib axes: for "terms", an array of them."""
        from betahat.report.comparison_page import plot

        return plot(self, kind, ax=ax)

    def to_html(self, path: str | PathLike[str] | None = None) -> str:
        """The report as one page that needs no network. Given a path, it is also written there."""
        from betahat.report.comparison_page import to_html

        return to_html(self, path)


def compare(
    X: Given,
    y: Given = None,
    *,
    formula: str | None = None,
    methods: Given = None,
    task: str | None = None,
    metric: str | None = None,
    drop: Sequence[str] | str = (),
    missing: str | None = None,
    min_level_rows: int | None = None,
    sample_weight: Given = None,
    groups: Given = None,
    train_column: str | None = None,
    test: Given = None,
    time: Given = None,
    cv: Splitting | None = None,
    repeats: int | None = None,
    tune: str = "cv",
    random_state: Seed = 0,
    n_jobs: int | None = None,
) -> Comparison:
    """Fit and tune every method that suits the data, and say which to trust.

    Parameters
    ----------
    X : frame, array, sparse matrix, scan, or Dask frame or array
    y : column name, formula or values
    formula : str, optional
    methods : list of names or estimators, or a dict of them, optional
        By default, those that can run in good time. A method that is named is never left out. An estimator
        may have its own formula, for the same response. Any scikit-learn estimator can enter as a yardstick.
    task : "regression" or "classification", optional
        By default, classification if the response is text, has two values, or is a few whole numbers.
    metric : str, optional
        "squared_error", "absolute_error", "poisson_deviance", "gamma_deviance", "tweedie_deviance",
        "binomial_deviance", or "deviance" for the one that suits the response. For classes, "log_loss",
        "error_rate", "brier" or "auc".
    drop : list of column names
    missing : "fill" or "drop", optional
        What becomes of a row that lacks a predictor. By default a table's is filled, and an array's refused.
    min_level_rows : int, optional
        A factor's levels with fewer rows are pooled. By default 5: fewer on under 200 rows, and more on over
        25,000.
    sample_weight, groups : values or column name, optional
        The rows of a group stay in one fold.
    train_column : str, optional
        Marks the rows to fit. The others give test errors.
    test : table or (X, y), optional
        Rows for test errors, which play no part in the ranking.
    time : column name, values, True or False, optional
        Each fold is predicted from earlier rows only. True takes the rows to be in order, and False shuffles
        them. By default a date column is used, if there is one and the errors are dependent along it.
    cv : int, splitter or list of splits, optional
        By default 10 folds, or 5 that go forward in time or where large factors make fits slow.
    repeats : int, optional
        How often to draw a number of folds. By default up to five times, on small data.
    tune : "cv" or "cv1se"
        For the methods given by name.
    random_state : int
    n_jobs : int, optional

    Examples
    --------
    >>> import betahat as bh
    >>> result = bh.compare(bh.load_example("diabetes"), "progression", methods=["ols", "lasso"])
    >>> result.table["tied"].sort_index().to_dict()
    {'baseline': False, 'lasso': True, 'ols': True}
    """
    if formula is None and isinstance(y, str) and "~" in y and y not in list(getattr(X, "columns", ())):
        formula, y = y, None
    study = Study(
        named=None if methods is None else _named(methods, metric), formula=formula, task=task, metric=metric,
        drop=[drop] if isinstance(drop, str) else list(drop), missing=missing, min_level_rows=min_level_rows,
        time=time, cv=list(cv) if isinstance(cv, Iterator) else cv, repeats=repeats, tune=tune,
        random_state=random_state, n_jobs=n_jobs,
    )  # fmt: skip
    with progress_bar():
        return Comparison(**vars(study.run(X, y, sample_weight, groups, train_column, test)))


def _named(methods: object, metric: str | None) -> lineup.Named:
    """From names, estimators, or a mapping of labels to either."""
    methods = methods.split(",") if isinstance(methods, str) else methods
    methods = [methods] if hasattr(methods, "fit") else methods
    if isinstance(methods, Mapping):
        return lineup.labelled((str(label), _entrant(method, metric)) for label, method in methods.items())
    if not isinstance(methods, Iterable):
        raise InputError(
            f"methods must be a list of names or estimators, or a dict of them, not {methods!r}."
        )
    return lineup.labelled((None, _entrant(method, metric)) for method in methods)


def _entrant(method: object, metric: str | None) -> str | Candidate:
    if isinstance(method, str):
        return method
    if isinstance(method, type) or not all(
        hasattr(method, name) for name in ("fit", "predict", "get_params")
    ):
        raise InputError(
            f"compare takes estimators that predict, or the names of its own, and not {method!r}."
        )
    if isinstance(method, Estimator):
        return candidate_of(method)
    return yardstick(method, needs_probabilities=metric not in (ERROR_RATE.name, AUC.name))
