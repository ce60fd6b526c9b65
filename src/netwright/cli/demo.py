"""`netwright demo`: the worked examples, with pictures."""

import ast
import runpy
from importlib.resources import files
from pathlib import Path
from typing import Annotated

import typer

from netwright.cli import terminal
from netwright.core.errors import NetwrightError


def scripts() -> dict[str, str]:
    """Each demo's source, by its name. A script leaves its pictures in a variable named `page`."""
    return {
        file.name.removesuffix(".py").replace("_", "-"): file.read_text("utf-8")
        for file in sorted(files("netwright.cli.demos").iterdir(), key=lambda file: file.name)
        if file.name.endswith(".py") and not file.name.startswith("_")
    }


def demo(
    name: Annotated[
        str | None,
        typer.Argument(metavar="[NAME]", help="The demo to run. Leave it out to list them all."),
    ] = None,
    source: Annotated[
        bool,
        typer.Option(
            "--source", help="Print the demo's Python script, so that you can edit and run it."
        ),
    ] = False,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="OUT.html",
            help="Where to write the page of pictures. By default, NAME-demo.html.",
        ),
    ] = None,
    browser: Annotated[
        bool, typer.Option(" /--no-browser", show_default=False, help="Do not open the page.")
    ] = True,
) -> None:
    """Run a worked example, and show its pictures."""
    known = scripts()
    if name is None:
        if source or output:
            raise typer.BadParameter("name a demo. 'netwright demo' lists them.")
        width = max(map(len, known))
        for each, script in known.items():
            summary = (ast.get_docstring(ast.parse(script)) or "").partition("\n")[0]
            terminal.show(f"{each:{width}}  {summary.rstrip('.')}")
        terminal.tell("Run one with: netwright demo NAME")
        return
    if (name := name.replace("_", "-")) not in known:
        raise NetwrightError(f"there is no demo {name!r}. Choose from {', '.join(known)}.")
    if source:
        if output:
            raise typer.BadParameter(f"--source prints the script. Save it with > {name}.py.")
        typer.echo(known[name].encode(), nl=False)  # Python reads UTF-8, whatever the locale.
        return
    from netwright.cli.destinations import check_page

    output = output or Path(f"{name}-demo.html")
    check_page(output, [])
    with terminal.compile_notice():
        page = runpy.run_module(f"netwright.cli.demos.{name.replace('-', '_')}")["page"]
    (page.show if browser else page.save)(output)
    terminal.tell(f"The pictures are in {output}.")
