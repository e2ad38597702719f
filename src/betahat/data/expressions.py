"""The expressions inside a formula, such as `log(x + 1)`, `poly(x, 3)` or `C(g, ref="b")`.

They are never handed to `eval`. This interpreter knows arithmetic and a list of functions, so a formula
from a file cannot run code. Each function works row by row, or learns a state once from the training
rows, so a value never depends on which other rows are in its chunk.
"""

import ast
import operator
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np

from betahat.core.errors import InputError, unknown
from betahat.data import transforms
from betahat.data.table import Column, is_text

State = dict[str, dict[Any, Any]]  # what each stateful call has learnt, by its text
_Step = Callable[[Mapping[str, Column], State], Any]

QUOTED = re.compile(r"""`[^`]*`|"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'""")

_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.Pow: np.float_power,
    ast.BitAnd: np.logical_and,
    ast.BitOr: np.logical_or,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
    ast.Invert: np.logical_not,
    ast.Not: np.logical_not,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_CONSTANTS = {"np.pi": np.pi, "np.e": np.e, "TRUE": True, "FALSE": False}


@dataclass
class Expression:
    text: str
    inputs: list[str] = field(default_factory=list)  # the columns that it reads
    is_stateful: bool = False
    step: _Step = field(init=False)

    def evaluate(self, columns: Mapping[str, Column], state: State) -> Any:
        """Its value for these rows. An empty state is filled from them."""
        try:
            with np.errstate(all="ignore"):
                return self.step(columns, state)
        except InputError:
            raise
        except (TypeError, ValueError, ArithmeticError, LookupError, AttributeError) as error:
            text = [name for name in self.inputs if is_text(columns[name])]
            cause = f"column {text[0]!r} is text, not numbers" if text else str(error).rstrip(".")
            raise InputError(f"Cannot compute {self.text}: {cause}.") from error


@lru_cache(maxsize=4096)
def parse_expression(text: str) -> Expression:
    """Refuses anything that is not on the list."""
    return _Parser(text).expression


class _Parser:
    def __init__(self, text: str) -> None:
        self.expression = Expression(text)
        self.quoted_names: dict[str, str] = {}
        try:
            tree = ast.parse(QUOTED.sub(self._placeholder, text).strip(), mode="eval")
            self.expression.step = self._step(tree.body)
        except (SyntaxError, RecursionError, MemoryError, OverflowError):
            raise InputError(
                f"Cannot read {text[:200]!r}. Put a name with spaces or symbols in `backticks`."
            ) from None

    def _placeholder(self, match: re.Match[str]) -> str:
        if not match[0].startswith("`"):
            return match[0]
        name = f"quoted_name_{len(self.quoted_names)}_"
        self.quoted_names[name] = match[0][1:-1]
        return name

    def _refusal(self, node: ast.AST) -> InputError:
        return InputError(
            f"The formula's {self.expression.text} is not allowed, because of {ast.unparse(node)!r}. Formulas "
            "take columns, arithmetic and the listed functions. Compute anything else as a column first."
        )

    def _dotted(self, node: ast.expr) -> str:
        if isinstance(node, ast.Attribute) and not node.attr.startswith("_"):
            return f"{self._dotted(node.value)}.{node.attr}"
        if not isinstance(node, ast.Name):
            raise self._refusal(node)
        return self.quoted_names.get(node.id, node.id)

    def _column(self, name: str) -> _Step:
        self.expression.inputs.append(name)
        return lambda columns, _: _as_float(columns[name])

    def _apply(self, function: Callable[..., Any], *operands: ast.expr) -> _Step:
        steps = [self._step(operand) for operand in operands]
        return lambda columns, state: _as_float(function(*(step(columns, state) for step in steps)))

    def _step(self, node: ast.expr) -> _Step:
        match node:
            case ast.Constant(value=bool() | int() | float() | str() | None as value):
                constant = float(value) if type(value) is int else value
                return lambda *_: constant
            case ast.List(elts=items) | ast.Tuple(elts=items):
                return self._apply(lambda *values: list(values), *items)
            case ast.Name() | ast.Attribute():
                name = self._dotted(node)
                if name in _CONSTANTS or (name.startswith("contr.") and name in transforms.CONTRASTS):
                    return lambda *_: _CONSTANTS[name] if name in _CONSTANTS else transforms.CONTRASTS[name]()
                return self._column(name)
            case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
                return self._apply(_OPERATORS[type(op)], left, right)
            case ast.UnaryOp(op=sign, operand=operand):
                return self._apply(_OPERATORS[type(sign)], operand)
            case ast.Compare(left=left, ops=[comparison], comparators=[right]) if (
                type(comparison) in _OPERATORS
            ):
                return self._apply(_OPERATORS[type(comparison)], left, right)
            case ast.Call(func=ast.Name(id="Q"), args=[ast.Constant(value=str() as name)], keywords=[]):
                return self._column(name)
            case ast.Call():
                return self._call(node)
        raise self._refusal(node)

    def _call(self, node: ast.Call) -> _Step:
        name = self._dotted(node.func)
        if name not in transforms.FUNCTIONS:
            error = unknown("function", name, [known for known in transforms.FUNCTIONS if "." not in known])
            raise InputError(f"{self.expression.text} is not allowed in a formula. {error}")
        function, key, is_stateful = (
            transforms.FUNCTIONS[name],
            ast.unparse(node),
            name in transforms.STATEFUL,
        )
        self.expression.is_stateful |= is_stateful
        for keyword in node.keywords:
            if keyword.arg is None or keyword.arg.startswith("_") or keyword.arg in ("out", "where"):
                raise self._refusal(keyword)
        if isinstance(function, np.ufunc) and len(node.args) != function.nin:
            raise InputError(f"In {self.expression.text}, {name} takes {function.nin} value(s).")
        arguments = [
            self._contrast(arg) if name in ("C", "factor") and i else self._step(arg)
            for i, arg in enumerate(node.args)
        ]
        keywords = {str(keyword.arg): self._step(keyword.value) for keyword in node.keywords}

        def call(columns: Mapping[str, Column], state: State) -> Any:
            named = {keyword: step(columns, state) for keyword, step in keywords.items()}
            if is_stateful:
                named["_state"] = state.setdefault(key, {})
            return function(*(step(columns, state) for step in arguments), **named)

        return call

    def _contrast(self, node: ast.expr) -> _Step:
        """A coding may be named without calling it: C(g, Sum)."""
        if isinstance(node, ast.Name) and node.id in transforms.CONTRASTS:
            return lambda *_: transforms.CONTRASTS[node.id]()
        return self._step(node)


def _as_float(values: Any) -> Any:
    """Integers would overflow and truth values would not add. A new array, so that no input is written to."""
    return (
        values.astype(np.float64)
        if isinstance(values, np.ndarray) and values.dtype.kind in "fiub"
        else values
    )
