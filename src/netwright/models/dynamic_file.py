"""What a dynamic estimator keeps of a fit, and how its file holds that."""

from typing import Any

import numpy as np

from netwright.dynamics import record
from netwright.dynamics.fit import Outcome, Settings
from netwright.dynamics.storage import get_system, put_system
from netwright.dynamics.system import System
from netwright.kernels.columns import Doubles
from netwright.models.files import require_agreement
from netwright.models.recorded import Recorded
from netwright.models.signals import Channels
from netwright.network.storage import Json, Shelf

_RECORD: dict[str, Any] = {
    "recipe": str,
    "validation_method": str,
    "validation_score": float | None,
    "linear_score": float | None,
    "notes": list,
    "sample_time": float | None,
    "time_name": str | None,
    "warmup": int,
}
_ARRAYS = ("validation_rmse", "linear_rmse", "input_range")
_NOTHING = 0.05  # Of R².


def adopt_channels(model: Any, recorded: Recorded) -> None:
    model._inputs, model._outputs = recorded.inputs, recorded.outputs
    model._one_dimensional, model.classes_ = recorded.one_dimensional, recorded.classes
    model.input_range_ = np.array([recorded.u.min(axis=0), recorded.u.max(axis=0)])
    model.time_name_ = None


def _scored(
    answers: Doubles | None, measured: Doubles, recorded: Recorded
) -> tuple[float | None, Doubles | None]:
    """R² or accuracy, and each output's root mean squared error."""
    if answers is None:
        return None, None
    if recorded.classes is not None:
        is_right = answers.argmax(axis=1) == measured.argmax(axis=1)
        return float(is_right[np.isfinite(measured[:, 0])].mean()), None
    errors = np.sqrt(np.mean((answers - measured) ** 2, axis=0)) * recorded.scaling[-1]
    return float(np.mean(1 - errors**2 / recorded.y.var(axis=0))), errors


def _notes(model: Any, outcome: Outcome, settings: Settings) -> list[str]:
    score, linear = model.validation_score_, model.linear_score_
    if score is None or model.classes_ is not None:
        return []
    if score < _NOTHING:
        return ["Nothing was learnt: in free run, no model beats the outputs' mean."]
    if not outcome.models[0].design.hidden and not settings.is_textbook:
        return ["A linear model is as good as any network, so this model is linear."]
    is_as_good = linear is not None and outcome.models[0].design.hidden and linear >= score
    return ["A linear model is as good as this network."] if is_as_good else []


def adopt(model: Any, recorded: Recorded, outcome: Outcome, settings: Settings) -> None:
    models, exam, verdict = outcome
    model.system_ = System(tuple(each.member for each in models), *recorded.scaling)
    model.recipe_ = record.recipe(models, recorded.inputs.names, recorded.outputs.names)
    model.history_, model.validation_method_ = record.history(models), record.method(exam)
    model.warmup_ = max(each.design.least_warm_up(recorded.y.shape[1]) for each in models)
    measured = exam.measured if exam else recorded.y
    own, linear = verdict[1:] if verdict else (None, None)
    model.validation_score_, model.validation_rmse_ = _scored(own, measured, recorded)
    model.linear_score_, model.linear_rmse_ = _scored(linear, measured, recorded)
    model.notes_ = _notes(model, outcome, settings)
    if exam and exam.period:
        model.notes_.append(
            f"The inputs repeat every {exam.period:,} samples, so the held-out stretches are like "
            "those trained on. Expect larger errors on other inputs."
        )


def adopt_given(model: Any, system: System) -> None:
    """Take on a system that was not fitted."""
    u, y = (np.zeros((1, len(part))) for part in (system.input_centres, system.output_centres))
    recorded = Recorded(Channels.of("u", u), Channels.of("y", y), u, y, (1,), y.size == 1)
    adopt_channels(model, recorded)
    for name in *_RECORD, *_ARRAYS:
        setattr(model, f"{name}_", None)
    model.system_, model.history_, model.notes_, model.warmup_ = system, record.history([]), [], 0
    model.recipe_, model.validation_method_ = "given weights", "not scored: the weights were given"


def stored(model: Any, shelf: Shelf) -> Json:
    arrays = {name: getattr(model, f"{name}_") for name in _ARRAYS}
    return {
        "system": put_system(model.system_, shelf),
        "channels": [[each.names, each.named] for each in (model._inputs, model._outputs)],
        "one_dimensional": model._one_dimensional,
        "classes": None if model.classes_ is None else model.classes_.tolist(),
        "history": {name: shelf.put(column) for name, column in model.history_.items()},
        **{name: None if each is None else shelf.put(each) for name, each in arrays.items()},
        **{name: getattr(model, f"{name}_") for name in _RECORD},
    }


def restore(model: Any, header: Json, shelf: Shelf) -> None:
    system = model.system_ = get_system(header["system"], shelf)
    model._inputs, model._outputs = (
        Channels(role, tuple(names), bool(named))
        for role, (names, named) in zip("uy", header["channels"], strict=True)
    )
    model.classes_ = None if header["classes"] is None else np.array(header["classes"])
    shape = np.shape(model.target_names_ if model.classes_ is None else model.classes_)
    require_agreement(shape == system.output_centres.shape, "outputs")
    require_agreement(len(model.input_names_) == len(system.input_centres), "inputs")
    model._one_dimensional = bool(header["one_dimensional"]) and len(model.target_names_) == 1
    model.history_ = {name: shelf.get(at, finite=False) for name, at in header["history"].items()}
    for name, expected in zip(_ARRAYS, [shape, shape, (2, len(model.input_names_))], strict=True):
        array = None if header[name] is None else shelf.get(header[name])
        require_agreement(array is None or array.shape == expected, "records")
        setattr(model, f"{name}_", array)
    for name, kind in _RECORD.items():
        require_agreement(isinstance(header[name], kind), "records")
        setattr(model, f"{name}_", header[name])
    texts = [*model.notes_, *model.input_names_, *model.target_names_]
    require_agreement(all(isinstance(text, str) for text in texts), "texts")
