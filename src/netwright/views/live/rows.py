"""A task's rows in three parts: to train on, to watch, and to score a saved model with.

The user trains the network, which is the middle of a fit. The pipeline's `prepare` comes before
that, and its `finish` after.
"""

from dataclasses import replace

import numpy as np

from netwright.core.models.report import HISTORY, Description, FitReport, History
from netwright.core.models.table import TableModel
from netwright.core.networks.network import Network
from netwright.engine.objectives.rows import EncodedData
from netwright.fitting.arguments import NetArguments, as_dict
from netwright.fitting.dataset import Dataset, UniqueRows, unique_rows
from netwright.fitting.pipeline import FitResult, finish, prepare
from netwright.fitting.preprocessing import Preprocessor
from netwright.fitting.splits import NOT_HELD_OUT, Splits, Splitter, no_rows
from netwright.fitting.stored_arguments import encode_arguments
from netwright.fitting.task import TableTask
from netwright.views.curves import LossCurves
from netwright.views.live.backdrop import Backdrop
from netwright.views.live.problems import Task

_HELD_OUT = 0.3
_MIN_ROWS = 20


class LiveRows:
    """The rows of a live session. A user who watches validation rows biases their score.

    A third part is therefore kept unseen for scoring. `trained` and `watched` are positions among
    the unique rows.
    """

    def __init__(self, task: Task, arguments: NetArguments, seed: int) -> None:
        self._row_numbers, self.seed = task.numbers, seed
        self._task = TableTask.read(arguments, task.X, task.y, groups=task.groups)
        data, settings = self._task.data, self._task.settings
        unique, outlier_rows = self._task.recipe().screen(data)
        self.preprocessor = Preprocessor.learn(data, unique.rows, settings)
        splitter = Splitter(
            n_members=1,
            fraction=_HELD_OUT,
            ordered=settings.ordered,
            min_rows=_MIN_ROWS,
            spares_designs=True,
            needs_score=False,
        )
        prepared = prepare(data, unique, outlier_rows, splitter, np.random.default_rng(seed))
        self.trained, self.watched = np.arange(len(unique)), no_rows()
        if splits := prepared.splits:
            is_guessed_log = splits.in_blocks and settings.ordered is None and data.groups is None
            if data.classifies and is_guessed_log:
                splits = _last_of_each_class(data, unique)
            (fold,) = splits.folds
            self.trained, self.watched = fold.train, np.setdiff1d(fold.halves[0], fold.train)
            unscored = np.union1d(splits.unscored, self.watched)
            splits = replace(splits, unscored=unscored, method="rows that the scope never showed")
        self._prepared = replace(prepared, splits=splits)
        self._shown = np.union1d(self.trained, self.watched)
        # A copy of an unseen row would give it away.
        rows = data.training_rows()
        merged, became = unique_rows(data, rows)
        self._unseen = rows[np.isin(merged.rows[became], np.delete(unique.rows, self._shown))]

    @property
    def classifies(self) -> bool:
        return self._task.data.classifies

    @property
    def notes(self) -> tuple[str, ...]:
        return self._task.notes

    def describe(self) -> str:
        if not (splits := self._prepared.splits):
            return (
                f"All {len(self.trained):,} distinct rows train. They are too few to hold any out, "
                "so there is no out-of-sample score."
            )
        counts = len(self.trained), len(self.watched), int(splits.is_scored.sum())
        text = "{:,} rows train, {:,} validate, and {:,} stay unseen to score a saved model."
        if splits.in_blocks:
            text += " The rows are in order, so the earlier ones train."
        if n_outliers := len(self._prepared.outlier_rows):
            text += f" Left out as outliers: {n_outliers:,}."
        return text.format(*counts)

    def encoded(
        self, noise: float, network: Network, precision: str
    ) -> tuple[EncodedData, Backdrop]:
        """The rows as the network trains on them, and as they are drawn."""
        data, unique = self._noisy(noise), self._prepared.training
        backdrop = Backdrop(
            signature=self._task.signature,
            preprocessor=self.preprocessor,
            values=data.values,
            targets=data.targets,
            rows=unique.rows[self._shown],
            trained=np.searchsorted(self._shown, self.trained),
            work_per_row=network.n_products,
            numbers=self._row_numbers,
            unseen=self._unseen,
        )
        return self.preprocessor.encode(data, unique.rows, unique.weights, precision), backdrop

    def _noisy(self, noise: float) -> Dataset:
        """With noise, as a fraction of each column's spread, on the training rows alone.

        It goes on a quantity's targets, and on a classifier's numeric inputs.
        """
        data, rows = self._prepared.data, self._prepared.training.rows[self.trained]
        if not noise:
            return data
        columns = (data.values if data.classifies else data.targets).copy()
        spreads = np.ma.masked_invalid(columns[rows]).std(axis=0).filled(0)
        if data.classifies:
            spreads[data.n_codes > 0] = 0
        draws = np.random.default_rng([self.seed, 1]).normal(size=columns[rows].shape)
        columns[rows] += noise * spreads * draws
        return replace(data, values=columns) if data.classifies else replace(data, targets=columns)

    def model(
        self, arguments: NetArguments, network: Network, description: str, curves: LossCurves
    ) -> TableModel:
        """The network as a model, scored on the rows that were never shown."""
        prepared = self._prepared
        report = FitReport(description=Description.of(description), history=_history(curves))
        graph = self.preprocessor.graph((network,))
        result = FitResult(graph, report.with_outliers(prepared.outlier_rows))
        if prepared.splits:
            rows = prepared.rows.rows[prepared.splits.test_rows]
            outputs = network.outputs(
                self.preprocessor.encoding.encode(prepared.data.values, rows, float)
            )
            rng = np.random.default_rng(self.seed)
            result = finish(result, prepared, outputs.astype(float), rng, self._task.settings)
        return replace(self._task.model(result), arguments=encode_arguments(as_dict(arguments)))


def _last_of_each_class(data: Dataset, unique: UniqueRows) -> Splits:
    """Neighbouring rows stay together, and no class is missed, as it may be in the table's end."""
    labels = data.labels(unique.rows)
    counts = np.bincount(labels)
    ranks = np.argsort(np.lexsort((unique.rows, labels))) - (np.cumsum(counts) - counts)[labels]
    later = 1 - (ranks + 0.5) / counts[labels]  # The part of its class that comes after a row.
    fold_of = np.where(later < _HELD_OUT, 0, NOT_HELD_OUT)
    half_of = (later < _HELD_OUT / 2).astype(np.intp)
    return replace(Splits.of(data, unique, fold_of, half_of, method=""), in_blocks=True)


def _history(curves: LossCurves) -> History:
    """A row for each whole epoch, with the last losses that were measured at it."""
    training, validation = (dict(curve.T) for curve in curves)
    epochs = np.array([epoch for epoch in training if epoch % 1 == 0])
    losses = (np.array([each.get(at, np.nan) for at in epochs]) for each in (training, validation))
    columns = (np.zeros_like(epochs), epochs, *losses)
    return dict(zip(HISTORY, columns, strict=True))
