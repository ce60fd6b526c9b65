"""Machine code on disk: a file for each kernel, signature and processor.

A file starts with a digest of its code and of all that the code was made from. One that is stale,
cut short or damaged fails that one check, and its kernel is compiled again.
"""

import contextlib
import functools
import hashlib
import os
import sys
import sysconfig
import warnings
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import llvmlite
import numpy as np

from netwright.core.files import replacing
from netwright.core.networks import activations
from netwright.engine.kernels import machine
from netwright.engine.kernels.jit.signatures import Signature

_KERNELS = Path(machine.__file__).parent
_DIGEST_BYTES = 32


class ObjectCode(NamedTuple):
    content: bytes
    imports: tuple[str, ...]  # The functions that it calls and does not hold.


def source_files() -> list[Path]:
    """Every file that compiled code can come from. Numba freezes constants into the code too."""
    return [*sorted(_KERNELS.rglob("*.py")), Path(activations.__file__)]


@functools.cache
def _sources_digest() -> bytes:
    digest = hashlib.sha256(f"{llvmlite.__version__} {np.__version__}".encode())
    for path in source_files():
        digest.update(path.read_bytes())
    if (numba := find_spec("numba")) and numba.origin:
        # Its version, without the import, or the slow search of every package's metadata.
        with contextlib.suppress(OSError):
            digest.update(Path(numba.origin).with_name("_version.py").read_bytes())
    return digest.digest()


def _folders() -> list[Path]:
    """Where to look, in order. Outside the package, each installation has a folder of its own."""
    own = f"netwright-{hashlib.sha256(os.fsencode(_KERNELS)).hexdigest()[:16]}"
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        return [Path(chosen, own)]
    variable, usual = {
        "win32": ("LOCALAPPDATA", "~/AppData/Local"),
        "darwin": ("XDG_CACHE_HOME", "~/Library/Caches"),
    }.get(sys.platform, ("XDG_CACHE_HOME", "~/.cache"))
    users = Path(os.environ.get(variable) or os.path.expanduser(usual))  # noqa: PTH111
    return [_KERNELS / "__pycache__", *([users / own] if users.is_absolute() else [])]


@functools.cache
def _warn_uncached() -> None:
    warnings.warn(
        "netwright found no writable folder for compiled code, so every process will compile "
        "again. Set NUMBA_CACHE_DIR to a folder that you can write to.",
        stacklevel=1,
    )


class CacheFile:
    """The place of one kernel's code. `symbol` names its entry, and is like no other's."""

    def __init__(self, function: Callable[..., object], signature: Signature) -> None:
        code, name = function.__code__, function.__qualname__
        home = Path(code.co_filename)
        python = sys.implementation.cache_tag, sysconfig.get_config_var("EXT_SUFFIX")
        processor = machine.CPU_NAME, machine.CPU_FEATURES, machine.CHECKS_BOUNDS
        key = repr((function.__module__, name, signature, python, processor)).encode()
        short = name.rpartition(".")[2].strip("<>")  # Windows refuses "<lambda>" in a file's name.
        self.symbol = f"{home.stem}.{short}.{hashlib.sha256(key).hexdigest()[:16]}"
        # Its file may lie outside the kernels, and may hold another function of the same name.
        self._stamp = key + _sources_digest() + b"%d" % code.co_firstlineno + home.read_bytes()
        self._paths = [folder / f"{self.symbol}.nbc" for folder in _folders()]

    def _digest(self, body: bytes) -> bytes:
        return hashlib.sha256(self._stamp + body).digest()

    def read(self) -> ObjectCode | None:
        for path in self._paths:
            with contextlib.suppress(OSError):
                stored = path.read_bytes()
                digest, body = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
                if digest == self._digest(body):
                    imports, _, content = body.partition(b"\n")
                    return ObjectCode(content, tuple(imports.decode().split()))
        return None

    def write(self, code: ObjectCode) -> None:
        body = " ".join(code.imports).encode() + b"\n" + code.content
        for path in self._paths:
            with contextlib.suppress(OSError):
                path.parent.mkdir(parents=True, exist_ok=True)
                with replacing(path) as file:
                    file.write(self._digest(body) + body)
                return
        _warn_uncached()
