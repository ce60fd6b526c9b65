"""Step responses of plants that were recorded under feedback: python benchmarks/feedback.py

Each loop is recorded for 800 samples under each kind of disturbance, and given to `identify` with
its defaults. An error is the largest miss of a step response, over that response's size.
"""

import argparse
import itertools

import numpy as np
from common import print_machine, print_table
from made_up_loops import DISTURBANCES, EXCITATIONS, LOOPS, Loop, record, step_error

import netwright as nw

N_SAMPLES, FIRST_SEED = 800, 100  # The defaults were chosen on lower seeds.
TOLERANCE = 0.15


def trial(loop: Loop, excitation: str, disturbance: str, seed: int) -> tuple[float, bool, bool]:
    """The error, whether feedback was found, and whether a note doubts the step response."""
    kinds = LOOPS.index(loop), EXCITATIONS.index(excitation), DISTURBANCES.index(disturbance)
    rng = np.random.default_rng([FIRST_SEED + seed, *kinds])
    u, y, _ = record(loop, N_SAMPLES, rng, excitation, disturbance)
    model = nw.identify(u, y, rng=seed, n_jobs=1)
    is_doubted = any("Record again" in note for note in model.notes_)
    return step_error(model, loop), model.model_.report.under_feedback, is_doubted


def row(excitation: str, seeds: int) -> list[str]:
    cases = list(itertools.product(LOOPS, [excitation], DISTURBANCES, range(seeds)))
    errors, found, doubted = np.transpose([trial(*case) for case in cases])
    is_off = errors > TOLERANCE
    counts = len(cases), found.sum(), (~is_off).sum(), doubted.sum(), (is_off > doubted).sum()
    sizes = np.median(errors), errors.max()
    shares = (f"{each:.1%}" if each < 10 else "Over 1,000%" for each in sizes)
    return [excitation, *(f"{each:.0f}" for each in counts), *shares]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=1)
    n_seeds = parser.parse_args().seeds
    print_machine()
    header = ["Excitation", "Loops", "Feedback found", "Within 15%", "Doubted in a note"]
    header += ["Off without a note", "Median error", "Worst"]
    print_table(header, (row(excitation, n_seeds) for excitation in EXCITATIONS))
