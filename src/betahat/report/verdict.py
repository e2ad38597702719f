"""A comparison in words for a client: what to use, how good it is, why, the simpler choice, what to check."""

from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from betahat.core.arrays import ratio
from betahat.core.errors import counted
from betahat.core.wording import in_words, number, percent, shortened
from betahat.methods.additive.fit import AdditiveFit
from betahat.methods.additive.inputs import inputs_of
from betahat.methods.fit import Fit
from betahat.methods.inferential import InferenceFit
from betahat.report import shapes
from betahat.report.blocks import capitalised
from betahat.studies.findings import Findings
from betahat.studies.ranking import stated

MOST_REASONS, MOST_NAMED = 3, 5
MOST_CHECK_CHARACTERS = 750  # so that the verdict fits a screen. The tables have every check
LEAST_RISE = 0.005  # of the error: a smaller one is no reason
LEAST_GAIN = 0.03  # of the error: curves that save less, and not beyond doubt, add nothing
LARGEST_MULTIPLE = 1000
CONDITIONS = {
    "groups": "only for the subjects ({}) that are in these rows",
    "time": "only for rows that lie among these in time",
    "duplicates": "only if new rows will repeat these too",
    "outlier": "first see to the wild value of {}, which decides the ranking",
}
DOUBTS = {  # the checks that leave a model's shapes worth telling, as a description of these rows
    "time": "a drift over time could have made that",
    "duplicates": "repeated rows can make chance look like a pattern",
}


def freedom(df: float) -> str:
    return number(round(df, 1), 3) if df >= 10 else f"{round(df, 1) + 0.0:g}"


def _names(names: Sequence[str], most: int = MOST_NAMED) -> str:
    return in_words([shortened(name) for name in names], most)


def _has_signal(findings: Findings) -> bool:
    return not findings.table["tied"]["baseline"]


def excess(amounts: Sequence[float], error: float) -> tuple[str, str]:
    """An amount as a share of an error, and the interval that follows it. A huge share is a multiple."""
    shares = ratio(np.array(amounts, dtype=np.float64), error, np.inf)
    shares[np.array(amounts) == 0] = 0.0
    if abs(shares[0]) >= LARGEST_MULTIPLE:
        return f"over {LARGEST_MULTIPLE:,}x", ""
    value, *ends = (percent(share) if abs(share) < 10 else f"{number(share, 2)}x" for share in shares)
    return value, " to ".join(ends) * bool(error > 0 and (np.abs(shares) < 100 * LARGEST_MULTIPLE).all())


def _gap(findings: Findings, name: str) -> str:
    """How much more error a method has than the best, with the interval."""
    table = findings.table
    gap, interval = excess(table.loc[name, ["gap", "gap_low", "gap_high"]], table["error"].iloc[0])
    return f"{gap} more error" + f" ({interval})" * bool(interval)


def _leaks_in(findings: Findings, name: str) -> str:
    fit, checks = findings.fits[name], findings.checks
    leaked = list(checks["column"][checks["kind"] == "leak"])
    used = fit.used_columns if fit.used_columns is not None else np.ones(len(fit.columns), dtype=bool)
    return _names([column for column in leaked if (fit.schema.encoder.columns_of([column]) & used).any()], 3)


def _use(findings: Findings) -> Iterator[str]:
    table, best, response = findings.table, findings.best, shortened(findings.response)
    errors, metric = table["error"], findings.evidence.metric
    if not _has_signal(findings):
        yield (
            f"Nothing beats the baseline beyond doubt: no method predicts {response} clearly better than "
            f"using no predictors, which has {stated(metric, errors['baseline'])}."
        )
        for rival in table.index.drop("baseline")[:1]:
            yield f"The best method, {shortened(rival)}, has {stated(metric, errors[rival])}."
        cause = "it drifts too much over time" if findings.evidence.time else "there are too few rows"
        yield (
            "That looks far better, but the folds are too few, or disagree too much, to rule out chance."
            if errors[best] < 0.75 * errors["baseline"]
            else f"Either these columns say little about the response, or {cause} to show it."
        )
    elif best == "baseline":
        yield (
            f"The columns do carry information about {response}, but no method turns it into a lower "
            f"{metric.description} than the {number(errors[best])} of using no predictors. Try another "
            "metric."
        )
    else:
        columns, caveat = findings.checks.drop_duplicates("kind").set_index("kind")["column"], ""
        if leaked := _leaks_in(findings, best):
            caveat = f", but only if {leaked} will be known beforehand: it rests on what looks like a leak"
        elif kind := next((kind for kind in findings.evidence.undermining if kind in CONDITIONS), None):
            caveat = f", but {CONDITIONS[kind].format(shortened(columns[kind]))}"
        yield f"Use {shortened(best)} to predict {response}{caveat}."
        if tied := [name for name in table.index[1:] if table["tied"][name]]:
            yield f"These data cannot tell it from {_names(tied)}."
        elif (table["gap_low"].iloc[1:] > 0).all():
            yield "The rest are clearly worse." * (not caveat)
        if errors[best] > 0.98 * errors["baseline"]:
            yield f"By {metric.description} it is hardly better than using no predictors."
        own = table.index.drop([*findings.evidence.yardsticks, "baseline"])
        for name in own[:1] if best in findings.evidence.yardsticks else ():
            yield (
                f"It is a yardstick; the best of betahat's methods, {shortened(name)}, has "
                f"{_gap(findings, name)}."
            )


def figures(findings: Findings) -> dict[str, tuple[str, ...]]:
    """Each row of `performance` as text, under its title, with the most familiar first."""
    known: dict[str, tuple[str, Callable[[float], str]]] = {
        "rmse": ("RMSE", _short),
        "r_squared": ("R-squared", _near_one),
        "accuracy": ("accuracy", percent),
        "auc": ("AUC", "{:.3f}".format),
    }
    known.setdefault(findings.metric, (findings.evidence.metric.description, _short))
    rows = findings.performance.T
    return {
        title: tuple("" if np.isnan(value) else written(value) for value in rows[name])
        for name, (title, written) in known.items()
        if name in rows
    }


def _short(value: float) -> str:
    return number(value, 3)


def _near_one(share: float) -> str:
    return f"{min(share, 0.999) if share < 1 - 1e-12 else share:.{2 + (share > 0.98)}f}"


def _quality(findings: Findings) -> Iterator[str]:
    rows = "held-out folds" if findings.evidence.n_test_rows else "held-out rows"
    start = f"On {'later rows' if findings.evidence.time else rows} its"
    for place, (title, (value, low, high, baseline)) in enumerate(figures(findings).items()):
        interval = f" ({'95% interval ' * (not place)}{low} to {high})" * bool(low)
        against = f", against {baseline}{' with no predictors' * (not place)}" * (
            title not in ("R-squared", "AUC")
        )
        yield f"{'Its' if place else start} {title} is {value}{interval}{against}."
    if np.isfinite(error := findings.table.get("test_error", {}).get(findings.best, np.nan)):
        is_apart = error > 1.5 * findings.table["error"].iloc[0] + 3 * findings.table["std_error"].iloc[0]
        doubt = ", which is far worse, so they differ from the rest" * bool(is_apart)
        yield f"On the test rows it has {stated(findings.evidence.metric, error)}{doubt}."


def _columns_that_matter(findings: Findings) -> Iterator[str]:
    if (refits := findings.refits) is None or len(table := refits.table) < 2:
        return
    clear = table[(table["conf_low"] > 0) & (table["importance"] > LEAST_RISE * refits.error)]
    if len(clear):
        rises = [excess([value], refits.error)[0] for value in clear["importance"][:MOST_REASONS]]
        names = _names(list(clear.index[:MOST_REASONS]))
        each = "each" if len(rises) > 1 else "it"
        model = shortened(refits.model) if refits.model in findings.fits else "a linear model"
        yield (
            f"{names} {'matter' if len(rises) > 1 else 'matters'} most: refitted without {each}, "
            f"{model} has {in_words(rises)} more error."
        )
    else:
        yield "No one column is clearly needed: the others make up for it, or the rows are too few to tell."
    for twins in refits.stand_ins[: 1 if len(clear) else 2]:
        yield (
            f"{_names(twins.columns, 4)} stand in for each other: without them all it has "
            f"{excess([twins.rise], refits.error)[0]} more."
        )


def _reasons(findings: Findings) -> Iterator[str]:
    """Only where a gap is beyond chance, and nothing else that was measured would explain it."""
    fits, tied, best = findings.fits, findings.table["tied"], findings.fits[findings.best]
    rivals = {name: fit for name, fit in fits.items() if name not in (findings.best, "baseline")}
    terms = set(best.schema.encoder.term_names)
    others = {name: set(fit.schema.encoder.term_names) for name, fit in rivals.items()}
    for name in [name for name, own in others.items() if own != terms][:2]:
        added, lacked = (_names(sorted(each), 3) for each in (terms - others[name], others[name] - terms))
        if added and lacked:
            yield f"With {lacked} in place of {added}, {shortened(name)} has {_gap(findings, name)}."
        elif added:
            yield (
                f"Adding {added} {'does not clearly help' if tied[name] else 'helps'}: {shortened(name)}, "
                f"the model without, has {_gap(findings, name)}."
            )
        else:
            yield (
                f"Adding {lacked} does not help: {shortened(name)}, the larger model, has "
                f"{_gap(findings, name)}."
            )
    # A gap that a leak, a subject, a copy or a wild row may have caused says nothing about the methods.
    if findings.best in findings.evidence.yardsticks:
        return
    if findings.evidence.undermining:
        yield from _doubtful_shapes(findings)
        return
    linear = [name for name in _alike(findings)[1:] if fits[name].used_columns is not None]
    losers = [name for name in linear if _loses(findings, name)]
    if best.used_columns is not None:
        for name in [name for name in linear if fits[name].link == "identity"][: best.link == "log"]:
            if name in losers:
                yield (
                    "The log link helps, by which effects multiply: the best linear model in which they add, "
                    f"{shortened(name)}, has {_gap(findings, name)}."
                )
        losers = [name for name in losers if _family(fits[name]) == _family(best)]
        # The unpenalised fit has the least training loss of any linear one, so it can lose only by
        # overfitting.
        for name in [name for name in losers if isinstance(fits[name], InferenceFit)][:1]:
            yield f"Left unrestrained, {shortened(name)} overfits, and has {_gap(findings, name)}."
    straight, additive = _straight_and_additive(findings)
    if straight:
        yield from _straightness(findings, straight, additive)


def _alike(findings: Findings) -> list[str]:
    """The best method, and then the others that have its columns."""
    fits, best = findings.fits, findings.best
    others = [name for name in fits if name not in (best, "baseline")]
    return [best, *(name for name in others if fits[name].columns == fits[best].columns)]


def _straight_and_additive(findings: Findings) -> tuple[str, str]:
    """The best of each kind among those. A name is empty if there is none."""
    fits, names = findings.fits, _alike(findings)
    return (
        next((name for name in names if fits[name].used_columns is not None), ""),
        next((name for name in names if isinstance(fits[name], AdditiveFit)), ""),
    )


def _loses(findings: Findings, name: str) -> bool:
    return bool(not findings.table["tied"][name] and findings.table["gap_low"][name] > 0)


def _lines_suffice(findings: Findings, straight: str, additive: str) -> bool:
    errors = findings.table["error"]
    return not _loses(findings, straight) and bool(errors[straight] < (1 + LEAST_GAIN) * errors[additive])


def _sought_pairs(fit: AdditiveFit) -> bool:
    """By default it looks for none if the formula names some."""
    most = getattr(fit.method, "interactions", 0)
    return not inputs_of(fit.schema.encoder)[1] if isinstance(most, str) else bool(most)


def _shapes(name: str, fit: AdditiveFit) -> str:
    link = "effects multiply (a log link), and on that scale " * (fit.link == "log")
    return f"{shortened(name)} finds that {link}{found}" if (found := "; ".join(shapes.clauses(fit))) else ""


def _doubtful_shapes(findings: Findings) -> Iterator[str]:
    """What a winning additive model found. It is not offered as the reason that it won."""
    kinds, fit = findings.evidence.undermining, findings.fits[findings.best]
    straight, additive = _straight_and_additive(findings)
    if not isinstance(fit, AdditiveFit) or not set(kinds) <= set(DOUBTS):
        return
    if not (straight and _lines_suffice(findings, straight, additive)) and (found := _shapes(additive, fit)):
        yield f"In these rows {found}. But {', and '.join(DOUBTS[kind] for kind in DOUBTS if kind in kinds)}."


def _straightness(findings: Findings, straight: str, additive: str) -> Iterator[str]:
    """What the best linear method misses, going by the best additive model if there is one."""
    table, name = findings.table, shortened(straight)
    loses = _loses(findings, straight)
    fit = findings.fits[additive] if additive else None
    is_better = (
        bool(additive) and table["tied"][additive] and table["error"][additive] < table["error"][straight]
    )
    if not isinstance(fit, AdditiveFit) or (loses and not is_better):
        if loses:
            yield f"Straight lines miss something: the best of them, {name}, has {_gap(findings, straight)}."
        return
    if _lines_suffice(findings, straight, additive):
        tried = "Curves and pairs" if _sought_pairs(fit) else "Curves"
        lead = f": the lead of {shortened(additive)} over {name} could be chance" * (
            additive == findings.best
        )
        yield f"{tried} add nothing that these data can show{lead}."
        return
    if found := _shapes(additive, fit):
        doubt = "miss something" if loses else "may miss something, though it could be chance"
        yield f"Straight lines {doubt}: the best of them, {name}, has {_gap(findings, straight)}."
        yield f"{found}."
    else:
        link = ", in which effects multiply (a log link)," * (fit.link == "log")
        yield (
            f"The best straight-line model, {name}, has {_gap(findings, straight)}, though "
            f"{shortened(additive)}{link} finds no clear bend or pair."
        )


def _family(fit: Fit) -> tuple[str, str]:
    return getattr(fit, "family", "gaussian"), fit.link


def _simpler(findings: Findings) -> Iterator[str]:
    table, name = findings.table, findings.simplest
    straight, additive = _straight_and_additive(findings)
    if name == findings.best == additive and straight and _lines_suffice(findings, straight, additive):
        name = straight  # which is the simpler to explain, whatever its degrees of freedom
    elif name == findings.best:
        df = np.nan_to_num(table["df"][name], nan=np.inf)
        simpler = table.index[table["df"].round(6) < df - 0.5].drop("baseline", errors="ignore")
        if straight == name:  # curves that predict worse are no simpler choice, whatever their number
            simpler = simpler.drop(additive, errors="ignore")
        if np.isfinite(df):
            yield (
                f"{shortened(name)} has {_size(findings, name)}, and no simpler method comes within 1% of "
                "its error."
            )
        if not len(simpler):
            return
        name = simpler[0]
        yield "The nearest is"
    is_linear = findings.best == additive and findings.fits[name].used_columns is not None
    kind = "a linear model " * is_linear
    yield f"{shortened(name)}, {kind}with {_size(findings, name)}, which has {_gap(findings, name)}."
    if leaked := _leaks_in(findings, name):
        yield f"That too rests on {leaked}."


def _size(findings: Findings, name: str) -> str:
    fit, df = findings.fits[name], freedom(findings.table["df"][name])
    size, encoder = f"{df} degree{'s' * (df != '1')} of freedom", fit.schema.encoder
    if fit.used_columns is None or name != findings.simplest:
        return size
    terms = [encoder.term_names[term] for term in np.unique(encoder.term_of_column[fit.used_columns])]
    return size + f" ({_names(terms, 8)})" * (0 < len(terms) < len(encoder.terms) and len(terms) <= 8)


def _cautions(findings: Findings) -> Iterator[str]:
    checks = findings.checks
    if checks.empty:
        reasons = {
            "leaks": "The rows are too few to look for leaks.",
            "time": "Time was not checked, since you chose the folds.",
        }
        yield " ".join(["No check found anything.", *(reasons[kind] for kind in findings.evidence.unchecked)])
    firsts = checks.drop_duplicates("kind")
    told = firsts[(firsts["message"].map(len).cumsum() <= MOST_CHECK_CHARACTERS) | (firsts.index == 0)]
    yield from told["message"]
    rest = checks.drop(told.index)["kind"]
    more = [f"See also {counted(len(rest), 'more check')} ({', '.join(rest.unique())})."] * bool(len(rest))
    if closing := [*more, *_repairs(findings.filled, findings.pooled)]:
        yield " ".join(closing)


def _repairs(filled: Mapping[str, int], pooled: Mapping[str, Sequence[object]]) -> Iterator[str]:
    """What was done to the table so that every row could be used."""
    if filled:
        columns = _names(sorted(filled, key=lambda name: -filled[name]), 4)
        total = sum(filled.values())
        yield f"{counted(total, 'missing value')} {'was' if total == 1 else 'were'} filled, in {columns}."
    if pooled:
        yield f"Rare levels of {_names(list(pooled), 4)} were pooled."


def heading(findings: Findings) -> str:
    """What was compared, and how."""
    evidence, classes, fit = findings.evidence, findings.baseline.schema.class_names, findings.baseline
    kind = (
        f" ({len(classes)} classes)"
        if len(classes) > 2
        else f" ({' against '.join(classes[::-1])})" * bool(classes)
    )
    dropped = f" ({fit.n_dropped:,} more dropped for missing values)" if fit.n_dropped else ""
    repeats = f", repeated {evidence.repeats} times" if evidence.repeats > 1 else ""
    forward = f", going forward in {shortened(evidence.time)}" if evidence.time else ""
    tested = f" Tested on {counted(evidence.n_test_rows, 'more row')}." if evidence.n_test_rows else ""
    n_columns = max(len(each.columns) for each in findings.fits.values())
    return (
        f"{capitalised(findings.task)} of {findings.response}{kind} on {counted(n_columns, 'column')} and "
        f"{counted(fit.n_rows, 'row')}{dropped}. Ranked by {evidence.metric.description} in nested "
        f"{evidence.n_folds}-fold cross-validation{repeats}{forward}.{tested}"
    )


def conclusion(findings: Findings) -> list[str]:
    """A paragraph for each question, and one for each further check."""
    parts = {"": [*_use(findings)]}
    if _has_signal(findings) and findings.best != "baseline":
        parts["How good: "] = [*_quality(findings)]
        parts["Why: "] = [*_columns_that_matter(findings), *_reasons(findings)]
        parts["Simpler choice: "] = [*_simpler(findings)]
    first, *others = _cautions(findings)
    parts["Check first: "] = [first]
    return [
        label + " ".join(filter(None, sentences)) for label, sentences in parts.items() if sentences
    ] + others
