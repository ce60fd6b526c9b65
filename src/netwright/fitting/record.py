"""What a fit did, in a form that people can read."""

import itertools
from collections.abc import Sequence

import numpy as np

from netwright.fitting.candidates import Candidate
from netwright.fitting.members import Family, Trained
from netwright.kernels.columns import Doubles
from netwright.network.layers import Activation, CustomActivation, Dense, Periodic
from netwright.network.network import Network

HISTORY = ("member", "epoch", "loss", "validation_loss")


def history_of(members: Sequence[Trained], *, checks_only: bool = False) -> dict[str, Doubles]:
    """Columns with a row for each epoch of each member, or for each epoch that was checked."""
    rows, names = [], (*HISTORY, *max((each.record for each in members), key=len, default={}))
    for number, trained in enumerate(members):
        for epoch, (loss, *more) in enumerate(
            zip(trained.losses, *trained.record.values(), strict=True), 1
        ):
            if epoch in trained.checks:
                rows.append(
                    (number, epoch, loss, trained.checks[epoch].sum() / trained.n_held_out, *more)
                )
            elif not checks_only:
                rows.append((number, epoch, loss, np.nan, *more))
    return dict(
        zip(names, np.array(rows, np.float64).reshape(-1, len(names)).T.copy(), strict=True)
    )


def extend_history(
    history: dict[str, Doubles] | None, readings: Sequence[dict[str, float]]
) -> dict[str, Doubles]:
    """The history with one more epoch, given each member's loss and what its penalties read."""
    history = history or history_of([])
    epoch, blank = history["epoch"][-1:].sum() + 1, np.full(len(history["epoch"]), np.nan)
    rows = [{"member": number, "epoch": epoch, **each} for number, each in enumerate(readings)]
    return {
        name: np.append(history.get(name, blank), [row.get(name, np.nan) for row in rows])
        for name in {**history, **rows[0]}
    }


def describe_networks(family: Family, networks: Sequence[Network], epochs: Sequence[int]) -> str:
    if family.name == "linear":
        return "a linear model"
    if family.name == "sparse":
        return "a sparse linear model"
    network, layers = networks[0], networks[0].layers
    after_dense = [b for a, b in itertools.pairwise(layers) if isinstance(a, Dense)]
    kind = "linear"
    if after_dense and isinstance(after_dense[0], Activation | CustomActivation):
        kind = getattr(after_dense[0], "name", "custom")
    shape = "-".join(map(str, network.sizes))
    waves = " with periodic features" if any(isinstance(part, Periodic) for part in layers) else ""
    count = "1 network" if len(networks) == 1 else f"{len(networks)} networks"
    span = f"{min(epochs)}" if min(epochs) == max(epochs) else f"{min(epochs)} to {max(epochs)}"
    return f"{count} of {shape} {kind}{waves} ({family.trainer.label}, {span} epochs)"


def describe_blend(candidates: Sequence[Candidate], shares: Doubles) -> str:
    parts = [
        (share / shares.sum(), describe_networks(each.family, each.networks, each.epochs))
        for each, share in zip(candidates, shares, strict=True)
        if share
    ]
    if len(parts) <= 1:
        return parts[0][1] if parts else "a constant"
    return " + ".join(f"{share:.0%} {text}" for share, text in sorted(parts, reverse=True))
