"""Writing an export's files: all or none, and never over a file that netwright did not write."""

from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

from netwright.core.errors import NetwrightError
from netwright.core.files import FileKind, FilePath, check_writable, replacing
from netwright.export.templating import SIGNATURE

_INCLUDED = ("math", "stddef", "stdint", "string")  # Headers that a model's own must not hide.
_WAY_OUT = "Move it, or give another `name=`"
_C_SOURCE = FileKind.marked("C that netwright wrote", f"/* {SIGNATURE}".encode(), way_out=_WAY_OUT)
_PRODUCER_FIELD = b"\x12\x09netwright"  # It follows the version, at the start of an ONNX file.
_ONNX = FileKind.marked("ONNX that netwright wrote", _PRODUCER_FIELD, within=8, way_out=_WAY_OUT)
_SOURCE = FileKind.marked(
    "code that netwright wrote", SIGNATURE.encode(), within=1500, way_out=_WAY_OUT
)
# A spreadsheet drops the archive's comment when it saves, which protects the rows typed into it.
WORKBOOK_MARK = b"A model that netwright wrote."
_WORKBOOK = FileKind.ending_in("a model as netwright wrote it", WORKBOOK_MARK, way_out=_WAY_OUT)
_KINDS = {".h": _C_SOURCE, ".c": _C_SOURCE, ".onnx": _ONNX, ".xlsx": _WORKBOOK}
_KINDS |= dict.fromkeys([".py", ".mjs", ".m"], _SOURCE)


def check_folder(folder: FilePath, name: str, *endings: str) -> None:
    """Refuse before the long work, and before any one of the files is replaced."""
    if ".h" in endings and name.lower() in _INCLUDED:
        raise NetwrightError(f"{name}.h would hide a standard header. Give another `name=`.")
    if Path(folder).is_dir():
        for ending in endings:
            check_writable(Path(folder, name + ending), _KINDS[ending])
    elif Path(folder).exists():
        raise NetwrightError(f"{folder} is a file. Name a folder for the export to go in.")


def write_files(folder: FilePath, contents: Mapping[str, str | bytes]) -> tuple[Path, ...]:
    """Write each file by its name, and return their paths."""
    paths = tuple(Path(folder, name) for name in contents)
    Path(folder).mkdir(parents=True, exist_ok=True)
    with ExitStack() as drafts:
        for path, content in zip(paths, contents.values(), strict=True):
            draft = drafts.enter_context(replacing(path, _KINDS[path.suffix]))
            draft.write(content.encode() if isinstance(content, str) else content)
            draft.flush()
    return paths
