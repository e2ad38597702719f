"""Names and numbers as text. No control character in a name passes."""

import re
from collections.abc import Sequence

import numpy as np

LONGEST_NAME = 40


def printable(text: object) -> str:
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in str(text))


def shortened(text: object, most: int = LONGEST_NAME) -> str:
    """A level keeps its share of the room, so that a long factor's columns can be told apart."""
    text = printable(text)
    if len(text) > most >= 20 and (found := re.fullmatch(r"([^\[]+)\[(.+)\]", text)):
        level = shortened(found[2], max(most - 2 - len(found[1]), most * 2 // 3))
        return f"{shortened(found[1], max(most - 2 - len(level), 6))}[{level}]"
    return (
        text
        if len(text) <= most
        else f"{text[: most // 2 - 1]}...{text[len(text) - (most - most // 2 - 2) :]}"
    )


def number(value: object, digits: int = 4) -> str:
    """So many significant digits, and no exponent for ordinary sizes. Nothing for a missing value."""
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, int | np.integer):
        return f"{value:,}"
    if not isinstance(value, float | np.floating):
        return "" if value is None else printable(value)
    value = float(value)
    if np.isnan(value):
        return ""
    if value == 0 or (abs(value) < 1e9 and value.is_integer()):
        return f"{value + 0.0:,.0f}"
    return f"{value:,.0f}" if 10 ** (digits - 1) <= abs(value) < 1e9 else f"{value:#.{digits}g}".rstrip(".")


def percent(share: float) -> str:
    """With a decimal only near none or all, so that neither is claimed wrongly."""
    is_near_end = 0 < abs(share) < 0.095 or 0.99 < share < 1
    return f"{min(share, 0.999) if share < 1 else share:z,.{int(is_near_end)}%}"


def p_value(value: float) -> str:
    return "<2e-16" if value < 2e-16 else number(float(value), 3)


def in_words(items: Sequence[str], most: int = 10) -> str:
    """'a, b and c'."""
    items = list(items) if len(items) <= most else [*items[: most - 1], f"{len(items) - most + 1:,} more"]
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))
