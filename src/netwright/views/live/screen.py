"""One open page: what it has chosen to see, and the frames that bring it up to date."""

import json
import sys
from dataclasses import replace
from time import thread_time
from typing import Any

import numpy as np
from bokeh.embed import json_item

from netwright.core.errors import NetwrightError
from netwright.views.chart import Chart
from netwright.views.curves import error_curves, gauge
from netwright.views.live.backdrop import Backdrop, Playback
from netwright.views.live.instrument import Control, Instrument
from netwright.views.live.records import TrainingRecord
from netwright.views.scene import Scene

_PERIOD = 0.1  # The least seconds between frames.
_TIME_FRACTION = 0.05  # Of a core, for frames, while training runs at full speed.
_DTYPES = {"f": "float32", "d": "float64"}  # NumPy is slow to name them.
_MAX_OTHERS = 8  # Networks whose curves are drawn faintly behind the one that is shown.
_FOLLOW = "Follow the fit"


def packed(frame: dict[str, Any]) -> bytes:
    """JSON, a newline, then the arrays' bytes, to which the JSON refers as Bokeh's patches do."""
    buffers: list[bytes] = []

    def refer(array: np.ndarray) -> dict[str, Any]:
        buffers.append(array.tobytes())
        data = {"type": "bytes", "data": {"id": str(len(buffers) - 1)}}
        kind = {"dtype": _DTYPES[array.dtype.char], "order": sys.byteorder}
        return {"type": "ndarray", "array": data, "shape": array.shape, **kind}

    text = json.dumps(frame, default=refer)
    return b"".join([f"[{text},{list(map(len, buffers))}]\n".encode(), *buffers])


class Screen:
    """Makes the frames for one page. `choices` come from the last page, so a reload keeps them."""

    def __init__(self, instrument: Instrument, choices: dict[str, str] | None = None) -> None:
        self._instrument = instrument
        self.choices = {"row": "", "figure": "", "member": _FOLLOW, "axis": "Linear"}
        self.choices |= choices or {}
        self._picked: Scene | None = None
        self._picked_from: tuple[object, str] | None = None  # The backdrop, and the row as typed.
        self._why_not_picked = ""
        self._shown: dict[str, Chart] = {}
        self._stamp: object = None  # What the charts were last made from.
        self._readouts: dict[str, str] = {}
        self._cost, self._n_obeyed = 0.0, 0

    def receive(self, name: str, value: str) -> bytes | None:
        """Obey the page, if it asks for something that it was offered."""
        self._n_obeyed += 1
        control = self._controls(self._record()).get(name)
        if not (control and control.enabled and value in (control.options or [value])):
            return None
        if name == "step":  # Any other network would stand still.
            self.choices["member"] = _FOLLOW
        if name not in self.choices:
            return self._instrument.receive(name, value)
        self.choices[name] = value
        return None

    def _pick(self, backdrop: Backdrop | Playback | None) -> None:
        row = self.choices["row"]
        if (backdrop, row) == self._picked_from:
            return
        self._picked_from, self._picked, self._why_not_picked = (backdrop, row), None, ""
        if isinstance(backdrop, Backdrop) and row:
            try:
                self._picked = backdrop.pick(row)
            except NetwrightError as error:
                self._why_not_picked = str(error)

    def _members(self) -> dict[str, TrainingRecord]:
        return {f"{each.number}: {each.label}": each for each in self._instrument.records}

    def _record(self) -> TrainingRecord | None:
        members = self._members()
        latest = next(reversed(members.values()), None)
        return members.get(self.choices["member"]) or self._instrument.followed or latest

    def _controls(self, record: TrainingRecord | None) -> dict[str, Control]:
        def choice(name: str, options: list[str]) -> dict[str, Control]:
            value = self.choices[name] if self.choices[name] in options else options[0]
            return {name: Control(value, options)} if len(options) > 1 else {}

        controls = self._instrument.controls() | choice("axis", ["Linear", "Logarithmic"])
        if len(members := self._members()) > 1:
            controls |= choice("member", [_FOLLOW, *members])
        if record and record.backdrop:
            controls |= choice("figure", list(record.backdrop.figures))
        if record and isinstance(record.backdrop, Backdrop):
            controls["row"] = Control(self.choices["row"], is_refused=bool(self._why_not_picked))
        return controls

    def frame(self) -> bytes:
        start, instrument, record = thread_time(), self._instrument, self._record()
        n_obeyed, is_first, charts = instrument.n_obeyed + self._n_obeyed, not self._shown, {}
        self._pick(record.backdrop if record else None)
        versions = [(each, each.version) for each in instrument.records]
        stamp = (record, versions, [name for name, _ in instrument.earlier], {**self.choices})
        if record and stamp != self._stamp:
            charts, self._stamp = self._charts(record), stamp
        changes = {panel: self._changes(panel, chart) for panel, chart in charts.items()}
        controls = self._controls(record)
        frame = {
            "title": instrument.title,
            "notice": instrument.shown_notice()._asdict(),
            "readouts": self._readouts,
            "controls": {name: control._asdict() for name, control in controls.items()},
            "obeyed": n_obeyed,
            "panels": changes,
            "period": max(_PERIOD, self._cost / _TIME_FRACTION * instrument.pacer.is_full_speed),
        }
        message = packed(frame)
        if not is_first:
            self._cost += (min(thread_time() - start, 0.1) - self._cost) / 4
        return message

    def _changes(self, panel: str, chart: Chart) -> dict[str, Any]:
        """A new drawing only if its labels differ, and otherwise the data that is new."""
        shown, self._shown[panel] = self._shown.get(panel), chart
        changes: dict[str, Any] = {"title": chart.title, "caption": chart.caption}
        if shown is None or (shown.draw, shown.labels) != (chart.draw, chart.labels):
            plot = chart.figure()
            plot.update(sizing_mode="stretch_both", height=None, width=None)
            return changes | {"item": json_item(plot)}
        new = {name: data for name, data in chart.data.items() if data is not shown.data[name]}
        return changes | {"data": new}

    def _charts(self, record: TrainingRecord) -> dict[str, Chart]:
        instrument, curves = self._instrument, record.curves
        self._readouts = _readouts(record)
        is_log = self.choices["axis"] != "Linear"
        others = [each.errors for each in instrument.records if each is not record][-_MAX_OTHERS:]
        # In the title, since a new label on the axis would mean a new drawing.
        rate = "Learning rate" if record.sets_rate else "Step / gradient"
        charts = {
            "errors": error_curves(
                record.errors,
                others,
                instrument.earlier,
                changes=record.changes,
                log_epochs=is_log,
                caption=_error_caption(record, bool(others), bool(instrument.earlier)),
            )
        }
        for name, labels in ("gradient", ("Gradient size", "Norm")), ("rate", (rate, "Rate")):
            latest = f"{curves[name][1, -1]:.3g}" if curves[name].size else ""
            charts[name] = gauge(curves[name], *labels, log_epochs=is_log, caption=latest)
        if (backdrop := record.backdrop) and record.network:
            with np.errstate(all="ignore"):  # The weights may be on their way to infinity.
                picture = backdrop.picture(record.network, self.choices["figure"], self._picked)
            caption = self._why_not_picked or picture.network.caption
            charts |= {
                "network": replace(picture.network, caption=caption),
                "result": picture.result,
            }
            self._readouts |= picture.score
        return charts


def _error_caption(record: TrainingRecord, has_others: bool, has_earlier: bool) -> str:
    if has_others:
        return f"{record.label}; the others are faint"
    if record.changes:
        return "Dotted lines mark your changes"
    validates = record.errors.validation.size
    return "Earlier runs show their validation loss" if has_earlier and validates else ""


def _readouts(record: TrainingRecord) -> dict[str, str]:
    readouts = {"Epoch": f"{record.epoch:,}"}
    if network := record.network:
        readouts["Weights"] = f"{len(network.parameters):,}"
    for name, (epochs, values) in zip(("Training", "Validation"), record.errors, strict=True):
        if len(values):
            # A fit may validate only now and then, and an old loss is not this network's.
            when = f", epoch {epochs[-1]:,.0f}" if epochs[-1] < record.epoch else ""
            readouts[f"{name} loss{when}"] = f"{values[-1]:#.3g}".rstrip(".")
    return readouts
