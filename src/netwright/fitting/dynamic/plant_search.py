"""The search for a plant that was recorded under feedback.

Designs are ranked by the Bayesian information criterion (BIC) of their one-step errors. Free runs
would favour the inverse of the controller, which explains the recording better than the plant does.
"""

import functools
import itertools
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from netwright.core.arrays import Doubles
from netwright.core.cluster import run_anywhere
from netwright.core.networks.cell import Cell, Link, UntrainedCell
from netwright.fitting.dynamic import linear_path, search
from netwright.fitting.dynamic.design import Design, NoiseModel
from netwright.fitting.dynamic.feedback import Feedback
from netwright.fitting.dynamic.innovations import (
    NoisyPlant,
    linear_start,
    network_start,
    resting_at,
)
from netwright.fitting.dynamic.minimising import SearchProgress, minimise
from netwright.fitting.dynamic.recordings import Recordings
from netwright.fitting.dynamic.regression import prefiltered
from netwright.fitting.dynamic.search import SearchSpace
from netwright.fitting.dynamic.stability import is_stable, largest_pole, poles
from netwright.fitting.dynamic.training import TrainedCell

_NOISE_MODELS = (
    NoiseModel(order=0),
    NoiseModel(order=1),
    NoiseModel(order=1, drifts=True),
    NoiseModel(order=2),
    NoiseModel(order=1, at_output=True),
    NoiseModel(order=1, drifts=True, at_output=True),
)
_MAX_ORDER, _MAX_ROUNDS, _MAX_SAMPLES = 6, 8, 8000
_LINEAR_STEPS, _NETWORK_STEPS = 30, 60
_STRENGTH = 0.1  # A light penalty, since the criterion charges for every weight.
_NETWORK_CHARGE = 10.0  # Many forms of network are tried, and one of them will be lucky.
_PROMISING = 20.0  # A network so little behind the linear model may yet pass it.
_WIDTHS = (2, 4, 8)
_MAX_GAP = 10  # A predictor starts afresh after a longer one.
_RIVAL = 4.0  # A design whose criterion is within this of the best might as well be the truth.
_EXACT = 1e-16  # Smaller squared errors are rounding.


@dataclass(frozen=True, eq=False)
class FittedPlant:
    plant: NoisyPlant
    covariance: Doubles  # Of its innovations.
    criterion: float
    losses: tuple[float, ...] = ()
    radius: float = 1.0  # The size of its largest pole amid the data, if that is over 1.

    @property
    def is_unstable(self) -> bool:
        return self.radius > 1

    @property
    def design(self) -> Design:
        return self.plant.design

    def trained(self, data: Recordings) -> TrainedCell:
        member = self.plant.filtered(data, self.covariance)
        return TrainedCell(self.design, member, self.plant.strengths, losses=self.losses)


def step_responses(cell: Cell, n_steps: int, base: float = 0.0) -> Doubles:
    """The responses to a unit step on top of `base`, by scaled input, step and output."""
    levels, rest = base + np.eye(cell.n_inputs + 1, cell.n_inputs), np.zeros(len(cell.state))
    runs = np.array([cell.loop.run(np.tile(level, (n_steps, 1)), rest) for level in levels])
    return np.asarray(runs[:-1] - runs[-1])


class PlantSearch:
    """Every design that has been tried on one recording."""

    def __init__(
        self,
        data: Recordings,
        space: SearchSpace,
        feedback: Feedback,
        seed: int,
        n_jobs: int | None,
        progress: SearchProgress | None,
    ) -> None:
        self._seed, self._n_jobs, self._progress = seed, n_jobs, progress
        self._space, self._fits = space, dict[Design, FittedPlant]()
        self._least_linear = np.inf  # The criterion that a network must beat.
        # A loop has a delay somewhere. If the controller has none, the plant must.
        immediate = set(feedback.controlled).difference(feedback.delayed)
        self._least_dead = tuple(int(at in immediate) for at in range(data.inputs.shape[1]))
        self._first = self._first_designs(data, feedback)
        longest = max(span.length for span in data.spans)
        self._max_order = max(min(_MAX_ORDER, longest // 20), 1)
        reach = max(max(link.delay for link in self._links(each)) for each in self._first)
        self._margin = reach + self._max_order + 1
        self._sample = self.usable(data).thinned(_MAX_SAMPLES)

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_fits": {}}  # A task on a cluster needs none of them.

    def _links(self, design: Design) -> list[Link]:
        return linear_path.measured_links(design, len(design.given_output_lags or [0]))

    def usable(self, data: Recordings) -> Recordings:
        """The samples that all designs can be scored on."""
        return data.after(self._margin).between_gaps(_MAX_GAP)

    def _first_designs(self, data: Recordings, feedback: Feedback) -> list[Design]:
        space, least = self._space, self._least_dead
        design = replace(space.design, kind="narx", hidden=(), n_states=None, reads="all")
        design = replace(design, idle_inputs=feedback.set_points, noise=NoiseModel(order=1))
        if "strength" not in space.fixed:
            design = replace(design, strength=_STRENGTH)
        timings = [tuple(map(max, least, design.dead_times))]
        if "dead_times" not in space.fixed:
            # Differences, smoothed again, leave out most of a slow load and of a sensor's noise.
            sharpen, smooth = np.array([1, -0.95]), np.array([1, -0.7])
            inputs, outputs = (
                prefiltered(x, sharpen, smooth) for x in (data.inputs, data.interpolated)
            )
            for each in data, Recordings(inputs, outputs, data.spans):
                timings.append(search.dead_times(each, least))
        return [
            replace(each, n_taps=each.order + (0 if all(least) else 1))
            for dead in dict.fromkeys(timings)
            for each in space.varied(replace(design, dead_times=dead), order=[1, 3])
        ]

    def train(self, plant: NoisyPlant, data: Recordings, n_steps: int) -> FittedPlant:
        """Train the plant on spans that `usable` gave, and work out its criterion."""
        objective, rng = plant.objective(data), np.random.default_rng(0)
        n_outputs, run = len(plant.scales), minimise(objective, n_steps, rng, self._progress)
        if run is None:
            return FittedPlant(plant, np.eye(n_outputs), np.inf)
        plant, errors = plant.with_parameters(run.parameters), objective.errors(run.parameters)
        is_known = np.isfinite(errors)
        errors, counts = np.where(is_known, errors, 0), np.maximum(is_known.sum(axis=0), 1)
        covariance = errors.T @ errors / np.sqrt(np.outer(counts, counts))
        count, n_parameters = counts.mean(), len(objective.cell.parameters)
        # Few disturbances are true random walks, and taking one for such biases the plant's poles.
        n_parameters += plant.noise.drifts * n_outputs
        n_starts = plant.disturbance.gains[..., 0].size + plant.noise.at_output * plant.design.order
        criterion = count * np.log(covariance.diagonal() + _EXACT).sum()
        criterion += np.log(count) * n_parameters + n_starts * objective.n_segments
        criterion += _NETWORK_CHARGE if plant.design.hidden else 0
        if not plant.design.hidden:
            # An unstable predictor can cheat through its fitted start. Charge it the larger
            # errors of the stable one whose poles are mirrored into the unit circle.
            sizes = np.abs(poles(plant.predictor(has_gaps=False)))
            criterion += 2 * count * np.log(np.maximum(sizes, 1)).sum()
        if not (np.isfinite(criterion) and plant.disturbance.radius <= 1):
            criterion = np.inf
        radius = max(largest_pole(plant.cell), 1.0)
        return FittedPlant(plant, covariance, float(criterion), tuple(run.losses), radius)

    def _rng(self, design: Design) -> np.random.Generator:
        key = repr((design.hidden, design.reads, design.order))
        return np.random.default_rng([self._seed, zlib.crc32(key.encode())])

    def _linear(self, design: Design) -> FittedPlant:
        start = linear_start(design, self._sample, self._rng(design))
        return self.train(start, self._sample, _LINEAR_STEPS)

    def _network(self, design: Design, linear: FittedPlant) -> FittedPlant:
        """Train a network. It must be stable if the linear plant is, if need be by frozen poles."""
        data = self._sample
        start = network_start(design, linear.plant, data, self._rng(design))
        fitted = self._train_new_units(start)
        bar = np.inf if "hidden" in self._space.fixed else self._least_linear
        if fitted.criterion > bar or (linear.is_unstable and fitted.is_unstable):
            return fitted
        if not self._is_stable(fitted) and not linear.is_unstable:
            held = linear_path.with_poles_frozen(UntrainedCell(start.cell, start.strengths), design)
            fitted = self._train_new_units(replace(start, cell=held.cell, strengths=held.strengths))
        if self._is_stable(fitted):
            return replace(fitted, radius=1.0)
        return replace(fitted, criterion=np.inf)

    def _is_stable(self, fitted: FittedPlant) -> bool:
        return is_stable(fitted.plant.alone, fitted.design, self._sample)

    def _train_new_units(self, start: NoisyPlant) -> FittedPlant:
        # While the error is still large, the full penalty would silence the hidden units for good.
        early = self.train(replace(start, strengths=0.02 * start.strengths), self._sample, 15)
        plant = replace(early.plant, strengths=start.strengths)
        return self.train(plant, self._sample, _NETWORK_STEPS)

    def _best(self, designs: Iterable[Design]) -> FittedPlant:
        designs = list(dict.fromkeys(designs))
        new = [design for design in designs if design not in self._fits]
        if networks := [design for design in new if design.hidden]:
            self._best(map(self._linear_twin, networks))
        tasks = [
            functools.partial(self._network, design, self._fits[self._linear_twin(design)])
            if design.hidden
            else functools.partial(self._linear, design)
            for design in new
        ]
        self._fits |= zip(new, run_anywhere(tasks, self._n_jobs), strict=True)
        return min((self._fits[design] for design in designs), key=lambda each: each.criterion)

    def _linear_twin(self, design: Design) -> Design:
        first = self._first[0]
        return replace(design, hidden=(), reads=first.reads, unit=first.unit)

    def _climb(self, best: FittedPlant, n_rounds: int) -> FittedPlant:
        """One change at a time, for as long as that helps."""
        for _ in range(n_rounds):
            earlier, best = best, self._best(self._neighbours(best.design))
            if best is earlier:
                break
        return best

    def _neighbours(self, design: Design) -> list[Design]:
        space, order, n_taps = self._space, design.order, design.n_taps or 1
        choices = space.varied(design, noise=_NOISE_MODELS)
        if design.hidden and design.reads != "speed":
            choices += space.varied(design, reads=["all", "state", "inputs"], unit=search.UNITS)
        if "order" not in space.fixed:
            for by, more_taps in itertools.product((-1, 1), (0, 1)):
                choices.append(replace(design, order=order + by, n_taps=n_taps + by * more_taps))
        if "increments" not in space.fixed:  # A sum stands for one of the poles.
            by = 0 if "order" in space.fixed else 1 if design.increments else -1
            choices.append(replace(design, increments=not design.increments, order=order + by))
        if "n_taps" not in space.fixed:
            choices += space.varied(design, n_taps=[n_taps - 1, n_taps + 1])
        if "dead_times" not in space.fixed:
            for column, by in itertools.product(range(len(design.dead_times)), (-1, 1)):
                dead = tuple(d + by * (at == column) for at, d in enumerate(design.dead_times))
                choices += [
                    replace(design, dead_times=dead, n_taps=n) for n in (n_taps, n_taps - by)
                ]
        return [design, *filter(self._is_allowed, choices)]

    def _has_something_to_read(self, design: Design) -> bool:
        if design.reads == "speed":
            return bool(design.order and design.increments)
        return design.reads != "state" or any(design.output_lags(1))

    def _is_allowed(self, design: Design) -> bool:
        if not self._has_something_to_read(design):
            return False
        is_late = all(np.greater_equal(design.dead_times, self._least_dead))
        is_sized = 1 - design.increments <= design.order <= self._max_order
        if not (is_late and (is_sized or "order" in self._space.fixed) and design.n_taps):
            return False
        return max(link.delay for link in self._links(design)) < self._margin

    def best_linear(self) -> FittedPlant:
        """Climb from the best of the first designs, and of any that have started a network."""
        tried = [design for design in self._fits if not design.hidden]
        best = self._climb(self._best([*self._first, *tried]), _MAX_ROUNDS)
        self._least_linear = best.criterion
        return best

    def best_network(self, linear: FittedPlant) -> FittedPlant:
        """A linear model spends lags on what it cannot follow, so plainer forms are tried too."""
        space, own = self._space, linear.design
        plainest = min(self._first, key=lambda each: (each.order, each.dead_times))
        forms = [own, replace(plainest, dead_times=own.dead_times), plainest]
        forms += space.varied(plainest, increments=[True] if self._sample.memory > 4 else [])
        hidden = space.design.hidden if "hidden" in space.fixed else (_WIDTHS[0],)
        best = self._best(
            design
            for form in forms
            for design in space.varied(replace(form, hidden=hidden), reads=["state", "inputs"])
            if self._has_something_to_read(design)
        )
        if friction := search.friction_forms(space, plainest, self._sample):
            best = self._best([best.design, *friction, replace(friction[0], n_taps=3, order=2)])
        if best.criterion < linear.criterion + _PROMISING:
            best = self._climb(best, _MAX_ROUNDS // 2)
        for width in _WIDTHS[1:] if "hidden" not in space.fixed else ():
            if best.criterion > linear.criterion:
                break
            wider = space.varied(replace(best.design, hidden=(width,)), unit=search.UNITS)
            earlier, best = best, self._best([best.design, *wider])
            if best is earlier:
                break
        return best

    @property
    def has_found_friction(self) -> bool:
        """Whether a model of dry friction has beaten the linear model with the same lags."""
        return any(
            fitted.criterion < self._fits[self._linear_twin(design)].criterion
            for design, fitted in self._fits.items()
            if design.reads == "speed"
        )

    def without_offset(self, linear: FittedPlant, inputs: Doubles, outputs: Doubles) -> FittedPlant:
        """Make these values a steady state of the plant, unless that worsens its criterion.

        Signals are often measured from a steady state, and a slow load makes an offset uncertain.
        """
        if linear.plant.noise.drifts:
            return linear
        pinned = self.train(resting_at(linear.plant, inputs, outputs), self._sample, _LINEAR_STEPS)
        is_alike = pinned.is_unstable == linear.is_unstable
        return pinned if is_alike and pinned.criterion < linear.criterion else linear

    def on_all(self, fitted: FittedPlant, data: Recordings) -> FittedPlant:
        """The plant after training on the samples that the search left out, if it left any."""
        if (usable := self.usable(data)).n_samples == self._sample.n_samples:
            return fitted
        again = self.train(fitted.plant, usable, _LINEAR_STEPS)
        is_sound = again.is_unstable if fitted.is_unstable else self._is_stable(again)
        return again if is_sound and again.criterion < np.inf else fitted

    def uncertainty(self, linear: FittedPlant, columns: Sequence[int]) -> float:
        """How far the response to a step of those inputs may be off, as a share of its size.

        It is the larger of two standard errors, and the distance to a design that fits as well.
        """
        plant, objective = linear.plant, linear.plant.objective(self._sample)
        n_steps = self._margin + (5 if linear.is_unstable else 15)

        def responses(each: NoisyPlant) -> Doubles:
            return step_responses(each.alone, n_steps)[list(columns)].ravel()

        own, n_own, nudge = responses(plant), len(plant.strengths), 1e-6
        run = minimise(objective, _LINEAR_STEPS, np.random.default_rng(0), None)
        assert run is not None
        value, _, lower = objective.gauss_newton(run.parameters)
        matrix = np.tril(lower) + np.tril(lower, -1).T
        matrix += np.diag(1e-12 * matrix.diagonal() + 1e-30)
        covariance = 2 * value / objective.n_scored * np.linalg.inv(matrix)[:n_own, :n_own]
        points = objective.parameters + nudge * np.eye(n_own, objective.size)
        slopes = np.array([responses(plant.with_parameters(x)) - own for x in points]) / nudge
        errors = [2 * np.sqrt(np.abs(np.sum(slopes * (covariance @ slopes), axis=0)))]
        rivals = (f for f in self._fits.values() if f.criterion < linear.criterion + _RIVAL)
        errors += [np.abs(responses(f.plant) - own) for f in rivals if not f.design.hidden]
        return float(np.max(errors) / (np.abs(own).max() + 1e-30))
