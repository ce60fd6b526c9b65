"""The arguments of a dynamic fit, and how they are checked and turned into its settings."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from netwright.core.errors import NetwrightError
from netwright.core.events import Callback
from netwright.core.networks.activations import SATURATIONS
from netwright.core.networks.cell import LONGEST_DELAY
from netwright.core.networks.layers import CustomActivation
from netwright.core.options import (
    require_between,
    require_choice,
    require_count,
    require_flag,
    require_number,
)
from netwright.data.parsing.missing import Missing
from netwright.data.signals import are_labels
from netwright.fitting.dynamic.classical import KINDS, SOLVERS
from netwright.fitting.dynamic.design import Design, Lags
from netwright.fitting.dynamic.measurements import Measurements
from netwright.fitting.dynamic.objective import RECORDINGS
from netwright.fitting.dynamic.search import SearchSpace
from netwright.fitting.dynamic.training import MAX_HORIZON, TrainingOptions
from netwright.fitting.options import (
    is_auto,
    new_rng,
    read_activation,
    read_callbacks,
    read_hidden,
    read_jobs,
    read_trainer,
)
from netwright.trainers import Trainer

# The arguments that only one kind has, with the values that leave them unused.
_ARGUMENTS_OF_ONE_KIND: dict[str, dict[str, Any]] = {
    "state-space": {"n_states": "auto", "dead_time": "auto", "increments": "auto"},
    "full": {"delays": None, "mask": None, "output_units": None},
    "continuous": {"time_constant": "auto", "solver": "euler"},
}


@dataclass(repr=False, eq=False, kw_only=True)
class _SharedArguments:
    increments: str | bool = "auto"
    horizon: str | int = "auto"
    activation: str | CustomActivation = "auto"
    trainer: str | Trainer = "auto"
    regularization: str | float = "auto"
    n_members: str | int = "auto"
    validation: str | None = "auto"
    random_state: Any = None
    n_jobs: int | None = -1
    callbacks: Sequence[Callback] = ()
    missing: Missing = "auto"
    seasons: Any = "auto"
    feedback: str | bool = "auto"


@dataclass(repr=False, eq=False)
class NARXArguments(_SharedArguments):
    """The arguments of `NARX`, whose docstring explains them."""

    hidden: str | int | Sequence[int] = "auto"
    output_lags: Any = "auto"
    input_lags: Any = "auto"
    dead_time: Any = "auto"
    _: KW_ONLY
    loop: str = "closed"


@dataclass(repr=False, eq=False)
class RecurrentArguments(_SharedArguments):
    """The arguments of `RecurrentNet`, whose docstring explains them."""

    kind: str = "state-space"
    hidden: str | int | Sequence[int] = "auto"
    _: KW_ONLY
    n_states: str | int = "auto"
    dead_time: Any = "auto"
    delays: ArrayLike | None = None
    mask: ArrayLike | None = None
    output_units: Sequence[int] | None = None
    time_constant: str | float = "auto"
    solver: str = "euler"
    classify: str | bool = "auto"


DynamicArguments = NARXArguments | RecurrentArguments


@dataclass(frozen=True)
class IdentificationSettings:
    """The arguments, checked."""

    spaces: tuple[SearchSpace, ...]  # The best kind among them is kept.
    options: TrainingOptions
    validate: bool
    n_members: int | None
    seed: int
    n_jobs: int | None
    callbacks: Sequence[Callback]
    feedback: bool | None = None  # Whether a controller set the inputs, if the user says.

    @property
    def allows_noise_model(self) -> bool:
        """Whether the arguments permit training on one-step errors, which feedback calls for."""
        return not self.spaces[0].design.is_classical and self.options == TrainingOptions()

    @property
    def is_textbook(self) -> bool:
        """Whether the user wants just this network, and neither an ensemble nor a linear model."""
        return self.spaces[0].design.is_classical or "hidden" in self.spaces[0].fixed


def read_measurements(arguments: DynamicArguments, u: Any, y: Any) -> Measurements:
    if isinstance(arguments, NARXArguments):
        return Measurements.of(u, y, missing=arguments.missing)
    if not is_auto(arguments.classify):
        require_flag('classify, unless "auto",', arguments.classify)
    labels = are_labels(y) if is_auto(arguments.classify) else bool(arguments.classify)
    data = Measurements.of(u, y, labels=labels, missing=arguments.missing)
    unit = "tanh" if is_auto(arguments.activation) else str(arguments.activation)
    if arguments.output_units is None or unit not in SATURATIONS:
        return data
    low, high, margin = SATURATIONS[unit]  # Units that are outputs must be able to reach them.
    return replace(data, bounds=(low + margin, high - margin))


def read_settings(arguments: DynamicArguments, data: Measurements) -> IdentificationSettings:
    if isinstance(arguments, NARXArguments):
        return _narx_settings(arguments, data)
    return _recurrent_settings(arguments, data)


def _read_delays(name: str, given: Any, least: int) -> tuple[int, ...]:
    listed = list(given) if np.iterable(given) and not isinstance(given, str) else [given]
    for delay in listed:
        require_count(f"Each of {name}", delay, least)
        if delay > LONGEST_DELAY:
            raise NetwrightError(f"{name} can reach {LONGEST_DELAY:,} samples back, not {delay:,}.")
    return tuple(map(int, listed))


def _for_each(name: str, given: Any, columns: Sequence[str], is_shared: bool) -> list[Any]:
    """A value for each column: one for all, a list in their order, or a mapping by name."""
    if isinstance(given, Mapping):
        values = [given[column] for column in columns] if set(given) == set(columns) else None
    else:
        values = [given] * len(columns) if is_shared else list(given)
    if values is None or len(values) != len(columns):
        raise NetwrightError(f"{name} needs one entry for each of: {', '.join(columns) or 'none'}.")
    return values


def _read_lags(name: str, given: Any, columns: Sequence[str], least: int) -> Lags:
    """A number n means the last n samples, and a list means just those."""
    is_shared = not np.iterable(given) or not any(map(np.iterable, given)) or isinstance(given, str)
    lags = []
    for each in _for_each(name, given, columns, is_shared):
        if isinstance(each, Integral):
            each = range(1, _read_delays(name, each, 0)[0] + 1)
        lags.append(tuple(sorted(set(_read_delays(name, each, least)))))
    return tuple(lags)


def _read_dead_times(given: Any, columns: Sequence[str]) -> tuple[int, ...]:
    is_shared = not np.iterable(given) or isinstance(given, str)
    return _read_delays("dead_time", _for_each("dead_time", given, columns, is_shared), 0)


def _search_space(
    arguments: DynamicArguments, data: Measurements, kind: str, **fixed: Any
) -> SearchSpace:
    """A design with the fields that the user has set, and starting values for the others."""
    if not is_auto(arguments.hidden):
        fixed |= {"hidden": read_hidden(arguments.hidden), "reads": "all"}
    if not is_auto(arguments.activation):
        fixed["unit"] = read_activation(arguments.activation)
    if not is_auto(arguments.regularization):
        require_number('regularization, unless "auto",', arguments.regularization, zero=True)
        fixed["strength"] = float(arguments.regularization)
    if not is_auto(arguments.increments):
        require_flag('increments, unless "auto",', arguments.increments)
        fixed["increments"] = bool(arguments.increments)
    if not is_auto(arguments.dead_time):
        fixed.setdefault("dead_times", _read_dead_times(arguments.dead_time, data.inputs.names))
    usual: dict[str, Any] = {
        "hidden": (8,),
        "order": 2,
        "dead_times": (0,) * len(data.inputs.names),
    }
    return SearchSpace(Design(kind, **(usual | fixed)), frozenset(fixed))


def _settings(
    arguments: DynamicArguments, space: SearchSpace, **options: bool
) -> IdentificationSettings:
    if not (arguments.validation is None or is_auto(arguments.validation)):
        raise NetwrightError(f'validation must be "auto" or None, not {arguments.validation!r}.')
    if not is_auto(arguments.n_members):
        require_count('n_members, unless "auto",', arguments.n_members)
    if not is_auto(arguments.horizon):
        require_count('horizon, unless "auto",', arguments.horizon)
    trainer = None if is_auto(arguments.trainer) else read_trainer(arguments.trainer)
    if trainer:
        trainer.require(RECORDINGS)
    horizon = None if is_auto(arguments.horizon) else min(int(arguments.horizon), MAX_HORIZON)
    if not is_auto(arguments.feedback):
        require_flag('feedback, unless "auto",', arguments.feedback)
    settings = IdentificationSettings(
        (space,),
        TrainingOptions(trainer, horizon, **options),
        validate=arguments.validation is not None,
        n_members=None if is_auto(arguments.n_members) else int(arguments.n_members),
        seed=int(new_rng(arguments.random_state).integers(2**63)),
        n_jobs=read_jobs(arguments.n_jobs),
        callbacks=read_callbacks(arguments.callbacks),
        feedback=None if is_auto(arguments.feedback) else bool(arguments.feedback),
    )
    if settings.feedback and not (settings.allows_noise_model and space.design.dead_times):
        raise NetwrightError(
            "`feedback=True` needs an input, and a NARX or state-space model whose `loop`, "
            "`horizon` and `trainer` are left at their defaults."
        )
    return settings


def _narx_settings(arguments: NARXArguments, data: Measurements) -> IdentificationSettings:
    require_choice("loop", arguments.loop, ("closed", "open"))
    inputs, fixed = data.inputs.names, dict[str, Any]()
    if not is_auto(arguments.output_lags):
        lags = _read_lags("output_lags", arguments.output_lags, data.outputs.names, 1)
        fixed["given_output_lags"] = lags
    if not (is_auto(arguments.input_lags) and inputs):
        dead = _read_dead_times(0 if is_auto(arguments.dead_time) else arguments.dead_time, inputs)
        lags = _read_lags("input_lags", arguments.input_lags, inputs, 0) if inputs else ()
        shifted = [[lag + by for lag in each] for each, by in zip(lags, dead, strict=True)]
        fixed |= {"given_input_lags": tuple(map(tuple, shifted)), "dead_times": dead}
        fixed["n_taps"] = None
        if "given_output_lags" in fixed:
            if not any([*lags, *fixed["given_output_lags"]]):
                raise NetwrightError("With no lags at all, the model has nothing to read.")
            fixed["order"] = 1
    if "given_output_lags" in fixed:  # Given lags are lags of the outputs themselves.
        fixed["increments"] = False
    space = _search_space(arguments, data, "narx", **fixed)
    return _settings(arguments, space, open_loop=arguments.loop == "open")


def _recurrent_settings(
    arguments: RecurrentArguments, data: Measurements
) -> IdentificationSettings:
    require_choice("kind", arguments.kind, ["state-space", *KINDS])
    for kind, unused in _ARGUMENTS_OF_ONE_KIND.items():
        for name, value in unused.items():
            given = getattr(arguments, name)
            if kind != arguments.kind and not (type(given) is type(value) and given == value):
                raise NetwrightError(f"{name} is for `kind={kind}`, not {arguments.kind!r}.")
    labels = data.classes is not None
    if arguments.kind == "state-space" and labels:
        raise NetwrightError("A state-space net models quantities. For labels use `kind=elman`.")
    fixed = _fixed_recurrent_fields(arguments, data.y.shape[1])
    space = _search_space(arguments, data, arguments.kind, **fixed)
    _check_sizes(arguments, space.design.hidden, fixed)
    return _settings(arguments, space, labels=labels)


def _fixed_recurrent_fields(arguments: RecurrentArguments, n_outputs: int) -> dict[str, Any]:
    require_choice("solver", arguments.solver, SOLVERS)
    fixed: dict[str, Any] = {"solver": arguments.solver}
    if not is_auto(arguments.n_states):
        require_count('n_states, unless "auto",', arguments.n_states)
        fixed |= {
            "n_states": int(arguments.n_states),
            "order": -(-int(arguments.n_states) // n_outputs),
        }
    if not is_auto(arguments.time_constant):
        require_between("time_constant", arguments.time_constant, 2, 1e9)
        fixed["time_constant"] = float(arguments.time_constant)
    if arguments.output_units is not None:
        units = fixed["output_units"] = _read_delays("output_units", arguments.output_units, 0)
        if not len(units) == len(set(units)) == n_outputs:
            raise NetwrightError(f"output_units must name {n_outputs} different units.")
    return fixed | _link_fields(arguments.delays, arguments.mask)


def _check_sizes(
    arguments: RecurrentArguments, hidden: tuple[int, ...], fixed: dict[str, Any]
) -> None:
    if arguments.kind != "state-space" and not hidden:
        raise NetwrightError(f"A network of kind {arguments.kind!r} needs hidden units.")
    if arguments.kind in ("full", "continuous") and len(hidden) > 1:
        raise NetwrightError(f"A network of kind {arguments.kind!r} has one layer of units.")
    if "mask" in fixed and hidden != fixed["hidden"]:
        raise NetwrightError(f"mask and delays must be matrices of {hidden[0]} by {hidden[0]}.")
    is_sized = "mask" in fixed or not is_auto(arguments.hidden)
    if "output_units" in fixed and not (is_sized and max(fixed["output_units"]) < hidden[0]):
        raise NetwrightError("output_units must be among the units that `hidden=` gives.")


def _link_fields(given_delays: Any, given_mask: Any) -> dict[str, Any]:
    """A fully recurrent design's delays, with a mask for each of them."""
    matrices = [np.asarray(part) for part in (given_delays, given_mask) if np.ndim(part) >= 2]
    shape = matrices[0].shape if matrices else (0, 0)
    is_square = all(part.shape == (shape[0], shape[0]) for part in matrices)
    if not is_square or (given_mask is not None and np.ndim(given_mask) != 2):
        raise NetwrightError("mask, and delays for each link, must be square and of one size.")
    mask = np.ones(shape, bool) if given_mask is None else np.asarray(given_mask, bool)
    per_link = np.ndim(given_delays) == 2
    used = np.asarray(given_delays)[mask] if per_link else given_delays
    lags = tuple(sorted(set(_read_delays("delays", 1 if used is None else used, 1))))
    if not matrices:
        return {"delays": lags}
    masks = [mask & (np.equal(given_delays, lag) if per_link else True) for lag in lags]
    frozen = tuple(tuple(map(tuple, each.tolist())) for each in masks)
    return {"delays": lags, "mask": frozen, "hidden": shape[:1]}
