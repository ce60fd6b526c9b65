"""Writing C. A user's text enters it only through `comment`, `string` and `identifiers`."""

import datetime
import functools
import re
import textwrap
import unicodedata
from collections.abc import Iterable
from typing import Any

import jinja2
import numpy as np
from numpy.typing import ArrayLike, NDArray

import netwright
from netwright.export.export_model import ExportModel
from netwright.export.ports import Port
from netwright.export.range_check import channel_ports
from netwright.export.templating import source_templates

SIGNATURE = "/* Written by netwright"
_SIGNS = {"<=": "LE", ">=": "GE", "<": "LT", ">": "GT", "+": "PLUS", "-": "MINUS", "%": "PERCENT"}
_LONGEST_WORD = 40


def comment(text: object) -> str:
    """Text that cannot end a comment, start another, join lines or spell a trigraph."""
    shown = "".join(each if each.isprintable() else ascii(each)[1:-1] for each in str(text))
    return re.sub(r"(?<=\*)(?=/)|(?<=/)(?=\*)|(?<=\?)(?=\?)|(?<=\\)$", " ", shown)


def string(text: str) -> str:
    """A literal of the text's UTF-8."""
    encoded = text.encode(errors="replace")
    plain = re.sub(rb'[^ -~]|["\\?*]', lambda found: b"\\%03o" % found[0][0], encoded)
    return f'"{plain.decode()}"'


def identifiers(prefix: str, texts: Iterable[str], taken: set[str] | None = None) -> list[str]:
    """A name in capitals for each text, which is like no other and is added to those `taken`."""
    names, taken = [], set() if taken is None else taken
    for position, text in enumerate(texts):
        spelt = re.sub(r"[<>]=?|[+%]|^-|-$", lambda sign: f" {_SIGNS[sign[0]]} ", text)
        plain = unicodedata.normalize("NFKD", spelt).encode("ascii", "ignore").decode()
        word = "_".join(re.findall("[A-Z0-9]+", plain.upper()[:_LONGEST_WORD])) or position
        name = f"{prefix}_{word}"
        while name in taken:
            name += f"_{position}"
        taken.add(name)
        names.append(name)
    return names


def number(value: Any, dtype: str = "float32") -> str:
    if not dtype.startswith("float"):
        return str(int(value))
    return str(np.dtype(dtype).type(value)) + ("f" if dtype == "float32" else "")


def narrowest(values: ArrayLike) -> NDArray[Any]:
    """Counts or places in the smallest unsigned type that holds them."""
    array = np.asarray(values)
    return array.astype(np.min_scalar_type(int(array.max(initial=0))))


def type_name(dtype: np.dtype[Any]) -> str:
    return {"float32": "float", "float64": "double"}.get(dtype.name, f"{dtype.name}_t")


def array(name: str, values: NDArray[Any]) -> str:
    """A table in read-only memory. C has no empty arrays, so an empty one holds a zero."""
    suffix = "f" if values.dtype == np.float32 else ""
    items = (values.ravel() if values.size else np.zeros(1, values.dtype)).astype(str).tolist()
    step = max(96 // (max(map(len, items)) + len(suffix) + 2), 1)
    rows = (f"{suffix}, ".join(items[at : at + step]) for at in range(0, len(items), step))
    body = "".join(f"    {row}{suffix},\n" for row in rows)
    return f"static const ROM {type_name(values.dtype)} {name}[{len(items)}] IN_ROM = {{\n{body}}};"


def described(port: Port) -> str:
    """What to pass for a column, or what comes back."""
    column, parts = port.column, []
    if column.n_codes:
        return f"{string_in_comment(column.name)}: one of the codes below"
    if column.kind == "date":
        epoch = np.datetime64(round(port.offset * 86400), "s").astype(datetime.datetime)
        zone = f" by the clocks of {comment(column.zone)}" if column.zone else ""
        parts.append(f"in days since {epoch}{zone}")
    elif column.unit:
        parts.append(f"in {comment(column.unit)}")
    if port.offset and column.kind != "date":
        parts.append(f"LESS ITS OFFSET of {port.offset!r}")
    if port.limits:
        low, high = (limit - port.offset for limit in port.limits)
        parts.append(f"trained on {low:.6g} to {high:.6g}")
    if column.missing:
        parts.append(f"missing if {' or '.join(f'{code:.15g}' for code in column.missing)}")
    return ", ".join([string_in_comment(column.name), *parts])


def string_in_comment(text: str) -> str:
    return f'"{comment(text)}"'


@functools.cache
def _templates() -> jinja2.Environment:
    environment = source_templates("netwright.export")
    environment.filters |= {"comment": comment, "string": string, "described": described}
    environment.filters |= {"quoted": string_in_comment, "number": number}
    environment.globals |= {"array": array, "zip": zip}
    return environment


def render_part(template: str, name: str, **facts: Any) -> str:
    return _templates().get_template(template).render(facts, name=name, NAME=name.upper())


def render(body: str, exported: ExportModel, name: str, **facts: Any) -> dict[str, str]:
    """The header and the source, by their file names. `body` names the source's template."""
    upper, taken = name.upper(), set[str]()
    window = exported.window
    signals = channel_ports(exported, window) if window else exported.inputs

    def words(kind: str, ports: Iterable[Port]) -> list[str]:
        return identifiers(kind, (port.column.name for port in ports))

    input_words, codes = words("IN", exported.inputs), []
    for word, port in zip(input_words, exported.inputs, strict=True):
        column = port.column
        labels = (*column.categories, "other") if column.has_pool else column.categories
        codes.append(identifiers(f"{upper}_CODE{word.removeprefix('IN')}", labels, taken))
    recipe = (
        comment(f"{exported.model.estimator_name}: {exported.recipe}.") if exported.model else ""
    )
    facts |= {
        "exported": exported,
        "window": window,
        "signals": signals,  # What has a scale and an offset: the channels, or else the inputs.
        "signal_words": words("IN", signals),
        "signature": f"{SIGNATURE} {netwright.__version__}",
        "recipe": textwrap.wrap(recipe, 94),
        "input_words": input_words,
        "output_words": words("CLASS" if exported.classifies else "OUT", exported.outputs),
        "codes": codes,
    }
    return {
        f"{name}.{ending}": render_part(template, name, **facts)
        for ending, template in (("h", "header.h.jinja"), ("c", body))
    }
