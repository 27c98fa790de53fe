"""From files to one table. Cells stay as they are: nothing is parsed here."""

import gzip
import io
import re
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from .delimited import read_text
from .options import STANDARD_STREAM, Options, Progress
from .table import ROWS_A_FILE, Table, check_shape, check_size, fold, listed, unpacking
from .workbook import read_workbook

MAX_TEXT_BYTES = 4 * 10**9
OTHER_FORMATS = r"(?i)\.(xls[mb]?|ods|json|html|feather|zip|bz2|xz|zst|(xlsx|parquet)\.gz)$"


def format_of(path: Path) -> str:
    if re.search(OTHER_FORMATS, path.name):
        raise ValueError(f"The format of {path} is not supported. Use .csv, .xlsx or .parquet.")
    return {".xlsx": "xlsx", ".parquet": "parquet"}.get(path.suffix.lower(), "text")


def read(options: Options, wanted: list[str], progress: Progress) -> Table:
    """Read the tables whose headers have the `wanted` names, and join them."""
    tables, keys = [], {fold(name) for name in wanted}
    for position, path in enumerate(options.tables):
        kind, name = format_of(path), "Standard input" if path == STANDARD_STREAM else path
        if path != STANDARD_STREAM and not path.exists():
            raise FileNotFoundError(f"There is no file {path}.")
        if path in options.tables[:position]:
            raise ValueError(f"{name} is named twice.")
        try:
            tables.append(_read_one(path, kind, options, keys, progress))
        except ValueError as error:
            raise ValueError(f"{name}: {error}") from error
        check_shape(sum(len(table.row_numbers) for table in tables), len(tables[0].columns))
    return _joined(tables, options) if len(tables) > 1 else tables[0]


def _read_one(path: Path, kind: str, options: Options, keys: set[str], tell: Progress) -> Table:
    with ExitStack() as stack:
        file: Any = sys.stdin.buffer
        if path != STANDARD_STREAM:
            file = stack.enter_context(path.open("rb"))
        if path == STANDARD_STREAM or not file.seekable():
            pipe, file = file, stack.enter_context(tempfile.TemporaryFile())
            while file.tell() <= MAX_TEXT_BYTES and file.write(pipe.read(2**20)):
                pass
        if not (size := file.seek(0, io.SEEK_END)):
            raise ValueError("The file is empty.")
        file.seek(0)
        if kind == "text":
            table = _read_text(file, options, keys, lambda: tell("Reading", file.tell() / size))
        else:
            table = read_workbook(file, options.sheet, keys) if kind == "xlsx" else _parquet(file)
    if not table.columns or table.row_numbers.empty:
        raise ValueError("There are no rows below a header.")
    return table


def _read_text(file: Any, options: Options, keys: set[str], tick: Callable[[], None]) -> Table:
    if file.peek().startswith(b"\x1f\x8b"):
        file = gzip.GzipFile(fileobj=file, mode="rb")
    with unpacking("a text file"):  # gzip unpacks this far, and keeps none of it
        file.seek(MAX_TEXT_BYTES)
        excess = file.read(1)
    check_size(MAX_TEXT_BYTES + len(excess), MAX_TEXT_BYTES, "bytes")
    file.seek(0)
    encoding = options.encoding or "utf-8"
    try:
        with io.TextIOWrapper(file, encoding, newline="") as text:
            return read_text(text, keys, tick)
    except UnicodeError as error:
        raise ValueError(
            f"It is not {encoding} text. Name its encoding, as in --encoding cp1252 "
            "(Excel's CSV in western languages) or --encoding utf-16 (its Unicode text)."
        ) from error
    except LookupError as error:
        raise ValueError(f"--encoding: {error}.") from error


def _parquet(file: Any) -> Table:
    pd.io.parquet.get_engine("pyarrow")  # which teaches Arrow pandas' periods and intervals
    with unpacking("a Parquet file"):
        stored = pq.ParquetFile(file)
    check_shape(stored.metadata.num_rows, stored.metadata.num_columns)
    with unpacking("a Parquet file"):
        cells = stored.read()
        fields = [field.with_type(_supported(field.type)) for field in cells.schema]
        cells = cells.cast(pa.schema(fields, cells.schema.metadata))
    index = pd.RangeIndex(1, len(cells) + 1, name="row")
    columns = []
    for name, column in zip(cells.column_names, cells.columns, strict=True):
        is_pandas = str(column.type).startswith("extension<pandas.")
        array = column.to_pandas().array if is_pandas else pd.arrays.ArrowExtensionArray(column)
        columns.append(pd.Series(array, index, name=name))
    return Table(columns, schema=cells.schema)


def _supported(kind: pa.DataType) -> pa.DataType:
    """polars stores views and unsigned codes, on which pandas cannot compute."""
    if pa.types.is_dictionary(kind):
        codes = kind.index_type if pa.types.is_signed_integer(kind.index_type) else pa.int32()
        return pa.dictionary(codes, _supported(kind.value_type), kind.ordered)
    views = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}
    return views.get(kind, kind)


def _joined(tables: list[Table], options: Options) -> Table:
    """One below the other, with the first file's spelling of each name."""
    paths, columns = options.tables, []
    rows = [table.row_numbers + k * ROWS_A_FILE for k, table in enumerate(tables)]
    index = rows[0].append(rows[1:]).rename(tuple(map(str, paths)))
    optional = {fold(name) for name in ["", options.label or "", *(options.ignore or [])]}
    names = tables[0].names
    for table in tables[1:]:
        known = set(map(fold, names))
        names += [name for name in table.names if fold(name) not in known]
    for name in names:
        parts = [table.find(name) for table in tables]
        units = {cells[0] for t in tables for n, cells in t.units.items() if n == name}
        if len(units) > 1 and fold(name) not in optional:
            raise ValueError(
                f"The files give {name!r} in different units: {listed(sorted(units))}."
            )
        kinds = {part.dtype for part in parts if part is not None}
        kind = kinds.pop() if len(kinds) == 1 else object
        for k, part in enumerate(parts):
            if part is None and fold(name) not in optional:
                raise ValueError(f"{paths[k]} has no column {name!r}. Add it, or --ignore it.")
            parts[k] = pd.Series(None, rows[k], kind) if part is None else part.astype(kind)
        columns.append(pd.concat(parts).set_axis(index).rename(name))
    notes = [f"{path}: {note}" for path, t in zip(paths, tables, strict=True) for note in t.notes]
    dialect = tables[0].dialect if all(table.dialect for table in tables) else None
    return replace(tables[0], columns=columns, dialect=dialect, schema=None, notes=notes)
