"""Files that are written whole or not at all, and never over a file of another kind."""

import os
import secrets
import shutil
import stat
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from netwright.core.errors import NetwrightError

FilePath = str | os.PathLike[str]
STANDARD_INPUT = "-"  # In place of a path.


@dataclass(frozen=True)
class FileKind:
    """A file format that we write. Only an existing file of the same kind may be replaced."""

    description: str  # As in "this is not a netwright model".
    recognises: Callable[[BinaryIO], bool]  # Given an existing file, open at its start.
    way_out: str = "Give the output another name"

    @classmethod
    def marked(cls, description: str, mark: bytes, within: int = 0, **more: str) -> "FileKind":
        """Files that hold `mark` at most `within` bytes from their start."""
        return cls(description, lambda file: mark in file.read(within + len(mark)), **more)

    @classmethod
    def ending_in(cls, description: str, mark: bytes, **more: str) -> "FileKind":
        def recognises(file: BinaryIO) -> bool:
            file.seek(max(file.seek(0, os.SEEK_END) - len(mark), 0))
            return file.read() == mark

        return cls(description, recognises, **more)


# How `views.page` begins a page. It is defined here so that commands can check without Bokeh.
PAGE = FileKind.marked(
    "a page that netwright wrote",
    b"""content="default-src 'none'; img-src data: blob:;""",
    within=200,
)


@contextmanager
def replacing(path: FilePath, kind: FileKind | None = None) -> Iterator[BinaryIO]:
    """Open a temporary file that atomically replaces `path` if the block ends without an error.

    Leave out `kind` only for files in folders that netwright itself manages.
    """
    _require_kind(path, kind)
    if _is_device(path):
        with Path(path).open("wb") as file:
            yield file
        return
    final = Path(os.path.realpath(path))
    draft = _draft_beside(final)
    try:
        with draft.open("xb") as file:
            with suppress(FileNotFoundError):
                shutil.copymode(final, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(final)
    except OSError as error:
        if error.errno and error.filename in (None, str(draft)):
            _explain(error, path)
        raise
    finally:
        with suppress(OSError):  # Some file systems have no modes to change.
            draft.chmod(stat.S_IWRITE)  # Windows does not delete a read-only file.
        with suppress(OSError):
            draft.unlink()


def check_writable(path: FilePath, kind: FileKind | None = None) -> None:
    """Raise now any error that `replacing` would raise only after a long computation."""
    _require_kind(path, kind)
    if _is_device(path):
        return
    final = Path(os.path.realpath(path))
    try:
        if final.exists():
            final.open("ab").close()
        draft = _draft_beside(final)
        draft.touch(exist_ok=False)
        draft.unlink()
    except OSError as error:
        _explain(error, path)
        raise


def _explain(error: OSError, path: FilePath) -> None:
    """Make the error name the user's file, and not its draft, and give the likely cause."""
    error.filename, error.filename2 = os.fspath(path), None
    # Windows refuses to replace a file that is open, with the error for a lack of permission.
    if sys.platform == "win32" and isinstance(error, PermissionError) and Path(path).is_file():
        error.strerror = "the file is read-only, or is open in another program, such as Excel"


def _require_kind(path: FilePath, kind: FileKind | None) -> None:
    if kind is None or not Path(path).is_file() or not Path(path).stat().st_size:
        return
    with Path(path).open("rb") as file:
        if not kind.recognises(file):
            raise NetwrightError(
                f"{path} exists, is not {kind.description}, and would be lost. {kind.way_out}, "
                "or remove the file."
            )


def _is_device(path: FilePath) -> bool:
    """Renaming a draft over /dev/null or a pipe would destroy it."""
    return Path(path).is_char_device() or Path(path).is_fifo()


def _draft_beside(path: Path) -> Path:
    return path.parent / f".{path.name[:40]}.{secrets.token_hex(4)}.part"
