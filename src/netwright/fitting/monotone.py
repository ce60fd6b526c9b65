"""Monotonic constraints: reading `monotone=`, building networks that obey it, and proving that.

Every finished model is checked from its weights, so no code path can silently lose a constraint.
"""

import functools
from dataclasses import replace

import numpy as np

from netwright.core.errors import NetwrightError
from netwright.core.models.schema import Schema
from netwright.core.models.table import TableSignature
from netwright.core.networks import monotone
from netwright.core.networks.graph import Graph
from netwright.core.networks.network import Network, Signs
from netwright.core.text import listed, quoted
from netwright.data.parsing import names
from netwright.engine.penalties.kinds import SoftSharing
from netwright.fitting.preprocessing import Preprocessor, Size
from netwright.fitting.settings import Settings
from netwright.fitting.training import CandidateSpec, Start


def cannot_keep(what: str, advice: str = "Leave one of them out.") -> NetwrightError:
    return NetwrightError(f"`monotone=` cannot be kept by {what}. {advice}")


def require_compatible(settings: Settings) -> None:
    if settings.activation and not monotone.never_falls(settings.activation):
        advice = "Use a built-in one that does, such as `activation=relu` or `activation=tanh`."
        raise cannot_keep("an activation that is not known to rise everywhere", advice)
    if settings.scaling and settings.scaling.rotates:
        raise cannot_keep("principal axes, which mix the columns", "Set `scaling=standard`.")
    if settings.modular and settings.loss.classifies:
        raise cannot_keep("a modular classifier")
    if any(isinstance(penalty, SoftSharing) for penalty in settings.penalties):
        raise cannot_keep("soft weight sharing")


def column_directions(settings: Settings, schema: Schema) -> tuple[int, ...]:
    """One for each of the schema's columns, or none if no column that it reads has any.

    A column that the model leaves out has no effect, and so keeps either direction.
    """
    given: dict[str, int] = {}
    for column, direction in settings.monotone:
        for name in (schema.names[at] for at in names.select([column], schema.names)):
            if given.setdefault(name, direction) != direction:
                raise NetwrightError(f"`monotone=` gives {quoted(name)} two directions.")
    if unordered := [each.name for each in schema.columns if each.n_codes and each.name in given]:
        raise NetwrightError(
            f"`monotone=` names {listed(unordered)}, whose categories have no order. Write them as "
            "numbers, and leave them out of `categorical=`."
        )
    directions = tuple(given.get(column.name, 0) for column in schema.columns)
    return directions if any(directions) else ()


def input_directions(size: Size, settings: Settings) -> Signs:
    """One for each feature. A flag for missing values has none."""
    directions = np.zeros(size.n_features, np.int8)
    directions[: size.n_numbers] = np.take(settings.directions, size.columns[: size.n_numbers])
    return directions


def output_directions(size: Size, settings: Settings) -> Signs:
    """Of two classes, the first becomes less likely as the second becomes more so."""
    if not settings.loss.classifies or size.n_outputs == 1:
        return np.ones(size.n_outputs, np.int8)
    if size.n_outputs > 2:
        raise NetwrightError(
            f"`monotone=` needs two classes, and there are {size.n_outputs}: their probabilities "
            "cannot all rise. If they are grades, write them as numbers and fit a regression."
        )
    return np.array([-1, 1], np.int8)


def untrained(network: Network, size: Size, settings: Settings) -> Network:
    """A network with its first weights, made monotone if the settings ask for that."""
    if not settings.directions:
        return network
    inputs, outputs = input_directions(size, settings), output_directions(size, settings)
    return monotone.made_monotone(network, inputs, outputs)


def constrained(spec: CandidateSpec, size: Size, settings: Settings) -> CandidateSpec:
    """The spec, with networks that keep any directions."""
    if not settings.directions:
        return spec
    inputs, outputs = input_directions(size, settings), output_directions(size, settings)
    return replace(spec, start=functools.partial(_start, spec.start, inputs, outputs))


def _start(start: Start, inputs: Signs, outputs: Signs, rng: np.random.Generator) -> Network:
    return monotone.made_monotone(start(rng), inputs, outputs)


def is_kept(graph: Graph, settings: Settings) -> bool:
    """Whether the weights prove that no output ever moves against its direction."""
    size = Preprocessor.of(graph).size(n_rows=0)
    inputs = input_directions(size, settings)
    wanted = output_directions(size, settings) * np.sign(graph.scales)
    for member, weight in zip(*graph.terms(), strict=True):
        rises, falls = monotone.possible_moves(member, inputs)
        if (rises & (weight * wanted < 0) | falls & (weight * wanted > 0)).any():
            return False
    return True


def for_further_training(graph: Graph, settings: Settings) -> Graph:
    """The graph, ready to go on under the directions that it was fitted with."""
    members, size = graph.members, Preprocessor.of(graph).size(n_rows=0)
    is_free = np.ones(size.n_features, bool)
    if settings.directions:
        inputs, outputs = input_directions(size, settings), output_directions(size, settings)
        members = tuple(_line_with_signs(member, inputs, outputs) for member in members)
        is_free = inputs == 0
    lacks_one = settings.directions and not (
        all(member.signs is not None for member in members) and is_kept(graph, settings)
    )
    if lacks_one or any(_has_direction(member, is_free) for member in members):
        raise NetwrightError(
            "Training cannot go on with other directions. Leave `monotone=` as it was, or fit a "
            "new model."
        )
    return replace(graph, members=members) if settings.directions else graph


def _line_with_signs(member: Network, inputs: Signs, outputs: Signs) -> Network:
    """A model that found nothing to learn is a line of zeros, and has no signs yet."""
    if member.signs is not None or len(member.sizes) > 2:
        return member
    return monotone.with_signs(member, inputs, [outputs])


def _has_direction(member: Network, features: np.ndarray) -> bool:
    if member.signs is None:
        return False
    first = replace(member, weights=member.signs.astype(np.float32)).matrices()[0]
    return bool(first[: member.n_inputs][features].any())


def guarantee(graph: Graph, signature: TableSignature, settings: Settings) -> str:
    """A note that states the constraints. It is an error if the weights do not prove them."""
    if not is_kept(graph, settings):
        raise cannot_keep("this way of making a model", "Use fit, prune or shrink.")
    columns = list(zip(signature.schema.columns, settings.directions, strict=True))
    parts = [
        f"never {verb} with {listed(own)}"
        for verb, wanted in (("falls", 1), ("rises", -1))
        if (own := [column.name for column, direction in columns if direction == wanted])
    ]
    subject = "The prediction"
    if signature.classifies:
        subject = f"The probability of {quoted(signature.output_names[-1])}"
    return f"{subject} {', and '.join(parts)}, whatever the other inputs are."
