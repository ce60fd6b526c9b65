"""What a standalone export says of its model and its columns, and how it knows their labels."""

import datetime
import math
from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np

import netwright
from netwright.core.models.schema import Column
from netwright.core.models.spellings import FORMS, folded
from netwright.core.models.table import TableModel
from netwright.export.export_model import ExportModel
from netwright.export.ports import Port

SIGNATURE = "Written by netwright"
_MAX_DURATION = 366  # Days. Dates that all lie so soon after 1970 began are times with no day.


def named_labels(column: Column) -> dict[int, str]:
    """By code, without the stand-ins for labels that an old file has had hidden."""
    hidden = {code for _, code in column.digests}
    return {code: label for code, label in enumerate(column.categories) if code not in hidden}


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


def is_time(port: Port) -> bool:
    """Whether the column holds times of day or durations, in days, and not dates."""
    low, high = port.limits or (-1, -1)
    return port.column.kind == "date" and low >= 0 and high < _MAX_DURATION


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


def _moment(days: float) -> str:
    moment = np.datetime64(round(days * 86400), "s").astype(datetime.datetime)
    return str(moment).removesuffix(" 00:00:00")


def _unit_of(port: Port) -> str:
    column = port.column
    if is_time(port):
        return "a time in days, so 0.5 for 12:00"
    if column.kind == "date":
        return f"a date, by the clocks of {column.zone}" if column.zone else "a date"
    if column.unit == "%":
        return "a fraction, so 0.45 for 45%"
    return f"in {column.unit}" if column.unit else ""


def details(port: Port) -> str:
    """A column's unit and training range, or its labels with their keys."""
    column, parts = port.column, [_unit_of(port)]
    if column.n_codes:
        labels, keys = named_labels(column), category_keys(column)
        parts = [f"{label!r} = {keys[code]:.15g}" for code, label in labels.items()]
    elif port.limits and column.kind == "date" and not is_time(port):
        parts.append("trained on {} to {}".format(*map(_moment, port.limits)))
    elif port.limits:
        low, high = port.limits
        digits = 6 if high - low >= 1e-3 * abs(high) else 15
        parts.append(f"trained on {low:.{digits}g} to {high:.{digits}g}")
    if column.missing:
        parts.append(f"missing if {' or '.join(f'{code:.15g}' for code in column.missing)}")
    return ", ".join(filter(None, parts))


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
