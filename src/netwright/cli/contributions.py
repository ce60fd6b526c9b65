"""The reasons for predictions, as `netwright explain` shows and writes them."""

import numpy as np
import polars as pl

from netwright.analysis.explain.contributions import Waterfall, explained, explainer_for
from netwright.cli import saved, terminal
from netwright.cli.output import TableWriter
from netwright.cli.predictions import unseen_categories
from netwright.core.errors import NetwrightError
from netwright.core.models.table import TableModel
from netwright.core.text import quoted
from netwright.data.files.options import FileOptions
from netwright.data.files.table import Table

_BLOCK_CELLS = 2**16


class Reasons:
    """A table's contributions, against the rows of a file or else the model's summaries."""

    def __init__(
        self,
        model: TableModel,
        inputs: Table,
        background: str | None,
        reading: FileOptions,
        effort: float,
    ) -> None:
        self._model, self._inputs = model, inputs
        if model.exposure:
            terminal.note(f"Each prediction is a rate, for one unit of {quoted(model.exposure)}.")
        if background is None:
            self._explainer = explainer_for(model, None, effort)
            return
        others = saved.read_inputs(model, background, reading.for_another_file())
        for note in (*others.notes, *unseen_categories(model, others)):
            terminal.note(f"{others.source}: {note}")
        with others.located():
            self._explainer = explainer_for(model, others.frame, effort)

    def waterfall(self, number: int, output: str | None) -> Waterfall:
        """For the row of that number in the file."""
        inputs = self._inputs
        if not len(places := np.flatnonzero(inputs.rows.to_numpy() == number)):
            raise NetwrightError(
                f"{inputs.source} has no data in row {number}. Counted as a spreadsheet shows "
                f"them, its rows run from {inputs.rows[0]} to {inputs.rows[-1]}"
            )
        row = inputs.frame.slice(int(places[0]), 1)
        return explained(self._model, self._explainer, row).waterfall(0, output)

    def write_all(self, write: TableWriter) -> None:
        """For each output: the base, a column for each input in use, and the prediction."""
        model, inputs = self._model, self._inputs
        used = [column.name for column in model.schema.columns]
        places = np.flatnonzero(np.isin(model.schema.names, used))
        step, positions = _BLOCK_CELLS // len(used) + 1, inputs.positions
        with terminal.progress_bar("Explaining") as advance:
            for start in range(0, len(positions), step):
                found = explained(model, self._explainer, inputs.frame.slice(start, step))
                shape = len(found.values), -1, len(found.outputs)
                base = np.broadcast_to(found.base, found.predictions.shape)
                parts = base, found.values[:, places], found.predictions
                cells = np.hstack([part.reshape(shape) for part in parts]).swapaxes(1, 2)
                header = _header(used, found.outputs)
                rows = pl.DataFrame(cells.reshape(len(cells), -1), header, orient="row")
                write(rows, positions.slice(start, step))
                advance(min((start + step) / len(positions), 1))


def _header(inputs: list[str], outputs: list[str]) -> list[str]:
    ends = ["(base)", "(prediction)"]
    while set(ends) & set(inputs):
        ends = [f"{name}_" for name in ends]
    names = [ends[0], *inputs, ends[1]]
    return names if len(outputs) == 1 else [f"{y}: {name}" for y in outputs for name in names]
