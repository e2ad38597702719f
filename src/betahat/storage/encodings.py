"""The sections `reading` and `encoding`: from a file's cells to a table, and on to a model's columns."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from betahat.data.encoding.absorbed import Absorbed
from betahat.data.encoding.encoder import Encoder, Term, positional
from betahat.data.encoding.schema import Schema
from betahat.data.encoding.variables import Special, Variable
from betahat.data.formula.expressions import parse_expression
from betahat.data.readings import ColumnReading, Dates, Levels, Numbers, Reading
from betahat.storage.values import (
    ANY,
    ARRAY,
    COUNT,
    FLAG,
    NUMBER,
    TEXT,
    Codec,
    Json,
    by_name,
    expect,
    optional,
    record,
    sequence,
)

MOST_COLUMNS = 10**8
_WORDS = sequence(TEXT)
_COLUMN_READINGS = {
    "numbers": record(
        Numbers, missing=_WORDS, decimal=optional(TEXT), thousands=FLAG, unit=TEXT, multiplied=FLAG
    ),
    "dates": record(Dates, missing=_WORDS, formats=_WORDS, first_year=optional(COUNT)),
    "categories": record(Levels, missing=_WORDS, not_missing=_WORDS, keep_case=FLAG),
}
_KINDS = {Numbers: "numbers", Dates: "dates", Levels: "categories"}


def _write_columns(columns: Mapping[str, ColumnReading]) -> list[Json]:
    alike = defaultdict(list)
    for name, reading in columns.items():
        alike[reading].append(name)
    return [
        {"names": names, "kind": (kind := _KINDS[type(reading)])} | _COLUMN_READINGS[kind].write(reading)
        for reading, names in alike.items()
    ]


def _read_columns(entries: Json) -> dict[str, ColumnReading]:
    found = [(_WORDS.read(entry["names"]), _COLUMN_READINGS[entry["kind"]].read(entry)) for entry in entries]
    for _, reading in found:
        decimal, formats = getattr(reading, "decimal", None), getattr(reading, "formats", None)
        if decimal not in (None, ".", ",") or formats == ():
            raise ValueError("a column's decimal mark or date format is not one")
    return {name: reading for names, reading in found for name in names}


READING = record(
    Reading, columns=Codec(_write_columns, _read_columns), encoding=optional(TEXT), unnamed_columns=COUNT
)


def _read_level(level: Json) -> object:
    if level in ({"special": "missing"}, {"special": "pooled"}):
        return Special.GAP if level["special"] == "missing" else Special.POOLED
    return expect(ANY.read(level), str, int, float, bool)


def _write_level(level: object) -> Json:
    if isinstance(level, Special):
        return {"special": "missing" if level is Special.GAP else "pooled"}
    return ANY.write(level)


def _variable(**fields: Json) -> Variable:
    variable = Variable(**fields)
    if not variable.is_column:
        parse_expression(variable.text)
    return variable


_LEVELS = sequence(Codec(_write_level, _read_level))
_VARIABLE = record(
    _variable,
    text=TEXT,
    is_column=FLAG,
    is_missing_indicator=("flags_gaps", FLAG),
    learnt=("state", by_name(ANY)),
    column_suffixes=("suffixes", _WORDS),
    levels=optional(_LEVELS),
    reference=COUNT,
    contrasts=optional(ARRAY),
    pooled=_LEVELS,
    shares=optional(ARRAY),
    pools_new_levels=("pools_new", FLAG),
    keep_case=FLAG,
)
ABSORBED = sequence(record(Absorbed, variables=sequence(_VARIABLE), combinations=optional(ARRAY)))
_SETTINGS = record(
    lambda **fields: Encoder((), **fields),
    intercept=FLAG,
    by_name=FLAG,
    time_columns=("times", _WORDS),
    ranges=by_name(sequence(NUMBER)),
    left_out=_WORDS,
    filled=by_name(COUNT),
    min_level_rows=COUNT,
)


def write_encoding(schema: Schema) -> dict[str, Json]:
    encoder = schema.encoder
    places = {variable.name: place for place, variable in enumerate(encoder.variables)}

    def written(term: Term) -> Json:
        members = [places[variable.name] for variable in term.variables]
        return {"variables": members, "every_level": sequence(FLAG).write(term.every_level)}

    terms = [term if isinstance(term, str) else written(term) for term in encoder.terms]
    known = encoder.means
    means = None if known is None else np.array([known.get(name, np.nan) for name in encoder.inputs])
    return {
        "terms": len(terms) if encoder.is_plain and not encoder.by_name else terms,
        "variables": sequence(_VARIABLE).write(encoder.variables),
        "means": optional(ARRAY).write(means),
        "responses": sequence(_VARIABLE).write(schema.responses),
        "weights": schema.weights,
        "offsets": sequence(_VARIABLE).write(schema.offsets),
        "is_binomial": schema.is_binomial,
        **_SETTINGS.write(encoder),
    }


def read_encoding(section: Json, reading: Reading) -> Schema:
    variables, terms = sequence(_VARIABLE).read(section["variables"]), section["terms"]
    for variable in variables:
        _check_factor(variable)

    def term(written: Json) -> str | Term:
        if isinstance(written, str):
            return written
        members = tuple(variables[place] for place in sequence(COUNT).read(written["variables"]))
        every_level = sequence(FLAG).read(written["every_level"])
        if not 0 < len(members) == len(every_level):
            raise ValueError("a term's parts do not fit together")
        return Term(members, every_level)

    is_count = type(terms) is int and terms <= MOST_COLUMNS
    encoder = replace(
        _SETTINGS.read(section),
        terms=positional(terms).terms if is_count else tuple(map(term, expect(terms, list))),
    )
    if (means := optional(ARRAY).read(section.get("means"))) is not None:
        pairs = zip(encoder.inputs, means.tolist(), strict=True)
        encoder = replace(encoder, means={name: mean for name, mean in pairs if np.isfinite(mean)})
    responses = sequence(_VARIABLE).read(section["responses"])
    if not all(0 <= response.reference < len(response.levels or "0") for response in responses):
        raise ValueError("its reference is none of its classes")
    offsets, is_binomial = (
        sequence(_VARIABLE).read(section.get("offsets", [])),
        section.get("is_binomial", False),
    )
    weights = optional(TEXT).read(section["weights"])
    return Schema(encoder, responses, weights, reading, (), offsets, FLAG.read(is_binomial))


def _check_factor(variable: Variable) -> None:
    if variable.levels is None:
        return
    size, width = len(variable.levels), len(variable.suffixes)
    if variable.contrasts is None:
        has_coding = 0 <= variable.reference < size == width + 1
    else:
        has_coding = variable.contrasts.shape == (size, width)
    has_shares = variable.shares is None or variable.shares.shape == (size,)
    known = [*variable.levels, *variable.pooled]
    if not has_coding or not has_shares or len(set(known)) < len(known):
        raise ValueError(f"the levels and columns of {variable.text} do not fit together")
