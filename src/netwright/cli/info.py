"""`netwright info`: what a saved model is."""

from typing import TYPE_CHECKING

from netwright.cli import options, terminal
from netwright.core.text import counted, listed

if TYPE_CHECKING:
    from netwright.core.models.gren import GRENModel
    from netwright.core.models.memories import MemoryModel


def info(model: options.Model, as_json: options.AsJson = False) -> None:
    """Show a saved model's inputs, network and score."""
    from netwright.cli import summary
    from netwright.core.models.dynamic import DynamicModel
    from netwright.core.models.model import read_model
    from netwright.core.models.table import TableModel

    fitted = read_model(model)
    if isinstance(fitted, TableModel | DynamicModel):
        summary.show(fitted, summary.of(fitted), as_json=as_json, in_full=True)
        return
    from netwright.core.models.gren import GRENModel
    from netwright.core.models.memories import MemoryModel

    if isinstance(fitted, MemoryModel):
        _show_memory(fitted, as_json=as_json)
    else:
        assert isinstance(fitted, GRENModel)
        _show_expert(fitted, as_json=as_json)


def _show_memory(model: "MemoryModel", *, as_json: bool) -> None:
    from netwright.core.models.memories import HopfieldModel

    facts = {
        "kind": model.estimator_name,
        "n_visible": model.n_visible,
        "n_hidden": model.n_hidden,
        "n_connections": model.n_connections,
        "values": [model.off_value, 1],
        "n_patterns": model.n_patterns,
        "notes": model.notes,
    }
    units, patterns = counted(model.n_visible, "unit"), counted(model.n_patterns, "pattern")
    if isinstance(model, HopfieldModel):
        facts |= {"rule": model.rule, "load": model.load}
        title = f"a Hopfield memory of {units}, by the {model.rule} rule"
        patterns += f", {model.load:.3g} per unit"
    else:
        hidden = counted(model.n_hidden, "hidden unit")
        title = f"a Boltzmann machine of {model.n_visible:,} visible and {hidden}"
    if as_json:
        terminal.show_json(facts)
        return
    terminal.show(f"Model   {title}; {counted(model.n_connections, 'connection')}")
    terminal.show(f"Learnt  {patterns}, written as {model.off_value} and 1")
    for note in model.notes:
        terminal.show(f"Note    {note}")


def _show_expert(model: "GRENModel", *, as_json: bool) -> None:
    from netwright.analysis.evaluate.scores import shown
    from netwright.cli import summary

    columns, n_weights = model.columns, int(model.expert.graph.n_weights)
    inputs = [column.name for column in columns.schema.columns]
    if as_json:
        terminal.show_json(
            {
                "kind": model.estimator_name,
                "inputs": inputs,
                "attempts": columns.attempt_names,
                "errors": columns.error_names,
                "n_weights": n_weights,
                "validation_score": summary.json_number(model.validation_score),
                "notes": model.notes,
            }
        )
        return
    score = shown("r2", model.validation_score)
    terminal.show(f"Model   a GREN expert of {counted(n_weights, 'weight')}")
    terminal.show(f"Inputs  {listed(inputs, 10, str)}")
    terminal.show(f"Judges  {listed(columns.attempt_names, 10, str)}")
    terminal.show(f"Score   R² {score} for {listed(columns.error_names, 10, str)}, out of sample")
    for note in model.notes:
        terminal.show(f"Note    {note}")
