"""Recordings from files: a row for each sample, resampled if they are not evenly spaced."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from netwright.core.arrays import Doubles, Indices, first_true
from netwright.core.errors import DataError
from netwright.core.files import FilePath
from netwright.core.models.dynamic import DynamicModel
from netwright.core.models.model import HasModel, as_model
from netwright.core.text import RowError, counted, listed, quoted
from netwright.data.files import clocks
from netwright.data.files.calendars import Timeline, timeline
from netwright.data.files.options import FileOptions
from netwright.data.files.reading import load_table
from netwright.data.files.resampling import Resampling
from netwright.data.files.table import Table
from netwright.data.parsing import categories, names, numbers

_SAME_UNIT = 10  # Steps that differ by more than this factor are probably in other units.


@dataclass(frozen=True)
class Recording:
    u: pl.DataFrame | None  # None for a plain series.
    y: pl.DataFrame | None  # Empty cells are null. None if the file lacks the outputs.
    sample_time: float | None  # In the time column's unit, or in seconds for dates and clocks.
    time_name: str | None
    table: Table  # A row for each sample, with the notes. Its `located` names the rows in errors.
    units: Mapping[str, str]  # Of the signals whose cells name one, as in 12 V.
    resampling: Resampling | None = None
    timeline: Timeline | None = None

    def by_file_row(self, results: pl.DataFrame) -> tuple[Table, pl.DataFrame]:
        """The file's own rows, and the results for each, given those for each sample."""
        if self.resampling is None:
            return self.table, results
        return self.resampling.table, self.resampling.at_rows(results)

    def _times_at(self, samples: Indices) -> Doubles:
        assert self.timeline is not None and self.sample_time is not None
        times, n_steps = self.timeline.times, self.table.frame.height - 1
        is_on_grid = self.resampling is None or self.resampling.places[-1] == n_steps
        # The sample time is rounded, and would drift.
        step = (times[-1] - times[0]) / n_steps if is_on_grid else self.sample_time
        return times[0] + step * samples

    def later_times(self, count: int) -> pl.Series | None:
        """The times of the next samples, written as the time column has them."""
        if self.timeline is None or self.sample_time is None:
            return None
        later = self._times_at(self.table.frame.height + np.arange(count))
        return self.timeline.cells_at(later).alias(str(self.time_name))

    def sample_times(self) -> pl.Series | None:
        """The time of each sample as a number or a date, however the time column writes it."""
        if self.timeline is None or self.sample_time is None:
            return None
        times = self._times_at(np.arange(self.table.frame.height))
        if moments_at := self.timeline.moments_at:
            return pl.Series(self.time_name, moments_at(times).astype("M8[us]"))
        return self.timeline.cells_at(times).alias(str(self.time_name))


def read_recording(
    path: FilePath,
    inputs: names.Selection,
    outputs: names.Selection,
    *,
    time: str | None = "auto",
    labels: bool | None = None,
    sample_time: float | None = None,
    units: Mapping[str, str] | None = None,
    options: FileOptions | None = None,
) -> Recording:
    """Read the inputs and outputs of a dynamic system from a file.

    Parameters
    ----------
    path : str or path
        The file, in any format that `read_table` reads, with a row for each sample.
    inputs, outputs : column names or positions
        The input and output columns. For a plain time series, `inputs` is None.
    time : str or None
        The time column, which gives the sample time and reveals gaps and uneven steps. "auto" looks
        for one by its name and its values. None means that there is none.
    labels : bool, optional
        Whether the single output holds class labels. By default, it does if it is text.
    sample_time : float, optional
        The step at which to resample, if the samples are unevenly spaced.
    units : dict, optional
        The `units` of an earlier recording. Cells that name a unit of measure must agree with them.
    options : FileOptions, optional
        How to read the file.

    Returns
    -------
    Recording
        The evenly spaced inputs `u` and outputs `y`, with their `sample_time`.
    """
    expected = [*names.typed(inputs), *names.typed(outputs)]
    table = load_table(path, options, expected, lambda first: first.select(outputs))
    u_names, y_names = table.select(inputs), table.select(outputs)
    with table.located():
        if not y_names:
            raise DataError("name at least one output")
        if both := [name for name in u_names if name in y_names]:
            raise DataError(f"{listed(both)} cannot be both an input and an output")
        if labels is None:
            labels = len(y_names) == 1 and _holds_labels(table.frame[y_names[0]], table.notation)
    u_columns, y_columns = ({name: name for name in each} for each in (u_names, y_names))
    return _recording(table, u_columns, y_columns, time, labels, sample_time, units)


def read_recording_for(
    model: DynamicModel | HasModel[DynamicModel],
    path: FilePath,
    *,
    time: str | None = "auto",
    options: FileOptions | None = None,
    keep: names.Selection = None,
) -> Recording:
    """Read the columns that a fitted dynamic model needs, and check the sample time.

    Parameters
    ----------
    model : NARX or RecurrentNet
        The fitted model. The columns of the result are named as it names them.
    path, time, options
        As for `read_recording`. The file may lack the outputs.
    keep : column names or positions, optional
        Columns to keep in the result's `table` exactly as they were written.

    Returns
    -------
    Recording
        As for `read_recording`. Its `y` is None if the file lacks the outputs.
    """
    model = as_model(model)
    inputs, outputs, labels = model.inputs.names, model.outputs.names, model.classifies

    units = model.cell_units

    def as_text(first: Table) -> list[str]:
        numeric = {*(inputs if labels else (*inputs, *outputs))} - units.keys()
        return [*first.select(keep), *(name for name in first.frame.columns if name not in numeric)]

    table = load_table(path, options, [*inputs, *outputs], as_text)
    present = table.frame.columns
    if time == "auto" and model.time_name and names.find(model.time_name, present) is not None:
        time = model.time_name
    with table.located():
        if not model.has_names and any(
            names.find(name, present) is None for name in inputs or outputs
        ):
            found = _in_order(table, inputs, outputs, time)
        else:
            has_outputs = any(names.find(name, present) is not None for name in outputs)
            wanted = [*inputs, *outputs] if has_outputs or not inputs else list(inputs)
            found = [
                present[at]
                for at in names.match(wanted, present, [*inputs, *outputs], blanks=False)
            ]
    u_columns = dict(zip(inputs, found, strict=False))
    y_columns = dict(zip(outputs, found[len(inputs) :], strict=False))
    recording = _recording(table, u_columns, y_columns, time, labels, model.sample_time, units)
    with table.located():
        try:
            model.check_sample_time(recording.sample_time)
        except DataError as error:
            way_out = (
                f"If only the unit of {quoted(recording.time_name)} differs, give `time=None`."
            )
            raise DataError(f"{error} {way_out}") from None
    return recording


def _holds_labels(column: pl.Series, notation: numbers.Notation) -> bool:
    if column.dtype == pl.String:
        return bool(column.count()) and numbers.parse(column, notation, "")[0] is None
    return not column.dtype.is_numeric()


def _time_column(table: Table, time: str | None, signals: Sequence[str]) -> str | None:
    if time is None:
        return None
    return clocks.find(table, signals) if time == "auto" else table.select([time])[0]


def _in_order(
    table: Table, inputs: Sequence[str], outputs: Sequence[str], time: str | None
) -> list[str]:
    clock = _time_column(table, time, ())
    free = [name for name in table.frame.columns if name != clock]
    if len(free) not in (len(inputs), len(inputs) + len(outputs)):
        raise DataError(
            "the model was fitted on arrays without names, so besides the time the file must hold "
            f"just these, in order or by name: {listed([*inputs, *outputs], 12)}"
        )
    return free


def _with_empty_cells(table: Table) -> Table:
    """Restore the empty cells of a one-column file, which pandas writes as a line of ""."""
    n_empty = int(table.positions[-1]) + 1 - table.frame.height if table.frame.height else 0
    if table.frame.width > 1 or not n_empty or not (path := Path(table.source)).is_file():
        return table
    if path.read_bytes().split().count(b'""') < n_empty:
        return table
    places = table.positions.to_numpy()
    rows = np.full(places[-1] + 1, np.nan)
    rows[places] = np.arange(len(places))
    frame = table.frame.select(pl.all().gather(pl.Series(rows, nan_to_null=True).cast(pl.Int64)))
    return replace(table, frame=frame, rows=table.first_row + pl.int_range(len(rows), eager=True))


def _refuse_empty_rows(table: Table) -> None:
    """Without a time, nothing else shows a lost sample. Double spacing is no gap."""
    rows = table.rows.to_numpy()
    steps = np.diff(rows)
    if (at := first_true(steps > steps.min(initial=2))) is not None:
        raise RowError(
            int(rows[at]) + 1,
            "an empty or comment row may be a gap in the recording. If no sample is missing, "
            f"remove the row. Otherwise fill it in, with NaN for an output, {clocks.SPLIT}",
        )


def _recording(
    table: Table,
    inputs: dict[str, str],
    outputs: dict[str, str],
    time: str | None,
    labels: bool,
    wanted_step: float | None,
    known_units: Mapping[str, str] | None,
) -> Recording:
    """`inputs` and `outputs` map the model's names to the file's."""
    units, table = dict(known_units or {}), _with_empty_cells(table)

    def frame(columns: dict[str, str], are_labels: bool) -> pl.DataFrame | None:
        cells = pl.DataFrame({name: table.frame[found] for name, found in columns.items()})
        if are_labels:
            cells = pl.DataFrame([categories.as_labels(column) for column in cells])
        else:
            if known_units is None:
                units.update({each.name: unit for each in cells if (unit := numbers.unit_of(each))})
            wanted = {name: units.get(name, "") for name in columns}
            cells = replace(table, frame=cells).with_numbers(wanted).frame
        return cells if columns else None

    with table.located():
        clock = _time_column(table, time, [*inputs.values(), *outputs.values()])
        if clock is None:
            _refuse_empty_rows(table)
    u, y = frame(inputs, False), frame(outputs, labels)
    notes = (note for name, unit in units.items() for note in numbers.unit_notes(name, unit))
    table = table.noting(*notes)
    if clock is None:
        return Recording(u, y, None, None, table, units)
    return replace(evenly_spaced(table, clock, u, y, wanted_step), units=units)


def evenly_spaced(
    table: Table,
    clock: str,
    u: pl.DataFrame | None,
    y: pl.DataFrame | None,
    wanted_step: float | None = None,
) -> Recording:
    """The signals at even times. Other columns are those of the row last written."""
    with table.located():
        line = timeline(table, clock)
        step, elapsed, is_gap, is_on_grid = clocks.spacing(
            line.times, clock, has_inputs=u is not None
        )
    if step is None or elapsed is None or is_gap is None:
        return Recording(u, y, step, clock, table, {}, timeline=line)
    if is_on_grid:
        places, notes = np.rint(elapsed / step), []
    else:
        if wanted_step and 1 / _SAME_UNIT < wanted_step / step < _SAME_UNIT:
            step = wanted_step
        places, steps = elapsed / step, np.diff(elapsed)
        notes = [
            f"The steps in {quoted(clock)} are uneven, from {steps.min():.3g} to "
            f"{steps.max():.3g}, so the {len(places):,} rows are resampled as "
            f"{int(places[-1] + 1e-9) + 1:,}, {step:g} apart."
        ]
    resampling = Resampling(table, places, is_gap)
    if n_lost := int(resampling.is_lost.sum()):
        inputs = "" if u is None else ", and the inputs are interpolated"
        notes.append(
            f"The times in {quoted(clock)} skip {counted(n_lost, 'sample')} in "
            f"{counted(int(is_gap.sum()), 'gap')}. There the outputs count as missing{inputs}."
        )
    latest = resampling.latest
    return Recording(
        None if u is None else pl.DataFrame([resampling.input(each) for each in u]),
        None if y is None else pl.DataFrame([resampling.output(each) for each in y]),
        step,
        clock,
        replace(table, frame=table.frame[latest], rows=table.rows.gather(latest)).noting(*notes),
        {},
        resampling,
        line,
    )
