"""A table model as an ONNX graph of standard ops. Importing this needs the onnx package."""

import itertools
import json
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike
from onnx import TensorProto, helper, numpy_helper

import netwright
from netwright.core.models.schema import Column
from netwright.core.networks.images import Convolution, Pad, Pool
from netwright.engine.kernels.columns import FEATURE_LIMIT
from netwright.export.curves import CURVES
from netwright.export.export_model import TableExport
from netwright.export.ops import Affine, ArgMax, Op, SlidingWindow
from netwright.export.ports import Port

_OPSETS = {"": 17, "ai.onnx.ml": 2}  # Old enough for the runtimes that people have.
_IR_VERSION = 8
_ROWS = "rows"


def _as_numbers(column: Column) -> list[float] | None:
    """A column's labels as numbers, if they all are, and a float tells them apart."""
    try:
        numbers = np.array([float(label) for label in _named_codes(column)])
    except ValueError:
        return None
    is_exact = (abs(numbers) < 2**24).all() and len(set(numbers.astype(np.float32))) == len(numbers)
    return numbers.tolist() if is_exact and len(numbers) else None


def _named_codes(column: Column) -> dict[str, int]:
    """Each label's code, without the stand-ins for labels that an old file has had hidden."""
    hidden = {code for _, code in column.digests}
    return {label: code for code, label in enumerate(column.categories) if code not in hidden}


def _codes(column: Column) -> dict[Any, int]:
    """Each label's code. As in Python, text is known in other cases too, and "" is missing."""
    codes = _named_codes(column)
    if numbers := _as_numbers(column):
        return dict(zip(numbers, codes.values(), strict=True))
    cases = (str.lower, str.upper, str.title, str.capitalize)
    return {"": -1} | {case(label): code for label, code in codes.items() for case in cases} | codes


class _Builder:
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
        """For the ops that runtimes lack in double. Python trains their layers in single too."""
        singles = (self.constant(each, np.float32) for each in constants)
        return self.cast(self.node(kind, self.cast(x, np.float32), *singles, **attributes))

    def columns(self, x: str, places: ArrayLike) -> str:
        return self.node("Gather", x, self.whole(places), axis=1)

    def reshaped(self, x: str, *shape: int) -> str:
        return self.node("Reshape", x, self.whole([-1, *shape]))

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


def _without_codes(builder: _Builder, ports: list[Port]) -> str:
    """The matrix of numbers, with NaN in place of each column's codes for a missing value."""
    matrix = "inputs"
    for row in itertools.zip_longest(*(port.missing_codes for port in ports), fillvalue=np.nan):
        is_code = builder.node("Equal", matrix, builder.constant(row, np.float32))
        matrix = builder.node("Where", is_code, builder.constant(np.nan, np.float32), matrix)
    return matrix


def _features(builder: _Builder, exported: TableExport, texts: dict[int, str]) -> str:
    """`texts` names the inputs of the columns that are not in the matrix."""
    encoding, node = exported.graph.encoding, builder.node
    places = np.cumsum([at not in texts for at in range(len(exported.inputs))]) - 1
    numbers, flags, categories = [], [], []
    matrix = _without_codes(builder, [p for at, p in enumerate(exported.inputs) if at not in texts])
    if len(plain := np.flatnonzero(encoding.n_codes == 0)):
        x = matrix if len(plain) == places[-1] + 1 else builder.columns(matrix, places[plain])
        z = node(
            "Mul", node("Sub", builder.cast(x), encoding.centres[plain]), encoding.gains[plain]
        )
        is_missing = node("Not", node("Equal", z, z))
        numbers = [node("Where", is_missing, 0, node("Clip", z, -FEATURE_LIMIT, FEATURE_LIMIT))]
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


def _listed(ports: list[Port]) -> str:
    fields = ({"name": p.column.name, "unit": p.column.unit, "offset": p.offset} for p in ports)
    return json.dumps(list(fields))


def _ends(builder: _Builder, exported: TableExport, outputs: str) -> list[onnx.ValueInfoProto]:
    shape, describe = (_ROWS, len(exported.outputs)), helper.make_tensor_value_info
    if not exported.classifies:
        return [describe(builder.cast(outputs, np.float32, "outputs"), TensorProto.FLOAT, shape)]
    chances = builder.node("Softmax", outputs, axis=1)
    if (costs := exported.costs) is not None:
        outputs = builder.node("MatMul", chances, -costs / (abs(costs).max() or 1))
    best, labels = builder.node("ArgMax", outputs, axis=1, keepdims=0), exported.classes
    kind = {"i": np.int64, "u": np.int64, "b": np.bool_, "f": np.float64}.get(labels.dtype.kind)
    stored = builder.constant(labels if kind else list(map(str, labels)), kind or object)
    label_type = builder.constants[-1].data_type
    return [
        describe(builder.node("Gather", stored, best, name="label"), label_type, [_ROWS]),
        describe(builder.cast(chances, np.float32, "probabilities"), TensorProto.FLOAT, shape),
    ]


def onnx_model(exported: TableExport, name: str, *, double: bool) -> onnx.ModelProto:
    builder, texts = _Builder(np.float64 if double else np.float32), _text_inputs(exported.inputs)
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
    domains = {"", *(node.domain for node in builder.nodes)}
    model = helper.make_model(
        helper.make_graph(builder.nodes, name, inputs, outputs, builder.constants),
        opset_imports=[helper.make_opsetid(each, _OPSETS[each]) for each in sorted(domains)],
        ir_version=_IR_VERSION,
        producer_name="netwright",
        producer_version=netwright.__version__,
        doc_string=". ".join(filter(None, [exported.recipe, exported.rate_note])),
    )
    described = {"inputs": _listed(numeric), "outputs": _listed(list(exported.outputs))}
    known = {text: exported.inputs[at].column for at, text in texts.items()}
    described["labels"] = json.dumps({k: list(_named_codes(v)) for k, v in known.items()})
    helper.set_model_props(model, described)
    return model
