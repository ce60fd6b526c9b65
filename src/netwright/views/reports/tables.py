"""The report on a model of rows: a regressor, a classifier or a convolutional network."""

import functools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from netwright import explain
from netwright.analysis.evaluate.scores import shown, title
from netwright.core.arrays import Floats
from netwright.core.errors import NetwrightError
from netwright.core.models.table import TableModel
from netwright.core.networks.images import Convolution
from netwright.core.results import figure
from netwright.core.text import counted, listed, quoted
from netwright.data.model_inputs import exposure_for, finite_inputs, read_exposure, read_inputs
from netwright.data.rows import take_rows
from netwright.evaluate import score
from netwright.views import agreement, findings, fitted, gallery, page, residuals, theme, thresholds
from netwright.views.chart import Chart
from netwright.views.findings import MAX_TARGETS
from netwright.views.reports import parts
from netwright.views.reports.parts import MAX_LINES, Headline, Origin, heading

_MAX_ROWS = 20_000  # For rankings, curves and the coverage of each target. Scores use all rows.
_MAX_CELLS = 2_000_000  # Wide rows get a smaller sample.
_MAX_MISSES = 8
_LEVELS = np.array([0.5, 0.6, 0.7, 0.8, 0.9, 0.95])
_FLATTERING = (
    "The model was trained on these rows, so their errors are smaller than new rows will have."
)


class TableReport:
    def __init__(
        self, model: TableModel, X: Any, y: Any, origin: Origin, exposure: Any, **training: Any
    ) -> None:
        self.model, self.origin = model, origin
        exposure = exposure_for(model, X, exposure)
        self.result: Any = score(model, X, y, exposure=exposure, **training)
        self.classifies, scored, n_given = model.classifies, self.result.rows, len(y)
        is_quantile = "d2" in self.result.scores.measures()
        self.metric = "accuracy" if self.classifies else "d2" if is_quantile else "r2"
        self.is_trained_on = origin.trained_on or self.result.learnt is None
        numbers = np.arange(n_given) if origin.row_numbers is None else origin.row_numbers
        if len(numbers) != n_given:
            raise NetwrightError(f"row_numbers has {len(numbers):,} entries for {n_given:,} rows.")
        self.outlier_numbers, self.numbers = numbers[self.result.wild_rows], numbers[scored]
        self.exposure, n_rows = None, len(scored)
        if exposure is not None:
            self.exposure = read_exposure(exposure, X, n_given)[scored]
        X = X if n_rows == n_given else take_rows(X, scored)
        most = max(min(_MAX_ROWS, _MAX_CELLS // len(model.schema.columns)), 200)
        self.X, self.sampled = X, agreement.sample(n_rows, most)
        self.some = take_rows(X, self.sampled) if n_rows > most else X

    def page(self) -> page.Page:
        model, origin = self.model, self.origin
        targets = parts.named(model.target_names)
        inputs = counted(len(model.schema.columns), "input")
        where = f" of {origin.source}" if origin.source else ""
        lead = f"A model of {inputs}, shown on {counted(self.result.n_rows, 'row')}{where}."
        if model.exposure:
            lead += (
                f" It gives a rate for each unit of {parts.named([model.exposure])}, as maps "
                "and curves do. Errors and intervals are of totals."
            )
        diagram = fitted.network(model, self.some, member=fitted.typical_member(model.graph))
        return page.Page(
            f"{'Classifying' if self.classifies else 'Predicting'} {targets}",
            parts.headlines(self._headlines()),
            *parts.cautions(model, self._warnings(), origin),
            *self._scores(),
            *(self._mistakes() if self.classifies else self._errors()),
            *(self._thresholds() if self.classifies else self._intervals()),
            *self._inputs(),
            *parts.network(model, origin, *self._kernels(), diagram),
            parts.footer("values from some of the rows, as far as its figures show them"),
            lead=lead,
            kind="netwright report",
        )

    @property
    def _rows(self) -> str:
        return "training rows" if self.is_trained_on else "these rows"

    def _headlines(self) -> Iterator[Headline]:
        result, metric = self.result, self.metric
        yield from parts.own_scores(self.model)
        constant = f"A constant scores {shown(metric, result.baseline.measures().get(metric))}"
        value = shown(metric, result.scores.measures().get(metric))
        yield Headline(value, f"{title(metric)} on {self._rows}", constant)
        if self.classifies and result.scores.mean_cost is not None:
            usual = f"A constant costs {figure(result.baseline.mean_cost)}"
            yield Headline(figure(result.scores.mean_cost), f"Cost a row on {self._rows}", usual)
        elif self.classifies:
            wrong = np.count_nonzero(result.truth != result.predictions)
            yield Headline(f"{wrong:,}", f"Mistakes on {self._rows}", f"Out of {result.n_rows:,}")
        elif len(result.scores.by_target) == 1:
            unit = f"The root mean square, in {parts.named(self.model.target_names)}"
            yield Headline(figure(result.scores.rmse), f"Typical error on {self._rows}", unit)
        if result.coverage is not None and not self.is_trained_on:
            yield Headline(f"{result.coverage:.1%}", "Inside their intervals", "90% should be")

    def _warnings(self) -> Iterator[str]:
        model, result, count = self.model, self.result, self.result.n_rows
        if self.is_trained_on:
            is_scored = model.report.validation.score is not None
            advice = "Go by the out-of-sample score." if is_scored else "Test it on new rows."
            yield f"{_FLATTERING} {advice}"
        else:
            if not result.learnt:
                yield result.verdict
            yield from parts.shortfall(
                model, self.metric, result.scores.measures().get(self.metric), count
            )
            if result.coverage is not None and 0.9 - result.coverage > max(0.03, 0.9 / count**0.5):
                yield f"The 90% intervals hold only {result.coverage:.0%} of these rows."
            if result.overfitting and result.overfitting.overfits:
                yield result.overfitting.verdict
            for text in result.resemblance.differences:
                yield f"Unlike the training data: {text}"
            for column, found in zip(model.schema.columns, result.resemblance.columns, strict=True):
                if column.n_codes and found.outside:  # Even a few, which may be misspelt.
                    rows = counted(round(found.outside * count), "row")
                    yield f"{quoted(column.name)} has a category unseen in training, in {rows}."
        yield from parts.linear_rival(model)
        if result.wild_rows:
            rows = listed(self.outlier_numbers.tolist(), 10, str)
            yield f"Missed by far more than any other, so worth checking: row {rows}."

    def _scores(self) -> Iterator[Any]:
        result, scores = self.result, self.result.scores
        here = [f"On {self._rows}: all {result.n_rows:,} were scored, by a model that learnt them."]
        if not self.is_trained_on:
            here = [f"On these rows: {result.verdict}", next(iter(result.resemblance.lines()))]
            here += [result.overfitting.verdict] if result.overfitting else []
            here.append("They are a fair test if they played no part in making the model.")
        measures = [name for name in scores.measures() if name != "mse"]
        rows = [
            [
                title(name),
                *(shown(name, each.measures().get(name)) for each in (scores, result.baseline)),
            ]
            for name in measures
        ]
        caption = "Beside the best answer that ignores the inputs"
        if self.classifies:
            caption = next(iter(scores.details())).rstrip(".")
        yield heading("How good it is")
        yield [
            parts.evidence(self.model, here, self.origin),
            page.table(f"Scores on {self._rows}", ["", "Model", "A constant"], rows, caption),
        ]
        yield from parts.own_target_tables(self.model)
        if not self.classifies and len(scores.by_target) > 1:
            rows = [
                [each.name, shown("r2", each.r2), *map(figure, (each.rmse, each.mae, each.bias))]
                for each in scores.by_target[:MAX_LINES]
            ]
            count = len(scores.by_target)
            caption = f"Of {count:,} targets, the first {MAX_TARGETS} have figures below"
            header = ["Target", "R²", "RMSE", "MAE", "Bias"]
            if self.metric == "d2":  # A quantile has no R².
                header, *rows = ([name, *rest] for name, _, *rest in (header, *rows))
            yield page.table("Targets", header, rows, caption if count > MAX_TARGETS else "")

    @functools.cached_property
    def _targets(self) -> list[tuple[int, str]]:
        return list(enumerate(self.model.target_names[:MAX_TARGETS]))

    def _errors(self) -> Iterator[Any]:
        yield heading(f"Errors on {self._rows}")
        for at, name in self._targets:
            known = np.flatnonzero(~np.isnan(self.result.truth[:, at]))
            if not len(known):
                continue
            measured, predicted = self.result.truth[known, at], self.result.predictions[known, at]
            numbers = self.numbers[known]
            errors = measured - predicted
            worst = _largest(abs(errors))
            rows = (
                [
                    numbers[row],
                    *(
                        parts.number(x[row], abs(errors[row]))
                        for x in (measured, predicted, errors)
                    ),
                ]
                for row in worst
            )
            yield [
                agreement.predicted_against_measured(measured, predicted, name, rows=numbers),
                residuals.residuals(measured, predicted, name),
                residuals.histogram(errors),
                page.table(
                    "Largest misses",
                    ["Row", "Measured", "Predicted", "Difference"],
                    rows,
                    theme.shortened(name, 60),
                ),
            ]

    def _mistakes(self) -> Iterator[Any]:
        result, model = self.result, self.model
        assert model.classes is not None
        given = np.searchsorted(model.classes, result.predictions)
        confidence = result.probabilities[np.arange(len(given)), given]
        is_right = result.truth == result.predictions
        yield heading(f"Mistakes on {self._rows}")
        yield [
            agreement.confusion_matrix(result.scores.confusion, result.scores.classes),
            residuals.calibration(confidence, is_right),
        ]
        classes = parts.class_table(result.scores)
        if not len(wrong := np.flatnonzero(~is_right)):
            yield classes
            return
        worst = wrong[_largest(confidence[wrong])]
        caption = "The model was most sure of these, so their labels are worth checking"
        rows = (
            [
                self.numbers[row],
                result.truth[row],
                result.predictions[row],
                f"{confidence[row]:.1%}",
            ]
            for row in worst
        )
        header = ["Row", "True", "Predicted", "Probability"]
        yield [classes, page.table("Surest mistakes", header, rows, caption)]
        if self._image_size[0] > 1:
            values = self._images(take_rows(self.X, worst))
            pairs = zip(result.truth[worst], result.predictions[worst], strict=True)
            notes = ["→".join(theme.shortened(label, 6) for label in pair) for pair in pairs]
            caption = "The true class, and then the predicted one"
            yield gallery.pictures(
                "The images of those mistakes", {"": values}, notes, caption=caption
            )

    def _thresholds(self) -> Iterator[Any]:
        scores, curves = self.result.scores, self.result.curves
        if not curves:
            return
        yield heading(f"Thresholds on {self._rows}")
        yield "A lower threshold finds more rows of a class, and raises more false alarms."
        yield thresholds.class_curves([curves[scores.positive]] if scores.thresholds else curves)
        if scores.thresholds:
            header, *rows = scores.thresholds.cells()
            label = theme.shortened(scores.positive, 40)
            caption = f"If a row is called {label} from this probability up"
            yield page.table("Thresholds", header, rows, caption)

    @property
    def _image_size(self) -> tuple[int, int]:
        """The height and the width. A signal, or a row of a table, has one line."""
        shape = self.model.image_shape
        return shape[1:] if shape else (1, len(self.model.schema.columns))

    def _images(self, X: Any) -> Floats:
        """In grey."""
        values = read_inputs(self.model, X)
        return values.reshape(len(values), *self._image_size, -1).mean(axis=3)

    def _kernels(self) -> list[Chart]:
        layers = self.model.graph.members[0].layers
        return (
            [fitted.kernels(self.model)] if any(isinstance(x, Convolution) for x in layers) else []
        )

    def _intervals(self) -> Iterator[Any]:
        yield heading("Intervals")
        if self.model.intervals is None:
            yield "This model has none, because they need errors on enough held-out rows."
            return
        truth, bounds = self.result.truth[self.sampled], {}
        values = finite_inputs(self.model, self.some)
        predictions = self.result.predictions[self.sampled]
        for level in _LEVELS:
            try:
                bounds[level] = self.model.bounds(values, predictions, level)
            except NetwrightError:  # Few held-out rows cannot vouch for a high level.
                break
        if 0.9 not in bounds:
            yield "This model held out too few rows for 90% intervals."
            return
        yield "They come from the errors on held-out rows, and are wider where those were larger."
        for at, name in self._targets:
            if not len(known := np.flatnonzero(~np.isnan(truth[:, at]))):
                continue
            measured = truth[known, at]
            low, high = np.array([*bounds.values()])[..., known, at].swapaxes(0, 1)
            floor, ceiling = (end[known, at] for end in bounds[0.9])
            chart = residuals.intervals(measured, floor, ceiling, name)
            kept = ((low <= measured) & (measured <= high)).mean(axis=1)
            labels, counts = ("Promised, %", "Rows inside, %"), np.full(len(kept), len(known))
            coverage = residuals.promises(
                "Do they hold?",
                labels,
                _LEVELS[: len(kept)],
                kept,
                counts,
                "Under the line, they are too narrow",
            )
            # Training rows would fall inside too often, which says nothing of the intervals.
            yield [chart] if self.is_trained_on else [chart, coverage]

    def _inputs(self) -> Iterator[Any]:
        model = self.model
        ranking = explain.importance(model, self.some)
        yield heading("The inputs that matter")
        yield " ".join(
            [
                "This describes the model: a stand-in for a cause ranks as the cause would.",
                *ranking.notes,
            ]
        )
        chart = findings.importance(ranking, model)
        if model.image_shape:
            if self._image_size[0] == 1:
                yield chart
            else:
                mean = np.ma.masked_invalid(self._images(self.some)).mean(axis=0).filled(0)
                yield [chart, findings.image("The mean image", mean, "Value", "For comparison")]
            return
        yield [chart, map_] if (map_ := self._map()) else chart

        yield heading("Response curves")
        yield (
            "One input runs through its values while the others stay as they are. A line is the "
            "mean prediction, and a band holds 80% of the rows. The strongest inputs come first."
        )
        yield from findings.response_rows(model, self.some, ranking)

    def _map(self) -> Chart | None:
        """The first target over the plane of the inputs, if they are two numbers."""
        truth, output = self.result.truth[self.sampled], 0
        if not self.classifies:
            output = int(np.isnan(truth).all(axis=0).argmin())
        exposure = None if self.exposure is None else self.exposure[self.sampled]
        scene = fitted.scene_of(
            "report", self.model, self.some, truth, output=output, exposure=exposure
        )
        scene = replace(scene, rows=self.numbers[self.sampled][scene.rows])
        return scene.map(self.model.graph, output) if scene.has_map else None


def _largest(values: np.ndarray) -> np.ndarray:
    count = min(_MAX_MISSES, len(values))
    places = np.argpartition(-values, count - 1)[:count]
    return places[np.argsort(-values[places], kind="stable")]
