"""Finds the examples in a page of the manual, and runs them in the current folder."""

import re
import shlex
import subprocess
from pathlib import Path
from typing import NamedTuple

from c_programs import tool

from netwright.cli.main import main

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"

_BLOCK = re.compile(
    r"^(?P<excuse><!-- not run: [^\n]+ -->\n+)?"
    r'```(?P<language>\w*)(?: title="(?P<file>[^"]+)")?\n(?P<code>.*?)^```',
    re.DOTALL | re.MULTILINE,
)


class Block(NamedTuple):
    excuse: str | None  # A comment in front of the block, which says why it cannot run.
    language: str
    file: str | None  # The name under which the reader is told to save it.
    code: str


def blocks_in(page):
    return [Block(**found.groupdict()) for found in _BLOCK.finditer(page.read_text("utf-8"))]


def run_command(line):
    """Our own commands run in this process, which saves their start-up."""
    match shlex.split(line, comments=True):
        case []:
            pass
        case ["netwright", *arguments]:
            assert main(arguments) == 0, line
        case [program, *arguments]:
            subprocess.run([tool(program), *arguments], check=True)


def run_examples(page):
    """Returns the variables that the Python examples have set."""
    names = {}
    for block in blocks_in(page):
        if block.excuse:
            continue
        if block.file:
            Path(block.file).write_text(block.code, "utf-8")
        elif block.language == "python":
            exec(block.code, names)
        elif block.language == "sh":
            for line in block.code.replace("\\\n", " ").splitlines():
                run_command(line)
    return names
