"""The kinds of layer that a network is built from, with their sizes and initial weights."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from netwright.core.arrays import Doubles, Floats, Indices
from netwright.core.errors import NetwrightError
from netwright.core.networks.activations import ACTIVATIONS
from netwright.core.options import require_choice, require_count, require_number

Curve = Callable[[Floats], Floats]
_CELLS_A_RAMP = 8  # So few cells hold a knot that the search within one seldom takes a step.


@dataclass(frozen=True)
class Layer:
    """An op from `n_in` units to `n_out(n_in)` units. The defaults suit one with no weights."""

    in_place: ClassVar[bool] = True  # Whether its output may overwrite its input.
    is_exact: ClassVar[bool] = True  # Whether its backward kernel gives the true derivative.

    @property
    def setting(self) -> float:
        """The one number, beside the sizes, that the kernels are told."""
        return 0.0

    @property
    def geometry(self) -> tuple[tuple[int, ...], tuple[float, ...]] | None:
        """What an op on images is told as well: the shape of its input, and a few details."""
        return None

    @property
    def constants(self) -> Doubles | None:
        """Numbers that the kernels read, and that training leaves alone."""
        return None

    def n_out(self, n_in: int) -> int:
        return n_in

    def n_remembered(self, n_in: int) -> int:
        """Units that the forward kernel keeps for the backward one."""
        return 0

    def n_weights(self, n_in: int) -> int:
        return 0

    def n_decayed(self, n_in: int) -> int:
        """How many of the weights, from the first on, weight decay applies to."""
        return 0

    def n_products(self, n_in: int) -> int:
        """Roughly the multiply-adds that one row takes."""
        return self.n_weights(n_in)

    def initial_weights(self, n_in: int, rng: "np.random.Generator") -> Doubles:
        return np.ones(self.n_weights(n_in))


@dataclass(frozen=True)
class Dense(Layer):
    """v = Wᵀx + b. The weights are W, inputs by outputs, and then b."""

    width: int
    in_place = False

    def __post_init__(self) -> None:
        require_count("A layer's width", self.width)

    def n_out(self, n_in: int) -> int:
        return self.width

    def n_weights(self, n_in: int) -> int:
        return (n_in + 1) * self.width

    def n_decayed(self, n_in: int) -> int:
        return n_in * self.width

    def initial_weights(self, n_in: int, rng: "np.random.Generator") -> Doubles:
        """Uniform with variance 1/fan-in (LeCun), which keeps potentials near unit size."""
        return rng.uniform(-1, 1, self.n_weights(n_in)) * np.sqrt(3 / (n_in + 1))


@dataclass(frozen=True)
class Activation(Layer):
    """A built-in activation, by name."""

    name: str

    def __post_init__(self) -> None:
        require_choice("activation", self.name, ACTIVATIONS)

    def n_remembered(self, n_in: int) -> int:
        return n_in


@dataclass(frozen=True)
class CustomActivation(Layer):
    """An activation function of your own, to pass to an estimator as `activation`.

    A model file holds no code, so a model that uses one can be pickled but not saved.

    Parameters
    ----------
    function : callable
        Maps a NumPy array of pre-activations to the units' outputs, element by element.
    derivative : callable
        Maps the same pre-activations to the derivative of `function`.
    """

    function: Curve
    derivative: Curve

    def n_remembered(self, n_in: int) -> int:
        return n_in


@dataclass(frozen=True)
class Threshold(Layer):
    """One for a potential of at least zero, else `low`. Learning takes its slope to be one."""

    low: float = 0.0
    is_exact = False

    @property
    def setting(self) -> float:
        return self.low


@dataclass(frozen=True)
class Winner(Layer):
    """One for the largest unit, or the first of equals, else zero. Its slope is taken as one."""

    is_exact = False


@dataclass(frozen=True)
class Softmax(Layer):
    """y = exp(v)/Σexp(v), for hand-built networks. A classifier's softmax is part of its loss."""

    def n_remembered(self, n_in: int) -> int:
        return n_in


@dataclass(frozen=True)
class SetAside(Layer):
    """Hides the last `count` units from the activation that follows, until a `Rejoin`."""

    count: int

    def n_out(self, n_in: int) -> int:
        return n_in - self.count


@dataclass(frozen=True)
class Rejoin(Layer):
    """Brings back the units that were set aside. They carry these earlier signals past a layer."""

    names: tuple[str, ...]

    def n_out(self, n_in: int) -> int:
        return n_in + len(self.names)


@dataclass(frozen=True)
class Dropout(Layer):
    """While training, zero each unit with probability `rate` and scale the others up to match."""

    rate: float

    def __post_init__(self) -> None:
        require_number("dropout", self.rate, 1, zero=True)

    @property
    def setting(self) -> float:
        return self.rate

    def n_remembered(self, n_in: int) -> int:
        return n_in


@dataclass(frozen=True)
class Slope(Layer):
    """y = λx, with a learnt λ for each unit."""

    in_place = False

    def n_weights(self, n_in: int) -> int:
        return n_in


@dataclass(frozen=True)
class Periodic(Layer):
    """The inputs, followed by `waves` learnt features cos(fx + φ) of each of the first few.

    They let a narrow network follow sharp detail in one input (Gorishniy et al. 2022).
    """

    n_embedded: int
    waves: int
    top_frequency: float = 8.0
    in_place = False

    def __post_init__(self) -> None:
        require_count("n_embedded", self.n_embedded)
        require_count("waves", self.waves)

    @property
    def setting(self) -> float:
        return self.n_embedded

    def n_out(self, n_in: int) -> int:
        require_count("The number of inputs to a periodic layer", n_in, self.n_embedded)
        return n_in + self.n_remembered(n_in)

    def n_remembered(self, n_in: int) -> int:
        return self.n_embedded * self.waves

    def n_weights(self, n_in: int) -> int:
        return 2 * self.n_remembered(n_in)

    def initial_weights(self, n_in: int, rng: "np.random.Generator") -> Doubles:
        spread = np.repeat(np.geomspace(1, self.top_frequency, self.waves), self.n_embedded)
        phases = rng.uniform(-np.pi, np.pi, len(spread))
        return np.column_stack([rng.normal(0, spread), phases]).ravel()


@dataclass(frozen=True)
class Piecewise(Layer):
    """`width` learnt piecewise-linear functions of each of the first few inputs, then all inputs.

    Between each two knots of an input, a ramp rises from -1 to 1. A function is a weighted sum of
    its input's ramps, so it can hold a threshold (Gorishniy et al. 2022). The weights are ramps by
    `width`. The first function of every input comes before the second of any.
    """

    knots: tuple[tuple[float, ...], ...]  # Rising, for each of those inputs.
    width: int
    in_place = False
    reach: ClassVar[float] = 0.0  # A ramp's slope is spread over at least this far to each side.

    def __post_init__(self) -> None:
        object.__setattr__(self, "knots", tuple(tuple(map(float, each)) for each in self.knots))
        require_count("width", self.width)
        if not (self.knots and all(self.counts > 0) and all(self.ramps[:, 0] > 0)):
            raise NetwrightError("Each input of a piecewise layer needs two or more rising knots.")

    @functools.cached_property
    def counts(self) -> Indices:
        """The number of ramps of each input."""
        return np.array([len(each) - 1 for each in self.knots])

    @functools.cached_property
    def ramps(self) -> Doubles:
        """A gain and an offset for each ramp, which is clip(gain·x + offset, -1, 1)."""
        lows = np.concatenate([each[:-1] for each in self.knots])
        highs = np.concatenate([each[1:] for each in self.knots])
        with np.errstate(divide="ignore", invalid="ignore"):
            ramps = (
                np.column_stack([np.full(len(lows), 2), -lows - highs]) / (highs - lows)[:, None]
            )
        return np.nan_to_num(ramps, posinf=0)

    @functools.cached_property
    def constants(self) -> Doubles:
        """The reach, four numbers that place each input's table, and then the tables.

        A table holds the knots, each ramp's gain, and the ramp in which each cell of an even grid
        starts. The four are its numbers of ramps and of cells, its start, and the ramps before it.
        """
        tables, n_cells = [], _CELLS_A_RAMP * self.counts
        for knots, count in zip(map(np.array, self.knots), n_cells, strict=True):
            cells = knots[0] + np.arange(count) * ((knots[-1] - knots[0]) / count)
            tables += [knots, 2 / np.diff(knots), knots[1:-1].searchsorted(cells)]
        sizes = np.array([2 * self.counts + 1 + n_cells, self.counts])
        starts, n_earlier = sizes.cumsum(axis=1) - sizes
        places = np.column_stack([self.counts, n_cells, 1 + 4 * len(n_cells) + starts, n_earlier])
        return np.concatenate([self.reach, places, *tables], axis=None)

    @property
    def setting(self) -> float:
        return len(self.knots)

    def n_out(self, n_in: int) -> int:
        require_count("The number of inputs to a piecewise layer", n_in, len(self.knots))
        return len(self.knots) * self.width + n_in

    def n_weights(self, n_in: int) -> int:
        return len(self.ramps) * self.width

    def n_remembered(self, n_in: int) -> int:
        return 2 * len(self.knots) + int(self.counts.max()) + 1

    def n_decayed(self, n_in: int) -> int:
        return self.n_weights(n_in)

    def initial_weights(self, n_in: int, rng: "np.random.Generator") -> Doubles:
        """Random walks of about unit size."""
        sizes = np.repeat(self.counts, self.counts * self.width)
        return rng.normal(0, sizes**-0.5)


class BroadPiecewise(Piecewise):
    """The same values, with slopes that follow their trend and not each fine step."""

    reach = 0.3
    is_exact = False


@dataclass(frozen=True)
class Clamp(Layer):
    """Holds the inputs at these places between their bounds, and passes the others on."""

    places: tuple[int, ...]
    lows: tuple[float, ...]
    highs: tuple[float, ...]
    in_place = False

    @functools.cached_property
    def constants(self) -> Doubles:
        return np.column_stack([self.places, self.lows, self.highs]).astype(np.float64).ravel()

    @property
    def setting(self) -> float:
        return len(self.places)

    def n_remembered(self, n_in: int) -> int:
        return len(self.places)


@dataclass(frozen=True)
class Embedding(Layer):
    """The first `n_numbers` inputs as they are, then a dense layer of `width` units on the rest.

    The rest are flags and categories. Few of them are ever on, so the engine can look their
    weights up, where a dense layer would multiply by thousands of zeros.
    """

    n_numbers: int
    width: int
    in_place = False

    def __post_init__(self) -> None:
        require_count("n_numbers", self.n_numbers, 0)
        require_count("width", self.width)

    @property
    def setting(self) -> float:
        return self.n_numbers

    def n_out(self, n_in: int) -> int:
        require_count("The number of inputs to an embedding", n_in, self.n_numbers + 1)
        return self.n_numbers + self.width

    def n_weights(self, n_in: int) -> int:
        return (n_in - self.n_numbers + 1) * self.width

    def n_decayed(self, n_in: int) -> int:
        return self.n_weights(n_in) - self.width

    def initial_weights(self, n_in: int, rng: "np.random.Generator") -> Doubles:
        """Zeros, so that a category with no training rows adds nothing."""
        return np.zeros(self.n_weights(n_in))


@dataclass(frozen=True)
class Lookup(Embedding):
    """An embedding that is given the numbers of `n_rows` rows of its weights, and adds those up.

    It reads the features that an encoding gives `by_index`. A negative number adds nothing.
    """

    n_rows: int

    @functools.cached_property
    def constants(self) -> Doubles:
        return np.array([float(self.n_rows)])

    def n_remembered(self, n_in: int) -> int:
        return self.width

    def n_weights(self, n_in: int) -> int:
        return (self.n_rows + 1) * self.width

    def n_products(self, n_in: int) -> int:
        return (n_in - self.n_numbers) * self.width


UNITS = Activation | CustomActivation  # The layers that leave their slopes for the backward pass.
