"""What an export wrote, what it takes on a chip, and what it cost in accuracy."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from netwright.core.errors import NetwrightError
from netwright.core.models.table import TableModel
from netwright.core.text import counted, listed, quoted
from netwright.export.export_model import ExportModel
from netwright.export.simulator import AccuracyLoss, TargetLoss

# The difference that ruins a model is half its own error, but within these shares of the spread.
_RUINOUS, _RUINOUS_IF_UNKNOWN = (0.002, 0.05), 0.02
_NOTABLE_GROWTH = 1.02


@dataclass(frozen=True)
class Report:
    """The result of an export. Print it for a summary.

    Attributes
    ----------
    files : tuple of Path
        The files that were written.
    notes : tuple of str
        What a caller of the exported code should know, such as the offsets of columns.
    flash_bytes, ram_bytes : int or None
        For C, the estimated memory that it takes on a Cortex-M0.
    loss : AccuracyLoss or None
        For integer C, how far its outputs are from the original's.
    checked_on : {"data", "probe points"} or None
        The rows on which that was measured. Probe points are synthetic rows.
    """

    files: tuple[Path, ...]
    notes: tuple[str, ...] = ()
    flash_bytes: int | None = None
    ram_bytes: int | None = None
    loss: AccuracyLoss | None = None
    checked_on: str | None = None

    def __str__(self) -> str:
        return "\n".join([*self.lines(), *(f"Note: {note}" for note in self.notes)])

    def lines(self) -> list[str]:
        """The lines of the summary, without the notes."""
        facts = {"Wrote": ", ".join(map(str, self.files))}
        if self.flash_bytes is not None:
            facts["Flash"] = (
                f"about {self.flash_bytes:,} bytes on a Cortex-M0, library routines included"
            )
            facts["RAM"] = f"about {self.ram_bytes:,} bytes, stack included"
        if (loss := self.loss) is not None:
            rows = counted(loss.n_rows, "row") + " of data"
            facts["Checked on"] = (
                rows if self.checked_on == "data" else f"{loss.n_rows:,} probe points"
            )
            facts["Accuracy lost"] = _describe_difference(loss)
            if loss.changed is not None:
                facts["Class changed"] = f"in {loss.changed:.2%} of them"
            if loss.errors is not None:
                facts["Error"] = _describe_errors(*loss.errors, classifies=loss.changed is not None)
        lines = [f"{name + ':':<15}{value}" for name, value in facts.items()]
        return lines + [_describe_target(each) for each in (loss.targets if loss else ())]


def _describe_target(loss: TargetLoss) -> str:
    unit = f" {loss.unit}" if loss.unit else ""
    text = (
        f"In its units:  {quoted(loss.name)} moves by {loss.difference:.2g}{unit}, and at worst by "
        f"{loss.worst:.2g}{unit} where it is {loss.worst_at:.7g}"
    )
    if loss.errors:
        before, after = loss.errors
        text += f"; its error of {before:.4g}{unit} is now {after:.4g}"
    return text


def _describe_difference(loss: AccuracyLoss) -> str:
    sizes = f"{100 * loss.difference:.2g}%"
    if loss.changed is None:
        return f"outputs move by {sizes} of the target's spread (at worst {100 * loss.worst:.2g}%)"
    return f"class outputs move by {loss.difference:.2g} (at worst {loss.worst:.2g})"


def _describe_errors(before: float, after: float, *, classifies: bool) -> str:
    if classifies:
        return f"{before:.2%} wrong, now {after:.2%} ({100 * (after - before):+.2f} points)"
    growth = f" ({after / before - 1:+.2%})" if before else ""
    return f"{before:.4g} of the target's spread, now {after:.4g}{growth}"


def notes_on_ports(exported: ExportModel) -> list[str]:
    """Notes for C and ONNX on rates, offsets and the columns that are not inputs."""
    notes = [exported.rate_note] if exported.rate_note else []
    for ports, what in (exported.inputs, "Pass {} less {}"), (exported.outputs, "Add {1} to {0}"):
        if shifted := [port for port in ports if port.offset]:
            names = listed([port.column.name for port in shifted])
            offsets = listed([port.offset for port in shifted], show=repr)
            has_dates = any(port.column.kind == "date" for port in shifted)
            dates = " (dates are days since 1970)" if has_dates else ""
            notes.append(f"{what.format(names, offsets)}{dates}: a float is too coarse otherwise.")
    if isinstance(exported.model, TableModel):
        read = {port.column.name for port in exported.inputs}
        read.add(exported.model.exposure or "")
        if unread := [name for name in exported.model.schema.names if name not in read]:
            notes.append(f"Not among the inputs, since the model ignores it: {listed(unread)}.")
    return notes


def notes_on_windows(exported: ExportModel) -> list[str]:
    model = exported.model
    lacks_ranges = isinstance(model, TableModel) and model.classifies and not model.window_ranges
    if lacks_ranges and exported.window:
        return [
            "This model file holds no summary of its training windows, so the range check looks "
            "only at single samples. Fit the model again to have whole windows checked."
        ]
    return []


def notes_on_loss(exported: ExportModel, loss: AccuracyLoss, tolerance: float | None) -> list[str]:
    """Notes on the accuracy that integers lose. Raises an error if they would ruin the model."""
    error = loss.errors[0] if loss.errors and not exported.classifies else exported.own_error
    if tolerance is None:
        tolerance = _RUINOUS_IF_UNKNOWN if error is None else float(np.clip(error / 2, *_RUINOUS))
    notes = []
    if loss.n_saturated:
        rows = counted(loss.n_saturated, "row has", "rows have")
        notes.append(f"{rows} an input so far beyond the training range that it saturates.")
    if not loss.difference <= tolerance:
        cause = notes or [
            "The usual causes are an input with a very long tail (take its logarithm), large "
            "weights that cancel (use weight decay), and a plant that integrates."
        ]
        raise NetwrightError(
            "Nothing was written, because fixed point would ruin this model: "
            f"{_describe_difference(loss)}. {cause[0]} Export it in floating point, or accept this "
            f"with `tolerance={1.1 * loss.difference:.2g}`."
        )
    if error is not None and np.hypot(error, loss.difference) > _NOTABLE_GROWTH * error:
        notes.append(
            "The model is so precise that fixed point is likely to add over 2% to its error."
        )
    return notes
