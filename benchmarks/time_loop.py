"""The time loop beside SysIdentPy and PyTorch, on one core: python benchmarks/time_loop.py"""

import tracemalloc
from collections.abc import Iterator
from functools import partial

import numpy as np
from common import best_in_turn, best_seconds, print_machine, print_table, use_one_core
from made_up_plants import Array, duffing, heat_exchanger

import netwright as nw


def simulation(plant: str, u: Array, y: Array) -> Iterator[list[str]]:
    from sysidentpy.basis_function import Polynomial
    from sysidentpy.model_structure_selection import FROLS

    peer = FROLS(ylag=2, xlag=8, basis_function=Polynomial(degree=2))
    peer.fit(X=u[:2000, None], y=y[:2000, None])
    models = {
        "NARX of 8 units": nw.NARX((8,), 2, 8, validation=None, random_state=0),
        "default NARX": nw.NARX(random_state=0),
        "default state space": nw.RecurrentNet(random_state=0),
    }
    theirs = partial(peer.predict, X=u[:, None], y=y[:8, None])
    for name, model in models.items():
        state = model.fit(u[:1000], y[:1000]).initial_state(u[:50], y[:50])
        times = best_in_turn([partial(model.simulate, u, y[:10]), theirs], 2)
        ours, other = (1e9 * each / len(u) for each in times)
        step = 1e6 * best_seconds(partial(model.step, state, 0.5, 1.0), 200)
        cells = f"{ours:.0f}", f"{other:,.0f} ({other / ours:.0f}x)", f"{step:.0f}"
        yield [f"{plant}, {name}", str(model.n_weights_), *cells]


def torch_epochs(u: Array, y: Array, units: int, horizon: int, batch: int, epochs: int) -> None:
    import torch

    torch.set_num_threads(1)
    inputs, targets = (
        torch.tensor(each, dtype=torch.float32).view(-1, horizon, 1) for each in (u, y)
    )
    cell, read_out = torch.nn.RNN(1, units, batch_first=True), torch.nn.Linear(units, 1)
    rule = torch.optim.Adam([*cell.parameters(), *read_out.parameters()], fused=True)
    for _ in range(epochs):
        for rows in torch.randperm(len(inputs)).split(batch):
            rule.zero_grad()
            torch.nn.functional.mse_loss(read_out(cell(inputs[rows])[0]), targets[rows]).backward()
            rule.step()


def our_epochs(u: Array, y: Array, units: int, horizon: int, batch: int, epochs: int) -> None:
    trainer = nw.trainers.Adam(epochs=epochs, batch_size=batch)
    nw.RecurrentNet("elman", (units,), horizon=horizon, trainer=trainer, validation=None).fit(u, y)


def training(u: Array, y: Array) -> None:
    """An epoch's time is the difference between a long fit and a short one."""
    rows = []
    for shape, n in ((16, 32, 1), 2), ((16, 32, 32), 20), ((16, 128, 16), 20), ((64, 32, 32), 10):
        sides = our_epochs, torch_epochs
        works = [partial(side, u, y, *shape, epochs) for side in sides for epochs in (1, n + 1)]
        short, long, peer_short, peer_long = 1e3 * np.array(best_in_turn(works, 1))
        ours, theirs = (long - short) / n, (peer_long - peer_short) / n
        cells = f"{ours:.1f}", f"{theirs:.0f} ({theirs / ours:.1f}x)", f"{short - ours:.0f}"
        rows.append([", ".join(map(str, shape)), *cells])
    print_table(["Units, steps, batch", "ms an epoch", "PyTorch ms", "Our ms once a fit"], rows)


def growth(rng: np.random.Generator) -> None:
    rows = []
    for count in 10_000, 100_000, 1_000_000:
        u, y = heat_exchanger(count, rng)
        y += rng.normal(0, 0.01, count)
        model = nw.NARX(
            (8,), 2, 8, trainer="lm:epochs=5,tolerance=0", validation=None, random_state=0
        )
        seconds = best_seconds(lambda m=model, u=u, y=y: m.fit(u, y), 1)
        tracemalloc.start()
        model.fit(u, y)
        rows.append(
            [f"{count:,}", f"{seconds:.2f}", f"{tracemalloc.get_traced_memory()[1] / 1e6:.0f}"]
        )
        tracemalloc.stop()
    print_table(["Samples", "Seconds to fit", "Peak MB"], rows)


if __name__ == "__main__":
    use_one_core()
    print_machine()
    generator = np.random.default_rng(0)
    recordings = {plant.__name__: plant(2**15, generator) for plant in (duffing, heat_exchanger)}
    for _, outputs in recordings.values():
        outputs += generator.normal(0, 0.01, 2**15)
    header = ["Plant, model", "Weights", "`simulate`, ns a step", "SysIdentPy ns", "`step`, µs"]
    print_table(
        header, (row for name, each in recordings.items() for row in simulation(name, *each))
    )
    training(*recordings["duffing"])
    growth(generator)
