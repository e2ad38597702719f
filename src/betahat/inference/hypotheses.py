"""Linear hypotheses about coefficients, from text such as "age = 0, 2*lcp - svi = 1" or from a matrix."""

import ast
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from betahat.core import triangle as triangles
from betahat.core.arrays import Matrix, Vector, column_squares
from betahat.core.errors import InputError, unknown

_NUMBER = r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"


@dataclass(frozen=True)
class Hypothesis:
    """matrix @ coefficients = targets."""

    matrix: Matrix
    targets: Vector
    labels: list[str]

    def independent(self) -> "Hypothesis":
        """Without the restrictions that earlier ones imply."""
        sizes = np.abs(self.matrix).max(axis=0)
        columns = (self.matrix / (sizes + (sizes == 0))).T
        triangle = triangles.from_rows(columns, columns[:, :0], 1e-12 * np.sqrt(column_squares(columns)))
        null = triangle.null_space()
        if (np.abs(self.targets @ null) > 1e-9 * np.abs(self.targets) @ np.abs(null)).any():
            raise InputError("The restrictions contradict each other.")
        kept = triangle.kept
        return Hypothesis(self.matrix[kept], self.targets[kept], [self.labels[i] for i in kept])


def read_hypothesis(hypothesis: Any, targets: Any, names: Sequence[str]) -> Hypothesis:
    """Text, a list of texts, or a matrix with a column for each name."""
    texts = [hypothesis] if isinstance(hypothesis, str) else hypothesis
    if isinstance(texts, list | tuple) and texts and all(isinstance(text, str) for text in texts):
        if targets is not None:
            raise InputError("Write the values into the hypothesis, as in 'x = 1'.")
        restrictions = [found for text in texts for found in _restrictions(text, names)]
        forms = np.array([form for form, _ in restrictions])
        result = Hypothesis(forms[:, :-1], -forms[:, -1], [label for _, label in restrictions])
    else:
        matrix = np.atleast_2d(np.asarray(hypothesis, dtype=np.float64))
        if matrix.ndim != 2 or matrix.shape[1] != len(names) or not len(matrix):
            raise InputError(f"The matrix needs a column for each of the {len(names)} rows of coef_table().")
        values = np.zeros(len(matrix)) + (0.0 if targets is None else np.asarray(targets, dtype=np.float64))
        result = Hypothesis(matrix, values, [f"Row {i}" for i in range(len(matrix))])
    for row, target, label in zip(result.matrix, result.targets, result.labels, strict=True):
        if not row.any() or not np.isfinite(row).all() or not np.isfinite(target):
            raise InputError(f"{label!r} must involve a coefficient, and only finite numbers.")
    return result


def _restrictions(text: str, names: Sequence[str]) -> list[tuple[Vector, str]]:
    """Each as its multiples of the coefficients, then a constant, that together equal zero."""
    places = {name: place for place, name in enumerate(names)}
    # Names may hold any character, so they are found by matching, the longest first.
    known = sorted(
        (name for name in names if name in text and not re.fullmatch(_NUMBER, name)), key=len, reverse=True
    )
    either = "|".join(map(re.escape, filter(None, known))) or "(?!)"
    token = re.compile(
        rf"\s*(?:`([^`]*)`|({either})(?![\w\[.])|({_NUMBER})|(==|[-+*/()=,;])|([^\s=,;+*/-]+))"
    )
    clauses: list[tuple[list[str], list[str]]] = [([""], [])]
    for match in token.finditer(text):
        quoted, name, number, symbol, other = match.groups()
        sides, written = clauses[-1]
        if other is not None or (quoted is not None and quoted not in places):
            raise unknown("coefficient", other or quoted, names)
        if symbol in (",", ";"):
            clauses.append(([""], []))
            continue
        written.append(match[0])
        if symbol in ("=", "=="):
            sides.append("")
        else:
            sides[-1] += " " + (
                symbol or (f"{min(float(number), 1e308)!r}" if number else f"b{places[name or quoted]}")
            )
    restrictions = []
    for sides, written in clauses:
        label = "".join(written).strip()
        try:
            with np.errstate(all="ignore"):
                forms = [_linear(ast.parse(side.strip(), mode="eval").body, len(names)) for side in sides]
                differences = [left - right for left, right in pairwise(forms)] or forms
        except (SyntaxError, RecursionError, MemoryError):
            raise InputError(
                f"Cannot read {label!r} as a linear restriction, such as '2*a - b = 1'."
            ) from None
        restrictions += [(form, label) for form in differences]
    return restrictions


def _linear(node: ast.expr, size: int) -> Vector:
    form = np.zeros(size + 1)
    match node:
        case ast.Name(id=name):
            form[int(name[1:])] = 1.0
        case ast.Constant(value=float() as value):
            form[-1] = value
        case ast.UnaryOp(op=sign, operand=operand):
            form = _linear(operand, size) * (-1 if isinstance(sign, ast.USub) else 1)
        case ast.BinOp(left=first, op=op, right=second):
            left, right = _linear(first, size), _linear(second, size)
            if isinstance(op, ast.Add | ast.Sub):
                return left + right if isinstance(op, ast.Add) else left - right
            if isinstance(op, ast.Mult) and not left[:-1].any():
                left, right = right, left
            if right[:-1].any() or not isinstance(op, ast.Mult | ast.Div):
                raise SyntaxError
            form = left * right[-1] if isinstance(op, ast.Mult) else left / right[-1]
        case _:
            raise SyntaxError
    return form
