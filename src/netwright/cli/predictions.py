"""The columns that `predict` writes, and a count of the rows that deserve less trust."""

from collections import defaultdict
from collections.abc import Generator, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from netwright.cli.output import rounded
from netwright.core.arrays import Doubles, Floats
from netwright.core.metrics import decide, softmax
from netwright.core.models.table import TableModel
from netwright.core.networks.encoding import InfiniteValueError
from netwright.core.text import counted, listed, quoted, unused_name
from netwright.data.cautions import outside_range
from netwright.data.files.table import Table
from netwright.data.model_inputs import locate_infinity, read_inputs
from netwright.data.parsing.columns import extract

_BLOCK_CELLS = 2**22
_EXAMPLES = 3
_RARE_TOO = " Those that were rare in training count too."


def outputs_for(model: TableModel, values: Floats) -> Doubles:
    try:
        return model.graph.outputs(values, model.arguments.get("n_jobs", -1))
    except InfiniteValueError:
        raise locate_infinity(model.schema, values) from None


def predicted(
    model: TableModel,
    values: Floats,
    outputs: Doubles,
    exposure: pl.Series | None,
    *,
    probabilities: bool,
    coverage: float | None,
) -> pl.DataFrame:
    """A column for each target, then any bounds or probabilities. An exposure gives totals."""
    columns: dict[str, Any] = {}

    def add(name: str, cells: NDArray[Any]) -> None:
        # Polars cannot write an array of Python objects, as text labels are.
        columns[unused_name(name, columns)] = cells.tolist() if cells.dtype == object else cells

    if model.classes is not None:
        add(model.target_names[0], model.classes[decide(outputs, model.costs)])
        if probabilities:
            for label, column in zip(model.classes, softmax(outputs).T, strict=True):
                add(f"p_{label}", rounded(column))
        return pl.DataFrame(columns)
    if exposure is not None:
        outputs = outputs * exposure.to_numpy()[:, None]
    parts, graph = {"": outputs}, model.graph
    if coverage is not None:
        n_jobs = model.arguments.get("n_jobs", -1)
        parts["_low"], parts["_high"] = model.bounds(values, outputs, coverage, n_jobs)
    for ending, part in parts.items():
        for at, name in enumerate(model.target_names):
            add(name + ending, rounded(part[:, at], graph.centres[at], graph.scales[at]))
    return pl.DataFrame(columns)


def exposure_notes(model: TableModel, *, is_given: bool) -> list[str]:
    """Whether the predictions are totals or rates, if they could be either."""
    if model.exposure is None:
        return []
    name = quoted(model.exposure)
    if is_given:
        return [f"Each prediction is a total over the row's {name}."]
    return [f"Each prediction is a rate, for one unit of {name}. For totals, add that column."]


def with_windows(blocks: Generator[Table, None, None], model: TableModel) -> Iterable[Table]:
    """The blocks of a file. For a model of windows, a log's rows get the window around them."""
    first = next(blocks)
    if not (window := first.window_for(model.schema)):
        yield first
        yield from blocks
        return
    table = Table.joined([first, *blocks])
    readings = table.for_model(window.log_schema, model.target_names)
    step = max(_BLOCK_CELLS // len(model.schema.names), 1)
    with table.located():
        log = extract(window.log_schema, readings.frame)
        for start in range(0, len(log), step):
            part = slice(start, start + step)
            frame = pl.DataFrame([*table.frame[part], *window.around(log, part)])
            yield replace(readings, frame=frame, rows=table.rows[part])


def with_kept(cells: pl.DataFrame, keep: Sequence[str], results: pl.DataFrame) -> pl.DataFrame:
    """Put the kept columns before the results. One with a result's name gets "_given" added."""
    results = results.clone()  # insert_column works in place.
    for position, name in enumerate(keep):
        results.insert_column(
            position, cells[name].alias(unused_name(name, results.columns, "_given"))
        )
    return results


@dataclass
class _Tally:
    n_rows: int = 0
    examples: list[Any] = field(default_factory=list)

    def add(self, where: Any, cells: pl.Series) -> None:
        self.n_rows += int(where.sum())
        if len(self.examples) < _EXAMPLES:
            found = cells.filter(where).unique(maintain_order=True).head(_EXAMPLES)
            self.examples = list(dict.fromkeys([*self.examples, *found]))[:_EXAMPLES]


class Doubts:
    """Rows that lie outside the training range, lack a value, or have an unknown category."""

    def __init__(self, model: TableModel) -> None:
        self._model = model
        self._n_rows = 0
        self._outside, self._incomplete = _Tally(), _Tally()
        self._unseen: dict[str, _Tally] = defaultdict(_Tally)

    def read(self, inputs: Table) -> Floats:
        """Count the doubtful rows, and return all rows as the numbers that the model takes."""
        schema, values = self._model.schema, read_inputs(self._model, inputs.frame)
        self._n_rows += len(values)
        self._incomplete.add(np.isnan(values).any(axis=1), inputs.rows)
        for column, codes in zip(schema.columns, values.T, strict=True):
            if column.kind == "category" and (unseen := codes == column.unknown_code).any():
                self._unseen[column.name].add(unseen, inputs.frame[column.name])
        return values

    def check_range(self, inputs: Table, values: Floats, outputs: Doubles) -> None:
        self._outside.add(outside_range(self._model, values, outputs), inputs.rows)

    def _out_of_all(self, tally: _Tally) -> str:
        return f"{tally.n_rows:,} of {counted(self._n_rows, 'row')}"

    def notes(self) -> list[str]:
        faults = {
            "Outside the training range": self._outside,
            "With missing inputs": self._incomplete,
        }
        return [
            f"{fault}: {self._out_of_all(tally)}, such as row {listed(tally.examples, show=str)}."
            for fault, tally in faults.items()
            if tally.n_rows
        ] + self.notes_on_categories()

    def notes_on_categories(self) -> list[str]:
        pooled = {each.name for each in self._model.schema.columns if each.unknown_code >= 0}
        return [
            f"With a category of {quoted(name)} unseen in training: {self._out_of_all(tally)}, "
            f"such as {listed(tally.examples)}.{_RARE_TOO if name in pooled else ''}"
            for name, tally in self._unseen.items()
        ]


def unseen_categories(model: TableModel, inputs: Table) -> list[str]:
    """Notes on a whole table's unknown categories. A faulty cell is an error that names its row."""
    doubts = Doubts(model)
    with inputs.located():
        doubts.read(inputs)
    return doubts.notes_on_categories()
