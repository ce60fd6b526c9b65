"""`netwright shrink`: from a saved model to one small network."""

import math
import time as timing
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

import netwright as nw
from netwright.cli import groups, options, terminal
from netwright.core.errors import NetwrightError


def shrink(
    model: options.Model,
    data: options.Data,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="MODEL", help="Where to save the small model.")
    ],
    max_weights: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            min=1,
            help="The maximum number of weights. By default 300, or 30 for a dynamic model.",
        ),
    ] = None,
    max_bytes: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            min=1,
            help="The maximum bytes of flash memory that the c-fixed export may use.",
        ),
    ] = None,
    target: Annotated[
        list[str] | None,
        options.columns_option(
            "--target",
            "-t",
            help="The target columns of DATA. By default, those that the model was fitted on.",
        ),
    ] = None,
    group: options.Group = None,
    validation_data: Annotated[
        str | None,
        typer.Option(
            metavar="FILE",
            help="Score on this table, which the model must not have been trained on.",
        ),
    ] = None,
    effort: Annotated[
        float, typer.Option(metavar="X", help="How long to train, as a multiple of the default.")
    ] = 1.0,
    time: options.Time = "auto",
    seed: options.Seed = 0,
    jobs: options.Jobs = None,
    figure: options.Figure = None,
    as_json: options.AsJson = False,
    *,
    reading: groups.Reading,
) -> None:
    """Distil a model into one small network, given the data that it was trained on."""
    started = timing.perf_counter()
    from netwright.analysis.evaluate.scores import shown
    from netwright.cli import saved, summary
    from netwright.cli.destinations import check_destination, check_page
    from netwright.cli.predictions import unseen_categories
    from netwright.core.models.container import MODEL
    from netwright.core.models.dynamic import DynamicModel
    from netwright.data.files import training
    from netwright.export import flash_bytes

    check_destination(output, [model, data, validation_data], MODEL)
    check_page(figure, [model, data, validation_data, output])
    opened = saved.open_model(model, reading)
    if isinstance(opened, DynamicModel):
        from netwright.cli.shrink_dynamic import shrink_and_show

        if target or group or figure:
            raise NetwrightError("--target, --group and --figure are not for a dynamic model")
        how = {"max_weights": max_weights, "max_bytes": max_bytes, "effort": effort, "rng": seed}
        opened = replace(opened, arguments=opened.arguments | {"n_jobs": jobs or -1})
        paths = (data, validation_data)
        shrink_and_show(opened, paths, output, how, options.time_column(time), reading, as_json)
        return
    teacher = saved.with_jobs(saved.as_table_model(opened, "shrink"), jobs)
    targets = target or teacher.target_names
    rows = training.read_training_data(
        data, targets, group=group or (), options=reading, like=teacher
    )
    saved.require_exposure(teacher, rows)
    notes = [*rows.inputs.notes, *unseen_categories(teacher, rows.inputs)]
    given: dict[str, Any] = {"groups": rows.groups, "max_bytes": max_bytes, "effort": effort}
    if validation_data is not None:
        reading = reading.for_another_file()
        held_out = training.read_training_data(
            validation_data, targets, options=reading, like=teacher
        )
        given |= {"X_val": held_out.X, "y_val": held_out.y}
        notes += [f"{held_out.inputs.source}: {note}" for note in held_out.inputs.notes]

    with (
        terminal.compile_notice(),
        terminal.progress_bar("Shrinking") as advance,
        rows.inputs.located(),
    ):
        small = nw.design.shrink(
            saved.estimator_of(teacher),
            rows.X,
            rows.y,
            max_weights,
            progress=advance,
            rng=seed,
            exposure=rows.exposure,
            **given,
        ).model_
        flash = flash_bytes(small.graph, small.classifies, small)  # It may compile a kernel.
    size_history = small.report.size_history
    assert size_history is not None
    before = float(size_history["validation_score"][0])
    outlier_rows = rows.inputs.rows.gather(small.report.outlier_rows).to_list()
    small = summary.in_file(small, outlier_rows, notes)
    small.save(output)
    facts = {
        "data": rows.inputs.source,
        "n_rows": rows.X.height,
        **summary.of(small),
        "wild_rows": outlier_rows,
        "model": str(output),
        "n_weights_before": teacher.n_weights,
        "validation_score_before": before if math.isfinite(before) else None,
        "flash_bytes": flash,
        "seconds": round(timing.perf_counter() - started, 2),
    }
    summary.show(small, facts, as_json=as_json)
    if not as_json:
        scored = ""
        if math.isfinite(before):
            scored = (
                f", which score {shown(small.report.validation.metric, before)} by the same test"
            )
        terminal.show(f"{'Before':8}{teacher.n_weights:,} weights{scored}")
        terminal.show(f"{'Export':8}about {flash:,} bytes of flash as c-fixed")
    if figure:
        charts = nw.views.sizes(small), nw.views.network(small, rows.X)
        title = f"From {teacher.n_weights:,} weights to {small.n_weights:,}"
        lead = f"Validation: {small.report.validation.method}."
        nw.views.Page(title, *charts, lead=lead).save(figure)
