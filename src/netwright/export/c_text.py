"""Writing C. A user's text enters it only through `comment`, `string` and `identifiers`."""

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
from netwright.export.ports import Port, describe_values
from netwright.export.range_check import channel_ports
from netwright.export.templating import SIGNATURE, item_lines, printable, source_templates

_SIGNS = {"<=": "LE", ">=": "GE", "<": "LT", ">": "GT", "+": "PLUS", "-": "MINUS", "%": "PERCENT"}
_LONGEST_WORD, _LINE_WIDTH = 40, 96


def comment(text: object) -> str:
    """Text that cannot end a comment, start another, join lines or spell a trigraph."""
    return re.sub(r"(?<=\*)(?=/)|(?<=/)(?=\*)|(?<=\?)(?=\?)|(?<=\\)$", " ", printable(str(text)))


def string(text: str) -> str:
    """A literal of the text's UTF-8."""
    encoded = text.encode(errors="replace")
    plain = re.sub(rb'[^ -~]|["\\?*]', lambda found: b"\\%03o" % found[0][0], encoded)
    return f'"{plain.decode()}"'


def identifiers(prefix: str, texts: Iterable[str], taken: set[str] | None = None) -> list[str]:
    """A distinct name in capitals for each text. The names are added to `taken`."""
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
    body = "".join(f"    {line}\n" for line in item_lines(items, f"{suffix}, ", _LINE_WIDTH))
    return f"static const ROM {type_name(values.dtype)} {name}[{len(items)}] IN_ROM = {{\n{body}}};"


def described(port: Port) -> str:
    """What to pass for a column, or what comes back."""
    name = string_in_comment(port.column.name)
    if port.column.n_codes:
        return f"{name}: one of the codes below"
    return ", ".join([name, *map(comment, describe_values(port, dates_as_days=True))])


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
        "signature": f"/* {SIGNATURE} {netwright.__version__}",
        "recipe": textwrap.wrap(recipe, 94),
        "input_words": input_words,
        "output_words": words("CLASS" if exported.classifies else "OUT", exported.outputs),
        "codes": codes,
    }
    return {
        f"{name}.{ending}": render_part(template, name, **facts)
        for ending, template in (("h", "header.h.jinja"), ("c", body))
    }
