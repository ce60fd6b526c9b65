"""The manual's Python and shell examples run as they are written, and its tables are true."""

import contextlib
import re
import shutil

import pytest
import typer
from manual import DOCS, ROOT, blocks_in, run_examples

from netwright.cli.main import application
from netwright.trainers import BY_NAME

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(DOCS.glob("**/*.md"))]
TUTORIALS = sorted(DOCS.glob("tutorials/*.md"))
# The index makes the files that the guides start with, and tests/course runs the course.
GUIDES = [
    page
    for page in PAGES
    if page.parent in (ROOT, DOCS) and page.stem not in ("index", "course") and blocks_in(page)
]


def name_of(page):
    return page.relative_to(ROOT).as_posix()


@pytest.fixture(scope="module")
def example_files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("example_files")
    with contextlib.chdir(folder):
        run_examples(DOCS / "index.md")
    return folder


@pytest.mark.parametrize("page", TUTORIALS, ids=name_of)
def test_tutorials_run_in_an_empty_folder(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_examples(page)


@pytest.mark.parametrize("page", GUIDES, ids=name_of)
def test_guides_run_on_the_example_files(page, example_files, tmp_path, monkeypatch):
    shutil.copytree(example_files, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    run_examples(page)


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_no_example_escapes_by_its_label(page):
    shown_only = {"text", "c", "javascript", "matlab", "bat"}
    assert {block.language for block in blocks_in(page)} <= {"python", "sh", *shown_only}


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_options_that_the_guides_name_exist():
    commands = typer.main.get_command(application()).commands.values()
    options = [option for command in commands for option in command.params]
    known = {name for option in options for name in (*option.opts, *option.secondary_opts)}
    text = " ".join(page.read_text("utf-8") for page in GUIDES)
    assert set(re.findall(r"`(--[a-z-]+)", text)) - known == {"--help"}


def test_the_table_of_trainers_is_true():
    text = (DOCS / "trainers.md").read_text("utf-8")
    rows = re.findall(r"^\| `([\w-]+)` \| `(\w+)` \|[^|]+\| (\d+) \|(.*)\|$", text, re.MULTILINE)
    assert sorted(name for name, *_ in rows) == sorted(BY_NAME)
    for name, kind, epochs, settings in rows:
        trainer = BY_NAME[name]()
        assert (type(trainer).__name__, trainer.epochs) == (kind, int(epochs))
        assert set(re.findall(r"`(\w+)`", settings)) <= set(trainer.get_params())
