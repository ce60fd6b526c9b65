"""The functions that users call: each checks a model, prints it, and writes its files."""

import keyword
import re
import sys
from collections.abc import Mapping
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from netwright.core.errors import NetwrightError
from netwright.core.files import FileKind, FilePath, check_writable, replacing
from netwright.core.models.dynamic import DynamicModel
from netwright.core.models.model import HasModel, class_name
from netwright.core.models.table import TableModel
from netwright.core.networks.graph import Graph
from netwright.core.options import require_choice, require_count, require_number
from netwright.core.text import counted, listed, quoted
from netwright.export.c_text import SIGNATURE
from netwright.export.export_model import ExportModel, TableExport
from netwright.export.fixed_c import FixedC
from netwright.export.float_c import FloatC
from netwright.export.report import Report, describe_difference
from netwright.export.simulator import AccuracyLoss, Quantized, quantize_model

_INCLUDED = ("math", "stddef", "stdint", "string")  # Headers that a model's own must not hide.
_SINGLE_TOLERANCE = 5e-5  # Of the target's spread: half of what is promised.
# The difference that ruins a model is half its own error, but within these shares of the spread.
_RUINOUS, _RUINOUS_IF_UNKNOWN = (0.002, 0.05), 0.02
_NOTABLE_GROWTH = 1.02
_USUAL_COVERAGE = 0.9

Exportable = TableModel | DynamicModel | HasModel[TableModel | DynamicModel]

_WAY_OUT = "Move it, or give another `name=`"
_C_SOURCE = FileKind.marked("C that netwright wrote", SIGNATURE.encode(), way_out=_WAY_OUT)
_PRODUCER_FIELD = b"\x12\x09netwright"  # It follows the version, at the start of an ONNX file.
_ONNX = FileKind.marked("ONNX that netwright wrote", _PRODUCER_FIELD, within=8, way_out=_WAY_OUT)
_SOURCE = FileKind.marked(
    "code that netwright wrote", b"Written by netwright", 1500, way_out=_WAY_OUT
)
# A spreadsheet drops the archive's comment when it saves, which protects the rows typed into it.
_WORKBOOK_MARK = b"A model that netwright wrote."
_WORKBOOK = FileKind.ending_in("a model as netwright wrote it", _WORKBOOK_MARK, way_out=_WAY_OUT)
_KINDS = {".h": _C_SOURCE, ".c": _C_SOURCE, ".onnx": _ONNX, ".xlsx": _WORKBOOK}
_KINDS |= dict.fromkeys([".py", ".mjs", ".m"], _SOURCE)


def to_c(
    model: Exportable,
    folder: FilePath,
    name: str = "model",
    *,
    precision: str = "auto",
    interval: float | None = None,
) -> Report:
    """Write NAME.h and NAME.c, in C99 with floating point. The header says how to call them.

    Parameters
    ----------
    precision : "auto", "single" or "double", of the arithmetic. Inputs and outputs are floats.
        "auto" is single, unless that would stray from Python by 1e-4 of the target's spread.
    interval : the coverage of the intervals that `NAME_predict_interval` gives, such as 0.9.
    """
    exported = _export_model(model, name, interval)
    _check_destination(folder, name, ".h", ".c")
    double, notes = _uses_double(exported, precision)
    code = FloatC(exported, double=double)
    notes = [*_notes_on_ports(exported), *_notes_on_windows(exported), *notes]
    return Report(_write(folder, code.files(name)), tuple(notes), code.flash_bytes, code.ram_bytes)


def to_fixed_c(
    model: Exportable,
    folder: FilePath,
    name: str = "model",
    *,
    X: Any = None,
    y: Any = None,
    tolerance: float | None = None,
    interval: float | None = None,
) -> Report:
    """Write NAME.h and NAME.c, in C99 with 16-bit integers, unless those would ruin the model.

    Parameters
    ----------
    X, y : rows on which to measure what is lost, in place of probe points; y is optional.
        They change nothing in the files.
    tolerance : the most that outputs may move, as the root mean square over the target's spread.
        By default it is half the model's own error, but from 0.002 to 0.05; or else 0.02.
    interval : as for `to_c`.
    """
    exported = _export_model(model, name, interval)
    if tolerance is not None:
        require_number("tolerance", tolerance)
    if X is None and y is not None:
        raise NetwrightError("y needs the rows that it belongs to: give X too.")
    _check_destination(folder, name, ".h", ".c")
    batches = exported.probes(seed=0) if X is None else [exported.read(X, y)]
    quantized = quantize_model(exported)
    loss, code = quantized.loss(batches), FixedC(quantized)
    notes = (*_notes_on_ports(exported), *_notes_on_windows(exported))
    notes += tuple(_judge(exported, loss, tolerance))
    if quantized.bits > 16:
        notes += ("Feedback magnifies rounding, so weights and states have 24 bits, not 16.",)
    files, rows = _write(folder, code.files(name)), "probe points" if X is None else "data"
    return Report(files, notes, code.flash_bytes, code.ram_bytes, loss, rows)


def to_onnx(
    model: Exportable, folder: FilePath, name: str = "model", *, precision: str = "auto"
) -> Report:
    """Write NAME.onnx. Numbers go in as one float32 matrix, and each column of text by its name.

    A dynamic model becomes one step, from inputs and a state to outputs and the next state.
    NAME_correct.onnx is the same step with measured outputs. `precision` is as for `to_c`.
    """
    exported = _export_model(model, name)
    if not find_spec("onnx"):
        raise NetwrightError("ONNX needs a package. Install it with: pip install 'netwright[onnx]'")
    from netwright.export.onnx_graph import onnx_files

    _check_destination(folder, name, ".onnx")
    double, notes = _uses_double(exported, precision)
    contents = onnx_files(exported, name, double=double)
    return Report(_write(folder, contents), (*_notes_on_ports(exported), *notes))


def to_python(
    model: Exportable, folder: FilePath, name: str = "model", *, interval: float | None = None
) -> Report:
    """Write NAME.py, a module that needs only NumPy, and that also takes CasADi symbols.

    Parameters
    ----------
    interval : the coverage of the prediction intervals. By default it is 0.9, if the model has any.
    """
    from netwright.export.standalone.languages import python_source

    exported, notes = _standalone_model(model, name, interval)
    if keyword.iskeyword(name) or name in {*sys.stdlib_module_names, "numpy", "casadi"}:
        raise NetwrightError(f"Python already uses the name {name}. Give another `name=`.")
    _check_destination(folder, name, ".py")
    return Report(_write(folder, {f"{name}.py": python_source(exported)}), notes)


def to_javascript(
    model: Exportable, folder: FilePath, name: str = "model", *, interval: float | None = None
) -> Report:
    """Write NAME.mjs, a module for a browser or Node. `interval` is as for `to_python`."""
    from netwright.export.standalone.languages import javascript_source

    exported, notes = _standalone_model(model, name, interval)
    _check_destination(folder, name, ".mjs")
    return Report(_write(folder, {f"{name}.mjs": javascript_source(exported)}), notes)


def javascript_text(model: Exportable, *, interval: float | None = None) -> str:
    """The module that `to_javascript` writes. It may stand inside a page's script element."""
    from netwright.export.standalone.languages import javascript_source

    return javascript_source(_standalone_model(model, "model", interval)[0])


def to_matlab(
    model: Exportable, folder: FilePath, name: str = "model", *, interval: float | None = None
) -> Report:
    """Write NAME_predict.m, or for a dynamic model NAME_init.m and NAME_step.m.

    They are for MATLAB, Simulink and GNU Octave. `interval` is as for `to_python`.
    """
    from netwright.export.standalone.languages import matlab_sources

    exported, notes = _standalone_model(model, name, interval)
    _check_destination(folder, name)
    return Report(_write(folder, matlab_sources(exported, name)), notes)


def to_excel(
    model: Exportable,
    folder: FilePath,
    name: str = "model",
    *,
    interval: float | None = None,
    rows: int | None = None,
) -> Report:
    """Write NAME.xlsx, a workbook whose formulas predict the rows that are typed into it.

    Parameters
    ----------
    interval : as for `to_python`.
    rows : how many rows get formulas. By default it is 1,000, or fewer for a large model.
    """
    from netwright.export.standalone.workbook import workbook

    exported, notes = _standalone_model(model, name, interval)
    if not isinstance(exported, TableExport):
        raise NetwrightError(
            "A workbook cannot hold a dynamic model. Export it to Python, MATLAB or JavaScript."
        )
    if rows is not None:
        require_count("rows", rows)
    _check_destination(folder, name, ".xlsx")
    content, n_rows = workbook(exported, rows, _WORKBOOK_MARK)
    if rows is None:
        notes += (f"The workbook has formulas for {n_rows:,} rows. `rows=` gives more or fewer.",)
    return Report(_write(folder, {f"{name}.xlsx": content}), notes)


def quantize(model: Exportable) -> Quantized:
    """The model that `to_fixed_c` writes, to run in Python."""
    return quantize_model(_export_model(model))


def flash_bytes(graph: Graph, classifies: bool = False, model: TableModel | None = None) -> int:
    """The most flash that a graph's integer C should take on a Cortex-M0, whatever its error.

    With a `model` that the graph is for, its costs, missing codes and windows count too.
    """
    exported = TableExport.of(graph, classifies=classifies, model=model)
    return FixedC(quantize_model(exported, frugal=False)).flash_bytes


def dynamic_flash_bytes(model: DynamicModel) -> int:
    """The flash that a dynamic model's integer C takes on a Cortex-M0."""
    return FixedC(quantize_model(_export_model(model))).flash_bytes


def exportable_model(given: object) -> TableModel | DynamicModel:
    """The plain-data model, or that of a fitted estimator, unless it is of another kind."""
    model_class = given.model_class if isinstance(given, HasModel) else type(given)
    if not issubclass(model_class, TableModel | DynamicModel):
        raise NetwrightError(
            f"A {class_name(given)} cannot be exported. Export takes a fitted regressor, "
            "classifier or dynamic model."
        )
    model = given.model_ if isinstance(given, HasModel) else given
    assert isinstance(model, TableModel | DynamicModel)
    return model


def _export_model(
    given: Exportable, name: str = "model", interval: float | None = None, *, single: bool = True
) -> ExportModel:
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,39}", name):
        raise NetwrightError(
            f"{quoted(name)} cannot name the exported functions. Give `name=` a letter, then up to "
            "39 letters, digits or _."
        )
    model = exportable_model(given)
    if isinstance(model, DynamicModel):
        from netwright.export.dynamic import DynamicExport

        if interval is not None:
            raise NetwrightError("A dynamic model exports no intervals. Leave out `interval=`.")
        return DynamicExport.of(model, single=single)
    exported = TableExport.of(model.graph, classifies=model.classifies, model=model, single=single)
    if interval is None:
        return exported
    require_number("interval", interval, 1)
    return exported.with_intervals(interval)


def _standalone_model(
    given: Exportable, name: str, interval: float | None
) -> tuple[ExportModel, tuple[str, ...]]:
    """The model in double precision, with intervals wherever it can have them; and notes."""
    exported = _export_model(given, name, interval, single=False)
    notes = [exported.rate_note] if exported.rate_note else []
    if interval is None and isinstance(exported, TableExport) and not exported.classifies:
        try:
            exported = exported.with_intervals(_USUAL_COVERAGE)
        except NetwrightError as error:
            notes.append(f"No intervals are exported. {error}")
    return exported, tuple(notes)


def _uses_double(exported: ExportModel, precision: str) -> tuple[bool, list[str]]:
    require_choice("precision", precision, ("auto", "single", "double"))
    if precision == "double" or not exported.needs_double(_SINGLE_TOLERANCE):
        return precision == "double", []
    why = "Single precision may stray from Python by over 1e-4 of the target's spread"
    if precision == "single":
        return False, [f"{why}."]
    choice = "so the arithmetic is in double, which 8-bit chips lack"
    return True, [f"{why}, {choice}. `precision=single` is smaller."]


def _notes_on_ports(exported: ExportModel) -> list[str]:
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


def _notes_on_windows(exported: ExportModel) -> list[str]:
    model = exported.model
    lacks_ranges = isinstance(model, TableModel) and model.classifies and not model.window_ranges
    if lacks_ranges and exported.window:
        return [
            "This model file holds no summary of its training windows, so the range check looks "
            "only at single samples. Fit the model again to have whole windows checked."
        ]
    return []


def _judge(exported: ExportModel, loss: AccuracyLoss, tolerance: float | None) -> list[str]:
    """Refuse a ruined model, and give notes on one that has suffered."""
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
            f"{describe_difference(loss)}. {cause[0]} Export it in floating point, or accept this "
            f"with `tolerance={1.1 * loss.difference:.2g}`."
        )
    if error is not None and np.hypot(error, loss.difference) > _NOTABLE_GROWTH * error:
        notes.append(
            "The model is so precise that fixed point is likely to add over 2% to its error."
        )
    return notes


def _check_destination(folder: FilePath, name: str, *endings: str) -> None:
    """Refuse before the long work, and before any one of the files is replaced."""
    if ".h" in endings and name.lower() in _INCLUDED:
        raise NetwrightError(f"{name}.h would hide a standard header. Give another `name=`.")
    if Path(folder).is_dir():
        for ending in endings:
            check_writable(Path(folder, name + ending), _KINDS[ending])
    elif Path(folder).exists():
        raise NetwrightError(f"{folder} is a file. Name a folder for the export to go in.")


def _write(folder: FilePath, contents: Mapping[str, str | bytes]) -> tuple[Path, ...]:
    """All the files or none."""
    paths = tuple(Path(folder, name) for name in contents)
    Path(folder).mkdir(parents=True, exist_ok=True)
    with ExitStack() as drafts:
        for path, content in zip(paths, contents.values(), strict=True):
            draft = drafts.enter_context(replacing(path, _KINDS[path.suffix]))
            draft.write(content.encode() if isinstance(content, str) else content)
            draft.flush()
    return paths
