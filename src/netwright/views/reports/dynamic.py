"""The report on a dynamic model: its free run, and what the residuals say."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from netwright.analysis.evaluate.scores import ClassScores, RegressionScores, shown, title
from netwright.core.arrays import Doubles
from netwright.core.errors import DataError
from netwright.core.models.dynamic import DynamicModel
from netwright.core.networks.activations import SATURATIONS
from netwright.core.text import counted
from netwright.data.signals import labels_in, paired
from netwright.evaluate import class_scores, regression_scores
from netwright.fitting.dynamic.recordings import Recordings, Span
from netwright.views import agreement, dynamics, linear_models, marks, page, residuals, theme
from netwright.views.activities import drawable
from netwright.views.chart import Chart
from netwright.views.reports import headlines, parts
from netwright.views.reports.clocks import Clock, own_times
from netwright.views.reports.headlines import MEANINGS, Headline, named
from netwright.views.reports.parts import MAX_LINES, Origin, Part, heading

_MIN_SCORED = 8
_FAR_OFF = 3  # Times the RMSE that the fit found.
_MAX_PREDICTED = 20_000  # Samples that are also predicted one step ahead.
_CLOSE_UP, _DIAGRAM_STEPS, _MAX_MARKED = 200, 800, 30


def _are_standard(columns: Doubles) -> bool:
    """Whether each has exactly the mean 0 and the standard deviation 1."""
    moments = [np.nanmean(columns, 0) + 1, np.nanstd(columns, 0)]
    return columns.size > 0 and np.allclose(moments, 1, rtol=1e-9, atol=0)


class DynamicReport:
    """Several recordings are run one by one, and shown end to end."""

    def __init__(
        self, model: DynamicModel, u: Any, y: Any, origin: Origin, warmup: int | None, times: Any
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
        self.is_free = np.concatenate([np.arange(len(run.outputs)) >= run.warmup for run in free])
        if self.classifies:
            self.is_scored = np.concatenate([labels_in(y)[1] for _, y in pairs])
        else:
            self.is_scored = self.is_free & np.isfinite(self.measured).all(axis=1)
        if self.is_scored.sum() < _MIN_SCORED:
            raise DataError(
                f"a report needs {_MIN_SCORED} samples with every output measured, after any "
                f"warm-up, and there are {self.is_scored.sum()}"
            )
        truth, answers = self.measured[self.is_scored], self.simulated[self.is_scored]
        self.scores: ClassScores | RegressionScores = (
            class_scores(truth, answers) if self.classifies else regression_scores(truth, answers)
        )
        self.is_trained_on = origin.trained_on or self._matches_training()
        self.clock = Clock.of(
            model, len(self.measured), own_times(pairs) if times is None else times
        )
        self.starts = np.cumsum([0, *(len(y) for y in self.ys[:-1])])
        self.trace = "Simulated"
        if model.forecasting or model.report.is_unstable:
            self.trace = "Forecast" if model.forecasting else "Predicted"

    def _matches_training(self) -> bool:
        """Whether these samples have the means and spreads that the model keeps from training.

        The outputs decide, because a new experiment often repeats an old sequence of inputs.
        """
        system = self.system
        has_same_inputs = _are_standard((self.inputs - system.input_centres) / system.input_scales)
        if self.classifies:  # Of labels it keeps nothing.
            return has_same_inputs
        outputs = (system.warped(self.measured) - system.output_centres) / system.output_scales
        # For bounded units, the extremes were scaled to lie just inside their bounds instead.
        ends = np.column_stack([np.nanmin(outputs, 0), np.nanmax(outputs, 0)])
        bounds = ((low + margin, high - margin) for low, high, margin in SATURATIONS.values())
        has_same_ends = any(np.allclose(ends, each, rtol=0, atol=1e-9) for each in bounds)
        return _are_standard(outputs) or (has_same_inputs and has_same_ends)

    @property
    def _samples(self) -> str:
        return "training samples" if self.is_trained_on else "these samples"

    @property
    def _situation(self) -> str:
        model = self.model
        if model.forecasting:
            return f"In forecasts up to {counted(model.forecasting.horizon, 'step')} ahead"
        if model.report.steps_ahead:
            return f"Looking {counted(model.report.steps_ahead, 'step')} ahead"
        return "In a simulation from the inputs alone" if model.inputs.names else "In a free run"

    def page(self) -> page.Page:
        model, origin, scores = self.model, self.origin, self.scores
        fairness = "They are a fair test if they played no part in fitting or choosing the model."
        here = [
            f"On {self._samples}: {self._procedure()}",
            *([] if self.is_trained_on else [fairness]),
        ]
        return page.Page(
            f"{'Forecasting' if model.forecasting else 'Simulating'} {named(model.target_names)}",
            *headlines.of_dynamic_fit(model, self._situation),
            *parts.warnings(self._warnings(), origin),
            f"{self._introduction()} {self._procedure()}",
            headlines.cards(self._headlines()),
            parts.chart_hint(),
            *(self._mistakes(scores) if isinstance(scores, ClassScores) else self._runs()),
            *self._inputs(),
            heading("How good it is"),
            self._score_table(),
            parts.notes(model, origin),
            *([] if self.classifies else self._checks()),
            *parts.network(model, self._diagram()),
            parts.details(model, here, origin),
            parts.footer("the recording, as far as its figures show it"),
            kind="netwright report",
        )

    def _introduction(self) -> str:
        inputs, source = self.model.inputs.names, self.origin.source
        samples = counted(len(self.measured), "sample") + (f" of {source}" if source else "")
        if len(self.ys) > 1:
            samples += f", in {len(self.ys):,} recordings"
        driven = f"is driven by {named(inputs)}" if inputs else "has no input"
        return f"The model {driven}. This page tries it on {samples}."

    def _procedure(self) -> str:
        if steps := self.model.report.steps_ahead:
            return f"The plant is unstable, so it was predicted {counted(steps, 'step')} ahead."
        warmup = max(self.warmups)
        start = f"It was given {counted(warmup, 'measured sample')}, and then" if warmup else "It"
        return f"{start} ran freely, with no further look at the outputs."

    def _headlines(self) -> Iterator[Headline]:
        metric, rows = self.metric, self._samples
        if isinstance(self.scores, RegressionScores) and len(self.model.target_names) == 1:
            meaning = "The typical error: how far off it usually is. Lower is better."
            yield Headline(f"RMSE on {rows}", theme.amount(self.scores.rmse), meaning)
        value = shown(metric, self.scores.measures().get(metric))
        yield Headline(f"{title(metric)} on {rows}", value, MEANINGS[metric])

    def _warnings(self) -> Iterator[str]:
        model, metric, own = self.model, self.metric, self.model.report.validation
        if self.is_trained_on:
            yield "The model was trained on these samples, so expect larger errors on new ones."
        if not (model.inputs.names or model.forecasting):
            yield "With no input to drive it, a long free run drifts away from any noisy series."
        elif not model.forecasting:  # The R² of one horizon says little.
            score = self.scores.measures().get(metric)
            yield from parts.shortfall(model, metric, score, int(self.is_scored.sum()))
        yield from self._large_errors()
        if not model.forecasting:
            yield from parts.linear_rival(metric, own.score, own.linear_score)
        if (outside := model.outside_range(self.inputs)).any():
            yield (
                f"Inputs leave the training range in {counted(int(outside.sum()), 'sample')}, "
                f"first at {self.clock.moment(int(outside.argmax()))}."
            )

    def _large_errors(self) -> Iterator[str]:
        """A smooth signal keeps a high R² even when its error has grown severalfold."""
        expected = self.model.report.validation_rmse
        if isinstance(self.scores, ClassScores) or expected is None:
            return
        outputs = zip(self.model.target_names, self.scores.by_target, expected, strict=True)
        for name, here, usual in outputs:
            if here.rmse > _FAR_OFF * usual and (here.r2 is None or here.r2 < 1 - 1e-5):
                yield (
                    f"The typical error in {named([name])} is {theme.amount(here.rmse)} here, far "
                    f"above the {theme.amount(usual)} that the fit expected."
                )

    def _score_table(self) -> Part:
        if isinstance(self.scores, ClassScores):
            return parts.class_table(self.scores)
        model, errors = self.model, {"RMSE here": [each.rmse for each in self.scores.by_target]}
        if model.report.validation_rmse is not None:
            errors["RMSE out of sample"] = model.report.validation_rmse.tolist()
        if model.report.linear_rmse is not None and not model.forecasting:
            errors["A linear model's"] = model.report.linear_rmse.tolist()
        columns = zip(model.target_names, self.scores.by_target, *errors.values(), strict=True)
        rows = [[name, shown("r2", here.r2), *map(theme.amount, x)] for name, here, *x in columns]
        caption = "RMSE is the typical error, and lower is better. For R², 1 is perfect"
        return page.table("Scores", ["Output", "R² here", *errors], rows[:MAX_LINES], caption)

    def _mistakes(self, scores: ClassScores) -> Iterator[Part]:
        yield heading(f"Mistakes on {self._samples}")
        yield agreement.confusion_matrix(scores.confusion, scores.classes, "samples")

    def _traces(
        self,
        title: str,
        label: str,
        signals: Mapping[str, Doubles],
        part: slice = slice(None),
        under: Sequence[marks.Mark] = (),
        **options: Any,
    ) -> Chart:
        times = self.clock.times
        if 1 < len(self.starts) <= _MAX_MARKED:
            under = [*under, marks.rule(x=times[self.starts[1:]], name="New recording")]
        signals = {name: values[part] for name, values in signals.items()}
        return dynamics.traces(
            title, self.clock.name, label, times[part], signals, *under, **options
        )

    def _warm_ups(self) -> list[marks.Mark]:
        if not (any(self.warmups) and len(self.starts) <= _MAX_MARKED):
            return []
        times = self.clock.times
        name = "Given to the model"
        return [marks.stretches(times[self.starts], times[self.starts + self.warmups], name)]

    def _band(self, at: int) -> list[marks.Mark]:
        model, times, first = self.model, self.clock.times, self.warmups[0]
        if model.report.is_unstable or not (model.error_growth or model.forecasting):
            return []
        runs = zip(self.us, self.ys, self.warmups, strict=True)
        bounds = [model.simulate_interval(u, y[:warmup]) for u, y, warmup in runs]
        low, high = np.concatenate(bounds, axis=1).reshape(2, len(times), -1)[:, first:, at]
        return [dynamics.envelope_band(times[first:], low, high, "90% band")]

    def _runs(self) -> Iterator[Part]:
        for at, name in enumerate(self.model.target_names[: theme.MAX_TARGETS]):
            # During the warm-up, a run merely repeats what was measured.
            measured = self.measured[:, at]
            simulated = np.where(self.is_free, self.simulated[:, at], np.nan)
            both = {"Measured": measured, self.trace: simulated}
            errors = np.where(self.is_scored, measured - simulated, np.nan)
            miss = f"Measured − {self.trace.lower()}"
            band = self._band(at)
            caption = "The blue line should follow the grey one"
            caption += ", and the band should hold 90% of the measurements" if band else ""
            yield heading(f"{'Free run' if self.trace == 'Simulated' else 'Prediction'} of {name}")
            title = f"Measured and {self.trace.lower()}"
            yield self._traces(title, name, both, under=band + self._warm_ups(), caption=caption)
            caption = "The misses, which should stay close to zero"
            yield self._traces("Residuals", miss, {"": errors}, height=200, caption=caption)
            charts = [residuals.histogram(errors[self.is_scored], "Samples")]
            if len(errors) > (span := min(_CLOSE_UP, 2 * int(self.is_free.sum()))):
                middle = int(np.nanargmax(abs(errors)))
                first = min(max(middle - span // 2, 0), len(errors) - span)
                part = slice(first, first + span)
                caption = f"It is at {self.clock.moment(middle)}"
                charts.insert(
                    0, self._traces("Around the largest miss", name, both, part, caption=caption)
                )
            yield charts

    def _checks(self) -> Iterator[Part]:
        model, longest = self.model, int(np.argmax([len(y) for y in self.ys]))
        u, y = (
            each[longest][: self.warmups[longest] + _MAX_PREDICTED] for each in (self.us, self.ys)
        )
        # A forecaster is given nearly all of its series, which would leave little to check.
        settled = slice(model.warmup if model.forecasting else self.warmups[longest], None)
        one_step_errors = (y - model.predict(u, y).reshape(y.shape))[settled]
        yield heading("Checks for a specialist")
        yield "If a model has learnt all there is, its errors one step ahead follow no pattern."
        for name, errors in zip(
            model.target_names[: theme.MAX_TARGETS], one_step_errors.T, strict=False
        ):
            own = dynamics.correlations(errors, errors)
            own[0] = np.nan  # It is 1 by definition.
            title = "One-step errors against their own past"
            caption = f"Outside the band, the noise in {name} has a pattern"
            charts = [dynamics.correlogram(title, {"": own}, len(errors), caption)]
            if driven := {
                source: dynamics.correlations(errors, u[settled, place])
                for place, source in enumerate(model.inputs.names[: len(theme.SERIES)])
            }:
                title = "One-step errors against past inputs"
                caption = f"Outside the band, some of an input's effect on {name} is missed"
                charts.append(dynamics.correlogram(title, driven, len(errors), caption))
            yield charts
        if model.inputs.names:
            yield from self._linear_view()

    def _inputs(self) -> Iterator[Part]:
        names = self.model.inputs.names[: theme.MAX_TARGETS]
        if not names:
            return
        yield heading("The inputs, and the response to them")
        for at, name in enumerate(names):
            yield self._traces(name, name, {"": self.inputs[:, at]}, height=180)
        if not self.classifies:
            yield [chart for at in range(len(names)) for chart in self._step_responses(at)]

    def _linear_view(self) -> Iterator[Part]:
        model = self.model
        linear = model.linearize(None, self.system.input_centres, minimal=True)
        if not len(linear.A) and not linear.D.any():
            return
        yield heading("Poles and frequency response, at the mean inputs")
        poles = np.linalg.eigvals(linear.A)
        yield [linear_models.pole_map(poles), linear_models.pole_table(poles, model.sample_time)]
        names = model.inputs.names[: len(theme.SERIES)], model.target_names[: theme.MAX_TARGETS]
        yield from linear_models.bode_plots(linear, *names, model.sample_time)

    def _step_responses(self, at: int) -> Iterator[Chart]:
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
        step = None if model.forecasting else model.sample_time
        times = np.arange(-1, count) * (step or 1.0)
        seconds = ", in seconds" if step and self.clock.has_dates else ""
        for place, name in enumerate(model.target_names[: theme.MAX_TARGETS]):
            level, up, down = (each[:, place] for each in outputs)
            yield marks.plot(
                f"A step in {model.inputs.names[at]}",
                f"{'Time' if step else 'Samples'} after the step{seconds}",
                f"Change in {name}",
                marks.rule(y=0),
                marks.line(times, up - level, f"Up by {theme.amount(size)}"),
                marks.line(times, down - level, f"Down by {theme.amount(size)}"),
                caption="What follows a sudden, lasting change of this input from its average",
            )

    def _diagram(self) -> Chart:
        model, system = self.model, self.system
        member = max(system.members, key=lambda each: len(each.cell.weights))
        inputs = (self.us[0][:_DIAGRAM_STEPS] - system.input_centres) / system.input_scales
        whole = Recordings(inputs, inputs, (Span(0, 0, len(inputs)),)).segments(len(inputs))
        steps = dynamics.run_with_signals(member.cell, inputs, whole, member.rest[None])
        names = model.inputs.names, model.output_names
        chart = dynamics.cell_diagram(member.cell, drawable(steps.T), *names)
        count = len(system.members)
        return replace(chart, title=f"The largest of {count} networks") if count > 1 else chart
