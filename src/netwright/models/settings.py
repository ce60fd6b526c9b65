"""An estimator's arguments, checked and turned into the settings of a fit."""

from typing import Any

import numpy as np

from netwright.base.errors import NetwrightError
from netwright.base.options import require_choice, require_count, require_flag, require_number
from netwright.fitting.choices import Scaling
from netwright.fitting.problem import Settings
from netwright.models import arguments
from netwright.models.heuristics import (
    is_auto,
    named,
    read_hidden,
    read_loss,
    read_output,
    read_restarts,
)
from netwright.models.penalising import read_penalties, require_usable
from netwright.network.initial import Init


def _require_consistent(settings: Settings) -> Settings:
    if settings.trainer and settings.trainer.train_on and not settings.validate:
        raise NetwrightError("train_on follows early stopping, so it needs `validation=auto`.")
    if settings.votes and (settings.n_members or 1) < 2:
        raise NetwrightError("A vote needs several networks. Set `n_members=5`, say.")
    if settings.votes and settings.modular:
        raise NetwrightError("A modular net's subnets cannot vote. Leave `combine=mean`.")
    if settings.modular and len({len(each.hidden or ()) for each in settings.restarts}) > 1:
        raise NetwrightError("A modular net's restarts must all have equally many hidden layers.")
    require_usable(settings)
    return settings


def read_settings(model: Any, *, classifies: bool) -> Settings:
    if not is_auto(model.n_members):
        require_count('n_members, unless "auto",', model.n_members)
    is_share = model.validation is not None and not is_auto(model.validation)
    if is_share:
        require_number('validation, unless "auto" or None,', model.validation, 1)
    if not (is_auto(model.ordered) or isinstance(model.ordered, bool | np.bool_)):
        raise NetwrightError(f'ordered must be "auto", True or False, not {model.ordered!r}.')
    require_number("weight_decay", model.weight_decay, zero=True)
    require_number("dropout", model.dropout, 1, zero=True)
    combine = getattr(model, "combine", "mean")
    require_choice("combine", combine, ("mean", "vote"))
    require_flag("modular", model.modular)
    hidden = None if is_auto(model.hidden) else read_hidden(model.hidden)
    trainer = None if is_auto(model.trainer) else arguments.read_trainer(model.trainer)
    output = read_output(model.output_activation)
    restarts = read_restarts(model.restarts, hidden, trainer)
    settings = Settings(
        loss=read_loss(model.loss, output, trainer, classifies=classifies),
        hidden=restarts[0].hidden if restarts else hidden,
        activation=None
        if is_auto(model.activation)
        else arguments.read_activation(model.activation),
        trainer=trainer,
        n_members=None if is_auto(model.n_members) else int(model.n_members),
        validate=model.validation is not None,
        held_out=float(model.validation) if is_share else None,
        ordered=None if is_auto(model.ordered) else bool(model.ordered),
        weight_decay=float(model.weight_decay),
        dropout=float(model.dropout),
        callbacks=arguments.read_callbacks(model.callbacks),
        n_jobs=arguments.read_jobs(model.n_jobs),
        scaling=named(Scaling, "scaling", model.scaling),
        init=named(Init, "init", model.init),
        output=output,
        restarts=restarts,
        votes=combine == "vote",
        modular=bool(model.modular),
        penalties=read_penalties(model.penalties),
    )
    return _require_consistent(settings)


def new_rng(random_state: Any) -> np.random.Generator:
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31)
    if not (random_state is None or isinstance(random_state, np.random.Generator)):
        require_count("random_state", random_state, 0)
    return np.random.default_rng(random_state)
