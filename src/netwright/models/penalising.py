"""An estimator's penalties, from what users type to checked values on its own columns."""

from dataclasses import replace
from typing import Any

import numpy as np

from netwright.base.errors import NetwrightError
from netwright.base.schema import Schema
from netwright.data import names
from netwright.data.messages import quoted
from netwright.fitting.problem import Settings
from netwright.penalties.kinds import Penalty, SoftSharing, from_settings
from netwright.trainers.names import read_value, split_list


def _from_text(text: str) -> Penalty:
    """Such as "curvature", or "sensitivity:inputs=[age, water],weight=0.1"."""
    name, _, listed = text.partition(":")
    settings = {}
    for item in split_list(listed):
        setting, equals, value = (part.strip() for part in item.partition("="))
        if not equals:
            raise NetwrightError(
                f"Write a penalty's settings as name=value, and several inputs as inputs=[a,b], "
                f"not {item!r}."
            )
        read = read_value(value)
        is_bare_list = isinstance(read, str) and read.startswith("[") and read.endswith("]")
        settings[setting] = read[1:-1] if is_bare_list else read
    return from_settings(name.strip().lower().replace("_", "-"), settings)


def read_penalties(value: Any) -> tuple[Penalty, ...]:
    given = value if isinstance(value, list | tuple) else [value] * (value is not None)
    penalties = tuple(_from_text(each) if isinstance(each, str) else each for each in given)
    if not all(isinstance(each, Penalty) for each in penalties):
        raise NetwrightError(
            f"penalties must be objects such as netwright.penalties.Sensitivity(), not {value!r}."
        )
    return penalties


def require_usable(settings: Settings) -> None:
    if sum(isinstance(penalty, SoftSharing) for penalty in settings.penalties) > 1:
        raise NetwrightError("The weights can share only one mixture. Give it more components.")
    for penalty in settings.penalties:
        if penalty.is_searched and not settings.validate:
            raise NetwrightError(
                "A search for a penalty's weight needs held-out rows. Set `validation=auto`."
            )
        if penalty.is_steered and settings.trainer and settings.trainer.train_on:
            raise NetwrightError("A fuzzy weight never stops early, so leave train_on off.")
        chooses = getattr(penalty, "inputs", None) is not None
        if chooses and settings.scaling and settings.scaling.rotates:
            raise NetwrightError(
                "Principal axes mix the columns, so a penalty cannot single any out. Set "
                "`scaling=standard`."
            )


def _on_columns(penalty: Any, schema: Schema) -> Penalty:
    columns, takes_categories = schema.columns, getattr(penalty, "simplified", False)
    usable = {c.name: at for at, c in enumerate(columns) if takes_categories or not c.n_codes}
    chosen = [schema.names[at] for at in names.select(penalty.inputs, schema.names)]
    for name in chosen:
        if name not in {column.name for column in columns}:
            raise NetwrightError(f"A penalty names {quoted(name)}, which the model leaves out.")
        if name not in usable:
            raise NetwrightError(
                f"{quoted(name)} holds categories, which have no slope. Use a sensitivity with "
                "simplified=True, or leave the column out with `ignore=`."
            )
    if not (chosen := list(usable) if penalty.inputs is None else chosen):
        raise NetwrightError(f"The {penalty.name} penalty needs at least one numeric input.")
    return replace(penalty, inputs=np.array([usable[name] for name in chosen]))


def located(settings: Settings, schema: Schema) -> Settings:
    """The settings with each penalty's inputs as positions among the schema's columns."""
    if not settings.penalties:
        return settings
    penalties = (_on_columns(p, schema) if hasattr(p, "inputs") else p for p in settings.penalties)
    return replace(settings, penalties=tuple(penalties))
