"""Dynamic systems as JSON data and named arrays. Reading trusts nothing."""

import operator
from dataclasses import fields

import numpy as np

from netwright.dynamics.cell import Cell, Link, Stage
from netwright.dynamics.member import Member
from netwright.dynamics.system import System
from netwright.network.layers import Activation, Dense
from netwright.network.storage import Json, Shelf, _put_layer

_MEMBER_ARRAYS = [field.name for field in fields(Member)[1:]]
_SYSTEM_ARRAYS = [field.name for field in fields(System)[1:]]


def _put_member(member: Member, shelf: Shelf) -> Json:
    cell = member.cell
    return {
        "stages": [
            {"links": stage.links, "layers": list(map(_put_layer, stage.layers))}
            for stage in cell.stages
        ],
        "outputs": cell.outputs,
        "weights": shelf.put(cell.weights),
        "owners": None if cell.owners is None else shelf.put(cell.owners),
        **{name: shelf.put(getattr(member, name)) for name in _MEMBER_ARRAYS},
    }


def put_system(system: System, shelf: Shelf) -> Json:
    return {
        "members": [_put_member(member, shelf) for member in system.members],
        **{name: shelf.put(getattr(system, name)) for name in _SYSTEM_ARRAYS},
    }


def _get_stage(data: Json) -> Stage:
    dense, *units = data["layers"]
    if len(units) > 1:
        raise ValueError("a stage has more than a dense layer and its units")
    links = tuple(Link(*map(operator.index, link)) for link in data["links"])
    return Stage(links, (Dense(dense["width"]), *(Activation(unit["name"]) for unit in units)))


def _get_member(data: Json, n_inputs: int, shelf: Shelf) -> Member:
    stages, outputs = tuple(map(_get_stage, data["stages"])), map(operator.index, data["outputs"])
    owners = None if data["owners"] is None else shelf.get(data["owners"], np.intp)
    cell = Cell(n_inputs, stages, tuple(outputs), shelf.get(data["weights"]), owners)
    return Member(cell, *(shelf.get(data[name]) for name in _MEMBER_ARRAYS))


def get_system(data: Json, shelf: Shelf) -> System:
    arrays = [shelf.get(data[name]) for name in _SYSTEM_ARRAYS]
    members = tuple(_get_member(member, len(arrays[0]), shelf) for member in data["members"])
    return System(members, *arrays)
