"""`netwright explain`: which inputs and rows matter to a saved model."""

import functools
import itertools
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

import netwright as nw
from netwright.cli import groups, options, terminal
from netwright.core.errors import NetwrightError

if TYPE_CHECKING:
    from netwright.cli.output import TableWriter
    from netwright.core.models.table import TableModel
    from netwright.data.files.table import Table
    from netwright.data.files.training import TrainingData
    from netwright.estimators.tables import TableEstimator
    from netwright.explain import InputRanking, ResponseCurve, Waterfall
    from netwright.views import Page

_BLOCK_CELLS = 2**21


def explain(
    model: options.Model,
    data: options.Data,
    row: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            help="Explain the prediction for this row of the file, instead of ranking the "
            "inputs. Rows are numbered as in a spreadsheet.",
        ),
    ] = None,
    of: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The target or class whose prediction --row explains."),
    ] = None,
    contributions: Annotated[
        Path | None,
        typer.Option(
            metavar="OUT",
            help="Write each input's contribution (Shapley value) to every prediction to this "
            "table.",
        ),
    ] = None,
    background: Annotated[
        str | None,
        typer.Option(
            metavar="FILE",
            help="The background rows against which --row and --contributions measure. By "
            "default, the model's summary of its training data.",
        ),
    ] = None,
    effort: Annotated[
        float,
        typer.Option(
            metavar="X",
            help="How much work to spend on --row and --contributions, as a multiple of the "
            "default.",
        ),
    ] = 1.0,
    sensitivity: Annotated[
        bool,
        typer.Option(
            "--sensitivity",
            help="Rank the inputs by their mean absolute derivative instead of by their "
            "contribution.",
        ),
    ] = False,
    curve: Annotated[
        list[str] | None, options.columns_option(help="Add the response curves of these inputs.")
    ] = None,
    curves: Annotated[
        bool, typer.Option("--curves", help="Add the response curves of all inputs.")
    ] = False,
    dependence: Annotated[
        bool,
        typer.Option(
            "--dependence", help="Find redundant inputs, which can be predicted from the others."
        ),
    ] = False,
    patterns: Annotated[
        Literal["sensitivity", "hidden", "boundary"] | None,
        typer.Option(
            help="List the most significant rows: those with the steepest output (sensitivity), "
            "the most unusual hidden activity (hidden), or nearest to a class boundary "
            "(boundary)."
        ),
    ] = None,
    share: Annotated[
        float, typer.Option(metavar="X", help="The fraction of the rows that count as significant.")
    ] = 0.3,
    derivatives: Annotated[
        Path | None,
        typer.Option(
            metavar="OUT",
            help="Write the derivative of each output by each input, for every row, to this table.",
        ),
    ] = None,
    select: Annotated[
        Path | None,
        typer.Option(
            metavar="NEW_MODEL",
            help="Refit without weak and redundant inputs, and save the model here.",
        ),
    ] = None,
    retrain: Annotated[
        Path | None,
        typer.Option(
            metavar="NEW_MODEL", help="Refit on only the significant rows, and save the model here."
        ),
    ] = None,
    group: options.Group = None,
    seed: options.Seed = 0,
    jobs: options.Jobs = None,
    figure: options.Figure = None,
    as_json: options.AsJson = False,
    *,
    reading: groups.Reading,
) -> None:
    """Rank a model's inputs on a table, or give the reasons for its predictions."""
    from netwright.cli import saved, summary
    from netwright.cli.output import table_writer
    from netwright.cli.predictions import unseen_categories
    from netwright.data.files.training import group_noun
    from netwright.data.windows import Window

    if select and retrain:
        raise NetwrightError("give --select or --retrain, and then the other on the new model")
    if group and not (select or retrain):
        raise NetwrightError("--group goes with --select or --retrain")
    wants_reasons = row is not None or contributions is not None
    if not wants_reasons and (background or effort != 1):
        raise NetwrightError("--background and --effort go with --row or --contributions")
    if of is not None and row is None:
        raise NetwrightError("--of goes with --row")
    if sensitivity and row is not None:
        raise NetwrightError("--row takes the place of the ranking: leave out --sensitivity")
    sources: list[Path | str | None] = [model, data, background]
    destination = select or retrain
    tables = {"derivatives": derivatives, "contributions": contributions}
    _check_outputs(sources, tables, destination, figure)
    fitted = saved.with_jobs(saved.open_table_model(model, reading, "explain"), jobs)
    rows = saved.read_rows(fitted, data, reading, group or ()) if destination else None
    inputs = rows.inputs if rows else saved.read_inputs(fitted, data, reading)
    untold_notes = () if rows else inputs.notes
    for note in (*untold_notes, *unseen_categories(fitted, inputs)):
        terminal.note(note)

    X, by, tools, parts = inputs.frame, patterns or "sensitivity", nw.explain, dict[str, Any]()
    if wants_reasons:
        from netwright.cli.contributions import Reasons

        with terminal.compile_notice():
            reasons = Reasons(fitted, inputs, background, reading, effort)
    with terminal.compile_notice(), inputs.located():
        main: InputRanking | Waterfall
        if row is not None:
            main = reasons.waterfall(row, of)
        else:
            main = (tools.sensitivity if sensitivity else tools.importance)(fitted, X)
        responses = {}
        if curve or curves:
            responses = tools.response_curves(fitted, X, None if curves else curve)
        if dependence:
            used = fitted.schema.columns
            parts["dependence"] = tools.dependence(
                X.select(column.name for column in used),
                categorical=[column.name for column in used if column.n_codes],
                rng=seed,
                n_jobs=jobs or -1,
            )
        if patterns:
            found = tools.significant_patterns(fitted, X, by=by, share=share)
            parts["patterns"] = replace(found, rows=inputs.rows.gather(found.rows).to_numpy())
        if derivatives:
            with table_writer(derivatives, sources) as write:
                _write_derivatives(fitted, inputs, write)
        if contributions:
            with table_writer(contributions, sources) as write:
                reasons.write_all(write)
        if figure:
            _page(fitted, X, main, list(responses.values()), row).save(figure)
        new = None
        if rows and destination:
            refit = functools.partial(tools.train_on_significant, by=by, share=share)
            if select:
                is_log = Window.of(fitted.schema) is not None
                noun = group_noun(has_recordings=bool(group)) if is_log else "groups"
                refit = functools.partial(nw.design.select_inputs, group_noun=noun)
            new = _refitted(fitted, rows, refit, seed, jobs)
            new.save(destination)

    if as_json:
        extras = {name: part.to_json() for name, part in parts.items()}
        if responses:
            extras["curves"] = {name: each.to_json() for name, each in responses.items()}
        if new:
            extras["new_model"] = summary.of(new)
        terminal.show_json(main.to_json() | extras)
        return
    for number, part in enumerate([main, *responses.values(), *parts.values()]):
        if number:
            terminal.show("")
        for line in part.lines():
            terminal.show(line)
    if new:
        terminal.show("")
        summary.show(new, summary.of(new), as_json=False)


def _check_outputs(
    sources: list[Path | str | None],
    tables: dict[str, Path | None],
    new_model: Path | None,
    figure: Path | None,
) -> None:
    """Refuse, before any work, outputs that clash with each other or with an input."""
    from netwright.cli.destinations import check_destination, check_page, check_table
    from netwright.core.models.container import MODEL

    if new_model:
        check_destination(new_model, sources, MODEL)
    written = tables | {"new model": new_model}
    for (first, path), (second, other) in itertools.combinations(written.items(), 2):
        if path and other and path.resolve() == other.resolve():
            raise NetwrightError(f"give the {first} and the {second} different names")
    for name, path in tables.items():
        if path == Path("-"):
            raise NetwrightError(f"--{name} needs a file, since the ranking takes standard output")
        if path:
            check_table(path, sources)
    check_page(figure, [*sources, *written.values()])


def _refitted(
    model: "TableModel",
    rows: "TrainingData",
    refit: Callable[..., "TableEstimator"],
    seed: int,
    jobs: int | None,
) -> "TableModel":
    """Call `refit` on an estimator with the model's arguments, and return the model to save."""
    from netwright.cli import saved, summary
    from netwright.data.windows import Window

    estimator, X = saved.for_refit(model, rows, seed, jobs)
    new = refit(estimator, X, rows.y, groups=rows.groups, exposure=rows.exposure).model_
    if window := Window.of(model.schema):
        new = replace(new, schema=window.schema)  # It has any units of measure.
    return summary.in_file(new, rows.inputs.rows.gather(new.report.outlier_rows).to_list())


def _page(
    model: "TableModel",
    X: Any,
    main: "InputRanking | Waterfall",
    curves: "list[ResponseCurve]",
    row: int | None,
) -> "Page":
    from netwright.explain import InputRanking
    from netwright.views import Page, explanations

    if isinstance(main, InputRanking):
        lines = explanations.response_rows(model, X, main, curves)
        return Page("The inputs that matter", explanations.importance(main, model), *lines)
    more = [explanations.responses(curves)] if curves else []
    return Page(f"The reasons for row {row}", explanations.waterfall(main), *more)


def _write_derivatives(model: "TableModel", inputs: "Table", write: "TableWriter") -> None:
    """A column for each output by each input that is a number or a date."""
    import polars as pl

    from netwright.analysis.explain.sensitivity import output_names
    from netwright.cli.output import rounded

    names, outputs = model.schema.names, output_names(model)
    numbers = {column.name for column in model.schema.columns if not column.n_codes}
    places = [at for at, name in enumerate(names) if name in numbers]
    header = [f"d({y})/d({names[at]})" for y in outputs for at in places]
    if not header:
        raise NetwrightError("every input of this model is a category, which has no derivative")
    step, positions = _BLOCK_CELLS // (len(names) * len(outputs)) + 1, inputs.positions
    for start in range(0, len(positions), step):
        slopes = nw.explain.derivatives(model, inputs.frame.slice(start, step))[:, :, places]
        rows = pl.DataFrame(rounded(slopes.reshape(len(slopes), -1)), header, orient="row")
        write(rows, positions.slice(start, step))
