"""A linear model's figures: its poles, and its response to each frequency."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from markupsafe import Markup
from numpy.typing import NDArray

from netwright.core.networks.system import Linearisation
from netwright.core.results import figure
from netwright.engine.linear_systems import frequency_response
from netwright.views import marks, page, theme
from netwright.views.chart import Chart

Poles = NDArray[Any]
_MAX_POLES, _N_FREQUENCIES = 8, 300
_SLOWEST = 1e-5  # Radians per sample.


def _pole_text(pole: complex) -> str:
    return f"{pole.real:.4g} ± {abs(pole.imag):.4g}i" if pole.imag else f"{pole.real:.4g}"


def pole_map(poles: Poles) -> Chart:
    circle = np.exp(np.linspace(0, 2j * np.pi, 120))
    return marks.plot(
        "Poles",
        "Real part",
        "Imaginary part",
        marks.line(circle.real, circle.imag, color=theme.MUTED, line_width=1),
        marks.points(
            poles.real,
            poles.imag,
            tips=[*map(_pole_text, poles)],
            marker="x",
            size=11,
            line_width=2,
        ),
        caption="Of the smallest linear model within 1%. Those inside the circle die away",
        match_aspect=True,
    )


def pole_table(poles: Poles, sample_time: float | None) -> Markup:
    """The slowest first, with a row for each conjugate pair."""
    rows, step = [], sample_time or 1.0
    for pole in sorted(poles[poles.imag >= 0], key=abs, reverse=True)[:_MAX_POLES]:
        rate = np.log(complex(pole) or 1e-300) / step
        lasting = "integrates" if abs(pole - 1) < 1e-6 else "grows"
        cells = [figure(-1 / rate.real) if abs(pole) < 1 - 1e-6 else lasting, "", ""]
        if rate.imag:
            cells[1:] = figure(2 * np.pi / rate.imag), f"{-rate.real / abs(rate):.2f}"
        rows.append([_pole_text(pole), *cells])
    unit = "the recording's unit of time" if sample_time else "samples"
    return page.table(
        f"Time scales, in {unit}", ["Pole", "Time constant", "Period", "Damping"], rows
    )


def bode_plots(
    linear: Linearisation, inputs: Sequence[str], outputs: Sequence[str], sample_time: float | None
) -> Iterator[list[Chart]]:
    """For each output, its gain and its phase, with a line for each input."""
    corners = np.abs(1 - np.linalg.eigvals(linear.A))
    lowest = corners[corners > _SLOWEST].min(initial=0.1) / 20
    angles = np.geomspace(lowest, np.pi, _N_FREQUENCIES)
    response, cycles = frequency_response(linear, angles), angles / (2 * np.pi * (sample_time or 1))
    label = "Cycles per unit of time" if sample_time else "Cycles per sample"
    for row, output in enumerate(outputs):
        own = response[:, row].T
        acting = {source: each for source, each in zip(inputs, own, strict=False) if each.all()}
        gains = (
            marks.line(cycles, 20 * np.log10(np.abs(each)), source)
            for source, each in acting.items()
        )
        phases = (
            marks.line(cycles, np.degrees(np.unwrap(np.angle(each))), source)
            for source, each in acting.items()
        )
        if acting:
            yield [
                marks.plot(f"Gain to {output}", label, "dB", *gains, log="x"),
                marks.plot(f"Phase of {output}", label, "Degrees", *phases, log="x"),
            ]
