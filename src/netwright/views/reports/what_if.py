"""The panel in which a reader sets the inputs. Its scripts, in `views/what_if`, run the export."""

import base64
import gzip
import json
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from markupsafe import Markup

from netwright.analysis.explain.background import summary_rows
from netwright.analysis.explain.contributions import explainer_for
from netwright.core.arrays import Doubles, Floats
from netwright.core.errors import NetwrightError
from netwright.core.models.intervals import KnownRange, KnownSettings, Novelty
from netwright.core.models.schema import Column
from netwright.core.models.table import TableModel
from netwright.views import theme
from netwright.views.explanations import output_labels
from netwright.views.reports.parts import heading

_MAX_BYTES = 2_600_000  # Of the model in the page, which then stays under 5 MB.
_MAX_WEIGHTS, _MAX_INPUTS = 400_000, 200
_SLIDER_STEPS, _SUMMARY_ROWS = 100, 101
_MAX_DOTS, _LETTERS_ACROSS = 12, 30  # Of a category's curve.
_MAX_COUNT = 100_000  # A slider of whole numbers reaches each one, up to this many.
_NEW_LABEL = "(a new one)"
_PANEL = Markup('<div class="what-if" data-setup="{}" data-model="{}"></div>')


class WhatIf:
    """The panel for one model. The rows in `values` only show which inputs are whole numbers."""

    def __init__(
        self, model: TableModel, values: Floats, ranking: list[str], exposures: Doubles | None
    ) -> None:
        self.model, self.values, self.ranking = model, values, ranking
        self.exposure = 1 if exposures is None else float(f"{np.median(exposures):.2g}")
        novelties = tuple(map(_without_runs, model.novelties))
        self.hides_runs = novelties != model.novelties
        self.packed, self.obstacle = "", ""
        try:
            self.packed = _packed(replace(model, novelties=novelties))
        except NetwrightError as error:
            self.obstacle = str(error)

    def parts(self) -> Iterator[Markup | str]:
        yield heading("What if?")
        if self.obstacle:
            yield f"You cannot try settings of your own here. {self.obstacle}"
            return
        text = (
            "Set the inputs, and the model answers. Each curve shows what would happen if you "
            "changed only that input. A combination unlike any in the data is a guess."
        )
        if self.model.intervals:
            text += " The true value should lie in the shaded interval 9 times in 10."
        if self.hides_runs:
            text += " Intervals are those of a setting that the experiment did not run."
        yield text
        yield _PANEL.format(json.dumps(self._setup(), allow_nan=False), self.packed)
        yield (
            "This panel runs offline, because the page holds the whole model: anyone who has the "
            "page can copy it. To leave it out, give --no-what-if, or what_if=False in Python."
        )

    def _setup(self) -> dict[str, Any]:
        model, columns = self.model, self.model.schema.columns
        explainer, typical = explainer_for(model, None, 1), summary_rows(model, _SUMMARY_ROWS)
        place = {column.name: at for at, column in enumerate(columns)}
        return {
            "inputs": [self._control(at, typical[:, at]) for at in range(len(columns))],
            "order": [place[name] for name in self.ranking if name in place],
            "outputs": [theme.shortened(name) for name in output_labels(model)],
            "classifies": model.classifies,
            "costs": None if model.costs is None else model.costs.tolist(),
            "exposure": model.exposure
            and {"name": theme.shortened(model.exposure), "start": self.exposure},
            # The walks of `explain.contributions`. They start from made-up rows.
            "starts": [list(map(_cell, columns, row)) for row in explainer.walks.starts.tolist()],
            "orders": explainer.walks.turns.argsort().tolist(),
            "correction": explainer.correction.tolist(),
        }

    def _control(self, at: int, typical: Doubles) -> dict[str, Any]:
        column, encoding = self.model.schema.columns[at], self.model.graph.encoding
        name = theme.shortened(f"{column.name} ({column.unit})" if column.unit else column.name)
        known = typical[~np.isnan(typical)]
        if column.n_codes:
            return {"name": name} | _choices(column, known, column.name == self.model.group_column)
        low, high = float(encoding.lows[at]), float(encoding.highs[at])
        own = self.values[:, at]
        is_whole = not (np.append(own[~np.isnan(own)], [low, high]) % 1).any()
        step = 10.0 ** math.floor(math.log10((high - low) / _SLIDER_STEPS or 1))
        kind, period = "number", None
        if column.kind == "date":
            kind = "date" if is_whole else "time" if 0 <= low <= high < 1 else "datetime-local"
            step = 1 if is_whole else 1 / (24 * 60)
            cycles = [cycle for cycle, _ in column.cycles]
            period = 7 if "weekday" in cycles else 1 if "hour" in cycles else None
        if is_whole and high - low <= _MAX_COUNT:
            step = 1
        # Counted in steps, and rounded inwards, so that a slider stays in the training range.
        first, last = math.ceil(low / step - 1e-6), math.floor(high / step + 1e-6)
        steps = {"first": first, "last": max(last, first), "step": step}
        is_mostly_missing = 2 * len(known) < len(typical)
        start = None if is_mostly_missing else min(max(round(np.median(known) / step), first), last)
        return {
            "name": name,
            "kind": kind,
            "period": period,
            "start": start,
            "range": [low, high],
        } | steps


def _choices(column: Column, codes: Doubles, is_identifier: bool) -> dict[str, Any]:
    labels = [*column.labels, *([_NEW_LABEL] if is_identifier and not column.has_pool else [])]
    counts = np.bincount(codes.astype(np.intp), minlength=len(labels))
    dots = np.sort(np.argsort(-counts, kind="stable")[:_MAX_DOTS]).tolist()
    room = _LETTERS_ACROSS // len(dots)
    texts = [theme.shortened(label) for label in labels]
    if is_identifier:  # A reader is likeliest to ask about a subject that is new.
        texts[-1] = _NEW_LABEL
    return {
        "kind": "category",
        "labels": labels,
        "texts": texts,
        "start": len(labels) - 1 if is_identifier else int(counts.argmax()),
        "dots": dots,
        "ticks": theme.distinct([texts[at] for at in dots], room) if room >= 5 else [],
    }


def _cell(column: Column, value: float) -> float | str | None:
    if math.isnan(value):
        return None
    return column.labels[int(value)] if column.n_codes else value


def _without_runs(novelty: Novelty) -> Novelty:
    """Drop an experiment's settings, which are training rows unless it ran every combination."""
    known = novelty.known
    if isinstance(known, KnownSettings) and len(known.cells) < math.prod(map(len, known.levels)):
        return replace(novelty, known=KnownRange(column=0, low=1, high=0))
    return novelty


def _packed(model: TableModel) -> str:
    """The exported module, compressed, as text."""
    from netwright.export.writing import javascript_text  # No other page needs the exporters.

    if len(model.schema.columns) > _MAX_INPUTS:
        raise NetwrightError(f"The model has over {_MAX_INPUTS} inputs.")
    if model.n_weights <= _MAX_WEIGHTS:
        source = javascript_text(model).encode()
        packed = base64.b64encode(gzip.compress(source, compresslevel=6, mtime=0))
        if len(packed) <= _MAX_BYTES:
            return packed.decode()
    raise NetwrightError("The model is too large for a page. Shrinking it makes one that fits.")
