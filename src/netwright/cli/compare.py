"""`netwright compare`: a race between trainers, or between values of a setting."""

import re
import statistics
from collections import Counter
from typing import TYPE_CHECKING, Annotated, Any

import typer

import netwright as nw
from netwright.cli import groups, options, terminal
from netwright.core.errors import NetwrightError
from netwright.core.text import counted

if TYPE_CHECKING:
    from netwright.estimators.racing import Lap

_USUAL_TRAINERS = "backprop,momentum,quickprop,rprop,adam,scg,lbfgs,lm,bayesian-lm"
_SPELLINGS = {"members": "n_members", "initialisation": "init", "initialization": "init"}


def compare(
    data: options.Data,
    target: options.Target,
    trainer: Annotated[
        list[str] | None,
        typer.Option(
            "--trainer",
            "--trainers",
            metavar="NAME[:K=V,...]",
            help="The trainers to compare, such as lm,rprop, or all. By default nine common "
            "ones, or only backprop with --vary.",
        ),
    ] = None,
    vary: Annotated[
        list[str] | None,
        typer.Option(
            metavar="SETTING[=A,B]",
            help="Compare values of a setting, such as scaling, init, loss, order or hidden=4,8. "
            "Without a list, its usual values are tried.",
        ),
    ] = None,
    shared: Annotated[
        list[str] | None,
        typer.Option(
            "--set",
            metavar="SETTING=X[,...]",
            help="Settings that every entrant shares, such as goal=0.001,batch_size=none.",
        ),
    ] = None,
    test: Annotated[
        str | None,
        typer.Option(
            metavar="FILE", help="Score every entrant on this table instead of on held-out rows."
        ),
    ] = None,
    seeds: Annotated[
        int,
        typer.Option(
            metavar="N", min=1, help="How many times to fit each entrant, with different seeds."
        ),
    ] = 5,
    epochs: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, help="The maximum number of epochs, for all trainers."),
    ] = None,
    *,
    network: groups.Network,
    columns: groups.Columns,
    holding_out: groups.HoldingOut,
    seed: options.Seed = 0,
    scheduler: options.Scheduler = None,
    figure: options.Figure = None,
    as_json: options.AsJson = False,
    reading: groups.Reading,
) -> None:
    """Compare trainers, or values of a setting, from the same initial weights."""
    from netwright.cli.destinations import check_page
    from netwright.core.cluster import connected
    from netwright.core.models.report import outlier_note
    from netwright.trainers.names import split_list

    check_page(figure, [data, test] if test else [data])
    settings, rows = network | holding_out, columns.read(data, target, reading)
    classifies = rows.task == "classification"
    output_activation = network.get("output_activation")
    varied = dict(_varied(text, classifies, output_activation) for text in vary or ())
    items = split_list(",".join(shared or ()))
    common = dict(map(_shared, [*items, f"epochs={epochs}"] if epochs else items))
    if clash := {*settings, *common} & set(varied):
        raise NetwrightError(f"`{clash.pop()}=` is varied, so it cannot be fixed as well")
    tested = columns._replace(task=rows.task).read(test, target, reading) if test else None
    names = _trainers(",".join(trainer or ["backprop" if varied else _USUAL_TRAINERS]))
    has_one_layer = any(nw.trainers.from_text(name).is_single_layer for name in names)
    settings = {"hidden": () if has_one_layer else (12,), "n_jobs": 1, **settings}
    settings |= groups.column_arguments(rows)
    model = (nw.NetClassifier if classifies else nw.NetRegressor)(**settings)
    with (
        connected(scheduler),
        terminal.compile_notice(),
        terminal.progress_bar("Racing") as bar,
        rows.inputs.located(),
    ):
        results = nw.compare(
            model,
            rows.X,
            rows.y,
            names,
            varied | {name: [value] for name, value in common.items()},
            seeds=range(seed, seed + seeds),
            groups=rows.groups,
            X_test=tested.X if tested else None,
            y_test=tested.y if tested else None,
            on_progress=bar,
        )
    every_lap = [lap for laps in results.values() for lap in laps]
    notes = [*rows.inputs.notes, *(tested.inputs.notes if tested else ())]
    notes += [note for lap in every_lap for note in lap.notes]
    if outliers := sorted({row for lap in every_lap for row in lap.wild_rows}):
        notes.append(outlier_note(rows.inputs.rows.gather(outliers).to_list()))
    for note in dict.fromkeys(notes):
        terminal.note(note)
    suffix = "".join(f" {name}={value}" for name, value in common.items())
    results = {label.removesuffix(suffix): laps for label, laps in results.items()}
    has_finish = common.get("goal") is not None or common.get("until_correct")
    entrants = [_summary(label, laps) for label, laps in results.items()]
    entrants.sort(key=_by_epochs if has_finish else _by_error)
    facts = {
        "metric": "error rate" if classifies else "rmse/sd",
        "linear_error": _median([lap.linear_error for lap in every_lap]),
        "validation_methods": sorted({lap.validation_method or "" for lap in every_lap} - {""}),
        "entrants": entrants,
    }
    (terminal.show_json if as_json else _show)(facts)
    if figure:
        unit = "Share of wrong classes" if classifies else "RMSE / standard deviation"
        lead = "Within a seed, every entrant is scored on the same rows."
        title = f"A race to learn {', '.join(rows.targets.columns)}"
        charts = nw.views.race_curves(results), nw.views.race(results, unit)
        nw.views.Page(title, *charts, lead=lead).save(figure)


def _trainers(text: str) -> list[str]:
    """Split a list of trainers, in which commas also separate one trainer's settings."""
    from netwright.trainers.names import BY_NAME, split_list

    names: list[str] = []
    for item in split_list(text):
        if names and re.match(r"[^:]*=", item):
            names[-1] += f",{item}"
        elif item == "all":
            names += [name for name, kind in BY_NAME.items() if not kind.is_single_layer]
        else:
            names.append(item)
    return names


def _setting_name(text: str) -> str:
    name = text.strip().replace("-", "_")
    return _SPELLINGS.get(name, name)


def _shared(text: str) -> tuple[str, Any]:
    from netwright.trainers.names import read_value

    name, _, value = text.partition("=")
    if not value:
        raise NetwrightError(f"--set takes settings with values, such as goal=0.001, not {text!r}")
    return _setting_name(name), read_value(value.strip())


def _varied(text: str, classifies: bool, output: str | None) -> tuple[str, list[Any]]:
    from netwright.trainers.names import read_value, split_list

    name, _, listed = text.partition("=")
    name, usual = _setting_name(name), _usual_values(classifies, output)
    values = split_list(listed) or usual.get(name)
    if not values:
        raise NetwrightError(f"list the values to try, as in --vary {name or 'SETTING'}=A,B")
    if name == "hidden":  # Where 0 means no hidden layer.
        return name, [read_value(value) or () for value in values]
    return name, values if name in usual else list(map(read_value, values))


def _usual_values(classifies: bool, output: str | None) -> dict[str, list[str]]:
    from netwright.core.networks.activations import OFFERED
    from netwright.fitting.settings import SCALINGS
    from netwright.trainers.minibatch import SCHEDULES
    from netwright.trainers.sampling import ORDERS

    losses = ["squared", "cross-entropy" if classifies else "huber"]
    if (output or "").partition(":")[0] in ("logistic", "tanh"):
        losses = ["squared", "cross-entropy", "atanh"]
    return {
        "activation": [name for name in OFFERED if name != "linear"],
        "init": ["lecun", "glorot", "he", "nguyen-widrow", "uniform"],
        "loss": losses,
        "order": [order for order in ORDERS if classifies or order != "interleaved"],
        "scaling": list(SCALINGS),
        "schedule": list(SCHEDULES),
    }


def _median(values: list[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return statistics.median(known) if known else None


def _summary(label: str, laps: list["Lap"]) -> dict[str, Any]:
    runs = [{k: v for k, v in vars(lap).items() if k != "history"} for lap in laps]
    measures = ("held_out_error", "all_rows_error", "epochs", "seconds")
    return {
        "name": label,
        **{measure: _median([run[measure] for run in runs]) for measure in measures},
        "stop_reasons": dict(Counter(lap.stop_reason for lap in laps).most_common()),
        "runs": runs,
    }


def _by_error(entrant: dict[str, Any]) -> tuple[float, ...]:
    """Sort by error. Entrants that diverged come last, as their medians omit their worst runs."""
    errors = entrant["held_out_error"] or 0, entrant["all_rows_error"] or 0
    return entrant["stop_reasons"].get("diverged", 0), *errors


def _by_epochs(entrant: dict[str, Any]) -> tuple[float, ...]:
    """Sort a race to a goal, in which all entrants that finish have about the same error."""
    from netwright.trainers.stopping import ALL_CORRECT, GOAL_REACHED

    n_finished = sum(entrant["stop_reasons"].get(why, 0) for why in (GOAL_REACHED, ALL_CORRECT))
    return (-n_finished, entrant["epochs"]) if n_finished else (0, *_by_error(entrant))


def _show(facts: dict[str, Any]) -> None:
    from netwright.core.results import aligned

    counts_rows = facts["metric"] == "error rate"

    def error(value: float | None) -> str:
        return "-" if value is None else f"{value:.1%}" if counts_rows else f"{value:#.3g}"

    columns = {"Held out": "held_out_error", "All rows": "all_rows_error"}
    if all(entrant["held_out_error"] is None for entrant in facts["entrants"]):
        del columns["Held out"]
    (title, main), *others = columns.items()
    table = [["Entrant", title, "Range", *dict(others), "Epochs", "Seconds", "Stop reason"]]
    for entrant in facts["entrants"]:
        runs, reasons = entrant["runs"], entrant["stop_reasons"]
        errors = [run[main] for run in runs if run[main] is not None]
        table.append(
            [
                entrant["name"],
                error(entrant[main]),
                f"{error(min(errors))}-{error(max(errors))}" if len(errors) > 1 else "-",
                *(error(entrant[measure]) for _, measure in others),
                f"{entrant['epochs']:.0f}",
                f"{entrant['seconds']:.3f}",
                "; ".join(
                    f"{why} ({n})" if len(reasons) > 1 else why for why, n in reasons.items()
                ),
            ]
        )
    for line in aligned(table, left=(0, len(table[0]) - 1)):
        terminal.show(line)
    unit = "shares of wrong classes" if counts_rows else "RMSE over the target's standard deviation"
    terminal.show("")
    terminal.show(f"Errors are {unit}. Figures are medians over {counted(len(runs), 'seed')}.")
    for method in facts["validation_methods"]:
        terminal.show(f"Validation: {method}.")
    if facts["linear_error"] is not None:
        terminal.show(f"A linear model's held-out error is {error(facts['linear_error'])}.")
