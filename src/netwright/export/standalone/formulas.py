"""Expressions as the formulas of one row of a spreadsheet, for Excel 2016 and LibreOffice.

Those have no way to name a value inside a formula. A value that is needed twice is either worked
out twice, or kept in cells of its own in every row, whichever costs less.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from xlsxwriter.utility import xl_col_to_name

from netwright.core.arrays import Doubles
from netwright.export.standalone.expressions import Expression, in_order
from netwright.export.standalone.printing import number

ROW = "@"  # Stands for the number of the row.
_CELL_COST = 60  # Keeping a value in a cell costs about as much as this many multiplications.
# Excel allows 8,192 characters and 64 levels. These are for one operand, with all its repeats.
_MAX_LENGTH, _MAX_DEPTH = 2500, 30

_OPERATIONS = {
    **{name: f"{name.upper()}({{0}})" for name in ("abs", "sign", "sqrt", "exp", "tanh", "cos")},
    "floor": "INT({0})",
    "add": "({0}+{1})",
    "subtract": "({0}-{1})",
    "multiply": "({0}*{1})",
    "divide": "({0}/{1})",
    "power": "({0}^{1})",
    "minimum": "IF({0}<{1},{0},{1})",
    "maximum": "IF({0}>{1},{0},{1})",
    "silu": "({0}*(TANH({0}/2)+1)/2)",  # EXP could overflow.
    # LibreOffice is slow at IF on wide arrays.
    "relu": "(({0}+ABS({0}))/2)",
    "ramp": "((ABS({0}+1)-ABS({0}-1))/2)",
    "less": "(1*({0}<{1}))",
    "less_equal": "(1*({0}<={1}))",
    "equal": "(1*({0}={1}))",
    "largest": "MAX({0})",
    "total": "SUM({0})",
    "product": "MMULT({0},{table})",
    "take": "MMULT({0},{table})",
}


class Cells(NamedTuple):
    """Neighbouring cells of a row."""

    first: int  # The column, from 0.
    width: int = 1

    def __str__(self) -> str:
        ends = dict.fromkeys([self.first, self.first + self.width - 1])
        return ":".join(f"{xl_col_to_name(column)}{ROW}" for column in ends)

    def fixed(self) -> str:
        """A reference that keeps its columns when it is copied."""
        return "$" + str(self).replace(":", ":$")

    def at(self, place: int, width: int = 1) -> "Cells":
        return Cells(self.first + place, width)


class _CellFormula(NamedTuple):
    text: str
    cost: int = 0  # In multiplications.
    depth: int = 0


class Working:
    """The columns in which a row is worked out, and the tables of numbers that they read."""

    def __init__(self, first_column: int) -> None:
        self.end = first_column
        self.formulas: dict[Cells, str] = {}
        self.tables: dict[str, Doubles] = {}  # By name.
        self.cost = 0  # Of one row, in multiplications.
        self._names: dict[tuple[tuple[int, ...], bytes], str] = {}

    def add(self, formula: str, width: int = 1) -> Cells:
        cells = Cells(self.end, width)
        self.formulas[cells] = formula
        self.end += width
        self.cost += _CELL_COST * width
        return cells

    def _table(self, numbers: Doubles) -> str:
        name = self._names.setdefault((numbers.shape, numbers.tobytes()), f"w_{len(self._names)}")
        self.tables[name] = numbers
        return name

    def work_out(
        self, results: Sequence[Expression], given: Mapping[Expression, Cells], condition: Cells
    ) -> list[Cells]:
        """Add the formulas for these results. They do no work in a row that fails the condition."""
        order, kept = in_order(results), dict(given)
        n_uses, must_keep = Counter[Expression](), set(results)
        for x in order:
            for at, operand in enumerate(x.operands):
                n_uses[operand] += _OPERATIONS.get(x.operation, "").count(f"{{{at}}}") or 1
            if x.operation == "slice":
                must_keep.add(x.operands[0])

        def keep(x: Expression) -> Cells:
            self.cost += formulas[x].cost
            return self.add(f"IF({condition},{formulas[x].text},0)", x.width)

        formulas: dict[Expression, _CellFormula] = {}
        for x in order:
            if x.operation == "slice":
                kept[x] = kept[x.operands[0]].at(int(x.data[0]), x.width)
            elif x.operation == "join":
                first, *_ = [keep(part) for part in x.operands]
                kept[x] = first.at(0, x.width)
            elif x not in kept:
                formulas[x] = self._formula(x, [formulas[each] for each in x.operands])
                if x in must_keep or _is_worth_keeping(x, formulas[x], n_uses[x]):
                    kept[x] = keep(x)
            if x in kept:
                formulas[x] = _CellFormula(str(kept[x]), x.width)
        return [kept[result] for result in results]

    def _formula(self, x: Expression, operands: list[_CellFormula]) -> _CellFormula:
        if x.operation == "constant" and x.width == 1:
            text = number(x.data[0]).upper()
            return _CellFormula(f"({text})" if x.data[0] < 0 else text)
        if x.operation == "constant":
            return _CellFormula(self._table(x.data[None]), x.width)
        weights = x.data
        if x.operation == "take":
            weights = (np.arange(x.operands[0].width)[:, None] == x.data).astype(np.float64)
        form = _OPERATIONS[x.operation]
        table = self._table(weights) if weights.size else ""
        repeated = sum(form.count(f"{{{at}}}") * each.cost for at, each in enumerate(operands))
        return _CellFormula(
            form.format(*(each.text for each in operands), table=table),
            repeated + (weights.size or x.width),
            max(each.depth for each in operands) + 1,
        )


def _is_worth_keeping(x: Expression, formula: _CellFormula, n_uses: int) -> bool:
    if x.operation == "constant":
        return False
    is_too_large = n_uses * len(formula.text) > _MAX_LENGTH or formula.depth > _MAX_DEPTH
    return is_too_large or (n_uses - 1) * formula.cost > _CELL_COST * x.width
