"""The demos run as scripts, make their pages, and play their films."""

import functools
import runpy
import webbrowser
from pathlib import Path

import pytest

from netwright.cli.demo import scripts
from netwright.cli.main import main


@functools.cache
def demo(name):
    return runpy.run_module(f"netwright.cli.demos.{name}")


def test_every_script_ends_by_showing_its_page():
    for name, script in scripts().items():
        assert "\npage = " in script
        assert script.endswith(f'page.show("{name}-demo.html")\n')


def test_the_printed_source_runs_as_the_demo_does(tmp_path, monkeypatch, capsys):
    opened = []
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(webbrowser, "open", opened.append)
    assert main(["demo", "backprop", "--source"]) == 0
    Path("mine.py").write_text(capsys.readouterr().out, "utf-8")
    runpy.run_path("mine.py", run_name="__main__")
    printed = capsys.readouterr().out
    assert main(["demo", "backprop", "-o", "other.html", "--no-browser"]) == 0
    assert capsys.readouterr().out == printed
    assert opened == [Path("backprop-demo.html").resolve().as_uri()]
    # The output's delta, by hand: y = σ(-1.2·σ(-0.3) + 1.1·σ(1) - 0.3), and δ = (1 - y)·y·(1 - y).
    assert "<td>0.1254</td>" in Path("other.html").read_text("utf-8")

    assert main(["demo"]) == 0
    assert [line.split()[0] for line in capsys.readouterr().out.splitlines()] == list(scripts())
    assert main(["demo", "../cli/main"]) == 1
    assert "Choose from acoustic-emission" in capsys.readouterr().err


# The course's tests check what these find. The other demos are run whole beside their subjects.
@pytest.mark.parametrize(
    "name",
    [
        *("capacity", "dead_units", "descent", "encoder", "grow_and_prune", "local_minima"),
        *("digits", "memory", "overfitting", "perceptron", "salesman", "skipping"),
        *("swarm", "symmetry"),
    ],
)
def test_a_demo_saves_its_page(name, tmp_path):
    demo(name)["page"].save(tmp_path / "page.html")
    assert 'class="plot"' in (tmp_path / "page.html").read_text("utf-8")


def test_a_film_plays_and_pauses(drawn, tmp_path):
    found = demo("ants")
    found["page"].save(tmp_path / "ants.html")
    tab = drawn(tmp_path / "ants.html")
    route = "[...Bokeh.documents[1].get_model_by_name('0').data.x]"
    first, last = (found["tours"][at].data["0"]["x"].tolist() for at in (0, -1))
    assert tab.evaluate(route) == last != first

    tab.get_by_role("slider").fill("0")
    tab.wait_for_function(f"(x) => String({route}) === String(x)", arg=first)
    assert tab.inner_text(".controls span") == "Round 1 of 40"
    tab.get_by_role("button", name="Play").click()
    tab.wait_for_function("() => document.querySelector('output').value > 2")
    tab.get_by_role("slider").fill("38")  # Which also pauses.
    tab.get_by_role("button", name="Play").click()
    tab.get_by_text("Round 40 of 40").wait_for()
    tab.get_by_role("button", name="Play").wait_for()
    tab.wait_for_function(f"(x) => String({route}) === String(x)", arg=last)
