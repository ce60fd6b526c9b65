"""Reading tables, deciding what their columns mean, and choosing which rows to have."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from netwright.data.condensing import condense
    from netwright.data.examples import TwoLinkArm, example_table, tank, tank_step
    from netwright.data.files.options import FileOptions
    from netwright.data.files.reading import load_table, read_table, stream_table
    from netwright.data.files.recordings import read_recording, read_recording_for
    from netwright.data.files.training import read_training_data
    from netwright.data.problems import problem_table
    from netwright.data.sampling import sample_workspace
    from netwright.data.windows import cut_windows, windows_around

__all__ = [
    "FileOptions",
    "TwoLinkArm",
    "condense",
    "cut_windows",
    "example_table",
    "load_table",
    "problem_table",
    "read_recording",
    "read_recording_for",
    "read_table",
    "read_training_data",
    "sample_workspace",
    "stream_table",
    "tank",
    "tank_step",
    "windows_around",
]

# Polars is slow to import, and fitting an array does not need it.
_HOMES = {
    "FileOptions": "files.options",
    "TwoLinkArm": "examples",
    "cut_windows": "windows",
    "condense": "condensing",
    "example_table": "examples",
    "problem_table": "problems",
    "read_recording": "files.recordings",
    "read_recording_for": "files.recordings",
    "read_training_data": "files.training",
    "sample_workspace": "sampling",
    "tank": "examples",
    "tank_step": "examples",
    "windows_around": "windows",
}


def __getattr__(name: str) -> Any:
    if name in __all__:
        return getattr(import_module(f"{__name__}.{_HOMES.get(name, 'files.reading')}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
