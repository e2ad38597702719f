"""Which methods a comparison runs: those named, or else all that suit the data and end in good time."""

from collections.abc import Iterable, Mapping
from typing import Any

from sklearn.base import clone

from betahat.core.errors import InputError, listing
from betahat.core.wording import in_words
from betahat.methods import registry as catalogue
from betahat.methods.base import Estimator
from betahat.methods.baseline import Mean, Prior
from betahat.methods.regression.subsets import BestSubset
from betahat.sample.routes import Sample

# Arithmetic, over all the folds, beyond which one method would keep the user waiting for the rest.
SUBSET_SEARCH = 1.5e10
NEIGHBOUR_SEARCH = 4e10
FACTORISATIONS = 1e12
_UNPENALIZED = ("ols", "logistic", "indicator", "lda", "qda")


def named_methods(methods: Any) -> dict[str, Any] | None:
    """From names, estimators, or a mapping of labels to either."""
    if methods is None:
        return None
    methods = (
        methods.split(",")
        if isinstance(methods, str)
        else [methods]
        if isinstance(methods, Estimator)
        else methods
    )
    if not isinstance(methods, Iterable):
        raise InputError(
            f"methods must be a list of names or estimators, or a dict of them, not {methods!r}."
        )
    pairs = (
        list(methods.items())
        if isinstance(methods, Mapping)
        else [(_label(method), method) for method in methods]
    )
    named: dict[str, Any] = {}
    for label, method in pairs:
        if label in named and method != named[label]:
            raise InputError(f"Two methods are called {label!r}. Pass a dict that gives each a name.")
        if label == "baseline" != method:
            raise InputError("The name 'baseline' is taken by the model with no predictors.")
        if label != "baseline":
            _label(method)
            named[str(label)] = method
    return named


def _label(method: Any) -> str:
    if isinstance(method, str):
        return method if method == "baseline" else catalogue.canonical(method)
    for name, entry in catalogue.CATALOGUE.items():
        if isinstance(method, Estimator) and type(method).__name__ in (entry.regressor, entry.classifier):
            return name
    if isinstance(method, Estimator) and hasattr(method, "predict"):
        return type(method).__name__
    raise InputError(f"compare takes betahat's own predictors, or their names, and not {method!r}.")


def implied_task(named: Mapping[str, Any] | None) -> bool | None:
    """Whether the named methods classify, where they agree."""
    tasks = {
        catalogue.task_of(m) if isinstance(m, str) else m._classifies for m in (named or {}).values()
    } - {None}
    return tasks.pop() if len(tasks) == 1 else None


def shared_setting(named: Mapping[str, Any] | None, name: str, given: Any, unset: Any) -> Any:
    """A parameter of the encoding, which all the methods share: the comparison's, or else an estimator's."""
    own = {getattr(method, name, unset) for method in (named or {}).values()} - {unset, None}
    if len(asked := own | {given} - {None}) > 1:
        raise InputError(
            f"The methods share one encoding, so {name} cannot be both {listing(map(repr, asked))}."
        )
    return next(iter(asked), None)


def line_up(
    named: Mapping[str, Any] | None,
    sample: Sample,
    n_fits: int,
    by_name: Mapping[str, Any],
    shared: Mapping[str, Any],
) -> tuple[dict[str, Any], dict[str, str]]:
    """The models, and the reason for each that is left out. `shared` parameters apply to all of them."""
    classify = bool(sample.rows.n_classes)
    left_out: dict[str, str] = {}
    if named is None:
        names = catalogue.default_names(classify)
        left_out = {name: reason for name in names if (reason := _objection(name, sample, n_fits))}
        named = {name: name for name in names if name not in left_out}
    models = {}
    for label, method in {**named, "baseline": Prior() if classify else Mean()}.items():
        model = catalogue.class_of(method, classify)() if isinstance(method, str) else clone(method)
        if model._classifies != classify or model.formula not in (None, shared["formula"]):
            raise InputError(
                f"{label} has another task or formula than the comparison. All its methods share one."
            )
        settings = {**(by_name if isinstance(method, str) else {}), **shared}
        known = model.get_params(deep=False)
        if "tune" in known and not model._tunes_by(settings["metric"]):  # it is then only ranked by that
            settings["metric"] = model.metric
        models[label] = model.set_params(**{key: value for key, value in settings.items() if key in known})
        model._wanted()  # which checks its parameters
    return models, left_out


def _objection(name: str, sample: Sample, n_fits: int) -> str:
    rows, p = sample.rows, sample.rows.n_columns
    n = rows.n_rows if rows.in_memory else rows.count_up_to(2 * p + 10)
    slow = "it would take far longer than the rest. Name it in `methods` to run it anyway."
    if name in (*_UNPENALIZED, "best_subset") and p + 1 >= 0.9 * n:
        cause = "it cannot be searched" if name == "best_subset" else "it has no unique fit"
        return f"with {p:,} columns and {n:,} rows, {cause}."
    if name in ("knn", "penalized_logistic") and not rows.in_memory:
        return "it needs all the rows in memory, and they are being streamed."
    size, classes = min(n, p), max(rows.n_classes - 1, 1)
    scores = n_fits * n * max(classes - 9, 0)  # a few classes cost no more than the search or fit itself
    work = {
        "elastic_net": 30.0 * size**3 * n_fits,
        "logistic": 10.0 * 11 * (p * classes + 60 * (classes - 1)) ** 2 * (min(n, 5000) + p * classes),
        "penalized_logistic": 2000.0 * (p + 30) * scores,
        "knn": 6e4 * scores,
        "qda": 10.0 * 11 * classes * size**3,
        "rda": 50.0 * classes * size**3 * n_fits + 4e4 * scores,
    }
    if work.get(name, 0) > FACTORISATIONS or (name == "knn" and n**2 * (p + 30.0) > NEIGHBOUR_SEARCH):
        sizes = [
            f"{p:,} columns",
            f"{n:,} rows" * rows.in_memory,
            f"{rows.n_classes:,} classes" * (classes > 1),
        ]
        return f"with {in_words(list(filter(None, sizes)))}, {slow}"
    if name == "best_subset":
        probe, n_terms = BestSubset(budget=SUBSET_SEARCH / n_fits), len(rows.layout.term_names)
        if n_terms > 100 or probe._path(sample.whole, probe._grid(sample.whole)).shortfall:
            return f"with {n_terms:,} terms, {slow}"
    return ""
