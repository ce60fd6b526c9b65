"""Upgrading the contents of older model files to the current format, when they are loaded.

No other module knows of older formats. A step changes the header and the arrays in place.
"""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netwright.core.models.costs import read_costs
from netwright.core.models.spellings import FORMS, digest

Header = dict[str, Any]
Arrays = dict[str, NDArray[Any]]

_AMBIGUOUS_DATE = re.compile(r"(Left out .*?: ).* (may have the day or the month first)")


def upgrade(version: int, header: Header, arrays: Arrays) -> None:
    """Bring the content of a file of that format up to the present one."""
    for older, steps in _STEPS.items():
        if version <= older:
            for step in steps:
                step(header, arrays)


def _schema(header: Header) -> Header | None:
    return header["records"]["schema"] if header["kind"] == "gren" else header.get("schema")


def _add_column_fields(header: Header, arrays: Arrays) -> None:
    if schema := _schema(header):
        schema |= {"target_missing": [], "numbered": False}
        for column in schema["columns"]:
            column |= {"missing": [], "first_year": 1969, "clock": "", "zone": "", "cycles": []}


def _category_counts(header: Header, arrays: Arrays) -> list[NDArray[Any]]:
    """For each column of categories, how many training rows had each code."""
    graph = header["expert"]["graph"] if header["kind"] == "gren" else header["graph"]
    parts = {name: arrays[at] for name, at in graph["encoding"].items()}
    n_codes = parts["n_codes"]
    n_present = parts["census"][2] if "census" in parts else np.full(len(n_codes), np.nan)
    shares = np.split(parts["frequencies"], np.cumsum(n_codes)[:-1])
    return [np.rint(each * n) for each, n in zip(shares, n_present, strict=True) if len(each)]


def _hide_rare_labels(header: Header, arrays: Arrays) -> None:
    """Replace the rare labels that format 1 stored with hashes. Predictions stay the same."""
    columns = schema["columns"] if (schema := _schema(header)) else []
    for column in columns:
        column |= {"has_pool": bool(column["pooled"]), "digests": []}
    categorical = [column for column in columns if column["kind"] == "category"]
    if not categorical:
        return
    for column, counts in zip(categorical, _category_counts(header, arrays), strict=True):
        name, categories = column["name"], column["categories"]
        hidden = dict.fromkeys(column.pop("pooled"), len(categories))
        for number, code in enumerate(np.flatnonzero(counts[: len(categories)] <= 1).tolist(), 1):
            hidden[categories[code]], categories[code] = code, f"(rare {number})"
        column["digests"] = sorted(
            {
                (digest(name, form_name, value), code)
                for label, code in hidden.items()
                for form_name, form in FORMS.items()
                if (value := form(label)) is not None
            }
        )
        # A note shows only the start of a long label.
        starts = [repr(FORMS["tidied"](label))[1:-1][:50] for label in hidden]
        header["notes"] = [
            note
            for note in header["notes"]
            if not any(start in note.partition(" is read as '")[2] for start in starts)
        ]


def _drop_dates_from_notes(header: Header, arrays: Arrays) -> None:
    if "notes" in header:
        header["notes"] = [_AMBIGUOUS_DATE.sub(r"\1its dates \2", note) for note in header["notes"]]


def _list_dynamic_designs(header: Header, arrays: Arrays) -> None:
    if header["kind"] in ("narx", "recurrent"):
        header["designs"] = header.pop("recipe").split(" + ")
        header |= {"cell_units": {}, "error_growth": None, "forecasting": None}
        header |= {"under_feedback": False, "steps_ahead": None}
        header["system"] |= {"warps": [], "shares": None}


def _structure_table_reports(header: Header, arrays: Arrays) -> None:
    """Format 1 has the recipe as one sentence, and the costs only among the arguments."""
    if header["kind"] not in ("regressor", "classifier", "conv"):
        return
    first, _, later = header["recipe"].partition("; ")
    header["recipe"] = {"parts": first.split(" + "), "later": later}
    header |= {"outlier_note": "", "non_negative": False, "costs": None, "profile": None}
    header |= {"novelties": [], "exposure": None, "group_column": None, "chosen_loss": None}
    header["window_ranges"] = None
    header.setdefault("sizes", None)
    header["validations"] = [
        {
            "method": header["validation_method"],
            "score": header["validation_score"],
            "linear_score": header["linear_score"],
            "metric": "r2" if header["kind"] == "regressor" else "accuracy",
            "describes": "new rows",
            "target_scores": [],
            "rmse": [],
            "cost": None,
            "score_with_outliers": None,
        }
    ]
    if intervals := header["intervals"]:  # They were symmetric.
        arrays[intervals["quantiles"]] = np.stack([arrays[intervals["quantiles"]]] * 2)
        n_errors = intervals["n_errors"]
        intervals |= {"n_rows": n_errors, "effective_size": n_errors, "power": 1.0}
    if (given := header["arguments"].get("cost_matrix")) is not None:
        header["costs"] = "costs"
        arrays["costs"] = read_costs(_with_mappings(given), header["classes"])


def _with_mappings(data: Any) -> Any:
    if isinstance(data, dict):
        return dict(map(_with_mappings, data["pairs"]))
    return tuple(map(_with_mappings, data)) if isinstance(data, list) else data


# For each older format, the steps that lead to the next one.
_STEPS: dict[int, list[Callable[[Header, Arrays], None]]] = {
    1: [
        _add_column_fields,
        _hide_rare_labels,
        _drop_dates_from_notes,
        _list_dynamic_designs,
        _structure_table_reports,
    ],
}
