"""What a mini-batch trainer is shown in each epoch: which rows, in what order, with what noise."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from netwright.core.arrays import Doubles, Floats, Indices
from netwright.core.errors import NetwrightError
from netwright.core.options import require_between, require_choice, require_flag, require_number
from netwright.core.parallel import stop_if_cancelled
from netwright.engine.kernels.passes import Rows
from netwright.engine.objectives.protocol import Capability, Need
from netwright.engine.objectives.rows import RowObjective
from netwright.trainers.stopping import StopRules

ORDERS = ("shuffled", "given", "interleaved", "most-different", "emphasised", "worst-first")
_ORDERS_OF_EACH_EPOCH = ("interleaved", "emphasised", "worst-first")
_MAX_COMPARED_ROWS = 50_000  # Finding the most different takes time in the square of the rows.


@dataclass(kw_only=True, repr=False)
class SamplingOptions(StopRules):
    """How the rows are presented to a mini-batch trainer (LeCun 1993; Haykin 1999).

    Parameters
    ----------
    order
        "shuffled" shuffles the rows in each epoch, and "given" keeps their order. "interleaved"
        takes the classes in turn. "most-different" takes next the row that is farthest from all
        earlier ones. "worst-first" sorts by falling loss. "emphasised" draws each of the N rows
        with probability ½/N + ½·loss/Σloss, which biases the data and amplifies outliers.
    skip_below
        Leave out of each epoch the rows whose loss, at its start, is below this.
    skip_correct
        Leave out of each epoch the rows that, at its start, are classified correctly.
    input_noise, target_noise, weight_noise
        The standard deviation of Gaussian noise that is drawn anew in each epoch, as a fraction of
        that of each column, or of the weights (Sietsma and Dow 1991).
    noise_decay
        The factor by which the noise is multiplied after each epoch.
    """

    order: str = "shuffled"
    skip_below: float = 0.0
    skip_correct: bool = False
    input_noise: float = 0.0
    target_noise: float = 0.0
    weight_noise: float = 0.0
    noise_decay: float = 0.99

    def check(self) -> None:
        super().check()
        require_choice("order", self.order, ORDERS)
        require_between("skip_below", self.skip_below, 0, np.inf)
        require_flag("skip_correct", self.skip_correct)
        for name in "input_noise", "target_noise", "weight_noise":
            require_number(name, getattr(self, name), zero=True)
        require_between("noise_decay", self.noise_decay, 0, 1)
        if self.noise_decay != SamplingOptions.noise_decay and not self.adds_noise:
            raise NetwrightError("noise_decay needs input_noise, target_noise or weight_noise.")

    @property
    def adds_noise(self) -> bool:
        return bool(self.input_noise or self.target_noise or self.weight_noise)

    @property
    def varies_rows(self) -> bool:
        """Whether each epoch's rows must be made anew, beyond a shuffle."""
        skips = bool(self.skip_below or self.skip_correct)
        return skips or self.order in _ORDERS_OF_EACH_EPOCH or self.adds_noise

    def sampling_needs(self, trainer: str) -> Iterator[Need]:
        if self.order != "shuffled":
            access = Capability.GIVEN_ORDER if self.order == "given" else Capability.ROW_ACCESS
            yield Need(access, trainer, f"order={self.order!r}")
        for name in "skip_below", "skip_correct", "input_noise", "target_noise", "weight_noise":
            if getattr(self, name):
                yield Need(Capability.ROW_ACCESS, trainer, name)
        if self.order == "interleaved":
            advice = 'Try order="most-different".'
            yield Need(Capability.CLASSES, trainer, 'order="interleaved"', advice)
        if self.skip_correct:
            advice = "For a quantity, set skip_below."
            yield Need(Capability.CLASSES, trainer, "skip_correct", advice)
        if self.target_noise:
            yield Need(Capability.NUMERIC_TARGETS, trainer, "target_noise")
        if self.adds_noise and self.noise_decay != 1:
            yield Need(Capability.WHOLE_RUN, trainer, "noise_decay other than 1")


def interleaved(labels: Indices, rng: np.random.Generator) -> Indices:
    """An order that spreads each class evenly over the epoch."""
    by_class, counts = np.lexsort((rng.random(len(labels)), labels)), np.bincount(labels)
    classes = labels[by_class]
    ranks = np.arange(len(labels)) - (np.cumsum(counts) - counts)[classes]
    return by_class[np.argsort((ranks + 0.5) / counts[classes], kind="stable")]


def most_different(points: Floats) -> Indices:
    """Farthest-first traversal (Gonzalez 1985), from the point farthest from the mean."""
    points = points - points.mean(axis=0, dtype=np.float64)
    squares = np.einsum("ij,ij->i", points, points)
    order, nearest = [squares.argmax()], np.full(len(points), np.inf)
    while len(order) < len(points):
        stop_if_cancelled()
        last = order[-1]
        np.minimum(nearest, squares - points @ (2 * points[last]) + squares[last], out=nearest)
        nearest[last] = -np.inf
        order.append(nearest.argmax())
    return np.array(order, np.intp)


def emphasis(losses: Floats) -> Doubles:
    """The chance that each row is drawn."""
    losses = np.nan_to_num(losses, posinf=0).astype(np.float64).clip(min=1e-300)
    return 0.5 / len(losses) + 0.5 * losses / losses.sum()


class RowSampler:
    """The rows of each epoch of one run."""

    def __init__(
        self, options: SamplingOptions, objective: RowObjective, rng: np.random.Generator
    ) -> None:
        self._options, self._objective, self._rng = options, objective, rng
        self.shuffles = options.order == "shuffled"  # Which the compiled loop does by itself.
        self.skips = bool(options.skip_below or options.skip_correct)
        self.is_selective = self.skips or options.order == "emphasised"
        self._reorders = options.order in _ORDERS_OF_EACH_EPOCH
        self._places = np.arange(len(objective.rows))
        if options.order == "most-different":
            if len(objective.rows) > _MAX_COMPARED_ROWS:
                raise NetwrightError(
                    f'order="most-different" compares every pair of rows, so it takes at most '
                    f'{_MAX_COMPARED_ROWS:,}. Use order="shuffled".'
                )
            self._places = most_different(objective.table.inputs[objective.rows])
        self._rows = objective.rows[self._places]

    def rows(self, parameters: Floats) -> Indices:
        """The rows of the next epoch, in order."""
        if not (self.skips or self._reorders):
            return self._rows
        options, objective, places = self._options, self._objective, self._places
        uses_losses = options.skip_below or options.order in ("emphasised", "worst-first")
        losses = objective.row_losses(parameters) if uses_losses else np.zeros(len(places))
        match options.order:
            case "interleaved":
                places = interleaved(objective.labels, self._rng)
            case "emphasised":
                places = self._rng.choice(len(places), len(places), p=emphasis(losses))
            case "worst-first":
                places = np.argsort(-losses, kind="stable")
        learnt = losses < options.skip_below
        if options.skip_correct:
            learnt |= ~objective.mistakes(parameters)
        return objective.rows[places[~learnt[places]]]

    def table(self, epoch: int) -> Rows | None:
        """A noisy stand-in for the objective's table, if there is any noise."""
        options, objective = self._options, self._objective
        if not (options.input_noise or options.target_noise):
            return None
        inputs = self._noisy(objective.table.inputs, options.input_noise, epoch)
        desired = self._noisy(objective.desired, options.target_noise, epoch)
        return objective.flat_table(inputs, desired)

    def add_weight_noise(self, parameters: Floats, epoch: int) -> None:
        if level := self._options.weight_noise:
            parameters += self._noise(parameters, level, epoch)

    def _noisy(self, columns: Floats, level: float, epoch: int) -> Floats:
        if not level:
            return columns
        rows, noisy = self._objective.rows, columns.copy()
        noisy[rows] += self._noise(columns[rows], level, epoch)
        return noisy

    def _noise(self, like: Floats, level: float, epoch: int) -> Floats:
        deviations = np.nanstd(like, axis=0)  # A target may have missing values.
        size = level * self._options.noise_decay**epoch * deviations
        return size * self._rng.standard_normal(like.shape, like.dtype)
