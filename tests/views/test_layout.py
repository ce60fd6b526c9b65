"""Pages on paper, on a phone and under the pointer, with names that are long and nearly alike."""

import base64
import io
import subprocess

import numpy as np
import polars as pl
import pytest
from PIL import Image

import netwright as nw
from netwright import views
from netwright.views import agreement, theme

CLASSES = [
    f"Bearing failure of the {part} on the drive end of the motor"
    for part in ("cage", "inner race", "outer race")
]
INPUTS = [
    f"Vibration velocity at the {end} bearing housing, RMS (mm/s)" for end in ("front", "rear")
]
MARKER = "#ff00ff"
ALL_DRAWN = (
    "() => Bokeh.documents.filter((doc) => doc.is_idle).length"
    " === document.querySelectorAll('.plot').length"
)
# The text of each key entry or table cell that sticks out of its card.
STICKING_OUT = """[...document.querySelectorAll(".card")].flatMap((card) => {
    const legends = [...Bokeh.index.roots].filter((view) => card.contains(view.el))
        .flatMap((view) => [...view.renderer_views.values()]).flatMap((part) => part.entries ?? [])
    const box = card.getBoundingClientRect()
    return [...legends.map((entry) => entry.el), ...card.querySelectorAll("%s")].filter((part) => {
        const own = part.getBoundingClientRect()
        return own.left < box.left || own.right > box.right
    }).map((part) => part.textContent)
})"""


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    rng = np.random.default_rng(0)
    X = pl.DataFrame(rng.normal(size=(200, 3)), [*INPUTS, "Load"])
    y = np.array(CLASSES)[(X.to_numpy() + rng.normal(size=(200, 3))).argmax(axis=1)]
    model = nw.NetClassifier((6, 6, 6), trainer="adam:epochs=30", random_state=0)
    path = tmp_path_factory.mktemp("layout") / "report.html"
    nw.report(model.fit(X[:140], y[:140]), X[140:], y[140:], path)
    return path


@pytest.fixture
def corners(tmp_path):
    """Three charts side by side, each with a mark in its top right corner, over a wide table."""
    marks = views.line([0, 1], [0, 1], CLASSES[0]), views.points(1, 1, color=MARKER, size=12)
    header = ["Class", *(f"Measure{at}" for at in range(7))]
    table = views.table("Wide", header, [[CLASSES[0], *["1,234,567"] * 6, "7,654,321"]])
    charts = [views.plot("Corner", "x", "y", *marks) for _ in range(3)]
    views.Page("Paper", charts, [table, views.table("Narrow", ["a"], [["b"]])]).save(
        tmp_path / "corners.html"
    )
    return tmp_path / "corners.html"


def assert_printed_whole(pdf, program):
    def run(*command):
        return subprocess.run(command, input=pdf, capture_output=True, check=True).stdout

    picture = Image.open(io.BytesIO(run(program("pdftoppm"), "-r", "50", "-singlefile", "-")))
    red, green, blue = np.asarray(picture, int).T
    marked = np.flatnonzero(((red - green > 120) & (blue - green > 120)).any(axis=1))
    assert np.count_nonzero(np.diff(marked) > 10) == 2
    assert 0.85 < marked[-1] / picture.width < 0.96
    assert b"7,654,321" in run(program("pdftotext"), "-", "-")


@pytest.mark.parametrize("width", [390, 1366])
def test_a_page_prints_whole_on_a4(corners, tab, drawn, program, width):
    tab.set_viewport_size({"width": width, "height": 800})
    before = drawn(corners).locator(".plot").first.bounding_box()["width"]
    assert_printed_whole(tab.pdf(format="A4"), program)
    assert tab.locator(".plot").first.bounding_box()["width"] == before


def test_a_report_fits_a_phone_and_paper(report, tab, drawn):
    tab.set_viewport_size({"width": 390, "height": 800})
    drawn(report)
    assert tab.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert tab.evaluate(STICKING_OUT % "input, select") == []
    keys = tab.locator(".card", has_text="ROC curve").locator(".bk-label").all_inner_texts()
    assert [next(w for w in ("cage", "inner", "outer") if w in key) for key in keys] == [
        "cage",
        "inner",
        "outer",
    ]
    assert "3-6-6-6-3" not in tab.inner_text("main")
    frame = (
        "Bokeh.index.roots.find((view) => view.model.document?.get_model_by_name('tiles')).frame"
    )
    tab.wait_for_function(f"() => {frame}.x_scale.compute(1 / 4) - {frame}.x_scale.compute(0) > 60")
    tab.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert tab.evaluate(STICKING_OUT % "td") == []
    assert "3-6-6-6-3" in tab.inner_text("main")


def test_firefox_draws_and_prints(report, corners, firefox, program):
    firefox.goto(report.as_uri())
    firefox.wait_for_function(ALL_DRAWN)
    assert firefox.evaluate(STICKING_OUT % "td") == []
    firefox.wait_for_function("() => document.querySelector('.what-if').ariaBusy === 'false'")
    before = firefox.find(".outcome").text
    firefox.find(".setting [type=number]").clear()
    firefox.find(".setting [type=number]").send_keys("1.5")
    assert before != firefox.find(".outcome").text != ""
    firefox.goto(corners.as_uri())
    firefox.wait_for_function(ALL_DRAWN)
    a4 = {"page": {"width": 21, "height": 29.7}}
    pdf = firefox.marionette._send_message("WebDriver:Print", a4, key="value")
    assert_printed_whole(base64.b64decode(pdf), program)


def test_tips_name_their_line_and_charts_zoom(drawn, tmp_path):
    days = np.datetime64("2024-03-01") + np.arange(3)
    lines = [views.line(days, [251_300.4 * k] * 3, name) for k, name in enumerate(CLASSES, 1)]
    views.plot("Costs", "Day", "Cost", *lines).save(tmp_path / "a.html")
    tab = drawn(tmp_path / "a.html")
    x, y = tab.evaluate("""() => {
        const [view] = Bokeh.index.roots, box = view.el.getBoundingClientRect()
        return [box.x + view.frame.bbox.hcenter, box.y + view.frame.y_scale.compute(251300)] }""")
    tab.mouse.move(x, y)
    tip = " ".join(tab.locator(".bk-tooltip-content:visible").inner_text().split())
    assert tip == f"{CLASSES[0]} Day: 2024-03-02 Cost: 251,300"

    span = "Bokeh.index.roots[0].model.y_range.span"
    whole = tab.evaluate(span)
    tab.mouse.down()
    tab.mouse.move(x + 100, y - 50, steps=4)
    tab.mouse.up()
    tab.wait_for_function(f"() => {span} < {whole / 2}")
    tab.get_by_text("Zoom out").click()
    tab.wait_for_function(f"() => {span} === {whole}")
    tab.get_by_text("Zoom out").wait_for(state="hidden")
    tab.get_by_text("Full names").click()
    assert tab.locator("li").all_inner_texts() == CLASSES


def test_shortened_names_stay_distinct():
    rng, words = np.random.default_rng(0), ["pump", "rate=0.1", "x" * 40, "a_b", "é", "…", ""]
    for _ in range(200):
        names = list({" ".join(rng.choice(words, rng.integers(1, 9))) for _ in range(12)})
        most = rng.integers(6, 40)
        for labels in theme.distinct(names, most), theme.wrapped(names, most):
            assert len(set(labels)) == len(names)
        for name, label in zip(names, theme.distinct(names, most), strict=True):
            assert len(label) <= most + len(" #12")
            assert len(name) > most or label.startswith(name)


def test_labels_keep_the_words_that_differ():
    rates = ["0.001", "0.01", "0.1"]
    names = [
        f"backprop sampling=sequential learning_rate={x} momentum=0.9 epochs=50" for x in rates
    ]
    chart = views.bars("Race", "Error", names, [1, 2, 3])
    assert all(
        f"learning_rate={x}" in label.replace("\n", "")
        for x, label in zip(rates, chart.labels[1], strict=True)
    )
    assert chart.full_names == tuple(names)

    figure = views.plot(
        "", "", "", *(views.line(0, 0, f"{CLASSES[0]} {k}") for k in range(12))
    ).figure()
    looks = {(x.glyph.line_color, str(x.glyph.line_dash)) for x in figure.renderers if x.name}
    assert len(looks) == 12

    chart = agreement.confusion_matrix(np.eye(3), CLASSES)
    assert chart.data["cells"]["predicted"][:3] == CLASSES
    for axis in chart.figure().axis:
        assert len(set(axis.major_label_overrides.values())) == 3
        assert type(axis.major_label_policy).__name__ == "AllLabels"
