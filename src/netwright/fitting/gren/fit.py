"""From the user's records or scoring function to a GREN, and from a GREN to a regressor."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from netwright.core.arrays import Doubles
from netwright.core.errors import NetwrightError
from netwright.core.events import Callback
from netwright.core.metrics import r2
from netwright.core.models.gren import GRENModel
from netwright.core.models.table import TableModel, TableSignature
from netwright.core.networks.layers import CustomActivation
from netwright.core.options import as_floats, require_count, require_number
from netwright.core.parallel import serial_blas
from netwright.core.text import counted
from netwright.data import labelled, model_inputs
from netwright.data.parsing.columns import describe, extract
from netwright.data.parsing.missing import Missing
from netwright.data.rows import take_rows
from netwright.fitting.arguments import NetArguments, located, read_settings
from netwright.fitting.dataset import Dataset
from netwright.fitting.gren import training
from netwright.fitting.gren.diagnosis import findings
from netwright.fitting.gren.records import (
    join_attempts,
    learn_columns,
    read_box,
    read_errors,
    require_variety,
)
from netwright.fitting.options import new_rng, read_penalties
from netwright.fitting.task import TableTask
from netwright.fitting.training import history_of
from netwright.penalties import Sensitivity
from netwright.trainers import Trainer

STUDENT_HIDDEN, RESTARTS = (32, 32, 32), 8
# A student has no targets to validate on, and its outputs stay within the attempts' range.
STUDENT_ARGUMENTS: dict[str, Any] = {"validation": None, "output_activation": "tanh:0"}
# Of exploring: the fraction of attempts at random, and the noise on the next ones.
_RANDOM_FRACTION, _FIRST_SPREAD = 0.5, 0.1

Scorer = Callable[[Any, Doubles], ArrayLike]  # From rows and attempts to errors.


@dataclass(repr=False, eq=False)
class GRENArguments:
    """The arguments of `GREN`, which describes them."""

    hidden: int | Sequence[int] = (64, 64, 64)
    activation: str | CustomActivation = "auto"
    trainer: str | Trainer = "auto"
    random_state: Any = None
    _: KW_ONLY
    sensitivity: float | None = None
    weight_decay: float = 0.0
    categorical: Sequence[str | int] = ()
    ignore: Sequence[str | int] = ()
    missing: Missing = "auto"
    callbacks: Sequence[Callback] = ()


def fit_gren(
    arguments: GRENArguments, X: Any, attempts: Any, errors: Any, sample_weight: Any = None
) -> GRENModel:
    """Learn from records, which are as for `GREN.fit`."""
    if callable(errors):
        raise NetwrightError("fit takes records. For a function, use explore(X, score, bounds).")
    settings = read_settings(
        NetArguments(
            hidden=arguments.hidden,
            activation=arguments.activation,
            trainer=arguments.trainer,
            weight_decay=arguments.weight_decay,
            callbacks=arguments.callbacks,
            n_members=1,
        )
    )
    labelled.require_same_order(X, attempts=attempts, errors=errors, sample_weight=sample_weight)
    schema, values, notes = describe(
        X, categorical=arguments.categorical, ignore=arguments.ignore, missing=arguments.missing
    )
    columns = learn_columns(schema, attempts, errors)
    values = join_attempts(columns, values, attempts)
    targets = read_errors(columns, errors, len(values))
    weights = model_inputs.read_weights(sample_weight, len(values))
    require_variety(columns, values[weights > 0], targets[weights > 0])
    n_attempted = len(columns.attempt_names)
    if arguments.sensitivity is not None:
        require_number("sensitivity", arguments.sensitivity, zero=True)
        penalty = Sensitivity(range(n_attempted), float(arguments.sensitivity), "up")
        settings = replace(settings, penalties=(penalty,))
    n_codes = np.array([0] * n_attempted + [column.n_codes for column in schema.columns], np.intp)
    data, rng = Dataset(values, n_codes, targets, weights), new_rng(arguments.random_state)
    with serial_blas():
        expert, member, seen, unseen, predicted = training.fit_expert(
            data, n_attempted, settings, rng
        )
        error = float(np.mean((expert.errors(values[seen]) - targets[seen]) ** 2))
        diagnosis = dict(findings(expert, values[unseen], targets[unseen], error))
    return GRENModel(
        columns=columns,
        expert=expert,
        history=history_of([member]),
        validation_score=r2(targets[unseen], predicted, weights[unseen]),
        training_error=error,
        diagnosis=diagnosis,
        notes=tuple(notes),
    )


def explore(
    arguments: GRENArguments,
    X: Any,
    score: Scorer,
    bounds: ArrayLike | Mapping[str, Any],
    *,
    n_attempts: int,
    rounds: int,
) -> GRENModel:
    """Learn from a function, as `GREN.explore` describes."""
    require_count("rounds", rounds)
    require_count("n_attempts", n_attempts, 50 * rounds)
    if not callable(score):
        raise NetwrightError("score must be a function of rows and attempts. For records, use fit.")
    (labels, (low, high)), rng = read_box(bounds), new_rng(arguments.random_state)
    arguments = replace(arguments, random_state=rng)
    X = X if hasattr(X, "shape") else np.asarray(X)
    n_rows = len(describe(X, categorical=arguments.categorical, ignore=arguments.ignore)[1])
    rows = rng.permutation(np.arange(n_attempts) * max(n_rows // n_attempts, 1) % n_rows)
    ends = np.linspace(_RANDOM_FRACTION if rounds > 1 else 1, 1, rounds) * n_attempts
    model: GRENModel | None = None
    tried, errors, start = [], [], 0
    for number, end in enumerate(ends.round().astype(int)):
        part, shape = take_rows(X, rows[start:end]), (end - start, len(low))
        attempts = rng.uniform(low, high, shape)
        if model:
            student = teach(
                model, part, NetArguments(STUDENT_HIDDEN, random_state=rng, **STUDENT_ARGUMENTS)
            )
            best = student.graph.outputs(model_inputs.read_inputs(student, part))
            near = best + rng.normal(size=shape) * (high - low) * _FIRST_SPREAD / number
            attempts = np.where(
                (low <= near) & (near <= high), near, (near.clip(low, high) + best) / 2
            )
        tried.append(attempts)
        errors.append(as_floats("The result of score", score(part, attempts.copy())))
        model_inputs.require_length("the result of score", np.atleast_1d(errors[-1]), len(attempts))
        model = fit_gren(
            arguments, take_rows(X, rows[:end]), np.vstack(tried), np.concatenate(errors)
        )
        start = end
    assert model  # There is at least one round.
    attempt_names = labels or model.columns.attempt_names
    columns = replace(model.columns, attempt_names=attempt_names, one_attempt=len(low) == 1)
    return replace(model, columns=columns)


def teach(
    model: GRENModel, X: Any, student: NetArguments, error: str = "linear", restarts: int = RESTARTS
) -> TableModel:
    """A regressor whose outputs for these inputs get the least error from the expert."""
    require_count("restarts", restarts)
    if any(penalty.is_searched for penalty in read_penalties(student.penalties)):
        raise NetwrightError("Teaching holds no rows out, so a penalty's weight is one number.")
    expert, columns = model.expert, model.columns
    signature = TableSignature(
        schema=columns.schema,
        target_names=columns.attempt_names,
        one_dimensional=columns.one_attempt,
    )
    settings = located(read_settings(student), columns.schema)
    values = extract(columns.schema, X)
    model_inputs.require_finite(columns.schema, values)
    n_codes = expert.graph.encoding.n_codes[expert.n_attempted :]
    data = Dataset(values, n_codes, np.empty((len(values), 0)), np.ones(len(values)))
    rng = new_rng(student.random_state)
    with serial_blas():
        result = training.train_student(expert, data, settings, error, restarts, rng)
    attempts = result.graph.outputs(values).clip(*expert.ranges[:, : expert.n_attempted])
    notes = _student_notes(model, np.hstack([attempts, values]))
    return TableTask(student, settings, signature, data, notes).model(result)


def _student_notes(model: GRENModel, answers: Doubles) -> tuple[str, ...]:
    expected = model.expert.errors(answers).sum(axis=1).mean()
    notes = [f"The expert expects a mean error of {expected:.3g}."]
    if count := int(model.expert.is_unfamiliar(answers).sum()):
        notes.append(
            f"Unlike the expert's records, and so less reliable: {counted(count, 'row')} of "
            f"{len(answers):,}."
        )
    return (*notes, *(f"The expert is {name}. {text}" for name, text in model.diagnosis.items()))
