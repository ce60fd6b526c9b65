"""The report on any model that predicts."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from netwright.core.errors import NetwrightError
from netwright.core.files import PAGE, FilePath, check_writable
from netwright.core.models.dynamic import DynamicModel
from netwright.core.models.model import HasModel, Model, as_model, class_name
from netwright.core.models.table import TableModel, TableModelLike, as_table_model
from netwright.views.page import Page
from netwright.views.reports.parts import Origin


def require_reportable(model: Model | HasModel[Model]) -> TableModel | DynamicModel:
    """Return the fitted model, or refuse one of a kind that has no report."""
    model_class = model.model_class if isinstance(model, HasModel) else type(model)
    if issubclass(model_class, TableModel):
        return as_table_model(model, "A report")
    if issubclass(model_class, DynamicModel) and isinstance(
        fitted := as_model(model), DynamicModel
    ):
        return fitted
    raise NetwrightError(
        "A report needs a regressor, a classifier or a dynamic model, and this is a "
        f"{class_name(model)}."
    )


def report(
    model: TableModelLike | DynamicModel | HasModel[DynamicModel],
    X: Any,
    y: Any,
    path: FilePath | None = None,
    *,
    what_if: bool = True,
    exposure: Any = None,
    X_train: Any = None,
    y_train: Any = None,
    warmup: int | None = None,
    times: ArrayLike | None = None,
    row_numbers: ArrayLike | None = None,
    **origin: Any,
) -> Page:
    """Build a one-page HTML report on how a fitted model does on some data.

    Parameters
    ----------
    model : fitted estimator
        A regressor, a classifier or a dynamic model.
    X, y : array-like
        The inputs and targets to report on. For a dynamic model, the inputs and outputs of a
        recording, or lists with those of several.
    path : str or path, optional
        Where to save the page.
    what_if : bool
        For a model of a table: whether to add a panel in which the reader can try out inputs. The
        page then contains the whole model.
    exposure : array-like or str, optional
        For a model of rates, as for `fit`. By default, the model's exposure column in X.
    X_train, y_train : array-like, optional
        The training data. With it, the report checks for overfitting, and compares X with the
        training rows in more detail.
    warmup : int, optional
        For a dynamic model: the number of measured samples that set the initial state, as for
        `free_run`.
    times : array-like, optional
        For a dynamic model: a number or a date for each sample. By default, they come from the
        recording's index or its column of dates.
    row_numbers : array-like, optional
        The numbers by which the report refers to the rows. By default they count from 0.
    **origin
        What else is known of the data. `source` is a name for it, such as its file's. `trained_on`
        is True if the model was fitted on it; by default, this is inferred from the model's
        summaries. `notes` are extra lines for the page's notes.

    Returns
    -------
    Page
        The report, which a notebook displays.
    """
    known = Origin(row_numbers=None if row_numbers is None else np.asarray(row_numbers), **origin)
    if path is not None:
        check_writable(path, PAGE)
    fitted = require_reportable(model)
    if isinstance(fitted, DynamicModel):
        if X_train is not None or y_train is not None:
            raise NetwrightError(
                "Training data can be compared only for a model of a table's rows."
            )
        if exposure is not None:
            raise NetwrightError("`exposure=` is for a model of a table's rows.")
        # Each kind is imported when it is needed, since other pages need neither.
        from netwright.views.reports.dynamic import DynamicReport

        page = DynamicReport(fitted, X, y, known, warmup, times).page()
    else:
        if warmup is not None or times is not None:
            raise NetwrightError(
                "`warmup=` and `times=` are for dynamic models, and this one is of a table's rows."
            )
        from netwright.views.reports.tables import TableReport

        training = {"X_train": X_train, "y_train": y_train}
        page = TableReport(fitted, X, y, known, exposure, **training).page(what_if=what_if)
    if path is not None:
        page.save(path)
    return page
