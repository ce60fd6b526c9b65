"""Reading the user's table into numbers for a fit, and naming the fit's result again."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from netwright.core.arrays import Doubles, Floats
from netwright.core.errors import DataError, NetwrightError
from netwright.core.models.costs import read_costs
from netwright.core.models.profile import Profile
from netwright.core.models.table import TableModel, TableSignature
from netwright.core.models.window_ranges import WindowRanges
from netwright.core.networks.graph import Graph
from netwright.core.parallel import serial_blas
from netwright.core.text import CellError, listed, quoted
from netwright.data import labelled, model_inputs
from netwright.data.identifiers import Identifier
from netwright.data.windows import Window
from netwright.fitting import links, monotone
from netwright.fitting.arguments import (
    ClassifierArguments,
    ConvArguments,
    TableArguments,
    common,
    located,
    read_class_weights,
    read_settings,
)
from netwright.fitting.dataset import Dataset
from netwright.fitting.inputs import TableInputs
from netwright.fitting.pipeline import FitResult, Recipe
from netwright.fitting.recipes import warm_start
from netwright.fitting.recipes.automatic import Automatic
from netwright.fitting.recipes.textbook import Textbook
from netwright.fitting.settings import Settings
from netwright.fitting.summaries import reciprocal

_PROFILED_CELLS, _MIN_PROFILED_ROWS, _MAX_PROFILED_ROWS = 2**15, 640, 2048


@dataclass(frozen=True)
class TableTask:
    """What is to be learnt: the rows as numbers, what those stand for, and the user's choices."""

    arguments: TableArguments
    settings: Settings
    signature: TableSignature
    data: Dataset
    notes: tuple[str, ...] = ()  # What reading left out or guessed.
    identifier: Identifier | None = None  # The column that names the groups, which `data` lacks.

    @classmethod
    def read(
        cls,
        arguments: TableArguments,
        X: Any,
        y: Any,
        *,
        sample_weight: Any = None,
        groups: Any = None,
        exposure: Any = None,
        like: TableSignature | None = None,
        classes: Any = None,
        is_batch: bool = False,
    ) -> Self:
        """Learn what the columns mean or, with `like`, read them as an earlier model does."""
        settings = read_settings(arguments)
        model_inputs.require_target(y)
        rows = {"sample_weight": sample_weight, "groups": groups, "exposure": exposure}
        labelled.require_same_order(X, y=y, **rows)
        groups = model_inputs.read_groups(groups)
        if like:
            inputs, y = TableInputs.like(like, X, groups), labelled.in_order(y, like.target_names)
            exposure = model_inputs.exposure_for(like, X, exposure)
        else:
            inputs = TableInputs.learn(
                arguments,
                X,
                y,
                groups=groups,
                exposure=exposure,
                # A penalty may name any column, and so needs each to stay an input.
                finds_groups=settings.validate and not (is_batch or settings.penalties),
                finds_target_codes=classes is None,
            )
        signature, values, groups = inputs.signature, inputs.values, inputs.groups
        weights = model_inputs.read_weights(sample_weight, len(values))
        if not like and isinstance(common(arguments), ClassifierArguments):
            known = labelled.weigh_out_unknown(signature.schema.target_missing, y, weights)[:2]
            labels = known if classes is None else (classes,)
            signature = replace(signature, classes=model_inputs.learn_classes(*labels))
        targets, weights, skipped = model_inputs.read_measured(signature, y, weights)
        require_measured(signature, targets[weights > 0])
        model_inputs.require_finite(signature.schema, values)
        if groups is not None:
            model_inputs.require_length("groups", groups, len(values))
        if exposure is not None:
            name = exposure if isinstance(exposure, str) else "exposure"
            signature = replace(signature, exposure=signature.exposure or name)
            exposure = model_inputs.read_exposure(exposure, X, len(values))
            targets, weights = as_rates(targets, exposure, weights)
            if settings.chooses_loss and not like:
                signature = replace(signature, chosen_loss="poisson")
        settings = links.with_chosen_loss(settings, signature.chosen_loss)
        task = cls.of(arguments, settings, signature, values, targets, weights)
        data = replace(task.data, groups=groups, exposure=exposure)
        if signature.group_column and groups is not None:
            data = replace(data, group_noun=f"{quoted(signature.group_column)} groups")
        notes = (*inputs.notes, *skipped)
        task = replace(task, data=data, notes=notes, identifier=inputs.identifier)
        return task if like or is_batch else task.with_cycles()

    @classmethod
    def of(
        cls,
        arguments: TableArguments,
        settings: Settings,
        signature: TableSignature,
        values: Floats,
        targets: Doubles,
        weights: Doubles,
    ) -> Self:
        """For rows that are numbers already."""
        class_weights = None
        if signature.classes is None:
            settings.loss.check_targets(targets[weights > 0])
        else:
            labels, given = signature.classes.tolist(), common(arguments)
            totals = np.bincount(targets[:, 0].astype(np.intp), weights, len(labels)).astype(float)
            class_weights = read_class_weights(arguments, labels, totals)
            costs = given.cost_matrix if isinstance(given, ClassifierArguments) else None
            signature = replace(
                signature, costs=None if costs is None else read_costs(costs, labels)
            )
        data = Dataset.of(signature.schema, values, targets, weights, class_weights)
        if Window.of(signature.schema):
            data = replace(data, row_noun="windows")
        settings = located(settings, signature.schema)
        return cls(arguments, settings, signature, replace(data, costs=signature.costs))

    def with_cycles(self) -> Self:
        """The task with the hour, weekday and season of any date, where the target follows them."""
        schema, directions = self.signature.schema, self.settings.directions
        dates = np.flatnonzero(self.data.is_date).tolist()
        dates = [at for at in dates if not (directions and directions[at])]  # A cycle turns round.
        if not dates or self.signature.image_shape:
            return self
        from netwright.fitting import cycles  # Few tables have dates.

        with serial_blas():
            found = cycles.find_cycles(self.data, dates)
        columns = tuple(
            replace(c, cycles=own) for c, own in zip(schema.columns, found, strict=True)
        )
        signature = replace(self.signature, schema=replace(schema, columns=columns))
        task = replace(self, signature=signature, data=replace(self.data, cycles=found))
        return task.noting(*(cycles.note(column) for column in columns if column.cycles))

    def noting(self, *notes: str) -> Self:
        return replace(self, notes=(*self.notes, *notes))

    def with_validation_set(self, X_val: Any, y_val: Any, exposure: Any = None) -> Self:
        """The task with the user's own validation rows, if there are any."""
        if (X_val is None) != (y_val is None):
            raise NetwrightError("Give both X_val and y_val, or neither.")
        if X_val is None:
            return self
        if not self.settings.validate or self.settings.held_out:
            raise NetwrightError('X_val takes the place of held-out rows: leave validation="auto".')
        if not (exposure is None or isinstance(exposure, str)):
            raise NetwrightError("With X_val, give `exposure=` as the name of a column of both.")
        other = self.read(self.arguments, X_val, y_val, exposure=exposure, like=self.signature).data
        return replace(self, data=self.data.with_validation_set(other))

    def reading_identifier(self) -> tuple[Self, int]:
        """The task with its group identifier as one more input, and that input's position."""
        identifier, schema, data = self.identifier, self.signature.schema, self.data
        assert identifier and identifier.column and identifier.codes is not None
        earlier = set(schema.names[: identifier.position])
        at = sum(column.name in earlier for column in schema.columns)
        columns = (*schema.columns[:at], identifier.column, *schema.columns[at:])
        data = replace(
            data,
            values=np.insert(data.values, at, identifier.codes, axis=1),
            n_codes=np.insert(data.n_codes, at, identifier.column.n_codes),
            is_date=[column.kind == "date" for column in columns],
            cycles=[column.cycles for column in columns],
        )
        signature = replace(self.signature, schema=replace(schema, columns=columns))
        settings = located(self.settings, signature.schema)
        return replace(self, settings=settings, signature=signature, data=data), at

    def recipe(self, earlier: TableModel | None = None) -> Recipe:
        if isinstance(self.arguments, ConvArguments):
            from netwright.fitting.recipes.conv import recipe_for  # It may need Polars.

            return recipe_for(self.arguments, self.settings, self.signature, earlier)
        if earlier and not earlier.is_constant:
            return warm_start.WarmStart(self.settings, earlier.graph, earlier.report.description)
        if not self.settings.is_automatic:
            return Textbook(self.settings)
        if self.settings.directions:
            from netwright.fitting.recipes.monotone import Monotone  # Few fits need it.

            return Monotone(self.settings)
        return Automatic(self.settings)

    def model(self, result: FitResult, *, measures_peaks: bool = True) -> TableModel:
        """The result with the names of its columns and classes, and with notes that use those."""
        signature, graph, notes = self.signature, result.graph, [*self.notes, *result.report.notes]
        if signature.classes is not None and len(result.unscored_classes):
            rare = listed(signature.classes[result.unscored_classes].tolist())
            notes.append(f"Too rare to hold out, so learnt but unscored: {rare}.")
        if len(idle := np.flatnonzero((graph.encoding.gains == 0) & ~graph.encoding.flagged)):
            constants = listed([signature.schema.columns[column].name for column in idle])
            notes.append(f"Never varied, and so without effect: {constants}.")
        if self.settings.directions:
            notes.append(monotone.guarantee(graph, signature, self.settings))
        if measures_peaks:
            graph = graph.measured(self.data.values)
            # Compile now whatever `predict` needs, so that no later process has to.
            graph.outputs(self.data.values[:1])
        loss = result.loss or self.settings.loss
        if loss != self.settings.loss:
            signature = replace(signature, chosen_loss=links.name_of(loss))
            notes.append(links.NOTE)
        return TableModel.of(
            signature,
            graph=graph,
            report=replace(result.report, notes=tuple(dict.fromkeys(notes))),
            intervals=result.intervals,
            novelties=result.novelties,
            non_negative=loss.output is not None,
            profile=self._profile(graph) if measures_peaks else None,
            window_ranges=self._window_ranges(),
        )

    def _window_ranges(self) -> WindowRanges | None:
        """Those of these rows and, when a model is trained further, of its earlier ones."""
        signature, data = self.signature, self.data
        if not (data.classifies and (window := Window.of(signature.schema))):
            return None
        rows = data.training_rows()
        values = data.values if len(rows) == len(data.values) else data.values[rows]
        ranges = WindowRanges.of(values, data.labels(rows), data.n_outputs, len(window.channels))
        earlier = signature.window_ranges if isinstance(signature, TableModel) else None
        return ranges.joined(earlier) if earlier else ranges

    def _profile(self, graph: Graph) -> Profile | None:
        """Of a sample of the rows, without the outliers that training left out."""
        rows = self.data.training_rows()
        if self.signature.image_shape:
            return None
        affordable = _PROFILED_CELLS // len(self.data.n_codes)
        most = int(np.clip(affordable, _MIN_PROFILED_ROWS, _MAX_PROFILED_ROWS))
        if len(rows) > most:
            rows = np.random.default_rng(0).choice(rows, most, replace=False)
        values = self.data.values[rows]
        values = values[~graph.encoding.outside(values)]
        return Profile.of(values) if len(values) else None


def require_measured(signature: TableSignature, targets: Doubles) -> None:
    if (is_empty := np.isnan(targets).all(axis=0)).any():
        name = signature.target_names[is_empty.argmax()]
        raise DataError(f"The target {quoted(name)} is empty in every row.")


def as_rates(totals: Doubles, exposure: Doubles, weights: Doubles) -> tuple[Doubles, Doubles]:
    """The targets for each unit of exposure, and weights that skip rows without any."""
    is_impossible = (exposure == 0) & (weights > 0) & (np.nan_to_num(totals) != 0).any(axis=1)
    if is_impossible.any():
        raise CellError("exposure", int(is_impossible.argmax()), "it is 0, and the target is not.")
    return totals * reciprocal(exposure)[:, None], weights * (exposure > 0)
