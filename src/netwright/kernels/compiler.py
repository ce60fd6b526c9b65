"""The one decorator that compiles kernels, and the disk cache behind it."""

import contextlib
import functools
import hashlib
import pickle
import re
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import numba
from numba.core import config, serialize
from numba.core.caching import FunctionCache, NullCache

from netwright.base.files import replacing

F = TypeVar("F", bound=Callable[..., Any])

# No fast-math: it would erase the checks for NaN. No runtime (_nrt): a kernel cannot allocate, and
# pays for no reference counts.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False}


@functools.cache
def _source_and_imports(module: str) -> tuple[bytes, frozenset[str]]:
    """A kernel file, and the kernel files that it imports from."""
    source = Path(__file__).with_name(f"{module}.py").read_bytes()
    found = re.findall(r"^from netwright\.kernels(?:\.(\w+)| import (.+))", source.decode(), re.M)
    return source, frozenset(re.findall(r"\w+", " ".join(map("".join, found))))


def _stamp(function: Callable[..., Any]) -> bytes:
    """A digest of every kernel file that the function's code can come from."""
    parts = [function, *(cell.cell_contents for cell in function.__closure__ or ())]
    homes = [getattr(part, "__module__", "").rpartition(".") for part in parts]
    modules = sorted({name for package, _, name in homes if package == __package__})
    digest = hashlib.sha256(numba.__version__.encode())
    for module in modules:  # The list grows as imports are found.
        source, imports = _source_and_imports(module)
        digest.update(source)
        modules += sorted(imports.difference(modules))
    return digest.hexdigest().encode()


class _CacheFiles:
    """A file for each key. Numba numbers its files, and two processes can pick the same number."""

    def __init__(self, stem: Path, function: Callable[..., Any]) -> None:
        self._stem, self._function = stem, function

    def _path(self, key: Any) -> Path:
        digest = hashlib.sha256(repr((key, config.BOUNDSCHECK)).encode()).hexdigest()
        return Path(f"{self._stem}.{digest[:16]}.nbc")

    def load(self, key: Any) -> Any:
        with contextlib.suppress(OSError):
            stamp, _, code = self._path(key).read_bytes().partition(b"\n")
            if stamp == _stamp(self._function):
                return pickle.loads(code)
        return None

    def save(self, key: Any, code: Any) -> None:
        with contextlib.suppress(OSError), replacing(self._path(key)) as file:
            file.write(_stamp(self._function) + b"\n" + serialize.dumps(code))


class _EngineCache(FunctionCache):
    """Numba's own cache misses edits to callees in other files, and ignores bounds checking."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file = _CacheFiles(Path(self._cache_path, self._impl.filename_base), function)

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        # The stamp covers the code, closures included, which Numba would pickle anew each time.
        return signature, codegen.magic_tuple()

    def load_overload(self, signature: Any, context: Any) -> Any:
        compiled = super().load_overload(signature, context)
        if compiled is None:
            for listener in _listeners:
                listener()
        return compiled


_listeners: list[Callable[[], None]] = []


@contextlib.contextmanager
def on_compile(listener: Callable[[], None]) -> Iterator[None]:
    """Call `listener` before each kernel that is not on disk is compiled, on any thread."""
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)


@functools.cache
def _warn_uncached() -> None:
    warnings.warn(
        "netwright found no writable folder for compiled code, so every process will compile "
        "again. Set NUMBA_CACHE_DIR to a folder that you can write to.",
        stacklevel=1,
    )


def _cache_for(function: Callable[..., Any]) -> Any:
    try:
        return _EngineCache(function)
    except RuntimeError:
        _warn_uncached()
        return NullCache()


def kernel(function: F) -> F:
    """Compile a function that Python calls, on first use, and keep the code on disk."""
    compiled = numba.njit(**_OPTIONS)(function)
    compiled._cache = _cache_for(function)
    return compiled


def inner(function: F) -> F:
    """Compile a function that only kernels call. It is cached as a part of its callers."""
    return numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)(function)


def inlined(function: F) -> F:
    """Like `inner`, for a function so small that calling it would cost more than its work."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "forceinline": True}
    return numba.njit(**options, **_OPTIONS)(function)


@functools.cache
def _callable_by_address(function: Callable[..., Any], signature: Any) -> Any:
    from numba.core.ccallback import CFunc

    compiled = CFunc(function, (signature.args, signature.return_type), {}, dict(_OPTIONS))
    compiled._cache = _cache_for(function)
    compiled.compile()
    return compiled


def address_of(function: Callable[..., Any], signature: Any) -> int:
    """Compile a plain function for kernels to call by address, which holds in this process only."""
    return _callable_by_address(function, signature).address
