"""Training every family on every split, and making one committee of the results."""

import copy
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from netwright.base.cluster import active_client, run_anywhere
from netwright.base.errors import DivergenceError
from netwright.base.events import Callback, Meter
from netwright.base.parallel import run_all
from netwright.fitting.blending import Ballot
from netwright.fitting.candidates import Attempts, Candidate, settle
from netwright.fitting.folds import Plan, Split
from netwright.fitting.members import Family, Reporter, Trained, train
from netwright.kernels.columns import Doubles
from netwright.network.layers import Dense
from netwright.network.network import Network
from netwright.objectives.rows import Table
from netwright.trainers.minibatch import MiniBatchTrainer

Job = tuple[Family, Split]
TrainJobs = Callable[[list[Job]], list[Trained | None]]
_THREAD_WORK = 1e9  # Multiply-adds below which starting threads costs more than it saves.
_ROW_WORK = 1500  # What a row costs beside its multiply-adds, which is most in a tiny network.
_SLICE_WORK = 5e6  # Between shorter slices, threads lose more in trading the GIL than they gain.


def _gains_from_threads(jobs: Sequence[Job], works: Sequence[float]) -> bool:
    work, n_slices = sum(works), 0
    for family, split in jobs:
        work += _ROW_WORK * len(split.train) * family.trainer.epochs
        stops_early = split.halves and not family.checkpoints
        n_slices += family.trainer.epochs if stops_early else 1
    return work > max(_THREAD_WORK, _SLICE_WORK * n_slices)


def _attempt(family: Family, *arguments: Any) -> Trained | None:
    try:
        return train(family, *arguments)
    except DivergenceError:
        if not family.optional:
            raise
        return None


def _attempt_afar(
    job: Job, start: Network, table: Table, rng: np.random.Generator
) -> Trained | None:
    return _attempt(job[0], start, table, job[1], copy.deepcopy(rng), None)  # It may be run again.


def train_all(
    jobs: Sequence[Job],
    table: Table,
    rng: np.random.Generator,
    n_jobs: int | None,
    callbacks: Sequence[Callback] = (),
    *,
    stays_here: bool = False,
) -> list[Trained | None]:
    """Each job's member. One that diverges is None if its family can be spared.

    The jobs go to the active cluster, unless they are to stay here or callbacks follow them.
    """
    starts = [
        family.start(child) for (family, _), child in zip(jobs, rng.spawn(len(jobs)), strict=True)
    ]
    works = [
        family.trainer.work(
            start.n_products,
            family.blocks.n_rows if family.blocks else len(split.train),
            start.n_outputs,
        )
        for (family, split), start in zip(jobs, starts, strict=True)
    ]
    streams = rng.spawn(len(jobs))
    networks = [number for number, (family, _) in enumerate(jobs) if family.name != "linear"]
    watched = {number: member for member, number in enumerate(networks) if callbacks}
    reporter = Reporter(callbacks, [works[number] for number in networks])
    order = sorted(range(len(jobs)), key=lambda number: -works[number])  # So threads end together.

    def task(number: int) -> Trained | None:
        family, split = jobs[number]
        report = functools.partial(reporter.report, watched[number]) if number in watched else None
        watchers = callbacks if report else ()
        return _attempt(family, starts[number], table, split, streams[number], report, watchers)

    def on_done(place: int) -> None:
        if order[place] in watched:
            reporter.finish(watched[order[place]])

    streamed = [family.trainer for family, _ in jobs if family.blocks]
    if not all(isinstance(trainer, MiniBatchTrainer) for trainer in streamed):
        n_jobs = 1  # Sums over blocks use the threads themselves.
    may_leave = not (stays_here or streamed) and all(isinstance(each, Meter) for each in callbacks)
    if may_leave and len(jobs) > 1 and active_client():
        bare = replace(table, origin=None)
        tasks = [
            functools.partial(_attempt_afar, jobs[n], starts[n], bare, streams[n]) for n in order
        ]
        members = run_anywhere(tasks, n_jobs, on_done)
    else:
        tasks = [functools.partial(task, number) for number in order]
        members = run_all(tasks, n_jobs if _gains_from_threads(jobs, works) else 1)
    results = dict(zip(order, members, strict=True))
    # Those from a cluster hold copies, and a copy of a user's activation is not equal to it.
    return [
        (trained := results[number]) and replace(trained, family=family, network=starts[number])
        for number, (family, _) in enumerate(jobs)
    ]


def train_families(
    families: Sequence[Family], splits: Sequence[Split], train_jobs: TrainJobs
) -> Iterator[tuple[Family, list[Attempts]]]:
    """Each family with a member for each split, unless it diverged and can be spared."""
    attempts = [family.restarts or (family,) for family in families]
    results = iter(train_jobs([(one, at) for each in attempts for at in splits for one in each]))
    for family, each in zip(families, attempts, strict=True):
        members = [list(filter(None, itertools.islice(results, len(each)))) for _ in splits]
        if all(members):
            yield family, members
        elif not family.optional:
            raise DivergenceError(f"Every restart diverged. {family.trainer.if_diverged}")


@dataclass(frozen=True)
class Contest:
    """Candidates trained on one plan, and the held-out rows that decide between them."""

    table: Table
    plan: Plan
    n_classes: int  # 0 for regression.
    candidates: list[Candidate]
    n_independent: float
    has_baseline: bool = True  # If not, a share only scales the outputs, and changes no class.

    @classmethod
    def run(
        cls,
        families: Sequence[Family],
        table: Table,
        plan: Plan,
        n_classes: int,
        n_independent: float,
        train_jobs: TrainJobs,
    ) -> "Contest":
        constant = _best_constant(table, plan.judged, n_classes)
        guessing = float(-np.exp(constant) @ constant) if n_classes else len(constant) / 2
        candidates = [
            settle(family, members, plan, table, guessing)
            for family, members in train_families(families, plan.splits, train_jobs)
        ]
        return cls(table, plan, n_classes, candidates, n_independent)

    @functools.cached_property
    def _constants(self) -> Doubles:
        splits = self.plan.splits[: self.plan.n_folds]
        constants = [_best_constant(self.table, split.train, self.n_classes) for split in splits]
        return np.array(constants) * self.has_baseline

    @functools.cached_property
    def ballot(self) -> Ballot:
        judged, baselines = self.plan.judged, self._constants[self.plan.panels // 2]
        targets = self.table.targets[judged].astype(np.float64)
        if self.n_classes:
            # As Platt does: no finite sample can justify certainty.
            doubt = 1 / (self.n_independent + 2)
            is_class = targets == np.arange(self.n_classes)
            targets = is_class * (1 - doubt) + doubt / self.n_classes
        gains = np.array([candidate.held_out - baselines for candidate in self.candidates])
        weights = self.table.shares[judged].astype(np.float64)
        return Ballot(gains, baselines, targets, weights, bool(self.n_classes), self.n_independent)

    def decide(self, choose: Callable[[Ballot], Doubles]) -> tuple[Doubles, Doubles]:
        """The shares that all rows choose, and each row's outputs under shares it had no say in."""
        plan, ballot = self.plan, self.ballot
        juries = plan.panels // 2 if plan.n_folds > 1 else plan.panels
        shares = choose(ballot.part(np.arange(len(juries))))
        outputs = np.empty_like(ballot.baselines)
        for jury in np.unique(juries):
            own, others = juries == jury, np.flatnonzero(juries != jury)
            chosen = choose(ballot.part(others)) if len(others) else shares
            outputs[own] = ballot.outputs(chosen)[own]
        return shares, outputs

    def committee(self, shares: Doubles) -> tuple[tuple[Network, ...], Doubles]:
        """Networks and shares that add up to 1, so that each member is a predictor by itself."""
        shift = self._constants.mean(axis=0) * (1 - shares.sum())
        members, parts = [], []
        for candidate, share in zip(self.candidates, shares, strict=True):
            networks = _merged(candidate.networks) if share else []
            members += [network.rescaled(shares.sum(), shift) for network in networks]
            parts += [share / shares.sum() / len(networks) for _ in networks]
        if not members:
            n_inputs = self.table.inputs.shape[1]
            weights = np.zeros((n_inputs + 1) * len(shift), self.table.inputs.dtype)
            members, parts = (
                [Network(n_inputs, (Dense(len(shift)),), weights).rescaled(1, shift)],
                [1],
            )
        return tuple(members), np.array(parts, np.float64)


def _best_constant(table: Table, rows: np.ndarray, n_classes: int) -> Doubles:
    targets, shares = table.targets[rows].astype(np.float64), table.shares[rows]
    if not n_classes:
        return shares @ targets / shares.sum(dtype=np.float64)
    counts = np.bincount(targets[:, 0].astype(np.intp), shares, n_classes) + 0.01
    return np.log(counts / counts.sum())


def _merged(networks: list[Network]) -> list[Network]:
    """The mean of linear networks is one linear network."""
    if len(networks[0].layers) > 1:
        return networks
    return [
        replace(networks[0], weights=np.mean([network.weights for network in networks], axis=0))
    ]
