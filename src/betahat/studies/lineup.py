"""Which methods a comparison runs: those named, or else all that suit the data and end in good time."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import TypeAlias

from betahat.core.errors import InputError, listing
from betahat.core.wording import in_words
from betahat.data.table import Given
from betahat.methods import registry
from betahat.methods.candidate import Candidate
from betahat.sample.routes import Sample
from betahat.sample.rows import Rows

Named: TypeAlias = Mapping[str, str | Candidate]  # by label

MOST_WORK = 1e12  # operations, over all the folds, beyond which one method would keep the user waiting
MANY_ROWS = 10_000
SLOW = "it would take far longer than the rest. Name it in `methods` to run it anyway."


def labelled(methods: Iterable[tuple[str | None, str | Candidate]]) -> Named:
    """Each under the label that it was given, or else its name. The baseline is always added later."""
    named: dict[str, str | Candidate] = {}
    methods = list(methods)
    counts = Counter(_name(method) for given, method in methods if given is None)
    for given, method in methods:
        label = _name(method) if given is None else given
        if given is None and counts[label] > 1 and isinstance(method, Candidate) and method.encoding.formula:
            label = f"{label}({method.encoding.formula})"
        if label in named and method != named[label]:
            raise InputError(f"Two methods are called {label!r}. Pass a dict that gives each a name.")
        if label == "baseline" != _name(method):
            raise InputError("The name 'baseline' is taken by the model with no predictors.")
        if label != "baseline":
            named[label] = method
    return named


def _name(method: str | Candidate) -> str:
    if isinstance(method, str):
        return registry.entries(method)[0].name
    return entry.name if (entry := registry.entry_of(method.method)) else method.method.name


def implied_task(named: Named) -> bool | None:
    """Whether the named methods classify, where they agree."""
    tasks = {registry.classifies(m) if isinstance(m, str) else m.method.classifies for m in named.values()}
    return tasks.pop() if len(tasks := tasks - {None}) == 1 else None


def shared_setting(named: Named, name: str, given: Given, unset: object) -> Given:
    """A parameter of the encoding that all share: the comparison's, or else a candidate's."""
    own = {getattr(m.encoding, name) for m in named.values() if isinstance(m, Candidate)} - {unset, None}
    if len(asked := own | {given} - {None}) > 1:
        raise InputError(
            f"The methods share their rows, so they need one {name}, not {listing(map(repr, asked))}."
        )
    return next(iter(asked), None)


def _size(rows: Rows, n_fits: int) -> registry.Size:
    p, classifies = rows.n_columns, bool(rows.n_classes)
    n = rows.n_rows if rows.in_memory else rows.count_up_to(2 * p + 10)
    is_screened = rows.is_sparse and (classifies or Sample(rows).suits_screening())
    return registry.Size(n, p, max(rows.n_classes - 1, 1), n_fits, rows.row_width, is_screened, classifies)


def wants_fewer_folds(rows: Rows, n_fits: int) -> bool:
    """Where large factors make even the lasso slow, and with so many rows more folds would add little."""
    return (
        rows.has_codes
        and rows.count_up_to(MANY_ROWS) == MANY_ROWS
        and _size(rows, n_fits).lasso > MOST_WORK / 3
    )


def by_default(sample: Sample, n_fits: int) -> tuple[Named, dict[str, str]]:
    """The methods that suit the data, and the reason for each that is left out."""
    task = registry.CLASSES if sample.rows.n_classes else registry.NUMBER
    entries = [entry for entry in registry.REGISTRY if entry.by_default and entry.task == task]
    left_out = {entry.name: reason for entry in entries if (reason := _objection(entry, sample, n_fits))}
    return {entry.name: entry.name for entry in entries if entry.name not in left_out}, left_out


def candidate_for(
    label: str, method: str | Candidate, classify: bool, tune: str, **shared: Given
) -> Candidate:
    """With the comparison's settings. A formula of its own stays, and so does a criterion's own loss."""
    if isinstance(method, str):
        method = Candidate(registry.entry_for(method, classify).method()).changed(tune=tune)
    if method.method.classifies != classify:
        raise InputError(f"{label} has another task than the comparison. All its methods share one.")
    if method.encoding.formula is not None:
        del shared["formula"]
    if not method.method.tunes_by(shared["metric"]):
        del shared["metric"]
    candidate = method.changed(**shared)
    candidate.method.check()
    return candidate


def _objection(entry: registry.Entry, sample: Sample, n_fits: int) -> str:
    rows, size = sample.rows, _size(sample.rows, n_fits)
    n, p = size.n, size.p
    if entry.if_wide and p + 1 >= 0.9 * n:
        return f"with {p:,} columns and {n:,} rows, {entry.if_wide}."
    if entry.needs_rows and not rows.in_memory:
        return "it needs all the rows in memory, and they are being streamed."
    if entry.cost(size) > MOST_WORK:
        sizes = [
            f"{p:,} columns",
            f"{n:,} rows" * rows.in_memory,
            f"{rows.n_classes:,} classes" * (rows.n_classes > 2),
        ]
        return f"with {in_words(list(filter(None, sizes)))}, {SLOW}"
    return f"with {cause}, {SLOW}" if (cause := entry.method().is_slow(sample, n_fits)) else ""
