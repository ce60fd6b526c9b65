"""Reading tables and recordings, example datasets, and tools for choosing rows."""

from typing import TYPE_CHECKING

from netwright.core import lazy_names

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
__getattr__, __dir__ = lazy_names(
    __name__,
    "netwright.data",
    {
        "condensing": ["condense"],
        "examples": ["TwoLinkArm", "example_table", "tank", "tank_step"],
        "files.options": ["FileOptions"],
        "files.reading": ["load_table", "read_table", "stream_table"],
        "files.recordings": ["read_recording", "read_recording_for"],
        "files.training": ["read_training_data"],
        "problems": ["problem_table"],
        "sampling": ["sample_workspace"],
        "windows": ["cut_windows", "windows_around"],
    },
)
