"""The summary of a fitted model, as a few lines of text or as JSON with the same facts."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from netwright.analysis.evaluate import own_scores
from netwright.analysis.evaluate.scores import shown
from netwright.cli import terminal
from netwright.core.models.channels import MONTH
from netwright.core.models.dynamic import DynamicModel
from netwright.core.models.report import Validation
from netwright.core.models.schema import Column
from netwright.core.models.table import TableModel
from netwright.core.text import counted, listed


def of(model: TableModel | DynamicModel) -> dict[str, Any]:
    """Return the facts of a model's summary as plain data, ready for JSON."""
    validation = model.report.validation
    return {
        "task": "classification" if model.classifies else "regression",
        "targets": list(model.target_names),
        "classes": None if model.classes is None else model.classes.tolist(),
        **(_of_dynamic(model) if isinstance(model, DynamicModel) else _of_table_model(model)),
        "recipe": str(model.report.description),
        "n_weights": int(model.n_weights),
        "metric": "accuracy" if model.classifies else validation.metric,
        "validation_score": json_number(validation.score),
        "linear_score": json_number(validation.linear_score),
        "validation_method": validation.method,
        "notes": [terminal.with_flags(note) for note in model.notes],
    }


def _of_table_model(model: TableModel) -> dict[str, Any]:
    return {
        "inputs": list(map(_input, model.schema.columns)),
        "loss": _loss_name(model),
        "exposure": model.exposure,
        "group_column": model.group_column,
        "scores": [_score_facts(each) for each in own_scores.validations(model)],
        "layers": model.layer_sizes,
    }


def _loss_name(model: TableModel) -> str | None:
    """The name of the loss, if the user or the automatic recipe chose one."""
    given = model.arguments.get("loss")
    return given if isinstance(given, str) and given != "auto" else model.chosen_loss


def _score_facts(validation: Validation) -> dict[str, Any]:
    return {
        "describes": validation.describes,
        "cost": json_number(validation.cost),
        "rmse": list(map(json_number, validation.rmse)) or None,
        "score": json_number(validation.score),
        "target_scores": list(map(json_number, validation.target_scores)) or None,
        "score_with_outliers": json_number(validation.score_with_outliers),
        "linear_score": json_number(validation.linear_score),
        "method": validation.method,
    }


def _of_dynamic(model: DynamicModel) -> dict[str, Any]:
    report = model.report
    errors = {"validation_rmse": report.validation_rmse, "linear_rmse": report.linear_rmse}
    return {
        "inputs": [_input(Column(name)) for name in model.inputs.names],
        "sample_time": model.sample_time,
        "time": model.time_name,
        "warmup": model.warmup,
        "seasons": list(model.seasons),
        **{
            name: None if each is None else list(map(json_number, each))
            for name, each in errors.items()
        },
    }


def show(
    model: TableModel | DynamicModel, facts: dict[str, Any], *, as_json: bool, in_full: bool = False
) -> None:
    """Print the facts from `of`, and those that a fit adds. `in_full` gives each input a line."""
    if as_json:
        terminal.show_json(facts)
        return
    inputs = [
        _input_text(column, in_full, is_identifier=column["name"] == facts.get("group_column"))
        for column in facts["inputs"]
    ]
    if isinstance(model, TableModel):
        scores = list(own_scores.score_lines(model))
        notes = [terminal.with_flags(note) for note in own_scores.other_notes(model)]
    else:
        scores, notes = _dynamic_score_lines(model, facts), facts["notes"]
    sections = {
        "Data": [f"{counted(facts['n_rows'], 'row')} from {facts['data']}"]
        if "data" in facts
        else [],
        "Target": [_target_text(facts, in_full)],
        "Inputs": inputs if in_full and inputs else [listed(inputs, 10, str) or "none"],
        "Time": [_time_text(facts)] if "warmup" in facts else [],
        "Model": [
            *model.report.description.lines,
            f"{counted(facts['n_weights'], 'weight')} in all",
        ],
        "Score": scores,
        "Notes": notes,
        "Saved": [f"{facts['model']}, after {facts['seconds']:.1f} s"] if "model" in facts else [],
    }
    for title, lines in sections.items():
        for position, line in enumerate(lines):
            terminal.show(f"{'' if position else title:8}{line}")


def json_number(value: float | None) -> float | None:
    return float(value) if value is not None and math.isfinite(value) else None


def _input(column: Column) -> dict[str, Any]:
    facts: dict[str, Any] = {"name": column.name, "kind": column.kind}
    if column.n_codes:
        facts |= {"categories": list(column.categories), "pooled": column.has_pool}
    if column.missing:
        facts["missing"] = list(column.missing)
    return facts


def _input_text(column: dict[str, Any], in_full: bool, *, is_identifier: bool) -> str:
    if column["kind"] != "category":
        return (
            f"{column['name']} ({column['kind']})"
            if in_full or column["kind"] == "date"
            else column["name"]
        )
    labels = column["categories"]
    which = f": {listed(labels, 8)}" if in_full else ""
    if column["pooled"]:
        which += ", and new ones" if is_identifier else ", and rare ones"
    return f"{column['name']} ({counted(len(labels), 'category', 'categories')}{which})"


def _target_text(facts: dict[str, Any], in_full: bool) -> str:
    names, classes = ", ".join(facts["targets"]), facts["classes"]
    if classes is None:
        kind = "regression"
        if facts["metric"] == "d2":
            kind += f", {facts['loss']}".replace(":", " ")
        if exposure := facts.get("exposure"):
            kind += f"; a total over {exposure}, learnt as a rate"
        return f"{names} ({kind})"
    return f"{names} ({len(classes):,} classes: {listed(classes, 30 if in_full else 6)})"


def _dynamic_score_lines(model: DynamicModel, facts: dict[str, Any]) -> list[str]:
    run = f"{model.report.steps_ahead}-step" if model.report.is_unstable else "free-run"
    if model.forecasting:  # It is itself the linear model.
        run, facts = "forecast", facts | {"linear_score": None, "linear_rmse": None}
    score, linear = facts["validation_score"], facts["linear_score"]
    if score is None:
        return [facts["validation_method"]]
    metric = own_scores.SCORE_NAMES[facts["metric"]]
    beside = "" if linear is None else f"; a linear model scores {shown(facts['metric'], linear)}"
    return [
        *_error_lines(facts, run),
        f"{metric} {shown(facts['metric'], score)} out of sample{beside}",
        facts["validation_method"],
    ]


def _error_lines(facts: dict[str, Any], run: str) -> list[str]:
    own = facts.get("validation_rmse") or ()
    linear = facts.get("linear_rmse") or [None] * len(own)
    return [
        f"{run} RMSE {error:.4g} for {name}"
        + ("" if base is None else f"; a linear model's is {base:.4g}")
        for name, error, base in zip(facts["targets"], own, linear, strict=False)
        if error is not None
    ]


def _time_text(facts: dict[str, Any]) -> str:
    step, column = facts["sample_time"], f" in {facts['time']}" if facts["time"] else ""
    rate = f"samples {step:g} apart{column}" if step else "sample time unknown"
    if step and (months := round(step / MONTH)) and abs(step / MONTH - months) < 1e-5 * months:
        rate = f"samples {counted(months, 'month')} apart{column}"
    return f"{rate}; a warm-up needs at least {counted(facts['warmup'], 'sample')}"


def in_file(
    model: TableModel,
    outlier_rows: Sequence[int],
    before: Sequence[str] = (),
    after: Sequence[str] = (),
) -> TableModel:
    """Return the model with its outliers numbered as in the file, and the reader's notes added."""
    report = replace(model.report, notes=tuple(before)).noting(*model.report.notes, *after)
    return replace(model, report=report.in_file(outlier_rows))
