"""The expressions inside a formula, such as `log(x + 1)`, `poly(x, 3)` or `C(g, ref="b")`.

They are never handed to `eval`. This interpreter knows arithmetic and a list of functions, so a formula
from a file cannot run code. Each function works row by row, or learns a state once from the training
rows, so a value never depends on which other rows are in its chunk.
"""

import ast
import keyword
import operator
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache, reduce

import numpy as np

from betahat.core.errors import InputError, counted, unknown
from betahat.data.formula import transforms
from betahat.data.formula.bases import Learnt
from betahat.data.table import Column, Truths, is_text, is_truth

State = dict[str, Learnt]  # what each stateful call has learnt, by its text
_Step = Callable[[Mapping[str, Column], State], object]

QUOTED = r"""`[^`]*`|"(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'"""
WORD = r"(?:[\w.]|[^\x00-\x7f\s])++"
_PIECE = re.compile(rf"{QUOTED}|{WORD}|\^")
_STAND_IN = re.compile(rf"{QUOTED}|\bquoted_\d+_")
_RESERVED = set(keyword.kwlist) - {"True", "False", "None", "not", "and", "or"}

_OPERATORS: dict[type, Callable[..., object]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.Pow: np.float_power,
    ast.BitAnd: np.logical_and,
    ast.BitOr: np.logical_or,
    ast.And: np.logical_and,
    ast.Or: np.logical_or,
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
    text: str  # in one spelling, however it was spaced and quoted
    inputs: list[str] = field(default_factory=list)  # the columns that it reads
    constants: list[object] = field(default_factory=list)
    is_stateful: bool = False
    step: _Step = field(init=False)

    def evaluate(self, columns: Mapping[str, Column], state: State) -> object:
        """Its value for these rows. An empty state is filled from them."""
        try:
            with np.errstate(all="ignore"):
                return self.step(columns, state)
        except InputError:
            raise
        except (TypeError, ValueError, ArithmeticError, LookupError, AttributeError, RecursionError) as error:
            text = [name for name in self.inputs if is_text(columns[name])]
            cause = str(error).rpartition("() ")[2].rstrip(".")  # without the name of a private function
            if text and isinstance(error, TypeError):
                cause = f"column {text[0]!r} is text, not numbers"
            raise InputError(f"Cannot compute {self.text}: {cause}.") from error


@lru_cache(maxsize=4096)
def parse_expression(text: str) -> Expression:
    """Refuses anything that is not on the list."""
    return _Parser(text).expression


class _Parser:
    def __init__(self, text: str) -> None:
        self.expression = Expression(text)
        self.spellings: dict[str, str] = {}
        try:
            tree = ast.parse(_PIECE.sub(self._as_python, text).strip(), mode="eval")
            self.expression.text = self._spelt(tree)
            self.expression.step = self._step(tree.body)
        except InputError:
            raise
        except (SyntaxError, ValueError, RecursionError, MemoryError, OverflowError):
            raise InputError(
                f"Cannot read {text[:200]!r}. Put a name with spaces or symbols in `backticks`."
            ) from None

    def _as_python(self, match: re.Match[str]) -> str:
        """R's power for Python's exclusive or, and a stand-in for a name that Python would misread."""
        piece = match[0]
        if piece == "^":
            return "**"
        is_plain = piece.isascii() and piece.isidentifier() and not piece.startswith("quoted_")
        if re.match(r"""["']|\.?[0-9]""", piece) or (is_plain and piece not in _RESERVED):
            return piece
        self.spellings[name := f"quoted_{len(self.spellings)}_"] = piece
        return name

    def _spelt(self, node: ast.AST) -> str:
        return _STAND_IN.sub(lambda match: self.spellings.get(match[0], match[0]), ast.unparse(node))

    def _refusal(self, node: ast.AST) -> InputError:
        return InputError(
            f"The formula's {self.expression.text} is not allowed, because of {self._spelt(node)!r}. "
            "Formulas take columns, arithmetic and the listed functions. Compute anything else as a column."
        )

    def _name(self, node: ast.expr) -> str:
        if not isinstance(node, ast.Name):
            raise self._refusal(node)
        return self.spellings.get(node.id, node.id)

    def _column(self, name: str, as_labels: bool = False) -> _Step:
        """Whole numbers that are labels stay as they are, since a float would merge long ones."""
        self.expression.inputs.append(name)

        def column(columns: Mapping[str, Column], _: State) -> object:
            values = columns[name]
            return values if as_labels and values.dtype.kind in "iu" else _as_float(values)

        return column

    def _apply(self, function: Callable[..., object], *operands: ast.expr) -> _Step:
        steps = [self._step(operand) for operand in operands]
        return lambda columns, state: _as_float(function(*(step(columns, state) for step in steps)))

    def _step(self, node: ast.expr, as_labels: bool = False) -> _Step:
        match node:
            case ast.Constant(value=bool() | int() | float() | str() | None as value):
                constant = float(value) if type(value) is int else value
                self.expression.constants.append(constant)
                return lambda *_: constant
            case ast.List(elts=items) | ast.Tuple(elts=items):
                return self._apply(transforms.as_list, *items)
            case ast.Name():
                name = self._name(node)
                if name in _CONSTANTS:
                    return lambda *_: _CONSTANTS[name]
                return self._column(name.strip("`"), as_labels)
            case ast.BoolOp(op=logic, values=operands):
                return self._apply(lambda *values: reduce(_OPERATORS[type(logic)], values), *operands)
            case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
                return self._apply(_OPERATORS[type(op)], left, right)
            case ast.UnaryOp(op=sign, operand=operand):
                return self._apply(_OPERATORS[type(sign)], operand)
            case ast.Compare(left=left, ops=[comparison], comparators=[right]) if (
                type(comparison) in _OPERATORS
            ):
                return self._apply(_OPERATORS[type(comparison)], left, right)
            case ast.Compare(ops=[_, _, *_]):
                raise InputError(f"In {self.expression.text}, bracket each comparison: (a > 0) & (b > 0).")
            case ast.Call(func=ast.Name(id="Q"), args=[ast.Constant(value=str() as name)], keywords=[]):
                return self._column(name, as_labels)
            case ast.Call():
                return self._call(node)
        raise self._refusal(node)

    def _call(self, node: ast.Call) -> _Step:
        name = self._name(node.func)
        if name not in transforms.FUNCTIONS:
            error = unknown("function", name, [known for known in transforms.FUNCTIONS if "." not in known])
            raise InputError(f"{self.expression.text} is not allowed in a formula. {error}")
        function, key = transforms.FUNCTIONS[name], self._spelt(node)
        if name == "offset" and key != self.expression.text:
            raise InputError(
                f"In {self.expression.text}, write offset() outermost, as in offset(log(years))."
            )
        is_stateful, makes_factor = name in transforms.STATEFUL, name in transforms.FACTOR_MAKERS
        self.expression.is_stateful |= is_stateful
        for option in node.keywords:
            if option.arg is None or option.arg.startswith("_") or isinstance(function, np.ufunc):
                raise self._refusal(option)
        if isinstance(function, np.ufunc) and len(node.args) != function.nin:
            raise InputError(f"In {self.expression.text}, {name} takes {counted(function.nin, 'value')}.")
        option_step = self._coding if makes_factor else self._step
        arguments = [
            option_step(value) if place else self._step(value, makes_factor)
            for place, value in enumerate(node.args)
        ]
        options = {self.spellings.get(str(o.arg), str(o.arg)): option_step(o.value) for o in node.keywords}

        def call(columns: Mapping[str, Column], state: State) -> object:
            values = [step(columns, state) for step in arguments]
            named = {option: step(columns, state) for option, step in options.items()}
            if is_stateful:
                named["_state"] = state.setdefault(key, {})
                _check_learnable(values, is_learning=not state[key])
            return function(*values, **named)

        return call

    def _coding(self, node: ast.expr) -> _Step:
        """A coding may be named without calling it: C(g, contr.sum)."""
        if isinstance(node, ast.Name) and (coding := transforms.CONTRASTS.get(self._name(node))):
            return lambda *_: coding()
        return self._step(node)


def _check_learnable(values: list[object], is_learning: bool) -> None:
    if not values or not isinstance(values[0], np.ndarray) or values[0].dtype.kind != "f":
        raise TypeError("the first argument must be a column of numbers")
    if is_learning and not np.isfinite(values[0]).all():
        raise ValueError("its argument is infinite or undefined in some rows. Drop or correct them")


def _as_float(values: object) -> object:
    """Integers would overflow and truth values would not add. A new array, so that no input is written to."""
    if not isinstance(values, np.ndarray) or values.dtype.kind not in "fiub":
        return values
    return values.astype(np.float64).view(Truths if is_truth(values) else np.ndarray)
