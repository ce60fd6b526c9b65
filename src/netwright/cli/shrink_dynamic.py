"""`netwright shrink` for a dynamic model, whose data are recordings."""

import time
from pathlib import Path
from typing import Any

from netwright.analysis.design.dynamic_shrinking import shrink_dynamic
from netwright.cli import summary, terminal
from netwright.core.errors import DataError
from netwright.core.models.dynamic import DynamicModel
from netwright.data import FileOptions, read_recording_for
from netwright.export.writing import dynamic_flash_bytes


def shrink_and_show(
    teacher: DynamicModel,
    paths: tuple[str, str | None],
    output: Path,
    settings: dict[str, Any],
    time_column: str | None,
    reading: FileOptions,
    as_json: bool,
) -> None:
    """`paths` name the recording to learn from, and any to be scored on."""
    started, (data, validation_data) = time.perf_counter(), paths
    recording = read_recording_for(teacher, data, time=time_column, options=reading)
    recordings, notes = [recording], [*recording.table.notes]
    if validation_data is not None:
        other = reading.for_another_file()
        held_out = read_recording_for(teacher, validation_data, time=time_column, options=other)
        recordings.append(held_out)
        settings = settings | {"u_val": held_out.u, "y_val": held_out.y}
        notes += [f"{held_out.table.source}: {note}" for note in held_out.table.notes]
    for each in recordings:
        with each.table.located():  # Only here can a fault be traced to its row.
            if each.y is None:
                raise DataError("shrinking needs the measured outputs, and the file lacks them")
            teacher.inputs.read(each.u, len(teacher.read_measured(each.y, gaps=True)))
    with terminal.compile_notice(), terminal.progress_bar("Shrinking") as advance:
        small = shrink_dynamic(teacher, recording.u, recording.y, progress=advance, **settings)
        flash = dynamic_flash_bytes(small)
    small = small.annotated(small.time_name, small.cell_units, notes)
    small.save(output)
    facts = {
        "data": recording.table.source,
        "n_rows": recording.table.frame.height,
        **summary.of(small),
        "model": str(output),
        "n_weights_before": teacher.n_weights,
        "validation_score_before": summary.json_number(teacher.report.validation.score),
        "flash_bytes": flash,
        "seconds": round(time.perf_counter() - started, 2),
    }
    summary.show(small, facts, as_json=as_json)
    if not as_json:
        terminal.show(f"{'Export':8}about {flash:,} bytes of flash as c-fixed")
