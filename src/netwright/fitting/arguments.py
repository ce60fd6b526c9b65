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

    Parameters
    ----------
    hidden : "auto" or widths such as (12, 8)
        Given widths mean the plain textbook network, with one member unless `n_members` says more.
    activation : "auto", "logistic", "tanh", "scaled-tanh", "relu", "silu", "linear",
        "piecewise-sigmoid" or a `CustomActivation`.
    trainer : "auto", a name such as "lm" or "adam:epochs=50", or an object from `trainers`.
    n_members : "auto" or int
        Networks in the ensemble. Each holds out its own fold.
    validation : "auto", None or a share of the rows to hold out
        None trains on every row for exactly the trainer's epochs, with no score and no intervals.
    ordered : "auto" or bool
        Whether the rows are a log in time order, and so must be held out in blocks.
    loss : "auto", "squared", "huber:0.5", "poisson", "gamma", "tweedie:1.5" or "quantile:0.9"
        "auto" tries a log link for a target that crowds against zero. Huber's threshold is in
        standard deviations of the target. Classes take "cross-entropy" or "squared", and bounded
        output units "cross-entropy" or "atanh" too.
    weight_decay : λ in a penalty ½λΣw² on the mean loss. Biases are exempt.
    penalties : objects from `penalties`, or text such as "sensitivity:inputs=age,weight=0.1"
        They mean the plain textbook network, and each adds columns to `history_`.
    dropout : the share of hidden units that each training step silences.
    output_activation : "auto" (linear or softmax), "logistic", "tanh", "scaled-tanh" or
        "piecewise-sigmoid"
        Targets are kept inside the asymptotes: "tanh:0.2" makes them ±0.8. This and the next four
        arguments each mean the plain textbook network.
    scaling : "auto", "standard", "robust", "range", "centre", "none", "pca" or "whiten"
        "pca:0.95" keeps the axes that hold that share of the variance.
    init : "auto", "lecun", "glorot", "he", "nguyen-widrow", "uniform" or "zeros"
        "uniform:0.5" scales the weights by that gain.
    restarts : a number of attempts for each member, of which the best is kept
        Or the values to try, as in {"hidden": [4, 8], "learning_rate": [0.01, 0.1], "weights": 3}.
    modular : whether each output gets a subnet of its own, which stops by itself.
    categorical, ignore : names or positions of columns to read as categories, or to leave out.
    missing : "auto", "none", numbers such as [-999] that mean "missing", or those by column
        "auto" finds codes that are repeated and lie far from a column's other values.
    outliers : "auto" or "keep"
        "auto" leaves out the odd row with a value that cannot be real, such as a slipped point.
    monotone : a direction for some numeric columns, such as {"age": 1, "water": -1}
        With 1, no prediction ever falls as that input rises. With -1, none ever rises. Of two
        classes, that holds for the probability of the second in sorted order.
    effort : how much work the automatic recipe spends: 0.2 for a quick look, 10 for its best.
    callbacks : functions that are given a `Progress`. Returning True stops that network.
    warm_start : whether `fit` goes on from the weights and encoding that it has.
    random_state : a seed. It gives the same model whatever `n_jobs` is.
    n_jobs : threads; -1 uses every core. Under joblib's Dask backend, the cluster trains instead.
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
    """The arguments that `NetClassifier` has beside those of `NetArguments`.

    Parameters
    ----------
    class_weight : None, "balanced" or a mapping from label to weight
        Probabilities then describe a population in which the classes are so weighted.
    combine : "mean" of the members' outputs, or a "vote", in which a tie goes to the first class.
    cost_matrix : what each answer costs, with a row for each true class in sorted order
        Or a mapping {(true, predicted): cost}, in which other mistakes cost 1. `predict` then gives
        the class of least expected cost. Training and probabilities stay as they are, so it can
        be set after a fit.
    """

    class_weight: str | Mapping[Any, float] | None = None
    combine: str = "mean"
    cost_matrix: CostMatrix | None = None


@dataclass(repr=False, eq=False)
class ConvArguments:
    """The arguments of `ConvClassifier`. Those not listed here are as for `NetClassifier`.

    Parameters
    ----------
    image_shape : (height, width) or (height, width, channels). Shaped examples give it themselves.
    signal_shape : length or (length, channels), in place of `image_shape`.
    network : "auto", or "lecun" for the digit network of LeCun et al. (1989).
    maps : for each stage of convolution and pooling, its number of maps, such as (16, 32).
    kernel_size : the side of every kernel.
    pooling : "max" or "mean".
    global_pooling : whether each last map is pooled whole, so that position plays no part.
    hidden : widths of the dense layers that follow.
    fourier : whether the network sees Fourier magnitudes, which ignore circular shifts.
    normalise : True, or any of "centre", "rescale" and "deskew", for figures on a plain background.
    augment : "auto", True, False, or limits such as {"shift": 1, "rotation": 10, "zoom": 0.1}
        In pixels, degrees and shares of the size. "auto" augments images and windows of a log.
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
    """Those that a model holds. An estimator is its own arguments."""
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
        raise NetwrightError("train_on follows early stopping, so it needs `validation=auto`.")
    if settings.votes and (settings.n_members or 1) < 2:
        raise NetwrightError("A vote needs several networks. Set `n_members=5`, say.")
    if settings.votes and settings.modular:
        raise NetwrightError("A modular net's subnets cannot vote. Leave `combine=mean`.")
    if settings.modular and len({len(each.hidden or ()) for each in settings.restarts}) > 1:
        raise NetwrightError("A modular net's restarts must all have equally many hidden layers.")
    if sum(isinstance(penalty, SoftSharing) for penalty in settings.penalties) > 1:
        raise NetwrightError("The weights can share only one mixture. Give it more components.")
    for penalty in settings.penalties:
        if penalty.is_searched and not settings.validate:
            raise NetwrightError(
                "A search for a penalty's weight needs held-out rows. Set `validation=auto`."
            )
        if penalty.is_steered and trains_on:
            raise NetwrightError("A fuzzy weight never stops early, so leave train_on off.")
        chooses = isinstance(penalty, InputPenalty) and penalty.inputs is not None
        if chooses and settings.scaling and settings.scaling.rotates:
            raise NetwrightError(
                "Principal axes mix the columns, so a penalty cannot single any out. Set "
                "`scaling=standard`."
            )


def located(settings: Settings, schema: Schema) -> Settings:
    """The settings with directions and penalties placed on the schema's columns."""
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
