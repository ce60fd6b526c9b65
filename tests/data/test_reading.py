"""A file as people save it reads like the clean one, or gets a message that names the place."""

import csv
import datetime as dt
import gzip
import io
import sys
from contextlib import suppress

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from polars.testing import assert_frame_equal

from netwright import DataError
from netwright.data import load_table, read_table, stream_table
from netwright.data.files import formats, reading
from netwright.data.limits import MAX_COLUMNS
from netwright.data.parsing.columns import describe, extract

NAMES = ["Größe", "load (N)", "alloy", "runs", "y"]


def make_rows(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    return [
        [
            round(rng.uniform(1, 9), 3),
            round(rng.normal(0, 900), 2),
            str(rng.choice(["cast iron", "béton", "Al, 6061"])),
            int(rng.integers(5)),
            round(rng.normal(), 4),
        ]
        for _ in range(n_rows)
    ]


def frame_of(rows):
    frame = pl.DataFrame(rows, schema=NAMES, orient="row", infer_schema_length=None)
    return frame.cast({"runs": pl.Float64})


def as_text(rows, separator=",", number=str, **dialect):
    file = io.StringIO()
    writer = csv.writer(file, delimiter=separator, **{"lineterminator": "\n", **dialect})
    writer.writerows([number(c) if isinstance(c, float) else c for c in row] for row in rows)
    return file.getvalue()


def comma(number):
    return str(number).replace(".", ",")


def grouped(number):
    return f"{number:,}".translate({ord(","): ".", ord("."): ","})


SAVED_AS = {
    "clean": as_text,
    "semicolons": lambda t: as_text(t, ";"),
    "tabs": lambda t: as_text(t, "\t"),
    "bars": lambda t: as_text(t, "|"),
    "blanks": lambda t: as_text(t, " ").replace('" ', '"  \t'),
    "decimal commas": lambda t: as_text(t, ";", comma),
    "decimal commas and tabs": lambda t: as_text(t, "\t", comma),
    "quoted decimal commas": lambda t: as_text(t, ",", comma),
    "thousands": lambda t: as_text(t, ",", "{:,}".format),
    "European thousands": lambda t: as_text(t, ";", grouped),
    "exponents": lambda t: as_text(t, ",", "{:.8E}".format),
    "true minus": lambda t: as_text(t).replace("-", "−"),
    "CRLF": lambda t: as_text(t, lineterminator="\r\n"),
    "CR": lambda t: as_text(t, lineterminator="\r"),
    "CRCRLF": lambda t: as_text(t, lineterminator="\r\r\n"),
    "no last line end": lambda t: as_text(t).rstrip(),
    "all quoted": lambda t: as_text(t, quoting=csv.QUOTE_ALL),
    "padded": lambda t: as_text(t, ";").replace(";", "  ; "),
    "padded quotes": lambda t: as_text(t, ";", quoting=csv.QUOTE_ALL).replace(";", " ; "),
    "empty rows": lambda t: as_text([[], *t[:5], [], [""] * 5, ["  "], *t[5:], [""] * 5, []]),
    "trailing separator": lambda t: as_text([[*row, ""] for row in t]),
    "trailing separator in data": lambda t: as_text([t[0], *([*row, ""] for row in t[1:])]),
    "trailing separator in header": lambda t: as_text([[*t[0], ""], *t[1:]]),
    "title": lambda t: "Tensile tests, batch 3\n\n" + as_text(t),
    "padded title": lambda t: as_text([["Tests", "", "", "", ""], ["Runs", 9, "", "", ""], *t]),
    "long preamble": lambda t: as_text([[f"key{i}", i] for i in range(90)] + t),
    "comments": lambda t: "# a, b, c, d, e\n" + as_text(t[:9]) + "# pause\n" + as_text(t[9:]),
    "commented header": lambda t: "# " + as_text(t),
    "separator line": lambda t: "sep=;\n" + as_text(t, ";"),
    "units": lambda t: as_text([t[0], ["mm", "N", "", "-", "MPa"], *t[1:]]),
    "all units": lambda t: as_text([t[0], ["[mm]", "[N]", "[-]", "[1]", "[m/s]"], *t[1:]]),
    "no units": lambda t: as_text([t[0], ["-", "-", "", "-", "-"], *t[1:]]),
    "group names": lambda t: as_text([["inputs", "", "", "", "result"], *t]),
    "index": lambda t: as_text([[i - 1 if i else "", *row] for i, row in enumerate(t)]),
    "BOM": lambda t: as_text(t).encode("utf-8-sig"),
    "UTF-16": lambda t: as_text(t, "\t", lineterminator="\r\n").encode("utf-16"),
    "Windows-1252": lambda t: as_text(t).encode("cp1252"),
    "gzip": lambda t: gzip.compress(as_text(t).encode()),
}


@pytest.fixture
def save(tmp_path):
    def write(content, name="table.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr("netwright.data.files.text.HEAD_BYTES", 2_000)
    monkeypatch.setattr("netwright.data.files.text.BLOCK_BYTES", 1_000)
    monkeypatch.setattr(formats, "BLOCK_CELLS", 200)


@pytest.mark.parametrize("n_rows", [12, 400])
@pytest.mark.parametrize("way", SAVED_AS)
def test_every_way_of_saving_gives_the_same_table(save, small_blocks, way, n_rows):
    rows = make_rows(n_rows)
    assert_frame_equal(read_table(save(SAVED_AS[way]([NAMES, *rows]))), frame_of(rows))


@pytest.mark.parametrize("seed", range(25))
def test_random_mixtures_of_habits_give_the_same_table(save, small_blocks, seed):
    rng = np.random.default_rng(seed)
    rows = make_rows(rng.integers(8, 300), seed)
    written = [list(row) for row in rows]
    for at in rng.integers(len(rows), size=4):
        column = rng.choice([0, 1, 3, 4])
        rows[at][column], written[at][column] = None, rng.choice(["", "n/a", "NaN", "NULL", "-"])
    for at in rng.integers(len(rows), size=rng.integers(3)):
        written.insert(at, [""] * rng.choice([0, 5]))
    above = [["Report"], []] * rng.integers(2)
    units = [["mm", "N", "", "", "kg/m³"]] * rng.integers(2)
    text = as_text(
        [*above, NAMES, *units, *written],
        str(rng.choice([",", ";", "\t"])),
        [str, comma][rng.integers(2)],
        quoting=[csv.QUOTE_MINIMAL, csv.QUOTE_ALL][rng.integers(2)],
        lineterminator=str(rng.choice(["\n", "\r\n", "\r"])),
    )
    path = save(text.encode(rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"])))
    assert_frame_equal(read_table(path), frame_of(rows))


@pytest.mark.parametrize("row", [2, 9, 250, 401])
@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ("#DIV/0!,1,x,1,1", ", column 'Größe': '#DIV/0!' is not a number.*empty the cell"),
        ("1,12 kg,x,1,1", r", column 'load \(N\)': '12 kg' is not a number"),
        ("1,1,x,two,1", ", column 'runs': 'two' is not a number"),
        ("1,1,x,1,-inf", ", column 'y': infinity"),
        ("1,1,x,1,1e999", ", column 'y': infinity"),
        ('1,1,x,1,"1,5"', ", column 'y': '1,5' is not a number"),
        ("1,1,x,1", ": the row has 4 cells, but the table has 5 columns"),
        ("1,1,x,1,1,1", ": the row has 6 cells"),
        ('1,1,x,1,"1', ": (a quotation mark|the row has)"),
    ],
)
def test_a_fault_is_named_by_file_row_and_column(save, small_blocks, row, cells, message):
    lines = as_text([NAMES, *make_rows(400)]).splitlines()
    lines[row - 1] = cells
    with pytest.raises(DataError, match=f"table.csv, row {row}{message}"):
        read_table(save("\n".join(lines)))


def test_rows_are_counted_as_a_spreadsheet_shows_them(save):
    text = 'Title\n\nx,note\nmm,\n1,"two\nlines"\n\n2,b\n3,c\nbad,d\n5,e\n'
    with pytest.raises(DataError, match="row 9, column 'x'"):
        read_table(save(text))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("\n,,\n \n", "is empty"),
        ("a,b\n", "no rows"),
        ("a,b,a\n1,2,3\n", "columns 1 and 3 have the duplicate name 'a'"),
        ('a,b\n"1,234",0.5\n987,2\n', "row 2, column 'a': '1,234' is ambiguous.*`decimal=point`"),
        ("a;b\n1.234;0,5\n987;2\n", "row 2, column 'a': '1.234' is ambiguous"),
        ("a;b\n1.234;5\n987;2\n", "'1.234' is ambiguous"),
        ("name,y\nAnn,broke\nBob,1\nCy,2\nDi,3\n", "row 2, column 'y': 'broke'"),
        ("a,b\nERR,ERR\n1,1\n2,2\n3,3\n", "row 2, column 'a': 'ERR'"),
        ("a,b,c\n#1,2,3\n#2,3\n#3,4,5\n", "row 3: the row has 2 cells"),
        ("^a$,b\nx,1\n", "Rename"),
        ("a,b\nx,1\ny,2\nx,3\nTotal,6\n", "row 5, column 'a': this row holds totals"),
        ("a,b\n1,1\n2,2\n3,3\nSum:,6\n", "row 5, column 'a': this row holds totals"),
        ("a,b\n" + "1,2\n" * 9 + "9,18\n", "row 11.*totals"),
        ("a,b\n" + "x,2\ny,4\n" * 5 + "Average,3\n", "row 12.*averages"),
        ("a,b\n" + "".join(f"{i}.5 kg,1\n{i}.2 g,2\n" for i in range(19)), "'0.5 kg' is not a n"),
        (bytes(range(256)), "not a text table"),
        (b"PK\x03\x04 and no more", "spreadsheet cannot be read"),
        (b"PAR1 and no more", "Parquet file is cut short"),
        (gzip.compress(b"a,b\n1,2\n" * 99)[:-9], "cut short"),
    ],
)
def test_unusable_files_get_a_message(save, content, message):
    with pytest.raises(DataError, match=f"table.csv.*{message}"):
        read_table(save(content))


def test_too_many_columns_are_refused(save):
    names = ",".join(f"c{i}" for i in range(MAX_COLUMNS + 1))
    with pytest.raises(DataError, match="limit is 20,000"):
        read_table(save(f"{names}\n{'1,' * MAX_COLUMNS}1\n"))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x\n1,5\n2,25\n", {"x": [1.5, 2.25]}),
        ("flow rate\n1\n2\n", {"flow rate": [1, 2]}),
        ("x,y\n1,2\n", {"x": [1], "y": [2]}),
        ("x,y\nn/a,2\n3,4\n", {"x": [None, 3], "y": [2, 4]}),
        ("a,b\np,q\nr,s\n", {"a": ["p", "r"], "b": ["q", "s"]}),
        ("tags,y\na;b,1\nc;d,2\n", {"tags": ["a;b", "c;d"], "y": [1, 2]}),
        ('size,y\n5" pipe,1\n6" pipe,2\n', {"size": ['5" pipe', '6" pipe'], "y": [1, 2]}),
        ("# x y\n1 2\n3 4\n", {"x": [1, 3], "y": [2, 4]}),
        ("  t (s)   F (N)\n  1   2\n 30   4\n", {"t (s)": [1, 30], "F (N)": [2, 4]}),
        ("1 2\n3 4\n", {"column1": [1, 3], "column2": [2, 4]}),
        ("M,1\nF,2\nM,3\n", {"column1": ["M", "F", "M"], "column2": [1, 2, 3]}),
        ("400,410,kind\n1,2,a\n3,4,a\n", {"400": [1, 3], "410": [2, 4], "kind": ["a", "a"]}),
        ("name,y\nAnn,n/a\nBob,1\n", {"name": ["Ann", "Bob"], "y": [None, 1]}),
        ("Run,7,\nm,V,g\n1,2,3\n", {"m": [1], "V": [2], "g": [3]}),
        ("Operator,Ann\nload,y\n1,2\n3,4\n", {"load": [1, 3], "y": [2, 4]}),
        ("code,y\n007,1\n012,2\n", {"code": ["007", "012"], "y": [1, 2]}),
        ("p,q\n45%,$1.50\n5 %,-$2\n", {"p": [0.45, 0.05], "q": [1.5, -2]}),
        ("ok,y\nTRUE,1\nfalse,2\n", {"ok": [1, 0], "y": [1, 2]}),
        ("v\n" + "".join(f"{i}.09.2024\n" for i in range(1, 30)), None),
        ("x,y\n１２,1\n3,2\n", {"x": [12, 3], "y": [1, 2]}),
        ("a,b\n1,-1\n-1,1\n" + "1,1\n-1,-1\n" * 3 + "1,1\n1,1\n", None),
        ("rating,y\n" + "Good,5\nPoor,1\n" * 4 + "Average,2\n", None),
    ],
)
def test_small_and_unusual_tables(save, text, expected):
    expected = expected or pd.read_csv(io.StringIO(text)).to_dict("list")
    assert read_table(save(text)).to_dict(as_series=False) == expected


def test_options_settle_what_is_ambiguous(save):
    path = save('a,b\n"1,234",x\n5,7\n')
    assert read_table(path, decimal="point", ignore="b")["a"].to_list() == [1234, 5]
    assert read_table(path, decimal="comma", ignore="B")["a"].to_list() == [1.234, 5]
    assert read_table(path, categorical="a,b").row(0) == ("1,234", "x")
    assert read_table(save("a,b\n1,2\n3,4\n"), header_row=2).columns == ["1", "2"]
    russian = save("сила,y\n1,2\n".encode("cp1251"))
    assert read_table(russian).columns == ["сила", "y"]
    assert read_table(russian, encoding="koi8-r").columns == ["ЯХКЮ", "y"]
    with pytest.raises(DataError, match="row 1: this is not utf-8"):
        read_table(russian, encoding="utf-8")
    with pytest.raises(DataError, match=r"no column 'вес'.*`encoding=`"):
        read_table(russian, ignore="вес")


def test_an_accent_far_down_a_file_decides_its_encoding(save):
    text = "a,b\n" + "1,plain\n" * 40_000 + "2,béton\n"
    for encoding in ("utf-8", "cp1252"):
        assert read_table(save(text.encode(encoding)))["b"][-1] == "béton"


def test_a_point_far_down_a_file_of_decimal_commas_is_not_taken_for_one(save, small_blocks):
    text = "a;b\n" + "".join(f"{i},5;{i}\n" for i in range(900)) + "1.234;1\n0,5;2\n"
    assert read_table(save(text))["a"][-2] == 1234


def test_quoted_line_ends_survive_any_block_boundary(save, small_blocks):
    rows = [[i, "first\n" * (i % 40) + "last, line"] for i in range(200)]
    assert read_table(save(as_text([["i", "text"], *rows]))).rows() == list(map(tuple, rows))


def test_whatever_is_skipped_is_said(save):
    text = "Title\n,x,y\n,µm,kg\n0,1,2\n\n1,3,4\n"
    notes = " ".join(load_table(save(text.encode("cp1252"))).notes)
    for part in (
        "1 row above",
        "row 3, as units",
        "1 empty or comment row",
        "row index",
        "Windows-1252",
    ):
        assert part in notes


def test_plain_ascii_gets_no_note_on_its_encoding(save):
    assert load_table(save("remark,y\n" + "checked,1\n" * 50)).notes == ()


def test_expected_names_find_a_header_of_numbers(save):
    assert load_table(save("0,1\n5,x\n1,x\n"), expected=["1"]).frame.rows() == [
        ("5", "x"),
        ("1", "x"),
    ]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(150))
def test_any_jumble_is_read_or_gets_a_message(save, seed):
    cells = [
        "",
        "1",
        "2.5",
        "1,5",
        "1,234",
        "-",
        "NA",
        "x",
        "a b",
        '"',
        '"a,b"',
        "#",
        "Total",
        "mm",
    ]
    cells += ["007", "12 kg", "5%", "01/02/2024", "12:30", "inf", "true", "é", "*", "count", "\f"]
    rng = np.random.default_rng(seed)
    pools = [rng.choice(cells, rng.integers(1, 4)) for _ in range(rng.integers(1, 5))]
    rows = [
        rng.choice(cells, len(pools)),
        *zip(*(rng.choice(pool, 8) for pool in pools), strict=True),
    ]
    path = save("\n".join(map(str(rng.choice(list(",;\t "))).join, rows)))
    with suppress(DataError):
        frame = read_table(path)
        schema, values, _ = describe(frame)
        np.testing.assert_array_equal(extract(schema, frame), values)


def test_a_name_that_starts_with_a_hash_is_still_found(save):
    assert read_table(save("# of cycles,y\n1,2\n3,4\n"), ignore="# of cycles").columns == ["y"]


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(b"x;y\n1,5;2\n"))))
    assert read_table("-").rows() == [(1.5, 2)]


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_streaming_gives_every_row_once_in_small_blocks(tmp_path, small_blocks, kind):
    frame, path = frame_of(make_rows(1000)), tmp_path / "[any] name"
    getattr(frame, f"write_{kind}")(path)
    blocks = list(stream_table(path))
    assert max(block.frame.height for block in blocks) < 200
    assert_frame_equal(pl.concat(block.typed().frame for block in blocks), frame)
    first = 2 if kind == "csv" else 1
    assert pl.concat(block.rows for block in blocks).to_list() == list(range(first, first + 1000))


@pytest.fixture
def workbook(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "book.xlsx") as book:
        book.add_worksheet("Empty").write_column(0, 0, ["Read", "me"])
        sheet = book.add_worksheet("Tests")
        sheet.write(1, 1, "A title")
        for at, row in enumerate([NAMES, ["mm", "N", "", "", "MPa"], *make_rows(20)]):
            sheet.write_row(at + 3, 1, row)
        sheet = book.add_worksheet("Odd cells")
        sheet.write_row(0, 0, ["small", "code", "day", "error", "stray"])
        day = book.add_format({"num_format": "dd/mm/yy"})
        for at, small in enumerate([1.234567890123e-12, 0.1234567890123456, 3e22], 1):
            sheet.write_row(at, 0, [small, f"00{at}", None, at, at])
            sheet.write_datetime(at, 2, dt.datetime(2024, 2, at), day)
        sheet.write_formula(2, 3, "=1/0", None, "#DIV/0!")
        sheet.write(3, 4, "broken")
    return tmp_path / "book.xlsx"


def test_a_workbook_reads_like_the_clean_table(workbook):
    assert_frame_equal(read_table(workbook), frame_of(make_rows(20)))
    assert "Read sheet 'Tests'" in load_table(workbook).notes[0]


def test_spreadsheet_cells_keep_their_digits_zeros_and_dates(workbook):
    assert read_table(workbook, sheet="odd cells", ignore="stray").to_dict(as_series=False) == {
        "small": [1.234567890123e-12, 0.1234567890123456, 3e22],
        "code": ["001", "002", "003"],
        "day": ["2024-02-01", "2024-02-02", "2024-02-03"],
        "error": [1, None, 3],
    }
    notes = load_table(workbook, reading.FileOptions(sheet=3)).notes
    assert "row 3 of 'error'" in notes[0]


def test_workbook_messages_name_the_sheet(workbook):
    with pytest.raises(DataError, match="sheet 'Odd cells', row 4, column 'stray': 'broken'"):
        read_table(workbook, sheet=3)
    with pytest.raises(DataError, match=r"no sheet 'Data'. The sheets are 'Empty', 'Tests'"):
        read_table(workbook, sheet="Data")


def test_positions_count_empty_rows_and_not_comments(save, small_blocks):
    path = save("Title\na,b\n\n1,2\n# pause\n,\n" + "3,4\n" * 900 + "# end\n5,6\n")
    positions = pl.concat(block.positions for block in stream_table(path))
    assert positions.to_list() == [1, *range(3, 904)]
