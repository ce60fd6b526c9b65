"""Finding the size and the shape of a network. No function here changes the model it is given."""

from netwright.design.inputs import select_inputs
from netwright.design.saliency import prune_weights, saliencies
from netwright.design.suggesting import suggest
from netwright.design.surgery import add_unit, remove_units

__all__ = ["add_unit", "prune_weights", "remove_units", "saliencies", "select_inputs", "suggest"]
