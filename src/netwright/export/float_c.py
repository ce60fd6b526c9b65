"""A schedule as C in floating point: a few small functions, and a list of calls."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netwright.engine.kernels.columns import FEATURE_LIMIT, FLAG, NUMBERS, WAVES
from netwright.export import c_text
from netwright.export.curves import CURVES
from netwright.export.export_model import ExportModel
from netwright.export.ops import Affine, ArgMax, SlidingWindow
from netwright.export.ports import Port
from netwright.export.schedule import Encode, Schedule, Step, padded

_LANES = 4  # Compilers make vectors of loops over a multiple of this, even at -O2.
_WIDEST_TILE = 32  # Sums at a time: they fill the registers of a Cortex-M4, or half those of SSE.
_SPARSE_BELOW = 0.25


class _Printer:
    """Turns steps into statements, and gathers the tables and helper functions that they need."""

    def __init__(self, schedule: Schedule, dtype: str, inputs: Sequence[Port]) -> None:
        self.schedule, self.dtype = schedule, dtype
        self._missing_codes = {at: port.missing_codes for at, port in enumerate(inputs)}
        self.used: set[str] = set()
        self.tiles: set[int] = set()
        self.curves: dict[str, str] = {}  # The formula of each function.
        self._parts: dict[str, list[NDArray[Any]]] = {"weights": [], "places": []}
        self._sizes = dict.fromkeys(self._parts, 0)

    def _stored(self, table: str, values: Any) -> str:
        """A pointer to the values, once they are in that table."""
        start, flat = self._sizes[table], np.ravel(values)
        self._parts[table].append(flat)
        self._sizes[table] += len(flat)
        return f"{table} + {start}"

    def tables(self) -> dict[str, NDArray[Any]]:
        weights, places = (np.concatenate([[], *parts]) for parts in self._parts.values())
        tables = {"weights": weights.astype(self.dtype), "places": c_text.narrowest(places)}
        return {name: table for name, table in tables.items() if len(table)}

    def _call(self, function: str, *arguments: object) -> str:
        self.used.add(function)
        return f"{function}({', '.join(map(str, arguments))});"

    def statements(self, steps: list[Step]) -> list[str]:
        return [line for step in steps for line in self._step(step)]

    def _step(self, step: Step) -> Iterator[str]:
        op, x = step.op, f"signals + {step.source}"
        array, start = ("part", 0) if step.target is None else ("signals", step.target)
        y, count = f"{array} + {start}", op.n_out
        match op:
            case Encode():
                yield from self._encode(op, start)
            case ArgMax():
                yield self._call("winner", x, op.n_out, y)
            case SlidingWindow():
                yield f"for (i = 0; i < {op.n_out}; i++) signals[{start} + i] = 0;"
                yield from self._pool(op, "largest", step.source, start)
            case Affine(window=SlidingWindow() as window) if window.strides.plane_step:
                yield from self._pool(window, "mean", step.source, start)
            case Affine(window=SlidingWindow() as window):
                yield from self._convolve(op, window, step.source, start)
            case Affine() if step.in_place or op.weights.nnz < _SPARSE_BELOW * np.prod(
                op.weights.shape
            ):
                yield self._sparse(op, x, y)
            case Affine():
                yield from self._dense(op, x, array, start)
                count = padded(count, _LANES) if count > 2 else count
        if isinstance(op, Affine) and op.curve != "linear":
            function = f"{op.curve.replace('-', '_')}_of"
            self.curves[function] = CURVES[op.curve].c
            value = f"{array}[{start + op.n_plain} + i]"
            yield f"for (i = 0; i < {count - op.n_plain}; i++) {value} = {function}({value});"
        if step.target is None:
            yield f"for (i = 0; i < {op.n_out}; i++) sums[i] += part[i];"

    def _encode(self, op: Encode, target: int) -> Iterator[str]:
        encoding = self.schedule.encoding
        runs = encoding.encoder.steps.tolist()
        if op.n_out < encoding.n_features:  # A dynamic model's inputs, or its measurements.
            runs = [(NUMBERS, op.first, op.first, op.n_out)]
        for kind, column, feature, count in runs:
            source, place = column - op.first, target + feature - op.first
            if kind == NUMBERS:
                self.used.add("scaled")
                scaling = f"READ(centres[{column} + i]), READ(gains[{column} + i])"
                scaled = f"scaled(inputs[{source} + i], {scaling})"
                yield f"for (i = 0; i < {count}; i++) signals[{place} + i] = {scaled};"
                for at in range(count):
                    if tests := self._tests_for_codes(column + at):
                        yield f"if ({' || '.join(tests)}) signals[{place + at}] = 0;"
            elif kind == WAVES:
                assert encoding.waves is not None
                self.used.add("wave")
                for at, (read, *shape) in enumerate(encoding.waves.tolist()):
                    numbers = ", ".join(c_text.number(each, self.dtype) for each in shape)
                    yield f"signals[{place + at}] = wave(inputs[{int(read)}], {numbers});"
            elif kind == FLAG:
                tests = [f"is_missing(inputs[{source}])", *self._tests_for_codes(column)]
                yield f"signals[{place}] = {' || '.join(tests)} ? 1 : 0;"
            else:
                frequencies = self._stored(
                    "weights", encoding.encoder.frequencies[feature:][:count]
                )
                yield self._call(
                    "category", f"inputs[{source}]", frequencies, count, f"signals + {place}"
                )

    def _tests_for_codes(self, column: int) -> list[str]:
        codes = self._missing_codes.get(column, ())
        return [f"inputs[{column}] == {c_text.number(code)}" for code in codes]

    def _dense(self, op: Affine, x: str, array: str, start: int) -> Iterator[str]:
        (n_units, n_in), matrix = op.weights.shape, np.vstack([op.biases, op.weights.T.toarray()])
        if n_units <= 2:
            for unit, weights in enumerate(matrix.T):
                yield self._call(
                    "dot", self._stored("weights", weights), x, n_in, f"{array} + {start + unit}"
                )
            return
        matrix = np.pad(matrix, ((0, 0), (0, -n_units % _LANES)))
        for first in range(0, n_units, _WIDEST_TILE):
            tile = matrix[:, first : first + _WIDEST_TILE]
            self.tiles.add(width := tile.shape[1])
            weights = self._stored("weights", tile)
            yield self._call(f"dense_{width}", weights, x, n_in, f"{array} + {start + first}")

    def _sparse(self, op: Affine, x: str, y: str) -> str:
        matrix, starts = op.weights, op.weights.indptr[:-1]
        weights = self._stored("weights", np.insert(matrix.data, starts, op.biases))
        places = self._stored("places", np.insert(matrix.indices, starts, np.diff(matrix.indptr)))
        return self._call("sparse", weights, places, x, op.n_out, y)

    def _pool(
        self, window: SlidingWindow, function: str, source: int | None, target: int
    ) -> Iterator[str]:
        at, places = window.strides, self._stored("places", window.places)
        corner = (
            f"{source} + i * {at.plane_step} + line * {at.line_step} + column * {at.column_step}"
        )
        result = f"{target + at.first} + i * {at.out_plane} + line * {at.out_line} + column"
        yield f"for (i = 0; i < {at.planes}; i++) EACH_PLACE({at.lines}, {at.columns})"
        call = self._call(function, places, len(window.places), f"signals + {corner}")
        yield f"    signals[{result}] = {call}"

    def _convolve(
        self, op: Affine, window: SlidingWindow, source: int | None, target: int
    ) -> Iterator[str]:
        at, size = window.strides, len(window.places)
        corner = f"signals + {source} + line * {at.line_step} + column"
        result = f"{target} + i * {at.out_plane} + line * {at.out_line} + column"
        yield f"EACH_PLACE({at.lines}, {at.columns}) {{"
        yield f"    real patch[{size}], maps[{padded(at.planes, _LANES)}];"
        yield "    " + self._call(
            "gather", self._stored("places", window.places), size, corner, "patch"
        )
        yield from (f"    {line}" for line in self._dense(op, "patch", "maps", 0))
        yield f"    for (i = 0; i < {at.planes}; i++) signals[{result}] = maps[i];"
        yield "}"


def float_c(exported: ExportModel, name: str, *, double: bool) -> tuple[dict[str, str], int]:
    """The files' texts by their names, and the bytes that their tables take."""
    schedule, dtype = exported.schedule(_LANES), "float64" if double else "float32"
    printer, encoding = _Printer(schedule, dtype, exported.inputs), schedule.encoding
    steps, corrections = (
        printer.statements(schedule.steps),
        printer.statements(schedule.corrections),
    )
    parts = {"out_centres": schedule.centres, "out_scales": schedule.scales}
    if "scaled" in printer.used:
        parts |= {"centres": encoding.centres, "gains": encoding.gains}
    if exported.costs is not None:
        parts["costs"] = exported.costs / (abs(exported.costs).max() or 1)
    if exported.is_dynamic:
        parts["rest"] = np.zeros(schedule.n_signals)
        parts["rest"][list(schedule.past)] = schedule.rest
    tables = {key: part.astype(dtype) for key, part in parts.items()} | printer.tables()
    vectors = exported.examples()
    table_bytes = sum(table.nbytes for table in tables.values())
    files = c_text.render(
        "float.c.jinja",
        exported,
        name,
        fixed=None,
        dtype=dtype,
        signal_type="double" if double else "float",
        place_type=c_text.type_name(tables.get("places", np.empty(0, np.uint8)).dtype),
        n_signals=schedule.n_signals,
        n_part=padded(len(schedule.centres), _LANES),
        feature_limit=FEATURE_LIMIT,
        tables=tables,
        table_bytes=table_bytes,
        used=printer.used,
        curves=printer.curves,
        tiles=sorted(printer.tiles),
        steps=steps,
        corrections=corrections,
        corrects=bool(corrections),
        n_examples=len(vectors.values),
        examples={
            "known_inputs": vectors.values.astype(np.float32),
            "known_outputs": exported.expected(vectors).astype(np.float32),
            "tolerances": (2e-4 * exported.spreads).astype(np.float32),
        },
    )
    return files, table_bytes
