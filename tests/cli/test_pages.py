"""The commands that write a page."""

import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import netwright as nw
from netwright.data.places import read_places


def words(path):
    return " ".join(
        re.sub(r"(?s)<(script|style).*?</\1>|<[^>]+>", " ", Path(path).read_text("utf-8")).split()
    )


def test_report_numbers_rows_as_the_file_does_and_hides_its_folder(fitted):
    table = nw.data.example_table(60, 1)
    table[9, "strength"] = 900
    Path("private").mkdir()
    table.write_csv("private/new.csv")
    assert fitted("report regressor.nw private/new.csv --train example.csv").status == 0
    text = words("regressor-report.html")
    assert "60 rows of new.csv" in text
    assert "worth checking: row 11." in text
    assert "private" not in text
    assert "data-model" in Path("regressor-report.html").read_text("utf-8")
    assert fitted("report regressor.nw private/new.csv --no-what-if").status == 0
    assert "data-model" not in Path("regressor-report.html").read_text("utf-8")


def test_fit_reports_on_its_training_rows(run):
    assert run(
        "fit example.csv -t strength -o m.nw --report m.html --no-what-if --json"
    ).out.endswith("}\n")
    assert f"R² out of sample {nw.load('m.nw').validation_score_:.3f}" in words("m.html")
    assert "The model was trained on these rows" in words("m.html")
    assert "What if" not in words("m.html")


def test_report_runs_a_dynamic_model_as_simulate_does(run):
    for seed in 0, 1:
        pump, level = nw.data.tank(200, rng=seed)
        pl.DataFrame({"level": level, "pump": pump}).write_csv(f"{seed}.csv")
    table = pl.read_csv("0.csv")
    nw.NARX((2,), 1, 2, 0, increments=False, n_members=1, random_state=0).fit(
        table["pump"], table["level"]
    ).save("t.nw")
    rmse = re.search(r"RMSE (\S+)", run("simulate t.nw 1.csv --warmup 9").err)[1]
    assert run("report t.nw 1.csv --warmup 9 -o t.html").status == 0
    assert f"RMSE on these samples {rmse} " in words("t.html")

    table = table.with_columns(table["pump"].scatter(150, 9.0))
    for times, moment in [
        (5000 + 2 * np.arange(200), "time = 5300"),
        ([f"{2000 + at // 12}-{at % 12 + 1:02}" for at in range(200)], "2012-07-01"),
        ([f"{2000 + at // 4} Q{at % 4 + 1}" for at in range(200)], "2037-07-01"),
        ([f"{8 + at // 60:02}:{at % 60:02}:00" for at in range(200)], "10:30:00"),
    ]:
        table.with_columns(time=pl.Series(times)).write_csv("timed.csv")
        assert run("report t.nw timed.csv --time time -o t.html").status == 0
        assert f"first at {moment}." in words("t.html")


@pytest.mark.parametrize(
    ("line", "titles"),
    [
        ("compare example.csv -t strength --trainer lm --seeds 1", "Training time"),
        ("explain classifier.nw example.csv --curve minutes", "Importance .* minutes$"),
        ("shrink regressor.nw example.csv -o s.nw", "Score against size Network"),
        ("tour example.csv --coordinates temperature,minutes", "120 places.* Route Legs"),
    ],
)
def test_figure(fitted, line, titles):
    assert fitted(f"{line} --figure f.html").status == 0
    assert re.search(titles, words("f.html"))


def test_a_map_has_east_across(tmp_path):
    (tmp_path / "p.csv").write_text("place,lat,lon\na,50,4\nb,52,13\nc,41,12\n")
    (tmp_path / "p.tsp").write_text(
        "TYPE: TSP\nDIMENSION: 3\nEDGE_WEIGHT_TYPE: GEO\nNODE_COORD_SECTION\n"
        "1 50 4\n2 52 13\n3 41 12\n"
    )
    for name in "p.csv", "p.tsp":
        assert np.array_equal(
            read_places(tmp_path / name).coordinates, [[4, 50], [13, 52], [12, 41]]
        )


def test_a_page_never_takes_the_place_of_another_file(fitted):
    before = Path("example.csv").read_bytes()
    Path("table.html").write_bytes(before)
    for line, cause in [
        ("report regressor.nw example.csv -o example.csv", "must end in .html"),
        ("report regressor.nw table.html -o table.html", "would be overwritten"),
        ("fit example.csv -t strength -o new.html --report ./new.html", "two outputs"),
        ("fit example.csv -t strength -o new.nw --report no/r.html", "No such file"),
        ("report regressor.nw example.csv --warmup 5", "for dynamic models"),
    ]:
        result = fitted(line)
        assert result.status == 1
        assert cause in result.err
    assert Path("example.csv").read_bytes() == Path("table.html").read_bytes() == before
    assert not list(Path().glob("new.*"))
