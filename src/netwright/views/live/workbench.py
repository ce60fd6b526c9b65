"""The scope with all its controls, on which the user trains a network by hand."""

import queue
import re
import tempfile
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from time import monotonic
from typing import Any

import numpy as np

from netwright.core.errors import NetwrightError
from netwright.core.networks.activations import OFFERED
from netwright.core.options import require_choice
from netwright.core.parallel import serial_blas
from netwright.core.text import quoted
from netwright.fitting.arguments import ClassifierArguments, NetArguments
from netwright.trainers import BY_NAME, Trainer
from netwright.views.live.instrument import Control, Instrument, Notice, Pacer
from netwright.views.live.problems import PROBLEMS, Task
from netwright.views.live.rows import LiveRows
from netwright.views.live.server import Server
from netwright.views.live.session import Session, default_rate

_USUAL = {"hidden": (8, 6), "activation": "tanh", "trainer": BY_NAME["adam"]()}
_RATES = (0.0001, 0.0003, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 100)
_NOISES = (0, 0.02, 0.05, 0.1, 0.2, 0.5)
_DECAYS = (0, 1e-5, 0.0001, 0.001, 0.01, 0.1)
_MAX_LAYERS, _MAX_UNITS = 6, 1024
_KEEP_NOTICE = ("pause", "speed", "forget", "leave")  # They change nothing that it tells of.
_LONG_WORK = 1.0  # Seconds, after which the page says why it is not answering.
_BUSY = "Working on a long epoch, or compiling for a first use. Your clicks will be obeyed in turn."


def _menu(value: str | float, usual: tuple[str | float, ...], *, enabled: bool = True) -> Control:
    """A menu of the usual values, with the present one added if it is not among them."""
    texts = [each if isinstance(each, str) else f"{each:g}" for each in (*usual, value)]
    return Control(texts[-1], list(dict.fromkeys(texts)), enabled)


def _widths(text: str) -> tuple[int, ...]:
    words = text.replace(",", " ").split()
    if words == ["0"]:
        return ()
    # A leading zero is refused, since "1,024" is not meant as two layers.
    is_sound = all(re.fullmatch(r"[1-9][0-9]*", word) and int(word) <= _MAX_UNITS for word in words)
    if not is_sound or len(words) > _MAX_LAYERS:
        raise NetwrightError(
            f"Hidden cannot be {quoted(text)}. Write the layers' widths with commas, such as 8, 6, "
            f"or 0 for none. The limit is {_MAX_LAYERS} layers of {_MAX_UNITS} units."
        )
    return tuple(map(int, words))


def _refusal(error: Exception) -> Notice:
    """The library's message, with any `name=value` written as the page's control."""
    text = re.sub(r"\b([a-z]+)=", lambda hint: f"{hint[1].title()} ", str(error).replace("`", ""))
    return Notice(text, is_error=True)


class Workbench(Instrument):
    """All training, and every change to it, happens on the thread that calls `work`.

    Parameters
    ----------
    task : Task or str
        The user's rows, or the name of a built-in problem.
    arguments : mapping, optional
        The estimator's arguments to start with.
    seed : int
        The random seed for the rows' split and the initial weights.
    output : path, optional
        Where Save writes the model. By default, the browser downloads it.
    tell : callable
        Shows the user a message when no page is open.
    """

    def __init__(
        self,
        task: Task | str = "xor",
        arguments: Mapping[str, Any] | None = None,
        *,
        seed: int = 0,
        output: Path | None = None,
        tell: Callable[[str], Any] = lambda _: None,
    ) -> None:
        super().__init__(Pacer(running=False, speed="100 epochs/s"), "")
        self._seed, self._output, self._tell = seed, output, tell
        self._commands: queue.SimpleQueue[tuple[str, str]] = queue.SimpleQueue()
        self._busy_since: float | None = None
        self._open(task, arguments or {})

    def _open(self, task: Task | str, arguments: Mapping[str, Any]) -> None:
        problem = task if isinstance(task, str) else None
        if isinstance(task, str):
            require_choice("`problem=`", task, PROBLEMS)
            task = PROBLEMS[task](np.random.default_rng(self._seed))
        kind = ClassifierArguments if task.classifies else NetArguments
        if arguments.get("trainer", _USUAL["trainer"]).is_single_layer:
            arguments = {"hidden": (), **arguments}
        chosen = kind(**_USUAL | task.arguments | dict(arguments), random_state=self._seed)
        self._show(Session(LiveRows(task, chosen, self._seed), chosen, noise=0, draw=0))
        self._problem, self.title, self.earlier, self._n_runs = problem, task.title, (), 0
        self._usual_hidden = (_USUAL | task.arguments)["hidden"]
        self._set_aside: Session | None = None  # While a trainer of one layer is chosen.
        self.notice = Notice(self.session.rows.describe())

    def _show(self, session: Session) -> None:
        self.session, self.records = session, (session.record,)
        self._mistyped: str | None = None  # What stands as Hidden, if it was refused.

    def _restart(self, draw: int | None = None, **changes: Any) -> None:
        """Start from initial weights, with the shape on the page unless `changes` has another."""
        old = self.session
        arguments = self._with(**{"hidden": old.hidden} | changes)
        self._show(Session(old.rows, arguments, old.noise, old.draw if draw is None else draw))
        self._keep(old.record)

    def shown_notice(self) -> Notice:
        since = self._busy_since
        return Notice(_BUSY) if since and monotonic() - since > _LONG_WORK else self.notice

    def controls(self) -> dict[str, Control]:
        arguments, trainer = self.session.arguments, self.session.trainer
        settings = trainer.get_params(deep=False)
        rate, jitter = settings.get("learning_rate", "none"), settings.get("input_noise")
        rates = ("auto", *_RATES) if default_rate(trainer) == "auto" else _RATES
        hidden = self._mistyped or ", ".join(map(str, self.session.hidden)) or "0"
        has_units = bool(self.session.hidden)
        # The perceptron's threshold units cannot give a quantity.
        trainers = [
            name for name in BY_NAME if self.session.rows.classifies or name != "perceptron"
        ]
        return super().controls() | {
            **dict.fromkeys(("reset", "redraw", "prune", "save"), Control()),
            **({"problem": Control(self._problem, list(PROBLEMS))} if self._problem else {}),
            "hidden": Control(
                hidden, enabled=not trainer.is_single_layer, is_refused=bool(self._mistyped)
            ),
            "grow": Control(enabled=has_units),
            "activation": _menu(str(arguments.activation), OFFERED, enabled=has_units),
            "trainer": _menu(trainer.name, tuple(trainers)),
            "rate": _menu(rate, rates, enabled=rate != "none"),
            "decay": _menu(arguments.weight_decay, _DECAYS),
            "noise": _menu(self.session.noise, _NOISES),
            "jitter": _menu(jitter or 0, _NOISES, enabled=jitter is not None),
        }

    def receive(self, name: str, value: str) -> bytes | None:
        if name == "save":
            return self._save()
        self._commands.put((name, value))
        return None

    def left_alone(self) -> None:
        self._commands.put(("leave", ""))

    def _save(self) -> bytes | None:
        try:
            model = self.session.fitted()
            with tempfile.TemporaryDirectory() as folder:
                model.save(path := self._output or Path(folder, "model.nw"))
                file = None if self._output else path.read_bytes()
        except (NetwrightError, OSError) as error:
            self.notice = Notice(f"The model was not saved: {error}", is_error=True)
            return None
        place = self._output or "your browser's downloads"
        score = "The command netwright info shows its score."
        if model.report.validation.score is None:
            score = "It has no out-of-sample score."
        self.notice = Notice(f"Saved to {place}. {score}")
        return file

    def obey(self, name: str, value: str = "") -> None:
        """Do what a control asks. A refusal becomes the notice, and changes nothing."""
        self.session.catch_up()
        try:
            if self._mistyped and name in ("run", "step"):
                _widths(self._mistyped)  # The network is not the one that the page names.
            if message := self._apply(name, value):
                self.notice = Notice(message)
            elif name not in _KEEP_NOTICE:
                self.notice = Notice(self.session.rows.describe())
        except NetwrightError as error:
            self.notice = _refusal(error)
        self.n_obeyed += 1

    def _apply(self, name: str, value: str) -> str | None:
        """Carry out a command, and return any message for the user."""
        session, message = self.session, None
        match name:
            case "problem":
                self._open(value, {})
            case "reset":
                self._restart(hidden=session.arguments.hidden)
            case "redraw":
                self._restart(draw=session.draw + 1)
            case "hidden":
                self._resize(value)
            case "activation":
                self._restart(activation=value)
            case "trainer":
                message = self._switch(BY_NAME[value]())
            case "rate":
                message = self._tune(learning_rate=value if value == "auto" else float(value))
            case "jitter":
                steady = {"noise_decay": 1.0 if float(value) else BY_NAME["adam"].noise_decay}
                message = self._tune(input_noise=float(value), **steady)
            case "decay":
                message = session.change(self._with(weight_decay=float(value)), session.noise)
            case "noise":
                message = session.change(session.arguments, float(value))
            case "grow":
                message = session.grow()
            case "prune":
                message = session.prune()
            case "leave" if self.pacer.running:
                self.pacer.set(running=False)
                message = "Training was paused when the page was closed."
                self._tell(
                    "The page was closed, so training is paused. Reopen it, or press Ctrl-C."
                )
            case "leave":
                self._tell("The page was closed. Reopen it, or press Ctrl-C.")
            case _:
                self._obey_common(name, value)
        return message

    def _with(self, **changes: Any) -> NetArguments:
        return replace(self.session.arguments, **changes)

    def _resize(self, text: str) -> None:
        try:
            if (widths := _widths(text)) != self.session.hidden:
                self._restart(hidden=widths)
        except NetwrightError:
            self._mistyped = text
            self.pacer.set(running=False)
            raise
        self._mistyped = None

    def _tune(self, **settings: Any) -> str | None:
        session = self.session
        if not set(settings) <= set(vars(session.trainer)):
            return None  # The trainer has changed since the click.
        trainer = replace(session.trainer, **settings)
        return session.change(self._with(trainer=trainer), session.noise)

    def _switch(self, trainer: Trainer) -> str | None:
        """Change the trainer. The network is set aside while a single-layer one is chosen."""
        session = self.session
        if not (trainer.is_single_layer or session.trainer.is_single_layer):
            return session.change(self._with(trainer=trainer), session.noise)
        if trainer.is_single_layer:
            self._restart(trainer=trainer, hidden=())
            if not session.trainer.is_single_layer:
                self._set_aside = session
            text = f"{trainer.name} trains one layer. Another Trainer brings the others back."
            return f"{text} Its loss is the fraction of wrong rows." if trainer.own_loss else text
        if not (aside := self._set_aside):
            self._restart(trainer=trainer, hidden=self._usual_hidden)
            return None
        # With its weights, since a menu passes through "delta" when "delta-bar" is typed.
        kept = aside.record.errors.training
        arguments = self._with(trainer=trainer, hidden=aside.arguments.hidden)
        self.earlier = [each for each in self.earlier if each[1].training is not kept]
        message = aside.change(arguments, session.noise)
        self._show(aside)
        self._keep(session.record)
        return message or "The network is back as you left it. Reset starts it again."

    def work(self, patience: float = 0.2) -> None:
        """Obey a command or, if it is time, train for one slice. Waits that long for either."""
        command = None
        if (delay := self.pacer.delay()) or not self._commands.empty():
            try:
                command = self._commands.get(timeout=min(delay, patience))
            except queue.Empty:
                return
        self._busy_since = monotonic()
        if command:
            self.obey(*command)
        else:
            self._train()
        self._busy_since = None

    def _train(self) -> None:
        pacer = self.pacer
        try:
            n_epochs, ending = self.session.advance(hurries=pacer.is_full_speed)
            pacer.count(n_epochs)
            notice = Notice(f"The trainer stopped: {ending}.") if ending else None
        except NetwrightError as error:
            notice = _refusal(error)
        if notice:
            pacer.set(running=False)
            self.notice = notice

    def serve(self, port: int, announce: Callable[[str], Any], *, browser: bool) -> None:
        """Serve the page and train, until Ctrl-C. `announce` is given the address."""
        with closing(Server(self, port)) as server, serial_blas(), suppress(KeyboardInterrupt):
            announce(server.url)
            if browser:
                server.open_page(
                    lambda: self._tell("No browser could be started: open that address.")
                )
            while True:
                self.work()
