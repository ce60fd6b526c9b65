"""A model as an ONNX graph of standard ops. Importing this needs the onnx package."""

import itertools
import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike
from onnx import TensorProto, helper, numpy_helper

import netwright
from netwright.core.arrays import Indices
from netwright.core.models.schema import Column
from netwright.core.networks.encoding import Encoding
from netwright.core.networks.images import Convolution, Pad, Pool
from netwright.engine.kernels.columns import FEATURE_LIMIT
from netwright.export.curves import CURVES
from netwright.export.export_model import ExportModel, TableExport
from netwright.export.ops import Affine, ArgMax, Op, SlidingWindow
from netwright.export.ports import Port, named_labels
from netwright.export.schedule import Encode, Schedule, Step

_OPSETS = {"": 17, "ai.onnx.ml": 2}  # Old enough for the runtimes that people have.
_IR_VERSION = 8
_ROWS = "rows"

Ends = list[onnx.ValueInfoProto]


def _as_numbers(column: Column) -> list[float] | None:
    """A column's labels as numbers, if they all are, and a float tells them apart."""
    try:
        numbers = np.array([float(label) for label in named_labels(column).values()])
    except ValueError:
        return None
    is_exact = (abs(numbers) < 2**24).all() and len(set(numbers.astype(np.float32))) == len(numbers)
    return numbers.tolist() if is_exact and len(numbers) else None


def _codes(column: Column) -> dict[Any, int]:
    """Each label's code. As in Python, text is known in other cases too, and "" is missing."""
    codes = {label: code for code, label in named_labels(column).items()}
    if numbers := _as_numbers(column):
        return dict(zip(numbers, codes.values(), strict=True))
    cases = (str.lower, str.upper, str.title, str.capitalize)
    return {"": -1} | {case(label): code for label, code in codes.items() for case in cases} | codes


class _GraphBuilder:
    """Each method adds nodes, and returns the name of their result."""

    def __init__(self, dtype: DTypeLike) -> None:
        self.dtype = np.dtype(dtype)
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []
        self._names = (f"_{number}" for number in itertools.count())

    def constant(self, values: ArrayLike, dtype: DTypeLike | None = None) -> str:
        array = np.asarray(values, dtype or self.dtype)
        self.constants.append(numpy_helper.from_array(array, name := next(self._names)))
        return name

    def whole(self, values: ArrayLike) -> str:
        return self.constant(values, np.int64)

    def node(self, kind: str, *inputs: Any, name: str = "", **attributes: Any) -> str:
        """Inputs that are not names become constants."""
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        self.nodes.append(helper.make_node(kind, names, [name or next(self._names)], **attributes))
        return self.nodes[-1].output[0]

    def cast(self, x: str, dtype: DTypeLike | None = None, name: str = "") -> str:
        to = helper.np_dtype_to_tensor_dtype(np.dtype(dtype or self.dtype))
        return self.node("Cast", x, name=name, to=to)

    def in_single(self, kind: str, x: str, *constants: ArrayLike, **attributes: Any) -> str:
        """An op that runtimes have only in single precision, in which its layer was trained."""
        singles = (self.constant(each, np.float32) for each in constants)
        return self.cast(self.node(kind, self.cast(x, np.float32), *singles, **attributes))

    def columns(self, x: str, places: ArrayLike) -> str:
        return self.node("Gather", x, self.whole(places), axis=1)

    def reshaped(self, x: str, *shape: int) -> str:
        return self.node("Reshape", x, self.whole([-1, *shape]))

    def scaled(self, x: str, encoding: Encoding, columns: Indices) -> str:
        """The features of these columns of numbers. A missing one is 0."""
        node = self.node
        z = node(
            "Mul", node("Sub", self.cast(x), encoding.centres[columns]), encoding.gains[columns]
        )
        return node("Where", node("Equal", z, z), node("Clip", z, -FEATURE_LIMIT, FEATURE_LIMIT), 0)

    def model(
        self, exported: ExportModel, name: str, inputs: Ends, outputs: Ends, about: dict[str, Any]
    ) -> bytes:
        """The file. `about` becomes its metadata, with each entry as JSON."""
        domains = {"", *(node.domain for node in self.nodes)}
        model = helper.make_model(
            helper.make_graph(self.nodes, name, inputs, outputs, self.constants),
            opset_imports=[helper.make_opsetid(each, _OPSETS[each]) for each in sorted(domains)],
            ir_version=_IR_VERSION,
            producer_name="netwright",
            producer_version=netwright.__version__,
            doc_string=". ".join(filter(None, [exported.recipe, exported.rate_note])),
        )
        helper.set_model_props(model, {key: json.dumps(value) for key, value in about.items()})
        return model.SerializeToString()

    def code(self, labels: str, codes: dict[Any, int], unknown: int = -1) -> str:
        """Each label's code."""
        kind = "keys_strings" if isinstance(next(iter(codes)), str) else "keys_floats"
        table: dict[str, Any] = {kind: list(codes), "values_int64s": list(codes.values())}
        return self.node(
            "LabelEncoder", labels, domain="ai.onnx.ml", default_int64=unknown, **table
        )

    def one_hot(self, code: str, count: int) -> str:
        return self.cast(self.node("Equal", code, self.whole(np.arange(count))))

    def op(self, op: Op, x: str) -> str:
        if isinstance(op, ArgMax):
            return self.one_hot(self.node("ArgMax", x, axis=1), op.n_out)
        if isinstance(op, SlidingWindow):
            return self._window(op, x)
        weights = op.weights
        if op.window:
            v = self._window(op.window, x, op)
        elif (np.diff(weights.indptr) == 1).all():
            terms = self.node("Mul", self.columns(x, weights.indices), weights.data)
            v = self.node("Add", terms, op.biases)
        elif self.dtype == np.float64:
            # ONNX Runtime 1.17 fuses Gemm or MatMul with an activation into an op without double.
            products = self.node("Einsum", x, weights.T.toarray(), equation="ri,iu->ru")
            v = self.node("Add", products, op.biases)
        else:
            v = self.node("Gemm", x, weights.toarray(), op.biases, transB=1)
        y = CURVES[op.curve].onnx(self._curve_node, v)
        if op.n_plain:
            return self.node("Where", self.constant(np.arange(op.n_out) < op.n_plain, bool), v, y)
        return y

    def _curve_node(self, kind: str, *inputs: Any) -> str:
        return self.in_single(kind, *inputs) if kind == "Cos" else self.node(kind, *inputs)

    def _window(self, window: SlidingWindow, x: str, op: Affine | None = None) -> str:
        layer = window.layer
        channels, height, width = layer.shape
        if isinstance(layer, Pad) and layer.interleaved:
            x = self.node("Transpose", self.reshaped(x, height, width, channels), perm=[0, 3, 1, 2])
        else:
            x = self.reshaped(x, *layer.shape)
        match layer:
            case Pad(margins=(top, bottom, left, right)):
                y = self.node("Pad", x, self.whole([0, 0, top, left, 0, 0, bottom, right]))
            case Pool(window=size):
                y = self.in_single(
                    "AveragePool" if op else "MaxPool", x, kernel_shape=size, strides=size
                )
            case Convolution(window=size) if op:
                kernels = op.weights.toarray().reshape(-1, *size, channels).transpose(0, 3, 1, 2)
                y = self.in_single("Conv", x, kernels, op.biases)
        return self.reshaped(y, window.n_out)


def _without_missing_codes(builder: _GraphBuilder, ports: list[Port]) -> str:
    """The matrix of numbers, with NaN in place of each column's codes for a missing value."""
    matrix = "inputs"
    for row in itertools.zip_longest(*(port.missing_codes for port in ports), fillvalue=np.nan):
        is_code = builder.node("Equal", matrix, builder.constant(row, np.float32))
        matrix = builder.node("Where", is_code, builder.constant(np.nan, np.float32), matrix)
    return matrix


def _features(builder: _GraphBuilder, exported: TableExport, texts: dict[int, str]) -> str:
    """`texts` names the inputs of the columns that are not in the matrix."""
    encoding, node = exported.graph.encoding, builder.node
    places = np.cumsum([at not in texts for at in range(len(exported.inputs))]) - 1
    numbers, flags, categories = [], [], []
    matrix = _without_missing_codes(
        builder, [p for at, p in enumerate(exported.inputs) if at not in texts]
    )
    if len(plain := np.flatnonzero(encoding.n_codes == 0)):
        x = matrix if len(plain) == places[-1] + 1 else builder.columns(matrix, places[plain])
        numbers = [builder.scaled(x, encoding, plain)]
    if encoding.waves is not None:
        _, periods, harmonics, phases = encoding.waves.T
        days = builder.cast(builder.columns(matrix, places[encoding.wave_columns]))
        turns = node("Mul", node("Mod", days, periods, fmod=1), harmonics / periods)
        waves = builder.in_single("Cos", node("Mul", node("Add", turns, phases), 2 * np.pi))
        numbers.append(node("Where", node("Equal", turns, turns), waves, 0))
    frequencies = iter(np.split(encoding.frequencies, np.cumsum(encoding.n_codes)))
    for at, (port, own) in enumerate(zip(exported.inputs, frequencies, strict=False)):
        column = port.column
        if not (column.n_codes or encoding.flagged[at]):
            continue
        if at in texts:
            x = node("Unsqueeze", texts[at], builder.whole([1]))
        else:
            x = builder.columns(matrix, [places[at]])
        if encoding.flagged[at] and at in texts:
            flags.append(builder.one_hot(builder.code(x, {"": 0}), 1))
        elif encoding.flagged[at]:
            flags.append(builder.cast(node("IsNaN", x)))
        if column.n_codes:
            code = builder.code(x, _codes(column), int(column.unknown_code))
            if at not in texts:
                code = node("Where", node("IsNaN", x), builder.whole(-1), code)
            is_unknown = node("Less", code, builder.whole(0))
            categories.append(node("Where", is_unknown, own, builder.one_hot(code, len(own))))
    return node("Concat", *numbers, *flags, *categories, axis=1)


def _text_inputs(ports: tuple[Port, ...]) -> dict[int, str]:
    """The input's name for each column of text: its own, unless the graph needs that."""
    taken, names = {"inputs", "outputs", "label", "probabilities"}, {}
    for at, port in enumerate(ports):
        if port.column.n_codes and _as_numbers(port.column) is None:
            name = port.column.name
            while name in taken or not name or name.startswith("_"):
                name = f"column_{name}"
            taken.add(name)
            names[at] = name
    return names


def _listed(ports: Sequence[Port]) -> list[dict[str, Any]]:
    return [
        {
            "name": p.column.name,
            "unit": p.column.unit,
            "offset": p.offset,
            "trained_on": None if p.column.n_codes else p.limits,
        }
        for p in ports
    ]


def _ends(builder: _GraphBuilder, exported: TableExport, outputs: str) -> Ends:
    shape, describe = (_ROWS, len(exported.outputs)), helper.make_tensor_value_info
    if not exported.classifies:
        return [describe(builder.cast(outputs, np.float32, "outputs"), TensorProto.FLOAT, shape)]
    chances = builder.node("Softmax", outputs, axis=1)
    if (costs := exported.relative_costs) is not None:
        outputs = builder.node("MatMul", chances, -costs)
    probabilities = builder.cast(chances, np.float32, "probabilities")
    return [_label(builder, exported, outputs), describe(probabilities, TensorProto.FLOAT, shape)]


def _label(builder: _GraphBuilder, exported: ExportModel, scores: str) -> onnx.ValueInfoProto:
    best, labels = builder.node("ArgMax", scores, axis=1, keepdims=0), exported.classes
    kind = {"i": np.int64, "u": np.int64, "b": np.bool_, "f": np.float64}.get(labels.dtype.kind)
    stored = builder.constant(labels if kind else list(map(str, labels)), kind or object)
    label_type = builder.constants[-1].data_type
    label = builder.node("Gather", stored, best, name="label")
    return helper.make_tensor_value_info(label, label_type, [_ROWS])


def _table_model(exported: TableExport, name: str, dtype: DTypeLike) -> bytes:
    builder, texts = _GraphBuilder(dtype), _text_inputs(exported.inputs)
    features, total = _features(builder, exported, texts), None
    for chain in exported.chains():
        x = features
        for op in chain:
            x = builder.op(op, x)
        total = builder.node("Add", total, x) if total else x
    scaled = builder.node("Mul", total, exported.graph.scales)
    outputs = _ends(builder, exported, builder.node("Add", scaled, exported.graph.centres))

    numeric = [port for at, port in enumerate(exported.inputs) if at not in texts]
    describe = helper.make_tensor_value_info
    inputs = [describe("inputs", TensorProto.FLOAT, [_ROWS, len(numeric)])] if numeric else []
    inputs += [describe(text, TensorProto.STRING, [_ROWS]) for text in texts.values()]
    columns = {text: exported.inputs[at].column for at, text in texts.items()}
    labels = {text: list(named_labels(column).values()) for text, column in columns.items()}
    about = {"inputs": _listed(numeric), "outputs": _listed(exported.outputs), "labels": labels}
    return builder.model(exported, name, inputs, outputs, about)


class _SignalTensors:
    """A dynamic model's signals: for each place, the tensor and the column that hold it now."""

    def __init__(self, builder: _GraphBuilder, schedule: Schedule) -> None:
        self._builder, self._schedule = builder, schedule
        self._sources: dict[int, tuple[str, int]] = {}

    def write(self, places: Iterable[int], x: str) -> None:
        self._sources |= {place: (x, column) for column, place in enumerate(places)}

    def read(self, places: Iterable[int]) -> str:
        runs = itertools.groupby((self._sources[at] for at in places), key=lambda each: each[0])
        parts = [self._builder.columns(x, [column for _, column in run]) for x, run in runs]
        return self._builder.node("Concat", *parts, axis=1) if parts[1:] else parts[0]

    def run(self, steps: Sequence[Step], given: str) -> list[str]:
        """Follow the steps, which encode the tensor `given`. Returns the terms of the outputs."""
        builder, terms = self._builder, []
        for step in steps:
            if isinstance(op := step.op, Encode):
                y = builder.scaled(given, self._schedule.encoding, op.first + np.arange(op.n_out))
            else:
                assert isinstance(op, Affine) and step.source is not None
                used = np.unique(op.weights.indices)
                if len(used):
                    x, weights = self.read(step.source + used), op.weights[:, used]
                else:  # Constant units still need as many rows as the others.
                    x, weights = self.read([min(self._sources)]), op.weights[:, :1]
                y = builder.op(replace(op, weights=weights), x)
            if step.target is None:
                terms.append(y)
            else:
                self.write(range(step.target, step.target + op.n_out), y)
        return terms


def _step_model(
    exported: ExportModel, schedule: Schedule, name: str, dtype: DTypeLike, *, corrects: bool
) -> bytes:
    """The state is counted from the one that the model starts in, so a run starts from zeros."""
    builder, describe = _GraphBuilder(dtype), helper.make_tensor_value_info
    node, signals = builder.node, _SignalTensors(builder, schedule)
    # A model with no state gets one that stays 0, so that all are called alike.
    places, rest = list(schedule.past) or [-1], schedule.rest if schedule.past else np.zeros(1)
    signals.write(places, node("Add", "state", rest))
    (total,) = signals.run(schedule.steps, "inputs")
    scores = node("Add", node("Mul", total, schedule.scales), schedule.centres)
    state = signals.read(places)
    if corrects:
        signals.run(schedule.corrections, "measured")
        gaps = builder.cast(node("IsNaN", "measured"))
        is_whole = node("Equal", node("ReduceSum", gaps, builder.whole([1])), 0)
        state = node("Where", is_whole, signals.read(places), state)
    node("Sub", state, rest, name="next_state")
    builder.cast(scores, np.float32, "outputs")

    def matrix(name: str, width: int, dtype: DTypeLike = np.float32) -> onnx.ValueInfoProto:
        return describe(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), [_ROWS, width])

    inputs = [matrix("inputs", len(exported.inputs))] if exported.inputs else []
    inputs.append(matrix("state", len(places), dtype))
    outputs = [matrix("outputs", len(exported.outputs)), matrix("next_state", len(places), dtype)]
    if corrects:
        inputs.append(matrix("measured", len(exported.outputs)))
    if exported.classifies:
        outputs.append(_label(builder, exported, scores))
    about: dict[str, Any] = {
        "inputs": _listed(exported.inputs),
        "outputs": _listed(exported.outputs),
    }
    about |= {"sample_time": exported.sample_time, "initial_state": [0.0] * len(places)}
    return builder.model(exported, name, inputs, outputs, about)


def onnx_files(exported: ExportModel, name: str, *, double: bool) -> dict[str, bytes]:
    """The content of each file, by its name."""
    dtype = np.float64 if double else np.float32
    if isinstance(exported, TableExport):
        return {f"{name}.onnx": _table_model(exported, name, dtype)}
    schedule = exported.schedule()
    files = {f"{name}.onnx": _step_model(exported, schedule, name, dtype, corrects=False)}
    if schedule.corrections:
        files[f"{name}_correct.onnx"] = _step_model(exported, schedule, name, dtype, corrects=True)
    return files
