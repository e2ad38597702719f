"""Linear hypotheses about coefficients, from text such as "age = 0, 2*lcp - svi = 1" or from a matrix."""

import ast
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from betahat.core import qr
from betahat.core.arrays import Matrix, Vector, column_squares
from betahat.core.errors import InputError, counted, unknown

_NUMBER = r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
_SPELLINGS = {"^": r"(?:\^|\*\*)", "'": "['\"]"}


@dataclass(frozen=True)
class Hypothesis:
    """matrix @ coefficients = targets."""

    matrix: Matrix
    targets: Vector
    labels: list[str]

    def independent(self) -> "Hypothesis":
        """Without the restrictions that earlier ones imply."""
        if len(self.matrix) == 1:
            return self
        sizes = np.abs(self.matrix).max(axis=0)
        columns = (self.matrix / (sizes + (sizes == 0))).T
        factors = qr.from_rows(columns, columns[:, :0], 1e-12 * np.sqrt(column_squares(columns)))
        null = factors.null_space()
        if (np.abs(self.targets @ null) > 1e-9 * np.abs(self.targets) @ np.abs(null)).any():
            raise InputError("The restrictions contradict each other.")
        kept = factors.kept
        return Hypothesis(self.matrix[kept], self.targets[kept], [self.labels[i] for i in kept])


def read_hypothesis(hypothesis: object, targets: object, names: Sequence[str]) -> Hypothesis:
    """Text, a list of texts, or a matrix with a column for each name, in order."""
    texts = [hypothesis] if isinstance(hypothesis, str) else hypothesis
    if isinstance(texts, list | tuple) and texts and all(isinstance(text, str) for text in texts):
        if targets is not None:
            raise InputError("Write the values into the hypothesis, as in 'x = 1'.")
        restrictions = [found for text in texts for found in _restrictions(text, names)]
        forms = np.array([form for form, _ in restrictions])
        result = Hypothesis(forms[:, :-1], -forms[:, -1], [label for _, label in restrictions])
    else:
        result = _of_matrix(hypothesis, targets, len(names))
    for row, target, label in zip(result.matrix, result.targets, result.labels, strict=True):
        sizes = np.abs(row[row != 0])
        if not len(sizes) or not ((sizes > 1e-50) & (sizes < 1e50)).all() or not abs(target) < 1e100:
            raise InputError(f"{label!r} must involve a coefficient, and only numbers of ordinary size.")
    return result


def _of_matrix(matrix: object, targets: object, n_names: int) -> Hypothesis:
    try:
        matrix = np.atleast_2d(np.asarray(matrix, dtype=np.float64))
        targets = np.ravel(np.asarray(0.0 if targets is None else targets, dtype=np.float64))
    except (TypeError, ValueError):
        raise InputError("A hypothesis is text, such as 'a = 0, b = c', or a matrix of numbers.") from None
    if matrix.ndim != 2 or matrix.shape[1] != n_names or not len(matrix):
        raise InputError(f"The matrix needs a column for each of the {n_names} rows of coef_table().")
    if len(targets) not in (1, len(matrix)):
        raise InputError(f"There are {len(targets)} values for {counted(len(matrix), 'row')} of the matrix.")
    return Hypothesis(matrix, np.zeros(len(matrix)) + targets, [f"Row {i}" for i in range(len(matrix))])


def _squashed(text: str) -> str:
    """What a formula's spellings of one expression have in common."""
    return "".join(text.split()).replace("**", "^").replace('"', "'")


def _pattern(name: str) -> str:
    if "(" not in name:
        return re.escape(name)
    return r"\s*".join(_SPELLINGS.get(character) or re.escape(character) for character in _squashed(name))


def _place(written: str, names: Sequence[str]) -> int:
    places = [place for place, name in enumerate(names) if name == written]
    places = places or [place for place, name in enumerate(names) if _squashed(name) == _squashed(written)]
    if not places:
        raise unknown("coefficient", written, names)
    if len(places) > 1:
        raise InputError(f"More than one coefficient is named {written!r}. Rename a column, or use a matrix.")
    return places[0]


def _restrictions(text: str, names: Sequence[str]) -> list[tuple[Vector, str]]:
    """Each as its multiples of the coefficients, then a constant, that together equal zero."""
    # Names may hold any character, so they are found by matching, the longest first.
    squashed = _squashed(text)
    present = [name for name in names if name.strip() and _squashed(name) in squashed]
    known = sorted((name for name in present if not re.fullmatch(_NUMBER, name)), key=len, reverse=True)
    either = "|".join(map(_pattern, known)) or "(?!)"
    token = re.compile(rf"`([^`]*)`|({either})(?![\w\[.])|({_NUMBER})|(==|[-+*/()=,;])|([^\s=,;+*/-]+)")
    clauses: list[tuple[int, list[list[str]]]] = [(0, [[]])]  # where each starts, and its sides as Python
    for match in token.finditer(text):
        quoted, name, number, symbol, other = match.groups()
        sides = clauses[-1][1]
        if other is not None:
            raise unknown("coefficient", other, names)
        if symbol in (",", ";"):
            clauses.append((match.end(), [[]]))
        elif symbol in ("=", "=="):
            sides.append([])
        else:
            sides[-1].append(
                symbol or (f"float('{number}')" if number else f"b{_place(name or quoted, names)}")
            )
    restrictions = []
    for (start, sides), (end, _) in pairwise([*clauses, (len(text) + 1, [])]):
        label = text[start : end - 1].strip()
        try:
            with np.errstate(all="ignore"):
                forms = [_linear(ast.parse(" ".join(side), mode="eval").body, len(names)) for side in sides]
                differences = [left - right for left, right in pairwise(forms)] or forms
        except (SyntaxError, RecursionError, MemoryError):
            raise InputError(
                f"Cannot read {label[:200]!r} as a linear restriction, such as '2*a - b = 1'."
            ) from None
        restrictions += [(form, label) for form in differences]
    return restrictions


def _linear(node: ast.expr, size: int) -> Vector:
    form = np.zeros(size + 1)
    while isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub):  # too deep for recursion
        form += _linear(node.right, size) * (1 if isinstance(node.op, ast.Add) else -1)
        node = node.left
    match node:
        case ast.Name(id=name):
            form[int(name[1:])] += 1.0
        case ast.Call(args=[ast.Constant(value=str() as number)]):
            form[-1] += float(number)
        case ast.UnaryOp(op=sign, operand=operand):
            form += _linear(operand, size) * (-1 if isinstance(sign, ast.USub) else 1)
        case ast.BinOp(left=first, op=ast.Mult() | ast.Div() as op, right=second):
            left, right = _linear(first, size), _linear(second, size)
            if isinstance(op, ast.Mult) and not left[:-1].any():
                left, right = right, left
            if right[:-1].any():
                raise SyntaxError
            form += left * right[-1] if isinstance(op, ast.Mult) else left / right[-1]
        case _:
            raise SyntaxError
    return form
