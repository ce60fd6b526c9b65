"""The entry point of every dynamic fit, which chooses between a forecaster and a plant model."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from netwright.core.arrays import Doubles
from netwright.core.errors import DataError, DivergenceError, NetwrightError
from netwright.core.models.dynamic import DynamicModel
from netwright.core.options import require_between, require_number
from netwright.data.dated import on_even_times
from netwright.fitting.dynamic.arguments import (
    DynamicArguments,
    IdentificationSettings,
    NARXArguments,
    read_measurements,
    read_settings,
)
from netwright.fitting.dynamic.fit import fit_dynamic, fit_either, stored_arguments
from netwright.fitting.dynamic.measurements import Measurements
from netwright.fitting.options import is_auto

_MAX_SEASONS, _MAX_SEASON_LENGTH = 4, 20_000
_CLEARLY_BETTER = 0.9  # The share of the other's error that the less usual model must stay under.
_UNEXPLAINED = 0.95  # An R² under which a plant's residuals are searched for seasons.
_LINKED_HORIZON = 4
_PLANT_HORIZON = 100  # Steps ahead at which a forecaster is compared with a plant's model.

# The search among networks, given u, y and any arguments to change.
Search = Callable[..., DynamicModel]


def identify_as(
    arguments: DynamicArguments, u: Any, y: Any, sample_time: float | None = None
) -> DynamicModel:
    """Fit the kind of model that the arguments describe, to one recording or a list of them.

    For a plain series, `u` is None.
    """

    def search(u: Any, y: Any, **changes: Any) -> DynamicModel:
        return fit_dynamic(replace(arguments, **changes) if changes else arguments, u, y)

    return _identify(arguments, search, u, y, sample_time)


def identify_either(
    shared: Mapping[str, Any], u: Any, y: Any, sample_time: float | None = None
) -> DynamicModel:
    """As `identify_as`, for the best NARX or state-space model with arguments that both take."""

    def search(u: Any, y: Any, **changes: Any) -> DynamicModel:
        return fit_either({**shared, **changes}, u, y)

    return _identify(NARXArguments(**shared), search, u, y, sample_time)


def _read_seasons(given: Any) -> tuple[float, ...] | None:
    """The given seasonal periods, or None if they are to be found."""
    if is_auto(given):
        return None
    seasons = [] if given is None else [given] if isinstance(given, Real | str) else list(given)
    for season in seasons:
        require_between('Each of seasons, unless "auto" or None,', season, 2, _MAX_SEASON_LENGTH)
    if len(seasons) > _MAX_SEASONS:
        raise NetwrightError(f"seasons can name {_MAX_SEASONS} lengths, not {len(seasons)}.")
    return tuple(sorted(set(map(float, seasons))))


def _leaves_the_design_open(settings: IdentificationSettings) -> bool:
    """Whether the user has set nothing that only a network has, so that a forecaster may serve."""
    (space,), options = settings.spaces, settings.options
    if space.design.is_classical or options.trainer or options.open_loop:
        return False
    # These are fixed in every series, or for every recurrent net.
    unused = {"solver", "delays"}
    if not space.design.dead_times:
        unused |= {"given_input_lags", "dead_times", "n_taps"}
    return unused.issuperset(space.fixed)


def _identify(
    arguments: DynamicArguments, search: Search, u: Any, y: Any, sample_time: float | None
) -> DynamicModel:
    if sample_time is not None:
        require_number("sample_time", sample_time)
    seasons, timed = _read_seasons(arguments.seasons), on_even_times(u, y)
    u, y = timed.u, timed.y
    data = read_measurements(arguments, u, y)
    settings = read_settings(arguments, data)
    is_open = _leaves_the_design_open(settings)
    if seasons and not is_open:
        raise NetwrightError(
            "`seasons=` is for a forecaster, which chooses its own design. Leave out the kind, "
            "the lags and the other options of the network, or else the seasons."
        )
    if is_open and (seasons or not data.inputs.names):
        model = _series(arguments, data, settings, seasons, functools.partial(search, u, y))
    else:
        model = _bounded_if_series(search(u, y), data)
        if is_open and seasons is None:
            model = _seasonal_if_better(model, arguments, data, settings)
    step = timed.sample_time if sample_time is None else float(sample_time)
    return replace(model.annotated(timed.time_name, {}, timed.notes), sample_time=step)


def _bounded_if_series(model: DynamicModel, data: Measurements) -> DynamicModel:
    if data.inputs.names or model.classifies:
        return model
    from netwright.fitting.forecasting.bounds import bounded

    return replace(model, system=bounded(model.system, data.y))


def _is_clearly_better(model: DynamicModel, others: Doubles | None) -> bool:
    errors = model.report.validation_rmse
    if errors is None or others is None:
        return False
    return bool(np.prod(errors) < _CLEARLY_BETTER ** len(errors) * np.prod(others))


def _series(
    arguments: DynamicArguments,
    data: Measurements,
    settings: IdentificationSettings,
    seasons: tuple[float, ...] | None,
    search: Search,
) -> DynamicModel:
    """A forecaster, unless the series is nonlinear, or has outputs that drive one another."""
    from netwright.fitting.forecasting.fit import fit_forecaster, recordings_of
    from netwright.fitting.forecasting.nonlinearity import are_linked, nonlinear_reach

    model, horizon, backtest = fit_forecaster(arguments, data, settings, seasons)
    if seasons or backtest is None:
        return model
    longest = max((each.outputs for each in recordings_of(data)), key=len)
    if longest.shape[1] == 1:
        reach = nonlinear_reach(longest[:, 0], backtest, horizon)
    else:  # One output's lead on another shows in the first steps only.
        errors = (longest - model.predict(None, longest))[model.warmup :]
        reach = min(horizon, _LINKED_HORIZON) if are_linked(errors) else horizon
    if not reach:
        return model
    horizon = horizon if settings.options.horizon else reach
    try:
        networks = _bounded_if_series(search(horizon=horizon), data)
    except (DataError, DivergenceError):  # Too short for networks, or none was stable.
        return model
    if not _is_clearly_better(networks, backtest.rmse_within(horizon)):
        return model
    return replace(networks, arguments=stored_arguments(arguments))  # With the user's horizon.


def _seasonal_if_better(
    plant: DynamicModel,
    arguments: DynamicArguments,
    data: Measurements,
    settings: IdentificationSettings,
) -> DynamicModel:
    """A forecaster with inputs, if much of what the plant's model misses is a season."""
    score = plant.report.validation.score
    # Under feedback, a forecaster with inputs would learn the controller again.
    if score is None or score > _UNEXPLAINED or plant.report.under_feedback:
        return plant
    from netwright.fitting.forecasting.fit import fit_forecaster
    from netwright.fitting.forecasting.leftovers import has_seasons_left

    if not has_seasons_left(plant, data):
        return plant
    model = fit_forecaster(arguments, data, settings, None, least_horizon=_PLANT_HORIZON).model
    is_better = _is_clearly_better(model, plant.report.validation_rmse)
    return model if model.seasons and is_better else plant
