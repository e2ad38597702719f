"""Which methods a comparison runs: those named, or else all that suit the data and end in good time."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from betahat.core.errors import InputError, counted, listing
from betahat.core.wording import in_words
from betahat.data.dataset import Dataset
from betahat.data.encoding.schema import Schema
from betahat.data.table import Given
from betahat.families.gaussian import Gaussian
from betahat.families.named import Support
from betahat.methods import registry
from betahat.methods.additive.method import AdditiveMethod
from betahat.methods.candidate import Candidate
from betahat.methods.glm.base import FamilyMethod
from betahat.sample.routes import Sample
from betahat.sample.rows import Block, Rows

Named: TypeAlias = Mapping[str, str | Candidate]  # by label

MOST_WORK = 1e12  # operations, over all the folds, beyond which one method would keep the user waiting
MANY_ROWS = 10_000
ROWS_FOR_NO_PENALTY = 40  # to a column
MOST_SHAPE_WORK = 1e8  # rows x columns^2, up to which a second family is tried
LOGARITHM = re.compile(r"\blog(1p)?\(")
NO_OFFSET = "it has no linear predictor to add the offset to."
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


def by_default(sample: Sample, few: Rows, n_fits: int, schema: Schema) -> tuple[Named, dict[str, str]]:
    """The methods that suit the data, and the reason for each that is left out. `few` is an excerpt."""
    rows = sample.rows
    task = registry.CLASSES if rows.n_classes else registry.NUMBER
    may_suit = task == registry.NUMBER and Support.of(few).least >= 0  # which spares most streams a pass
    families = Support.of(rows).suitable(rows.has_offsets) if may_suit else []
    entries = [
        e for e in registry.REGISTRY if e.by_default and e.task == task and (families or not e.has_family)
    ]
    is_logged = bool(rows.has_offsets and families) and (
        any(LOGARITHM.search(each.text) for each in schema.offsets) or _offsets_multiply(few.whole)
    )
    left_out = {
        entry.name: reason
        for entry in entries
        if (
            reason := (rows.has_offsets and _against_offset(entry, is_logged))
            or _objection(entry, sample, n_fits)
        )
    }
    named: dict[str, str | Candidate] = {e.name: e.name for e in entries if e.name not in left_out}
    if "additive" in named and rows.has_offsets and not rows.n_classes and not is_logged:
        named["additive"] = Candidate.of(registry.entry_for("additive", False).method, family=Gaussian.name)
    if "glm" in named and (size := _size(rows, n_fits)).n * size.width**2 < MOST_SHAPE_WORK:
        for family in families[1:]:
            named[f"glm({family})"] = Candidate.of(registry.entry_for("glm", False).method, family=family)
    return named, left_out


def _offsets_multiply(rows: Block) -> bool:
    """Whether the response is nearer to a multiple of e^offset than to the offset plus a constant."""
    assert rows.offsets is not None
    y, shares = rows.y[:, 0], rows.row_weights / rows.row_weights.sum()
    rates, net = np.exp(rows.offsets - rows.offsets.max()), y - rows.offsets
    multiplied, added = y - rates * (shares @ y) / (shares @ rates), net - shares @ net
    return bool(shares @ multiplied**2 <= shares @ added**2)


def _against_offset(entry: registry.Entry, is_logged: bool) -> str:
    if not entry.method.takes_offset:
        return NO_OFFSET
    if issubclass(entry.method, AdditiveMethod):
        return ""
    scale = "the logarithm of the mean" if is_logged else "the mean itself"
    return f"the offset seems to add to {scale}. Name the methods to change that." * (
        entry.task == registry.NUMBER and entry.has_family != is_logged
    )


def suited(candidates: Mapping[str, Candidate], datasets: Mapping[str, Dataset]) -> dict[str, Candidate]:
    """With each family settled. Those that share an offset must add it on one scale, as the baseline will."""
    found, links = {}, {}
    for label, candidate in candidates.items():
        rows = datasets[label].rows
        try:
            found[label] = replace(candidate, method=(method := candidate.method.suited_to(rows)))
        except InputError as error:
            raise type(error)(f"{label} cannot run. {error}") from error
        if rows.has_offsets and not method.takes_offset:
            raise InputError(f"{label} cannot run: {NO_OFFSET}")
        if rows.has_offsets and datasets[label] is datasets["baseline"] and label != "baseline":
            family = method.distribution if isinstance(method, FamilyMethod) else Gaussian()
            links[family.link_name] = label, family
    if len(links) > 1:
        raise InputError(
            f"{in_words([label for label, _ in links.values()])} would add the offset on different scales, "
            "since their links differ. Give each its own formula."
        )
    for link, (_, family) in links.items():
        name = "poisson" if link == "log" and family.name != Gaussian.name else family.name
        found["baseline"] = found["baseline"].changed(family=name, link=link)
    return found


def candidate_for(
    label: str, method: str | Candidate, classify: bool, tune: str, **shared: Given
) -> Candidate:
    """With the comparison's settings. A formula of its own stays, and so does a criterion's own loss."""
    if isinstance(method, str):
        entry = registry.entry_for(method, classify)
        method = Candidate(entry.method()).changed(tune=tune, **entry.presets)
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
    if entry.has_family and entry.needs_rows and n > ROWS_FOR_NO_PENALTY * p:
        return f"with {n:,} rows for {counted(p, 'column')}, a penalty would change glm little."
    if entry.cost(size) > MOST_WORK:
        sizes = [
            f"{p:,} columns",
            f"{n:,} rows" * rows.in_memory,
            f"{rows.n_classes:,} classes" * (rows.n_classes > 2),
        ]
        return f"with {in_words(list(filter(None, sizes)))}, {SLOW}"
    return f"with {cause}, {SLOW}" if (cause := entry.method().is_slow(sample, n_fits)) else ""
