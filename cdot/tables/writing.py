"""Writing the table back with its results, in any of the formats."""

import codecs
import csv
import gzip
import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path
from types import SimpleNamespace
from typing import Any, BinaryIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from ..files import replacing
from .options import STANDARD_STREAM, Options, Progress
from .reading import format_of
from .table import TEXT, Dialect, Table, as_text, fold, refuse, substituted
from .workbook import write_workbook

RESULTS = ("predicted", "confidence", "status")
# Saved states hold positions in this.
STATUSES = ("source", "ok", "uncertain", "skipped", "failed")
CHUNK_CELLS = 10**6
SHEET_ROWS, SHEET_TEXT, MAX_SHEET_CELLS = 2**20 - 1, 2**15 - 1, 2 * 10**7
# A number that survives being stored as one: not 007, nor a 16-digit serial number.
PLAIN_NUMBER = r"-?(?:(?:0|[1-9][0-9]{0,14})(?:\.[0-9]+)?|[0-9]\.?[0-9]*[eE][-+][0-9]{1,2})"
# What a spreadsheet would compute. A number with a sign is safe, and so is a lone dash.
FORMULA = r"^(\s*(?:[=@]|[-+].*(?:[^-+\d\s.,eE]|[^eE][-+])|[-+][-+eE]))"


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
    if ".arff" in options.out.suffixes:
        raise ValueError("ARFF is read, but not written. Write .csv, .xlsx or .parquet.")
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


@contextmanager
def output(path: Path) -> Iterator[Any]:
    with nullcontext(sys.stdout.buffer) if path == STANDARD_STREAM else replacing(path) as file:
        is_packed = path.suffix.lower() == ".gz"
        with gzip.GzipFile("", "wb", 1, file, 0) if is_packed else nullcontext(file) as stream:
            yield stream
        file.flush()  # a closed pipe must fail the run before the state is saved


def write(
    file: BinaryIO,
    table: Table,
    results: list[pd.Series],
    options: Options,
    decimal: str,
    progress: Progress,
) -> None:
    kind, columns = format_of(options.out), [*table.columns, *results]
    heads = ([column.name, *table.units.get(column.name, [])] for column in columns)
    head = [list(row) for row in zip_longest(*heads, fillvalue="")]
    if kind == "text":
        if not table.dialect:
            columns = [no_formula(column) for column in columns]
            head = [no_formula(pd.Series(row, dtype=TEXT)).tolist() for row in head]
        codes, values = pd.factorize(results[1])
        mark = decimal if table.dialect else "."
        spelt = pd.array([f"{value:.3f}".replace(".", mark) for value in values] + [""], TEXT)
        columns[len(table.columns) + 1] = pd.Series(spelt[codes])
        return _write_text(file, head, columns, _dialect(table, options), progress)
    if table.dialect:
        columns = [_as_numbers_if_plain(column, decimal) for column in columns]
    if kind == "xlsx":
        return write_workbook(file, head, columns, progress)
    return _write_parquet(file, columns, table.schema)


def no_formula(column: pd.Series) -> pd.Series:
    """Text that a workbook or Parquet marked as text must not turn into a formula in a CSV."""
    if column.dtype.kind in "biufmM":
        return column
    return substituted(as_text(column), FORMULA, r"'\1")


def _dialect(table: Table, options: Options) -> Dialect:
    dialect = table.dialect or Dialect()
    paths = options.tables[0], options.out
    old, new = (Path(path.name.lower().removesuffix(".gz")).suffix for path in paths)
    if old != new and (new == ".tsv" or (new, dialect.separator) == (".csv", "\t")):
        return replace(dialect, separator="\t" if new == ".tsv" else ",")
    return dialect


def _write_text(
    file: BinaryIO, head: list[Any], columns: list[pd.Series], dialect: Dialect, progress: Progress
) -> None:
    """Arrow is the faster by far, but it quotes all text or none."""
    text = codecs.getwriter(dialect.encoding)(file, "backslashreplace")
    text.write(dialect.byte_order_mark)
    # Some versions of csv quote only those line breaks that end their own lines.
    ended = SimpleNamespace(write=lambda line: text.write(line[:-2] + dialect.newline))
    writer = csv.writer(ended, delimiter=dialect.separator)
    writer.writerows(head)
    unquoted = pyarrow.csv.WriteOptions(
        include_header=False, delimiter=dialect.separator, quoting_style="none"
    )
    size = max(1000, CHUNK_CELLS // len(columns))
    for start in range(0, len(columns[0]), size):
        progress("Writing", start / len(columns[0]))
        cells = [pa.array(as_text(column.iloc[start : start + size])) for column in columns]
        try:
            pyarrow.csv.write_csv(pa.table(cells, head[0]), lines := io.BytesIO(), unquoted)
        except pa.ArrowInvalid:
            writer.writerows(zip(*map(np.asarray, cells), strict=True))
        else:
            text.write(lines.getvalue().decode().replace("\n", dialect.newline))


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
