"""From whatever the user passed to `fit`, to rows and the schema that will encode new ones."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral

import numpy as np
import pandas as pd
from scipy import sparse

from betahat.core.arrays import Indices, Mask, Vector
from betahat.core.errors import InputError, Unforeseen, check_choice, counted, listing, option, unknown, warn
from betahat.core.threads import parallel_map
from betahat.data.encoding.absorbed import Coder
from betahat.data.encoding.encoder import positional
from betahat.data.encoding.filling import by_count
from betahat.data.encoding.schema import Dropped, Schema, Selection
from betahat.data.encoding.survey import Survey, survey
from betahat.data.formula.terms import Factor, Formula, parse_formula
from betahat.data.formula.transforms import FACTOR_MAKERS
from betahat.data.limits import MOST_CLASSES
from betahat.data.pairing import check_rows
from betahat.data.roles import (
    check_text,
    looks_like_classes,
    looks_like_counts,
    response_is_classes,
    without_unusable,
)
from betahat.data.sources.arrays import array_rows, response_columns, to_matrix
from betahat.data.sources.base import Source
from betahat.data.sources.frames import FrameSource
from betahat.data.sources.memory import gathered
from betahat.data.sources.responses import (
    check_same_response,
    column_for,
    group_columns,
    named_responses,
    response_keys,
)
from betahat.data.sources.scans import is_scan
from betahat.data.sources.source import source_of
from betahat.data.table import (
    RESPONSE,
    TIME,
    WEIGHTS,
    Given,
    Table,
    check_length,
    is_text,
    level_name,
    shown,
    to_column,
)
from betahat.data.times import Clock
from betahat.sample.rows import MemoryRows, Result, Rows


@dataclass(frozen=True)
class Specification:
    """What the caller needs of the data."""

    formula: str | None = None
    classify: bool | None = False  # None to tell from the response
    intercept: bool = True
    several_responses: bool = False
    has_response: bool = True
    is_task_given: bool = False  # by the user, and not by the choice of method
    drop: Sequence[str] = ()  # columns that are no predictors
    drop_identifiers: bool = False
    missing: str | None = None  # as the user asked
    usually: str = "fill"  # otherwise, given a formula or the response's name
    fills_any_table: bool = False  # even one whose response is passed as values
    min_level_rows: int | None = 1  # None to suit the number of rows
    complete: tuple[str, ...] = ()  # further columns that a row must have, unless gaps are filled
    time: Given = None  # a column's name, or values
    is_binomial: bool = False  # whether two classes, or two counts, are to become a share of successes
    may_offset: bool = True
    adds_margins: bool = False  # whether each variable of a product becomes a term too
    may_absorb: bool = False
    may_cross_groups: bool = False  # whether groups are only clusters, and so can go two ways

    def __post_init__(self) -> None:
        if self.missing is not None:
            check_choice("missing", self.missing, ("fill", "drop"))
        least = self.min_level_rows
        if least is not None and (not isinstance(least, Integral) or isinstance(least, bool) or least < 0):
            raise InputError(f"min_level_rows must be a whole number of rows, not {least!r}.")


@dataclass(frozen=True, eq=False)
class Dataset:
    rows: Rows
    schema: Schema
    kept: Mask | None  # which of the given rows are in use, where some are not
    source: Source | None = None
    may_lose_most: bool = True
    survey: Survey | None = None  # of a table
    absorbed: Indices | None = None  # factors x rows, with the levels of all the factors numbered in one run

    @property
    def dropped(self) -> Dropped:
        """Incomplete rows. A stream knows only once it has been read."""
        return self.source.dropped if self.source else Dropped()

    @property
    def final_schema(self) -> Schema:
        """With the means that a stream gave only as it was read."""
        if self.source is None or self.source.means is None:
            return self.schema
        return replace(self.schema, encoder=replace(self.schema.encoder, means=self.source.means))

    def check_losses(self) -> None:
        """A fit to the few complete rows is not what anyone expects without asking for it."""
        lost = self.dropped.n_rows - self.dropped.n_unusable
        if lost and not self.may_lose_most and lost > self.rows.n_rows:
            raise InputError(
                f"{lost:,} of {lost + self.rows.n_rows:,} rows have missing values, which is over half: "
                f"{by_count(self.dropped.by_column)}. Leave out those columns; or pass "
                f"{option('missing', 'drop', 'incomplete')} "
                f"to fit the complete rows, or {option('missing', 'fill', 'incomplete')} to fill the gaps, "
                f"which biases tests."
            )

    def warn_of_dropped_rows(self) -> None:
        if self.dropped.n_rows:
            warn(
                f"Dropped {counted(self.dropped.n_rows, 'row')} with missing values; {self.rows.n_rows:,} "
                f"remain. Missing: {by_count(self.dropped.by_column)}."
            )


def with_dataset(
    X: Given,
    y: Given,
    weights: Given,
    groups: Given,
    specification: Specification,
    work: Callable[[Dataset], Result],
) -> Result:
    """Files are first taken to go on as they begin, which saves a pass. If not, the work starts again."""
    if is_scan(X):
        with suppress(Unforeseen):
            return work(prepare(X, y, weights, groups, specification, is_hopeful=True))
    return work(prepare(X, y, weights, groups, specification))


def prepare(
    X: Given, y: Given, weights: Given, groups: Given, specification: Specification, is_hopeful: bool = False
) -> Dataset:
    """`y`, `weights` and `groups` are values, or names of columns where X is a table."""
    if y is None and specification.formula is None and specification.has_response:
        raise InputError(
            "This estimator requires y to be passed, but the target y is None. "
            "Give the response, the name of its column, or a formula."
        )
    check_rows(X=X, y=y, sample_weight=weights, groups=groups, time=specification.time)
    if source := source_of(X, is_hopeful):
        dataset = _from_table(source, y, weights, groups, specification)
    else:
        dataset = _from_array(X, y, weights, groups, specification)
    if dataset.schema.offsets and len(dataset.schema.classes) > 2:
        raise InputError("An offset adds to the log odds of two classes, and the response has more.")
    if dataset.schema.classes:
        _check_classes(dataset.schema, explicit=specification.classify is True)
        if not specification.is_task_given:
            _check_not_counts(dataset)
    return dataset


def _from_array(X: Given, y: Given, weights: Given, groups: Given, specification: Specification) -> Dataset:
    names_columns = specification.formula is not None or specification.drop or specification.complete
    first = groups[0] if isinstance(groups, list) and len(groups) == 2 != np.shape(X)[0] else groups
    if names_columns or any(isinstance(name, str) for name in (y, weights, first, specification.time)):
        hint = " Open a file with betahat.scan(path)." if isinstance(X, str) else ""
        raise InputError(
            f"Formulas and column names need a table with named columns, not {type(X).__name__}.{hint}"
        )
    if specification.missing == "fill" and not sparse.issparse(X := to_matrix(X)):
        frame = pd.DataFrame(X, columns=positional(X.shape[1]).names, copy=False)
        y, weights, groups, time = (
            v.reset_index(drop=True) if isinstance(v, pd.Series) else v
            for v in (y, weights, groups, specification.time)
        )
        return _from_table(
            FrameSource(frame, by_name=False), y, weights, groups, replace(specification, time=time)
        )
    responses = {} if y is None else response_columns(y, specification.several_responses)
    if (classify := specification.classify) is None:
        classify = looks_like_classes(to_column(next(iter(responses.values())), RESPONSE))
    rows, schema, kept = array_rows(X, responses, weights, groups, classify, specification.is_binomial)
    if specification.time is not None:
        column = to_column(specification.time, TIME)
        check_length(TIME, column.shape, rows.n_rows if kept is None else len(kept))
        times = Clock.of(TIME, column)(Table({TIME: column}, pd.RangeIndex(len(column))))
        rows.everything = replace(rows.everything, times=times if kept is None else times[kept])
    return Dataset(rows, schema, kept)


def _from_table(
    source: Source, y: Given, weights: Given, groups: Given, specification: Specification
) -> Dataset:
    for name in specification.drop:
        if name not in source.columns:
            raise unknown("column", name, source.columns)
    weights, groups = column_for(source, WEIGHTS, weights), group_columns(source, groups)
    named = named_responses(y, source)
    excluded, clock = {*specification.drop, weights, *groups, *named}, None
    if time := column_for(source, TIME, specification.time):
        clock = source.first([time], lambda table: Clock.of(time, table.columns[time]))
        # As a factor, it would have only new levels in every fold.
        excluded |= {time} if is_text(source.head([time]).columns[time]) else set()
    available = [name for name in source.columns if name not in excluded]
    if specification.formula is None:
        formula = Formula((), tuple((Factor(name),) for name in available))
    elif isinstance(specification.formula, str):
        formula = parse_formula(specification.formula, tuple(available))
    else:
        raise InputError(
            f"The formula must be text, not {specification.formula!r}. Pass other parameters by name."
        )

    has_response = formula.responses and all(n in source.columns for f in formula.responses for n in f.inputs)
    if y is not None and not has_response:
        if expressions := [response.text for response in formula.responses if not response.is_column]:
            raise InputError(
                f"The table lacks what the response {expressions[0]} is made from, and y may or may not have "
                "been transformed. Put the column in the table, or pass y with the formula '~ ...'."
            )
        keys = response_keys(y, source, specification.several_responses)
        formula = replace(formula, responses=tuple(map(Factor, keys)))
    elif y is not None:
        check_same_response(source, [name for r in formula.responses for name in r.inputs], y)
    if not formula.responses and specification.has_response:
        raise InputError(
            f"The formula {specification.formula!r} has no response. Write it as 'y ~ ...', or pass y."
        )
    if len(formula.responses) > 1 and not specification.several_responses:
        raise InputError(
            "This method takes one response. Only OLS takes several, and the binomial family of GLM takes "
            "cbind(successes, failures)."
        )
    if formula.offsets and not specification.may_offset:
        raise InputError(
            f"This method has no linear predictor to add {formula.offsets[0].text} to. Take it out, or make "
            "it an ordinary term."
        )
    if any((response,) in formula.terms for response in formula.responses):
        raise InputError("The response is also among the predictors. Take it off the right of the formula.")
    _check_panel(formula, groups, specification)
    if specification.adds_margins:
        alone = ((factor,) for factor in formula.predictors)
        formula = replace(formula, terms=tuple(dict.fromkeys([*alone, *formula.terms])))
    intercept = formula.intercept and specification.intercept
    formula = replace(formula, intercept=intercept, omits_intercept=not formula.intercept)
    if formula.absorbed:  # their effects hold a constant, so other factors are coded as if beside one
        formula = replace(formula, intercept=True, omits_intercept=False)
    is_named = specification.formula is not None or bool(named)
    if is_named or (specification.fills_any_table and source.by_name):
        missing = specification.missing or specification.usually
    else:
        missing = "fill" if specification.missing == "fill" else "refuse"
    beside_formula = tuple(filter(None, [weights, *groups, *formula.absorbed_inputs, *formula.offset_inputs]))
    names = tuple(dict.fromkeys([*formula.inputs, *beside_formula]))
    if (is_panel := bool(formula.absorbed or groups[1:])) and not isinstance(source, FrameSource):
        source = gathered(source, names)
    elif is_panel and isinstance(frames := source, FrameSource):  # coding text is slow, so threads share it
        parallel_map(lambda name: frames.head([name]), list(dict.fromkeys(beside_formula)), len(frames.frame))
    if source.by_name and not source.is_from_files:
        for notice in source.first(names, partial(check_text, exempt=_labels(formula, groups))):
            warn(notice)
    if source.by_name and (is_named or specification.drop_identifiers):
        written = specification.formula or ""
        formula = without_unusable(formula, source, names, written, specification.drop_identifiers)

    essential = (*(name for response in formula.responses for name in response.inputs), *beside_formula)
    complete = () if missing == "fill" else specification.complete
    names = tuple(dict.fromkeys([*formula.inputs, *beside_formula, *complete]))
    optional = (time,) if time and time not in names else ()
    outcomes = formula.responses if specification.is_binomial and formula.responses[1:] else ()
    selection = Selection(names + optional, weights, missing, essential, optional, outcomes)
    if (classify := specification.classify) is None:
        classify = response_is_classes(
            source, selection, formula.responses[0], may_be_several=not formula.offsets
        )
    surveyed = groups[0] if groups and not is_panel else None
    found = survey(
        source,
        selection,
        formula,
        surveyed,
        classify,
        specification.min_level_rows,
        specification.is_binomial,
    )
    rows = source.rows(found := replace(found, times=clock) if clock else found)
    dataset = Dataset(rows, found.schema, source.kept, source, specification.missing == "drop", found)
    dataset.check_losses()
    return _with_codes(dataset, formula, groups) if is_panel else dataset


def _check_panel(formula: Formula, groups: list[str], specification: Specification) -> None:
    if formula.absorbed and not specification.may_absorb:
        raise InputError(
            "Only a plain fit of OLS, or of GLM with the Poisson family, absorbs the factors after a bar. "
            "Use OLS(...).fit or GLM(...).fit, or write each factor as a term, C(name)."
        )
    if formula.absorbed and len(formula.responses) > 1:
        raise InputError("With absorbed factors, a fit takes one response. Fit each alone.")
    if {name for response in formula.responses for name in response.inputs} & {*formula.absorbed_inputs}:
        raise InputError("The response is also among the absorbed factors. Take it from after the bar.")
    if len(groups) > 2:
        raise InputError(f"Errors are clustered in one or two ways, and these are more: {listing(groups)}.")
    if len(groups) > 1 and not specification.may_cross_groups:
        raise InputError(
            f"Folds can keep the groups of only one column together, so give {option('groups')} one of "
            f"{listing(groups)}. Two are for the clustered errors of OLS, Logistic and GLM."
        )


def _with_codes(dataset: Dataset, formula: Formula, groups: list[str]) -> Dataset:
    """With the absorbed factors and the groups, which are coded from whole columns and not by the survey."""
    source, rows, schema = dataset.source, dataset.rows, dataset.schema
    assert source is not None
    assert isinstance(rows, MemoryRows)
    table = source.head(list(dict.fromkeys([*formula.absorbed_inputs, *groups])))
    coder = Coder(table if dataset.kept is None else table.take(dataset.kept), schema.reading)
    block, n_groups, ways = rows.everything, 0, ()
    if groups:
        combinations, codes = coder.crossed([Factor(name) for name in groups])
        block, n_groups = replace(block, groups=codes), combinations.shape[1]
        ways = tuple(combinations) if groups[1:] else ()
    absorbed = None
    if formula.absorbed:
        factors, absorbed = coder.absorbed(formula.absorbed)
        schema = replace(schema, encoder=replace(schema.encoder, intercept=False), absorbed=factors)
    rows = MemoryRows(schema.encoder, block, rows.n_classes, n_groups)
    rows.ways = ways
    return replace(dataset, rows=rows, schema=schema, absorbed=absorbed)


def _labels(formula: Formula, groups: list[str]) -> set[str | None]:
    """The columns known to be labels: groups, absorbed ones, and those made factors by an expression."""
    made = (f for f in formula.predictors if not f.is_column and f.text.partition("(")[0] in FACTOR_MAKERS)
    return {*groups, *formula.absorbed_inputs, *(name for factor in made for name in factor.inputs)}


def _check_classes(schema: Schema, explicit: bool) -> None:
    classes, name = schema.classes, shown(schema.responses[0].text)
    fractions = [level for level in classes if isinstance(level, float) and not level.is_integer()]
    if fractions and explicit and len(classes) > 2:
        raise InputError(
            f"Unknown label type: continuous. {name} has values such as {fractions[0]:g}, and classes are "
            "text or whole numbers. Use a regression method, or convert the values to text."
        )
    if len(classes) == 1:
        raise InputError(
            f"{name} has only one class, {listing(map(level_name, classes))}. At least two are needed."
        )
    if len(classes) > MOST_CLASSES:
        raise InputError(
            f"{name} has {len(classes):,} classes, and the limit is {MOST_CLASSES:,}. Group them."
        )


def _check_not_counts(dataset: Dataset) -> None:
    """An array of class numbers is scikit-learn's custom, but a table's column can be declared a factor."""
    schema = dataset.schema
    (response,), name = schema.responses, schema.response_names[0]
    if dataset.source is None or response.text not in dataset.source.columns:
        return
    if looks_like_counts(schema.classes, dataset.rows.class_counts) and not is_text(
        dataset.source.head([response.text]).columns[response.text]
    ):
        raise InputError(
            f"{name!r} looks like a count or a score: its {len(schema.classes)} values thin out at the top. "
            f"Use a regression method; or, if they are labels, write C({name}) or set the task."
        )


def class_labels(schema: Schema) -> Vector:
    """The classes as an array of their own type."""
    return np.array(schema.classes, dtype=object if isinstance(schema.classes[0], str) else None)
