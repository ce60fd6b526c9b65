"""`netwright tour`: the shortest order in which to visit places, or to run jobs."""

from contextlib import nullcontext
from itertools import accumulate, pairwise
from typing import Annotated, Literal

import typer

import netwright as nw
from netwright.cli import groups, options, terminal
from netwright.core.errors import NetwrightError


def tour(
    data: Annotated[
        str,
        typer.Argument(
            metavar="DATA", help="A table of coordinates or of distances, or a TSPLIB file."
        ),
    ],
    output: options.TableOutput = None,
    start: Annotated[
        str | None, typer.Option(metavar="PLACE", help="The place at which the tour starts.")
    ] = None,
    is_open: Annotated[bool, typer.Option("--open", help="Do not return to the start.")] = False,
    coordinates: Annotated[
        list[str] | None, options.columns_option(help="The columns that hold coordinates.")
    ] = None,
    label: Annotated[
        str | None, typer.Option(metavar="COL", help="The column that names the places.")
    ] = None,
    method: Annotated[
        Literal["max-min", "acs", "ant-system"],
        typer.Option(
            help="The ant colony algorithm: MAX-MIN Ant System, Ant Colony System or the "
            "original Ant System."
        ),
    ] = "max-min",
    seconds: Annotated[
        float | None,
        typer.Option(
            metavar="N",
            help="Search for this many seconds, instead of until the tour stops improving.",
        ),
    ] = None,
    seed: options.Seed = 0,
    figure: options.Figure = None,
    as_json: options.AsJson = False,
    *,
    reading: groups.Reading,
) -> None:
    """Find a short tour of places, or a cheap order of changeovers."""
    import polars as pl

    from netwright.cli.destinations import check_page
    from netwright.cli.output import table_writer
    from netwright.core.options import require_number
    from netwright.data.places import read_places
    from netwright.optimize import ant_tour

    check_page(figure, [data, output])
    if seconds is not None:
        require_number("--seconds", seconds)
    with nullcontext() if as_json and not output else table_writer(output, [data]) as write:
        places = read_places(data, coordinates=coordinates or (), label=label, options=reading)
        for note in places.notes:
            terminal.note(note)
        with terminal.compile_notice():
            result = ant_tour(
                places.distances,
                method,
                closed=not is_open,
                start=None if start is None else places.position(start),
                rng=seed,
                max_seconds=seconds,
            )
        if not result.success:
            raise NetwrightError(
                "every order that was found takes a step that is not allowed. Fill in more of "
                "the table's empty cells."
            )
        stops = [*result.x] if is_open else [*result.x, result.x[0]]
        labels = [places.labels[stop] for stop in stops]
        legs = [float(places.distances[step]) for step in pairwise(stops)]
        if write:
            columns = {
                "stop": range(1, len(stops) + 1),
                "place": labels,
                "leg": [f"{leg:.10g}" for leg in (0, *legs)],
                "total": [f"{total:.10g}" for total in accumulate(legs, initial=0.0)],
            }
            write(pl.DataFrame(columns))
    terminal.tell(f"{len(result.x):,} places, length {result.fun:.10g}. {result.message}")
    if as_json:
        terminal.show_json({"length": result.fun, "places": labels, "legs": legs})
    if figure:
        charts = [nw.views.legs(legs, labels)]
        if places.coordinates is not None:
            charts.insert(0, nw.views.route(places.coordinates, stops, places.labels, places.axes))
        title = f"A tour of {len(result.x):,} places, of length {result.fun:,.7g}"
        nw.views.Page(title, *charts).save(figure)
