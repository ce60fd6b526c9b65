"""The arguments that only `ConvClassifier` has, checked, and the shapes of what it is given."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from netwright.base.errors import DataError, NetwrightError
from netwright.base.options import require_choice, require_count, require_flag
from netwright.base.schema import Schema
from netwright.data import windows
from netwright.data.messages import counted, listed
from netwright.fitting.blueprints import Blueprint
from netwright.fitting.problem import Settings
from netwright.models.heuristics import is_auto
from netwright.network.images import Jitter, Shape
from netwright.trainers.minibatch import MiniBatchTrainer

_MOST_COLOURS = 4
_NORMALISATIONS = ("centre", "rescale", "deskew")
_FIXED_BY_LECUN: dict[str, Any] = {
    **dict.fromkeys(["maps", "kernel_size", "pooling", "hidden", "activation"], "auto"),
    **dict.fromkeys(["global_pooling", "fourier", "dropout"], False),
}


def _counts(name: str, value: Any, most: float = math.inf) -> tuple[int, ...]:
    sizes = list(value) if np.iterable(value) and not isinstance(value, str) else [value]
    if len(sizes) > most or (not sizes and most < math.inf):
        raise NetwrightError(f"{name} takes from 1 to {most} sizes, not {value!r}.")
    for size in sizes:
        require_count(f"Each size in {name}", size)
    return tuple(map(int, sizes))


def _planes(sizes: tuple[int, ...], *, is_signal: bool) -> Shape:
    """From (length[, channels]) or (height, width[, channels])."""
    height, width, channels = (*(1,) * (is_signal or len(sizes) == 1), *sizes, 1)[:3]
    return (channels, 1, height) if width == 1 else (channels, height, width)


def stated_shape(model: Any) -> Shape | None:
    if model.signal_shape is None:
        sizes = None if model.image_shape is None else _counts("image_shape", model.image_shape, 3)
        return _planes(sizes, is_signal=False) if sizes else None
    if model.image_shape is not None:
        raise NetwrightError("Give image_shape or signal_shape, not both.")
    return _planes(_counts("signal_shape", model.signal_shape, 2), is_signal=True)


def shape_text(shape: Shape) -> str:
    channels, height, width = shape
    what = f"signals of {counted(width, 'sample')}" if height == 1 else f"{height}x{width} images"
    return what + f" in {channels} channels" * (channels > 1)


def flattened(X: Any, shape: Shape | None) -> tuple[Any, Shape | None]:
    """A row for each image, and the images' shape if that is known by now."""
    if isinstance(X, list | tuple) and len(X) and np.ndim(X[0]) > 1:
        if len(shapes := set(map(np.shape, X))) > 1:
            raise DataError(
                f"The images must have one shape, and these have {listed(list(shapes))}."
            )
        X = np.asarray(X)
    if getattr(X, "ndim", 2) <= 2:
        if (
            shape
            and isinstance(X, np.ndarray)
            and X.shape[1:] != (math.prod(shape),)
            and _fits(X.shape, shape)
        ):
            raise DataError(f"X is one example, of shape {X.shape}. Reshape your data as X[None].")
        return X, shape
    X = np.asanyarray(X)
    if X.ndim > 4 or not X.size:
        raise DataError(f"X must be examples by height by width, and any channels, not {X.shape}.")
    if shape and not _fits(X.shape[1:], shape):
        raise DataError(
            f"The model reads {shape_text(shape)}, and each example in X has the shape "
            f"{X.shape[1:]}." + " Channels come last." * (shape[0] > 1)
        )
    if not shape and X.ndim == 4 and X.shape[1] <= _MOST_COLOURS < X.shape[3]:
        raise DataError(
            f"Channels come last, and X has the shape {X.shape}. Pass np.moveaxis(X, 1, -1) or, if "
            f"there really are {X.shape[3]} channels, give `image_shape=`."
        )
    return X.reshape(len(X), -1), shape or _planes(X.shape[1:], is_signal=False)


def _fits(sizes: tuple[int, ...], shape: Shape) -> bool:
    return [n for n in sizes if n != 1] == [n for n in (*shape[1:], shape[0]) if n != 1]


def settled_shape(shape: Shape | None, schema: Schema, notes: list[str]) -> Shape:
    """The shape of the rows, whose columns must fill it exactly. Adds a note if it is a guess."""
    if others := [column.name for column in schema.columns if column.kind != "number"]:
        raise DataError(
            f"Every input must be a number, and {listed(others)} is not. Leave it out with "
            "`ignore=`."
        )
    n_columns, window = len(schema.columns), windows.Window.of(schema)
    if shape is None and window:
        return len(window.channels), 1, window.length
    if shape is None:
        notes.append("No image_shape was given, so each row was read as one signal.")
        return 1, 1, n_columns
    if n_columns != math.prod(shape):
        left_out = " ".join(note for note in notes[:3] if note.startswith("Left out"))
        raise DataError(
            f"{shape_text(shape).capitalize()} take {math.prod(shape):,} input columns, and there "
            f"are {n_columns:,}. "
            + ("Leave the others out with `ignore=`." if n_columns > math.prod(shape) else left_out)
        )
    return shape


def _normalisations(value: Any) -> tuple[bool, ...]:
    if isinstance(value, bool | np.bool_):
        return (bool(value),) * 3
    names = list(value) if np.iterable(value) and not isinstance(value, str) else [value]
    for name in names:
        require_choice("normalise, unless True or False,", name, _NORMALISATIONS)
    return tuple(name in names for name in _NORMALISATIONS)


def read_blueprint(model: Any, shape: Shape, settings: Settings) -> Blueprint:
    require_choice("network", model.network, ("auto", "lecun"))
    require_choice("pooling", model.pooling, ("auto", "max", "mean"))
    require_flag("global_pooling", model.global_pooling)
    require_flag("fourier", model.fourier)
    if not is_auto(model.kernel_size):
        require_count('kernel_size, unless "auto",', model.kernel_size)
    for name, usual in _FIXED_BY_LECUN.items() if model.network == "lecun" else ():
        if not np.array_equal(getattr(model, name), usual):
            raise NetwrightError(f"LeCun's network has a fixed design, so leave out `{name}=`.")
    return Blueprint(
        shape,
        is_lecun=model.network == "lecun",
        maps=None if is_auto(model.maps) else _counts("maps", model.maps),
        kernel_size=None if is_auto(model.kernel_size) else int(model.kernel_size),
        pooling="max" if is_auto(model.pooling) else model.pooling,
        global_pooling=bool(model.global_pooling),
        hidden=settings.hidden,
        activation=settings.activation,
        dropout=settings.dropout,
        normalise=_normalisations(model.normalise),
        fourier=bool(model.fourier),
    )


def read_jitter(model: Any, shape: Shape, settings: Settings) -> Jitter | None:
    """Left open, only images and windows are augmented: in other signals position may matter."""
    given, (_, height, width) = model.augment, shape
    if isinstance(given, Mapping):
        for name in given:
            require_choice("A key of augment", name, ("shift", "rotation", "zoom"))
        if height == 1 and given.get("rotation"):
            raise NetwrightError("A signal cannot be rotated. Augment it by shift or zoom.")
        return Jitter(shape, **{"shift": 0.0, "rotation": 0.0, **given})
    if is_auto(given):
        takes_noise = not settings.trainer or isinstance(settings.trainer, MiniBatchTrainer)
        given = takes_noise and (height > 1 or bool(windows.Window.of(model.schema_)))
    require_flag('augment, unless "auto" or a mapping,', given)
    if not given:
        return None
    return (
        Jitter(shape, min(height, width) / 16, 10, 0.1)
        if height > 1
        else Jitter(shape, width / 16, 0)
    )
