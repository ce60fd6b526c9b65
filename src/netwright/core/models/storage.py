"""Graphs as JSON data and named arrays. A file is untrusted, so reading checks every shape."""

from collections.abc import Mapping
from dataclasses import asdict, astuple, fields
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from netwright.core.errors import ModelFileError
from netwright.core.networks import images, layers
from netwright.core.networks.encoding import Encoding
from netwright.core.networks.graph import Graph
from netwright.core.networks.layers import Dense, Layer
from netwright.core.networks.linear_path import LinearPath
from netwright.core.networks.network import Network

Json = dict[str, Any]
_ENCODING_TYPES: dict[str, DTypeLike] = {"n_codes": np.intp, "flagged": np.bool_}

# The layers that are plain data, by the name that a model file gives them.
STORABLE: dict[str, Any] = {
    kind.__name__.lower(): kind
    for kind in (
        *(Dense, layers.Activation, layers.Dropout, layers.Slope, layers.Periodic, layers.Winner),
        *(layers.Piecewise, layers.Embedding),
        *(images.Convolution, images.Pool, images.Pad, images.Normalise, images.Spectrum),
    )
}


class TensorStore:
    """The arrays of a file. The JSON part holds their names."""

    def __init__(self, arrays: dict[str, NDArray[Any]] | None = None) -> None:
        self.arrays = arrays or {}

    def put(self, array: NDArray[Any]) -> str:
        name = str(len(self.arrays))
        self.arrays[name] = array
        return name

    def get(
        self, name: str, dtype: DTypeLike | None = np.float64, *, finite: bool = True
    ) -> NDArray[Any]:
        stored = self.arrays[name]
        array = stored.astype(dtype or stored.dtype, order="C", casting="same_kind")
        if array.ndim == 0 or (finite and not np.isfinite(array).all()):
            raise ValueError("an array holds something other than finite numbers")

        return array

    def put_columns(self, columns: Mapping[str, NDArray[Any]]) -> Json:
        return {title: self.put(column) for title, column in columns.items()}

    def get_columns(self, names: Json) -> dict[str, NDArray[np.float64]]:
        """The inverse of `put_columns`. The columns may hold NaN, as a history does."""
        return {title: self.get(name, finite=False) for title, name in names.items()}


def put_layer(layer: Layer) -> Json:
    kind = type(layer).__name__.lower()
    if STORABLE.get(kind) is not type(layer):
        raise ModelFileError(
            f"A model file holds no code, so it cannot hold a {type(layer).__name__}. Use a "
            "built-in activation, or pickle the model."
        )
    return {"op": kind, **asdict(layer)}


def put_graph(graph: Graph, tensors: TensorStore) -> Json:
    parts = {part.name: getattr(graph.encoding, part.name) for part in fields(Encoding)}
    path = graph.linear_path
    return {
        "encoding": {name: tensors.put(part) for name, part in parts.items() if part is not None},
        "members": [
            {
                "layers": [put_layer(layer) for layer in member.layers],
                "weights": tensors.put(member.weights),
                "owners": None if member.param_index is None else tensors.put(member.param_index),
                **({} if member.signs is None else {"signs": tensors.put(member.signs)}),
            }
            for member in graph.members
        ],
        "shares": tensors.put(graph.ensemble_weights),
        "centres": tensors.put(graph.centres),
        "scales": tensors.put(graph.scales),
        "peaks": graph.peaks and [tensors.put(each) for each in graph.peaks],
        "linear_path": path and [tensors.put(each) for each in astuple(path)],
    }


def _get_member(data: Json, n_inputs: int, tensors: TensorStore) -> Network:
    chain = tuple(
        STORABLE[layer["op"]](**{name: value for name, value in layer.items() if name != "op"})
        for layer in data["layers"]
    )
    if not any(isinstance(layer, Dense) for layer in chain[-2:]):
        raise ValueError("a network does not end in a dense layer or its units")
    param_index = None if data["owners"] is None else tensors.get(data["owners"], np.intp)
    signs = np.sign(tensors.get(data["signs"], np.int8)) if "signs" in data else None
    return Network(n_inputs, chain, tensors.get(data["weights"], None), param_index, signs)


def get_graph(data: Json, tensors: TensorStore) -> Graph:
    parts = data["encoding"].items()
    encoding = Encoding(
        **{part: tensors.get(at, _ENCODING_TYPES.get(part, float)) for part, at in parts}
    )
    members = tuple(_get_member(member, encoding.n_features, tensors) for member in data["members"])
    shares, centres, scales = (tensors.get(data[n]) for n in ("shares", "centres", "scales"))
    path = None
    if data.get("linear_path"):
        features, bounds, slopes = data["linear_path"]
        path = LinearPath(tensors.get(features, np.intp), tensors.get(bounds), tensors.get(slopes))
    graph = Graph(encoding, members, shares, centres, scales, path)
    peaks = data.get("peaks")
    return graph.with_peaks([tensors.get(at) for at in peaks]) if peaks else graph
