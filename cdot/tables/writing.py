"""Writing the table back with its results, in any of the formats."""

import codecs
import datetime as dt
import math
import re
import sys
from contextlib import AbstractContextManager, nullcontext, suppress
from decimal import Decimal
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ..files import replacing
from .options import STANDARD_STREAM, Options, Progress
from .reading import format_of
from .table import TEXT, Dialect, Table, as_text, fold, refuse

RESULTS = ("predicted", "confidence", "status")
# Saved states hold positions in this.
STATUSES = ("source", "ok", "uncertain", "skipped")
CHUNK_CELLS = 10**6
SHEET_ROWS, SHEET_TEXT, MAX_SHEET_CELLS = 2**20 - 1, 2**15 - 1, 2 * 10**7
# A number that survives being stored as one: not 007, nor a 16-digit serial number.
PLAIN_NUMBER = r"-?(?:(?:0|[1-9][0-9]{0,14})(?:\.[0-9]+)?|[0-9]\.?[0-9]*[eE][-+][0-9]{1,2})"
FORMULA = r"^(\s*(?:=|[-+@].*[(|!]))"


def result_names(table: Table) -> list[str]:
    """RESULTS, or with _2, _3 and so on where the table has one of those names already."""
    taken = {fold(name) for name in table.names}
    return next(names for names in _candidates(table) if taken.isdisjoint(names))


def earlier_results(table: Table) -> list[pd.Series]:
    """The columns that we wrote, if the table is the output of an earlier run."""
    columns = {fold(column.name): column for column in table.columns}
    groups = [[columns[n] for n in names] for names in _candidates(table) if {*names} <= {*columns}]
    ours = [group for group in groups if as_text(group[-1]).isin([*STATUSES, ""]).all()]
    return [column for group in ours for column in group]


def _candidates(table: Table) -> list[list[str]]:
    suffixes = ["", *(f"_{n}" for n in range(2, len(table.columns) + 2))]
    return [[name + suffix for name in RESULTS] for suffix in suffixes]


def check_fits(table: Table, options: Options) -> None:
    n_rows, n_columns = len(table.row_numbers), len(table.columns) + len(RESULTS)
    if format_of(options.out) != "xlsx":
        return
    if n_rows > SHEET_ROWS or n_rows * n_columns > MAX_SHEET_CELLS:
        raise ValueError(
            f"{n_rows:,} rows of {n_columns:,} cells are past the limit for a workbook, which is "
            f"{SHEET_ROWS:,} rows and {MAX_SHEET_CELLS:,} cells. Write .csv or .parquet."
        )
    for column in table.columns:
        too_long = as_text(column).str.len() > SHEET_TEXT
        refuse(column, too_long, "... is too long for a workbook. Write .csv or .parquet.")


def output(path: Path) -> AbstractContextManager[BinaryIO]:
    return nullcontext(sys.stdout.buffer) if path == STANDARD_STREAM else replacing(path)


def write(
    file: BinaryIO,
    table: Table,
    results: list[pd.Series],
    options: Options,
    decimal: str,
    progress: Progress,
) -> None:
    kind = format_of(options.out)
    if kind == "text":
        cells = [_for_text(column, table) for column in [*table.columns, *results]]
        cells[-2] = _confidence_text(results[1], decimal if table.dialect else ".")
        _write_text(file, cells, _dialect(table, options), progress)
        return
    columns = [*table.columns, *results]
    if table.dialect:
        columns = [_as_numbers_if_plain(column, decimal) for column in columns]
    if kind == "xlsx":
        _write_workbook(file, columns, progress)
    else:
        _write_parquet(file, columns, table.schema)


def _for_text(column: pd.Series, table: Table) -> pd.Series:
    """Text that a workbook or Parquet marked as text must not turn into a formula in a CSV."""
    if table.dialect:
        return as_text(column)
    text = as_text(column).str.replace(FORMULA, r"'\1", regex=True)
    return text.rename(re.sub(FORMULA, r"'\1", column.name))


def _confidence_text(confidence: pd.Series, decimal: str) -> pd.Series:
    codes, values = pd.factorize(confidence)
    text = pd.array([f"{value:.3f}".replace(".", decimal) for value in values], TEXT)
    return pd.Series(text[codes], name=confidence.name)


def _dialect(table: Table, options: Options) -> Dialect:
    dialect = table.dialect or Dialect()
    suffix = options.out.suffix.lower()
    if suffix == options.tables[0].suffix.lower():
        return dialect
    separator = "\t" if suffix == ".tsv" else dialect.separator
    separator = "," if suffix == ".csv" and separator == "\t" else separator
    return Dialect(separator, dialect.newline, dialect.encoding, dialect.byte_order_mark)


def _write_text(
    file: BinaryIO, columns: list[pd.Series], dialect: Dialect, progress: Progress
) -> None:
    """As the csv module would, but on whole columns, which is ten times faster."""

    def lines(cells: list[pd.Series]) -> str:
        quoted = [pa.array(_quoted(text, dialect.separator)) for text in cells]
        rows = pc.binary_join_element_wise(*quoted, pa.scalar(dialect.separator, pa.large_string()))
        return dialect.newline.join([*rows.to_pylist(), ""])

    writer = codecs.getwriter(dialect.encoding)(file, "backslashreplace")
    header = [pd.Series([column.name], dtype=TEXT) for column in columns]
    writer.write(dialect.byte_order_mark + lines(header))
    size = max(1000, CHUNK_CELLS // len(columns))
    for start in range(0, len(columns[0]), size):
        progress("Writing", start / len(columns[0]))
        writer.write(lines([column.iloc[start : start + size] for column in columns]))


def _quoted(text: pd.Series, separator: str) -> pd.Series:
    special = text.str.contains(f'[{separator}"\r\n]')
    if not special.any():
        return text
    return text.mask(special, '"' + text.str.replace('"', '""') + '"')


def _as_numbers_if_plain(column: pd.Series, decimal: str) -> pd.Series:
    if column.dtype.kind in "biuf":
        return column
    text = as_text(column)
    text = text.mask(text == "")
    digits = text.str.replace(",", ".") if decimal == "," else text
    is_plain = digits.str.fullmatch(PLAIN_NUMBER).all()
    if not is_plain or (decimal == "," and text.str.contains(".", regex=False).any()):
        return text
    return digits.astype(
        "float64[pyarrow]" if digits.str.contains("[.eE]").any() else "int64[pyarrow]"
    )


def _write_parquet(file: BinaryIO, columns: list[pd.Series], schema: pa.Schema | None) -> None:
    arrays = [_as_arrow(column) for column in columns]
    fields = list(schema or [])
    for column, array in list(zip(columns, arrays, strict=True))[len(fields) :]:
        is_usable = column.name.strip() and column.name not in (field.name for field in fields)
        name = column.name if is_usable else f"{column.name} (column {len(fields) + 1})".strip()
        fields.append(pa.field(name, array.type))
    metadata = schema.metadata if schema else None
    pq.write_table(pa.table(arrays, schema=pa.schema(fields, metadata)), file)


def _as_arrow(column: pd.Series) -> pa.Array:
    """A workbook's column may mix types, which Parquet can hold only as text."""
    kinds = {type(cell) for cell in column.dropna()} if column.dtype == object else set()
    if len(kinds) < 2 or kinds == {int, float}:
        with suppress(pa.ArrowException, OverflowError):
            return pa.array(column)
    return pa.array(as_text(column).mask(column.isna()))


def _write_workbook(file: BinaryIO, columns: list[pd.Series], progress: Progress) -> None:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE
    from openpyxl.utils import get_column_letter

    book = Workbook(write_only=True)
    sheet = book.create_sheet("labelled")
    sheet.freeze_panes = "A2"
    for position, column in enumerate(columns, 1):
        widths = [len(column.name), *as_text(column.iloc[:100]).str.len()]
        sheet.column_dimensions[get_column_letter(position)].width = np.clip(max(widths) + 2, 8, 40)

    def typed(text: str, kind: str) -> Any:
        cell = WriteOnlyCell(sheet, text)
        cell.data_type = kind
        return cell

    def stored(value: Any) -> Any:
        if value is None or value is pd.NA or (isinstance(value, float) and math.isnan(value)):
            return None
        if isinstance(value, float) and math.isfinite(value):
            # openpyxl would drop a 17th digit.
            return value if float(f"{value:.16g}") == value else typed(repr(value), "n")
        if isinstance(value, dt.timedelta):
            return value
        is_local_time = isinstance(value, dt.date | dt.time) and not getattr(value, "tzinfo", None)
        if is_local_time or (isinstance(value, int | Decimal) and abs(float(value)) < 1e15):
            return value
        # Marked as text, or one that starts with "=" would be a formula.
        return typed(ILLEGAL_CHARACTERS_RE.sub(lambda c: f"_x{ord(c[0]):04X}_", str(value)), "s")

    sheet.append([stored(column.name or None) for column in columns])
    for number, row in enumerate(zip(*columns, strict=True)):
        sheet.append([stored(value) for value in row])
        if number % 1000 == 0:
            progress("Writing", number / len(columns[0]))
    book.save(file)
