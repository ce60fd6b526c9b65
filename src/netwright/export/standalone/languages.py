"""Python, JavaScript and MATLAB: how each spells the operations, and keeps users' text as text."""

import json
import re
from typing import Any

from netwright.export.export_model import ExportModel
from netwright.export.standalone.expressions import Expression
from netwright.export.standalone.printing import Language, facts_for, render

_PLAIN = ("sign", "sqrt", "exp", "tanh", "cos", "floor")  # Named alike in all three.
_BLOCK_CELLS = 2**15  # Of the widest matrix that exported Python makes.

# `m` is NumPy or CasADi, with a few functions added.
_PYTHON = Language(
    {
        **{
            name: f"m.{name}({{0}})"
            for name in (*_PLAIN, "silu", "relu", "ramp", "largest", "total")
        },
        "add": "{0} + {1}",
        "subtract": "{0} - {1}",
        "multiply": "{0} * {1}",
        "divide": "{0} / {1}",
        "power": "{0} ** {1}",
        "abs": "m.fabs({0})",
        "minimum": "m.fmin({0}, {1})",
        "maximum": "m.fmax({0}, {1})",
        "less": "m.less({0}, {1})",
        "less_equal": "m.less_equal({0}, {1})",
        "equal": "m.equal({0}, {1})",
        "product": "{0} @ {table}",
        "products": "m.products({0}, {table})",
        "take": "{0}[:, {table}]",
        "slice": "{0}[:, {first}:{end}]",
        "join": "m.join({all})",
    },
    table="t[{}]",
)

# Each becomes a function with a loop of its own, since a loop that takes a callback is far slower.
_JAVASCRIPT_LOOPS = {
    **{name: f"Math.{name}(x)" for name in (*_PLAIN, "abs")},
    "silu": "x / (1 + Math.exp(-x))",
    "relu": "(x + Math.abs(x)) / 2",
    "ramp": "x > 1 ? 1 : x < -1 ? -1 : x",
    "add": "x + y",
    "subtract": "x - y",
    "multiply": "x * y",
    "divide": "x / y",
    "power": "x ** y",
    "minimum": "x < y ? x : y",
    "maximum": "x > y ? x : y",
    "less": "x < y ? 1 : 0",
    "less_equal": "x <= y ? 1 : 0",
    "equal": "x === y ? 1 : 0",
}
_JAVASCRIPT = Language(
    {
        **{name: f"{name}({{all}})" for name in (*_JAVASCRIPT_LOOPS, "largest", "total", "join")},
        "product": "product({0}, {table})",
        "products": "product({0}, {table})",
        "take": "take({0}, {table})",
        "slice": "{0}.slice({first}, {end})",
    },
    table="T{}",
    scalar="[{}]",
)


def _repeated(text: str, operand: Expression, width: int) -> str:
    """Older releases of Simulink do not expand an operand to fit the other."""
    if operand.operation == "constant":
        return text if operand.width == 1 else f"repmat({text}, n, 1)"
    return text if operand.width == width else f"repmat({text}, 1, {width})"


_MATLAB = Language(
    {
        **{name: f"{name}({{0}})" for name in (*_PLAIN, "abs")},
        "add": "{0} + {1}",
        "subtract": "{0} - {1}",
        "multiply": "{0} .* {1}",
        "divide": "{0} ./ {1}",
        "power": "{0} .^ {1}",
        "minimum": "min({0}, {1})",
        "maximum": "max({0}, {1})",
        "silu": "silu({0})",
        "relu": "max({0}, 0)",
        "ramp": "min(max({0}, -1), 1)",
        "less": "double({0} < {1})",
        "less_equal": "double({0} <= {1})",
        "equal": "double({0} == {1})",
        "largest": "max({0}, [], 2)",
        "total": "sum({0}, 2)",
        "product": "{0} * {table}",
        "products": "products({0}, {table})",
        "take": "take({0}, {table})",
        "slice": "take({0}, {first}:{last})",
        "join": "[{all}]",
    },
    table="t{}",
    first_place=1,
    broadcast=_repeated,
)


def python_source(exported: ExportModel) -> str:
    def in_docstring(line: str) -> str:
        return line.replace("\\", "\\\\").replace('"', '\\"')

    facts = facts_for(exported, _PYTHON)
    widest = max(function.widest for function in facts["functions"].values())
    facts |= {
        "block_rows": max(_BLOCK_CELLS // widest, 1),
        "literal": repr,
        "in_docstring": in_docstring,
    }
    return render("python.jinja", **facts)


def javascript_source(exported: ExportModel) -> str:
    """No "<" is followed by "/" or "!", so the text may stand inside a page's script element."""

    def literal(data: Any) -> str:
        return json.dumps(data).replace("<", "\\u003c")

    def in_comment(line: str) -> str:
        return re.sub("<(?=[/!])", r"<\\", line)

    facts = facts_for(exported, _JAVASCRIPT)
    for rule in facts["rules"]:  # An object could not hold every label, such as __proto__.
        rule |= {key: list(part.items()) for key, part in rule.items() if isinstance(part, dict)}
    facts |= {"loops": _JAVASCRIPT_LOOPS, "literal": literal, "in_comment": in_comment}
    return render("javascript.jinja", **facts)


def matlab_sources(exported: ExportModel, name: str) -> dict[str, str]:
    """The text of each file, by its name."""

    def literal(text: str) -> str:
        if text.isascii() and text.isprintable():
            return "'{}'".format(text.replace("'", "''"))
        return f"native2unicode(uint8({list(text.encode(errors='replace'))}), 'UTF-8')"

    facts = facts_for(exported, _MATLAB)
    missing_literals = list(map(literal, facts["missing_words"]))
    facts["date_places"] = [at for at, rule in enumerate(facts["rules"]) if rule["kind"] == "date"]
    facts |= {"name": name, "literal": literal, "missing_literals": missing_literals}
    parts = ("init", "step") if exported.is_dynamic else ("predict",)
    return {f"{name}_{part}.m": render(f"matlab_{part}.jinja", **facts) for part in parts}
