"""One row of a workbook's first sheet: the inputs as typed, the results, and the working."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

from netwright.export.export_model import TableExport
from netwright.export.ports import Port
from netwright.export.standalone import routines
from netwright.export.standalone.columns import is_time, offered_names
from netwright.export.standalone.expressions import argument
from netwright.export.standalone.formulas import Cells, Working

EXCEL_1970 = 25569  # The number by which a spreadsheet knows 1 January 1970.
_UNREADABLE = '"unreadable"'


class SheetRow(NamedTuple):
    """Its formulas read lists of text by these names: input_names, classes and missing_words, and
    for input number N, labels_N, loose_labels_N and numeric_labels_N.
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
        is_number = ports[at].column.kind == "number" or is_time(ports[at])
        return typed[at].first - at if is_number else None

    for run, group in itertools.groupby(range(len(ports)), run_of):
        places = list(group)
        if run is not None:
            yield _read_numbers(typed[places[0]].at(0, len(places))), len(places)
            continue
        for at in places:
            is_label = ports[at].column.n_codes
            yield _read_label(typed[at], ports[at], at) if is_label else _read_date(typed[at]), 1


def _check(read: Cells, present: Cells, outside: Cells, is_filled: Cells, is_ready: Cells) -> str:
    """Words on the first input that is unreadable, outside the range or missing."""

    def first(problem: str, value: object, cells: Cells) -> str:
        count = f"COUNTIF({cells},{value})"
        more = f'IF({count}>1," and "&({count}-1)&" more","")'
        name = f"INDEX(input_names,MATCH({value},{cells},0))"
        return f'IF({count},"{problem}: "&{name}&{more}&". ","")'

    doubts = first("Outside the training range", 1, outside), first("Missing", 0, present)
    unreadable = first("Cannot be read", _UNREADABLE, read)
    return f'IF({is_ready},TRIM({"&".join(doubts)}),IF({is_filled},TRIM({unreadable}),""))'


def _result_headings(exported: TableExport, exposure: str | None) -> list[str]:
    """As `netwright predict` names its columns."""
    assert exported.model is not None
    names = [port.column.name for port in exported.outputs]
    if exported.classifies:
        return [*(f"p_{name}" for name in names), exported.model.target_names[0]]
    rates = [f"{name}_per_{exposure}" for name in names] if exposure else []
    endings = ("", "_low", "_high") if exported.bands else ("",)
    return [*rates, *(name + ending for ending in endings for name in names)]


def sheet_row(exported: TableExport) -> SheetRow:
    assert exported.model is not None
    exposure, width = exported.model.exposure, len(exported.inputs)
    names = list(dict.fromkeys([*offered_names(exported), *filter(None, [exposure])]))
    places = {name: Cells(at) for at, name in enumerate(names)}
    typed = [places[port.column.name] for port in exported.inputs]
    readers = list(_readers(exported.inputs, typed))
    if exposure:
        readers.append((_read_exposure(places[exposure]), 1))
    headings = _result_headings(exported, exposure)
    # The check and an empty column come first, so that sorting leaves the working alone.
    working = Working(len(names) + len(headings) + 2)
    is_filled = working.add(f"COUNTBLANK({Cells(0, len(names))})<{len(names)}")
    read = Cells(working.end, sum(n_cells for _, n_cells in readers))
    for formula, n_cells in readers:
        working.add(f'IF({is_filled},{formula},"")', n_cells)
    is_ready = working.add(f"AND({is_filled},COUNTIF({read},{_UNREADABLE})=0)")
    values = working.add(f"IF({is_ready},IF(ISNUMBER({read}),{read},0),0)", read.width)
    present = working.add(f"IF({is_ready},ISNUMBER({read})*1,0)", read.width)

    given, amount = (
        routines.Row(argument("values", width), argument("present", width)),
        argument("exposure", 1),
    )
    cells = {
        given.values: values.at(0, width),
        given.present: present.at(0, width),
        amount: values.at(width),
    }
    row = routines.without_missing_codes(exported, given)
    wanted = [routines.outputs_of(exported, row, dense=True)]
    if exposure:
        wanted.append(wanted[0] * amount)
    if exported.bands:
        wanted += routines.bounds_of(exported, row, wanted[-1], dense=True)
    if exported.classifies:
        wanted.append(routines.class_of(exported, wanted[0]))
    flags = row.present, routines.is_outside(exported, row)
    *found, is_known, outside = working.work_out([*wanted, *flags], cells, is_ready)

    results = [str(each.at(at)) for each in found for at in range(each.width)]
    if exported.classifies:
        results[-1] = f"INDEX(classes,{results[-1]}+1)"
    conditions = [is_ready] * len(results)
    if exposure:  # Totals and their intervals need it, and rates do not.
        conditions[found[0].width :] = [present.at(width)] * (len(results) - found[0].width)
    formulas = list(map('IF({},{},"")'.format, conditions, results))
    formulas.append(_check(read, is_known, outside, is_filled, is_ready))
    return SheetRow(
        places, list(zip([*headings, "check"], formulas, strict=True)), working, outside
    )
