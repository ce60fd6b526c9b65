"""Run the benchmarks, and put their tables into docs/performance.md.

python benchmarks/regenerate.py DATA RELEASE [WORD ...]

A section starts with its command. In that, DATA stands for the folder of public data, and RELEASE
for the `src` folder of the released version. Words pick the sections whose titles hold one of them.
The text around the tables stays, so read it again beside what the scripts print.
"""

import argparse
import re
import shlex
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs/performance.md"
COMMAND = re.compile(r"`python (benchmarks/[^`]+)`")
FOLDER = re.compile("^(DATA|RELEASE)")
TABLE = re.compile(r"(?:^\|.*\n)+", re.MULTILINE)


def with_tables(section: str, printed: str) -> str:
    """Each printed table takes the place of the section's next one, or comes after the last."""
    tables = iter(TABLE.findall(printed))
    section = TABLE.sub(lambda _: next(tables, ""), section).rstrip() + "\n\n"
    return re.sub(r"\n{3,}", "\n\n", section + "".join(f"{table}\n" for table in tables))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("release", type=Path)
    parser.add_argument("words", nargs="*")
    given = parser.parse_args()
    folders = {"DATA": str(given.data.resolve()), "RELEASE": str(given.release.resolve())}
    for section in re.split(r"(?m)^(?=#+ )", PAGE.read_text("utf-8")):
        title, command = section.partition("\n")[0], COMMAND.search(section)
        is_wanted = not given.words or any(word.lower() in title.lower() for word in given.words)
        if not (title.startswith("##") and command and is_wanted):
            continue
        print(title, flush=True)
        words = [
            FOLDER.sub(lambda name: folders[name[0]], each) for each in shlex.split(command[1])
        ]
        printed = subprocess.check_output([sys.executable, *words], cwd=ROOT, encoding="utf-8")
        print(TABLE.sub("", printed).strip(), flush=True)
        page = PAGE.read_text("utf-8").replace(section, with_tables(section, printed))
        PAGE.write_text(page.rstrip() + "\n", "utf-8")


if __name__ == "__main__":
    main()
