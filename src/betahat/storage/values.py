"""How each kind of value is written, and read back with a check of its type."""

import datetime
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from betahat.core.arrays import Matrix
from betahat.core.errors import InputError
from betahat.tuning.splits import Folds

Json: TypeAlias = Any  # as `json` reads and writes it
Held: TypeAlias = Any  # what a codec makes of that

NOT_FINITE = ("nan", "inf", "-inf")
MOST_VALUES = 2**31
_TYPES = {"number": np.float64, "integer": np.int64, "boolean": np.bool_}


@dataclass(frozen=True)
class Codec:
    write: Callable[[Held], Json]
    read: Callable[[Json], Held]


def expect(value: Json, *kinds: type) -> Json:
    if type(value) not in kinds:
        raise ValueError(f"it has {str(value)[:30]!r} in place of a {kinds[0].__name__}")
    return value


def _write_number(value: float) -> float | str:
    value = value.item() if isinstance(value, np.generic) else value
    return value if math.isfinite(value) else str(value)


def _write_array(array: Matrix) -> dict[str, Json]:
    """Only the values that are not zero, where those are under half."""
    array = np.asarray(array)
    kind = {"f": "number", "i": "integer", "u": "integer", "b": "boolean"}[array.dtype.kind]
    by_column = array.flags.f_contiguous and not array.flags.c_contiguous
    flat = array.ravel("F" if by_column else "C")
    written: dict[str, Json] = {"type": kind, "shape": list(array.shape)}
    if by_column:
        written["order"] = "F"
    if 2 * np.count_nonzero(flat) < len(flat):
        written["indices"], flat = flat.nonzero()[0].tolist(), flat[flat != 0]
    values = flat.tolist()
    for place in (~np.isfinite(flat)).nonzero()[0]:
        values[place] = str(values[place])
    return written | {"values": values}


def _read_array(written: Json) -> Matrix:
    shape = [expect(length, int) for length in expect(written, dict)["shape"]]
    if math.prod(shape) > MOST_VALUES or min(shape, default=0) < 0:
        raise ValueError(f"it has an array of the shape {shape}")
    values: Matrix = np.array(expect(written["values"], list), dtype=_TYPES[written["type"]])
    if "indices" in written:
        values, given = np.zeros(math.prod(shape), values.dtype), values
        values[np.array(written["indices"], dtype=np.intp)] = given
    return values.reshape(shape, order=written.get("order", "C"))


def _write_any(value: object) -> Json:
    value = value.item() if isinstance(value, np.generic) else value
    match value:
        case float() if not math.isfinite(value):
            return {"float": str(value)}
        case None | bool() | int() | float() | str():
            return value
        case list():
            return [_write_any(item) for item in value]
        case tuple():
            return {"tuple": _write_any(list(value))}
        case dict():
            return {"dict": [[_write_any(key), _write_any(item)] for key, item in value.items()]}
        case Folds():
            return {"folds": _write_any([value.n_folds, value.repeats])}
        case np.ndarray():
            return _write_array(value) if value.dtype.kind in "fiub" else _write_any(value.tolist())
        case pd.Interval() | pd.Period() | datetime.date() | datetime.time() | datetime.timedelta():
            return str(value)  # a factor's level, which is matched by its spelling
    raise InputError(f"The model holds a {type(value).__name__}, which cannot be saved as JSON. Use pickle.")


def _read_any(value: Json) -> Held:
    match value:
        case list():
            return [_read_any(item) for item in value]
        case {"float": text} if text in NOT_FINITE:
            return float(text)
        case {"tuple": list() as items}:
            return tuple(_read_any(items))
        case {"dict": list() as pairs}:
            return {_read_any(key): _read_any(item) for key, item in pairs}
        case {"folds": [int() as n_folds, int() as repeats]}:
            return Folds(n_folds, repeats)
        case dict():
            return _read_array(value)
    return value


TEXT = Codec(str, lambda value: expect(value, str))
FLAG = Codec(bool, lambda value: expect(value, bool))
COUNT = Codec(int, lambda value: expect(value, int))
NUMBER = Codec(
    _write_number, lambda value: float(value) if value in NOT_FINITE else expect(value, float, int)
)
ARRAY = Codec(_write_array, _read_array)
ANY = Codec(_write_any, _read_any)


def optional(codec: Codec) -> Codec:
    return Codec(
        lambda value: None if value is None else codec.write(value),
        lambda value: None if value is None else codec.read(value),
    )


def sequence(codec: Codec, kind: type = tuple) -> Codec:
    return Codec(
        lambda items: [codec.write(item) for item in items],
        lambda items: kind(codec.read(item) for item in expect(items, list)),
    )


def by_name(codec: Codec) -> Codec:
    return Codec(
        lambda items: {name: codec.write(item) for name, item in items.items()},
        lambda items: {name: codec.read(item) for name, item in expect(items, dict).items()},
    )


def record(build: Callable[..., object], **entries: Codec | tuple[str, Codec]) -> Codec:
    """An object with the format's own keys. An entry gives the attribute too, where that has another name.

    A key that a file lacks takes the attribute's default.
    """
    fields = {key: (key, entry) if isinstance(entry, Codec) else entry for key, entry in entries.items()}

    def read(written: Json) -> object:
        given = expect(written, dict)
        return build(
            **{name: codec.read(given[key]) for key, (name, codec) in fields.items() if key in given}
        )

    return Codec(
        lambda value: {key: codec.write(getattr(value, name)) for key, (name, codec) in fields.items()}, read
    )
