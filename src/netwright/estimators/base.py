"""The base class of the estimators, which hold their arguments and the last fitted model."""

import copy
from dataclasses import replace
from typing import Any, Self

from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from netwright.core.files import FilePath
from netwright.core.models.model import HasModel, M
from netwright.fitting.stored_arguments import decode_arguments, encode_arguments


class Estimator(BaseEstimator, HasModel[M]):
    """A scikit-learn estimator around a fitted model.

    A fit sets `_model` as its last step, so a fit that fails leaves the previous model intact.
    """

    _model: M

    def __sklearn_is_fitted__(self) -> bool:
        return "_model" in vars(self)

    @property
    def _fitted(self) -> M:
        try:
            return self._model
        except AttributeError:
            name = type(self).__name__
            raise NotFittedError(f"This {name} is not fitted yet: call fit.") from None

    @property
    def model_(self) -> M:
        """The fitted model as plain data, with the estimator's current arguments."""
        return replace(self._fitted, arguments=encode_arguments(self.get_params(deep=False)))

    @classmethod
    def from_model(cls, model: M) -> Self:  # type: ignore[misc]
        """Create a fitted estimator from a model, with the arguments that the model stores."""
        estimator = cls(**decode_arguments(model.arguments))
        estimator._model = model
        return estimator

    def with_model(self, model: M, **changes: Any) -> Self:  # type: ignore[misc]
        """Return a copy of the estimator that holds `model`, with `changes` to its arguments."""
        other = copy.copy(self)
        # A parameter search changes a trainer in place, so the copy needs its own.
        if "trainer" in (arguments := self.get_params(deep=False)):
            changes = {"trainer": copy.deepcopy(arguments["trainer"]), **changes}
        other.set_params(**changes)
        other._model = model  # noqa: SLF001 (a copy of self)
        return other

    def save(self, path: FilePath) -> None:
        """Save the model to a file that `netwright.load` opens. The file holds no training rows.

        Parameters
        ----------
        path : str or path
            Where to save. An existing file is replaced only if it is empty or a netwright model.
        """
        self.model_.save(path)
