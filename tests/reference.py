"""Plain NumPy versions of the engine's arithmetic, and finite differences."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import map_coordinates
from scipy.special import expit, log_softmax

from netwright.core.networks import images, layers
from netwright.engine.objectives.losses import CrossEntropy
from netwright.engine.objectives.rows import EncodedData

ACTIVATIONS = {
    "logistic": expit,
    "tanh": np.tanh,
    "scaled-tanh": lambda v: 1.7159 * np.tanh(2 * v / 3),
    "relu": lambda v: np.maximum(v, 0),
    "silu": lambda v: v * expit(v),
    "piecewise-sigmoid": lambda v: np.interp(
        v, [-5, -7 / 3, -1, 1, 7 / 3, 5], [0, 1 / 12, 1 / 4, 3 / 4, 11 / 12, 1]
    ),
    "linear": lambda v: v,
    "exp": lambda v: np.where(v < np.log(8), np.exp(np.minimum(v, 3)), 8 * (1 + v - np.log(8))),
    "softclip": lambda v: v / np.sqrt(1 + (v / 3) ** 2),
}


def outputs(network, x):
    x = np.asarray(x, float)
    for layer, width, place in network.placed():
        weights = network.weights[place].astype(float)
        match layer:
            case layers.Dense():
                matrix = weights.reshape(width + 1, -1)
                x = x @ matrix[:-1] + matrix[-1]
            case layers.Activation():
                x = ACTIVATIONS[layer.name](x)
            case layers.CustomActivation():
                x = layer.function(x)
            case layers.Slope():
                x = x * weights
            case layers.Periodic():
                repeated = np.tile(x[:, : layer.n_embedded], layer.waves)
                x = np.hstack([x, np.cos(repeated * weights[::2] + weights[1::2])])
            case layers.Piecewise():
                rises = np.split(weights.reshape(-1, layer.width), np.cumsum(layer.counts)[:-1])
                functions = [
                    np.interp(column, knots, np.r_[0, 2 * np.cumsum(rise[:, k])] - rise[:, k].sum())
                    for k in range(layer.width)
                    for column, knots, rise in zip(x.T, layer.knots, rises, strict=False)
                ]
                x = np.column_stack([*functions, x])
            case layers.Clamp():
                x = x.copy()
                x[:, layer.places] = np.clip(x[:, layer.places], layer.lows, layer.highs)
            case layers.Embedding(n_numbers=n_numbers):
                table = weights.reshape(-1, layer.width)
                x = np.hstack([x[:, :n_numbers], x[:, n_numbers:] @ table[:-1] + table[-1]])
            case images.ImageLayer():
                x = through_image_layer(layer, weights, x).reshape(len(x), -1)
    return x


def through_image_layer(layer, weights, x):
    planes = x.reshape(len(x), *layer.shape)
    match layer:
        case images.Convolution():
            kernel = weights[: -layer.maps].reshape(*layer.window, -1, layer.maps)
            windows = sliding_window_view(planes, layer.window, (2, 3))
            sums = np.tensordot(windows, kernel, ((4, 5, 1), (0, 1, 2))) + weights[-layer.maps :]
            return np.moveaxis(sums, 3, 1)
        case images.Pool(window=(tall, wide)):
            windows = sliding_window_view(planes, layer.window, (2, 3))[:, :, ::tall, ::wide]
            return getattr(windows, layer.kind)(axis=(4, 5))
        case images.Pad():
            if layer.interleaved:
                planes = np.moveaxis(x.reshape(len(x), *layer.shape[1:], -1), 3, 1)
            return np.pad(planes, ((0, 0), (0, 0), layer.margins[:2], layer.margins[2:]))
        case images.Spectrum():
            return abs(np.fft.rfft2(planes, norm="ortho"))
        case images.Normalise():
            return np.array([normalised(image, layer) for image in planes])
    return planes


def normalised(image, layer):
    middle = (np.array(image.shape[1:])[:, None] - 1) / 2
    grid, ink = np.indices(image.shape[1:]).reshape(2, -1) - middle, (image**2).sum(axis=0).ravel()
    ink /= ink.sum() + 1e-9
    mean = grid @ ink
    (yy, xy), (_, xx) = grid * ink @ grid.T - np.outer(mean, mean) + np.eye(2) / 12
    slant = xy / yy * layer.deskew
    size = np.sqrt((xx + yy - slant * xy) / np.mean(np.square(image.shape[1:]))) * 4
    matrix = np.array([[1, 0], [slant, 1]]) * (size if layer.rescale else 1)
    places = matrix @ grid + middle + mean[:, None] * layer.centre
    return [map_coordinates(plane, places, order=1, mode="grid-constant") for plane in image]


def row_losses(loss, out, targets):
    if isinstance(loss, CrossEntropy):
        classes = out.shape[1]
        desired = np.eye(classes)[targets[:, 0].astype(int)]
        desired = desired * (1 - loss.smoothing) + loss.smoothing / classes
        return -(desired * log_softmax(out, axis=1)).sum(axis=1)
    size = np.abs(out - targets)
    inside = np.minimum(size, loss.threshold)
    return (inside**2 / 2 + inside * (size - inside)).sum(axis=1)


def mean_loss(network, table, loss):
    return np.mean(
        table.sample_weight * row_losses(loss, outputs(network, table.inputs), table.targets)
    )


def differences(function, point, step=1e-6):
    """Central differences, with the axis of `point` last."""
    moves = step * np.eye(len(point))
    slopes = [(function(point + move) - function(point - move)) / (2 * step) for move in moves]
    return np.moveaxis(np.array(slopes), 0, -1)


def random_table(network, loss, n_rows, rng):
    if isinstance(loss, CrossEntropy):
        targets = rng.integers(network.n_outputs, size=(n_rows, 1)).astype(float)
    else:
        targets = rng.normal(size=(n_rows, network.n_outputs))
    return EncodedData(
        rng.normal(size=(n_rows, network.n_inputs)), targets, rng.uniform(0, 2, n_rows)
    )
