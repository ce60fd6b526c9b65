"""An ARIMA model as a linear recurrent cell, whose Kalman filter finds its level and seasons."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from netwright.core.arrays import Doubles
from netwright.core.networks.cell import Builder, Link, lagged
from netwright.core.networks.filtered_cell import FilteredCell
from netwright.fitting.forecasting.arima import INPUT_LAGS, Arima

_UNKNOWN = 100.0  # The variance of a past value that was not seen, in scaled units.
_EXACT = 1e-4  # The measurements' noise, as a share of the model's. The filter needs some.


def _terms(signal: int, coefficients: Doubles) -> dict[Link, float]:
    return {Link(signal, lag): each for lag, each in enumerate(coefficients, 1) if each}


def _add_sums(builder: Builder, sums: list[dict[Link, float]], biases: list[float]) -> range:
    links = list(dict.fromkeys(link for terms in sums for link in terms))
    matrix = np.array([*([terms.get(link, 0.0) for terms in sums] for link in links), biases])
    return builder.add(links, matrix, learns=matrix != 0)


class _ArimaSignals(NamedTuple):
    oscillators: range
    process: int
    noise: int  # It is zero in a free run. Only the filter gives it values.
    output: int


def _add_model(builder: Builder, arima: Arima) -> _ArimaSignals:
    oscillators = builder.upcoming(len(arima.structure.frequencies))
    turns = [
        _terms(signal, np.array([2 * np.cos(2 * np.pi * each), -1.0] if each < 0.5 else [-1.0]))
        for signal, each in zip(oscillators, arima.structure.frequencies, strict=True)
    ]
    for turn in turns:  # A stage each, since one for all would be mostly zeros.
        builder.fix(list(turn), [[weight] for weight in turn.values()])
    process, noise = builder.upcoming(2)
    recursion = (
        {Link(process, 1): 0.0} | _terms(process, -arima.ar[1:]) | _terms(noise, arima.ma[1:])
    )
    _add_sums(builder, [recursion, {}], [arima.constant, 0.0])
    if not (oscillators or builder.inputs):
        return _ArimaSignals(oscillators, process, noise, output=process)
    terms = dict.fromkeys(lagged([process, *oscillators], 0), 1.0)
    terms |= zip(lagged(builder.inputs, *INPUT_LAGS), arima.effects.ravel(), strict=True)
    return _ArimaSignals(oscillators, process, noise, *_add_sums(builder, [terms], [0.0]))


def cell_of(arimas: Sequence[Arima]) -> FilteredCell:
    """With a model for each output."""
    builder = Builder(len(arimas[0].effects))
    models = [(arima, _add_model(builder, arima)) for arima in arimas]
    cell = builder.finish([own.output for _, own in models]).cell
    signals, delays = np.array(cell.state).T
    covariance, process_noise = np.eye(len(signals)), np.zeros((len(cell.tracked),) * 2)
    for arima, own in models:
        covariance[signals == own.process] *= _UNKNOWN
        covariance[signals == own.noise] *= arima.variance
        waves = arima.structure.frequencies, arima.structure.wave_sizes
        for signal, frequency, size in zip(own.oscillators, *waves, strict=True):
            places = np.flatnonzero(signals == signal)
            apart = np.subtract.outer(delays[places], delays[places])
            covariance[np.ix_(places, places)] = size * np.cos(2 * np.pi * frequency * apart)
        is_shocked = np.isin(cell.tracked, [own.process, own.noise, own.output])
        process_noise += arima.variance * np.outer(is_shocked, is_shocked)
    return FilteredCell(
        cell,
        rest=np.zeros(len(signals)),
        rest_covariance=covariance,
        process_noise=process_noise,
        measurement_noise=_EXACT * np.array([arima.variance for arima in arimas]),
        peaks=np.ones(cell.n_signals),
    )
