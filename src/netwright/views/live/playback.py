"""Stretches of the recordings, on which a dynamic model's cell is drawn while it trains."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from netwright.dynamics.cell import Cell, Link, Stage
from netwright.dynamics.member import Member
from netwright.dynamics.objective import SequenceObjective
from netwright.kernels.columns import Doubles
from netwright.network.layers import Dense
from netwright.views import theme
from netwright.views.agreement import predicted_against_measured, sample
from netwright.views.diagram import layer_diagram
from netwright.views.live.backdrop import Picture
from netwright.views.signals import Signals, kind_of

_MOST_STEPS = 800


def _main_path(cell: Cell) -> list[tuple[Stage, range, Doubles]]:
    """Stages with their signals and weights, traced back from the outputs within one step."""
    path, wanted = [], set(cell.outputs)
    for (stage, first, _), network in reversed(
        [*zip(cell.laid_out(), cell.networks(), strict=True)]
    ):
        if wanted.intersection(own := range(first, first + stage.width)):
            path.append((stage, own, network.matrices()[0]))
            wanted = {signal for signal, delay in stage.links if not delay}
    return path[::-1]


class Playback:
    """It works on copies, since even an evaluation may move a running objective's states."""

    def __init__(self, objective: SequenceObjective, model: Any) -> None:
        cell, data = objective.network, objective.data
        lengths = objective.segments["end"] - objective.segments["first"]
        chosen = sample(len(lengths), max(_MOST_STEPS // int(lengths.max()), 1))
        segments, self._starts = objective.segments[chosen], objective.starts[chosen]
        segments["end"] = np.minimum(segments["end"], segments["scored"] + _MOST_STEPS)
        rows = np.concatenate([np.arange(each["first"], each["end"]) for each in segments])
        shifts = segments["end"] - np.cumsum(segments["end"] - segments["first"])
        for name in "first", "scored", "end":
            segments[name] -= shifts
        segments["heir"] = -1
        self._data = replace(data, inputs=data.inputs[rows], outputs=data.outputs[rows])
        self._segments = segments
        self.objective = SequenceObjective(cell, self._data, segments, self._starts)
        self._outputs: Sequence[str] = model.target_names_
        if len(self._outputs) != len(cell.outputs):  # There is an output for each class.
            self._outputs = [str(label) for label in model.classes_]
        # In an open loop, the measured outputs are inputs too.
        self._names = dict(enumerate((*model.input_names_, *self._outputs)[: cell.n_inputs]))
        self._names |= zip(cell.outputs, self._outputs, strict=True)

    @functools.cached_property
    def figures(self) -> dict[str, int]:
        return {f"Scatter of {theme.plain(name, 16)}": at for at, name in enumerate(self._outputs)}

    def _name(self, link: Link) -> str:
        name = self._names.get(
            link.signal, f"unit {link.signal + 1 - self.objective.network.n_inputs}"
        )
        return f"{name}(t−{link.delay})" if link.delay else f"{name}(t)"

    def _played(self, cell: Cell, links: tuple[Link, ...]) -> Doubles:
        """For each step, the signals of every stage, and then what those links carry."""
        copying = np.eye(len(links) + 1, len(links))
        stages = (*cell.stages, Stage(links, (Dense(len(links)),)))
        everything = tuple(range(cell.n_inputs, cell.n_signals + len(links)))
        opened = Cell(cell.n_inputs, stages, everything, np.append(cell.weights, copying))
        return Member.untrained(opened).play(self._data.inputs, self._segments, self._starts)

    def picture(self, cell: Any, figure: str, picked: Any) -> Picture:
        path, output = _main_path(cell), self.figures.get(figure, 0)
        links = path[0][0].links
        played = self._played(cell, links)
        is_scored = ~np.isnan(played).all(axis=1)
        signals = np.nan_to_num(played[is_scored].T).clip(-1e15, 1e15)

        def layers() -> Iterator[Signals]:
            below, values, kind = links, signals[-len(links) :], "linear"
            for stage, own, matrix in path:
                feeds = np.array([[link == each for link in stage.links] for each in below])
                yield Signals(kind, values, np.vstack([feeds @ matrix[:-1], matrix[-1]]))
                below, kind = tuple(Link(signal, 0) for signal in own), kind_of(stage.layers)
                values = signals[np.subtract(own, cell.n_inputs)]
            yield Signals(kind, values, None)

        caption = "The main path of one step. Shortcuts and feedback are not drawn"
        names = [*map(self._name, links)], self._outputs
        diagram = layer_diagram([*layers()], signals.shape[1], *names, caption=caption)
        predicted = signals[cell.outputs[output] - cell.n_inputs]
        name = f"{theme.plain(self._outputs[output], 13)}, scaled"
        result = predicted_against_measured(self._data.outputs[is_scored, output], predicted, name)
        return Picture(diagram, replace(result, caption="Some of the training samples"), {})
