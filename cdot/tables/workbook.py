"""Reading and writing xlsx."""

import datetime as dt
import math
import re
import warnings
import zipfile
from decimal import Decimal
from itertools import chain
from typing import Any, BinaryIO

import numpy as np
import pandas as pd
from python_calamine import CalamineWorkbook, CellError

from .layout import HEAD_ROWS, find_header, framed
from .options import Progress
from .table import Table, as_text, check_shape, check_size, counted, fold, listed, spelt, unpacking

MAX_BYTES, MAX_SPAN = 10**9, 10**8
FILLED_CELL = rb' r="([A-Z]+)(\d+)"[^>/]*>'
UNSAVED_FORMULA = rb"</f>\s*(?:<v\s*/>|<v></v>)?\s*</c>"
# What XML cannot hold, and an underscore that would be taken for the start of an escape.
UNSTORABLE = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")


def read_workbook(file: BinaryIO, asked: str | None, keys: set[str]) -> Table:
    has_unsaved = _inspect(file)
    file.seek(0)
    with unpacking("an xlsx workbook"), CalamineWorkbook.from_filelike(file) as book:
        titles = book.sheet_names
        names = [name for name in titles if asked is None or fold(name) == fold(asked)]
        sheets = {name: book.get_sheet_by_name(name, load_merged_cells=False) for name in names}
        heads = {n: find_header(s.to_python(False, HEAD_ROWS), keys) for n, s in sheets.items()}
    found = [n for n in names if sheets[n].height and heads[n][0] == max(heads.values())[0]]
    if names and not found:
        return Table([])
    if len(found) != 1:
        raise ValueError(f"Name the sheet that has the table with --sheet: {listed(titles)}.")
    top = heads[found[0]][2]
    rows = sheets[found[0]].to_python(False, preserve_errors=True, empty_as_none=True)
    check_shape(len(rows), len(rows[0]))
    grid = np.frompyfunc(_plain, 1, 1)(np.array(rows[top:], dtype=object))
    table = framed([spelt(cell) for cell in grid[0]], list(grid[1:].T), top + 2)
    if has_unsaved and (lost := _unsaved_formulas(file, found[0], grid, top)):
        cause = (
            f"The workbook has no saved value for {counted(len(lost), 'formula')}, from cell "
            f"{lost[0].coordinate}. Open the workbook in a spreadsheet and save it again."
        )
        if any(fold(spelt(grid[0, cell.column - 1])) in keys for cell in lost):
            raise ValueError(cause)
        table.notes.append(cause)
    return table


def _inspect(file: BinaryIO) -> bool:
    """Whether a formula may lack its value. Calamine fills a sheet's span, so that is limited."""
    with unpacking("an xlsx workbook"):
        archive = zipfile.ZipFile(file)
    check_size(sum(entry.file_size for entry in archive.infolist()), MAX_BYTES, "bytes unpacked")
    has_unsaved = False
    for name in filter(re.compile(r"worksheets/[^/]+\.xml$").search, archive.namelist()):
        with unpacking("an xlsx workbook"):
            xml = archive.read(name)
        if last := re.match(rb"(?s).*" + FILLED_CELL, xml):
            letters = set(re.findall(FILLED_CELL.replace(rb"(\d+)", rb"\d+"), xml))
            width = max(sum((c - 64) * 26**k for k, c in enumerate(s[::-1])) for s in letters)
            check_size(int(last[2]) * width, MAX_SPAN, "cells from A1 to a sheet's furthest")
        has_unsaved |= bool(re.search(UNSAVED_FORMULA, xml))
    return has_unsaved


def _plain(cell: Any) -> Any:
    if type(cell) is float:
        return int(cell) if cell.is_integer() and abs(cell) < 2**53 else cell
    if type(cell) is dt.date:
        return dt.datetime.combine(cell, dt.time())
    return cell.value if isinstance(cell, CellError) else cell


def _unsaved_formulas(file: BinaryIO, sheet: str, grid: np.ndarray, top: int) -> list[Any]:
    """Calamine does not tell them from empty cells."""
    from openpyxl import load_workbook

    with unpacking("an xlsx workbook"), warnings.catch_warnings(action="ignore"):  # on styles
        rows = load_workbook(file, read_only=True)[sheet].iter_rows(top + 1, top + len(grid))
        pairs = (p for row in zip(rows, grid, strict=False) for p in zip(*row, strict=False))
        return [cell for cell, value in pairs if cell.data_type == "f" and value is None]


def write_workbook(
    file: BinaryIO, head: list[Any], columns: list[pd.Series], tell: Progress
) -> None:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.utils import get_column_letter

    book = Workbook(write_only=True)
    sheet = book.create_sheet("labelled")
    sheet.freeze_panes = "A2"
    for position, column in enumerate(columns, 1):
        widths = [len(column.name), *as_text(column.iloc[:100]).str.len()]
        sheet.column_dimensions[get_column_letter(position)].width = np.clip(max(widths) + 2, 8, 40)

    def stored(value: Any) -> Any:
        if isinstance(value, float) and math.isfinite(value) and float(f"{value:.16g}") == value:
            return value
        if pd.isna(value) is True or value == "":
            return None
        is_local_time = isinstance(value, dt.date | dt.time) and not getattr(value, "tzinfo", None)
        is_short = isinstance(value, int | Decimal) and abs(float(value)) < 1e15
        if is_local_time or is_short or isinstance(value, dt.timedelta):
            return value
        # Left to itself, openpyxl drops a 17th digit and takes "=..." for a formula.
        cell = WriteOnlyCell(sheet, UNSTORABLE.sub(lambda c: f"_x{ord(c[0]):04X}_", str(value)))
        cell.data_type = "n" if isinstance(value, float) and math.isfinite(value) else "s"
        return cell

    for number, row in enumerate(chain(head, zip(*columns, strict=True))):
        sheet.append([stored(value) for value in row])
        if number % 1000 == 0:
            tell("Writing", number / len(columns[0]))
    book.save(file)
