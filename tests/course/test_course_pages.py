"""The course is whole: its commands are real, and each lesson has a test of its effect."""

import re
from pathlib import Path

import typer

from netwright.cli.demo import scripts
from netwright.cli.main import application


def test_every_lesson_says_what_to_see_and_is_checked(lessons):
    sources = [path.read_text("utf-8") for path in Path(__file__).parent.glob("test_*_lessons.py")]
    assert set(re.findall(r"def (test_\w+)\(lesson\)", "".join(sources))) == set(lessons)
    assert all(each.commands and "**What to see.**" in each.text for each in lessons.values())


def test_the_commands_parse_and_use_every_demo(lessons):
    known = typer.main.get_command(application()).commands
    commands = [command for lesson in lessons.values() for command in lesson.commands]
    given = [known[name].make_context(name, list(rest)).params for name, *rest in commands]
    assert {each["name"] for each in given if each.get("name")} == set(scripts())


def test_every_demo_with_chance_in_it_has_one_seed():
    for name, script in scripts().items():
        assert len(re.findall(r"(?m)^seed = \d+$", script)) == (name != "backprop")
        assert not re.search(r"(rng|random_state)[=(]\d", script)
