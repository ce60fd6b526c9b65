"""A table cut into folds, on which estimators are fitted and tested."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from netwright.analysis.evaluate.rules import ClassRules, Predictions, RegressionRules, Rules
from netwright.analysis.evaluate.schemes import Scheme, partition
from netwright.analysis.evaluate.scoring import Scoring, read_classes, read_quantities
from netwright.analysis.refitting import Classifier, Predictor, exposure_of, require_predictor
from netwright.core.arrays import Doubles, Indices
from netwright.core.cluster import active_client, counting, run_anywhere
from netwright.core.errors import DataError, NetwrightError
from netwright.core.models.costs import read_costs
from netwright.core.options import Seed, as_floats, generator
from netwright.core.parallel import count_workers, serial_blas, stop_if_cancelled
from netwright.core.text import counted, listed, quoted
from netwright.data import labelled, model_inputs
from netwright.data.identifiers import Identifier, find_identifiers
from netwright.data.parsing import names
from netwright.data.parsing.columns import describe
from netwright.data.parsing.sources import open_source
from netwright.data.rows import take_rows
from netwright.estimators.base import Estimator
from netwright.estimators.tables import TableEstimator
from netwright.fitting.arguments import NetArguments, common, read_settings
from netwright.fitting.dataset import Dataset
from netwright.fitting.splits import Fold, Splits

OnProgress = Callable[[float], None] | None
_IDENTIFIER = "{} names groups of rows, so each was tested whole: the scores are for new groups."
_MAX_SAMPLE = 5000  # Training rows that are predicted again, for the training error.


class FoldResult(NamedTuple):
    """A fit's answers for its fold's test rows, and for a sample of its training rows."""

    test: Predictions
    training: Predictions


@dataclass(frozen=True)
class Experiment:
    """The user's table, how it is cut into folds, and how predictions are scored."""

    X: Any
    y: Any
    truth: Any
    weights: Doubles | None
    groups: Indices | None
    rules: Rules
    splits: Splits
    seed: int  # For a model that has none.
    exposure: str | Doubles | None = None  # A column's name, or a number for each row.

    @classmethod
    def read(
        cls,
        model: Predictor,
        X: Any,
        y: Any,
        sample_weight: Any,
        groups: Any,
        scheme: Scheme,
        scoring: Scoring,
        rng: Seed,
        exposure: Any = None,
    ) -> Self:
        """`scheme.time` may still be a column's name, or dates."""
        require_predictor(model, "Cross-validation")
        model_inputs.require_target(y)
        exposure = exposure_of(model, X, exposure)
        labelled.require_same_order(
            X, y=y, sample_weight=sample_weight, groups=groups, exposure=exposure
        )
        # Another library's estimator says nothing of its columns, so our defaults read them.
        reading = common(model.arguments) if isinstance(model, TableEstimator) else NetArguments()
        is_images = isinstance(X, np.ndarray) and X.ndim > 2
        ignore, group_noun, found = reading.ignore, Dataset.group_noun, list[str]()
        if groups is None and scheme.name != "time" and (identifier := _identifier(X, ignore)):
            columns = open_source(X).names
            ignore = [*names.select(ignore, columns), identifier.position]
            groups, group_noun = identifier.groups, f"{quoted(identifier.name)} groups"
            found.append(_IDENTIFIER.format(quoted(identifier.name)))
        schema, values, _ = describe(
            X.reshape(len(X), -1) if is_images else X,
            categorical=reading.categorical,
            ignore=ignore,
            missing=reading.missing,
            targets=labelled.as_numbers(y, classes=is_classifier(model)),
        )
        # No fold takes a row of weight 0.
        given = model_inputs.read_weights(sample_weight, len(values))
        filled, is_gap = labelled.fill_partial_rows(schema.target_missing, y)
        filled, given, skipped = labelled.weigh_out_unknown(schema.target_missing, filled, given)
        rules: Rules
        truth: np.ndarray
        if is_classifier(model):
            classes, truth = read_classes(filled)
            rules = scoring.for_classes(classes, model.get_params(deep=False).get("cost_matrix"))
        else:
            classes, truth = [], read_quantities(filled)[1]
            truth = truth if is_gap is None else np.where(is_gap, np.nan, truth)
            loss = read_settings(reading).loss
            rules = scoring.for_quantities(list(labelled.target_names(y, truth.shape[1])), loss)
        if len(classes) == 1:
            raise DataError(f"y has only one class, {listed(classes)}: there is nothing to learn.")
        model_inputs.require_length("y", truth, len(values))
        model_inputs.require_finite(schema, values)
        targets = truth.reshape(len(truth), -1).astype(np.float64)
        data = replace(
            Dataset.of(schema, values, targets, given, np.ones(len(classes)) if classes else None),
            groups=model_inputs.read_groups(groups, len(values)),
            group_noun=group_noun,
        )
        if exposure is not None:
            data = replace(data, exposure=model_inputs.read_exposure(exposure, X, len(values)))
            exposure = exposure if isinstance(exposure, str) else data.exposure
        time = None if scheme.time is None else _read_time(scheme.time, X, len(values))
        scheme = replace(scheme, time=time, ordered=reading.ordered)
        rng, weights = generator(rng), None if sample_weight is None else data.sample_weight
        splits = partition(data, scheme, classes, rng)
        seed = int(rng.integers(2**31))
        experiment = cls(X, y, truth, weights, data.groups, rules, splits, seed, exposure)
        notes = (*skipped, *found, *splits.notes, *experiment._check_folds())
        return replace(experiment, splits=replace(splits, notes=notes))

    def _check_folds(self) -> list[str]:
        """Refuse a fold that cannot be trained, and note any classes that a fold never sees."""
        unseen: set[int] = set()
        for number, fold in enumerate(self.splits.folds, 1):
            truth = self.truth[fold.train]
            if not len(truth) or not len(fold.test):
                raise DataError(
                    f"Fold {number} has no rows to {'test' if len(truth) else 'train'} on, once "
                    "rows with identical inputs are kept together. Add rows, or use another `cv=`."
                )
            if isinstance(self.rules, ClassRules):
                if np.ptp(truth) == 0:
                    raise DataError(
                        f"Fold {number} would train on the class "
                        f"{quoted(self.rules.classes[truth[0]])} alone: the others are too rare, "
                        "or too bunched, to split this way. Add rows, or use another `cv=`."
                    )
                unseen.update(
                    np.setdiff1d(self.truth[fold.test], np.flatnonzero(np.bincount(truth)))
                )
        if not unseen or not isinstance(self.rules, ClassRules):
            return []
        labels = listed([self.rules.classes[place] for place in sorted(unseen)])
        return [f"Tested in a fold that had no such rows to train on: {labels}."]

    def run(
        self,
        jobs: Sequence[tuple[Predictor, Fold]],
        n_jobs: int | None,
        on_progress: OnProgress = None,
    ) -> list[FoldResult]:
        """Fit a copy of each model for its fold, side by side."""
        threads = 1 if active_client() else max(count_workers(n_jobs) // len(jobs), 1)
        tasks = [functools.partial(self._test, *job, threads) for job in jobs]
        with serial_blas():
            return run_anywhere(tasks, n_jobs, counting(len(tasks), on_progress))

    def _test(self, model: Predictor, fold: Fold, n_jobs: int) -> FoldResult:
        stop_if_cancelled()
        fitted = self.fit(model, fold.train, fold.dev, n_jobs)
        sample = fold.train[:: len(fold.train) // _MAX_SAMPLE + 1]
        return FoldResult(self.answer(fitted, fold.test), self.answer(fitted, sample))

    def fit(self, model: Predictor, train: Indices, dev: Indices, n_jobs: int | None) -> Predictor:
        """A fresh copy of the model, which learns even its encoding from these rows alone."""
        model, extras = clone(model), dict[str, Any]()
        present = model.get_params()
        changes = {"n_jobs": n_jobs, "callbacks": ()} if isinstance(model, Estimator) else {}
        changes |= {k: self.seed for k, v in present.items() if "random_state" in k and v is None}
        if self.splits.in_blocks and present.get("ordered") == "auto":
            changes["ordered"] = True
        if present.get("cost_matrix") is not None and isinstance(self.rules, ClassRules):
            costs = read_costs(present["cost_matrix"], self.rules.classes)
            known = np.unique(self.truth[train])
            changes["cost_matrix"] = costs[np.ix_(known, known)]
        if self.weights is not None:
            prefix = f"{model.steps[-1][0]}__" if isinstance(model, Pipeline) else ""
            extras[f"{prefix}sample_weight"] = self.weights[train]
        extras |= self._exposure_of(train)
        groups = None if self.groups is None else self.groups[train]
        if groups is not None and has_fit_parameter(model, "groups") and np.ptp(groups):
            extras["groups"] = groups
        if len(dev):
            if not has_fit_parameter(model, "X_val") or present.get("validation", "auto") != "auto":
                raise NetwrightError(
                    "Rotating folds tune each fit on a dev fold, so they need a model with "
                    "`validation=auto`. Otherwise use `cv=k-fold`."
                )
            if isinstance(self.rules, ClassRules):
                dev = dev[np.isin(self.truth[dev], self.truth[train])]
            extras |= {"X_val": take_rows(self.X, dev), "y_val": take_rows(self.y, dev)}
        model.set_params(**{name: value for name, value in changes.items() if name in present})
        return model.fit(take_rows(self.X, train), take_rows(self.y, train), **extras)

    def _exposure_of(self, rows: Indices) -> dict[str, Any]:
        """The `exposure` argument for these rows. It is left out if there is none."""
        if self.exposure is None:
            return {}
        return {
            "exposure": self.exposure if isinstance(self.exposure, str) else self.exposure[rows]
        }

    def answer(self, fitted: Predictor, rows: Indices) -> Predictions:
        """A fitted model's predictions for these rows. It may know only some of the classes."""
        X, truth = take_rows(self.X, rows), self.truth[rows]
        weights = None if self.weights is None else self.weights[rows]
        predictions = fitted.predict(X, **self._exposure_of(rows))
        if isinstance(self.rules, RegressionRules):
            numbers = as_floats("A prediction", predictions).reshape(truth.shape)
            return Predictions(truth, numbers, weights)
        assert isinstance(fitted, Classifier)
        classes, known = self.rules.classes, fitted.classes_
        places = np.array([classes.index(label) for label in known.tolist()])
        probabilities = None
        if hasattr(fitted, "predict_proba"):  # In scikit-learn, a classifier need not have it.
            probabilities = np.zeros((len(truth), len(classes)))
            probabilities[:, places] = fitted.predict_proba(X)
        return Predictions(
            truth, places[np.searchsorted(known, predictions)], weights, probabilities
        )

    def constant(self, tests: Sequence[Predictions]) -> Predictions:
        """The best constant for all tested rows. A log's quantities get one for each stretch."""
        if self.splits.in_blocks and not isinstance(self.rules, ClassRules):
            return Predictions.joined([self.rules.constant(each) for each in tests])
        return self.rules.constant(Predictions.joined(tests))

    def mean_error(self, answers: Predictions, constant: Predictions) -> float:
        return float(np.average(self.rules.errors(answers, constant), weights=answers.weights))


def jobs_for(model: Predictor, n_jobs: int | None) -> int | None:
    """The threads that the user asks for, or else the model's, or else all."""
    return n_jobs or model.get_params(deep=False).get("n_jobs", -1)


def _identifier(X: Any, ignore: names.Selection) -> Identifier | None:
    """The identifier column whose groups a fit would hold out whole, if there is one."""
    if not hasattr(X, "columns"):
        return None
    source = open_source(X)
    ignored = set(names.select(ignore, source.names))
    found = find_identifiers(source, ignored) if len(ignored) + 1 < len(source.names) else []
    return found[0] if found else None


def _read_time(time: Any, X: Any, n_rows: int) -> Doubles:
    if isinstance(time, str):
        source = open_source(X)
        cells = source.cells(names.select([time], source.names)[0])
        time = cells.values
    column = np.asarray(time).reshape(-1, 1)
    model_inputs.require_length("time", column, n_rows)
    schema, values, _ = describe(column)
    if schema.columns[0].n_codes:
        raise DataError("`time=` must be numbers or dates, and this is other text.")
    if n_missing := int(np.isnan(values).sum()):
        raise DataError(f"`time=` is missing in {counted(n_missing, 'row')}. Fill or remove those.")
    return values[:, 0].astype(np.float64)
