"""Parsing text in a forked process, where Polars would deadlock on its parent's thread pool.

The forked process starts one fresh Python process to parse its columns. That helper exits with it.
"""

import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable
from typing import Any

_SERVE = f"import {__name__} as forked; forked.serve()"


class _Reader:
    """This process's link to its reader. A fork inherits neither the link nor the lock."""

    def __init__(self, *, is_needed: bool) -> None:
        self.is_needed = is_needed
        self.lock = threading.Lock()
        self.process: subprocess.Popen[bytes] | None = None


_reader = _Reader(is_needed=False)


def _after_fork() -> None:
    global _reader
    _reader = _Reader(is_needed="polars" in sys.modules)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def lacks_polars() -> bool:
    """Whether this process was forked from one that had loaded Polars."""
    return _reader.is_needed


def call(function: Callable[..., Any], *arguments: Any) -> Any:
    """The function's result, or its error, from the fresh process."""
    request = pickle.dumps((function, arguments))
    with _reader.lock:
        process = _reader.process or subprocess.Popen(
            [sys.executable, "-P", "-c", _SERVE],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        )
        assert process.stdin and process.stdout
        _reader.process = None  # After an interruption, its next answer would be a stale one.
        process.stdin.write(request)
        process.stdin.flush()
        result, error = pickle.load(process.stdout)
        _reader.process = process
    if error is not None:
        raise error
    return result


def serve() -> None:
    while True:
        try:
            function, arguments = pickle.load(sys.stdin.buffer)
        except EOFError:
            return
        answer: tuple[Any, Exception | None]
        try:
            answer = function(*arguments), None
        except Exception as error:
            answer = None, error
        pickle.dump(answer, sys.stdout.buffer)
        sys.stdout.buffer.flush()
