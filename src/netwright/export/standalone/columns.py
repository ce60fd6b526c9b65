"""What a standalone export says of its model and its columns, and how it knows their labels."""

import math
from collections import Counter
from collections.abc import Iterable
from typing import Any

import netwright
from netwright.core.models.schema import Column
from netwright.core.models.spellings import FORMS, folded
from netwright.core.models.table import TableModel
from netwright.export.export_model import ExportModel
from netwright.export.ports import Port, describe_values, named_labels
from netwright.export.templating import SIGNATURE


def numeric_labels(column: Column) -> dict[int, float]:
    """By code, the labels that are numbers, unless two are the same number."""
    numbers = {code: FORMS["number"](label) for code, label in named_labels(column).items()}
    counts = Counter(numbers.values())
    return {code: n for code, n in numbers.items() if isinstance(n, float) and counts[n] == 1}


def category_keys(column: Column) -> dict[int, float]:
    """By code, the number that stands for each label where only numbers can go.

    A label that is a number stands for itself. Any other has its code, unless that could be taken
    for a label, as among 1, 2 and 3+.
    """
    numbers = numeric_labels(column)
    first = _far_below(numbers.values()) - column.n_codes if numbers else 0.0
    return {code: numbers.get(code, first + code) for code in named_labels(column)}


def _far_below(numbers: Iterable[float]) -> float:
    """A round negative number that no one would give as a label beside these."""
    return -(10.0 ** math.ceil(math.log10(max(100, *(-2 * each for each in numbers)))))


def loose_labels(column: Column) -> dict[int, str]:
    """By code, each label without its case and padding, unless two are then alike."""
    forms = {code: folded(label) for code, label in named_labels(column).items()}
    counts = Counter(forms.values())
    return {code: form for code, form in forms.items() if counts[form] == 1}


def offered_names(exported: ExportModel) -> list[str]:
    """All the input columns of the training table, with those that the model ignores."""
    if isinstance(exported.model, TableModel):
        return list(exported.model.schema.names)
    return [port.column.name for port in exported.inputs]


def reading_rules(exported: ExportModel) -> list[dict[str, Any]]:
    """For each input, what source code needs to turn a cell into the number that stands for it."""
    places, rules = {name: at for at, name in enumerate(offered_names(exported))}, []
    for port in exported.inputs:
        column = port.column
        rule: dict[str, Any] = {
            "name": column.name,
            "kind": column.kind,
            "place": places[column.name],
        }
        if column.kind == "date":
            rule |= {"zone": column.zone}
        if column.n_codes:
            keys, numbers = category_keys(column), numeric_labels(column)
            rule |= {
                "labels": {label: keys[code] for code, label in named_labels(column).items()},
                "loose": {form: keys[code] for code, form in loose_labels(column).items()},
                "numbers": {number: keys[code] for code, number in numbers.items()},
                "other": _far_below([0, *keys.values()]),
            }
        rules.append(rule)
    return rules


def details(port: Port) -> str:
    """A column's unit and training range, or its labels with their keys."""
    if not port.column.n_codes:
        return ", ".join(describe_values(port, dates_as_days=False))
    labels, keys = named_labels(port.column), category_keys(port.column)
    return ", ".join(f"{label!r} = {keys[code]:.15g}" for code, label in labels.items())


def class_labels(exported: ExportModel) -> list[Any]:
    classes = exported.classes
    return classes.tolist() if classes.dtype.kind in "biuf" else list(map(str, classes))


def summary(exported: ExportModel) -> list[str]:
    """Paragraphs on the model, which hold in any language."""
    model = exported.model
    assert model is not None
    paragraphs = [
        f"{SIGNATURE} {netwright.__version__}. Export the model again rather than edit this file.",
        f"{model.estimator_name}: {exported.recipe}.",
        exported.rate_note,
    ]
    if isinstance(model, TableModel) and (validation := model.report.validation).score is not None:
        paragraphs.append(f"Out of sample, for {validation.describes}: {validation.headline()}.")
    if exported.sample_time is not None:
        paragraphs.append(f"The sample time is {exported.sample_time:.6g}.")
    if exported.coverage is not None:
        share = f"{100 * exported.coverage:.6g}%"
        paragraphs.append(f"Intervals hold the true value for about {share} of rows.")
    return list(filter(None, paragraphs))
