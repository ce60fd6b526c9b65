"""What a controller asks of a dynamic model: a small linear one, and no steady offset."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray

from netwright.core.arrays import Doubles
from netwright.core.errors import NetwrightError
from netwright.core.networks.disturbances import with_disturbances
from netwright.core.networks.filtered_cell import State
from netwright.core.networks.system import Linearisation, System
from netwright.core.options import require_between, require_choice, require_count

Disturbance = Literal["auto", "input", "output"]
_SETTLES = 0.999  # With a slower pole, a disturbance at the output cannot be told from the state.


def integrates(poles: NDArray[np.complex128]) -> bool:
    return bool((np.abs(1 - poles) < 1 - _SETTLES).any())


def poles_at_rest(system: System) -> NDArray[np.complex128]:
    A = minimal_form(system, system.linearised(system.rest, system.input_centres)).A
    return np.linalg.eigvals(A).astype(complex)


def operating_point(system: System, inputs: Doubles) -> State:
    """Where these inputs bring the model to rest. One that never rests is taken at its mean."""
    poles = poles_at_rest(system) if len(inputs) else np.ones(1, complex)
    return system.rest if np.abs(poles).max(initial=0) > 1 - 1e-6 else system.held(inputs)


def offset_free(system: System, time_constant: int, where: Disturbance) -> System:
    require_choice("disturbance", where, ("auto", "input", "output"))
    require_count("time_constant", time_constant, 2)
    require_between("time_constant", time_constant, 2, 100_000)
    n_inputs, n_outputs = len(system.input_centres), len(system.output_centres)
    if not n_inputs:
        raise NetwrightError("A model without inputs has no controller to leave an offset.")
    poles = poles_at_rest(system)
    if where == "output" and integrates(poles):
        raise NetwrightError("This model integrates, so its disturbance must be at the input.")
    never_rests = integrates(poles) or bool((np.abs(poles) > 1).any())
    at_input = where == "input" or (where == "auto" and never_rests)
    if at_input and n_inputs < n_outputs:
        raise NetwrightError(
            "Disturbances at the inputs cannot free more outputs of offset than there are inputs."
        )
    return with_disturbances(system, int(time_constant), at_input=at_input)


def minimal_form(system: System, full: Linearisation, tolerance: float = 0.01) -> Linearisation:
    """The minimal realisation, balanced for inputs and outputs that are scaled as in training."""
    inputs: Doubles = system.input_scales
    outputs = system.output_scales[:, None]
    if not len(inputs):
        raise NetwrightError("A model without inputs has no response to keep. Leave out `minimal`.")
    if not all(np.isfinite(part).all() for part in full):
        raise NetwrightError("The model has no finite slopes at this state.")
    from netwright.engine.linear_systems import minimal

    scaled = Linearisation(full.A, full.B * inputs, full.C / outputs, full.D * inputs / outputs)
    A, B, C, _ = minimal(scaled, tolerance)
    return Linearisation(A, B / inputs, C * outputs, full.D)
