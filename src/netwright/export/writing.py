"""The functions that users call: each checks a model, generates its code, and writes its files."""

import keyword
import re
import sys
from importlib.util import find_spec
from typing import Any

from netwright.core.errors import NetwrightError
from netwright.core.files import FilePath
from netwright.core.models.dynamic import DynamicModel
from netwright.core.models.model import HasModel, class_name
from netwright.core.models.table import TableModel
from netwright.core.networks.graph import Graph
from netwright.core.options import require_choice, require_count, require_number
from netwright.core.text import quoted
from netwright.export.destinations import WORKBOOK_MARK, check_folder, write_files
from netwright.export.export_model import ExportModel, TableExport
from netwright.export.fixed_c import FixedC
from netwright.export.float_c import FloatC
from netwright.export.report import Report, notes_on_loss, notes_on_ports, notes_on_windows
from netwright.export.simulator import Quantized, quantize_model

_SINGLE_TOLERANCE = 5e-5  # Of the target's spread: half of what is promised.
_USUAL_COVERAGE = 0.9

Exportable = TableModel | DynamicModel | HasModel[TableModel | DynamicModel]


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
    model : estimator or model
        A fitted regressor, classifier or dynamic model.
    folder : str or path
        Where to write the files. It is created if need be.
    name : str
        The name of the files, and the prefix of the functions.
    precision : {"auto", "single", "double"}
        The precision of the arithmetic. Inputs and outputs are always floats. "auto" is single,
        unless that could change a prediction by 1e-4 of the target's standard deviation.
    interval : float, optional
        Also write `NAME_predict_interval`, with this coverage, such as 0.9.

    Returns
    -------
    Report
        The files, any notes, and the flash and RAM that the code takes.
    """
    exported = _export_model(model, name, interval)
    check_folder(folder, name, ".h", ".c")
    double, notes = _uses_double(exported, precision)
    code = FloatC(exported, double=double)
    notes = [*notes_on_ports(exported), *notes_on_windows(exported), *notes]
    return Report(
        write_files(folder, code.files(name)), tuple(notes), code.flash_bytes, code.ram_bytes
    )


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
    model, folder, name, interval
        As for `to_c`.
    X, y : table and array-like, optional
        Rows on which to measure the accuracy that is lost, in place of synthetic ones. With y, the
        model's error is measured too. They do not change the files.
    tolerance : float, optional
        The largest root mean square change of the outputs to accept, as a fraction of the target's
        standard deviation. The default is half the model's own error, kept between 0.002 and 0.05,
        or 0.02 if that error is not known.

    Returns
    -------
    Report
        As for `to_c`, with the accuracy that is lost.
    """
    exported = _export_model(model, name, interval)
    if tolerance is not None:
        require_number("tolerance", tolerance)
    if X is None and y is not None:
        raise NetwrightError("y needs the rows that it belongs to: give X too.")
    check_folder(folder, name, ".h", ".c")
    batches = exported.probes(seed=0) if X is None else [exported.read(X, y)]
    quantized = quantize_model(exported)
    loss, code = quantized.loss(batches), FixedC(quantized)
    notes = (*notes_on_ports(exported), *notes_on_windows(exported))
    notes += tuple(notes_on_loss(exported, loss, tolerance))
    if quantized.bits > 16:
        notes += ("Feedback magnifies rounding, so weights and states have 24 bits, not 16.",)
    files, rows = write_files(folder, code.files(name)), "probe points" if X is None else "data"
    return Report(files, notes, code.flash_bytes, code.ram_bytes, loss, rows)


def to_onnx(
    model: Exportable, folder: FilePath, name: str = "model", *, precision: str = "auto"
) -> Report:
    """Write NAME.onnx. Numbers go in as one float32 matrix, and each column of text by its name.

    A dynamic model becomes one step, from inputs and a state to outputs and the next state.
    NAME_correct.onnx is the same step with measured outputs. The arguments are as for `to_c`.
    """
    exported = _export_model(model, name)
    if not find_spec("onnx"):
        raise NetwrightError("This needs the onnx package. Install it with: pip install onnx")
    from netwright.export.onnx_graph import onnx_files

    check_folder(folder, name, ".onnx")
    double, notes = _uses_double(exported, precision)
    contents = onnx_files(exported, name, double=double)
    return Report(write_files(folder, contents), (*notes_on_ports(exported), *notes))


def to_python(
    model: Exportable, folder: FilePath, name: str = "model", *, interval: float | None = None
) -> Report:
    """Write NAME.py, a module that needs only NumPy, and that also takes CasADi symbols.

    Parameters
    ----------
    model, folder, name
        As for `to_c`.
    interval : float, optional
        The coverage of the prediction intervals. The default is 0.9, if the model has intervals.
    """
    from netwright.export.standalone.languages import python_source

    exported, notes = _standalone_model(model, name, interval)
    if keyword.iskeyword(name) or name in {*sys.stdlib_module_names, "numpy", "casadi"}:
        raise NetwrightError(f"Python already uses the name {name}. Give another `name=`.")
    check_folder(folder, name, ".py")
    return Report(write_files(folder, {f"{name}.py": python_source(exported)}), notes)


def to_javascript(
    model: Exportable, folder: FilePath, name: str = "model", *, interval: float | None = None
) -> Report:
    """Write NAME.mjs, a module for a browser or Node. The arguments are as for `to_python`."""
    from netwright.export.standalone.languages import javascript_source

    exported, notes = _standalone_model(model, name, interval)
    check_folder(folder, name, ".mjs")
    return Report(write_files(folder, {f"{name}.mjs": javascript_source(exported)}), notes)


def javascript_text(model: Exportable, *, interval: float | None = None) -> str:
    """The module that `to_javascript` writes. It may stand inside a page's script element."""
    from netwright.export.standalone.languages import javascript_source

    return javascript_source(_standalone_model(model, "model", interval)[0])


def to_matlab(
    model: Exportable, folder: FilePath, name: str = "model", *, interval: float | None = None
) -> Report:
    """Write NAME_predict.m, or for a dynamic model NAME_init.m and NAME_step.m.

    They are for MATLAB, Simulink and GNU Octave. The arguments are as for `to_python`.
    """
    from netwright.export.standalone.languages import matlab_sources

    exported, notes = _standalone_model(model, name, interval)
    check_folder(folder, name)
    return Report(write_files(folder, matlab_sources(exported, name)), notes)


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
    model, folder, name, interval
        As for `to_python`.
    rows : int, optional
        How many rows get formulas. The default is 1,000, or fewer for a large model.
    """
    from netwright.export.standalone.workbook import workbook

    exported, notes = _standalone_model(model, name, interval)
    if not isinstance(exported, TableExport):
        raise NetwrightError(
            "A workbook cannot hold a dynamic model. Export it to Python, MATLAB or JavaScript."
        )
    if rows is not None:
        require_count("rows", rows)
    check_folder(folder, name, ".xlsx")
    content, n_rows = workbook(exported, rows, WORKBOOK_MARK)
    if rows is None:
        notes += (f"The workbook has formulas for {n_rows:,} rows. `rows=` gives more or fewer.",)
    return Report(write_files(folder, {f"{name}.xlsx": content}), notes)


def quantize(model: Exportable) -> Quantized:
    """Return the integer model that `to_fixed_c` writes, to run in Python bit for bit."""
    return quantize_model(_export_model(model))


def flash_bytes(graph: Graph, classifies: bool = False, model: TableModel | None = None) -> int:
    """Estimate the most flash that a graph's integer C takes on a Cortex-M0, in bytes.

    Given the `model` that the graph is for, its cost matrix, missing-value codes and windows are
    counted too.
    """
    exported = TableExport.of(graph, classifies=classifies, model=model)
    return FixedC(quantize_model(exported, frugal=False)).flash_bytes


def dynamic_flash_bytes(model: DynamicModel) -> int:
    """The flash that a dynamic model's integer C takes on a Cortex-M0."""
    return FixedC(quantize_model(_export_model(model))).flash_bytes


def exportable_model(given: object) -> TableModel | DynamicModel:
    """The plain-data model of a fitted estimator. Other kinds of model raise an error."""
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
    """Return the model in double precision, with intervals if it can have them, and notes."""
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
