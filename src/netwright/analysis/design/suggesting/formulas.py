"""Arithmetic on named columns, as users write it: "cement + slag <= 500". Nothing is executed."""

import ast
import itertools
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from netwright.core.arrays import Doubles
from netwright.core.errors import NetwrightError
from netwright.core.text import quoted
from netwright.data.parsing import names

Dual = tuple[Any, Any]  # A column of values, and their derivatives as points by inputs.
Formula = Callable[[Callable[[int], Dual]], Dual]  # It is given each name's dual, by position.

_MAX_LENGTH = 20_000
_RULES: dict[type, Callable[[Any, Any, Any, Any], Dual]] = {
    ast.Add: lambda a, da, b, db: (a + b, da + db),
    ast.Sub: lambda a, da, b, db: (a - b, da - db),
    ast.Mult: lambda a, da, b, db: (a * b, da * b + a * db),
    ast.Div: lambda a, da, b, db: (a / b, (da - a / b * db) / b),
    ast.Pow: lambda a, da, b, _: (a**b, b * a ** (b - 1) * da),
}
_AT_MOST, _AT_LEAST = (-np.inf, 0.0), (0.0, np.inf)
_LIMITS = {
    ast.Lt: _AT_MOST,
    ast.LtE: _AT_MOST,
    ast.Gt: _AT_LEAST,
    ast.GtE: _AT_LEAST,
    ast.Eq: (0.0, 0.0),
}


class FormulaParser:
    """Parses formulas over the `known` names. A name in `barred` raises the error given for it."""

    def __init__(self, known: Sequence[str], barred: dict[str, str]) -> None:
        self._known, self._barred = [*known, *barred], barred
        # Names with spaces or signs in them need no quotes. One that is a number needs backticks.
        odd = [n for n in self._known if not re.fullmatch(r"[\d.e+-]*\d[\d.]*|[\d.]*", n)]
        listed = "|".join(map(re.escape, sorted(odd, key=len, reverse=True)))
        self._pattern = re.compile(rf"`([^`]+)`|(?<![\w.])({listed}|[^\W\d]\w*)(?!\w)")

    def quantity(self, text: Any) -> Formula:
        if isinstance(text, str) and names.find(text, self._known) is not None:
            at = self._position(text)
            return lambda dual_of: dual_of(at)
        return self._formula(self._parse(text), text)

    def named(self, text: str) -> list[str]:
        """The names that a formula or a constraint holds."""
        if (at := names.find(text, self._known)) is not None:
            return [self._known[at]]
        nodes = ast.walk(self._parse(text))
        return [self._known[int(node.id[1:])] for node in nodes if isinstance(node, ast.Name)]

    def conditions(self, text: Any) -> list[tuple[Formula, Doubles]]:
        """For each comparison, the formula `left - right` and its lower and upper limits."""
        tree = self._parse(text)
        if not (isinstance(tree, ast.Compare) and all(type(op) in _LIMITS for op in tree.ops)):
            raise NetwrightError(
                f'A constraint needs <=, >= or ==, as in "a + b <= 5", not {text!r}.'
            )
        sides = itertools.pairwise([tree.left, *tree.comparators])
        return [
            (self._formula(ast.BinOp(left, ast.Sub(), right), text), np.array(_LIMITS[type(op)]))
            for op, (left, right) in zip(tree.ops, sides, strict=True)
        ]

    def _position(self, name: str) -> int:
        if (at := names.find(name, self._known)) is None:
            raise names.UnknownColumnError(names.not_found(name, self._known))
        if reason := self._barred.get(self._known[at]):
            raise NetwrightError(f"{quoted(self._known[at])} {reason}")
        return at

    def _parse(self, text: Any) -> ast.expr:
        if not isinstance(text, str) or len(text) > _MAX_LENGTH:
            raise NetwrightError(f"Expected a column's name or a formula, not {text!r:.80}.")
        code = self._pattern.sub(lambda found: f" _{self._position(found[1] or found[2])} ", text)
        code = re.sub(r"(?<![<>=!])=(?!=)", "==", code.replace("^", "**"))
        try:
            return ast.parse(code.replace("≤", "<=").replace("≥", ">=").strip(), mode="eval").body
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            raise _unreadable(text) from None

    def _formula(self, node: ast.expr, text: str) -> Formula:
        # A long sum is a deep tree, so it is put in postfix order and worked out on a stack.
        steps: list[Any] = []
        pending = [node]
        while pending:
            match pending.pop():
                case ast.Name(name):
                    steps.append(int(name[1:]))
                case ast.Constant(int(number) | float(number)) if abs(number) < 1e300:
                    steps.append((np.float64(number), 0.0))
                case ast.UnaryOp(ast.USub() | ast.UAdd() as sign, operand):
                    op = ast.Sub() if isinstance(sign, ast.USub) else ast.Add()
                    pending.append(ast.BinOp(ast.Constant(0), op, operand))
                case ast.BinOp(left, op, right) if type(op) in _RULES:
                    if isinstance(op, ast.Pow) and any(
                        isinstance(n, ast.Name) for n in ast.walk(right)
                    ):
                        raise _unreadable(text)
                    steps.append(_RULES[type(op)])
                    pending += [left, right]
                case _:
                    raise _unreadable(text)
        if not any(isinstance(step, int) for step in steps):
            raise NetwrightError(f"{text!r} has a part that names no column.")

        def formula(dual_of: Callable[[int], Dual]) -> Dual:
            stack: list[Dual] = []
            with np.errstate(all="ignore"):  # A point where it is not finite is never chosen.
                for step in reversed(steps):
                    if callable(step):
                        stack[-2:] = [step(*stack[-2], *stack[-1])]
                    else:
                        stack.append(dual_of(step) if isinstance(step, int) else step)
            return stack[0]

        return formula


def _unreadable(text: str) -> NetwrightError:
    return NetwrightError(
        f"Cannot read {text!r:.200}. A formula may contain column names, numbers, brackets, + - * "
        "/ and ** with a number as the exponent."
    )
