"""Layers for images and signals. Units are stored by channel, then row. A signal has one row."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from netwright.core.arrays import Doubles
from netwright.core.errors import NetwrightError
from netwright.core.networks.layers import Layer
from netwright.core.options import require_choice, require_count, require_flag, require_number

Shape = tuple[int, int, int]  # Channels, height and width.
_MAX_UNITS = 2**24


@dataclass(frozen=True)
class ImageLayer(Layer):
    """A layer that knows the shape of its input."""

    shape: Shape
    in_place = False

    def __post_init__(self) -> None:
        self._check_sizes("shape", 3)

    def _check_sizes(self, name: str, length: int, least: int = 1) -> None:
        """Check a field of sizes, and make it a tuple, since a file gives a list."""
        sizes: Any = getattr(self, name)
        if np.shape(sizes) != (length,):
            raise NetwrightError(f"A layer's {name} must be {length} whole numbers, not {sizes!r}.")
        for size in sizes:
            require_count(f"Each size in a layer's {name}", size, least)
        object.__setattr__(self, name, tuple(map(int, sizes)))

    @property
    def out_shape(self) -> Shape:
        return self.shape

    @property
    def details(self) -> tuple[float, ...]:
        return ()

    @property
    def geometry(self) -> tuple[Shape, tuple[float, ...]]:
        return self.shape, self.details

    def n_out(self, n_in: int) -> int:
        name, n_out = type(self).__name__, math.prod(self.out_shape)
        if n_in != math.prod(self.shape):
            raise NetwrightError(
                f"{name} reads a shape of {self.shape}, and is given {n_in} units."
            )
        if min(self.out_shape) < 1:
            raise NetwrightError(f"The window of {self} is larger than its input.")
        if n_out > _MAX_UNITS:
            raise NetwrightError(
                f"{name} would have {n_out:,} units, and the limit is {_MAX_UNITS:,}. Use smaller "
                "images or fewer maps."
            )
        return n_out

    def n_products(self, n_in: int) -> int:
        return 16 * n_in  # Moving a number takes as long as a vector of products.


@dataclass(frozen=True)
class Convolution(ImageLayer):
    """v[o, y, x] = b[o] + Σ K[m, n, c, o]·input[c, y + m, x + n]. The weights are K, then b."""

    maps: int
    window: tuple[int, int]

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_sizes("window", 2)
        require_count("The number of maps", self.maps)

    @property
    def out_shape(self) -> Shape:
        (_, height, width), (tall, wide) = self.shape, self.window
        return self.maps, height - tall + 1, width - wide + 1

    @property
    def details(self) -> tuple[float, ...]:
        return *self.window, self.maps

    @property
    def fan_in(self) -> int:
        return self.shape[0] * math.prod(self.window)

    def n_weights(self, n_in: int) -> int:
        return (self.fan_in + 1) * self.maps

    def n_decayed(self, n_in: int) -> int:
        return self.fan_in * self.maps

    def n_products(self, n_in: int) -> int:
        return (self.fan_in + 1) * self.n_out(n_in)

    def initial_weights(self, n_in: int, rng: "np.random.Generator") -> Doubles:
        return rng.uniform(-1, 1, self.n_weights(n_in)) * np.sqrt(3 / (self.fan_in + 1))


@dataclass(frozen=True)
class Pool(ImageLayer):
    """Max or mean pooling over non-overlapping windows. Leftover rows and columns are dropped."""

    window: tuple[int, int]
    kind: str = "max"

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_sizes("window", 2)
        require_choice("pooling", self.kind, ("max", "mean"))

    @property
    def out_shape(self) -> Shape:
        (channels, height, width), (tall, wide) = self.shape, self.window
        return channels, height // tall, width // wide

    @property
    def details(self) -> tuple[float, ...]:
        return self.window

    @property
    def setting(self) -> float:
        return self.kind == "max"

    def n_remembered(self, n_in: int) -> int:
        return self.n_out(n_in) if self.kind == "max" else 0


@dataclass(frozen=True)
class Pad(ImageLayer):
    """Each plane with zeros above, below, to the left and to the right.

    An `interleaved` input has each pixel's channels side by side, as pictures and logs do.
    """

    margins: tuple[int, int, int, int] = (0, 0, 0, 0)
    interleaved: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_sizes("margins", 4, least=0)
        require_flag("interleaved", self.interleaved)

    @property
    def out_shape(self) -> Shape:
        (channels, height, width), (top, bottom, left, right) = self.shape, self.margins
        return channels, top + height + bottom, left + width + right

    @property
    def details(self) -> tuple[float, ...]:
        return self.margins

    @property
    def setting(self) -> float:
        return self.interleaved


@dataclass(frozen=True)
class Normalise(ImageLayer):
    """Move an image's ink to the centre, give it a standard size, and stand it upright.

    A pixel's ink is its square, so the background must be zero.
    """

    centre: bool = True
    rescale: bool = True
    deskew: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in "centre", "rescale", "deskew":
            require_flag(name, getattr(self, name))

    @property
    def details(self) -> tuple[float, ...]:
        return self.centre, self.rescale, self.deskew

    def n_remembered(self, n_in: int) -> int:
        return n_in


@dataclass(frozen=True)
class Jitter(ImageLayer):
    """Data augmentation: during training, shift, rotate and zoom each image at random.

    The limits are in pixels, degrees and fractions of the size. This layer must come before all
    layers with weights, since its backward pass ignores the transformation.
    """

    shift: float = 1.0
    rotation: float = 10.0
    zoom: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        require_number("The shift", self.shift, max(self.shape[1:]), zero=True)
        require_number("The rotation", self.rotation, 360, zero=True)
        require_number("The zoom", self.zoom, 1, zero=True)

    @property
    def details(self) -> tuple[float, ...]:
        return self.shift, math.radians(self.rotation), self.zoom


@dataclass(frozen=True)
class Spectrum(ImageLayer):
    """|rfft2| of each plane, scaled by 1/√pixels. A circular shift leaves it as it is."""

    @property
    def out_shape(self) -> Shape:
        channels, height, width = self.shape
        return channels, height, width // 2 + 1

    def n_remembered(self, n_in: int) -> int:
        return 4 * n_in

    def n_products(self, n_in: int) -> int:
        return 256 * n_in
