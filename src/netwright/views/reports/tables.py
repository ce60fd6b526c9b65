"""The report on a model of rows: a regressor, a classifier or a convolutional network."""

import functools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from netwright import explain
from netwright.analysis.evaluate.own_scores import rival_score
from netwright.analysis.evaluate.scores import ClassScores, RegressionScores, shown, title
from netwright.analysis.explain.sensitivity import InputRanking
from netwright.core.arrays import Floats
from netwright.core.errors import NetwrightError
from netwright.core.models.table import TableModel
from netwright.core.networks.images import Convolution
from netwright.core.text import counted, listed, quoted
from netwright.data.model_inputs import exposure_for, finite_inputs, read_exposure, read_inputs
from netwright.data.rows import take_rows
from netwright.evaluate import score
from netwright.views import (
    agreement,
    explanations,
    fitted,
    gallery,
    page,
    residuals,
    theme,
    thresholds,
)
from netwright.views.chart import Chart
from netwright.views.reports import headlines, parts
from netwright.views.reports.headlines import MEANINGS, Headline, named, written
from netwright.views.reports.parts import MAX_LINES, Origin, Part, heading
from netwright.views.reports.what_if import WhatIf

_MAX_ROWS = 20_000  # For rankings, curves and the coverage of each target. Scores use all rows.
_MAX_CELLS = 2_000_000  # Wide rows get a smaller sample.
_MAX_MISSES = 8
_LEVELS = np.array([0.5, 0.6, 0.7, 0.8, 0.9, 0.95])
_TRAINED_ON = (
    "The model was trained on these rows, so their errors are smaller than new rows will have."
)


class TableReport:
    """Scores use all the rows that have a target. Slower figures use the sample `X_sample`."""

    def __init__(
        self, model: TableModel, X: Any, y: Any, origin: Origin, exposure: Any, **training: Any
    ) -> None:
        self.model, self.origin = model, origin
        exposure = exposure_for(model, X, exposure)
        self.result = score(model, X, y, exposure=exposure, **training)
        self.classifies, scored, n_given = model.classifies, self.result.rows, len(y)
        self.metric = self.result.metric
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
        self.X_sample = take_rows(X, self.sampled) if n_rows > most else X

    def page(self, *, what_if: bool) -> page.Page:
        model, origin = self.model, self.origin
        ranking = explain.importance(model, self.X_sample)
        diagram = fitted.network(model, self.X_sample, member=fitted.typical_member(model.graph))
        holds, panel = "values from some of the rows, as far as its figures show them", []
        if what_if and not model.image_shape:
            trial = WhatIf(
                model, finite_inputs(model, self.X_sample), ranking.ranking, self.exposure
            )
            panel = list(trial.parts())
            holds = holds if trial.obstacle else f"the whole model, and {holds}"
        if isinstance(scores := self.result.scores, ClassScores):
            errors = [*self._mistakes(scores), *self._thresholds(scores)]
        else:
            errors = [*self._errors(), *self._intervals()]
        return page.Page(
            f"{'Classifying' if self.classifies else 'Predicting'} {named(model.target_names)}",
            *headlines.of_table_fit(model),
            *parts.warnings(self._warnings(), origin),
            self._introduction(),
            headlines.cards(self._headlines()),
            *panel,
            *self._inputs(ranking),
            *self._scores(),
            *errors,
            *parts.network(model, *self._kernels(), diagram),
            parts.details(model, self._methods(), origin),
            parts.footer(holds),
            kind="netwright report",
        )

    @property
    def _rows(self) -> str:
        return "training rows" if self.is_trained_on else "these rows"

    def _introduction(self) -> str:
        model, source = self.model, self.origin.source
        rows = counted(self.result.n_rows, "row") + (f" of {source}" if source else "")
        text = f"The model reads {counted(len(model.schema.columns), 'input')}. "
        text += f"This page tries it on {rows}, where the true answers are known."
        if self.metric == "d2":
            text += " It predicts a quantile: a level that a chosen share of values stays under."
        if model.exposure:
            text += (
                f" It gives a rate for each unit of {named([model.exposure])}, as maps and "
                "response curves do. Errors and intervals are of totals."
            )
        return text

    def _headlines(self) -> Iterator[Headline]:
        yield from headlines.of_rows(self.result, self._rows, len(self.model.target_names))
        if (coverage := self.result.coverage) is not None and not self.is_trained_on:
            meaning = (
                "Each prediction comes with a range. About 90% of true values should be in it."
            )
            yield Headline("Inside their intervals", f"{coverage:.1%}", meaning)

    def _warnings(self) -> Iterator[str]:
        model, result, count = self.model, self.result, self.result.n_rows
        if self.is_trained_on:
            is_scored = model.report.validation.score is not None
            advice = "Go by the out-of-sample score." if is_scored else "Test it on new rows."
            yield f"{_TRAINED_ON} {advice}"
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
            assert result.resemblance
            for text in result.resemblance.differences:
                yield f"Unlike the training data: {text}"
            for column, found in zip(model.schema.columns, result.resemblance.columns, strict=True):
                if column.n_codes and found.outside:  # Even a few, which may be misspelt.
                    rows = counted(round(found.outside * count), "row")
                    yield f"{quoted(column.name)} has a category unseen in training, in {rows}."
        if model.costs is None:  # With costs, accuracy is not what the model is for.
            own = model.report.validation
            yield from parts.linear_rival(self.metric, own.score, rival_score(model, own))
        if result.wild_rows:
            rows = listed(self.outlier_numbers.tolist(), 10, str)
            yield f"Missed by far more than any other, so worth checking: row {rows}."

    def _methods(self) -> list[str]:
        result = self.result
        if self.is_trained_on:
            return [
                f"On training rows: all {result.n_rows:,} were scored, by a model that learnt them."
            ]
        assert result.resemblance
        lines = [f"On these rows: {result.verdict}", result.resemblance.verdict]
        lines += [result.overfitting.verdict] if result.overfitting else []
        return [*lines, "They are a fair test if they played no part in making the model."]

    def _scores(self) -> Iterator[Part]:
        scores = self.result.scores
        own, guessed = scores.measures(), self.result.baseline.measures()
        rows = [
            [
                title(name),
                written(name, own[name]),
                written(name, guessed.get(name)),
                MEANINGS[name],
            ]
            for name in own
            # Errors in different units cannot be pooled.
            if name in MEANINGS and (len(self.model.target_names) == 1 or name == self.metric)
        ]
        caption = "A fixed guess gives every row the same answer, such as the average"
        if isinstance(scores, ClassScores):
            caption = f"A fixed guess gives every row the same class. {scores.averaging}"
        elif len(scores.by_target) > 1:
            caption += ". This score is the mean over the targets"
        header = ["Score", "Model", "Fixed guess", "What it means"]
        yield heading("How good it is")
        table = page.table(f"Scores on {self._rows}", header, rows, caption.rstrip("."))
        yield page.element("div", table, css="explained")
        yield from parts.own_target_tables(self.model)
        if isinstance(scores, RegressionScores) and len(scores.by_target) > 1:
            yield self._target_table(scores)
        yield parts.notes(self.model, self.origin)

    def _target_table(self, scores: RegressionScores) -> Part:
        has_r2, count = self.metric == "r2", len(scores.by_target)  # A quantile has none.
        rows = [
            [
                each.name,
                *([shown("r2", each.r2)] if has_r2 else []),
                *map(theme.amount, (each.rmse, each.mae, each.bias)),
            ]
            for each in scores.by_target[:MAX_LINES]
        ]
        header = ["Target", *(["R²"] if has_r2 else []), "RMSE", "MAE", "Bias"]
        caption = "Bias is how much too high the predictions are on average"
        if count > theme.MAX_TARGETS:
            caption += f". Of {count:,} targets, the first {theme.MAX_TARGETS} have figures below"
        return page.table(f"Targets on {self._rows}", header, rows, caption)

    @functools.cached_property
    def _targets(self) -> list[tuple[int, str]]:
        return list(enumerate(self.model.target_names[: theme.MAX_TARGETS]))

    def _errors(self) -> Iterator[Part]:
        for at, name in self._targets:
            known = np.flatnonzero(~np.isnan(self.result.truth[:, at]))
            if not len(known):
                continue
            measured, predicted = self.result.truth[known, at], self.result.predictions[known, at]
            numbers = self.numbers[known]
            errors = measured - predicted
            yield heading(f"Errors in {name} on {self._rows}")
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
                    "These rows are worth checking",
                ),
            ]

    def _mistakes(self, scores: ClassScores) -> Iterator[Part]:
        result, model = self.result, self.model
        assert model.classes is not None and result.probabilities is not None
        given = np.searchsorted(model.classes, result.predictions)
        confidence = result.probabilities[np.arange(len(given)), given]
        is_right = result.truth == result.predictions
        yield heading(f"Mistakes on {self._rows}")
        yield "The matrix's diagonal counts right answers, and each other cell a kind of mistake."
        charts = [
            agreement.confusion_matrix(scores.confusion, scores.classes),
            residuals.calibration(confidence, is_right),
        ]
        yield from charts if len(model.classes) > agreement.MANY_CLASSES else [charts]
        yield parts.class_table(scores)
        if not len(wrong := np.flatnonzero(~is_right)):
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
        yield page.table("Surest mistakes", header, rows, caption)
        if self._image_size[0] > 1:
            values = self._images(take_rows(self.X, worst))
            pairs = zip(result.truth[worst], result.predictions[worst], strict=True)
            short = dict(zip(model.classes, theme.distinct(model.classes, 6), strict=True))
            notes = [f"{short[true]}→{short[given]}" for true, given in pairs]
            caption = "The true class, and then the predicted one"
            yield gallery.pictures(
                "The images of those mistakes", {"": values}, notes, caption=caption
            )

    def _thresholds(self, scores: ClassScores) -> Iterator[Part]:
        if not (curves := self.result.curves):
            return
        yield heading(f"Thresholds on {self._rows}")
        yield (
            "You can flag a row whenever its probability of a class passes a threshold. A lower "
            "threshold finds more rows of the class (recall), and raises more false alarms. Better "
            "curves run closer to the top."
        )
        yield thresholds.class_curves([curves[scores.positive]] if scores.thresholds else curves)
        if scores.thresholds:
            header, *rows = scores.thresholds.cells()
            caption = f"If a row is called {scores.positive} from this probability up"
            yield page.table("Thresholds", header, rows, caption)

    @property
    def _image_size(self) -> tuple[int, int]:
        """The height and the width. A signal, or a row of a table, has one line."""
        shape = self.model.image_shape
        return shape[1:] if shape else (1, len(self.model.schema.columns))

    def _images(self, X: Any) -> Floats:
        """The rows as grey images."""
        values = read_inputs(self.model, X)
        return values.reshape(len(values), *self._image_size, -1).mean(axis=3)

    def _kernels(self) -> list[Chart]:
        layers = self.model.graph.members[0].layers
        convolves = any(isinstance(layer, Convolution) for layer in layers)
        return [fitted.kernels(self.model)] if convolves else []

    def _intervals(self) -> Iterator[Part]:
        yield heading("Intervals")
        if self.model.intervals is None:
            yield "This model has none, because they need errors on enough held-out rows."
            return
        truth, bounds = self.result.truth[self.sampled], {}
        values = finite_inputs(self.model, self.X_sample)
        predictions = self.result.predictions[self.sampled]
        for level in _LEVELS:
            try:
                bounds[level] = self.model.bounds(values, predictions, level)
            except NetwrightError:  # Few held-out rows cannot vouch for a high level.
                break
        if 0.9 not in bounds:
            yield "This model held out too few rows for 90% intervals."
            return
        yield (
            "An interval is a range around a prediction that should hold the true value, 9 times "
            "in 10 at the level of 90%. It is wider where the model's errors were larger."
        )
        for at, name in self._targets:
            if not len(known := np.flatnonzero(~np.isnan(truth[:, at]))):
                continue
            measured = truth[known, at]
            low, high = np.array([*bounds.values()])[..., known, at].swapaxes(0, 1)
            floor, ceiling = (end[known, at] for end in bounds[0.9])
            chart = residuals.intervals(measured, floor, ceiling, name)
            inside = ((low <= measured) & (measured <= high)).mean(axis=1)
            coverage = residuals.reliability(
                "Do they hold?",
                labels=("Promised, %", "Rows inside, %"),
                expected=_LEVELS[: len(inside)],
                observed=inside,
                counts=np.full(len(inside), len(known)),
                caption="Under the line, they are too narrow",
            )
            # Training rows would fall inside too often, which says nothing of the intervals.
            yield [chart] if self.is_trained_on else [chart, coverage]

    def _inputs(self, ranking: InputRanking) -> Iterator[Part]:
        model = self.model
        yield heading("The inputs that matter")
        yield " ".join(
            [
                "These are the inputs that the model leans on. That does not make them causes: an "
                "input that merely goes along with a cause can rank as high.",
                *ranking.notes,
            ]
        )
        yield parts.chart_hint()
        chart = explanations.importance(ranking, model)
        if model.image_shape:
            if self._image_size[0] == 1:
                yield chart
            else:
                mean = np.ma.masked_invalid(self._images(self.X_sample)).mean(axis=0).filled(0)
                yield [chart, explanations.image("The mean image", mean, "Value", "For comparison")]
            return
        yield [chart, map_] if (map_ := self._map()) else chart

        yield heading("Response curves")
        yield (
            "In each chart, one input runs through its values while each row keeps its other "
            "inputs. A line is the average prediction, and any band holds the predictions for 80% "
            "of the rows. The strongest inputs come first."
        )
        yield from explanations.response_rows(model, self.X_sample, ranking)

    def _map(self) -> Chart | None:
        """The first target over the plane of the inputs, if they are two numbers."""
        truth, output = self.result.truth[self.sampled], 0
        if not self.classifies:
            output = int(np.isnan(truth).all(axis=0).argmin())
        exposure = None if self.exposure is None else self.exposure[self.sampled]
        scene = fitted.scene_of(
            "report", self.model, self.X_sample, truth, output=output, exposure=exposure
        )
        scene = replace(scene, rows=self.numbers[self.sampled][scene.rows])
        return scene.map(self.model.graph, output) if scene.has_map else None


def _largest(values: np.ndarray) -> np.ndarray:
    count = min(_MAX_MISSES, len(values))
    places = np.argpartition(-values, count - 1)[:count]
    return places[np.argsort(-values[places], kind="stable")]
