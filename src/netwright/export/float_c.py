"""A schedule as C in floating point: a few small functions, and a list of calls."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from netwright.core.arrays import Doubles
from netwright.core.networks.encoding import Encoding
from netwright.engine.kernels.columns import FEATURE_LIMIT, FLAG, NUMBERS, WAVES
from netwright.export import c_text
from netwright.export.curves import CURVES
from netwright.export.export_model import ExportModel, IntervalBand, TableExport, TestVectors
from netwright.export.float_sizes import float_flash_bytes, float_ram_bytes
from netwright.export.ops import Affine, ArgMax, SlidingWindow, packed_places
from netwright.export.ports import Port, offsets_of
from netwright.export.range_check import NamedTables, RangeCheck, box_tables, to_float32
from netwright.export.schedule import Encode, Step, padded

_LANES = 4  # Compilers make vectors of loops over a multiple of this, even at -O2.
_WIDEST_TILE = 32  # Sums at a time: they fill the registers of a Cortex-M4, or half those of SSE.
_SPARSE_BELOW = 0.25
_SELF_TEST_TOLERANCE = 2e-4  # Of the target's spread.
_BOUND_TOLERANCE = 1e-3  # Of a bound's distance from the prediction.


def _is_sparse(op: Affine) -> bool:
    return bool(op.weights.nnz < _SPARSE_BELOW * np.prod(op.weights.shape))


class _NetworkInputs(NamedTuple):
    """What a network reads: its encoding, its inputs, and how the names of its tables end."""

    encoding: Encoding
    inputs: Sequence[Port]
    suffix: str = ""

    def tests_for_codes(self, column: int) -> list[str]:
        codes = self.inputs[column].missing_codes if column < len(self.inputs) else ()
        return [f"inputs[{column}] == {c_text.number(code)}" for code in codes]


class _Printer:
    """Turns steps into statements, and gathers the tables and helper functions that they need."""

    def __init__(self, dtype: str) -> None:
        self.dtype = dtype
        self.used: set[str] = set()
        self.tiles: set[int] = set()
        self.curves: dict[str, str] = {}  # The formula of each function.
        self._parts: dict[str, list[NDArray[Any]]] = {"weights": [], "places": []}
        self._scalings: NamedTables = {}
        self._sizes = dict.fromkeys(self._parts, 0)

    def _stored(self, table: str, values: Any) -> str:
        """A pointer to the values, once they are in that table."""
        start, flat = self._sizes[table], np.ravel(values)
        self._parts[table].append(flat)
        self._sizes[table] += len(flat)
        return f"{table} + {start}"

    def tables(self) -> NamedTables:
        weights, places = (np.concatenate([[], *parts]) for parts in self._parts.values())
        tables = {"weights": weights.astype(self.dtype), "places": c_text.narrowest(places)}
        return self._scalings | {name: table for name, table in tables.items() if len(table)}

    def _call(self, function: str, *arguments: object) -> str:
        self.used.add(function)
        return f"{function}({', '.join(map(str, arguments))});"

    def statements(self, steps: list[Step], source: _NetworkInputs) -> list[str]:
        return [line for step in steps for line in self._step(step, source)]

    def _step(self, step: Step, source: _NetworkInputs) -> Iterator[str]:
        op, x = step.op, f"signals + {step.source}"
        array, start = ("part", 0) if step.target is None else ("signals", step.target)
        y, count = f"{array} + {start}", op.n_out
        match op:
            case Encode():
                yield from self._encode(op, start, source)
            case ArgMax():
                yield self._call("winner", x, op.n_out, y)
            case SlidingWindow():
                yield f"for (i = 0; i < {op.n_out}; i++) signals[{start} + i] = 0;"
                yield from self._pool(op, "largest", step.source, start)
            case Affine(window=SlidingWindow() as window) if window.strides.plane_step:
                yield from self._pool(window, "mean", step.source, start)
            case Affine(window=SlidingWindow() as window):
                yield from self._convolve(op, window, step.source, start)
            case Affine() if step.in_place or _is_sparse(op):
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

    def _encode(self, op: Encode, target: int, given: _NetworkInputs) -> Iterator[str]:
        encoding, suffix = given.encoding, given.suffix
        runs = encoding.encoder.steps.tolist()
        if op.n_out < encoding.n_features:  # A dynamic model's inputs, or its measurements.
            runs = [(NUMBERS, op.first, op.first, op.n_out)]
        for kind, column, feature, count in runs:
            source, place = column - op.first, target + feature - op.first
            if kind == NUMBERS:
                self.used.add("scaled")
                self._scalings |= {
                    f"centres{suffix}": encoding.centres.astype(self.dtype),
                    f"gains{suffix}": encoding.gains.astype(self.dtype),
                }
                scaling = f"READ(centres{suffix}[{column} + i]), READ(gains{suffix}[{column} + i])"
                scaled = f"scaled(inputs[{source} + i], {scaling})"
                yield f"for (i = 0; i < {count}; i++) signals[{place} + i] = {scaled};"
                for at in range(count):
                    if tests := given.tests_for_codes(column + at):
                        yield f"if ({' || '.join(tests)}) signals[{place + at}] = 0;"
            elif kind == WAVES:
                assert encoding.waves is not None
                self.used.add("wave")
                for at, (read, *shape) in enumerate(encoding.waves.tolist()):
                    numbers = ", ".join(c_text.number(each, self.dtype) for each in shape)
                    yield f"signals[{place + at}] = wave(inputs[{int(read)}], {numbers});"
            elif kind == FLAG:
                tests = [f"is_missing(inputs[{source}])", *given.tests_for_codes(column)]
                yield f"signals[{place}] = {' || '.join(tests)} ? 1 : 0;"
            else:
                frequencies = self._stored(
                    "weights", encoding.encoder.frequencies[feature:][:count]
                )
                yield self._call(
                    "category", f"inputs[{source}]", frequencies, count, f"signals + {place}"
                )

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
        places = self._stored("places", packed_places(matrix))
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


class _Spread(NamedTuple):
    """The network of one band of the intervals."""

    n_signals: int
    statements: list[str]


class FloatC:
    """The whole C file of a model in floating point."""

    def __init__(self, exported: ExportModel, *, double: bool) -> None:
        self._exported, self._dtype = exported, "float64" if double else "float32"
        self._schedule = schedule = exported.schedule(_LANES)
        self._printer = printer = _Printer(self._dtype)
        source = _NetworkInputs(schedule.encoding, exported.inputs)
        self._steps = printer.statements(schedule.steps, source)
        self._corrections = printer.statements(schedule.corrections, source)
        self._spreads = [self._spread(band, n) for n, band in enumerate(exported.bands, start=1)]
        self._ranges = RangeCheck.of(exported, to_float32)
        self._tables = self._own_tables() | printer.tables() | self._ranges.tables
        self._table_bytes = sum(table.nbytes for table in self._tables.values())

    def _spread(self, band: IntervalBand, number: int) -> _Spread:
        schedule = band.spread.schedule(_LANES)
        source = _NetworkInputs(schedule.encoding, band.spread.inputs, f"_{number}")
        return _Spread(schedule.n_signals, self._printer.statements(schedule.steps, source))

    def _own_tables(self) -> NamedTables:
        exported, schedule = self._exported, self._schedule
        parts = {"out_centres": schedule.centres, "out_scales": schedule.scales}
        if (costs := exported.relative_costs) is not None:
            parts["costs"] = costs
        if exported.is_dynamic:
            parts["rest"] = np.zeros(schedule.n_signals)
            parts["rest"][list(schedule.past)] = schedule.rest
        for number, band in enumerate(exported.bands, start=1):
            graph, offsets = band.spread.graph, offsets_of(exported.outputs)
            own = graph.centres, graph.scales, *band.limits, band.below, band.above, offsets
            parts[f"parts_{number}"] = np.column_stack(own)
        tables: NamedTables = {key: part.astype(self._dtype) for key, part in parts.items()}
        if exported.bands and (floors := exported.bound_floors) is not None:
            tables["floors"] = to_float32(floors)
        return tables | box_tables(exported, to_float32)

    @property
    def flash_bytes(self) -> int:
        exported, printer = self._exported, self._printer
        parts = {
            "probabilities": exported.gives_probabilities,
            "classes": exported.classifies,
            "state": exported.is_dynamic,
            "ring buffer": exported.window is not None,
            "window statistics": self._ranges.n_statistics,
            "intervals": exported.bands,
            "power": any(band.power < 1 for band in exported.bands),
        }
        statements = [*self._steps, *self._corrections]
        statements += [line for spread in self._spreads for line in spread.statements]
        return self._table_bytes + float_flash_bytes(
            printer.used | {part for part, is_used in parts.items() if is_used},
            printer.curves.values(),
            n_statements=len(statements),
            tiles=printer.tiles,
            double=self._dtype == "float64",
        )

    @property
    def ram_bytes(self) -> int:
        exported = self._exported
        n_values = self._schedule.n_signals + 2 * padded(len(exported.outputs), _LANES)
        if self._spreads:
            n_values += max(each.n_signals for each in self._spreads) + len(exported.inputs)
        return float_ram_bytes(n_values, self._printer.tiles, double=self._dtype == "float64")

    def files(self, name: str) -> dict[str, str]:
        printer, tables, vectors = self._printer, self._tables, self._examples()
        return c_text.render(
            "float.c.jinja",
            self._exported,
            name,
            fixed=None,
            dtype=self._dtype,
            signal_type=c_text.type_name(np.dtype(self._dtype)),
            place_type=c_text.type_name(tables.get("places", np.empty(0, np.uint8)).dtype),
            n_signals=self._schedule.n_signals,
            n_part=padded(len(self._schedule.centres), _LANES),
            feature_limit=FEATURE_LIMIT,
            tables=tables,
            table_bytes=self._table_bytes,
            used=printer.used,
            curves=printer.curves,
            tiles=sorted(printer.tiles),
            steps=self._steps,
            corrections=self._corrections,
            corrects=bool(self._corrections),
            ranges=self._ranges,
            spreads=self._spreads,
            n_examples=len(vectors.values),
            examples={key: to_float32(table) for key, table in self._answers(vectors).items()},
        )

    def _examples(self) -> TestVectors:
        """Rounding must not put a date past the last known one: Python would widen its bounds."""
        exported, vectors = self._exported, self._exported.examples()
        if not exported.bands:
            return vectors
        is_code = self._schedule.encoding.n_codes > 0
        inside = vectors.values.clip(*exported.trusted_ranges)
        return vectors._replace(values=np.where(is_code, vectors.values, inside))

    def _answers(self, vectors: TestVectors) -> dict[str, Doubles]:
        """The tables of the self-test."""
        exported = self._exported
        outputs, tolerances = exported.expected(vectors), _SELF_TEST_TOLERANCE * exported.spreads
        found = {"known_inputs": vectors.values, "known_outputs": outputs, "tolerances": tolerances}
        if exported.bands:
            assert isinstance(exported, TableExport)
            bounds = np.stack(exported.expected_bounds(vectors), axis=1)
            slack = 2 * tolerances + _BOUND_TOLERANCE * abs(bounds - outputs[:, None])
            found |= {"known_bounds": bounds, "bound_tolerances": slack}
        return found
