"""The user's X, y, weights and groups, as the numbers that a model reads.

Usual input is checked here. Anything else goes to scikit-learn's validators, which are slow to
import, and which word the errors as its users expect.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netwright.core.arrays import Doubles, Floats, Indices
from netwright.core.errors import DataError
from netwright.core.models.schema import Column, Schema
from netwright.core.models.table import TableSignature
from netwright.core.networks.images import Shape
from netwright.core.text import CellError, counted, listed, quoted
from netwright.data import labelled
from netwright.data.limits import MAX_CLASSES
from netwright.data.parsing.columns import extract

_MAX_COLOURS = 4


def read_inputs(signature: TableSignature, X: Any) -> Floats:
    """The rows of X, with a column for each of the model's. They may hold infinity."""
    if signature.image_shape:
        X, _ = flattened(X, signature.image_shape)
    return extract(signature.schema, X)


def finite_inputs(signature: TableSignature, X: Any) -> Floats:
    """The same, with infinity refused."""
    return require_finite(signature.schema, read_inputs(signature, X))


def require_finite(schema: Schema, values: Floats) -> Floats:
    if np.isinf(values).any():
        raise locate_infinity(schema, values)
    return values


def locate_infinity(schema: Schema, values: Floats) -> CellError:
    row, column = np.argwhere(np.isinf(values))[0]
    return CellError.infinite(schema.columns[column].name, int(row))


def require_target(y: Any) -> None:
    if y is None:
        raise DataError("fit requires y to be passed, but the target y is None")


def require_length(name: str, array: NDArray[Any], n_rows: int) -> None:
    if len(array) != n_rows:
        raise DataError(
            f"Found input variables with inconsistent numbers of samples: X has {n_rows} rows, "
            f"and {name} has {len(array)}."
        )


def rows_with_targets(
    signature: TableSignature, X: Any, y: Any, sample_weight: Any = None
) -> tuple[Any, ...]:
    """X, y and the weights without the rows that lack a target. y comes in the model's order."""
    require_target(y)
    y = labelled.in_order(y, signature.target_names)
    return labelled.known_rows(signature.schema.target_missing, X, y, sample_weight=sample_weight)


def read_measured(
    signature: TableSignature, y: Any, weights: Doubles
) -> tuple[Doubles, Doubles, list[str]]:
    """Targets with NaN in any gaps, weights in which an empty row counts for nothing, and notes."""
    require_target(y)
    y, codes = labelled.in_order(y, signature.target_names), signature.schema.target_missing
    y, is_gap = labelled.fill_partial_rows(codes, y)
    y, weights, notes = labelled.weigh_out_unknown(codes, y, weights)
    targets = read_targets(signature, y)
    require_length("y", targets, len(weights))
    return (targets if is_gap is None else np.where(is_gap, np.nan, targets)), weights, notes


def read_targets(signature: TableSignature, y: Any) -> Doubles:
    """A column for each of the model's targets, or one column of class numbers."""
    if signature.classes is not None:
        return _class_numbers(signature.classes, y)
    names = signature.target_names
    targets = _as_numbers(labelled.in_order(y, names), "y")
    targets = targets.reshape(len(targets), -1)
    if targets.shape[1] != len(names):
        raise DataError(f"y has {targets.shape[1]} columns, and the model has {len(names)}.")
    return targets


def _as_numbers(given: Any, name: str) -> Doubles:
    array = np.asarray(given)
    if array.dtype.kind in "fiub" and array.ndim in (1, 2) and array.size:
        numbers = np.ascontiguousarray(array, np.float64)
        if np.isfinite(numbers).all():
            return numbers
    from sklearn.utils import check_array

    return check_array(given, ensure_2d=False, dtype=np.float64, order="C", input_name=name)


def read_labels(y: Any, *, warn: bool = False) -> NDArray[Any]:
    """A label for each row. `warn` is for a column vector, as in scikit-learn."""
    labels = np.asarray(y)
    if labels.ndim != 1 or labels.dtype.kind not in "biuUO":
        from sklearn.utils import assert_all_finite, column_or_1d

        labels = column_or_1d(labels, warn=warn and not hasattr(y, "columns"))
        if labels.dtype != object:
            assert_all_finite(labels, input_name="y")
    if labels.dtype == object and not all(isinstance(label, str) for label in set(labels)):
        labels = np.array(labels.tolist()) if len({*map(type, labels)}) == 1 else labels
        if labels.dtype == object or (labels != labels).any():
            raise DataError(
                "Unknown label type: y holds missing labels, or labels of several types. Give "
                "every row a label, all text or all numbers."
            )
    return labels


def learn_classes(y: Any, weights: Doubles | None = None) -> NDArray[Any]:
    """The different labels, in sorted order."""
    labels = read_labels(y, warn=True)
    classes = learnable = np.unique(labels)
    if classes.dtype.kind == "f" and (classes % 1).any():
        raise DataError(
            "Unknown label type: continuous. y holds fractions, so use NetRegressor, or give the "
            "labels as text."
        )
    if weights is not None:
        require_length("y", labels, len(weights))
        learnable = classes if weights.all() else np.unique(labels[weights > 0])
    if len(learnable) < 2:
        only = listed(learnable.tolist())
        raise DataError(f"y has only one class, {only}: there is nothing to learn.")
    if len(classes) > MAX_CLASSES:
        raise DataError(
            f"y has {len(classes):,} classes, and the limit is {MAX_CLASSES:,}. Merge classes or, "
            "for a quantity, use NetRegressor."
        )
    return classes


def _class_numbers(classes: NDArray[Any], y: Any) -> Doubles:
    labels = read_labels(y).tolist()
    numbers = {label: number for number, label in enumerate(classes.tolist())}
    if unknown := set(labels) - set(numbers):
        raise DataError(
            f"y holds {listed(sorted(unknown))}, but the model's classes are "
            f"{listed(list(numbers))}. A new class needs a new model."
        )
    return np.fromiter(map(numbers.__getitem__, labels), np.float64).reshape(-1, 1)


def read_weights(sample_weight: Any, n_rows: int) -> Doubles:
    if sample_weight is None:
        return np.ones(n_rows)
    if isinstance(sample_weight, np.ma.MaskedArray):
        sample_weight = sample_weight.filled(0)
    weights = _as_numbers(sample_weight, "sample_weight")
    if weights.ndim != 1:
        raise DataError("sample_weight must have one number for each row.")
    require_length("sample_weight", weights, n_rows)
    if (weights < 0).any():
        raise DataError("Negative values in sample_weight make no sense: use 0 to leave a row out.")
    if not weights.any():
        raise DataError("Sample weights must contain at least one non-zero number.")
    return weights


def exposure_for(signature: TableSignature, X: Any, given: Any) -> Any:
    """The exposure that turns the model's rates into totals: `given`, or its column in X."""
    name = signature.exposure
    if name is None and given is not None:
        raise DataError("This model was fitted without `exposure=`, so leave it out here.")
    if name is None or given is not None:
        return given
    if name not in map(str, getattr(X, "columns", ())):
        raise DataError(
            "This model predicts rates, so it needs each row's exposure to compute totals. Give "
            f"`exposure=`, or a column {quoted(name)}."
        )
    return name


def read_exposure(exposure: Any, X: Any, n_rows: int) -> Doubles:
    """One number for all rows, one for each, or the name of a column of X."""
    if isinstance(exposure, str):
        if not hasattr(X, "columns"):
            raise DataError("X has no column names, so give `exposure=` as a number for each row.")
        exposure = extract(Schema((exposure,), (Column(exposure),), named=True), X)[:, 0]
    numbers = _as_numbers(
        np.full(n_rows, exposure) if np.isscalar(exposure) else exposure, "exposure"
    )
    if numbers.ndim != 1 or (numbers < 0).any():
        raise DataError("exposure must have one number for each row, and none below 0.")
    require_length("exposure", numbers, n_rows)
    return numbers


def read_groups(groups: Any, n_rows: int | None = None) -> Indices | None:
    if groups is None:
        return None
    labels = np.asarray(groups)
    if labels.ndim != 1:
        raise DataError("groups must have one label for each row.")
    require_length("groups", labels, len(labels) if n_rows is None else n_rows)
    if labels.dtype == object:  # Mixed types cannot be sorted.
        labels = labels.astype(str)
    return np.unique(labels, return_inverse=True)[1]


def planes(sizes: Sequence[int], *, is_signal: bool = False) -> Shape:
    """(channels, height, width), from (length[, channels]) or (height, width[, channels])."""
    if is_signal or len(sizes) == 1:
        sizes = (1, *sizes)
    height, width, channels = (*sizes, 1)[:3]
    return (channels, 1, height) if width == 1 else (channels, height, width)


def shape_text(shape: Shape) -> str:
    channels, height, width = shape
    what = f"signals of {counted(width, 'sample')}" if height == 1 else f"{height}x{width} images"
    return f"{what} in {channels} channels" if channels > 1 else what


def flattened(X: Any, shape: Shape | None) -> tuple[Any, Shape | None]:
    """A row for each image, and the images' shape if that is known by now."""
    if isinstance(X, list | tuple) and len(X) and np.ndim(X[0]) > 1:
        if len(shapes := set(map(np.shape, X))) > 1:
            found = listed(list(shapes))
            raise DataError(f"The images must have one shape, and these have {found}.")
        X = np.asarray(X)
    if getattr(X, "ndim", 2) <= 2:
        if shape and isinstance(X, np.ndarray) and _is_one_example(X, shape):
            raise DataError(f"X is one example, of shape {X.shape}. Reshape your data as X[None].")
        return X, shape
    X = np.asanyarray(X)
    if X.ndim > 4 or not X.size:
        raise DataError(f"X must be examples by height by width, and any channels, not {X.shape}.")
    if shape and not _fits(X.shape[1:], shape):
        hint = " Channels come last." if shape[0] > 1 else ""
        raise DataError(
            f"The model reads {shape_text(shape)}, and each example in X has the shape "
            f"{X.shape[1:]}.{hint}"
        )
    if not shape and X.ndim == 4 and X.shape[1] <= _MAX_COLOURS < X.shape[3]:
        raise DataError(
            f"Channels come last, and X has the shape {X.shape}. Pass np.moveaxis(X, 1, -1) or, if "
            f"there really are {X.shape[3]} channels, give `image_shape=`."
        )
    return X.reshape(len(X), -1), shape or planes(X.shape[1:])


def _is_one_example(X: NDArray[Any], shape: Shape) -> bool:
    return X.shape[1:] != (math.prod(shape),) and _fits(X.shape, shape)


def _fits(sizes: tuple[int, ...], shape: Shape) -> bool:
    channels, height, width = shape
    return [n for n in sizes if n != 1] == [n for n in (height, width, channels) if n != 1]
