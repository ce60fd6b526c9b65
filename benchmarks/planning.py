"""`design.plan` beside BoTorch: how soon each finds good settings, and how long a round takes.

python benchmarks/planning.py DATA/labs [STARTS]

Each campaign starts from 8 poor runs, and adds 4 runs in each of 6 rounds. BoTorch has its usual
recipe: a `SingleTaskGP` with default priors, and `qLogNoisyExpectedImprovement`.
"""

import sys
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from common import print_machine, print_table, use_one_core

use_one_core()

import numpy as np  # noqa: E402
import pandas as pd  # noqa: E402
import torch  # noqa: E402
from botorch import acquisition, fit, models, optim, test_functions  # noqa: E402
from gpytorch.mlls import ExactMarginalLogLikelihood  # noqa: E402

import netwright as nw  # noqa: E402

N_FIRST, N_ROUNDS, BATCH = 8, 6, 4
LOWER_IS_BETTER = ("colors_bob", "perovskites", "photo_pce10", "snar", "thin_film")
FUNCTIONS = {
    "Branin, 2 inputs": test_functions.Branin(negate=True),
    "Ackley, 4": test_functions.Ackley(4, negate=True, bounds=[(-5, 10)] * 4),
    "Levy, 5": test_functions.Levy(5, negate=True),
    "Hartmann, 6": test_functions.Hartmann(6, negate=True),
}
# Given the runs, their responses, any candidates and a seed: positions among those, or settings.
Planner = Callable[[pd.DataFrame, np.ndarray, pd.DataFrame | None, int], np.ndarray]


class Outcome(NamedTuple):
    regret: float  # The mean over the rounds.
    seconds: float  # For one round.


def ours(X: pd.DataFrame, y: np.ndarray, pool: pd.DataFrame | None, seed: int) -> np.ndarray:
    if pool is not None:
        return nw.design.plan(X, y, "y", candidates=pool, rng=seed)["candidate"].to_numpy()
    return nw.design.plan(X, y, "y", bounds=dict.fromkeys(X, (0, 1)), rng=seed)[list(X)].to_numpy()


def theirs(X: pd.DataFrame, y: np.ndarray, pool: pd.DataFrame | None, seed: int) -> np.ndarray:
    torch.manual_seed(seed)
    points = pd.get_dummies(pd.concat([X, pool])).to_numpy(float)
    if pool is not None:
        points = (points - points.min(axis=0)) / np.ptp(points, axis=0).clip(min=1e-12)
    runs, choices = torch.tensor(points).split([len(X), len(points) - len(X)])
    model = models.SingleTaskGP(runs, torch.tensor(y)[:, None])
    fit.fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
    gain = acquisition.qLogNoisyExpectedImprovement(model, runs)
    if pool is not None:
        chosen = optim.optimize_acqf_discrete(gain, BATCH, choices)[0]
        return torch.cdist(chosen, choices).argmin(dim=1).numpy()
    box = torch.tensor([[0.0], [1.0]], dtype=torch.float64).expand(2, X.shape[1])
    return optim.optimize_acqf(gain, box, BATCH, num_restarts=10, raw_samples=512)[0].numpy()


def on_table(planner: Planner, X: pd.DataFrame, y: np.ndarray, seed: int) -> Iterator[Outcome]:
    """Regret is the share of the table that is better than the best run."""
    shares = (y[:, None] < y).mean(axis=1)
    done = np.random.default_rng(seed).choice(np.flatnonzero(shares >= 0.2), N_FIRST, replace=False)
    for _ in range(N_ROUNDS):
        others, start = np.delete(np.arange(len(y)), done), time.process_time()
        done = np.append(done, others[planner(X.iloc[done], y[done], X.iloc[others], seed)])
        yield Outcome(shares[done].min(), time.process_time() - start)


def on_function(planner: Planner, name: str, seed: int) -> Iterator[Outcome]:
    """Regret is the gap to the optimum, as a share of that before the first round."""
    function = FUNCTIONS[name]
    low, high = function.bounds
    points = np.random.default_rng(seed).random((N_FIRST, function.dim))

    def gaps() -> np.ndarray:
        return function.optimal_value - function(low + torch.tensor(points) * (high - low)).numpy()

    first = gaps().min()
    for _ in range(N_ROUNDS):
        X, y, start = pd.DataFrame(points).add_prefix("x"), -gaps(), time.process_time()
        points = np.vstack([points, planner(X, y, None, seed)])
        yield Outcome(gaps().min() / first, time.process_time() - start)


def row(name: str, rounds: Callable[[Planner, int], Iterator[Outcome]], n_starts: int) -> list[str]:
    own, peer = (
        Outcome(*np.mean([each for seed in range(n_starts) for each in rounds(planner, seed)], 0))
        for planner in (ours, theirs)
    )
    return [name, *(f"{x:.3f}" for x in (own.regret, peer.regret, own.seconds, peer.seconds))]


def main() -> None:
    warnings.simplefilter("ignore")
    folder, n_starts = Path(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 8
    rows = []
    for path in sorted(folder.glob("*.csv")):
        X = pd.read_csv(path)
        y = X.pop(X.columns[-1]).to_numpy(float) * (-1 if path.stem in LOWER_IS_BETTER else 1)
        rows.append(row(path.stem, lambda p, seed, X=X, y=y: on_table(p, X, y, seed), n_starts))
    for name in FUNCTIONS:
        rows.append(row(name, lambda p, seed, f=name: on_function(p, f, seed), n_starts // 2))
    print_machine()
    print_table(["Campaign", "Regret", "BoTorch", "Seconds a round", "BoTorch"], rows)


if __name__ == "__main__":
    main()
