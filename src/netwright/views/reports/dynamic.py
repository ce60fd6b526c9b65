"""The report on a dynamic model: its free run, and what the residuals say."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from netwright.analysis.evaluate.scores import shown, title
from netwright.core.errors import DataError
from netwright.core.models.dynamic import DynamicModel
from netwright.core.results import figure
from netwright.core.text import counted
from netwright.data.signals import labels_in, paired
from netwright.evaluate import class_scores, regression_scores
from netwright.fitting.dynamic.recordings import Recordings, Span
from netwright.views import agreement, dynamics, linear_models, marks, page, residuals, theme
from netwright.views.findings import MAX_TARGETS
from netwright.views.reports import parts
from netwright.views.reports.parts import MAX_LINES, Headline, Origin, heading

_MIN_SCORED = 8
_MAX_PREDICTED = 20_000  # Samples that are also predicted one step ahead.
_CLOSE_UP, _DIAGRAM_STEPS, _MAX_MARKED = 200, 800, 30


class DynamicReport:
    """Several recordings are run one by one, and shown end to end."""

    def __init__(
        self, model: DynamicModel, u: Any, y: Any, origin: Origin, warmup: int | None
    ) -> None:
        self.model, self.origin, self.system = model, origin, model.system
        self.classifies = model.classifies
        self.metric = "accuracy" if self.classifies else "r2"
        pairs = paired(u, y)
        self.ys = [
            labels_in(y)[0] if self.classifies else model.read_measured(y, gaps=True)
            for _, y in pairs
        ]
        self.us = [model.inputs.read(u, len(y)) for (u, _), y in zip(pairs, self.ys, strict=True)]
        free = [model.scored_run(u, y, warmup) for u, y in zip(self.us, self.ys, strict=True)]
        self.warmups = [run.warmup for run in free]
        self.inputs, self.measured = np.concatenate(self.us), np.concatenate(self.ys)
        runs = [run.outputs for run in free]
        self.simulated = np.concatenate(runs).reshape(self.measured.shape)
        if self.classifies:
            self.is_scored = np.concatenate([labels_in(y)[1] for _, y in pairs])
        else:
            is_free = np.concatenate([np.arange(len(run.outputs)) >= run.warmup for run in free])
            self.is_scored = is_free & np.isfinite(self.measured).all(axis=1)
        if self.is_scored.sum() < _MIN_SCORED:
            raise DataError(
                f"a report needs {_MIN_SCORED} samples with every output measured, after any "
                f"warm-up, and there are {self.is_scored.sum()}"
            )
        truth, answers = self.measured[self.is_scored], self.simulated[self.is_scored]
        self.scores: Any = (class_scores if self.classifies else regression_scores)(truth, answers)
        ahead = model.report.steps_ahead
        self.how = f"{ahead} steps ahead" if ahead else "In free run"
        self.is_trained_on = origin.trained_on or self._matches_training()
        # A forecaster's seasons are counted in samples, and its dates in seconds.
        step = None if model.forecasting else model.sample_time
        self.times = np.arange(len(self.measured), dtype=np.float64) * (step or 1.0)
        self.clock = "Time" if step else "Sample"

    def _matches_training(self) -> bool:
        """A model keeps the means and spreads of its recordings, which no others share."""
        system = self.system
        known = [(self.inputs, system.input_centres, system.input_scales)]
        if not self.classifies:
            known.append(
                (system.warped(self.measured), system.output_centres, system.output_scales)
            )
        return any(
            values.size
            and np.allclose(
                [(np.nanmean(values, 0) - centres) / scales + 1, np.nanstd(values, 0) / scales],
                1,
                rtol=1e-9,
                atol=0,
            )
            for values, centres, scales in known
        )

    @property
    def _samples(self) -> str:
        return "training samples" if self.is_trained_on else "these samples"

    def page(self) -> page.Page:
        model, origin = self.model, self.origin
        driven = (
            f"driven by {parts.named(model.inputs.names)}"
            if model.inputs.names
            else "with no input"
        )
        where = f" of {origin.source}" if origin.source else ""
        if len(self.ys) > 1:
            where += f", in {len(self.ys):,} recordings"
        warmup = max(self.warmups)
        start = f"it was given {counted(warmup, 'measured sample')}, and then" if warmup else "it"
        here = [f"On {self._samples}: {start} ran freely, with no further look at the outputs."]
        if model.report.is_unstable:
            here = [f"On {self._samples}: the plant is unstable, so it was predicted {self.how}."]
        if not self.is_trained_on:
            here.append("That is a fair test if they played no part in fitting or choosing it.")
        return page.Page(
            f"Simulating {parts.named(model.target_names)}",
            parts.headlines(self._headlines()),
            *parts.cautions(model, self._warnings(), origin),
            heading("How good it is"),
            [parts.evidence(model, here, origin), self._score_table()],
            *(self._labels() if self.classifies else self._runs()),
            *self._inputs(),
            *parts.network(model, origin, self._diagram()),
            parts.footer("the recording, as far as its figures show it"),
            lead=f"A dynamic model {driven}, shown on {counted(len(self.times), 'sample')}{where}.",
            kind="netwright report",
        )

    def _headlines(self) -> Iterator[Headline]:
        metric, model = self.metric, self.model
        yield parts.own_score(model, metric)
        value, remark = shown(metric, self.scores.measures().get(metric)), self.how
        yield Headline(value, f"{title(metric)} on {self._samples}", remark)
        if not self.classifies and len(model.target_names) == 1:
            unit = f"{self.how}, in units of {parts.named(model.target_names)}"
            yield Headline(figure(self.scores.rmse), f"RMSE on {self._samples}", unit)

    def _warnings(self) -> Iterator[str]:
        model = self.model
        if self.is_trained_on:
            yield "The model was trained on these samples, so expect larger errors on new ones."
        if not (model.inputs.names or model.forecasting):
            yield "With no input to drive it, a long free run drifts away from any noisy series."
        elif not (self.is_trained_on or model.forecasting):
            yield from parts.shortfall(
                model, self.metric, self.scores.measures().get(self.metric), len(self.times)
            )
        if (outside := model.outside_range(self.inputs)).any():
            yield (
                f"Inputs leave the training range in {counted(int(outside.sum()), 'sample')}, "
                f"first at {self.clock.lower()} {self.times[outside.argmax()]:.10g}."
            )

    def _score_table(self) -> Any:
        if self.classifies:
            return parts.class_table(self.scores)
        model, unknown = self.model, [None] * len(self.model.target_names)
        own, linear = (
            unknown if x is None else x
            for x in (model.report.validation_rmse, model.report.linear_rmse)
        )
        columns = zip(model.target_names, self.scores.by_target, own, linear, strict=True)
        rows = [
            [name, shown("r2", here.r2), *map(figure, (here.rmse, *held))]
            for name, here, *held in columns
        ]
        header = ["Output", "R² here", "RMSE here", "RMSE held out", "Linear, held out"]
        return page.table("Free-run scores", header, rows[:MAX_LINES])

    def _labels(self) -> Iterator[Any]:
        yield heading(f"Mistakes on {self._samples}")
        yield agreement.confusion_matrix(self.scores.confusion, self.scores.classes, "samples")

    def _traces(
        self,
        title: str,
        label: str,
        signals: Any,
        part: slice = slice(None),
        band: Sequence[marks.Mark] = (),
        **options: Any,
    ) -> Any:
        joints = self.times[np.cumsum([len(y) for y in self.ys[:-1]], dtype=int)]
        rules = [
            marks.rule(x=at, name="New recording") for at in joints if len(joints) <= _MAX_MARKED
        ]
        signals = {name: values[part] for name, values in signals.items()}
        return dynamics.traces(
            title, self.clock, label, self.times[part], signals, *band, *rules, **options
        )

    def _band(self, at: int) -> list[marks.Mark]:
        model = self.model
        if model.report.is_unstable or not (model.error_growth or model.forecasting):
            return []
        runs = zip(self.us, self.ys, self.warmups, strict=True)
        bounds = [model.simulate_interval(u, y[:warmup]) for u, y, warmup in runs]
        low, high = np.concatenate(bounds, axis=1).reshape(2, len(self.times), -1)[..., at]
        return [dynamics.outline_band(self.times, low, high, "90% band")]

    def _runs(self) -> Iterator[Any]:
        model, longest = self.model, int(np.argmax([len(y) for y in self.ys]))
        u, y = (
            each[longest][: self.warmups[longest] + _MAX_PREDICTED] for each in (self.us, self.ys)
        )
        settled = slice(self.warmups[longest], None)
        surprises = (y - model.predict(u, y).reshape(y.shape))[settled]
        for at, name in enumerate(model.target_names[:MAX_TARGETS]):
            both = {"Measured": self.measured[:, at], "Simulated": self.simulated[:, at]}
            errors = np.where(self.is_scored, both["Measured"] - both["Simulated"], np.nan)
            yield heading(
                f"{name}, {self.how}" if model.report.is_unstable else f"Free run of {name}"
            )
            yield self._traces("Measured and simulated", name, both, band=self._band(at))
            yield self._traces("Residuals", "Measured − simulated", {"": errors}, height=200)
            first = min(
                max(int(np.nanargmax(abs(errors))) - _CLOSE_UP // 2, 0),
                max(len(errors) - _CLOSE_UP, 0),
            )
            own = dynamics.correlations(surprises[:, at], surprises[:, at])
            own[0] = np.nan  # It is 1 by definition.
            driven = {
                source: dynamics.correlations(surprises[:, at], u[settled, place])
                for place, source in enumerate(model.inputs.names[: len(theme.SERIES)])
            }
            tests = [
                (
                    "One-step errors against their own past",
                    {"": own},
                    "Outside the band, the noise has a pattern",
                )
            ]
            if driven:
                caption = "Outside the band, some of an input's effect is missed"
                tests.append(("One-step errors against past inputs", driven, caption))
            yield [
                self._traces(
                    "Around the largest miss", name, both, slice(first, first + _CLOSE_UP)
                ),
                residuals.histogram(errors[self.is_scored], "Samples"),
                *(
                    dynamics.correlogram(title, series, len(surprises), caption)
                    for title, series, caption in tests
                ),
            ]

    def _inputs(self) -> Iterator[Any]:
        names = self.model.inputs.names[:MAX_TARGETS]
        if not names:
            return
        yield heading("The inputs, and the response to them")
        for at, name in enumerate(names):
            yield self._traces(
                theme.shortened(name, 60), name, {"": self.inputs[:, at]}, height=180
            )
        if not self.classifies:
            yield [chart for at in range(len(names)) for chart in self._step_responses(at)]
            yield from self._linear_view()

    def _linear_view(self) -> Iterator[Any]:
        model = self.model
        linear = model.linearize(None, self.system.input_centres, minimal=True)
        if not len(linear.A) and not linear.D.any():
            return
        yield heading("Poles and frequency response, at the mean inputs")
        poles = np.linalg.eigvals(linear.A)
        yield [linear_models.pole_map(poles), linear_models.pole_table(poles, model.sample_time)]
        names = model.inputs.names[: len(theme.SERIES)], model.target_names[:MAX_TARGETS]
        yield from linear_models.bode_plots(linear, *names, model.sample_time)

    def _step_responses(self, at: int) -> Iterator[Any]:
        """The difference that a step makes, to a run with every input at its mean."""
        model, system = self.model, self.system
        whole = Recordings(self.inputs, self.measured, (Span(0, 0, len(self.measured)),))
        count, size = min(max(6 * whole.memory, 30), 2000), system.input_scales[at]
        lead = 2 * count
        if model.report.is_unstable:  # It would overflow, or hide how it begins.
            count, lead = 20, 1
        steady, outputs = np.tile(system.input_centres, (lead + count, 1)), []
        for change in 0, size, -size:
            stepped = steady.copy()
            stepped[-count:, at] += change
            outputs.append(system.run(system.rest, stepped)[-count - 1 :])
        times = np.arange(-1, count) * (model.sample_time or 1.0)
        for place, name in enumerate(model.target_names[:MAX_TARGETS]):
            level, up, down = (each[:, place] for each in outputs)
            yield marks.plot(
                f"A step in {theme.shortened(model.inputs.names[at], 40)}",
                f"{self.clock} after the step" if model.sample_time else "Samples after the step",
                f"Change in {theme.plain(name, 22)}",
                marks.rule(y=0),
                marks.line(times, up - level, f"Up by {size:.3g}"),
                marks.line(times, down - level, f"Down by {size:.3g}"),
                caption="From the mean. A linear plant's two curves mirror each other",
            )

    def _diagram(self) -> Any:
        model, system = self.model, self.system
        member = max(system.members, key=lambda each: len(each.cell.weights))
        inputs = (self.us[0][:_DIAGRAM_STEPS] - system.input_centres) / system.input_scales
        whole = Recordings(inputs, inputs, (Span(0, 0, len(inputs)),)).segments(len(inputs))
        steps = dynamics.played(member.cell, inputs, whole, member.rest[None])
        outputs = model.output_names
        signals = np.nan_to_num(steps.T).clip(-1e15, 1e15)
        chart = dynamics.cell_diagram(member.cell, signals, model.inputs.names, outputs)
        count = len(system.members)
        return replace(chart, title=f"The largest of {count} networks") if count > 1 else chart
