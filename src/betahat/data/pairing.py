"""Labelled input is matched by its labels, or refused. Nothing that has labels is paired against them."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pandas as pd

from betahat.core.errors import InputError, listing, unknown


def check_rows(**given: object) -> None:
    """Rows are paired by position, so labels that the arguments share must be in the same places."""
    indexes = [(name, v.index) for name, v in given.items() if isinstance(v, pd.Series | pd.DataFrame)]
    for place, (name, theirs) in enumerate(indexes):
        for first, ours in indexes[:place]:
            if len(ours) != len(theirs) or ours.equals(theirs):
                continue
            if any(a.has_duplicates and not is_labelled(b) for a, b in [(ours, theirs), (theirs, ours)]):
                continue
            if (shared := theirs.to_flat_index().isin(ours.to_flat_index())).any():
                fault = (
                    "the row labels of {}, in another order" if shared.all() else "other row labels than {}"
                )
                raise InputError(
                    f"{name} has {fault.format(first)}. Pair them by label with .loc[{first}.index], or by "
                    "position with .to_numpy()."
                )


def is_labelled(axis: "pd.Index") -> bool:
    """0, 1, 2, ... are what pandas puts where there are no labels."""
    return not axis.equals(pd.RangeIndex(len(axis)))


def names_of(labels: Iterable[object]) -> list[str]:
    """A pair such as (class, term) is written 'class:term'."""
    return [":".join(map(str, label)) if isinstance(label, tuple) else str(label) for label in labels]


def _places_of(axis: "pd.Index", names: Sequence[str], owner: str) -> list[int]:
    """Where each label is among the names."""
    places, labels = {name: place for place, name in enumerate(names)}, names_of(axis)
    for label in labels:
        if label not in places:
            raise unknown(f"name, as {owner} has it,", label, names)
    if len(set(labels)) < len(labels) or len(places) < len(names):
        raise InputError(f"{owner} cannot be matched by name, since a name is repeated. Pass an array.")
    return [places[label] for label in labels]


def by_name(given: object, names: Sequence[str], owner: str, absent: float | None = None) -> object:
    """A series or mapping, or the columns of a frame, in the order of the names. Anything else is as it was.

    `absent` is the value for a name that it lacks, which is otherwise an error.
    """
    given = pd.Series(dict(given)) if isinstance(given, Mapping) else given
    if not isinstance(given, pd.Series | pd.DataFrame) or not is_labelled(given.axes[-1]):
        return given
    places = _places_of(given.axes[-1], names, owner)
    if absent is None and (lacking := sorted(set(range(len(names))) - set(places))):
        raise InputError(f"{owner} has nothing for {listing(repr(names[place]) for place in lacking)}.")
    values = np.full((*given.shape[:-1], len(names)), absent, dtype=object)
    values[..., places] = given.to_numpy(object)
    return values


def square_by_name(given: object, names: Sequence[str], owner: str) -> object:
    """The same for the rows and the columns of a frame. Where only one has labels, they serve for both."""
    if not isinstance(given, pd.DataFrame) or given.shape[0] != given.shape[1]:
        return given
    rows, columns = (axis if is_labelled(axis) else other for axis, other in (given.axes, given.axes[::-1]))
    half = pd.DataFrame(by_name(given.set_axis(columns, axis=1), names, owner)).set_axis(rows)
    return np.asarray(by_name(half.T, names, owner)).T
