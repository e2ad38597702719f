"""From a formula's text to its terms, by the rules of R (Wilkinson and Rogers, 1973).

formulaic parses the operators. It sees only stand-ins for names and calls, so no name can confuse it and
nothing is evaluated. Its tree is expanded here, where the work can be counted before it is done.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

from betahat.core.errors import InputError
from betahat.data.formula.expressions import QUOTED, WORD, parse_expression
from betahat.data.limits import MOST_FORMULA_CHARACTERS, MOST_FORMULA_DEPTH, MOST_FORMULA_TERMS

if TYPE_CHECKING:
    from formulaic.parser.types import ASTNode

_TOKEN = re.compile(
    rf"`(?P<quoted>[^`]*)`|(?P<call>{WORD}\s*\(|\{{)|(?P<word>{WORD})"
    r"|(?:\^|\*\*)\s*(?P<power>[1-9][0-9]{0,5})(?![\w.]|\s*(?:\^|\*\*))|(?P<symbol>\*\*|\S)"
)
_BRACKET = re.compile(rf"{QUOTED}|[(){{}}`'\"]")
_SPECIAL = {".": "dot", "0": "zero", "1": "one"}
_BACKTICKS = "Put a name with spaces or symbols in `backticks`"
_HINTS = {
    "|": "One bar, outside any brackets, comes before the factors to absorb: y ~ x | worker + firm",
    "^": "A power of terms is a whole number, as in (a + b)^2. Put arithmetic inside I(...)",
}


class Factor(NamedTuple):
    """A column, or an expression: one of the things that a term multiplies."""

    text: str
    is_column: bool = True

    @property
    def inputs(self) -> list[str]:
        return [self.text] if self.is_column else parse_expression(self.text).inputs

    @property
    def is_offset(self) -> bool:
        return not self.is_column and self.text.startswith("offset(")

    @property
    def is_stateful(self) -> bool:
        return not self.is_column and parse_expression(self.text).is_stateful


_Terms = dict[frozenset[Factor], tuple[Factor, ...]]  # a:b is b:a, and keeps its first spelling


@dataclass(frozen=True)
class Formula:
    responses: tuple[Factor, ...]
    terms: tuple[tuple[Factor, ...], ...]
    intercept: bool = True
    removed: tuple[str, ...] = ()  # the columns after a minus sign, which must exist but are not read
    omits_intercept: bool = False  # by its own text, and not by the estimator's fit_intercept
    absorbed: tuple[tuple[Factor, ...], ...] = ()  # the factors and crosses after the bar
    offsets: tuple[Factor, ...] = ()

    @property
    def offset_inputs(self) -> list[str]:
        return list(dict.fromkeys(name for factor in self.offsets for name in factor.inputs))

    @property
    def absorbed_inputs(self) -> list[str]:
        return list(dict.fromkeys(name for term in self.absorbed for f in term for name in f.inputs))

    @property
    def predictors(self) -> list[Factor]:
        return list(dict.fromkeys(factor for term in self.terms for factor in term))

    @property
    def inputs(self) -> list[str]:
        factors = [
            *self.responses,
            *(factor for term in (*self.terms, *self.absorbed, self.offsets) for factor in term),
        ]
        return list(dict.fromkeys(name for factor in factors for name in factor.inputs))


@lru_cache(maxsize=64)
def parse_formula(text: str, available: tuple[str, ...]) -> Formula:
    """`available` are the columns that a dot stands for, apart from the response, offsets and absorbed ones.

    >>> terms = parse_formula("y ~ a*b - a", ()).terms
    >>> [":".join(factor.text for factor in term) for term in terms]
    ['b', 'a:b']
    """
    if len(text) > MOST_FORMULA_CHARACTERS:
        raise InputError(
            f"A formula may have {MOST_FORMULA_CHARACTERS:,} characters. Use '.' for many columns."
        )
    factors: dict[str, Factor] = {}
    *before, after = " ".join(_stand_ins(text, factors)).split("~")
    after, *barred = after.split("|")
    if len(barred) > 1 or "|" in "".join(before):
        raise _unreadable(text, _HINTS["|"])
    if len(before) > 1 or not after.strip():
        raise _unreadable(text, "Write it as 'response ~ terms'" + ", with 1 for no terms" * len(barred))
    absorbed = _absorbed(barred[0], text, factors) if barred else ()
    left = _Side(factors, ()).terms(_tree("".join(before), text, factors))
    if any(len(term) != 1 for term in left):
        raise InputError("The left of a formula must name a response, or several joined by '+'.")
    responses = tuple(factor for (factor,) in left)
    offsets = tuple(dict.fromkeys(factor for factor in factors.values() if factor.is_offset))
    used = {name for term in (responses, *absorbed, offsets) for factor in term for name in factor.inputs}
    right = _Side(factors, [name for name in available if name not in used])
    terms = sorted(right.terms(_tree(after, text, factors)).values(), key=len)
    terms, alone = [term for term in terms if not {*term} <= {*offsets} or term[1:]], set(terms)
    elsewhere = {factor for term in (responses, *absorbed, *terms) for factor in term}
    for offset in (each for each in offsets if each in elsewhere or (each,) not in alone):
        raise _unreadable(text, f"An offset is a term of its own, added on the right: y ~ x + {offset.text}")
    return Formula(
        responses, tuple(terms), right.intercept, tuple(right.removed), absorbed=absorbed, offsets=offsets
    )


def _absorbed(side: str, text: str, factors: dict[str, Factor]) -> tuple[tuple[Factor, ...], ...]:
    if not side.strip() or not {*_SPECIAL.values(), "-"}.isdisjoint(side.split()):
        raise _unreadable(text, "After the bar, name the factors to absorb, as in | worker + firm:year")
    return tuple(_Side(factors, ()).terms(_tree(side, text, factors)).values())


def _unreadable(text: str, reason: str) -> InputError:
    return InputError(f"Cannot read the formula {text[:200]!r}. {reason}.")


def _stand_ins(text: str, factors: dict[str, Factor]) -> Iterator[str]:
    """The tokens, with each name or call put away in `factors`."""
    place, depth = 0, 0
    while match := _TOKEN.search(text, place):
        kind, token, place = match.lastgroup, match[0], match.end()
        if not factors and token == "cbind(":
            start, place = place, _end_of_call(text, place)
            factors |= {f"v{i}": factor for i, factor in enumerate(_bound(text[start : place - 1], text))}
            yield " + ".join(factors)
        elif kind == "symbol":
            depth += (token == "(") - (token == ")")
            if depth > MOST_FORMULA_DEPTH:
                raise _unreadable(text, f"Brackets may be nested {MOST_FORMULA_DEPTH} deep")
            if token not in "+-*/:~()" + "|" * (depth == 0):
                hint = _HINTS.get(token.replace("**", "^"), _BACKTICKS)
                hint = "Cross absorbed factors as a:b" if token == "^" and "|" in text[:place] else hint
                raise _unreadable(text, f"{token!r} has no meaning there. {hint}")
            yield token
        elif kind == "power":
            yield f"** {match['power']}"
        elif token in _SPECIAL:
            yield _SPECIAL[token]
        elif re.fullmatch(r"[0-9.]+", token):
            hint = "Put arithmetic inside I(...), and a column named by a number in `backticks`"
            raise _unreadable(text, f"It has the bare value {token}. {hint}")
        else:
            factor = Factor(token.strip("`"))
            if kind == "call":
                place = _end_of_call(text, place)
                factor = _call(text[match.start() : place])
            factors[name := f"v{len(factors)}"] = factor
            yield name


def _end_of_call(text: str, place: int) -> int:
    depth = 1
    for match in _BRACKET.finditer(text, place):
        if match[0] in "`'\"":
            break
        depth += (match[0] in "({") - (match[0] in ")}")
        if not depth:
            return match.end()
    raise _unreadable(text, "A bracket or a quotation is not closed")


def _bound(inside: str, text: str) -> list[Factor]:
    """What cbind joins. Each is arithmetic, as in cbind(deaths, n - deaths), and no sum of terms."""
    depth, commas = 0, [-1]
    for match in re.finditer(rf"{QUOTED}|[][(){{}},]", inside):
        depth += (match[0] in "([{") - (match[0] in ")]}")
        commas += [match.start()] * (match[0] == "," and not depth)
    found = []
    for part in (inside[start + 1 : end].strip() for start, end in pairwise([*commas, len(inside)])):
        if not (first := _TOKEN.match(part)):
            raise _unreadable(text, "cbind lacks a column")
        if (first["quoted"] is not None or first["word"]) and first.end() == len(part):
            found.append(Factor(part.strip("`")))
        else:
            found.append(
                _call(
                    part if first["call"] and _end_of_call(part, first.end()) == len(part) else f"I({part})"
                )
            )
    if len(set(found)) < len(found):
        raise _unreadable(text, "cbind has the same column twice")
    return found


def _call(text: str) -> Factor:
    expression = parse_expression(f"I({text[1:-1]})" if text.startswith("{") else text)
    is_quotation = expression.text.startswith("Q(")
    return Factor(expression.inputs[0]) if is_quotation else Factor(expression.text, False)


def _tree(side: str, text: str, factors: dict[str, Factor]) -> "ASTNode":
    from formulaic.errors import FormulaicError
    from formulaic.parser import DefaultFormulaParser

    if re.search(r"[-+*/:(] [*/:)]|[*/:] [-+]", side):
        raise _unreadable(text, "An operator or a bracket lacks a term")
    if match := re.search(r"(\w+|\)) (\w+|\()", side):
        first, second = (factors[token].text if token in factors else token for token in match.groups())
        raise _unreadable(text, f"No operator stands between {first!r} and {second!r}. {_BACKTICKS}")
    if match := re.search(r"(v\d+) \*\* (\d+)", side):
        power = f"{factors[match[1]].text}^{match[2]}"
        raise _unreadable(text, f"{power} would only cross a term with itself. For a power, write I({power})")
    try:
        return DefaultFormulaParser(include_intercept=False).get_ast(side)
    except FormulaicError:
        raise _unreadable(text, "A bracket is unmatched, or an operator lacks a term") from None


class _Side:
    """The terms of one side. A 0 or 1 anywhere in it switches the intercept, and the last one counts."""

    def __init__(self, factors: dict[str, Factor], available: Sequence[str]) -> None:
        self.factors, self.available = factors, available
        self.intercept = True
        self.removed: list[str] = []
        self.work_left = 40 * MOST_FORMULA_TERMS

    def terms(self, node: "ASTNode", is_added: bool = True) -> _Terms:
        chain = []  # a long sum is a tree as deep as it is long, too deep for recursion
        while len(getattr(node, "args", ())) == 2:
            chain.append(node)
            node = node.args[0]
        terms = {} if node is None else self._operand(node, is_added)
        for link in reversed(chain):
            symbol, right = link.operator.symbol, link.args[1]
            if symbol == "**":
                terms = self._power(terms, int(right.token))
            else:
                terms = self._combine(symbol, terms, self.terms(right, is_added != (symbol == "-")))
            self._spend(0, terms)
        return terms

    def _operand(self, node: "ASTNode", is_added: bool) -> _Terms:
        if hasattr(node, "operator"):
            keeps = node.operator.symbol == "+"
            terms = self.terms(node.args[0], is_added == keeps)
            return terms if keeps else {}
        if node.token in ("zero", "one"):
            self.intercept = is_added == (node.token == "one")
            return {}
        if node.token == "dot":
            self._spend(len(self.available), self.available)
            return _keyed((Factor(name),) for name in self.available)
        factor = self.factors[node.token]
        self.removed += [] if is_added else factor.inputs
        return _keyed([(factor,)])

    def _combine(self, symbol: str, left: _Terms, right: _Terms) -> _Terms:
        if symbol == ":":
            return self._products(left, right)
        if symbol == "-":
            for key in right:
                left.pop(key, None)
            return left
        added = list(right.items())
        if symbol == "*":
            added += self._products(left, right).items()
        elif symbol == "/":
            every = tuple(dict.fromkeys(factor for term in left.values() for factor in term))
            added = list(self._products(_keyed([every]), right).items())
        self._spend(len(added) + len(left) * (symbol != "+"))
        for key, term in added:
            left.setdefault(key, term)
        return left

    def _power(self, base: _Terms, power: int) -> _Terms:
        terms = base
        for _ in range(min(power, len(base)) - 1):
            terms = self._products(terms, base)
        return terms

    def _products(self, left: _Terms, right: _Terms) -> _Terms:
        self._spend(len(left) * sum(map(len, right)) + len(right) * sum(map(len, left)))
        terms: _Terms = {}
        for first_key, first in left.items():
            for second_key, second in right.items():
                if (key := first_key | second_key) not in terms:
                    terms[key] = tuple(dict.fromkeys(first + second))
            self._spend(0, terms)
        return terms

    def _spend(self, work: int, terms: _Terms | Sequence[str] = ()) -> None:
        self.work_left -= work
        if self.work_left < 0 or len(terms) > MOST_FORMULA_TERMS:
            raise InputError(
                f"The formula is too large to expand: the limit is {MOST_FORMULA_TERMS:,} terms, and fewer "
                "of high order. Cross fewer columns."
            )


def _keyed(terms: Iterable[tuple[Factor, ...]]) -> _Terms:
    return {frozenset(term): term for term in terms}
