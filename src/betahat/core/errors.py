"""What betahat raises and warns, and the wording that messages share."""

import difflib
import inspect
import math
import shlex
import warnings
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar


class InputError(ValueError):
    """The data or a parameter cannot be used. The message names the cause and the remedy."""


class Unforeseen(InputError):
    """A stream holds what its first rows did not show. Reading it through beforehand may settle that."""


class NumericalError(ArithmeticError):
    """A method's arithmetic broke down on input that it had accepted."""

    def __str__(self) -> str:
        return f"The method failed numerically ({self.args[0]}). That is a fault of betahat, not of the data."


class BetahatWarning(UserWarning):
    """The result stands, but something about it needs the user's attention."""


class NewRowsWarning(BetahatWarning):
    """Rows to predict have gaps or new levels."""


_record: ContextVar[tuple[list[str], bool] | None] = ContextVar("record", default=None)


@contextmanager
def recorded_warnings(silently: bool = False) -> Iterator[list[str]]:
    """Collect this thread's warnings, as well as or instead of giving them."""
    messages: list[str] = []
    token = _record.set((messages, silently))
    try:
        yield messages
    finally:
        _record.reset(token)


def warn(message: str, category: type[Warning] = BetahatWarning) -> None:
    """Warn, pointing at the first caller outside betahat."""
    if record := _record.get():
        if message in record[0]:
            return
        record[0].append(message)
        if record[1]:
            return
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_back and frame.f_globals.get("__name__", "").startswith("betahat."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def listing(items: Iterable[object], most: int = 8) -> str:
    """Items separated by commas, cut short after `most`."""
    words = [str(item) for item in items]
    rest = f" and {len(words) - most:,} more" if len(words) > most else ""
    return ", ".join(words[:most]) + rest


def counted(count: int, noun: str) -> str:
    """'1 row', '2 rows'."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def unknown(kind: str, name: object, known: Collection[object]) -> InputError:
    """The error for a name that is not among the known ones, with the likeliest meant."""
    spellings = {str(item).casefold(): item for item in known}
    close = difflib.get_close_matches(str(name).casefold(), spellings, n=1)
    hint = f"Did you mean {spellings[close[0]]!r}?" if close else f"Choose from: {listing(known, 20)}."
    return InputError(f"There is no {kind} {name!r}. {hint}")


def check_choice(parameter: str, value: object, choices: Collection[str]) -> None:
    """Refuse a parameter that is none of its choices."""
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{parameter} must be one of {listing(map(repr, choices))}, not {value!r}.")


def bad_value(owner: str, value: float, row: object) -> InputError:
    """The error for a value that arithmetic cannot use."""
    if math.isnan(value):
        return InputError(
            f"{owner} has a missing or undefined value (NaN) in row {row}. Drop or fill such rows; "
            "missing='fill' fills them, as most methods do given a table and the response's name."
        )
    if math.isinf(value):
        return InputError(f"{owner} has an infinite value ({value}) in row {row}. Drop or correct that row.")
    return InputError(f"{owner} has the value {value:g} in row {row}, which is too large. Rescale it.")


class Options:
    """How the user of this process sets an option: by a keyword, or by a command's flag."""

    are_flags = False


def option(name: str, value: object = None, flag: str | None = None) -> str:
    """An option in a message, as its reader would write it. `flag` is its other name in the commands."""
    if not Options.are_flags:
        return f"{name}=" if value is None else f"{name}={value!r}"
    flag = f"--{'no-' * (value is False)}{(flag or name).replace('_', '-')}"
    value = ",".join(value) if isinstance(value, list) else value
    return flag if value is None or isinstance(value, bool) else f"{flag} {shlex.quote(str(value))}"
