"""Routines as the statements of a programming language, and a whole file from its template."""

import functools
import textwrap
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import jinja2
from numpy.typing import NDArray

from netwright.core.models.spellings import MISSING, TYPOGRAPHY
from netwright.core.models.table import TableModel
from netwright.export.export_model import ExportModel
from netwright.export.standalone import columns
from netwright.export.standalone.expressions import Expression, in_order
from netwright.export.standalone.routines import Routine, routines_of
from netwright.export.templating import item_lines, printable, source_templates

_LINE_WIDTH = 94
_MAX_INLINE = 50  # Characters. A longer expression gets a statement of its own.


@dataclass(frozen=True)
class Language:
    """How a language spells each operation, as a format string.

    The numbered fields are the operands. `table` names the weights or positions, and `all` is the
    operands with commas between. A slice runs from `first` to `last`, or up to `end`.
    """

    operations: Mapping[str, str]
    table: str  # The format of a table's name, given its number.
    scalar: str = "{}"
    first_place: int = 0
    # How an operand is written beside another, given its text and the width of their result.
    broadcast: Callable[[str, Expression, int], str] = lambda text, operand, width: text


class Function(NamedTuple):
    arguments: list[str]
    tables: dict[str, NDArray[Any]]  # Those that it reads, by name.
    statements: list[tuple[str, str]]  # A variable and its value. The last are the results.
    results: list[str]
    widest: int  # Of its expressions.


class _StatementPrinter:
    def __init__(self, language: Language) -> None:
        self.language = language
        self.tables: dict[str, NDArray[Any]] = {}
        self._names: dict[tuple[Any, ...], str] = {}

    def _table(self, x: Expression) -> str:
        data = x.data + self.language.first_place if x.operation == "take" else x.data
        key = data.dtype, data.shape, data.tobytes()
        name = self._names.setdefault(key, self.language.table.format(len(self._names)))
        self.tables[name] = data
        return name

    def function(self, routine: Routine) -> Function:
        order = in_order(routine.results.values())
        n_uses = Counter(operand for x in order for operand in x.operands)
        texts: dict[Expression, str] = {}
        statements, tables, bare = list[tuple[str, str]](), {}, set[Expression]()
        for x in order:
            if x.operation == "argument":
                texts[x] = x.name
                continue
            if x.operation == "constant" and x.width == 1:
                texts[x] = self.language.scalar.format(number(x.data[0]))
                continue
            table = ""
            if x.data.size and x.operation != "slice":
                table = self._table(x)
                tables[table] = self.tables[table]
            text = table if x.operation == "constant" else self._text(x, table, texts, bare)
            if x.operands and (n_uses[x] > 1 or len(text) > _MAX_INLINE):
                statements.append((f"v{len(statements) + 1}", text))
                text = statements[-1][0]
            elif self.language.operations.get(x.operation, "").startswith("{0} "):
                bare.add(x)
            texts[x] = text
        statements += [(name, texts[result]) for name, result in routine.results.items()]
        arguments, widest = [each.name for each in routine.arguments], max(x.width for x in order)
        return Function(arguments, tables, statements, list(routine.results), widest)

    def _text(
        self, x: Expression, table: str, texts: dict[Expression, str], bare: set[Expression]
    ) -> str:
        language = self.language
        form, operands = language.operations[x.operation], []
        for operand in x.operands:
            needs_brackets = operand in bare and form.startswith("{0}")
            text = f"({texts[operand]})" if needs_brackets else texts[operand]
            is_on_each_place = len(x.operands) > 1 and x.operation != "join"
            operands.append(
                language.broadcast(text, operand, x.width) if is_on_each_place else text
            )
        first = int(x.data[0]) + language.first_place if x.operation == "slice" else 0
        ends = {"first": first, "last": first + x.width - 1, "end": first + x.width}
        return form.format(*operands, table=table, all=", ".join(operands), **ends)


def number(value: float) -> str:
    return repr(float(value)).removesuffix(".0")


def number_lines(values: NDArray[Any], separator: str = ", ") -> list[str]:
    """The numbers, row after row, in lines that each end in the separator."""
    return item_lines(list(map(number, values.ravel().tolist())), separator, _LINE_WIDTH)


def comment_lines(text: str, indent: str = "") -> list[str]:
    """The text as wrapped lines for a comment."""
    return textwrap.wrap(
        printable(text), _LINE_WIDTH, subsequent_indent=indent, break_on_hyphens=False
    )


@functools.cache
def _templates() -> jinja2.Environment:
    environment = source_templates("netwright.export.standalone")
    environment.filters |= {"number": number, "number_lines": number_lines}
    return environment


def _manual(exported: ExportModel) -> list[str]:
    """Lines on the model and its columns, for the head of a file."""
    lines = []
    for paragraph in columns.summary(exported):
        lines += [*comment_lines(paragraph), ""]
    outputs = "Outputs, in order:"
    if exported.classifies:
        outputs = (
            f"Outputs, each the {'score' if exported.is_dynamic else 'probability'} of a class:"
        )
    for title, ports in ("Inputs, in order:", exported.inputs), (outputs, exported.outputs):
        if ports:
            texts = (f"{port.column.name!r}: {columns.details(port)}" for port in ports)
            entries = (comment_lines(text.removesuffix(": "), "    ") for text in texts)
            lines += [title, *(f"  {line}" for entry in entries for line in entry), ""]
    return lines


def facts_for(exported: ExportModel, language: Language) -> dict[str, Any]:
    """What every template is given."""
    printer = _StatementPrinter(language)
    functions = {name: printer.function(each) for name, each in routines_of(exported).items()}
    return {
        "exported": exported,
        "manual": _manual(exported),
        "functions": functions,
        "tables": printer.tables,
        "rules": columns.reading_rules(exported),
        "kinds": {port.column.kind for port in exported.inputs},
        "n_offered": len(columns.offered_names(exported)),
        "has_exposure": exported.exposure is not None,
        "is_named": not isinstance(exported.model, TableModel) or exported.model.schema.named,
        "typography": TYPOGRAPHY,
        "missing_words": list(MISSING),
        "input_names": [port.column.name for port in exported.inputs],
        "output_names": [port.column.name for port in exported.outputs],
        "classes": columns.class_labels(exported) if exported.classifies else None,
    }


def render(template: str, **facts: Any) -> str:
    return _templates().get_template(template).render(facts)
