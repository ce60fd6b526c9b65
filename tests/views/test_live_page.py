"""The scope in a real browser. No check depends on how fast the machine is."""

import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import numpy as np
import pytest

import netwright as nw
from netwright.views.live.server import Server
from netwright.views.live.workbench import Workbench

SOURCE = """(panel, name) => [...Bokeh.index.roots]
    .findLast((view) => view.el.closest(`#${panel}`)).model.document.get_model_by_name(name)"""
DRAWN = "() => Bokeh.documents.filter((doc) => doc.is_idle).length === 5"
FITS = """() => document.documentElement.scrollWidth <= innerWidth
    && [...document.querySelectorAll(".plot")].map((each) => each.getBoundingClientRect())
        .every((box) => box.height > 140 && box.width > 140 && box.right <= innerWidth)"""
# Pairs of controls, readouts, headings and plots that lie on each other.
CLASHES = """[...document.querySelectorAll("button, select, input, dt, dd, h1, h3, .plot")]
    .map((each) => [each.name || each.textContent, each.getBoundingClientRect()])
    .flatMap(([name, a], at, all) => all.slice(0, at)
        .filter(([, b]) => Math.min(a.right, b.right) - Math.max(a.left, b.left) > 1
            && Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > 1)
        .map(([other]) => [name, other]))"""


def visit(tab, url):
    tab.goto(url)
    tab.wait_for_function(DRAWN)


def wait_until_reads(tab, name, test):
    number = f"""parseFloat([...document.querySelectorAll("dt")]
        .find((term) => term.textContent === "{name}")
        ?.nextSibling.textContent.replaceAll(",", ""))"""
    tab.wait_for_function(f"() => {number} {test}")


def wait_for_text(tab, selector, text):
    tab.locator(selector, has_text=text).first.wait_for()


def column(tab, panel, source, name):
    return tab.evaluate(f"Array.from(({SOURCE})('{panel}', '{source}').get_column('{name}'))")


def picture(tab, panel):
    return tab.locator(f"#{panel} .plot").screenshot()


@contextmanager
def serving():
    """A workbench at work, and its address."""
    bench, done = Workbench("xor"), threading.Event()

    def work():
        while not done.is_set():
            bench.work()

    with closing(Server(bench)) as server, ThreadPoolExecutor(1) as pool:
        working = pool.submit(work)
        try:
            yield bench, server.url
        finally:
            done.set()
        working.result()


@pytest.fixture
def bench(tab):
    with serving() as (bench, url):
        visit(tab, url)
        yield bench


def test_run_pause_step_reset_and_compare(tab, bench):
    untrained = picture(tab, "result"), picture(tab, "network")
    for epoch in 1, 2:
        tab.click("[name=step]")
        wait_until_reads(tab, "Epoch", f"=== {epoch}")
    tab.click("[name=run]")
    wait_until_reads(tab, "Training loss", "< 0.02")
    tab.click("[name=pause]")
    tab.locator("[name=run]").wait_for()
    wait_until_reads(tab, "Epoch", f"=== {bench.session.record.epoch}")
    assert picture(tab, "result") != untrained[0] and picture(tab, "network") != untrained[1]
    drawn = tab.evaluate(f"Array.from(({SOURCE})('errors', 'Training').get_column('y')[0])")
    assert drawn == bench.session.record.curves["training"][1].tolist()

    tab.select_option("[name=trainer]", "lm")
    tab.locator("[name=rate]:disabled").wait_for()
    tab.click("[name=reset]")
    wait_until_reads(tab, "Epoch", "=== 0")
    wait_for_text(tab, "#errors .bk-label", "1: adam [4]")
    tab.select_option("[name=axis]", "Logarithmic")
    tab.click("[name=forget]")
    tab.locator("#errors .bk-label", has_text="adam").first.wait_for(state="detached")
    tab.wait_for_function("() => Bokeh.documents.length === 5")  # Old drawings are let go.
    assert tab.evaluate("document.documentElement.scrollHeight <= innerHeight")
    assert tab.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_size_noise_rows_divergence_and_saving(tab, bench, tmp_path):
    tab.click("[name=grow]")
    wait_until_reads(tab, "Weights", "=== 27")
    tab.click("[name=prune]")
    wait_until_reads(tab, "Weights", "< 27")
    tab.fill("[name=hidden]", "many")
    tab.keyboard.press("Enter")
    wait_for_text(tab, "footer.error", "Hidden cannot be 'many'")
    tab.fill("[name=hidden]", "40")
    tab.keyboard.press("Enter")
    wait_until_reads(tab, "Weights", "=== 202")
    tab.wait_for_function(f"() => ({SOURCE})('network', 'maps').get_length() === 2")

    clean = column(tab, "result", "points", "x")
    tab.select_option("[name=noise]", "0.5")
    tab.wait_for_function(
        f"(old) => ({SOURCE})('result', 'points').get_column('x').some((x, at) => x != old[at])",
        arg=clean,
    )
    tab.select_option("[name=figure]", "Confusion")
    wait_for_text(tab, "#result p", "60 validation rows")

    tab.select_option("[name=problem]", "surface")
    wait_for_text(tab, "#result h3", "Fitted surface")
    tab.wait_for_function("() => Bokeh.documents.length === 5 && Bokeh.documents.at(-1).is_idle")
    x, y = tab.evaluate(f"""() => {{
        const view = [...Bokeh.index.roots].find((view) => view.el.closest("#result"))
        const points = ({SOURCE})("result", "points"), box = view.el.getBoundingClientRect()
        return [box.x + view.frame.x_scale.compute(points.get_column("x")[0]),
                box.y + view.frame.y_scale.compute(points.get_column("y")[0])] }}""")
    tab.mouse.click(x, y)
    wait_for_text(tab, "#network p", "Weights are drawn times their signals")
    tab.wait_for_function(f"() => ({SOURCE})('result', 'picked').get_length() === 1")
    assert column(tab, "result", "picked", "x")[0] == pytest.approx(
        column(tab, "result", "points", "x")[0], abs=0.1
    )

    tab.select_option("[name=trainer]", "backprop")
    tab.select_option("[name=rate]", "100")
    tab.click("[name=run]")
    wait_for_text(tab, "footer.error", "diverged")
    with tab.expect_download() as download:
        tab.click("[name=save]")
    download.value.save_as(tmp_path / "model.nw")
    model = nw.load(tmp_path / "model.nw")
    assert np.array_equal(model.graph_.members[0].weights, bench.session.network.weights)


def test_the_menu_and_the_fields_as_they_are_really_typed(tab, bench):
    tab.fill("[name=hidden]", "8x8x8")
    tab.click("[name=run]")
    tab.fill("[name=row]", "99999")
    tab.keyboard.press("Enter")
    wait_for_text(tab, "#network p", "There is no row 99999")
    tab.locator("[name=hidden][aria-invalid=true]").wait_for()
    wait_for_text(tab, "footer.error", "Hidden cannot be '8x8x8'")
    assert (bench.session.record.epoch, tab.input_value("[name=hidden]")) == (0, "8x8x8")

    tab.click("[name=reset]")
    tab.locator("[name=trainer]").press_sequentially("delta-bar")
    tab.click("[name=step]")
    wait_until_reads(tab, "Epoch", "=== 1")
    assert (bench.session.trainer.name, bench.session.hidden) == ("delta-bar-delta", (4,))


def test_the_page_reflows(tab, bench):
    tab.click("[name=step]")
    wait_until_reads(tab, "Epoch", "=== 1")
    for width in 1024, 1023, 760, 759, 390, 320:
        tab.set_viewport_size({"width": width, "height": 800})
        tab.wait_for_function(FITS)
        assert tab.evaluate(CLASHES) == [], width


def test_the_diagram_makes_room_for_more_layers_without_a_new_figure(tab, bench):
    names = f"({SOURCE})('network', 'left')"
    are_shown = f"""[...{names}.document.all_models]
        .find((model) => model.data_source === {names}).visible"""
    tab.evaluate(f"void (window.first = {names})")
    for hidden, expected in ("2,2,2,2,2,2", False), ("2", True):
        tab.fill("[name=hidden]", hidden)
        tab.keyboard.press("Enter")
        tab.wait_for_function(f"expected => {are_shown} === expected", arg=expected)
    assert tab.evaluate(f"window.first === {names}")


def test_in_firefox(firefox):
    with serving() as (bench, url):
        firefox.goto(url)
        firefox.wait_for_function(DRAWN)
        firefox.find("[name=hidden]").send_keys("x")
        firefox.find("[name=run]").click()
        firefox.wait_for_function("() => document.querySelector('footer.error')")
        firefox.find("[name=reset]").click()
        firefox.find("[name=step]").click()
        firefox.wait_for_function("() => document.querySelector('dd').textContent === '1'")
        assert bench.session.record.epoch == 1
        for width in 1300, 800, 500:
            firefox.marionette.set_window_rect(width=width, height=800)
            firefox.wait_for_function(FITS)
            assert firefox.evaluate(CLASHES) == [], width


def test_a_fit_is_stepped_reloaded_stopped_and_freed_when_the_tab_closes(tab):
    X = np.random.default_rng(0).normal(size=(60, 3))
    settings = {"hidden": (4,), "validation": None, "trainer": "adam:epochs=9"}
    with ThreadPoolExecutor(1) as pool, nw.views.Scope(browser=False, paused=True) as scope:
        model = nw.NetRegressor(**settings, callbacks=[scope])
        fit = pool.submit(model.fit, X, X[:, 0])
        visit(tab, scope.url)
        assert tab.locator("aside").is_hidden()
        for epoch in 1, 2:
            tab.click("[name=step]")
            wait_until_reads(tab, "Epoch", f"=== {epoch}")
        tab.select_option("[name=axis]", "Logarithmic")
        tab.goto("about:blank")
        tab.wait_for_timeout(2500)  # A slow reload.
        visit(tab, scope.url)
        wait_until_reads(tab, "Epoch", "=== 2")
        assert tab.input_value("[name=axis]") == "Logarithmic"
        tab.click("[name=stop]")
        wait_for_text(tab, "footer", "The fit was stopped")
        assert fit.result().history_["epoch"].tolist() == [1, 2]

        fit = pool.submit(model.fit, X, X[:, 0])
        wait_until_reads(tab, "Epoch", "=== 0")
        scope.grace = 0
        tab.close()
        assert len(fit.result(timeout=120).history_["epoch"]) == 9
        scope.wait()


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot send Ctrl-C to one process")
def test_the_command_on_a_file_with_awkward_names(tab, tmp_path):
    nasty = "<img src=x onerror=alert(1)>"
    table = nw.data.example_table(80).rename({"strength": nasty, "minutes": "$$t$$"})
    table.write_csv(tmp_path / "resin.csv")
    command = [sys.executable, "-m", "netwright", "scope", "resin.csv", "-t", nasty, "--no-browser"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*command, "-o", "m.nw"], cwd=tmp_path, **pipes) as process:
        try:
            url = process.stdout.readline().strip()
            visit(tab, url)
            assert tab.inner_text("#title") == f"{nasty} in resin.csv"
            assert tab.locator("img").count() == 0 and tab.locator("[name=problem]").is_hidden()
            tab.fill("[name=row]", "5")
            tab.keyboard.press("Enter")
            wait_for_text(tab, "#network p", "Row 5:")  # As a spreadsheet counts, from the header.
            assert f"target {table[nasty][3]:g}." in tab.inner_text("#network p")
            tab.click("[name=save]")
            wait_for_text(tab, "footer", "Saved to m.nw")
            assert nw.load(tmp_path / "m.nw").target_names_ == (nasty,)

            tab.click("[name=run]")
            tab.locator("[name=pause]").wait_for()
            tab.goto("about:blank")
            assert any("page was closed" in line for line in process.stderr)
            visit(tab, url)
            wait_for_text(tab, "footer", "Training was paused")
            process.send_signal(signal.SIGINT)
            wait_for_text(tab, "footer.error", "The scope has ended")
            assert (process.wait(120), process.stderr.read()) == (0, "")
        finally:
            process.kill()
