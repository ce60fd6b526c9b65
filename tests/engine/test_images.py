"""The layers for images against NumPy, SciPy and finite differences."""

import math

import numpy as np
import pytest
from engine_checks import assert_passes_match
from numpy.testing import assert_allclose, assert_array_equal

from netwright import NetwrightError
from netwright.core.networks.images import Convolution, Jitter, Normalise, Pad, Pool, Spectrum
from netwright.core.networks.layers import Activation, Dense, Slope
from netwright.core.networks.network import Network
from netwright.engine.kernels import passes
from netwright.engine.kernels.frames import NOISE
from netwright.engine.objectives.losses import SQUARED
from netwright.engine.objectives.rows import EncodedData, RowObjective

LAYERS = [
    Convolution((1, 6, 7), 5, (3, 5)),
    Convolution((5, 4, 3), 7, (2, 3)),
    Convolution((2, 1, 19), 1, (1, 4)),
    Convolution((1, 3, 3), 1, (1, 1)),
    Pool((2, 5, 7), (2, 3)),
    Pool((2, 4, 4), (2, 2), "mean"),
    Pool((3, 1, 9), (1, 9), "mean"),
    Pad((2, 3, 4), (1, 0, 2, 3)),
    Pad((3, 2, 4), (0, 1, 1, 0), interleaved=True),
    Normalise((2, 5, 6)),
    Normalise((1, 5, 6), centre=False, deskew=False),
    Normalise((1, 5, 6), rescale=False),
    Normalise((1, 1, 12)),
    Spectrum((2, 3, 12)),
    Spectrum((1, 1, 35)),
    Jitter((1, 3, 4)),
]


def around(layer, rng):
    """With weights on both sides, so that every pass has to go through it."""
    n_inputs = math.prod(layer.shape)
    return Network.random(n_inputs, (Slope(), layer, Activation("tanh"), Dense(2)), rng)


@pytest.mark.parametrize("n_rows", [1, 19])
@pytest.mark.parametrize("layer", LAYERS, ids=repr)
def test_every_pass(layer, n_rows):
    rng = np.random.default_rng(0)
    assert_passes_match(around(layer, rng), n_rows, rng)


@pytest.mark.parametrize("seed", range(25))
def test_convolutions_of_any_size(seed):
    rng = np.random.default_rng(seed)
    channels, maps, tall, wide = (int(size) for size in rng.integers(1, (12, 20, 5, 6)))
    shape = (channels, tall + int(rng.integers(8)), wide + int(rng.integers(20)))
    n_rows = int(rng.choice([1, 2, 33, 270]))
    assert_passes_match(around(Convolution(shape, maps, (tall, wide)), rng), n_rows, rng)


@pytest.mark.parametrize("layer", LAYERS, ids=repr)
def test_a_row_gives_the_same_bits_alone_or_in_a_batch(layer):
    network = around(layer, 0)
    network = network.with_parameters(network.weights.astype(np.float32))
    x = np.random.default_rng(1).normal(size=(40, network.n_inputs))
    for size in 1, 17:
        parts = [network.outputs(x[start : start + size]) for start in range(0, 40, size)]
        assert_array_equal(np.vstack(parts), network.outputs(x))


def applied(layer, images):
    network = Network.random(math.prod(layer.shape), (layer,), 0)
    return network.outputs(np.reshape(images, (-1, network.n_inputs))).reshape(-1, *layer.out_shape)


def test_shifting_the_input_shifts_a_convolution():
    image = np.random.default_rng(0).normal(size=(9, 9))
    plain, moved = applied(
        Convolution((1, 9, 9), 2, (3, 3)), [image, np.roll(image, (1, 2), (0, 1))]
    )
    assert_array_equal(moved[:, 1:, 2:], plain[:, :-1, :-2])


def test_fourier_magnitudes_ignore_circular_shifts():
    image = np.random.default_rng(0).normal(size=(7, 10))
    plain, moved = applied(Spectrum((1, 7, 10)), [image, np.roll(image, (3, 4), (0, 1))])
    assert_allclose(moved, plain, atol=1e-12)


def test_normalising_undoes_shift_size_and_slant():
    v, u = np.mgrid[-20:21, -20:21]

    def blob(x, y, size, slant):
        return np.exp(-(((u - x - slant * (v - y)) / size) ** 2) - ((v - y) / size / 2) ** 2)

    blobs = [blob(0, 0, 4, 0), blob(3, -2, 3, 0.4), np.zeros_like(u)]
    upright, other, blank = applied(Normalise((1, 41, 41)), blobs)
    assert abs(blobs[0] - blobs[1]).max() > 0.5
    assert abs(upright - other).max() < 0.05
    assert not blank.any()


@pytest.mark.parametrize("wild", [np.nan, np.inf, 1e300])
def test_a_wild_pixel_sends_no_sample_out_of_the_image(wild):
    images = np.ones((2, 4, 4))
    images[0, 1, 1] = wild
    layer = Normalise((1, 4, 4))
    assert_array_equal(applied(layer, images)[1], applied(layer, images[1])[0])


def jittered(layer, image, n_rows=32):
    """Training's view of the image, read from the frame."""
    network = Network.random(image.size, (layer, Dense(1)), 0)
    table = EncodedData(image.reshape(1, -1), np.zeros((1, 1)), np.ones(1))
    objective = RowObjective(network, table, SQUARED)
    rows = objective.flat_table(table.inputs, table.targets)
    passes.sweep(objective.frame, rows, np.zeros(n_rows, np.intp), 1.0, NOISE)
    start = objective.frame.ops[0]["target"] * n_rows
    return objective.frame.values[start:][: image.size * n_rows].reshape(-1, n_rows).T


def test_jitter_shifts_and_turns_within_its_limits():
    image, (v, u) = np.zeros((21, 21)), np.mgrid[-10:11, -10:11].reshape(2, -1)
    image[10, 17] = 1
    moved = jittered(Jitter((1, 21, 21), shift=2, rotation=0), image)
    for moves in moved @ u - 7, moved @ v:
        assert -2 <= moves.min() < -1 and 1 < moves.max() <= 2
    moved = jittered(Jitter((1, 21, 21), shift=0, rotation=20), image)
    angles = np.degrees(np.arctan2(moved @ v, moved @ u))
    assert -21 < angles.min() < -10 and 10 < angles.max() < 21


def test_jitter_moves_a_signal_by_whole_samples():
    moved = jittered(Jitter((1, 1, 9), shift=1), np.eye(9)[4])
    assert set(moved.argmax(axis=1)) == {3, 4, 5}
    assert_array_equal(moved.max(axis=1), 1)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Network.random(10, [Pool((1, 3, 3), (2, 2))]), "is given 10 units"),
        (lambda: Network.random(9, [Convolution((1, 3, 3), 2, (4, 4))]), "larger than its input"),
        (lambda: Network.random(1, [Pad((1, 1, 1), (9999,) * 4)]), "limit"),
        (lambda: Pad((1, 3, 3), (-1, 0, 0, 0)), "at least 0"),
        (lambda: Pool((3, 3), (2, 2)), "3 whole numbers"),
    ],
)
def test_sizes_are_checked_before_a_kernel_sees_them(build, message):
    with pytest.raises(NetwrightError, match=message):
        build()


@pytest.mark.parametrize("seed", range(12))
def test_a_convolution_skips_the_zero_deltas_that_max_pooling_leaves(seed):
    rng = np.random.default_rng(seed)
    channels, maps, tall, wide = (int(size) for size in rng.integers((22, 1, 2, 3), (40, 20, 4, 6)))
    shape = (channels, tall + int(rng.integers(1, 5)), wide + int(rng.integers(1, 5)))
    layer = Convolution(shape, maps, (tall, wide))
    layers = (Slope(), layer, Pool(layer.out_shape, (2, 2)), Activation("relu"), Dense(2))
    network = Network.random(math.prod(shape), layers, rng)
    assert_passes_match(network, int(rng.choice([2, 33])), rng)
