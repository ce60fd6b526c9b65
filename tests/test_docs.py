"""The Python examples of the manual run as they are written."""

import re
from pathlib import Path

import pytest

from netwright.trainers import BY_NAME

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def examples_in(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", list(filter(examples_in, PAGES)), ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for example in examples_in(page):
        exec(example, names)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_table_of_trainers_is_true():
    text = (ROOT / "docs/trainers.md").read_text("utf-8")
    rows = re.findall(r"^\| `([\w-]+)` \| `(\w+)` \|[^|]+\| (\d+) \|(.*)\|$", text, re.MULTILINE)
    assert sorted(name for name, *_ in rows) == sorted(BY_NAME)
    for name, kind, epochs, settings in rows:
        trainer = BY_NAME[name]()
        assert (type(trainer).__name__, trainer.epochs) == (kind, int(epochs))
        assert set(re.findall(r"`(\w+)`", settings)) <= set(trainer.get_params())
