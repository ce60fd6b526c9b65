"""The estimators that tools fit again: ours, or for cross-validation any of scikit-learn's kind."""

from typing import Any, Protocol, Self, TypeVar, runtime_checkable

from sklearn.base import is_classifier, is_regressor
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, has_fit_parameter

from netwright.core.errors import NetwrightError
from netwright.core.models.model import HasModel
from netwright.core.models.table import require_table_kind
from netwright.data.model_inputs import exposure_for
from netwright.estimators.tables import NetClassifier, NetRegressor, TableEstimator

E = TypeVar("E", bound=TableEstimator)  # A tool returns an estimator of the class it was given.

# They say what the columns and classes mean, and nothing of how a network is trained.
_DATA_ARGUMENTS = (
    "categorical",
    "ignore",
    "missing",
    "ordered",
    "outliers",
    "monotone",
    "class_weight",
    "cost_matrix",
)


@runtime_checkable
class Predictor(Protocol):
    """Any scikit-learn regressor or classifier."""

    def fit(self, X: Any, y: Any) -> Self: ...
    def predict(self, X: Any) -> Any: ...
    def get_params(self, deep: bool = True) -> dict[str, Any]: ...
    def set_params(self, **params: Any) -> Self: ...
    def __sklearn_tags__(self) -> Tags: ...


@runtime_checkable
class Classifier(Predictor, Protocol):
    """A fitted one."""

    @property
    def classes_(self) -> Any: ...


def require_estimator(given: object, tool: str) -> None:
    """Refuse all but an estimator of ours for tables."""
    require_table_kind(given, tool)
    if not isinstance(given, TableEstimator):
        raise NetwrightError(f"{tool} trains networks, so it needs the estimator, not its model_.")


def require_predictor(given: object, tool: str) -> None:
    """The same, but a regressor or classifier of another library will do too."""
    is_foreign = isinstance(given, Predictor) and not isinstance(given, HasModel | type)
    if not (is_foreign and (is_classifier(given) or is_regressor(given))):
        require_estimator(given, tool)


def is_fitted(estimator: TableEstimator) -> bool:
    try:
        check_is_fitted(estimator)
    except NotFittedError:
        return False
    return True


def exposure_of(estimator: Predictor, X: Any, given: Any) -> Any:
    """The exposure for new fits of an estimator. A fitted one of ours knows if it needs any."""
    if given is None and isinstance(estimator, TableEstimator) and is_fitted(estimator):
        return exposure_for(estimator.model_, X, None)
    if given is not None and not has_fit_parameter(estimator, "exposure"):
        raise NetwrightError(f"A {type(estimator).__name__} takes no `exposure=`.")
    return given


def plain_estimator(like: Predictor, *kept: str, **arguments: Any) -> NetRegressor | NetClassifier:
    """A new dense estimator that reads tables as `like` does, and has its seed and `kept` too."""
    given = like.get_params(deep=False) if isinstance(like, TableEstimator) else {}
    names = (*_DATA_ARGUMENTS, "random_state", *kept)
    kind = NetClassifier if is_classifier(like) else NetRegressor
    return kind(**{name: given[name] for name in names if name in given}, **arguments)
