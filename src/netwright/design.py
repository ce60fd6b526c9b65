"""Choosing the size and structure of a network, and the settings or experiments to try next.

No function here changes the model that it is given.
"""

from typing import TYPE_CHECKING

from netwright.core import lazy_names

if TYPE_CHECKING:
    from netwright.analysis.design.advice import (
        Capacity,
        capacity,
        equivalent,
        rows_needed,
        smallest_within,
        vc_estimate,
    )
    from netwright.analysis.design.input_selection import select_inputs
    from netwright.analysis.design.planning.plan import plan
    from netwright.analysis.design.redundant_units import merge_units, remove_dead_units
    from netwright.analysis.design.saliency import prune_weights, saliencies
    from netwright.analysis.design.shrinking import shrink
    from netwright.analysis.design.sizing import grow, prune, smallest
    from netwright.analysis.design.structure import (
        reduce_inputs,
        share_weights,
        soft_share,
        sparse_inputs,
        tie_weights,
    )
    from netwright.analysis.design.suggesting.suggest import suggest
    from netwright.analysis.design.surgery import add_unit, remove_units, subnet

__all__ = [
    "Capacity",
    "add_unit",
    "capacity",
    "equivalent",
    "grow",
    "merge_units",
    "plan",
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

__getattr__, __dir__ = lazy_names(
    __name__,
    "netwright.analysis.design",
    {
        "advice": [
            "Capacity",
            "capacity",
            "rows_needed",
            "vc_estimate",
            "equivalent",
            "smallest_within",
        ],
        "input_selection": ["select_inputs"],
        "planning.plan": ["plan"],
        "redundant_units": ["merge_units", "remove_dead_units"],
        "saliency": ["prune_weights", "saliencies"],
        "shrinking": ["shrink"],
        "sizing": ["grow", "prune", "smallest"],
        "structure": [
            "reduce_inputs",
            "share_weights",
            "soft_share",
            "sparse_inputs",
            "tie_weights",
        ],
        "suggesting.suggest": ["suggest"],
        "surgery": ["add_unit", "remove_units", "subnet"],
    },
)
