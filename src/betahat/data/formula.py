"""From a formula's text to its terms. formulaic does the algebra; no part of the text is evaluated."""

import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

from betahat.core.errors import InputError
from betahat.data.expressions import QUOTED, parse_expression
from betahat.data.limits import MOST_FORMULA_CHARACTERS, MOST_FORMULA_TERMS


class Factor(NamedTuple):
    """A column, or an expression: one of the things that a term multiplies."""

    text: str
    is_column: bool = True

    @property
    def inputs(self) -> list[str]:
        return [self.text] if self.is_column else parse_expression(self.text).inputs


@dataclass(frozen=True)
class Formula:
    responses: tuple[Factor, ...]
    terms: tuple[tuple[Factor, ...], ...]
    intercept: bool = True

    @classmethod
    def of_columns(cls, responses: Sequence[str], predictors: Sequence[str]) -> "Formula":
        return cls(tuple(map(Factor, responses)), tuple((Factor(name),) for name in predictors))

    @property
    def inputs(self) -> list[str]:
        factors = [*self.responses, *(factor for term in self.terms for factor in term)]
        return list(dict.fromkeys(name for factor in factors for name in factor.inputs))


@lru_cache(maxsize=64)
def parse_formula(text: str, available: tuple[str, ...]) -> Formula:
    """`available` are the columns that a dot stands for, apart from those in the response."""
    if len(text) > MOST_FORMULA_CHARACTERS:
        raise InputError(
            f"A formula may have {MOST_FORMULA_CHARACTERS:,} characters. Use '.' for many columns."
        )
    # R's power operator would be Python's exclusive or. A column named 1 would be the intercept.
    pieces = re.split(f"({QUOTED.pattern})", text)
    text = "".join(
        piece.replace("^", "**") if i % 2 == 0 else f"Q('{piece[1]}')" if piece in ("`0`", "`1`") else piece
        for i, piece in enumerate(pieces)
    )
    left = _parse(text, ()).responses
    used = {name for factor in left for name in factor.inputs}
    return _parse(text, tuple(name for name in available if name not in used))


def _parse(text: str, available: tuple[str, ...]) -> Formula:
    import formulaic
    from formulaic.parser import DefaultFormulaParser

    # The dot is spelt out with stand-ins, which the parser cannot confuse with anything.
    stand_ins = {f"\0{name}" if name in ("0", "1") else name: name for name in available}
    context = {"__formulaic_variables_available__": list(stand_ins)}
    try:
        if (
            _most_terms(DefaultFormulaParser().get_ast(text, context=dict(context)), len(available))
            > MOST_FORMULA_TERMS
        ):
            raise InputError(
                f"The formula expands to more than {MOST_FORMULA_TERMS:,} terms, which is the limit."
            )
        parsed = formulaic.Formula(text, _context=context)
    except InputError:
        raise
    except RecursionError:
        most = sys.getrecursionlimit() // 4
        raise InputError(
            f"The formula is too long: write out at most about {most} terms, or use '.'."
        ) from None
    except Exception as error:
        cause = str(error).split("\n")[0].rstrip(".")
        raise InputError(f"Cannot read the formula {text[:200]!r}: {cause}.") from None
    left, right = getattr(parsed, "lhs", ()), getattr(parsed, "rhs", parsed)
    if any(isinstance(side, tuple) and side for side in (left, right)):
        raise InputError("A formula cannot have parts separated by '|'. Add a fixed effect as C(name).")
    responses, terms = ([_factors(term, stand_ins) for term in side] for side in (left, right))
    if any(len(term) != 1 for term in responses):
        raise InputError("The left of a formula must name a response, or several joined by '+'.")
    return Formula(
        tuple(term[0] for term in responses), tuple(dict.fromkeys(filter(None, terms))), () in terms
    )


def _factors(term: Any, stand_ins: dict[str, str]) -> tuple[Factor, ...]:
    factors = []
    for factor in term.factors:
        kind, text = factor.eval_method.value, factor.expr
        if kind == "literal" and text != "1":
            raise InputError(f"The formula has the bare value {text}. Put arithmetic inside I(...).")
        if kind == "lookup":
            factors.append(Factor(stand_ins.get(text, text)))
        elif kind == "python":
            inputs = parse_expression(text).inputs
            factors.append(
                Factor(inputs[0]) if inputs and text == f"Q({inputs[0]!r})" else Factor(text, False)
            )
    return tuple(factors)


def _most_terms(node: Any, n_available: int) -> float:
    """A bound on the terms that the parser would form, found without forming them."""
    total = 0.0
    while hasattr(node, "operator") and node.operator.symbol in "+-~" and len(node.args) == 2:
        total, node = total + _most_terms(node.args[1], n_available), node.args[0]
    if not hasattr(node, "operator"):
        return total + 1
    symbol, sizes = node.operator.symbol, [_most_terms(argument, n_available) for argument in node.args]
    if symbol == "**":
        power = str(node.args[1])
        return float(total + min(max(sizes[0], 2), 1e6) ** min(int(power) if power.isdigit() else 1, 30))
    if symbol in (":", "*"):
        return total + sizes[0] * sizes[1] + (sum(sizes) if symbol == "*" else 0)
    return total + (n_available if symbol == "." else sum(sizes))
