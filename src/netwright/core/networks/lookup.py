"""A network that begins with an embedding, in its two forms: dense, and as a look-up.

The dense form reads an encoding's usual features, and is the one that is stored, explained and
exported. The look-up reads the features `by_index`, and is the one that trains and predicts. Its
table has one more row before those of each category, for a code that is missing or unknown.
"""

import numpy as np

from netwright.core.arrays import Doubles, Floats, Indices
from netwright.core.networks.encoding import Encoding
from netwright.core.networks.layers import Embedding, Lookup
from netwright.core.networks.network import Network


def lookup_layer(encoding: Encoding, width: int) -> Lookup:
    n_rows = encoding.n_features - encoding.n_numbers + int(np.count_nonzero(encoding.n_codes))
    return Lookup(encoding.n_numbers, width, n_rows)


def as_lookup(network: Network, encoding: Encoding) -> Network:
    first, *others = network.layers
    assert isinstance(first, Embedding)
    table, rest = _split(network, first)
    starts, means = _categories(encoding, table)
    weights = np.concatenate([np.insert(table, starts, means, axis=0), rest], axis=None)
    return Network(encoding.n_indexed, (lookup_layer(encoding, first.width), *others), weights)


def as_embedding(network: Network, encoding: Encoding) -> Network:
    """A missing code gets its category's mean row, so its flag takes over what else was learnt."""
    first, *others = network.layers
    assert isinstance(first, Lookup)
    table, rest = _split(network, first)
    extra = _starts(encoding) + np.arange(np.count_nonzero(encoding.n_codes))
    learnt, table = table[extra], np.delete(table, extra, axis=0)
    is_category = encoding.n_codes > 0
    flags = np.flatnonzero(is_category[encoding.flagged])
    table[flags] += (learnt - _categories(encoding, table)[1])[encoding.flagged[is_category]]
    layers = (Embedding(first.n_numbers, first.width), *others)
    return Network(encoding.n_features, layers, np.concatenate([table, rest], axis=None))


def _split(network: Network, first: Embedding) -> tuple[Floats, Floats]:
    table, rest = np.split(network.weights, [first.n_weights(network.n_inputs)])
    return table.reshape(-1, first.width), rest


def _starts(encoding: Encoding) -> Indices:
    counts = encoding.n_codes[encoding.n_codes > 0]
    return np.count_nonzero(encoding.flagged) + np.cumsum(counts) - counts


def _categories(encoding: Encoding, table: Floats) -> tuple[Indices, Doubles]:
    """Each category's first row in a dense form's table, and the mean of its rows."""
    starts = _starts(encoding)
    weighted = table[starts[0] : -1] * encoding.frequencies[:, None]
    return starts, np.add.reduceat(weighted, starts - starts[0])
