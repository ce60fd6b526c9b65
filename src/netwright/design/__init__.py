"""Finding the size and the shape of a network. No function here changes the model it is given."""

from netwright.design.advice import Capacity, capacity, rows_needed, vc_estimate
from netwright.design.inputs import select_inputs
from netwright.design.judging import smallest_within
from netwright.design.redundancy import equivalent, merge_units, remove_dead_units, subnet
from netwright.design.saliency import prune_weights, saliencies
from netwright.design.shrinking import shrink
from netwright.design.sizing import grow, prune, smallest
from netwright.design.structure import (
    reduce_inputs,
    share_weights,
    soft_share,
    sparse_inputs,
    tie_weights,
)
from netwright.design.suggesting import suggest
from netwright.design.surgery import add_unit, remove_units

__all__ = [
    "Capacity",
    "add_unit",
    "capacity",
    "equivalent",
    "grow",
    "merge_units",
    "prune",
    "prune_weights",
    "reduce_inputs",
    "remove_dead_units",
    "remove_units",
    "rows_needed",
    "saliencies",
    "select_inputs",
    "share_weights",
    "shrink",
    "smallest",
    "smallest_within",
    "soft_share",
    "sparse_inputs",
    "subnet",
    "suggest",
    "tie_weights",
    "vc_estimate",
]
