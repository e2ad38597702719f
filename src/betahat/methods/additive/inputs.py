"""What an additive model reads from the encoded columns, and the pairs that its formula names."""

from collections.abc import Iterator

import numpy as np

from betahat.core.arrays import Indices, Matrix
from betahat.data.encoding.encoder import Encoder, Term
from betahat.data.encoding.variables import Variable
from betahat.data.table import level_name
from betahat.solvers.additive.margins import Input

WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
YEAR = 365.2425


def inputs_of(encoder: Encoder) -> tuple[list[Input], list[tuple[int, int]]]:
    """A product of two inputs is a pair of them. Any other term of several columns is a line in each."""
    inputs, place_of, products = list[Input](), dict[str, int](), list[tuple[Term, Indices]]()
    for term, columns in zip(
        encoder.terms, np.split(np.arange(encoder.n_columns), np.cumsum(encoder.widths)), strict=False
    ):
        if isinstance(term, str):
            place_of[term] = len(inputs)
            inputs += _of_number(term, columns, term in encoder.times)
        elif term.variables[1:] or (term.variables[0].levels is None and len(columns) > 1):
            products.append((term, columns))
        else:
            (variable,), place_of[term.name] = term.variables, len(inputs)
            levels = tuple(map(level_name, variable.levels or ()))
            inputs.append(
                Input(term.name, columns, levels, _decoder(variable, term.every_level[0]) if levels else None)
            )
    pairs = []
    for term, columns in products:
        places = sorted(place_of.get(variable.name, -1) for variable in term.variables)
        if len(places) == 2 and places[0] >= 0:
            pairs.append((places[0], places[1]))
        else:
            inputs += [Input(encoder.names[j], np.array([j]), is_straight=True) for j in columns.tolist()]
    return inputs, pairs


def _of_number(name: str, columns: Indices, is_time: bool) -> Iterator[Input]:
    yield Input(name, columns, is_time=is_time)
    if is_time:
        yield Input(f"{name}[season]", columns, period=YEAR)
        yield Input(f"{name}[weekday]", columns, WEEKDAYS, period=7.0)
        yield Input(f"{name}[time of day]", columns, period=1.0)


def _decoder(factor: Variable, every_level: bool) -> Matrix:
    numbers = np.arange(float(len(factor.levels or ()))) ** np.array([[1], [2]])
    if every_level:
        return np.pad(numbers, [(0, 0), (1, 0)])
    if factor.contrasts is None:
        own = numbers[:, [factor.reference]]
        return np.hstack([own, np.delete(numbers, factor.reference, axis=1) - own])
    return np.asarray(
        np.linalg.solve(np.pad(factor.contrasts, [(0, 0), (1, 0)], constant_values=1.0), numbers.T).T
    )
