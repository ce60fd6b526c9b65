"""`netwright evaluate`: a saved model on new rows, or a recipe by cross-validation."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

import netwright as nw
from netwright.cli import groups, options, terminal
from netwright.core.errors import NetwrightError
from netwright.core.text import listed

if TYPE_CHECKING:
    from netwright.core.models.table import TableModel
    from netwright.data import FileOptions
    from netwright.data.files.training import TrainingData
    from netwright.estimators.tables import TableEstimator
    from netwright.evaluate import Evaluation, LearningCurve

Scheme = Literal["k-fold", "rotating", "leave-one-out", "leave-some-out", "time"]


def evaluate(
    files: Annotated[
        list[str],
        typer.Argument(
            metavar="[MODEL] DATA",
            help="A saved model and a table to score it on, or only a table, to cross-validate a "
            "new model.",
        ),
    ],
    target: Annotated[
        list[str] | None,
        options.columns_option(
            "--target",
            "-t",
            help="The column or columns to predict. This is needed if no MODEL is given.",
        ),
    ] = None,
    cv: Annotated[
        Scheme | None,
        typer.Option(
            help="The cross-validation scheme. rotating validates each fit on the fold before "
            "its test fold, and time trains only on earlier rows."
        ),
    ] = None,
    folds: Annotated[
        int | None,
        typer.Option(
            metavar="N", help="The number of folds. By default 10, or 5 when splitting by time."
        ),
    ] = None,
    leave_out: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            help="The number of rows, or of groups, in each test fold of leave-some-out.",
        ),
    ] = None,
    time: Annotated[
        str | None,
        typer.Option(
            metavar="COL",
            help="The time column. Each fold then trains only on rows earlier than its test rows.",
        ),
    ] = None,
    curve: Annotated[bool, typer.Option("--curve", help="Add a learning curve.")] = False,
    rivals: Annotated[
        bool,
        typer.Option(
            "--rivals",
            help="Also cross-validate simpler models. If one does better, the model overfits.",
        ),
    ] = False,
    train: options.TrainingTable = None,
    cost_matrix: options.CostMatrix = None,
    least_cost: Annotated[
        bool,
        typer.Option(
            "--least-cost",
            help="Predict the class with the lowest expected cost. Otherwise --cost-matrix only "
            "affects the score.",
        ),
    ] = False,
    positive: Annotated[
        str | None,
        typer.Option(metavar="LABEL", help="The positive class, for precision and recall."),
    ] = None,
    beta: Annotated[
        float,
        typer.Option(
            metavar="X",
            help="The β of the F-measure. A value above 1 gives recall more weight than precision.",
        ),
    ] = 1.0,
    thresholds: Annotated[
        Path | None,
        typer.Option(
            metavar="OUT",
            help="Write the points of the ROC and precision-recall curves to this table.",
        ),
    ] = None,
    *,
    columns: groups.Columns,
    exposure: options.Exposure = None,
    network: groups.Network,
    training: groups.Training,
    holding_out: groups.HoldingOut,
    seed: options.Seed = 0,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    as_json: options.AsJson = False,
    reading: groups.Reading,
) -> None:
    """Score a saved model on new rows, or cross-validate a model's settings.

    If MODEL is given with a cross-validation or training option, new models with MODEL's settings
    are cross-validated on DATA.
    """
    from netwright.cli import saved
    from netwright.core.cluster import connected

    if len(files) > 2 or (len(files) == 1 and not target):
        raise typer.BadParameter("give MODEL DATA, or DATA --target COL.")
    data = files[-1]
    if thresholds == Path("-"):
        raise NetwrightError("--thresholds needs a file, since the scores take standard output")
    if thresholds:
        from netwright.cli.destinations import check_table

        check_table(thresholds, [*files, train, cost_matrix])
    scoring = options.arguments(cost_matrix=cost_matrix)
    scoring |= {"positive": positive, "beta": beta}
    if least_cost and cost_matrix is None:
        raise NetwrightError("--least-cost needs --cost-matrix")
    recipe, group = network | training | holding_out, columns.group
    splitting: dict[str, Any] = {"cv": cv, "folds": folds, "leave_out": leave_out, "time": time}
    names_folds = any(value is not None for value in splitting.values())
    by_folds = len(files) == 1 or names_folds or bool(group or curve or rivals or recipe)
    if scheduler is not None and not by_folds:
        raise NetwrightError("--scheduler is for cross-validation, not for scoring a saved model")
    if by_folds and train is not None:
        raise NetwrightError("--train is for scoring a saved model, not for cross-validation")
    if len(files) == 2 and exposure is not None:
        raise NetwrightError("a model keeps its columns: leave out --exposure")

    if len(files) == 1:
        columns = columns.for_options(recipe.get("loss"), exposure)
        model, rows = _new_recipe(data, target or [], columns, time, reading, exposure)
        X = rows.X
        _check_thresholds(thresholds, classifies=rows.task == "classification")
        model.set_params(random_state=seed, n_jobs=jobs or -1)
    else:
        fitted = _saved(files[0], reading, target, columns)
        _check_thresholds(thresholds, classifies=fitted.classifies)
        rows = saved.read_rows(fitted, data, reading, group, time)
        if least_cost:
            fitted = saved.with_costs(fitted, scoring["cost_matrix"])
        if not by_folds:
            result = _score(fitted, rows, train, reading, scoring)
            _write_curves(result, thresholds)
            _show(result, None, rows, as_json)
            return
        model, X = saved.for_refit(fitted, rows, seed, jobs)
    if least_cost:
        recipe["cost_matrix"] = scoring["cost_matrix"]
    if unknown := [name for name in recipe if name not in model.get_params()]:
        raise NetwrightError(f"`{unknown[0]}=` does not apply to a {type(model).__name__}")
    model.set_params(**recipe)

    splitting |= {"groups": rows.groups, "exposure": rows.exposure, "rng": seed}
    if time is not None:
        splitting["time"] = rows.X[rows.inputs.select([time])[0]]
    learning = None
    with connected(scheduler), terminal.compile_notice(), rows.inputs.located():
        with terminal.progress_bar("Cross-validating") as bar:
            result = nw.evaluate.cross_validate(
                model, X, rows.y, rivals=rivals, on_progress=bar, **splitting, **scoring
            )
        if curve:
            with terminal.progress_bar("Learning curve") as bar:
                learning = nw.evaluate.learning_curve(
                    model, X, rows.y, on_progress=bar, **splitting
                )
    _write_curves(result, thresholds)
    _show(result, learning, rows, as_json)


def _check_thresholds(path: Path | None, *, classifies: bool) -> None:
    if path and not classifies:
        raise NetwrightError("--thresholds is for classes, and this target is a quantity")


def _write_curves(result: "Evaluation", path: Path | None) -> None:
    """A line for each class at each of its distinct probabilities."""
    if path is None:
        return
    import polars as pl

    from netwright.cli.output import table_writer

    if not result.curves:
        raise NetwrightError("--thresholds needs rows of at least two classes")
    with table_writer(path) as write:
        for label, curve in result.curves.items():
            columns = {
                "threshold": curve.thresholds,
                "false_alarms": curve.false_alarms,
                "misses": curve.hits[-1] - curve.hits,
                "false_alarm_rate": curve.false_alarm_rate,
                "precision": curve.precision,
                "recall": curve.recall,
            }
            write(pl.DataFrame(columns)[1:].insert_column(0, pl.lit(str(label)).alias("class")))


def _score(
    model: "TableModel",
    rows: "TrainingData",
    train: str | None,
    reading: "FileOptions",
    scoring: dict[str, Any],
) -> "Evaluation":
    from netwright.cli import saved
    from netwright.cli.predictions import unseen_categories

    for note in unseen_categories(model, rows.inputs):
        terminal.note(note)
    if train is not None:
        known = saved.read_rows(model, train, reading.for_another_file())
        scoring = scoring | {"X_train": known.X, "y_train": known.y}
    with terminal.compile_notice(), rows.inputs.located():
        return nw.evaluate.score(model, rows.X, rows.y, exposure=rows.exposure, **scoring)


def _new_recipe(
    data: str,
    target: list[str],
    columns: groups.ColumnRoles,
    time: str | None,
    reading: "FileOptions",
    exposure: str | None,
) -> tuple["TableEstimator", "TrainingData"]:
    from netwright.data.parsing import names

    # An ignored time column must still be read, so the model ignores it instead of the reader.
    ignored = names.typed(columns.ignore)
    place = None if time is None else names.find(time, ignored)
    if place is not None:
        columns = columns._replace(ignore=ignored[:place] + ignored[place + 1 :])
    rows = columns.read(data, target, reading, exposure)
    for note in rows.inputs.notes:
        terminal.note(note)
    kind = nw.NetClassifier if rows.task == "classification" else nw.NetRegressor
    ignore = () if place is None else [ignored[place]]
    return kind(ignore=ignore, **groups.column_arguments(rows)), rows


def _saved(
    path: str, reading: "FileOptions", target: list[str] | None, columns: groups.ColumnRoles
) -> "TableModel":
    from netwright.cli import saved
    from netwright.data.parsing import names

    model = saved.open_table_model(path, reading, "evaluate")
    given = names.typed(target)
    if any(names.find(name, model.target_names) is None for name in given):
        raise NetwrightError(f"{path} predicts {listed(model.target_names)}: leave out --target")
    if columns.task or columns.ignore or columns.categorical:
        raise NetwrightError("a model keeps its columns: leave out --task, --ignore, --categorical")
    return model


def _show(
    result: "Evaluation", learning: "LearningCurve | None", rows: "TrainingData", as_json: bool
) -> None:
    result = replace(result, wild_rows=rows.inputs.rows.gather(result.wild_rows).to_list())
    notes = [terminal.with_flags(note) for note in result.notes]
    result = replace(result, verdict=terminal.with_flags(result.verdict), notes=notes)
    if as_json:
        terminal.show_json(
            result.to_json() | {"learning_curve": learning.to_json() if learning else None}
        )
        return
    for line in (*result.lines(), *(("", *learning.lines()) if learning else ())):
        terminal.show(line)
