"""`netwright info`: what a saved model is."""

import netwright as nw
from netwright.cli import options


def info(model: options.Model, as_json: options.AsJson = False) -> None:
    """Show a saved model's inputs, network and score."""
    from netwright.cli import memories, summary

    fitted = nw.load(model)
    if hasattr(fitted, "off_value_"):
        memories.show(fitted, as_json=as_json)
    else:
        summary.show(summary.of(fitted), as_json=as_json, in_full=True)
