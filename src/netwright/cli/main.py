"""The `netwright` command. Commands import the engine only when they run, to keep help instant."""

import errno
import gc
import io
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from typing import Annotated

import typer

import netwright
from netwright.cli import terminal
from netwright.cli.groups import with_groups
from netwright.core.errors import NetwrightError

# Each is a function in the module of the same name.
_COMMANDS = (
    "fit",
    "predict",
    "info",
    "evaluate",
    "explain",
    "suggest",
    "plan",
    "report",
    "identify",
    "simulate",
    "shrink",
    "export",
    "compare",
    "scope",
    "demo",
    "tour",
    "example",
)
_INTERRUPTED = 128 + signal.SIGINT
_OBJECTS_BETWEEN_COLLECTIONS = 20_000


def application(wanted: str | None = None) -> typer.Typer:
    """Build the app. If `wanted` names a command, only that command is imported."""
    app = typer.Typer(
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    app.callback(invoke_without_command=True)(overview)
    for name in [wanted] if wanted in _COMMANDS else _COMMANDS:
        app.command()(with_groups(getattr(import_module(f"netwright.cli.{name}"), name)))
    return app


def overview(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False,
) -> None:
    """Small neural networks, trained in seconds on a CPU."""
    if version:
        terminal.show(f"netwright {netwright.__version__}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        typer.echo(context.get_help())


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status. An error that a user can fix prints as one line."""
    app = application(next(iter(sys.argv[1:] if arguments is None else arguments), None))
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: terminal.note(str(message))
            # On Windows, Typer would expand even a quoted pattern, which we expand ourselves.
            manner = {"standalone_mode": False, "windows_expand_args": False}
            status = app(arguments, prog_name="netwright", **manner) or 0
        sys.stdout.flush()
    except typer.TyperException as error:
        return _fail(_usage_message(error), 2)
    except NetwrightError as error:
        return _fail(str(error))
    except OSError as error:
        if _is_closed_pipe(error):  # The reader, such as `more`, has seen enough.
            return 1
        place = f"{os.fsdecode(error.filename)}: " if error.filename else ""
        return _fail(f"{place}{error.strerror or error}")
    except MemoryError:
        return _fail("out of memory. Use fewer rows or columns, or a smaller network.")
    except KeyboardInterrupt:
        status = _INTERRUPTED
    return _fail("interrupted", status) if status == _INTERRUPTED else status


def run() -> None:
    # Exiting through an exception lets the writers remove their temporary files.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # Imports create many objects and little garbage, so collect less often.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    status = main()
    gc.freeze()  # This spares Python a last collection at exit.
    if status:
        # Python would try once more to write what a full disk or a closed pipe has refused.
        with suppress(OSError):
            sys.stdout.close()
    sys.exit(status)


def _is_closed_pipe(error: OSError) -> bool:
    """Windows calls writing to a closed pipe an invalid argument."""
    code = errno.EINVAL if sys.platform == "win32" else errno.EPIPE
    return error.errno == code and not error.filename and not sys.stdout.isatty()


def _usage_message(error: typer.TyperException) -> str:
    message = error.format_message() if hasattr(error, "format_message") else str(error)
    context = getattr(error, "ctx", None)
    return f"{message} See '{context.command_path if context else 'netwright'} --help'."


def _fail(message: str, status: int = 1) -> int:
    terminal.tell(f"netwright: {message}")
    return status
