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


def is_dynamic(model: Model | HasModel[Model]) -> bool:
    """Which of the two kinds of report the model gets. One that gets neither is refused."""
    model_class = model.model_class if isinstance(model, HasModel) else type(model)
    if not issubclass(model_class, DynamicModel | TableModel):
        raise NetwrightError(
            "A report needs a regressor, a classifier or a dynamic model, and this is a "
            f"{class_name(model)}."
        )
    return issubclass(model_class, DynamicModel)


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
    """One page on a fitted model and this data. It is saved at `path`, if that is given.

    For a dynamic model, X and y are the inputs and outputs of a recording, or lists of several.

    Parameters
    ----------
    what_if : whether a model of a table gets the panel in which the reader sets its inputs. The
        page then holds the whole model.
    exposure : for a model of rates, as for `fit`. By default, its column of X.
    X_train, y_train : the training table, for an overfitting verdict and a closer comparison.
    warmup : the measured samples that start a dynamic model's free run. As for `free_run`.
    times : a number or a date for each sample of a recording. By default, those of its index or
        its column of dates.
    row_numbers : by which the reader knows the rows. By default they count from 0.
    source : a name for the data, such as its file's.
    trained_on : True if the model was fitted on this data. Otherwise its summaries decide.
    notes : more lines for the page's notes.
    """
    known = Origin(row_numbers=None if row_numbers is None else np.asarray(row_numbers), **origin)
    if path is not None:
        check_writable(path, PAGE)
    if is_dynamic(model):
        if X_train is not None or y_train is not None:
            raise NetwrightError(
                "Training data can be compared only for a model of a table's rows."
            )
        if exposure is not None:
            raise NetwrightError("`exposure=` is for a model of a table's rows.")
        # Each kind is imported when it is needed, since other pages need neither.
        from netwright.views.reports.dynamic import DynamicReport

        dynamic = as_model(model)
        assert isinstance(dynamic, DynamicModel)
        page = DynamicReport(dynamic, X, y, known, warmup, times).page()
    else:
        if warmup is not None or times is not None:
            raise NetwrightError(
                "`warmup=` and `times=` are for dynamic models, and this one is of a table's rows."
            )
        from netwright.views.reports.tables import TableReport

        page = TableReport(
            as_table_model(model, "A report"),
            X,
            y,
            known,
            exposure,
            X_train=X_train,
            y_train=y_train,
        ).page(what_if=what_if)
    if path is not None:
        page.save(path)
    return page
