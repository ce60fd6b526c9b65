"""What commands print: results on standard output; progress, notes and errors on standard error."""

import json
import re
import shlex
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

# Characters that move the cursor, start escape sequences or reverse the direction of text.
CONTROLS = "[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]"

_FLAGS = {
    "X_val": "validation-data",
    "groups": "group",
    "n_jobs": "jobs",
    "n_members": "members",
    "n_states": "states",
    "random_state": "seed",
    "warm_start": "from",
}
_VALUES = {"True": "yes", "False": "no", "None": "none", "()": "0"}


def show(line: str) -> None:
    print(_harmless(line))


def show_json(data: Any) -> None:
    print(json.dumps(data, indent=2, allow_nan=False))


def tell(line: str) -> None:
    print(_harmless(with_flags(" ".join(line.splitlines()))), file=sys.stderr)


def note(text: str) -> None:
    tell(f"note: {text}")


def as_typed(text: str) -> str:
    """Quote an argument for a command that we suggest. cmd.exe accepts only double quotes."""
    is_windows = sys.platform == "win32"
    if re.fullmatch(r"[\w./\\:+-]+" if is_windows else r"[\w./:+,=-]+", text):
        return text
    return f'"{text}"' if is_windows or not re.search(r'["$`\\!]', text) else shlex.quote(text)


def with_flags(message: str) -> str:
    """Rewrite each `option=value` hint in a library message as its command-line flag."""

    def flag(hint: re.Match[str]) -> str:
        name, value = hint[1], hint[2].strip("\"'")
        return f"--{_FLAGS.get(name, name.replace('_', '-'))} {_VALUES.get(value, value)}".rstrip()

    return re.sub(r"`(\w+)=([^`]*)`", flag, message)


@contextmanager
def compile_notice() -> Iterator[None]:
    """Explain the wait, once, if the command needs kernels that no earlier one has compiled."""
    from netwright.engine.kernels.jit.loader import on_compile

    told = threading.Lock()

    def tell_once() -> None:
        if told.acquire(blocking=False):
            note("Compiling parts of the engine that are new to this machine. They will be kept.")

    with on_compile(tell_once):
        yield


@contextmanager
def progress_bar(title: str) -> Iterator[Callable[[float], None]]:
    """Yield a thread-safe function that shows the fraction done, if stderr is a terminal."""
    if not sys.stderr.isatty():
        yield lambda fraction: None
        return
    from rich.console import Console
    from rich.progress import Progress, TimeElapsedColumn

    columns = (*Progress.get_default_columns()[:-1], TimeElapsedColumn())
    console = Console(stderr=True)
    with Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(title, total=1)
        yield lambda fraction: bar.update(task, completed=fraction)


def _harmless(line: str) -> str:
    return re.sub(CONTROLS, lambda found: repr(found[0])[1:-1], line)
