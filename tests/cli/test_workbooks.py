"""Tables written as Excel workbooks, and read back by another library."""

from datetime import date, datetime
from pathlib import Path

import openpyxl
import polars as pl
import pytest

import netwright as nw
from netwright.cli.output import table_writer


def cells_of(path):
    return list(openpyxl.load_workbook(path).active.iter_rows())


def written(folder, column):
    with table_writer(folder / "t.xlsx") as write:
        write(pl.DataFrame({"=name": column}))
    header, *rows = cells_of(folder / "t.xlsx")
    assert (header[0].value, header[0].data_type) == ("=name", "s")
    return [row[0] for row in rows]


def test_predictions_are_those_of_the_csv_file(fitted):
    for name in "p.csv", "p.xlsx", "p.xlsx":
        command = f"predict regressor.nw example.csv --interval 0.9 --keep filler,minutes -o {name}"
        assert fitted(command).status == 0
    expected = pl.read_csv("p.csv")
    found = [tuple(cell.value for cell in row) for row in cells_of("p.xlsx")]
    assert found == [tuple(expected.columns), *expected.rows()]


def test_text_stays_text(tmp_path):
    texts = ["=1+1", "{=A1}", "@x", "https://a.example", "<r><t>&</t></r>", " é ", "#N/A", "1"]
    cells = written(tmp_path, texts)
    assert [cell.value for cell in cells] == texts
    assert {(cell.data_type, cell.hyperlink) for cell in cells} == {("s", None)}


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (["1.50", "", "-2"], [1.5, None, -2]),
        (["007", "8"], None),
        (["1.1", "1.10"], None),
        (["1234567890123456", "1"], None),
        ([2**60, 1], [str(2**60), "1"]),
        ([float("nan"), float("inf"), 0.25], [None, "inf", 0.25]),
        ([True, False], None),
        ([datetime(2024, 2, 29, 13, 5)], None),
        ([date(2024, 2, 29)], [datetime(2024, 2, 29)]),
        ([date(1850, 1, 2)], ["1850-01-02"]),
    ],
)
def test_a_column_gets_the_type_that_loses_nothing(tmp_path, column, expected):
    assert [cell.value for cell in written(tmp_path, column)] == (expected or column)


@pytest.mark.parametrize(
    ("column", "limit"), [(pl.zeros(2**20, eager=True), "1,048,575"), (["x" * 2**15], "32,767")]
)
def test_what_excel_cannot_hold_is_refused_and_the_old_file_stays(tmp_path, column, limit):
    written(tmp_path, [1])
    before = (tmp_path / "t.xlsx").read_bytes()
    with pytest.raises(nw.NetwrightError, match=rf"at most {limit} .*t\.csv"):
        written(tmp_path, column)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]


def test_a_workbook_that_was_edited_is_not_replaced(fitted):
    command = "predict classifier.nw example.csv -o p.xlsx"
    assert fitted(command).status == 0
    book = openpyxl.load_workbook("p.xlsx")
    book.active["C1"] = "My notes"
    book.save("p.xlsx")
    before = Path("p.xlsx").read_bytes()
    assert "would be lost" in fitted(command).err and Path("p.xlsx").read_bytes() == before
