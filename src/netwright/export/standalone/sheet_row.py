"""One row of a workbook's first sheet: the inputs as typed, the results, and the working."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

from netwright.export.export_model import TableExport
from netwright.export.ports import Port
from netwright.export.standalone import routines
from netwright.export.standalone.columns import offered_names
from netwright.export.standalone.expressions import argument
from netwright.export.standalone.formulas import Cells, Working

EXCEL_1970 = 25569  # The number by which a spreadsheet knows 1 January 1970.
_UNREADABLE = '"unreadable"'


class SheetRow(NamedTuple):
    """The cells and formulas of one row.

    The formulas read lists by these names: input_names, classes and missing_words, and for input
    number N, labels_N, loose_labels_N and numeric_labels_N.
    """

    typed: dict[str, Cells]  # By heading, with the columns that the model ignores.
    results: list[tuple[str, str]]  # Headings and formulas, for the columns after the inputs.
    working: Working
    outside: Cells  # For each input, whether it is outside the training range.


def _is_missing_word(cells: Cells) -> str:
    return f'ISNUMBER(FIND("|"&LOWER(TRIM({cells}))&"|",missing_words))'


def _read_numbers(cells: Cells) -> str:
    other = f'IF(ISNA({cells})+{_is_missing_word(cells)},"",{_UNREADABLE})'
    return f"IF(ISNUMBER({cells})+ISLOGICAL({cells}),{cells}+0,{other})"


def _read_date(cell: Cells) -> str:
    """Text is read only if it begins with the year, since 01/02/2024 could be either month."""
    from_text = f'IF(MID({cell},5,1)="-",VALUE(SUBSTITUTE({cell},"T"," ")),NA())'
    days = f"IFERROR(IF(ISNUMBER({cell}),{cell},{from_text})-{EXCEL_1970},{_UNREADABLE})"
    return f'IF(ISNA({cell})+{_is_missing_word(cell)},"",{days})'


def _read_exposure(cell: Cells) -> str:
    return f'IFERROR(IF(ISNUMBER({cell})*({cell}>=0),{cell},IF({cell}="","",NA())),{_UNREADABLE})'


def _read_label(cell: Cells, port: Port, at: int) -> str:
    """EXACT is used because MATCH ignores case, and takes * and ? for wildcards."""
    code = f'IF({_is_missing_word(cell)},"",{port.column.unknown_code:.0f})'
    for position in (
        f"MATCH({cell}+0,numeric_labels_{at},0)",
        f'MATCH(1,EXACT(LOWER(TRIM({cell})),loose_labels_{at})*NOT(EXACT({cell},"NA")),0)',
        f"MATCH(1,EXACT({cell},labels_{at})*1,0)",
    ):
        code = f"IFERROR({position}-1,{code})"
    return f'IF(ISERROR({cell}),IF(ISNA({cell}),"",{_UNREADABLE}),IF(TRIM({cell})="","",{code}))'


def _readers(ports: tuple[Port, ...], typed: list[Cells]) -> Iterator[tuple[str, int]]:
    """Formulas and their widths. Each gives numbers, or text for what is missing or unreadable."""

    def run_of(at: int) -> int | None:
        is_number = ports[at].column.kind == "number" or ports[at].is_time
        return typed[at].first - at if is_number else None

    for run, group in itertools.groupby(range(len(ports)), run_of):
        places = list(group)
        if run is not None:
            yield _read_numbers(typed[places[0]].at(0, len(places))), len(places)
            continue
        for at in places:
            is_label = ports[at].column.n_codes
            yield _read_label(typed[at], ports[at], at) if is_label else _read_date(typed[at]), 1


def _first_with(problem: str, value: object, cells: Cells) -> str:
    """A sentence that names the first input whose cell holds the value, if there is one."""
    count = f"COUNTIF({cells},{value})"
    more = f'IF({count}>1," and "&({count}-1)&" more","")'
    name = f"INDEX(input_names,MATCH({value},{cells},0))"
    return f'IF({count},"{problem}: "&{name}&{more}&". ","")'


def _result_headings(exported: TableExport) -> list[str]:
    """The headings of the results, as `netwright predict` names its columns."""
    assert exported.model is not None
    names, exposure = [port.column.name for port in exported.outputs], exported.exposure
    if exported.classifies:
        return [*(f"p_{name}" for name in names), exported.model.target_names[0]]
    rates = [f"{name}_per_{exposure}" for name in names] if exposure else []
    endings = ("", "_low", "_high") if exported.bands else ("",)
    return [*rates, *(name + ending for ending in endings for name in names)]


class _InputCells(NamedTuple):
    """Cells with an entry for each input, and then one for any exposure."""

    read: Cells  # Numbers, or text for what is missing or unreadable.
    values: Cells
    present: Cells
    is_ready: Cells  # Whether the row has something in it, and all of that can be read.


def _add_reading(working: Working, typed: Cells, readers: list[tuple[str, int]]) -> _InputCells:
    is_filled = working.add(f"COUNTBLANK({typed})<{typed.width}")
    read = Cells(working.end, sum(width for _, width in readers))
    for formula, width in readers:
        working.add(f'IF({is_filled},{formula},"")', width)
    is_ready = working.add(f"AND({is_filled},COUNTIF({read},{_UNREADABLE})=0)")
    values = working.add(f"IF({is_ready},IF(ISNUMBER({read}),{read},0),0)", read.width)
    present = working.add(f"IF({is_ready},ISNUMBER({read})*1,0)", read.width)
    return _InputCells(read, values, present, is_ready)


def _add_model(working: Working, exported: TableExport, reading: _InputCells) -> dict[str, Cells]:
    """The cells of all that the model gives, by name."""
    width = len(exported.inputs)
    values, present = argument("values", width), argument("present", width)
    exposure = argument("exposure", 1)
    row = routines.without_missing_codes(exported, routines.Row(values, present))
    outputs = routines.outputs_of(exported, row, dense=True)
    wanted = {
        "outputs": outputs,
        "present": row.present,
        "outside": routines.is_outside(exported, row),
    }
    if exported.exposure is not None:
        wanted["totals"] = outputs = outputs * exposure
    if exported.bands:
        wanted["low"], wanted["high"] = routines.bounds_of(exported, row, outputs, dense=True)
    if exported.classifies:
        wanted["class"] = routines.class_of(exported, outputs)
    if (is_unlike := routines.is_unlike_its_class(exported, row, outputs)) is not None:
        wanted["unlike"] = is_unlike
    given = {
        values: reading.values.at(0, width),
        present: reading.present.at(0, width),
        exposure: reading.values.at(width),
    }
    found = working.work_out(list(wanted.values()), given, reading.is_ready)
    return dict(zip(wanted, found, strict=True))


def _result_formulas(found: dict[str, Cells], reading: _InputCells) -> Iterator[str]:
    """In the order of the headings, and then the check."""
    is_ready, has_exposure = reading.is_ready, reading.present.at(reading.present.width - 1)
    for name in filter(found.__contains__, ["outputs", "totals", "low", "high"]):
        condition = has_exposure if "totals" in found and name != "outputs" else is_ready
        for at in range(found[name].width):
            yield f'IF({condition},{found[name].at(at)},"")'
    if "class" in found:
        yield f'IF({is_ready},INDEX(classes,{found["class"]}+1),"")'
    doubts = [
        _first_with("Outside the training range", 1, found["outside"]),
        _first_with("Missing", 0, found["present"]),
    ]
    if "unlike" in found:
        doubts.insert(0, f'IF({found["unlike"]},"Outside the training range of its class. ","")')
    unreadable = _first_with("Cannot be read", _UNREADABLE, reading.read)
    yield f"TRIM(IF({is_ready},{'&'.join(doubts)},{unreadable}))"


def sheet_row(exported: TableExport) -> SheetRow:
    exposure = exported.exposure
    names = dict.fromkeys([*offered_names(exported), *filter(None, [exposure])])
    typed = {name: Cells(at) for at, name in enumerate(names)}
    readers = list(_readers(exported.inputs, [typed[port.column.name] for port in exported.inputs]))
    if exposure:
        readers.append((_read_exposure(typed[exposure]), 1))
    headings = [*_result_headings(exported), "check"]
    # An empty column comes first, so that sorting and filtering leave the working alone.
    working = Working(len(typed) + len(headings) + 1)
    reading = _add_reading(working, Cells(0, len(typed)), readers)
    found = _add_model(working, exported, reading)
    results = list(zip(headings, _result_formulas(found, reading), strict=True))
    return SheetRow(typed, results, working, found["outside"])
