"""Where results may go. Nothing is written over an input, or over a file of another kind."""

import codecs
import csv
import os
import re
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from netwright.core.errors import NetwrightError
from netwright.core.files import PAGE, STANDARD_INPUT, FileKind, FilePath, check_writable

_OTHER_FORMATS = {
    *(".gz", ".json", ".mat", ".nw", ".ods", ".onnx", ".parquet", ".xls", ".xlsm", ".zip"),
    *(".c", ".docx", ".h", ".htm", ".html", ".m", ".mjs", ".pdf", ".png", ".py"),
}


def _is_text_table(file: BinaryIO) -> bool:
    """Nothing marks a CSV file as ours, so any will do: text in rows of equally many cells."""
    start = file.read(2**16)
    is_wide = start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = start.decode("utf-16" if is_wide else "utf-8-sig", errors="replace")
    if re.search(r"[\x00-\x08\x0e-\x19]|\A\s*(<[!?a-z]|\{|/\*|#!|%PDF)", text):
        return False
    if Path(file.name).suffix.lower() in (".csv", ".tsv"):
        return True
    lines = [line for line in text.splitlines() if line][:20]
    widths = [{len(row) for row in csv.reader(lines, delimiter=mark)} for mark in ",\t"]
    if any(len(each) == 1 and each != {1} for each in widths):
        return True
    return len(lines) > 1 and not any(re.search(r"(\S+\s+){3}|[=(]", line) for line in lines[1:])


WORKBOOK_MARK = b"A table that netwright wrote."
WORKBOOK = FileKind.ending_in("a table as netwright wrote it", WORKBOOK_MARK)
TABLE = FileKind("a CSV table", _is_text_table)


def is_workbook(output: Path) -> bool:
    return output.suffix.lower() == ".xlsx"


def check_destination(
    output: Path, inputs: Iterable[FilePath | None], kind: FileKind | None = None
) -> None:
    """Refuse, before any long work, an input, a file of another kind, or an unwritable path."""
    for path in filter(None, inputs):
        with suppress(OSError):
            source = os.fstat(sys.stdin.fileno()) if path == STANDARD_INPUT else Path(path).stat()
            if output.is_file() and os.path.samestat(source, output.stat()):
                raise NetwrightError(
                    f"{output} is an input of this command, and would be overwritten. "
                    "Give the output another name."
                )
    check_writable(output, kind)


def check_page(output: Path | None, others: Iterable[FilePath | None]) -> None:
    """Check where an HTML page goes. `others` are the command's other inputs and outputs."""
    if output is None:
        return
    if output.suffix.lower() not in (".html", ".htm") and not output.is_char_device():
        raise NetwrightError(f"the page is HTML, so its name must end in .html, unlike {output}")
    paths = [path for path in others if path]
    check_destination(output, paths, PAGE)
    if any(os.path.realpath(output) == os.path.realpath(path) for path in paths):
        raise NetwrightError(f"{output} is named for two outputs. Give the page another name.")


def check_table(output: Path, inputs: Iterable[FilePath | None]) -> None:
    """Check where a table goes, as CSV or as a workbook."""
    if output.suffix.lower() in _OTHER_FORMATS:
        check_destination(output, inputs)
        raise NetwrightError(
            f"the output is CSV or an Excel workbook, so name it {output.with_suffix('.csv')} or "
            f"{output.with_suffix('.xlsx')}"
        )
    check_destination(output, inputs, WORKBOOK if is_workbook(output) else TABLE)
