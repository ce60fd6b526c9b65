"""The arguments of the table estimators, as users give them, and their checks."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, fields, replace
from typing import Any

import numpy as np

from netwright.core.arrays import Doubles
from netwright.core.errors import NetwrightError
from netwright.core.events import Callback
from netwright.core.models.costs import CostMatrix
from netwright.core.models.schema import Schema
from netwright.core.models.table import TableModel
from netwright.core.networks.initial import Init
from netwright.core.networks.layers import CustomActivation
from netwright.core.options import require_choice, require_count, require_flag, require_number
from netwright.core.text import listed, quoted
from netwright.data.parsing import names
from netwright.data.parsing.missing import Missing
from netwright.engine.penalties.kinds import InputPenalty, Penalty, SoftSharing
from netwright.fitting import monotone, options
from netwright.fitting.options import is_auto
from netwright.fitting.settings import Scaling, Settings
from netwright.fitting.stored_arguments import decode_arguments
from netwright.trainers.base import Trainer


@dataclass(repr=False, eq=False)
class NetArguments:
    """The arguments of `NetRegressor`, which `NetClassifier` has too.

    By default, the automatic recipe trains several kinds of network and combines the best. Setting
    `hidden`, `trainer`, `penalties`, `output_activation`, `scaling`, `init`, `restarts` or
    `modular` asks for a plain multilayer perceptron instead.

    Parameters
    ----------
    hidden : "auto", int or sequence of int
        The widths of the hidden layers, such as (12, 8). With given widths, one network is trained
        unless `n_members` asks for more.
    activation : str or CustomActivation
        The hidden units' activation: "auto", "logistic", "tanh", "scaled-tanh", "relu", "silu",
        "linear" or "piecewise-sigmoid".
    trainer : str or Trainer
        "auto", a name with any settings, such as "lm" or "adam:epochs=50", or an object from
        `netwright.trainers`.
    n_members : "auto" or int
        The number of networks in the ensemble. Each holds out its own fold.
    validation : "auto", float or None
        The fraction of the rows to hold out. None trains on every row for exactly the trainer's
        epochs, and gives no validation score and no prediction intervals.
    random_state : int, optional
        The random seed. One seed gives the same model whatever `n_jobs` is.
    n_jobs : int
        The number of threads. -1 uses every core. Under joblib's Dask backend, the networks are
        trained on the cluster instead.
    ordered : "auto" or bool
        Whether the rows are in time order, and so must be held out in consecutive blocks.
    loss : str
        For regression: "auto", "squared", "huber:0.5", "poisson", "gamma", "tweedie:1.5" or
        "quantile:0.9". "auto" tries a log link if the target is never negative and piles up near
        zero. Huber's threshold is in standard deviations of the target. For classification:
        "cross-entropy" or "squared". Bounded output units also allow "cross-entropy" and "atanh".
    weight_decay : float
        λ in a penalty ½λΣw² that is added to the mean loss. Biases are not penalised.
    penalties : Penalty, str or a sequence of those
        Objects from `netwright.penalties`, or text such as "sensitivity:inputs=age,weight=0.1".
        Each adds columns to `history_`.
    dropout : float
        The fraction of hidden units that is switched off in each training step.
    output_activation : str
        "auto" (linear or softmax), "logistic", "tanh", "scaled-tanh" or "piecewise-sigmoid". The
        targets are scaled to lie inside the function's asymptotes. A number sets that margin:
        "tanh:0.2" scales them to ±0.8.
    scaling : str
        How the inputs are scaled: "auto", "standard", "robust", "range", "centre", "none", "pca" or
        "whiten". "pca:0.95" keeps the principal components that hold 95% of the variance.
    init : str
        How the weights are initialised: "auto", "lecun", "glorot", "he", "nguyen-widrow", "uniform"
        or "zeros". A number, as in "uniform:0.5", multiplies the weights.
    restarts : int or mapping
        The number of times to train each member, of which the best is kept. A mapping gives a grid
        of values to try, as in {"hidden": [4, 8], "learning_rate": [0.01, 0.1], "weights": 3},
        where "weights" is the number of random starts for each combination.
    modular : bool
        Whether each output gets its own subnetwork, with its own early stopping.
    categorical, ignore : sequence of str or int
        The names or positions of columns to read as categories, or to leave out.
    missing : "auto", "none", sequence of float or mapping
        The numbers that stand for a missing value, such as [-999], or those for each column. "auto"
        finds codes that are repeated and lie far from a column's other values.
    outliers : {"auto", "keep"}
        "auto" leaves out the rare row with an implausible value, such as a misplaced decimal point.
        "keep" trains on every row.
    monotone : mapping, optional
        A direction for some numeric columns, such as {"age": 1, "water": -1}. With 1, the
        prediction never falls as that input rises. With -1, it never rises. For two classes, this
        applies to the probability of the second class in sorted order.
    effort : float
        How much work the automatic recipe does, as a multiple of the default: 0.2 for a quick look,
        10 for its best result.
    callbacks : sequence of callable
        Functions that are called with a `Progress` during training. Returning True stops the
        training of that network.
    warm_start : bool
        Whether `fit` continues from the present weights and encoding.
    """

    hidden: str | int | Sequence[int] = "auto"
    activation: str | CustomActivation = "auto"
    trainer: str | Trainer = "auto"
    n_members: str | int = "auto"
    validation: str | float | None = "auto"
    random_state: Any = None
    n_jobs: int | None = -1
    _: KW_ONLY
    ordered: str | bool = "auto"
    loss: str = "auto"
    weight_decay: float = 0.0
    penalties: Penalty | str | Sequence[Penalty | str] = ()
    dropout: float = 0.0
    output_activation: str = "auto"
    scaling: str = "auto"
    init: str = "auto"
    restarts: int | Mapping[str, Any] = 1
    modular: bool = False
    categorical: Sequence[str | int] = ()
    ignore: Sequence[str | int] = ()
    missing: Missing = "auto"
    outliers: str = "auto"
    monotone: Mapping[Any, int] | None = None
    effort: float = 1
    callbacks: Sequence[Callback] = ()
    warm_start: bool = False


@dataclass(repr=False, eq=False, kw_only=True)
class ClassifierArguments(NetArguments):
    """The arguments that `NetClassifier` has in addition to those of `NetArguments`.

    Parameters
    ----------
    class_weight : "balanced" or mapping, optional
        A weight for each class label. The probabilities then describe a population in which the
        classes have those weights.
    combine : {"mean", "vote"}
        Whether the members' outputs are averaged, or the members vote. A tied vote goes to the
        first class.
    cost_matrix : array-like or mapping, optional
        The cost of each prediction, with a row for each true class in sorted order. It can also be
        a mapping {(true, predicted): cost}, in which any other mistake costs 1. `predict` then
        returns the class with the lowest expected cost. Training and the probabilities are not
        affected, so it can be set after fitting.
    """

    class_weight: str | Mapping[Any, float] | None = None
    combine: str = "mean"
    cost_matrix: CostMatrix | None = None


@dataclass(repr=False, eq=False)
class ConvArguments:
    """The arguments of `ConvClassifier`. Those not listed here are as for `NetClassifier`.

    Parameters
    ----------
    image_shape : tuple of int, optional
        (height, width) or (height, width, channels). It is not needed if X already has that shape.
    signal_shape : int or tuple of int, optional
        The length, or (length, channels), of one-dimensional signals. It replaces `image_shape`.
    network : {"auto", "lecun"}
        "lecun" is the digit network of LeCun et al. (1989).
    maps : "auto", int or sequence of int
        The number of feature maps in each stage of convolution and pooling, such as (16, 32).
    kernel_size : "auto" or int
        The side length of every kernel.
    pooling : {"auto", "max", "mean"}
        The kind of pooling. "auto" is "max".
    global_pooling : bool
        Whether each of the last maps is pooled to one number, so that position has no effect.
    hidden : "auto", int or sequence of int
        The widths of the dense layers that follow the convolutions.
    fourier : bool
        Whether the network sees Fourier magnitudes, which do not change under circular shifts.
    normalise : bool, str or sequence of str
        For figures on a plain background: any of "centre", "rescale" and "deskew", or True for all
        three.
    augment : "auto", bool or mapping
        Whether to distort the training examples at random. A mapping sets the limits, as in
        {"shift": 1, "rotation": 10, "zoom": 0.1}, in pixels, degrees and fractions of the size.
        "auto" augments images, and windows cut from a recording.
    """

    image_shape: Sequence[int] | None = None
    _: KW_ONLY
    signal_shape: int | Sequence[int] | None = None
    network: str = "auto"
    maps: str | int | Sequence[int] = "auto"
    kernel_size: str | int = "auto"
    pooling: str = "auto"
    global_pooling: bool = False
    hidden: str | int | Sequence[int] = "auto"
    activation: str | CustomActivation = "auto"
    fourier: bool = False
    normalise: bool | str | Sequence[str] = False
    augment: str | bool | Mapping[str, float] = "auto"
    trainer: str | Trainer = "auto"
    n_members: str | int = "auto"
    validation: str | float | None = "auto"
    ordered: str | bool = "auto"
    weight_decay: float = 0.0
    dropout: float = 0.0
    class_weight: str | Mapping[Any, float] | None = None
    cost_matrix: CostMatrix | None = None
    ignore: Sequence[str | int] = ()
    callbacks: Sequence[Callback] = ()
    warm_start: bool = False
    random_state: Any = None
    n_jobs: int | None = -1


TableArguments = NetArguments | ConvArguments
BY_KIND: dict[str, type[TableArguments]] = {
    "regressor": NetArguments,
    "classifier": ClassifierArguments,
    "conv": ConvArguments,
}


def arguments_of(given: TableModel | TableArguments) -> TableArguments:
    """The arguments stored in a model. An estimator holds its own, and is returned as it is."""
    if isinstance(given, TableModel):
        return BY_KIND[given.kind](**decode_arguments(given.arguments))
    return given


def as_dict(arguments: TableArguments) -> dict[str, Any]:
    return {each.name: getattr(arguments, each.name) for each in fields(arguments)}


def common(arguments: TableArguments) -> NetArguments:
    """The arguments that do not concern convolution."""
    if isinstance(arguments, NetArguments):
        return arguments
    shared = {each.name for each in fields(ClassifierArguments)}
    own = {name: value for name, value in as_dict(arguments).items() if name in shared}
    # A pixel or a sample has no column of its own in which a code could stand out.
    return ClassifierArguments(**own, missing="none")


def read_settings(arguments: TableArguments) -> Settings:
    given = common(arguments)
    if not is_auto(given.n_members):
        require_count('n_members, unless "auto",', given.n_members)
    held_out = None if given.validation is None or is_auto(given.validation) else given.validation
    if held_out is not None:
        require_number('validation, unless "auto" or None,', held_out, 1)
    if not (is_auto(given.ordered) or isinstance(given.ordered, bool | np.bool_)):
        raise NetwrightError(f'ordered must be "auto", True or False, not {given.ordered!r}.')
    require_number("weight_decay", given.weight_decay, zero=True)
    require_number("dropout", given.dropout, 1, zero=True)
    combine = given.combine if isinstance(given, ClassifierArguments) else "mean"
    require_choice("combine", combine, ("mean", "vote"))
    require_choice("outliers", given.outliers, ("auto", "keep"))
    require_flag("modular", given.modular)
    require_number("effort", given.effort)
    hidden = None if is_auto(given.hidden) else options.read_hidden(given.hidden)
    trainer = None if is_auto(given.trainer) else options.read_trainer(given.trainer)
    output = options.read_output(given.output_activation)
    restarts = options.read_restarts(given.restarts, hidden, trainer)
    classifies = isinstance(given, ClassifierArguments)
    settings = Settings(
        loss=options.read_loss(given.loss, output, trainer, classifies=classifies),
        hidden=restarts[0].hidden if restarts else hidden,
        activation=None if is_auto(given.activation) else options.read_activation(given.activation),
        trainer=trainer,
        n_members=None if is_auto(given.n_members) else int(given.n_members),
        validate=given.validation is not None,
        held_out=None if held_out is None else float(held_out),
        ordered=None if is_auto(given.ordered) else bool(given.ordered),
        weight_decay=float(given.weight_decay),
        dropout=float(given.dropout),
        callbacks=options.read_callbacks(given.callbacks),
        n_jobs=options.read_jobs(given.n_jobs),
        chooses_loss=is_auto(given.loss),
        keeps_outliers=given.outliers == "keep",
        monotone=options.read_monotone(given.monotone),
        effort=float(given.effort),
        scaling=options.named(Scaling, "scaling", given.scaling),
        init=options.named(Init, "init", given.init),
        output=output,
        restarts=restarts,
        votes=combine == "vote",
        modular=bool(given.modular),
        penalties=options.read_penalties(given.penalties),
    )
    _require_consistent(settings)
    return settings


def _require_consistent(settings: Settings) -> None:
    if settings.monotone:
        monotone.require_compatible(settings)
    trains_on = settings.trainer and settings.trainer.train_on
    if trains_on and not settings.validate:
        raise NetwrightError(
            "train_on continues after early stopping, so it needs `validation=auto`."
        )
    if settings.votes and (settings.n_members or 1) < 2:
        raise NetwrightError("A vote needs several networks. Set `n_members=5`, say.")
    if settings.votes and settings.modular:
        raise NetwrightError("A modular net's subnets cannot vote. Leave `combine=mean`.")
    if settings.modular and len({len(each.hidden or ()) for each in settings.restarts}) > 1:
        raise NetwrightError("A modular net's restarts must all have equally many hidden layers.")
    if sum(isinstance(penalty, SoftSharing) for penalty in settings.penalties) > 1:
        raise NetwrightError(
            "The weights can share only one mixture. Use one SoftSharing penalty with more "
            "components."
        )
    for penalty in settings.penalties:
        if penalty.is_searched and not settings.validate:
            raise NetwrightError(
                "A search for a penalty's weight needs held-out rows. Set `validation=auto`."
            )
        if penalty.is_steered and trains_on:
            raise NetwrightError(
                "Training with a fuzzy weight never stops early, so leave train_on off."
            )
        chooses = isinstance(penalty, InputPenalty) and penalty.inputs is not None
        if chooses and settings.scaling and settings.scaling.rotates:
            raise NetwrightError(
                "Principal axes mix the columns, so a penalty cannot single any out. Set "
                "`scaling=standard`."
            )


def located(settings: Settings, schema: Schema) -> Settings:
    """The settings, with the columns that `monotone` and penalties name turned into positions."""
    settings = replace(settings, directions=monotone.column_directions(settings, schema))
    if not settings.penalties:
        return settings
    penalties = [
        _on_columns(penalty, schema) if isinstance(penalty, InputPenalty) else penalty
        for penalty in settings.penalties
    ]
    return replace(settings, penalties=tuple(penalties))


def _on_columns(penalty: InputPenalty, schema: Schema) -> Penalty:
    columns = schema.columns
    usable = {c.name: at for at, c in enumerate(columns) if penalty.simplified or not c.n_codes}
    chosen = [schema.names[at] for at in names.select(penalty.inputs, schema.names)]
    for name in chosen:
        if name not in {column.name for column in columns}:
            raise NetwrightError(f"A penalty names {quoted(name)}, which the model leaves out.")
        if name not in usable:
            raise NetwrightError(
                f"{quoted(name)} holds categories, which have no slope. Use a sensitivity with "
                "simplified=True, or leave the column out with `ignore=`."
            )
    if not (chosen := list(usable) if penalty.inputs is None else chosen):
        raise NetwrightError(f"The {penalty.name} penalty needs at least one numeric input.")
    return replace(penalty, inputs=[usable[name] for name in chosen])


def read_class_weights(
    arguments: TableArguments, classes: Sequence[Any], totals: Doubles
) -> Doubles:
    """A weight for each class, given the total weight of its rows."""
    given = common(arguments)
    weights = given.class_weight if isinstance(given, ClassifierArguments) else None
    if isinstance(weights, str) and weights == "balanced":
        return np.divide(totals.mean(), totals, out=np.ones(len(classes)), where=totals > 0)
    if weights is None:
        return np.ones(len(classes))
    if not isinstance(weights, Mapping):
        raise NetwrightError(f'class_weight must be "balanced" or a mapping, not {weights!r}.')
    # A fold of a cross-validation may lack a class, so extra keys alone are no mistake.
    if (unknown := set(weights) - set(classes)) and set(classes) - set(weights):
        raise NetwrightError(f"class_weight names {listed(list(unknown))}, which y never holds.")
    for weight in weights.values():
        require_number("A class weight", weight, zero=True)
    return np.array([weights.get(label, 1.0) for label in classes], np.float64)
