"""Opening a model file as an estimator."""

from typing import Any

import netwright
from netwright.core.files import FilePath
from netwright.core.models.model import FILE_FAULTS, Model, read_model, unusable_file


def as_estimator(model: Model) -> Any:
    """Wrap a model in a fitted estimator of the matching class."""
    return getattr(netwright, model.estimator_name).from_model(model)


def load(path: FilePath) -> Any:
    """Load a saved model. Loading runs no code from the file, and checks every array's shape.

    Parameters
    ----------
    path : str or path
        A file that an estimator's `save` method or a `netwright` command wrote.

    Returns
    -------
    estimator
        A fitted estimator of the class that was saved, such as `NetRegressor` or `NARX`.

    Raises
    ------
    ModelFileError
        If the file is not a netwright model, is damaged, or needs a newer version of netwright.
    """
    model = read_model(path)
    try:
        return as_estimator(model)
    except FILE_FAULTS as error:  # Its arguments are not those of the estimator.
        raise unusable_file(path, error) from error
