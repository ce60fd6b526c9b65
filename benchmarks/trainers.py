"""Every trainer on real tables, by `netwright compare`: python benchmarks/trainers.py FOLDER

FOLDER holds the tables concrete, vehicle and kin8nm, each with its target in the last column.
"""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

from common import print_machine, print_table, use_one_core

import netwright as nw

SMALL = "--trainer all --seeds 9"
LARGE = "--trainer adam,momentum,rprop,lbfgs,scg --hidden 64,64 --activation silu --seeds 3"


def race(table: str, options: str) -> dict[str, Any]:
    (path,) = Path(sys.argv[1]).glob(f"{table}.*")
    target = nw.data.read_table(path).columns[-1]
    command = ["netwright", "compare", path, "--target", target, "--json", *options.split()]
    return json.loads(subprocess.check_output([sys.executable, "-m", *command]))


def cells(entrant: dict[str, Any], style: str) -> list[str]:
    error = format(entrant["held_out_error"], style)
    return [error, f"{entrant['epochs']:,.0f}", f"{1000 * entrant['seconds']:,.0f}"]


if __name__ == "__main__":
    use_one_core()
    print_machine()
    concrete, vehicle = race("concrete", SMALL), race("vehicle", SMALL)
    on_vehicle = {each["name"]: cells(each, ".1%") for each in vehicle["entrants"]}
    rows = [
        [f"`{each['name']}`", *cells(each, ".3f"), *on_vehicle[each["name"]]]
        for each in concrete["entrants"]
    ]
    linear = f"{concrete['linear_error']:.3f}", "", "", f"{vehicle['linear_error']:.1%}", "", ""
    print_table(
        ["Trainer", "Concrete error", "Epochs", "ms", "Vehicle error", "Epochs", "ms"],
        [*rows, ["A linear model", *linear]],
    )
    print_table(
        ["Trainer", "Error", "Epochs", "ms"],
        ([f"`{each['name']}`", *cells(each, ".3f")] for each in race("kin8nm", LARGE)["entrants"]),
    )
